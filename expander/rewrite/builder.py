"""Builds the rewritten request body by replacing each text clause with its expanded query."""

from collections.abc import Sequence

from expander.model.schema import Model
from expander.rewrite.clauses import get_boost
from expander.rewrite.dsl import (
    Json,
    JsonPath,
    build_dis_max,
    build_filter,
    build_sum,
    get_clause,
    replace_clause,
)
from expander.rewrite.expanded_clause import ExpandedClause
from expander.rewrite.named_queries import QueryNames
from expander.rewrite.substitutions import build_substitution_clauses
from expander.rewrite.term_groups import MIN_TIE_BREAKER, TermGroupQueryBuilder
from expander.rewrite.text_query import FUZZY_OPTIONS
from expander.rewrite.topic import add_topic_queries, build_topic_query
from expander.rewrite.typed_words import prioritize_typed_words


def build_request_body(
    body: Json,
    clauses: Sequence[ExpandedClause],
    topic_clauses: Sequence[ExpandedClause],
    model: Model,
    names: QueryNames,
    only_in: Sequence[str],
) -> Json:
    """Return `body` with each of `clauses` expanded, and register the added named queries in `names`.

    Each clause is replaced by exactly one clause, so its parent's `minimum_should_match` keeps its meaning.
    `topic_clauses` get their topic words as optional clauses.
    If `only_in` lists indices, all other indices run the original clause.
    """
    index_filter = {"terms": {"_index": list(only_in)}}
    named_queries_by_path: dict[JsonPath, list[Json]] = {}
    for expanded in clauses:
        text_query, clause = expanded.text_query, expanded.clause
        query = build_clause(expanded, model, names)
        if only_in:  # Each shard eliminates one of the two branches before it searches.
            original_branch = {"must": text_query.build_variant(), "must_not": index_filter}
            query = build_sum([{"bool": {"must": query, "filter": index_filter}}, {"bool": original_branch}])
        if text_query.outer_options:
            query = {"bool": {"must": query, **text_query.outer_options}}
        body = replace_clause(body, clause.path, query)
        if named_queries := _build_named_queries(expanded, names):
            path = clause.context.outermost_nested_clause or clause.path
            named_queries_by_path.setdefault(path, []).extend(named_queries)
    topic_queries: dict[JsonPath, Json] = {}
    for expanded in topic_clauses:
        query = build_topic_query(expanded, get_boost(expanded.text_query.outer_options))
        topic_queries[expanded.clause.path] = (
            {"bool": {"must": query, "filter": index_filter}} if only_in else query
        )
    body = add_topic_queries(body, topic_queries)
    for path, named_queries in named_queries_by_path.items():
        unscored_query = build_filter([build_sum(named_queries)])
        query = {"bool": {"must": get_clause(body, path), "should": unscored_query}}
        body = replace_clause(body, path, query)
    return body


def build_clause(expanded: ExpandedClause, model: Model, names: QueryNames) -> Json:
    """Build the expanded query for one clause.

    The result always has the original clause as an alternative. No match is lost, even if the live
    mapping or analyzer differs from the model's description of it.
    """
    text_query = expanded.text_query
    builder, overrides = TermGroupQueryBuilder(expanded, model, names), dict[str, float]()
    if text_query.field_mode == "per_field" and text_query.query_type in ("multi_match", "query_string"):
        overrides["tie_breaker"] = max(text_query.tie_breaker, MIN_TIE_BREAKER)  # As in the term groups.
    if expanded.applies_weights:
        # With the lowest weight, the original clause decides the score only where the term groups fall short.
        overrides["boost"] = min([1, *(word.weight for word in expanded.plan.words)])
    if expanded.needs_substitution:
        queries = [_build_substitution_query(expanded, builder)]
    elif expanded.is_relaxed:
        queries = [builder.build_query(expanded.substitutes, text_query.requirement, relax=True)]
        if expanded.terms != expanded.substitutes:
            queries.insert(0, builder.build_query(expanded.terms, text_query.requirement))
    else:
        queries = [_build_term_group_query(expanded, builder)]
    query = build_dis_max([text_query.build_variant(**overrides), *queries])
    return prioritize_typed_words(query, expanded, model)


