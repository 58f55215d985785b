"""Select the passages to encode, within a token budget, and encode those that no earlier build has."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import batched
from typing import NamedTuple

import numpy as np

from expander.errors import ExpanderError
from expander.model.arrays import Array, find_in_sorted
from ingest.learn.chunks import Chunk, TextBatch
from ingest.learn.encoder import MAX_TOKENS, Encoder, load_encoder
from ingest.learn.sampling import PASSAGE_TOKENS
from ingest.learn.spill import TaskPool
from ingest.progress import Progress

# Enough for MAX_TOKENS tokens of ordinary text.
MAX_TEXT_LENGTH = 800
# A shorter field, such as a title, is repeated at the start of each passage of its document.
MAX_HEADER_FIELD_LENGTH = 150
_BYTES_PER_TOKEN = 4.5
# Also bounds the number of stored vectors when texts are very short.
_MIN_TOKENS = 16
_TEXTS_PER_TASK = 256


class PassageText(NamedTuple):
    # The hash of the document's content plus the passage's ordinal, as in `TokenStream.passage_hashes`.
    passage_hash: int
    text: str

    @property
    def token_count(self) -> float:
        """An estimate that needs no tokenizer."""
        return min(max(len(self.text.encode()) / _BYTES_PER_TOKEN, _MIN_TOKENS), MAX_TOKENS)


class EncodedPassages(NamedTuple):
    # Sorted passage hashes, and the encoder's vector for each.
    hashes: Array
    vectors: Array


def extract_passage_texts(batch: TextBatch, chunk: Chunk, token_budget: int) -> list[PassageText]:
    """Return the beginning of each passage, for the documents of `batch` with the lowest hashes."""

    def iter_texts() -> Iterable[PassageText]:
        passage_counts = (-(-chunk.lengths.sum(axis=1) // PASSAGE_TOKENS)).tolist()
        for index in np.argsort(chunk.document_hashes).tolist():
            fields = batch.texts[index * batch.source_count : (index + 1) * batch.source_count]
            for ordinal, text in enumerate(_split_document(fields, passage_counts[index])):
                yield PassageText(int(chunk.document_hashes[index]) + ordinal, text)

    return [] if batch.is_background else limit_to_budget(iter_texts(), token_budget)


def limit_to_budget(sorted_texts: Iterable[PassageText], token_budget: float) -> list[PassageText]:
    """Return the longest prefix of `sorted_texts` that starts within `token_budget`, without duplicates."""
    selected: dict[int, PassageText] = {}
    for text in sorted_texts:
        if token_budget <= 0:
            break
        if text.passage_hash not in selected:
            selected[text.passage_hash] = text
            token_budget -= text.token_count
    return list(selected.values())


def _split_document(fields: Sequence[str], passage_count: int) -> Iterable[str]:
    """Yield a text for each passage. Short fields come first, since they usually name the subject."""
    fields = sorted(filter(None, fields), key=len)
    content = " ".join(fields)
    header = " ".join([field for field in fields if len(field) <= MAX_HEADER_FIELD_LENGTH])
    for ordinal in range(passage_count):
        start = len(content) * ordinal // passage_count
        text = content[start : start + MAX_TEXT_LENGTH]
        if text.strip():
            yield (f"{header} {text}" if ordinal else text).encode(errors="replace").decode()


def encode_passages(
    texts: Sequence[PassageText],
    passage_hashes: Array,
    encoder: Encoder,
    cached: EncodedPassages | None,
    pool: TaskPool,
    progress: Progress,
) -> EncodedPassages | None:
    """Encode the sorted `texts` that are in the sorted `passage_hashes`. Return None if there is none.

    If `pool` is a cluster, its workers encode.
    """
    hashes = np.array([text.passage_hash for text in texts], np.uint64)
    indices = find_in_sorted(passage_hashes, hashes)[0]
    if not len(indices):
        return None
    texts, hashes = [texts[index] for index in indices.tolist()], hashes[indices]
    vectors = np.zeros((len(texts), encoder.encode(["word"]).shape[1]), np.int8)
    is_missing = np.ones(len(texts), bool)
    if cached:
        text_indices, cache_indices = find_in_sorted(cached.hashes, hashes)
        vectors[text_indices], is_missing[text_indices] = cached.vectors[cache_indices], False
    missing_texts = [texts[index].text for index in np.flatnonzero(is_missing).tolist()]
    if missing_texts:
        with progress.track_stage("Encoding passages", len(missing_texts), "passages") as advance:
            # Local worker processes would each load a copy of the encoder, which already uses all cores.
            if pool.executor is None or isinstance(pool.executor, ProcessPoolExecutor):
                vectors[is_missing] = encoder.encode(missing_texts, advance, documents=True)
            else:
                task, parts = partial(_encode_on_worker, encoder.name, encoder.digest), []
                for part in pool.map(task, batched(missing_texts, _TEXTS_PER_TASK, strict=False)):
                    parts.append(part)
                    advance(len(part))
                vectors[is_missing] = np.concatenate(parts)
    return EncodedPassages(hashes, vectors)


def _encode_on_worker(name: str, digest: str, texts: Sequence[str]) -> Array:
    return _load_worker_encoder(name, digest).encode(texts, documents=True)


@cache
def _load_worker_encoder(name: str, digest: str) -> Encoder:
    encoder = load_encoder(name)
    if encoder.digest != digest:
        raise ExpanderError(f"the files of the encoder {name} differ between this machine and a Dask worker")
    return encoder
