"""Transports that forward searches to the engine with the caller's headers and credentials."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from expander import codec
from expander.engine.connection import HttpResponse
from expander.proxy import bodies
from expander.proxy.filter_path import SEARCH_REQUIRED_PATHS, widen_filter_path
from expander.proxy.msearch import MsearchItem, serialize_msearch_lines
from expander.proxy.request import EngineSession, ProxyRequest
from expander.rewrite.dsl import Json
from expander.search.executor import BatchFailure
from expander.search.failures import make_error_response
from expander.search.probes import WORD_PROBE_NAME
from expander.search.result import Rewrite


class ForwardingTransport:
    """Sends one search to `_search`. `request` is the original search."""

    def __init__(self, session: EngineSession, request: ProxyRequest) -> None:
        self._session, self._request = session, request
        # The latest attempt by plan index. It is available even if sending raised an exception.
        self.attempts: dict[int, Rewrite] = {}

    def send_batch(self, rewrites: Mapping[int, Rewrite]) -> list[Json]:
        self.attempts.update(rewrites)
        (rewrite,) = rewrites.values()
        if rewrite.changed:
            return [self._send_rewritten(rewrite.body, rewrite.params)]
        http_response = self._session.send(self._request)
        # The explanation of an original request depends on the hits only after a refusal. In all other cases
        # the response is relayed without being parsed.
        return [parse_response(http_response) if rewrite.plan.fallback_cause == "refused" else {}]

    def _send_rewritten(self, body: Json, params: Mapping[str, str]) -> Json:
        widened = widen_filter_path(params, SEARCH_REQUIRED_PATHS)
        return self._send(self._request, body, widened.params if widened else params)

    def _send(self, request: ProxyRequest, body: Json, params: Mapping[str, str]) -> Json:
        return parse_response(
            self._session.send(request.replace_params(params).replace_body(codec.dumps(body)))
        )


class ForwardingCountTransport(ForwardingTransport):
    """Sends one search to `_count`. The responses to rewritten requests ignore `filter_path`."""

    def _send_rewritten(self, body: Json, params: Mapping[str, str]) -> Json:
        params = {name: value for name, value in params.items() if name != "filter_path"}
        if WORD_PROBE_NAME not in body.get("aggs", ()):
            return self._send(self._request, body, params)
        # `_count` accepts no aggregation. The engine implements it as this search.
        body = {**body, "size": 0, "track_total_hits": True}
        if "min_score" in params:
            body["min_score"] = params.pop("min_score")
        path = self._request.path.removesuffix("/").removesuffix("_count") + "_search"
        response = self._send(replace(self._request, path=path), body, params)
        if "error" in response:
            return response
        kept_keys = ("_shards", "aggregations")
        return {"count": response["hits"]["total"]["value"]} | {
            key: response[key] for key in kept_keys if key in response
        }


class ForwardingBatchTransport:
    """Sends searches to `_msearch`. `items` are the lines of `request`, one pair for each plan."""

    def __init__(self, session: EngineSession, request: ProxyRequest, items: Sequence[MsearchItem]) -> None:
        self._session, self._request, self._items = session, request, list(items)
        # The latest attempt by plan index. It is available even if sending raised an exception.
        self.attempts: dict[int, Rewrite] = {}
        # The latest top-level response. It has the key "error" if the whole batch failed.
        self.envelope: Json = {}

    def send_batch(self, rewrites: Mapping[int, Rewrite]) -> list[Json] | BatchFailure:
        self.attempts.update(rewrites)
        items = []
        for index, rewrite in rewrites.items():
            header_line, body_line = self._items[index]
            items.append((header_line, codec.dumps(rewrite.body) if rewrite.changed else body_line))
        request = self._request
        if items != self._items:
            request = request.replace_body(serialize_msearch_lines(items))
        self.envelope = parse_response(self._session.send(request))
        responses = self.envelope.get("responses")
        if isinstance(responses, list) and len(responses) == len(rewrites):
            return responses
        self.envelope.setdefault("error", {})
        return BatchFailure(self.envelope)


def parse_response(http_response: HttpResponse) -> Json:
    """Return the parsed body, or an error response if the status is an error or the body is not JSON."""
    response = bodies.parse_json_object(http_response.body)
    if response is not None and http_response.status < 300:
        return response
    return make_error_response(http_response.status, (response or {}).get("error"))
