"""Plan contents: similar terms, points of view, topic words and explanations."""

import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from expander.analysis.tokenizer import is_code, is_plain_word
from expander.expand.plan import MAX_BOOST_BY_KIND
from expander.expand.planner import MAX_CHARACTERS, MAX_WORDS, STAGES
from tests.support.catalogue import BRANDS, COLOURS, SIZES, generate_catalogue
from tests.support.models import learn_tiny_model
from tests.support.planning import create_planner, get_added_terms, get_topic_terms, plan_query

FISHING = {"trout", "lure", "hooks", "bait", "reel", "lake"}
MUSIC = {"guitar", "strings", "pickups", "frets", "tuners", "concert"}


@pytest.mark.parametrize(
    ("text", "term"),
    [("sofa", "couch"), ("white fridge", "refrigerator"), ("gray rug", "grey"), ("shoes", "sneakers")],
)
def test_synonym_is_a_substitute_even_for_an_unknown_word(shop, text, term):
    assert {expansion.term: expansion.kind for expansion in plan_query(shop, text).expansions}[
        term
    ] == "substitute"


def test_similar_word_is_a_related_term(shop):
    assert {expansion.term: expansion.kind for expansion in plan_query(shop, "computer").expansions}[
        "laptop"
    ] == "related"


@pytest.mark.parametrize(
    ("pov", "expected", "unexpected"), [("fishing", "trout", MUSIC), ("band", "guitar", FISHING)]
)
def test_pov_selects_the_word_sense(shop, articles, pov, expected, unexpected):
    assert plan_query(shop, "bass", pov).expansions[0].term == expected
    for words in get_topic_terms(articles, "bass", pov), get_topic_terms(articles, f"bass {pov}"):
        assert len(words & (FISHING | MUSIC)) >= 2
        assert not words & unexpected


def test_pov_works_without_an_encoder(tmp_path):
    model = learn_tiny_model(tmp_path, generate_catalogue())
    assert "trout" in get_added_terms(model, "bass", "fishing") - get_added_terms(model, "bass", "band")


def test_pov_mismatch_is_rejected_with_a_reason(shop):
    plan = plan_query(shop, "sofa", "fishing")
    assert plan.expansions == ()
    assert "point of view" in {rejection.term: rejection.reason for rejection in plan.rejections}["couch"]


def test_pov_defaults_to_the_other_query_words_then_to_the_source(shop):
    def get_povs(text, *pov):
        return {
            (expansion["source"], *expansion["pov"])
            for expansion in create_planner(shop).describe(text, pov)["expansions"]
        }

    assert get_povs("bass", "fishing") == {("bass", "fishing")}
    assert ("sofa", "leather") in get_povs("a sofa in leather")
    assert get_povs("sofa") == {("sofa", "sofa")}
    assert "fishing" not in get_added_terms(shop, "bass", "fishing")


def test_explanation_names_shared_contexts(shop):
    (couch,) = (
        expansion
        for expansion in create_planner(shop).describe("sofa")["expansions"]
        if expansion["term"] == "couch"
    )
    because = [context["term"] for context in couch["because"]]
    assert couch["why"] == f"couch is like sofa: both go with {', '.join(because)}"
    assert (
        set()
        < set(because)
        <= {"cushion", "cushions", "upholstered", "lounge", "armrests", "backrest", "leather"}
    )


@pytest.mark.parametrize(
    "text", ["white lamp", "norvik kettle", "small mug", "leather sofa", "waterproof jacket"]
)
def test_other_colors_brands_and_sizes_are_not_added(shop, articles, text):
    terms = get_added_terms(shop, text) | get_added_terms(articles, text) | get_topic_terms(articles, text)
    assert terms
    assert not terms & {word.lower() for word in (*BRANDS, *COLOURS, *SIZES)}


def test_words_of_an_expanded_phrase_are_not_expanded_separately(shop):
    assert get_added_terms(shop, "back pack") == {"backpack"}


def test_titles_alone_produce_no_topic_words(tmp_path, articles):
    titles = learn_tiny_model(tmp_path, [product["title"] for product in generate_catalogue()])
    assert plan_query(titles, "kettle").topic == ()
    assert {word.weight for word in plan_query(titles, "red kettle").words} == {1}
    assert {"spout", "gauge"} <= get_topic_terms(articles, "kettle")
    assert not {"spout", "gauge"} & get_added_terms(articles, "kettle")


def test_unseen_inflection_is_expanded_like_its_base_form(shop):
    assert get_added_terms(shop, "Sofas") == get_added_terms(shop, "sofa") != set()


@pytest.mark.parametrize("footer_fraction", [0.1, 0.3])
def test_boilerplate_produces_no_topic_words(tmp_path, footer_fraction):
    products = generate_catalogue(700, reviews=8)
    for number, product in enumerate(random.Random(0).sample(products, int(footer_fraction * len(products)))):
        product["text"] += f" Subscribe to newsletter {number} today."
    model = learn_tiny_model(tmp_path, products)
    words = get_topic_terms(model, "kettle") | get_topic_terms(model, "sofa")
    assert words
    assert not words & {"subscribe", "newsletter", "today"}


