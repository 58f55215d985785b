"""Parses the six supported full-text query types into one representation, `TextQuery`."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from expander.analysis.analyzer import Analyzer
from expander.expand.plan import TypedWord
from expander.rewrite.dsl import Json
from expander.rewrite.fields import FieldResolver, TextField
from expander.rewrite.syntax import ParsedQuery, parse_lucene, parse_prefix, parse_simple

FUZZY_OPTIONS = ("fuzziness", "prefix_length", "max_expansions", "fuzzy_transpositions", "fuzzy_rewrite")
_OUTER_OPTIONS = ("boost", "_name")
_COMMON_OPTIONS = {"query", *_OUTER_OPTIONS, "minimum_should_match", "auto_generate_synonyms_phrase_query"}
_MATCH_OPTIONS = _COMMON_OPTIONS | {"operator", "analyzer", "lenient", "zero_terms_query", *FUZZY_OPTIONS}
_QUERY_STRING_OPTIONS = _COMMON_OPTIONS | {
    *("fields", "default_operator", "analyzer", "lenient", "analyze_wildcard", "quote_field_suffix"),
    *("fuzzy_prefix_length", "fuzzy_max_expansions", "fuzzy_transpositions"),
}
# Supported options by query type. A clause with any other option is not rewritten.
KNOWN_OPTIONS = {
    "match": _MATCH_OPTIONS,
    "match_bool_prefix": _MATCH_OPTIONS,
    "multi_match": _MATCH_OPTIONS | {"fields", "type", "tie_breaker", "slop"},
    "combined_fields": _COMMON_OPTIONS | {"fields", "operator", "zero_terms_query"},
    "simple_query_string": _QUERY_STRING_OPTIONS | {"flags"},
    "query_string": _QUERY_STRING_OPTIONS
    | {"default_field", "type", "tie_breaker", "fuzziness", "fuzzy_rewrite", "rewrite", "time_zone"}
    | {"allow_leading_wildcard", "enable_position_increments", "max_determinized_states"}
    | {"phrase_slop", "quote_analyzer"},
}
_UNKNOWN_ANALYZER = Analyzer()
_QUOTED_PHRASE = re.compile(r'(?<!\S)["“„«][^"“”„«»]+["“”»]')

# "per_field" matches and scores the words in each field separately. The other modes treat all fields as one,
# and name the query type that is used for each word.
type FieldMode = Literal["per_field", "cross_fields", "combined_fields", "most_fields"]
# How many query words a document must match. With "some", `minimum_should_match` gives the number.
type MatchRequirement = Literal["any", "some", "all"]


@dataclass(frozen=True, slots=True)
class TextQuery:
    query_type: str
    # The clause's options in long form, except `boost` and `_name`, which are in `outer_options`.
    options: Json
    outer_options: Json
    # The field of a `match` or `match_bool_prefix` query. None for the other query types.
    field: str | None
    parsed: ParsedQuery
    text_fields: tuple[TextField, ...]
    other_fields: tuple[str, ...]
    is_prefix: bool
    requirement: MatchRequirement
    field_mode: FieldMode
    tie_breaker: float
    # Repeated in every derived clause.
    analyzer_options: Json
    # Repeated for the original words only, not for added terms.
    fuzzy_options: Json

    @property
    def text(self) -> str:
        return self.parsed.text

    @property
    def has_syntax(self) -> bool:
        return self.query_type.endswith("query_string")

    @property
    def is_plain_or(self) -> bool:
        """Whether a document matches if it contains any one query word."""
        return self.requirement == "any" and self.parsed.has_only_words

    def get_analyzer(self, field: TextField) -> Analyzer:
        """Return the search analyzer of `field`, or a generic analyzer if the clause overrides it."""
        uses_field_analyzer = (
            self.analyzer_options.get("analyzer", field.analyzer_name) == field.analyzer_name
        )
        return field.analyzer if uses_field_analyzer else _UNKNOWN_ANALYZER

    def get_whole_word_options(self, field: TextField) -> Json:
        """Return the options that match an added term in `field` as a whole, not by n-grams or subwords."""
        analyzer_name = self.get_analyzer(field).whole_words
        return {"analyzer": analyzer_name} if analyzer_name else self.analyzer_options

    def is_unfinished_word(self, word: TypedWord) -> bool:
        return self.is_prefix and word.start >= len(self.text)

    def is_searched_word(self, word: TypedWord) -> bool:
        """Return whether `word` is finished, and the analyzer of some field keeps it."""
        return not self.is_unfinished_word(word) and not all(
            self.get_analyzer(field).drops_all_tokens(word.raw_text) for field in self.text_fields
        )

    def is_expandable_span(self, start: int, end: int) -> bool:
        """Return whether `text[start:end]` is outside quotes and contains no operator."""
        query = self.options["query"]
        if self.has_syntax:
            return self.parsed.has_only_words or bool(query[start:end] == self.text[start:end])
        return not any(
            start < match.end() and match.start() < end for match in _QUOTED_PHRASE.finditer(query)
        )

    def build_variant(self, **overrides: Any) -> Json:
        """Build the original clause with `overrides` applied. A value of None removes the option."""
        options = {key: value for key, value in (self.options | overrides).items() if value is not None}
        return {self.query_type: options if self.field is None else {self.field: options}}


def normalize_clause(query_type: str, content: Any) -> tuple[Any, Json]:
    """Return the field patterns and options of a full-text clause, whether or not it is keyed by field."""
    if not isinstance(content, dict):
        return [], {}
    if query_type.startswith("match") and len(content) == 1:
        ((field, options),) = content.items()
        return [field], options if isinstance(options, dict) else {"query": options}
    fields = content.get("fields") or content.get("default_field") or []
    return [fields] if isinstance(fields, str) else fields, content


def parse_text_query(
    query_type: str, content: Any, fields: FieldResolver, nested_path: str | None
) -> TextQuery | None:
    """Parse the clause `{query_type: content}`. Return None for a phrase query or an unsupported clause."""
    patterns, options = normalize_clause(query_type, content)
    query, analyzer_name = options.get("query"), options.get("analyzer", "")
    if not isinstance(query, str) or options.keys() - KNOWN_OPTIONS[query_type]:
        return None
    if not isinstance(analyzer_name, str) or analyzer_name == "keyword":
        return None
    is_keyed_by_field = query_type.startswith("match")
    if is_keyed_by_field and (len(content) != 1 or "*" in patterns[0] or "^" in patterns[0]):
        return None
    match_type = "most_fields" if query_type == "simple_query_string" else options.get("type", "best_fields")
    is_prefix = query_type == "match_bool_prefix" or (query_type, match_type) == (
        "multi_match",
        "bool_prefix",
    )
    if not (is_prefix or match_type in ("best_fields", "most_fields", "cross_fields")):
        return None
    if not (parsed := parse_prefix(query) if is_prefix else _parse_query_text(query_type, options)):
        return None
    try:
        patterns = tuple(map(str, patterns)) or fields.default_fields
        resolved = fields.resolve(patterns, nested_path)
        tie_breaker = float(options.get("tie_breaker", match_type in ("most_fields", "bool_prefix")))
    except TypeError, ValueError:
        return None
    is_fuzzy = query_type != "query_string" and str(options.get("fuzziness", 0)) != "0"
    requirement = _get_match_requirement(options)
    field_count = len(resolved.text_fields) + len(resolved.other_fields)
    field_mode: FieldMode = "cross_fields" if match_type == "cross_fields" else "per_field"
    if query_type == "combined_fields":
        field_mode = "combined_fields"
    elif query_type == "simple_query_string" and requirement == "all" and field_count > 1:
        field_mode = "most_fields"  # Each required word can match in a different field.
    return TextQuery(
        query_type=query_type,
        options={key: value for key, value in options.items() if key not in _OUTER_OPTIONS},
        outer_options=_select_options(options, _OUTER_OPTIONS),
        field=patterns[0] if is_keyed_by_field else None,
        parsed=parsed,
        text_fields=resolved.text_fields,
        other_fields=resolved.other_fields,
        is_prefix=is_prefix,
        requirement=requirement,
        field_mode=field_mode,
        tie_breaker=tie_breaker,
        analyzer_options=_select_options(options, ("analyzer",)),
        fuzzy_options=_select_options(options, FUZZY_OPTIONS) if is_fuzzy else {},
    )


def _get_match_requirement(options: Json) -> MatchRequirement:
    if str(options.get("operator", options.get("default_operator"))).lower() == "and":
        return "all"
    return "any" if options.get("minimum_should_match") is None else "some"


def _parse_query_text(query_type: str, options: Json) -> ParsedQuery | None:
    if query_type == "query_string":
        return parse_lucene(options["query"])
    if query_type != "simple_query_string":
        return ParsedQuery(options["query"])
    parsed = parse_simple(options["query"])
    # If `flags` disables some operators, the engine splits the text at different positions.
    has_all_flags = str(options.get("flags", "ALL")).upper() in ("ALL", "-1")
    return parsed if has_all_flags or not parsed else parsed._replace(has_only_words=False)


def _select_options(options: Json, keys: tuple[str, ...]) -> Json:
    return {key: options[key] for key in keys if key in options}
