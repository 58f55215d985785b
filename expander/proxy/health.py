"""`/_expander/health`, which returns 503 only if the engine is completely unavailable.

Searches still work without a model. And if one failed shard made a load balancer remove every proxy replica,
a partial outage would become a total outage.
"""

import re
import time
from collections.abc import Iterable

from expander.engine.client import TRANSIENT_STATUSES, Engine, EngineError, has_unavailable_shards
from expander.engine.connection import CONNECT_TIMEOUT_SECONDS, HttpResponse
from expander.proxy.bodies import parse_json_object
from expander.proxy.errors import create_json_response
from expander.proxy.index_resolver import NO_MODEL_REASON
from expander.proxy.loading import LoadedModel
from expander.proxy.metrics import Metrics
from expander.proxy.registry import ModelRegistry

# How long the status stays "degraded" after a search has had a transient failure.
DEGRADED_WINDOW_SECONDS = 30
_CLUSTER_HEALTH_TARGET = "/_cluster/health?local=true&filter_path=status"
# A prefilter: a response is parsed only if it matches one of these.
_FAILURE_PATTERNS = (
    re.compile(rb'"_shards" ?: ?\{\s*"total" ?: ?(\d+),\s*"successful" ?: ?(?!\1,)\d'),
    re.compile(rb'"status" ?: ?(?:429|50[234])'),
)


def check_health(
    engine: Engine, registry: ModelRegistry, metrics: Metrics, *, is_operator: bool
) -> HttpResponse:
    """Return the health report. It names private indices only if `is_operator` is true."""
    status, warnings = _check_engine_status(engine, metrics), []
    if status == "degraded":
        warnings.append("the engine is busy or partly down, so searches may fail or lack hits")
    models = registry.list_models()
    visible_models = {model.index: _describe_model(model) for model in models if is_operator or model.public}
    for model in models:
        if warning := _get_model_warning(model):
            label = model.index if model.index in visible_models else "a private index"
            warnings.append(f"{label}: {warning}")
    if not models:
        warnings.append("no model has been built, so searches pass through unexpanded")
    report = {
        "status": status,
        "engine": "unreachable" if status == "unavailable" else "reachable",
        "models": visible_models,
        "warnings": list(dict.fromkeys(warnings)),
    }
    return create_json_response(report, 503 if status == "unavailable" else 200)


def has_transient_failure(status: int, responses: Iterable[HttpResponse]) -> bool:
    """Return whether a search's final `status` or engine `responses` show overload or a partial outage."""
    return status in TRANSIENT_STATUSES or any(map(_is_transient_failure, responses))


def _check_engine_status(engine: Engine, metrics: Metrics) -> str:
    """Return "ok", "degraded" or "unavailable". The probe has no credentials, so 401 and 403 count as ok."""
    try:
        response = engine.forward(
            "GET", _CLUSTER_HEALTH_TARGET, {}, None, idempotent=True, timeout=CONNECT_TIMEOUT_SECONDS
        )
    except EngineError:
        return "unavailable"
    if response.status in TRANSIENT_STATUSES - {429}:
        return "unavailable"
    is_degraded = (
        response.status == 429
        or b'"red"' in response.body
        or metrics.get_seconds_since_transient_failure() < DEGRADED_WINDOW_SECONDS
    )
    return "degraded" if is_degraded else "ok"


def _is_transient_failure(response: HttpResponse) -> bool:
    if response.status != 200 or not any(pattern.search(response.body) for pattern in _FAILURE_PATTERNS):
        return response.status in TRANSIENT_STATUSES
    body = parse_json_object(response.body) or {}
    return any(
        item.get("status") in TRANSIENT_STATUSES or has_unavailable_shards(item)
        for item in body.get("responses", [body])
    )


def _get_model_warning(model: LoadedModel) -> str | None:
    # `model.error` goes only to the log, because it contains file paths and may quote a rule.
    if model.error:
        effect = (
            "the previously loaded version is in use" if model.planner else "searches pass through unexpanded"
        )
        return f"the newest model or rules are damaged (see the log); {effect}"
    return None if model.planner else NO_MODEL_REASON


def _describe_model(model: LoadedModel) -> dict[str, object]:
    return {
        "model": model.model_name,
        "age_seconds": round(time.time() - model.built_at) if model.built_at else None,
        "mode": model.state.mode,
        "percent": model.state.percent,
        "strict": model.state.strict,
        "public": model.public,
    }
