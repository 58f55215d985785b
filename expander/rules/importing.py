"""Imports rules from Solr synonym files, Elasticsearch synonym sets, Querqy, Algolia and WordNet."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from expander import codec
from expander.rules.algolia import import_algolia_synonym, is_algolia_synonym
from expander.rules.format import (
    Entry,
    RuleError,
    SkippedRule,
    Synonyms,
    Term,
    clean_term_at,
    iter_numbered_lines,
    parse_rules,
)
from expander.rules.querqy import COMMENT, import_common_rules, import_replace_rules
from expander.rules.validation import suggest_fix

MAX_FILE_BYTES = 50_000_000
MAX_REPORTED_ERRORS = 5

_JSON = re.compile(r'\s*(\{\s*"|\[\s*[{"\]])')
_SYNSET_WORD = re.compile(r"s\((\d+),\s*\d+,\s*'((?:[^']|'')*)',.*\)\.?")
_REPLACE_HINT = "If these are rules of Querqy's replace rewriter, pass --format querqy-replace"


class ImportResult(NamedTuple):
    entries: list[Entry]
    skipped: list[SkippedRule]


def import_rules(text: str, name: str, file_format: str | None = None) -> ImportResult:
    """Parse `text`, and detect its format if `file_format` is None. `name` identifies the file in errors.

    Raises `RuleError` for invalid lines, and for likely mistakes, with a suggested fix.
    """
    if _JSON.match(text):
        return _collect_result(_import_json(text, name))
    lines = [
        (line_number, line) for line_number, line in iter_numbered_lines(text) if line and line[0] not in "#%"
    ]
    if lines and _SYNSET_WORD.fullmatch(lines[0][1]):
        return _collect_result(_import_wordnet(lines, name))
    if lines and re.match(r'"?objectID"?[,;\t]', lines[0][1]):
        raise RuleError(f"{name} is a table of Algolia objects: export the synonyms as JSON instead")
    # Replace rules look like one-way Solr rules, unless a tab separates two inputs.
    can_be_replace_rules = bool(lines) and all("=>" in line and "," not in line for _, line in lines)
    if file_format == "querqy-replace" or (
        can_be_replace_rules and any(re.search(r"\t.*\w.*=>", line) for _, line in lines)
    ):
        return _collect_result(import_replace_rules(text, name))
    try:
        # A Querqy input line ends with "=>", which a Solr rule never does.
        if (
            not can_be_replace_rules
            and len(lines) > 1
            and COMMENT.sub("", lines[0][1]).rstrip().endswith("=>")
        ):
            return _collect_result(import_common_rules(text, name))
        _reject_likely_errors(
            (f"{name}, line {line_number}", line) for line_number, line in iter_numbered_lines(text)
        )
        return ImportResult(list(parse_rules(text, name)), [])
    except RuleError as error:
        if can_be_replace_rules and any(re.search(r";.*=>|=>$", line) for _, line in lines):
            raise RuleError(f"{error}\n{_REPLACE_HINT}") from None
        raise


def _collect_result(items: Iterable[Entry | SkippedRule]) -> ImportResult:
    result = ImportResult([], [])
    for item in items:
        if isinstance(item, SkippedRule):
            result.skipped.append(item)
        else:
            result.entries.append(item)
    return result


def _reject_likely_errors(lines: Iterable[tuple[str, str]]) -> None:
    messages = (
        f"{location}: {line[:80]!r}: {fix[:400]}" for location, line in lines if (fix := suggest_fix(line))
    )
    if errors := list(islice(messages, MAX_REPORTED_ERRORS)):
        raise RuleError("\n".join(errors))


def _parse_json(text: str, name: str) -> Any:
    """Parse one JSON value, or JSON Lines as a list."""
    try:
        return codec.parse_text(text)
    except json.JSONDecodeError as error:
        with suppress(json.JSONDecodeError):
            return [codec.parse_text(line) for _, line in iter_numbered_lines(text) if line]
        raise RuleError(f"{name}, line {error.lineno}: invalid JSON ({error.msg})") from None


def _import_json(text: str, name: str) -> Iterator[Entry | SkippedRule]:
    """Import a synonym set or synonym filter of the engine, a Querqy rewriter, or Algolia's synonyms."""
    match content := _parse_json(text, name):
        case {"config": {"rules": str(querqy_rules)} as config}:
            if "Replace" in str(content.get("class")):
                yield from import_replace_rules(querqy_rules, name, str(config.get("inputDelimiter") or "\t"))
            else:
                yield from import_common_rules(querqy_rules, name)
            return
        case {"objectID": _}:
            rules = [content]
        case {"synonyms_set": list(rules)} | {"synonyms": list(rules)} | {"hits": list(rules)} | list(rules):
            pass
        case {"synonyms_set": dict(rule)} | ({"synonyms": str()} as rule):
            rules = [rule]
        case _:
            raise RuleError(f'{name}: expected {{"synonyms_set": [{{"synonyms": "sofa, couch"}}, ...]}}')
    if rules and _SYNSET_WORD.fullmatch(str(rules[0]).strip()):
        yield from _import_wordnet(enumerate((str(rule).strip() for rule in rules), 1), name)
        return
    for rule_number, item in enumerate(rules, 1):
        location = f"{name}, rule {rule_number}"
        if is_algolia_synonym(item):
            yield import_algolia_synonym(item, location)
            continue
        line = item.get("synonyms") if isinstance(item, dict) else item
        if not isinstance(line, str):
            raise RuleError(f'{location}: expected {{"synonyms": "sofa, couch"}}')
        _reject_likely_errors([(location, line)])
        yield from parse_rules(line, location)
    count = content.get("count", content.get("nbHits")) if isinstance(content, dict) else None
    if isinstance(count, int) and count > len(rules):
        request = f"the set with ?size={count}" if "count" in content else "the other pages"
        yield SkippedRule(
            "the rest of a synonym set", f"the file has {len(rules):,} of {count:,} rules: fetch {request}"
        )


def _import_wordnet(lines: Iterable[tuple[int, str]], name: str) -> Iterator[Entry | SkippedRule]:
    synsets: dict[str, dict[str, int]] = {}
    for line_number, line in lines:
        if not (match := _SYNSET_WORD.fullmatch(line)):
            raise RuleError(
                f"{name}, line {line_number}: expected s(100000001,1,'word',n,1,0).: {line[:80]!r}"
            )
        # Remove an adjective's position marker, as in "galore(ip)".
        word = re.sub(r"\((a|p|ip)\)$", "", match[2]).replace("''", "'").replace("_", " ")
        synsets.setdefault(match[1], {})[clean_term_at(word, f"{name}, line {line_number}")] = line_number
    for words in synsets.values():
        (word, line_number), *other_words = words.items()
        if other_words:
            yield Synonyms((), tuple(map(Term, words)))
        else:
            yield SkippedRule("synsets of one word", f"line {line_number}: {word}")
