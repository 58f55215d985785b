"""Updates to documents that an application wrote, with routing or through an ingest pipeline."""

import pytest

from expander.errors import ExpanderError
from ingest.index.indexing import get_default_rejects_path
from tests.support.building import make_documents

PRICES_CSV = "id,price\n" + "".join(f"{number},{number}.5\n" for number in range(8))
SET_LABEL = {"set": {"field": "label", "value": "{{brand}} {{title}}"}}
SCRIPTED_LABEL = {"script": {"source": "ctx.label = ctx.brand + ' ' + ctx.title"}}
SOFA = {"brand": "Acme", "title": "sofa", "price": 1}


@pytest.fixture
def routed_env(env):
    env.create_index([], {"properties": {"price": {"type": "double"}}}, settings={"number_of_shards": 4})
    env.write_documents(
        *({"_id": str(number), "routing": f"shop{number}", "title": "sofa"} for number in range(8))
    )
    return env


def fetch_routed_prices(env):
    """Return the sorted (ID, routing, price) of all documents."""
    env.count_documents()  # Refreshes the index.
    return sorted(
        (hit["_id"], hit.get("_routing"), hit["_source"].get("price")) for hit in env.search()["hits"]["hits"]
    )


def test_update_preserves_document_routing(routed_env):
    routed_env.build(routed_env.write_file(PRICES_CSV, ".csv"))
    assert fetch_routed_prices(routed_env) == [
        (str(number), f"shop{number}", number + 0.5) for number in range(8)
    ]


def test_corrected_rejects_preserve_their_routing(env):
    env.create_index([{"title": "rug", "price": 1}], settings={"number_of_shards": 4})
    env.build(
        [{**document, "_routing": f"shop{document['id']}", "price": "POA"} for document in make_documents(8)]
    )
    rejects_path = get_default_rejects_path(env.model_store)
    rejects_path.write_text(rejects_path.read_text().replace('"POA"', "2"))
    env.build(rejects_path)
    assert {(str(number), f"shop{number}", 2) for number in range(8)} < set(fetch_routed_prices(env))


@pytest.mark.parametrize(
    ("document", "message"),
    [({"id": "0", "_routing": "moved"}, "another routing"), ({"id": "1"}, "documents have the id '1'")],
)
def test_update_that_could_create_a_duplicate_fails_before_any_write(routed_env, document, message):
    routed_env.write_documents(
        *({"_id": "1", "routing": key, "title": "rug"} for key in ["shop1", "a", "b", "c"])
    )
    before = fetch_routed_prices(routed_env)
    with pytest.raises(ExpanderError, match=f"line 2: .*{message}"):
        routed_env.build([{"id": "5", "price": 9}, document])
    assert fetch_routed_prices(routed_env) == before


def test_later_line_inherits_the_routing_of_an_earlier_line(routed_env):
    routed_env.build([{"id": "new", "_routing": "shop3", "title": "rug"}, {"id": "new", "price": 4}])
    assert [row for row in fetch_routed_prices(routed_env) if row[0] == "new"] == [("new", "shop3", 4)]


@pytest.fixture
def create_pipeline_env(env):
    def create_pipeline_index(*processors, setting="default_pipeline"):
        env.engine.request_json("PUT", f"/_ingest/pipeline/{env.name}", {"processors": processors})
        env.create_index([], settings={setting: env.name})
        env.write_documents({"_id": "1", **SOFA})
        return env

    yield create_pipeline_index
    env.engine.request_json("DELETE", f"/{env.name}")
    env.engine.request_json("DELETE", f"/_ingest/pipeline/{env.name}")


@pytest.mark.parametrize("setting", ["default_pipeline", "final_pipeline"])
@pytest.mark.module("ingest-common")
def test_partial_update_preserves_pipeline_output(create_pipeline_env, setting):
    env = create_pipeline_env(SET_LABEL, {"append": {"field": "history", "value": "seen"}}, setting=setting)
    env.build([{"_id": "1", "price": 2}])
    assert env.fetch_documents() == {"1": SOFA | {"price": 2, "label": "Acme sofa", "history": ["seen"]}}


@pytest.mark.parametrize("label_processor", [SET_LABEL, SCRIPTED_LABEL])
@pytest.mark.module("ingest-common")
def test_new_and_complete_documents_run_through_the_pipeline(create_pipeline_env, label_processor):
    env = create_pipeline_env(label_processor, {"remove": {"field": "secret", "ignore_missing": True}})
    env.build([{"_id": key, "brand": "Oakum", "title": "rug", "secret": "x"} for key in "12"])
    expected_source = {"brand": "Oakum", "title": "rug", "label": "Oakum rug"}
    assert env.fetch_documents() == {"1": expected_source | {"price": 1}, "2": expected_source}


@pytest.mark.module("ingest-common")
def test_partial_update_of_pipeline_inputs_fails_before_any_write(create_pipeline_env):
    env = create_pipeline_env(SET_LABEL)
    with pytest.raises(ExpanderError, match=r"line 2: .*'title', which changes, and 'brand'"):
        env.build([{"_id": "2", **SOFA}, {"_id": "1", "title": "rug"}])
    assert (env.count_documents(), env.fetch_documents()) == (1, {"1": SOFA | {"label": "Acme sofa"}})


@pytest.mark.module("ingest-common")
def test_unreadable_pipeline_is_assumed_to_read_all_fields(create_pipeline_env):
    env = create_pipeline_env(SET_LABEL)
    with (
        env.route_through_relay(lambda request, _: "_ingest" in request.target and (403, {})) as relayed_env,
        pytest.raises(ExpanderError, match="'price', which changes"),
    ):
        relayed_env.build([{"_id": "1", "price": 2}])
