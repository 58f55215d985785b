"""Named queries, through which the engine reports the expansions that each hit matches.

A name encodes its expansion, because a request for a scroll page does not include the query.
"""

import hashlib
import secrets
from typing import cast, get_args

from expander.expand.plan import Expansion, Origin
from expander.rewrite.dsl import Json

QUERY_NAME_PREFIX = "~expander~"
# For detecting these names in a response body without parsing it.
QUERY_NAME_PREFIX_BYTES = QUERY_NAME_PREFIX.encode()
# Names are signed because a `wrapper` query can hide a forged name from request validation. A caller could
# use a forged name to test whether the model contains an expansion.
_SIGNING_KEY = secrets.token_bytes(16)
_SIGNATURE_BYTES = 6


class QueryNames:
    """The query names of one request. Each is unique, because the engine keeps one clause per name."""

    def __init__(self, *, names_expansions: bool = False) -> None:
        self.names_expansions = names_expansions
        # Both are keyed by query name. `words` holds the query words of a relaxed request.
        self.expansions: dict[str, Expansion] = {}
        self.words: dict[str, str] = {}
        # For each of those words: the queries, one per clause, that match it or one of its expansions.
        self.word_queries: dict[str, list[Json]] = {}
        # Every expansion in the request, named or not, with its highest boost in any field.
        self.boosts: dict[Expansion, float] = {}

    def register_expansion(self, expansion: Expansion, boost: float) -> Json:
        """Record `boost` and return the clause's `_name` option, or `{}` if `names_expansions` is false."""
        self.boosts[expansion] = max(boost, self.boosts.get(expansion, 0))
        if not self.names_expansions:
            return {}
        term = expansion.term.replace("\t", " ")
        payload = f"{expansion.origin}\t{term}\t{expansion.source}"
        signature = hashlib.blake2s(
            payload.encode(errors="replace"), digest_size=_SIGNATURE_BYTES, key=_SIGNING_KEY
        ).hexdigest()
        name = f"{QUERY_NAME_PREFIX}{len(self.expansions)}.{signature}\t{payload}"
        self.expansions[name] = expansion
        return {"_name": name}

    def register_word(self, word: str, query: Json) -> Json:
        """Record that `query` matches the query word `word`, and return its `_name` option."""
        self.word_queries.setdefault(word, []).append(query)
        name = f"{QUERY_NAME_PREFIX}word {len(self.words)}"
        self.words[name] = word
        return {"_name": name}


def parse_query_name(name: str) -> Expansion | None:
    """Return an expansion with the term, source and origin encoded in `name`, or None if it encodes none."""
    match name.split("\t", 3):
        case [_, origin, term, source] if origin in get_args(Origin):
            return Expansion(term, source, start_index=0, end_index=0, origin=cast(Origin, origin), boost=0)
    return None
