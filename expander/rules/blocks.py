"""Determines which terms the `#@block` and `#@ban` rules exclude from a query."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from expander.analysis.analyzer import Analyzer
from expander.rules.format import Block, Entry
from expander.rules.keyword_values import HASH_PREFIX, hash_terms

type Terms = tuple[str, ...]
# Returns the block, if any, that prevents adding the given analyzed terms.
type BlockLookup = Callable[[Terms], Block | None]


class Blocks:
    """An index of the blocks and bans in `entries`. Matching ignores inflection and accents."""

    def __init__(
        self, entries: Iterable[Entry], keyword_values: Mapping[str, list[str]], stemmer: str = "english"
    ) -> None:
        self.analyzer = Analyzer(folds_accents=True, stemmer=stemmer)
        self._analyze = self.analyzer.analyze
        # (source, target, block) by the source's first term. The target of a one-word block is empty.
        self._blocks_by_first_term: dict[str, list[tuple[Terms, Terms, Block]]] = {}
        self._bans: dict[Terms, Block] = {}
        self._bans_by_hash: dict[str, Block] = {}
        for block in (entry for entry in entries if isinstance(entry, Block)):
            if block.kind == "block":
                left, right = (*map(self._analyze, block.words), ())[:2]
                for source, target in (left, right), (right, left):
                    self._blocks_by_first_term.setdefault("".join(source[:1]), []).append(
                        (source, target, block)
                    )
            elif block.kind == "ban":
                self._bans |= dict.fromkeys(map(self._analyze, block.words), block)
            else:
                for value in keyword_values.get(block.words[0], ()):
                    value_hash = value if value.startswith(HASH_PREFIX) else hash_terms(self._analyze(value))
                    self._bans_by_hash[value_hash] = block

    def __bool__(self) -> bool:
        return bool(self._blocks_by_first_term or self._bans or self._bans_by_hash)

    def _find_value_ban(self, terms: Terms) -> Block | None:
        return self._bans_by_hash.get(hash_terms(terms)) if self._bans_by_hash else None

    def find_pair_block(self, source: str, term: str, *, is_trusted: bool = False) -> Block | None:
        """Return the block or ban that prevents adding `term` to the query `source`, or None."""
        words = source.split()
        return self.match_query(words).find_block(term, range(len(words)), is_trusted=is_trusted)

    def match_query(self, *versions: Sequence[str]) -> QueryBlocks:
        """Match parallel lists of a query's words, such as the typed and the corrected ones."""
        if not self:
            return _NO_BLOCKS
        blocked_words: dict[int, Block] = {}
        blocked_terms: dict[Terms, Block] = {}
        for words in dict.fromkeys(map(tuple, versions)):
            word_indices = [index for index, word in enumerate(words) for _ in self._analyze(word)]
            query_terms = tuple(term for word in words for term in self._analyze(word))
            for start, term in enumerate(query_terms):
                for source, target, block in self._blocks_by_first_term.get(term, ()):
                    if query_terms[start : start + len(source)] != source:
                        continue
                    if target:
                        blocked_terms[target] = block
                    else:
                        blocked_words |= dict.fromkeys(word_indices[start : start + len(source)], block)
        lookups = blocked_terms.get, self._bans.get
        return QueryBlocks(blocked_words, lookups, (*lookups, self._find_value_ban), self._analyze)


class QueryBlocks(NamedTuple):
    """The blocks and bans that apply to one query."""

    # The query words that must not be expanded, by word index.
    blocked_words: Mapping[int, Block]
    trusted_term_lookups: tuple[BlockLookup, ...]
    learned_term_lookups: tuple[BlockLookup, ...]
    analyze: Callable[[str], Terms]

    def find_block(
        self, term: str, source_indices: Iterable[int] = (), *, is_trusted: bool = False
    ) -> Block | None:
        """Return a block on one of the words at `source_indices`, or on any n-gram of `term`, or None.

        `is_trusted` is true for a curated term or another spelling of the source. `#@ban-values` allows it.
        """
        lookups = self.trusted_term_lookups if is_trusted else self.learned_term_lookups
        if not lookups:
            return None
        terms = self.analyze(term)
        ngrams = [terms[start:end] for start in range(len(terms)) for end in range(start + 1, len(terms) + 1)]
        blocks = [
            *map(self.blocked_words.get, source_indices),
            *(lookup(ngram) for lookup in lookups for ngram in ngrams),
        ]
        return next(filter(None, blocks), None)


_NO_BLOCKS = QueryBlocks({}, (), (), Analyzer().analyze)
