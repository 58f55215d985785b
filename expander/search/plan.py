"""The immutable plan for one search: every request that the executor may send for it."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

from expander.expand.plan import Expansion, Plan, Skipped
from expander.expand.planner import Planner
from expander.rewrite.query_rules import AppliedRules
from expander.search.relaxation import Relaxation
from expander.search.request import Outcome, SearchRequest
from expander.search.word_probe import WordProbe

type FallbackCause = Literal["refused", "model", "rewriter"]

OPTED_OUT_REASON = "the request has expand=false"
_FALLBACK_REASONS: dict[FallbackCause, str] = {
    "refused": "the engine refused the expanded search or timed out, so this is the original",
    "model": "the model of this index cannot be loaded",
    "rewriter": "expansion failed with an internal error, so this is the original",
}


@dataclass(frozen=True)
class RewritePlan:
    """The `original`, `expanded` and `relaxed` requests of a search, and the data that explains them."""

    original: SearchRequest
    # None if there is nothing to add, or if expansion is bypassed.
    expanded: SearchRequest | None = None
    relaxation: Relaxation | None = None
    # The query rules that changed `expanded` and `relaxed`, or None if none matched.
    applied_rules: AppliedRules | None = None
    # None if the index has no model.
    planner: Planner | None = None
    # Whether every caller may read every document, so that explanations need no filtering.
    is_public: bool = False
    # Whether to add `fields.expander` to the response.
    explains: bool = True
    # The language tag for explanations, or "" for the index's language.
    lang: str = ""
    # Whether each hit also lists the topic words that it contains.
    explains_topic: bool = False
    # The planner's output by query text, including the texts that got no expansion.
    text_plans: Mapping[str, Plan] = field(default_factory=dict)
    skipped: Sequence[Skipped] = ()
    # Whether the model predicts that the original request matches no document.
    is_predicted_empty: bool = False
    # The words that were treated as absent from the corpus, because the caller has no match for them.
    masked_words: frozenset[str] = frozenset()
    # Not None until the caller is known to have a match for every corpus word that affected this plan.
    word_probe: WordProbe | None = None
    # Plans the same search with another value of `masked_words`.
    replan: Callable[[frozenset[str]], RewritePlan] | None = None
    # Set by `bypass_expansion` and `fall_back`.
    bypass_reason: str = ""
    fallback_cause: FallbackCause | None = None
    error: Exception | None = None

    @cached_property
    def relaxed(self) -> SearchRequest | None:
        """The request to send if `expanded` matches no document, or None if the search is not relaxed."""
        return self.relaxation.build_request() if self.relaxation else None

    def list_expansions(self, request: SearchRequest) -> list[Expansion]:
        """Return the expansions that `request` contains, in the planner's order."""
        boosts = request.query_names.boosts
        return [
            expansion
            for text_plan in self.text_plans.values()
            for expansion in text_plan.expansions
            if expansion in boosts
        ]

    def mask_words(self, words: Set[str]) -> RewritePlan:
        """Return the plan for this search as if no document contained `words`."""
        assert self.replan
        return replace(self.replan(self.masked_words | words), replan=self.replan)

    def bypass_expansion(self, outcome: Outcome, reason: str) -> Self:
        """Return a plan that sends only the original request, and reports `outcome` and `reason`."""
        original = SearchRequest(self.original.body, self.original.params, outcome)
        return replace(self, original=original, expanded=None, relaxation=None, bypass_reason=reason)

    def fall_back(self, cause: FallbackCause, error: Exception | None = None) -> Self:
        """Return a plan that sends only the original request because of a failure."""
        plan = self.bypass_expansion("fallback", _FALLBACK_REASONS[cause])
        return replace(plan, fallback_cause=cause, error=error)
