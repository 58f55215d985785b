"""`expander_empty_searches_total` for responses that have no total."""

import msgspec
import pytest

from tests.support.proxy import get_metric_samples
from tests.support.searching import build_search_body


@pytest.mark.parametrize("endpoint", ["_search", "_msearch"])
def test_search_without_total_is_counted_as_empty_only_if_nothing_matches(proxy, shop, endpoint):
    def search_and_count_empty(text, **options):
        body = msgspec.json.encode(build_search_body(text, track_total_hits=False, **options))
        data = b"{}\n%b\n" % body if endpoint == "_msearch" else body
        assert (
            proxy.post(f"/{shop}/{endpoint}", data=data, content_type="application/json").status_code == 200
        )
        return sum(get_metric_samples(proxy, "expander_empty_searches_total").values())

    assert search_and_count_empty("sofa") == 0
    assert search_and_count_empty("sofa", size=0) == 0
    assert search_and_count_empty("sofa", **{"from": 5_000}) == 0
    assert search_and_count_empty("zzzqqq") == 1
