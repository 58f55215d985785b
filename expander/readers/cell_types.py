"""Type inference for table columns, and conversion of their cells to numbers, dates and booleans."""

import re
import unicodedata
from collections.abc import Callable
from datetime import datetime
from functools import lru_cache, partial

from expander.errors import ExpanderError
from expander.readers.source import Dialect, Reporter

_NUMERIC_TYPES = {"long", "integer", "short", "byte", "double", "float", "half_float", "scaled_float"}
# These mean null only in a column of numbers, dates or booleans. In text, "NA" can be a country code.
_NULL_VALUES = {"-", "–", "—", "#n/a", "n/a", "na", "nan", "none", "null", "\\n", "inf", "-inf"}
_NULL_VALUES |= {"#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!"}
_BOOLEANS = {"true": True, "false": False}
_IDENTIFIER_COLUMN_PATTERN = re.compile(
    r"(?:^|[\W_])(?:id|sku|code|zip|postcode|phone|ean|upc|gtin|isbn)$|[a-z]I[dD]$"
)
_CURRENCY_PATTERN = re.compile(r"^([-+(−]?)[$€£¥₹]\s?|\s?[$€£¥₹]$")
# Keyed by decimal separator.
_NUMBER_PATTERNS = {
    decimal: re.compile(
        rf"-?(?:(?:0|[1-9][0-9]{{0,14}}|[1-9][0-9]{{0,2}}(?:[{grouping}'’ ][0-9]{{3}}){{1,4}})"
        rf"(?:[{decimal}][0-9]{{1,20}})?|[{decimal}][0-9]+)"
        rf"|-?[0-9](?:[{decimal}][0-9]+[eE][-+]?|[eE][-+])[0-9]{{1,2}}"
    )
    for decimal, grouping in (".,", ",.")
}
_PLAIN_NUMBER_PATTERN = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]{1,20})?")
_MAX_NUMBER_LENGTH = 50
_DATE_FORMATS = ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%Y/%m/%d", "%d/%m/%y"]
_DATE_FORMATS += ["%m/%d/%y", "%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"]
_TIME_PATTERN = re.compile(
    r",? (?P<hour>[0-9]{1,2}):(?P<minutes_seconds>[0-9]{2}(?::[0-9]{2})?) ?(?P<am_pm>[AaPp][Mm])?$"
)
_TWO_DIGITS_PATTERN = re.compile(r"[0-9]{2}")
_ISO_DATE_PATTERN = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_MAX_DATE_LENGTH = 40

# Returns None if the cell does not have the parser's format.
type CellParser = Callable[[str], object]


