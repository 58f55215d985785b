"""Evaluates prototypes and properties on BLESS (Baroni and Lenci 2011)."""

import random
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.words.markdown import format_table
from expander.model.arrays import select_top_k
from expander.model.lexicon import NO_ID
from expander.model.schema import Model
from expander.readers.delimited import read_table
from expander.similarity.properties import find_properties, find_shared_contexts
from expander.similarity.prototypes import find_prototypes

SETS_PER_SIZE = 8
TOP_K = 5
DESCRIPTIVE_RELATIONS = ("attri", "event", "mero")


def sample_word_sets(model: Model, path: Path, seed: int) -> Iterator[tuple[list[str], list[str]]]:
    """Yield (two to five in-vocabulary words of a class, all its members). A sample is a proper subset."""
    classes = defaultdict(list)
    for _, (word, name) in read_table(path)[1:]:
        classes[name].append(word)
    rng = random.Random(seed)
    for members in classes.values():
        known_words = [word for word in members if model.get_node(word) != NO_ID]
        for size in range(2, min(6, len(known_words))):
            yield from ((rng.sample(known_words, size), members) for _ in range(SETS_PER_SIZE))


def build_explanation_table(model: Model, ratings_directory: Path, seed: int = 0) -> str:
    related = defaultdict(set)
    for _, (word, other, relation) in read_table(ratings_directory / "bless-relations.tsv")[1:]:
        related[word, relation].add(model.get_key(other))
    outcomes: dict[str, list[bool]] = defaultdict(list)
    for words, members in sample_word_sets(model, ratings_directory / "bless-categories.tsv", seed):
        nodes = [model.get_node(word) for word in words]
        prototype_keys = {model.get_key(row["term"]) for row in find_prototypes(model, nodes, None)[:TOP_K]}
        member_keys = set(map(model.get_key, members))
        cohyponym_keys = member_keys.union(*(related[word, "coord"] for word in members))
        outcomes["sets with a top-5 prototype among the class's concepts"].append(
            bool(prototype_keys & member_keys)
        )
        outcomes["the same, counting the concepts' co-hyponyms too"].append(
            bool(prototype_keys & cohyponym_keys)
        )

        expected_keys = set().union(
            *(related[word, relation] for word in words for relation in DESCRIPTIVE_RELATIONS)
        )
        contexts, counts = find_shared_contexts(model, nodes)
        properties = [row["term"] for row in find_properties(model, nodes, None)[:TOP_K]]
        frequent_contexts = model.lexicon.get_node_words(contexts[select_top_k(counts.sum(axis=0), TOP_K)])
        outcomes["sets with a property"].append(bool(properties))
        for name, terms in (
            ("top-5 properties", properties),
            ("the 5 most frequent shared contexts", frequent_contexts),
        ):
            outcomes[f"attributes, events and parts among {name}"] += [
                model.get_key(term) in expected_keys for term in terms
            ]
    rows = ([name, f"{sum(hits)} of {len(hits)}", f"{np.mean(hits):.1%}"] for name, hits in outcomes.items())
    return format_table(["BLESS", "count", "share"], rows)
