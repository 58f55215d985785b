"""Build the similar-terms table: find each word's nearest neighbors by encoder cosine, then score them."""

import tempfile
import zlib
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import platformdirs
from threadpoolctl import threadpool_limits

from expander.analysis.tokenizer import is_plain_word, tokenize
from expander.model.arrays import (
    EMPTY_ARRAY,
    Array,
    SparseRows,
    find_in_sorted,
    normalize_vectors,
    select_top_k,
)
from expander.model.lexicon import NO_ID
from expander.model.schema import Model
from expander.model.similar_terms import SimilarTerms
from expander.model.statistics import Language
from expander.model.strings import MAX_WORD_BYTES, StringTable
from ingest.learn.budgets import Budgets
from ingest.learn.confidence import score_pairs
from ingest.learn.encoder import Encoder
from ingest.learn.language import load_language
from ingest.learn.pairs import CandidatePairs, EncodedWords, compute_word_frequencies
from ingest.learn.passage_texts import EncodedPassages
from ingest.progress import Progress
from ingest.workers import count_cpu_cores

MIN_COSINE = 0.4
# Candidates per word. It exceeds the number stored because many are phrases that contain the word itself.
MAX_CANDIDATES_PER_WORD = 24
# From this passage count on, words that occur in only one passage (mostly typos and codes) are skipped.
LARGE_CORPUS_PASSAGES = 10_000
# Each thread holds a cosine matrix of `_BLOCK_ROWS` words by all targets.
_BLOCK_ROWS = 512
_MAX_THREADS = 4
# Cosines are rounded so that the BLAS summation order rarely changes a model.
_COSINE_DECIMALS = 3
_COSINE_STEPS = 10**_COSINE_DECIMALS
_TARGET_BITS = 24

# Parallel arrays: (source index, target index, cosine).
type NeighborArrays = tuple[Array, Array, Array]


class EncoderCache(NamedTuple):
    """The vectors that an earlier build encoded."""

    encoder_digest: str
    # Sorted words, and the vector of each.
    words: Array
    vectors: Array
    passages: EncodedPassages | None


def get_encoder_cache(model: Model) -> EncoderCache | None:
    if (table := model.similar_terms) is None:
        return None
    words, semantics = StringTable.encode(model.lexicon.words.take(table.encoded)), model.semantics
    passages = EncodedPassages(semantics.encoded_hashes, semantics.encoded_vectors) if semantics else None
    return EncoderCache(table.encoder_digest, words, table.vectors, passages)


def build_similar_terms(
    model: Model, encoder: Encoder, pairs: CandidatePairs, centroid: Array, budgets: Budgets
) -> SimilarTerms:
    """Score the result of `find_candidate_pairs`, and retain the best neighbors of each word."""
    confidences, guards = score_pairs(model, pairs)
    # Guarded pairs are stored after the others, so that the console can explain why they are not added.
    order = np.lexsort((-confidences[:, 0], guards > 0, pairs.sources))
    ranks = np.arange(len(order)) - pairs.sources.searchsorted(pairs.sources)
    selected = order[ranks < budgets.neighbors_per_word]
    words = pairs.words
    lexicon_indices = np.flatnonzero(words.word_ids != NO_ID)
    return SimilarTerms(
        encoder.name,
        encoder.digest,
        StringTable.from_sorted(words.texts),
        SparseRows(
            pairs.sources[selected].searchsorted(np.arange(len(words.texts) + 1)).astype(np.int32),
            words.word_ids[pairs.targets[selected]],
            pairs.cosines[selected].astype(np.float16),
        ),
        confidences[selected].astype(np.float16),
        guards[selected].astype(np.uint8),
        words.word_ids[lexicon_indices],
        words.vectors[lexicon_indices],
        centroid,
    )


def find_candidate_pairs(
    model: Model,
    encoder: Encoder,
    previous: EncoderCache | None,
    logged_queries: Sequence[str],
    budgets: Budgets,
    progress: Progress,
) -> tuple[CandidatePairs, Array] | None:
    """Return the unscored (source, target) pairs and the targets' centroid, or None if there is no target.

    Sources come from the documents, the language's most common words and `logged_queries`.
    Targets come from the documents only.
    """
    lexicon = model.lexicon
    source_ids, target_ids = _select_document_words(model, budgets)
    if not len(target_ids):
        return None
    general_words, general_vectors = _encode_general_words(encoder, model.language, budgets, progress)
    logged_words = _select_logged_words(logged_queries, budgets.logged_words)
    # UTF-8 byte order equals code point order, so the encoded array is sorted too.
    texts = StringTable.encode(sorted({*lexicon.words.take(source_ids), *general_words, *logged_words}))
    cached = [(StringTable.encode(general_words), general_vectors)] if general_words else []
    if previous:
        cached.append((previous.words, previous.vectors))
    vectors = _encode_missing_words(encoder, texts, cached, progress)
    targets = texts.searchsorted(lexicon.words.fixed_width_array[target_ids])
    centroid = vectors[targets].mean(axis=0, dtype=np.float32)
    pairs = CandidatePairs(
        EncodedWords(model, encoder, texts, vectors), *_find_nearest_targets(vectors, targets, centroid)
    )
    return pairs.drop_redundant(), centroid


def fill_cache(encoder: Encoder, language: str) -> None:
    """Encode and cache the most common words of the language code `language`, ahead of a first build."""
    _encode_general_words(encoder, load_language(language), Budgets(), Progress())


