"""Count words, select the most common ones, and map them to the engine's terms."""

import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from os.path import commonprefix
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from expander.analysis.tokenizer import is_stop_word
from expander.model.arrays import Array
from expander.model.lexicon import MAX_SUFFIX_LENGTH, NO_ID
from expander.model.strings import MAX_WORD_BYTES
from ingest.learn.chunks import SENTENCE_END, SEPARATOR, Chunk
from ingest.learn.spill import SpillFiles

# Takes an analyzer name and words, and returns the analyzer's terms for each word.
type Analyze = Callable[[str, Sequence[str]], list[tuple[str, ...]]]

# Suffix rules are learned from this many of the most common words.
_SUFFIX_SAMPLE_SIZE = 30_000
_MIN_WORDS_PER_SUFFIX_RULE = 3
_MIN_STEM_LENGTH = 3
_PARTITION_COUNT = 64
_EMPTY_COUNTS = pa.table({"word": pa.array([], pa.string()), "count": pa.array([], pa.int64())})


class WordCounter:
    """Counts words exactly, independently of their order. Spills to `directory` above `capacity` words."""

    def __init__(self, capacity: int, directory: Path) -> None:
        self._capacity, self._directory = capacity, directory
        self._tables = [_EMPTY_COUNTS]
        # Words are partitioned by hash, so each partition can be summed independently.
        self._partitions: list[SpillFiles[pa.Table]] = []

    def add(self, chunk: Chunk) -> None:
        counts = np.bincount(chunk.tokens, minlength=len(chunk.vocabulary))
        self._tables.append(pa.table({"word": chunk.vocabulary, "count": counts}))
        if sum(map(len, self._tables[1:])) > self._capacity // 2:
            self._tables = [_sum_counts(self._tables)]
            if len(self._tables[0]) > self._capacity:
                self._flush_to_disk()

    def get_most_common(self, limit: int) -> tuple[list[str], Array]:
        """Return at most `limit` words and their counts, by descending count and then alphabetically."""
        if self._partitions:
            self._flush_to_disk()
        table = _sort_by_count(_sum_counts(self._tables))[:limit]
        for partition in self._partitions:
            table = _sort_by_count(pa.concat_tables([table, _sum_counts([_EMPTY_COUNTS, *partition])]))[
                :limit
            ]
        return table["word"].to_pylist(), table["count"].to_numpy()

    def _flush_to_disk(self) -> None:
        if not self._partitions:
            self._directory.mkdir()
            self._partitions = [SpillFiles(self._directory / str(index)) for index in range(_PARTITION_COUNT)]
        table, self._tables = _sum_counts(self._tables), [_EMPTY_COUNTS]
        hashes = np.fromiter(map(zlib.crc32, table["word"].cast(pa.binary()).to_pylist()), np.uint32)
        partition_indices = hashes % _PARTITION_COUNT
        for index, partition in enumerate(self._partitions):
            partition.append(table.filter(partition_indices == index))


def _sum_counts(tables: list[pa.Table]) -> pa.Table:
    """Sum the counts by word, dropping punctuation and words longer than `MAX_WORD_BYTES`."""
    sums = pa.concat_tables(tables).group_by("word", use_threads=False).aggregate([("count", "sum")])
    table = pa.table({"word": sums["word"], "count": sums["count_sum"]})
    is_punctuation = pc.is_in(table["word"], pa.array([SENTENCE_END, SEPARATOR, "\n"]))
    return table.filter(
        pc.and_not(pc.less_equal(pc.binary_length(table["word"]), MAX_WORD_BYTES), is_punctuation)
    )


def _sort_by_count(table: pa.Table) -> pa.Table:
    return table.sort_by([("count", "descending"), ("word", "ascending")])


@dataclass(frozen=True)
class Vocabulary:
    """Words in order of descending count, and terms in the order of their most common words."""

    words: list[str]
    counts: Array
    terms: list[str]
    # NO_ID for a word that the analyzer drops.
    word_term: Array

    @cached_property
    def content_term(self) -> Array:
        """`word_term`, with NO_ID for every stop word."""
        return np.where(list(map(is_stop_word, self.words)), NO_ID, self.word_term).astype(np.int32)


def analyze_words(words: list[str], counts: Array, analyzer: str, analyze: Analyze) -> Vocabulary:
    """Map `words` to the terms of `analyzer`. Several tokens for one word form one term, joined by "+"."""
    term_ids: dict[str, int] = {}
    word_term = np.full(len(words), NO_ID, np.int32)
    for word_id, tokens in enumerate(analyze(analyzer, words)):
        if tokens:
            joined = "+".join(tokens)
            term = joined if len(joined.encode()) <= MAX_WORD_BYTES else words[word_id]
            word_term[word_id] = term_ids.setdefault(term, len(term_ids))
    return Vocabulary(words, counts, list(term_ids), word_term)


def learn_endings(vocabulary: Vocabulary) -> dict[str, list[str]]:
    """Map word suffixes to the analyzer's replacements, to stem query words that no document contains."""
    rule_counts: Counter[tuple[str, str]] = Counter()
    for word, term in zip(
        vocabulary.words[:_SUFFIX_SAMPLE_SIZE], vocabulary.word_term.tolist(), strict=False
    ):
        if term != NO_ID and word.replace("'", "").isalpha() and "+" not in vocabulary.terms[term]:
            stem_length = len(commonprefix([word, vocabulary.terms[term]]))  # noqa: RUF071
            if stem_length >= _MIN_STEM_LENGTH and len(word) - stem_length <= MAX_SUFFIX_LENGTH:
                rule_counts[word[stem_length:], vocabulary.terms[term][stem_length:]] += 1
    endings: dict[str, list[str]] = {}
    for (suffix, replacement), count in rule_counts.most_common():
        if count >= _MIN_WORDS_PER_SUFFIX_RULE:
            endings.setdefault(suffix, []).append(replacement)
    return endings
