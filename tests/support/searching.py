"""Helpers that create an index with a model, build search requests and read responses."""

import time
from dataclasses import replace

import msgspec

from expander.model.serialization import save_model
from ingest.build import build

_TEXT_FIELD = {"type": "text", "analyzer": "english"}
_PROPERTIES = {
    "title": _TEXT_FIELD,
    "text": _TEXT_FIELD,
    "tenant": {"type": "keyword"},
    "brand": {"type": "keyword"},
}


def create_index_with_model(engine, model_store, documents, *, aliases=(), rules=""):
    """Create the index of `model_store` with two shards, index `documents`, and build its model."""
    definition = {
        "settings": {"number_of_shards": 2, "number_of_replicas": 0},
        "mappings": {"properties": _PROPERTIES},
        "aliases": {alias: {} for alias in aliases},
    }
    engine.request_json("PUT", f"/{model_store.index}", definition)
    lines = []
    for document in documents:
        source = {key: value for key, value in document.items() if key != "_id"}
        lines += [{"index": {"_id": document["_id"]}}, source]
    response = engine.request_json("POST", f"/{model_store.index}/_bulk?refresh=true", encode_ndjson(*lines))
    assert not response["errors"]
    build(engine, model_store, fields=["title", "text"], wordnet="", workers=1)
    model_store.rules_path.write_text(rules)


def publish_model_copy(model_store):
    """Publish a copy of the current model, and return the new version."""
    model = model_store.load_model()
    with model_store.lock_for_build() as scratch_directory:
        save_model(
            scratch_directory / "model",
            replace(model, metadata=replace(model.metadata, built_at=time.time())),
        )
        return model_store.publish_model(scratch_directory / "model")


def encode_ndjson(*lines):
    return b"".join(msgspec.json.encode(line) + b"\n" for line in lines)


def build_search_body(text, **body):
    return {"query": {"multi_match": {"query": text, "fields": ["title", "text"]}}, **body}


def post_msearch(client, path, *lines):
    return client.post(path, data=encode_ndjson(*lines), content_type="application/x-ndjson")


def get_ranking(response):
    return [(hit["_id"], hit["_score"]) for hit in response["hits"]["hits"]]


def get_total_hits(response):
    return response["hits"]["total"]["value"]


def get_expander_block(response):
    return response["fields"]["expander"]


def get_added_terms(response):
    return [expansion["term"] for expansion in get_expander_block(response)["expansions"]]


def join_skip_reasons(response):
    return " ".join(skipped["reason"] for skipped in get_expander_block(response)["skipped"])


def is_rewritten(recorded_request):
    """Return whether a search for "sofa" reached the engine with the substitute "couch"."""
    return b"couch" in recorded_request.body
