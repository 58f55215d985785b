"""Rule edits requested by the console page, and measurement of their effects on searches."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from rapidfuzz.distance import OSA

from expander.console.search import ConsoleQuery, get_total_hits, rewrite_query, send_rewrite
from expander.console.terms import find_rejection
from expander.console.workspace import ModelHandle, Workspace
from expander.engine.client import EngineError
from expander.expand.planner import Planner
from expander.rewrite.dsl import Json
from expander.rules.editing import RuleChange, RuleEditor, create_block
from expander.rules.format import Block, Entry, QueryRule, RuleError, Synonyms, Term, clean_term, parse_rules
from expander.rules.query_rules import list_rule_entries
from expander.rules.validation import find_ineffective_rules, suggest_fix
from expander.search.result import Rewrite

MAX_MEASURED_QUERIES = 3
MAX_TYPO_DISTANCE = 2


class EditRequest(NamedTuple):
    source: str
    term: str
    both_ways: bool
    line: str
    revision: str


# The change and the requested entries. An entry that already existed is requested but not part of the change.
type EditResult = tuple[RuleChange, list[Entry]]


def correct_source(planner: Planner, query: ConsoleQuery, source: str, term: str) -> str:
    """Return the spelling correction of `source` in `query`, unless `term` is itself a correction of it.

    A rule for the typo would replace its correction, and would not apply to other spellings of the word.
    """
    for expansion in planner.plan(query.text, query.pov).expansions:
        if expansion.origin == "spelling" and expansion.source == source:
            is_correction = OSA.distance(term.lower(), source.lower()) <= MAX_TYPO_DISTANCE
            return source if is_correction or expansion.term.lower() == term.lower() else expansion.term
    return source


def _add_entries(editor: RuleEditor, *entries: Entry) -> EditResult:
    return editor.add(entries), list(entries)


def _accept_pair(editor: RuleEditor, edit: EditRequest) -> EditResult:
    source, term = clean_term(edit.source), clean_term(edit.term)
    if edit.both_ways:
        return _add_entries(editor, Synonyms((), (Term(source), Term(term))))
    return editor.accept(source, term), [Synonyms((source,), (Term(term),))]


def _add_line(editor: RuleEditor, edit: EditRequest) -> EditResult:
    if suggestion := suggest_fix(edit.line):
        raise RuleError(suggestion)
    return _add_entries(editor, *_parse_line(edit.line))


def _undo_change(editor: RuleEditor, edit: EditRequest) -> EditResult:
    change = editor.undo(expected=edit.revision)
    return change, [*change.added, *change.updated]


def _parse_line(line: str) -> list[Entry]:
    try:
        entries = list(parse_rules(line, "rule"))
    except RuleError as error:  # the page shows the message next to the input, so omit the location
        raise RuleError(str(error).removeprefix("rule, line 1: ")) from None
    if not entries:
        raise RuleError("this is a comment or a blank, not a rule. A rule looks like 'sofa, couch'")
    return entries


EDIT_HANDLERS: dict[str, Callable[[RuleEditor, EditRequest], EditResult]] = {
    "accept": _accept_pair,
    "block": lambda editor, edit: _add_entries(editor, create_block(edit.source, edit.term or None)),
    "ban": lambda editor, edit: _add_entries(editor, Block((clean_term(edit.term),), kind="ban")),
    "add": _add_line,
    "remove": lambda editor, edit: (editor.remove(_parse_line(edit.line)), []),
    "undo": _undo_change,
}


def measure_effects(
    workspace: Workspace,
    old_handle: ModelHandle,
    new_handle: ModelHandle,
    requested_entries: Sequence[Entry],
    removed_entries: Sequence[Entry],
    page_query: ConsoleQuery,
) -> Json:
    """Expand queries with the rules before and after an edit, and return the differences and any warnings.

    The query is `page_query` if it has text. Otherwise the queries are derived from the edited entries.
    """
    if page_query.text:
        queries = [page_query]
    else:
        queries = list(dict.fromkeys(_derive_queries([*requested_entries, *removed_entries], page_query)))
    comparisons = [
        (
            query,
            rewrite_query(workspace, old_handle, query)[1],
            rewrite_query(workspace, new_handle, query)[1],
        )
        for query in queries[:MAX_MEASURED_QUERIES]
    ]
    effects = [
        _diff_rewrites(*comparison, requested_entries, removed_entries, is_page_query=bool(page_query.text))
        for comparison in comparisons
    ]
    with suppress(EngineError):  # the edit is already saved, so report it even without hit counts
        for effect, (_, *rewrites) in zip(effects, comparisons, strict=True):
            if any(effect[key] for key in ("gained", "promoted", "lost", "demoted", "applied", "unapplied")):
                effect["matches"] = [
                    get_total_hits(send_rewrite(workspace.engine, new_handle.index, rewrite, size=0))
                    for rewrite in rewrites
                ]
    if any(missing["block"] for effect in effects for missing in effect["missing"]):
        return {"effects": effects, "warnings": []}  # the block already explains why the rule has no effect
    ineffective = find_ineffective_rules(
        requested_entries, new_handle.planner.blocks, new_handle.planner.model
    )
    return {"effects": effects, "warnings": [f"The rule {reason}." for _, reason in ineffective]}


def _derive_queries(entries: Sequence[Entry], defaults: ConsoleQuery) -> Iterator[ConsoleQuery]:
    """Yield a query for each source word in `entries`, with the options of `defaults`."""
    for entry in entries:
        if isinstance(entry, Synonyms | QueryRule):
            for source in entry.sources or entry.words:
                yield ConsoleQuery(source, entry.pov[:1] or defaults.pov, defaults.all_words, defaults.relax)
        elif entry.kind == "block":
            for word in entry.words:
                yield ConsoleQuery(word, defaults.pov, defaults.all_words, defaults.relax)


def _diff_rewrites(
    query: ConsoleQuery,
    old_rewrite: Rewrite,
    new_rewrite: Rewrite,
    requested_entries: Sequence[Entry],
    removed_entries: Sequence[Entry],
    *,
    is_page_query: bool,
) -> Json:
    old_origins, new_origins = (
        {expansion.term: expansion.origin for expansion in rewrite.expansions}
        for rewrite in (old_rewrite, new_rewrite)
    )
    retained_terms = [term for term in new_origins if term in old_origins]
    blocked_words = _collect_blocked_words(requested_entries)
    edited_words = blocked_words | _collect_blocked_words(removed_entries)
    requested_terms = dict.fromkeys(
        term
        for entry in requested_entries
        if isinstance(entry, Synonyms)
        for source, term in entry.pairs
        if is_page_query or source == query.text
    )
    added_terms = {term.lower() for term in new_origins}
    # Any edit can change the topic words, so report only those that the edit blocks or unblocks.
    old_terms, new_terms = (
        dict.fromkeys([*origins, *(word for word in rewrite.topic if word.lower() in edited_words)])
        for origins, rewrite in ((old_origins, old_rewrite), (new_origins, new_rewrite))
    )
    old_rules, new_rules = map(_list_applied_rules, (old_rewrite, new_rewrite))
    return {
        "text": query.text,
        "applied": [rule for rule in new_rules if rule not in old_rules],
        "unapplied": [rule for rule in old_rules if rule not in new_rules],
        "gained": [term for term in new_terms if term not in old_terms],
        "lost": [term for term in old_terms if term not in new_terms],
        "promoted": [term for term in retained_terms if new_origins[term] == "rule" != old_origins[term]],
        "demoted": [term for term in retained_terms if old_origins[term] == "rule" != new_origins[term]],
        "remaining": [term for term in new_terms if term.lower() in blocked_words],
        "missing": [
            _describe_missing_term(new_rewrite, term)
            for term in requested_terms
            if term.lower() not in added_terms
        ],
    }


def _list_applied_rules(rewrite: Rewrite) -> list[Json]:
    rules = rewrite.plan.applied_rules
    return list_rule_entries(rules.edits, rules.boosts) if rules else []


def _collect_blocked_words(entries: Sequence[Entry]) -> set[str]:
    return {word.lower() for entry in entries if isinstance(entry, Block) for word in entry.words}


def _describe_missing_term(rewrite: Rewrite, term: str) -> Json:
    rejection = find_rejection(rewrite, term)
    return {
        "term": term,
        "reason": rejection and rejection.reason,
        "block": rejection and rejection.block_line,
    }
