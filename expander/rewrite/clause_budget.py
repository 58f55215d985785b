"""Keeps a rewritten query within the engine's limit on the number of clauses.

Clause counts are estimates, because only the engine knows how many terms its analyzers and fuzzy matching
produce for a word. They depend only on the query, so all pages and facet requests of one search are
trimmed identically.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from expander.analysis.tokenizer import tokenize
from expander.rewrite.clauses import Clause, get_field_patterns, iter_leaf_clauses
from expander.rewrite.dsl import Json, get_clause
from expander.rewrite.expanded_clause import ExpandedClause
from expander.rewrite.fields import FieldResolver
from expander.rewrite.text_query import normalize_clause

# OpenSearch's default limit, and the minimum limit of Elasticsearch.
MAX_CLAUSES = 1024
# The filter count is rounded up to a multiple of this, so facet requests that each omit one filter get the
# same budget.
FILTER_BLOCK_SIZE = 64
# A fuzzy word expands to at most `max_expansions` terms (default 50), and typically to far fewer.
TYPICAL_FUZZY_TERM_COUNT = 8
# Fraction of the expansions that each trimming iteration retains.
TRIM_RETENTION_RATIO = 0.75
# Upper bound on the clauses per token and field, for a rewrite without text substitution.
MAX_CLAUSES_PER_TOKEN_AND_FIELD = 8
# Token counting stops after this many characters: a longer text already exceeds any clause limit.
MAX_COUNTED_CHARACTERS = 20_000


def compute_clause_budget(body: Json, clauses: Sequence[Clause], fields: FieldResolver, limit: int) -> int:
    """Return how many clauses can be added to the queries in `body` without exceeding `limit`."""
    root_paths = {clause.path[: clause.path.index("query") + 1] for clause in clauses}
    text_count, filter_count = count_clauses([get_clause(body, path) for path in root_paths], fields)
    return max(limit - text_count - FILTER_BLOCK_SIZE * (filter_count // FILTER_BLOCK_SIZE + 1), 0)


def count_clauses(queries: list[Json], fields: FieldResolver) -> tuple[int, int]:
    """Return the estimated number of term clauses from full-text queries, and the number of other clauses."""
    text_count = other_count = 0
    for query_type, content in iter_leaf_clauses({"bool": {"should": queries}}, include_negative=True):
        if patterns := get_field_patterns(query_type, content, fields):
            _, options = normalize_clause(query_type, content)
            token_count = max(_count_tokens(str(options.get("query"))), 1)
            text_count += _count_fields(patterns, fields) * token_count * _estimate_terms_per_token(options)
        elif query_type == "intervals":
            text_count += str(content).count("'match'")
        else:
            other_count += 1
    return text_count, other_count


def fits_budget(
    expanded_clauses: Sequence[ExpandedClause], budget: int, estimate_cost: Callable[[ExpandedClause], int]
) -> bool:
    return (
        sum(map(_estimate_max_cost, expanded_clauses)) <= budget
        or sum(map(estimate_cost, expanded_clauses)) <= budget
    )


def trim_to_budget(
    expanded_clauses: Sequence[ExpandedClause], budget: int, estimate_cost: Callable[[ExpandedClause], int]
) -> tuple[list[ExpandedClause], bool]:
    """Drop the weakest expansions, and if necessary the last clauses, until the total cost fits `budget`.

    `estimate_cost` returns the number of clauses that one expanded clause adds. The result is the retained
    clauses, and whether anything was dropped.
    """
    if fits_budget(expanded_clauses, budget, estimate_cost):
        return list(expanded_clauses), False
    retained_clauses, min_total_cost = [], 0
    for expanded in expanded_clauses:
        min_cost = estimate_cost(_trim_clause(expanded, 0))
        if min_total_cost + min_cost <= budget:
            retained_clauses.append(expanded)
            min_total_cost += min_cost
    fraction = 1.0
    while True:
        trimmed_clauses = [_trim_clause(expanded, fraction) for expanded in retained_clauses]
        if sum(map(estimate_cost, trimmed_clauses)) <= budget:
            return trimmed_clauses, True
        fraction *= TRIM_RETENTION_RATIO


def _estimate_max_cost(expanded: ExpandedClause) -> float:
    """Return a cheap upper bound on the cost, so that small searches skip building and counting clauses."""
    text_query = expanded.text_query
    if expanded.needs_substitution or any(term.other_units for term in expanded.terms):
        return math.inf
    token_count = _count_tokens(text_query.text) * _estimate_terms_per_token(text_query.options)
    token_count += sum(
        [_count_tokens(term.expansion.term) * _count_tokens(term.expansion.source) for term in expanded.terms]
    )
    field_count = len(text_query.text_fields) + len(text_query.other_fields)
    return MAX_CLAUSES_PER_TOKEN_AND_FIELD * token_count * field_count


def _trim_clause(expanded: ExpandedClause, fraction: float) -> ExpandedClause:
    """Retain `fraction` of the substitutions and of the terms, but at least the strongest term."""
    term_count = max(math.floor(len(expanded.terms) * fraction), 1)
    max_substitutions = math.floor(expanded.max_substitutions * fraction)
    return replace(expanded, terms=expanded.terms[:term_count], max_substitutions=max_substitutions)


def _count_tokens(text: str) -> int:
    return len(tokenize(text[:MAX_COUNTED_CHARACTERS]))


def _count_fields(patterns: tuple[str, ...], fields: FieldResolver) -> int:
    try:
        return max(sum(map(len, fields.resolve(patterns, None))), len(patterns))
    except ValueError:
        return len(patterns)


def _estimate_terms_per_token(options: Json) -> int:
    if str(options.get("fuzziness", 0)) == "0" or "default_operator" in options:
        return 1
    max_expansions = str(options.get("max_expansions"))
    if max_expansions.isdecimal():
        return min(int(max_expansions), TYPICAL_FUZZY_TERM_COUNT)
    return TYPICAL_FUZZY_TERM_COUNT