class Column:
    """Infers the format of one column by elimination.

    Call `check_cell` for every cell, then `resolve_format` once, then `convert_cell`. A candidate format is
    named by the command-line option that selects it, such as "--decimal ,". `mapped_type` is the type of the
    field in the target index, if the field exists.
    """

    def __init__(self, name: str, dialect: Dialect, *, mapped_type: str | None, is_id: bool) -> None:
        self.name = name
        number_parsers: dict[str, CellParser] = {
            f"--decimal {separator}": partial(parse_number, separator)
            for separator in ([dialect.decimal] if dialect.decimal else [".", ","])
        }
        date_parsers: dict[str, CellParser] = {
            f"--date-format '{date_format}'": partial(_parse_date, date_format)
            for date_format in ([dialect.date_format] if dialect.date_format else _DATE_FORMATS)
        }
        boolean_parsers: dict[str, CellParser] = {"boolean": lambda cell: _BOOLEANS.get(cell.lower())}
        parsers_by_type = {
            "date": date_parsers,
            "boolean": boolean_parsers,
            **dict.fromkeys(_NUMERIC_TYPES, number_parsers),
        }
        self._is_type_fixed = mapped_type in parsers_by_type
        # The remaining candidate formats. If there are none, the column is text.
        if mapped_type:
            self._parsers = dict(parsers_by_type.get(mapped_type, {}))
        elif is_id or _IDENTIFIER_COLUMN_PATTERN.search(name):
            self._parsers = {}
        else:
            self._parsers = {**number_parsers, **date_parsers, **boolean_parsers}
        self._parsed_count = 0
        self._number_formats, self._date_formats = number_parsers.keys(), date_parsers.keys()
        # The location and text of the first cell for which two formats give different values.
        self._ambiguous_cell: tuple[str, str] | None = None
        # The location and text of the cell that eliminated the last format.
        self._unparsable_cell: tuple[str, str] | None = None

    def check_cell(self, location: str, cell: object) -> None:
        """Eliminate the formats that cannot parse `cell`."""
        if not self._parsers or str(cell).lower() in _NULL_VALUES:
            return
        if (
            self._parsed_count
            and isinstance(cell, str)
            and self._parsers.keys() <= self._date_formats
            and _ISO_DATE_PATTERN.match(cell)
            and _parse_datetime(None, cell)
        ):
            return  # Every date format gives the same value for an ISO date.
        values: dict[str, object]
        if isinstance(cell, str):
            values = {
                name: value for name, parse in self._parsers.items() if (value := parse(cell)) is not None
            }
        else:  # a numeric workbook cell
            values = {name: cell for name in self._parsers if name in self._number_formats}
        if not values and self._is_type_fixed:
            return  # The engine will reject only this document.
        self._parsers = {name: self._parsers[name] for name in values}
        if not values:
            self._unparsable_cell = location, str(cell)
        elif not self._ambiguous_cell and len(set(values.values())) > 1:
            self._ambiguous_cell = location, str(cell)
        self._parsed_count += bool(values)

    @property
    def confirmed_formats(self) -> set[str]:
        """The only remaining format, or an empty set if there is not exactly one."""
        return set(self._parsers) if len(self._parsers) == 1 else set()

    def resolve_format(
        self, table_formats: set[str], report: Reporter, *, prefer_decimal_point: bool
    ) -> None:
        """Select the final format, or raise `ExpanderError` if the candidates give different values.

        `table_formats` is the union of `confirmed_formats` over all columns, and resolves ambiguity first.
        """
        if len(shared_formats := table_formats & self._parsers.keys()) == 1:
            self._parsers = {name: self._parsers[name] for name in shared_formats}
        if self._ambiguous_cell:
            location, cell = self._ambiguous_cell
            if len({parse(cell) for parse in self._parsers.values()}) > 1:
                subject = f"{location}: {cell!r} in column {self.name!r}"
                if not (prefer_decimal_point and "." in cell and "--decimal ." in self._parsers):
                    raise ExpanderError(f"{subject} is ambiguous: pass {' or '.join(self._parsers)}")
                report(f"{subject} is read as a fraction. If '.' separates thousands, pass --decimal ,")
        if self._unparsable_cell and self._parsed_count:
            location, cell = self._unparsable_cell
            report(f"{location}: column {self.name!r} is read as text, because of {cell[:40]!r}.")
        if not self._parsed_count and not self._is_type_fixed:
            self._parsers = {}

    def convert_cell(self, cell: object) -> object:
        """Return the typed value of `cell`, or None for a null value such as "N/A"."""
        if not self._parsers:
            return str(cell)
        if not isinstance(cell, str):
            return cell
        if cell.lower() in _NULL_VALUES:
            return None
        value = next(iter(self._parsers.values()))(cell)
        return cell if value is None else value


def format_iso_date(value: datetime) -> str:
    """Return `value` in ISO 8601 format, without the time if it is midnight."""
    return value.isoformat().removesuffix("T00:00:00")


def parse_number(decimal_separator: str, cell: str) -> int | float | None:
    """Parse `cell`. A leading zero or plus sign indicates a code or telephone number, and gives None."""
    if (decimal_separator == "." or "." not in cell) and _PLAIN_NUMBER_PATTERN.fullmatch(cell):  # fast path
        return float(cell) if "." in cell else int(cell)
    text = unicodedata.normalize("NFKC", cell[:_MAX_NUMBER_LENGTH])
    text = _CURRENCY_PATTERN.sub(r"\1", text).replace("−", "-")
    if (text.startswith("(") and text.endswith(")")) or text.endswith("-"):  # negative, in accounting format
        text = f"-{text[:-1].removeprefix('(')}"
    if not _NUMBER_PATTERNS[decimal_separator].fullmatch(text):
        return None
    digits = re.sub(rf"[^-+0-9eE{decimal_separator}]", "", text).replace(",", ".")
    return int(digits) if digits.lstrip("-").isdigit() else float(digits)


def _parse_date(date_format: str, cell: str) -> str | None:
    """Convert `cell` from `date_format` or ISO 8601, with an optional time, to ISO 8601."""
    if len(cell) > _MAX_DATE_LENGTH or not _TWO_DIGITS_PATTERN.search(cell):
        return None
    if iso_date := _ISO_DATE_PATTERN.match(cell) and _parse_datetime(None, cell):
        return iso_date
    time_match = _TIME_PATTERN.search(cell)
    if not time_match or "%M" in date_format:
        return _parse_datetime(date_format, cell)
    # The time is parsed separately because `strptime` is slow, and caches only five compiled formats.
    date, hour = _parse_datetime(date_format, cell[: time_match.start()]), int(time_match["hour"])
    if time_match["am_pm"]:
        hour = hour % 12 + (12 if time_match["am_pm"].upper() == "PM" else 0)
    return date and _parse_datetime(None, f"{date}T{hour:02}:{time_match['minutes_seconds']}")


@lru_cache(maxsize=50_000)
def _parse_datetime(date_format: str | None, text: str) -> str | None:
    """Convert `text` from `date_format` (ISO 8601 if None) to ISO 8601. Return None if it is invalid."""
    try:
        value = datetime.strptime(text, date_format) if date_format else datetime.fromisoformat(text)
    except ValueError, re.error:
        return None
    return format_iso_date(value)
