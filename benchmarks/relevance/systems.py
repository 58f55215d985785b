"""Run the peers directly against the engine, and Expander through `expander serve`."""

import hashlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from benchmarks.relevance import hybrid, peers
from benchmarks.relevance.collection import Collection
from expander.engine.client import Engine
from expander.evaluate.metrics import Ranking, Run
from expander.expand.planner import STAGES, Planner
from expander.model.store import Shelf
from expander.search.rewriter import Rewriter
from ingest.workers import count_cpu_cores
from tests.support.proxy import start_server

BASELINE = "BM25"
HYBRID = "BM25 + encoder"
PRODUCT = "expander"
WORD2VEC = "word2vec"
_FEEDBACK_PEERS: dict[str, Callable[[peers.SearchTarget, Collection], peers.BM25]] = {
    "significant_text": lambda target, collection: peers.SignificantText(
        replace(target, fields=collection.fields)
    ),
    "RM3": lambda target, _: peers.RM3(target),
    "RM3 with 30 terms": lambda target, _: peers.RM3(target, term_count=30),
}
PEERS = (BASELINE, WORD2VEC, *_FEEDBACK_PEERS, HYBRID)
# The benchmark uses no rules and no point of view, so removing these stages has no effect.
_NO_OP_ABLATIONS = ("no rules", "no pov terms")
# Expander's stages with one removed. For example, "no feedback" omits `add_feedback`.
ABLATIONS = {
    name: [other for other in STAGES["all"] if other is not stage]
    for stage in STAGES["all"]
    if (name := " ".join(["no", *stage.__name__.split("_")[1:]])) not in _NO_OP_ABLATIONS
}


def load_or_compute_run(
    name: str,
    collection: Collection,
    engine: Engine,
    work_directory: Path,
    compute_run: Callable[[Collection], Run],
) -> Run:
    """Return a peer's run, cached in `work_directory` by the peer's source code and the engine version."""
    version = engine.request_json("GET", "/")["version"]["number"]
    source_code = inspect.getsource(peers) + inspect.getsource(hybrid) * (name == HYBRID)
    if name == WORD2VEC:
        source_code += peers.SKIP_GRAM_SCRIPT.read_text()
    code_hash = hashlib.sha256(source_code.encode()).hexdigest()[:8]
    cache_path = work_directory / f"{collection.name}.{name}.{version}.{code_hash}.json"
    if not cache_path.exists():
        cache_path.write_bytes(
            msgspec.json.encode(
                compute_run(replace(collection, max_depth=Collection.max_depth)), enc_hook=tuple
            )
        )
    rankings = msgspec.json.decode(cache_path.read_bytes()).items()
    return {query: Ranking(documents[: collection.depth], total) for query, (documents, total) in rankings}


def run_peer(
    name: str, collection: Collection, engine: Engine, work_directory: Path, word2vec_python: str | None
) -> Run:
    """Run the peer `name`. `word2vec_python`, an interpreter with gensim, is required only for word2vec."""

    def run_peer_queries(full_depth_collection: Collection) -> Run:
        target = peers.SearchTarget(engine, full_depth_collection.index)
        if name == BASELINE:
            peer = peers.BM25(target)
        elif name == WORD2VEC:
            assert word2vec_python
            peer = peers.Word2Vec(target, full_depth_collection.iter_texts(), word2vec_python)
        else:
            peer = _FEEDBACK_PEERS[name](target, full_depth_collection)
        return full_depth_collection.run_queries(engine, lambda text: {"query": peer.build_query(text)})

    compute_run = (
        partial(hybrid.run_hybrid, engine=engine, work_directory=work_directory)
        if name == HYBRID
        else run_peer_queries
    )
    return load_or_compute_run(name, collection, engine, work_directory, compute_run)


@contextmanager
def start_tuned_proxy(
    tuning: Mapping[str, float], collections: Sequence[Collection], url: str, models_directory: Path
) -> Iterator[str]:
    """Store `tuning` and yield the URL of a new proxy, so that no search uses the previous tuning."""
    for collection in collections:
        Shelf(models_directory, collection.index).update_state(tuning=dict(tuning))
    with start_server(url, models_directory, "--workers", count_cpu_cores()) as server:
        yield server.url
        if fallbacks := server.read_events("fallback"):
            raise SystemExit(
                f"{len(fallbacks)} searches fell back to the original query. First event: {fallbacks[0]}"
            )


def run_original_queries(collection: Collection, url: str, params: str = "", **options: str) -> Run:
    """Send the unmodified queries to the engine or proxy at `url`. `options` are added to `multi_match`."""
    with Engine(url) as engine:
        target = peers.SearchTarget(engine, collection.index)
        return collection.run_queries(
            engine, lambda text: {"query": target.build_query(text, **options)}, params
        )


def run_ablation(name: str, collection: Collection, engine: Engine, models_directory: Path) -> Run:
    """Run the ablation `name`. Queries are rewritten in this process, because the proxy runs every stage."""
    model, target = (
        Shelf(models_directory, collection.index).load_model(),
        peers.SearchTarget(engine, collection.index),
    )
    rewrite = partial(
        Rewriter(Planner(model, name=name, stages=ABLATIONS[name])).rewrite, endpoint="_search", reasons=False
    )
    return collection.run_queries(engine, lambda text: rewrite({"query": target.build_query(text)}).body)
