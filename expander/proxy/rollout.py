"""Select the model for a search, and apply the mode and rollout percentage of its index."""

import zlib
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from expander.proxy.index_resolver import NO_MODEL_REASON, ModelResolutionError, decode_point_in_time_indices
from expander.proxy.loading import LoadedModel
from expander.proxy.registry import ModelRegistry
from expander.rewrite.dsl import Json
from expander.rewrite.request import RequestOptions
from expander.search.plan import OPTED_OUT_REASON, RewritePlan
from expander.search.request import SearchRequest
from expander.search.rewriter import Endpoint

_CRC32_RANGE = 1 << 32


class ParsedSearch(NamedTuple):
    """A search whose Expander options have been moved from `body` and `params` to `options`."""

    target: str
    body: Json
    params: Mapping[str, str]
    options: RequestOptions
    # Why the proxy cannot inspect the search, or an empty string if it can.
    skip_reason: str = ""


class PlannedSearch(NamedTuple):
    search: ParsedSearch
    loaded_model: LoadedModel | None
    plan: RewritePlan

    @property
    def index_label(self) -> str:
        """The `index` label for metrics: the model's index name, never a name that the caller chose."""
        return self.loaded_model.index if self.loaded_model else ""


def plan_search(
    search: ParsedSearch, registry: ModelRegistry, endpoint: Endpoint, headers: Mapping[str, str]
) -> PlannedSearch:
    # Typed clients reject additional keys in a `_count` response.
    explains = search.options.reasons and endpoint != "_count"
    point_in_time = search.body.get("pit")
    try:
        if isinstance(point_in_time, dict) and isinstance(point_in_time.get("id"), str):
            search = search._replace(target=decode_point_in_time_indices(point_in_time["id"]))
        loaded_model = registry.resolve_model(search.target)
    except ModelResolutionError as error:
        plan = RewritePlan(SearchRequest(search.body, search.params), explains=explains)
        return PlannedSearch(search, None, plan.bypass_expansion("no_model", str(error)))
    only_in = loaded_model.index_names if registry.can_match_unknown_indices(search.target) else ()
    plan = _build_plan(search, loaded_model, endpoint, headers, only_in, explains=explains)
    return PlannedSearch(search, loaded_model, plan)


def _build_plan(
    search: ParsedSearch,
    loaded_model: LoadedModel,
    endpoint: Endpoint,
    headers: Mapping[str, str],
    only_in: tuple[str, ...],
    *,
    explains: bool,
) -> RewritePlan:
    _, body, params, options, skip_reason = search
    state, rewriter = loaded_model.state, loaded_model.rewriter
    unexpanded = RewritePlan(SearchRequest(body, params), planner=loaded_model.planner, explains=explains)
    if skip_reason:
        return unexpanded.bypass_expansion("unchanged", skip_reason)
    if options.expand is False:
        return unexpanded.bypass_expansion("opted_out", OPTED_OUT_REASON)
    if state.mode == "off":
        return unexpanded.bypass_expansion("off", "expansion is switched off for this index")
    if rewriter is None:
        if loaded_model.error:
            return unexpanded.fall_back("model")
        return unexpanded.bypass_expansion("no_model", NO_MODEL_REASON)
    if state.mode == "shadow":
        return unexpanded.bypass_expansion("shadow", "this index is in shadow mode")
    try:
        if state.percent < 100 and not options.expand:
            header_value = headers.get(state.percent_by.lower())
            texts = [header_value] if header_value else rewriter.extract_texts(body, params)
            if compute_rollout_percentile(texts) >= state.percent:
                return unexpanded.bypass_expansion(
                    "held_back", f"this search is not among the {state.percent:g}% being expanded"
                )
        return rewriter.rewrite(
            body,
            params=params,
            pov=options.pov,
            endpoint=endpoint,
            relax=options.relax,
            reasons=explains,
            lang=options.lang,
            explain_topic=options.explain_topic,
            only_in=only_in,
        ).plan
    except Exception as error:  # An internal error must not fail the caller's search.
        return unexpanded.fall_back("rewriter", error)


def compute_rollout_percentile(texts: Iterable[str]) -> float:
    """Hash the set of words in `texts` to [0, 100), so that a query's pages, counts and facets agree."""
    words = sorted({word for text in texts for word in text.lower().split()})
    return zlib.crc32(" ".join(words).encode(errors="replace")) / _CRC32_RANGE * 100
