"""The error model of spelling correction: the corpus words that a typo can stand for, with probabilities."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from expander.analysis.tokenizer import is_unspaced
from expander.expand.known_words import get_folded_zipf
from expander.model.lexicon import NO_ID
from expander.model.schema import Model

MIN_WORD_LENGTH = 3
MAX_WORD_LENGTH = 30
# The minimum word lengths for edit distances 1, 2 and 3.
MIN_LENGTHS_BY_EDIT_COUNT = (3, 6, 8)
MAX_CANDIDATES = 8
MAX_MATCHES_PER_LENGTH = 40
MAX_COMPLETIONS = 6
# A word above this Zipf frequency has no candidates.
MAX_TYPO_ZIPF = 5.5
# A word in the corpus has only candidates with this many times its document frequency, and none if they
# would have to occur in over this fraction of the documents.
MIN_FREQUENCY_RATIO, MAX_DOCUMENT_FRACTION = 25, 0.1

# Natural logarithms of probabilities. An edit is a wrong or extra letter. A typical edit is a missing
# letter or an adjacent key. A likely edit is a transposition, or keeps the phonetic key.
EDIT_LOG_PROBABILITY = -7.5
TYPICAL_EDIT_LOG_PROBABILITY = -6.0
LIKELY_EDIT_LOG_PROBABILITY = -5.0
MISSING_SPACE_LOG_PROBABILITY = -4.0
TRUNCATION_LOG_PROBABILITY = -7.0
# Subtracted from those: for a wrong first letter, for each truncated letter, and for a split with a very
# short part or with parts that never co-occur.
FIRST_LETTER_PENALTY = 3.5
TRUNCATED_LETTER_PENALTY = 0.5
WEAK_SPLIT_PENALTY = 3
# In Zipf units, for a correction that is not the canonical form of its term.
INFLECTION_ZIPF_PENALTY = 0.2

_PHONETIC_TRANSLATION = str.maketrans("eiouykqszj", "aaaaaccccg")
_ADJACENT_KEYS = frozenset(
    [
        pair
        for row in ("qwertyuiop", "asdfghjkl", "zxcvbnm")
        for pair in (*pairwise(row), *pairwise(row[::-1]))
    ]
)


class Correction(NamedTuple):
    text: str
    # The term ID that represents `text` in passages.
    term: int
    document_frequency: int
    # log P(typed word | text)
    typo_log_probability: float
    # log P(text | its term), since document frequencies are counted per term.
    inflection_log_probability: float = 0

    @property
    def log_weight(self) -> float:
        """The logarithm of the expected number of documents with the typo."""
        return math.log(self.document_frequency) + self.inflection_log_probability + self.typo_log_probability


def find_corrections(model: Model, typed_word: str) -> list[Correction]:
    """Return up to MAX_CANDIDATES corrections, most probable first, before any POV scoring."""
    zipf, length = get_folded_zipf(model, typed_word), len(typed_word)
    if not MIN_WORD_LENGTH <= length <= MAX_WORD_LENGTH or zipf > MAX_TYPO_ZIPF or is_unspaced(typed_word):
        return []
    min_frequency = MIN_FREQUENCY_RATIO * model.get_document_frequency(None, typed_word)
    if min_frequency and (
        length == MIN_WORD_LENGTH or min_frequency > MAX_DOCUMENT_FRACTION * model.metadata.documents
    ):
        return []
    max_edits = 1 if min_frequency else bisect_right(MIN_LENGTHS_BY_EDIT_COUNT, length)
    corrections = [
        correction
        for correction in _iter_edit_corrections(model, typed_word, max_edits)
        if correction.document_frequency >= min_frequency
    ]
    if not min_frequency:
        corrections += [*_iter_completions(model, typed_word), *_iter_splits(model, typed_word)]
    return sorted(corrections, key=lambda correction: -correction.log_weight)[:MAX_CANDIDATES]


def _iter_edit_corrections(model: Model, typed_word: str, max_edits: int) -> Iterator[Correction]:
    """Yield words within `max_edits` that share the first letter, and words with one edit at that letter."""
    words, words_by_length = model.lexicon.words, model.get_words_by_length(typed_word[0])
    texts = [
        text
        for length in range(len(typed_word) - max_edits, len(typed_word) + max_edits + 1)
        for text, _, _ in process.extract(
            typed_word,
            words_by_length.get(length, ()),
            scorer=OSA.distance,
            score_cutoff=max_edits,
            limit=MAX_MATCHES_PER_LENGTH,
        )
    ]
    first_letter_edits = [
        typed_word[1:],
        typed_word[1] + typed_word[0] + typed_word[2:],
        *(letter + suffix for letter in ascii_lowercase for suffix in (typed_word, typed_word[1:])),
    ]
    texts += [text for text in first_letter_edits if words.find(text) is not None]
    for text in dict.fromkeys(texts):
        if text != typed_word and len(text) >= MIN_WORD_LENGTH:
            yield from _create_correction(model, text, _compute_edit_log_probability(typed_word, text))


def _compute_edit_log_probability(typed_word: str, text: str) -> float:
    """Return log P(typed_word | text), from the optimal string alignment distance."""
    edit_count = OSA.distance(typed_word, text)
    phonetic_edit_count = OSA.distance(compute_phonetic_key(typed_word), compute_phonetic_key(text))
    likely_count = edit_count - min(phonetic_edit_count, edit_count) or sorted(typed_word) == sorted(text)
    substitutions = {pair for pair in zip(typed_word, text, strict=False) if pair[0] != pair[1]}
    typical_count = min(
        len(substitutions & _ADJACENT_KEYS)
        if len(text) == len(typed_word)
        else max(len(text) - len(typed_word), 0),
        edit_count - likely_count,
    )
    return (
        likely_count * LIKELY_EDIT_LOG_PROBABILITY
        + typical_count * TYPICAL_EDIT_LOG_PROBABILITY
        + (edit_count - likely_count - typical_count) * EDIT_LOG_PROBABILITY
        - FIRST_LETTER_PENALTY * (text[0] != typed_word[0])
    )


def compute_phonetic_key(word: str) -> str:
    """Map similar-sounding letters to one letter, and collapse repeated letters."""
    letters = word.replace("ph", "f").translate(_PHONETIC_TRANSLATION)
    return "".join(
        [letter for letter, previous in zip(letters, f" {letters}", strict=False) if letter != previous]
    )


def _iter_completions(model: Model, prefix: str) -> Iterator[Correction]:
    """Yield frequent words that start with `prefix` and have at most twice its length."""
    for text in model.get_most_frequent_words(prefix, MAX_COMPLETIONS):
        if len(text) <= 2 * len(prefix):
            penalty = TRUNCATED_LETTER_PENALTY * (len(text) - len(prefix))
            yield from _create_correction(model, text, TRUNCATION_LOG_PROBABILITY - penalty)


def _iter_splits(model: Model, typed_word: str) -> Iterator[Correction]:
    """Yield splits into two corpus words that co-occur, or that are both longer than MIN_WORD_LENGTH."""
    lexicon = model.lexicon
    for offset in range(2, len(typed_word) - 1):
        parts = typed_word[:offset], typed_word[offset:]
        if lexicon.words.find(parts[0]) is not None and lexicon.words.find(parts[1]) is not None:
            left, right = map(model.get_node, parts)
            if NO_ID in (left, right):
                continue
            min_length = min(map(len, parts))
            count = model.get_cooccurrence_count(left, right) or model.get_cooccurrence_count(right, left)
            if count or min_length > MIN_WORD_LENGTH:
                term = int(lexicon.get_node_terms(np.array(max(left, right))))
                penalty = WEAK_SPLIT_PENALTY * (min_length < MIN_WORD_LENGTH or not count)
                yield Correction(" ".join(parts), term, count or 1, MISSING_SPACE_LOG_PROBABILITY - penalty)


def _create_correction(model: Model, text: str, typo_log_probability: float) -> Iterator[Correction]:
    """Yield one correction if `text` is a content word of the corpus, and nothing otherwise."""
    entry = model.lexicon.lookup_token(text)
    if (
        entry
        and not model.lexicon.is_ignored(text)
        and (document_frequency := int(model.statistics.frequencies[0, entry.word])) > 0
    ):
        canonical_form = model.lexicon.words[model.lexicon.term_word[entry.term]]
        zipf_gap = max(get_folded_zipf(model, canonical_form) - get_folded_zipf(model, text), 0)
        zipf_gap += INFLECTION_ZIPF_PENALTY * (canonical_form != text)
        yield Correction(text, entry.term, document_frequency, typo_log_probability, -math.log(10) * zipf_gap)
