"""Builds copies of a clause with substitutes inserted into its query text.

This is used when only the engine can determine which words are required, as in `(cheap OR used) AND sofa`.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

from expander.analysis.tokenizer import tokenize
from expander.rewrite.dsl import Json, build_filter
from expander.rewrite.expanded_clause import AddedTerm, ExpandedClause
from expander.rewrite.text_query import FUZZY_OPTIONS

MAX_SUBSTITUTIONS = 64
# Later substitutions drop fuzziness, because one fuzzy word costs the engine as much as a whole exact query.
MAX_FUZZY_SUBSTITUTIONS = 3

# Substitutes with non-overlapping source words, in query order.
type Substitution = tuple[AddedTerm, ...]


def build_substitution_clauses(expanded: ExpandedClause) -> list[Json]:
    """Build unscored alternative clauses: for each single substitute, then for each pair, and so on."""
    max_count = max(expanded.max_substitutions, len(expanded.substitutes))
    clauses = [
        clause
        for index, substitution in enumerate(islice(_iter_substitutions(expanded.substitutes), max_count))
        for clause in _apply_substitution(expanded, substitution, fuzzy=index < MAX_FUZZY_SUBSTITUTIONS)
    ]
    return clauses or [{"match_none": {}}]


def _iter_substitutions(substitutes: Sequence[AddedTerm]) -> Iterator[Substitution]:
    """Yield the non-overlapping combinations of `substitutes`, smallest first."""
    queue: list[Substitution] = [()]
    for prefix in queue:
        for term in substitutes:
            if not prefix or prefix[-1].expansion.end_index <= term.expansion.start_index:
                queue.append((*prefix, term))
                yield queue[-1]


def _apply_substitution(expanded: ExpandedClause, substitution: Substitution, *, fuzzy: bool) -> list[Json]:
    """Build the original clause with `substitution` applied to its text, once per field if necessary.

    Each substitute is also required by a separate exact query. The substituted text alone would omit the
    other words of a phrase, match a substitute fuzzily, or require one word fewer if the analyzer removes
    the substitute.
    """
    text_query = expanded.text_query
    overrides: Json = {"query": _build_substituted_text(expanded, substitution), "zero_terms_query": None}
    if text_query.fuzzy_options and not fuzzy:
        overrides |= dict.fromkeys(FUZZY_OPTIONS)
    if text_query.query_type != "multi_match" or text_query.field_mode != "per_field":
        term_queries = map(expanded.build_term_query, substitution)
        return [build_filter([text_query.build_variant(**overrides), *term_queries])]
    clauses = []
    for field in text_query.text_fields:
        if all(term.supports_field(field) for term in substitution):
            options = text_query.get_whole_word_options(field)
            variant = text_query.build_variant(**overrides, fields=[field.name])
            clauses.append(
                build_filter([variant, *(term.build_query([field.name], options) for term in substitution)])
            )
    return clauses


def _build_substituted_text(expanded: ExpandedClause, substitution: Substitution) -> str:
    text: str = expanded.text_query.options["query"]
    for term in reversed(substitution):
        start, end = expanded.plan.get_source_span(term.expansion)
        if expanded.text_query.has_syntax:
            end += text.count("\\", start, end)  # The plan's text has no escape characters.
        replacement = " ".join([_select_placeholder(expanded, term)] * _count_replaced_words(expanded, term))
        text = text[:start] + replacement + text[end:]
    return text


def _select_placeholder(expanded: ExpandedClause, term: AddedTerm) -> str:
    """Return one word that represents `term` in the query text.

    Tokens are lowercase, so query syntax never parses them as operators.
    """
    tokens = tokenize(term.expansion.term)
    if len(tokens) <= 1 and not expanded.text_query.has_syntax:
        return term.expansion.term
    return max(tokens, key=len, default="")  # The longest token is the least likely to be a stop word.


def _count_replaced_words(expanded: ExpandedClause, term: AddedTerm) -> int:
    """Return how many words `term` counts as for `minimum_should_match`: 2 if it replaces "lawn chair"."""
    text_query = expanded.text_query
    if text_query.requirement != "some":
        return 1
    analyzer = text_query.get_analyzer(text_query.text_fields[0])
    source_words = [
        word.text
        for word in expanded.plan.words[term.expansion.start_index : term.expansion.end_index]
        if not analyzer.drops_all_tokens(word.text)
    ]
    if text_query.query_type == "simple_query_string":  # It counts whitespace-separated words, not tokens.
        return max(len(source_words), 1)
    return max(len(tokenize(" ".join(source_words))), 1)
