"""Builds a text clause word by word, from term groups: one query word and its expansions.

    score = dis_max over fields, with the clause's tie_breaker, of
        sum over query words of
            word weight * dis_max(word, expansion 1, expansion 2, ...)

Several synonyms therefore score as one word, and a term group counts as one word for `operator` and
`minimum_should_match`. An expansion of several query words is added to the term group of each word, with
its boost divided among them in proportion to their IDF.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from expander.analysis.analyzer import split_word
from expander.analysis.tokenizer import Word
from expander.expand.plan import MAX_BOOST_BY_KIND
from expander.model.schema import Model
from expander.rewrite.dsl import Json, build_dis_max, build_filter, build_sum
from expander.rewrite.expanded_clause import AddedTerm, ExpandedClause
from expander.rewrite.fields import TextField
from expander.rewrite.minimum_match import compute_relaxed_minimum
from expander.rewrite.named_queries import QueryNames
from expander.rewrite.text_query import MatchRequirement

# Minimum tie breaker between fields. With 0, a query word would tie with its expansion in all fields except
# the best-scoring one.
MIN_TIE_BREAKER = 0.01
# A document that contains both a word and its expansion scores slightly higher than one with only the word.
TERM_GROUP_TIE_BREAKER = 0.1
# Only expansions of these origins can duplicate another expansion or a query word.
_REPEATABLE_ORIGINS = ("rule", "spelling")

# Fields that are scored together: a single field, or several that the clause blends, as `cross_fields` does.
type FieldGroup = Sequence[TextField]


class TermGroup(NamedTuple):
    # Index of the query word in the plan.
    word_index: int
    # The query word, or one of its tokens.
    text: str
    # Whether all analyzers remove `text` according to the model. The engine's analyzers can still keep it.
    is_stop_word: bool
    expansion_queries: list[Json]


class TermGroupQueryBuilder:
    def __init__(self, expanded: ExpandedClause, model: Model, names: QueryNames) -> None:
        self._expanded, self._text_query, self._words = expanded, expanded.text_query, expanded.plan.words
        self._model, self._names = model, names

    def build_query(
        self, terms: Sequence[AddedTerm], requirement: MatchRequirement, *, relax: bool = False
    ) -> Json:
        """Build the query for the clause's words plus `terms`.

        With `relax`, `compute_relaxed_minimum` gives the number of required words, not `requirement`.
        """
        text_query = self._text_query
        queries = [
            self._build_field_group_query(fields, terms, "some" if relax else requirement, relax)
            for fields in self._group_fields()
        ]
        if text_query.other_fields and text_query.field_mode != "most_fields":
            queries.append(
                text_query.build_variant(
                    query=text_query.text,
                    fields=list(text_query.other_fields),
                    default_field=None,
                    lenient=None if text_query.query_type == "combined_fields" else True,
                )
            )
        return build_dis_max(queries, max(text_query.tie_breaker, MIN_TIE_BREAKER))

    def _group_fields(self) -> list[FieldGroup]:
        fields, field_mode = self._text_query.text_fields, self._text_query.field_mode
        if field_mode == "per_field":
            return [[field] for field in fields]
        if field_mode != "cross_fields" or self._text_query.analyzer_options:
            return [fields]
        analyzer_names = dict.fromkeys(field.analyzer_name for field in fields)
        return [[field for field in fields if field.analyzer_name == name] for name in analyzer_names]

    def _build_field_group_query(
        self, fields: FieldGroup, terms: Sequence[AddedTerm], requirement: MatchRequirement, relax: bool
    ) -> Json:
        all_groups = self._create_term_groups(fields, per_token=requirement == "some" and not relax)
        self._add_expansions(all_groups, fields, terms, requires_words=requirement != "any")
        if requirement == "any":
            return build_sum(self._build_optional_queries(fields, all_groups))
        groups = [group for group in all_groups if not group.is_stop_word]
        stop_groups = [group for group in all_groups if group.is_stop_word]
        optional = self._build_optional_queries(fields, stop_groups)
        if not groups:
            must, optional = [build_sum(optional) if optional else {"match_none": {}}], []
        elif relax and len(groups) > 1:
            must = [self._build_relaxed_query(fields, groups)]
        elif requirement == "some" and len(groups) > 1:
            minimum = self._text_query.options.get("minimum_should_match")
            should = [self._build_group_query(fields, group, {}) for group in groups]
            must = [{"bool": {"should": should, "minimum_should_match": minimum}}]
        else:
            groups = self._merge_required_groups(groups)
            is_only_group = len(groups) == 1
            must = [self._build_required_group_query(fields, group, is_only_group) for group in groups]
        if not stop_groups:
            return must[0] if len(must) == 1 else {"bool": {"must": must}}
        filters = [
            self._build_stop_word_filter(fields, group) for group in self._merge_required_groups(stop_groups)
        ]
        return {"bool": {"must": must, "filter": filters, "should": optional}}

    def _build_relaxed_query(self, fields: FieldGroup, groups: list[TermGroup]) -> Json:
        """Build a query that requires the clause's `required_indices`, and only some of the other groups."""
        expanded, text_query = self._expanded, self._text_query
        minimum = None if text_query.requirement == "all" else text_query.options.get("minimum_should_match")
        matchable_count = sum(group.word_index not in expanded.unmatchable_indices for group in groups)
        required_count = max(min(compute_relaxed_minimum(len(groups), minimum), matchable_count), 1)
        must: list[Json] = []
        should: list[Json] = []
        for group in groups:
            clauses = must if group.word_index in expanded.required_indices else should
            clauses.append(self._build_group_query(fields, group, {"operator": "and"}))
        minimum = max(required_count - len(must), 0)
        return {"bool": {"must": must, "should": should, "minimum_should_match": minimum}}

    def _build_optional_queries(self, fields: FieldGroup, groups: list[TermGroup]) -> list[Json]:
        return [self._build_group_query(fields, group, {}) for group in self._merge_unexpanded_groups(groups)]

    def _build_stop_word_filter(self, fields: FieldGroup, group: TermGroup) -> Json:
        """Build a filter that requires the word if the engine keeps it, as some analyzers keep "IT"."""
        options = {"operator": "and", "zero_terms_query": "all"}
        if self._text_query.field_mode != "most_fields":
            return self._build_group_query(fields, group, options)
        # The word is optional only if every field removes it.
        options |= {"query": group.text, **self._text_query.analyzer_options}
        field_filters = [
            {"multi_match": {**options, "fields": [name], "lenient": True}}
            for name in (*(field.name for field in fields), *self._text_query.other_fields)
        ]
        return build_sum(
            [self._build_group_query(fields, group, {"operator": "and"}), build_filter(field_filters)]
        )

    def _create_term_groups(self, fields: FieldGroup, *, per_token: bool) -> list[TermGroup]:
        """Create an empty term group for each query word, or with `per_token` for each token.

        `minimum_should_match` counts tokens, and a word such as "wi-fi" has two.
        """
        analyzers = [self._text_query.get_analyzer(field) for field in fields]
        splits_words = per_token and not analyzers[0].keeps_symbols
        # The clause's prefix query scores an unfinished word, so its group has only expansions.
        words = [
            word._replace(text="") if self._text_query.is_unfinished_word(word) else word
            for word in self._words
        ]
        # Letter case is preserved, because a token filter can depend on it.
        return [
            TermGroup(word_index, text, all(analyzer.drops_all_tokens(text) for analyzer in analyzers), [])
            for word_index, word in enumerate(words)
            for _, text, _, _ in (split_word(Word(*word[:4])) if splits_words else [word[:4]])
        ]

    def _add_expansions(
        self, groups: list[TermGroup], fields: FieldGroup, terms: Sequence[AddedTerm], *, requires_words: bool
    ) -> None:
        """Append a query for each of `terms` to the groups of its source words.

        A term scores only once. If it is also a query word, or already expands another word, it is added
        as an unscored filter.
        """
        get_key = self._model.get_key
        can_repeat = any(term.expansion.origin in _REPEATABLE_ORIGINS for term in terms)
        scored_spans = (
            {get_key(word.text): (index, index + 1) for index, word in enumerate(self._words)}
            if can_repeat
            else {}
        )
        for term in terms:
            expansion, term_fields = term.expansion, [field for field in fields if term.supports_field(field)]
            if not term_fields:
                continue
            start, end = span = expansion.start_index, expansion.end_index
            span_groups = [group for group in groups if start <= group.word_index < end]
            source_groups = [group for group in span_groups if not group.is_stop_word] or span_groups[:1]
            if requires_words:  # The term also stands in for the stop words of its source.
                for group in span_groups:
                    if not any(group is source_group for source_group in source_groups):
                        query = self._build_expansion_query(term_fields, term, math.inf, 1, named=False)
                        group.expansion_queries.append(build_filter([query]))
            equivalent_terms = [term]
            if can_repeat:
                key = get_key(expansion.term)
                if scored_spans.setdefault(key, span) != span:
                    for group in source_groups:
                        query = self._build_expansion_query(term_fields, term, math.inf, 1, named=True)
                        group.expansion_queries.append(build_filter([query]))
                    continue
                equivalent_terms = [other for other in terms if get_key(other.expansion.term) == key]
            max_weight = (
                math.inf
                if source_groups[0].is_stop_word
                else min([self._compute_max_weight(fields, other) for other in equivalent_terms])
            )
            fractions = self._compute_boost_fractions(fields, source_groups)
            for group, fraction in zip(source_groups, fractions, strict=True):
                named = group is source_groups[0]
                query = self._build_expansion_query(term_fields, term, max_weight, fraction, named=named)
                group.expansion_queries.append(query)

    def _merge_unexpanded_groups(self, groups: list[TermGroup]) -> list[TermGroup]:
        """Merge groups that have no expansions and equal weights, because one clause executes faster."""
        groups_by_weight: dict[float, list[TermGroup]] = {}
        for group in groups:
            if not group.expansion_queries:
                groups_by_weight.setdefault(self._get_weight(group), []).append(group)
        merged_groups = [
            members[0]._replace(text=" ".join([group.text for group in members]))
            for members in groups_by_weight.values()
        ]
        return merged_groups + [group for group in groups if group.expansion_queries]

    def _merge_required_groups(self, groups: list[TermGroup]) -> list[TermGroup]:
        # With "most_fields", merged words would have to occur in the same field.
        return (
            groups if self._text_query.field_mode == "most_fields" else self._merge_unexpanded_groups(groups)
        )

    def _get_weight(self, group: TermGroup) -> float:
        return self._words[group.word_index].weight if self._expanded.applies_weights else 1

    def _build_required_group_query(self, fields: FieldGroup, group: TermGroup, is_only_group: bool) -> Json:
        """Build the query for a required group.

        The word can be a stop word that the model does not know. It must then not be required, and must not
        add the constant score of `match_all`.
        """
        # With "most_fields", one field that removes the word would make it optional.
        if is_only_group or self._text_query.field_mode == "most_fields":
            return self._build_group_query(fields, group, {"operator": "and"})
        query = self._build_group_query(fields, group, {"operator": "and", "zero_terms_query": "all"})
        if group.expansion_queries or all(
            self._text_query.get_analyzer(field).is_wordwise for field in fields
        ):
            return query
        return {"bool": {"filter": query, "should": self._build_group_query(fields, group, {})}}

    def _build_group_query(self, fields: FieldGroup, group: TermGroup, options: Json) -> Json:
        fuzzy_options, weight = self._text_query.fuzzy_options, self._get_weight(group)
        options = {"query": group.text, **options, **self._text_query.analyzer_options}
        if not group.expansion_queries:
            return self._build_word_query(fields, options | fuzzy_options, weight)
        queries = [self._build_word_query(fields, options, 1), build_dis_max(group.expansion_queries)]
        if fuzzy_options:
            # The fuzzy query is separate from the exact one, because it uses the IDF of the most frequent
            # fuzzy match. It can also match an expansion, so the tie breaker is 0.
            queries.append(self._build_word_query(fields, options | fuzzy_options, 1))
        tie_breaker = 0 if fuzzy_options else TERM_GROUP_TIE_BREAKER
        return {"dis_max": {"queries": queries, "tie_breaker": tie_breaker, "boost": weight}}

    def _build_word_query(self, fields: FieldGroup, options: Json, weight: float) -> Json:
        """Build the query for original query words, which are in `options["query"]`."""
        text_query, field_mode = self._text_query, self._text_query.field_mode
        if field_mode == "per_field":
            return {"match": {fields[0].name: {**options, "boost": weight * fields[0].boost}}}
        options = {**options, "boost": weight, "fields": _format_boosted_fields(fields)}
        if field_mode == "combined_fields":
            return {"combined_fields": options}
        if field_mode == "most_fields":
            options |= {"fields": [*options["fields"], *text_query.other_fields], "lenient": True}
        return {"multi_match": {**options, "type": field_mode, "tie_breaker": text_query.tie_breaker}}

    def _build_expansion_query(
        self, fields: FieldGroup, term: AddedTerm, max_weight: float, fraction: float, *, named: bool
    ) -> Json:
        """Build the query for `term` in `fields`, with its boost capped and then multiplied by `fraction`.

        With `named`, the query is registered in `QueryNames`.
        """
        text_query, expansion = self._text_query, term.expansion
        is_combined = text_query.field_mode == "combined_fields"
        is_blended = is_combined and not (term.is_phrase or term.other_units)
        if is_blended:
            boosts = [
                _limit_boost(expansion.boost, self._get_blended_idf(fields, expansion.term), max_weight)
            ]
        else:
            boosts = [
                _limit_boost(expansion.boost, self._get_idf(field, expansion.term), max_weight)
                for field in fields
            ]
        name_option = self._names.register_expansion(expansion, max(boosts)) if named else {}
        options = text_query.get_whole_word_options(fields[0]) | name_option
        if text_query.field_mode == "per_field":
            options["boost"] = boosts[0] * fraction * fields[0].boost
            return term.build_query([fields[0].name], options)
        if is_blended:
            options |= {"query": expansion.term, "fields": _format_boosted_fields(fields), "operator": "and"}
            return {"combined_fields": options | {"boost": boosts[0] * fraction}}
        # Field boosts of combined_fields multiply the term frequency, which saturates, and not the score.
        # They are therefore omitted from a phrase query.
        boosted_fields = [
            f"{field.name}^{boost * fraction * (1 if is_combined else field.boost)}"
            for field, boost in zip(fields, boosts, strict=True)
        ]
        return term.build_query(boosted_fields, options | {"tie_breaker": text_query.tie_breaker})

    def _compute_max_weight(self, fields: FieldGroup, term: AddedTerm) -> float:
        """Return the upper bound on the BM25 term weight (boost * IDF) of `term`.

        The bound is a fraction of the source word's IDF, so that a rare expansion cannot outrank the word.
        """
        expansion = term.expansion
        source_idf = self._get_blended_idf(fields, expansion.source)
        if expansion.corrected_source:
            source_idf = min(source_idf, self._get_blended_idf(fields, expansion.corrected_source))
        return source_idf * MAX_BOOST_BY_KIND[expansion.kind]

    def _compute_boost_fractions(self, fields: FieldGroup, groups: list[TermGroup]) -> list[float]:
        """Return each group's fraction of an expansion's boost: its IDF divided by the sum of the IDFs."""
        if len(groups) == 1:
            return [1.0]
        idfs = [self._get_blended_idf(fields, group.text) for group in groups]
        total_idf = sum(idfs)
        return [idf / total_idf for idf in idfs]

    def _get_idf(self, field: TextField, text: str) -> float:
        return self._model.get_idf(field.name, text) if field.uses_idf else 1

    def _get_blended_idf(self, fields: FieldGroup, text: str) -> float:
        """Return the minimum IDF in `fields`: blended fields use a word's highest document frequency."""
        return min([self._get_idf(field, text) for field in fields])


def _limit_boost(boost: float, idf: float, max_weight: float) -> float:
    """Return `boost`, reduced if necessary so that boost * idf <= max_weight."""
    return min(boost, max_weight / idf)


def _format_boosted_fields(fields: FieldGroup) -> list[str]:
    return [f"{field.name}^{field.boost}" for field in fields]
