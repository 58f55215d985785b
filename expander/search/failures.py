"""Classification of failed search responses."""

import re

from expander.engine.client import TRANSIENT_STATUSES, has_unavailable_shards
from expander.rewrite.dsl import Json

# The statuses with which the engine rejects a query that it cannot parse or run.
QUERY_ERROR_STATUSES = (400, 500)
# The statuses for a caller who is not authorized, or an index that does not exist.
ACCESS_ERROR_STATUSES = (401, 403, 404)
PARTIAL_FAILURE_REASON = "some shards failed or timed out"
# The engine raises these before it reads the query.
_QUERY_INDEPENDENT_ERROR_TYPES = frozenset(
    {"security_exception", "index_not_found_exception", "index_closed_exception", "cluster_block_exception"}
)
# The keys of options that can fail for chosen scores or documents, in the `str` of a request body.
# A `wrapper` query may contain any of them. A false match costs only a round trip before a fallback.
_SELECTIVE_FAILURE_PATTERN = re.compile(r"['_](?:script|field_value_factor|wrapper)':")


def make_error_response(status: int, error: object = None) -> Json:
    """Represent a failed send as an error response. `error` is the engine's error object, if there is one."""
    return {"error": error if isinstance(error, dict) else {"type": "engine_exception"}, "status": status}


def refused(response: Json) -> bool:
    """Return whether `response` reports an error, a timeout, or a failed shard or remote cluster.

    Such a response may quote the expanded query, or lack hits that the original query would return.
    """
    clusters = response.get("_clusters", {}).get("details", {}).values()
    sections = [response.get("_shards", {}), *clusters]
    has_failed = "error" in response or response.get("status", 200) >= 300 or bool(response.get("timed_out"))
    return has_failed or any(section.get("failed") or section.get("failures") for section in sections)


def get_failure_reason(response: Json) -> str:
    """Return the error message of a refused response, or an empty string for a successful one."""
    return str(response.get("error", {}).get("reason", PARTIAL_FAILURE_REASON)) if refused(response) else ""


def is_final_failure(response: Json) -> bool:
    """Return whether the original query would fail too, so that a fallback would only add load."""
    if response.get("status") in TRANSIENT_STATUSES:
        # The parent circuit breaker reflects the load of the node. Any other is tripped by this query.
        response_text = str(response)
        return "circuit_breaking" not in response_text or "[parent]" in response_text
    return has_unavailable_shards(response) or is_query_independent_error(response)


def can_fail_selectively(body: Json) -> bool:
    """Return whether the caller can make the search `body` fail under one plan and succeed under another."""
    return bool(_SELECTIVE_FAILURE_PATTERN.search(str(body)))


def is_query_independent_error(response: Json) -> bool:
    error = response.get("error")
    return response.get("status") == 401 or (
        isinstance(error, dict)
        and error.get("type") in _QUERY_INDEPENDENT_ERROR_TYPES
        and "caused_by" not in error
    )
