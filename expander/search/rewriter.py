"""`Rewriter`: turn a search request into a `RewritePlan`."""

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal, Self

from expander.expand.completions import add_completions
from expander.expand.plan import Plan, Skipped
from expander.expand.planner import Planner
from expander.expand.query import parse_pov
from expander.model.jit import compile_jit_functions
from expander.model.schema import Model
from expander.model.store import Shelf
from expander.rewrite.clause_budget import MAX_CLAUSES
from expander.rewrite.clauses import MAX_DEPTH, Clause, find_clauses
from expander.rewrite.dsl import Json, JsonPath
from expander.rewrite.expanded_clause import ExpandedClause, select_usable_terms
from expander.rewrite.fields import FieldResolver
from expander.rewrite.query_rules import apply_query_rules
from expander.rewrite.request import (
    MAX_EXPLAINED_HITS,
    detect_features,
    extract_options,
    find_skip_reason,
    move_url_query_to_body,
)
from expander.rewrite.result_options import estimate_aggregated_hit_count, get_page_size
from expander.rewrite.retrievers import normalize_retrievers
from expander.rewrite.substitutions import MAX_SUBSTITUTIONS
from expander.search.executor import execute_searches, run_search
from expander.search.plan import OPTED_OUT_REASON, RewritePlan
from expander.search.probes import PROBE_NAME_PREFIX, RELAXATION_PROBE_NAME, add_probe, refers_to_probe
from expander.search.relaxation import COUNT_PROBE, Relaxation, can_relax
from expander.search.request import RequestBuilder, SearchRequest
from expander.search.result import Rewrite, SearchResult
from expander.search.snapshot import ModelSnapshot
from expander.search.transport import ClientTransport, send_async
from expander.search.word_probe import WordProbe

# Per request: the distinct query texts, and the text clauses, that are expanded.
MAX_TEXTS = 16
MAX_KEYWORD_CLAUSES = 128
_NO_PARAMS: Mapping[str, str] = MappingProxyType({})
# Only `_search` accepts a rescore and aggregations.
type Endpoint = Literal["_search", "_count"]


