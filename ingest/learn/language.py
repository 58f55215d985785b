"""Detect the documents' language and load its word frequencies, using the wordfreq package."""

from collections.abc import Sequence
from functools import cache
from itertools import islice

import numpy as np
import wordfreq

from expander.model.statistics import Language
from expander.model.strings import MAX_WORD_BYTES, StringTable

MAX_LANGUAGE_WORDS = 100_000
_PROBE_COUNT = 300
# Probes are looked up among this many of each language's most common words. A short list would fail on
# titles, which contain few function words.
_DETECTION_WORD_COUNT = 20_000
# A match scores 1 at the first rank, and this much less at the last.
_MAX_RANK_PENALTY = 0.5
_MIN_MEAN_SCORE = 0.1
# Other languages borrow English words, so English wins a near tie.
_ENGLISH_BOOST = 1.1
# A frequency of 1, as a Zipf value in hundredths.
_MAX_CENTIZIPF = 900


def detect_language(common_words: Sequence[str]) -> Language:
    """Return the language of `common_words` (most common first), or an empty `Language` if none matches."""
    probes = list(islice((word for word in common_words if word.isalpha()), _PROBE_COUNT))
    scores = {code: _score_language(code, probes) for code in sorted(wordfreq.available_languages("small"))}
    scores["en"] *= _ENGLISH_BOOST
    code = max(scores, key=scores.__getitem__)
    return load_language(code) if scores[code] > _MIN_MEAN_SCORE * len(probes) else Language()


@cache
def load_language(code: str) -> Language:
    # Bucket n contains the words whose frequency is n centibels below 1.
    buckets = enumerate(wordfreq.read_cBpack(wordfreq.available_languages("best")[code]))
    entries = (
        (word, _MAX_CENTIZIPF - bucket)
        for bucket, words in buckets
        for word in words
        if word.isalpha() and len(word.encode()) <= MAX_WORD_BYTES
    )
    words, zipfs = zip(*islice(entries, MAX_LANGUAGE_WORDS), strict=True)
    table = StringTable.encode(words)
    order = np.argsort(table, kind="stable")
    return Language(code, StringTable.from_sorted(table[order]), np.array(zipfs, np.uint16)[order])


def _score_language(code: str, probes: Sequence[str]) -> float:
    ranks = _load_ranks(code)
    return sum(
        1 - _MAX_RANK_PENALTY * ranks[word] / _DETECTION_WORD_COUNT for word in probes if word in ranks
    )


@cache
def _load_ranks(code: str) -> dict[str, int]:
    buckets = wordfreq.read_cBpack(wordfreq.available_languages("small")[code])
    words = islice((word for bucket in buckets for word in bucket), _DETECTION_WORD_COUNT)
    return {word: rank for rank, word in enumerate(words)}
