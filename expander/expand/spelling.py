"""The stage that corrects typos from the index vocabulary. The typed word stays in the search.

It uses a noisy channel model. A correction's odds are its corpus frequency, times its POV fit, times the
probability of the typo, divided by the typed word's frequency in the language. A wrong correction costs more
than a missed one, so the likelier the typed word is to be right, the more POV support its correction needs.
Without that support, the correction is only a suggestion.
"""

import math
from collections.abc import Iterator
from operator import itemgetter
from typing import Literal

import msgspec
from rapidfuzz.distance import OSA

from expander.expand.context import AnalyzedQuery, PlanningContext
from expander.expand.known_words import (
    find_keyword_fields,
    get_folded_zipf,
    is_plausible_word,
    is_title_word,
)
from expander.expand.plan import Expansion
from expander.expand.pov import PovScore
from expander.expand.stage import EMPTY_RESULT, ResultBuilder, StageResult
from expander.expand.substitutes import find_known_substitutes
from expander.expand.typos import TYPICAL_EDIT_LOG_PROBABILITY, Correction, find_corrections
from expander.model.schema import Model

MAX_CORRECTIONS_PER_QUERY = 4
MAX_KEYWORD_VALUE_WORDS = 4
# The Zipf frequency assumed for a word that is not in the language's word list, and its decrease for each
# letter beyond TYPICAL_WORD_LENGTH.
UNLISTED_WORD_ZIPF, ZIPF_DECAY_PER_LETTER = 0.3, 0.7
COMMON_WORD_ZIPF = 3.0
# Searchers type a word that the documents hardly use at most this often, however common it is elsewhere.
MAX_UNUSED_WORD_ZIPF = 3.5
# A long rare word whose Zipf frequency is this far below its correction's is a common misspelling.
COMMON_TYPO_ZIPF_GAP = 1.6
POV_SCORE_WEIGHT = 2.0
# The log-odds by which a correction must exceed the next best one. It must also exceed the typed word by
# this margin for each letter that the word is shorter than TYPICAL_WORD_LENGTH.
LOG_ODDS_MARGIN = 0.7
TYPICAL_WORD_LENGTH = 6
# Minimum values of `PovScore.log_ratio_to_chance`, by the kind of typed word or typo.
MIN_FREQUENT_PAIR_SUPPORT, MIN_FREQUENT_PAIR_COUNT = 0.2, 10
MIN_RARE_WORD_SUPPORT = 0.3
MIN_UNKNOWN_WORD_SUPPORT = 0.5
MIN_COMMON_WORD_SUPPORT = 0.75
MIN_UNLIKELY_TYPO_SUPPORT = 1.5
# The minimum `PovScore.coverage` to correct a valid word.
MIN_COVERAGE = 0.6
# The minimum log-odds to correct a typed word that is valid or plausible.
MIN_LOG_ODDS = 2.0
# See `_is_probable_typo`.
MIN_NON_ACRONYM_LENGTH = 5
MIN_ARBITRARY_EDIT_LOG_ODDS, MIN_MULTIPLE_EDIT_LOG_ODDS = 3.0, 5.0
MIN_INFLECTION_LOG_PROBABILITY = -1.3

type Decision = Literal["correct", "suggest", "keep"]


def correct_spelling(context: PlanningContext) -> StageResult:
    if not (suspects := list(_iter_suspects(context))):
        return EMPTY_RESULT
    builder, suggestions, keyword_values = ResultBuilder(context), [], []
    # Absent words come first, because `builder.query` includes their corrections, which improve the POV.
    suspects.sort(key=lambda suspect: bool(context.query.words[suspect[0]].entries))
    for index, candidates in suspects[:MAX_CORRECTIONS_PER_QUERY]:
        query = builder.query
        decision, text = _select_correction(context, query, index, candidates)
        if decision == "keep":
            continue
        if value := _find_keyword_value(context.query, index):
            keyword_values += [] if query.words[index].entries else [value]
        elif decision == "suggest":
            if not builder.reject_if_blocked(text, index, index + 1):
                suggestions.append(Expansion(text, query.words[index].text, index, index + 1, "spelling", 0))
        elif builder.add_term(text, index, index + 1, "spelling", 1.0):
            builder.correct_word(index, text)
    return msgspec.structs.replace(builder.build(), suggestions=suggestions, keyword_values=keyword_values)


