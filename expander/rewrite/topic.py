"""Adds the scores of topic words to the documents that a text clause matches.

    final text score = score of the clause + sum over topic words of boost * BM25 score

The sum is computed either in a `rescore` of each shard's top hits, which costs the engine less, or in an
optional clause beside the text clause, which is correct in any query. Neither changes what matches.
"""

import re
from collections.abc import Mapping, Sequence

from expander.rewrite.dsl import Json, JsonPath, build_sum, get_clause, replace_clause
from expander.rewrite.expanded_clause import ExpandedClause
from expander.rewrite.fields import TextField
from expander.rewrite.result_options import iter_highlight_paths

# It is fixed, so that all pages of a search share one order.
RESCORE_WINDOW_SIZE = 300
# Relative weights of a clause's largest and second-largest text field. The second is usually a title, which
# says more about a document's topic. Other fields are not searched.
TOPIC_FIELD_WEIGHTS = (1.0, 1.5)
# Matches each `query_string` special character, and the start of an operator.
_QUERY_SYNTAX = re.compile(r"\W|^(?=(?:AND|OR|NOT)$)")


def select_topic_clauses(expanded_clauses: Sequence[ExpandedClause]) -> list[ExpandedClause]:
    """Return the clauses to add topic words to.

    Front ends repeat one text in many clauses. Of those with the same text and scope, the result has the
    one with the highest boost, which orders the top hits, and the one that matches the most documents.
    """
    candidates: dict[tuple[str, JsonPath], list[ExpandedClause]] = {}
    for expanded in filter(_accepts_topic_words, expanded_clauses):
        candidates.setdefault((expanded.plan.text, expanded.clause.context.scope), []).append(expanded)
    selected = {
        expanded.clause.path: expanded
        for group in candidates.values()
        for expanded in (
            max(group, key=lambda expanded: (_get_max_boost(expanded), _get_coverage(expanded))),
            max(group, key=lambda expanded: (_get_coverage(expanded), _get_max_boost(expanded))),
        )
    }
    return list(selected.values())


def _accepts_topic_words(expanded: ExpandedClause) -> bool:
    text_query, context = expanded.text_query, expanded.clause.context
    return (
        bool(expanded.plan.topic)
        and context.affects_ranking
        and context.allows_topic_words
        and not (expanded.preserves_scores or text_query.is_prefix)
        and text_query.is_expandable_span(0, len(expanded.plan.text))
        and bool(_select_fields(expanded))
    )


def _get_max_boost(expanded: ExpandedClause) -> float:
    return expanded.clause.boost * max(field.boost for field in expanded.text_query.text_fields)


def _get_coverage(expanded: ExpandedClause) -> tuple[bool, int]:
    """Sort key that increases with the number of documents that the clause can match."""
    return expanded.text_query.is_plain_or, sum(field.size for field in _select_fields(expanded))


def _select_fields(expanded: ExpandedClause) -> list[TextField]:
    """Return the largest fields. Of several that index the same `_source` paths, only one is used."""
    text_query = expanded.text_query
    field_by_sources: dict[tuple[str, ...], TextField] = {}
    for field in sorted(text_query.text_fields, key=lambda field: -field.size):
        if field.size and field.uses_idf and not field.analyzer.whole_words:
            field_by_sources.setdefault(field.sources, field)
    return list(field_by_sources.values())[: len(TOPIC_FIELD_WEIGHTS)]


def count_topic_terms(expanded: ExpandedClause) -> int:
    return sum(len(word.text.split()) for word in expanded.plan.topic) * len(_select_fields(expanded))


def build_topic_query(expanded: ExpandedClause, boost: float) -> Json:
    """Build the query that scores the topic words of `expanded`, multiplied by `boost`."""
    text_query, fields = expanded.text_query, _select_fields(expanded)
    # The total is the clause's own multiplier for a word that occurs in `fields` and in its best field.
    best_field = max(text_query.text_fields, key=lambda field: field.boost)
    other_boosts = sum(field.boost for field in fields if field is not best_field)
    total_boost = best_field.boost + text_query.tie_breaker * other_boosts
    scale = boost * total_boost / sum(TOPIC_FIELD_WEIGHTS[: len(fields)])
    # `query_string` gives each word its own boost in one flat disjunction.
    text = " ".join([f"{_escape_word(word.text)}^{word.boost:.4f}" for word in expanded.plan.topic])
    options = {"query": text, "lenient": True, **text_query.analyzer_options}
    return build_sum(
        [
            {"query_string": {**options, "default_field": field.name, "boost": scale * weight}}
            for field, weight in zip(fields, TOPIC_FIELD_WEIGHTS, strict=False)
        ]
    )


def _escape_word(word: str) -> str:
    return _QUERY_SYNTAX.sub(r"\\\g<0>", word)


def build_topic_rescore(expanded: ExpandedClause) -> Json:
    """Build the `rescore` section for a search whose score is that of `expanded` alone."""
    rescore_query = build_topic_query(expanded, expanded.clause.boost)
    return {"window_size": RESCORE_WINDOW_SIZE, "query": {"rescore_query": rescore_query}}


def add_topic_queries(body: Json, queries_by_path: Mapping[JsonPath, Json]) -> Json:
    """Return `body` with each query as an optional sibling of the clause at its path.

    Every `highlight` section without a `highlight_query` gets the query without topic words.
    """
    if not queries_by_path:
        return body
    for path in list(iter_highlight_paths(body)):
        body = replace_clause(body, path, {"highlight_query": body["query"], **get_clause(body, path)})
    for path, query in queries_by_path.items():
        body = replace_clause(body, path, {"bool": {"must": get_clause(body, path), "should": query}})
    return body
