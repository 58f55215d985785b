"""The engine's HTTP client: node selection, failover, retries, credentials and error classification.

Only the node pool of the `elasticsearch` package is used, which passes bodies through as bytes. The package's
high-level client rejects OpenSearch and rewrites media types, and its transport retries writes.
"""

import base64
import copy
import math
import os
import random
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self, cast
from urllib.parse import quote

from elastic_transport import HttpHeaders, NodeConfig
from elastic_transport.client_utils import url_to_node_config
from elasticsearch import Elasticsearch

from expander import codec
from expander.engine.aws import Signer
from expander.engine.connection import CONNECT_TIMEOUT_SECONDS, ConnectError, Node, StaleConnectionError
from expander.engine.response import HttpResponse
from expander.errors import ExpanderError

# Backoff in seconds before each retry, for batch jobs such as builds.
RETRY_DELAYS = (0.1, 0.2, 0.5, 1, 2, 4, 8, 15, 30, 30, 30)
# These indicate an overloaded or partly unavailable cluster, as opposed to an invalid request.
TRANSIENT_STATUSES = frozenset({429, 502, 503, 504})
# Substrings of error types such as `es_rejected_execution_exception`.
_TRANSIENT_TYPE_SUBSTRINGS = (
    "rejected_execution",
    "circuit_breaking",
    "no_shard_available",
    "shard_not_found",
    "illegal_index_shard_state",
    "search_context_missing",
    "node_",
    "transport_exception",
)
_PROBE_INTERVAL_SECONDS = 1
_MAX_ERROR_BODY_BYTES = 300


class EngineError(ExpanderError):
    """The engine rejected a request, or did not respond (then `status` is None)."""

    def __init__(
        self, message: str, *, status: int | None = None, error_type: str = "", is_transient: bool = False
    ) -> None:
        super().__init__(message)
        self.status = status
        self.error_type = error_type
        # Whether a retry of the same request may succeed.
        self.is_transient = is_transient


class EngineUnreachableError(EngineError):
    pass


class EngineTimeoutError(EngineError):
    pass


def is_transient_error_type(error_type: str) -> bool:
    return any(substring in error_type for substring in _TRANSIENT_TYPE_SUBSTRINGS)


def has_unavailable_shards(response: Mapping[str, Any]) -> bool:
    """Return whether a search `response` is partial because a shard was unavailable or overloaded.

    An unavailable shard may have no entry in `_shards.failures`.
    """
    shards = response.get("_shards", {})
    error_types = [failure.get("reason", {}).get("type", "") for failure in shards.get("failures", [])]
    is_partial: bool = shards.get("successful", 0) < shards.get("total", 0)
    return is_partial and (not error_types or any(map(is_transient_error_type, error_types)))


def quote_path_segment(name: str) -> str:
    """Percent-encode an index expression or a document id as one URL path segment."""
    return quote(name, safe=",*")


