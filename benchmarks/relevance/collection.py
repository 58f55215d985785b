"""A test collection with relevance judgments: index it, build its model, and run its queries."""

import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from benchmarks.passages import merge_segments
from es_templates import load_documents_template
from expander.engine.client import Engine
from expander.evaluate.metrics import Ranking, Run
from expander.readers.judgments import JudgedQueries, find_beir_files, read_judged_queries
from expander.rewrite.dsl import Json
from tests.support.searching import encode_ndjson

# The English text collections, over which the headline means are computed.
ENGLISH = ("cranfield", "med", "cisi", "npl", "nfcorpus-dev", "scifact-train")
PRODUCT_COLLECTION = "homedepot"
# Collections in which most hits are unjudged.
SPARSELY_JUDGED = (PRODUCT_COLLECTION, "movies")
# All collections, with their language codes. wands is a product catalogue, and xbox has game titles.
LANGUAGES = dict.fromkeys((*ENGLISH, *SPARSELY_JUDGED, "wands", "xbox", "jobtitles-en"), "en") | {
    "jobtitles-de": "de",
    "jobtitles-ja": "ja",
    "xquad-de": "de",
    "jsquad-ja": "ja",
}
ANALYZERS = {"en": "english", "de": "german", "ja": "cjk"}
EXPANDER_COMMAND = (sys.executable, "-m", "expander")
_BUILD_OPTIONS = ("--fields", "title,text", "--wordnet", "")
_CONCURRENT_REQUESTS = 3
_SEARCHES_PER_REQUEST = 25
# Reading a number from doc values is several times faster than fetching 1,000 ids.
_ROW_ONLY_OPTIONS = {"track_total_hits": True, "stored_fields": "_none_", "docvalue_fields": ["row"]}
_FILTER_PATH = ",".join(
    f"responses.{path}"
    for path in ("error", "_shards.failed", "hits.total", "hits.hits._score", "hits.hits.fields")
)


class Hits(NamedTuple):
    # Keyed by the document's row index in the corpus file.
    scores: dict[int, float]
    total: int


@dataclass(frozen=True)
class Collection:
    directory: Path
    index: str
    max_depth: int = 1000

    @property
    def name(self) -> str:
        return self.directory.name

    @cached_property
    def judged(self) -> JudgedQueries:
        return read_judged_queries(*find_beir_files(self.directory))

    @cached_property
    def documents(self) -> list[dict[str, Any]]:
        return [
            msgspec.json.decode(line) for line in (self.directory / "corpus.jsonl").read_bytes().splitlines()
        ]

    @property
    def fields(self) -> list[str]:
        """The fields that are nonempty in any document. Some collections have only titles."""
        return [name for name in ("title", "text") if any(document[name] for document in self.documents)]

    @property
    def depth(self) -> int:
        """The number of hits to fetch. MAP, which needs 1,000, is reported only for `ENGLISH`."""
        return min(self.max_depth, 1000 if self.name in ENGLISH else 100)

    def iter_texts(self) -> Iterator[str]:
        return (f"{document['title']} {document['text']}" for document in self.documents)

    def count_indexed(self, engine: Engine) -> int:
        return int(engine.request_json("GET", f"/{self.index}/_count?ignore_unavailable=true")["count"])

    def drop_index(self, engine: Engine) -> None:
        engine.request_json("DELETE", f"/{self.index}?ignore_unavailable=true")

    def ensure_indexed(self, engine: Engine) -> bool:
        """Index the documents in file order unless the index is complete. Return whether it was rebuilt."""
        if self.count_indexed(engine) == len(self.documents):
            return False
        self.drop_index(engine)
        engine.request_json("PUT", f"/{self.index}", load_documents_template(ANALYZERS[LANGUAGES[self.name]]))
        lines = []
        for row, document in enumerate(self.documents):
            source = {"title": document["title"], "text": document["text"], "row": row}
            lines += [{"index": {"_id": document["_id"]}}, source]
        response = engine.request_json(
            "POST", f"/{self.index}/_bulk?filter_path=errors", encode_ndjson(*lines)
        )
        if response["errors"]:
            raise SystemExit(f"the engine rejected documents of {self.name}")
        merge_segments(engine, self.index)
        return True

    def build_model(self, url: str, models_directory: Path, options: Sequence[str] = ()) -> None:
        command = [
            *EXPANDER_COMMAND,
            "build",
            "--index",
            self.index,
            "--url",
            url,
            "--models",
            str(models_directory),
        ]
        result = subprocess.run([*command, *_BUILD_OPTIONS, *options], capture_output=True, text=True)
        if result.returncode:
            raise SystemExit(f"building {self.name} failed:\n{result.stderr}")

    def search(self, engine: Engine, build_body: Callable[[str], Json], params: str = "") -> dict[str, Hits]:
        """Send `build_body(text)` for each query to `engine` (or a proxy). Return the hits by query ID."""
        path = f"/{self.index}/_msearch?filter_path={_FILTER_PATH}{params}"

        def send_batch(texts: Sequence[str]) -> list[Hits]:
            lines = (
                line
                for text in texts
                for line in ({}, {**build_body(text), "size": self.depth, **_ROW_ONLY_OPTIONS})
            )
            responses = engine.request_json("POST", path, encode_ndjson(*lines))["responses"]
            return list(map(self._parse_hits, responses))

        texts, batch_size = list(self.judged.queries.values()), _SEARCHES_PER_REQUEST
        with ThreadPoolExecutor(_CONCURRENT_REQUESTS) as pool:
            batches = list(
                pool.map(
                    send_batch,
                    [texts[start : start + batch_size] for start in range(0, len(texts), batch_size)],
                )
            )
        return dict(zip(self.judged.queries, (hits for batch in batches for hits in batch), strict=True))

    def run_queries(self, engine: Engine, build_body: Callable[[str], Json], params: str = "") -> Run:
        return {
            query: self.rank_hits(hits) for query, hits in self.search(engine, build_body, params).items()
        }

    def rank_hits(self, hits: Hits) -> Ranking:
        """Sort `hits` by descending score, breaking ties by row index."""
        rows = sorted(hits.scores, key=lambda row: (-hits.scores[row], row))[: self.depth]
        return Ranking([self.documents[row]["_id"] for row in rows], hits.total)

    def _parse_hits(self, response: Json) -> Hits:
        if "error" in response or response["_shards"]["failed"]:
            raise SystemExit(f"a search of {self.name} failed: {response.get('error')}")
        hits = response["hits"]
        scores = {int(hit["fields"]["row"][0]): hit["_score"] for hit in hits.get("hits", ())}
        return Hits(scores, hits["total"]["value"])
