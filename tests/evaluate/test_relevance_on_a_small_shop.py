"""A relevance regression test with the default encoder. The data is model-written: it is not a benchmark."""

import re
from pathlib import Path

from expander.evaluate.metrics import NDCG, Ranking, compare_scores, score_run
from expander.model.store import Shelf
from ingest.build import build
from tests.support.proxy import open_proxy_client
from tests.support.searching import build_search_body, encode_ndjson, get_ranking

# Both thresholds have a small margin. Tighten them as the defaults improve.
MIN_RELATIVE_NDCG_GAIN = 0.60
MAX_REGRESSED_QUERIES = 2


def read_data_lines(name):
    text = (Path(__file__).with_name("shop") / name).read_text()
    return [line for line in text.splitlines() if not line.startswith("#")]


def read_titles_by_category():
    titles_by_category = {}
    for line in read_data_lines("products.txt"):
        if line.startswith("["):
            titles = titles_by_category[line.strip("[]")] = []
        else:
            titles.append(line)
    return titles_by_category


def read_judgments(titles_by_category):
    """Return the grades by query and title. The format is described in queries.txt."""
    rows = (map(str.strip, line.split("|")) for line in read_data_lines("queries.txt"))
    return {
        query: {title: 3 if re.search(pattern, title) else 1 for title in titles_by_category[category]}
        for query, category, pattern in rows
    }


def test_expansion_meets_the_ndcg_thresholds(engine, engine_url, index, models, tmp_path):
    titles_by_category, products_path = read_titles_by_category(), tmp_path / "products.jsonl"
    products_path.write_bytes(
        encode_ndjson(
            *({"_id": title, "title": title} for titles in titles_by_category.values() for title in titles)
        )
    )
    model_store, grades = Shelf(models, index), read_judgments(titles_by_category)
    build(engine, model_store, [products_path], wordnet="", workers=1)
    assert model_store.load_model().similar_terms, "the default encoder could not be downloaded"

    with open_proxy_client(engine_url, models) as proxy:

        def fetch_ranking(text, expand):
            hits = get_ranking(
                proxy.post(f"/{index}/_search?expand={expand}", json=build_search_body(text, size=100)).json
            )
            return Ranking([title for title, _ in sorted(hits, key=lambda hit: (-hit[1], hit[0]))], len(hits))

        runs = [{text: fetch_ranking(text, expand) for text in grades} for expand in ("false", "true")]
    result = compare_scores(*(score_run(run, grades) for run in runs))
    assert result.measures[NDCG].change >= MIN_RELATIVE_NDCG_GAIN, result
    assert result.hurt_much <= MAX_REGRESSED_QUERIES, result
