"""The `/_expander/` routes: liveness, health, metrics and model inspection."""

import hmac
from collections.abc import Callable, Mapping
from urllib.parse import unquote

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from expander.engine.client import Engine
from expander.engine.connection import HttpResponse
from expander.errors import ExpanderError, UnknownWordError
from expander.expand.planner import Planner
from expander.expand.query import parse_pov
from expander.proxy.errors import (
    ProxyError,
    create_bad_request_error,
    create_forbidden_error,
    create_json_response,
    create_not_found_error,
)
from expander.proxy.health import check_health
from expander.proxy.index_resolver import NO_MODEL_REASON, is_public
from expander.proxy.metrics import Metrics
from expander.proxy.registry import ModelRegistry
from expander.proxy.request import ProxyRequest
from expander.proxy.routes import split_path
from expander.proxy.settings import Settings
from expander.similarity.explanation import explain_similarity
from expander.similarity.measures import DEFAULT_MEASURE, MAX_TOP, find_similar_words

_DEFAULT_TOP = "10"
# Checked before `int()`, which raises for a very long string.
_MAX_TOP_DIGITS = 9

type Params = Mapping[str, str]


def serve_admin_request(
    request: ProxyRequest, engine: Engine, registry: ModelRegistry, metrics: Metrics, settings: Settings
) -> HttpResponse:
    if request.method not in ("GET", "HEAD"):
        reason = f"method {request.method} is not allowed for /_expander/ routes: use GET"
        raise ProxyError(405, "illegal_argument_exception", reason)
    match split_path(request.path)[1:]:
        case ["live"]:  # Does not check the engine, because restarting the proxy would not fix an outage.
            return create_json_response({"status": "ok"})
        case ["health"]:
            return check_health(engine, registry, metrics, is_operator=_is_operator(request, settings))
        case ["metrics"]:
            public_indices = [model.index for model in registry.list_models() if model.public]
            content = metrics.render_exposition(None if _is_operator(request, settings) else public_indices)
            return HttpResponse(200, {"content-type": CONTENT_TYPE_PLAIN_0_0_4}, content)
        case [index, endpoint] if endpoint in _INDEX_HANDLERS:
            planner = _get_public_planner(unquote(index), registry, settings)
            try:
                return create_json_response(_INDEX_HANDLERS[endpoint](planner, request.params))
            except UnknownWordError as error:
                raise create_not_found_error(str(error)) from None
            except ExpanderError as error:
                raise create_bad_request_error(str(error)) from None
    raise create_not_found_error(
        f"unknown /_expander/ route: expected live, health, metrics or {{index}}/{'|'.join(_INDEX_HANDLERS)}"
    )


def _is_operator(request: ProxyRequest, settings: Settings) -> bool:
    """Return whether `request` has the operator token.

    A wrong bearer token raises a 403 error, because a scraper would otherwise silently miss most series.
    """
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if not settings.operator_token or scheme.lower() != "bearer":
        return False
    if not hmac.compare_digest(token.strip().encode(), settings.operator_token.encode()):
        raise create_forbidden_error("the bearer token does not match the operator token")
    return True


def _get_public_planner(index: str, registry: ModelRegistry, settings: Settings) -> Planner:
    """Return the planner for `index`, which must be public: the engine does not authenticate these routes.

    The 403 error is the same for a private and a nonexistent index, so it does not reveal which exist.
    """
    model = registry.find_model(index)
    is_single_name = index != "_all" and not {"*", ","}.intersection(index)
    if model and model.public and (is_single_name or model.index == index):
        if model.planner:
            return model.planner
        raise create_not_found_error(NO_MODEL_REASON)
    if model is None and is_single_name and is_public(index, (), settings.public):
        raise create_not_found_error(NO_MODEL_REASON)
    raise create_forbidden_error(
        "this route exposes terms from all documents, so it requires an index listed in --public"
    )


def _get_required_param(params: Params, name: str) -> str:
    if value := params.get(name, "").strip():
        return value
    raise create_bad_request_error(f"the parameter `{name}` is required")


def _handle_expand(planner: Planner, params: Params) -> object:
    text, pov = _get_required_param(params, "q"), parse_pov(params.get("pov", ""))
    return planner.describe(text, pov, params.get("lang", ""))


def _handle_similar(planner: Planner, params: Params) -> object:
    top = params.get("top") or _DEFAULT_TOP
    if not (top.isdecimal() and len(top) <= _MAX_TOP_DIGITS and 1 <= int(top) <= MAX_TOP):
        raise create_bad_request_error(f"`top` must be an integer from 1 to {MAX_TOP}")
    term, other_term = _get_required_param(params, "term"), params.get("other") or None
    pov, measure = parse_pov(params.get("pov", "")), params.get("measure") or DEFAULT_MEASURE
    return find_similar_words(planner.model, term, other_term, pov, measure, int(top))


def _handle_explain(planner: Planner, params: Params) -> object:
    terms = [term for term in map(str.strip, _get_required_param(params, "terms").split(",")) if term]
    return explain_similarity(planner.model, terms, parse_pov(params.get("pov", "")))


_INDEX_HANDLERS: dict[str, Callable[[Planner, Params], object]] = {
    "expand": _handle_expand,
    "similar": _handle_similar,
    "explain": _handle_explain,
}
