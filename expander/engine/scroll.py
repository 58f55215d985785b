"""Read the documents of an index: a sample with one search, or all of them with a sliced scroll."""

from array import array
from collections.abc import Generator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

from expander.engine.client import Engine, EngineError, quote_path_segment

# Must exceed the caller's processing time per page. The scroll contexts of a killed build expire after it.
_KEEP_ALIVE = "10m"
_HIT_PATHS = ",".join(f"hits.hits.{key}" for key in ("_index", "_id", "_routing", "_source", "fields"))
_FILTER_PATH = f"filter_path=_scroll_id,timed_out,_shards,{_HIT_PATHS}"

type Hit = dict[str, Any]


def sample_documents(engine: Engine, name: str, search: Mapping[str, Any], size: int) -> list[Hit]:
    """Return the first `size` hits of `search`."""
    target = f"/{quote_path_segment(name)}/_search?{_FILTER_PATH}"
    return _get_hits(engine.search_all_shards(target, {**search, "size": size}))


def scroll_documents(
    engine: Engine, name: str, search: Mapping[str, Any], *, slices: int, size: int
) -> Generator[list[Hit]]:
    """Yield pages of up to `size` hits in arbitrary order. Each of the `slices` prefetches its next page."""
    body = {**search, "size": size, "sort": ["_doc"]}
    cursors = [
        _SliceCursor(engine, name, body | ({"slice": {"id": slice_id, "max": slices}} if slices > 1 else {}))
        for slice_id in range(slices)
    ]
    try:
        with ThreadPoolExecutor(slices) as executor:
            pending: dict[Future[list[Hit]], _SliceCursor] = {
                executor.submit(cursor.fetch_next_page): cursor for cursor in cursors
            }
            while pending:
                for future in wait(pending, return_when=FIRST_COMPLETED).done:
                    cursor = pending.pop(future)
                    if hits := future.result():
                        pending[executor.submit(cursor.fetch_next_page)] = cursor
                        yield hits
    finally:
        for cursor in cursors:
            cursor.close()


class _SliceCursor:
    """Reads one slice of a scroll.

    Retrying a scroll request could skip a page. After a failure the cursor therefore restarts the scroll,
    and filters out the hits that it has already returned.
    """

    def __init__(self, engine: Engine, name: str, search: Mapping[str, Any]) -> None:
        self._engine, self._name, self._search = engine, name, search
        self._non_retrying_engine = engine.copy_with_retries(())
        self._scroll_id: str | None = None
        self._returned_hashes = array("q")
        self._hashes_before_restart: frozenset[int] = frozenset()

    def fetch_next_page(self) -> list[Hit]:
        """Return the next hits, or an empty list when the slice is exhausted."""
        while hits := self._engine.call_with_retries(self._request_page):
            if new_hits := [hit for hit in hits if _hash_hit(hit) not in self._hashes_before_restart]:
                self._returned_hashes.extend(map(_hash_hit, new_hits))
                return new_hits
        return []

    def close(self) -> None:
        if self._scroll_id:
            with suppress(EngineError):  # The scroll context expires after `_KEEP_ALIVE` anyway.
                body = {"scroll_id": [self._scroll_id]}
                self._non_retrying_engine.request_json("DELETE", "/_search/scroll", body)
        self._scroll_id = None

    def _request_page(self) -> list[Hit]:
        if self._scroll_id:
            target, body = "/_search/scroll?", {"scroll": _KEEP_ALIVE, "scroll_id": self._scroll_id}
        else:
            target = f"/{quote_path_segment(self._name)}/_search?scroll={_KEEP_ALIVE}&"
            body = dict(self._search)
        try:
            page = self._non_retrying_engine.search_all_shards(target + _FILTER_PATH, body)
        except EngineError:
            self.close()
            self._hashes_before_restart = frozenset(self._returned_hashes)
            raise
        self._scroll_id = page.get("_scroll_id")
        return _get_hits(page)


def _hash_hit(hit: Hit) -> int:
    return hash((hit["_index"], hit["_id"], hit.get("_routing")))


def _get_hits(page: Mapping[str, Any]) -> list[Hit]:
    hits: list[Hit] = page.get("hits", {}).get("hits", [])
    return hits
