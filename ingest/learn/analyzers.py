"""Describe the index's search analyzers, from their definitions and from their output for probe words."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from expander.analysis.analyzer import PLURAL_STEMMER, Analyzer, find_stemmer
from expander.analysis.tokenizer import STOP_WORDS
from ingest.learn.vocabulary import Analyze

# This many of the documents' most common words are analyzed to detect stop words.
STOP_WORD_PROBE_COUNT = 2_000
_NON_STEMMING_ANALYZERS = {"standard", "simple", "whitespace", "stop"}
_ANALYZER_BY_STEMMER = {"porter": "english", PLURAL_STEMMER: "standard", "": "standard"}
_STEMMER_FILTERS = {"stemmer", "snowball", "porter_stem", "kstem"}
_SUBWORD_FILTERS = {"edge_ngram", "ngram", "dictionary_decompounder", "hyphenation_decompounder"}
# "Wordwise" components process each word independently of its neighbors.
_WORDWISE_TOKENIZERS = {"standard", "whitespace", "letter", "lowercase", "classic", "uax_url_email"}
_WORDWISE_FILTERS = {
    *("lowercase", "uppercase", "asciifolding", "icu_folding", "stop", "elision", "apostrophe", "trim"),
    *("length", "keyword_marker", "stemmer_override", "decimal_digit", "cjk_width", "german_normalization"),
    *_STEMMER_FILTERS,
}


def describe_analyzers(
    names: Iterable[str],
    main_analyzer: str,
    index_settings: Mapping[str, Any],
    analyze: Analyze,
    common_words: Sequence[str],
) -> dict[str, Analyzer]:
    """Return an `Analyzer` for each of `names`. `index_settings` has flat, dotted keys."""
    words = sorted({*STOP_WORDS, *common_words[:STOP_WORD_PROBE_COUNT]})
    analyzers = {}
    for name in sorted(set(names)):
        symbol_terms, accented, unaccented, *word_terms = analyze(name, ["c++", "canapé", "canape", *words])
        stemmer, is_wordwise, emits_subwords = _parse_definition(name, index_settings)
        analyzers[name] = Analyzer(
            keeps_symbols=any("+" in term for term in symbol_terms),
            folds_accents=accented == unaccented,
            stemmer=stemmer,
            stop_words=frozenset(word for word, terms in zip(words, word_terms, strict=True) if not terms),
            is_wordwise=is_wordwise,
            whole_words=_ANALYZER_BY_STEMMER.get(stemmer, stemmer) if emits_subwords else "",
            is_main=name == main_analyzer,
        )
    return analyzers


def _parse_definition(name: str, index_settings: Mapping[str, Any]) -> tuple[str, bool, bool]:
    """Return (stemmer, is wordwise, emits subword tokens) for the analyzer `name`."""

    def get_setting(section: str, component: str, key: str, default: Any = "") -> Any:
        return index_settings.get(f"index.analysis.{section}.{component}.{key}", default)

    tokenizer = get_setting("analyzer", name, "tokenizer")
    if not tokenizer:
        analyzer_type = get_setting("analyzer", name, "type", name)
        is_snowball = analyzer_type == "snowball"
        stemmer = find_stemmer(
            get_setting("analyzer", name, "language", "english") if is_snowball else analyzer_type
        )
        return stemmer, analyzer_type in _NON_STEMMING_ANALYZERS or bool(stemmer), False
    filter_names = get_setting("analyzer", name, "filter", [])
    filter_types = {
        filter_name: get_setting("filter", filter_name, "type", filter_name)
        for filter_name in ([filter_names] if isinstance(filter_names, str) else filter_names)
    }
    languages = [
        get_setting("filter", filter_name, "language")
        or get_setting("filter", filter_name, "name")
        or ("english" if filter_type in ("stemmer", "snowball") else filter_type)
        for filter_name, filter_type in filter_types.items()
        if filter_type in _STEMMER_FILTERS or filter_type.endswith("_stem")
    ]
    is_wordwise = (
        get_setting("tokenizer", tokenizer, "type", tokenizer) in _WORDWISE_TOKENIZERS
        and _WORDWISE_FILTERS.issuperset(filter_types.values())
        and not get_setting("analyzer", name, "char_filter")
    )
    stemmer = next(filter(None, map(find_stemmer, reversed(languages))), "")
    return stemmer, is_wordwise, not _SUBWORD_FILTERS.isdisjoint(filter_types.values())
