"""JSON encoding and decoding that supports arbitrary-precision numbers and lone surrogates.

The engine returns both. A lone surrogate results from truncating a text in the middle of an emoji.
"""

import json
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import msgspec

_FLOAT_DECODER = msgspec.json.Decoder()
_DECIMAL_DECODER = msgspec.json.Decoder(float_hook=Decimal)
_ENCODER = msgspec.json.Encoder(decimal_format="number")
_ESCAPED_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")


def loads(content: bytes, *, exact: bool = False) -> Any:
    """Parse `content`, or raise `ValueError` if it is not valid JSON.

    With `exact`, the result round-trips through `dumps`: non-integer numbers become `Decimal` and lone
    surrogates are preserved. Otherwise they become `float` and "?".
    """
    try:
        try:
            return (_DECIMAL_DECODER if exact else _FLOAT_DECODER).decode(content)
        except msgspec.DecodeError:
            if not _ESCAPED_SURROGATE.search(content):
                raise
        # Unlike msgspec, the standard library accepts lone surrogates.
        parsed = json.loads(content, parse_float=Decimal if exact else float)
        return parsed if exact else _map_strings(parsed, lambda text: text.encode(errors="replace").decode())
    except RecursionError as error:
        raise ValueError("nested too deeply") from error


def parse_text(text: str) -> Any:
    """Parse JSON from a user's file. Raises `json.JSONDecodeError`, which has the line and the column."""
    try:
        return _FLOAT_DECODER.decode(text)
    except RecursionError:
        raise json.JSONDecodeError("nested too deeply", text, 0) from None
    except msgspec.DecodeError as error:
        # msgspec reports the position only in its message, as a byte offset.
        message, _, offset = str(error).removeprefix("JSON is malformed: ").partition(" (byte ")
        prefix = text.encode()[: int(offset[:-1])].decode(errors="ignore") if offset else text.rstrip()
        raise json.JSONDecodeError(message, text, len(prefix)) from None


def dumps(value: object, *, pretty: bool = False) -> bytes:
    """Serialize `value` as UTF-8 JSON. `pretty` indents it, unless it contains a lone surrogate."""
    try:
        content = _ENCODER.encode(value)
    except UnicodeEncodeError:
        return _ENCODER.encode(_map_strings(value, lambda text: msgspec.Raw(json.dumps(text))))
    return msgspec.json.format(content) + b"\n" if pretty else content


def _map_strings(value: object, convert: Callable[[str], object]) -> object:
    """Return a copy of `value` with `convert` applied to every string except object keys."""
    if isinstance(value, dict):
        return {key: _map_strings(child, convert) for key, child in value.items()}
    if isinstance(value, list):
        return [_map_strings(child, convert) for child in value]
    return convert(value) if isinstance(value, str) else value
