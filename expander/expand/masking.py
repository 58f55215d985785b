"""Hides words from the planner, so that a query is planned as if no document contained them.

A private index masks the words that the caller has no match for. Only lookups of query words are masked:
a masked word can still be added as a term, exactly as it can be for any other query.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from expander.analysis.tokenizer import tokenize
from expander.model.arrays import Array, select_top_k
from expander.model.schema import Model
from expander.model.statistics import COMMON_WORD_COUNT
from expander.model.strings import StringTable


class _MaskedTable(StringTable):
    """A view of `table` in which `find` fails for the strings that `is_masked` selects."""

    def __init__(self, table: StringTable, is_masked: Callable[[str], bool]) -> None:
        super().__init__(table.text, table.starts, table.slots)
        self._is_masked = is_masked

    def find(self, string: str) -> int | None:
        index = super().find(string)
        return None if index is None or self._is_masked(string) else index


class CorpusVocabulary:
    """Distinguishes what a model learned from its corpus from what holds for every model of its language."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @cached_property
    def _common_flags(self) -> Array:
        """For each word of the language: whether it is one of the COMMON_WORD_COUNT most common."""
        zipfs = self.model.language.zipfs
        flags = np.zeros(len(zipfs), bool)
        flags[select_top_k(zipfs.astype(int), COMMON_WORD_COUNT)] = True
        return flags

    def is_common(self, text: str) -> bool:
        index = self.model.language.words.find(text)
        return index is not None and bool(self._common_flags[index])

    def iter_corpus_words(self, texts: Iterable[str]) -> Iterator[str]:
        """Yield the tokens and adjacent token pairs of `texts` that the model has from documents or logs."""
        for tokens in map(tokenize, texts):
            yield from filter(self._is_from_corpus, self._list_candidates(tokens))

    def _list_candidates(self, tokens: Sequence[str]) -> list[str]:
        content_tokens = ["" if self.model.lexicon.is_ignored(token) else token for token in tokens]
        return [*filter(None, content_tokens), *map(" ".join, filter(all, pairwise(content_tokens)))]

    def _is_from_corpus(self, text: str) -> bool:
        table = self.model.similar_terms
        if self.model.lexicon.lookup_text(text):
            return True
        return table is not None and table.sources.find(text) is not None and not self.is_common(text)


class WordMask:
    """A set of masked words and word pairs, with all their inflections."""

    def __init__(self, vocabulary: CorpusVocabulary, words: frozenset[str]) -> None:
        self._vocabulary, self._get_key = vocabulary, vocabulary.model.get_key
        self._keys = frozenset(map(self._get_key, words))
        # A view of the model without the masked words.
        self.model = self._create_masked_model(vocabulary.model) if words else vocabulary.model

    def __bool__(self) -> bool:
        return bool(self._keys)

    def __contains__(self, text: str) -> bool:
        """Return whether `text`, or one of its tokens, is masked."""
        return bool(self._keys) and not self._keys.isdisjoint(map(self._get_key, (text, *tokenize(text))))

    def _create_masked_model(self, model: Model) -> Model:
        lexicon, substitutes, similar_terms = model.lexicon, model.substitutes, model.similar_terms
        if similar_terms:
            is_common = self._vocabulary.is_common
            sources = _MaskedTable(similar_terms.sources, lambda text: text in self and not is_common(text))
            similar_terms = replace(similar_terms, sources=sources)
        masked_model = replace(
            model,
            lexicon=replace(
                lexicon,
                words=_MaskedTable(lexicon.words, self.__contains__),
                terms=_MaskedTable(lexicon.terms, self._keys.__contains__),
            ),
            substitutes=replace(
                substitutes, keys=_MaskedTable(substitutes.keys, lambda key: key in self._keys or key in self)
            ),
            similar_terms=similar_terms,
        )
        # These are expensive to compute. The second returns only candidates, which are then looked up.
        masked_model.similarity_scale = model.similarity_scale
        masked_model.get_words_by_length = model.get_words_by_length
        return masked_model