class Engine:
    def __init__(self, url: str, *, timeout: float = 120) -> None:
        """`url` is a comma-separated list of node URLs. `timeout` limits each request, in seconds."""
        try:
            configs = [url_to_node_config(node_url.strip(), True) for node_url in url.split(",")]
            self._client = Elasticsearch(list(map(_prepare_node_config, configs)), node_class=Node)
        except OSError as error:
            raise ExpanderError(f"cannot read the certificates in EXPANDER_CA_CERTS: {error}") from error
        except ValueError as error:
            # The library's message may quote the URL, including its password.
            reason = "expected http://host:port" if "@" in url else error
            raise ExpanderError(f"invalid engine URL: {reason}") from None
        self._pool = self._client.transport.node_pool
        self._nodes = cast(list[Node], list(self._pool.all()))
        self._url_credentials = dict(configs[0].headers)
        region = os.environ.get("EXPANDER_AWS_REGION", "").strip()
        self._signer = Signer(region) if region else None
        self.timeout = timeout
        # Maps each failed node to the monotonic time of its last failure or probe.
        self._failed_nodes: dict[Node, float] = {}
        self._has_responded = threading.Event()
        self.retry_delays: Sequence[float] = ()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._client.close()

    def copy_with_retries(self, retry_delays: Sequence[float]) -> Self:
        """Return a client with `retry_delays` that shares these connections. Retry only idempotent calls."""
        clone = copy.copy(self)
        clone.retry_delays = retry_delays
        return clone

    def call_with_retries[T](self, operation: Callable[[], T]) -> T:
        """Call `operation`, and retry it on a transient `EngineError` after each of `retry_delays`."""
        for delay in self.retry_delays:
            try:
                return operation()
            except EngineError as error:
                if not error.is_transient:
                    raise
            time.sleep(delay)
        return operation()

    def request_json(self, method: str, target: str, body: object = None) -> Any:
        """Send a request with the configured credentials, and return the parsed JSON response.

        `body` is serialized as JSON, except that `bytes` are sent as NDJSON. Raises `EngineError` for a
        status of 300 or above.
        """
        return self.call_with_retries(lambda: self._request_json_once(method, target, body))

    def search_all_shards(self, target: str, search: Mapping[str, Any]) -> Any:
        """POST a search or count, and return the response. Raises `EngineError` if it is partial."""
        return self.call_with_retries(
            lambda: _require_complete_response(self._request_json_once("POST", target, search))
        )

    def forward(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: bytes | None,
        *,
        idempotent: bool = False,
        timeout: float | None = None,
        signer: Signer | None = None,
    ) -> HttpResponse:
        """Send one request unmodified, with no credentials except those from `headers` or `signer`.

        Fails over to another node if the request was not sent, or if it is `idempotent` and the connection
        broke. `timeout` is in seconds, for all attempts together.
        """
        timeout = self.timeout if timeout is None else timeout
        deadline = time.monotonic() + timeout
        tried_nodes: list[Node] = []
        node = self._select_node(tried_nodes)
        while time.monotonic() < deadline:
            node_headers = (
                signer.sign_request(method, node.base_url + target, headers, body) if signer else headers
            )
            try:
                response = node.send_request(
                    method,
                    target,
                    node_headers,
                    body or b"",
                    deadline,
                    idempotent=idempotent,
                    fallback_count=len(self._nodes) - len({node, *tried_nodes}),
                )
            except OSError as error:
                self._failed_nodes[node] = time.monotonic()
                if time.monotonic() >= deadline:
                    break
                is_disconnect = isinstance(error, ConnectionError | TimeoutError)
                # The failure has emptied the node's pool, so a retry uses a new connection.
                should_reconnect = isinstance(error, StaleConnectionError) or (
                    is_disconnect and len(self._nodes) == 1
                )
                retry_same_node = idempotent and should_reconnect and node not in tried_nodes
                tried_nodes.append(node)
                if retry_same_node:
                    continue
                is_unsent = isinstance(error, ConnectError)
                if len(set(tried_nodes)) == len(self._nodes) or not (idempotent or is_unsent):
                    message = f"cannot reach the engine at {node.base_url}: {error}"
                    # If no node has ever responded, a wrong URL is more likely than an outage.
                    is_transient = self._has_responded.is_set() or is_disconnect
                    raise EngineUnreachableError(message, is_transient=is_transient) from error
                node = self._select_node(tried_nodes)
            else:
                self._mark_healthy(node)
                return response
        message = f"the engine at {node.base_url} did not respond in {round(max(timeout, 0), 1):g} seconds"
        raise EngineTimeoutError(message, is_transient=True)

    def _request_json_once(self, method: str, target: str, body: object) -> Any:
        headers = {"accept": "application/json", **self._url_credentials, **_read_environment_credentials()}
        payload = None
        if isinstance(body, bytes):
            payload, headers["content-type"] = body, "application/x-ndjson"
        elif body is not None:
            payload, headers["content-type"] = codec.dumps(body), "application/json"
        response = self.forward(method, target, headers, payload, signer=self._signer)
        if response.status >= 300:
            raise _parse_error_response(response)
        try:
            return codec.loads(response.body) if response.body else None
        except ValueError as error:
            raise EngineError(
                "the response is not JSON: check that the URL points to Elasticsearch or OpenSearch"
            ) from error

    def _mark_healthy(self, node: Node) -> None:
        self._failed_nodes.pop(node, None)
        if not self._has_responded.is_set():
            self._has_responded.set()

    def _select_node(self, tried_nodes: list[Node]) -> Node:
        """Select a node round-robin, skipping `tried_nodes`, and failed nodes until they respond to a probe.

        The pool would revive a failed node on a timer, and a hung node would then stall searches again.
        """
        node = cast(Node, self._pool.get())
        if node not in tried_nodes and (node not in self._failed_nodes or len(self._nodes) == 1):
            return node
        if time.monotonic() - self._failed_nodes.get(node, math.inf) > _PROBE_INTERVAL_SECONDS:
            self._failed_nodes[node] = time.monotonic()
            threading.Thread(target=self._probe_node, args=(node,), daemon=True).start()
        candidates = [candidate for candidate in self._nodes if candidate not in tried_nodes]
        healthy_nodes = [candidate for candidate in candidates if candidate not in self._failed_nodes]
        return random.choice(healthy_nodes or candidates)

    def _probe_node(self, node: Node) -> None:
        with suppress(OSError):
            node.send_request("HEAD", "/", {}, b"", time.monotonic() + CONNECT_TIMEOUT_SECONDS)
            self._mark_healthy(node)