def test_sampled_model_has_lower_boosts(tmp_path):
    model = learn_tiny_model(tmp_path, generate_catalogue(700, reviews=5))
    sampled_model = replace(model, metadata=replace(model.metadata, sampled_share=0.25))
    boosts, sampled_boosts = (
        [word.boost for word in plan_query(planned_model, "kettle").topic[:3]]
        for planned_model in (model, sampled_model)
    )
    assert sampled_boosts == pytest.approx([boost / 2 for boost in boosts])
    assert {type(boost) for boost in boosts} == {float}  # JSON cannot encode NumPy floats


def test_too_small_corpus_applies_only_rules(tmp_path):
    model = learn_tiny_model(
        tmp_path, ["1. red mug 2. red cup 3. red bowl", "mug handle", "cup handle", "mug rim"]
    )
    assert plan_query(model, "mug").expansions == ()
    assert "too small" in plan_query(model, "mug").skipped[0].reason
    assert get_added_terms(model, "mug", rules="mug, beaker") == {"beaker"}


def test_unknown_word_reasons_are_marked_as_revealing_vocabulary(shop):
    skipped = plan_query(shop, "xqzvk", "fihsing").skipped
    assert [entry.text for entry in skipped] == ["xqzvk", "fihsing", "xqzvk"]
    assert all(entry.reveals_vocabulary for entry in skipped)


@pytest.mark.parametrize("text", ["sofa " * (MAX_WORDS + 1), "s" * (MAX_CHARACTERS + 1)])
def test_text_over_a_limit_is_not_expanded(shop, text):
    assert plan_query(shop, text).expansions == ()
    assert "over the limit" in plan_query(shop, text).skipped[0].reason


def test_japanese_topic_words_are_whole_words(tmp_path):
    rng = random.Random(0)
    topics = [["梅雨", "前線", "気象庁", "降水量", "湿度"]]
    topics += [[prefix + suffix for suffix in "山川田村町"] for prefix in "東西南北中"]
    texts = [f"{'の'.join(rng.choices(words, k=30))}です。{n}" for n, words in enumerate(topics * 30)]
    assert get_topic_terms(learn_tiny_model(tmp_path, texts), "梅雨とは") == set(topics[0][1:])


def test_each_expansion_level_produces_its_origins(articles):
    def collect_origins(add):
        plan = plan_query(articles, "sofa computer", rules="sofa => settee", stages=STAGES[add])
        return {expansion.origin for expansion in plan.expansions} | {"topic" for _ in plan.topic}

    assert collect_origins("none") == set()
    assert collect_origins("rules") == {"rule"}
    assert collect_origins("substitutes") == {"rule", "synonym"}
    assert collect_origins("all") >= {"rule", "synonym", "topic"}


@pytest.mark.parametrize("text", ["sofa", "leather sofas", "velvet sofa", "sofaa"])
@pytest.mark.parametrize("block", ["#@block sofa, couch", "#@ban couch"])
def test_blocked_term_is_excluded_from_every_query_with_its_source(articles, text, block):
    assert "couch" in get_added_terms(articles, text) | get_topic_terms(articles, text)
    assert "couch" not in get_added_terms(articles, text, rules=block) | get_topic_terms(
        articles, text, rules=block
    )


_WORDS = st.sampled_from(
    [
        *(
            "sofa",
            "Leather",
            "bass",
            "the",
            "kettles",
            "wi-fi",
            "42",
            "KX-1",
            "red",
            "(lamp),",
            "zzz",
            "fishing",
        ),
        *("梅雨", "jakcet", "2x4", "back", "pack", "computer"),
    ]
)


@given(st.lists(_WORDS | st.text(max_size=4), max_size=6).map(" ".join), st.lists(_WORDS, max_size=2))
def test_plan_invariants_hold_for_any_query(articles, text, pov):
    plan = plan_query(articles, text, *pov)
    assert all(text[word.start : word.end] == word.raw_text for word in plan.words)
    assert plan.expansions or plan.skipped
    may_repeat = any(expansion.origin == "spelling" for expansion in plan.expansions) and len(plan.words) > 1
    keys = [
        articles.get_key(term)
        for term in (
            *(expansion.term for expansion in plan.expansions),
            *(word.text for word in plan.topic if not word.is_typed),
        )
    ]
    assert may_repeat or len(set(keys)) == len(keys)
    assert may_repeat or not set(keys) & {articles.get_key(word.text) for word in plan.words}
    for expansion in plan.expansions:
        assert is_plain_word(expansion.term)
        assert not is_code(expansion.source)
        source_idf = articles.get_idf(None, expansion.corrected_source or expansion.source)
        assert (
            0
            < expansion.boost * articles.get_idf(None, expansion.term)
            <= MAX_BOOST_BY_KIND[expansion.kind] * source_idf * 1.0001
        )
    assert all(row["why"] for row in create_planner(articles).describe(text, tuple(pov))["expansions"])
    assert plan == plan_query(articles, text, *pov)
