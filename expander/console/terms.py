"""Describes a search's added, blocked and rejected terms for the console."""

import copy
from collections.abc import Iterator

from expander.analysis.tokenizer import split_query
from expander.console.workspace import ModelHandle
from expander.expand.plan import BLOCKED_REASON, Plan, Rejection
from expander.expand.planner import Planner
from expander.rewrite.dsl import Json
from expander.search.result import Rewrite

# Why a planned expansion is missing from the rewritten request.
_UNUSED_REASON_BY_KIND = {
    "related": "it is a related term, and this search takes only substitutes",
    "substitute": "it does not suit the fields or the syntax of this search",
}


def get_rule_status(planner: Planner, source: str, term: str) -> Json:
    """Return whether a rule adds `term` for `source` ("accepted"), and the line that blocks it ("block")."""
    words, analyze = [word.raw_text for word in split_query(source)], planner.rule_analyzer.analyze
    matches = planner.rules.find_matches(words, (), planner.rule_analyzer)
    is_accepted = any(
        match.end_index - match.start_index == len(words) and analyze(match.term) == analyze(term)
        for match in matches
    )
    block = planner.blocks.find_pair_block(source, term, is_trusted=is_accepted)
    return {"accepted": is_accepted, "block": block.line if block else None}


def describe_terms(handle: ModelHandle, rewrite: Rewrite, annotation: Json, baseline: Rewrite | None) -> Json:
    """Return the expansions, topic words, blocks and rejections of `rewrite`.

    `annotation` is the response's `fields.expander`. `baseline` is the same search with the serving model,
    if there is one to compare with.
    """
    # The annotation has each term in the letter case of the documents.
    origins = {
        (expansion.term.lower(), expansion.source): expansion.origin for expansion in rewrite.expansions
    }
    baseline_pairs = (
        {(expansion.term.lower(), expansion.source) for expansion in baseline.expansions}
        if baseline
        else origins.keys()
    )
    rejections = _collect_rejections(rewrite)
    terms_by_block: dict[str, list[str]] = {}
    for line, term in _iter_blocked_terms(handle, rewrite, rejections):
        terms = terms_by_block.setdefault(line, [])
        if term and term not in terms:
            terms.append(term)
    return {
        "expansions": [
            expansion | {"origin": origins[pair], "is_new": pair not in baseline_pairs}
            for expansion in annotation["expansions"]
            for pair in [(expansion["term"].lower(), expansion["source"])]
        ],
        "lost": [
            {"term": term, "source": source} for term, source in sorted(baseline_pairs - origins.keys())
        ],
        "topic": annotation["topic"],
        "rules": annotation.get("rules", []),
        "blocks": [{"line": line, "terms": terms} for line, terms in terms_by_block.items()],
        "skipped": [entry for entry in annotation["skipped"] if entry["reason"] != BLOCKED_REASON],
        "rejections": [
            {"term": rejection.term, "source": rejection.source, "reason": rejection.reason}
            for rejection in rejections
            if not rejection.block_line
        ],
    }


def find_rejection(rewrite: Rewrite, term: str) -> Rejection | None:
    """Return the rejection of `term`, or None if it was added or was never a candidate."""
    rejections = _collect_rejections(rewrite)
    return next((rejection for rejection in rejections if rejection.term.lower() == term.lower()), None)


def _collect_rejections(rewrite: Rewrite) -> list[Rejection]:
    """Return one rejection per candidate term that the request lacks, preferring blocks to other reasons."""
    plans = rewrite.plans.values()
    # One stage may add a term that another stage rejected.
    added_terms = {expansion.term for expansion in rewrite.expansions}
    rejections = [rejection for plan in plans for rejection in plan.rejections]
    if not rewrite.reason:
        rejections += [
            Rejection(expansion.term, expansion.source, _UNUSED_REASON_BY_KIND[expansion.kind])
            for plan in plans
            for expansion in plan.expansions
        ]
    rejections.sort(
        key=lambda rejection: (
            not rejection.block_line,
            rejection.reason != _UNUSED_REASON_BY_KIND["related"],
        )
    )
    rejections_by_term: dict[str, Rejection] = {}
    for rejection in rejections:
        if rejection.term not in added_terms:
            rejections_by_term.setdefault(rejection.term, rejection)
    return list(rejections_by_term.values())


def _iter_blocked_terms(
    handle: ModelHandle, rewrite: Rewrite, rejections: list[Rejection]
) -> Iterator[tuple[str, str]]:
    """Yield (block line, term) for each block that affects the search. A blocked query word has term ""."""
    if not handle.planner.blocks:
        return
    for plan in rewrite.plans.values():
        matched_blocks = handle.planner.blocks.match_query([word.raw_text for word in plan.words])
        yield from ((block.line, "") for block in matched_blocks.blocked_words.values())
        for word in _plan_without_blocks(handle, plan).topic:
            if not word.is_typed and (block := matched_blocks.find_block(word.text)):
                yield block.line, word.text
    yield from ((rejection.block_line, rejection.term) for rejection in rejections if rejection.block_line)


def _plan_without_blocks(handle: ModelHandle, plan: Plan) -> Plan:
    """Plan the query again without blocks, since a plan does not record its blocked topic words."""
    rules = copy.copy(handle.planner.rules)
    rules.blocks = []
    return Planner.open(handle.model_store, handle.planner.model, rules).plan(plan.text, plan.pov)
