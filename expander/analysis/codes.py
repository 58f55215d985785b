"""Generates other ways to write one code or word. Callers check these candidates against the model."""

from collections.abc import Callable, Iterator
from itertools import islice, pairwise, product

import regex

MAX_CODE_SEGMENTS = 5
MAX_TRANSLITERATIONS = 16
MIN_COMPOUND_PART_LENGTH = 3
MAX_COMPOUND_PARTS = 4
# A run of letters, or a number. Decimal separators and fraction bars are part of the number.
_SEGMENT = regex.compile(r"[\p{L}\p{M}]+|\d+(?:[.,/]\d+)*")
_SEGMENTED_CODE = regex.compile(rf"(?:(?>{_SEGMENT.pattern})[-_./]?)+")
_CASE_BOUNDARY = regex.compile(r"\p{Ll}\p{Lu}")
_DIGRAPHS = {"ä": "ae", "ö": "oe", "ü": "ue", "ß": "ss", "å": "aa"}
_TRANSLITERATIONS = _DIGRAPHS | {digraph: letter for letter, digraph in _DIGRAPHS.items()}
_TRANSLITERATED = regex.compile(f"({'|'.join(_TRANSLITERATIONS)})")
# Letters that join the parts of a compound in Germanic languages: Hund-e-leine, Arbeit-s-hose.
_LINKING_ELEMENTS = ("", "s", "e", "n", "en", "es", "er")


def generate_code_spellings(code: str) -> Iterator[str]:
    """Yield the lowercase `code` with and without a space at each separator and letter-digit boundary."""
    if not _SEGMENTED_CODE.fullmatch(code):
        return
    segments = _SEGMENT.findall(code)
    if not 1 < len(segments) <= MAX_CODE_SEGMENTS:
        return
    # Joining two numbers would give a different number.
    separators = [
        (" ",) if left[-1].isdigit() and right[0].isdigit() else ("", " ")
        for left, right in pairwise(segments)
    ]
    for choice in product(*separators):
        yield segments[0] + "".join(map(str.__add__, choice, segments[1:], strict=True))


def generate_transliterations(word: str) -> Iterator[str]:
    """Yield the lowercase `word` with umlauts and their digraphs exchanged: "säge" for "saege"."""
    options = [
        (part, _TRANSLITERATIONS[part]) if index % 2 else (part,)
        for index, part in enumerate(_TRANSLITERATED.split(word))
    ]
    return map("".join, islice(product(*options), 1, MAX_TRANSLITERATIONS))


def split_compound(
    word: str, is_word: Callable[[str], bool], max_parts: int = MAX_COMPOUND_PARTS
) -> Iterator[tuple[str, ...]]:
    """Yield each split of `word` into 2 to `max_parts` parts that satisfy `is_word`."""
    for length in range(MIN_COMPOUND_PART_LENGTH, len(word) - MIN_COMPOUND_PART_LENGTH + 1):
        if not is_word(first := word[:length]):
            continue
        for link in _LINKING_ELEMENTS:
            rest = word[length + len(link) :]
            if word.startswith(link, length) and len(rest) >= MIN_COMPOUND_PART_LENGTH:
                if is_word(rest):
                    yield first, rest
                elif max_parts > 2:
                    yield from ((first, *parts) for parts in split_compound(rest, is_word, max_parts - 1))


def count_case_boundaries(text: str) -> int:
    """Count the lowercase letters that precede an uppercase letter: 3 in "CrashLoopBackOff"."""
    return 0 if text.islower() else len(_CASE_BOUNDARY.findall(text))
