"""Imports the rules of Querqy's common rules rewriter and replace rewriter."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from expander.rules.format import (
    MAX_FACTOR,
    Entry,
    QueryRule,
    RuleError,
    SkippedRule,
    Synonyms,
    Term,
    clean_term_at,
    iter_numbered_lines,
)

COMMENT = re.compile(r"(?<!\\)#.*")
_INSTRUCTION = re.compile(r"(SYNONYM|UP|DOWN|FILTER|DELETE|DECORATE)\s*(?:\((.*?)\))?\s*(?::(.*))?", re.I)
_PROPERTIES = re.compile(r"^[ \t]*@\{.*?(?:\}@|\Z)", re.DOTALL | re.MULTILINE)
_DISABLED = re.compile(r"""(?:^\s*@|[{,\s])["']?enabled["']?\s*:\s*false""")
_SYNTAX = re.compile(r'(?<!\\)["*]|\$1|\b(?:AND|OR|NOT)\b|[\w}]:\S|(?<!\S)[-+]\w')
# A raw query for one value of one field: `* brand:acme` or `* brand:"acme tools"`.
_FIELD_QUERY = re.compile(r'\*\s*([\w.]+):(?:(\w[\w.-]*)|"([^"\\]+)")')
_UNSUPPORTED_SYNTAX = "rules with wildcards, anchors, fields, operators or raw queries"


class _Instruction(NamedTuple):
    type: str
    weight: float | None
    argument: str
    # For error messages.
    location: str
    # For `SkippedRule.text`.
    text: str


def import_common_rules(text: str, name: str) -> Iterator[Entry | SkippedRule]:
    for source, lines in _split_rules(text, name):
        instructions = [_parse_instruction(source, *line, name) for line in lines if line[1][0] != "@"]
        if any(_DISABLED.search(line) for _, line in lines if line[0] == "@"):
            yield from (SkippedRule("disabled rules", instruction.text) for instruction in instructions)
        elif _SYNTAX.search(source):
            yield from (SkippedRule(_UNSUPPORTED_SYNTAX, instruction.text) for instruction in instructions)
        elif instructions:
            yield from _convert_rule(_unescape_term(source, instructions[0].location), instructions)


def _convert_rule(source: str, instructions: list[_Instruction]) -> Iterator[Entry | SkippedRule]:
    synonyms: list[tuple[Term, str]] = []
    words = remaining_words = source.split()
    for instruction_type, weight, argument, location, text in instructions:
        field_query = _FIELD_QUERY.fullmatch(argument) if instruction_type in ("UP", "DOWN") else None
        if instruction_type in ("FILTER", "DECORATE"):
            yield SkippedRule(f"{instruction_type} instructions", text)
        elif weight == 0:
            yield SkippedRule("instructions with a weight of 0", text)
        elif _SYNTAX.search(argument) and not field_query:
            yield SkippedRule(_UNSUPPORTED_SYNTAX, text)
        elif instruction_type == "DELETE":
            deleted_words = (_unescape_term(argument, location) if argument else source).lower().split()
            if not set(deleted_words) <= set(source.lower().split()):
                raise RuleError(f"{location}: DELETE names a word that is not in the input {source!r}")
            remaining_words = [word for word in remaining_words if word.lower() not in deleted_words]
        elif instruction_type == "SYNONYM":
            # Unlike in Querqy, a synonym never outweighs its source.
            synonyms.append((Term(_unescape_term(argument, location), weight and min(weight, 1.0)), text))
        else:
            term = _unescape_term(field_query[2] or field_query[3] if field_query else argument, location)
            # Querqy adds its weight to the score. Factors keep the order: 10 is 4.16, and 100 is 11.
            factor = min(max(round(1 + math.sqrt(weight or 1), 2), 1.01), MAX_FACTOR)
            kind, fields = (
                "raise" if instruction_type == "UP" else "lower",
                (field_query[1],) if field_query else (),
            )
            yield QueryRule(kind, (source,), (Term(term, factor),), fields=fields)
    if remaining_words == words:
        if synonyms:
            yield Synonyms((source,), tuple(term for term, _ in synonyms))
        return
    # Deleting the whole input and adding a synonym is Querqy's idiom for a replacement.
    replacement = " ".join(remaining_words) or (synonyms.pop(0)[0].text if synonyms else "")
    yield _create_edit((source,), replacement)
    yield from (SkippedRule("further synonyms of a deleted input", text) for _, text in synonyms)


def import_replace_rules(text: str, name: str, delimiter: str | None = None) -> Iterator[Entry | SkippedRule]:
    """Import `INPUT<delimiter>INPUT => OUTPUT` lines. The default delimiter is a tab or a semicolon."""
    for line_number, line in iter_numbered_lines(text):
        if not line or line[0] == "#":
            continue
        location, (inputs, arrow, output) = f"{name}, line {line_number}", line.partition("=>")
        sources = list(
            filter(str.strip, inputs.split(delimiter) if delimiter else re.split(r"[\t;]", inputs))
        )
        if not (arrow and sources) or "=>" in output:
            raise RuleError(f"{location}: expected 'INPUT => OUTPUT': {line[:80]!r}")
        if "*" in inputs:
            yield SkippedRule(_UNSUPPORTED_SYNTAX, f"line {line_number}: {line}")
        else:
            replacement = output.strip() and clean_term_at(output, location)
            yield _create_edit(tuple(clean_term_at(source, location) for source in sources), replacement)


def _create_edit(sources: tuple[str, ...], replacement: str) -> QueryRule:
    return (
        QueryRule("replace", sources, (Term(replacement),)) if replacement else QueryRule("delete", sources)
    )


def _split_rules(text: str, name: str) -> list[tuple[str, list[tuple[int, str]]]]:
    """Return (input, lines) per rule. Each line is a (line number, instruction or property) pair."""
    text = _PROPERTIES.sub(lambda match: " ".join(match[0].split()) + "\n" * match[0].count("\n"), text)
    rules: list[tuple[str, list[tuple[int, str]]]] = []
    for line_number, raw_line in iter_numbered_lines(text):
        line = raw_line if raw_line.startswith("@") else COMMENT.sub("", raw_line).strip()
        if line.endswith("=>"):
            rules.append((line.removesuffix("=>").strip(), []))
        elif line and not rules:
            raise RuleError(
                f"{name}, line {line_number}: a Querqy rule starts with 'INPUT =>': {line[:80]!r}"
            )
        elif line:
            rules[-1][1].append((line_number, line))
    return rules


def _parse_instruction(source: str, line_number: int, line: str, name: str) -> _Instruction:
    location = f"{name}, line {line_number}"
    if not (match := _INSTRUCTION.fullmatch(line)):
        raise RuleError(f"{location}: expected 'SYNONYM: TERM' or similar: {line[:80]!r}")
    instruction_type = match[1].upper()
    weight = match[2] if instruction_type in ("SYNONYM", "UP", "DOWN") else None
    if weight is not None and not re.fullmatch(r"\s*\d*\.?\d+\s*", weight):
        raise RuleError(f"{location}: the weight {weight[:20]!r} is not a number, such as 0.4")
    return _Instruction(
        instruction_type,
        None if weight is None else float(weight),
        (match[3] or "").strip(),
        location,
        f"line {line_number}: {source} => {line}",
    )


def _unescape_term(text: str, location: str) -> str:
    return clean_term_at(text.replace("\\", ""), location)
