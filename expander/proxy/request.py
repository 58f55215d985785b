"""Read a client's request from WSGI, and forward it to the engine."""

import io
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self
from urllib.parse import parse_qsl, quote, unquote_plus, urlencode

from flask import Request
from isal import igzip, isal_zlib
from isal.igzip_lib import IsalError
from werkzeug.exceptions import RequestEntityTooLarge
from werkzeug.http import is_hop_by_hop_header

from expander.engine.client import Engine
from expander.engine.connection import URL_SAFE_CHARACTERS
from expander.engine.response import COMPRESSION_CODINGS, GZIP_MAGIC, HttpResponse
from expander.proxy.admission import UNCOUNTED_BODY_BYTES, Reservation
from expander.proxy.errors import ProxyError, create_bad_request_error
from expander.proxy.settings import MAX_SEARCH_BYTES, MEGABYTE

# Headers of the engine's security plugin. WSGI does not distinguish their underscores from hyphens.
UNDERSCORED_HEADERS = ("OPENDISTRO_SECURITY_IMPERSONATE_AS", "SECURITY_TENANT")
_DROPPED_HEADERS = frozenset({"host", "content-length", "accept-encoding", "expect", "proxy-connection"})


@dataclass(frozen=True, slots=True)
class ProxyRequest:
    method: str
    # The path and the query string keep the client's percent-encoding.
    path: str
    query: str
    # Header names are lowercase.
    headers: dict[str, str]
    body: bytes

    @property
    def target(self) -> str:
        return f"{self.path}?{self.query}" if self.query else self.path

    @property
    def is_compressed(self) -> bool:
        return bool(self.body) and self.headers.get("content-encoding", "").lower() in COMPRESSION_CODINGS

    @property
    def params(self) -> dict[str, str]:
        return dict(parse_qsl(self._normalized_query, keep_blank_values=True)) if self.query else {}

    @property
    def _normalized_query(self) -> str:
        """The query string with `;` replaced by `&`.

        The engine accepts both separators. If the proxy did not, `?size=1;explain` would expose the rewrite.
        """
        return self.query.replace(";", "&")

    def replace_params(self, params: Mapping[str, str]) -> Self:
        """Return a copy with `params` as its query string. Unchanged parameters keep their encoding."""
        old_params = self.params
        if params == old_params:
            return self
        changed_params = {name: value for name, value in params.items() if old_params.get(name) != value}
        unchanged_names = params.keys() - changed_params.keys()
        pairs = [
            pair
            for pair in self._normalized_query.split("&")
            if unquote_plus(pair.partition("=")[0]) in unchanged_names
        ]
        if changed_params:
            pairs.append(urlencode(changed_params, quote_via=quote))
        return replace(self, query="&".join(pairs))

    def replace_body(self, body: bytes) -> Self:
        """Return a copy with `body`. A request that had no body becomes a POST with a JSON content type."""
        if self.body:
            return replace(self, body=body)
        # Elasticsearch requires `compatible-with` in both `accept` and `content-type`, or in neither.
        accept_type = self.headers.get("accept", "").partition(",")[0]
        content_type = accept_type if "compatible-with" in accept_type else "application/json"
        headers = {**self.headers, "content-type": content_type}
        # Some gateways reject a GET with a body.
        return replace(self, method="POST", body=body, headers=headers)


def get_raw_target(flask_request: Request, prefix: str) -> tuple[str, str]:
    """Return the percent-encoded path below `prefix`, and the query string.

    Flask's `request.path` is already decoded, so it does not distinguish `%2F` from `/`.
    """
    environ = flask_request.environ
    raw_uri = environ.get("RAW_URI") or environ.get("REQUEST_URI") or ""
    if not raw_uri.startswith("/"):
        raise create_bad_request_error(
            "the request target must be an absolute path, provided by the WSGI server in RAW_URI"
        )
    # Encode as the engine client does, so that the authorized path is identical to the forwarded path.
    path = quote(raw_uri.partition("?")[0], URL_SAFE_CHARACTERS, "latin-1")
    query = quote(flask_request.query_string, URL_SAFE_CHARACTERS)
    # A gateway that mounts the app may or may not have stripped its own prefix from the raw path.
    if (script_root := flask_request.script_root) and path.startswith(script_root + "/"):
        prefix = script_root + prefix
    if prefix:
        path = "/" + "/".join(path.split("/")[prefix.count("/") + 1 :])
    return path, query


