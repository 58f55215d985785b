"""The values that the rewriter and the executor return."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from expander.expand.plan import Expansion, Plan
from expander.rewrite.dsl import Json
from expander.search.annotation import annotate_response
from expander.search.plan import RewritePlan
from expander.search.request import SearchRequest


@dataclass(frozen=True, slots=True)
class Rewrite:
    """A plan and one of its requests. Send `body` and `params`, then pass the response to `annotate`.

    A rewritten `body` shares its unmodified parts with the caller's body.
    """

    plan: RewritePlan
    request: SearchRequest

    @classmethod
    def from_plan(cls, plan: RewritePlan) -> Self:
        """Select the request to send first: the expanded one if it exists, otherwise the original."""
        return cls(plan, plan.expanded or plan.original)

    @property
    def body(self) -> Json:
        return self.request.body

    @property
    def params(self) -> Mapping[str, str]:
        return self.request.params

    @property
    def changed(self) -> bool:
        """False if `body` and `params` are the caller's objects."""
        return self.request.is_rewritten

    @property
    def texts(self) -> list[str]:
        """The query texts found in the search."""
        return list(self.plan.text_plans)

    @property
    def added(self) -> int:
        """The number of distinct expansions in `body`."""
        return len({(expansion.term, expansion.source) for expansion in self.request.query_names.boosts})

    @property
    def expansions(self) -> list[Expansion]:
        return self.plan.list_expansions(self.request)

    @property
    def topic(self) -> tuple[str, ...]:
        return self.request.topic_words

    @property
    def plans(self) -> Mapping[str, Plan]:
        """The planner's output by query text."""
        return self.plan.text_plans

    @property
    def reason(self) -> str:
        """Why expansion was bypassed, or an empty string if it was not."""
        return self.plan.bypass_reason

    def annotate(self, response: Json) -> None:
        """Remove Expander's query names from `response` and add `fields.expander`, in place."""
        annotate_response(response, self.plan, self.request)


class SearchResult(NamedTuple):
    # The last request that was sent, and its annotated response.
    rewrite: Rewrite
    response: Json
    # The failed response that caused a fallback. It may quote added terms: never return it to a caller.
    refusal: Json | None = None
