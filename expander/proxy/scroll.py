"""Requests that continue a scroll or close search contexts. They do not contain the original query."""

import re
from dataclasses import replace
from urllib.parse import unquote

import msgspec

from expander.engine.connection import HttpResponse
from expander.expand.planner import Planner
from expander.proxy import bodies
from expander.proxy.errors import ProxyError, create_forbidden_error
from expander.proxy.registry import ModelRegistry
from expander.proxy.request import EngineSession, ProxyRequest
from expander.proxy.search import parse_request
from expander.rewrite.dsl import Json
from expander.rewrite.named_queries import QUERY_NAME_PREFIX_BYTES
from expander.search.annotation import annotate_page
from expander.search.failures import ACCESS_ERROR_STATUSES
from expander.search.privacy import redact_errors

_ALL_CONTEXTS_PATTERN = re.compile(r"(?<![\w-])_all(?![\w-])")
# The body keys for the IDs of scrolls, of OpenSearch's points in time, and of Elasticsearch's.
_CONTEXT_ID_KEYS = ("scroll_id", "pit_id", "id")


def serve_scroll_page(request: ProxyRequest, session: EngineSession, registry: ModelRegistry) -> HttpResponse:
    """Relay a later page, with its errors redacted and its hits explained."""
    request, search = parse_request(request, "")
    response = session.send(request, idempotent=False)  # A retry would skip a page.
    # `_shards` precedes `hits` in every format.
    has_failures = response.status != 200 or b"failures" in response.body.partition(b"hits")[0]
    if not (has_failures or QUERY_NAME_PREFIX_BYTES in response.body):
        return response
    is_yaml = "yaml" in response.headers.get("content-type", "")
    page = msgspec.yaml.decode(response.body) if is_yaml else bodies.parse_json_object(response.body)
    if not isinstance(page, dict):
        if response.status in ACCESS_ERROR_STATUSES:
            return response
        message = "this scroll page may quote an expanded search: request it as JSON or YAML"
        raise ProxyError(406 if response.status == 200 else response.status, "scroll_exception", message)
    redact_errors(page)
    planner, options = _find_planner(page, registry), search.options
    explain = options.reasons and "filter_path" not in search.params
    annotate_page(
        page, planner.name if planner else None, explain=explain, lang=options.lang, planner=planner
    )
    if is_yaml:
        return replace(response, body=b"---\n" + msgspec.yaml.encode(page))
    return bodies.replace_json_body(response, page, search.params)


def _find_planner(page: Json, registry: ModelRegistry) -> Planner | None:
    """Return the planner for the first index among the hits that has a model."""
    indices = dict.fromkeys(
        [hit["_index"] for hit in page.get("hits", {}).get("hits", ()) if "_index" in hit]
    )
    return next((model.planner for model in map(registry.find_model, indices) if model), None)


def reject_clear_all_scrolls(request: ProxyRequest) -> None:
    """Raise a 403 error for the ID `_all`, which would close the scrolls or points in time of other users."""
    body = bodies.parse_json_object(request.body)
    if body is None or "source" in request.params:
        raise create_forbidden_error("pass the IDs to clear in the URL path or in a JSON body")
    id_sources = [unquote(request.path.removesuffix("/").rpartition("/")[2]), unquote(request.query)]
    for ids in map(body.get, _CONTEXT_ID_KEYS):
        id_sources += map(str, ids if isinstance(ids, list) else [ids])
    if any(map(_ALL_CONTEXTS_PATTERN.search, id_sources)):
        raise create_forbidden_error("clearing all search contexts (`_all`) requires --allow-writes")
