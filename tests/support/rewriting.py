"""A small index on the real engine, searched directly or through a rewriter with fixed expansions."""

from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

import msgspec

from expander.analysis.tokenizer import split_query
from expander.engine.client import Engine
from expander.expand.plan import Expansion, Plan, TopicWord, TypedWord
from expander.expand.planner import Planner
from expander.model.store import Shelf
from expander.rules.matching import Rules
from expander.search.failures import refused
from expander.search.rewriter import Rewriter
from ingest.build import build

ENGLISH = {"type": "text", "analyzer": "english"}
MODEL_NAME = "shop@1"
PROPERTIES = {"title": ENGLISH, "text": ENGLISH, "tag": {"type": "keyword"}, "price": {"type": "double"}}


def make_substitute(source, term, boost=0.6, **attributes):
    return {"source": source, "term": term, "origin": "wordnet", "boost": boost, **attributes}


def make_related_term(source, term, boost=0.3, **attributes):
    return {"source": source, "term": term, "origin": "similar", "boost": boost, **attributes}


class FixedPlanner(Planner):
    """Adds `expansions` wherever their source occurs in the query. Term statistics come from `model`."""

    def __init__(self, model, expansions, weights, topic, has_few_matches):
        super().__init__(model, name=MODEL_NAME)
        self.expansions, self.weights, self.has_few_matches = expansions, weights, has_few_matches
        self.topic = tuple(TopicWord(*word) for word in topic)
        self.explain = lambda _plan, expansion, visibility: expansion._replace(
            because=tuple(context for context in expansion.because if visibility.is_visible(context.term)),
            like=tuple(filter(visibility.is_visible, expansion.like)),
        )

    def plan(self, text, pov=(), masked_words=frozenset()):
        words = split_query(text)
        tokens = [word.text.lower() for word in words]
        expansions = []
        for spec in self.expansions:
            source = spec["source"].split()
            expansions += [
                Expansion(start_index=start, end_index=start + len(source), **spec)
                for start in range(len(tokens))
                if tokens[start : start + len(source)] == source
            ]
        weighted_words = [TypedWord(*word, self.weights.get(word.text, 1)) for word in words]
        expansions.sort(key=lambda expansion: expansion.kind == "related")
        return Plan(
            text,
            tuple(weighted_words),
            tuple(expansions),
            self.topic,
            has_few_matches=self.has_few_matches,
            pov=pov,
        )


@dataclass
class CatalogFixture:
    engine: Engine
    index: str
    models: Path

    @classmethod
    def create(cls, engine, index, models, documents, properties=PROPERTIES, encoder="none", settings=None):
        """Index `documents` and build a model. A string document is used as both `_id` and `text`."""
        engine.request_json(
            "PUT",
            f"/{index}",
            {
                "settings": {"number_of_replicas": 0, **(settings or {})},
                "mappings": {"properties": properties},
            },
        )
        lines = []
        for position, document in enumerate(documents):
            source = {"_id": document, "text": document} if isinstance(document, str) else dict(document)
            lines += [{"index": {"_id": source.pop("_id", f"#{position}")}}, source]
        bulk_body = b"".join(msgspec.json.encode(line) + b"\n" for line in lines)
        assert not engine.request_json("POST", f"/{index}/_bulk?refresh=true", bulk_body)["errors"]
        build(engine, Shelf(models, index), workers=1, wordnet="", encoder=encoder)
        return cls(engine, index, models)

    def __post_init__(self):
        self.model_store = Shelf(self.models, self.index)
        self.model = self.model_store.load_model()

    def make_searcher(self, *expansions, weights=None, topic=(), finds_few=True, **options):
        planner = FixedPlanner(self.model, expansions, weights or {}, topic, finds_few)
        return Searcher(self, Rewriter(planner, **options))

    def make_searcher_with_rules(self, rules="", **options):
        """Return a searcher that uses the real planner with the rules text `rules`."""
        planner = Planner(self.model, name=MODEL_NAME, rules=Rules(rules))
        return Searcher(self, Rewriter(planner, **options))

    def send(self, body, params=None):
        return self.engine.request_json("POST", f"/{self.index}/_search?{urlencode(params or {})}", body)

    def search(self, query, **body):
        return self.send({"query": query, "size": 100, **body})


@dataclass
class Searcher:
    catalog: CatalogFixture
    rewriter: Rewriter

    def send(self, body, params=None, **options):
        """Rewrite, send and annotate without a fallback: a refused rewrite fails the test."""
        original_body = deepcopy(body)
        rewrite = self.rewriter.rewrite(body, params=params or {}, endpoint="_search", **options)
        assert body == original_body
        response = self.catalog.send(rewrite.body, rewrite.params)
        assert not refused(response)
        rewrite.annotate(response)
        return response

    def search(self, query, **body):
        return self.send({"query": query, "size": 100, **body})

    def find_ids(self, query, **body):
        return set(get_ids(self.search(query, **body)))

    def is_unchanged(self, query, **body):
        body = {"query": query, **body}
        rewrite = self.rewriter.rewrite(body)
        return not rewrite.changed and rewrite.body is body


def build_match(text, field="text", **options):
    return {"match": {field: {"query": text, **options}}}


def build_multi_match(text, fields=("title", "text"), **options):
    return {"multi_match": {"query": text, "fields": list(fields), **options}}


def build_syntax_query(query_type, text, fields=("title", "text"), **options):
    return {query_type: {"query": text, "fields": list(fields), **options}}


def build_bool(**clauses):
    return {"bool": clauses}


def get_ids(response):
    return [hit["_id"] for hit in response["hits"]["hits"]]


def get_scores(response):
    return {hit["_id"]: hit["_score"] for hit in response["hits"]["hits"]}


def get_hit(response, document_id):
    return next(hit for hit in response["hits"]["hits"] if hit["_id"] == document_id)


def get_hit_terms(hit):
    return [entry["term"] for entry in hit.get("fields", {}).get("expander", [])]


def get_visible_terms(response):
    return [entry["term"] for entry in response["fields"]["expander"]["expansions"]]


def get_skip_reasons(response):
    return " / ".join(entry["reason"] for entry in response["fields"]["expander"]["skipped"])
