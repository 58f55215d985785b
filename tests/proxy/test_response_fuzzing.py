"""Seeded fuzzing of the response parser, with generated valid responses and with mutations of them."""

import gzip
import random
import zlib
from itertools import pairwise

import pytest

from expander.engine.response import MAX_HEAD_BYTES, ResponseReader

CASE_COUNT = 1_000
ENCODERS = {
    "identity": bytes,
    "gzip": lambda body: gzip.compress(body, mtime=0),
    "GZIP": lambda body: gzip.compress(body[:9], mtime=0) + gzip.compress(body[9:], mtime=0),
    "x-gzip, deflate": lambda body: zlib.compress(gzip.compress(body, mtime=0)),
    "deflate": zlib.compress,
    "Deflate": lambda body: zlib.compress(body, wbits=-zlib.MAX_WBITS),
}
INTERIM_RESPONSES = [
    b"",
    b"HTTP/1.1 100 Continue\r\n\r\n",
    b"HTTP/1.1 103 Early Hints\r\nSet-Cookie: x\r\n\r\n",
]
UNREQUESTED_DATA = [b"HTTP/1.1 408 Request Timeout\r\nContent-Length: 2\r\n\r\nno", b"\x00", b"HTT"]
MUTATION_TOKENS = [b"", b"\r\n", b"\n", b"\x00", b" ", b":", b"-1", b"f" * 20, b"Content-Length: 3\r\n"]


def split_randomly(generator, data):
    offsets = sorted(
        {0, len(data), *(generator.randint(0, len(data)) for _ in range(generator.randrange(9)))}
    )
    return [data[start:end] for start, end in pairwise(offsets)]


def generate_response(generator):
    """Return a response with explicit framing, and its expected status, body and cookies."""
    status, body = generator.choice([200, 201, 404, 503]), generator.randbytes(generator.randrange(1, 99))
    cookies = tuple(f"c{index}=1; Expires=Wed, 01 Jan 2031" for index in range(generator.randrange(3)))
    coding = generator.choice(list(ENCODERS))
    payload = ENCODERS[coding](body)
    headers = [f"Content-Encoding: {coding}", "X-Id: \t7 ", *(f"Set-Cookie: {cookie}" for cookie in cookies)]
    if generator.random() < 0.5:
        headers.insert(0, f"content-LENGTH: {len(payload)}")
    else:
        headers.append("Transfer-Encoding: Chunked")
        chunks = [b"%x;name=1\r\n%b\r\n" % (len(part), part) for part in split_randomly(generator, payload)]
        payload = b"".join(chunks) + b"0\r\nX-Id: 8\r\nSet-Cookie: trailer\r\nContent-Encoding: br\r\n\r\n"
    head = "\r\n".join([f"HTTP/1.1 {status} Reason", *headers, "\r\n"]).encode()
    return generator.choice(INTERIM_RESPONSES) + head + payload, (status, body, cookies)


def parse_segments(segments, *, has_body=True):
    """Return the parsed response and whether its connection may be reused."""
    reader, remaining_segments = ResponseReader(has_body=has_body), iter(segments)
    return reader.read_response(lambda: next(remaining_segments, b"")), reader.keep_alive


def parse_or_get_none(segments):
    try:
        return parse_segments(segments)[0]
    except OSError:
        return None


def test_valid_response_is_parsed_at_any_segmentation_and_ignores_later_data():
    generator = random.Random(1)
    for _ in range(CASE_COUNT):
        data, expected = generate_response(generator)
        segments = split_randomly(generator, data)
        suffix = generator.choice([b"", *UNREQUESTED_DATA])
        response, keep_alive = parse_segments([*segments[:-1], segments[-1] + suffix])
        assert (response.status, response.body, response.cookies) == expected, data
        assert (response.headers["x-id"], response.headers.get("content-encoding")) == ("7", None), data
        assert keep_alive == (not suffix), data + suffix


def test_truncated_response_raises():
    generator = random.Random(2)
    for _ in range(CASE_COUNT):
        data = generate_response(generator)[0]
        truncated_data = data[: generator.randrange(len(data))]
        assert parse_or_get_none(split_randomly(generator, truncated_data)) is None, truncated_data


def test_mutated_response_raises_os_error_or_has_one_safe_parse():
    generator, parsed_count = random.Random(3), 0
    for _ in range(5 * CASE_COUNT):
        data = bytearray(generate_response(generator)[0])
        for _ in range(generator.randint(1, 3)):
            offset = generator.randrange(len(data))
            token = generator.choice([*MUTATION_TOKENS, generator.randbytes(1)])
            data[offset : offset + generator.randrange(4)] = token
        response = parse_or_get_none([bytes(data)])
        assert response == parse_or_get_none(split_randomly(generator, bytes(data))), data
        if response:
            parsed_count += 1
            header_text = "".join([*response.headers, *response.headers.values(), *response.cookies])
            assert 200 <= response.status < 600, data
            assert set(header_text).isdisjoint("\r\n\0"), data
    assert parsed_count > 100


def test_body_after_head_response_prevents_reuse():
    response, keep_alive = parse_segments([b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"], has_body=False)
    assert (response.body, keep_alive) == (b"", False)


def test_oversized_headers_raise():
    with pytest.raises(OSError, match="headers exceed"):
        parse_segments([b"HTTP/1.1 200 OK\r\nX-Id: ", b"7" * MAX_HEAD_BYTES, b"\r\n\r\n"])
