"""Ranks documents that contain a word as typed above those that need its spelling correction.

Boosts cannot guarantee that order: they come from the model, which does not know a newly indexed word.
Such documents therefore get a constant that exceeds any score of the clause.
"""

import math

from expander.analysis.tokenizer import tokenize
from expander.model.schema import Model
from expander.rewrite.dsl import Json, build_filter
from expander.rewrite.expanded_clause import ExpandedClause

# BM25 scores a term below (k1 + 1) * IDF, with k1 = 1.2. The rest is a margin for tie breakers and growth.
_MAX_SCORE_PER_IDF = 4


def prioritize_typed_words(query: Json, expanded: ExpandedClause, model: Model) -> Json:
    """Return `query` with the same matches, and a bonus for documents that need fewer corrections."""
    plan, text_query = expanded.plan, expanded.text_query
    corrected_words = [
        word
        for term in expanded.terms
        if term.expansion.origin == "spelling"
        for word in plan.words[term.expansion.start_index : term.expansion.end_index]
    ]
    if not corrected_words:
        return query
    filters = [expanded.build_original_text_query(word.text) for word in corrected_words if word.is_absent]
    if len(filters) < len(corrected_words):
        # A corpus word needs the other words too, or "pain relief" would rank first for `concrete pain`.
        words = [word.text for word in plan.words if text_query.is_searched_word(word)]
        filters.append(build_filter(list(map(expanded.build_original_text_query, words))))
    bonus = _compute_max_score(expanded, model)
    should = [{"constant_score": {"filter": word_filter, "boost": bonus}} for word_filter in filters]
    return {"bool": {"must": query, "should": should}}


def _compute_max_score(expanded: ExpandedClause, model: Model) -> float:
    """Return an upper bound on the clause's score, including its topic words."""
    plan, fields = expanded.plan, expanded.text_query.text_fields
    has_subwords = any(field.analyzer.whole_words for field in fields)
    total_weight = sum(word.boost * len(word.text.split()) for word in plan.topic) + sum(
        max(word.weight, 1) * len(word.text if has_subwords else tokenize(word.text)) for word in plan.words
    )
    field_boost, max_idf = sum(field.boost for field in fields), math.log(2 * model.metadata.documents + 2)
    return round(_MAX_SCORE_PER_IDF * max_idf * total_weight * field_boost, 2)
