"""Documents from JSON Lines, JSON arrays, and the engine's bulk, dump and search-response formats."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from typing import IO, Any

from expander import codec
from expander.errors import ExpanderError
from expander.readers.source import Record, Source
from expander.readers.text import iter_leaves

_BULK_ACTIONS = {"index", "create", "update", "delete"}
_BULK_METADATA_KEYS = {"_id", "_index", "_type", "routing", "_routing", "pipeline", "retry_on_conflict"}
_BULK_METADATA_KEYS |= {"version", "version_type", "require_alias", "if_seq_no", "if_primary_term"}
# The metadata keys that an API response or an export has next to its list of documents.
_ENVELOPE_KEY_PATTERN = re.compile(
    r"^[@$]|^(status|message|version|kind|object|etag|generated|exported|timestamp)|next|prev|cursor|page",
    re.IGNORECASE,
)
_PREFIX_LENGTH = 4096

# Pairs of a location and a parsed JSON value.
type LocatedValues = Iterator[tuple[str, Any]]


def read_json(source: Source) -> Iterator[Record]:
    """Yield the documents in `source`. A single top-level object can be an envelope around them."""
    return _read_records(source, partial(_unwrap_envelope, id_field=source.id_field))


def read_json_lines(source: Source) -> Iterator[Record]:
    """Yield the documents in `source`. A single top-level object is one document."""
    return _read_records(source, lambda location, value: iter([(location, value)]))


def _read_records(
    source: Source, read_single_value: Callable[[str, object], LocatedValues]
) -> Iterator[Record]:
    values = _parse_values(source)
    first_values = list(islice(values, 2))
    if first_values and _is_bulk_action(first_values[0][1]):
        yield from _iter_bulk_records(chain(first_values, values))
    elif len(first_values) == 1 and not _read_prefix(source).startswith("["):
        yield from _iter_records(read_single_value(*first_values[0]))
    else:
        yield from _iter_records(chain(first_values, values))


def _unwrap_envelope(location: str, value: object, id_field: str | None) -> LocatedValues:
    """Yield the list items if `value` has no id and exactly one list of objects. Otherwise yield `value`."""
    document = _require_object(location, value)
    list_keys = [
        key for key, item in document.items() if isinstance(item, list) and item and isinstance(item[0], dict)
    ]
    other_fields = {key: item for key, item in document.items() if key not in list_keys}
    id_paths = {"id", "_id", "_source", id_field}
    if len(list_keys) != 1 or id_paths & {*other_fields, *(path for path, _ in iter_leaves(other_fields))}:
        yield location, document
        return
    for key, item in other_fields.items():
        if isinstance(item, str) and not _ENVELOPE_KEY_PATTERN.search(key):
            raise ExpanderError(
                f"{location}: the object is either one document, since it has {key!r}, or a list of "
                f"documents under {list_keys[0]!r}. Pass --format jsonl for one document, "
                "or a file that contains only the list"
            )
    for entry_number, entry in enumerate(document[list_keys[0]], 1):
        yield f"{location}, entry {entry_number}", entry


def _read_prefix(source: Source) -> str:
    with source.open_text() as file:
        return file.read(_PREFIX_LENGTH).lstrip()


def _parse_values(source: Source) -> LocatedValues:
    """Yield the items of a top-level array, or else the top-level values."""
    prefix = _read_prefix(source)
    with source.open_text() as file:
        if prefix.startswith("["):
            yield from _parse_stream(source, file, "item")
        elif prefix.partition("\n")[0].strip() == "{":
            yield from _parse_stream(source, file, "")
        else:
            yield from _parse_lines(source, file)


def _parse_lines(source: Source, file: IO[str]) -> LocatedValues:
    for line_number, line in enumerate(file, 1):
        if not line.isspace():
            location = f"{source.name}, line {line_number}"
            try:
                yield location, codec.parse_text(line)
            except json.JSONDecodeError as error:
                raise ExpanderError(
                    f"{location}: not valid JSON ({error.msg}, column {error.pos + 1})"
                ) from error


class _LineCountingStream:
    """A UTF-8 stream that returns at most one line per read, so `line_number` tracks the parser."""

    def __init__(self, file: IO[str]) -> None:
        self._file = file
        self._is_at_line_start = True
        self.line_number = 0

    def read(self, size: int) -> bytes:
        if text := self._file.readline(size):
            self.line_number += self._is_at_line_start
            self._is_at_line_start = text.endswith("\n")
        return text.encode()


def _parse_stream(source: Source, file: IO[str], ijson_prefix: str) -> LocatedValues:
    import ijson

    stream = _LineCountingStream(file)
    try:
        values = ijson.items(stream, ijson_prefix, use_float=True, multiple_values=True)
        for item_number, value in enumerate(values, 1):
            yield f"{source.name}, item {item_number} (ending on line {stream.line_number})", value
    except ijson.JSONError as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        raise ExpanderError(
            f"{source.name}, line {stream.line_number}: not valid JSON ({cause.splitlines()[0]})"
        ) from error


def _iter_records(values: LocatedValues) -> Iterator[Record]:
    for location, value in values:
        document = _require_object(location, value)
        if isinstance(document.get("hits"), dict) and isinstance(hits := document["hits"].get("hits"), list):
            yield from _iter_records((f"{location}, hit {number}", hit) for number, hit in enumerate(hits, 1))
        elif isinstance(document.get("_source"), dict):
            yield Record(location, document["_source"], document.get("_id"), document.get("_routing"))
        else:
            yield Record(location, document)


def _iter_bulk_records(values: LocatedValues) -> Iterator[Record]:
    for location, value in values:
        if not _is_bulk_action(value):
            raise ExpanderError(f'{location}: expected a bulk action, such as {{"index": {{}}}}')
        ((action, metadata),) = value.items()
        if action == "delete":
            raise ExpanderError(
                f"{location}: the delete action is not supported. Remove it, or use --replace"
            )
        location, value = next(values, (location, None))
        if value is None or _is_bulk_action(value):
            raise ExpanderError(f"{location}: expected a document after the bulk action")
        fields = _require_object(location, value)
        if action == "update":
            if "doc" not in fields:
                raise ExpanderError(f'{location}: an update requires "doc". Scripts are not supported')
            fields = _require_object(location, fields["doc"])
        yield Record(location, fields, metadata.get("_id"), metadata.get("routing", metadata.get("_routing")))


def _is_bulk_action(value: object) -> bool:
    if not isinstance(value, dict) or len(value) != 1:
        return False
    ((action, metadata),) = value.items()
    return action in _BULK_ACTIONS and isinstance(metadata, dict) and metadata.keys() <= _BULK_METADATA_KEYS


def _require_object(location: str, value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ExpanderError(f"{location}: a document must be a JSON object, not {value!r:.40}")
    return value
