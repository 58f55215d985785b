import json

import pytest
from click.testing import CliRunner

from expander.cli import main
from expander.model.store import Shelf
from tests.support.models import learn_model_directory
from tests.support.wordnet import write_wordnet


@pytest.fixture(scope="module")
def run_cli(tmp_path_factory, texts):
    models_directory = tmp_path_factory.mktemp("commands")
    wordnet = write_wordnet(
        models_directory / "wordnet",
        {word for text in texts for word in text.lower().split() if word.isalpha()},
    )
    for index, options in (("shop", {"wordnet": wordnet}), ("plain", {})):
        Shelf(models_directory, index).publish_model(
            learn_model_directory(models_directory, texts, **options)
        )

    def run_cli(*arguments, index="shop"):
        return CliRunner().invoke(
            main, [*map(str, arguments), "--index", index, "--models", str(models_directory)]
        )

    return run_cli


def test_similar_and_explain_print_tables_and_json(run_cli):
    assert "trout" in run_cli("similar", "bass", "--pov", "fishing,lake").stdout
    (row,) = json.loads(run_cli("similar", "sofa", "table", "--measure", "link", "--json").stdout)
    assert row == {"term": "table", "similarity": 0.25}
    assert "hypernyms" in run_cli("explain", "sofa", "table").stdout
    assert list(json.loads(run_cli("explain", "sofa", "--json").stdout)) == [
        "properties",
        "prototypes",
        "hypernyms",
        "relations",
    ]


def test_evaluate_similarity_scores_every_measure(run_cli, tmp_path):
    ratings_path = tmp_path / "ratings.csv"
    ratings_path.write_text("word1,word2,score\nsofa,couch,9\nsofa,table,5\nsofa,trout,1\nsofa,zebra,3\n")
    report = json.loads(
        run_cli("evaluate", "similarity", ratings_path, "--plot", tmp_path / "plot.svg", "--json").stdout
    )
    by_measure = {row["measure"]: row for row in report["correlation"]}
    assert list(by_measure) == ["pov", "pov-paper", "cooccur", "depth", "link"]
    # The unknown pair scores 0, which swaps the last two ranks: Spearman is 1 - 6 * 2 / (4 * 15).
    assert [by_measure["link"][key] for key in ("pairs", "known", "spearman", "spearman_all")] == [
        4,
        3,
        1,
        0.8,
    ]
    assert report["selectivity"][0] | {"random": 0} == {
        "measure": "pov",
        "synonyms": 3,
        "random": 0,
        "at 80%": 0,
        "at 90%": 0,
        "at 95%": 0,
    }
    assert "synonym pairs covered" in (tmp_path / "plot.svg").read_text()


def test_rating_contexts_are_used_as_point_of_view(run_cli, tmp_path):
    rows = [("trout", 9, "lake"), ("trout", 2, "concert"), ("guitar", 1, "lake"), ("guitar", 8, "concert")]
    lines = [f"bass\t{other}\t{score}\ta <b> bass </b> at the {topic}" for other, score, topic in rows]
    (ratings_path := tmp_path / "ratings.tsv").write_text("\n".join(["a\tb\tscore\tcontext1", *lines]))
    result = run_cli("evaluate", "similarity", ratings_path, "--measure", "pov", "--json", index="plain")
    without_context, with_context = json.loads(result.stdout)["correlation"]
    assert with_context["spearman"] > abs(without_context["spearman"])
    assert "--synonyms" in result.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("sofa,couch,9\nsofa,rug,high\n", "line 2: the score 'high'"),
        ("sofa couch\n", "line 1"),
        ("", "no word pairs"),
    ],
)
def test_invalid_ratings_file_reports_the_line(run_cli, tmp_path, content, message):
    (ratings_path := tmp_path / "ratings.csv").write_text(content)
    result = run_cli("evaluate", "similarity", ratings_path)
    assert result.exit_code == 1
    assert message in result.stderr
