"""Peer systems that Expander is compared with, on the same engine, index and analyzer.

`build_query(text)` returns a peer's final query, after running a first-pass search if the peer needs one.
"""

import math
import re
import subprocess
import tempfile
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from expander.engine.client import Engine
from expander.model.arrays import Array, normalize_vectors

TIE_BREAKER = 0.5
SKIP_GRAM_SCRIPT = Path(__file__).with_name("train_skip_gram.py")
_WORD_PATTERN = re.compile(r"\w+(?:['’.]\w+)*")
# `_analyze` returns at most 10,000 tokens, and the analyzers used here emit at most one per character.
_MAX_ANALYZE_CHARACTERS = 9_000
type Weights = Mapping[str, float]


@dataclass(frozen=True)
class SearchTarget:
    engine: Engine
    index: str
    fields: Sequence[str] = ("title", "text")

    def search(self, body: Mapping[str, Any]) -> Any:
        return self.engine.request_json("POST", f"/{self.index}/_search?request_cache=false", body)

    def build_query(self, text: str, **options: str) -> dict[str, Any]:
        fields = list(self.fields)
        return {"multi_match": {"query": text, "fields": fields, "tie_breaker": TIE_BREAKER, **options}}

    def build_weighted_query(self, weights: Weights) -> dict[str, Any]:
        """Return a query that scores like `build_query`, for analyzed terms boosted by `weights`."""
        field_queries = [
            {
                "bool": {
                    "should": [
                        {"term": {field: {"value": term, "boost": weight}}}
                        for term, weight in weights.items()
                    ]
                }
            }
            for field in self.fields
        ]
        return {"dis_max": {"queries": field_queries, "tie_breaker": TIE_BREAKER}}

    def extract_text(self, source: Mapping[str, Any]) -> str:
        return " ".join(source.get(field) or "" for field in self.fields)


