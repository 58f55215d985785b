"""A snapshot of an index's mapping, taken when its model was built."""

from dataclasses import dataclass

TEXT_TYPES = frozenset({"text", "match_only_text", "search_as_you_type"})


@dataclass(frozen=True, slots=True)
class Field:
    """A searchable field, which may be a multi-field or a `copy_to` target."""

    # The mapping type, such as "text" or "keyword".
    type: str
    # The `_source` paths whose values are indexed in this field.
    sources: tuple[str, ...] = ()
    # The names of the index-time and the search-time analyzer.
    analyzer: str = "standard"
    search_analyzer: str = "standard"
    # Whether positions are indexed. Phrase queries fail on a field without them.
    positions: bool = True
    # The path of the nearest enclosing `nested` object, if any.
    nested: str | None = None

    @property
    def is_text(self) -> bool:
        return self.type in TEXT_TYPES


@dataclass(frozen=True, slots=True)
class MappingSnapshot:
    # The searchable fields, by full path.
    fields: dict[str, Field]
    # The concrete indices that the model's index name resolved to, and their aliases.
    indices: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    # `index.query.default_field`: the fields searched by a query that has no `fields`.
    default_fields: tuple[str, ...] = ("*",)
    # The lowest `index.max_rescore_window` of the indices, or 0 if the build did not record it.
    max_rescore_window: int = 0
