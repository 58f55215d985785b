import pytest
from hypothesis import given
from hypothesis import strategies as st

from expander.analysis.tokenizer import is_stop_word, tokenize
from expander.errors import ExpanderError
from expander.expand.planner import Planner
from expander.similarity.explanation import explain_similarity
from tests.support.models import learn_tiny_model
from tests.support.texts import generate_catalogue_texts, generate_context_texts

WORDS = st.sampled_from(
    ["sofa", "couch", "leather", "bass", "lure", "rug", "red", "interest rate", "ct", "mug"]
)


def get_terms(rows):
    return [row["term"] for row in rows]


def explain_expansions(model, query, *pov):
    planner = Planner(model, name="test")
    plan = planner.plan(query, pov)
    return {expansion.term: planner.explain(plan, expansion) for expansion in plan.expansions}


def has_cooccurrence(model, texts, word, context):
    keys = (f" {model.get_key(word)} ", f" {model.get_key(context)} ")
    return any(
        all(key in f" {model.get_key(text)} " for key in keys)
        for text in texts
        if context[:4] in text.lower()
    )


def test_properties_have_roles_and_are_sorted_by_gain(model):
    rows = explain_similarity(model, ["rug", "carpet"])["properties"]
    roles = {row["term"]: row["role"] for row in rows}
    assert {roles[term] for term in roles.keys() & {"woven", "wool", "shaggy", "tufted"}} == {"modifier"}
    assert {roles[term] for term in roles.keys() & {"pile", "fringe", "backing", "weave"}} == {"part"}
    assert [row["gain"] for row in rows] == sorted((row["gain"] for row in rows), reverse=True)


def test_prototypes_are_cohyponyms(model):
    assert set(get_terms(explain_similarity(model, ["red", "green"])["prototypes"])[:3]) <= {
        "blue",
        "black",
        "white",
        "grey",
        "yellow",
        "brown",
    }


def test_explanations_depend_on_point_of_view(model):
    fishing, music = (explain_similarity(model, ["bass"], [pov_word]) for pov_word in ("fishing", "guitar"))
    for explanation_type in ("properties", "prototypes"):
        assert not set(get_terms(fishing[explanation_type])[:4]) & set(get_terms(music[explanation_type])[:4])
    assert {"lure", "hooks", "bait", "reel"} & set(get_terms(fishing["properties"]))


def test_hypernyms_come_from_corpus_and_wordnet(model, dictionary_model):
    assert explain_similarity(model, ["sneakers", "trainers"])["hypernyms"] == [
        {"term": "footwear", "source": "documents"}
    ]
    assert explain_similarity(dictionary_model, ["bass", "trout"])["hypernyms"] == [
        {"term": "fish", "source": "wordnet"}
    ]
    assert get_terms(explain_similarity(dictionary_model, ["sofa", "table"])["hypernyms"]) == ["furniture"]


def test_related_words_report_their_role(model):
    relations = explain_similarity(model, ["road", "bus"])["relations"]
    assert ("on", "bus on road") in [(row["relation"], row["term"]) for row in relations]


def test_transitively_similar_words_report_a_bridge_word(tmp_path):
    texts = [
        *generate_context_texts(["sloop"], "anchor mast keel hull"),
        *generate_context_texts(["ketch"], "anchor mast keel hull rudder sail deck cabin", 200),
        *generate_context_texts(["yawl"], "rudder sail deck cabin"),
    ]
    explanation = explain_similarity(
        learn_tiny_model(tmp_path, generate_catalogue_texts() + texts), ["sloop", "yawl"]
    )
    assert explanation["properties"] == []
    assert "ketch" in get_terms(row for row in explanation["relations"] if row["relation"] == "through")


@given(st.lists(WORDS, min_size=1, max_size=3, unique=True))
def test_properties_cooccur_and_exclude_stop_words_and_duplicates(model, texts, words):
    properties = get_terms(explain_similarity(model, words)["properties"])
    keys = [part for text in (*properties, *words) for part in model.get_key(text).split()]
    assert len(keys) == len(set(keys))
    for term in properties:
        assert not is_stop_word(term)
        assert all(has_cooccurrence(model, texts, word, term) for word in words)


@given(st.lists(WORDS, min_size=1, max_size=2, unique=True), st.sampled_from([(), ("fishing",)]))
def test_because_contexts_cooccur_with_term_and_source(dictionary_model, texts, words, pov):
    model = dictionary_model
    for expansion in list(explain_expansions(model, " ".join(words), *pov).values())[:6]:
        excluded_keys = {model.get_key(token) for token in tokenize(f"{expansion.term} {expansion.source}")}
        for term, _ in expansion.because:
            assert model.get_key(term) not in excluded_keys
            assert has_cooccurrence(model, texts, expansion.term, term)
            assert not expansion.shares_contexts or has_cooccurrence(model, texts, expansion.source, term)


def test_because_contexts_depend_on_point_of_view(tmp_path):
    names = ["theatre", "theater"]
    contexts_by_pov = {"actors": "stage curtain actors tickets", "surgeon": "surgeon scalpel sterile nurses"}
    model = learn_tiny_model(
        tmp_path,
        generate_catalogue_texts()
        + [text for words in contexts_by_pov.values() for text in generate_context_texts(names, words)],
    )
    for pov_word, words in contexts_by_pov.items():
        for expansions in (
            explain_expansions(model, "theatre", pov_word),
            explain_expansions(model, f"{pov_word} theatre"),
        ):
            assert {term for term, _ in expansions["theater"].because[:2]} <= set(words.split())


def test_collocation_is_explained(model):
    assert "scanner" in get_terms(explain_similarity(model, ["computed tomography", "ct"])["properties"])


@pytest.mark.parametrize("words", [[], ["sofa"] * 21])
def test_word_count_is_limited(model, words):
    with pytest.raises(ExpanderError, match="from 1 to 20"):
        explain_similarity(model, words)
