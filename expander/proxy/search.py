"""Serve `_search`, `_count` and `_msearch`: parse the request, run the executor, and build the response."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass

from expander import codec
from expander.engine.connection import HttpResponse
from expander.errors import ExpanderError
from expander.proxy import bodies
from expander.proxy.errors import create_bad_request_error
from expander.proxy.filter_path import (
    MSEARCH_REQUIRED_PATHS,
    SEARCH_REQUIRED_PATHS,
    apply_filter_path,
    widen_filter_path,
)
from expander.proxy.logs import describe_exception, log_event
from expander.proxy.metrics import Metrics
from expander.proxy.msearch import (
    MsearchItem,
    get_item_target,
    parse_msearch_lines,
    serialize_msearch_lines,
)
from expander.proxy.registry import ModelRegistry
from expander.proxy.request import EngineSession, ProxyRequest
from expander.proxy.rollout import ParsedSearch, PlannedSearch, plan_search
from expander.proxy.routes import Route, RouteType
from expander.proxy.settings import MAX_MSEARCH_ITEMS
from expander.proxy.shadow import ShadowComparator
from expander.proxy.transport import ForwardingBatchTransport, ForwardingCountTransport, ForwardingTransport
from expander.rewrite.dsl import Json
from expander.rewrite.request import extract_options
from expander.search.executor import execute_searches
from expander.search.result import Rewrite

# The total is near the start of a response body, so an empty result can be detected without parsing it.
_TOTAL_PATTERN = re.compile(rb'"hits"\s*:\s*\{\s*"total"\s*:\s*(?:\{\s*"value"\s*:\s*)?(\d+)')
_COUNT_PATTERN = re.compile(rb'"count"\s*:\s*(\d+)')
_NO_HITS_PATTERN = re.compile(rb'"hits"\s*:\s*\{[^{}\[]*"hits"\s*:\s*\[\s*\]')
_TOTAL_SCAN_BYTES = 4096


@dataclass(frozen=True, slots=True)
class SearchHandler:
    registry: ModelRegistry
    metrics: Metrics
    shadow: ShadowComparator

    def serve(self, request: ProxyRequest, route: Route, session: EngineSession) -> HttpResponse:
        request = bodies.move_source_to_body(request)
        if route.type is RouteType.MSEARCH:
            return self._serve_msearch(request, route, session)
        return self._serve_search(request, route, session)

    def _serve_search(self, request: ProxyRequest, route: Route, session: EngineSession) -> HttpResponse:
        request, search = parse_request(request, route.target)
        is_count = route.type is RouteType.COUNT
        planned = plan_search(search, self.registry, "_count" if is_count else "_search", request.headers)
        plan = planned.plan
        widened = widen_filter_path(search.params, () if is_count else SEARCH_REQUIRED_PATHS)
        if not widened and (plan.expanded or plan.word_probe):
            plan = plan.bypass_expansion("unchanged", "filter_path would hide a failure")
        transport = (ForwardingCountTransport if is_count else ForwardingTransport)(session, request)
        is_empty, rewrite = None, None
        try:
            ((rewrite, response, _),) = execute_searches([plan], transport)
            http_response = session.responses[-1]
            if http_response.status == 200:
                is_empty = (
                    _is_empty(response, search)
                    if rewrite.changed
                    else _is_body_empty(http_response.body, search, is_count)
                ) or False
        finally:
            self._record_search(planned, rewrite or transport.attempts[0], request.headers, is_empty)
        if rewrite.changed and widened:
            if http_response.status == 401:
                return http_response
            widened.remove_extra_paths(response)
            if is_count and "error" not in response:
                apply_filter_path(search.params, response)
            return bodies.replace_json_body(http_response, response, search.params)
        if http_response.status != 200:
            return http_response
        members = {"fields": response["fields"]} if "fields" in response else {}
        return bodies.append_json_members(http_response, members, search.params)

    def _serve_msearch(self, request: ProxyRequest, route: Route, session: EngineSession) -> HttpResponse:
        """Each item has its own target, model and fallback."""
        raw_params = request.params
        params = parse_search("", {}, raw_params).params
        request = request.replace_params(params)
        raw_items = [] if bodies.get_skip_reason(request, params) else parse_msearch_lines(request.body)
        parsed_items = [_parse_item(item, route.target, raw_params, len(raw_items)) for item in raw_items]
        items = [item for item, _ in parsed_items]
        if items != raw_items:
            request = request.replace_body(serialize_msearch_lines(items))
        widened = widen_filter_path(params, MSEARCH_REQUIRED_PATHS)
        if not (items and widened and bodies.accepts_json(request, params)):
            return session.send(request)
        planned_searches = [
            plan_search(search, self.registry, "_search", request.headers) for _, search in parsed_items
        ]
        transport = ForwardingBatchTransport(session, request.replace_params(widened.params), items)
        responses: list[Json] = [{}] * len(items)
        try:
            results = execute_searches([planned.plan for planned in planned_searches], transport)
            responses = [result.response for result in results]
            transport.attempts.update(enumerate(result.rewrite for result in results))
        finally:
            for index, planned in enumerate(planned_searches):
                is_empty = _is_empty(responses[index], planned.search)
                self._record_search(planned, transport.attempts[index], request.headers, is_empty)
        http_response, envelope = session.responses[-1], transport.envelope
        if "error" in envelope:
            is_redacted = http_response.status != 401 and any(result.rewrite.changed for result in results)
            return bodies.replace_json_body(http_response, envelope, params) if is_redacted else http_response
        envelope["responses"] = responses
        widened.remove_extra_paths(envelope)
        return bodies.replace_json_body(http_response, envelope, params)

    def _record_search(
        self, planned: PlannedSearch, rewrite: Rewrite, headers: Mapping[str, str], is_empty: bool | None
    ) -> None:
        """Record the last attempt, `rewrite`, in metrics and logs. `is_empty` is None if it failed."""
        metrics, index = self.metrics, planned.index_label
        plan, outcome = rewrite.plan, rewrite.request.outcome
        metrics.searches.labels(index, outcome).inc()
        if is_empty:
            metrics.empty_searches.labels(index, outcome).inc()
        elif is_empty is False and (outcome == "relaxed" or (plan.is_predicted_empty and rewrite.added)):
            metrics.rescues.labels(index, outcome).inc()
        if cause := plan.fallback_cause:
            metrics.fallbacks.labels(index, cause).inc()
            if cause != "model":  # The registry logs a load failure once, when it occurs.
                details = describe_exception(plan.error) if plan.error else {}
                log_event("fallback", logging.WARNING, index=index, cause=cause, **details)
        elif origins := {expansion.origin for expansion in rewrite.request.query_names.boosts}:
            metrics.added_terms.labels(index, outcome).inc(rewrite.added)
            if "spelling" in origins:
                metrics.corrections.labels(index).inc()
            if "rule" in origins:
                metrics.rule_hits.labels(index).inc()
        if outcome == "shadow" and is_empty is not None:
            self.shadow.submit_comparison(planned, headers)


def parse_search(target: str, body: Json, params: Mapping[str, str], skip_reason: str = "") -> ParsedSearch:
    """Separate Expander's options from `body` and `params`. An invalid option raises a 400 error."""
    try:
        return ParsedSearch(target, *extract_options(body, params), skip_reason)
    except ExpanderError as error:
        raise create_bad_request_error(str(error)) from None


