"""Map words to index terms with the engine's `_analyze` API."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from expander.engine.client import Engine, EngineError, quote_path_segment

# `index.analyze.max_token_count` defaults to 10,000 tokens per request, and a word may produce several.
_MAX_BATCH_SIZE = 4000
# Appended to each batch. Its tokens map to the last position only if all preceding offsets are as expected.
_SENTINEL_WORD = "marker"
_FILTER_PATH = "filter_path=tokens.token,tokens.start_offset"

type Tokens = list[dict[str, Any]]


def analyze_words(engine: Engine, index: str, analyzer: str, words: Sequence[str]) -> list[tuple[str, ...]]:
    """Return the terms of each word: none for a stop word, and several for a word such as "wi-fi"."""
    target = f"/{quote_path_segment(index)}/_analyze?{_FILTER_PATH}"

    def fetch_tokens(*texts: str) -> Tokens | None:
        """Return None if `texts` exceed the engine's token limit."""
        try:
            response = engine.request_json("POST", target, {"analyzer": analyzer, "text": texts})
        except EngineError as error:
            if "max_token_count" not in str(error):
                raise
            return None
        return list(response.get("tokens", []))

    def analyze_word(word: str) -> tuple[str, ...]:
        return tuple(token["token"] for token in fetch_tokens(word) or [])

    sentinel_terms = analyze_word(_SENTINEL_WORD)
    terms: list[tuple[str, ...]] = []
    # The batch size is halved after a failed batch, and grows by an eighth after a successful batch.
    batch_size = _MAX_BATCH_SIZE
    while batch := words[len(terms) : len(terms) + batch_size]:
        if len(batch) == 1:
            terms.append(analyze_word(batch[0]))
        else:
            tokens = fetch_tokens(*batch, _SENTINEL_WORD)
            if tokens is None or (batch_terms := _group_by_word(batch, tokens))[-1] != sentinel_terms:
                batch_size = len(batch) // 2
                continue
            terms += batch_terms[:-1]
        batch_size = min(_MAX_BATCH_SIZE, batch_size + batch_size // 8 + 1)
    return terms


def _group_by_word(words: Sequence[str], tokens: Tokens) -> list[tuple[str, ...]]:
    """Return the terms of each word, followed by the terms of the sentinel.

    The engine analyzes each text separately, but offsets are cumulative: they count UTF-16 code units, with
    a gap of 1 between texts.
    """
    start_offsets = [0, *accumulate(len(word.encode("utf-16-le")) // 2 + 1 for word in words)]
    groups: list[list[str]] = [[] for _ in start_offsets]
    for token in tokens:
        groups[bisect_right(start_offsets, token["start_offset"]) - 1].append(token["token"])
    return [tuple(group) for group in groups]
