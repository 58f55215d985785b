"""Matches the `#@replace`, `#@delete`, `#@raise` and `#@lower` rules against a query."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from expander.analysis.analyzer import Analyzer
from expander.analysis.tokenizer import is_stop_word, normalize, split_query, tokenize
from expander.rules.blocks import Terms
from expander.rules.format import BOOST_KINDS, QueryRule
from expander.rules.matching import contains_phrase, fold_case

DEFAULT_FACTOR = 10.0

# (key of the source, source, rule) triples, by the first item of the key.
type _SourceIndex = dict[str, list[tuple[Terms, str, QueryRule]]]


class TextEdit(NamedTuple):
    """Replaces `source`, which is `text[start:end]`, with `term`. A deletion has an empty `term`."""

    source: str
    term: str
    start: int
    end: int


class Boost(NamedTuple):
    """Multiplies the text score of the documents that have `term` by `factor`."""

    source: str
    term: str
    factor: float
    # If not empty, `term` is looked for in these fields instead of the searched fields.
    fields: tuple[str, ...]


class QueryRules:
    """An index of `rules`. Edits match exact words in any case. Boosts match by the terms of `analyzer`."""

    def __init__(self, rules: Iterable[QueryRule], analyzer: Analyzer) -> None:
        self._analyzer = analyzer
        self._edits: _SourceIndex = {}
        self._boosts: _SourceIndex = {}
        for rule in rules:
            is_boost = rule.kind in BOOST_KINDS
            index = self._boosts if is_boost else self._edits
            for source in rule.sources:
                if key := analyzer.analyze(source) if is_boost else self._get_word_keys(source):
                    index.setdefault(key[0], []).append((key, source, rule))

    def __bool__(self) -> bool:
        return bool(self._edits or self._boosts)

    @property
    def has_boosts(self) -> bool:
        return bool(self._boosts)

    def find_edits(
        self, text: str, pov: Sequence[str], is_editable: Callable[[TextEdit], bool] = lambda _: True
    ) -> list[TextEdit]:
        """Return disjoint edits in text order. The leftmost-longest source wins, then the last rule."""
        words, keys = split_query(text), self._get_word_keys(text)
        edits: list[TextEdit] = []
        for index, word in enumerate(words):
            if edits and word.start < edits[-1].end:
                continue
            candidates = []
            for length, _, rule in self._iter_matches(self._edits, keys, index, [text, *pov]):
                end, term = words[index + length - 1].end, rule.terms[0].text if rule.terms else ""
                candidates.append(TextEdit(text[word.start : end], term, word.start, end))
            if candidates := list(filter(is_editable, candidates)):
                edits.append(max(reversed(candidates), key=lambda edit: edit.end))
        # An edit that changes nothing has still excluded the shorter sources in it.
        return [edit for edit in edits if edit.term != edit.source]

    def find_boosts(self, texts: Sequence[str], pov: Sequence[str]) -> list[Boost]:
        """Return the boosts for any of `texts`, which are versions of one query.

        A term that the query contains is not lowered, because the searcher asked for it.
        """
        analyze = self._analyzer.analyze
        boosts: dict[tuple[Terms, tuple[str, ...]], Boost] = {}
        analyzed_texts = list(map(analyze, dict.fromkeys(texts)))
        matches = [
            match
            for terms in analyzed_texts
            for index in range(len(terms))
            for match in self._iter_matches(self._boosts, terms, index, [*texts, *pov])
        ]
        for _, source, rule in sorted(matches, key=lambda match: match[0]):  # The longest source wins.
            for term, weight in rule.terms:
                factor, key = weight or DEFAULT_FACTOR, analyze(term)
                is_requested = not contains_phrase(analyze(source), key) and any(
                    contains_phrase(terms, key) for terms in analyzed_texts
                )
                if rule.kind == "raise" or not is_requested:
                    factor = factor if rule.kind == "raise" else 1 / factor
                    boosts[key, rule.fields] = Boost(source, term, factor, rule.fields)
        return list(boosts.values())

    def _iter_matches(
        self, source_index: _SourceIndex, keys: Terms, start: int, contexts: Sequence[str]
    ) -> Iterator[tuple[int, str, QueryRule]]:
        """Yield (length, source, rule) for the sources at `keys[start]` whose POV is in `contexts`."""
        analyze = self._analyzer.analyze
        for key, source, rule in source_index.get(keys[start], ()):
            if keys[start : start + len(key)] == key and (
                not rule.pov
                or any(contains_phrase(analyze(text), analyze(pov)) for pov in rule.pov for text in contexts)
            ):
                yield len(key), source, rule

    def _get_word_keys(self, text: str) -> Terms:
        """Return the lowercase words without sentence punctuation. Symbols are kept: 6" differs from 6."""
        words = (unicodedata.normalize("NFC", word.raw_text) for word in split_query(text))
        return tuple(normalize(fold_case(word, self._analyzer)).rstrip(".,;:!?") or word for word in words)


def apply_edits(text: str, edits: Sequence[TextEdit]) -> str:
    """Return `text` with `edits` applied, or `text` itself if they would leave only stop words."""
    edited_text = text
    for edit in reversed(edits):
        before, after = edited_text[: edit.start], edited_text[edit.end :]
        # A trailing space is kept, because it marks the last word of an autocomplete query as finished.
        edited_text = before + edit.term + (after if edit.term else after.lstrip())
    is_emptied = not all(edit.term for edit in edits) and all(map(is_stop_word, tokenize(edited_text)))
    return text if is_emptied else edited_text


def list_rule_entries(edits: Iterable[TextEdit], boosts: Iterable[Boost]) -> list[dict[str, str]]:
    entries = [("replace" if edit.term else "delete", edit.source, edit.term) for edit in edits]
    entries += [("raise" if boost.factor > 1 else "lower", boost.source, boost.term) for boost in boosts]
    return [{"kind": kind, "source": source, "term": term} for kind, source, term in dict.fromkeys(entries)]


def describe_rules(edited_text: str, edits: Iterable[TextEdit], boosts: Iterable[Boost]) -> dict[str, object]:
    """Return the `rewritten` and `rules` keys of `fields.expander`, without the empty ones."""
    fields = {"rewritten": " ".join(edited_text.split()), "rules": list_rule_entries(edits, boosts)}
    return {key: value for key, value in fields.items() if value}
