"""Case roles: counts of (head, word, role) triples (Nagamatsu and Tanaka, section 3.2).

A side is a role with a direction, relative to one node of a triple: `2 * role` if the other node is the
dependent word, and `2 * role + 1` if the other node is the head.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from expander.model.arrays import Array, QuantizedRows

PREPOSITIONS = ("of", "in", "on", "with", "for", "to", "from", "by", "at")
# For each role: the label of the dependent word, and the label of the head. Models store roles by index, so
# the order must not change.
_SIDE_NAMES_BY_ROLE = {
    "near": ("near", "near"),
    "listed": ("listed with", "listed with"),
    "kind": ("example", "hypernym"),
    "modifier": ("modifier", "modified"),
    "object": ("object", "done to it"),
    "subject": ("subject", "done by it"),
    "predicate": ("predicate", "described"),
    "part": ("part", "owner"),
    **{word: (f"after {word}", f"before {word}") for word in PREPOSITIONS},
}
ROLES = tuple(_SIDE_NAMES_BY_ROLE)
NEAR, LISTED, KIND, MODIFIER, OBJECT, SUBJECT, PREDICATE, PART = range(8)
SIDE_NAMES = tuple(name for names in _SIDE_NAMES_BY_ROLE.values() for name in names)
SIDE_BITS = 6
SIDE_MASK = (1 << SIDE_BITS) - 1
# The pseudocount added to each side in a role profile.
_PROFILE_SMOOTHING = 0.01


class SharedContext(NamedTuple):
    """A word that co-occurs with both an expansion and its source, and its label from `SIDE_NAMES`."""

    term: str
    role: str


@dataclass(frozen=True)
class Roles:
    # Triple counts by node, with column `other_node << SIDE_BITS | side`. A triple is in both nodes' rows.
    rows: QuantizedRows
    # For each node: its total triple count, including triples that were pruned as too rare.
    totals: Array

    @cached_property
    def total_count(self) -> float:
        return float(self.totals.sum(dtype=np.float64))

    def get_triples(self, node: int) -> tuple[Array, Array, Array]:
        """Return the triples of `node` as parallel arrays (other node, side, count), sorted by other node."""
        columns, counts = self.rows[node]
        return columns >> SIDE_BITS, columns & SIDE_MASK, counts.astype(np.float64)

    def compute_profiles(self, nodes: Array) -> Array:
        """Return one row per node: the smoothed distribution of its triples over sides."""
        row_indices, columns, counts = self.rows.gather_rows(nodes)
        side_count = len(SIDE_NAMES)
        cells = row_indices * side_count + (columns & SIDE_MASK)
        table = (np.bincount(cells, counts, len(nodes) * side_count) + _PROFILE_SMOOTHING).reshape(
            -1, side_count
        )
        profiles: Array = table / table.sum(axis=1, keepdims=True)
        return profiles

    def get_sides_between(self, node: int, other: int) -> tuple[Array, Array]:
        """Return the sides that `other` has relative to `node`, and the count of each."""
        columns, counts = self.rows[node]
        start, end = columns.searchsorted(np.array([other, other + 1], columns.dtype) << SIDE_BITS)
        return columns[start:end] & SIDE_MASK, counts[start:end].astype(np.float64)
