"""Checks rules that parse, but that have no effect, a partial effect, or a likely syntax mistake."""

import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import NamedTuple

from expander.analysis.analyzer import Analyzer
from expander.model.schema import Model
from expander.rules.blocks import Blocks
from expander.rules.format import (
    BOOST_KINDS,
    DIRECTIVES,
    INLINE_COMMENT,
    NONSTANDARD_SEPARATOR,
    NONSTANDARD_WEIGHT,
    QUERY_RULE_KINDS,
    Block,
    Entry,
    QueryRule,
    RuleError,
    Synonyms,
    parse_rules,
)
from expander.rules.matching import matches_field

_DIRECTIVE_LIKE = re.compile(r"(#\s*@|@#?|#)([\w-]+):?\s+(.*)")
_SCOPE_DIRECTIVES = re.compile(r"(?:#@(?:pov|fields)\b(?:\\.|[^:\\])*:)*")
_RULE_DIRECTIVE = re.compile(rf"\s*#@(block|{'|'.join(QUERY_RULE_KINDS)})\s+")
_UNMARKED_BLOCK = re.compile(r"block ([^,=\\]+),([^,=]+)", re.IGNORECASE)
_REVERSED_ARROW = re.compile(r"""(?<=[\w"'.)+#]) *(?:<[-=]+|←) *(?=[\w".#])""")
_ESCAPED = re.compile(r"\\.")
# After "#block" or "#ban", a longer phrase indicates a prose comment, not a mistyped directive.
_MAX_BLOCKED_PHRASE_WORDS = 2


class IneffectiveRule(NamedTuple):
    entry: Entry
    # A predicate that completes the sentence "The rule ...".
    reason: str


def find_ineffective_rules(
    entries: Iterable[Entry], blocks: Blocks, model: Model | None
) -> Iterator[IneffectiveRule]:
    """Yield the entries with no effect or a partial one. Field checks are skipped if `model` is None."""
    for entry in entries:
        if isinstance(entry, Synonyms):
            reason = _check_synonyms(entry, blocks, model)
        elif isinstance(entry, QueryRule):
            reason = _check_query_rule(entry, model) if model else None
        else:
            reason = check_ban_field(entry, model) if model else None
        if reason:
            yield IneffectiveRule(entry, reason)


def check_ban_field(block: Block, model: Model) -> str | None:
    """Return a reason if `block` is a `#@ban-values` of a field whose values the model lacks, else None."""
    keyword_values = model.usage.keyword_values
    if block.kind != "ban-values" or block.words[0] in keyword_values:
        return None
    choices = (
        f"It has those of {', '.join(sorted(keyword_values))}"
        if keyword_values
        else "It has those of no field"
    )
    return f"does nothing: the model has no values of a keyword field {block.words[0]!r}. {choices}"


def _check_query_rule(rule: QueryRule, model: Model) -> str | None:
    if rule.fields and not any(matches_field(rule.fields, name) for name in model.mapping.fields):
        return f"does nothing: the index has no field {', '.join(rule.fields)}"
    for term, _ in rule.terms:
        if all(analyzer.drops_all_tokens(term) for analyzer in model.analyzers.values()) and not rule.fields:
            effect = "does nothing for" if rule.kind in BOOST_KINDS else "finds nothing with"
            return f"{effect} {term!r}: the analyzer drops it, as a stop word or as punctuation"
    return None


def _check_synonyms(rule: Synonyms, blocks: Blocks, model: Model | None) -> str | None:
    """Return the reason why `rule` is ineffective, or None."""
    if len(rule.words) == 1:
        return "does nothing: it names one term only"
    analyzers = _get_rule_analyzers(rule, model) if model else {Analyzer(keeps_symbols=True)}
    if not analyzers:
        return f"does nothing: the index has no text field {', '.join(rule.fields)}"
    if all(
        len(set(map(analyzer.analyze, rule.words))) == 1 for analyzer in analyzers
    ) and not _has_distinct_corpus_terms(rule, model):
        return "does nothing: the analyzer already takes its terms for the same"
    for term, _ in rule.terms:
        if not any(analyzer.keeps_boundary_tokens(term) for analyzer in analyzers):
            dropped_part = (
                "it"
                if all(analyzer.drops_all_tokens(term) for analyzer in analyzers)
                else "its first or last word"
            )
            return f"never adds {term!r}: the analyzer drops {dropped_part}, as a stop word or as punctuation"
    for source in rule.sources:
        if not any(analyzer.tokenize(source) for analyzer in analyzers):
            return f"never fires for {source!r}: the analyzer drops it as punctuation"
    pairs = rule.pairs if blocks else ()
    block = next(filter(None, (blocks.find_pair_block(*pair, is_trusted=True) for pair in pairs)), None)
    return f"meets {block.line!r}, which wins" if block else None


