"""Extracts the plain words from `query_string`, `simple_query_string` and prefix queries.

A plain word is outside quotes and negations, and has no field prefix, wildcard, boost or fuzziness.
"""

import re
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple, cast

# Longer queries that contain operators are not parsed.
MAX_SYNTAX_LENGTH = 2000

_LUCENE_OPERATORS = frozenset({"AND", "OR", "NOT", "TO"})
_LUCENE_SPECIAL_CHARACTER = re.compile(r'[+=&|<>!(){}\[\]^"~*?:\\/]|(?<!\S)-')
_SIMPLE_SPECIAL_CHARACTER = re.compile(r'[+|()"~*\\]|(?<!\S)-')
# Front ends escape the punctuation in words such as "wi-fi" and "c++". Escaped quotes are excluded, because
# the user may have intended a phrase.
_ESCAPED_PUNCTUATION = re.compile(r'\\[^\w\s"\\]')
_NON_WHITESPACE = re.compile(r"\S+")
_SIMPLE_TOKEN = re.compile(
    r"""(?P<minus>-*) (?P<token> "(?:\\.|[^"\\])*"?(?:~[^\s"|+()]*)? | [()] | (?:\\.|[^\s"|+()])+ )""",
    re.VERBOSE | re.DOTALL,
)
# luqum's parser is a stateful global object and is not thread-safe.
_PARSER_LOCK = threading.Lock()


class ParsedQuery(NamedTuple):
    # The query with everything except its plain words replaced by spaces, which preserves character offsets.
    text: str
    # The other parts that contribute to the score: phrases, prefixes and words with a field prefix.
    remainder: str = ""
    # True if the query has no operators, so the clause's options alone determine the required words.
    has_only_words: bool = True


class _Span(NamedTuple):
    start: int
    end: int
    is_plain_word: bool


def parse_lucene(query: str) -> ParsedQuery | None:
    """Parse `query_string` syntax. Return None if `query` is invalid, unsupported or too long."""
    if parsed := _parse_plain_words(query, _LUCENE_SPECIAL_CHARACTER, _LUCENE_OPERATORS):
        return parsed
    if "!" in query or len(query) > MAX_SYNTAX_LENGTH:  # luqum parses the operator "!" as part of a word.
        return None
    from luqum.exceptions import ParseError

    try:
        with _PARSER_LOCK:
            tree = _import_lucene_parser()(query)
        return _build_parsed_query(query, _iter_lucene_spans(tree))
    except ParseError, ArithmeticError, RecursionError:  # An invalid boost raises decimal.InvalidOperation.
        return None


@cache
def _import_lucene_parser() -> Callable[[str], Any]:
    """Import luqum's parse function. This is deferred to first use, because it takes 50 ms.

    PLY regenerates luqum's parser tables on import, because their signature includes docstring indentation,
    which Python strips since 3.13. By default PLY then writes `parsetab.py` and `parser.out` into luqum's
    package, and leaves the latter open. Both outputs are disabled during the import.
    """
    from ply import yacc  # type: ignore[import-untyped]

    original_yacc = yacc.yacc
    # PLY reads the grammar from its caller's stack frame. Unlike a wrapper function, `partial` adds no frame.
    yacc.yacc = partial(original_yacc, debug=False, write_tables=False)
    try:
        from luqum.parser import parse
    finally:
        yacc.yacc = original_yacc
    return cast(Callable[[str], Any], parse)


def parse_simple(query: str) -> ParsedQuery | None:
    """Parse `simple_query_string` syntax. Return None if `query` is too long."""
    if parsed := _parse_plain_words(query, _SIMPLE_SPECIAL_CHARACTER, frozenset()):
        return parsed
    return _build_parsed_query(query, _iter_simple_spans(query)) if len(query) <= MAX_SYNTAX_LENGTH else None


def parse_prefix(query: str) -> ParsedQuery:
    """Parse an autocomplete query. Its last word is a prefix, not a plain word, unless whitespace follows."""
    prefix = "" if query[-1:].isspace() else "".join(query.rsplit(None, 1)[-1:])
    return ParsedQuery(query.removesuffix(prefix), prefix, has_only_words=False)


def _parse_plain_words(
    query: str, special_character: re.Pattern[str], operators: frozenset[str]
) -> ParsedQuery | None:
    """Parse a query of plain words, optionally in parentheses. Return None if it has any other syntax."""
    text = f" {query[1:-1]} " if query.startswith("(") and query.endswith(")") else query
    if special_character.search(_ESCAPED_PUNCTUATION.sub("_", text)) or operators.intersection(text.split()):
        return None
    if "\\" in text:  # Pad each unescaped word to its original length, to preserve character offsets.
        text = _NON_WHITESPACE.sub(lambda word: word[0].replace("\\", "").ljust(len(word[0])), text)
    return ParsedQuery(text)


def _iter_lucene_spans(node: Any) -> Iterator[_Span]:
    """Yield the spans of the operands in a luqum tree that are not negated."""
    match type(node).__name__:
        case "Not" | "Prohibit":
            return
        case "UnknownOperation" | "AndOperation" | "OrOperation" | "Group" | "Plus":
            for child in node.children:
                yield from _iter_lucene_spans(child)
        case "Word" if node.value in ("&&", "||"):
            return
        case node_type:
            is_plain_word = node_type == "Word" and not _LUCENE_SPECIAL_CHARACTER.search(node.value)
            yield _Span(node.pos, node.pos + node.size, is_plain_word)


def _iter_simple_spans(query: str) -> Iterator[_Span]:
    """Yield the spans of the operands in a `simple_query_string` that are not negated."""
    negation_stack: list[bool] = []  # One entry per open parenthesis.
    for match in _SIMPLE_TOKEN.finditer(query):
        token = match["token"]
        if token == "(":
            negation_stack.append(bool(match["minus"]))
        elif token == ")":
            del negation_stack[-1:]
        elif not (match["minus"] or any(negation_stack) or token == "-"):
            yield _Span(*match.span(), is_plain_word=not _SIMPLE_SPECIAL_CHARACTER.search(token))


def _build_parsed_query(query: str, spans: Iterable[_Span]) -> ParsedQuery:
    text, remainder_parts = "", []
    for start, end, is_plain_word in spans:
        if is_plain_word:
            text = text.ljust(start) + query[start:end]
        else:
            remainder_parts.append(query[start:end].strip())
    return ParsedQuery(text, " ".join(remainder_parts), has_only_words=False)
