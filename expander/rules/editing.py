"""Edits an index's rules file. Each edit is atomic, returns a summary, and can be undone."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from expander.errors import ExpanderError
from expander.model.store import Shelf, prepare_write, write_atomically
from expander.rules.format import (
    Block,
    Entry,
    QueryRule,
    Synonyms,
    Term,
    clean_term,
    format_rules,
    parse_rules,
)
from expander.rules.storage import encode_rules, read_rules


class RuleChange(NamedTuple):
    added: list[Entry]
    # Existing rules whose weights changed.
    updated: list[Entry]
    removed: list[Entry]
    unchanged_count: int
    # A hash of the rules after this change.
    revision: str


def create_block(word: str, other: str | None = None) -> Block:
    return Block(tuple(clean_term(text) for text in (word, other) if text is not None))


class RuleEditor:
    def __init__(self, model_store: Shelf) -> None:
        self._model_store = model_store
        self._path = model_store.rules_path
        self._previous_path = model_store.previous_rules_path

    def read_entries(self) -> list[Entry]:
        return list(parse_rules(read_rules(self._path), str(self._path)))

    def add(self, entries: Sequence[Entry], *, replace: bool = False) -> RuleChange:
        """Add `entries`. `replace` first removes all synonyms, and query rules of the kinds in `entries`."""
        replaced_kinds = {entry.kind for entry in entries if isinstance(entry, QueryRule)}

        def is_kept(entry: Entry) -> bool:
            return not replace or not (isinstance(entry, Synonyms) or entry.kind in replaced_kinds)

        return self._apply_edit(lambda old_entries: [*filter(is_kept, old_entries), *entries])

    def accept(self, source: str, term: str) -> RuleChange:
        """Add the rule `source => term`, and remove any block of that pair."""
        rule = Synonyms((clean_term(source),), (Term(clean_term(term)),))
        return self._apply_edit(
            lambda old_entries: [*_exclude_entries(old_entries, [create_block(source, term)]), rule]
        )

    def remove(self, entries: Sequence[Entry]) -> RuleChange:
        def remove_entries(old_entries: list[Entry]) -> list[Entry]:
            if missing := _exclude_entries(entries, old_entries):
                raise ExpanderError(
                    f"{self._model_store.index!r} has no rule {missing[0].line!r}: see `expander rules list`"
                )
            return _exclude_entries(old_entries, entries)

        return self._apply_edit(remove_entries)

    def undo(self, expected: str | None = None) -> RuleChange:
        """Restore the rules from before the last change. A second undo reapplies that change.

        Raises `ExpanderError` if `expected` is not None and differs from the current revision.
        """

        def read_previous_entries(old_entries: list[Entry]) -> Iterable[Entry]:
            if not self._previous_path.exists():
                raise ExpanderError(f"the rules of {self._model_store.index!r} have no change to undo")
            if expected not in (None, _compute_revision(format_rules(old_entries))):
                raise ExpanderError(
                    "cannot undo: the rules have changed since that edit; remove the rule instead"
                )
            return parse_rules(read_rules(self._previous_path), str(self._previous_path))

        return self._apply_edit(read_previous_entries)

    def _apply_edit(self, transform: Callable[[list[Entry]], Iterable[Entry]]) -> RuleChange:
        with self._model_store.lock_for_edit():
            old_entries = _index_by_identity(self.read_entries())
            new_entries = _index_by_identity(transform(list(old_entries.values())))
            new_text = format_rules(new_entries.values())
            if list(new_entries.values()) != list(old_entries.values()):
                old_content = self._path.read_bytes() if self._path.exists() else b""
                with prepare_write(self._previous_path, old_content):
                    write_atomically(self._path, encode_rules(new_entries.values()))
                    write_atomically(self._previous_path, old_content)
        added = [entry for identity, entry in new_entries.items() if identity not in old_entries]
        updated = [
            entry
            for identity, entry in new_entries.items()
            if _has_different_weights(old_entries.get(identity, entry), entry)
        ]
        removed = [entry for identity, entry in old_entries.items() if identity not in new_entries]
        return RuleChange(
            added, updated, removed, len(new_entries) - len(added) - len(updated), _compute_revision(new_text)
        )


def _compute_revision(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _index_by_identity(entries: Iterable[Entry]) -> dict[object, Entry]:
    """Deduplicate `entries`. A repeated rule takes the position and weights of its last occurrence."""
    entries_by_identity: dict[object, Entry] = {}
    for entry in entries:
        identity = entry.identity
        duplicate = entries_by_identity.pop(identity, None)
        entries_by_identity[identity] = (
            entry._replace(comments=duplicate.comments) if duplicate and not entry.comments else entry
        )
    return entries_by_identity


def _exclude_entries(entries: Iterable[Entry], excluded_entries: Iterable[Entry]) -> list[Entry]:
    identities = {entry.identity for entry in excluded_entries}
    return [entry for entry in entries if entry.identity not in identities]


def _has_different_weights(old_entry: Entry, new_entry: Entry) -> bool:
    return old_entry is not new_entry and _get_weights(old_entry) != _get_weights(new_entry)


def _get_weights(entry: Entry) -> dict[str, float | None]:
    return {} if isinstance(entry, Block) else {text.lower(): weight for text, weight in entry.terms}
