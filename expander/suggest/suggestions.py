"""Find logged queries that have few hits even with expansion, and suggest a rule for each."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import batched, islice
from typing import NamedTuple

from expander.engine.client import Engine, EngineError
from expander.engine.search_template import SearchTemplate, extract_source_text, list_text_fields
from expander.expand.planner import Planner
from expander.model.store import Shelf
from expander.rewrite.dsl import Json
from expander.rewrite.request import extract_options
from expander.rules.format import MAX_TERM_LENGTH, Synonyms, Term
from expander.search.executor import execute_searches
from expander.search.plan import RewritePlan
from expander.search.rewriter import Rewriter
from expander.search.snapshot import ModelSnapshot
from expander.search.transport import EngineBatchTransport, format_error
from expander.suggest.candidates import CandidateGenerator, RuleCandidate

# A query with fewer hits than this gets a suggestion.
FEW_HITS = 3
MAX_QUERIES = 10_000
MAX_TITLES = 3
MAX_TITLE_LENGTH = 120
_MSEARCH_BATCH_SIZE = 100

# A query, and a candidate rule to test on it.
type _Trial = tuple[str, RuleCandidate]


class Suggestion(NamedTuple):
    # The most frequent query that the rule helps, and its hit count without the rule.
    query: str
    hits: int
    # The total frequency of `query` and `other_queries` in the log.
    searches: int
    # Empty if no rule was found.
    source: str = ""
    term: str = ""
    why: str = ""
    # The number of additional hits with the rule, and the titles of the first new hits.
    gained: int = 0
    titles: tuple[str, ...] = ()
    other_queries: tuple[str, ...] = ()

    @property
    def rule(self) -> Synonyms | None:
        return Synonyms((self.source,), (Term(self.term),)) if self.term else None

    def to_json(self) -> Json:
        return {**self._asdict(), "rule": self.rule.line if self.rule else None}


class _TrialResult(NamedTuple):
    hit_count: int
    new_titles: tuple[str, ...]


def suggest_rules(
    engine: Engine,
    model_store: Shelf,
    log: Mapping[str, int],
    *,
    planner: Planner | None = None,
    template: SearchTemplate | None = None,
    max_queries: int = MAX_QUERIES,
) -> list[Suggestion]:
    """Return one suggestion per rule, by descending traffic, then one per query that no rule helps.

    `log` maps a query to its count. Only the `max_queries` most frequent queries are tested.
    The default `template` requires all words of a query.
    """
    planner = planner or Planner.open(model_store)
    runner = _TrialRunner(engine, model_store, planner, template)
    queries = [query for query in log if len(query) <= MAX_TERM_LENGTH]
    queries = sorted(queries, key=lambda query: -log[query])[:max_queries]
    low_hit_counts = {
        query: hit_count
        for query, hit_count in zip(queries, runner.count_hits(queries), strict=True)
        if hit_count < FEW_HITS
    }
    trials_by_rule = _select_rules(runner, CandidateGenerator(planner), low_hit_counts)
    trials = [trial for rule_trials in trials_by_rule for trial in rule_trials]
    results = dict(zip(trials, runner.run_trials(trials), strict=True))
    ranked_suggestions = []
    for rule_trials in trials_by_rule:
        successful_trials = [
            (query, candidate)
            for query, candidate in rule_trials
            if results[query, candidate].hit_count > low_hit_counts[query]
        ]
        if not successful_trials:
            continue
        query, candidate = successful_trials[0]
        other_queries = tuple(other_query for other_query, _ in successful_trials[1:])
        search_count = sum(log[helped_query] for helped_query, _ in successful_trials)
        hit_count, titles = results[query, candidate]
        suggestion = Suggestion(
            query,
            low_hit_counts[query],
            search_count,
            candidate.source,
            candidate.term,
            candidate.why,
            hit_count - low_hit_counts[query],
            titles,
            other_queries,
        )
        ranked_suggestions.append((-search_count, -candidate.log_odds, suggestion))
    suggestions = [suggestion for *_, suggestion in sorted(ranked_suggestions)]
    helped_queries = {
        query for suggestion in suggestions for query in (suggestion.query, *suggestion.other_queries)
    }
    return suggestions + [
        Suggestion(query, hit_count, log[query])
        for query, hit_count in low_hit_counts.items()
        if query not in helped_queries
    ]


def _select_rules(
    runner: _TrialRunner, generator: CandidateGenerator, hit_counts: Mapping[str, int]
) -> list[list[_Trial]]:
    """Select each query's most likely candidate that has more hits, and group the selections by rule."""
    trials = [(query, candidate) for query in hit_counts for candidate in generator.generate(query)]
    candidate_hit_counts = runner.count_hits([candidate.text for _, candidate in trials])
    best_candidates: dict[str, RuleCandidate] = {}
    for (query, candidate), hit_count in zip(trials, candidate_hit_counts, strict=True):
        if hit_count > hit_counts[query]:
            best_candidates.setdefault(query, candidate)
    trials_by_rule: dict[tuple[str, str], list[_Trial]] = {}
    for query, candidate in best_candidates.items():
        trials_by_rule.setdefault((candidate.source, candidate.term), []).append((query, candidate))
    return list(trials_by_rule.values())