class Analyzer:
    """Analyzes text with the engine's `_analyze` API, and caches the terms of each distinct word."""

    def __init__(self, target: SearchTarget) -> None:
        self._target = target
        self._terms: dict[str, list[str]] = {}

    def __call__(self, text: str) -> list[str]:
        words = _WORD_PATTERN.findall(text.lower())
        batch: list[str] = []
        character_count = 0
        for word in set(words).difference(self._terms):
            if character_count + len(word) > _MAX_ANALYZE_CHARACTERS:
                self._fetch_terms(batch)
                batch, character_count = [], 0
            batch.append(word)
            character_count += len(word)
        self._fetch_terms(batch)
        return list(chain.from_iterable(map(self._terms.__getitem__, words)))

    def analyze_batch(self, texts: Iterable[str]) -> list[list[str]]:
        texts = list(texts)
        self(" ".join(texts))  # Fill the cache with a few large requests instead of one per text.
        return [self(text) for text in texts]

    def _fetch_terms(self, words: list[str]) -> None:
        if not words:
            return
        body = {"field": self._target.fields[-1], "text": " ".join(words)}
        tokens = self._target.engine.request_json("POST", f"/{self._target.index}/_analyze", body)["tokens"]
        # The engine's offsets are in UTF-16 code units.
        end_offsets = list(accumulate(len(word.encode("utf-16-le")) // 2 + 1 for word in words))
        terms: dict[str, list[str]] = {word: [] for word in words}
        for token in tokens:
            terms[words[bisect_right(end_offsets, token["start_offset"])]].append(token["token"])
        self._terms.update(terms)


class BM25:
    def __init__(self, target: SearchTarget) -> None:
        self.target = target

    def build_query(self, text: str) -> dict[str, Any]:
        return self.target.build_query(text)

    def search(self, text: str) -> Any:
        return self.target.search({"query": self.build_query(text)})


class _InterpolatingPeer(BM25):
    """Interpolates the original query terms with the terms from `find_expansions`."""

    # The fraction of the total query weight that the expansion terms receive.
    expansion_weight: float

    def __init__(self, target: SearchTarget) -> None:
        super().__init__(target)
        self.analyze = Analyzer(target)

    def find_expansions(self, text: str) -> Weights:
        raise NotImplementedError

    def run_first_pass(self, text: str, **options: Any) -> Any:
        return self.target.search(
            {"query": self.target.build_query(text), "track_total_hits": False, **options}
        )

    def build_query(self, text: str) -> dict[str, Any]:
        original_terms, expansion_terms = Counter(self.analyze(text)), self.find_expansions(text)
        if not original_terms or not expansion_terms:
            return super().build_query(text)
        weights: dict[str, float] = {}
        for terms, mixture_weight in (
            (original_terms, 1 - self.expansion_weight),
            (expansion_terms, self.expansion_weight),
        ):
            total = sum(terms.values())
            for term, weight in terms.items():
                weights[term] = weights.get(term, 0) + mixture_weight * weight / total
        return self.target.build_weighted_query(weights)


class RM3(_InterpolatingPeer):
    """Interpolates the query equally with a relevance model of the first pass's top documents.

    The documents are analyzed from `_source` with a warm cache, so a search costs two round trips.
    Single characters, and terms that occur in over 10% of a sample of the documents, are stop terms.
    """

    expansion_weight = 0.5

    def __init__(
        self,
        target: SearchTarget,
        *,
        document_count: int = 10,
        term_count: int = 10,
        sample_size: int = 10_000,
    ) -> None:
        super().__init__(target)
        self._document_count, self._term_count = document_count, term_count
        hits = target.search({"size": sample_size, "sort": "_doc", "_source": target.fields})["hits"]["hits"]
        analyzed = self.analyze.analyze_batch(target.extract_text(hit["_source"]) for hit in hits)
        document_frequencies = Counter(chain.from_iterable(map(set, analyzed)))
        self._stop_terms = {
            term for term, count in document_frequencies.items() if count > len(hits) / 10 or len(term) == 1
        }

    def find_expansions(self, text: str) -> Weights:
        response = self.run_first_pass(text, size=self._document_count, _source=self.target.fields)
        relevance_model: dict[str, float] = {}
        for hit in response["hits"]["hits"]:
            counts = Counter(self.analyze(self.target.extract_text(hit["_source"])))
            for term in counts.keys() & self._stop_terms:
                del counts[term]
            top_terms = counts.most_common(self._term_count)
            total = sum(count for _, count in top_terms)
            for term, count in top_terms:
                relevance_model[term] = relevance_model.get(term, 0) + hit["_score"] * count / total
        return dict(sorted(relevance_model.items(), key=lambda item: (-item[1], item[0]))[: self._term_count])


class SignificantText(_InterpolatingPeer):
    """Adds the terms of a `significant_text` aggregation over the first pass's top documents."""

    expansion_weight = 0.3

    def __init__(self, target: SearchTarget, *, document_count: int = 10, term_count: int = 20) -> None:
        super().__init__(target)
        aggregation = {
            "significant_text": {"field": target.fields[-1], "size": term_count, "min_doc_count": 2}
        }
        self._aggregations = {
            "best": {"sampler": {"shard_size": document_count}, "aggs": {"terms": aggregation}}
        }

    def find_expansions(self, text: str) -> Weights:
        response = self.run_first_pass(text, size=0, aggs=self._aggregations)
        buckets = response["aggregations"]["best"]["terms"]["buckets"]
        # Weight by document count: the significance score grows with rarity, which IDF already rewards.
        return {bucket["key"]: bucket["doc_count"] for bucket in buckets}


class Word2Vec(_InterpolatingPeer):
    """Adds the terms nearest to the query's centroid, using skip-gram vectors trained on `texts`."""

    expansion_weight = 0.2

    def __init__(
        self, target: SearchTarget, texts: Iterable[str], interpreter: str, *, term_count: int = 20
    ) -> None:
        super().__init__(target)
        self._term_count = term_count
        self._terms, vectors = train_skip_gram(self.analyze.analyze_batch(texts), interpreter)
        self._term_ids = {term: term_id for term_id, term in enumerate(self._terms)}
        self._vectors = normalize_vectors(vectors)

    def find_expansions(self, text: str) -> Weights:
        """Select terms as gensim's `most_similar` does, and weight each by exp(cosine)."""
        query_ids = [self._term_ids[term] for term in self.analyze(text) if term in self._term_ids]
        if not query_ids:
            return {}
        centroid = self._vectors[query_ids].mean(axis=0)
        cosines = self._vectors @ (centroid / np.linalg.norm(centroid))
        candidate_ids = np.argsort(-cosines)[: self._term_count + len(query_ids)].tolist()
        nearest_ids = [term_id for term_id in candidate_ids if term_id not in query_ids][: self._term_count]
        return {self._terms[term_id]: math.exp(cosines[term_id]) for term_id in nearest_ids}


def train_skip_gram(sentences: Sequence[Sequence[str]], interpreter: str) -> tuple[list[str], Array]:
    """Return the vocabulary and its vectors, trained in a subprocess by `interpreter`, which needs gensim."""
    with tempfile.TemporaryDirectory() as directory:
        sentences_path, vectors_path = Path(directory, "sentences.json"), Path(directory, "vectors.npz")
        sentences_path.write_bytes(msgspec.json.encode(sentences))
        command = [interpreter, SKIP_GRAM_SCRIPT, sentences_path, vectors_path]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            raise SystemExit(f"training word2vec with {interpreter} failed:\n{result.stderr}")
        with np.load(vectors_path) as arrays:
            return arrays["terms"].tolist(), arrays["vectors"]