def _build_term_group_query(expanded: ExpandedClause, builder: TermGroupQueryBuilder) -> Json:
    """Build a query that scores by term groups, and adds a match only if the document has an added term."""
    text_query, terms = expanded.text_query, expanded.terms
    query = builder.build_query(terms, text_query.requirement)
    admitted_terms = terms if expanded.admits_related else expanded.substitutes
    filters = []
    if not expanded.applies_weights:  # The original clause already scores the documents without these terms.
        term_queries = list(map(expanded.build_term_query, terms))
        if text_query.fuzzy_options:
            # Score exact matches of a source word by term group too, so that they outrank its expansions.
            sources = dict.fromkeys(term.expansion.source for term in terms)
            term_queries += map(expanded.build_original_text_query, sources)
        filters.append(build_sum(term_queries))
    if expanded.applies_weights or admitted_terms != terms:
        # A further fuzzy clause would be expensive, so one exact word is accepted instead.
        removed_options = (
            (*FUZZY_OPTIONS, "operator", "minimum_should_match") if text_query.fuzzy_options else ()
        )
        original = text_query.build_variant(**dict.fromkeys(removed_options))
        filters.append(build_sum([original, *map(expanded.build_term_query, admitted_terms)]))
    content: Json = {"must": query, "filter": filters}
    if text_query.field_mode == "cross_fields" and any(term.is_phrase for term in terms):
        # The unified highlighter omits the words of a cross_fields query that is combined with a phrase.
        word_queries = [expanded.build_original_text_query(word.raw_text) for word in expanded.plan.words]
        content["should"] = build_filter([build_sum(word_queries)])
    return {"bool": content}


def _build_substitution_query(expanded: ExpandedClause, builder: TermGroupQueryBuilder) -> Json:
    """Build a query that matches by text substitution, and scores by term groups and the remainder."""
    text_query = expanded.text_query
    scoring_queries = [builder.build_query(expanded.terms, "any")]
    if remainder := text_query.parsed.remainder:
        operator = {"default_operator" if text_query.has_syntax else "operator": "or"}
        scoring_queries.append(
            text_query.build_variant(query=remainder, minimum_should_match=None, **operator)
        )
    return {"bool": {"filter": build_sum(build_substitution_clauses(expanded)), "should": scoring_queries}}


def _build_named_queries(expanded: ExpandedClause, names: QueryNames) -> list[Json]:
    """Build unscored named queries for the terms of a nested clause and the words of a relaxed clause.

    The engine evaluates a named query inside `nested` against the root document, so the name is put on a
    separate `nested` query instead.
    """
    nested_path = expanded.clause.context.nested_path

    def wrap_query(query: Json, name_option: Json) -> Json:
        if nested_path:
            options = {"path": nested_path, "score_mode": "none", "ignore_unmapped": True}
            return {"nested": {**options, "query": query, **name_option}}
        return {"bool": {"filter": query, **name_option}}

    queries = []
    if nested_path and names.names_expansions:
        queries += [
            wrap_query(expanded.build_term_query(term), names.register_expansion(term.expansion, 0))
            for term in expanded.terms
        ]
    for word_index, word in enumerate(expanded.plan.words if expanded.is_relaxed else ()):
        if not expanded.text_query.is_searched_word(word):
            continue
        alternatives = [expanded.build_original_text_query(word.raw_text)]
        alternatives += [
            expanded.build_term_query(term)
            for term in expanded.terms
            if term.expansion.start_index <= word_index < term.expansion.end_index
        ]
        query = build_sum(alternatives)
        queries.append(wrap_query(query, names.register_word(word.text, wrap_query(query, {}))))
    return queries
