"""Add `fields.expander` to responses and scroll pages. `privacy.py` decides what it contains.

Any key of a response may be absent, because of `filter_path`.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from expander.expand.formatting import ResponseFormatter
from expander.expand.messages import load_catalogues, select_catalogue
from expander.expand.plan import Expansion
from expander.expand.planner import Planner
from expander.rewrite.dsl import Json
from expander.rewrite.named_queries import QUERY_NAME_PREFIX, parse_query_name
from expander.rewrite.request import MAX_EXPLAINED_HITS
from expander.rules.query_rules import describe_rules
from expander.search.plan import RewritePlan
from expander.search.privacy import Explanation, explain_scroll_page, explain_search
from expander.search.probes import RELAXATION_PROBE_NAME, pop_probe
from expander.search.relaxation import annotate_missing_words, find_dropped_words
from expander.search.request import SearchRequest
from expander.search.visibility import ResponseVisibility

_get_catalogues = cache(load_catalogues)


class _HitMatch(NamedTuple):
    hit: Json
    expansions: list[Expansion]


def annotate_response(response: Json, plan: RewritePlan, request: SearchRequest) -> None:
    """Remove the probe and Expander's query names from the response to `request`, and explain it."""
    query_names = request.query_names
    dropped_words = find_dropped_words(pop_probe(response, RELAXATION_PROBE_NAME), query_names.words)
    if plan.explains and "filter_path" not in request.params:
        annotate_missing_words(response, query_names.words)
    has_names = query_names.expansions or query_names.words
    hit_matches = _extract_hit_matches(response, query_names.expansions.get) if has_names else []
    # With `filter_path`, the caller has selected the keys of the response.
    if not plan.explains or "filter_path" in request.params:
        return
    matched = {expansion for match in hit_matches for expansion in match.expansions}
    explanation = explain_search(plan, request, response, matched)
    formatter = _create_formatter(plan.planner, plan.lang)
    block = _annotate(
        response, hit_matches, explanation, formatter, plan.planner.name if plan.planner else None
    )
    if dropped_words:
        block["dropped"] = dropped_words
    if request.outcome in ("expanded", "relaxed"):
        block |= _describe_applied_rules(response, plan, request)
    if plan.explains_topic and plan.planner:
        _annotate_topic_words(response, plan, plan.planner, explanation.topic_words)


def annotate_page(
    response: Json,
    model: str | None = None,
    *,
    explain: bool = True,
    lang: str = "",
    planner: Planner | None = None,
) -> None:
    """Remove Expander's query names from a later page of a scroll and, if `explain`, explain its hits.

    `model` is the model name to report. `planner` provides the default for `lang`, and the letter case of
    terms. The result is safe to return from a private index.
    """
    hit_matches = _extract_hit_matches(response, parse_query_name)
    if hit_matches and explain:
        explanation = explain_scroll_page(
            expansion for match in hit_matches for expansion in match.expansions
        )
        block = _annotate(response, hit_matches, explanation, _create_formatter(planner, lang), model)
        # A query name encodes neither the boost nor the evidence that a top-level entry requires.
        block["expansions"] = []


def _create_formatter(planner: Planner | None, lang: str) -> ResponseFormatter:
    if planner:
        return planner.create_formatter(lang)
    return ResponseFormatter(select_catalogue(_get_catalogues(), lang))


def _annotate(
    response: Json,
    hit_matches: list[_HitMatch],
    explanation: Explanation,
    formatter: ResponseFormatter,
    model_name: str | None,
) -> Json:
    """Add the top-level block and return it. Each hit lists the entries that it matched, in their order."""
    expansions = list(filter(formatter.is_announced, explanation.expansions))
    response.setdefault("fields", {})["expander"] = block = formatter.format_block(
        model_name,
        explanation.outcome,
        expansions,
        explanation.topic_words,
        explanation.skipped,
        corrected=explanation.corrected_text,
        did_you_mean=explanation.suggested_text,
    )
    entry_by_pair = {
        (expansion.term, expansion.source): {key: entry[key] for key in ("term", "source", "why")}
        for expansion, entry in zip(expansions, block["expansions"], strict=True)
    }
    for hit, matched in hit_matches:
        matched_pairs = {(expansion.term, expansion.source) for expansion in matched}
        if entries := [{**entry} for pair, entry in entry_by_pair.items() if pair in matched_pairs]:
            hit.setdefault("fields", {})["expander"] = entries
    return block


