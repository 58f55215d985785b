"""The stored form of keyword field values, for `#@ban-values`.

A keyword field can be outside `--fields`, so a model stores hashes of its values and not their text.
"""

import hashlib

from expander.analysis.analyzer import Analyzer
from expander.analysis.tokenizer import tokenize
from expander.model.schema import Model

# Distinguishes a hash from the plain value that a model of format 2 or 3 stores.
HASH_PREFIX = "blake2b:"
_HASH_BYTES = 6


def get_block_stemmer(model: Model) -> str:
    """Return the name of the stemmer with which blocks and bans are matched."""
    return next((analyzer.stemmer for analyzer in model.analyzers.values() if analyzer.stemmer), "english")


def hash_terms(terms: tuple[str, ...]) -> str:
    content = " ".join(terms).encode(errors="replace")
    return HASH_PREFIX + hashlib.blake2b(content, digest_size=_HASH_BYTES).hexdigest()


def hash_keyword_values(model: Model) -> dict[str, list[str]]:
    """Return the sorted hashes of the analyzed `model.usage.keyword_values`, by field.

    Even a hash confirms a guess, so a value with a digit or "@", such as a phone number or an e-mail address,
    is omitted unless all its words are in the learned text.
    """

    def is_storable(value: str) -> bool:
        is_identifier = any(character.isdigit() or character == "@" for character in value)
        return not is_identifier or all(map(model.lexicon.lookup_token, tokenize(value)))

    analyzer = Analyzer(folds_accents=True, stemmer=get_block_stemmer(model))
    return {
        field: sorted({hash_terms(analyzer.analyze(value)) for value in values if is_storable(value)})
        for field, values in model.usage.keyword_values.items()
    }
