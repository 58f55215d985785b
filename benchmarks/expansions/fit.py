"""Fit the weights of `ingest.learn.confidence` to pairs.tsv, and report leave-one-collection-out AUC.

python -m benchmarks.expansions.fit --models DIR homedepot=INDEX wikinews=INDEX ...

The pairs were sampled from the encoder's unguarded neighbors and labelled by a language model.
"""

import csv
from pathlib import Path

import click
import numpy as np
from scipy import optimize, special, stats

from benchmarks.passages import print_table
from expander.cli.options import models_option
from expander.model.similar_terms import GUARDS
from expander.model.store import Shelf
from ingest.learn.budgets import Budgets
from ingest.learn.confidence import FEATURE_WEIGHTS, classify_guards, compute_features
from ingest.learn.encoder import load_encoder
from ingest.learn.encoder_files import ENGLISH
from ingest.learn.guards import detect_antonyms
from ingest.learn.similar_terms import find_candidate_pairs, get_encoder_cache
from ingest.progress import Progress

LABELS = ("no", "related", "substitute")
L2_PENALTY = 0.02


def load_labelled_features(model_store: Shelf, collection: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the feature matrix and the indices into `LABELS` for the labelled pairs of `collection`."""
    with Path(__file__).with_name("pairs.tsv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["collection"] == collection]
    labels = {f"{row['source']}|{row['term']}".encode(): LABELS.index(row["label"]) for row in rows}
    model = model_store.load_model()
    pairs, _ = find_candidate_pairs(
        model, load_encoder(ENGLISH), get_encoder_cache(model), [], Budgets(), Progress()
    )
    texts = pairs.words.texts
    keys = np.strings.add(np.strings.add(texts[pairs.sources], b"|"), texts[pairs.targets])
    features = compute_features(model, pairs)
    guards = classify_guards(model, pairs, features, detect_antonyms(model, pairs))
    # Pairs with the "look-alike" guard are included, because the weight of `shared_subword` depends on them.
    is_eligible = np.isin(guards, [0, GUARDS.index("look-alike")])
    selected = np.flatnonzero(np.isin(keys, list(labels)) & is_eligible)
    matrix = np.column_stack([features[name][selected] for name in FEATURE_WEIGHTS])
    return matrix, np.array([labels[key] for key in keys[selected]])


def fit_logistic_regression(features: np.ndarray, is_positive: np.ndarray) -> np.ndarray:
    def compute_loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds = features @ weights
        loss = np.logaddexp(0, log_odds).sum() - log_odds[is_positive].sum() + L2_PENALTY * weights @ weights
        return loss, features.T @ (special.expit(log_odds) - is_positive) + 2 * L2_PENALTY * weights

    return optimize.minimize(
        compute_loss_and_gradient, np.zeros(features.shape[1]), jac=True, method="L-BFGS-B"
    ).x


def compute_auc(scores: np.ndarray, is_positive: np.ndarray) -> float:
    """Return the area under the ROC curve, as the normalized Mann-Whitney U statistic."""
    u_statistic = stats.mannwhitneyu(scores[is_positive], scores[~is_positive]).statistic
    return u_statistic / (is_positive.sum() * (~is_positive).sum())


@click.command(help=__doc__)
@models_option
@click.argument("indices", nargs=-1, required=True, metavar="COLLECTION=INDEX...")
def main(models: Path, indices: tuple[str, ...]) -> None:
    index_by_collection = dict(pair.split("=") for pair in indices)
    datasets = {
        name: load_labelled_features(Shelf(models, index), name)
        for name, index in index_by_collection.items()
    }

    def fit_weights(names: list[str]) -> list[np.ndarray]:
        """Return the weights for related terms and for substitutes, fitted on the collections `names`."""
        features, labels = (np.concatenate([datasets[name][part] for name in names]) for part in (0, 1))
        return [fit_logistic_regression(features, labels >= min_label) for min_label in (1, 2)]

    rows = []
    for name, (features, labels) in datasets.items():
        fitted = fit_weights([other for other in datasets if other != name])
        aucs = [
            compute_auc(features @ weights, labels >= min_label)
            for min_label, weights in enumerate(fitted, 1)
        ]
        rows.append([name, len(labels), *(f"{auc:.2f}" for auc in aucs)])
    print_table(["left out", "pairs", "AUC, related", "AUC, substitute"], rows)
    for name, related, substitute in zip(FEATURE_WEIGHTS, *fit_weights(list(datasets)), strict=True):
        click.echo(f'    "{name}": ({related:.2f}, {substitute:.2f}),')


if __name__ == "__main__":
    main()
