"""Tokenization and word classification, shared by model building and query planning."""

import re
from typing import NamedTuple

import regex

# Japanese and Chinese have no spaces. A run of one script is nearly always a word, or a sequence of
# particles (hiragana). Long runs of Han characters are Chinese clauses, and are split into pairs.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー"
_UNSPACED_WORD = r"(?<!\p{Han})\p{Han}{1,6}(?!\p{Han})|\p{Han}{1,2}|[\p{Katakana}ー]+|\p{Hiragana}+"
_LETTER = rf"[\w--[{_UNSPACED}]]"
# As in the engine's standard tokenizer, "don't", "u.s.a" and "1,000" are one token each.
TOKEN_PATTERN = rf"{_LETTER}+(?:(?:['’.]|(?<=\d),(?=\d)){_LETTER}+)*|{_UNSPACED_WORD}"

_TOKEN = regex.compile(TOKEN_PATTERN, regex.V1)
_QUERY_WORD = regex.compile(rf"{_LETTER}(?:[^\s{_UNSPACED}]*{_LETTER})?[+#]*|{_UNSPACED_WORD}", regex.V1)
# A no-break space is not a separator here, because some analyzers do not split at it.
_NON_WHITESPACE_RUN = re.compile(r"[^ \t\r\n\u3000]+")
_UNSPACED_CHARACTER = regex.compile(f"[{_UNSPACED}]")
_PLAIN_WORD = regex.compile(r"[\p{L}\p{M}]{2,}(?:[ -][\p{L}\p{M}]+)*")
_CODE_CHARACTER = regex.compile(r"[\d_+#@]")
_HIRAGANA = regex.compile(r"\p{Hiragana}+")

# English function words, which are never added to a query or used in an explanation. Other languages rely on
# their analyzer's stop words and on document frequency.
STOP_WORDS = frozenset(
    """
    a about above across after again against all almost along already also although always am among an and
    another any anybody anyone anything are aren't around as at be because been before being below beside
    besides between beyond both but by can can't cannot could couldn't did didn't do does doesn't doing don't
    done during e.g each either else enough especially etc even ever every few for from further had hadn't has
    hasn't have haven't having he he's hence her here hers herself him himself his how however i i'm i.e i've
    if in including into is isn't it it's its itself just least less many may me might more moreover most
    mostly much must my myself neither never no nor not of off often on once only onto or other others
    otherwise our ours ourselves out over own per perhaps please quite rather really said same says several
    shall she she's should since so some someone something sometimes still such than that that's the their
    theirs them themselves then there there's thereby therefore these they they're this those though through
    throughout thus to too toward towards under unless until up upon us usually very via was wasn't we we're
    we've were weren't what what's whatever when whenever where whereas whether which while who whom whose
    why will with within without won't would wouldn't yet you you're your yours yourself
    """.split()  # noqa: SIM905
)


class Word(NamedTuple):
    """A query word. `raw_text` is `query[start:end]`; `text` is the same without outer punctuation."""

    text: str
    raw_text: str
    start: int
    end: int


def split_query(text: str) -> list[Word]:
    """Split `text` at whitespace and within unspaced scripts. "wi-fi", "KX-4410" and "&" are single words."""
    words: list[Word] = []
    for run in _NON_WHITESPACE_RUN.finditer(text):
        raw_text, start = run[0], run.start()
        matches = [] if raw_text.isascii() and raw_text.isalnum() else list(_QUERY_WORD.finditer(raw_text))
        if len(matches) > 1:  # A script without spaces.
            words += (
                Word(match[0], match[0], start + match.start(), start + match.end()) for match in matches
            )
        else:
            words.append(Word(matches[0][0] if matches else raw_text, raw_text, start, run.end()))
    return words


def normalize(text: str) -> str:
    return text.lower().replace("’", "'")


def tokenize(text: str) -> list[str]:
    """Return the lowercase tokens of `text`, as the model counts them."""
    return text.lower().split() if is_spaced_ascii(text) else _TOKEN.findall(normalize(text))


def is_spaced_ascii(text: str) -> bool:
    """Return whether `text` has only ASCII letters, digits and spaces, so that `str.split` tokenizes it."""
    return text.isascii() and text.replace(" ", "").isalnum()


def is_stop_word(token: str) -> bool:
    """Return whether `token` is an English function word, or consists of hiragana."""
    return token in STOP_WORDS or (not token.isascii() and _HIRAGANA.fullmatch(token) is not None)


def is_code(text: str) -> bool:
    """Return whether `text` is a number, a product code or another identifier, which has no synonyms."""
    return not text.isalpha() and _CODE_CHARACTER.search(text) is not None


def is_plain_word(word: str) -> bool:
    """Return whether `word` is alphabetic and not a stop word, as added and displayed terms must be."""
    return _PLAIN_WORD.fullmatch(word) is not None and not is_stop_word(word)


def is_unspaced(text: str) -> bool:
    """Return whether `text` contains a Han, hiragana or katakana character."""
    return not text.isascii() and _UNSPACED_CHARACTER.search(text) is not None
