"""Which words occur in the hits of a response, and so may be shown to the caller of a private index."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice, zip_longest

from expander.analysis.analyzer import Analyzer
from expander.analysis.tokenizer import is_stop_word, is_unspaced, normalize, tokenize
from expander.expand.explanation import Visibility
from expander.expand.masking import WordMask
from expander.rewrite.dsl import Json
from expander.rewrite.request import MAX_EXPLAINED_HITS

# To find an inflection of a word, at most this many words with the same prefix are stemmed.
_MAX_INFLECTION_CANDIDATES = 20
_MIN_INFLECTION_PREFIX_LENGTH = 3
# Evidence from a hit comes from this many characters around each of the first occurrences of a term.
_NEIGHBOR_DISTANCE, _MAX_OCCURRENCES = 120, 3
_WORD_PATTERN = re.compile(r"\w*")


class ResponseVisibility(Visibility):
    """A word is visible if it is in `matched_terms` or in the `_source` of one of `hits`.

    `masked_words` is None if no word probe ran. Only the hits can then confirm a query word.
    """

    def __init__(
        self,
        hits: Sequence[Json],
        matched_terms: Iterable[str],
        analyzer: Analyzer,
        masked_words: WordMask | None = None,
    ) -> None:
        self._hits, self._matched_terms = hits, list(matched_terms)
        self._analyzer, self._masked_words = analyzer, masked_words
        self._visibility_by_text = dict.fromkeys(self._matched_terms, True)

    @cached_property
    def _visible_text(self) -> str:
        return normalize("\n".join([*self._matched_terms, *_collect_source_strings(self._hits)]))

    def is_visible(self, text: str) -> bool:
        if text not in self._visibility_by_text:
            self._visibility_by_text[text] = _contains_word(self._visible_text, normalize(text))
        return self._visibility_by_text[text]

    def is_confirmed(self, text: str) -> bool:
        return self.has_inflections(text) if self._masked_words is None else text not in self._masked_words

    def has_inflections(self, text: str) -> bool:
        """Return whether every word of `text`, except stop words, is visible in some inflection."""
        return all(
            is_stop_word(token) or self.is_visible(token) or any(True for _ in self._find_inflections(token))
            for token in tokenize(text)
        )

    def iter_neighbors(self, term: str) -> Iterator[str]:
        text, first_source_offset = self._visible_text, sum(map(len, self._matched_terms))
        matches = self._find_inflections(max(tokenize(term), key=len, default=term))
        for match in islice((m for m in matches if m.start() >= first_source_offset), _MAX_OCCURRENCES):
            # A line break also separates fields and hits.
            before = text[max(match.start() - _NEIGHBOR_DISTANCE, 0) : match.start()].rpartition("\n")[2]
            after = text[match.end() : match.end() + _NEIGHBOR_DISTANCE].partition("\n")[0]
            yield from filter(None, chain(*zip_longest(tokenize(after), reversed(tokenize(before)))))

    def _find_inflections(self, token: str) -> Iterator[re.Match[str]]:
        analyze, text = self._analyzer.analyze, self._visible_text
        stem = "".join(analyze(token))
        prefix = stem[: max(len(stem) - 1, _MIN_INFLECTION_PREFIX_LENGTH)]
        offsets = islice(_find_word_starts(text, prefix), _MAX_INFLECTION_CANDIDATES)
        matches = (_WORD_PATTERN.match(text, offset) for offset in offsets)
        return (match for match in matches if match and analyze(match[0]) == (stem,))


def _contains_word(text: str, word: str) -> bool:
    if is_unspaced(word):
        return word in text
    ends = (start + len(word) for start in _find_word_starts(text, word))
    return any(not text[end : end + 1].isalnum() for end in ends)


def _find_word_starts(text: str, prefix: str) -> Iterator[int]:
    """Yield the offsets of the words in `text` that start with `prefix`. "art" does not match "party"."""
    start = text.find(prefix)
    while start >= 0:
        if not text[start - 1 : start].isalnum():
            yield start
        start = text.find(prefix, start + 1)


def _collect_source_strings(hits: Sequence[Json]) -> list[str]:
    """Return the strings in the `_source` of the first hits. Ignoring later hits can only hide more words."""
    pending = [hit.get("_source") for hit in hits[:MAX_EXPLAINED_HITS]]
    strings = []
    while pending:
        node = pending.pop()
        if isinstance(node, str):
            strings.append(node)
        elif isinstance(node, dict):
            pending += node.values()
        elif isinstance(node, list) and node and isinstance(node[0], str | dict | list):  # Skip vectors.
            pending += node
    return strings
