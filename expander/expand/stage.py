"""The stage interface. A stage maps a `PlanningContext` to a `StageResult`, and modifies neither."""

from collections.abc import Callable, Collection, Sequence

import msgspec

from expander.expand.context import AnalyzedQuery, FeedbackHint, PlanningContext
from expander.expand.plan import BLOCKED_REASON, TRUSTED_ORIGINS, Expansion, Origin, Rejection, TopicWord

# A term such as "make" is rejected as too vague if its Zipf frequency exceeds both this value and its
# source's frequency plus the margin.
VAGUE_TERM_ZIPF = 5.4
VAGUE_TERM_ZIPF_MARGIN = 1


class StageResult(msgspec.Struct, frozen=True):
    """The changes that one stage makes to the plan."""

    # These are added to the context's fields of the same names.
    expansions: Sequence[Expansion] = ()
    used_keys: Collection[str] = ()
    topic_words: Sequence[TopicWord] = ()
    rejections: Sequence[Rejection] = ()
    feedback_hints: Sequence[FeedbackHint] = ()
    suggestions: Sequence[Expansion] = ()
    keyword_values: Sequence[str] = ()
    # Results of earlier stages to discard. Their keys stay in `used_keys`.
    removed_expansions: Sequence[Expansion] = ()
    # If not None, these replace the context's fields of the same names.
    query: AnalyzedQuery | None = None
    word_weights: Sequence[float] | None = None


type Stage = Callable[[PlanningContext], StageResult]
EMPTY_RESULT = StageResult()


def merge_result(context: PlanningContext, result: StageResult) -> PlanningContext:
    """Return the context for the next stage: a copy of `context` with `result` applied."""
    if result == EMPTY_RESULT:
        return context
    return msgspec.structs.replace(
        context,
        query=result.query or context.query,
        used_keys=context.used_keys.union(result.used_keys),
        word_weights=result.word_weights or context.word_weights,
        expansions=(*_exclude(context.expansions, result.removed_expansions), *result.expansions),
        topic_words=(*context.topic_words, *result.topic_words),
        rejections=(*context.rejections, *result.rejections),
        feedback_hints=(*context.feedback_hints, *result.feedback_hints),
        suggestions=(*context.suggestions, *result.suggestions),
        keyword_values=(*context.keyword_values, *result.keyword_values),
    )


def _exclude[T](items: Sequence[T], removed_items: Sequence[T]) -> Sequence[T]:
    return [item for item in items if item not in removed_items] if removed_items else items


class ResultBuilder:
    """Collects one stage's expansions and rejections, and filters duplicate, blocked and vague terms.

    A builder is local to one call of a stage. `start` and `end` parameters slice `query.words`.
    """

    __slots__ = ("_context", "_new_keys", "all_expansions", "feedback_hints", "query", "rejections")

    def __init__(self, context: PlanningContext) -> None:
        self._context = context
        # The context's query, with this stage's spelling corrections.
        self.query = context.query
        # The context's expansions, followed by this stage's.
        self.all_expansions = list(context.expansions)
        self._new_keys: set[str] = set()
        self.rejections: list[Rejection] = []
        self.feedback_hints: list[FeedbackHint] = []

    def add_term(self, term: str, start: int, end: int, origin: Origin, weight: float) -> bool:
        """Add a learned term unless it is a duplicate, blocked or too vague. Return whether it was added."""
        query, model = self.query, self._context.model
        key, is_trusted = model.get_key(term), origin in TRUSTED_ORIGINS
        if is_trusted and term in query.mask and (origin == "spelling" or query.has_absent_word(start, end)):
            return False  # Another form of a guessed word would confirm the guess.
        is_duplicate = self._is_used(key) or (not is_trusted and all(map(self._is_used, key.split())))
        # A duplicate correction is still needed: if all words are required, it must match for its typo.
        if is_duplicate and origin != "spelling":
            return False
        if self.reject_if_blocked(term, start, end, is_trusted=is_trusted):
            return False
        if not is_trusted and self._is_too_vague(term, query.get_normalized_text(start, end)):
            self.reject(term, start, end, "it is too vague")
            return False
        if origin == "quantity":  # Unit symbols are part of the source, as in 6".
            source = " ".join([word.raw_text for word in query.typed_words[start:end]]).strip(",;:()?!")
        else:
            source = query.get_source_text(start, end)
        corrected_source = query.get_corrected_text(start, end)
        self.add_expansion(Expansion(term, source, start, end, origin, weight, corrected_source), key)
        return True

    def add_expansion(self, expansion: Expansion, key: str) -> None:
        """Add `expansion` without filtering. `key` is the analyzed form of its term."""
        self._new_keys.add(key)
        self.all_expansions.append(expansion)

    def correct_word(self, index: int, correction: str) -> None:
        self.query = self.query.replace_word(index, correction)

    def reject(self, term: str, start: int, end: int, reason: str, block_line: str = "") -> None:
        self.rejections.append(Rejection(term, self.query.get_source_text(start, end), reason, block_line))

    def reject_if_blocked(self, term: str, start: int, end: int, *, is_trusted: bool = True) -> bool:
        """Record a rejection if a block or ban applies to `term`, and return whether one does."""
        if block := self.query.matched_blocks.find_block(term, range(start, end), is_trusted=is_trusted):
            self.reject(term, start, end, BLOCKED_REASON, block.line)
        return block is not None

    def build(self, *, removed_expansions: Sequence[Expansion] = ()) -> StageResult:
        return StageResult(
            expansions=tuple(self.all_expansions[len(self._context.expansions) :]),
            used_keys=tuple(self._new_keys),
            rejections=tuple(self.rejections),
            feedback_hints=tuple(self.feedback_hints),
            removed_expansions=removed_expansions,
            query=None if self.query is self._context.query else self.query,
        )

    def _is_used(self, key: str) -> bool:
        return key in self._context.used_keys or key in self._new_keys

    def _is_too_vague(self, term: str, source: str) -> bool:
        get_zipf = self._context.model.get_zipf
        return get_zipf(term) > max(VAGUE_TERM_ZIPF, get_zipf(source) + VAGUE_TERM_ZIPF_MARGIN)
