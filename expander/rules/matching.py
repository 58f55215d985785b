"""Matches synonym rules against a query."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

from expander.analysis.analyzer import Analyzer, fold_accents
from expander.analysis.tokenizer import tokenize
from expander.model.lexicon import NO_ID, Lexicon
from expander.model.schema import Model
from expander.rules.blocks import Terms
from expander.rules.format import Block, QueryRule, Synonyms, parse_rules
from expander.rules.storage import read_rules

MAX_SOURCE_WORDS = 8

# (analyzed source, source, rule) triples, by the source's first term.
type SourceIndex = dict[str, list[tuple[Terms, str, Synonyms]]]
_DEFAULT_ANALYZER = Analyzer()
_TURKISH_CAPITALS = str.maketrans("Iİ", "ıi")
_ELISION_OR_POSSESSIVE = re.compile(r"^\w{1,4}['’](?=\w\w)|['’]s$")


class RuleMatch(NamedTuple):
    """A rule adds `term` as a substitute for `words[start_index:end_index]`."""

    start_index: int
    end_index: int
    term: str
    weight: float | None
    fields: tuple[str, ...] = ()


def fold_case(text: str, analyzer: Analyzer) -> str:
    """Lowercase `text` as `analyzer` does. Turkish has a dotted and a dotless letter i, in both cases."""
    return (text.translate(_TURKISH_CAPITALS) if analyzer.stemmer == "turkish" else text).lower()


def matches_field(patterns: Collection[str], field: str) -> bool:
    """Return whether a `#@fields` pattern matches `field`. "title" also matches "title.stemmed"."""
    return any(fnmatchcase(field, pattern) or fnmatchcase(field, f"{pattern}.*") for pattern in patterns)


class Rules:
    """The parsed rules in `text`. `name` identifies the file in error messages."""

    def __init__(self, text: str = "", name: str = "rules") -> None:
        # (source, rule) pairs by the source's initial, which stemmers preserve. Sources are analyzed by
        # `build_indices` or else on first use, so that a command for one query analyzes few of them.
        self._synonyms: dict[str, list[tuple[str, Synonyms]]] = {}
        self.blocks: list[Block] = []
        self.query_rules: list[QueryRule] = []
        for entry in parse_rules(text, name):
            if isinstance(entry, Block):
                self.blocks.append(entry)
            elif isinstance(entry, QueryRule):
                self.query_rules.append(entry)
            else:
                for initial, source in _iter_source_initials(entry):
                    self._synonyms.setdefault(initial, []).append((source, entry))
        # The sorted tokens of all sources. They are collected on first use.
        self._source_words: list[str] | None = None
        # Keyed weakly by lexicon, because rules outlive a model and must not keep it in memory.
        self._index_cache: WeakKeyDictionary[object, dict[tuple[str, Analyzer], SourceIndex]] = (
            WeakKeyDictionary()
        )

    @property
    def has_synonyms(self) -> bool:
        return bool(self._synonyms)

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(read_rules(path), str(path))

    def list_source_words(self, prefix: str) -> list[str]:
        """Return the first MAX_SOURCE_WORDS lowercase tokens of synonym sources that start with `prefix`."""
        if self._source_words is None:
            sources = {source for pairs in self._synonyms.values() for source, _ in pairs}
            self._source_words = sorted({token for source in sources for token in tokenize(source)})
        start = bisect_left(self._source_words, prefix)
        return [
            word for word in self._source_words[start : start + MAX_SOURCE_WORDS] if word.startswith(prefix)
        ]

    def copy_with_rule(self, rule: Synonyms) -> Rules:
        rules = Rules()
        rules.blocks, rules.query_rules, rules._synonyms = self.blocks, self.query_rules, dict(self._synonyms)
        for initial, source in _iter_source_initials(rule):
            rules._synonyms[initial] = [*rules._synonyms.get(initial, ()), (source, rule)]
        return rules

    def build_indices(self, model: Model, previous: Rules | None = None) -> None:
        """Analyze all sources for `model` now, so that no search has to.

        Sources that `previous` has analyzed for the same model are reused, so an edit loads quickly.
        """
        self.list_source_words("")
        for _, analyzer, lexicon in iter_analyzers(model):
            previous_indices = previous._index_cache.get(lexicon or analyzer, {}) if previous else {}
            for initial in self._synonyms:
                previous_index = previous_indices.get((initial, analyzer))
                self._get_source_index(initial, analyzer, lexicon, previous_index)

    def find_matches(
        self, words: Sequence[str], pov: Collection[str], analyzer: Analyzer, lexicon: Lexicon | None = None
    ) -> list[RuleMatch]:
        """Return the terms that the rules add to `words` in a field with `analyzer`. Blocks are not applied.

        As in the engine, the leftmost-longest source wins: with rules for "hot dog" and for "dog", only the
        first matches "hot dog". A `#@pov` rule requires one of its POV words in `pov` or in `words`.
        `lexicon`, if provided, must have been built with `analyzer`.
        """
        if not self.has_synonyms:
            return []
        analyze = partial(_analyze_text, analyzer, lexicon)
        tokens = [token for word in words for token in analyzer.tokenize(word)]
        word_indices = [index for index, word in enumerate(words) for _ in analyzer.tokenize(word)]
        terms = tuple(term for word in words for term in analyze(word))
        contexts = terms, analyze(" ".join(pov))
        matches: list[RuleMatch] = []
        start = 0
        while start < len(terms):
            source_index = self._get_source_index(_get_initial(tokens[start]), analyzer, lexicon)
            sources = source_index.get(terms[start], ())
            matching_rules = [
                (len(source), rule)
                for source, _, rule in sources
                if terms[start : start + len(source)] == source
                if not rule.pov
                or any(contains_phrase(context, analyze(text)) for text in rule.pov for context in contexts)
            ]
            # The longest match is chosen per field list, so that a `#@fields` rule suppresses no other rule.
            max_lengths = {
                rule.fields: length for length, rule in sorted(matching_rules, key=lambda pair: pair[0])
            }
            # If several rules add the same term, the last one determines its weight.
            added_terms = {
                (analyze(term.text), lexicon and lexicon.get_key(term.text), rule.fields): (term, length)
                for length, rule in matching_rules
                if length == max_lengths[rule.fields]
                for term in rule.terms
            }
            for (_, _, fields), ((text, weight), length) in added_terms.items():
                end = start + length
                if analyze(text) != terms[start:end] or _is_distinct_term(lexicon, text, tokens[start:end]):
                    # A match inside a word keeps the word's other tokens: "e" in "e-mail", for a "mail" rule.
                    first_word, last_word = word_indices[start], word_indices[end - 1]
                    prefix = [tokens[index] for index in range(start) if word_indices[index] == first_word]
                    suffix = [
                        tokens[index] for index in range(end, len(tokens)) if word_indices[index] == last_word
                    ]
                    phrase = " ".join([*prefix, text, *suffix])
                    matches.append(RuleMatch(first_word, last_word + 1, phrase, weight, fields))
            start += max_lengths.get((), 1)
        return matches

    def _get_source_index(
        self, initial: str, analyzer: Analyzer, lexicon: Lexicon | None, previous: SourceIndex | None = None
    ) -> SourceIndex:
        """Return the index of the sources that start with `initial`, reusing the analysis in `previous`."""
        if initial not in self._synonyms:
            return {}
        cache = self._index_cache.setdefault(lexicon or analyzer, {})
        if (initial, analyzer) not in cache:
            known_terms = {
                source: terms for entries in (previous or {}).values() for terms, source, _ in entries
            }
            source_index: SourceIndex = {}
            for source, rule in self._synonyms[initial]:
                if terms := known_terms.get(source) or _analyze_text(analyzer, lexicon, source):
                    source_index.setdefault(terms[0], []).append((terms, source, rule))
            cache[initial, analyzer] = source_index
        return cache[initial, analyzer]


def iter_analyzers(model: Model) -> Iterator[tuple[str, Analyzer, Lexicon | None]]:
    """Yield the name of each search analyzer, the analyzer, and the lexicon if that analyzer produced it."""
    for name, analyzer in model.analyzers.items():
        yield name, analyzer, model.lexicon if analyzer.is_main or len(model.analyzers) == 1 else None


def _analyze_text(analyzer: Analyzer, lexicon: Lexicon | None, text: str) -> Terms:
    """Analyze `text`, after mapping each token to its canonical form in `lexicon`.

    The lexicon records which forms the engine conflated, which the local stemmer only approximates.
    """
    text = fold_case(text, analyzer)
    if lexicon is None:
        return analyzer.analyze(text)
    entries = ((token, lexicon.lookup_token(token)) for token in analyzer.tokenize(text))
    canonical_forms = (
        lexicon.words[lexicon.term_word[entry.term]] if entry and entry.term != NO_ID else token
        for token, entry in entries
    )
    return tuple([analyzer.analyze_token(token) for token in canonical_forms])


def _is_distinct_term(lexicon: Lexicon | None, text: str, query_tokens: Sequence[str]) -> bool:
    """Return whether the corpus has `text`, and the engine analyzes it differently from `query_tokens`."""
    if lexicon is None or not all(map(lexicon.lookup_token, _DEFAULT_ANALYZER.tokenize(text))):
        return False
    return lexicon.get_key(text) != lexicon.get_key(" ".join(query_tokens))


def _iter_source_initials(rule: Synonyms) -> Iterator[tuple[str, str]]:
    """Yield (initial, source) for each initial that a source of `rule` can have after tokenization."""
    for source in rule.sources or rule.words:
        # The first token of "& co" or "#1" depends on the analyzer.
        first_word = source.partition(" ")[0]
        tokens = (
            [first_word] if first_word.isalnum() else [first_word, *_DEFAULT_ANALYZER.tokenize(source)[:1]]
        )
        yield from ((initial, source) for initial in set(map(_get_initial, tokens)))


def _get_initial(token: str) -> str:
    """Return the first letter or digit after any elided article ("l'avion"), or else the first symbol."""
    token = fold_accents(token.lower())
    if not token.isalnum():
        token = "".join(filter(str.isalnum, _ELISION_OR_POSSESSIVE.sub("", token))) or token[0]
    return unicodedata.normalize("NFD", token)[:1]  # Analyzers also remove accents in other scripts.


def contains_phrase(terms: Terms, phrase: Terms) -> bool:
    return any(terms[start : start + len(phrase)] == phrase for start in range(len(terms)))