class _TrialRunner:
    """Runs searches in batches, expanded as in the proxy but never relaxed."""

    def __init__(
        self, engine: Engine, model_store: Shelf, planner: Planner, template: SearchTemplate | None
    ) -> None:
        self._model_store, self._planner = model_store, planner
        self._transport = EngineBatchTransport(engine, model_store.index)
        self._template = template or SearchTemplate.from_model(planner.model, all_words=True)
        self._rewriter = Rewriter(planner, public=True, strict=model_store.read_state().strict)
        self._has_searched = False

    def count_hits(self, texts: Sequence[str]) -> list[int]:
        plans = (self._plan_search(self._rewriter, text, 0) for text in texts)
        return [hits["total"]["value"] for hits in self._fetch_hits(plans)]

    def run_trials(self, trials: Sequence[_Trial]) -> list[_TrialResult]:
        """Search each trial's query without and with its candidate rule."""
        title_field = "".join(list_text_fields(self._planner.model)[:1])
        page_size = FEW_HITS + MAX_TITLES
        hits_without_rule = self._fetch_hits(
            self._plan_search(self._rewriter, query, page_size) for query, _ in trials
        )
        hits_with_rule = self._fetch_hits(
            self._plan_search(self._create_rewriter(candidate), query, page_size, title_field)
            for query, candidate in trials
        )
        results = []
        for old_hits, new_hits in zip(hits_without_rule, hits_with_rule, strict=True):
            old_ids = {hit["_id"] for hit in old_hits["hits"]}
            titles = (
                extract_source_text(hit.get("_source"), title_field)[:MAX_TITLE_LENGTH]
                for hit in new_hits["hits"]
                if hit["_id"] not in old_ids
            )
            results.append(_TrialResult(new_hits["total"]["value"], tuple(islice(titles, MAX_TITLES))))
        return results

    def _create_rewriter(self, candidate: RuleCandidate) -> Rewriter:
        """Return a rewriter whose rules include `candidate`."""
        rules = self._planner.rules.copy_with_rule(Synonyms((candidate.source,), (Term(candidate.term),)))
        snapshot = ModelSnapshot.open(self._model_store, self._planner.model, rules=rules)
        return Rewriter.from_snapshot(snapshot, public=True)

    def _plan_search(self, rewriter: Rewriter, text: str, size: int, source_field: str = "") -> RewritePlan:
        body, _, options = extract_options(self._template.render_body(text), {})
        body = {**body, "size": size, "_source": [source_field] if source_field else False}
        return rewriter.rewrite(body, pov=options.pov, reasons=False).plan

    def _fetch_hits(self, plans: Iterable[RewritePlan]) -> list[Json]:
        """Return the `hits` object of each search. A query that the engine cannot parse has no hits."""
        responses = [
            result.response
            for batch in batched(plans, _MSEARCH_BATCH_SIZE, strict=False)
            for result in execute_searches(batch, self._transport)
        ]
        if responses and not self._has_searched and all("error" in response for response in responses):
            raise EngineError(f"every search failed: {format_error(responses[0])}")
        self._has_searched = True
        return [response.get("hits", {"total": {"value": 0}, "hits": []}) for response in responses]
