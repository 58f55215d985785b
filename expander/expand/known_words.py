"""Evidence that a typed word is spelled correctly: from keyword values, titles and the language."""

import re
from bisect import bisect_left

import numpy as np

from expander.analysis.analyzer import Analyzer
from expander.model.arrays import Array
from expander.model.schema import Model
from expander.model.statistics import Language
from expander.rules.keyword_values import get_block_stemmer, hash_terms

_TITLE_FIELD_PATTERN = re.compile("title|name|headline|subject", re.IGNORECASE)
# If no field has such a name, the shortest field is the title, up to this mean number of words.
MAX_MEAN_TITLE_LENGTH = 25
# A word is plausible if each of its byte trigrams occurs in this fraction of the language's words.
MIN_TRIGRAM_RATE = 1e-4
_TRIGRAM_BUCKET_COUNT = 262_139
# By language code. All models of one language have the same word list.
_trigram_flags: dict[str, Array] = {}


def find_keyword_fields(model: Model, text: str) -> list[str]:
    """Return the keyword fields that have the lowercase value `text`. This ignores masks."""
    analyzer = Analyzer(folds_accents=True, stemmer=get_block_stemmer(model))
    # Models of formats 2 and 3 store plain values.
    keys = hash_terms(analyzer.analyze(text)), text
    return [
        name
        for name, values in model.usage.keyword_values.items()
        if any(values[(index := bisect_left(values, key)) : index + 1] == [key] for key in keys)
    ]


def is_title_word(model: Model, word: str) -> bool:
    return any(model.get_document_frequency(name, word) for name in _list_title_fields(model))


def _list_title_fields(model: Model) -> list[str]:
    statistics = model.statistics
    if names := list(filter(_TITLE_FIELD_PATTERN.search, statistics.field_rows)):
        return names
    lengths = [
        (statistics.field_sizes[name] / statistics.documents[row], name)
        for name, row in statistics.field_rows.items()
        if statistics.documents[row]
    ]
    return [name for length, name in sorted(lengths)[:1] if length <= MAX_MEAN_TITLE_LENGTH]


def get_folded_zipf(model: Model, word: str) -> float:
    """Return the Zipf frequency of the lowercase `word`. The word list is case-folded: "weiß" is "weiss"."""
    zipf = model.get_zipf(word.casefold())
    if model.language.code == "tr" and word.startswith("i"):  # `str.lower` maps "I" to the dotted "i".
        return max(zipf, model.get_zipf("ı" + word[1:]))
    return zipf


def is_plausible_word(language: Language, word: str) -> bool:
    """Return whether `word` has only letter sequences of `language`, as "dorel" has and "bkender" has not."""
    if not language.code:
        return False
    if language.code not in _trigram_flags:
        words = language.words
        text = np.insert(np.frombuffer(words.text, np.uint8), words.starts, 0)
        counts = np.bincount(_hash_trigrams(text), minlength=_TRIGRAM_BUCKET_COUNT)
        _trigram_flags[language.code] = counts >= MIN_TRIGRAM_RATE * len(words)
    text = np.frombuffer(f"\0{word.casefold()}\0".encode(), np.uint8)
    return bool(_trigram_flags[language.code][_hash_trigrams(text)].all())


def _hash_trigrams(text: Array) -> Array:
    codes = text.astype(np.int32)
    hashes: Array = (codes[:-2] << 16 | codes[1:-1] << 8 | codes[2:]) % _TRIGRAM_BUCKET_COUNT
    return hashes
