"""The third pass, which counts co-occurrences, triples and passage terms, and the co-occurrence table."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse

from expander.model.arrays import (
    COUNT_LEVELS,
    GAIN_LEVELS,
    Array,
    QuantizedRows,
    SparseRows,
    find_in_sorted,
    find_run_starts,
)
from expander.model.lexicon import NO_ID
from expander.model.roles import SIDE_BITS, SIDE_MASK
from expander.model.schema import Cooccurrences
from expander.similarity.information_gain import compute_information_gain
from ingest.learn.budgets import Budgets
from ingest.learn.collocations import find_phrase_occurrences
from ingest.learn.counting import count_pairs, filter_entries, iter_row_blocks, select_top_per_row, to_rows
from ingest.learn.passages import PassageContext, PassageCounts, count_passages
from ingest.learn.roles import NodeOccurrences, count_surface_triples
from ingest.learn.sampling import (
    SENTENCE_END_ID,
    SampledChunk,
    build_token_stream,
    find_adjacent_terms,
    lookup_by_word,
    map_tokens_to_word_ids,
)

# Window radius in nodes, within one sentence. Stop words and numbers do not count towards the distance.
WINDOW_SIZE = 3
# A property is labelled with a role if that role accounts for this share of the pair's co-occurrences.
MIN_ROLE_SHARE = 0.25


@dataclass(frozen=True, slots=True)
class CountingContext:
    """Lookup tables for every task, by vocabulary word id. In `word_node`, phrases follow the words."""

    vocabulary: pa.Array
    content_term: Array
    phrase_keys: Array
    word_node: Array
    word_class: Array
    node_count: int
    passages: PassageContext


@dataclass(frozen=True, slots=True)
class ChunkCounts:
    # Upper triangular: the row is the lower node id of each pair.
    pairs: sparse.csr_array
    triples: sparse.csr_array
    # None for background text.
    passages: PassageCounts | None


def count_cooccurrences(sampled: SampledChunk, *, context: CountingContext) -> ChunkCounts:
    stream = build_token_stream(sampled, map_tokens_to_word_ids(sampled, context.vocabulary))
    terms = lookup_by_word(context.content_term, stream.words)
    phrase_starts, phrases = find_phrase_occurrences(terms, find_adjacent_terms(terms), context.phrase_keys)
    phrase_words = (phrases + len(context.vocabulary)).astype(np.int32)
    phrase_nodes = context.word_node[phrase_words]
    occurrences = _find_node_occurrences(stream.words, context.word_node, phrase_starts, phrase_nodes)
    pairs = _count_window_pairs(stream.words, occurrences, phrase_starts, phrase_nodes, context.node_count)
    triples = count_surface_triples(context.word_class[stream.words], occurrences, context.node_count)
    if sampled.chunk.is_background:
        return ChunkCounts(pairs, triples, None)
    words = np.concatenate([stream.words[terms != NO_ID], phrase_words])
    positions = np.concatenate([np.flatnonzero(terms != NO_ID), phrase_starts])
    return ChunkCounts(pairs, triples, count_passages(stream, words, positions, context.passages))


def _find_node_occurrences(
    words: Array, word_node: Array, phrase_starts: Array, phrase_nodes: Array
) -> NodeOccurrences:
    token_nodes = lookup_by_word(word_node, words)
    positions = np.flatnonzero(token_nodes != NO_ID)
    starting_phrases, ending_phrases = np.full((2, len(words)), NO_ID, np.int32)
    starting_phrases[phrase_starts] = ending_phrases[phrase_starts + 1] = phrase_nodes
    return NodeOccurrences(
        positions, token_nodes[positions], ending_phrases[positions], starting_phrases[positions]
    )


def _count_window_pairs(
    words: Array, occurrences: NodeOccurrences, phrase_starts: Array, phrase_nodes: Array, node_count: int
) -> sparse.csr_array:
    nodes, positions = occurrences.nodes.astype(np.uint16), occurrences.positions
    token_sentences = (words == SENTENCE_END_ID).cumsum(dtype=np.int32)
    sentences = token_sentences[positions]
    left_parts, right_parts = [], []
    for distance in range(1, WINDOW_SIZE + 1):
        in_same_sentence = sentences[:-distance] == sentences[distance:]
        left_parts.append(nodes[:-distance][in_same_sentence])
        right_parts.append(nodes[distance:][in_same_sentence])

    # A phrase is an additional node, whose window excludes its own two words.
    starts, phrase_nodes = phrase_starts[phrase_nodes != NO_ID], phrase_nodes[phrase_nodes != NO_ID]
    before, after = positions.searchsorted(starts) - 1, positions.searchsorted(starts + 2)
    for offset in range(WINDOW_SIZE):
        for neighbors in (before - offset, after + offset):
            valid = np.flatnonzero((neighbors >= 0) & (neighbors < len(nodes)))
            valid = valid[sentences[neighbors[valid]] == token_sentences[starts[valid]]]
            left_parts.append(phrase_nodes[valid].astype(np.uint16))
            right_parts.append(nodes[neighbors[valid]])

    left, right = np.concatenate(left_parts), np.concatenate(right_parts)
    is_distinct = left != right
    return count_pairs(
        np.minimum(left, right)[is_distinct], np.maximum(left, right)[is_distinct], (node_count, node_count)
    )


def build_cooccurrences(
    counts: sparse.csr_array, roles: SparseRows, property_mask: Array, budgets: Budgets, thread_count: int
) -> Cooccurrences:
    """Prune the symmetric matrix `counts` to each node's contexts with the highest information gain.

    A node's properties, which explanations display, are its best contexts among those in `property_mask`.
    """
    totals = np.maximum(counts.sum(axis=1), 1).astype(np.float32)
    with ThreadPoolExecutor(thread_count) as pool:
        blocks = pool.map(
            lambda block: _prune_block(block[0], block[1], totals, property_mask, budgets),
            iter_row_blocks(counts),
        )
        count_blocks, property_blocks, property_counts = zip(*blocks, strict=True)
    properties = _join_rows(property_blocks)
    return Cooccurrences(
        QuantizedRows.from_rows(_join_rows(count_blocks), COUNT_LEVELS),
        totals,
        QuantizedRows.from_rows(properties, GAIN_LEVELS),
        _find_dominant_sides(properties, np.concatenate(property_counts), roles),
    )


def _prune_block(
    rows: slice, counts: sparse.csr_array, totals: Array, property_mask: Array, budgets: Budgets
) -> tuple[SparseRows, SparseRows, Array]:
    """Return (retained counts, information gains of the properties, counts of the properties) for `rows`."""
    probabilities = counts.data.astype(np.float32) / totals[rows].repeat(np.diff(counts.indptr))
    gains = compute_information_gain(probabilities, (totals / totals.sum())[counts.indices])
    is_retained = select_top_per_row(counts.indptr, gains, budgets.cooccurrences_per_node)
    retained, gains = filter_entries(counts, is_retained), gains[is_retained]
    retained.data = np.minimum(retained.data, np.iinfo(np.uint16).max)

    gains *= property_mask[retained.indices]
    is_property = select_top_per_row(retained.indptr, gains, budgets.properties_per_node) & (gains > 0)
    properties = filter_entries(retained, is_property)
    property_counts, properties.data = properties.data, gains[is_property]
    return (
        to_rows(retained, np.uint16, np.uint16),
        to_rows(properties, np.float16, np.uint16),
        property_counts,
    )


def _join_rows(blocks: Sequence[SparseRows]) -> SparseRows:
    lengths = np.concatenate([[0], *(np.diff(block.starts) for block in blocks)])
    columns, values = zip(*((block.columns, block.values) for block in blocks), strict=True)
    return SparseRows(lengths.cumsum(dtype=np.int32), np.concatenate(columns), np.concatenate(values))


def _pack_node_pairs(row_starts: Array, column_nodes: Array) -> Array:
    row_nodes = np.arange(len(row_starts) - 1, dtype=np.uint32).repeat(np.diff(row_starts))
    keys: Array = row_nodes << 16 | column_nodes.astype(np.uint32)
    return keys


def _find_dominant_sides(properties: SparseRows, counts: Array, roles: SparseRows) -> Array:
    """Return the most frequent role side of each entry of `properties`, or 0 if below `MIN_ROLE_SHARE`."""
    role_keys = _pack_node_pairs(roles.starts, roles.columns >> SIDE_BITS)
    run_starts = find_run_starts(role_keys)
    # Each value is `count << SIDE_BITS | side`, so the maximum identifies the most frequent side.
    dominant = np.maximum.reduceat(
        roles.get_entries(slice(None))[1].astype(np.int32) << SIDE_BITS | roles.columns & SIDE_MASK,
        run_starts,
    )
    run_indices, property_indices = find_in_sorted(
        _pack_node_pairs(properties.starts, properties.columns), role_keys[run_starts]
    )
    is_frequent = dominant[run_indices] >> SIDE_BITS >= MIN_ROLE_SHARE * counts[property_indices]
    sides = np.zeros(len(counts), np.uint8)
    sides[property_indices] = (dominant[run_indices] & SIDE_MASK) * is_frequent
    return sides
