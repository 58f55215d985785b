"""Looks up query words in the model, and parses the `pov` option."""

from typing import NamedTuple

from expander.analysis.tokenizer import is_code, tokenize
from expander.errors import ExpanderError
from expander.model.lexicon import LexiconEntry
from expander.model.schema import Model

MAX_POV_WORDS = 32
MAX_POV_LENGTH = 100


class QueryWord(NamedTuple):
    # The word as typed, without outer punctuation.
    text: str
    # The lowercase tokens of `text`, or of its spelling correction, joined by spaces.
    normalized: str
    # One entry per known content token: two for "boundary-layer", none for an unknown word.
    entries: tuple[LexiconEntry, ...]
    is_stop_word: bool
    is_code: bool
    # The analyzed form of the whole word, then of each token.
    keys: tuple[str, ...]
    # Sum of the document frequencies of `entries`.
    document_frequency: int
    # IDs of the terms that contrast with any of `entries`.
    contrasting_terms: tuple[int, ...]


def analyze_word(model: Model, text: str, correction: str = "") -> QueryWord:
    """Look up `text` in the model, or `correction` if that is not empty."""
    lexicon, tokens = model.lexicon, tokenize(correction or text)
    content_tokens = [token for token in tokens if not lexicon.is_ignored(token)]
    entries = tuple(filter(None, map(lexicon.lookup_token, content_tokens)))
    key, document_frequency, contrasting_terms = lexicon.get_key(correction or text), 0, []
    for entry in entries:
        document_frequency += model.statistics.frequencies.data[0, entry.word]
        contrasting_terms += model.contrasts[entry.term][0].tolist()
    return QueryWord(
        text,
        " ".join(tokens),
        entries,
        not content_tokens,
        is_code(text),
        (key, *key.split()),
        document_frequency,
        tuple(contrasting_terms),
    )


def parse_pov(value: object) -> tuple[str, ...]:
    """Return the words of `value`, which is a comma-separated string or a list of such strings."""
    strings = [value] if isinstance(value, str) else value
    if not isinstance(strings, list | tuple) or not all(isinstance(string, str) for string in strings):
        raise ExpanderError("pov must be a list of words, or words separated by commas")
    words = tuple(filter(None, map(str.strip, ",".join(strings).split(","))))
    if len(words) > MAX_POV_WORDS or any(len(word) > MAX_POV_LENGTH for word in words):
        raise ExpanderError(f"pov takes at most {MAX_POV_WORDS} words of {MAX_POV_LENGTH} characters each")
    return words
