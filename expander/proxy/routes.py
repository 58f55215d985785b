"""The route allowlist. Requests are matched on exactly the path that is forwarded to the engine."""

from enum import Enum, auto
from typing import NamedTuple
from urllib.parse import unquote

from expander.cache import memoize
from expander.proxy.errors import create_bad_request_error, create_forbidden_error


class RouteType(Enum):
    SEARCH = auto()
    MSEARCH = auto()
    COUNT = auto()
    TEMPLATE = auto()
    MULTI_TEMPLATE = auto()
    SCROLL = auto()
    # Closes the search contexts of scrolls or of points in time.
    CLEAR_SCROLL = auto()
    READ = auto()
    # Any route outside the allowlist. Requires --allow-writes.
    OTHER = auto()
    ADMIN = auto()


class Route(NamedTuple):
    type: RouteType
    # The percent-decoded index expression, or "" if the path has none.
    target: str = ""


# `{index}` matches an index expression, `{index?}` an optional index expression, and `*` any one segment.
FRONT_END_ROUTES = (
    ("GET POST", "{index?}/_search", RouteType.SEARCH),
    ("GET POST", "{index?}/_msearch", RouteType.MSEARCH),
    ("GET POST", "{index?}/_count", RouteType.COUNT),
    ("GET POST", "{index}/_explain/*", RouteType.READ),
    ("GET POST", "{index?}/_validate/query", RouteType.READ),
    ("GET POST", "_search/scroll", RouteType.SCROLL),
    ("GET POST", "_search/scroll/*", RouteType.SCROLL),
    ("DELETE", "_search/scroll", RouteType.CLEAR_SCROLL),
    ("DELETE", "_search/scroll/*", RouteType.CLEAR_SCROLL),
    ("POST", "{index}/_pit", RouteType.READ),
    ("DELETE", "_pit", RouteType.CLEAR_SCROLL),
    ("POST", "{index}/_search/point_in_time", RouteType.READ),
    ("DELETE", "_search/point_in_time", RouteType.CLEAR_SCROLL),
    ("GET POST", "{index?}/_search/template", RouteType.TEMPLATE),
    ("GET POST", "{index?}/_msearch/template", RouteType.MULTI_TEMPLATE),
    ("POST", "{index?}/_async_search", RouteType.READ),
    ("GET DELETE", "_async_search/*", RouteType.READ),
    ("GET", "_async_search/status/*", RouteType.READ),
    ("POST", "_plugins/_asynchronous_search", RouteType.READ),
    ("GET DELETE", "_plugins/_asynchronous_search/*", RouteType.READ),
    ("POST", "_query", RouteType.READ),
    ("POST", "_query/async", RouteType.READ),
    ("GET DELETE", "_query/async/*", RouteType.READ),
    ("POST", "_query/async/*/stop", RouteType.READ),
    ("GET POST", "_application/search_application/*/_search", RouteType.READ),
    ("GET HEAD", "{index}/_doc/*", RouteType.READ),
    ("GET HEAD", "{index}/_source/*", RouteType.READ),
    ("GET POST", "{index?}/_mget", RouteType.READ),
    ("GET POST", "{index?}/_field_caps", RouteType.READ),
    ("GET POST", "{index}/_terms_enum", RouteType.READ),
    ("GET", "{index?}/_mapping", RouteType.READ),
    ("GET", "{index?}/_mapping/field/*", RouteType.READ),
    ("HEAD", "{index}", RouteType.READ),
    ("GET HEAD", "", RouteType.READ),
)
# These `_nodes` endpoints are not used to discover the HTTP addresses of nodes.
_NON_SNIFFING_ENDPOINTS = frozenset({"plugins", "stats", "usage", "hot_threads", "reload_secure_settings"})


@memoize
def resolve_route(method: str, path: str, allow_writes: bool) -> Route:
    """Return the route of the percent-encoded `path`. Raises `ProxyError` if the request is not allowed."""
    segments = split_path(path)
    if segments[:1] == ["_expander"]:
        return Route(RouteType.ADMIN)
    # The engine matches route names against undecoded segments, so the proxy does too.
    if segments[:1] == ["_nodes"] and not _NON_SNIFFING_ENDPOINTS.intersection(segments[1:3]):
        raise create_forbidden_error("node sniffing would bypass the proxy: disable sniffing in the client")
    has_index = bool(segments) and _is_index_expression(unquote(segments[0]))
    target, route_segments = (unquote(segments[0]), segments[1:]) if has_index else ("", segments)
    for methods, template, route_type in FRONT_END_ROUTES:
        if _matches_template(template, has_index, route_segments):
            if method in methods.split():
                return Route(route_type, target)
            if method == "OPTIONS":
                return Route(RouteType.READ)
    if allow_writes:
        return Route(RouteType.OTHER)
    raise create_forbidden_error(
        f"this {method} route is not a search route: start the proxy with --allow-writes to allow it"
    )


def split_path(path: str) -> list[str]:
    segments = path.removesuffix("/").split("/")[1:]
    # A gateway between the proxy and the engine could normalize such a path into a different route.
    if not all(segments) or {".", ".."}.intersection(unquote(path).split("/")):
        raise create_bad_request_error("the path has an empty, `.` or `..` segment")
    return segments


def _is_index_expression(segment: str) -> bool:
    # Other names with a leading underscore are APIs: `POST /_scripts/_search` would store a script.
    return segment == "_all" or not segment.startswith("_")


def _matches_template(template: str, has_index: bool, route_segments: list[str]) -> bool:
    """`route_segments` are the path segments without the leading index expression."""
    parts = template.split("/") if template else []
    index_placeholder = parts.pop(0) if template.startswith("{") else ""
    if index_placeholder != "{index?}" and has_index != bool(index_placeholder):
        return False
    return len(parts) == len(route_segments) and all(
        part in ("*", segment) for part, segment in zip(parts, route_segments, strict=True)
    )
