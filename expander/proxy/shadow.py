"""Shadow mode: compare the original and the expanded results of sampled searches in a background thread."""

import logging
import threading
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

from expander import codec
from expander.engine.client import Engine, quote_path_segment
from expander.proxy.logs import describe_exception, log_event
from expander.proxy.metrics import Metrics
from expander.proxy.request import EngineSession, ProxyRequest
from expander.proxy.rollout import PlannedSearch
from expander.proxy.transport import ForwardingTransport, parse_response
from expander.rewrite.dsl import Json
from expander.rewrite.request import move_url_query_to_body
from expander.search.executor import execute_searches
from expander.search.failures import refused

# Per worker. A comparison costs the engine two small searches.
MAX_COMPARISONS_PER_SECOND = 5
# A fixed `preference` routes both searches to the same replicas, whose statistics can differ.
_SHADOW_PARAMS = {"preference": "expander"}
# The body keys that determine which hits are returned, and in which order.
_RANKING_KEYS = (
    "query",
    "retriever",
    "knn",
    "min_score",
    "post_filter",
    "sort",
    "rescore",
    "runtime_mappings",
    "timeout",
)


class ShadowComparator:
    def __init__(self, engine: Engine, metrics: Metrics) -> None:
        self._engine, self._metrics = engine, metrics
        self._thread_pool = ThreadPoolExecutor(1, "expander-shadow")
        self._comparison_lock = threading.Lock()
        self._next_start_time = 0.0

    def close(self) -> None:
        self._thread_pool.shutdown()

    def submit_comparison(self, planned: PlannedSearch, headers: Mapping[str, str]) -> None:
        """Start a comparison with the caller's `headers`, unless one is running or the rate limit is hit."""
        if time.monotonic() >= self._next_start_time and self._comparison_lock.acquire(blocking=False):
            self._next_start_time = time.monotonic() + 1 / MAX_COMPARISONS_PER_SECOND
            self._thread_pool.submit(self._record_comparison, planned, headers)

    def _record_comparison(self, planned: PlannedSearch, headers: Mapping[str, str]) -> None:
        index = planned.index_label
        try:
            if result_label := self._compare_results(planned, headers):
                self._metrics.shadow_comparisons.labels(index, result_label).inc()
        except Exception as error:
            self._metrics.shadow_comparisons.labels(index, "failed").inc()
            log_event("shadow comparison failed", logging.WARNING, index=index, **describe_exception(error))
        finally:
            self._comparison_lock.release()

    def _compare_results(self, planned: PlannedSearch, headers: Mapping[str, str]) -> str | None:
        """Return the metric's `result` label, or None if the search has no text or fails unexpanded."""
        search, options = planned.search, planned.search.options
        rewriter = planned.loaded_model and planned.loaded_model.rewriter
        full_body = move_url_query_to_body(search.body, search.params)[0]
        body = {key: full_body[key] for key in _RANKING_KEYS if key in full_body} | {"_source": False}
        if not (rewriter and rewriter.extract_texts(body)):
            return None
        rewrite = rewriter.rewrite(
            body,
            params=_SHADOW_PARAMS,
            pov=options.pov,
            endpoint="_search",
            relax=options.relax,
            reasons=False,
        )
        if not rewrite.changed:
            return "same"
        self._metrics.added_terms.labels(planned.index_label, "shadow").inc(rewrite.added)
        session = EngineSession(self._engine)
        request = ProxyRequest(
            "POST",
            f"/{quote_path_segment(search.target or '_all')}/_search",
            urlencode(_SHADOW_PARAMS),
            {**headers, "content-type": "application/json", "accept": "application/json"},
            codec.dumps(body),
        )
        original_response = parse_response(session.send(request))
        if refused(original_response):
            return None
        (result,) = execute_searches([rewrite.plan], ForwardingTransport(session, request))
        if refused(result.response) or result.rewrite.plan.fallback_cause:
            return "failed"
        original_hits, expanded_hits = _list_hit_ids(original_response), _list_hit_ids(result.response)
        if original_hits == expanded_hits:
            return "same"
        return "changed" if original_hits else "rescued"


def _list_hit_ids(response: Json) -> list[tuple[str, str]]:
    return [(hit["_index"], hit["_id"]) for hit in response["hits"]["hits"]]
