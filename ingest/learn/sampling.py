"""Sample documents uniformly, drop duplicate sentences, and split the remaining tokens into passages."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from expander.model.arrays import Array, concatenate_ranges, find_run_starts
from expander.model.lexicon import NO_ID
from ingest.learn.chunks import SENTENCE_END, SEPARATOR, Chunk

# Sentence lengths include the SENTENCE_END token. Sentences of at least the first length are always
# deduplicated. Shorter ones recur by chance ("Solid oak frame."), so those of at least the second length
# are deduplicated only if they are boilerplate, and the rest never.
MIN_DEDUPLICATED_LENGTH = 10
MIN_BOILERPLATE_LENGTH = 4
# A sentence is boilerplate if its copies reach both this share of the document count and this number.
MIN_BOILERPLATE_SHARE = 0.05
MIN_BOILERPLATE_COPIES = 10

# An abstract or a product page fits in one passage. Longer documents are split evenly between sentences.
PASSAGE_TOKENS = 400
# Text without punctuation is one long sentence, so sentences are first split into segments of this length.
MAX_SEGMENT_TOKENS = PASSAGE_TOKENS // 4
LEAD_TOKENS = 12
# Special word ids, for out-of-vocabulary words and the two punctuation tokens.
UNKNOWN_WORD_ID, SEPARATOR_ID, SENTENCE_END_ID = -1, -2, -3


@dataclass(frozen=True, slots=True)
class SampledChunk:
    chunk: Chunk
    # Whether each sentence is in the sample.
    sentence_mask: Array


def compute_hash_threshold(share: float) -> np.uint64:
    """Return the value at or below which `share` of all 64-bit hashes lie."""
    return np.uint64(min(int(share * 2**64), 2**64 - 1))


class SentenceSample:
    """The deduplicated sentences of a uniform sample of `share` of the documents in `chunks`."""

    def __init__(self, chunks: Iterable[Chunk], share: float) -> None:
        self._hash_threshold = compute_hash_threshold(share)
        parts = [self._get_sampled_sentences(chunk) for chunk in chunks]
        hashes, lengths, document_hashes, starts_document = map(np.concatenate, zip(*parts, strict=True))
        # Of a sentence's copies, retain the first one in the document with the lowest hash.
        order = np.lexsort((document_hashes, hashes))
        run_starts = find_run_starts(hashes[order])
        copy_counts = np.diff(run_starts, append=len(order))
        is_first_copy = np.zeros(len(order), bool)
        is_first_copy[order[run_starts]] = True
        min_copies = max(MIN_BOILERPLATE_COPIES, MIN_BOILERPLATE_SHARE * starts_document.sum())
        is_boilerplate = np.zeros(len(order), bool)
        is_boilerplate[order] = (copy_counts >= min_copies).repeat(copy_counts)
        may_repeat = (lengths < MIN_BOILERPLATE_LENGTH) | (
            (lengths < MIN_DEDUPLICATED_LENGTH) & ~is_boilerplate
        )
        self._mask = (is_first_copy | may_repeat) & _mark_first_document_copies(
            document_hashes, starts_document
        )

    def select(self, chunks: Iterable[Chunk]) -> Iterator[SampledChunk]:
        """Yield each chunk with its mask. `chunks` must equal the constructor's, in the same order."""
        offset = 0
        for chunk in chunks:
            mask = chunk.document_hashes[chunk.sentence_documents] <= self._hash_threshold
            count = int(mask.sum())
            mask[np.flatnonzero(mask)] = self._mask[offset : offset + count]
            offset += count
            yield SampledChunk(chunk, mask)

    def _get_sampled_sentences(self, chunk: Chunk) -> tuple[Array, Array, Array, Array]:
        """Return (hash, length, document hash, starts a document) for the sentences of sampled documents."""
        document_hashes = chunk.document_hashes[chunk.sentence_documents]
        starts_document = np.diff(chunk.sentence_documents, prepend=-1) > 0
        is_sampled = document_hashes <= self._hash_threshold
        return (
            chunk.sentence_hashes[is_sampled],
            chunk.sentence_lengths[is_sampled],
            document_hashes[is_sampled],
            starts_document[is_sampled],
        )


