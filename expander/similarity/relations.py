"""Relations between words that are related but not similar ("bus", "road"), or similar only transitively."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from expander.model.arrays import select_top_k
from expander.model.roles import ROLES
from expander.model.schema import Model

MAX_RELATIONS = 6
MAX_ROLES_PER_PAIR = 2
# A role is reported if it accounts for at least this fraction of the pair's triples.
MIN_ROLE_FRACTION = 0.15
# A bridge is a word that is similar to every input word.
MAX_BRIDGES = 3
MIN_BRIDGE_SIMILARITY = 0.3
MIN_ANALOGY_SIMILARITY = 0.3
_NEIGHBOR_COUNT = 30
_PHRASE_TEMPLATES = {
    "listed": "{head} and {word}",
    "kind": "{head} such as {word}",
    "modifier": "{word} {head}",
    "object": "{head} (the) {word}",
    "subject": "{word} (can) {head}",
    "predicate": "{head} is {word}",
    "part": "{head} has {word}",
}


def find_relations(
    model: Model, nodes: Sequence[int], *, has_shared_properties: bool
) -> list[dict[str, Any]]:
    """Return `relation`, `term` and `why` for each relation. Bridges come first if no property is shared."""
    rows = [row for pair in combinations(nodes, 2) for row in _iter_direct_relations(model, *pair)]
    if len(nodes) > 1 and not has_shared_properties:
        rows = [*_iter_bridges(model, nodes), *rows]
    return rows[:MAX_RELATIONS]


def _make_row(relation: str, term: str, explanation: str) -> dict[str, Any]:
    return {"relation": relation, "term": term, "why": explanation}


def _format_phrase(model: Model, node: int, other: int, side: int) -> str:
    """Return a phrase, such as "bus on road", in which `other` has `side` relative to `node`."""
    role = ROLES[side // 2]
    head, word = model.lexicon.get_node_words(np.array([other, node] if side % 2 else [node, other]))
    return _PHRASE_TEMPLATES.get(role, "{head} {role} {word}").format(head=head, word=word, role=role)


def _iter_direct_relations(model: Model, node: int, other: int) -> Iterator[dict[str, Any]]:
    """Yield the most frequent roles between two nodes and an analogy, or else their co-occurrence."""
    sides, counts = model.roles.get_sides_between(node, other)
    top_sides = [
        sides[index]
        for index in select_top_k(counts, MAX_ROLES_PER_PAIR)
        if counts[index] >= MIN_ROLE_FRACTION * counts.sum()
    ]
    if len({side // 2 for side in top_sides}) == 1:  # one role in both directions: report it once
        top_sides = top_sides[:1]
    for side in top_sides:
        phrase = _format_phrase(model, node, other, side)
        yield _make_row(ROLES[side // 2], phrase, f"the documents say “{phrase}”")
    if top_sides and ROLES[top_sides[0] // 2] != "listed":
        yield from _iter_analogies(model, node, other, int(top_sides[0]))
    elif not top_sides and (
        model.get_cooccurrence_count(node, other) or model.get_cooccurrence_count(other, node)
    ):
        word, other_word = model.lexicon.get_node_words(np.array([node, other]))
        yield _make_row("near", f"{word}, {other_word}", f"{word} appears near {other_word}")


def _iter_analogies(model: Model, node: int, other: int, side: int) -> Iterator[dict[str, Any]]:
    """Yield at most one similar pair of words in the same role: "train on track" for "bus on road"."""
    is_eligible, vectors = model.get_explanation_mask([node, other]), model.vectors
    similarities = vectors @ vectors[node] * is_eligible
    candidates = []
    for neighbor in select_top_k(similarities, _NEIGHBOR_COUNT).tolist():
        partners, sides, counts = model.roles.get_triples(neighbor)
        partners = partners[(sides == side) & (counts > 1) & is_eligible[partners]]
        scores = np.minimum(vectors[partners] @ vectors[other], similarities[neighbor])
        candidates += [(score, neighbor, partner) for score, partner in zip(scores, partners, strict=True)]
    if candidates and (best_candidate := max(candidates))[0] >= MIN_ANALOGY_SIMILARITY:
        phrase = _format_phrase(model, best_candidate[1], best_candidate[2], side)
        yield _make_row("analogy", phrase, f"“{_format_phrase(model, node, other, side)}” is like “{phrase}”")


def _iter_bridges(model: Model, nodes: Sequence[int]) -> Iterator[dict[str, Any]]:
    """Yield the words that share a context with each of `nodes`, and so propagate similarity between them."""
    is_eligible = model.get_explanation_mask(nodes)
    similarities = (model.vectors @ model.vectors[nodes].T).min(axis=1) * is_eligible
    words = model.lexicon.get_node_words(np.array(nodes))
    remaining_count = MAX_BRIDGES
    for bridge in select_top_k(similarities, _NEIGHBOR_COUNT).tolist():
        contexts, gains = model.links.properties[bridge]
        shared_masks = [
            np.isin(contexts, model.links.counts[node][0]) & is_eligible[contexts] for node in nodes
        ]
        if (
            remaining_count
            and similarities[bridge] >= MIN_BRIDGE_SIMILARITY
            and all(map(np.any, shared_masks))
        ):
            bridge_word, *context_words = model.lexicon.get_node_words(
                np.array([bridge, *(contexts[(gains * mask).argmax()] for mask in shared_masks)])
            )
            steps = ", and ".join(
                f"with {context} like {word}" for context, word in zip(context_words, words, strict=True)
            )
            yield _make_row(
                "through", bridge_word, f"they are alike through {bridge_word}, which goes {steps}"
            )
            remaining_count -= 1
