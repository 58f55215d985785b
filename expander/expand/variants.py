"""The stages that find the corpus's spelling of a code, a transliterated word or a compound."""

from collections.abc import Iterator
from itertools import pairwise

from expander.analysis.codes import (
    count_case_boundaries,
    generate_code_spellings,
    generate_transliterations,
    split_compound,
)
from expander.analysis.tokenizer import is_unspaced, tokenize
from expander.expand.context import AnalyzedQuery, PlanningContext
from expander.expand.stage import EMPTY_RESULT, ResultBuilder, StageResult
from expander.model.lexicon import NO_ID
from expander.model.schema import Model
from expander.model.strings import MAX_WORD_BYTES

MAX_VARIANTS_PER_SOURCE = 2
MAX_JOINED_WORDS = 3
# A more frequent word, such as "carpet", does not mean what its parts do.
MAX_COMPOUND_ZIPF = 3.5
# Stop words that end a compound: "round up", "pull out". Other word pairs are joined in `substitutes.py`.
_PARTICLES = frozenset({"up", "down", "out", "off", "over", "on", "in"})


def add_variants(context: PlanningContext) -> StageResult:
    """Add spellings that differ in spaces, hyphens or umlauts: "iphone 6" for "iphone6"."""
    query, builder = context.query, ResultBuilder(context)
    quantity_indices = {
        index
        for expansion in context.expansions
        if expansion.origin == "quantity"
        for index in range(expansion.start_index, expansion.end_index)
    }
    for start, word in enumerate(query.words):
        if start not in quantity_indices:
            for text in context.lookup(_find_variants, word.text.lower()):
                builder.add_term(text, start, start + 1, "variant", 1.0)
        for end, text in _iter_joined_words(query, start):
            builder.add_term(text, start, end, "variant", 1.0)
    return builder.build()


def _find_variants(model: Model, word: str) -> list[str]:
    if len(word) > MAX_WORD_BYTES:
        return []
    if word.isalpha():
        # "Masse" and "Maße" are different words, so a corpus word keeps its "ss" or "ß".
        is_absent = model.lexicon.lookup_token(word) is None
        candidates = [
            text
            for text in generate_transliterations(word)
            if is_absent or text.count("ß") == word.count("ß")
        ]
    elif any(map(str.isdigit, word)):
        candidates = [text for text in generate_code_spellings(word) if tokenize(text) != tokenize(word)]
    else:
        return []
    return [text for text in candidates if is_in_one_passage(model, text)][:MAX_VARIANTS_PER_SOURCE]


def _iter_joined_words(query: AnalyzedQuery, start: int) -> Iterator[tuple[int, str]]:
    """Yield (end, corpus word) for words from `start` that the corpus writes as one: "rtx 4090", "2 x 4"."""
    for end in range(start + 2, min(start + MAX_JOINED_WORDS, len(query.words)) + 1):
        texts = [word.text.lower() for word in query.words[start:end]]
        is_code = all(left[-1].isdigit() != right[0].isdigit() for left, right in pairwise(texts))
        has_particle = len(texts) == 2 and texts[1] in _PARTICLES and not query.words[start].is_stop_word
        if not (is_code or has_particle):
            return
        if _is_content_word(query.mask.model, joined := "".join(texts)):
            yield end, joined


def add_compound_parts(context: PlanningContext) -> StageResult:
    """Add the parts of a word that no document has, unless it was corrected to a single word."""
    query, builder = context.query, None
    for index, word in enumerate(query.words):
        correction = query.corrections.get(index, "")
        if (word.entries or word.is_stop_word) and " " not in correction:
            continue
        builder = builder or ResultBuilder(context)
        for text in context.lookup(_find_compound_parts, word.text.lower()):
            if text != correction and builder.add_term(text, index, index + 1, "variant", 1.0):
                builder.all_expansions[-1] = builder.all_expansions[-1]._replace(is_phrase=False)
    return builder.build() if builder else EMPTY_RESULT


def _find_compound_parts(model: Model, word: str) -> list[str]:
    """Return the splits of `word` with the fewest parts, among those whose parts share a passage."""
    if not word.isalpha() or len(word) > MAX_WORD_BYTES or is_unspaced(word):
        return []
    if model.get_zipf(word) > MAX_COMPOUND_ZIPF or (model.wordnet and model.wordnet.get_senses(word)):
        return []
    splits = [
        parts
        for spelling in (word, *generate_transliterations(word))
        for parts in split_compound(spelling, lambda part: _is_content_word(model, part))
        if is_in_one_passage(model, " ".join(parts))
    ]
    min_count = min(map(len, splits), default=0)
    texts = dict.fromkeys(" ".join(parts) for parts in splits if len(parts) == min_count)
    return sorted(texts, key=len, reverse=True)[:MAX_VARIANTS_PER_SOURCE]


def remove_identifier_expansions(context: PlanningContext) -> StageResult:
    """Remove the learned terms of a camel-case corpus word such as "hostPath", which names one thing."""
    cased_forms = context.model.usage.cased_forms
    indices = {
        index
        for index, word in enumerate(context.query.words)
        if word.entries and index not in context.query.corrections
        # With one boundary, a word that is typed in lowercase is usually a brand: "iphone", "kitchenaid".
        if count_case_boundaries(word.text) or count_case_boundaries(cased_forms.get(word.normalized, "")) > 1
    }
    if not indices:
        return EMPTY_RESULT
    return StageResult(
        removed_expansions=[
            expansion
            for expansion in context.expansions
            if expansion.origin != "rule"
            and not indices.isdisjoint(range(expansion.start_index, expansion.end_index))
            if expansion.origin != "variant" or not context.query.words[expansion.end_index - 1].is_code
        ]
    )


def _is_content_word(model: Model, word: str) -> bool:
    return model.lexicon.words.find(word) is not None and not model.lexicon.is_ignored(word)


def is_in_one_passage(model: Model, text: str) -> bool:
    """Return whether the corpus has every token of `text`; in one passage, unless passages are a sample."""
    word_ids = [word_id for word_id in map(model.lexicon.words.find, tokenize(text)) if word_id is not None]
    if len(word_ids) < len(tokenize(text)):
        return False
    terms = [
        term
        for term in model.lexicon.word_term[word_ids].tolist()
        if term != NO_ID and model.passages.frequencies[term]
    ]
    if len(terms) < 2 or model.metadata.sampled_share < 1:
        return model.get_document_frequency(None, text) > 0
    rarest_term, *other_terms = sorted(terms, key=model.passages.frequencies.__getitem__)
    passage_ids = model.passages.postings[rarest_term][0]
    for term in other_terms:
        passage_ids = passage_ids[model.passages.get_impacts(term, passage_ids) > 0]
    return len(passage_ids) > 0
