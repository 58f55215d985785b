"""The stage that adds the corpus's spellings of a quantity, such as "2 in x 4" for "2x4"."""

from rapidfuzz import process
from rapidfuzz.distance import OSA

from expander.analysis.quantities import (
    NUMBER_WORDS,
    UNIT_MARKS,
    UNIT_SPELLINGS,
    Measure,
    generate_spellings,
    parse_quantity,
)
from expander.analysis.tokenizer import tokenize
from expander.expand.context import AnalyzedQuery, PlanningContext
from expander.expand.plan import Expansion
from expander.expand.stage import EMPTY_RESULT, ResultBuilder, StageResult
from expander.expand.variants import is_in_one_passage
from expander.model.schema import Model

MAX_SPELLINGS_PER_QUANTITY = 4
# A shorter unknown unit is more likely part of a code ("3ab") than a typo.
MIN_CORRECTABLE_UNIT_LENGTH = 4
# A unit with a higher Zipf frequency is a word ("mole", "pins"), and not a typo of another unit.
MAX_UNIT_TYPO_ZIPF = 2.3
_UNKNOWN_UNIT = "?"


def add_quantities(context: PlanningContext) -> StageResult:
    query, builder = context.query, None
    for start, word in enumerate(query.words):
        if word.text.isalpha() and word.normalized not in NUMBER_WORDS:
            continue
        measures, end = _parse_measures(query, start)
        if not measures or any(unit == _UNKNOWN_UNIT for _, unit in measures):
            continue
        builder = builder or ResultBuilder(context)
        for text in _list_spellings(query, start, end, measures):
            if not text.endswith(UNIT_MARKS):
                builder.add_term(text, start, end, "quantity", 1.0)
            elif not builder.reject_if_blocked(text, start, end):  # Its key, the number, is a duplicate.
                source = query.get_source_text(start, end)
                builder.add_expansion(Expansion(text, source, start, end, "quantity", 1.0), text)
    return builder.build() if builder else EMPTY_RESULT


def _parse_measures(query: AnalyzedQuery, start: int) -> tuple[list[Measure], int]:
    """Return the measures of the quantity that begins at the word `start`, and its end index."""
    model, end = query.mask.model, start + 1
    next_word = query.words[end].normalized if end < len(query.words) else ""
    if number := NUMBER_WORDS.get(query.words[start].normalized):
        is_unit = next_word in UNIT_SPELLINGS or next_word in model.usage.units
        return [Measure(number, next_word)] if is_unit and not query.words[end].is_stop_word else [], end + 1
    measures = parse_quantity(query.typed_words[start].raw_text)
    # After a number, "in" without a period is as often a preposition as a unit: "3 in 1".
    is_unit = next_word in UNIT_SPELLINGS and query.typed_words[end].raw_text.lower() != "in"
    if measures and is_unit and not measures[-1].unit:
        measures, end = [Measure(number, unit or next_word) for number, unit in measures], end + 1
    return [Measure(number, _resolve_unit(model, unit)) for number, unit in measures], end


def _list_spellings(query: AnalyzedQuery, start: int, end: int, measures: list[Measure]) -> list[str]:
    model, usage = query.model, query.model.usage
    spellings = list(generate_spellings(measures, usage.units, usage.dimension_units))
    number, unit = measures[0]
    if len(measures) == 1 and not unit and "x" in query.words[start].normalized:  # "x8" in "4 x8"
        spellings = [query.words[start].text.lower().replace("x", " x ").strip()]
    corpus_spellings = [text for text in dict.fromkeys(spellings) if is_in_one_passage(model, text)]
    # The model does not store marks, as in 6'. One is assumed if the corpus has no other spelling.
    unit_spellings = UNIT_SPELLINGS.get(unit, ())
    if len(measures) == 1 and not corpus_spellings and set(unit_spellings).isdisjoint(usage.dimension_units):
        marks = [mark for mark in UNIT_MARKS if mark in unit_spellings and mark != unit]
        corpus_spellings = [number + mark for mark in marks if is_in_one_passage(model, number)]
    source_tokens = query.get_normalized_text(start, end).split()
    return [text for text in corpus_spellings if tokenize(text) != source_tokens][:MAX_SPELLINGS_PER_QUANTITY]


def _resolve_unit(model: Model, unit: str) -> str:
    """Return `unit` if it is empty or known, else the unit that it misspells, else `_UNKNOWN_UNIT`."""
    corpus_units = model.usage.units
    if not unit or unit in UNIT_SPELLINGS or (len(unit) > 2 and unit in corpus_units):
        return unit
    is_word = model.get_zipf(unit) > MAX_UNIT_TYPO_ZIPF or model.lexicon.lookup_token(unit) is not None
    if is_word or len(unit) < MIN_CORRECTABLE_UNIT_LENGTH:
        return _UNKNOWN_UNIT
    nearest = process.extractOne(unit, [*corpus_units, *UNIT_SPELLINGS], scorer=OSA.distance, score_cutoff=1)
    return nearest[0] if nearest else _UNKNOWN_UNIT
