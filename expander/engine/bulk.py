"""Write documents with the `_bulk` API, retrying with backoff while the engine is overloaded."""

import time
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from expander import codec
from expander.engine.client import (
    TRANSIENT_STATUSES,
    Engine,
    EngineError,
    is_transient_error_type,
    quote_path_segment,
)

_PARTITION_COUNT = 3
_MAX_BATCH_BYTES = 2_000_000
_MAX_BATCH_UPDATES = 1000
_RETRIES_ON_CONFLICT = 3
_FILTER_PATH = "filter_path=items.*.status,items.*.error"
# An item with such a status was rejected for its content, unless its error type is in `_INDEX_ERROR_TYPES`.
_DOCUMENT_ERROR_STATUSES = {400, 404, 409, 413}
_INDEX_ERROR_TYPES = {"index_not_found_exception", "index_closed_exception", "shard_not_found_exception"}


@dataclass(frozen=True, slots=True)
class DocumentUpdate:
    id: str
    fields: dict[str, Any]
    # The source file and line, for error messages.
    location: str
    routing: str | None = None
    # The engine runs an ingest pipeline on the fields of an upsert, but not on those of a plain update.
    is_upsert: bool = True


@dataclass(frozen=True, slots=True)
class BulkResult:
    written_count: int
    # Each rejected update with the engine's error message.
    rejected: list[tuple[DocumentUpdate, str]]


# Each update with its serialized NDJSON lines.
type Batch = list[tuple[DocumentUpdate, bytes]]


def upsert_documents(
    engine: Engine, index: str, updates: Iterable[DocumentUpdate], *, is_alias: bool
) -> Iterator[BulkResult]:
    """Merge each update into the document with its id, and yield one result per batch.

    Updates are partitioned by id, and each partition has at most one batch in flight, so the last update of
    an id wins. `is_alias` prevents the engine from auto-creating `index` if the alias is deleted meanwhile.
    """
    target = f"/{quote_path_segment(index)}/_bulk?{_FILTER_PATH}{'&require_alias=true' * is_alias}"
    batches: list[Batch] = [[] for _ in range(_PARTITION_COUNT)]
    batch_bytes = [0] * _PARTITION_COUNT
    in_flight: dict[int, Future[BulkResult]] = {}
    with ThreadPoolExecutor(_PARTITION_COUNT) as executor:

        def flush_partition(partition: int) -> Iterator[BulkResult]:
            if partition in in_flight:
                yield in_flight.pop(partition).result()
            if batches[partition]:
                in_flight[partition] = executor.submit(_write_batch, engine, target, batches[partition])
                batches[partition], batch_bytes[partition] = [], 0

        for update in updates:
            partition = zlib.crc32(update.id.encode()) % _PARTITION_COUNT
            lines = _serialize_update(update)
            batches[partition].append((update, lines))
            batch_bytes[partition] += len(lines)
            if batch_bytes[partition] >= _MAX_BATCH_BYTES or len(batches[partition]) >= _MAX_BATCH_UPDATES:
                yield from flush_partition(partition)
        for partition in range(_PARTITION_COUNT):
            yield from flush_partition(partition)
        for future in in_flight.values():
            yield future.result()


def _serialize_update(update: DocumentUpdate) -> bytes:
    routing = {} if update.routing is None else {"routing": update.routing}
    action = {"update": {"_id": update.id, "retry_on_conflict": _RETRIES_ON_CONFLICT, **routing}}
    payload = {"doc": update.fields, "doc_as_upsert": update.is_upsert}
    return b"%b\n%b\n" % (codec.dumps(action), codec.dumps(payload))


def _write_batch(engine: Engine, target: str, batch: Batch) -> BulkResult:
    """Send `batch`, and resend the items with transient errors after each of `engine.retry_delays`."""
    update_count, rejected = len(batch), []
    for delay in (0, *engine.retry_delays):
        time.sleep(delay)
        retry_batch = []
        for (update, lines), item in zip(batch, _post_batch(engine, target, batch), strict=True):
            if "error" not in item:
                continue
            error_type, reason = item["error"].get("type", ""), _format_error(item["error"])
            if item["status"] in _DOCUMENT_ERROR_STATUSES and error_type not in _INDEX_ERROR_TYPES:
                rejected.append((update, reason))
            elif item["status"] in TRANSIENT_STATUSES or is_transient_error_type(error_type):
                retry_batch.append((update, lines))
                last_transient_reason = reason
            else:  # An index block or a missing privilege affects every document.
                raise EngineError(
                    f"cannot write to the index: {reason}", status=item["status"], error_type=error_type
                )
        if not (batch := retry_batch):
            return BulkResult(update_count - len(rejected), rejected)
    raise EngineError(
        f"the engine still rejects writes after {sum(engine.retry_delays):.0f} seconds of retries: "
        f"{last_transient_reason}"
    )


def _post_batch(engine: Engine, target: str, batch: Batch) -> list[dict[str, Any]]:
    """Return one response item per update in `batch`."""
    try:
        response = engine.request_json("POST", target, b"".join(lines for _, lines in batch))
    except EngineError as error:
        if error.status not in {400, 413}:
            raise
        # The size, depth or id length of one document can fail the whole request. Bisect to isolate it.
        if len(batch) == 1:
            return [{"status": error.status, "error": {"reason": str(error)}}]
        middle = len(batch) // 2
        return _post_batch(engine, target, batch[:middle]) + _post_batch(engine, target, batch[middle:])
    return [item["update"] for item in response["items"]]


def _format_error(error: dict[str, Any]) -> str:
    reason = str(error.get("reason") or error.get("type"))
    return f"{reason}: {_format_error(error['caused_by'])}" if "caused_by" in error else reason
