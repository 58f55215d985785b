"""Matches a quantity whose unit is not indexed.

The `english` analyzer indexes "2 in." as "2", and the standard tokenizer indexes 6' as "6". Such a quantity
is matched as its number, at a position where no other unit follows.
"""

from collections.abc import Sequence

from expander.analysis.quantities import UNIT_MARKS, UNIT_SPELLINGS
from expander.analysis.tokenizer import tokenize
from expander.model.lexicon import NO_ID
from expander.model.schema import Model
from expander.rewrite.dsl import Json
from expander.rewrite.fields import TextField

# Each excluded unit counts towards the engine's clause limit, so a clause's fields share this number.
MAX_OTHER_UNITS = 112
MIN_OTHER_UNITS_PER_FIELD = 12
# This many of the corpus's most frequent units, such as "pack" or "light", precede the rarer measures.
_FREQUENT_UNIT_COUNT = 16
_MAX_PASSAGES = 500
# A number is part of a fraction after a digit ("1/2", "2-3/4"), or before a numerator ("2-3/4").
_DIGITS, _NUMERATORS = tuple("123456789"), tuple("1357")


def list_other_units(model: Model, quantity: str, query_text: str, fields: Sequence[TextField]) -> str:
    """Return the corpus's units except that of `quantity`, separated by spaces. The result is not empty."""
    unit = quantity[-1] if quantity.endswith(UNIT_MARKS) else quantity.rpartition(" ")[2]
    own_spellings = UNIT_SPELLINGS.get(unit, ())
    corpus_units = model.usage.units
    candidates = [
        *_NUMERATORS,
        *_filter_cooccurring_units(model, quantity, query_text),
        *corpus_units[:_FREQUENT_UNIT_COUNT],
        *(name for name in corpus_units if name in UNIT_SPELLINGS),
        *(name for name in UNIT_SPELLINGS if model.lexicon.words.find(name) is not None),
        *corpus_units,
    ]
    max_count = max(MAX_OTHER_UNITS // len(fields), MIN_OTHER_UNITS_PER_FIELD)
    # The engine fails on an `any_of` rule with a member that the analyzer removes.
    names = [
        name
        for name in dict.fromkeys(candidates)
        if name not in own_spellings and not any(field.analyzer.drops_all_tokens(name) for field in fields)
    ]
    return " ".join(names[:max_count])


def _filter_cooccurring_units(model: Model, quantity: str, query_text: str) -> list[str]:
    """Return the corpus units that share a passage with `quantity` and the rarest query word."""
    passages = model.passages
    other_words = [token for token in tokenize(query_text) if token.isalpha() and token not in UNIT_SPELLINGS]
    terms = [term for term in map(model.get_rarest_term, other_words) if term != NO_ID]
    if not terms:
        return []
    passage_ids = passages.postings[min(terms, key=passages.frequencies.__getitem__)][0][:_MAX_PASSAGES]
    number_term = model.get_rarest_term(quantity)
    if number_term != NO_ID and passages.frequencies[number_term]:
        passage_ids = passage_ids[passages.get_impacts(number_term, passage_ids) > 0]
    entries = map(model.lexicon.lookup_token, model.usage.units)
    return [
        name
        for name, entry in zip(model.usage.units, entries, strict=True)
        if entry and entry.term != NO_ID and passages.get_impacts(entry.term, passage_ids).any()
    ]


def build_unit_filter(field: str, quantity: str, other_units: str) -> Json:
    """Build a query for the last number of `quantity`, outside fractions and without any of `other_units`."""
    number_text = quantity.rpartition(" x ")[2].split()[0].rstrip("".join(UNIT_MARKS))
    number = {"query": number_text, "ordered": True, "max_gaps": 0}
    other_quantities = [
        _build_sequence({"match": number}, _build_any_word(other_units.split())),
        _build_sequence(_build_any_word(_DIGITS), {"match": number}),
    ]
    # With `not_contained_by`, Lucene would distribute the `any_of`, and so apply only one exclusion.
    number_filter = {"not_overlapping": {"any_of": {"intervals": other_quantities}}}
    return {"intervals": {field: {"match": {**number, "filter": number_filter}}}}


def _build_any_word(words: Sequence[str]) -> Json:
    return {"any_of": {"intervals": [{"match": {"query": word}} for word in words]}}


def _build_sequence(*intervals: Json) -> Json:
    return {"all_of": {"intervals": list(intervals), "ordered": True, "max_gaps": 0}}
