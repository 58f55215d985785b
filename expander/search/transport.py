"""Transports for searches that do not come through the proxy. See `expander.proxy.transport` for the rest."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec

from expander.engine.client import Engine, EngineError, quote_path_segment
from expander.errors import ExpanderError
from expander.rewrite.dsl import Json
from expander.search.failures import (
    ACCESS_ERROR_STATUSES,
    PARTIAL_FAILURE_REASON,
    QUERY_ERROR_STATUSES,
    is_final_failure,
    make_error_response,
    refused,
)
from expander.search.result import Rewrite

_MAX_ERROR_LENGTH = 300


@dataclass(frozen=True, slots=True)
class ClientTransport:
    """Sends searches through the application's client, whose exceptions have a `status_code`.

    An exception that could quote an added term never propagates.
    """

    send_body: Callable[[Json], Any]

    def send_batch(self, rewrites: Mapping[int, Rewrite]) -> list[Json]:
        return [self._send_rewrite(rewrite) for rewrite in rewrites.values()]

    def _send_rewrite(self, rewrite: Rewrite) -> Json:
        try:
            return _get_body(self.send_body(rewrite.body))
        except Exception as error:
            if (status := _get_concealed_status(rewrite, error)) is None:
                raise
        return _create_failure(status)


async def send_async(send_body: Callable[[Json], Awaitable[Any]], rewrite: Rewrite) -> Json:
    """The asynchronous equivalent of `ClientTransport`, for one request."""
    try:
        return _get_body(await send_body(rewrite.body))
    except Exception as error:
        if (status := _get_concealed_status(rewrite, error)) is None:
            raise
    return _create_failure(status)


def _get_body(client_response: Any) -> Json:
    response: Json = getattr(client_response, "body", client_response)
    return response


def _get_concealed_status(rewrite: Rewrite, error: Exception) -> int | None:
    """Return the HTTP status of `error` if its message could quote an added term, and None otherwise."""
    status = getattr(error, "status_code", None)
    return (
        status
        if rewrite.changed and isinstance(status, int) and status not in ACCESS_ERROR_STATUSES
        else None
    )


def _create_failure(status: int) -> Json:
    """Call this outside the `except` block, so that the client's exception is not chained to its own."""
    response = make_error_response(status)
    if is_final_failure(response):
        raise ExpanderError(f"the engine is overloaded or partly unavailable: HTTP status {status}")
    return response


@dataclass(frozen=True, slots=True)
class EngineTransport:
    """Sends each search to `_search` with the operator's credentials.

    A rejected query becomes an error response. Any other failure raises `EngineError`.
    """

    engine: Engine
    index: str
    # Top-level keys that replace those of every body.
    body_overrides: Mapping[str, object] = field(default_factory=dict)
    filter_path: str = ""

    def send_batch(self, rewrites: Mapping[int, Rewrite]) -> list[Json]:
        return [self.send_body(rewrite.body) for rewrite in rewrites.values()]

    def send_body(self, body: Json) -> Json:
        # A fixed `preference` routes compared searches to the same replicas, whose statistics can differ.
        target = f"/{quote_path_segment(self.index)}/_search?preference=expander"
        if self.filter_path:
            target += f"&filter_path={self.filter_path}"
        try:
            return dict(self.engine.request_json("POST", target, {**body, **self.body_overrides}))
        except EngineError as error:
            if error.status not in QUERY_ERROR_STATUSES:
                raise
            return make_error_response(error.status, {"reason": str(error)})


@dataclass(frozen=True, slots=True)
class EngineBatchTransport:
    """Sends each batch as one `_msearch` with the operator's credentials.

    An unparsable query yields its error response. Any other failure is retried if it is transient, and then
    raises `EngineError`, so that it cannot be mistaken for a search without hits.
    """

    engine: Engine
    index: str

    def send_batch(self, rewrites: Mapping[int, Rewrite]) -> list[Json]:
        payload = b"".join(b"{}\n%b\n" % msgspec.json.encode(rewrite.body) for rewrite in rewrites.values())
        return self.engine.call_with_retries(partial(self._send_payload, payload))

    def _send_payload(self, payload: bytes) -> list[Json]:
        target = f"/{quote_path_segment(self.index)}/_msearch"
        envelope = self.engine.copy_with_retries(()).request_json("POST", target, payload)
        responses: list[Json] = envelope["responses"]
        for response in responses:
            if response.get("status") != 400 and refused(response):
                is_transient = response.get("status") not in ACCESS_ERROR_STATUSES
                raise EngineError(f"a search failed: {format_error(response)}", is_transient=is_transient)
        return responses


def format_error(response: Json) -> str:
    """Return the `error` object of a refused response as truncated JSON."""
    return msgspec.json.encode(response.get("error", PARTIAL_FAILURE_REASON)).decode()[:_MAX_ERROR_LENGTH]
