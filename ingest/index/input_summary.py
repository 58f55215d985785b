"""Validation and field statistics for the input before any write, and conversion of records to writes."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import msgspec

from expander.engine.bulk import DocumentUpdate
from expander.errors import ExpanderError
from expander.readers.source import Reader, Record
from expander.readers.text import iter_leaves
from ingest.progress import Progress

_DATE_PATTERN = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?(?:Z|[+-]\d\d(?::?\d\d)?)?)?"
)
_DATE_FORMATS = "strict_date_optional_time||yyyy-MM-dd HH:mm[:ss][.SSSSSS][.SSS][XXX][XX][X]||epoch_millis"
_DATE_LENGTH_LIMIT = 40
# A double represents every integer up to this magnitude exactly.
_MAX_SAFE_INTEGER = 2**53
_NUMBER_TYPES = {"integer", "long", "fraction"}
_INTEGER_FIELD_TYPES = ("long", "integer", "short", "byte", "unsigned_long")
# The number of significant bits of each floating-point field type that a build or dynamic mapping selects.
_SIGNIFICAND_BITS = {"float": 24, "double": 53}
# The engine converts such a string to the type of a numeric field.
_NUMERIC_STRING_PATTERN = re.compile(r"[-+]?[0-9]{1,100}(\.[0-9]*)?")
_MAX_NESTING_DEPTH = 100
# The engine's default `index.mapping.depth.limit`.
_MAX_FIELD_DEPTH = 20
_PROGRESS_INTERVAL = 100
_GENERATED_ID_LENGTH = 20
# Exported search hits have these keys next to their fields. The engine rejects them inside a document.
_HIT_METADATA_KEYS = {
    "_index",
    "_type",
    "_score",
    "_routing",
    "_version",
    "_seq_no",
    "_primary_term",
    "_ignored",
}


@dataclass(slots=True)
class InputSummary:
    document_count: int = 0
    missing_id_count: int = 0
    first_missing_id_location: str | None = None
    # The SHA-256 of the positions and fields of the documents that have no id.
    missing_id_digest: str = ""
    has_routing: bool = False
    # For each (path, field type), the location and value of the first number that the type cannot represent.
    inexact_numbers: dict[tuple[str, str], tuple[str, float]] = field(default_factory=dict)
    # For each path, the number of values of each type: "object", or a result of `_classify_value`.
    type_counts: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def infer_properties(self, text_mapping: dict[str, Any], id_field: str) -> dict[str, dict[str, Any]]:
        """Return a mapping for each path from its most frequent type. The engine rejects other values."""
        mappings: dict[str, dict[str, Any]] = {}
        for path, type_counts in sorted(self.type_counts.items()):
            parents = [path[:index] for index, character in enumerate(path) if character == "."]
            # The engine can reject such a name. If it is unmapped, one document fails, not index creation.
            may_be_invalid = path.startswith("_") or not all(part.strip() for part in path.split("."))
            has_leaf_parent = any(parent in mappings for parent in parents)
            if may_be_invalid or len(parents) >= _MAX_FIELD_DEPTH or has_leaf_parent:
                continue
            votes: Counter[str] = Counter()
            for value_type, count in type_counts.items():
                candidate_type = "number" if value_type in _NUMBER_TYPES else value_type
                votes[candidate_type] += 0 if value_type == "empty" else count
            field_type = votes.most_common(1)[0][0]
            if path == id_field and (type_counts["text"] or type_counts["date"]):
                mappings[path] = {"type": "keyword", "fields": text_mapping["fields"]}
            elif field_type == "date":
                mappings[path] = {
                    "type": "date",
                    "format": _DATE_FORMATS,
                    "ignore_malformed": type_counts["empty"] > 0,
                }
            elif field_type == "number":
                needs_long = type_counts["long"] and not type_counts["fraction"]
                mappings[path] = {"type": "long" if needs_long else "double"}
            elif field_type in {"text", "boolean"}:
                mappings[path] = text_mapping if field_type == "text" else {"type": field_type}
        return mappings

    def check_numbers(self, field_types: Mapping[str, str]) -> None:
        """Raise `ExpanderError` for a number that its field's type in `field_types`, or else its inferred
        type, cannot represent. The engine would return that number, but match and sort another one.
        """
        inferred_mappings = self.infer_properties({"type": "text", "fields": {}}, "")
        for (path, field_type), (location, number) in self.inexact_numbers.items():
            if field_type != field_types.get(path, inferred_mappings.get(path, {}).get("type")):
                continue
            problem = (
                "a fraction, which the index would truncate"
                if field_type in _INTEGER_FIELD_TYPES
                else f"the integer {number}, which the index would round"
            )
            hint = "change the type with --replace --new-mapping" if path in field_types else "use strings"
            raise ExpanderError(
                f"{location}: {path!r} has {problem}, because it maps that field as {field_type}: {hint}"
            )

    def count_value_types(self, location: str, value: object, path: str = "", depth: int = 0) -> None:
        """Add `value` and its descendants to `type_counts` and `inexact_numbers`."""
        if depth > _MAX_NESTING_DEPTH:
            raise ExpanderError(
                f"{location}: the document is nested more than {_MAX_NESTING_DEPTH} levels deep"
            )
        if isinstance(value, list):
            for item in value:
                self.count_value_types(location, item, path, depth + 1)
        elif isinstance(value, dict):
            if path:
                self.type_counts[path]["object"] += 1
            for key, item in value.items():
                self.count_value_types(location, item, f"{path}.{key}" if path else key, depth + 1)
        elif value is not None:
            self.type_counts[path][_classify_value(value)] += 1
            if isinstance(value, str) and (match := _NUMERIC_STRING_PATTERN.fullmatch(value)):
                value = float(value) if match[1] else int(value)
            if isinstance(value, int | float):
                for field_type in _list_inexact_types(value):
                    self.inexact_numbers.setdefault((path, field_type), (location, value))


def summarize_input(readers: Sequence[Reader], id_field: str | None, progress: Progress) -> InputSummary:
    """Read every record once. An invalid record raises `ExpanderError`."""
    summary, digest = InputSummary(), hashlib.sha256()
    with progress.track_stage("Checking") as advance:
        for record in _iter_records(readers):
            fields, document_id = _extract_fields_and_id(record, id_field)
            summary.count_value_types(record.location, fields)
            summary.has_routing |= _get_routing(record) is not None
            if document_id is None:
                summary.missing_id_count += 1
                summary.first_missing_id_location = summary.first_missing_id_location or record.location
                digest.update(msgspec.json.encode([summary.document_count, fields]))
            summary.document_count += 1
            if summary.document_count % _PROGRESS_INTERVAL == 0:
                advance(_PROGRESS_INTERVAL)
        advance(summary.document_count % _PROGRESS_INTERVAL)
    summary.missing_id_digest = digest.hexdigest()
    return summary


def iter_writes(readers: Sequence[Reader], id_field: str | None) -> Iterator[DocumentUpdate]:
    """Yield a write per record. A missing id is a hash of position and fields, so retries are idempotent."""
    for position, record in enumerate(_iter_records(readers)):
        fields, document_id = _extract_fields_and_id(record, id_field)
        if not document_id:
            digest = hashlib.sha256(msgspec.json.encode([position, fields]))
            document_id = digest.hexdigest()[:_GENERATED_ID_LENGTH]
        yield DocumentUpdate(document_id, fields, record.location, _get_routing(record))


def _get_routing(record: Record) -> str | None:
    routing = record.fields.get("_routing", record.routing)
    return None if routing in (None, "") else str(routing)


def _iter_records(readers: Sequence[Reader]) -> Iterator[Record]:
    for reader in readers:
        yield from reader()


def _extract_fields_and_id(record: Record, id_field: str | None) -> tuple[dict[str, Any], str | None]:
    """Return the fields to index and the id. Without `id_field`, the id is `_id`, then `id`, then None."""
    fields = {key: value for key, value in record.fields.items() if key not in _HIT_METADATA_KEYS}
    metadata_id = fields.pop("_id", record.id)
    if id_field and id_field != "_id":
        raw_id = next((value for path, value in iter_leaves(fields) if path == id_field), None)
    else:
        raw_id = metadata_id if id_field or metadata_id not in (None, "") else fields.get("id")
    if isinstance(raw_id, dict) and raw_id.keys() == {"$oid"}:  # an ObjectId from mongoexport
        raw_id = raw_id["$oid"]
    if isinstance(raw_id, float) and raw_id.is_integer() and abs(raw_id) < _MAX_SAFE_INTEGER:
        raw_id = int(raw_id)
    if raw_id is None or raw_id == "":
        if id_field:
            raise ExpanderError(f"{record.location}: no value for --id-field {id_field!r}")
        return fields, None
    if isinstance(raw_id, bool) or not isinstance(raw_id, str | int):
        raise ExpanderError(f"{record.location}: an id must be a string or an integer, not {raw_id!r:.40}")
    return fields, str(raw_id)


def _classify_value(value: object) -> str:
    """Return the type of a JSON scalar. "long" is a 64-bit integer that a double cannot represent exactly."""
    if isinstance(value, str):
        if not value:
            return "empty"
        return "date" if len(value) < _DATE_LENGTH_LIMIT and _is_date(value) else "text"
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, int):
        return "long" if _MAX_SAFE_INTEGER < abs(value) < 2**63 else "integer"
    return "fraction"


def _list_inexact_types(number: float) -> Sequence[str]:
    """Return the field types that would truncate `number`, or round it to a different integer."""
    if not isinstance(number, int):
        return () if number.is_integer() else _INTEGER_FIELD_TYPES
    significant_bits = number.bit_length() - (number & -number).bit_length() + 1
    return [field_type for field_type, bits in _SIGNIFICAND_BITS.items() if significant_bits > bits]


def _is_date(text: str) -> bool:
    try:
        return bool(_DATE_PATTERN.fullmatch(text) and datetime.fromisoformat(text))
    except ValueError:
        return False
