"""AWS request signing, against a mock gateway that verifies Signature Version 4."""

import hashlib
import hmac
import os
import re
import sys
from urllib.parse import parse_qsl, quote

import pytest

from tests.support.building import make_documents
from tests.support.proxy import open_proxy_client
from tests.support.relay import start_relay

ACCESS_KEY_ID, SECRET_ACCESS_KEY, SESSION_TOKEN = "AKIDEXAMPLE", "a-secret-for-tests", "a-session-for-tests"


@pytest.fixture(autouse=True)
def _set_aws_environment(engine, monkeypatch, tmp_path):
    """Depends on `engine`, so that the shared client is created first and does not sign its requests."""
    for name in [variable for variable in os.environ if variable.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY_ID)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_ACCESS_KEY)
    monkeypatch.setenv("AWS_SESSION_TOKEN", SESSION_TOKEN)
    monkeypatch.setenv("EXPANDER_AWS_REGION", "eu-west-1")


def is_signed(request):
    date = request.headers["x-amz-date"]
    scope = f"{date[:8]}/eu-west-1/es/aws4_request"
    pattern = rf"AWS4-HMAC-SHA256 Credential={ACCESS_KEY_ID}/{scope}, SignedHeaders=(.*), Signature=(.*)"
    signed_headers, signature = re.fullmatch(pattern, request.headers["authorization"]).groups()
    path, _, query = request.target.partition("?")
    pairs = sorted((quote(name, safe=""), quote(value, safe="")) for name, value in parse_qsl(query, True))
    canonical_lines = [request.method, quote(path), "&".join(map("=".join, pairs))]
    canonical_lines += [f"{name}:{request.headers[name]}" for name in signed_headers.split(";")]
    canonical_lines += ["", signed_headers, hashlib.sha256(request.body).hexdigest()]
    string_to_sign = "\n".join(
        ["AWS4-HMAC-SHA256", date, scope, hashlib.sha256("\n".join(canonical_lines).encode()).hexdigest()]
    )
    key = f"AWS4{SECRET_ACCESS_KEY}".encode()
    for part in [*scope.split("/"), string_to_sign]:
        key = hmac.digest(key, part.encode(), "sha256")
    return (
        key.hex() == signature
        and "host" in signed_headers
        and request.headers["x-amz-security-token"] == SESSION_TOKEN
    )


@pytest.fixture
def gateway(engine):
    with start_relay(engine) as relay:
        relay.script = lambda request: None if is_signed(request) else (403, {"message": "wrong signature"})
        yield relay


def test_every_build_request_is_signed(env, gateway):
    for options in ([], ["--replace"]):
        result = env.run_cli("build", env.write_file(make_documents(10)), *options, url=gateway.url)
        assert result.exit_code == 0, result.stderr
    assert all(map(is_signed, gateway.requests))
    assert env.count_documents() == 10


def test_invalid_secret_is_rejected(env, gateway, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another")
    assert "wrong signature" in env.run_cli("build", url=gateway.url).stderr


def test_proxy_does_not_sign_client_requests(models):
    with start_relay() as relay, open_proxy_client(relay.url, models) as proxy:
        proxy.get("/shop/_search")
        proxy.get("/_expander/health")
    assert ["authorization" in request.headers for request in relay.requests] == [False, False]


def test_missing_credentials_and_missing_extra_are_reported(env, gateway, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert "no AWS credentials" in env.run_cli("build", url=gateway.url).stderr
    monkeypatch.setitem(sys.modules, "botocore.auth", None)
    assert "`aws` extra" in env.run_cli("build", url=gateway.url).stderr
    assert not gateway.requests
