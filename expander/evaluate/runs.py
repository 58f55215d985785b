"""Run a set of queries on the engine, both unexpanded and as the proxy would expand them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

from expander.engine.client import Engine, EngineError, quote_path_segment
from expander.engine.search_template import SearchTemplate, extract_source_text
from expander.evaluate.metrics import Ranking
from expander.expand.planner import Planner
from expander.rewrite.dsl import Json
from expander.rewrite.request import RequestOptions, extract_options
from expander.search.executor import execute_searches
from expander.search.failures import get_failure_reason, refused
from expander.search.rewriter import Rewriter
from expander.search.transport import EngineTransport

MAX_CONCURRENT_SEARCHES = 4
MAX_LABEL_LENGTH = 140
_FILTER_PATH = "timed_out,_shards,aggregations,hits.total,hits.hits._id,hits.hits._source"


class QueryResult(NamedTuple):
    ranking: Ranking
    # As in `fields.expander`.
    expansions: Sequence[Json] = ()
    # The engine's message if it refused the search, even if the fallback then succeeded.
    error_message: str = ""
    # Whether expansions or topic words were added, or a query rule applied.
    is_expanded: bool = False


@dataclass(frozen=True, slots=True)
class QueryRunner:
    """Runs queries, which map a query ID to its text, and retrieves `depth` hits for each."""

    engine: Engine
    index: str
    template: SearchTemplate
    depth: int
    # The `_source` field that identifies documents in the judgments. None means `_id`.
    id_field: str | None = None
    strict: bool = False
    relax: bool = False

    @property
    def _transport(self) -> EngineTransport:
        return EngineTransport(self.engine, self.index, filter_path=_FILTER_PATH)

    def run_baseline(self, queries: Mapping[str, str]) -> dict[str, QueryResult]:
        def run_query(query_id: str) -> QueryResult:
            body, _ = self._build_search(queries[query_id])
            response = self._transport.send_body(body)
            return QueryResult(self._extract_ranking(response), error_message=get_failure_reason(response))

        results = _run_concurrently(run_query, queries)
        if all(result.error_message for result in results.values()):
            raise EngineError(f"every search failed: {next(iter(results.values())).error_message}")
        return results

    def run_expanded(
        self, queries: Mapping[str, str], planner: Planner, baseline: Mapping[str, QueryResult]
    ) -> dict[str, QueryResult]:
        """Run `queries` with expansion. One that is unchanged, or failed in `baseline`, is not sent again."""
        rewriter = Rewriter(planner, public=True, strict=self.strict, relax=self.relax)
        formatter = planner.create_formatter()

        def run_query(query_id: str) -> QueryResult:
            if baseline[query_id].error_message:
                return QueryResult(baseline[query_id].ranking)
            body, options = self._build_search(queries[query_id])
            rewrite = rewriter.rewrite(
                body, pov=options.pov, endpoint="_search", relax=options.relax, reasons=False
            )
            if not rewrite.changed:
                return baseline[query_id]
            ((rewrite, response, refusal),) = execute_searches([rewrite.plan], self._transport)
            return QueryResult(
                self._extract_ranking(response),
                list(map(formatter.format_expansion, rewrite.expansions)),
                get_failure_reason(refusal or response),
                bool(rewrite.expansions or rewrite.topic or rewrite.plan.applied_rules),
            )

        return _run_concurrently(run_query, queries)

    def fetch_labels(self, document_ids: Collection[str], fields: Sequence[str]) -> dict[str, str]:
        """Return the start of the first non-empty field in `fields` for each document, by ID."""
        body = {
            "query": {"terms": {self.id_field or "_id": sorted(document_ids)}},
            "size": len(document_ids),
            "_source": [*fields, self.id_field or "_id"],
        }
        response = self.engine.request_json("POST", f"/{quote_path_segment(self.index)}/_search", body)
        labels = {}
        for hit in response["hits"]["hits"]:
            texts = (extract_source_text(hit.get("_source"), field) for field in fields)
            text = next(filter(None, texts), "")
            ellipsis = "…" if len(text) > MAX_LABEL_LENGTH else ""
            labels[self._get_document_id(hit)] = text[:MAX_LABEL_LENGTH] + ellipsis
        return labels

    def _build_search(self, text: str) -> tuple[Json, RequestOptions]:
        source = [self.id_field] if self.id_field else False
        page_options = {"size": self.depth, "_source": source, "track_total_hits": True}
        body, _, options = extract_options(self.template.render_body(text) | page_options, {})
        return body, options

    def _extract_ranking(self, response: Json) -> Ranking:
        if refused(response):
            return Ranking((), 0)
        hits = response["hits"]
        document_ids = dict.fromkeys(map(self._get_document_id, hits.get("hits", ())))
        return Ranking(list(document_ids), hits["total"]["value"])

    def _get_document_id(self, hit: Mapping[str, Any]) -> str:
        return (self.id_field and extract_source_text(hit.get("_source"), self.id_field)) or hit["_id"]


def get_rankings(results: Mapping[str, QueryResult]) -> dict[str, Ranking]:
    return {query_id: result.ranking for query_id, result in results.items()}


def _run_concurrently(
    run_query: Callable[[str], QueryResult], query_ids: Collection[str]
) -> dict[str, QueryResult]:
    pool = ThreadPoolExecutor(MAX_CONCURRENT_SEARCHES)
    try:
        return dict(zip(query_ids, pool.map(run_query, query_ids), strict=True))
    finally:
        pool.shutdown(cancel_futures=True)  # After an error or Ctrl-C, skip the remaining queries.
