"""The planner's result: the terms to add to one query text, with their explanations."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import msgspec

from expander.model.roles import SharedContext

ExpansionKind = Literal["substitute", "related"]
# The method that produced a term. RELATED_ORIGINS produce related terms, the others substitutes.
Origin = Literal[
    "rule",
    "spelling",
    "quantity",
    "variant",
    "abbreviation",
    "wordnet",
    "background",
    "synonym",
    "similar",
    # A word or phrase of the documents that are nearest in meaning to the query.
    "votes",
    # A term of the sense that an explicit point of view (`Plan.pov`) selects.
    "pov",
]
RELATED_ORIGINS: frozenset[Origin] = frozenset({"similar", "votes", "pov"})

# Upper bound on an expansion's score, relative to its source's score in the same field, whatever its IDF.
MAX_BOOST_BY_KIND: dict[ExpansionKind, float] = {"substitute": 0.9, "related": 0.75}
BLOCKED_REASON = "blocked by a curated rule"

# Origins that need no corpus evidence: curated rules, and other forms of the query word itself.
TRUSTED_ORIGINS: frozenset[Origin] = frozenset({"rule", "spelling", "quantity", "variant", "abbreviation"})


class Skipped(NamedTuple):
    """A word or query text that was not expanded."""

    text: str
    reason: str
    # If true, `reason` leaks whether the index contains a word, so only a public index may return it.
    reveals_vocabulary: bool = False


class TypedWord(NamedTuple):
    """A query word. `raw_text` is `query[start:end]`; `text` is the same without outer punctuation."""

    text: str
    raw_text: str
    start: int
    end: int
    # Multiplies the engine's score for this word.
    weight: float = 1.0
    # True if no document contained the word when the model was built.
    is_absent: bool = False


class Expansion(NamedTuple):
    """A term that is added for `source`, which is the text of `Plan.words[start_index:end_index]`."""

    term: str
    source: str
    start_index: int
    end_index: int
    origin: Origin
    # Relative to the source's weight.
    boost: float
    # The source after spelling correction, or "" if it was not corrected.
    corrected_source: str = ""
    # If not empty, these restrict a rule's term to fields with these analyzers and these name patterns.
    analyzers: frozenset[str] = frozenset()
    fields: tuple[str, ...] = ()
    # False if the words of `term` may occur in any order, as the parts of a compound may.
    is_phrase: bool = True
    # `Explainer.explain` sets the remaining fields, only for displayed expansions.
    pov: tuple[str, ...] = ()
    because: tuple[SharedContext, ...] = ()
    # Whether the source also occurs with the words of `because`.
    shares_contexts: bool = True
    like: tuple[str, ...] = ()

    @property
    def kind(self) -> ExpansionKind:
        return "related" if self.origin in RELATED_ORIGINS else "substitute"


class TopicWord(msgspec.Struct, frozen=True, gc=False):
    """A term that changes only the text score. `boost` is additive, like that of one more typed word."""

    text: str
    boost: float
    # A typed word can get a further boost, but is not reported as a topic word.
    is_typed: bool = False


class Rejection(msgspec.Struct, frozen=True, gc=False):
    """A candidate term that was not added."""

    term: str
    source: str
    reason: str
    # The rule line that blocks the term, or "" if it was rejected for another reason.
    block_line: str = ""


@dataclass(frozen=True, slots=True)
class Plan:
    """The changes to one query text.

    If `expansions` and `topic` are both empty, the search is sent unchanged and word weights are ignored.
    """

    text: str
    words: tuple[TypedWord, ...] = ()
    # In priority order: substitutes, then related terms by descending confidence. Truncate from the end.
    expansions: tuple[Expansion, ...] = ()
    topic: tuple[TopicWord, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    rejections: tuple[Rejection, ...] = ()
    # True if the query matches so few documents that related terms may add matches.
    has_few_matches: bool = False
    pov: tuple[str, ...] = ()
    # The words and word pairs whose presence in the corpus affected this plan. See `masking.py`.
    corpus_words: tuple[str, ...] = ()
    # The query words and phrases that were not corrected only because a keyword field has them as a value.
    keyword_values: tuple[str, ...] = ()
    # Corrections that are not searched for, because the typed word may be right.
    suggestions: tuple[Expansion, ...] = ()

    @property
    def corrections(self) -> list[Expansion]:
        return [expansion for expansion in self.expansions if expansion.origin == "spelling"]

    def get_source_span(self, expansion: Expansion) -> tuple[int, int]:
        """Return the start and end character offsets of `expansion.source` in `text`."""
        return self.words[expansion.start_index].start, self.words[expansion.end_index - 1].end

    def apply_corrections(self, visible_expansions: Iterable[Expansion]) -> str:
        """Return `text` with the spelling corrections in `visible_expansions` applied, or "" if none is."""
        text = self.text
        visible_pairs = {(expansion.term, expansion.source) for expansion in visible_expansions}
        corrections = [
            correction
            for correction in (*self.corrections, *self.suggestions)
            if (correction.term, correction.source) in visible_pairs
        ]
        # Replace from right to left, so that the remaining offsets stay valid.
        for correction in sorted(corrections, key=lambda correction: -correction.start_index):
            start, end = self.get_source_span(correction)
            text = text[:start] + text[start:end].replace(correction.source, correction.term, 1) + text[end:]
        return " ".join(text.split()) if text != self.text else ""

    def apply_suggestions(self, visible_expansions: Iterable[Expansion]) -> str:
        """Return the text for `did_you_mean`, or "" if `visible_expansions` has none of `suggestions`."""
        expansions = list(visible_expansions)
        return "" if set(self.suggestions).isdisjoint(expansions) else self.apply_corrections(expansions)