def _mark_first_document_copies(document_hashes: Array, starts_document: Array) -> Array:
    """Return, for each sentence, whether its document is the first one with that hash."""
    is_first = np.zeros(int(starts_document.sum()), bool)
    is_first[np.unique(document_hashes[starts_document], return_index=True)[1]] = True
    mask: Array = is_first[starts_document.cumsum() - 1]
    return mask


@dataclass(frozen=True, slots=True)
class TokenStream:
    """The tokens of a chunk's sampled sentences."""

    # By token: its word id, whether it is among the first `LEAD_TOKENS` of its field, and its passage index.
    words: Array
    is_lead: Array
    passages: Array
    # By passage.
    passage_hashes: Array
    passage_document_hashes: Array


def map_tokens_to_word_ids(sampled: SampledChunk, vocabulary: pa.Array) -> Array:
    """Return the index in `vocabulary`, or a special id, for every token of the chunk, sampled or not."""
    chunk_vocabulary = sampled.chunk.vocabulary
    word_ids = pc.index_in(chunk_vocabulary, vocabulary).fill_null(UNKNOWN_WORD_ID).to_numpy().copy()
    for token, special_id in ((SENTENCE_END, SENTENCE_END_ID), (SEPARATOR, SEPARATOR_ID)):
        word_ids[pc.equal(chunk_vocabulary, token).to_numpy(zero_copy_only=False)] = special_id
    words: Array = word_ids[sampled.chunk.tokens]
    return words


def build_token_stream(sampled: SampledChunk, words: Array) -> TokenStream:
    """Select the sampled tokens of `words`, the result of `map_tokens_to_word_ids`, and assign passages."""
    chunk = sampled.chunk
    sentence_lengths = chunk.sentence_lengths[sampled.sentence_mask].astype(np.int64)
    documents = chunk.sentence_documents[sampled.sentence_mask]
    document_lengths = np.bincount(documents, sentence_lengths, len(chunk.document_hashes)).astype(np.int64)
    passage_counts = -(-document_lengths // PASSAGE_TOKENS)
    first_passages = passage_counts.cumsum() - passage_counts
    segment_counts = -(-sentence_lengths // MAX_SEGMENT_TOKENS)
    segment_lengths = np.full(segment_counts.sum(), MAX_SEGMENT_TOKENS)
    segment_lengths[segment_counts.cumsum() - 1] = (
        sentence_lengths - (segment_counts - 1) * MAX_SEGMENT_TOKENS
    )
    documents = documents.repeat(segment_counts)
    document_starts = document_lengths.cumsum() - document_lengths
    offsets = segment_lengths.cumsum() - segment_lengths - document_starts[documents]
    passages = first_passages[documents] + offsets * passage_counts[documents] // document_lengths[documents]
    document_hashes = chunk.document_hashes.repeat(passage_counts)
    passage_ordinals = np.arange(len(document_hashes)) - first_passages.repeat(passage_counts)
    text_lengths = chunk.lengths.ravel()
    is_lead = np.zeros(len(words), bool)
    is_lead[
        concatenate_ranges(text_lengths.cumsum() - text_lengths, np.minimum(text_lengths, LEAD_TOKENS))
    ] = True
    token_mask = sampled.sentence_mask.repeat(chunk.sentence_lengths)
    return TokenStream(
        words[token_mask],
        is_lead[token_mask],
        passages.astype(np.int32).repeat(segment_lengths),
        document_hashes + passage_ordinals.astype(np.uint64),
        document_hashes,
    )


def lookup_by_word(table: Array, words: Array) -> Array:
    """Return `table[words]`, with NO_ID for the special ids."""
    values: Array = np.append(table, np.full(-SENTENCE_END_ID, NO_ID, table.dtype))[words]
    return values


def find_adjacent_terms(terms: Array) -> Array:
    """Return the positions where a content word is directly followed by another."""
    return np.flatnonzero((terms[:-1] != NO_ID) & (terms[1:] != NO_ID))
