"""A request for the engine, and the builder that creates one from expanded clauses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from expander.model.schema import Model
from expander.rewrite.builder import build_clause, build_request_body
from expander.rewrite.clause_budget import compute_clause_budget, count_clauses, fits_budget, trim_to_budget
from expander.rewrite.clauses import Clause
from expander.rewrite.dsl import Json
from expander.rewrite.expanded_clause import ExpandedClause
from expander.rewrite.fields import FieldResolver
from expander.rewrite.named_queries import QueryNames
from expander.rewrite.result_options import can_rescore, uses_scores
from expander.rewrite.topic import (
    RESCORE_WINDOW_SIZE,
    build_topic_rescore,
    count_topic_terms,
    select_topic_clauses,
)

type Outcome = Literal[
    "expanded", "relaxed", "unchanged", "opted_out", "no_model", "off", "shadow", "held_back", "fallback"
]


@dataclass(frozen=True, slots=True)
class SearchRequest:
    """A body and URL parameters to send, with the metadata needed to annotate the response."""

    body: Json
    params: Mapping[str, str]
    # The outcome to report if the response to this request is the final one.
    outcome: Outcome = "unchanged"
    # False if `body` and `params` are the caller's objects.
    is_rewritten: bool = False
    query_names: QueryNames = field(default_factory=QueryNames)
    topic_words: tuple[str, ...] = ()
    # Whether expansions were dropped to stay within the clause limit.
    is_trimmed: bool = False
    # Whether a document can match through a related term alone.
    admits_related: bool = False
    # Whether to send the plan's relaxed request if this one matches no document.
    can_be_relaxed: bool = False


@dataclass(frozen=True, slots=True)
class RequestBuilder:
    """The inputs that the expanded and the relaxed request of one search have in common."""

    model: Model
    field_resolver: FieldResolver
    max_clauses: int
    # The caller's request, normalized: `body` includes the query of a `q` URL parameter.
    body: Json
    params: Mapping[str, str]
    # All expandable clauses in `body`.
    clauses: Sequence[Clause]
    # If not empty, expansion applies only in these indices.
    only_in: Sequence[str]
    names_expansions: bool
    allows_topic_words: bool

    def build_request(self, expanded_clauses: Sequence[ExpandedClause]) -> SearchRequest:
        """Substitute `expanded_clauses` into a copy of `body`, trimming them to the clause limit."""
        clauses = [expanded for expanded in expanded_clauses if expanded.needs_rewrite]
        topic_clauses = select_topic_clauses(expanded_clauses) if self.allows_topic_words else []
        if topic_clauses and not uses_scores(self.body, self.params):
            topic_clauses = []
        uses_rescore, is_trimmed = self._can_use_rescore(topic_clauses), False
        if clauses or topic_clauses:
            budget = compute_clause_budget(self.body, self.clauses, self.field_resolver, self.max_clauses)
            # With topic words, a clause without added terms is also rewritten, to apply its word weights.
            weighted_clauses = [
                expanded
                for expanded in expanded_clauses
                if expanded.needs_rewrite or (expanded.plan.topic and expanded.applies_weights)
            ]
            topic_cost = 0 if uses_rescore else sum(map(count_topic_terms, topic_clauses))
            if topic_clauses and fits_budget(
                weighted_clauses, budget - topic_cost, self._count_added_clauses
            ):
                clauses = weighted_clauses
            else:  # Topic words never displace an expansion, because a count must match the same documents.
                clauses, is_trimmed = trim_to_budget(clauses, budget, self._count_added_clauses)
                topic_clauses = topic_clauses if uses_rescore else []
        query_names = QueryNames(names_expansions=self.names_expansions)
        body = build_request_body(
            self.body, clauses, [] if uses_rescore else topic_clauses, self.model, query_names, self.only_in
        )
        outcome: Outcome = "expanded" if clauses or topic_clauses else "unchanged"
        return SearchRequest(
            {**body, "rescore": build_topic_rescore(topic_clauses[0])} if uses_rescore else {**body},
            self.params,
            "relaxed" if any(expanded.is_relaxed for expanded in clauses) else outcome,
            is_rewritten=True,
            query_names=query_names,
            topic_words=tuple(
                dict.fromkeys(
                    [
                        word.text
                        for expanded in topic_clauses
                        for word in expanded.plan.topic
                        if not word.is_typed
                    ]
                )
            ),
            is_trimmed=is_trimmed,
            admits_related=any(expanded.admits_related and expanded.terms for expanded in clauses),
        )

    def _can_use_rescore(self, topic_clauses: Sequence[ExpandedClause]) -> bool:
        return (
            len(topic_clauses) == 1
            and topic_clauses[0].clause.context.is_whole_score
            # The limit is unknown for indices outside the model.
            and not self.only_in
            and self.model.mapping.max_rescore_window >= RESCORE_WINDOW_SIZE
            and can_rescore(self.body, self.params)
        )

    def _count_added_clauses(self, expanded: ExpandedClause) -> int:
        expanded_count, original_count = (
            count_clauses([query], self.field_resolver)[0]
            for query in (
                build_clause(expanded, self.model, QueryNames()),
                expanded.text_query.build_variant(),
            )
        )
        # Named queries repeat the added terms of a nested clause, and all terms of a relaxed clause.
        added_count = (expanded_count - original_count) * (2 if expanded.clause.context.nested_path else 1)
        return added_count + expanded_count * expanded.is_relaxed
