"""Decide what an explanation or an error message may reveal to the caller.

A model is learned from the documents of all tenants. The caller of a private index therefore sees only words
that occur in the `_source` of this response, or whose analyzed form matched one of its hits. Nothing that the
caller controls counts as an occurrence: not the query words, and not `fields` or highlights, which scripts
and tags can fill with guesses.

Three checks elsewhere complete this. A word that the caller has no match for is masked (`word_probe.py`),
requests that would echo the rewritten query are not rewritten (`rewrite.request.find_skip_reason`), and
responses that could quote it are not returned (`failures.refused`).
"""

from collections.abc import Iterable, Sequence, Set
from typing import Any, NamedTuple

from expander.expand.explanation import PUBLIC_VISIBILITY, Visibility
from expander.expand.plan import Expansion, Skipped
from expander.expand.planner import Planner
from expander.rewrite.dsl import Json
from expander.search.failures import is_query_independent_error
from expander.search.plan import RewritePlan
from expander.search.request import Outcome, SearchRequest
from expander.search.visibility import ResponseVisibility

MAX_QUOTED_TEXT_LENGTH = 200
_TRIMMED_NOTE = Skipped("", "the search is near the clause limit: the weakest expansions are dropped")
_REDACTED_REASON = "this reason is withheld, since it may quote an expanded search"


class Explanation(NamedTuple):
    """The content of `fields.expander` that the caller may see."""

    outcome: Outcome
    expansions: Sequence[Expansion] = ()
    topic_words: Sequence[str] = ()
    skipped: Sequence[Skipped] = ()
    corrected_text: str = ""
    suggested_text: str = ""


def explain_search(
    plan: RewritePlan, request: SearchRequest, response: Json, matched: Set[Expansion]
) -> Explanation:
    """Explain `response`, the response to `request`. `matched` holds the expansions that its hits matched."""
    # A refusal implies that the query was expanded, which a private index may have to conceal.
    if plan.planner is None or (plan.bypass_reason and (plan.is_public or plan.fallback_cause != "refused")):
        return Explanation(request.outcome, skipped=[Skipped("", plan.bypass_reason)])
    if plan.is_public:
        return _explain_public_search(plan.planner, plan, request, response)
    return _explain_private_search(plan.planner, plan, request, response, matched)


def explain_scroll_page(matched: Iterable[Expansion]) -> Explanation:
    """Explain a scroll page, whose plan is unknown, as if its index were private.

    Only the terms that matched a hit and their query words are revealed, without evidence.
    """
    return Explanation("expanded", list(dict.fromkeys(matched)))


def redact_errors(response: Json) -> None:
    """Replace the error messages in `response`, which may quote added terms. Error types are preserved."""
    if not is_query_independent_error(response):
        _redact_messages([response.get("error"), response.get("_shards"), response.get("_clusters")])


def _redact_messages(node: Any) -> None:
    if isinstance(node, list):
        for child in node:
            _redact_messages(child)
    elif isinstance(node, dict):
        if node.get("type") != "search_context_missing_exception":
            node.update(
                {key: _REDACTED_REASON for key in ("reason", "stack_trace") if isinstance(node.get(key), str)}
            )
        _redact_messages(list(node.values()))


def _explain_public_search(
    planner: Planner, plan: RewritePlan, request: SearchRequest, response: Json
) -> Explanation:
    skipped = [*plan.skipped, *[_TRIMMED_NOTE] * request.is_trimmed]
    expansions = _attach_evidence(planner, plan, request, plan.list_expansions(request), PUBLIC_VISIBILITY)
    if not expansions and not skipped:
        skipped = _build_text_notes(plan, "nothing to add")
    texts = _build_corrected_texts(plan, response, expansions, PUBLIC_VISIBILITY)
    return Explanation(request.outcome, expansions, request.topic_words, skipped, *texts)


def _explain_private_search(
    planner: Planner, plan: RewritePlan, request: SearchRequest, response: Json, matched: Set[Expansion]
) -> Explanation:
    """Reveal that the model contains a query word only if the word probe or the hits confirm it."""
    is_probed = plan.word_probe is None and plan.fallback_cause is None
    visibility = ResponseVisibility(
        response.get("hits", {}).get("hits", ()),
        [expansion.term for expansion in matched],
        planner.rule_analyzer,
        planner.get_mask(plan.masked_words) if is_probed else None,
    )
    substituted_words = {
        word for expansion in matched if expansion.kind == "substitute" for word in expansion.source.split()
    }
    is_query_confirmed = is_probed or all(
        word in substituted_words or visibility.has_inflections(word)
        for text_plan in plan.text_plans.values()
        for word in (*(query_word.text for query_word in text_plan.words), *text_plan.pov)
    )
    visible_expansions = [
        expansion
        for expansion in plan.list_expansions(request)
        if (
            expansion in matched
            and (is_query_confirmed or expansion.kind == "substitute" or request.admits_related)
        )
        or (is_query_confirmed and visibility.is_visible(expansion.term))
    ]
    expansions = _attach_evidence(planner, plan, request, visible_expansions, visibility)
    topic_words = [word for word in request.topic_words if is_query_confirmed and visibility.is_visible(word)]
    skipped = [note for note in plan.skipped if not note.reveals_vocabulary]
    outcome = request.outcome
    if is_query_confirmed:
        if request.is_trimmed:
            skipped.append(_TRIMMED_NOTE)
        if plan.bypass_reason:
            skipped.append(Skipped("", plan.bypass_reason))
    elif not expansions and outcome != "relaxed":
        outcome = "unchanged"
    if not expansions and outcome != "fallback":
        skipped += _build_text_notes(plan, "no expansion occurs in these results")
    corrected_text, suggested_text = _build_corrected_texts(plan, response, expansions, visibility)
    return Explanation(
        outcome, expansions, topic_words, skipped, corrected_text, suggested_text if is_probed else ""
    )


def _attach_evidence(
    planner: Planner,
    plan: RewritePlan,
    request: SearchRequest,
    expansions: list[Expansion],
    visibility: Visibility,
) -> list[Expansion]:
    """Return the distinct `expansions` with their evidence and their boost in `request`."""
    explained: dict[tuple[str, str], Expansion] = {}
    for text_plan in plan.text_plans.values():
        for expansion in text_plan.expansions:
            if expansion in expansions and (pair := (expansion.term, expansion.source)) not in explained:
                boost = request.query_names.boosts[expansion]
                explained[pair] = planner.explain(text_plan, expansion, visibility)._replace(boost=boost)
    return list(explained.values())


def _build_corrected_texts(
    plan: RewritePlan, response: Json, expansions: list[Expansion], visibility: Visibility
) -> tuple[str, str]:
    """Return the values of `corrected` and `did_you_mean`."""
    corrected_text = suggested_text = ""
    # The word probe does not detect a search that only its `post_filter` makes empty.
    is_empty = response.get("hits", {}).get("total") in (0, {"value": 0, "relation": "eq"})
    for text_plan in plan.text_plans.values():
        suggestions = [
            suggestion for suggestion in text_plan.suggestions if visibility.is_visible(suggestion.term)
        ]
        corrected_text = corrected_text or text_plan.apply_corrections(expansions)
        suggested_text = suggested_text or text_plan.apply_suggestions([*expansions, *suggestions])
    return "" if is_empty else corrected_text, suggested_text


def _build_text_notes(plan: RewritePlan, reason: str) -> list[Skipped]:
    return [Skipped(text[:MAX_QUOTED_TEXT_LENGTH].strip(), reason) for text in plan.text_plans]