def _iter_suspects(context: PlanningContext) -> Iterator[tuple[int, list[Correction]]]:
    """Yield the index and the candidates of each word that may be a typo."""
    query, expanded_indices = context.query, context.get_expanded_indices()
    is_uppercase_query = all(word.text == word.text.upper() for word in query.words)
    for index, word in enumerate(query.words):
        if index in expanded_indices or word.is_code or word.is_stop_word or not word.normalized.isalpha():
            continue
        if not is_uppercase_query and word.text[1:] != word.text[1:].lower():  # An acronym: "RUNX", "iPSC".
            continue
        candidates = context.lookup(find_corrections, word.normalized)
        candidates = [candidate for candidate in candidates if candidate.text not in query.mask]
        if candidates and not _has_spelling_variant(context, word.normalized):
            yield index, candidates


def _has_spelling_variant(context: PlanningContext, word: str) -> bool:
    """Return whether `word` is a valid spelling of a corpus word, as "gray" is of "grey"."""
    return any(
        candidate.origin == "variant" and " " not in candidate.term
        for candidate in context.lookup(find_known_substitutes, word)
    )


def _find_keyword_value(query: AnalyzedQuery, index: int) -> str:
    """Return a keyword field value that spans the word at `index` of `query`, or ""."""
    for length in range(1, MAX_KEYWORD_VALUE_WORDS + 1):
        for start in range(max(index + 1 - length, 0), min(index, len(query.words) - length) + 1):
            text = query.get_normalized_text(start, start + length)
            if text not in query.mask and find_keyword_fields(query.model, text):
                return text
    return ""


def _select_correction(
    context: PlanningContext, query: AnalyzedQuery, index: int, candidates: list[Correction]
) -> tuple[Decision, str]:
    """Return what to do with the word at `index`, and the text of the best of `candidates`."""
    model, word = context.model, query.words[index]
    typed_word = word.normalized
    if (typed_term := query.find_term(index, index + 1)) is not None:
        (typed_score,) = query.pov_scorer.score_terms(index, index + 1, None, [typed_term])
        if typed_score.coverage == 1:  # The documents use it with the other words.
            return "keep", ""
    terms = [candidate.term for candidate in candidates]
    pov_scores = query.pov_scorer.score_terms(index, index + 1, None, terms)
    scores = [
        _compute_channel_log_odds(model, typed_word, candidate) + _compute_pov_log_odds(pov_score)
        for candidate, pov_score in zip(candidates, pov_scores, strict=True)
    ]
    best_score, best, pov_score = max(zip(scores, candidates, pov_scores, strict=True), key=itemgetter(0))
    # Nearly every short word is one edit from several others, so it needs a larger margin.
    min_score = LOG_ODDS_MARGIN * max(TYPICAL_WORD_LENGTH - len(typed_word), 0)
    if best_score <= min_score:
        return "keep", ""
    is_ambiguous = any(
        term != best.term and score + LOG_ODDS_MARGIN >= best_score
        for term, score in zip(terms, scores, strict=True)
    )
    zipf = _get_valid_word_zipf(model, typed_word, best)
    if word.entries or zipf:
        is_supported = (
            best_score >= MIN_LOG_ODDS
            and _has_strong_support(best, pov_score, is_rare=not word.entries and zipf < COMMON_WORD_ZIPF)
            and not context.lookup(is_title_word, typed_word)
            and model.get_key(best.text) not in context.used_keys
        )
    else:
        is_supported = _is_probable_typo(model, typed_word, best, pov_score, best_score)
    if is_supported and not is_ambiguous:
        return "correct", best.text
    # Without support, the typed word has its full frequency in the language.
    is_likelier = best_score - math.log(10) * max(zipf - MAX_UNUSED_WORD_ZIPF, 0) > min_score
    return "suggest" if is_likelier else "keep", best.text


