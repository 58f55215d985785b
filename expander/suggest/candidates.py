"""Generates candidate rules for a query with few hits: terms the planner rejected, and fuzzy spellings."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import OSA

from expander.analysis.tokenizer import is_plain_word, normalize, tokenize
from expander.expand.known_words import find_keyword_fields, get_folded_zipf, is_plausible_word
from expander.expand.plan import Plan
from expander.expand.planner import Planner
from expander.expand.substitutes import find_known_substitutes
from expander.expand.typos import compute_phonetic_key
from expander.model.arrays import select_top_k

MAX_CANDIDATES_PER_QUERY = 6
# The second minimum applies to a one-word query that may be a valid word. Any corpus word gains hits for it.
MIN_LOG_ODDS, MIN_UNCONFIRMED_LOG_ODDS = 0.85, 1.5
VARIANT_LOG_ODDS = 1.0
# Added to the log-odds for each other content word, up to the limit. Matching them too is further evidence.
CONTEXT_WORD_BONUS, MAX_CONTEXT_WORDS = 0.3, 2

# Fuzzy matching searches this many of the corpus's most frequent words and collocations.
SPELLING_VOCABULARY_SIZE = 50_000
MAX_FUZZY_MATCHES = 5
MIN_SOURCE_LENGTH, MIN_SPLIT_PART_LENGTH = 4, 3
MIN_EDIT_SIMILARITY = 0.65
# A spelling is dropped if its log-odds are more than this below those of the best spelling.
MAX_LOG_ODDS_GAP = 0.75
# Parameters of `_score_spelling`.
BASE_SPELLING_LOG_ODDS = 3.5
EDIT_RATE_PENALTY = 14.0
SHARED_WORD_PENALTY = 0.3
PLURAL_EDIT_COST = 0.5
COLLOCATION_FAMILIARITY_FACTOR = 0.25
# A word up to this Zipf frequency counts as unknown to the language.
RARE_WORD_ZIPF = 1.5

# (term, log-odds, explanation)
type ScoredTerm = tuple[str, float, str]


class RuleCandidate(NamedTuple):
    source: str
    term: str
    # The query with `source` replaced by `term`.
    text: str
    # The log-odds that a curator accepts the rule, provided that `text` matches documents.
    log_odds: float
    why: str


class CandidateGenerator:
    def __init__(self, planner: Planner) -> None:
        self._planner, self._model = planner, planner.model
        lexicon = self._model.lexicon
        frequent_terms = select_top_k(self._model.passages.frequencies, SPELLING_VOCABULARY_SIZE)
        self._words = list(filter(is_plain_word, lexicon.words.take(lexicon.term_word[frequent_terms])))
        self._joined_words = [word.replace(" ", "") for word in self._words]
        self._word_set = frozenset(self._words)
        self._get_terms = lru_cache(maxsize=None)(self._find_terms)

    def generate(self, query: str) -> list[RuleCandidate]:
        """Return candidates by descending log-odds, without blocked terms and existing substitutes."""
        plan, get_key = self._planner.plan(query), self._model.get_key
        used_keys = {
            get_key(expansion.term) for expansion in plan.expansions if expansion.kind == "substitute"
        }
        used_keys |= {get_key(word.text) for word in plan.words}
        candidates, is_ignored = [], self._model.lexicon.is_ignored
        for start, end, source in _iter_sources(plan):
            prefix, suffix = query[: plan.words[start].start], query[plan.words[end - 1].end :]
            context_count = sum(not is_ignored(token) for token in tokenize(f"{prefix} {suffix}"))
            bonus = CONTEXT_WORD_BONUS * min(context_count, MAX_CONTEXT_WORDS)
            is_unconfirmed = not context_count and is_plausible_word(self._model.language, source)
            min_log_odds = MIN_UNCONFIRMED_LOG_ODDS if is_unconfirmed else MIN_LOG_ODDS
            candidates += [
                RuleCandidate(source, term, prefix + term + suffix, log_odds + bonus, why)
                for term, log_odds, why in self._get_terms(source)
                if log_odds + bonus >= min_log_odds
                and get_key(term) not in used_keys
                and not self._planner.blocks.find_pair_block(source, term)
            ]
        return sorted(candidates, key=lambda candidate: -candidate.log_odds)[:MAX_CANDIDATES_PER_QUERY]

    def _find_terms(self, source: str) -> list[ScoredTerm]:
        return [
            *self._iter_variants(source),
            *self._iter_similar_terms(source),
            *self._iter_spellings(source),
        ]

    def _iter_variants(self, source: str) -> Iterator[ScoredTerm]:
        """Yield known variants and abbreviations, which the planner's POV filter may have rejected."""
        for substitute in find_known_substitutes(self._model, source):
            if substitute.origin in ("variant", "abbreviation") and not substitute.needs_support:
                yield substitute.term, VARIANT_LOG_ODDS, f"a known {substitute.origin}"

    def _iter_similar_terms(self, source: str) -> Iterator[ScoredTerm]:
        table = self._model.similar_terms
        for neighbor in (table.get_neighbors(source) if table else None) or ():
            if not neighbor.guard:
                yield self._model.lexicon.words[neighbor.word], neighbor.substitute_log_odds, "a similar term"

    def _iter_spellings(self, source: str) -> Iterator[ScoredTerm]:
        joined_source = source.replace(" ", "").replace("-", "")
        if len(joined_source) < MIN_SOURCE_LENGTH or find_keyword_fields(self._model, source):
            return
        matches = process.extract(
            joined_source,
            self._joined_words,
            scorer=OSA.normalized_similarity,
            score_cutoff=MIN_EDIT_SIMILARITY,
            limit=MAX_FUZZY_MATCHES,
        )
        terms = [*(self._words[index] for _, _, index in matches), *self._iter_splits(source)]
        scores = {term: self._score_spelling(source, term) for term in terms}
        # A much less likely spelling is wrong even if the best one matches no document.
        min_score = max(scores.values(), default=0) - MAX_LOG_ODDS_GAP
        yield from ((term, score, "another spelling") for term, score in scores.items() if score >= min_score)

    def _score_spelling(self, source: str, term: str) -> float:
        """Return the log-odds that `source` is a typo of `term`: high for few edits to an unfamiliar word."""
        get_key, source_tokens, term_tokens = self._model.get_key, tokenize(source), tokenize(term)
        shared_keys = set(map(get_key, source_tokens)) & set(map(get_key, term_tokens))
        source_tokens = [token for token in source_tokens if get_key(token) not in shared_keys]
        term_tokens = [token for token in term_tokens if get_key(token) not in shared_keys]
        if not (source_tokens and term_tokens):
            return -math.inf
        typo, correction = "".join(source_tokens), "".join(term_tokens)
        edit_cost = min(
            _compute_edit_cost(typo, correction),
            _compute_edit_cost(typo.removesuffix("s"), correction.removesuffix("s")) + PLURAL_EDIT_COST,
        )
        familiarity = max(map(self._compute_familiarity, source_tokens))
        # Even a real word is a likely typo if it nearly completes a collocation, as in "steal frame".
        if shared_keys or not edit_cost:
            familiarity *= COLLOCATION_FAMILIARITY_FACTOR
        return (
            BASE_SPELLING_LOG_ODDS
            - EDIT_RATE_PENALTY * edit_cost / max(len(typo), len(correction))
            - familiarity
            - SHARED_WORD_PENALTY * len(shared_keys)
        )

    def _compute_familiarity(self, word: str) -> float:
        """Return the evidence that `word` is spelled correctly, from its language and corpus frequencies."""
        model = self._model
        frequency = 0 if model.lexicon.words.find(word) is None else model.get_document_frequency(None, word)
        return max(get_folded_zipf(model, word) - RARE_WORD_ZIPF, 0) + math.log1p(frequency) / 2

    def _iter_splits(self, source: str) -> Iterator[str]:
        for offset in range(MIN_SPLIT_PART_LENGTH, len(source) - MIN_SPLIT_PART_LENGTH + 1):
            if self._word_set.issuperset(parts := (source[:offset], source[offset:])):
                yield " ".join(parts)


def _compute_edit_cost(typo: str, correction: str) -> float:
    """Return the edit distance, with half the cost for edits that keep the phonetic key."""
    phonetic_distance = OSA.distance(compute_phonetic_key(typo), compute_phonetic_key(correction))
    return (OSA.distance(typo, correction) + phonetic_distance) / 2


def _iter_sources(plan: Plan) -> Iterator[tuple[int, int, str]]:
    """Yield (start index, end index, text) for each plain word, and each adjacent pair of plain words."""
    texts = [normalize(word.text) for word in plan.words]
    for start in range(len(texts)):
        for end in range(start + 1, min(start + 2, len(texts)) + 1):
            if all(map(is_plain_word, texts[start:end])):
                yield start, end, " ".join(texts[start:end])
