"""Parses quantities and generates their alternative spellings. Numbers are never converted."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# Groups of equivalent unit spellings, separated by "|". Only those in the corpus are added to a query.
_UNIT_GROUPS = """
    in inch inches " | ft foot feet ' | yd yard yards | mi mile miles | mm millimeter millimetre
    | cm centimeter centimetre | m meter meters metre metres | km kilometer kilometers kilometre kilometres
    | oz ounce ounces | lb lbs pound pounds | g gram grams | kg kilo kilos kilogram kilograms
    | mg milligram milligrams | qt quart quarts | gal gallon gallons | pt pint pints
    | l liter liters litre litres | ml milliliter millilitre | v volt volts | w watt watts | kw kilowatt
    | amp amps ampere | hp horsepower | ga gauge awg | pk pack | pc pcs piece pieces | ct count
    | hr hrs hour hours | min mins minute minutes | sec second seconds | yr yrs year years
    | gb gigabyte gigabytes | tb terabyte terabytes | mb megabyte megabytes | deg degree degrees | cu cubic
    | sq square | hz hertz | btu btus
"""
UNIT_SPELLINGS = {name: group.split() for group in _UNIT_GROUPS.split("|") for name in group.split()}
UNIT_MARKS = ('"', "'")
NUMBER_WORDS = {
    word: str(number)
    for number, word in enumerate("one two three four five six seven eight nine ten eleven twelve".split(), 1)  # noqa: SIM905
}
_VULGAR_FRACTION = re.compile(r"(\d*)([¼-¾⅐-⅞])")
# With three digits after it, a separator can be a thousands separator, unless the integer part is 0.
_DECIMAL = re.compile(r"0[.,]\d+|\d+[.,](?!\d{3}$)\d+")
_SEPARATOR_EXCHANGE = str.maketrans(".,", ",.")
_NUMBER = r"\d+(?:[.,]\d+)?(?:-\d+/\d+|/\d+)?"
_MEASURE = re.compile(rf"""({_NUMBER})-?((?!x\d|x$)[a-z]+?|["']|'')?\.?(?:([x×*])|$)""")
_UNIT_SYMBOL_TRANSLATION = str.maketrans("”″’′⁄", "\"\"''/")


class Measure(NamedTuple):
    number: str
    unit: str


def parse_quantity(raw_text: str) -> list[Measure]:
    """Return one measure for "8in" or "6", several for "2x4" or "24inx36in", and [] for other text."""
    text = raw_text if raw_text.isascii() else _VULGAR_FRACTION.sub(_expand_fraction, raw_text)
    text = text.lower().translate(_UNIT_SYMBOL_TRANSLATION).strip("(),;").removeprefix("x")
    measures, position = [], 0
    while match := _MEASURE.match(text, position):
        measures.append(Measure(match[1], (match[2] or "").replace("''", '"')))
        position = match.end()
    return measures if position == len(text) else []


def _expand_fraction(match: re.Match[str]) -> str:
    """Return "1-1/2" for "1½"."""
    return f"{match[1]}-{unicodedata.normalize('NFKC', match[2])}".removeprefix("-")


def generate_spellings(
    measures: Sequence[Measure], units: Sequence[str], dimension_units: Sequence[str]
) -> Iterator[str]:
    """Yield spellings of `measures`, with and without spaces, and with either decimal separator.

    `units` are the corpus's units, and `dimension_units` those that it uses in sizes.
    """
    yield from _generate_unit_spellings(measures, units, dimension_units)
    if any(_DECIMAL.fullmatch(number) for number, _ in measures):
        exchanged = [
            Measure(number.translate(_SEPARATOR_EXCHANGE) if _DECIMAL.fullmatch(number) else number, unit)
            for number, unit in measures
        ]
        yield from _generate_unit_spellings(exchanged, units, dimension_units)


def _generate_unit_spellings(
    measures: Sequence[Measure], units: Sequence[str], dimension_units: Sequence[str]
) -> Iterator[str]:
    def find_corpus_spellings(unit: str) -> list[str]:
        return [spelling for spelling in units if spelling in UNIT_SPELLINGS.get(unit, [unit])]

    if len(measures) == 1:
        ((number, unit),) = measures
        names = [spelling for spelling in UNIT_SPELLINGS.get(unit, [unit]) if spelling not in UNIT_MARKS]
        yield from (f"{number} {spelling}" for spelling in find_corpus_spellings(unit))
        yield from (number + name for name in names)
        # A unit that is too rare to be in `units`. Every English corpus has the preposition "in".
        yield from (f"{number} {name}" for name in names if name not in ("", "in"))
        return
    numbers = [number for number, _ in measures]
    yield "x".join(numbers)
    if any(unit for _, unit in measures):
        yield " x ".join(" ".join([number, *find_corpus_spellings(unit)[:1]]) for number, unit in measures)
    else:
        yield " x ".join(numbers)
        # The last dimension gets no unit, since it often has a different one: "2 in. x 4 in. x 8 ft."
        default_units = [unit for unit in dimension_units[:2] if unit in UNIT_SPELLINGS]
        yield from (f" {unit} x ".join(numbers) for unit in default_units)
        if len(numbers) == 2:  # "30 in. W x 80 in. H"
            yield from (f" {unit} w x ".join(numbers) for unit in default_units[:1])