def _has_strong_support(correction: Correction, pov_score: PovScore, *, is_rare: bool) -> bool:
    """Return whether the POV justifies the correction of a valid word or a name."""
    if correction.typo_log_probability < TYPICAL_EDIT_LOG_PROBABILITY:
        min_support = MIN_UNLIKELY_TYPO_SUPPORT
    elif pov_score.min_count >= MIN_FREQUENT_PAIR_COUNT:  # Two frequent words cannot have a high ratio.
        min_support = MIN_FREQUENT_PAIR_SUPPORT
    else:
        min_support = MIN_RARE_WORD_SUPPORT if is_rare else MIN_COMMON_WORD_SUPPORT
    return (pov_score.coverage or 0) >= MIN_COVERAGE and pov_score.log_ratio_to_chance >= min_support


def _is_probable_typo(
    model: Model, typed_word: str, correction: Correction, pov_score: PovScore, log_odds: float
) -> bool:
    """Return false if `typed_word`, which no word list or document has, may be a name or a technical term."""
    is_long = len(typed_word) >= MIN_NON_ACRONYM_LENGTH
    if is_long and not is_plausible_word(model.language, typed_word):
        return True
    is_supported = (
        pov_score.log_ratio_to_chance >= MIN_UNKNOWN_WORD_SUPPORT and (pov_score.coverage or 0) > 1 / 3
    )
    is_contradicted = pov_score.coverage == 0 and len(typed_word) < TYPICAL_WORD_LENGTH
    edit_count = OSA.distance(typed_word, correction.text)
    if is_contradicted or log_odds < (MIN_LOG_ODDS if edit_count == 1 else MIN_MULTIPLE_EDIT_LOG_ODDS):
        return False
    if is_supported or correction.typo_log_probability >= TYPICAL_EDIT_LOG_PROBABILITY * edit_count:
        return True
    # An arbitrary edit often separates two rare words, or a name and an inflection: "linkerd" and "linked".
    return (
        is_long
        and log_odds >= MIN_ARBITRARY_EDIT_LOG_ODDS
        and get_folded_zipf(model, correction.text) >= COMMON_WORD_ZIPF
        and correction.inflection_log_probability >= MIN_INFLECTION_LOG_PROBABILITY
    )


def _compute_pov_log_odds(pov_score: PovScore) -> float:
    coverage = pov_score.coverage
    return POV_SCORE_WEIGHT * pov_score.log_ratio_to_chance + (coverage or 0) - (coverage == 0)


def _compute_channel_log_odds(model: Model, typed_word: str, correction: Correction) -> float:
    """Return log(P(correction) * P(typed_word | correction) / P(typed_word))."""
    zipf = min(_get_valid_word_zipf(model, typed_word, correction), MAX_UNUSED_WORD_ZIPF) or (
        UNLISTED_WORD_ZIPF - ZIPF_DECAY_PER_LETTER * max(len(typed_word) - TYPICAL_WORD_LENGTH, 0)
    )
    # A Zipf frequency is log10 of the occurrences per 10**9 words.
    return correction.log_weight - math.log(model.metadata.words) - math.log(10) * (zipf - 9)


def _get_valid_word_zipf(model: Model, typed_word: str, correction: Correction) -> float:
    """Return the Zipf frequency of `typed_word`, or 0 if it is a common misspelling of `correction`.

    The language's word list contains both rare names ("nighy") and misspellings ("goverment").
    """
    zipf = get_folded_zipf(model, typed_word)
    is_misspelling = (
        correction.typo_log_probability >= TYPICAL_EDIT_LOG_PROBABILITY
        and len(typed_word) >= TYPICAL_WORD_LENGTH
        and zipf < min(get_folded_zipf(model, correction.text) - COMMON_TYPO_ZIPF_GAP, COMMON_WORD_ZIPF)
    )
    return 0 if is_misspelling else zipf