def _require_complete_response(response: Mapping[str, Any]) -> Mapping[str, Any]:
    shards, timed_out = response["_shards"], response.get("timed_out", False)
    if timed_out or shards["successful"] < shards["total"]:
        reasons = (failure["reason"].get("reason") for failure in shards.get("failures", []))
        reason = next(reasons, "the search timed out" if timed_out else "a shard is unavailable")
        raise EngineError(
            f"only part of the index could be read: {reason}",
            is_transient=timed_out or has_unavailable_shards(response),
        )
    return response


def _prepare_node_config(config: NodeConfig) -> NodeConfig:
    """Set the CA file, and remove the URL's credentials, which the node would add to forwarded requests."""
    ca_file = os.environ.get("EXPANDER_CA_CERTS") if config.scheme == "https" else None
    return replace(config, headers=HttpHeaders(), ca_certs=ca_file or None)


def _read_environment_credentials() -> dict[str, str]:
    """Return the `authorization` header for `EXPANDER_API_KEY`, or else for `EXPANDER_USERNAME`."""
    if api_key := os.environ.get("EXPANDER_API_KEY", "").strip():
        if not api_key.isprintable():
            raise ExpanderError("EXPANDER_API_KEY contains a line break or another control character")
        return {"authorization": f"ApiKey {api_key}"}
    if username := os.environ.get("EXPANDER_USERNAME"):
        credentials = f"{username}:{os.environ.get('EXPANDER_PASSWORD', '')}"
        return {"authorization": f"Basic {base64.b64encode(credentials.encode()).decode()}"}
    return {}


def _parse_error_response(response: HttpResponse) -> EngineError:
    try:
        error = codec.loads(response.body)["error"]
        cause = (error.get("root_cause") or [error])[0]
        error_type, reason = cause["type"], cause["reason"]
    except ValueError, LookupError, AttributeError, TypeError:
        error_type, reason = "", response.body[:_MAX_ERROR_BODY_BYTES].decode(errors="replace")
    is_transient = response.status in TRANSIENT_STATUSES or is_transient_error_type(error_type)
    message = f"the engine returned HTTP {response.status}: {reason}"
    return EngineError(message, status=response.status, error_type=error_type, is_transient=is_transient)
