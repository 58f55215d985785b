"""Request and response headers: CORS, Elasticsearch media types and compression."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from flask import Blueprint, Request, Response
from flask_cors import CORS
from isal import igzip
from werkzeug.http import is_hop_by_hop_header

from expander.engine.response import HttpResponse, split_header_list
from expander.proxy.request import ProxyRequest
from expander.proxy.settings import Settings

# The body's length may have changed, and the WSGI server sets `date` and `server`.
_DROPPED_HEADERS = frozenset({"content-length", "date", "server"})
_ELASTIC_MEDIA_TYPE = re.compile(r"vnd\.elasticsearch\+([\w-]+)(?:\s*;\s*compatible-with=\d+)?", re.I)
# A smaller body fits in one packet without compression.
_MIN_COMPRESSION_BYTES = 1024
_PREFLIGHT_MAX_AGE_SECONDS = 600


class _PassthroughResponse(Response):
    """A response to which Flask adds no default headers."""

    default_mimetype = None
    automatically_set_content_length = False


def rewrite_request_headers(request: ProxyRequest, settings: Settings) -> ProxyRequest:
    """Apply `settings.cors` and `settings.elastic_clients` to the headers that the engine receives."""
    if not (settings.cors or settings.elastic_clients):
        return request
    headers = dict(request.headers)
    if settings.cors:  # The proxy handles CORS, so the engine's allowed origins must not apply.
        headers.pop("origin", None)
    if settings.elastic_clients:
        for name in headers.keys() & {"accept", "content-type"}:
            headers[name] = _ELASTIC_MEDIA_TYPE.sub(r"\1", headers[name])
    return replace(request, headers=headers)


def configure_cors(blueprint: Blueprint, origins: Sequence[str]) -> None:
    """Allow requests from `origins`. Credentials are allowed for explicit origins, but not for `*`."""
    add_cors = partial(
        CORS,
        blueprint,
        expose_headers=["x-elastic-product", "warning"],
        max_age=_PREFLIGHT_MAX_AGE_SECONDS,
        always_send=False,
    )
    if "*" in origins:
        add_cors(send_wildcard=True)
    # Flask runs the last registered hook first, and the wildcard hook does not overwrite its headers.
    if origin_patterns := [re.compile(f"{re.escape(origin)}$") for origin in origins if origin != "*"]:
        add_cors(origins=origin_patterns, supports_credentials=True)


def build_flask_response(response: HttpResponse, flask_request: Request, settings: Settings) -> Response:
    """Convert `response`, removing hop-by-hop headers and compressing the body if the client accepts gzip."""
    hop_headers = split_header_list(response.headers.get("connection", ""))
    headers = {
        name: value
        for key, value in response.headers.items()
        if (name := key.lower()) not in _DROPPED_HEADERS
        and name not in hop_headers
        and not is_hop_by_hop_header(name)
    }
    vary_values = [headers["vary"]] if "vary" in headers else []
    if settings.elastic_clients:
        headers["x-elastic-product"] = "Elasticsearch"
    if settings.cors:
        vary_values.append("Origin")
        headers = {name: value for name, value in headers.items() if not name.startswith("access-control-")}
    body = response.body
    is_compressible = len(body) >= _MIN_COMPRESSION_BYTES and "content-encoding" not in headers
    if is_compressible and _accepts_gzip(flask_request):
        body, headers["content-encoding"] = igzip.compress(body, compresslevel=1, mtime=0), "gzip"
        vary_values.append("Accept-Encoding")
    if vary_values:
        headers["vary"] = ", ".join(vary_values)
    head_length = response.headers.get("content-length") if flask_request.method == "HEAD" else None
    headers["content-length"] = head_length or str(len(body))
    cookie_headers = [("set-cookie", cookie) for cookie in response.cookies]
    return _PassthroughResponse([body], response.status, [*headers.items(), *cookie_headers])


def _accepts_gzip(flask_request: Request) -> bool:
    accept_encoding = flask_request.environ.get("HTTP_ACCEPT_ENCODING", "")
    return "gzip" in accept_encoding and (
        ";" not in accept_encoding or flask_request.accept_encodings["gzip"] > 0
    )
