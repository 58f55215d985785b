"""Finds the negations and the head phrase of a query in English, French, German or Spanish."""

from collections.abc import Iterator, Sequence

from expander.analysis.tokenizer import is_stop_word, tokenize

# These negate the next content word. All languages apply to every index, since catalogues mix them.
_PREFIX_NEGATIONS = frozenset(
    """
    without no not non never except excluding anti
    sans pas ni aucun aucune sauf hors exempt exempte
    ohne nicht kein keine keinen keiner keinem keines außer ausser
    sin ningún ninguna excepto libre libres
    """.split()  # noqa: SIM905
)
# These negate the preceding word, or their own first part: "peanut free", "glutenfrei".
_NEGATING_SUFFIXES = ("free", "frei", "freie", "freier", "freies", "freien", "freiem")
# Between a negation and its word: "libre de gluten", "frei von Laktose".
_LINKING_WORDS = frozenset("de du des d' la le les el un une una von ein eine einen".split())  # noqa: SIM905
# A preposition ends the head phrase. "of" does not: the head of "set of chairs" is "chairs".
_PREPOSITIONS = frozenset(
    """
    for with without in on to from that under over near by
    pour avec sans en à dans sur für mit ohne aus zum zur von im para con sin
    """.split()  # noqa: SIM905
)
# Languages in which a noun precedes its modifiers.
_HEAD_INITIAL_LANGUAGES = frozenset({"fr", "es", "it", "pt", "ca", "ro"})
# Dictionaries list these as nouns, but they do not name what a query is for: colors, and nouns so general
# that the preceding noun decides, as in "soundproofing material".
NON_HEAD_NOUNS = frozenset(
    """
    beige black blue bronze brown burgundy cream gold gray green grey ivory khaki magenta maroon navy pink
    purple red silver tan teal turquoise violet white yellow
    accessories accessory appliance appliances equipment goods item items material materials model product
    products sale sales size special style supplies system type unit units
    """.split()  # noqa: SIM905
)


def iter_negations(words: Sequence[str]) -> Iterator[tuple[int, ...]]:
    """Yield, for each negation in the lowercase `words`, its index and those of the words it applies to."""
    for index, word in enumerate(words):
        tokens = tokenize("without" if word == "w/o" else word)
        next_word = words[index + 1] if index + 1 < len(words) else ""
        if word in _NEGATING_SUFFIXES and next_word not in ("of", "from", "von"):
            if index:
                yield index, index - 1
        elif len(tokens) == 1 and (tokens[0] in _PREFIX_NEGATIONS or word in _NEGATING_SUFFIXES):
            for other_index in range(index + 1, len(words)):
                if not (is_stop_word(words[other_index]) or words[other_index] in _LINKING_WORDS):
                    yield index, other_index
                    break
        elif word.endswith(_NEGATING_SUFFIXES) or not _PREFIX_NEGATIONS.isdisjoint(tokens):
            yield (index,)


def list_head_candidates(words: Sequence[str], language: str) -> list[int]:
    """Return the indices of the lowercase `words` before the first preposition, likeliest head first."""
    end = next(
        (
            index
            for index in range(1, len(words))
            if words[index] in _PREPOSITIONS and _is_preposition(words, index)
        ),
        len(words),
    )
    indices = list(range(end))
    return indices if language in _HEAD_INITIAL_LANGUAGES else indices[::-1]


def _is_preposition(words: Sequence[str], index: int) -> bool:
    """Return false for a unit or a range, as in "6 in pipe" and "6 to 8 ft ladder"."""
    return not words[index - 1][-1:].isdigit()
