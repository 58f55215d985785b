"""E-commerce measurements besides ranking: conjunctive (`operator: and`) searches and the first page."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

import msgspec

from benchmarks.load import Client
from benchmarks.passages import print_table
from benchmarks.relevance.brands import infer_brands
from benchmarks.relevance.collection import Collection
from benchmarks.relevance.peers import SearchTarget
from benchmarks.relevance.systems import BASELINE, load_or_compute_run, run_original_queries
from expander.engine.client import Engine
from expander.evaluate import metrics
from expander.evaluate.search import FIRST_PAGE_SIZE

# Pages are fetched sequentially, so only every nth query is used.
PAGE_QUERY_STEP = 4
_CONJUNCTIVE_OPTIONS = {
    BASELINE: {"operator": "and"},
    "fuzziness AUTO": {"operator": "and", "fuzziness": "AUTO"},
}


class PageStatistics(NamedTuple):
    expansion_count: int
    highlight_count: int
    response_bytes: int
    brands: set[str]


def run_conjunctive_peers(
    catalogue: Collection, engine: Engine, url: str, work_directory: Path
) -> dict[str, metrics.Run]:
    first_page_collection = replace(catalogue, max_depth=FIRST_PAGE_SIZE)
    return {
        name: load_or_compute_run(
            f"{name}, all words",
            first_page_collection,
            engine,
            work_directory,
            partial(run_original_queries, url=url, **options),
        )
        for name, options in _CONJUNCTIVE_OPTIONS.items()
    }


def run_conjunctive_product(system: str, catalogue: Collection, proxy_url: str) -> dict[str, metrics.Run]:
    return {
        name: run_original_queries(
            replace(catalogue, max_depth=FIRST_PAGE_SIZE), proxy_url, params, **_CONJUNCTIVE_OPTIONS[BASELINE]
        )
        for name, params in ((system, ""), (f"{system} with `relax`", "&relax=true"))
    }


def print_empty_searches(catalogue: Collection, runs: Mapping[str, metrics.Run]) -> None:
    scores = {
        name: metrics.score_run(run, catalogue.judged.grades)[metrics.NDCG] for name, run in runs.items()
    }
    zero_result_queries = [query for query, ranking in runs[BASELINE].items() if not ranking.total]
    baseline_score, rows = fmean(scores[BASELINE].values()), []
    for name, run in runs.items():
        score = fmean(scores[name].values())
        recovery_rate = sum(scores[name][query] > 0 for query in zero_result_queries) / max(
            len(zero_result_queries), 1
        )
        rates = metrics.compute_zero_result_rate(run), recovery_rate
        rows.append(
            [name, f"{score:.3f}", f"{score / baseline_score - 1:+.1%}", *(f"{rate:.1%}" for rate in rates)]
        )
    print_table(
        [
            "",
            metrics.NDCG,
            "change",
            "empty searches",
            "BM25's empty searches with a relevant hit in the top 10",
        ],
        rows,
        f"{catalogue.name} with `operator: and`, {len(runs[BASELINE]):,} queries",
    )


def fetch_pages(catalogue: Collection, engine: Engine, url: str) -> list[PageStatistics]:
    """Fetch the first page of every `PAGE_QUERY_STEP`th query from the engine or proxy at `url`."""
    ids, titles = ([document[key] for document in catalogue.documents] for key in ("_id", "title"))
    brands_by_id, target = (
        dict(zip(ids, infer_brands(titles), strict=True)),
        SearchTarget(engine, catalogue.index),
    )

    def fetch_page(client: Client, text: str) -> PageStatistics:
        body = {
            "query": target.build_query(text),
            "_source": target.fields,
            "highlight": {"fields": {"title": {}}},
        }
        content = client.post(f"/{catalogue.index}/_search", msgspec.json.encode(body))
        response = msgspec.json.decode(content)
        hits = response["hits"]["hits"]
        return PageStatistics(
            len(response.get("fields", {}).get("expander", {}).get("expansions", ())),
            sum(
                fragment.count("<em>")
                for hit in hits
                for fragment in hit.get("highlight", {}).get("title", ())
            ),
            len(content),
            {brands_by_id[hit["_id"]] for hit in hits},
        )

    with closing(Client(url)) as client:
        return [
            fetch_page(client, text) for text in list(catalogue.judged.queries.values())[::PAGE_QUERY_STEP]
        ]


def print_pages(
    catalogue: Collection,
    baseline_pages: Sequence[PageStatistics],
    pages_by_system: Mapping[str, Sequence[PageStatistics]],
) -> None:
    """Compare each system's pages with the baseline's, excluding queries that have no baseline hits."""
    query_count = sum(bool(page.brands) for page in baseline_pages)
    rows = []
    for system, system_pages in pages_by_system.items():
        pairs = [(old, new) for old, new in zip(baseline_pages, system_pages, strict=True) if old.brands]
        before, after = zip(*pairs, strict=True)
        brand_count = sum(len(page.brands) for page in before)
        highlights_before, highlights_after = (
            sum(page.highlight_count for page in pages) for pages in (before, after)
        )
        bytes_before, bytes_after = (sum(page.response_bytes for page in pages) for pages in (before, after))
        rows.append(
            [
                system,
                f"{median(page.expansion_count for page in after):g}",
                f"×{highlights_after / highlights_before:.2f}",
                f"×{bytes_after / bytes_before:.2f}",
                f"{sum(len(page.brands) for page in after) / brand_count:.1%}",
                f"{sum(len(old.brands & new.brands) for old, new in pairs) / brand_count:.1%}",
            ]
        )
    print_table(
        [
            "",
            "median expansions",
            "highlights",
            "response bytes",
            "number of brands kept",
            "same brands kept",
        ],
        rows,
        f"The first page on {catalogue.name} against BM25's, {query_count:,} queries",
    )
