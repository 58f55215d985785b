"""Builds a query's vector from stored word vectors, so that a search runs no encoder."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from expander.analysis.tokenizer import tokenize
from expander.expand.context import PlanningContext
from expander.model.arrays import Array, normalize_vectors
from expander.model.schema import Model
from expander.model.semantics import Semantics
from expander.model.strings import StringTable

# A word's vector is weighted by its IDF to this power.
IDF_EXPONENT = 0.6
# Weight of an explicit POV's unit vector, relative to that of the typed words, which have their usual sense.
POV_WEIGHT = 1.3
# A word without a vector gets those of its parts.
MIN_PART_LENGTH, MIN_COVERED_SHARE, MAX_COMPOUND_LENGTH = 4, 0.7, 40


class QueryVectors(NamedTuple):
    """Unit vectors. One of `typed` and `pov` may be None."""

    typed: Array | None
    pov: Array | None
    # The typed words as seen from the explicit POV, if there is one.
    combined: Array


def compute_query_vectors(context: PlanningContext) -> QueryVectors | None:
    """Return None if no typed word and no POV word has a vector."""
    if (semantics := context.model.semantics) is None:
        return None
    rows_by_word, pov_rows_by_word = (
        [context.lookup(_find_weighted_rows, word.normalized) for word in words]
        for words in (context.query.words, context.query.pov_words)
    )
    for expansion in context.expansions:
        start, end = expansion.start_index, expansion.end_index
        # "burnout" does not mean "burn" plus "out", and a short form may be unknown to the encoder.
        is_joined = expansion.origin == "variant" and end - start > 1 and " " not in expansion.term
        is_long_form = expansion.origin == "abbreviation" and len(expansion.term) > len(expansion.source)
        if (is_joined or is_long_form) and (rows := _find_weighted_rows(context.model, expansion.term)):
            rows_by_word[start:end] = [rows, *[()] * (end - start - 1)]
    typed, pov = (_sum_rows(semantics, list(chain(*rows))) for rows in (rows_by_word, pov_rows_by_word))
    if typed is not None and pov is not None:
        return QueryVectors(typed, pov, normalize_vectors(typed + POV_WEIGHT * pov))
    combined = pov if typed is None else typed
    return None if combined is None else QueryVectors(typed, pov, combined)


def compute_text_vector(model: Model, text: str) -> Array | None:
    """Return the unit vector of a term of the documents, or None if it has none."""
    return _sum_rows(model.semantics, _find_weighted_rows(model, text)) if model.semantics else None


def _sum_rows(semantics: Semantics, weighted_rows: Sequence[tuple[int, float]]) -> Array | None:
    if not weighted_rows:
        return None
    rows, weights = map(np.array, zip(*weighted_rows, strict=True))
    return normalize_vectors((weights[:, None] * semantics.word_vectors[rows]).sum(axis=0))


def _find_weighted_rows(model: Model, text: str) -> tuple[tuple[int, float], ...]:
    """Return (row in `Semantics.word_vectors`, weight) for each content token of `text` that has a vector."""
    if (table := model.similar_terms) is None:
        return ()
    lexicon, rows = model.lexicon, []
    for token in tokenize(text):
        if lexicon.is_ignored(token):
            continue
        row = table.sources.find(token)
        if row is None and (entry := lexicon.lookup_token(token)):
            row = table.sources.find(lexicon.words[lexicon.term_word[entry.term]])
        token_rows = [row] if row is not None else _find_subword_rows(model, table.sources, token)
        rows += [(row, model.get_idf(None, token) ** IDF_EXPONENT / len(token_rows)) for row in token_rows]
    return tuple(rows)


def _find_subword_rows(model: Model, sources: StringTable, token: str) -> list[int]:
    """Return the rows of the words that make up a compound, or [] if they cover too little of `token`.

    Only common words count: a part that is known from documents alone could confirm a guess (promise 8).
    """
    if not token.isalpha() or len(token) > MAX_COMPOUND_LENGTH:
        return []
    rows, start, covered_length = [], 0, 0
    while start + MIN_PART_LENGTH <= len(token):
        for end in range(len(token), start + MIN_PART_LENGTH - 1, -1):
            row = sources.find(part := token[start:end])
            if row is not None and model.get_zipf(part) > model.common_word_zipf:
                rows.append(row)
                covered_length, start = covered_length + end - start, end
                break
        else:
            start += 1
    return rows if covered_length >= MIN_COVERED_SHARE * len(token) else []
