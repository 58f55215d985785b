"""Evaluation of word similarity measures: selectivity, and correlation with human ratings."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy import stats

from expander.errors import ExpanderError, UnknownWordError
from expander.model.arrays import Array
from expander.model.schema import Model
from expander.model.wordnet import WordNet
from expander.readers.word_pairs import Rating, WordPair
from expander.similarity.measures import Measure
from expander.similarity.pov import DEFAULT_ALPHA

# Synonym coverages at which selectivity is reported.
COVERAGES = (0.8, 0.9, 0.95)
# Number of words on each side of a rated word that form its point of view.
CONTEXT_WINDOW_SIZE = 12
# Panel title -> (minimum synonym coverage, maximum random coverage) in percent. The second panel shows the
# range in which a measure is used in practice.
_PLOT_PANELS = {"Selectivity": (0, 100), "Magnified": (70, 60)}


@dataclass(frozen=True, slots=True)
class Selectivity:
    """How well a measure separates synonym pairs from random pairs (section 2.2 of the first paper)."""

    synonym_scores: Array
    random_scores: Array

    def compute_random_coverage(self, coverage: float) -> float:
        """Return the fraction of random pairs that pass a score threshold. Lower is better.

        The threshold is the highest one that the fraction `coverage` of the synonym pairs pass.
        """
        covered_count = max(int(np.ceil(round(coverage * len(self.synonym_scores), 9))), 1)
        threshold = np.sort(self.synonym_scores)[-covered_count]
        return float(np.mean(self.random_scores >= threshold))


@dataclass(frozen=True, slots=True)
class Correlation:
    """Correlation of scores with ratings; None if either is constant. The field names are JSON keys."""

    pairs: int
    # Number of pairs with both words in the vocabulary. `spearman` and `pearson` use only these.
    known: int
    spearman: float | None
    pearson: float | None
    # Over all pairs, with a score of 0 for out-of-vocabulary pairs.
    spearman_all: float | None


def find_wordnet_synonyms(model: Model, wordnet: WordNet, *, any_sense: bool = False) -> list[WordPair]:
    """Return pairs of model words with the same most frequent sense, or any shared sense if `any_sense`."""
    node_words = model.lexicon.get_node_words(np.flatnonzero(model.node_shown))
    words = [word for word in node_words if wordnet.lemmas.find(word) is not None]
    word_indices, synsets, sense_weights = wordnet.find_senses(words)
    order = np.lexsort((-sense_weights, word_indices))
    selected = order if any_sense else order[np.unique(word_indices[order], return_index=True)[1]]
    words_by_synset: dict[int, set[str]] = {}
    for word_index, synset in zip(word_indices[selected].tolist(), synsets[selected].tolist(), strict=True):
        if " " not in words[word_index]:
            words_by_synset.setdefault(synset, set()).add(words[word_index])
    pairs = {pair for group in words_by_synset.values() for pair in combinations(sorted(group), 2)}
    return sorted((word, other) for word, other in pairs if model.get_key(word) != model.get_key(other))


def sample_random_pairs(synonyms: Sequence[WordPair], count: int) -> list[WordPair]:
    """Return up to `count` non-synonym pairs of the words in `synonyms`, so word frequencies are the same."""
    rng, words = random.Random(0), [word for pair in synonyms for word in pair]
    synonym_sets = {frozenset(pair) for pair in synonyms}
    samples = ((rng.choice(words), rng.choice(words)) for _ in range(count))
    return [pair for pair in samples if pair[0] != pair[1] and frozenset(pair) not in synonym_sets]


def compute_selectivity(
    measure: Measure, synonyms: Sequence[WordPair], random_pairs: Sequence[WordPair]
) -> Selectivity | None:
    """Score the in-vocabulary pairs. Return None if `synonyms` or `random_pairs` has none."""
    scores = [
        measure.score_pairs([pair for pair in pairs if all(map(measure.has_word, pair))])
        for pairs in (synonyms, random_pairs)
    ]
    return Selectivity(*scores) if all(map(len, scores)) else None


def plot_selectivity(curves: Mapping[str, Selectivity], path: Path) -> None:
    """Plot one curve per measure name to `path`, as in figures 4 and 5 of the first paper."""
    try:
        from matplotlib import rc_context
        from matplotlib.figure import Figure
    except ImportError as error:
        raise ExpanderError("--plot needs matplotlib: install this package with its [plot] extra") from error
    figure = Figure(figsize=(10, 4), layout="constrained")
    for panel_number, (title, (min_x, max_y)) in enumerate(_PLOT_PANELS.items(), 1):
        axes = figure.add_subplot(1, len(_PLOT_PANELS), panel_number)
        coverages = np.linspace(min_x, 100, 61)
        for name, curve in curves.items():
            axes.plot(
                coverages, [100 * curve.compute_random_coverage(x / 100) for x in coverages], label=name
            )
        axes.set(title=title, xlim=(min_x, 100), ylim=(-1, max_y))
        axes.set(xlabel="synonym pairs covered, %", ylabel="random pairs covered, %")
        axes.grid(alpha=0.3)
    figure.axes[0].legend()
    try:
        with rc_context({"svg.fonttype": "none", "svg.hashsalt": "selectivity"}):
            figure.savefig(path, format=path.suffix[1:] or "png")
    except ValueError as error:
        raise ExpanderError(f"cannot write {path}: {error}") from error


def compute_correlation(ratings: Sequence[Rating], scores: Array) -> Correlation:
    """Correlate `scores`, which are NaN for out-of-vocabulary pairs, with `ratings`."""
    human_scores, is_known = np.array([rating.score for rating in ratings]), ~np.isnan(scores)

    def compute_coefficient(function_name: str, predicted: Array, expected: Array) -> float | None:
        is_defined = len(predicted) > 1 and np.ptp(predicted) > 0 and np.ptp(expected) > 0
        if not is_defined:
            return None
        return round(float(getattr(stats, function_name)(predicted, expected).statistic), 4)

    return Correlation(
        len(ratings),
        int(is_known.sum()),
        compute_coefficient("spearmanr", scores[is_known], human_scores[is_known]),
        compute_coefficient("pearsonr", scores[is_known], human_scores[is_known]),
        compute_coefficient("spearmanr", np.nan_to_num(scores), human_scores),
    )


def score_ratings(measure: Measure, ratings: Sequence[Rating]) -> Array:
    """Return the similarity of each rated pair, or NaN if a word is out of vocabulary."""
    known_indices = [index for index, rating in enumerate(ratings) if all(map(measure.has_word, rating.pair))]
    scores = np.full(len(ratings), np.nan)
    scores[known_indices] = measure.score_pairs([ratings[index].pair for index in known_indices])
    return scores


def score_in_context(
    model: Model, measure_name: str, ratings: Sequence[Rating], alpha: float = DEFAULT_ALPHA
) -> Array:
    """Score each rated pair with the context words of its two words as the point of view."""
    scores = []
    for rating in ratings:
        pov = [word for context in rating.contexts for word in _extract_context_words(context)]
        try:
            measure = Measure(model, measure_name, pov, alpha)
        except UnknownWordError:
            measure = Measure(model, measure_name, (), alpha)
        scores.append(score_ratings(measure, [rating])[0])
    return np.array(scores)


def _extract_context_words(context: str) -> list[str]:
    """Return the words around the rated word, which is in <b> tags, or all words if there are no tags."""
    before, tag, remainder = context.partition("<b>")
    if not tag:
        return context.split()
    after = remainder.partition("</b>")[2]
    return [*before.split()[-CONTEXT_WINDOW_SIZE:], *after.split()[:CONTEXT_WINDOW_SIZE]]
