"""The stored rules file of an index."""

import re
from collections.abc import Collection
from pathlib import Path

from expander.readers.encoding import decode_text
from expander.rules.format import QUERY_RULE_KINDS, Entry, QueryRule, format_rules

# Marks a file with query rules. In a file without it, their directives are comments, as in format 1.
_HEADER = re.compile(r"#@format 2\s+")
_QUERY_RULE_DIRECTIVE = re.compile(rf"^(?=#@(?:{'|'.join(QUERY_RULE_KINDS)})(?![\w-]))", re.MULTILINE)


def read_rules(path: Path) -> str:
    """Return the text of a rules file for `parse_rules`, or "" if the file does not exist."""
    try:
        text = decode_text(path.read_bytes(), str(path))
    except FileNotFoundError:
        return ""
    if header := _HEADER.match(text):
        return "\n" * header[0].count("\n") + text[header.end() :]
    return _QUERY_RULE_DIRECTIVE.sub("# ", text)


def encode_rules(entries: Collection[Entry]) -> bytes:
    has_query_rules = any(isinstance(entry, QueryRule) for entry in entries)
    return ("#@format 2\n" * has_query_rules + format_rules(entries)).encode()
