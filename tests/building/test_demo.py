import os
import re
import signal
import subprocess
import sys
import tempfile
from itertools import takewhile
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import parse_qsl, urlsplit
from urllib.request import Request, urlopen

import msgspec
import psutil
import pytest

from expander.demo.local_engine import find_free_port, install_engine
from expander.demo.searches import MAX_DISPLAYED_TERMS
from tests.support.building import has_exited
from tests.support.catalogue import generate_catalogue
from tests.support.proxy import wait_until
from tests.support.searching import get_added_terms, get_expander_block, get_ranking


def fetch_json(request):
    try:
        with urlopen(request) as response:
            return msgspec.json.decode(response.read())
    except HTTPError as error:
        with error:
            pytest.fail(f"{error.url} returned {error.code}: {error.read()!r}")


def fetch_console_hits(console_url, token, url):
    """Run the search in `url` through the console's API, and return the expanded hits."""
    body = msgspec.json.encode({"index": "demo-files", **dict(parse_qsl(urlsplit(url).query))})
    headers = {"content-type": "application/json", "authorization": f"Bearer {token}"}
    return fetch_json(Request(f"{console_url}api/search", body, headers))["after"]["hits"]


def test_demo_serves_its_example_searches_and_stops_its_child_processes(tmp_path):
    products_path = tmp_path / "products.json"
    products_path.write_bytes(msgspec.json.encode(generate_catalogue()))
    port_options = [f"--{name}={find_free_port()}" for name in ("port", "console-port", "engine-port")]
    command = [
        sys.executable,
        "-m",
        "expander",
        "demo",
        products_path,
        "--models",
        tmp_path / "models",
        *port_options,
    ]
    with tempfile.TemporaryDirectory() as home:
        # Use a separate engine home. Under root, the unprivileged engine user must be able to access it.
        Path(home).chmod(0o755)
        Path(home, install_engine().name).symlink_to(install_engine())
        environment = {**os.environ, "EXPANDER_ENGINE_HOME": home}
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as demo:
            try:
                output = "".join(takewhile(lambda line: "Ctrl-C" not in line, demo.stdout))
                urls = re.findall(r"curl '(.*)'", output)
                pages = list(map(fetch_json, urls))
                console_url, token = re.search(r"console +(\S+)\?token=(\S+)", output).groups()
                console_hits = [fetch_console_hits(console_url, token, url) for url in urls]
                children = psutil.Process(demo.pid).children(recursive=True)
            finally:
                demo.send_signal(signal.SIGINT)
    synonym, first_pov, second_pov, typo = pages
    assert "substitute" in {expansion["kind"] for expansion in get_expander_block(synonym)["expansions"]}
    assert set(get_added_terms(first_pov)).isdisjoint(get_added_terms(second_pov))
    assert get_expander_block(typo)["corrected"]
    for page, printed_terms, hits in zip(
        pages, re.findall(" is expanded with (.*)", output), console_hits, strict=True
    ):
        assert printed_terms == ", ".join(get_added_terms(page)[:MAX_DISPLAYED_TERMS])
        assert len(get_ranking(page)) == 3
        assert get_ranking(page) == [(hit["id"], pytest.approx(hit["score"])) for hit in hits[:3]]
    assert demo.returncode == 0
    wait_until(lambda: all(map(has_exited, children)))
