import math
import sys

import pytest
from click.testing import CliRunner

from benchmarks.relevance import expected
from benchmarks.relevance.__main__ import main
from benchmarks.relevance.brands import infer_brands
from benchmarks.relevance.hybrid import combine_scores
from benchmarks.relevance.peers import SearchTarget, Word2Vec
from tests.support.catalogue import generate_catalogue
from tests.support.searching import encode_ndjson

PRODUCTS = generate_catalogue(420)
MOCK_GENSIM_MODELS = """
from types import SimpleNamespace

def Word2Vec(sentences, **options):
    assert any("sofa" in sentence for sentence in sentences)
    vectors = {"divan": [2.0, 0.0], "sofa": [4.0, 3.0], "lamp": [0.0, 1.0], "rug": [-1.0, 0.0]}
    return SimpleNamespace(wv=SimpleNamespace(index_to_key=list(vectors), vectors=list(vectors.values())))
"""


@pytest.fixture
def gensim_python(tmp_path, monkeypatch):
    """Return an interpreter whose subprocesses import a mock gensim with fixed vectors."""
    (package := tmp_path / "packages/gensim").mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "models.py").write_text(MOCK_GENSIM_MODELS)
    monkeypatch.setenv("PYTHONPATH", str(package.parent))
    return sys.executable


def run_benchmark(engine_url, data_directory, name, title_words, *options):
    """Write the collection `name` and benchmark it. `title_words` maps queries to a relevant title word."""
    (directory := data_directory / name).mkdir()
    (directory / "corpus.jsonl").write_bytes(encode_ndjson(*PRODUCTS))
    (directory / "queries.jsonl").write_bytes(
        encode_ndjson(*({"_id": text, "text": text} for text in title_words))
    )
    qrels = [
        f"{text}\t{product['_id']}\t1"
        for text, word in title_words.items()
        for product in PRODUCTS
        if word in product["title"]
    ]
    (directory / "qrels.tsv").write_text("\n".join(["query-id\tcorpus-id\tscore", *qrels]))
    common_options = ["--data", str(data_directory), "--url", engine_url, "--collections", name]
    return CliRunner().invoke(
        main, [*common_options, "--build-options", "--workers 1 --encoder none", *options]
    )


def parse_column(output, title, column_index):
    """Return column `column_index` of the table with `title`, keyed by system."""
    rows = output.partition(title)[2].split("\n\n")[1].splitlines()[2:]
    return {cells[0]: cells[column_index] for cells in (row.strip("| ").split(" | ") for row in rows)}


def test_feedback_peers_improve_recall_and_check_reports_deviations(engine_url, tmp_path, monkeypatch):
    monkeypatch.setattr(expected, "EXPECTED_PATH", tmp_path / "expected.json")
    expected.EXPECTED_PATH.write_text('{"med/documents": 420, "med/queries": 2}')
    options = "--systems", "RM3,significant_text", "--check"

    result = run_benchmark(engine_url, tmp_path, "med", {"spout": "kettle"}, *options)

    assert result.exit_code == 1
    assert "med/queries: 1, expected 2" in result.stderr
    assert "med/documents" not in result.stderr
    cells = parse_column(result.stdout, "recall@100 and its change", 1)
    recall = {system: float(cell.split()[0]) for system, cell in cells.items()}
    assert min(recall["RM3"], recall["significant_text"]) > recall["BM25"]


def test_shop_tables_report_recovered_zero_result_searches_by_system(engine_url, tmp_path):
    title_words = {"kettle": "kettle", "backpakc": "backpack", "turquoise kettle": "kettle"}

    result = run_benchmark(
        engine_url, tmp_path, "homedepot", title_words, "--systems", "expander,no spelling"
    )

    assert result.exit_code == 0, result.output
    assert parse_column(result.stdout, "with `operator: and`", 4) == {
        "BM25": "0.0%",
        "fuzziness AUTO": "50.0%",
        "expander": "50.0%",
        "expander with `relax`": "100.0%",
    }
    judged_only = parse_column(result.stdout, "over judged hits only", 1)
    assert judged_only["expander"].startswith("1.000")
    assert judged_only["no spelling"] == judged_only["BM25"] == "0.667"
    assert float(parse_column(result.stdout, "The first page", 3)["expander"].lstrip("×")) > 1


@pytest.mark.parametrize("name", ["wands", "xbox"])
def test_word2vec_is_skipped_with_a_message_without_an_interpreter(engine_url, tmp_path, name):
    result = run_benchmark(engine_url, tmp_path, name, {"sofa": "sofa"}, "--systems", "word2vec")

    assert result.exit_code == 0, result.output
    assert "skipping word2vec: set --word2vec-python" in result.stderr
    assert list(parse_column(result.stdout, "recall@100 and its change", 1)) == ["BM25"]


def test_word2vec_trains_under_the_specified_interpreter(engine_url, tmp_path, gensim_python):
    options = "--systems", "word2vec", "--word2vec-python", gensim_python

    # "zzyzx" is not in the vocabulary, so it is searched without expansion.
    result = run_benchmark(engine_url, tmp_path, "wands", {"divan": "sofa", "zzyzx": "lamp"}, *options)

    assert result.exit_code == 0, result.output
    recall = parse_column(result.stdout, "recall@100 and its change", 1)
    assert float(recall["word2vec"]) > float(recall["BM25"]) == 0


def test_word2vec_weights_the_nearest_terms_and_excludes_query_terms(engine, index, gensim_python):
    engine.request_json("PUT", f"/{index}", {"mappings": {"properties": {"text": {"type": "text"}}}})
    peer = Word2Vec(SearchTarget(engine, index), ["red sofa"], gensim_python, term_count=2)
    assert peer.find_expansions("divan") == pytest.approx({"sofa": math.exp(0.8), "lamp": 1})


def test_invalid_word2vec_interpreter_is_a_usage_error(engine_url, tmp_path):
    options = "--systems", "word2vec", "--word2vec-python", str(tmp_path / "absent")
    result = run_benchmark(engine_url, tmp_path, "wands", {"sofa": "sofa"}, *options)
    assert (result.exit_code, "cannot import gensim" in result.stderr) == (2, True)


def test_brand_includes_the_second_word_only_if_most_titles_share_it():
    titles = ["Blue Peak Fan", "Blue Peak Lamp", "Blue Tarp", "Torvex Drill", "Torvex Saw", "Rillo Tap", ""]
    assert infer_brands(titles) == ["blue peak", "blue peak", "blue", "torvex", "torvex", "rillo", ""]


def test_score_fusion_is_independent_of_scale():
    combined = combine_scores({1: 30, 2: 20, 3: 10}, {3: 0.9, 4: 0.8, 2: 0.5})
    assert combined == pytest.approx({1: 0.5, 2: 0.25, 3: 0.5, 4: 0.375})
    assert combine_scores({}, {1: 0.3}) == {1: 0.5}
