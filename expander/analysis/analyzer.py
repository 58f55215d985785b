"""A local approximation of an engine analyzer, so that planning a search needs no `_analyze` request."""

import threading
import unicodedata
from dataclasses import dataclass
from functools import cache
from typing import Any

import regex
import Stemmer

from expander.analysis.tokenizer import TOKEN_PATTERN, Word, is_spaced_ascii, normalize
from expander.cache import memoize

_TOKEN = regex.compile(rf"{TOKEN_PATTERN}|\p{{Extended_Pictographic}}", regex.V1)
_ACCENT = regex.compile(r"(?<=\p{Latin})\p{Mn}+")
_NON_DECOMPOSABLE_LETTERS = str.maketrans(
    {"ß": "ss", "æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ı": "i"}
)
_POSSESSIVE_OR_ARTICLE = regex.compile(r"'s$|^(?:[cdjlmnst]|qu|un|[dn]ell|all|sull)'")
# Harman's S-stemmer removes only English plural endings, so "lighting" and "light" stay distinct.
PLURAL_STEMMER = "plurals"
_PLURAL = regex.compile(r"(?<=\w[^ae])ies$|(?<=\w\w)(?<![us]|[aeio]e)s$")
# Snowball stemmer objects are stateful, and so not thread-safe.
_STEMMER_LOCK = threading.Lock()


@dataclass(frozen=True)
class Analyzer:
    """The observed properties of a search analyzer. The field names are stored in the model."""

    # True if it splits only at whitespace, so that "c++" and "c#" differ.
    keeps_symbols: bool = False
    folds_accents: bool = False
    # The most similar Snowball algorithm, or PLURAL_STEMMER, or "" if it does not stem.
    stemmer: str = ""
    stop_words: frozenset[str] = frozenset()
    # True if a word's terms do not depend on adjacent words. False with shingle or synonym filters.
    is_wordwise: bool = False
    # If it emits subwords (n-grams, compound parts), the name of an analyzer that emits only whole words.
    whole_words: str = ""
    # True for the analyzer that produced the model's terms.
    is_main: bool = False

    def tokenize(self, text: str) -> tuple[str, ...]:
        """Return the lowercase tokens of `text`, including stop words."""
        return _tokenize(text, self.keeps_symbols)

    def analyze(self, text: str) -> tuple[str, ...]:
        """Return the folded and stemmed tokens of `text`. Stop words are kept to distinguish phrases."""
        return tuple(map(self.analyze_token, self.tokenize(text)))

    def analyze_token(self, token: str) -> str:
        return _analyze_token(token, self.folds_accents, self.stemmer)

    def drops_all_tokens(self, text: str) -> bool:
        return self.stop_words.issuperset(self.tokenize(text))

    def keeps_boundary_tokens(self, text: str) -> bool:
        """Return whether the first and last tokens are kept. If not, "vitamin a" matches any vitamin."""
        tokens = self.tokenize(text)
        return bool(tokens) and tokens[0] not in self.stop_words and tokens[-1] not in self.stop_words


@memoize
def _tokenize(text: str, keeps_symbols: bool) -> tuple[str, ...]:
    text = normalize(unicodedata.normalize("NFC", text))
    return tuple(text.split() if keeps_symbols or is_spaced_ascii(text) else _TOKEN.findall(text))


@memoize
def _analyze_token(token: str, folds_accents: bool, stemmer: str) -> str:
    if folds_accents:
        token = fold_accents(token)
    if not stemmer:
        return token
    token = _POSSESSIVE_OR_ARTICLE.sub("", token)
    if stemmer == PLURAL_STEMMER:
        return _PLURAL.sub(lambda match: "y" * (match[0] == "ies"), token)
    with _STEMMER_LOCK:
        stem = str(_get_stemmer(stemmer).stemWord(token.encode(errors="replace")).decode())
    # The engine's light stemmer conflates "luces" and "luz".
    return stem.replace("z", "c") if stemmer == "spanish" else stem


@cache
def _get_stemmer(algorithm: str) -> Any:
    """Return a stemmer without the library's own cache, which has no limit in bytes."""
    return Stemmer.Stemmer(algorithm, 0)


def split_word(word: Word) -> list[Word]:
    """Split `word` as the standard tokenizer does. Return `[word]` if that gives fewer than two tokens."""
    matches = [] if word.raw_text.isalnum() else list(_TOKEN.finditer(word.raw_text))
    parts = [
        Word(match[0], match[0], word.start + match.start(), word.start + match.end()) for match in matches
    ]
    return parts if len(parts) > 1 else [word]


def fold_accents(text: str) -> str:
    return (
        text
        if text.isascii()
        else _ACCENT.sub("", unicodedata.normalize("NFKD", text)).translate(_NON_DECOMPOSABLE_LETTERS)
    )


def find_stemmer(name: str) -> str:
    """Return the `Analyzer.stemmer` value for an analyzer or filter `name`, such as "light_german"."""
    name = name.lower()
    if name in ("english", "porter", "porter_stem"):
        return "porter"
    if name in ("minimal_english", "plural_english", "possessive_english"):
        return PLURAL_STEMMER * (name != "possessive_english")
    matching_algorithms = (
        algorithm
        for algorithm in Stemmer.algorithms()
        if algorithm in name.replace("brazilian", "portuguese")
    )
    return "english" if name in ("kstem", "porter2") else next(matching_algorithms, "")
