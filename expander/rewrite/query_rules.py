"""Applies `#@replace`, `#@delete`, `#@raise` and `#@lower` rules to a request body, before its expansion.

Front ends repeat the query in phrase and prefix clauses, so every scoring clause with that query is changed.
"""

import base64
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from expander.expand.planner import MAX_CHARACTERS, Planner
from expander.rewrite.clauses import Clause
from expander.rewrite.dsl import Json, build_sum
from expander.rewrite.text_query import KNOWN_OPTIONS, TextQuery, normalize_clause
from expander.rules.query_rules import Boost, TextEdit, apply_edits

_FULL_TEXT_TYPES = frozenset({*KNOWN_OPTIONS, "match_phrase", "match_phrase_prefix"})
# The keys on the path from a request body to a clause that contributes to the score.
_SCORING_KEYS = frozenset(
    {"query", "queries", "must", "should", "positive", "organic", "retriever", "retrievers"}
    | {"bool", "boosting", "dis_max", "function_score", "hybrid", "nested", "pinned", "rule", "script_score"}
    | {"standard", "rrf", "linear", "rescorer", "text_similarity_reranker"}
)
_QUERY_SYNTAX = re.compile(r'[-+=&|<>!(){}\[\]^"~*?:\\/]|\b(?=(?:AND|OR|NOT)\b)')

# The `query` option of a clause, and whether the clause parses operators in it.
type _QueryKey = tuple[str, bool]


class AppliedRules(NamedTuple):
    """The effect of the rules on one query, or on all queries of a request."""

    # The query after `edits`, or "" if there are none.
    edited_text: str = ""
    edits: Sequence[TextEdit] = ()
    boosts: Sequence[Boost] = ()


def apply_query_rules(
    body: Json,
    clauses: Sequence[Clause],
    planner: Planner,
    pov: tuple[str, ...],
    masked_words: frozenset[str],
    only_in: Sequence[str],
    *,
    preserves_scores: bool,
) -> tuple[Json, AppliedRules | None]:
    """Return `body` with the rules applied to the queries of `clauses`, and their effect if any matched."""
    if not planner.query_rules:
        return body, None
    rules_by_query: dict[_QueryKey, AppliedRules] = {}
    # A prefix clause has one finished word fewer than another clause with its query.
    for clause in sorted(clauses, key=lambda clause: clause.text_query.is_prefix):
        text_query = clause.text_query
        key = text_query.options["query"], text_query.has_syntax
        if key not in rules_by_query and len(key[0]) <= MAX_CHARACTERS:
            edits = _find_edits(text_query, planner, pov)
            unfinished_word = text_query.parsed.remainder if text_query.is_prefix else ""
            boosts = planner.find_boosts(text_query.text, edits, pov, masked_words, unfinished_word)
            rules_by_query[key] = AppliedRules(
                _edit_query(key[0], edits, has_syntax=key[1]) if edits else "",
                edits,
                # Under `min_score`, a lower score would remove matches.
                [boost for boost in boosts if boost.factor > 1 or not preserves_scores],
            )
    matches = [rules for rules in rules_by_query.values() if rules.edits or rules.boosts]
    if not matches:
        return body, None
    rewriter = _ClauseRewriter(rules_by_query, clauses, only_in)
    return _map_scoring_clauses(body, rewriter.rewrite_clause, None), AppliedRules(
        next(filter(None, (rules.edited_text for rules in matches)), ""),
        [edit for rules in matches for edit in rules.edits],
        [boost for rules in matches for boost in rules.boosts],
    )


def _find_edits(text_query: TextQuery, planner: Planner, pov: tuple[str, ...]) -> list[TextEdit]:
    query = text_query.options["query"]
    has_operators = text_query.has_syntax and not text_query.parsed.has_only_words

    def is_editable(edit: TextEdit) -> bool:
        # Deleting an operand, as in `cheap AND sofa`, would leave its operator.
        return text_query.is_expandable_span(edit.start, edit.end) and bool(edit.term or not has_operators)

    edits = planner.query_rules.find_edits(text_query.text, pov, is_editable)
    return edits if apply_edits(query, edits) != query else []


