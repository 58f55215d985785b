"""Relaxation: if a search that requires several words matches nothing, send one that requires fewer.

A probe reports whether the expanded request matched, and which words the matches of the relaxed one lack.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from expander.model.schema import Model
from expander.rewrite.dsl import Json
from expander.rewrite.expanded_clause import ExpandedClause, select_usable_terms
from expander.rewrite.required_words import (
    find_head_index,
    find_negated_indices,
    find_unmatchable_indices,
    has_unsearchable_negation,
)
from expander.search.probes import RELAXATION_PROBE_NAME, add_probe, pop_probe
from expander.search.request import RequestBuilder, SearchRequest

COUNT_PROBE: Json = {"filter": {"match_all": {}}}


@dataclass(frozen=True, slots=True)
class Relaxation:
    """The inputs of a relaxed request. Few searches need that request, so it is built on demand."""

    builder: RequestBuilder
    expanded_clauses: Sequence[ExpandedClause]
    # Whether to add the probe that identifies the dropped words.
    reports_dropped_words: bool

    def build_request(self) -> SearchRequest:
        request = self.builder.build_request(
            [
                _relax_clause(clause, self.builder.model) if can_relax(clause) else clause
                for clause in self.expanded_clauses
                if clause.terms or can_relax(clause)
            ]
        )
        word_queries = request.query_names.word_queries.values()
        if not (self.reports_dropped_words and word_queries):
            return request
        filters = [{"bool": {"must_not": queries}} for queries in word_queries]
        return add_probe(request, RELAXATION_PROBE_NAME, {"filters": {"filters": filters}})


def can_relax(clause: ExpandedClause) -> bool:
    return (
        clause.text_query.requirement != "any"
        and bool(clause.plan.words)
        and not clause.needs_substitution
        and not has_unsearchable_negation(clause.plan, clause.text_query)
    )


def _relax_clause(clause: ExpandedClause, model: Model) -> ExpandedClause:
    plan, text_query = clause.plan, clause.text_query
    unmatchable_indices, negated_indices = find_unmatchable_indices(plan, model), find_negated_indices(plan)
    head_index = find_head_index(plan, text_query, model)
    head_indices = frozenset(() if head_index is None else (head_index,))
    # A related term replaces the head noun only if no document has that noun, or if it is the only word.
    exact_indices = negated_indices | (head_indices - unmatchable_indices if len(plan.words) > 1 else set())
    terms = [
        term
        for term in select_usable_terms(plan, text_query, model)
        if term.is_substitute
        or exact_indices.isdisjoint(range(term.expansion.start_index, term.expansion.end_index))
    ]
    return replace(
        clause,
        terms=terms,
        admits_related=True,
        is_relaxed=True,
        required_indices=negated_indices | head_indices,
        unmatchable_indices=unmatchable_indices,
    )


def pop_match_count(response: Json) -> int | None:
    """Return the count of a `_count` response, or remove the `COUNT_PROBE` result and return its count."""
    match_count: int | None = response.get(
        "count", pop_probe(response, RELAXATION_PROBE_NAME).get("doc_count")
    )
    return match_count


def find_dropped_words(probe_result: Json, words_by_query_name: Mapping[str, str]) -> list[str]:
    """Return the query words that at least one match has neither directly nor through an expansion."""
    words, buckets = dict.fromkeys(words_by_query_name.values()), probe_result.get("buckets", ())
    return [word for word, bucket in zip(words, buckets, strict=False) if bucket.get("doc_count")]


def annotate_missing_words(response: Json, words_by_query_name: Mapping[str, str]) -> None:
    """Set `fields.expander_missing` on each hit that lacks query words. Hits must have their query names."""
    words = dict.fromkeys(words_by_query_name.values())
    for hit in response.get("hits", {}).get("hits", ()) if words else ():
        matched_words = {words_by_query_name.get(name) for name in hit.get("matched_queries", ())}
        if missing_words := [word for word in words if word not in matched_words]:
            hit.setdefault("fields", {})["expander_missing"] = missing_words
