"""Recognizes two grammatical forms of one word or phrase."""

from functools import cache

import Stemmer

from expander.analysis.analyzer import Analyzer, fold_accents
from expander.analysis.tokenizer import tokenize
from expander.analysis.variants import generate_plurals, is_inflection


def is_inflected_form(text: str, other_text: str, language: str) -> bool:
    """Return whether the texts differ only by inflection. `language` is a code such as "fr", or empty."""
    tokens, other_tokens = tokenize(text), tokenize(other_text)
    return len(tokens) == len(other_tokens) and all(
        token == other or _is_inflected_token(token, other, language or "en")
        for token, other in zip(tokens, other_tokens, strict=True)
    )


def _is_inflected_token(token: str, other: str, language: str) -> bool:
    if language == "en" and (token in generate_plurals(other) or other in generate_plurals(token)):
        return True
    stem = _get_stemming_analyzer(language).analyze_token
    if stem(token) != stem(other):
        return False
    # Stemmers also conflate derivations (organ, organic) and spellings (Strasse, Straße).
    return is_inflection(token, other) if language == "en" else fold_accents(token) != fold_accents(other)


@cache
def _get_stemming_analyzer(language: str) -> Analyzer:
    try:
        Stemmer.Stemmer(language)
    except KeyError:
        return Analyzer()
    return Analyzer(stemmer=language)
