"""A build recovers from any single transient failure of the engine or the network."""

import itertools
import threading

import msgspec
import pytest

from expander.engine.scroll import scroll_documents
from expander.errors import ExpanderError
from tests.support.building import make_documents
from tests.support.relay import DISCONNECT


def make_fail_once_script(failure, *, is_executed):
    """Return a relay script that responds to the first attempt of each request with `failure`.

    If `is_executed`, the engine still executes the request.
    """
    failed_requests, lock = set(), threading.Lock()

    def handle_request(request, relay):
        # Ignore scroll bodies: each restarted scroll has a new ID, so it would never succeed.
        key = (request.method, request.target, b"" if "/_search/scroll" in request.target else request.body)
        with lock:
            if key in failed_requests:
                return None
            failed_requests.add(key)
        if is_executed:
            relay.forward_to_engine(request)
        return failure

    return handle_request


@pytest.mark.parametrize(
    ("failure", "is_executed"),
    [((429, {}), False), ((502, b"<html>"), True), ((503, {}), False), ((504, {}), True), (DISCONNECT, True)],
    ids=["429", "502", "503", "504", "disconnect"],
)
def test_build_survives_one_failure_of_every_request(env, failure, is_executed):
    for word, replace in (("sofa", False), ("lamp", True), ("rug", True), ("rug", False)):
        with env.route_through_relay(make_fail_once_script(failure, is_executed=is_executed)) as relayed_env:
            result = relayed_env.build(make_documents(9, word), replace=replace)
        assert env.get_serving_state() == ([result.facts["concrete_index"]], result.version)
        assert (result.facts["documents"], env.count_documents(f"{env.name}*"), env.has_word(word)) == (
            9,
            9,
            True,
        )
    assert env.count_documents(f"{env.name}-original") == 9


REJECTED_SHARD_STATUS = {
    "total": 2,
    "successful": 1,
    "failures": [{"reason": {"type": "es_rejected_execution_exception"}}],
}


@pytest.mark.parametrize(
    "failure", [DISCONNECT, (200, {"_shards": REJECTED_SHARD_STATUS})], ids=["disconnect", "partial"]
)
def test_failed_scroll_page_neither_loses_nor_repeats_documents(env, failure):
    env.create_index(make_documents(60), settings={"number_of_shards": 2})
    page_numbers = itertools.count(1)

    def handle_request(request, relay):
        response = relay.forward_to_engine(request)
        return (
            failure
            if request.target.startswith("/_search/scroll?") and next(page_numbers) in (3, 9)
            else response
        )

    with env.route_through_relay(handle_request) as relayed_env:
        hit_pages = scroll_documents(
            relayed_env.engine.copy_with_retries([0, 0]), env.name, {}, slices=2, size=7
        )
        assert sorted(int(hit["_source"]["id"]) for page in hit_pages for hit in page) == list(range(60))


def test_documents_for_an_unavailable_shard_are_retried(env):
    attempts = itertools.count()
    unavailable_item = {"update": {"status": 503, "error": {"type": "unavailable_shards_exception"}}}

    def handle_request(request, _relay):
        if "_bulk" in request.target and next(attempts) == 0:
            return 200, msgspec.json.encode({"items": [unavailable_item] * (request.body.count(b"\n") // 2)})
        return None

    with env.route_through_relay(handle_request) as relayed_env:
        assert relayed_env.build(make_documents(9)).indexed.written_count == env.count_documents() == 9


def test_persistent_failure_ends_the_build_with_the_engine_response(env):
    with (
        env.route_through_relay(lambda *_: (503, b"no healthy upstream")) as relayed_env,
        pytest.raises(ExpanderError, match="503: no healthy upstream"),
    ):
        relayed_env.build(make_documents(1))
