"""Search templates. The engine renders each template, and the result is expanded like any other search."""

from dataclasses import replace

from expander import codec
from expander.proxy import bodies
from expander.proxy.msearch import get_item_target, parse_msearch_lines, serialize_msearch_lines
from expander.proxy.registry import ModelRegistry
from expander.proxy.request import EngineSession, ProxyRequest
from expander.proxy.rollout import ParsedSearch
from expander.proxy.routes import Route, RouteType
from expander.proxy.search import parse_search
from expander.rewrite.dsl import Json
from expander.rewrite.request import RequestOptions

# Per request. Rendering takes one round trip for each template.
MAX_RENDERED_TEMPLATES = 20
_TEMPLATE_KEYS = frozenset({"id", "source", "params"})
# The URL parameters that mean the same on a template route and on a search route. The engine ignores others,
# such as `q` and `size`, for a template, whereas they would override the rendered search.
_SHARED_PARAMS = frozenset(
    {
        "allow_no_indices",
        "expand_wildcards",
        "ignore_throttled",
        "ignore_unavailable",
        "preference",
        "routing",
    }
    | {"scroll", "search_type", "request_cache", "allow_partial_search_results", "ccs_minimize_roundtrips"}
    | {
        "max_concurrent_searches",
        "max_concurrent_shard_requests",
        "batched_reduce_size",
        "pre_filter_shard_size",
    }
    | {"typed_keys", "rest_total_hits_as_int", "filter_path", "format", "pretty", "human", "error_trace"}
    | set(RequestOptions._fields)
)


def render_template_request(
    request: ProxyRequest, route: Route, session: EngineSession, registry: ModelRegistry
) -> tuple[ProxyRequest, Route] | None:
    """Convert a template request to a `_search` or `_msearch`, or return None to forward it unchanged."""
    params = request.params
    if (
        bodies.get_skip_reason(request, params)
        or params.keys() - _SHARED_PARAMS
        or not bodies.accepts_json(request, params)
    ):
        return None
    is_single = route.type is RouteType.TEMPLATE
    items = [(b"{}", request.body)] if is_single else parse_msearch_lines(request.body)
    if len(items) > MAX_RENDERED_TEMPLATES:
        return None
    templates, has_expandable_search = [], False
    for header_line, body_line in items:
        header, template = bodies.parse_json_object(header_line), bodies.parse_json_object(body_line)
        if header is None or template is None:
            return None
        search = parse_search(get_item_target(header, route.target), template, params)
        # Any other key that is set, such as `explain` or `profile`, would be lost in rendering.
        if any(value for key, value in search.body.items() if key not in _TEMPLATE_KEYS):
            return None
        has_expandable_search |= _is_expandable(search, registry)
        templates.append((search.body, template.get("ext", {})))
    if not has_expandable_search:
        return None
    rendered_items = []
    for (header_line, _), (template, extensions) in zip(items, templates, strict=True):
        if (body := _render_template(request, template, session)) is None:
            return None
        if extensions:
            body = {**body, "ext": {**body.get("ext", {}), **extensions}}
        rendered_items.append((header_line, codec.dumps(body)))
    content = rendered_items[0][1] if is_single else serialize_msearch_lines(rendered_items)
    path = request.path.removesuffix("/").removesuffix("/template")
    route_type = RouteType.SEARCH if is_single else RouteType.MSEARCH
    return replace(request, path=path, body=content), Route(route_type, route.target)


def _is_expandable(search: ParsedSearch, registry: ModelRegistry) -> bool:
    loaded_model = registry.find_model(search.target)
    return bool(
        loaded_model
        and loaded_model.rewriter
        and loaded_model.state.mode != "off"
        and search.options.expand is not False
    )


def _render_template(request: ProxyRequest, template: Json, session: EngineSession) -> Json | None:
    """Return the search body that the engine renders from `template`, or None if rendering fails."""
    headers = {
        **request.headers,
        "content-type": request.headers.get("content-type", "").replace("x-ndjson", "json"),
    }
    response = session.send(ProxyRequest("POST", "/_render/template", "", headers, codec.dumps(template)))
    if response.status != 200:
        return None
    body = (bodies.parse_json_object(response.body) or {}).get("template_output")
    return body if isinstance(body, dict) and isinstance(body.get("ext", {}), dict) else None
