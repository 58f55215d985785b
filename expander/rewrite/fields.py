"""Resolves a clause's field patterns against the mapping that the model was built with."""

from collections.abc import Iterator
from typing import NamedTuple

from expander.analysis.analyzer import Analyzer
from expander.cache import memoize
from expander.model.mapping import Field
from expander.model.schema import Model

# Limits on the field patterns of one clause: their total length, and how many contain a wildcard.
MAX_FIELD_CHARACTERS = 20_000
MAX_WILDCARDS = 32

# Field types that a wildcard resolves to. Other types cannot contain words, and are scored only by the
# original clause.
_STRING_TYPES = frozenset({"text", "match_only_text", "keyword", "wildcard", "search_as_you_type"})
_SEMANTIC_TYPES = frozenset({"semantic_text"})


class TextField(NamedTuple):
    name: str
    boost: float
    has_positions: bool
    # False if every match has the same score regardless of document frequency, as in `match_only_text`.
    uses_idf: bool
    analyzer_name: str
    analyzer: Analyzer
    # The `_source` paths that are indexed into this field.
    sources: tuple[str, ...]
    # The approximate amount of text that the model read from this field.
    size: int


class ResolvedFields(NamedTuple):
    text_fields: tuple[TextField, ...]
    # Keyword, numeric, semantic and unmapped fields, as "name^boost".
    other_fields: tuple[str, ...]
    # `semantic_text` fields as "name^boost", including those that only a wildcard matches.
    semantic_fields: tuple[str, ...]


class FieldResolver:
    def __init__(self, model: Model) -> None:
        self._mapped_fields, self._analyzers = model.mapping.fields, model.analyzers
        self.default_fields = model.mapping.default_fields
        self._field_sizes = model.statistics.field_sizes
        self.resolve = memoize(self._resolve)

    def _resolve(self, patterns: tuple[str, ...], nested_path: str | None) -> ResolvedFields:
        """Resolve `patterns`, such as "title^2" or "*.text", for a clause inside `nested_path`.

        Raises ValueError if a boost is not a number, or if `patterns` exceeds a limit.
        """
        if sum(map(len, patterns)) > MAX_FIELD_CHARACTERS:
            raise ValueError(f"field patterns exceed {MAX_FIELD_CHARACTERS} characters")
        if sum("*" in pattern for pattern in patterns) > MAX_WILDCARDS:
            raise ValueError(f"more than {MAX_WILDCARDS} field patterns contain a wildcard")
        text_fields, other_fields = [], []
        for name, boost in self._resolve_boosts(patterns, nested_path, _STRING_TYPES).items():
            field = self._mapped_fields.get(name)
            if field and _is_tokenized(field) and field.nested == nested_path:
                text_fields.append(
                    TextField(
                        name=name,
                        boost=boost,
                        has_positions=field.positions,
                        uses_idf=field.type == "text",
                        analyzer_name=field.search_analyzer,
                        analyzer=self._analyzers.get(field.search_analyzer, Analyzer()),
                        sources=field.sources,
                        size=self._field_sizes.get(name, 0),
                    )
                )
            else:
                other_fields.append(f"{name}^{boost}")
        semantic_fields = [
            f"{name}^{boost}"
            for name, boost in self._resolve_boosts(patterns, nested_path, _SEMANTIC_TYPES).items()
            if name in self._mapped_fields and self._mapped_fields[name].type in _SEMANTIC_TYPES
        ]
        return ResolvedFields(tuple(text_fields), tuple(other_fields), tuple(semantic_fields))

    def _resolve_boosts(
        self, patterns: tuple[str, ...], nested_path: str | None, field_types: frozenset[str]
    ) -> dict[str, float]:
        """Return the boost by field name. Wildcards match only fields of `field_types`."""
        boosts: dict[str, float] = {}
        for pattern, boost_text in dict(pattern.partition("^")[::2] for pattern in patterns).items():
            names = self._expand_wildcard(pattern, nested_path, field_types) if "*" in pattern else [pattern]
            for name in names:
                # As in the engine, boosts are multiplied if several patterns match the same field.
                boosts[name] = boosts.get(name, 1) * float(boost_text or 1)
        return boosts

    def _expand_wildcard(
        self, pattern: str, nested_path: str | None, field_types: frozenset[str]
    ) -> Iterator[str]:
        for name, field in self._mapped_fields.items():
            if field.type in field_types and field.nested == nested_path and _matches_wildcard(name, pattern):
                yield name

    def is_text(self, name: str) -> bool:
        return name in self._mapped_fields and _is_tokenized(self._mapped_fields[name])

    def is_mapped(self, pattern: str) -> bool:
        return pattern.partition("^")[0] in self._mapped_fields

    def can_be_text(self, pattern: str) -> bool:
        """Return whether `pattern` is a text field, a wildcard or an unmapped field."""
        return not self.is_mapped(pattern) or self.is_text(pattern.partition("^")[0])


def _matches_wildcard(name: str, pattern: str) -> bool:
    """Return whether `name` matches `pattern`, which contains "*". `fnmatch` would cache each pattern."""
    prefix, *infixes, suffix = pattern.split("*")
    remainder = name[len(prefix) :]
    for infix in filter(None, infixes):
        _, separator, remainder = remainder.partition(infix)
        if not separator:
            return False
    return name.startswith(prefix) and remainder.endswith(suffix)


def _is_tokenized(field: Field) -> bool:
    return field.is_text and "keyword" not in (field.analyzer, field.search_analyzer)
