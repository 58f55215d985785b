"""Reproduces the two tables of Nagamatsu and Tanaka, and correlates each measure with human ratings."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.words.markdown import format_table
from expander.evaluate import similarity as scoring
from expander.evaluate.similarity import plot_selectivity
from expander.model.schema import Model
from expander.model.wordnet import WordNet
from expander.readers.word_pairs import Rating, read_ratings
from expander.similarity.measures import Measure

RATING_DATASETS = ("men", "ws353-sim", "simlex999", "ws353-rel", "rg65")
MAX_PAIRS = 4_000


def create_measures(model: Model) -> dict[str, Measure]:
    return {
        **{name: Measure(model, name) for name in ("blend", "pov")},
        **{f"pov-paper, α = {alpha}": Measure(model, "pov-paper", (), alpha) for alpha in (1.2, 1.5, 2.0)},
        **{name: Measure(model, name) for name in ("cooccur", "link", "depth")},
    }


def build_selectivity_tables(model: Model, wordnet: WordNet, plot: Path | None) -> Iterator[str]:
    for title, any_sense in (("commonest sense", False), ("any sense", True)):
        synonyms = scoring.find_wordnet_synonyms(model, wordnet, any_sense=any_sense)
        random_pairs = scoring.sample_random_pairs(synonyms, MAX_PAIRS)
        sample = synonyms[:: -(-len(synonyms) // MAX_PAIRS)]
        selectivities = {
            name: scoring.compute_selectivity(measure, sample, random_pairs)
            for name, measure in create_measures(model).items()
        }
        curves = {name: curve for name, curve in selectivities.items() if curve}
        if plot and not any_sense:
            plot_selectivity(curves, plot)
        yield format_table(
            [
                f"synonyms by {title} ({len(sample):,} pairs)",
                *(f"{coverage:.0%}" for coverage in scoring.COVERAGES),
            ],
            (
                [name, *(f"{curve.compute_random_coverage(coverage):.1%}" for coverage in scoring.COVERAGES)]
                for name, curve in curves.items()
            ),
        )


def build_synonym_correlation_table(model: Model, wordnet: WordNet, ratings_directory: Path) -> str:
    """Reproduce table 2. Synonyms have a separate column, because the paper's subjects rated only those."""
    ratings = read_ratings(ratings_directory / "simlex999.tsv")
    synonyms = [
        rating
        for rating in ratings
        if wordnet.get_senses(rating.pair[0]).keys() & wordnet.get_senses(rating.pair[1]).keys()
    ]
    rows = (
        [
            name,
            *(
                _format_number(
                    scoring.compute_correlation(subset, scoring.score_ratings(measure, subset)).pearson
                )
                for subset in (synonyms, ratings)
            ),
        ]
        for name, measure in create_measures(model).items()
    )
    return format_table(["Pearson, SimLex-999", f"its {len(synonyms)} WordNet synonyms", "all pairs"], rows)


def build_ratings_table(model: Model, word2vec: Any, ratings_directory: Path) -> str:
    ratings_by_dataset = {name: read_ratings(ratings_directory / f"{name}.tsv") for name in RATING_DATASETS}
    scorers = {name: measure for name, measure in create_measures(model).items() if "α = 1" not in name}
    scores = {
        name: {
            dataset: scoring.score_ratings(measure, ratings)
            for dataset, ratings in ratings_by_dataset.items()
        }
        for name, measure in scorers.items()
    }
    if word2vec is not None:
        scores["word2vec"] = {
            dataset: _compute_cosines(word2vec, ratings) for dataset, ratings in ratings_by_dataset.items()
        }
    coverages = (f"{np.mean(~np.isnan(values)):.1%}" for values in scores["blend"].values())
    coverage_row = ["pairs that `blend` knows", *coverages]
    return format_table(
        ["Spearman", *RATING_DATASETS],
        [
            *(
                [name, *_format_cells(ratings_by_dataset, measure_scores)]
                for name, measure_scores in scores.items()
            ),
            coverage_row,
        ],
    )


def build_context_table(model: Model, ratings_directory: Path) -> str:
    ratings = read_ratings(ratings_directory / "scws.tsv")
    distinct_indices = [
        index for index, rating in enumerate(ratings) if rating.pair[0].lower() != rating.pair[1].lower()
    ]
    runs = {
        "no POV": scoring.score_ratings(Measure(model, "blend"), ratings),
        "the contexts as POV": scoring.score_in_context(model, "blend", ratings),
    }
    rows = [
        [
            name,
            *(
                _format_number(
                    scoring.compute_correlation(
                        [ratings[index] for index in indices], scores[indices]
                    ).spearman
                )
                for indices in (list(range(len(ratings))), distinct_indices)
            ),
        ]
        for name, scores in runs.items()
    ]
    return format_table(["Spearman, SCWS", "all pairs", "pairs of different words"], rows)


def _compute_cosines(word2vec: Any, ratings: Sequence[Rating]) -> Any:
    pairs = [[word.lower() for word in rating.pair] for rating in ratings]
    return np.array(
        [word2vec.similarity(*pair) if all(word in word2vec for word in pair) else np.nan for pair in pairs]
    )


def _format_cells(ratings_by_dataset: Mapping[str, list[Rating]], scores: Mapping[str, Any]) -> Iterator[str]:
    for dataset, ratings in ratings_by_dataset.items():
        correlation = scoring.compute_correlation(ratings, scores[dataset])
        yield f"{_format_number(correlation.spearman)} ({_format_number(correlation.spearman_all)})"


def _format_number(value: float | None) -> str:
    return "none" if value is None else f"{value:.3f}"
