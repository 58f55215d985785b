"""The Solr synonym format, with weights, points of view, blocks and query rules.

    sofa, couch|0.8                       equivalent terms
    footwear => sandal|0.4, boot          one-way rule
    #@pov fishing, angling: bass => perch
    #@fields en, title: gift => present
    #@block raise, lower
    #@ban cheap                           never add this term
    #@ban-values brand                    never add a value of this keyword field
    #@replace notebook => laptop          search for the right side instead
    #@delete cheap                        remove this term from queries
    #@raise tv => oled|2                  multiply the score of documents that have the term
    #@lower electric razor => scooter     divide it

Solr and the engine read the `#@` directives as comments, so one file works in all three.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from expander.errors import ExpanderError

MAX_TERM_LENGTH = 200
MAX_FACTOR = 1000
BOOST_KINDS = ("raise", "lower")
QUERY_RULE_KINDS = ("replace", "delete", *BOOST_KINDS)

_LINE_ENDING = re.compile(r"\r\n?|\n")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1b\x7f\ud800-\udfff]")
DIRECTIVES = ("pov", "fields", "block", "ban-values", "ban", *QUERY_RULE_KINDS)
_DIRECTIVE = re.compile(rf"#@({'|'.join(DIRECTIVES)})(?![\w-])")
# "c#" and "#2 pencil" are terms; a "#" between spaces starts an inline comment.
INLINE_COMMENT = re.compile(r"\s#\s+\w.*")
# Separators that are often written by mistake instead of a comma (group "list") or instead of "=>".
NONSTANDARD_SEPARATOR = re.compile(
    r"""(?<=[\w"'.)+#])(?!\s*=>\s*[^\s>]) *+"""
    r"(?:(?P<list><[-=]+>|==(?![=>])|[;\t，、；↔⇔]+)|[-–—=]+ ?>+|[→⇒=]|:(?= )|(?<= )>(?= ))"
    r"""\s*+(?=[\w".#])"""
)
# A weight that is attached by mistake with another separator than "|": "toilet, 0.4", "toilet^0.4".
NONSTANDARD_WEIGHT = re.compile(r"(?<=[^\W\d]) *[,^:(] *(0?\.[0-9]+)\)?(?= *(?:,|$))")
_ESCAPED = re.compile(r"\\(.)")
_NEEDS_ESCAPE = re.compile(r'[\\,|#←]|=(?=>)|<(?=[-=])|^["/@\[{%]|(?<=^block) ', re.IGNORECASE)
_PLAIN_LIST = re.compile(r"[\w'.-]+(?:,? [\w'.-]+)*")
_WEIGHT = re.compile(r"[0-9]*\.?[0-9]+(e-[0-9]+)?")
_USAGE_BY_DIRECTIVE = {
    "block": "write a block as '#@block WORD' or '#@block WORD, OTHER'",
    "ban": "write a ban as '#@ban TERM'",
    "ban-values": "write a ban of a field's values as '#@ban-values FIELD'",
    "pov": "write a point of view as '#@pov WORD, WORD: RULE'",
    "fields": "limit a rule to fields as '#@fields FIELD, FIELD: RULE'",
    "replace": "write a replacement as '#@replace TERM, TERM => NEW TERM'",
    "delete": "write a deletion as '#@delete TERM, TERM'",
    "raise": "write a boost as '#@raise QUERY => TERM|FACTOR'",
    "lower": "write a penalty as '#@lower QUERY => TERM|FACTOR'",
}


class RuleError(ExpanderError):
    """A rule has invalid syntax."""


class SkippedRule(NamedTuple):
    """An imported rule that has no equivalent in this format."""

    reason: str
    # The rule's location and content.
    text: str


class Term(NamedTuple):
    text: str
    weight: float | None = None


class Synonyms(NamedTuple):
    """A synonym rule. If `sources` is empty, all `terms` are equivalent."""

    sources: tuple[str, ...]
    terms: tuple[Term, ...]
    pov: tuple[str, ...] = ()
    comments: tuple[str, ...] = ()
    # If not empty, the rule applies only to fields with these names or glob patterns.
    fields: tuple[str, ...] = ()

    @property
    def words(self) -> tuple[str, ...]:
        return (*self.sources, *(term.text for term in self.terms))

    @property
    def pairs(self) -> Iterator[tuple[str, str]]:
        """Every (source, term) pair that the rule defines."""
        return (
            (source, term)
            for source in self.sources or self.words
            for term, _ in self.terms
            if term != source
        )

    @property
    def identity(self) -> tuple[object, ...]:
        """A key that is equal for rules that differ only in weights, order or case."""
        return tuple(
            map(_to_lowercase_set, (self.sources, (term.text for term in self.terms), self.pov, self.fields))
        )

    @property
    def line(self) -> str:
        line = _join_terms(self.terms)
        return _add_scope(self, f"{_join_escaped(self.sources)} => {line}" if self.sources else line)


class Block(NamedTuple):
    """A rule that prevents expansions.

    A "block" of two words prevents expanding either to the other; of one word, expanding it at all.
    A "ban" excludes one term from every query, and "ban-values" excludes every value of one field.
    """

    words: tuple[str, ...]
    comments: tuple[str, ...] = ()
    kind: str = "block"

    @property
    def identity(self) -> tuple[object, ...]:
        return self.kind, _to_lowercase_set(self.words)

    @property
    def line(self) -> str:
        words = _join_escaped(self.words)
        # Without quotes, a phrase looks like a pair that lacks its comma.
        is_phrase = self.kind == "block" and len(self.words) == 1 and " " in words
        return f'#@block "{words}"' if is_phrase else f"#@{self.kind} {words}"


class QueryRule(NamedTuple):
    """A rule that edits a query that contains one of `sources`, or changes the scores of its hits.

    "replace" has one term and "delete" has none. For "raise" and "lower", a weight is a factor above 1.
    """

    kind: str
    sources: tuple[str, ...]
    terms: tuple[Term, ...] = ()
    pov: tuple[str, ...] = ()
    comments: tuple[str, ...] = ()
    # For "raise" and "lower": the fields to find the terms in, instead of the searched fields.
    fields: tuple[str, ...] = ()

    @property
    def words(self) -> tuple[str, ...]:
        return (*self.sources, *(term.text for term in self.terms))

    @property
    def identity(self) -> tuple[object, ...]:
        return self.kind, *Synonyms(self.sources, self.terms, self.pov, (), self.fields).identity

    @property
    def line(self) -> str:
        sides = filter(None, [_join_escaped(self.sources), _join_terms(self.terms)])
        return _add_scope(self, f"#@{self.kind} {' => '.join(sides)}")


Entry = Synonyms | Block | QueryRule


def iter_numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    # In concatenated files, any line may start with a byte order mark.
    return enumerate((line.lstrip("\ufeff").strip() for line in _LINE_ENDING.split(text)), 1)


def parse_rules(text: str, name: str = "rules") -> Iterator[Entry]:
    """Yield the entries in `text` with their preceding comments. `name` identifies the file in errors."""
    comments: list[str] = []
    for line_number, line in iter_numbered_lines(text):
        if line.startswith(("#", "//")) and not _DIRECTIVE.match(line):
            comments.append(line if line[0] == "#" else f"# {line}")
        elif line.strip(", \t"):
            try:
                entry = _parse_line(line)
            except RuleError as error:
                raise RuleError(f"{name}, line {line_number}: {error}: {line[:80]!r}") from None
            yield entry._replace(comments=tuple(comments)) if comments else entry
            comments.clear()


def format_rules(entries: Iterable[Entry]) -> str:
    return "".join(f"{line}\n" for entry in entries for line in (*entry.comments, entry.line))


def clean_term_at(text: str, location: str) -> str:
    """Like `clean_term`, with `location` at the start of an error message."""
    try:
        return clean_term(text)
    except RuleError as error:
        raise RuleError(f"{location}: {error}") from None


def clean_term(text: str) -> str:
    """Return `text` with whitespace collapsed. Raises `RuleError` if it is not a valid term."""
    term = " ".join(text.split())
    if not term:
        raise RuleError("a term is empty")
    if len(term) > MAX_TERM_LENGTH:
        raise RuleError(f"a term is longer than {MAX_TERM_LENGTH} characters")
    if _CONTROL_CHARACTER.search(term):
        raise RuleError("a term contains a control character; rules must be plain UTF-8 text")
    return term


def _parse_line(line: str) -> Entry:
    if len(line) <= MAX_TERM_LENGTH and _PLAIN_LIST.fullmatch(line):  # Fast path for most lines: 3x faster.
        return Synonyms((), tuple([Term(text) for text in line.split(", ")]))
    line = INLINE_COMMENT.sub("", line)
    directive = _DIRECTIVE.match(line)
    if not directive:
        return _parse_synonyms(line)
    arguments = line[directive.end() :]
    if (kind := directive[1]) in QUERY_RULE_KINDS:
        return _parse_query_rule(kind, arguments)
    if kind not in ("pov", "fields"):
        words = _parse_unweighted_terms(arguments)
        if not 0 < len(words) <= 1 + (kind == "block") or len(_split_unescaped(arguments, "=>")) > 1:
            raise RuleError(_USAGE_BY_DIRECTIVE[kind])
        return Block(words, kind=kind)
    name_list, *rule = _split_unescaped(arguments, ":")
    names = _parse_unweighted_terms(name_list)
    if not (rule and names) or isinstance(entry := _parse_line(":".join(rule).strip()), Block):
        raise RuleError(_USAGE_BY_DIRECTIVE[kind])
    if kind == "fields" and isinstance(entry, QueryRule) and entry.kind not in BOOST_KINDS:
        raise RuleError(f"'#@{entry.kind}' edits the query for all fields, so it cannot follow '#@fields'")
    return entry._replace(pov=names) if kind == "pov" else entry._replace(fields=names)


def _parse_query_rule(kind: str, arguments: str) -> QueryRule:
    left, *right = _split_unescaped(arguments, "=>")
    sources = _parse_unweighted_terms(left)
    terms = _parse_terms(right[0], is_boost=kind in BOOST_KINDS) if right else ()
    is_valid = sources and (not right if kind == "delete" else len(right) == 1 and terms)
    if not is_valid or (kind == "replace" and (len(terms) > 1 or terms[0].weight)):
        raise RuleError(_USAGE_BY_DIRECTIVE[kind])
    return QueryRule(kind, sources, terms)


def _parse_synonyms(line: str) -> Synonyms:
    *left, right = _split_unescaped(line, "=>")
    if len(left) > 1:
        raise RuleError("a rule has one '=>' at most")
    sources, terms = _parse_unweighted_terms(left[0]) if left else (), _parse_terms(right)
    if not terms or (left and not sources):
        raise RuleError("'=>' needs terms on both sides" if left else "the rule has no terms")
    return Synonyms(sources, terms)


def _parse_unweighted_terms(side: str) -> tuple[str, ...]:
    terms = _parse_terms(side)
    if any(term.weight for term in terms):
        raise RuleError("only a term that is added can have a weight")
    return tuple([term.text for term in terms])


def _parse_terms(side: str, *, is_boost: bool = False) -> tuple[Term, ...]:
    return tuple([_parse_term(part, is_boost) for part in _split_unescaped(side, ",") if part.strip()])


def _parse_term(part: str, is_boost: bool) -> Term:
    text, *weights = _split_unescaped(part, "|")
    text = text.strip()
    if text.startswith('"'):
        if len(text) < 2 or not text.endswith('"'):
            raise RuleError('unclosed quotation mark; remove it, or escape it as \\"')
        text = text[1:-1]
    text = clean_term(_ESCAPED.sub(r"\1", text) if "\\" in text else text)
    if not weights:
        return Term(text)
    weight = "|".join(weights).strip()
    value = float(weight) if _WEIGHT.fullmatch(weight) else 0
    if is_boost and not 1 < value <= MAX_FACTOR:
        raise RuleError(f"the factor {weight[:20]!r} must be above 1 and at most {MAX_FACTOR}, such as 2")
    if not is_boost and not 0 < value <= 1:
        raise RuleError(f"the weight {weight[:20]!r} must be a number above 0 and at most 1, such as 0.4")
    return Term(text, value)


def _split_unescaped(text: str, separator: str) -> list[str]:
    """Split `text` at each `separator` that is not escaped by a backslash. The parts keep their escapes."""
    if "\\" not in text:
        return text.split(separator)
    parts, start = [], 0
    for match in re.finditer(rf"\\.|({re.escape(separator)})", text):
        if match[1]:
            parts.append(text[start : match.start()])
            start = match.end()
    return [*parts, text[start:]]


def _escape(text: str) -> str:
    text = _NEEDS_ESCAPE.sub(r"\\\g<0>", text)
    return NONSTANDARD_SEPARATOR.sub(lambda match: re.sub(r"(?=\S)", r"\\", match[0], count=1), text)


def _join_escaped(texts: Iterable[str]) -> str:
    return ", ".join(map(_escape, texts))


def _join_terms(terms: Iterable[Term]) -> str:
    text = ", ".join(_escape(text) + (f"|{weight}" if weight else "") for text, weight in terms)
    return NONSTANDARD_WEIGHT.sub(lambda match: match[0].replace(".", "\\."), text)


def _add_scope(rule: Synonyms | QueryRule, line: str) -> str:
    for directive, names in ("pov", rule.pov), ("fields", rule.fields):
        if names:
            line = "#@{} {}: {}".format(directive, _join_escaped(names).replace(":", "\\:"), line)
    return line


def _to_lowercase_set(texts: Iterable[str]) -> frozenset[str]:
    return frozenset(map(str.lower, texts))