def _has_distinct_corpus_terms(rule: Synonyms, model: Model | None) -> bool:
    return (
        model is not None
        and len({model.get_key(word) for word in rule.words if model.lexicon.lookup_text(word)}) > 1
    )


def _get_rule_analyzers(rule: Synonyms, model: Model) -> set[Analyzer]:
    if not rule.fields:
        return set(model.analyzers.values())
    return {
        model.analyzers[field.search_analyzer]
        for name, field in model.mapping.fields.items()
        if field.is_text and matches_field(rule.fields, name)
    }


def suggest_fix(line: str) -> str | None:
    """Return a message with the corrected `line` if it has a likely mistake, else None.

    Only new input is checked, never stored rules.
    """
    line = line.lstrip("\ufeff").strip()
    if directive := _correct_directive(line):
        alternative = "start a comment with '# '" if line[0] == "#" else "escape the term's @ as \\@"
        return f"did you mean {directive!r}? If not, {alternative}"
    scope = match[0] if (match := _SCOPE_DIRECTIVES.match(line)) else ""
    rule = INLINE_COMMENT.sub("", line[len(scope) :])
    if marker := _RULE_DIRECTIVE.match(rule):
        return _suggest_directive_fix(scope + marker[0], marker[1], rule[marker.end() :])
    if rule.lstrip().startswith(("#", "//")):
        return None
    # "block heel, chunky heel" is a list of synonyms.
    if (match := _UNMARKED_BLOCK.fullmatch(rule)) and set(match[1].split()).isdisjoint(match[2].split()):
        return f"did you mean {'#@block' + rule[5:]!r}? If not, put the first term in double quotes"
    if len(sides := _REVERSED_ARROW.split(rule)) == 2:
        return f"did you mean {f'{scope} {sides[1].strip()} => {sides[0].strip()}'.strip()!r}?"
    # In "half, 0.5", the number is the second term.
    if NONSTANDARD_WEIGHT.search(rule) and not re.fullmatch(r"[^,=]+, *[0-9.]+", rule):
        left, arrow, right = rule.rpartition("=>")
        if (terms := NONSTANDARD_WEIGHT.sub(r"|\1", right)) != right:
            return f"did you mean {scope + left + arrow + terms!r}? If the number is a term, quote it"
    corrected_rule = NONSTANDARD_SEPARATOR.sub(_correct_separator, rule)
    if corrected_rule != rule:
        return (
            f"did you mean {scope + corrected_rule!r}? Use commas between terms, '=>' in a one-way rule, "
            "and a backslash to escape a character"
        )
    if " " in rule.strip() and not re.search(r",|=>", _ESCAPED.sub("", rule)):
        term_list = ", ".join(word for word in rule.split() if any(map(str.isalnum, word)))
        return (
            f"did you mean {f'{scope} {term_list}'.strip()!r}? A rule needs two terms, with a comma between"
        )
    return None


def _suggest_directive_fix(prefix: str, kind: str, arguments: str) -> str | None:
    """Check the `arguments` of a block or query rule. `prefix` is the part of the line before them."""
    if kind == "block":
        corrected = re.sub(r" *(?<!\\)=> *", ", ", _REVERSED_ARROW.sub(", ", arguments))
        corrected = NONSTANDARD_SEPARATOR.sub(", ", corrected)
    else:
        corrected = NONSTANDARD_SEPARATOR.sub(_correct_separator, arguments)
    if corrected != arguments:
        return f"did you mean {prefix + corrected!r}?"
    first_word, _, other_words = arguments.partition(" ")
    if kind == "block" and other_words and arguments[0] != '"' and "," not in _ESCAPED.sub("", arguments):
        pair, phrase = f"{prefix}{first_word}, {other_words}", f'{prefix}"{arguments}"'
        return f"did you mean {pair!r}? To block one phrase, write {phrase!r}"
    return None


def _correct_separator(match: re.Match[str]) -> str:
    return ", " if match["list"] else " => "


def _correct_directive(line: str) -> str | None:
    if not (match := _DIRECTIVE_LIKE.fullmatch(line)):
        return None
    marker, name, arguments = match.groups()
    names = get_close_matches(name.lower(), DIRECTIVES, 1, cutoff=0.7 if len(marker) > 1 else 1)
    if not names or (marker == "#@" and name in DIRECTIVES):
        return None
    corrected_line = f"#@{names[0]} {arguments}"
    if marker != "#":
        return corrected_line
    try:
        (entry,) = parse_rules(corrected_line)
    except RuleError:
        return None
    if isinstance(entry, QueryRule) and not entry.terms:
        return None  # "#delete later" is a comment.
    is_short = all(len(word.split()) <= _MAX_BLOCKED_PHRASE_WORDS for word in entry.words)
    return corrected_line if not isinstance(entry, Block) or is_short else None
