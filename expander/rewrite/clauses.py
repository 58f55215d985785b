"""Finds the scoring text clauses in a request body, and the context of each in the query tree."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from expander.rewrite.dsl import Json, JsonPath, list_children
from expander.rewrite.fields import FieldResolver
from expander.rewrite.text_query import KNOWN_OPTIONS, TextQuery, normalize_clause, parse_text_query

# Elasticsearch rejects queries nested deeper than 30 levels, and a typical rewrite adds up to 8.
MAX_DEPTH = 22

# For each compound query type, the keys whose clauses contribute to the score.
_SCORING_CHILD_KEYS = {
    "bool": ("must", "should"),
    "boosting": ("positive",),
    "dis_max": ("queries",),
    "function_score": ("query",),
    "hybrid": ("queries",),
    "nested": ("query",),
    "pinned": ("organic",),
    "rule": ("organic",),
    "script_score": ("query",),
}
_POSITIVE_CHILD_KEYS = ("must", "should", "filter", "positive", "queries", "query", "organic")
_ALL_CHILD_KEYS = (*_POSITIVE_CHILD_KEYS, "must_not", "negative")
_COMPOUND_TYPES = frozenset({*_SCORING_CHILD_KEYS, "constant_score", "has_child", "has_parent"})
_FULL_TEXT_TYPES = frozenset({*KNOWN_OPTIONS, "match_phrase", "match_phrase_prefix"})
_TERM_LEVEL_TYPES = frozenset({"term", "terms", "terms_set", "prefix", "wildcard", "regexp", "fuzzy"})
# Query types that are not parsed, and are assumed to search text.
_OPAQUE_TYPE_PREFIXES = ("span_", "intervals", "more_like_this", "wrapper")


class ClauseContext(NamedTuple):
    # False if another text clause is required together with this one.
    allows_related: bool = True
    # False if an ancestor discards the clause's score, so that weak matches would not rank lower.
    affects_ranking: bool = True
    # Clauses with equal scopes are subject to the same filters, and so score the same documents.
    scope: JsonPath = ()
    # The `path` option of the innermost enclosing `nested` query.
    nested_path: str | None = None
    # The location in the request body of the outermost enclosing `nested` query.
    outermost_nested_clause: JsonPath | None = None
    # False where scores select the documents, as in a rank window, or where `inner_hits` are highlighted.
    allows_topic_words: bool = True
    # True if the clause is required, and no other clause or function contributes to the score.
    is_whole_score: bool = True
    # The product of the ancestors' boosts.
    boost: float = 1
    depth: int = 0


class Clause(NamedTuple):
    path: JsonPath
    text_query: TextQuery
    context: ClauseContext

    @property
    def boost(self) -> float:
        """The product of the clause's own boost and its ancestors' boosts."""
        return self.context.boost * get_boost(self.text_query.outer_options)


def find_clauses(body: Json, fields: FieldResolver) -> Iterator[Clause | None]:
    """Yield the scoring text clauses of `body`, and None for each subquery that is deeper than MAX_DEPTH."""
    query_context = ClauseContext(allows_topic_words="rank" not in body)
    yield from _walk_query(body.get("query"), ("query",), query_context, fields)
    retriever_context = ClauseContext(allows_topic_words=False, is_whole_score=False)
    yield from _walk_retriever(body.get("retriever"), ("retriever",), retriever_context, fields)


def get_boost(options: Json) -> float:
    try:
        return float(options.get("boost", 1))
    except TypeError, ValueError:
        return 1  # The engine reports the invalid boost.


def _walk_query(
    node: Any, path: JsonPath, context: ClauseContext, fields: FieldResolver
) -> Iterator[Clause | None]:
    query_type, content = _unwrap_clause(node)
    if query_type in KNOWN_OPTIONS:
        if text_query := parse_text_query(query_type, content, fields, context.nested_path):
            yield Clause(path, text_query, context)
    elif query_type in _SCORING_CHILD_KEYS and context.depth >= MAX_DEPTH:
        yield None
    elif query_type in _SCORING_CHILD_KEYS:
        inner_context = _derive_inner_context(query_type, content, path, context)
        children = [
            (key, child_path, child)
            for key in _SCORING_CHILD_KEYS[query_type]
            for child_path, child in list_children(content, key, (*path, query_type))
        ]
        conjunctive_keys = _find_conjunctive_keys(content, fields) if query_type in ("bool", "hybrid") else ()
        for key, child_path, child in children:
            child_context = inner_context
            if key in conjunctive_keys:
                child_context = child_context._replace(allows_related=False)
            # Each `must` clause, and each subquery of `hybrid`, selects its documents independently.
            if query_type == "hybrid" or (key == "must" and len(children) > 1):
                child_context = child_context._replace(scope=child_path)
            yield from _walk_query(child, child_path, child_context, fields)


def _derive_inner_context(
    query_type: str, content: Json, path: JsonPath, context: ClauseContext
) -> ClauseContext:
    """Return the context for the children of the compound query at `path`."""
    is_nested = query_type == "nested"
    starts_scope = is_nested or (
        query_type == "bool" and any(map(content.get, ("must", "filter", "must_not")))
    )
    has_inner_highlight = (
        isinstance(inner_hits := content.get("inner_hits"), dict) and "highlight" in inner_hits
    )
    return ClauseContext(
        allows_related=context.allows_related,
        affects_ranking=context.affects_ranking and not _is_score_discarded(query_type, content),
        scope=path if starts_scope else context.scope,
        nested_path=str(content.get("path")) if is_nested else context.nested_path,
        outermost_nested_clause=context.outermost_nested_clause or (path if is_nested else None),
        allows_topic_words=context.allows_topic_words and query_type != "hybrid" and not has_inner_highlight,
        is_whole_score=context.is_whole_score and query_type == "bool" and _has_one_required_score(content),
        boost=context.boost * get_boost(content),
        depth=context.depth + 1,
    )


def _has_one_required_score(content: Json) -> bool:
    """Return whether the `bool` query `content` has one scoring clause, which every match satisfies."""
    must, should = (list_children(content, key, ()) for key in ("must", "should"))
    minimum = content.get("minimum_should_match", 0 if content.get("filter") else 1)
    return len(must) + len(should) == 1 and (bool(must) or str(minimum) == "1")


def _is_score_discarded(query_type: str, content: Json) -> bool:
    if query_type == "nested":
        return content.get("score_mode") == "none"
    if query_type == "script_score" or (
        query_type == "function_score" and content.get("boost_mode") == "replace"
    ):
        scripts = (content.get("script"), content.get("script_score"), content.get("functions"))
        return "_score" not in str(scripts).replace("script_score", "").replace("random_score", "")
    return False


def _find_conjunctive_keys(content: Json, fields: FieldResolver) -> set[str]:
    """Return the keys of a `bool` or `hybrid` whose text clauses are required together with other text."""
    must_count, filter_count, should_count = (
        sum(_has_text_clause(child, fields) for _, child in list_children(content, key, ()))
        for key in ("must", "filter", "should")
    )
    minimum = str(content.get("minimum_should_match") or 0)
    keys = set()
    if filter_count or must_count > 1 or (should_count and minimum != "0"):
        keys |= {"must", "queries"}
    if filter_count or must_count or (should_count > 1 and minimum not in ("0", "1")):
        keys.add("should")
    return keys


def _walk_retriever(
    node: Any, path: JsonPath, context: ClauseContext, fields: FieldResolver
) -> Iterator[Clause | None]:
    if not isinstance(node, dict) or context.depth >= MAX_DEPTH:
        return
    context = context._replace(scope=path, depth=context.depth + 1)
    if "retriever" in node:  # A weighted entry of `rrf` or `linear`.
        yield from _walk_retriever(node["retriever"], (*path, "retriever"), context, fields)
        return
    retriever_type, content = _unwrap_clause(node)
    if any(_has_text_clause(child, fields) for _, child in list_children(content, "filter", ())):
        context = context._replace(allows_related=False)
    if retriever_type == "standard":
        yield from _walk_query(content.get("query"), (*path, retriever_type, "query"), context, fields)
    for key in ("retriever", "retrievers"):
        for child_path, child in list_children(content, key, (*path, retriever_type)):
            yield from _walk_retriever(child, child_path, context, fields)


def iter_leaf_clauses(node: Any, *, include_negative: bool = False) -> Iterator[tuple[str, Json]]:
    """Yield (query type, content) for each leaf. `include_negative` adds `must_not` and `negative` leaves."""
    child_keys = _ALL_CHILD_KEYS if include_negative else _POSITIVE_CHILD_KEYS
    stack = [node]
    while stack:
        query_type, content = _unwrap_clause(stack.pop())
        if query_type in _COMPOUND_TYPES:
            stack.extend(
                child for key in child_keys if key in content for _, child in list_children(content, key, ())
            )
        elif query_type:
            yield query_type, content


def get_field_patterns(query_type: str, content: Json, fields: FieldResolver) -> tuple[str, ...]:
    """Return the unresolved field patterns of a full-text clause, or () for any other query type."""
    if query_type not in _FULL_TEXT_TYPES:
        return ()
    patterns, _ = normalize_clause(query_type, content)
    return tuple(map(str, patterns)) if patterns and isinstance(patterns, list) else fields.default_fields


def _has_text_clause(node: Any, fields: FieldResolver) -> bool:
    return any(
        any(map(fields.is_text, content))
        if query_type in _TERM_LEVEL_TYPES
        else query_type.startswith(_OPAQUE_TYPE_PREFIXES)
        or any(map(fields.can_be_text, get_field_patterns(query_type, content, fields)))
        for query_type, content in iter_leaf_clauses(node)
    )


def _unwrap_clause(node: Any) -> tuple[str, Json]:
    """Return the query type and content of a clause, or ("", {}) if `node` is not a clause."""
    if isinstance(node, dict) and len(node) == 1:
        ((query_type, content),) = node.items()
        if isinstance(content, dict):
            return query_type, content
    return "", {}
