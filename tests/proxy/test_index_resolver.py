"""Resolving index expressions and point-in-time ids to models."""

import base64
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from expander import codec
from expander.proxy.index_resolver import (
    IndexResolver,
    ModelResolutionError,
    decode_point_in_time_indices,
    is_public,
    matches_pattern,
)

RESOLVER = IndexResolver(
    {
        "shop": ["shop-2", "store"],
        "news": ["news", "both"],
        "blog": ["blog", "both"],
        "logs-*": ["logs-1", ".ds-logs-app-2026.01.31-000001"],
    },
    [("tenant-*", "shop"), ("lost-*", "absent")],
)


@given(st.text("ab*", max_size=7), st.text("ab", max_size=7))
def test_pattern_matching_is_equivalent_to_regex(pattern, name):
    assert matches_pattern(pattern, name) == bool(re.fullmatch(pattern.replace("*", ".*"), name))


@pytest.mark.parametrize(
    ("target", "expected_model"),
    [
        ("shop-2", "shop"),
        ("store,shop", "shop"),
        ("s*", "shop"),
        ("tenant-9", "shop"),
        ("logs-*", "logs-*"),
        ("logs-1", "logs-*"),
        ("logs-app", "logs-*"),
        ("partial-.ds-logs-app-2026.02.28-000002", "logs-*"),
        ("*,-news,-blog,-logs*", "shop"),
    ],
)
def test_expression_resolves_to_single_model(target, expected_model):
    assert RESOLVER.resolve_model(target) == expected_model


@pytest.mark.parametrize(
    "target",
    [
        "",
        "_all",
        "*",
        "both",
        "shop,news",
        "shop,staff",
        "staff",
        "far:shop",
        "s*,-shop*",
        "lost-1",
        "../shop",
    ],
)
def test_ambiguous_or_unknown_expression_raises(target):
    with pytest.raises(ModelResolutionError):
        RESOLVER.resolve_model(target)


@pytest.mark.parametrize(
    ("model_name", "indices", "expected"),
    [
        ("shop", ["v2"], True),
        ("store", ["shop-1", "shop-2"], True),
        ("store", ["shop-1", "staff"], False),
        ("shop,staff", ["shop", "staff"], False),
        ("shop*", ["shop", "staff"], False),
        ("staff", [], False),
        ("shop*", [".ds-shop-eu-000001"], True),
    ],
)
def test_model_is_public_only_if_all_source_indices_are_public(model_name, indices, expected):
    assert is_public(model_name, indices, ["shop*"]) == expected


@given(st.from_regex(r"-?[1-9][0-9]{16,40}(\.[0-9]{1,30})?", fullmatch=True))
def test_exact_codec_round_trips_long_numbers(number):
    document = f'{{"n":[{number}]}}'.encode()
    assert codec.dumps(codec.loads(document, exact=True)) == document


@given(
    st.lists(
        st.from_regex(r"[a-z0-9][a-z0-9_.-]{0,30}|[a-z]{22}", fullmatch=True),
        min_size=1,
        max_size=3,
        unique=True,
    ),
    st.integers(0, 1 << 24) | st.sampled_from([0x0141, 0x024142]),
)
def test_point_in_time_indices_are_decoded_for_any_counter(indices, counter):
    def encode_string(text):
        return bytes([len(text)]) + text.encode()

    uuids = [encode_string(str(number) * 22) for number in range(len(indices))]
    shard_suffix = b"\x00" + encode_string("N" * 22) + b"\x00" + counter.to_bytes(8) + encode_string("S" * 22)
    shards = b"".join(
        encode_string(name) + uuid + shard_suffix for name, uuid in zip(indices, uuids, strict=True)
    )
    filters = bytes([len(uuids)]) + b"".join(uuid + b"\x00\x00" for uuid in uuids)
    pit_id = base64.urlsafe_b64encode(b"\xf3\x94\xbaA" + bytes([len(indices)]) + shards + filters).decode()
    assert decode_point_in_time_indices(pit_id) == ",".join(sorted(indices))
