"""The word probe: which of the words that affected a plan occur in documents that the caller can match.

On a private index, a search is planned again without the other words. Its hits, scores and annotation are
then the same for another tenant's word as for a word that no document contains.

On every index, a spelling correction without a match is masked too, so that the next candidate is used.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from expander.analysis.tokenizer import tokenize
from expander.expand.known_words import find_keyword_fields
from expander.expand.plan import Plan
from expander.model.schema import Model
from expander.rewrite.clauses import Clause
from expander.rewrite.dsl import Json, build_filter, build_sum, replace_clause
from expander.search.probes import WORD_PROBE_NAME, add_probe, build_dry_run, pop_probe
from expander.search.request import SearchRequest


class ProbeResult(NamedTuple):
    matched_words: set[str]
    failed_corrections: set[str]


@dataclass(frozen=True, slots=True)
class WordProbe:
    # For each word or word pair, a query for the documents that contain it.
    queries: Mapping[str, Json]
    # The words whose documents all match the search, so that a count of 0 among its matches is final.
    conclusive_words: frozenset[str]
    # The caller's search with `match_all` for its text, or None if the text cannot be separated from the
    # caller's filters. A word must then occur in a match of the search itself.
    scope: SearchRequest | None
    # The spelling corrections that the search contains.
    corrections: frozenset[str]

    @classmethod
    def create(
        cls,
        model: Model,
        plans: Collection[Plan],
        clauses: Sequence[Clause],
        request: SearchRequest,
        *,
        is_public: bool,
    ) -> Self | None:
        """Return the probe for `plans`, the plans for `clauses` of `request`, or None if none is needed."""
        corrections = [correction.term for plan in plans for correction in plan.corrections]
        suggestions = [suggestion.term for plan in plans for suggestion in plan.suggestions]
        private_plans = () if is_public else plans
        searched_words = [word for plan in private_plans for word in plan.corpus_words]
        searched_words += tokenize(" ".join(corrections))
        keyword_values = [value for plan in private_plans for value in plan.keyword_values]
        words = dict.fromkeys([*searched_words, *tokenize(" ".join(suggestions)), *keyword_values])
        if not words:
            return None
        fields = _select_fields(model, clauses)
        pov_tokens = {token for plan in plans for word in plan.pov for token in tokenize(word)}
        is_exhaustive = len(plans) == 1 and any(
            clause.text_query.is_plain_or
            and clause.context.allows_related
            and {field.name for field in clause.text_query.text_fields}.issuperset(fields)
            for clause in clauses
        )
        queries = {word: _build_word_query(model, word, fields) for word in words}
        for value in keyword_values:
            options = {"value": value, "case_insensitive": True}
            term_queries = [{"term": {name: options}} for name in find_keyword_fields(model, value)]
            queries[value] = build_sum([queries[value], *term_queries])
        # Aggregations ignore `post_filter`, which may be what restricts the caller.
        if not is_public and (post_filter := request.body.get("post_filter")):
            queries = {word: build_filter([query, post_filter]) for word, query in queries.items()}
        return cls(
            queries,
            frozenset(
                [word for word in searched_words if is_exhaustive and pov_tokens.isdisjoint(word.split())]
            ),
            _build_scope(clauses, request),
            frozenset(corrections),
        )

    def add_to(self, request: SearchRequest) -> SearchRequest:
        # The last bucket counts the other matches.
        filters = {"filters": list(self.queries.values()), "other_bucket": bool(self.corrections)}
        return add_probe(request, WORD_PROBE_NAME, {"filters": filters})

    def pop_result(self, response: Json, *, is_relaxed: bool = False) -> ProbeResult:
        """Remove the probe's result from `response`, and return it."""
        counts = [
            bucket.get("doc_count") for bucket in pop_probe(response, WORD_PROBE_NAME).get("buckets", ())
        ]
        words = {word for word, count in zip(self.queries, counts, strict=False) if count}
        # A search can match through the substitutes of a correction alone.
        if any(counts) and not is_relaxed:
            return ProbeResult(words, set())
        return ProbeResult(words, {text for text in self.corrections if not words.issuperset(tokenize(text))})

    def build_scope_request(self, words: Collection[str]) -> SearchRequest | None:
        """Return a search for `words` under the caller's filters alone, or None if it would add nothing.

        A `global` aggregation would save this round trip, but it also ignores filters that a security
        plugin or a gateway adds to the query.
        """
        if self.scope is None or self.conclusive_words.issuperset(words):
            return None
        any_word = build_sum([query for word, query in self.queries.items() if word in words])
        return self.add_to(build_dry_run(self.scope, build_filter([self.scope.body["query"], any_word])))


def _select_fields(model: Model, clauses: Sequence[Clause]) -> list[str]:
    """Return the searched fields and those that the model learned from, without their n-gram copies."""
    mapped_fields = model.mapping.fields
    searched = [field.name for clause in clauses for field in clause.text_query.text_fields]
    names = [
        name for name in dict.fromkeys([*searched, *model.statistics.field_rows]) if name in mapped_fields
    ]
    whole_word_names = [
        name
        for name in names
        if (field := mapped_fields[name]).is_text
        and field.analyzer == field.search_analyzer
        and not ((analyzer := model.analyzers.get(field.analyzer)) and analyzer.whole_words)
    ]
    covered_sources = {source for name in whole_word_names for source in mapped_fields[name].sources}
    return [
        name
        for name in names
        if name in whole_word_names or not covered_sources.issuperset(mapped_fields[name].sources or [name])
    ]


def _build_word_query(model: Model, word: str, fields: Sequence[str]) -> Json:
    """Build a query for `word` in any of `fields`. A word pair is a phrase in fields that have positions."""
    names_by_group: dict[tuple[str | None, bool], list[str]] = {}
    for name in fields:
        field = model.mapping.fields[name]
        names_by_group.setdefault((field.nested, " " in word and field.positions), []).append(name)
    queries = []
    for (nested_path, is_phrase), names in names_by_group.items():
        options = {"type": "phrase"} if is_phrase else {"operator": "and"}
        query: Json = {"multi_match": {"query": word, "fields": names, "lenient": True, **options}}
        if nested_path:
            query = {"nested": {"path": nested_path, "query": query, "ignore_unmapped": True}}
        queries.append(query)
    return build_sum(queries)


def _build_scope(clauses: Sequence[Clause], request: SearchRequest) -> SearchRequest | None:
    # A second text, or an operator as in `tenant:a AND sofa`, may be what restricts the caller.
    if len({clause.text_query.options["query"] for clause in clauses}) > 1:
        return None
    body = request.body
    for clause in clauses:
        has_operators = clause.text_query.has_syntax and not clause.text_query.parsed.has_only_words
        if has_operators or clause.path[0] != "query" or "hybrid" in clause.path:
            return None
        body = replace_clause(body, clause.path, {"match_all": {}})
    return SearchRequest(body, request.params)
