"""The byte limit that all memoized functions share."""

import gc
import tracemalloc
import weakref
from dataclasses import dataclass

import msgspec
import pytest

from expander import cache
from expander.analysis.analyzer import Analyzer
from expander.cache import estimate_bytes, memoize

LIMIT_BYTES = 1 << 20
LONG_TEXT = "x" * 3_900


@pytest.fixture(autouse=True)
def _lower_limit(monkeypatch):
    monkeypatch.setattr(cache, "MAX_TOTAL_BYTES", LIMIT_BYTES)


@pytest.mark.parametrize("suffix", ["", LONG_TEXT], ids=["short", "long"])
def test_memory_is_bounded_across_caches(suffix):
    functions = [Analyzer(stemmer="porter").analyze, *(memoize(str.split) for _ in range(4))]
    tracemalloc.start()
    try:
        for index in range(2_000):
            for function in functions:
                function(f"{index}{suffix}")
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 1.5 * LIMIT_BYTES


def test_flooding_one_cache_does_not_evict_another():
    calls = []
    record_call, convert_to_upper = memoize(calls.append), memoize(str.upper)
    for index in range(1_000):
        record_call("sofa")
        convert_to_upper(f"{index}{LONG_TEXT}")
    assert calls == ["sofa"]


def test_cache_does_not_keep_its_owner_alive():
    class Owner:
        def __init__(self):
            self.get_representation = memoize(self.__repr__)

    owner = Owner()
    owner.get_representation()
    reference = weakref.ref(owner)
    del owner
    gc.collect()
    assert reference() is None


class TextStruct(msgspec.Struct, gc=False):
    text: str


@dataclass(frozen=True)
class FrozenText:
    text: str


@pytest.mark.parametrize(
    "value", [[(LONG_TEXT,)], {LONG_TEXT: 1}, TextStruct(LONG_TEXT), FrozenText(LONG_TEXT)]
)
def test_estimate_includes_nested_strings(value):
    assert len(LONG_TEXT) < estimate_bytes(value) < len(LONG_TEXT) + 1_000
