"""Parse and replace the JSON bodies of requests and responses. Other formats pass through unmodified."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from expander import codec
from expander.engine.connection import HttpResponse
from expander.proxy.request import ProxyRequest
from expander.proxy.settings import MAX_SEARCH_BYTES, MEGABYTE

NOT_JSON_REASON = "the search or its response is not plain JSON"
TOO_LARGE_REASON = f"the body is over {MAX_SEARCH_BYTES // MEGABYTE} MB"
_NON_JSON_FORMATS = ("yaml", "cbor", "smile")


def move_source_to_body(request: ProxyRequest) -> ProxyRequest:
    """Move a JSON `source` parameter into the body, because a rewritten search would not fit in the URL."""
    if request.body or "source" not in request.query:
        return request
    params = request.params
    source, media_type = params.pop("source", ""), params.pop("source_content_type", "")
    if not (source and _is_json_media_type(media_type)):
        return request
    return request.replace_params(params).replace_body(source.encode())


def get_skip_reason(request: ProxyRequest, params: Mapping[str, str]) -> str:
    """Return why the proxy must not parse the body of `request`, or "" if it may."""
    if len(request.body) > MAX_SEARCH_BYTES or request.is_compressed:
        return TOO_LARGE_REASON
    # The engine's strict content-type check is its CSRF protection, so the proxy must be as strict.
    if request.body and (
        "content-encoding" in request.headers
        or not _is_json_media_type(request.headers.get("content-type", ""))
    ):
        return NOT_JSON_REASON
    return NOT_JSON_REASON if "source" in params else ""


def accepts_json(request: ProxyRequest, params: Mapping[str, str]) -> bool:
    requested_format = (params.get("format") or request.headers.get("accept", "")).lower()
    return not any(name in requested_format for name in _NON_JSON_FORMATS)


def parse_json_object(content: bytes) -> dict[str, Any] | None:
    """Return the parsed object, `{}` if `content` is blank, or None if it is not a JSON object."""
    try:
        parsed = codec.loads(content, exact=True) if content.strip() else {}
    except ValueError:
        return None
    return parsed if isinstance(parsed, dict) else None


def replace_json_body(response: HttpResponse, content: object, params: Mapping[str, str]) -> HttpResponse:
    """Return `response` with `content` as its body, indented if `params` has `pretty`."""
    return replace(response, body=codec.dumps(content, pretty=params.get("pretty", "false") != "false"))


def append_json_members(
    response: HttpResponse, members: dict[str, Any], params: Mapping[str, str]
) -> HttpResponse:
    """Add top-level `members` without parsing the body, if that is a non-empty JSON object."""
    end = response.body.rfind(b"}")
    is_object = response.body.startswith(b"{") and 0 < response.body.find(b'"') < end
    if not (members and is_object and _is_json_media_type(response.headers.get("content-type") or "")):
        return response
    end -= response.body[end - 1] == ord("\n")
    suffix = replace_json_body(response, members, params).body[1:]
    return replace(response, body=b",".join((memoryview(response.body)[:end], suffix)))


def _is_json_media_type(media_type: str) -> bool:
    name = media_type.partition(";")[0].strip().lower()
    return name.startswith("application/") and name.endswith("json")