def _edit_query(query: str, edits: Sequence[TextEdit], *, has_syntax: bool) -> str:
    if has_syntax:
        edits = [_escape_edit(query, edit) for edit in edits]
    return apply_edits(query, edits)


def _escape_edit(query: str, edit: TextEdit) -> TextEdit:
    """Adapt `edit`, which refers to the text without escape characters, to query syntax."""
    term = _QUERY_SYNTAX.sub(r"\\\g<0>", edit.term)
    end = edit.end - len(last_word := edit.source.split()[-1])
    for _ in last_word:
        end += 2 if query[end] == "\\" else 1
    if " " in term and _QUERY_SYNTAX.search(re.sub(r"\\.|(?<=\w)-", "", query)):
        term = f"({term})"  # An adjacent operator applies to the whole term.
    return edit._replace(term=term, end=end)


@dataclass(frozen=True, slots=True)
class _ClauseRewriter:
    rules_by_query: Mapping[_QueryKey, AppliedRules]
    clauses: Sequence[Clause]
    only_in: Sequence[str]

    def rewrite_clause(self, clause: Json, nested_path: str | None) -> Json:
        ((query_type, content),) = clause.items()
        patterns, options = normalize_clause(query_type, content)
        query, has_syntax = options.get("query"), query_type.endswith("query_string")
        if not isinstance(query, str):
            return clause
        rules = self.rules_by_query.get((query, has_syntax)) or self.rules_by_query.get((query, True))
        if not rules or not (rules.edits or rules.boosts):
            return clause
        options = {**options, "query": _edit_query(query, rules.edits, has_syntax=has_syntax)}
        result: Json = {query_type: {patterns[0]: options} if query_type.startswith("match") else options}
        functions = [
            {"filter": term_filter, "weight": boost.factor}
            for boost in rules.boosts
            if (term_filter := self._build_term_filter(boost, query, nested_path))
        ]
        if functions:
            result = {"function_score": {"query": result, "functions": functions}}
        if not self.only_in:
            return result
        # `wrapper` hides the original clause from expansion.
        original = {"wrapper": {"query": base64.b64encode(json.dumps(clause).encode()).decode()}}
        index_filter = {"terms": {"_index": list(self.only_in)}}
        branches = {"must": result, "filter": index_filter}, {"must": original, "must_not": index_filter}
        return build_sum([{"bool": branch} for branch in branches])

    def _build_term_filter(self, boost: Boost, query: str, nested_path: str | None) -> Json | None:
        """Build a filter for the term of `boost` in every field in which some clause searches for `query`."""
        fields_by_analyzer: dict[str | None, dict[str, None]] = {}
        for _, text_query, context in self.clauses:
            if text_query.options["query"] == query and context.nested_path == nested_path:
                for field in text_query.text_fields:
                    analyzer_name = text_query.get_whole_word_options(field).get("analyzer")
                    fields_by_analyzer.setdefault(analyzer_name, {})[field.name] = None
        if boost.fields:
            fields_by_analyzer = {None: dict.fromkeys(boost.fields)}
        options = {"query": boost.term, "type": "phrase", "lenient": True}
        filters = [
            {"multi_match": {**options, "fields": list(fields), **({"analyzer": name} if name else {})}}
            for name, fields in fields_by_analyzer.items()
        ]
        return build_sum(filters) if filters else None


def _map_scoring_clauses(
    node: Any, rewrite_clause: Callable[[Json, str | None], Json], nested_path: str | None
) -> Any:
    """Return a copy of `node` with `rewrite_clause` applied to each scoring full-text clause."""
    if isinstance(node, list):
        return [_map_scoring_clauses(child, rewrite_clause, nested_path) for child in node]
    if not isinstance(node, dict):
        return node
    if len(node) == 1 and node.keys() <= _FULL_TEXT_TYPES:
        return rewrite_clause(node, nested_path)
    nested_path = node.get("path", nested_path)
    return {
        key: _map_scoring_clauses(child, rewrite_clause, nested_path) if key in _SCORING_KEYS else child
        for key, child in node.items()
    }
