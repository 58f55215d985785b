"""Files of word pairs: human similarity ratings, and synonym lists."""

import math
from pathlib import Path
from typing import NamedTuple

from expander.errors import ExpanderError
from expander.readers.delimited import Row, read_table

type WordPair = tuple[str, str]
_SCORE_COLUMN_NAMES = ("score", "similarity", "rating", "simlex999")
_DEFAULT_SCORE_COLUMN = 2


class Rating(NamedTuple):
    pair: WordPair
    score: float
    # The text around each word, if the file has context columns.
    contexts: tuple[str, ...] = ()


def read_ratings(path: Path) -> list[Rating]:
    """Read rows of two words and a score. A header can name the score column, `context1` and `context2`."""
    rows = _read_pair_rows(path, min_column_count=3)
    has_header = _parse_score(rows[0].cells[_DEFAULT_SCORE_COLUMN]) is None
    header = [cell.lower() for cell in rows.pop(0).cells] if has_header else []
    score_column = next(
        (index for index, name in enumerate(header) if name in _SCORE_COLUMN_NAMES), _DEFAULT_SCORE_COLUMN
    )
    context_columns = [index for index, name in enumerate(header) if name.startswith("context")]
    ratings = []
    for line_number, cells in rows:
        if (score := _parse_score(cells[score_column])) is None:
            raise ExpanderError(
                f"{path}, line {line_number}: the score {cells[score_column]!r} is not a number"
            )
        ratings.append(Rating((cells[0], cells[1]), score, tuple(cells[index] for index in context_columns)))
    if not ratings:
        raise ExpanderError(f"{path} has no word pairs")
    return ratings


def read_synonyms(path: Path) -> list[WordPair]:
    return [(cells[0], cells[1]) for _, cells in _read_pair_rows(path, min_column_count=2)]


def _read_pair_rows(path: Path, *, min_column_count: int) -> list[Row]:
    rows = [row for row in read_table(path) if not row.cells[0].startswith("#")]
    if not rows:
        raise ExpanderError(f"{path} has no word pairs")
    column_count = max(min_column_count, len(rows[0].cells))
    for line_number, cells in rows:
        if len(cells) < column_count:
            raise ExpanderError(
                f"{path}, line {line_number}: too few columns ({len(cells)}, expected {column_count}). "
                "Separate them with tabs or commas"
            )
    return rows


def _parse_score(cell: str) -> float | None:
    try:
        score = float(cell)
    except ValueError:
        return None
    return score if math.isfinite(score) else None
