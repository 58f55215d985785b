"""Validate rewritten searches that OpenSearch cannot run against Elastic's OpenAPI specification.

    python -m benchmarks.elasticsearch_dsl --openapi elasticsearch-openapi.json.xz

The specification is `output/openapi/elasticsearch-serverless-openapi.json` of the
elastic/elasticsearch-specification repository, compressed with xz. This validates syntax, not semantics.
"""

import lzma
import tempfile
from pathlib import Path
from typing import Any

import click
import msgspec
from jsonschema import Draft4Validator
from jsonschema.exceptions import best_match

from benchmarks.passages import print_table
from expander.expand.planner import Planner
from expander.rewrite.dsl import Json
from expander.rules.matching import Rules
from expander.search.rewriter import Rewriter
from tests.support.catalogue import generate_catalogue
from tests.support.models import learn_tiny_model

SCHEMAS = {
    "query": "_types.query_dsl.QueryContainer",
    "retriever": "_types.RetrieverContainer",
    "rescore": "_global.search._types.Rescore",
}
RULES = "sofa => couch, day bed\nleather => hide"
TEXT_QUERY = {"query": "leather sofa", "fields": ["title^2", "text"]}
CLAUSES: list[Json] = [
    {"match": {"text": {"query": "leather sofa", "fuzziness": "AUTO", "operator": "and", "_name": "mine"}}},
    {"multi_match": {**TEXT_QUERY, "fields": ["title", "text", "code^3"], "boost": 2}},
    {"multi_match": {**TEXT_QUERY, "type": "most_fields", "minimum_should_match": "75%"}},
    {"multi_match": {**TEXT_QUERY, "type": "cross_fields", "operator": "and"}},
    {"combined_fields": TEXT_QUERY},
    {"combined_fields": {**TEXT_QUERY, "operator": "and"}},
    {"simple_query_string": {**TEXT_QUERY, "query": 'sofa + "red leather" -cheap'}},
    {"query_string": {**TEXT_QUERY, "query": "sofa AND title:leather"}},
]


SHORT_FORMS = {
    "short rrf retriever": {"retriever": {"rrf": TEXT_QUERY}},
    "short linear retriever": {"retriever": {"linear": {**TEXT_QUERY, "normalizer": "minmax"}}},
}


def build_searches(clause: Json) -> dict[str, Json]:
    """Return request bodies, by name, that wrap `clause` in each compound query and retriever."""
    standard = {"standard": {"query": clause}}
    knn = {"knn": {"field": "vector", "query_vector": [0.5, 0.5], "k": 5, "num_candidates": 20}}
    rules = {"ruleset_ids": ["offers"], "match_criteria": {"country": "se"}}
    reranking = {"field": "text", "inference_text": "leather sofa"}
    rescoring: Json = {"rescore": {"query": {"rescore_query": {"match_all": {}}}}}
    retrievers = {
        "standard": standard,
        "rrf": {"rrf": {"retrievers": [standard, knn]}},
        "rrf with weights": {"rrf": {"retrievers": [{"retriever": standard, "weight": 2}, knn]}},
        "linear": {"linear": {"retrievers": [{"retriever": standard, "weight": 2, "normalizer": "minmax"}]}},
        "rescorer": {"rescorer": {"retriever": standard, **rescoring}},
        "rule": {"rule": {"retriever": standard, **rules}},
        "pinned": {"pinned": {"retriever": standard, "ids": ["1"]}},
        "reranker": {"text_similarity_reranker": {"retriever": standard, **reranking}},
    }
    return {
        "the clause alone": {"query": clause},
        "pinned query": {"query": {"pinned": {"ids": ["1"], "organic": clause}}},
        "rule query": {"query": {"rule": {"organic": clause, **rules}}},
        **{f"{name} retriever": {"retriever": retriever} for name, retriever in retrievers.items()},
    }


