"""What a build stores in its model, apart from the learned text."""

from expander.expand.planner import Planner
from expander.rules.editing import RuleEditor
from expander.rules.format import parse_rules
from tests.support.building import make_documents


def test_values_outside_fields_are_not_stored_as_text_but_can_be_banned(env):
    values = {"email": "alice@example.com", "brand": "Norvik Häuser"}
    env.build([document | values for document in make_documents(3)], fields=["title"])
    content = b"".join(path.read_bytes() for path in env.model_store.path.glob("versions/*/*"))
    assert [text for text in (b"alice@", b"norvik") if text in content.lower()] == []
    assert env.model_store.load_model().usage.keyword_values["email.keyword"] == []
    RuleEditor(env.model_store).add(list(parse_rules("#@ban-values brand.keyword")))
    blocks = Planner.open(env.model_store).blocks
    assert blocks.find_pair_block("sofa", "norvik hausers sofa")
    assert not blocks.find_pair_block("sofa", "norvik")


def test_model_is_the_same_without_the_monitor_privilege(env):
    env.create_index(make_documents(2))
    env.build()
    expected_mapping = env.model_store.load_model().mapping
    with env.route_through_relay(
        lambda request, _: (403, {}) if request.target == "/" or "_stats" in request.target else None
    ) as relayed_env:
        relayed_env.build()
    assert env.model_store.load_model().mapping == expected_mapping


def test_rare_logged_queries_are_not_learned(env):
    env.model_store.save_query_counts({"leather sofa": 3, "jane doe": 1})
    assert env.model_store.read_repeated_queries() == ["leather sofa"]
