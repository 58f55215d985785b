"""The proxy as a Flask app, or as a blueprint for an existing app."""

import logging
import time

import flask
from flask import Blueprint, Flask, Request, Response
from flask.blueprints import BlueprintSetupState
from werkzeug.exceptions import HTTPException
from werkzeug.routing import BaseConverter

from expander.engine.client import Engine, EngineError, EngineTimeoutError
from expander.engine.connection import HttpResponse
from expander.proxy import headers
from expander.proxy.admin import serve_admin_request
from expander.proxy.admission import AdmissionController, Reservation
from expander.proxy.errors import ProxyError, create_bad_request_error
from expander.proxy.health import has_transient_failure
from expander.proxy.logs import describe_exception, log_event
from expander.proxy.metrics import Metrics
from expander.proxy.registry import ModelRegistry
from expander.proxy.request import EngineSession, ProxyRequest, get_raw_target, read_request
from expander.proxy.routes import Route, RouteType, resolve_route
from expander.proxy.scroll import reject_clear_all_scrolls, serve_scroll_page
from expander.proxy.search import SearchHandler, strip_expander_options
from expander.proxy.settings import WRITE_TIMEOUT_SECONDS, Settings
from expander.proxy.shadow import ShadowComparator
from expander.proxy.templates import render_template_request

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_SEARCH_ROUTE_LABELS = {
    route_type.name.lower()
    for route_type in (
        RouteType.SEARCH,
        RouteType.MSEARCH,
        RouteType.COUNT,
        RouteType.TEMPLATE,
        RouteType.MULTI_TEMPLATE,
    )
}


class Proxy:
    """The request handler and its per-process state. An app stores it in `extensions["expander"]`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.engine = Engine(settings.url, timeout=settings.timeout)
        self._admission_controller = AdmissionController(settings)
        self.registry = ModelRegistry(settings)
        self.metrics = Metrics(self.registry)
        self._search_handler = SearchHandler(
            self.registry, self.metrics, ShadowComparator(self.engine, self.metrics)
        )

    def close(self) -> None:
        self._search_handler.shadow.close()
        self.registry.close()
        self.engine.close()

    def handle_request(self, flask_request: Request, prefix: str) -> Response:
        """Serve `flask_request`. `prefix` is the URL prefix at which the proxy is mounted."""
        start_time = time.perf_counter()
        self.registry.start_watching()
        session, route_label = EngineSession(self.engine), "refused"
        try:
            path, query = get_raw_target(flask_request, prefix)
            if self.settings.cors and flask_request.method == "OPTIONS":
                route_label, response = "preflight", HttpResponse(204, {}, b"")
            else:
                route = resolve_route(flask_request.method, path, self.settings.allow_writes)
                with Reservation(self._admission_controller) as reservation:
                    request = read_request(flask_request, path, query, self.settings.max_body, reservation)
                    route_label = route.type.name.lower()
                    request = headers.rewrite_request_headers(request, self.settings)
                    timeout = self.settings.timeout
                    session.set_timeout(WRITE_TIMEOUT_SECONDS if route.type is RouteType.OTHER else timeout)
                    if route.type is not RouteType.ADMIN:  # Probes must not queue behind searches.
                        reservation.acquire_slot(timeout)
                    response = self._serve_route(request, route, session)
        except Exception as error:
            response = _to_proxy_error(error).to_response()
        flask_response = headers.build_flask_response(response, flask_request, self.settings)
        elapsed_seconds = time.perf_counter() - start_time
        self._record_request(flask_request.method, route_label, response.status, session, elapsed_seconds)
        return flask_response

    def _serve_route(self, request: ProxyRequest, route: Route, session: EngineSession) -> HttpResponse:
        match route.type:
            case RouteType.SEARCH | RouteType.COUNT | RouteType.MSEARCH:
                return self._search_handler.serve(request, route, session)
            case RouteType.TEMPLATE | RouteType.MULTI_TEMPLATE:
                if rendered := render_template_request(request, route, session, self.registry):
                    return self._search_handler.serve(*rendered, session)
            case RouteType.SCROLL:
                return serve_scroll_page(request, session, self.registry)
            case RouteType.ADMIN:
                return serve_admin_request(request, self.engine, self.registry, self.metrics, self.settings)
            case RouteType.OTHER:
                # The body may be a document, so an `expander` key in it is not a proxy option.
                request = strip_expander_options(request, in_body=False)
                return session.send(request, idempotent=False)
            case RouteType.CLEAR_SCROLL if not self.settings.allow_writes:
                reject_clear_all_scrolls(request)
        return session.send(strip_expander_options(request))

    def _record_request(
        self, method: str, route_label: str, status: int, session: EngineSession, elapsed_seconds: float
    ) -> None:
        """Update the metrics and write the access log."""
        proxy_seconds = elapsed_seconds - session.engine_seconds
        self.metrics.requests.labels(route_label, f"{status // 100}xx").inc()
        if session.round_trips:
            self.metrics.proxy_seconds.labels(route_label).observe(proxy_seconds)
            self.metrics.engine_seconds.labels(route_label).observe(session.engine_seconds)
            if route_label in _SEARCH_ROUTE_LABELS and has_transient_failure(status, session.responses):
                self.metrics.last_transient_failure.set_to_current_time()
        if self.settings.access_log:
            log_event(
                "request",
                method=method,
                route=route_label,
                status=status,
                trips=session.round_trips,
                proxy_ms=round(proxy_seconds * 1000, 2),
                engine_ms=round(session.engine_seconds * 1000, 2),
            )


def _to_proxy_error(error: Exception) -> ProxyError:
    """Convert `error` for the client. Details such as the engine's address go only to the log."""
    if isinstance(error, ProxyError):
        return error
    if isinstance(error, HTTPException):
        return create_bad_request_error("the request body is incomplete")
    if isinstance(error, EngineError):
        log_event("engine failed", logging.ERROR, reason=str(error))
        if isinstance(error, EngineTimeoutError):
            return ProxyError(504, "engine_timeout_exception", "the request to the engine timed out")
        return ProxyError(502, "engine_unreachable_exception", "the proxy cannot reach the engine")
    log_event("internal error", logging.ERROR, **describe_exception(error))
    return ProxyError(500, "proxy_exception", "internal error in the proxy: see its log for the traceback")


class _CatchAllConverter(BaseConverter):
    """Matches any path. Flask's `path` converter rejects a double slash and an id with a line break."""

    regex = "(?s:.*)"
    part_isolating = False
    weight = 300


def create_blueprint(settings: Settings, name: str = "expander") -> Blueprint:
    """Return a blueprint that proxies every path below its `url_prefix`.

    Registering it stores the `Proxy` in `app.extensions[name]`.
    """
    proxy = Proxy(settings)
    blueprint = Blueprint(name, __name__)
    headers.configure_cors(blueprint, settings.cors)
    rule = "/<expander_catch_all:_path>"

    @blueprint.record_once
    def install_extension(state: BlueprintSetupState) -> None:
        state.app.url_map.converters["expander_catch_all"] = _CatchAllConverter
        state.app.extensions[name] = proxy

    @blueprint.route(rule, endpoint="relay", methods=_METHODS, merge_slashes=False)
    def relay_request(_path: str) -> Response:
        request: Request = flask.request._get_current_object()  # type: ignore[attr-defined]
        prefix = request.url_rule.rule.removesuffix(rule) if request.url_rule else ""
        return proxy.handle_request(request, prefix)

    return blueprint


def create_app(settings: Settings) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.register_blueprint(create_blueprint(settings))
    return app
