"""A text clause together with the terms to add to it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from expander.analysis.analyzer import Analyzer
from expander.analysis.quantities import UNIT_MARKS
from expander.analysis.tokenizer import is_unspaced
from expander.expand.plan import Expansion, Plan
from expander.model.schema import Model
from expander.rewrite.clauses import Clause
from expander.rewrite.dsl import Json, build_sum, build_text_match
from expander.rewrite.fields import TextField
from expander.rewrite.text_query import TextQuery
from expander.rewrite.units import build_unit_filter, list_other_units
from expander.rules.matching import matches_field


class AddedTerm(NamedTuple):
    """An expansion, with the flags that determine how it is queried."""

    expansion: Expansion
    is_phrase: bool
    is_substitute: bool
    # For a quantity whose unit an analyzer removes: the other units, which must not follow its number.
    other_units: str = ""

    def supports_field(self, field: TextField) -> bool:
        """Return whether `field` can match the whole term, and meets the expansion's restrictions."""
        allowed_analyzers, allowed_fields = self.expansion.analyzers, self.expansion.fields
        is_truncated = self.expansion.origin != "rule" and _is_truncated(self.expansion.term, field.analyzer)
        return (
            (field.has_positions or not self.is_phrase)
            and (not is_truncated or (bool(self.other_units) and field.has_positions))
            and (not allowed_analyzers or field.analyzer_name in allowed_analyzers)
            and (not allowed_fields or matches_field(allowed_fields, field.name))
        )

    def build_query(self, fields: list[str], options: Json) -> Json:
        """Build a query that requires every token of the term, even if the analyzer splits a single word."""
        options = {"query": self.expansion.term, **options}
        if not self.is_phrase:
            options["operator"] = "and"
        if not self.other_units:
            return build_text_match(fields, options, phrase=self.is_phrase)
        name_option = {"_name": options.pop("_name")} if "_name" in options else {}
        unit_filter = build_sum(
            [
                build_unit_filter(field.partition("^")[0], self.expansion.term, self.other_units)
                for field in fields
            ]
        )
        query = build_text_match(fields, options, phrase=self.is_phrase)
        return {"bool": {"must": query, "filter": unit_filter, **name_option}}


@dataclass(frozen=True)
class ExpandedClause:
    clause: Clause
    plan: Plan
    # In plan order, with the weakest terms last.
    terms: list[AddedTerm]
    # Whether a document can match through a related term alone.
    admits_related: bool
    # Maximum number of substitute combinations to generate if `needs_substitution`.
    max_substitutions: int
    # Whether every document must score at least its original score, as `min_score` requires.
    preserves_scores: bool = False
    is_relaxed: bool = False
    # If `is_relaxed`, indices into `plan.words`: the words that stay required, and those without any match.
    required_indices: frozenset[int] = frozenset()
    unmatchable_indices: frozenset[int] = frozenset()

    @property
    def text_query(self) -> TextQuery:
        return self.clause.text_query

    @property
    def needs_rewrite(self) -> bool:
        """Whether the clause is rewritten even in a request that does not use scores."""
        return bool(self.terms) or self.is_relaxed

    @cached_property
    def substitutes(self) -> list[AddedTerm]:
        return [term for term in self.terms if term.is_substitute]

    @cached_property
    def needs_substitution(self) -> bool:
        """Whether only the engine can determine the required words, so substitutes go into the query text."""
        query = self.text_query
        if not query.parsed.has_only_words or (query.has_syntax and query.requirement == "some"):
            return True
        return query.requirement != "any" and is_unspaced(query.text)

    @cached_property
    def applies_weights(self) -> bool:
        """Whether the plan has word weights, and the clause's score is a sum over words."""
        query = self.text_query
        return (
            any(word.weight != 1 for word in self.plan.words)
            and not (self.preserves_scores or self.needs_substitution or self.is_relaxed)
            and not is_unspaced(query.text)
            and all(query.get_analyzer(field).is_wordwise for field in query.text_fields)
        )

    def build_term_query(self, term: AddedTerm) -> Json:
        """Build a query that matches `term` in any of the clause's text fields that it supports."""
        fields_by_analyzer: dict[str | None, list[str]] = {}
        for field in filter(term.supports_field, self.text_query.text_fields):
            analyzer_name = self.text_query.get_whole_word_options(field).get("analyzer")
            fields_by_analyzer.setdefault(analyzer_name, []).append(field.name)
        return build_sum(
            [
                term.build_query(field_names, {"analyzer": analyzer_name} if analyzer_name else {})
                for analyzer_name, field_names in fields_by_analyzer.items()
            ]
        )

    def build_original_text_query(self, text: str) -> Json:
        """Build a query that matches `text`, a part of the original query, in any of the text fields."""
        query = self.text_query
        field_names = [field.name for field in query.text_fields]
        return build_text_match(field_names, {"query": text, "operator": "and", **query.analyzer_options})


def _is_truncated(term: str, analyzer: Analyzer) -> bool:
    """Return whether `analyzer` removes the start or end of `term`, so that "2 in" would match any 2."""
    if term.isalpha():  # A single stop word matches nothing.
        return False
    has_removed_mark = term.endswith(UNIT_MARKS) and not analyzer.keeps_symbols
    return has_removed_mark or not analyzer.keeps_boundary_tokens(term)


def select_usable_terms(plan: Plan, text_query: TextQuery, model: Model) -> list[AddedTerm]:
    """Return the expansions of `plan` that can be added to `text_query`."""
    # A word can be marked absent to conceal it from the caller, so it must not affect the result.
    present_words = {word.raw_text.lower() for word in plan.words if not word.is_absent}
    query_words = present_words if text_query.is_plain_or else set()
    terms = []
    for expansion in plan.expansions:
        is_multiword = len(Analyzer().tokenize(expansion.term)) > 1 or is_unspaced(expansion.term)
        # A spelling correction that splits a word yields two query words, which can match in any order.
        is_phrase = is_multiword and expansion.is_phrase and expansion.origin != "spelling"
        term = AddedTerm(expansion, is_phrase, expansion.kind == "substitute")
        if expansion.origin == "quantity" and any(
            _is_truncated(expansion.term, field.analyzer) for field in text_query.text_fields
        ):
            term = term._replace(
                other_units=list_other_units(model, expansion.term, plan.text, text_query.text_fields)
            )
        if (
            expansion.term.lower() not in query_words
            and any(map(term.supports_field, text_query.text_fields))
            and text_query.is_expandable_span(*plan.get_source_span(expansion))
        ):
            terms.append(term)
    # The clause limit removes terms from the end, and a term with `other_units` has the most clauses.
    return sorted(terms, key=lambda term: (not term.is_substitute, bool(term.other_units)))
