"""Memoization under one byte limit per process, shared by all functions and all indices.

A hit is a plain `functools.cache` hit, so it records no recency. At the limit, the largest cache is cleared
instead: input that floods one cache does not evict the others, and frequent entries return at once.
"""

import functools
import gc
from collections.abc import Callable
from sys import getsizeof
from typing import Any, cast
from weakref import WeakSet

import msgspec

MAX_TOTAL_BYTES = 64 << 20
# A hash table slot, including the table's unused capacity.
_ENTRY_OVERHEAD_BYTES = 100
_SCALAR_TYPES = frozenset({str, int, float, bool, type(None)})


def memoize[**P, R](
    function: Callable[P, R], estimate_result_bytes: Callable[[R], int] | None = None
) -> Callable[P, R]:
    """Return `function` with a cache that counts towards `MAX_TOTAL_BYTES`.

    `estimate_result_bytes` defaults to `estimate_bytes`. Provide it if a result is mutable, or if it consists
    of so many objects that measuring them is slow.
    """
    return cast(Callable[P, R], _Cache(function, estimate_result_bytes or estimate_bytes).get_result)


def estimate_bytes(value: object) -> int:
    """Return the size of `value`, including the content of collections, structs and frozen dataclasses.

    Any other object, such as a model, is assumed to be shared, so its attributes are not counted.
    """
    byte_count = getsizeof(value)
    if type(value) in _SCALAR_TYPES:
        return byte_count
    if isinstance(value, tuple | list | set | frozenset):
        members: Any = value
    elif isinstance(value, dict):
        members = (*value, *value.values())
    elif isinstance(value, msgspec.Struct):
        members = msgspec.structs.astuple(value)
    elif (parameters := getattr(type(value), "__dataclass_params__", None)) and parameters.frozen:
        members = [member for member in gc.get_referents(value) if member is not type(value)]
    else:
        return byte_count
    for member in members:
        byte_count += member.__sizeof__() if type(member) in _SCALAR_TYPES else estimate_bytes(member)
    return byte_count


class _Cache:
    """The counters need no lock: a lost update changes the accounting by one entry, until the next clear."""

    def __init__(self, function: Callable[..., Any], estimate_result_bytes: Callable[[Any], int]) -> None:
        self._function, self._estimate_result_bytes = function, estimate_result_bytes
        self.byte_count = 0
        self.get_result = functools.cache(self._compute_result)
        _usage.caches.add(self)

    def _compute_result(self, *arguments: object, **keywords: object) -> object:
        result = self._function(*arguments, **keywords)
        key_bytes = estimate_bytes((*arguments, *keywords.values()) if keywords else arguments)
        entry_bytes = _ENTRY_OVERHEAD_BYTES + key_bytes + self._estimate_result_bytes(result)
        if _usage.total_bytes + entry_bytes > MAX_TOTAL_BYTES:
            _usage.clear_largest_caches()
        self.byte_count += entry_bytes
        _usage.total_bytes += entry_bytes
        return result


class _Usage:
    def __init__(self) -> None:
        self.caches: WeakSet[_Cache] = WeakSet()
        # Includes garbage-collected caches until `clear_largest_caches` recounts.
        self.total_bytes = 0

    def clear_largest_caches(self) -> None:
        """Clear caches in descending order of size, until a tenth of `MAX_TOTAL_BYTES` is free."""
        caches = sorted(self.caches, key=lambda cache: cache.byte_count)
        self.total_bytes = sum(cache.byte_count for cache in caches)
        while caches and self.total_bytes > 0.9 * MAX_TOTAL_BYTES:
            cache = caches.pop()
            self.total_bytes -= cache.byte_count
            cache.byte_count = 0
            cache.get_result.cache_clear()


_usage = _Usage()
