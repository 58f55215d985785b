import msgspec
import pytest

from expander.demo.local_engine import find_free_port
from expander.engine import bulk
from expander.engine.client import Engine
from expander.errors import ExpanderError
from ingest.build import build
from ingest.index.indexing import get_default_rejects_path
from tests.support.building import make_documents
from tests.support.catalogue import generate_catalogue
from tests.support.relay import start_relay


def test_build_indexes_documents_and_rebuild_creates_no_duplicates(env):
    path = env.write_file(generate_catalogue(600))
    first, second = env.build(path), env.build(path)
    assert len(env.fetch_documents()) == second.facts["documents"] == 600
    assert env.model_store.read_state().versions == [second.version, first.version]
    assert env.has_word("sofa")
    assert not second.facts["too_small"]


def test_partial_update_changes_prices_and_preserves_other_fields(env):
    env.build([{"id": "007", "Title": "oak table", "price": 10}, {"id": "7", "Title": "lamp", "price": 5}])
    env.build(env.write_file("ID;PRICE;title\n007;10,99;\n", ".csv"))
    assert env.fetch_documents() == {
        "007": {"id": "007", "Title": "oak table", "price": 10.99},
        "7": {"id": "7", "Title": "lamp", "price": 5},
    }
    assert list(env.fetch_documents(query={"range": {"price": {"gt": 10.5}}})) == ["007"]


def test_last_line_with_a_duplicate_id_takes_precedence(env):
    env.build([{"id": number % 3, "title": "sofa", "sequence": number} for number in range(1500)])
    assert {key: source["sequence"] for key, source in env.fetch_documents().items()} == {
        "0": 1497,
        "1": 1498,
        "2": 1499,
    }


@pytest.mark.parametrize(
    ("options", "expected"), [({}, {"a", "c"}), ({"id_field": "code.sku"}, {"01", "02"})]
)
def test_id_comes_from_id_field_then_underscore_id_then_id(env, options, expected):
    env.build([{"_id": "a", "id": "b", "code": {"sku": "01"}}, {"id": "c", "code": {"sku": "02"}}], **options)
    assert env.fetch_documents().keys() == expected


def test_documents_without_ids_require_an_empty_index(env):
    path = env.write_file([{"title": "sofa"}, {"title": "sofa"}])
    env.build(path)
    with pytest.raises(ExpanderError, match=r"line 1: the document has no id.*--replace"):
        env.build(path)
    assert len(env.fetch_documents()) == 2


def test_numbers_dates_and_categories_support_filters_and_facets(env):
    rows = (
        "id,title,brand,zip,price,added\n"
        "1,sofa,Acme Ltd,01234,9,2024-01-31 10:30\n"
        "2,rug,Acme Ltd,90210,100,2023-05-01\n"
    )
    env.build(env.write_file(rows, ".csv"))
    env.build(
        [{"id": "2", "sold": "2024-02-03 08:00:00", "big": 2**60 + 1}, {"id": "1", "sold": "", "big": 2**60}]
    )
    facets = {name: {"terms": {"field": f"{name}.keyword"}} for name in ("brand", "zip")}
    buckets = env.search(aggs=facets)["aggregations"]
    assert buckets["brand"]["buckets"] == [{"key": "Acme Ltd", "doc_count": 2}]
    assert {bucket["key"] for bucket in buckets["zip"]["buckets"]} == {"01234", "90210"}
    assert list(env.fetch_documents(sort="price")) == ["1", "2"]
    assert list(env.fetch_documents(query={"range": {"added": {"gte": "2024-01-31||-1M"}}})) == ["1"]
    assert list(env.fetch_documents(query={"range": {"sold": {"lt": "now"}}})) == ["2"]
    assert list(env.fetch_documents(query={"term": {"big": 2**60}})) == ["1"]


def test_language_selects_the_analyzer_and_changing_it_requires_replace(env):
    env.build([{"id": 1, "title": "Häuser"}], language="german")
    assert env.fetch_documents(query={"match": {"title": "Haus"}})
    with pytest.raises(ExpanderError, match="use --replace"):
        env.build(make_documents(1), language="french")


