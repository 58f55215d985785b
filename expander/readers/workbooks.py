"""Excel and OpenDocument workbooks: the loader that all readers share, and the reader for documents."""

import io
from collections.abc import Generator
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from expander.errors import ExpanderError
from expander.readers.cell_types import format_iso_date
from expander.readers.source import Reader, Reporter, Source
from expander.readers.tables import TableRow, create_table_reader

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

# The signatures of ZIP (xlsx, ods) and OLE2 (xls) files.
WORKBOOK_MAGIC_BYTES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# An integral float below this magnitude fits a 64-bit integer.
_MAX_INTEGER_CELL = 1e18


class Workbook(NamedTuple):
    sheets: list[CalamineSheet]
    # Includes the sheets that were not loaded.
    sheet_names: list[str]


def load_workbook(content: bytes, name: str, sheet_name: str | None = None) -> Workbook:
    """Load the worksheet `sheet_name`, or all visible ones. `name` is the file name for error messages."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = [
            workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
            for metadata in workbook.sheets_metadata
            if metadata.typ == SheetTypeEnum.WorkSheet
            and (metadata.name == sheet_name if sheet_name else metadata.visible == SheetVisibleEnum.Visible)
        ]
    except CalamineError as error:
        raise ExpanderError(f"{name} is not a readable workbook: {error}") from error
    return Workbook(sheets, workbook.sheet_names)


def create_workbook_reader(source: Source, report: Reporter) -> Reader:
    with source.open_binary() as file:
        content = file.read()
    sheet = _select_sheet(load_workbook(content, source.name, source.dialect.sheet), source.name)

    def read_rows() -> Generator[TableRow]:
        for row_number, row in enumerate(sheet.iter_rows() if sheet.height else (), 1):
            yield f"{source.name}, row {row_number}", [_convert_cell(cell) for cell in row]

    return create_table_reader(source, read_rows, report)


def _select_sheet(workbook: Workbook, name: str) -> CalamineSheet:
    data_sheets = [sheet for sheet in workbook.sheets if sheet.height > 1]
    # If another sheet has several columns, a single-column sheet is assumed to contain notes.
    candidates = [sheet for sheet in data_sheets if sheet.width > 1] or data_sheets or workbook.sheets[:1]
    if len(candidates) != 1:
        raise ExpanderError(f"{name}: select one sheet with --sheet ({', '.join(workbook.sheet_names)})")
    return candidates[0]


def _convert_cell(value: object) -> object:
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < _MAX_INTEGER_CELL else value
    if isinstance(value, datetime):
        return format_iso_date(value)
    return value if type(value) is int else str(value).strip()