def _select_document_words(model: Model, budgets: Budgets) -> tuple[Array, Array]:
    """Return (source word ids, target word ids). The targets are a subset, with one word per term."""
    lexicon = model.lexicon
    frequencies = compute_word_frequencies(model)
    is_head = np.zeros(len(frequencies), bool)
    is_head[lexicon.term_word] = True
    is_eligible = is_head.copy()
    is_eligible[lexicon.node_word] = True
    min_frequency = 1 if model.passages.passage_count < LARGE_CORPUS_PASSAGES else 2
    ranked = np.flatnonzero(is_eligible & (frequencies >= min_frequency))
    ranked = ranked[np.argsort(-frequencies[ranked], kind="stable")][: 2 * budgets.encoded_words]
    is_plain = np.array(list(map(is_plain_word, lexicon.words.take(ranked))), bool)
    sources = ranked[is_plain][: budgets.encoded_words]
    return sources, np.sort(sources[is_head[sources]][: budgets.similar_terms])


def _select_logged_words(queries: Sequence[str], max_count: int) -> list[str]:
    """Return at most `max_count` of the most common words and bigrams in `queries`."""
    counts: Counter[str] = Counter()
    for words in map(tokenize, queries):
        counts.update(filter(is_plain_word, words))
        counts.update(" ".join(pair) for pair in pairwise(words) if all(map(is_plain_word, pair)))
    return [text for text, _ in counts.most_common(max_count) if len(text.encode()) <= MAX_WORD_BYTES]


def _encode_general_words(
    encoder: Encoder, language: Language, budgets: Budgets, progress: Progress
) -> tuple[list[str], Array]:
    """Return the most common words of `language`, sorted, and their vectors.

    The vectors do not depend on the index, so they are stored in the user's cache directory.
    """
    common_ids = np.sort(select_top_k(language.zipfs.astype(int), budgets.general_words))
    words = list(filter(is_plain_word, language.words.take(common_ids)))
    if not words:
        return words, EMPTY_ARRAY
    checksum = zlib.crc32("\n".join(words).encode())
    file_name = f"{encoder.digest}-{language.code}-{checksum:x}.npy"
    path = platformdirs.user_cache_path("expander") / "vectors" / file_name
    with suppress(OSError, ValueError, EOFError):
        return words, np.asarray(np.load(path, allow_pickle=False))
    vectors = _encode_with_progress(encoder, words, "Encoding common words", progress)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            np.save(file, vectors)
        Path(file.name).replace(path)
    return words, vectors


def _encode_missing_words(
    encoder: Encoder, texts: Array, cached: Sequence[tuple[Array, Array]], progress: Progress
) -> Array:
    """Return a vector for each of `texts`, reusing those in the (sorted words, vectors) pairs of `cached`."""
    vectors = np.zeros((len(texts), encoder.encode(["word"]).shape[1]), np.int8)
    is_missing = np.ones(len(texts), bool)
    for cached_words, cached_vectors in cached:
        text_indices, cache_indices = find_in_sorted(cached_words, texts)
        vectors[text_indices], is_missing[text_indices] = cached_vectors[cache_indices], False
    if missing_words := [text.decode() for text in texts[is_missing].tolist()]:
        vectors[is_missing] = _encode_with_progress(encoder, missing_words, "Encoding words", progress)
    return vectors


def _encode_with_progress(encoder: Encoder, words: list[str], label: str, progress: Progress) -> Array:
    with progress.track_stage(label, len(words), "words") as advance:
        return encoder.encode(words, advance)


def _find_nearest_targets(vectors: Array, targets: Array, centroid: Array) -> NeighborArrays:
    """Return each vector's nearest `targets`, centered on `centroid`, by source and descending cosine."""
    # Targets are ordered first, so that each pair of targets is computed once, in the earlier one's block.
    order = np.concatenate([targets, np.setdiff1d(np.arange(len(vectors)), targets)]).astype(np.int32)
    target_vectors = normalize_vectors(vectors[targets] - centroid)

    def search_block(start: int, end: int) -> NeighborArrays:
        first_column = start if start < len(targets) else 0
        block = normalize_vectors(vectors[order[start:end]] - centroid) @ target_vectors[first_column:].T
        matches = np.flatnonzero(block >= MIN_COSINE)
        rows, columns = np.divmod(matches, block.shape[1])
        sources, neighbors = order[rows + start], order[columns + first_column]
        cosines = block.ravel()[matches].round(_COSINE_DECIMALS)
        needs_reverse = columns + first_column >= end
        reverse = neighbors[needs_reverse], sources[needs_reverse], cosines[needs_reverse]
        return _merge_top_candidates([(sources, neighbors, cosines), reverse])

    boundaries = [
        *range(0, len(targets), _BLOCK_ROWS),
        *range(len(targets), len(vectors), _BLOCK_ROWS),
        len(vectors),
    ]
    results: list[NeighborArrays] = []
    with ThreadPoolExecutor(min(count_cpu_cores(), _MAX_THREADS)) as pool, threadpool_limits(1):
        for result in pool.map(search_block, boundaries, boundaries[1:]):
            results.append(result)
            if sum(len(sources) for sources, _, _ in results) > 2 * MAX_CANDIDATES_PER_WORD * len(vectors):
                results = [_merge_top_candidates(results)]
    return _merge_top_candidates(results)


def _merge_top_candidates(results: Sequence[NeighborArrays]) -> NeighborArrays:
    """Concatenate `results` and retain the `MAX_CANDIDATES_PER_WORD` highest cosines of each source."""
    sources, targets, cosines = map(np.concatenate, zip(*results, strict=True))
    distances = np.rint((1 - cosines) * _COSINE_STEPS).astype(np.int64)
    order = np.argsort((sources.astype(np.int64) * _COSINE_STEPS + distances) << _TARGET_BITS | targets)
    sources = sources[order]
    is_top = np.arange(len(order)) - sources.searchsorted(sources) < MAX_CANDIDATES_PER_WORD
    return sources[is_top], targets[order[is_top]], cosines[order[is_top]]
