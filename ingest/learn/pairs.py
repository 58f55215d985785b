"""The encoded words with their attributes, and the candidate pairs among them."""

from dataclasses import dataclass

import numpy as np

from expander.model.arrays import Array, find_in_sorted
from expander.model.lexicon import NO_ID
from expander.model.schema import Model
from ingest.learn.counting import pack_pairs
from ingest.learn.encoder import Encoder


def compute_word_frequencies(model: Model) -> Array:
    """Return the larger of each word's passage frequency and document frequency.

    Neither suffices alone: passages may be a sample, and collocations have no document frequency.
    """
    passage_frequencies = np.append(model.passages.frequencies, 0)[model.lexicon.word_term]
    frequencies: Array = np.maximum(passage_frequencies, model.statistics.frequencies[0])
    return frequencies


class EncodedWords:
    """Parallel arrays for the sorted UTF-8 `texts`. Ids are NO_ID for words that the documents lack."""

    def __init__(self, model: Model, encoder: Encoder, texts: Array, vectors: Array) -> None:
        lexicon, language = model.lexicon, model.language
        lexicon_words, language_words = lexicon.words.fixed_width_array, language.words.fixed_width_array
        self.texts, self.vectors = texts, vectors
        self.strings = [text.decode() for text in texts.tolist()]
        self.word_ids = _lookup_values(
            lexicon_words, np.arange(len(lexicon.words), dtype=np.int32), texts, NO_ID
        )
        self.nodes = np.append(lexicon.word_node, NO_ID)[self.word_ids]
        self.frequencies = np.append(compute_word_frequencies(model), 0)[self.word_ids]

        first, space, second = np.strings.partition(texts, b" ")
        self.is_collocation = space != b""
        # A collocation's two words, or a single word twice. `parts` has their term ids.
        halves = first, np.where(self.is_collocation, second, first)
        self.parts = np.column_stack(
            [_lookup_values(lexicon_words, lexicon.word_term, half, NO_ID) for half in halves]
        )
        self.zipfs = (
            np.min([_lookup_values(language_words, language.zipfs, half, 0) for half in halves], axis=0) / 100
        )
        self.is_name = np.any(
            [_lookup_values(lexicon_words, model.usage.is_name, half, False) for half in halves], axis=0
        )

        # The encoder's token ids, without the special tokens at the start and end.
        subwords = [token_ids[1:-1] or token_ids for token_ids in encoder.tokenize(self.strings)]
        self.subword_counts = np.array(list(map(len, subwords)))
        self.boundary_subwords = np.array([(token_ids[0], token_ids[-1]) for token_ids in subwords])


def _lookup_values(sorted_keys: Array, values: Array, queries: Array, default: int) -> Array:
    query_indices, key_indices = find_in_sorted(sorted_keys, queries)
    result = np.full(len(queries), default, values.dtype)
    result[query_indices] = values[key_indices]
    return result


@dataclass(frozen=True, slots=True)
class CandidatePairs:
    """Pairs of indices into `words`, sorted by source and then by descending cosine."""

    words: EncodedWords
    sources: Array
    targets: Array
    cosines: Array

    def select(self, mask: Array) -> CandidatePairs:
        return CandidatePairs(self.words, self.sources[mask], self.targets[mask], self.cosines[mask])

    def drop_redundant(self) -> CandidatePairs:
        """Drop each target that contains its source, is part of it, or contains another of its targets.

        For the source "couch", the target "sofa" makes the target "patio sofa" redundant.
        """
        source_terms, target_terms = self.words.parts[self.sources], self.words.parts[self.targets]
        is_equal = (source_terms[:, :, None] == target_terms[:, None, :]) & (source_terms != NO_ID)[
            :, :, None
        ]
        is_nested = is_equal.any(axis=1).all(axis=1) | is_equal.any(axis=2).all(axis=1)
        is_phrase = self.words.is_collocation[self.targets]
        keys = pack_pairs(self.sources[:, None], target_terms)
        contains_target = is_phrase & np.isin(keys, keys[~is_phrase, 0]).any(axis=1)
        return self.select(~(is_nested | contains_target))
