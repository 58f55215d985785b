"""Infer (head, word, role) triples from the stop words between content words, and build the role table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from expander.model.arrays import COUNT_LEVELS, Array, QuantizedRows
from expander.model.lexicon import NO_ID
from expander.model.roles import (
    KIND,
    LISTED,
    MODIFIER,
    NEAR,
    OBJECT,
    PART,
    PREDICATE,
    PREPOSITIONS,
    ROLES,
    SIDE_BITS,
    SIDE_MASK,
    SUBJECT,
    Roles,
)
from ingest.learn.counting import count_pairs, filter_entries, get_row_indices, to_rows
from ingest.learn.sampling import SENTENCE_END_ID, SEPARATOR_ID

# Classes of interchangeable stop words. `_GAP_PATTERNS` refers to each class by its first word.
_STOP_WORD_CLASSES = [
    *("the a an his her their its this these", "is are was were", "has have had", "very more too"),
    *("can may will could would must that which who", "and or nor und oder et ou と や"),
    *("other", "such", "as", "including", "の", "を", "が は", ",", *PREPOSITIONS),
]
_HEAD_LEFT, _HEAD_RIGHT = False, True
# Maps the gap between two content words to their role and to the position of the head.
_GAP_PATTERNS = {
    **dict.fromkeys(("", "の"), (MODIFIER, _HEAD_RIGHT)),
    "the": (OBJECT, _HEAD_LEFT),
    "を": (OBJECT, _HEAD_RIGHT),
    **dict.fromkeys(("can", ", can", "can can", "が"), (SUBJECT, _HEAD_RIGHT)),
    **dict.fromkeys(("is", "is very", "is the", "can is"), (PREDICATE, _HEAD_LEFT)),
    **dict.fromkeys(("has", "has the", "can has", "can has the"), (PART, _HEAD_LEFT)),
    **{
        f"{word}{article}": (ROLES.index(word), _HEAD_LEFT)
        for word in PREPOSITIONS
        for article in ("", " the")
    },
    **dict.fromkeys(("and", ", and", "and the", ","), (LISTED, _HEAD_LEFT)),
    **dict.fromkeys(("such as", ", such as", "such as the", "including", ", including"), (KIND, _HEAD_LEFT)),
    **dict.fromkeys(("and other", ", and other"), (KIND, _HEAD_RIGHT)),
}
_MAX_GAP_LENGTH = 3
_CLASS_BITS = 5
_CLASS_BY_WORD = {
    word: class_id for class_id, words in enumerate(_STOP_WORD_CLASSES, 1) for word in words.split()
}
_UNKNOWN_CLASS = len(_STOP_WORD_CLASSES) + 1

# A word is treated as a verb if it precedes a determiner in more than this share of its triples.
MIN_VERB_OBJECT_SHARE = 0.04
# A table with more distinct triples drops those with count 1, except for hypernyms and rare nodes.
MAX_UNPRUNED_TRIPLES = 500_000
MAX_RARE_NODE_TRIPLES = 100


def _pack_gap(pattern: str) -> int:
    return sum(_CLASS_BY_WORD[word] << _CLASS_BITS * offset for offset, word in enumerate(pattern.split()))


# `_GAP_PATTERNS` as lookup tables, indexed by packed gap.
_GAP_ROLES = np.full(1 << _CLASS_BITS * _MAX_GAP_LENGTH, NEAR, np.int8)
_GAP_HEADS = np.zeros(len(_GAP_ROLES), bool)
_GAP_KEYS = list(map(_pack_gap, _GAP_PATTERNS))
_GAP_ROLES[_GAP_KEYS], _GAP_HEADS[_GAP_KEYS] = zip(*_GAP_PATTERNS.values(), strict=True)


@dataclass(frozen=True, slots=True)
class NodeOccurrences:
    """Parallel arrays for the tokens of a stream that have a node."""

    positions: Array
    nodes: Array
    # The node of the phrase that ends or starts at the token, or NO_ID.
    ending_phrases: Array
    starting_phrases: Array


def classify_words(words: Sequence[str]) -> Array:
    """Return the stop-word class of each word, followed by entries for the negative special ids."""
    classes = np.array([_CLASS_BY_WORD.get(word, _UNKNOWN_CLASS) for word in words], np.uint8)
    classes = np.append(classes, np.full(-SENTENCE_END_ID, _UNKNOWN_CLASS, np.uint8))
    classes[SEPARATOR_ID] = _CLASS_BY_WORD[","]
    return classes


def count_triples(heads: Array, words: Array, roles: Array, node_count: int) -> sparse.csr_array:
    """Return triple counts, with the head as the row and `word << SIDE_BITS | 2 * role` as the column."""
    is_valid = (heads != NO_ID) & (words != NO_ID) & (heads != words)
    columns = words[is_valid].astype(np.int32) << SIDE_BITS | 2 * roles[is_valid].astype(np.int32)
    return count_pairs(heads[is_valid], columns, (node_count, node_count << SIDE_BITS))


def count_surface_triples(
    token_classes: Array, occurrences: NodeOccurrences, node_count: int
) -> sparse.csr_array:
    """Count the triples that match `_GAP_PATTERNS`, which needs no parser."""
    columns = zip(*_iter_surface_triples(token_classes, occurrences), strict=True)
    heads, words, roles = map(np.concatenate, columns)
    return count_triples(heads, words, roles, node_count)


def _iter_surface_triples(
    token_classes: Array, occurrences: NodeOccurrences
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield parallel arrays (heads, words, roles)."""
    positions, nodes = occurrences.positions, occurrences.nodes
    gap_lengths = np.diff(positions) - 1
    gap_keys = np.zeros(len(gap_lengths), np.int32)
    for offset in range(_MAX_GAP_LENGTH):
        classes = token_classes.take(positions[:-1] + offset + 1, mode="clip") * (gap_lengths > offset)
        gap_keys |= classes.astype(np.int32) << _CLASS_BITS * offset
    roles, head_is_right = _GAP_ROLES[gap_keys] * (gap_lengths <= _MAX_GAP_LENGTH), _GAP_HEADS[gap_keys]
    # A comma separates list items only if the next gap continues the list.
    roles[(gap_keys == _pack_gap(",")) & np.append(roles[1:] != LISTED, True)[: len(roles)]] = NEAR

    lefts = np.flatnonzero(roles)
    matched_roles, is_reversed = roles[lefts], head_is_right[lefts]
    # Skip one modifier on the right: in "of the electric guitar", the noun is the last word.
    is_adjacent = np.append(gap_lengths == 0, [False, False])
    skips_modifier = (
        is_adjacent[lefts + 1]
        & ~is_adjacent[lefts + 2]
        & ~np.isin(matched_roles, (MODIFIER, LISTED, SUBJECT))
    )
    rights = lefts + 1 + skips_modifier
    for left, right in (
        (nodes[lefts], nodes[rights]),
        (occurrences.ending_phrases[lefts], nodes[rights]),
        (nodes[lefts], occurrences.starting_phrases[lefts + 1]),
    ):
        yield np.where(is_reversed, right, left), np.where(is_reversed, left, right), matched_roles

    # A hypernym applies to all items of a list: "fish such as pike, perch and trout" gives three triples.
    list_starts = np.maximum.accumulate(np.where(roles != LISTED, np.arange(len(roles)), 0))
    items = np.flatnonzero((roles == LISTED) & (roles[list_starts] == KIND) & ~head_is_right[list_starts])
    items = items[~is_adjacent[items + 1]]
    yield nodes[list_starts[items]], nodes[items + 1], np.full(len(items), KIND, np.int8)


