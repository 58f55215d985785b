"""The model's vocabulary, which has three levels with separate integer IDs.

word  A lowercase surface form: "venues", "venus", "interest rate".
term  The output of the engine's analyzer for a word. Postings are indexed by term.
node  A vertex of the co-occurrence graph: a frequent word, together with the rare words of the same term.
      "venus" and "venues" have the same term but different nodes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from expander.analysis.tokenizer import is_stop_word, tokenize
from expander.cache import memoize
from expander.errors import UnknownWordError
from expander.model.arrays import Array
from expander.model.strings import StringTable

# The ID of a missing word, term or node.
NO_ID = -1
MAX_SUFFIX_LENGTH = 8
_MIN_ROOT_LENGTH = 3


class LexiconEntry(NamedTuple):
    """The IDs of a word, its term and its node. `term` and `node` may be `NO_ID`."""

    word: int
    term: int
    node: int


@dataclass(eq=False)
class Lexicon:
    # The strings, indexed by word ID and by term ID.
    words: StringTable
    terms: StringTable
    # For each word: its term ID, or `NO_ID` if the analyzer drops it.
    word_term: Array
    # For each word: its node ID, or `NO_ID` if it has no node.
    word_node: Array
    # For each term: the ID of its most frequent word.
    term_word: Array
    # For each node: the ID of its most frequent word. Nodes are numbered in descending order of frequency.
    node_word: Array
    # The suffix replacements that the analyzer was observed to make: {"ies": ["i"], ...}.
    endings: dict[str, list[str]]

    def __post_init__(self) -> None:
        # The analyzer's stemmer, if it is known exactly. It verifies the matches that `endings` produces.
        self.stem: Callable[[str], str] | None = None
        self._word_term, self._word_node = self.word_term.data, self.word_node.data
        self.get_key = memoize(self._compute_key)
        self.lookup_token = memoize(self._lookup_token)
        self.lookup_text = memoize(self._lookup_text)

    def _lookup_token(self, token: str) -> LexiconEntry | None:
        """Return the entry of `token` or, if it is not in the vocabulary, of another inflection of it."""
        word = self.words.find(token)
        return self._find_other_inflection(token) if word is None else self._get_word_entry(word)

    def _get_word_entry(self, word: int) -> LexiconEntry:
        return LexiconEntry(word, self._word_term[word], self._word_node[word])

    def _lookup_term(self, term_text: str) -> LexiconEntry | None:
        term = self.terms.find(term_text)
        return None if term is None else self._get_word_entry(int(self.term_word[term]))

    def _find_other_inflection(self, token: str) -> LexiconEntry | None:
        """Apply `endings` to `token`, longest suffix first, and return the entry of the first known term."""
        for length in range(min(MAX_SUFFIX_LENGTH, len(token) - _MIN_ROOT_LENGTH), -1, -1):
            root, suffix = token[: len(token) - length], token[len(token) - length :]
            for replacement in self.endings.get(suffix, ()):
                entry = self._lookup_term(root + replacement)
                if entry and (self.stem is None or self.stem(token) == self.stem(self.words[entry.word])):
                    return entry
        return None

    def is_ignored(self, token: str) -> bool:
        """Return whether `token` is a stop word or is dropped by the analyzer."""
        return is_stop_word(token) or (
            (entry := self.lookup_token(token)) is not None and entry.term == NO_ID
        )

    def find_collocation(self, first: LexiconEntry, second: LexiconEntry) -> LexiconEntry | None:
        """Return the entry of the two-word term `first second`, or None if it was not learned."""
        if NO_ID in (first.term, second.term):
            return None
        return self._lookup_term(f"{self.terms[first.term]} {self.terms[second.term]}")

    def _lookup_text(self, text: str) -> LexiconEntry | None:
        """Return the entry of a word or two-word collocation, ignoring case and inflection."""
        match [self.lookup_token(token) for token in tokenize(text)]:
            case [LexiconEntry() as entry] if entry.term != NO_ID:
                return entry
            case [LexiconEntry() as first, LexiconEntry() as second]:
                return self.find_collocation(first, second)
        return None

    def require_node(self, text: str) -> int:
        """Return the node ID of `text`. Raises `UnknownWordError` if it has no node."""
        entry = self.lookup_text(text)
        if entry is None or entry.node == NO_ID:
            raise UnknownWordError(
                f"unknown word {text!r}: it is too rare in the documents, or it is a code or a stop word"
            )
        return entry.node

    def _compute_key(self, text: str) -> str:
        """Return `text` with each token replaced by its term. A token without a term is only lowercased."""
        keys = []
        for token in tokenize(text):
            entry = self.lookup_token(token)
            keys.append(self.terms[entry.term] if entry and entry.term != NO_ID else token)
        return " ".join(keys)

    def get_node_words(self, nodes: Array) -> list[str]:
        """Return the most frequent word of each node."""
        return self.words.take(self.node_word[nodes])

    def get_node_terms(self, nodes: Array) -> Array:
        """Return the term ID of each node."""
        terms: Array = self.word_term[self.node_word[nodes]]
        return terms
