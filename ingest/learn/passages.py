"""Build the passage index: postings with BM25 impacts for each term, and a term vector for each passage."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from expander.model.arrays import Array, find_run_starts
from expander.model.passages import Passages, compute_bm25_tf, quantize_to_uint8
from ingest.learn.budgets import Budgets
from ingest.learn.counting import filter_entries, get_row_indices, select_top_per_row, to_packed_rows
from ingest.learn.sampling import TokenStream

# Lead tokens (the first of each field) indicate a passage's topic. Occurring there gives a term this share
# of the maximum impact, and multiplies its term-vector weight by the second value.
LEAD_IMPACT = 0.16
LEAD_WEIGHT = 1.3
# A term is bound to a phrase, which then replaces it, if the phrase has this share of its passage frequency.
MIN_BOUND_SHARE = 0.8

# An occurrence's sort key has 21 bits each for the passage, term and word, then one bit for the lead flag.
_FIELD_BITS = 21
_WORD_SHIFT, _TERM_SHIFT, _PASSAGE_SHIFT = (np.uint64(1 + field * _FIELD_BITS) for field in range(3))
# A count shares one byte with the lead flag.
_MAX_TERM_COUNT = 127


@dataclass(frozen=True, slots=True)
class PassageContext:
    # Maps vocabulary word ids to final word ids.
    final_word: Array
    # By final word id. The IDF is 0 for a word that must not be added to a query.
    word_term: Array
    vector_idf: Array
    term_count: int
    words_per_passage: int
    # Only documents with a hash up to this value contribute passages.
    hash_threshold: np.uint64


@dataclass(frozen=True, slots=True)
class PassageCounts:
    hashes: Array
    # Passages by terms: `count << 1 | is_lead`.
    counts: sparse.csr_array
    # Passages by words.
    term_vectors: sparse.csr_array


def compute_tf_idf(counts: Array, idf: Array) -> Array:
    """Return log(1 + count) * IDF, the weight of a word in a term vector."""
    weights: Array = np.log1p(counts, dtype=np.float32) * idf
    return weights


def count_passages(
    stream: TokenStream, words: Array, positions: Array, context: PassageContext
) -> PassageCounts:
    """Count the occurrences `words` of content words and phrases, which are at `positions` in `stream`."""
    word_keys = context.word_term[context.final_word].astype(np.uint64) << _TERM_SHIFT
    word_keys |= context.final_word.astype(np.uint64) << _WORD_SHIFT
    keys = stream.passages[positions].astype(np.uint64) << _PASSAGE_SHIFT
    keys |= word_keys[words]
    keys |= stream.is_lead[positions]
    keys.sort()
    run_starts = find_run_starts(keys >> _TERM_SHIFT)
    counts = np.diff(run_starts, append=len(keys))
    cumulative_leads = (keys.astype(np.uint8) & 1).cumsum(dtype=np.int32)[run_starts + counts - 1]
    is_lead = np.diff(np.append(0, cumulative_leads)) > 0
    # The median of a sorted run is the term's majority spelling, if it has one.
    entries = keys[run_starts + (counts - 1) // 2]
    spellings = (entries >> _WORD_SHIFT).astype(np.int32) & (2**_FIELD_BITS - 1)
    passage_count = len(stream.passage_hashes)
    row_starts = entries.searchsorted(np.arange(passage_count + 1, dtype=np.uint64) << _PASSAGE_SHIFT).astype(
        np.int32
    )

    weights = compute_tf_idf(counts, context.vector_idf[spellings])
    weights[is_lead] *= LEAD_WEIGHT
    term_vectors = sparse.csr_array(
        (weights, spellings, row_starts), shape=(passage_count, len(context.word_term))
    )
    term_vectors = filter_entries(
        term_vectors, select_top_per_row(row_starts, weights, context.words_per_passage) & (weights > 0)
    )
    rows = get_row_indices(term_vectors)
    norms = np.sqrt(np.bincount(rows, term_vectors.data**2, passage_count))
    term_vectors.data = quantize_to_uint8(term_vectors.data / norms[rows])

    sampled = np.flatnonzero(
        (stream.passage_document_hashes <= context.hash_threshold) & (np.diff(row_starts) > 0)
    )
    packed_counts = (2 * np.minimum(counts, _MAX_TERM_COUNT) + is_lead).astype(np.uint8)
    term_counts = sparse.csr_array(
        (packed_counts, context.word_term[spellings], row_starts), shape=(passage_count, context.term_count)
    )
    return PassageCounts(stream.passage_hashes[sampled], term_counts[sampled], term_vectors[sampled])


def merge_passages(
    parts: Sequence[PassageCounts], terms: Array, is_phrase: Array, budgets: Budgets
) -> Passages:
    """Concatenate `parts` in passage hash order, and invert their counts into postings."""
    order = np.argsort(np.concatenate([part.hashes for part in parts]), kind="stable")
    term_vectors = to_packed_rows(sparse.vstack([part.term_vectors for part in parts], format="csr")[order])
    postings = sparse.vstack([part.counts for part in parts], format="csr")[order].T.tocsr()
    is_lead = postings.data & 1
    postings.data >>= 1
    lengths = (~is_phrase).astype(np.float32) @ postings
    frequencies = np.diff(postings.indptr).astype(np.int32)
    burstiness = (postings @ np.ones(len(order), np.float32)) / np.maximum(frequencies, 1)
    relative_lengths = lengths * np.float32(len(lengths) / max(lengths.sum(), 1))
    postings.data = _compute_impacts(
        compute_bm25_tf(postings.data, relative_lengths[postings.indices]), is_lead
    )
    postings = filter_entries(
        postings, select_top_per_row(postings.indptr, postings.data, budgets.passages_per_term)
    )
    return Passages(
        to_packed_rows(postings),
        term_vectors,
        frequencies,
        burstiness.astype(np.float32),
        _find_bound_terms(terms, np.flatnonzero(is_phrase), frequencies),
    )


def _compute_impacts(bm25_tf: Array, is_lead: Array) -> Array:
    """Return (1 - LEAD_IMPACT) * bm25_tf + LEAD_IMPACT * is_lead, scaled to 255. Overwrites `bm25_tf`."""
    bm25_tf *= 255 * (1 - LEAD_IMPACT)
    impacts: Array = np.ceil(bm25_tf).astype(np.uint8) + is_lead * np.uint8(255 * LEAD_IMPACT)
    return impacts


def _find_bound_terms(terms: Array, phrases: Array, frequencies: Array) -> Array:
    """Return a mask of the `terms` that rarely occur outside one of `phrases`, such as "angeles"."""
    halves = [half for phrase in terms[phrases].tolist() for half in phrase.split(b" ", 1)]
    parts = np.minimum(terms.searchsorted(np.array(halves, terms.dtype)), len(terms) - 1)
    is_bound = np.zeros(len(terms), bool)
    is_bound[parts[frequencies[phrases].repeat(2) >= np.maximum(MIN_BOUND_SHARE * frequencies[parts], 1)]] = (
        True
    )
    return is_bound
