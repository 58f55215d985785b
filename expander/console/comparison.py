"""Compare two runs of one query: original against expanded, or serving model against staged model."""

from dataclasses import dataclass
from operator import itemgetter

from expander.console.hits import build_highlight_options, format_hits
from expander.console.search import ConsoleQuery, execute_rewrite, get_total_hits, rewrite_query, send_body
from expander.console.terms import describe_terms
from expander.console.workspace import ModelHandle, Workspace
from expander.engine.client import Engine, EngineError
from expander.engine.search_template import list_text_fields
from expander.model.schema import Model
from expander.rewrite.dsl import Json
from expander.search.failures import QUERY_ERROR_STATUSES

PAGE_SIZE = 10
# A hit's rank in the other run is looked up among this many hits.
RANK_LOOKUP_DEPTH = 100


@dataclass(frozen=True, slots=True)
class _Run:
    title: str
    index: str
    # The last body that was sent, after any fallback or relaxation.
    body: Json
    response: Json


def compare_searches(
    workspace: Workspace, handle: ModelHandle, query: ConsoleQuery, serving: ModelHandle | None = None
) -> Json:
    """Compare `query` under the model `handle` with the model `serving`, or with no expansion if None."""
    engine, model = workspace.engine, handle.planner.model
    body, rewrite = rewrite_query(workspace, handle, query)
    original_response, page_options = _fetch_first_page(engine, handle.index, body, list_text_fields(model))
    before, serving_rewrite = _Run("As typed", handle.index, body, original_response), None
    if serving:
        index = handle.model_store.index
        _, serving_rewrite = rewrite_query(workspace, serving, query)
        serving_rewrite, response, _ = execute_rewrite(engine, index, serving_rewrite, page_options)
        before = _Run("Serving model", index, serving_rewrite.body, response)
    rewrite, response, _ = execute_rewrite(engine, handle.index, rewrite, page_options)
    after = _Run("Staged model" if handle.is_staged else "Expanded", handle.index, rewrite.body, response)
    return {
        "before": _describe_run(engine, before, after, model, query.text),
        "after": _describe_run(engine, after, before, model, query.text),
        "terms": describe_terms(handle, rewrite, response["fields"]["expander"], serving_rewrite),
        "index": handle.index,
        "request": body,
        "rewritten": rewrite.body,
    }


def _fetch_first_page(engine: Engine, index: str, body: Json, fields: list[str]) -> tuple[Json, Json]:
    """Return the first page of hits for `body`, and the page options that the engine accepted."""
    plain_options: Json = {"size": PAGE_SIZE, "_source": fields}
    highlight_options = {**plain_options, "highlight": build_highlight_options(fields)}
    try:
        return send_body(engine, index, body | highlight_options), highlight_options
    except EngineError as error:
        if error.status not in QUERY_ERROR_STATUSES:
            raise
        # The engine refuses to highlight a very large field.
        return send_body(engine, index, body | plain_options), plain_options


def _describe_run(engine: Engine, run: _Run, other_run: _Run, model: Model, query_text: str) -> Json:
    """Format the hits of `run`, each with its rank in `other_run`."""
    lookup_body = {**other_run.body, "size": RANK_LOOKUP_DEPTH, "_source": False}
    other_hits = send_body(engine, other_run.index, lookup_body)["hits"]["hits"]
    # IDs can repeat across the indices of an alias. A staged index has the same IDs under another name.
    get_hit_key = itemgetter("_index", "_id") if run.index == other_run.index else itemgetter("_id")
    other_ranks = {get_hit_key(hit): rank for rank, hit in enumerate(other_hits, 1)}
    hits = run.response["hits"]["hits"]
    return {
        "title": run.title,
        "total": get_total_hits(run.response),
        "hits": [
            formatted_hit | {"other_rank": other_ranks.get(get_hit_key(hit))}
            for hit, formatted_hit in zip(hits, format_hits(hits, model, query_text), strict=True)
        ],
        "others_ranked": len(other_hits),
        "fields": run.response.get("fields", {}),
    }