def resolve_verb_roles(triples: sparse.csr_array, totals: Array) -> sparse.csr_array:
    """Relabel modifier triples that contain a verb: "eat fish" as an object, "fish eat" as a subject."""
    heads, words, roles = _unpack_triples(triples)
    object_counts = np.bincount(heads, triples.data * (roles == OBJECT), triples.shape[0])
    is_verb = object_counts > MIN_VERB_OBJECT_SHARE * totals + 1
    is_object = (roles == MODIFIER) & is_verb[words] & ~is_verb[heads]
    roles[(roles == MODIFIER) & is_verb[heads]] = SUBJECT
    roles[is_object] = OBJECT
    heads, words = np.where(is_object, words, heads), np.where(is_object, heads, words)
    return sparse.csr_array((triples.data, (heads, words << SIDE_BITS | 2 * roles)), shape=triples.shape)


def select_list_and_hypernym_triples(triples: sparse.csr_array) -> sparse.csr_array:
    return filter_entries(triples, (triples.indices & SIDE_MASK) <= 2 * KIND)


def prune_triples(triples: sparse.csr_array) -> tuple[sparse.csr_array, Array]:
    """Return the retained triples, and each node's triple count before pruning."""
    totals = triples.sum(axis=1) + np.bincount(triples.indices >> SIDE_BITS, triples.data, triples.shape[0])
    if triples.nnz <= MAX_UNPRUNED_TRIPLES:
        return triples, totals
    heads, words, roles = _unpack_triples(triples)
    is_rare = totals <= MAX_RARE_NODE_TRIPLES
    is_retained = (triples.data > 1) | (roles == KIND) | is_rare[heads] | is_rare[words]
    return filter_entries(triples, is_retained), totals


def build_role_table(triples: sparse.csr_array, totals: Array) -> Roles:
    """Store each triple in the rows of both its head and its word."""
    heads, words, roles = _unpack_triples(triples)
    inverse = sparse.csr_array(
        (triples.data, (words, heads << SIDE_BITS | 2 * roles + 1)), shape=triples.shape
    )
    table = triples + inverse
    table.data = np.minimum(table.data, np.iinfo(np.uint16).max)
    return Roles(QuantizedRows.from_rows(to_rows(table, np.uint16), COUNT_LEVELS), totals.astype(np.float32))


def _unpack_triples(triples: sparse.csr_array) -> tuple[Array, Array, Array]:
    """Return (heads, words, roles) for the stored entries."""
    columns = triples.indices.astype(np.int32, copy=False)
    return get_row_indices(triples), columns >> SIDE_BITS, (columns & SIDE_MASK) >> 1