def _describe_applied_rules(response: Json, plan: RewritePlan, request: SearchRequest) -> Json:
    """An edit of the query is always reported. On a private index, a boost is only if a hit has its term."""
    if not (plan.applied_rules and plan.planner):
        return {}
    edited_text, edits, boosts = plan.applied_rules
    if not plan.is_public:
        hits = response.get("hits", {}).get("hits", ())
        has_term = ResponseVisibility(hits, (), plan.planner.rule_analyzer).has_inflections
        boosts = [boost for boost in boosts if has_term(boost.term)]
    fields = describe_rules(edited_text, edits, boosts)
    return {"outcome": request.outcome, **fields} if fields else {}


def _annotate_topic_words(response: Json, plan: RewritePlan, planner: Planner, words: Sequence[str]) -> None:
    """List on each hit those of `words` that its `_source` contains, which costs the engine nothing."""
    formatter = planner.create_formatter(plan.lang)
    entry_by_word = {
        word.text: formatter.format_topic_entry(word.text, " ".join(text.split()))
        for text, text_plan in plan.text_plans.items()
        for word in text_plan.topic
        if word.text in words
    }
    for hit in response.get("hits", {}).get("hits", ())[:MAX_EXPLAINED_HITS]:
        has_word = ResponseVisibility([hit], (), planner.rule_analyzer).has_inflections
        if entries := [{**entry} for word, entry in entry_by_word.items() if has_word(word)]:
            hit.setdefault("fields", {}).setdefault("expander", []).extend(entries)


def _extract_hit_matches(response: Json, resolve_name: Callable[[str], Expansion | None]) -> list[_HitMatch]:
    """Remove Expander's query names from all hits, and return the hits that matched an expansion."""
    hit_matches = []
    for hit in _iter_all_hits(response):
        names = hit.get("matched_queries") or ()
        if not (expander_names := [name for name in names if name.startswith(QUERY_NAME_PREFIX)]):
            continue
        # A name starts with its ordinal. The engine's order depends on hashes, and so varies by process.
        expander_names.sort()
        if expansions := [expansion for expansion in map(resolve_name, expander_names) if expansion]:
            hit_matches.append(_HitMatch(hit, expansions))
        if len(expander_names) == len(names):
            del hit["matched_queries"]
        elif isinstance(names, dict):  # The request has `include_named_queries_score`.
            hit["matched_queries"] = {
                name: score for name, score in names.items() if name not in expander_names
            }
        else:
            hit["matched_queries"] = [name for name in names if name not in expander_names]
    return hit_matches


def _iter_all_hits(response: Json) -> Iterator[Json]:
    """Yield all that can have query names: hits, inner hits, `top_hits` and completion suggestions."""
    yield from _iter_hits(response)
    pending: list[Any] = [response.get("aggregations")]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending += node
        elif isinstance(node, dict):
            if _has_hits(node):
                yield from _iter_hits(node)
            else:
                pending += node.values()
    for entries in response.get("suggest", {}).values():
        for entry in entries:
            yield from entry.get("options", ())


def _has_hits(node: Any) -> bool:
    return (
        isinstance(node, dict)
        and isinstance(hits := node.get("hits"), dict)
        and isinstance(hits.get("hits"), list)
    )


def _iter_hits(result: Json) -> Iterator[Json]:
    for hit in result["hits"]["hits"] if _has_hits(result) else ():
        if isinstance(hit, dict):
            yield hit
            for inner_result in hit.get("inner_hits", {}).values():
                yield from _iter_hits(inner_result)
