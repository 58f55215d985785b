"""The stage that weights the typed words by how much each says about a document that contains it."""

import math

from expander.expand.context import PlanningContext
from expander.expand.stage import EMPTY_RESULT, StageResult

# Weights have full effect from this mean document length in words, and decrease quadratically below it.
FULL_EFFECT_DOCUMENT_LENGTH = 100
MIN_LENGTH_FACTOR = 0.05
BURSTINESS_EXPONENT, MAX_BURSTINESS = 0.5, 4
IDF_EXPONENT, IDF_OFFSET = 0.4, 0.5
# A word's weight is multiplied by exp(-zipf / ZIPF_DECAY_SCALE). Rarer words count as MIN_ZIPF.
ZIPF_DECAY_SCALE, MIN_ZIPF = 7.0, 2
# In a query of this many words, stop words that the analyzer keeps ("what", "which") get a low weight.
MIN_SENTENCE_LENGTH, STOP_WORD_WEIGHT = 6, 0.1


def compute_importance(burstiness: float, idf: float, zipf: float) -> float:
    """Return a weight that is high for a term that passages repeat, and that is rare here and in general."""
    return (
        math.pow(min(max(burstiness, 1), MAX_BURSTINESS), BURSTINESS_EXPONENT)
        * math.pow(idf + IDF_OFFSET, IDF_EXPONENT)
        * math.exp(-max(zipf, MIN_ZIPF) / ZIPF_DECAY_SCALE)
    )


def add_word_weights(context: PlanningContext) -> StageResult:
    model, words, passages = context.model, context.query.words, context.model.passages
    length_factor = min(model.metadata.words / model.metadata.documents / FULL_EFFECT_DOCUMENT_LENGTH, 1) ** 2
    if length_factor < MIN_LENGTH_FACTOR:
        return EMPTY_RESULT
    burstiness, idf, frequencies = passages.burstiness.data, passages.idf.data, passages.frequencies.data
    # (word index, importance, IDF)
    scored_words = []
    for index, word in enumerate(words):
        if terms := [entry.term for entry in word.entries if frequencies[entry.term]]:
            zipf = model.get_zipf(word.normalized)
            total = sum([compute_importance(burstiness[term], idf[term], zipf) for term in terms])
            scored_words.append((index, total / len(terms), idf[terms[0]]))
    if not scored_words:
        return EMPTY_RESULT
    # Preserve the IDF-weighted sum, so that the clause's score stays comparable with its siblings'.
    scale = sum([word_idf for _, _, word_idf in scored_words]) / sum(
        [importance * word_idf for _, importance, word_idf in scored_words]
    )
    exponent, weights = context.tuning.reweighting * length_factor, [1.0] * len(words)
    for index, importance, _ in scored_words:
        weights[index] = (importance * scale) ** exponent
    if len(words) >= MIN_SENTENCE_LENGTH:
        for index, word in enumerate(words):
            if word.is_stop_word and not word.text.isupper():
                weights[index] = STOP_WORD_WEIGHT**exponent
    return StageResult(word_weights=weights)
