"""Limits on concurrent requests and on their total body size."""

import threading
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest

from expander.proxy import admission
from tests.support.proxy import open_proxy_client, wait_until
from tests.support.relay import start_relay


@pytest.fixture
def blocked_node():
    """A node that holds requests for the index `slow` until its `release` event is set."""
    with start_relay() as node:
        node.release = threading.Event()
        node.script = lambda request: "/slow/" in request.target and node.release.wait(30) and None
        yield node
        node.release.set()


def post_search(proxy, index, body=b""):
    return proxy.application.test_client().post(f"/{index}/_search", data=body).status_code


def test_search_beyond_full_queue_is_rejected_and_liveness_is_not(blocked_node, models, monkeypatch):
    monkeypatch.setattr(admission, "MAX_QUEUED_REQUESTS", 1)
    with open_proxy_client(blocked_node.url, models, threads=1) as proxy, ThreadPoolExecutor(3) as executor:
        statuses = [executor.submit(post_search, proxy, "slow") for _ in range(3)]
        assert next(as_completed(statuses)).result() == 429
        assert proxy.get("/_expander/live").status_code == 200
        assert len(wait_until(lambda: blocked_node.requests)) == 1
        blocked_node.release.set()
        assert sorted(status.result() for status in statuses) == [200, 200, 429]


def test_large_bodies_share_one_byte_limit_that_spares_small_ones(blocked_node, models, monkeypatch):
    monkeypatch.setattr(admission, "_MIN_TOTAL_BODY_BYTES", 0)
    body = bytes(200_000)
    with (
        open_proxy_client(blocked_node.url, models, max_body=len(body)) as proxy,
        ThreadPoolExecutor(4) as executor,
    ):
        statuses = [executor.submit(post_search, proxy, "slow", body) for _ in range(4)]
        wait_until(lambda: len(blocked_node.requests) == 4)
        assert (post_search(proxy, "shop", body), post_search(proxy, "shop", b"{}")) == (429, 200)
        blocked_node.release.set()
        assert [status.result() for status in statuses] == [200] * 4
        assert post_search(proxy, "shop", body) == 200