class Rewriter:
    """Expands searches with one model. It is thread-safe and never modifies its arguments.

    `public`: every caller may read every document, so explanations may contain any word.
    `strict`: only substitutes, not related terms, can make a document match.
    `relax`: the default for the `relax` option.
    `max_clauses`: the engine's limit on the clauses of a query.
    """

    def __init__(
        self,
        planner: Planner,
        *,
        public: bool = False,
        strict: bool = False,
        relax: bool = False,
        max_clauses: int = MAX_CLAUSES,
    ) -> None:
        compile_jit_functions()
        self._planner, self._model = planner, planner.model
        self._field_resolver = FieldResolver(planner.model)
        self._public, self._strict, self._relax, self._max_clauses = public, strict, relax, max_clauses

    @classmethod
    def open(cls, index: str, models: str | os.PathLike[str], *, public: bool = False) -> Self:
        """Open the current model, rules and settings of `index` from the directory `models`."""
        snapshot = ModelSnapshot.open(Shelf(Path(models), index))
        snapshot.planner.rules.build_indices(snapshot.planner.model)
        return cls.from_snapshot(snapshot, public=public)

    @classmethod
    def from_snapshot(cls, snapshot: ModelSnapshot, *, public: bool, max_clauses: int = MAX_CLAUSES) -> Self:
        state = snapshot.state
        return cls(
            snapshot.planner, public=public, strict=state.strict, relax=state.relax, max_clauses=max_clauses
        )

    def search(
        self,
        send: Callable[[Json], Any],
        body: Json,
        *,
        pov: Sequence[str] = (),
        relax: bool | None = None,
        lang: str = "",
    ) -> Json:
        """Run the search `body` as the proxy would, and return the annotated response.

        `send` posts a body to `_search` and returns the client's response.
        """
        (result,) = execute_searches([self._plan_search(body, pov, relax, lang)], ClientTransport(send))
        return result.response

    async def search_async(
        self,
        send: Callable[[Json], Awaitable[Any]],
        body: Json,
        *,
        pov: Sequence[str] = (),
        relax: bool | None = None,
        lang: str = "",
    ) -> Json:
        """Like `search`, for an asynchronous client."""
        steps = run_search(self._plan_search(body, pov, relax, lang))
        rewrite = next(steps)
        while True:
            response = await send_async(send, rewrite)
            try:
                rewrite = steps.send(response)
            except StopIteration as stop:
                result: SearchResult = stop.value
                return result.response

    def _plan_search(self, body: Json, pov: Sequence[str], relax: bool | None, lang: str) -> RewritePlan:
        """Plan `body` with the options in its `ext.expander`, which the other arguments override."""
        body, _, options = extract_options(body, _NO_PARAMS)
        pov_words = parse_pov(pov) or options.pov
        unexpanded = self._create_plan(SearchRequest(body, _NO_PARAMS), options.reasons)
        if options.expand is False:
            return unexpanded.bypass_expansion("opted_out", OPTED_OUT_REASON)
        try:
            return self.rewrite(
                body,
                pov=pov_words,
                endpoint="_search",
                relax=options.relax if relax is None else relax,
                reasons=options.reasons,
                lang=lang or options.lang,
                explain_topic=options.explain_topic,
            ).plan
        except Exception as error:
            return unexpanded.fall_back("rewriter", error)

    def extract_texts(self, body: Json, params: Mapping[str, str] = _NO_PARAMS) -> list[str]:
        """Return the query texts of a search without running the planner."""
        body = normalize_retrievers(move_url_query_to_body(body, params)[0], self._field_resolver)
        clauses, _ = self._find_expandable_clauses(body)
        return [clause.text_query.text for clause in clauses if clause.text_query.text.strip()]

    def rewrite(
        self,
        body: Json,
        *,
        params: Mapping[str, str] = _NO_PARAMS,
        pov: Sequence[str] = (),
        endpoint: Endpoint | None = None,
        relax: bool | None = None,
        reasons: bool = True,
        lang: str = "",
        explain_topic: bool = False,
        only_in: Sequence[str] = (),
    ) -> Rewrite:
        """Expand the search that consists of `body` and the URL parameters `params`.

        Without `endpoint`, the result is valid for any endpoint: it has no topic words and is not relaxed.
        If `only_in` is not empty, all other indices are searched with the original query.
        """
        unexpanded = self._create_plan(SearchRequest(body, params), reasons)
        pov_words, features = parse_pov(pov), detect_features(body, params)
        skip_reason = find_skip_reason(body, features, self._field_resolver.is_text)
        if skip_reason or refers_to_probe(body):
            note = Skipped("", skip_reason or f"aggregation names with {PROBE_NAME_PREFIX} are reserved")
            return Rewrite.from_plan(replace(unexpanded, skipped=(note,)))
        build_plan = partial(
            self._build_plan,
            replace(unexpanded, lang=lang, explains_topic=explain_topic),
            pov_words=pov_words,
            endpoint=endpoint,
            relax=self._relax if relax is None else relax,
            only_in=only_in,
            preserves_scores="min_score" in features,
        )
        return Rewrite.from_plan(replace(build_plan(frozenset()), replan=build_plan))

    def _build_plan(
        self,
        unexpanded: RewritePlan,
        masked_words: frozenset[str],
        *,
        pov_words: tuple[str, ...],
        endpoint: Endpoint | None,
        relax: bool,
        only_in: Sequence[str],
        preserves_scores: bool,
    ) -> RewritePlan:
        """Return `unexpanded` with its rewritten requests, planned as if no document had `masked_words`."""
        original, reasons = unexpanded.original, unexpanded.explains
        body, params = original.body, original.params
        normalized_body, remaining_params = move_url_query_to_body(body, params)
        normalized_body = normalize_retrievers(normalized_body, self._field_resolver)
        clauses, skipped = self._find_expandable_clauses(normalized_body)
        normalized_body, applied_rules = apply_query_rules(
            normalized_body,
            clauses,
            self._planner,
            pov_words,
            masked_words,
            only_in,
            preserves_scores=preserves_scores,
        )
        if applied_rules:
            clauses, skipped = self._find_expandable_clauses(normalized_body)
        clauses, text_plans = self._plan_clauses(clauses, pov_words, masked_words)
        completed_words = {plan.words[-1].raw_text for key, plan in text_plans.items() if key != plan.text}
        skipped = [note for note in skipped if note.text not in completed_words]
        skipped += [note for text_plan in text_plans.values() for note in text_plan.skipped]
        page_size = 0 if endpoint == "_count" else get_page_size(body, params)
        hit_count = page_size and max(page_size, estimate_aggregated_hit_count(body))
        if clauses and hit_count > MAX_EXPLAINED_HITS:
            skipped.append(Skipped("", f"hits are explained on pages of up to {MAX_EXPLAINED_HITS}"))

        model = self._planner.get_mask(masked_words).model
        expanded_clauses = self._expand_clauses(clauses, text_plans, model, preserves_scores=preserves_scores)
        builder = RequestBuilder(
            model,
            self._field_resolver,
            self._max_clauses,
            normalized_body,
            remaining_params,
            clauses,
            only_in,
            names_expansions=reasons and 0 < hit_count <= MAX_EXPLAINED_HITS and "filter_path" not in params,
            allows_topic_words=endpoint == "_search",
        )
        expanded = builder.build_request(expanded_clauses)
        if applied_rules:
            expanded = replace(expanded, outcome="expanded")
        relaxation = None
        if endpoint and relax and any(map(can_relax, expanded_clauses)):
            accepts_probe = endpoint == "_search"
            relaxation = Relaxation(
                builder, expanded_clauses, reports_dropped_words=reasons and accepts_probe
            )
            expanded = add_probe(expanded, RELAXATION_PROBE_NAME, COUNT_PROBE) if accepts_probe else expanded
            expanded = replace(expanded, can_be_relaxed=True)
        normalized_request = SearchRequest(normalized_body, remaining_params)
        word_probe = WordProbe.create(
            self._model, text_plans.values(), clauses, normalized_request, is_public=self._public
        )
        return replace(
            unexpanded,
            # If the clause limit left room for no expansion, the response to the original reports that.
            original=replace(original, is_trimmed=True) if expanded.is_trimmed else original,
            expanded=expanded if relaxation or expanded.outcome != "unchanged" else None,
            relaxation=relaxation,
            applied_rules=applied_rules,
            text_plans=text_plans,
            skipped=tuple(skipped),
            is_predicted_empty=bool(expanded_clauses) and all(map(_is_predicted_empty, expanded_clauses)),
            masked_words=masked_words,
            word_probe=word_probe,
        )

    def _create_plan(self, original: SearchRequest, explains: bool) -> RewritePlan:
        """Return a plan that sends only `original`."""
        return RewritePlan(original, planner=self._planner, is_public=self._public, explains=explains)

    def _find_expandable_clauses(self, body: Json) -> tuple[list[Clause], list[Skipped]]:
        clauses: list[Clause] = []
        skipped: list[Skipped] = []
        texts, is_too_deep = set[str](), False
        for index, clause in enumerate(find_clauses(body, self._field_resolver)):
            if clause is None:
                is_too_deep = True
                continue
            text, remainder, _ = clause.text_query.parsed
            if index >= MAX_KEYWORD_CLAUSES or (len(texts) == MAX_TEXTS and text not in texts):
                reason = (
                    f"only the first {MAX_KEYWORD_CLAUSES} keyword clauses and {MAX_TEXTS} texts are expanded"
                )
                skipped.append(Skipped("", reason))
                break
            if remainder:
                skipped.append(Skipped(remainder, "only plain, finished words are expanded"))
            if (
                text.strip() or (remainder and clause.text_query.is_prefix)
            ) and clause.text_query.text_fields:
                clauses.append(clause)
                texts.add(text)
        if is_too_deep:
            skipped.append(Skipped("", f"clauses over {MAX_DEPTH} levels deep are not expanded"))
        elif not clauses:
            skipped.append(Skipped("", "no clause scores plain words in a text field"))
        return clauses, skipped

    def _plan_clauses(
        self, clauses: list[Clause], pov_words: tuple[str, ...], masked_words: frozenset[str]
    ) -> tuple[list[Clause], dict[str, Plan]]:
        """Return the clauses that have words to expand, and their plans by text or by `_get_prefix_key`."""
        planned_clauses, text_plans = [], dict[str, Plan]()
        for clause in clauses:
            text_query, prefix_key = clause.text_query, _get_prefix_key(clause)
            if prefix_key not in text_plans:
                text = text_query.text
                plan = (
                    self._planner.plan(text, pov_words, masked_words)
                    if text.strip()
                    else Plan(text, pov=pov_words)
                )
                if prefix_key:
                    plan = add_completions(self._planner, plan, text_query.options["query"], masked_words)
                if not plan.text.strip():
                    continue
                text_plans[prefix_key if plan.text != text and prefix_key else text] = plan
            planned_clauses.append(clause)
        return planned_clauses, text_plans

    def _expand_clauses(
        self, clauses: list[Clause], text_plans: Mapping[str, Plan], model: Model, *, preserves_scores: bool
    ) -> list[ExpandedClause]:
        """Select the terms to add to each clause.

        Front ends repeat one text in many clauses, so related terms are added once per text, scope and field.
        """
        covered_fields_by_scope: dict[tuple[str, JsonPath], set[str]] = {}
        expanded_clauses = []
        for clause in sorted(clauses, key=_get_clause_priority):
            text_query, context = clause.text_query, clause.context
            text_plan = text_plans.get(_get_prefix_key(clause)) or text_plans[text_query.text]
            terms = select_usable_terms(text_plan, text_query, model)
            admits_related = (
                _can_admit_related(clause)
                and text_plan.has_few_matches
                and not (self._strict or preserves_scores)
            )
            # Related terms that only score need a copy of the original clause as a filter. That copy is too
            # expensive for a fuzzy clause.
            scores_related = (
                text_query.is_plain_or
                and context.affects_ranking
                and not (preserves_scores or text_query.fuzzy_options)
            )
            field_names = {field.name for field in text_query.text_fields}
            covered_fields = covered_fields_by_scope.setdefault((text_query.text, context.scope), set())
            if (admits_related or scores_related) and not field_names <= covered_fields:
                covered_fields |= field_names
            else:
                terms = [term for term in terms if term.is_substitute]
            expanded_clauses.append(
                ExpandedClause(clause, text_plan, terms, admits_related, MAX_SUBSTITUTIONS, preserves_scores)
            )
        return expanded_clauses


def _get_prefix_key(clause: Clause) -> str:
    """Return the query of a clause that ends in an unfinished word, marked with "…". Otherwise return ""."""
    text_query = clause.text_query
    return f"{text_query.options['query']}…" if text_query.is_prefix and text_query.parsed.remainder else ""


def _can_admit_related(clause: Clause) -> bool:
    """Return whether a related term can make a document match without standing in for a required word."""
    context = clause.context
    return context.allows_related and context.affects_ranking and clause.text_query.is_plain_or


def _get_clause_priority(clause: Clause) -> tuple[bool, bool]:
    """Sort key: clauses that can admit related terms first, and non-fuzzy before fuzzy ones."""
    return not _can_admit_related(clause), bool(clause.text_query.fuzzy_options)


def _is_predicted_empty(expanded: ExpandedClause) -> bool:
    """Return whether, according to the model's vocabulary, the original clause matches no document."""
    absent_flags = [word.is_absent for word in expanded.plan.words]
    text_query = expanded.text_query
    is_plain = text_query.parsed.has_only_words and not text_query.fuzzy_options
    return is_plain and (any(absent_flags) if text_query.requirement == "all" else all(absent_flags))
