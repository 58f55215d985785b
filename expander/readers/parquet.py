"""Documents from Parquet files."""

import base64
import math
from collections.abc import Iterator
from datetime import date, time, timedelta
from decimal import Decimal
from uuid import UUID

from expander.errors import ExpanderError
from expander.readers.source import Record, Source

_BATCH_ROW_COUNT = 1000


def read_parquet(source: Source) -> Iterator[Record]:
    import pyarrow
    import pyarrow.parquet

    with source.open_binary() as file:
        try:
            batches = pyarrow.parquet.ParquetFile(file).iter_batches(_BATCH_ROW_COUNT)
            rows = (row for batch in batches for row in batch.to_pylist(maps_as_pydicts="strict"))
            for row_number, row in enumerate(rows, 1):
                row.pop("__index_level_0__", None)  # the DataFrame index that pandas writes
                yield Record(f"{source.name}, row {row_number}", _convert_row(row))
        except (pyarrow.ArrowException, ValueError, KeyError) as error:
            raise ExpanderError(f"{source.name} is not a readable Parquet file: {error}") from error


def _convert_row(row: dict[object, object]) -> dict[str, object]:
    """Convert `row` to a JSON object. Nulls are omitted like empty cells, so an update keeps the field."""
    return {
        str(key): json_value
        for key, value in row.items()
        if (json_value := _convert_value(value)) is not None
    }


def _convert_value(value: object) -> object:
    if isinstance(value, dict):
        return _convert_row(value)
    if isinstance(value, list):
        return [_convert_value(item) for item in value]
    if isinstance(value, Decimal) and value.as_tuple().exponent == 0:
        return int(value) if abs(value) < 2**63 else str(value)
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return str(value) if isinstance(value, UUID | timedelta) else value