def test_rejected_documents_are_saved_and_valid_documents_are_indexed(env):
    invalid_documents = [
        {"id": "invalid-price", "title": "rug", "price": "a lot"},
        {"id": "x" * 600, "title": "lamp"},
    ]
    path = env.write_file([{**document, "price": 1} for document in make_documents(5)] + invalid_documents)
    result = env.run_cli("build", path, "--json")
    assert result.exit_code == 1
    assert f"{path}, line " in result.stderr
    assert "rejected 2 of 7" in result.stderr
    assert msgspec.json.decode(result.stdout)["documents"] == len(env.fetch_documents()) == 5
    rejects = [
        msgspec.json.decode(line)
        for line in get_default_rejects_path(env.model_store).read_text().splitlines()
    ]
    price_reject = next(reject for reject in rejects if reject["_source"] == invalid_documents[0])
    assert (len(rejects), price_reject["place"]) == (2, f"{path}, line 6")
    assert "price" in price_reject["reason"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ('{"id": 9, "title": "rug"}\n{"id": 8, "title": \n', [], "line 2: not valid JSON"),
        ('{"id": 9, "title": "rug"}\n[1]\n', [], "line 2: a document must be a JSON object"),
        ('{"id": [9], "title": "rug"}\n', [], "line 1: an id must be"),
        ("\n", [], "no documents in"),
        ('{"id": 9, "title": "rug"}\n', ["--id-field", "sku"], "line 1: no value for --id-field"),
        ('{"id": 9, "title": "rug"}\n', ["--fields", "titel"], "has no field 'titel'"),
        ('{"id": 9, "title": "rug"}\n', ["--filter", '{"tern": {}}'], "cannot search with --filter"),
        ('{"id": 9, "title": "rug"}\n', ["--wordnet", "nowhere"], "has no data.noun"),
        ('{"id": 9, "title": "rug"}\n', ["--rejects", "nowhere/file"], "an existing directory"),
        ('{"id": 9, "title": "rug"}\n', ["--background", "nowhere"], "no such file"),
    ],
)
def test_invalid_input_reports_an_error_and_changes_nothing(env, content, options, message):
    env.build(make_documents(2))
    before = env.get_serving_state(), env.fetch_documents()
    result = env.run_cli("build", env.write_file(content), *options)
    assert result.exit_code == 1
    assert message in result.stderr.splitlines()[-1]
    env.engine.request_json("POST", f"/{env.name}/_refresh")
    assert (env.get_serving_state(), env.fetch_documents()) == before


def test_invalid_field_name_rejects_only_its_document(env):
    invalid_documents = [{"id": "a", "_source": 1}, {"id": "b", "title.part": 1}, {"id": "c", "": 1}]
    result = env.build([*make_documents(3), *invalid_documents, {"id": "d", "title": "rug", "_version": 4}])
    assert (env.fetch_documents().keys(), result.indexed.rejected) == ({"0", "1", "2", "d"}, 3)


def test_missing_index_unreachable_engine_and_unknown_language_are_reported(env):
    assert f"no index or alias '{env.name}'" in env.run_cli("build").stderr
    assert (
        "cannot reach the engine" in env.run_cli("build", url=f"http://127.0.0.1:{find_free_port()}").stderr
    )
    assert (
        "--language"
        in env.run_cli("build", env.write_file(make_documents(1)), "--language", "klingon").stderr
    )
    assert env.list_indices() == []


def test_build_reads_stdin_and_warns_about_a_small_corpus(env):
    result = env.run_cli("build", "-", input="id\ttitle\n01\tsofa\n")
    assert (result.exit_code, result.stdout) == (0, "")
    assert "too small" in result.stderr
    assert env.fetch_documents() == {"01": {"id": "01", "title": "sofa"}}


