"""Random rules and queries match every `synonym_graph` hit, and never match on only part of a term."""

import random

import pytest

from expander.rules.blocks import Blocks
from expander.rules.export import build_engine_synonyms, iter_curated_pairs
from expander.rules.format import Synonyms, Term, format_rules

ENGLISH = (
    "wardrobe/wardrobes closet/closets run/running/runs battery/batteries cell box/boxes ice dog/dog's hot"
)
SYMBOLS = "c++/C++ c# c .net/.NET net wi-fi/Wi-Fi wi fi e-mail mail 3d 007 7 🍕 at&t u.s.a"
ACCENTS = "canapé/canape/CANAPÉ cafe/café élan/Elan straße/strasse œuvre/oeuvre smørre/smorre año/ano Åre/are"
GERMAN = (
    "haus/häuser/hauses stuhl/stühle/stuhls tür/türen/tuer öl/oel/öle straße/strassen bett/betten ei/eier"
)
FRENCH = (
    "cheval/chevaux avion/l'avion/avions école/l'école/écoles/ecole eau/eaux/d'eau chaise/chaises lit/lits"
)
SPANISH = "luz/luces camión/camiones/camion niño/niña/niños sofá/sofas mesa/mesas árbol/arboles pez/peces"
RUSSIAN = "стол/столы/столов книга/книги/книгу ёлка/елки диван/дивана/Диваны окно/окна дом/дома"


def create_stemmer_filter(language):
    return {"type": "stemmer", "language": language}


ELISION = {"type": "elision", "articles": ["l", "d"], "articles_case": True}
# (tokenizer, filters after lowercase, vocabulary). A "/" separates the forms of one word.
ANALYZERS = {
    "whitespace": ("whitespace", [], SYMBOLS),
    "standard": ("standard", [], SYMBOLS),
    "folding": ("standard", ["asciifolding"], ACCENTS),
    "english": (
        "standard",
        [create_stemmer_filter("possessive_english"), create_stemmer_filter("english")],
        ENGLISH,
    ),
    "kstem": ("standard", ["kstem"], ENGLISH),
    "minimal english": ("standard", [create_stemmer_filter("minimal_english")], ENGLISH),
    "german": ("standard", ["german_normalization", create_stemmer_filter("light_german")], GERMAN),
    "french": ("standard", [ELISION, create_stemmer_filter("light_french")], FRENCH),
    "spanish": ("standard", [create_stemmer_filter("light_spanish")], SPANISH),
    "russian": ("standard", [create_stemmer_filter("russian")], RUSSIAN),
}
RULE_SET_COUNT, QUERY_COUNT, DOCUMENT_COUNT = 5, 20, 150


def generate_phrase(rng, words, lengths=(1, 1, 1, 2)):
    return " ".join(rng.choice(forms) for forms in rng.sample(words, rng.choice(lengths)))


def generate_rules(rng, words):
    def generate_phrases(min_count):
        return tuple(
            dict.fromkeys(generate_phrase(rng, words) for _ in range(rng.randint(min_count, min_count + 1)))
        )

    return [
        Synonyms(generate_phrases(1), tuple(map(Term, generate_phrases(1))))
        if rng.random() < 0.5
        else Synonyms((), tuple(map(Term, generate_phrases(2))))
        for _ in range(3)
    ]


def export_rules(rules):
    """Return exported lines, which repeat the source. Alone on the right, "ice box" would match "ice"."""
    return [rule.line for rule in build_engine_synonyms(iter_curated_pairs(rules), Blocks([], {}))]


@pytest.mark.parametrize("name", ANALYZERS)
def test_rules_match_the_hits_of_engine_synonyms(create_catalog, name):
    tokenizer, filter_definitions, vocabulary = ANALYZERS[name]
    rng, words = random.Random(name), [forms.split("/") for forms in vocabulary.split()]
    rule_sets = {f"rules{number}": generate_rules(rng, words) for number in range(RULE_SET_COUNT)}
    filters = {
        f"filter{index}": {"type": definition} if isinstance(definition, str) else definition
        for index, definition in enumerate(filter_definitions)
    }
    chain = ["lowercase", *filters]
    for key, rules in rule_sets.items():
        filters[key] = {"type": "synonym_graph", "synonyms": export_rules(rules)}
    # Documents have a word's first form only, so the model does not know the other forms.
    titles = {generate_phrase(rng, [forms[:1] for forms in words], (1, 2, 3)) for _ in range(DOCUMENT_COUNT)}
    catalog = create_catalog(
        sorted(titles),
        {"tokenizer": tokenizer, "filter": chain},
        filter=filters,
        analyzers={key: {"tokenizer": tokenizer, "filter": [*chain, key]} for key in rule_sets},
    )
    improved_query_count = 0
    for key, rules in rule_sets.items():
        phrase_queries = [{"match_phrase": {"title": term}} for rule in rules for term, _ in rule.terms]
        whole_term_hits = catalog.search_directly({"bool": {"should": phrase_queries}})
        for _ in range(QUERY_COUNT):
            clause = {
                "query": generate_phrase(rng, words, (1, 2, 2, 3)),
                "operator": rng.choice(["and", "and", "or"]),
            }
            baseline_hits = catalog.search_directly({"match": {"title": clause}})
            engine_hits = catalog.search_directly({"match": {"title": clause | {"analyzer": key}}})
            expander_hits = catalog.search_with_rules(format_rules(rules), {"match": {"title": clause}})
            missing_hits, partial_term_hits = (
                (engine_hits | baseline_hits) - expander_hits,
                expander_hits - baseline_hits - whole_term_hits,
            )
            assert not missing_hits | partial_term_hits, (clause, format_rules(rules), missing_hits)
            improved_query_count += bool(engine_hits - baseline_hits)
    assert improved_query_count >= RULE_SET_COUNT
