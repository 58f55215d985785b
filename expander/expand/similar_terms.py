"""The stage that adds similar terms: a word's encoder neighbors, filtered by the point of view."""

import math
from collections.abc import Iterator

import msgspec

from expander.analysis.variants import is_inflection
from expander.expand.context import TARGET_MATCH_COUNT, PlanningContext
from expander.expand.plan import Expansion, Rejection
from expander.expand.pov import POV_MISMATCH_REASON, PovScore
from expander.expand.stage import ResultBuilder, StageResult
from expander.model.schema import Model
from expander.model.similar_terms import SPELLING_VARIANT_LOG_ODDS, Neighbor

# Parameters of `_scale_cosine`.
BASELINE_COSINE, MIN_COSINE_MARGIN, SIMILARITY_EXPONENT = 0.4, 0.01, 0.7
# Log-odds that a substitute must exceed: by default, for a source that no passage contains, and for a term
# that never co-occurs with the POV.
MIN_SUBSTITUTE_LOG_ODDS = 0.7
MIN_SUBSTITUTE_LOG_ODDS_IF_ABSENT = -0.2
MIN_SUBSTITUTE_LOG_ODDS_WITHOUT_POV = 1.2
# Below this cosine, a neighbor is often a broader term, as furniture is for sofa.
MIN_SUBSTITUTE_COSINE = 0.7
# A term with a lower `PovScore.log_ratio_to_source` is rejected.
MIN_LOG_RATIO_TO_SOURCE = -1.0
# The POV supports a term whose `PovScore.log_ratio_to_chance` exceeds this.
MIN_SUPPORT_LOG_RATIO = 0.4
MAX_TERMS_PER_SOURCE = 3
# A more frequent word is a function word, which the encoder may take for a foreign one: French "son".
MAX_SOURCE_ZIPF = 6.3
# Limits per query: by default, and for a query with few matches.
MAX_RELATED_TERMS, MAX_RELATED_TERMS_IF_FEW_MATCHES = 6, 16
# The encoder infers a long word from its subwords. Its low-confidence neighbors of a short word are noise.
MIN_LONG_WORD_LENGTH, MIN_SHORT_WORD_LOG_ODDS = 8, -0.5
_LOW_SIMILARITY_REASON = "it is not alike enough"
REASON_BY_GUARD = {
    "opposite": "it is an opposite of the word",
    "sibling": "the documents use it as an alternative to the word",
    "look-alike": "it only looks like the word",
    "name": "a name or brand gets only other spellings",
}


class SimilarCandidate(msgspec.Struct, frozen=True, gc=False):
    text: str
    term: int
    # The neighbor's cosine, rescaled to the range 0 to 1.
    similarity: float
    neighbor: Neighbor


def add_similar_terms(context: PlanningContext) -> StageResult:
    """Add substitutes, then related terms. The substitutes' matches may make some of those unnecessary."""
    builder, related_candidates = ResultBuilder(context), []
    for start, end, is_source_absent, candidate, pov_score in _iter_scored_candidates(context, builder):
        if pov_score.coverage == 0:
            min_log_odds = MIN_SUBSTITUTE_LOG_ODDS_WITHOUT_POV
        else:
            min_log_odds = MIN_SUBSTITUTE_LOG_ODDS_IF_ABSENT if is_source_absent else MIN_SUBSTITUTE_LOG_ODDS
        neighbor = candidate.neighbor
        if (
            neighbor.substitute_log_odds < SPELLING_VARIANT_LOG_ODDS
            and neighbor.cosine < MIN_SUBSTITUTE_COSINE
        ):
            min_log_odds = math.inf
        if neighbor.substitute_log_odds <= min_log_odds:
            related_candidates.append((start, end, candidate, pov_score))
        elif candidate.neighbor.substitute_log_odds >= SPELLING_VARIANT_LOG_ODDS:
            builder.add_term(candidate.text, start, end, "variant", 1.0)
        else:
            weight = context.tuning.similarity * candidate.similarity
            builder.add_term(candidate.text, start, end, "synonym", weight)
    _add_related_terms(context, builder, related_candidates)
    return builder.build()


def _add_related_terms(
    context: PlanningContext,
    builder: ResultBuilder,
    candidates: list[tuple[int, int, SimilarCandidate, PovScore]],
) -> None:
    """Add `candidates` by descending score. Low-confidence ones are added only up to TARGET_MATCH_COUNT."""
    query, tuning, expansions = context.query, context.tuning, builder.all_expansions
    if query.has_few_matches(expansions):
        missing_matches = TARGET_MATCH_COUNT - query.estimate_match_count(expansions)
        remaining_terms = MAX_RELATED_TERMS_IF_FEW_MATCHES
    else:
        missing_matches, remaining_terms = 0, MAX_RELATED_TERMS
    ranked_candidates = sorted(candidates, key=lambda item: -_score_related_term(item[2], item[3]))
    for start, end, candidate, pov_score in ranked_candidates:
        same_source_count = sum(
            [other.start_index == start and other.origin in ("synonym", "similar") for other in expansions]
        )
        is_optional = (
            candidate.neighbor.related_log_odds <= tuning.related or same_source_count >= MAX_TERMS_PER_SOURCE
        )
        if not remaining_terms or (missing_matches <= 0 and is_optional):
            _reject_with_hints(context, builder, start, end, [candidate], _LOW_SIMILARITY_REASON)
        elif missing_matches <= 0 and not _has_pov_support(pov_score):
            _reject_with_hints(context, builder, start, end, [candidate], POV_MISMATCH_REASON)
        elif builder.add_term(
            candidate.text, start, end, "similar", tuning.similarity * candidate.similarity
        ):
            remaining_terms -= 1
            missing_matches -= int(context.model.passages.frequencies[candidate.term])