def read_schemas(path: Path) -> dict[str, Json]:
    specification = msgspec.json.decode(lzma.decompress(path.read_bytes()))
    schemas: dict[str, Json] = specification["components"]["schemas"]
    # `maxProperties: 1` is meant to allow one variant, but it also counts `organic` and `window_size`,
    # which rejects valid searches.
    for name in ("_types.query_dsl.PinnedQuery", SCHEMAS["rescore"]):
        schemas[name] = msgspec.json.decode(
            msgspec.json.encode(schemas[name]).replace(b'"maxProperties":1', b'"maxProperties":2')
        )
    return schemas


def reject_unknown_keys(schemas: dict[str, Json]) -> dict[str, Json]:
    """Return `schemas` with `additionalProperties: false`. As published, they accept misspelled keys."""

    def collect_keys(schema: Json) -> set[str]:
        if "$ref" in schema:
            return collect_keys(schemas[schema["$ref"].rpartition("/")[2]])
        return set(schema.get("properties", ())).union(*map(collect_keys, schema.get("allOf", ())))

    def list_base_schemas(schema: Json) -> list[str]:
        parts = schema.get("allOf", ())
        return [part["$ref"].rpartition("/")[2] for part in parts if "$ref" in part and len(parts) > 1]

    base_names = {base for schema in schemas.values() for base in list_base_schemas(schema)}
    strict_schemas = dict(schemas)
    for name, schema in schemas.items():
        if name not in base_names and "additionalProperties" not in schema and (keys := collect_keys(schema)):
            restriction = {"properties": {key: {} for key in keys}, "additionalProperties": False}
            strict_schemas[name] = {"allOf": [schema, restriction]}
    return strict_schemas


def find_validation_error(schemas: dict[str, Json], body: Json) -> str | None:
    properties = {key: {"$ref": f"#/components/schemas/{name}"} for key, name in SCHEMAS.items()}
    root = {"properties": properties, "additionalProperties": False, "components": {"schemas": schemas}}
    error = best_match(Draft4Validator(root).iter_errors(body))
    return None if error is None else f"{error.json_path}: {error.message[-200:]}"


def insert_key_typo(body: Json) -> Any:
    """Return `body` with `_name` misspelled in the added clauses, which must fail validation."""
    return msgspec.json.decode(msgspec.json.encode(body).replace(b'"_name":"~', b'"_nmae":"~'))


@click.command(help=__doc__)
@click.option("--openapi", required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path))
def main(openapi: Path) -> None:
    schemas = reject_unknown_keys(read_schemas(openapi))
    with tempfile.TemporaryDirectory() as directory:
        # The text is repeated because only long documents produce topic words.
        documents = [
            {"title": product["title"], "text": f"{product['text']} " * 5}
            for product in generate_catalogue(500)
        ]
        model = learn_tiny_model(Path(directory), documents)
        rewriter = Rewriter(Planner(model, name="catalogue", rules=Rules(RULES, model.get_key)))
        cases = [
            *(case for clause in CLAUSES for case in build_searches(clause).items()),
            *SHORT_FORMS.items(),
        ]
        rows: dict[str, list[tuple[bool, bool, bool, bool]]] = {}
        for shape, body in cases:
            rewrite = rewriter.rewrite(body, endpoint="_search")
            if error_message := find_validation_error(schemas, rewrite.body):
                click.echo(f"{shape}, {msgspec.json.encode(body).decode()}: {error_message}", err=True)
            rejects_typo = find_validation_error(schemas, insert_key_typo(rewrite.body)) is not None
            rows.setdefault(shape, []).append(
                ("rescore" in rewrite.body, rewrite.changed, not error_message, rejects_typo)
            )
    print_table(
        ["shape", "searches", "with topic words", "expanded", "valid", "invalid once misspelt"],
        [[shape, len(results), *map(sum, zip(*results, strict=True))] for shape, results in rows.items()],
    )
    if not all(all(checks) for results in rows.values() for _, *checks in results):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