def test_bulk_retries_only_the_throttled_documents(env):
    batch_sizes = []

    def throttle_bulk_requests(request):
        if "_bulk" not in request.target:
            return None
        batch_sizes.append(request.body.count(b"\n") // 2)
        if len(batch_sizes) == 1:
            return 429, {"error": {"type": "circuit_breaking_exception", "reason": "busy"}}
        if len(batch_sizes) == 2:
            request.body = request.body.split(b"\n", 2)[2]
            response = msgspec.json.decode(relay.forward_to_engine(request)[1])
            response["items"].insert(0, {"update": {"status": 429, "error": {"type": "rejected_execution"}}})
            return 200, response
        return None

    with start_relay(env.engine) as relay, Engine(relay.url) as engine, pytest.MonkeyPatch.context() as patch:
        patch.setattr(bulk, "_PARTITION_COUNT", 1)
        relay.script = throttle_bulk_requests
        result = build(engine, env.model_store, [env.write_file(make_documents(5))], wordnet="")
    assert batch_sizes == [5, 5, 1]
    assert (result.indexed.written_count, result.indexed.rejected, len(env.fetch_documents())) == (5, 0, 5)


def test_write_blocked_index_fails_the_build_without_rejecting_documents(env):
    env.create_index([{"title": "sofa"}])
    env.engine.request_json("PUT", f"/{env.name}/_settings", {"index.blocks.write": True})
    with pytest.raises(ExpanderError, match="blocked by"):
        env.build(make_documents(2))
    assert not get_default_rejects_path(env.model_store).exists()


def test_upsert_fails_if_it_would_lose_a_field_or_create_a_duplicate(env):
    env.create_index(
        [{"title": "sofa", "vector": [1]}],
        {"_source": {"excludes": ["vector"]}},
        name=f"{env.name}-a",
        aliases={env.name: {}},
    )
    with pytest.raises(ExpanderError, match="would lose them"):
        env.build(make_documents(1))
    env.create_index([], name=f"{env.name}-b", aliases={env.name: {"is_write_index": True}})
    with pytest.raises(ExpanderError, match="names 2 indices"):
        env.build(make_documents(1))


def test_rejects_file_is_private_and_outside_the_models_directory(env):
    result = env.build([*make_documents(3), {"id": "x", "title": {"secret": "zephyr-7"}}])
    rejects_path = get_default_rejects_path(env.model_store)
    assert str(rejects_path) in result.indexed.error_message
    assert (rejects_path.stat().st_mode & 0o777, list(rejects_path.parent.iterdir())) == (
        0o600,
        [rejects_path],
    )
    assert not [
        path
        for path in env.models_directory.rglob("*")
        if path.is_file() and b"zephyr-7" in path.read_bytes()
    ]


def test_document_over_the_depth_limit_is_reported_with_its_line_number(env):
    nested_value = "rug"
    for _ in range(50):
        nested_value = {"a": nested_value}
    path = env.write_file([*make_documents(2), {"id": "deep", **nested_value}])
    error_message = env.build(path).indexed.error_message
    assert f"{path}, line 3" in error_message
    assert "depth" in error_message
    assert env.count_documents() == 2


def test_fractional_value_is_not_truncated_by_an_integer_field(env):
    env.create_index([], {"properties": {"price": {"type": "long"}}})
    env.build([{"id": 1, "title": "sofa", "price": 20.0}])
    with pytest.raises(ExpanderError, match="line 2: 'price' has a fraction"):
        env.build([{"id": 2, "price": 5}, {"id": 1, "price": 19.99}])
    assert env.count_documents() == 1


@pytest.mark.parametrize(
    ("field_type", "value", "message"),
    [
        ("double", 2**53 + 1, "would round"),
        ("double", str(-(2**53) - 1), "would round"),
        ("float", 2**24 + 1, "would round"),
        ("long", "19.99", "would truncate"),
    ],
)
def test_number_that_the_mapped_type_cannot_represent_is_refused(env, field_type, value, message):
    env.create_index([], {"properties": {"account": {"type": field_type}}})
    with pytest.raises(ExpanderError, match=f"line 2: 'account' .* {message}"):
        env.build([{"id": 1, "title": "sofa", "account": 2**53}, {"id": 2, "account": value}])
    assert env.count_documents() == 0


@pytest.mark.parametrize("values", [(0.5, 2**53 + 1), (1, 2**64 + 1)])
def test_number_that_no_inferred_type_can_represent_is_refused(env, values):
    with pytest.raises(ExpanderError, match="would round"):
        env.build([{"title": "sofa", "account": value} for value in values])
    assert env.list_indices() == []


def test_new_field_of_an_existing_index_does_not_truncate_fractions(env):
    env.create_index([])
    env.build([{"id": 1, "title": "sofa", "prices": [20, 19.99]}])
    assert env.fetch_documents(query={"range": {"prices": {"gt": 19.5, "lt": 20}}}).keys() == {"1"}
