"""Fixtures for single-analyzer indices, searched with rules or with the engine's `synonym_graph` filter."""

from dataclasses import dataclass
from functools import partial

import pytest

from expander.expand.planner import STAGES, Planner
from expander.model.schema import Model
from expander.rules.matching import Rules
from expander.search.rewriter import Rewriter
from tests.support.building import BuildEnvironment


@dataclass
class RuleSearchFixture:
    environment: BuildEnvironment
    model: Model

    def search_directly(self, query):
        return self._get_titles(self._send_search({"query": query, "size": 1000}))

    def search_with_rules(self, rules, query):
        """Return the titles that `query` matches. A string `query` becomes a `match` with operator "and"."""
        if isinstance(query, str):
            query = {"match": {"title": {"query": query, "operator": "and"}}}
        planner = Planner(self.model, name="shop", rules=Rules(rules), stages=STAGES["rules"])
        # Send without fallback, so that the test fails if the engine rejects the rewritten request.
        body = Rewriter(planner, public=True).rewrite({"query": query, "size": 1000}).body
        return self._get_titles(self._send_search(body))

    def _send_search(self, body):
        return self.environment.engine.request_json("POST", f"/{self.environment.name}/_search", body)

    def _get_titles(self, response):
        return {hit["_source"]["title"] for hit in response["hits"]["hits"]}


def _create_catalog(
    engine, url, new_index_name, tmp_path_factory, titles, analyzer, *, fields=(), analyzers=(), **analysis
):
    """`analyzer` is a name or a definition. `fields` are multi-fields with the standard analyzer."""
    environment = BuildEnvironment(engine, url, new_index_name(), tmp_path_factory.mktemp("shop"))
    if not isinstance(analyzer, str):
        analysis["analyzer"], analyzer = dict(analyzers) | {"custom": analyzer}, "custom"
    title = {"type": "text", "analyzer": analyzer, "fields": {name: {"type": "text"} for name in fields}}
    documents = [{"title": text} for text in titles]
    environment.create_index(documents, {"properties": {"title": title}}, settings={"analysis": analysis})
    environment.build()
    return RuleSearchFixture(environment, environment.model_store.load_model())


@pytest.fixture(scope="session")
def create_catalog(engine, engine_url, new_index_name, tmp_path_factory):
    return partial(_create_catalog, engine, engine_url, new_index_name, tmp_path_factory)
