"""Parse one HTTP/1.1 response, as RFC 9110 and RFC 9112 specify."""

import gzip
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import httptools

# Limits the bytes before the body, including 1xx responses.
MAX_HEAD_BYTES = 1 << 20
GZIP_MAGIC = b"\x1f\x8b"
COMPRESSION_CODINGS = frozenset({"gzip", "x-gzip", "deflate"})


@dataclass(frozen=True, slots=True)
class HttpResponse:
    status: int
    # Header names are lowercase. Repeated headers are joined with commas.
    headers: dict[str, str]
    body: bytes
    # The `set-cookie` values, which cannot be joined.
    cookies: tuple[str, ...] = ()


class ResponseReader:
    """Assembles one response from the `on_*` callbacks of the httptools parser."""

    def __init__(self, *, has_body: bool) -> None:
        # Whether the connection may be reused. Any data after the response makes this false.
        self.keep_alive = False
        self.received_bytes = 0
        self._has_body, self._status, self._is_complete = has_body, 0, False
        self._headers: dict[str, str] = {}
        self._cookies: list[str] = []
        self._chunks: list[bytes] = []

    def read_response(self, receive: Callable[[], bytes]) -> HttpResponse:
        """Call `receive` until the response is complete. Raises `OSError` if it is invalid or truncated."""
        self._parser = httptools.HttpResponseParser(self)
        try:
            while not self._is_complete and (data := receive()):
                self.received_bytes += len(data)
                self._parser.feed_data(data)
                if not self._status and self.received_bytes > MAX_HEAD_BYTES:
                    raise OSError(f"the response headers exceed {MAX_HEAD_BYTES} bytes")
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self.keep_alive = False
            if not self._is_complete:
                raise OSError("the response is not valid HTTP") from error
        finally:
            del self._parser  # The reference cycle would retain the body until the next garbage collection.
        transfer_codings = split_header_list(self._headers.get("transfer-encoding", ""))
        has_framing = "content-length" in self._headers or transfer_codings[-1:] == ["chunked"]
        if not self._is_complete and (has_framing or not self._status):
            raise ConnectionResetError("the node closed the connection before the response was complete")
        return HttpResponse(
            self._status, self._headers, self._decode_body(transfer_codings), (*self._cookies,)
        )

    def _decode_body(self, transfer_codings: list[str]) -> bytes:
        """Decompress the body if necessary: a gateway may ignore `accept-encoding: identity`."""
        if not (body := b"".join(self._chunks)):
            return body
        codings = transfer_codings[:-1] if transfer_codings[-1:] == ["chunked"] else transfer_codings
        if not COMPRESSION_CODINGS.issuperset(codings):
            raise OSError("the response has an unsupported transfer-encoding")
        if content_encoding := self._headers.get("content-encoding"):
            content_codings = split_header_list(content_encoding)
            if COMPRESSION_CODINGS.issuperset(content_codings):
                codings = content_codings + codings
                del self._headers["content-encoding"]
        for coding in reversed(codings):
            body = _decompress_body(body, coding)
        return body

    def on_message_begin(self) -> None:
        if self._is_complete:
            raise httptools.HttpParserError("data follows the response")

    def on_header(self, raw_name: bytes, raw_value: bytes) -> None:
        if self._status:  # A trailer must not be merged into the headers.
            return
        name, value = raw_name.decode("latin-1").lower(), raw_value.decode("latin-1").strip(" \t")
        if name == "set-cookie":
            self._cookies.append(value)
        else:
            self._headers[name] = f"{self._headers[name]}, {value}" if name in self._headers else value

    def on_headers_complete(self) -> None:
        if not 100 <= (status := self._parser.get_status_code()) < 600:
            raise httptools.HttpParserError("the status is out of range")
        if status < 200:  # The final response follows a 1xx response.
            self._headers.clear()
            self._cookies.clear()
            return
        self._status, self.keep_alive = status, self._parser.should_keep_alive()
        self._is_complete = not self._has_body

    def on_body(self, chunk: bytes) -> None:
        if self._is_complete or not self._status:
            raise httptools.HttpParserError("the response must not have a body")
        self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        self._is_complete = self._status > 0


def split_header_list(value: str) -> list[str]:
    """Return the lowercase tokens of a comma-separated header, except the no-op coding `identity`."""
    tokens = value.lower().replace(",", " ").split()
    return [token for token in tokens if token != "identity"]


def _decompress_body(body: bytes, coding: str) -> bytes:
    try:
        if body.startswith(GZIP_MAGIC):
            return gzip.decompress(body)  # Unlike zlib, this reads all members.
        # Some servers send `deflate` without the zlib header, which is a multiple of 31 for method 8.
        has_zlib_header = body[:1] != b"" and body[0] & 15 == 8 and int.from_bytes(body[:2]) % 31 == 0
        is_raw = coding == "deflate" and not has_zlib_header
        return zlib.decompress(body, -zlib.MAX_WBITS if is_raw else zlib.MAX_WBITS)
    except (zlib.error, EOFError) as error:
        raise OSError(f"cannot decompress the response body: {error}") from error
