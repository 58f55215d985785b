"""Imports Algolia's synonym objects."""

from typing import Any

from expander.rules.format import RuleError, SkippedRule, Synonyms, Term, clean_term_at

# By lowercase type: the key of the source, the key of the terms, and their weight. Algolia ranks an
# alternative correction as a match with one or two typos.
_SCHEMAS = {
    "synonym": (None, "synonyms", None),
    "onewaysynonym": ("input", "synonyms", None),
    "altcorrection1": ("word", "corrections", 0.6),
    "altcorrection2": ("word", "corrections", 0.4),
}


def is_algolia_synonym(item: object) -> bool:
    return isinstance(item, dict) and str(item.get("type")).lower() in (*_SCHEMAS, "placeholder")


def import_algolia_synonym(item: dict[str, Any], location: str) -> Synonyms | SkippedRule:
    if (synonym_type := item["type"].lower()) == "placeholder":
        return SkippedRule("placeholders", f"{location}: {item.get('placeholder')}")
    source_key, terms_key, weight = _SCHEMAS[synonym_type]
    sources, terms = [item.get(source_key)] if source_key else [], item.get(terms_key)
    if not (isinstance(terms, list) and terms and all(isinstance(term, str) for term in terms)):
        raise RuleError(f"{location}: expected a list of strings in {terms_key!r}")
    if not all(isinstance(source, str) for source in sources):
        raise RuleError(f"{location}: expected a string in {source_key!r}")
    return Synonyms(
        tuple(clean_term_at(str(source), location) for source in sources),
        tuple(Term(clean_term_at(term, location), weight) for term in terms),
    )