def strip_expander_options(request: ProxyRequest, *, in_body: bool = True) -> ProxyRequest:
    """Remove the options on a route that is never expanded: a front end may add `pov=` to all requests."""
    if in_body and b'"expander"' in request.body:
        if "_msearch" not in request.path.split("/"):
            return parse_request(request, "")[0]
        if not bodies.get_skip_reason(request, request.params) and (
            items := parse_msearch_lines(request.body)
        ):
            items = [_parse_item(item, "", {}, len(items))[0] for item in items]
            request = request.replace_body(serialize_msearch_lines(items))
    return request.replace_params(parse_search("", {}, request.params).params) if request.query else request


def parse_request(request: ProxyRequest, target: str) -> tuple[ProxyRequest, ParsedSearch]:
    """Return `request` without Expander's options, and the search that it contains."""
    params = request.params
    skip_reason = bodies.get_skip_reason(request, params)
    body = None if skip_reason else bodies.parse_json_object(request.body)
    if body is None or not bodies.accepts_json(request, params):
        body, skip_reason = body or {}, skip_reason or bodies.NOT_JSON_REASON
    search = parse_search(target, body, params, skip_reason)
    if search.params != params:
        request = request.replace_params(search.params)
    if _has_body_options(body):
        request = request.replace_body(codec.dumps(search.body))
    return request, search


def _parse_item(
    item: MsearchItem, default_target: str, params: Mapping[str, str], item_count: int
) -> tuple[MsearchItem, ParsedSearch]:
    """Return the lines of `item` without Expander's options, and the search that they contain."""
    header_line, body_line = item
    is_over_limit = item_count > MAX_MSEARCH_ITEMS
    header = bodies.parse_json_object(header_line)
    body = bodies.parse_json_object(body_line) if not is_over_limit or b'"expander"' in body_line else {}
    if header is None or body is None:
        return item, parse_search(default_target, {}, params, bodies.NOT_JSON_REASON)
    skip_reason = f"the request has over {MAX_MSEARCH_ITEMS} searches" if is_over_limit else ""
    search = parse_search(get_item_target(header, default_target), body, params, skip_reason)
    return (header_line, codec.dumps(search.body) if _has_body_options(body) else body_line), search


def _has_body_options(body: Json) -> bool:
    return isinstance(extensions := body.get("ext"), dict) and "expander" in extensions


def _is_empty(response: Json, search: ParsedSearch) -> bool | None:
    """Return whether the search matched no document, or None if `response` has no hits and no count."""
    if "hits" not in response:
        return response["count"] == 0 if "count" in response else None
    if (total := response["hits"].get("total")) is None:
        return response["hits"].get("hits") == [] and _requests_first_hits(search)
    return bool((total.get("value") if isinstance(total, dict) else total) == 0)


def _is_body_empty(body: bytes, search: ParsedSearch, is_count: bool) -> bool:
    """Like `_is_empty`, for a response that is relayed without being parsed."""
    if total_match := (_COUNT_PATTERN if is_count else _TOTAL_PATTERN).search(body, 0, _TOTAL_SCAN_BYTES):
        return total_match[1] == b"0"
    return _requests_first_hits(search) and bool(_NO_HITS_PATTERN.search(body, 0, _TOTAL_SCAN_BYTES))


def _requests_first_hits(search: ParsedSearch) -> bool:
    """Return whether an empty `hits` array means that nothing matched."""
    options = {**search.body, **search.params}
    return (
        str(options.get("size")) != "0"
        and str(options.get("from", 0)) == "0"
        and "search_after" not in options
    )