def read_request(
    flask_request: Request, path: str, query: str, max_body: int, reservation: Reservation
) -> ProxyRequest:
    """Read the headers and the body. Raises a 413 error above `max_body` bytes, compressed or decompressed.

    A body that decompresses to more than `MAX_SEARCH_BYTES` stays compressed, so that a small request cannot
    consume much memory.
    """
    headers = _extract_end_to_end_headers(flask_request.environ)
    flask_request.max_content_length = max_body + 1
    chunks, body_bytes = [], 0
    try:
        while chunk := flask_request.stream.read(UNCOUNTED_BODY_BYTES):
            if (body_bytes := body_bytes + len(chunk)) > max_body:
                raise RequestEntityTooLarge
            reservation.reserve_body_bytes(body_bytes)
            chunks.append(chunk)
    except RequestEntityTooLarge:
        raise _create_too_large_error(max_body) from None
    if body_bytes < (
        flask_request.content_length or 0
    ):  # gunicorn reports a disconnect as the end of the body.
        raise create_bad_request_error("the request body is incomplete")
    request = ProxyRequest(flask_request.method, path, query, headers, b"".join(chunks))
    if request.is_compressed:
        decompressed_bytes = sum(map(len, _decompress_chunks(request.body, max_body)))
        if decompressed_bytes <= MAX_SEARCH_BYTES:
            reservation.reserve_body_bytes(decompressed_bytes)
            del headers["content-encoding"]
            return replace(request, body=b"".join(_decompress_chunks(request.body, max_body)))
    return request


def _extract_end_to_end_headers(environ: Mapping[str, str]) -> dict[str, str]:
    hop_headers = environ.get("HTTP_CONNECTION", "").lower().replace(" ", "").split(",")
    headers = {}
    for key in environ:
        if key.startswith("HTTP_"):
            wsgi_name = key.removeprefix("HTTP_")
            name = wsgi_name.lower()
            if wsgi_name not in UNDERSCORED_HEADERS:
                name = name.replace("_", "-")
            if name not in _DROPPED_HEADERS and name not in hop_headers and not is_hop_by_hop_header(name):
                headers[name] = environ[key]
    if content_type := environ.get("CONTENT_TYPE"):
        headers["content-type"] = content_type
    return headers


def _decompress_chunks(body: bytes, max_bytes: int) -> Iterator[bytes]:
    """Yield `body` decompressed, in chunks of at most 1 MB. Raises a 413 error above `max_bytes` in total."""
    total_bytes = 0
    try:
        for chunk in _decompress_gzip(body) if body.startswith(GZIP_MAGIC) else _decompress_zlib(body):
            if (total_bytes := total_bytes + len(chunk)) > max_bytes:
                raise _create_too_large_error(max_bytes)
            yield chunk
    except (IsalError, EOFError, OSError) as error:  # type: ignore[misc]  # The stub declares an instance.
        raise create_bad_request_error(f"the body does not match its Content-Encoding: {error}") from None


def _decompress_gzip(body: bytes) -> Iterator[bytes]:
    """Unlike a zlib decompressor, this reads all members."""
    with igzip.IGzipFile(fileobj=io.BytesIO(body)) as file:  # type: ignore[no-untyped-call]
        while chunk := file.read(UNCOUNTED_BODY_BYTES):
            yield chunk


def _decompress_zlib(body: bytes) -> Iterator[bytes]:
    decompressor = isal_zlib.decompressobj()
    while not decompressor.eof:
        chunk = decompressor.decompress(body, MEGABYTE)
        if decompressor.unused_data or not (chunk or decompressor.eof):
            raise EOFError("it is truncated or has trailing data")
        body = decompressor.unconsumed_tail
        yield chunk


def _create_too_large_error(max_body: int) -> ProxyError:
    return ProxyError(413, "content_too_long_exception", f"the body exceeds the limit of {max_body:,} bytes")


class EngineSession:
    """Sends the engine requests for one client request, and records their count, duration and responses."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        # The monotonic time at which all round trips together time out. The first one sets it by default.
        self._deadline: float | None = None
        self.round_trips = 0
        self.engine_seconds = 0.0
        self.responses: list[HttpResponse] = []

    def set_timeout(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds

    def send(self, request: ProxyRequest, *, idempotent: bool = True) -> HttpResponse:
        self._deadline = self._deadline or time.monotonic() + self._engine.timeout
        self.round_trips += 1
        start_time = time.perf_counter()
        try:
            response = self._engine.forward(
                request.method,
                request.target,
                request.headers,
                request.body,
                idempotent=idempotent,
                timeout=self._deadline - time.monotonic(),
            )
        finally:
            self.engine_seconds += time.perf_counter() - start_time
        self.responses.append(response)
        return response
