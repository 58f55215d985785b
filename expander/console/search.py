"""Build and run the searches that the console page requests."""

from dataclasses import dataclass

from expander.console.workspace import ModelHandle, Workspace
from expander.engine.client import Engine, EngineError
from expander.engine.search_template import SearchTemplate
from expander.rewrite.dsl import Json
from expander.rewrite.request import extract_options
from expander.search.executor import execute_searches
from expander.search.failures import get_failure_reason
from expander.search.result import Rewrite, SearchResult
from expander.search.transport import EngineTransport


@dataclass(frozen=True, slots=True)
class ConsoleQuery:
    text: str
    pov: tuple[str, ...] = ()
    all_words: bool = False
    # None defers to the template, and then to the setting of the index.
    relax: bool | None = None


def supports_all_words(template: SearchTemplate | None) -> bool:
    """Return whether `all_words` can be applied: the query must be one `multi_match` without an operator."""
    if template is None:
        return True
    query = template.body.get("query")
    clause = query.get("multi_match") if isinstance(query, dict) else None
    return isinstance(clause, dict) and not clause.keys() & {"operator", "minimum_should_match"}


def rewrite_query(workspace: Workspace, handle: ModelHandle, query: ConsoleQuery) -> tuple[Json, Rewrite]:
    """Return the body that a front end would send for `query`, and the proxy's rewrite of it."""
    template = workspace.template or SearchTemplate.from_model(handle.planner.model)
    body, _, options = extract_options(template.render_body(query.text), {})
    if query.all_words and supports_all_words(template):
        body["query"]["multi_match"]["operator"] = "and"
    relax = options.relax if query.relax is None else query.relax
    return body, handle.rewriter.rewrite(body, pov=query.pov or options.pov, endpoint="_search", relax=relax)


def send_body(engine: Engine, index: str, body: Json) -> Json:
    """Search `index` with `body`, without expansion. Raise `EngineError` if the search fails."""
    response = _create_transport(engine, index, {}).send_body(body)
    _raise_for_failure(response)
    return response


def execute_rewrite(engine: Engine, index: str, rewrite: Rewrite, body_overrides: Json) -> SearchResult:
    """Run the plan of `rewrite` as the proxy would. Raise `EngineError` if the final attempt fails."""
    (result,) = execute_searches([rewrite.plan], _create_transport(engine, index, body_overrides))
    _raise_for_failure(result.response)
    return result


def send_rewrite(engine: Engine, index: str, rewrite: Rewrite, **body_overrides: object) -> Json:
    """Return only the annotated response of `execute_rewrite`."""
    return execute_rewrite(engine, index, rewrite, body_overrides).response


def get_total_hits(response: Json) -> int:
    return int(response["hits"]["total"]["value"])


def _create_transport(engine: Engine, index: str, body_overrides: Json) -> EngineTransport:
    return EngineTransport(engine, index, {**body_overrides, "track_total_hits": True})


def _raise_for_failure(response: Json) -> None:
    if reason := get_failure_reason(response):
        raise EngineError(reason, status=response.get("status", 500))
