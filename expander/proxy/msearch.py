"""The NDJSON body of an `_msearch` request: a header line and a body line for each search."""

from collections.abc import Iterable

from expander.rewrite.dsl import Json

type MsearchItem = tuple[bytes, bytes]


def parse_msearch_lines(content: bytes) -> list[MsearchItem]:
    """Return the (header, body) line pairs, or `[]` for malformed `content`, which the engine will report."""
    *lines, unterminated_line = content.split(b"\n")
    # OpenSearch skips a blank first line. Elasticsearch treats it as an empty header.
    if len(lines) % 2 and not lines[0]:
        del lines[0]
    if len(lines) % 2 and not lines[-1].strip():
        del lines[-1]
    return [] if unterminated_line or len(lines) % 2 else list(zip(lines[::2], lines[1::2], strict=True))


def serialize_msearch_lines(items: Iterable[MsearchItem]) -> bytes:
    return b"".join(b"%b\n%b\n" % (header.strip() or b"{}", body) for header, body in items)


def get_item_target(header: Json, default: str) -> str:
    """Return the comma-separated indices that an item's `header` names, or `default` if it names none."""
    indices = header.get("index", header.get("indices", default))
    return ",".join(map(str, indices)) if isinstance(indices, list) else str(indices)