def _score_related_term(candidate: SimilarCandidate, pov_score: PovScore) -> float:
    """Return the candidate's log-odds plus its POV log ratio, which is capped at 1."""
    return candidate.neighbor.related_log_odds + min(pov_score.log_ratio_to_source, 1)


def _iter_scored_candidates(
    context: PlanningContext, builder: ResultBuilder
) -> Iterator[tuple[int, int, bool, SimilarCandidate, PovScore]]:
    """Yield (start, end, is_source_absent, candidate, pov_score) for the candidates that pass all filters.

    The other candidates are recorded in `builder` as rejections.
    """
    query, tuning = context.query, context.tuning
    min_log_odds = tuning.related_for_few if query.has_few_matches(context.expansions) else tuning.related
    for start, end, all_candidates in _iter_sources(context, builder):
        if not (candidates := _filter_candidates(context, builder, start, end, all_candidates, min_log_odds)):
            continue
        source_term = query.find_term(start, end)
        terms = [candidate.term for candidate in candidates]
        pov_scores = query.pov_scorer.score_terms(start, end, source_term, terms)
        for candidate, pov_score in zip(candidates, pov_scores, strict=True):
            if (
                pov_score.log_ratio_to_source < MIN_LOG_RATIO_TO_SOURCE
                or (query.pov_words and not _has_pov_support(pov_score))
                or query.breaks_collocation(start, end, candidate.term)
            ):
                builder.reject(candidate.text, start, end, POV_MISMATCH_REASON)
            else:
                yield start, end, source_term is None, candidate, pov_score


def _filter_candidates(
    context: PlanningContext,
    builder: ResultBuilder,
    start: int,
    end: int,
    candidates: list[SimilarCandidate],
    min_log_odds: float,
) -> list[SimilarCandidate]:
    """Return the `candidates` that have no guard and sufficient log-odds, and reject the others."""
    if len(context.query.get_normalized_text(start, end)) < MIN_LONG_WORD_LENGTH:
        min_log_odds = max(min_log_odds, MIN_SHORT_WORD_LOG_ODDS)
    accepted, dissimilar, contrasting_terms = [], [], context.query.contrasting_terms
    for candidate in candidates:
        neighbor = candidate.neighbor
        if neighbor.guard or candidate.term in contrasting_terms:
            builder.reject(candidate.text, start, end, REASON_BY_GUARD[neighbor.guard or "opposite"])
        elif (
            neighbor.related_log_odds > min_log_odds
            or neighbor.substitute_log_odds > MIN_SUBSTITUTE_LOG_ODDS_IF_ABSENT
        ):
            accepted.append(candidate)
        else:
            dissimilar.append(candidate)
    _reject_with_hints(context, builder, start, end, dissimilar, _LOW_SIMILARITY_REASON)
    return accepted


def _has_pov_support(pov_score: PovScore) -> bool:
    return pov_score.coverage is None or pov_score.log_ratio_to_chance > MIN_SUPPORT_LOG_RATIO


def _reject_with_hints(
    context: PlanningContext,
    builder: ResultBuilder,
    start: int,
    end: int,
    candidates: list[SimilarCandidate],
    reason: str,
) -> None:
    """Reject `candidates`, but keep them as hints for retrieving feedback passages."""
    source, max_weight = context.query.get_source_text(start, end), context.tuning.similarity
    for candidate in candidates:
        builder.rejections.append(Rejection(candidate.text, source, reason))
        builder.feedback_hints.append((start, candidate.term, max_weight * candidate.similarity))


def _iter_sources(
    context: PlanningContext, builder: ResultBuilder
) -> Iterator[tuple[int, int, list[SimilarCandidate]]]:
    """Yield (start, end, candidates) for each word pair and word that has neighbors.

    A span inside a longer expanded phrase is skipped. This includes phrases added to `builder` meanwhile.
    """
    words = context.query.words
    for start, word in enumerate(words):
        if word.is_code or word.is_stop_word or context.model.get_zipf(word.normalized) > MAX_SOURCE_ZIPF:
            continue
        is_pair = start + 1 < len(words) and not (words[start + 1].is_code or words[start + 1].is_stop_word)
        for end in range(start + 1 + is_pair, start, -1):
            candidates = context.lookup(_find_candidates, context.query.get_normalized_text(start, end))
            if candidates and not _is_inside_phrase(builder.all_expansions, start, end):
                yield start, end, candidates


def _is_inside_phrase(expansions: list[Expansion], start: int, end: int) -> bool:
    return any(
        expansion.start_index <= start < expansion.end_index
        and expansion.end_index - expansion.start_index > end - start
        for expansion in expansions
    )


def _find_candidates(model: Model, text: str) -> list[SimilarCandidate]:
    """Return the neighbors of `text`, or of its canonical inflection if the table lacks `text`."""
    table, lexicon = model.similar_terms, model.lexicon
    neighbors = table.get_neighbors(text) if table else []
    if table and neighbors is None and (entry := lexicon.lookup_text(text)):
        canonical_form = lexicon.words[lexicon.term_word[entry.term]]
        neighbors = table.get_neighbors(canonical_form) if is_inflection(text, canonical_form) else None
    words, word_terms = lexicon.words, lexicon.word_term.data
    return [
        SimilarCandidate(
            words[neighbor.word], word_terms[neighbor.word], _scale_cosine(neighbor.cosine), neighbor
        )
        for neighbor in neighbors or ()
    ]


def _scale_cosine(cosine: float) -> float:
    """Map cosines from BASELINE_COSINE to 1 onto a concave curve from nearly 0 to 1."""
    return math.pow(
        max(cosine - BASELINE_COSINE, MIN_COSINE_MARGIN) / (1 - BASELINE_COSINE), SIMILARITY_EXPONENT
    )
