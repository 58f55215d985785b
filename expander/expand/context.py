"""The immutable input of a planner stage: the model, the query, and the results of earlier stages."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Protocol, Self

import msgspec
import numpy as np

from expander.analysis.tokenizer import Word
from expander.expand.masking import WordMask
from expander.expand.plan import Expansion, Rejection, TopicWord
from expander.expand.pov import MAX_SAMPLED_PASSAGES, PovScorer
from expander.expand.query import QueryWord, analyze_word
from expander.expand.tuning import Tuning
from expander.model.schema import Model
from expander.rules.blocks import Blocks, QueryBlocks
from expander.rules.matching import Rules
from expander.similarity.pov import PointOfView

# A query has "few matches" below this estimated document count, which is three pages of ten hits.
FEW_MATCHES_THRESHOLD = 30
# A query with few matches gains low-confidence terms until its estimated document count reaches this.
TARGET_MATCH_COUNT = 60
# A term breaks a collocation if it co-occurs with the other word at most this many times the chance rate.
MAX_COLLOCATION_BREAK_LIFT = 2

# A rejected similar term that still helps to retrieve feedback passages: (word index, term ID, weight).
type FeedbackHint = tuple[int, int, float]


class CachedLookup(Protocol):
    """Returns `function(model, text)`, from a cache that all queries share. Masked words are absent."""

    def __call__[T](self, function: Callable[[Model, str], T], text: str, /) -> T: ...


class AnalyzedQuery(msgspec.Struct, frozen=True):
    """A query's words, and the values derived from them. `start` and `end` parameters slice `words`."""

    model: Model
    # Look up the text of a query word in `mask.model`, never in `model`.
    mask: WordMask
    blocks: Blocks
    typed_words: tuple[Word, ...]
    # Parallel to `typed_words`, with spelling corrections applied.
    words: tuple[QueryWord, ...]
    # The explicit POV. These words affect the choice of terms, but are not searched for.
    pov_words: tuple[QueryWord, ...]
    # Spelling corrections by word index.
    corrections: Mapping[int, str]
    # For each word, its correction or else its text with punctuation. Rules and blocks match these.
    raw_texts: Sequence[str]
    matched_blocks: QueryBlocks
    pov_scorer: PovScorer
    # IDs of terms that must not be added, such as "blue" for "red" or "lower" for "raise".
    contrasting_terms: frozenset[int]
    # Sum of the document frequencies of `words`.
    document_frequency: int

    @classmethod
    def create(
        cls,
        model: Model,
        mask: WordMask,
        blocks: Blocks,
        typed_words: tuple[Word, ...],
        words: tuple[QueryWord, ...],
        pov_words: tuple[QueryWord, ...],
        corrections: Mapping[int, str],
    ) -> Self:
        raw_texts = [corrections.get(index, word.raw_text) for index, word in enumerate(typed_words)]
        return cls(
            model,
            mask,
            blocks,
            typed_words,
            words,
            pov_words,
            corrections,
            raw_texts,
            blocks.match_query(raw_texts, [word.raw_text for word in typed_words]),
            PovScorer(model, words, pov_words),
            frozenset().union(*[word.contrasting_terms for word in words]),
            sum([word.document_frequency for word in words]),
        )

    def replace_word(self, index: int, correction: str) -> Self:
        """Return a copy in which the word at `index` is corrected to `correction`."""
        corrected_word = analyze_word(self.mask.model, self.words[index].text, correction)
        words = (*self.words[:index], corrected_word, *self.words[index + 1 :])
        corrections = {**self.corrections, index: correction}
        return self.create(
            self.model, self.mask, self.blocks, self.typed_words, words, self.pov_words, corrections
        )

    def get_source_text(self, start: int, end: int) -> str:
        """Return the words as typed, without outer punctuation."""
        words = self.words[start:end]
        return words[0].text if len(words) == 1 else " ".join([word.text for word in words])

    def get_normalized_text(self, start: int, end: int) -> str:
        words = self.words[start:end]
        return words[0].normalized if len(words) == 1 else " ".join([word.normalized for word in words])

    def get_corrected_text(self, start: int, end: int) -> str:
        """Return the normalized text if any of the words was corrected, and "" otherwise."""
        if self.corrections.keys().isdisjoint(range(start, end)):
            return ""
        return self.get_normalized_text(start, end)

    def has_absent_word(self, start: int, end: int) -> bool:
        return not all(word.entries or word.is_stop_word for word in self.words[start:end])

    def find_term(self, start: int, end: int) -> int | None:
        """Return the term ID of the word or collocation, or None if no passage contains it."""
        entry = self.mask.model.lexicon.lookup_text(self.get_normalized_text(start, end))
        return entry.term if entry and self.model.passages.frequencies.data[entry.term] else None

    def breaks_collocation(self, start: int, end: int, term: int) -> bool:
        """Return whether the words form a collocation with an adjacent word that rarely occurs with `term`.

        For example, "sofa" cannot replace "couch" in "couch potato".
        """
        passages = self.model.passages
        for left, right, adjacent in (start - 1, start, start - 1), (end - 1, end, end):
            is_pair = left >= 0 and right < len(self.words) and self.words[adjacent].entries
            if is_pair and self.find_term(left, right + 1) is not None:
                adjacent_term = self.words[adjacent].entries[-1].term
                sample = passages.postings[term][0][:MAX_SAMPLED_PASSAGES]
                expected_count = (
                    len(sample) * passages.postings.get_row_length(adjacent_term) / passages.passage_count
                )
                actual_count = np.count_nonzero(passages.get_impacts(adjacent_term, sample))
                if actual_count <= MAX_COLLOCATION_BREAK_LIFT * expected_count:
                    return True
        return False

    def estimate_match_count(self, expansions: Iterable[Expansion]) -> int:
        """Estimate how many documents contain a query word or one of the substitutes in `expansions`.

        Substitutes are not counted if the query words alone reach FEW_MATCHES_THRESHOLD.
        """
        if self.document_frequency >= FEW_MATCHES_THRESHOLD:
            return self.document_frequency
        substitutes = [expansion.term for expansion in expansions if expansion.kind == "substitute"]
        return self.document_frequency + sum(
            [self.model.get_document_frequency(None, term) for term in substitutes]
        )

    def has_few_matches(self, expansions: Iterable[Expansion]) -> bool:
        return self.estimate_match_count(expansions) < FEW_MATCHES_THRESHOLD


class PlanningContext(msgspec.Struct, frozen=True):
    model: Model
    rules: Rules
    tuning: Tuning
    lookup: CachedLookup
    get_pov: Callable[[tuple[str, ...]], PointOfView]
    query: AnalyzedQuery
    # Analyzed forms of the query words, the POV words and every term added so far, for deduplication.
    used_keys: frozenset[str]
    # One weight per query word.
    word_weights: Sequence[float]
    # Boosts are relative to the source's weight. The planner adjusts them for IDF after the last stage.
    expansions: tuple[Expansion, ...] = ()
    topic_words: tuple[TopicWord, ...] = ()
    rejections: tuple[Rejection, ...] = ()
    feedback_hints: tuple[FeedbackHint, ...] = ()
    # See the fields of `Plan` with these names.
    suggestions: tuple[Expansion, ...] = ()
    keyword_values: tuple[str, ...] = ()

    def get_expanded_indices(self) -> set[int]:
        """Return the indices of the query words that are part of an expansion's source."""
        return {
            index
            for expansion in self.expansions
            for index in range(expansion.start_index, expansion.end_index)
        }
