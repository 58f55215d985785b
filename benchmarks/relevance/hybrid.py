"""Hybrid retrieval: BM25 combined with Expander's encoder, applied to whole queries and documents.

The engine computes the BM25 scores. The nearest-neighbour search is exact and runs in NumPy.
"""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from benchmarks.relevance.collection import LANGUAGES, Collection, Hits
from benchmarks.relevance.peers import SearchTarget
from expander.engine.client import Engine
from expander.evaluate.metrics import Run
from expander.model.arrays import Array, normalize_vectors
from ingest.learn.encoder import Encoder, get_default_encoder, load_encoder

# Fixed for all collections, and not tuned.
ENCODER_WEIGHT = 0.5


def run_hybrid(collection: Collection, engine: Engine, work_directory: Path) -> Run:
    encoder = load_encoder(get_default_encoder(LANGUAGES[collection.name]))
    target = SearchTarget(engine, collection.index)
    document_vectors = _encode_with_cache(encoder, list(collection.iter_texts()), work_directory)
    query_vectors = _encode_with_cache(encoder, list(collection.judged.queries.values()), work_directory)
    bm25_hits = collection.search(engine, lambda text: {"query": target.build_query(text)})
    depth, run = min(collection.depth, len(document_vectors)), {}
    for (query, hits), vector in zip(bm25_hits.items(), query_vectors, strict=True):
        cosines = document_vectors @ vector
        nearest = {int(row): float(cosines[row]) for row in np.argpartition(-cosines, depth - 1)[:depth]}
        # Every document has a cosine, so the total hit count is the collection size.
        run[query] = collection.rank_hits(Hits(combine_scores(hits.scores, nearest), len(document_vectors)))
    return run


def combine_scores(bm25_scores: Mapping[int, float], cosines: Mapping[int, float]) -> dict[int, float]:
    """Return the weighted sum of the min-max normalized scores, by row. A missing score counts as 0."""
    combined: dict[int, float] = {}
    for scores, weight in ((bm25_scores, 1 - ENCODER_WEIGHT), (cosines, ENCODER_WEIGHT)):
        min_score, max_score = min(scores.values(), default=0), max(scores.values(), default=0)
        for row, score in scores.items():
            combined[row] = combined.get(row, 0) + weight * (
                (score - min_score) / (max_score - min_score) if max_score > min_score else 1
            )
    return combined


def _encode_with_cache(encoder: Encoder, texts: Sequence[str], work_directory: Path) -> Array:
    """Return a unit vector for each of `texts`, using a cache file in `work_directory`."""
    digest = hashlib.sha256("\n".join(texts).encode()).hexdigest()[:16]
    cache_path = work_directory / f"vectors.{encoder.digest}.{digest}.npy"
    if not cache_path.exists():
        np.save(cache_path, encoder.encode(texts))
    return normalize_vectors(np.load(cache_path).astype(np.float32))
