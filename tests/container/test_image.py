"""The commands and health checks of the compose file and the Kubernetes example, run from the image.

Only addresses are changed: everything listens on loopback, at free ports.
"""

import os
import re
import subprocess
from contextlib import contextmanager, suppress
from urllib.request import urlopen

import msgspec
import pytest
import yaml

from expander.demo.child_process import run_child_process
from expander.demo.local_engine import find_free_port
from expander.model.store import Shelf
from tests.support.building import BuildEnvironment
from tests.support.catalogue import generate_catalogue
from tests.support.image import PROJECT, build_images
from tests.support.proxy import wait_until
from tests.support.searching import get_added_terms, get_expander_block

SERVICES = yaml.safe_load((PROJECT / "docker-compose.yml").read_text())["services"]
MANIFESTS = {
    (item["kind"], item["metadata"]["name"]): item
    for item in yaml.safe_load_all((PROJECT / "deploy/kubernetes.yaml").read_text())
}


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    assert os.geteuid() == 0, "the replay needs root, for debootstrap and chroot"
    directory = tmp_path_factory.mktemp("image")
    yield build_images(directory)
    subprocess.run(["rm", "-rf", "--one-file-system", directory], check=True)


@pytest.fixture
def image(images):
    return images["full"]


@pytest.fixture
def site(engine, engine_url, index, tmp_path):
    site = BuildEnvironment(engine, engine_url, index, tmp_path)
    yield site
    for name in site.list_indices():
        engine.request_json("DELETE", f"/{name}")


def fetch_json(url):
    with suppress(OSError), urlopen(url) as response:
        return msgspec.json.decode(response.read())


@contextmanager
def run_proxy(image, arguments, port, *runtime, **options):
    assert "0.0.0.0" in arguments
    arguments = [*image.entrypoint, *arguments, "--host", "127.0.0.1", "--port", port]
    with run_child_process(image.build_command(arguments, *runtime, **options)) as process:
        wait_until(
            lambda: process.poll() is not None or fetch_json(f"http://127.0.0.1:{port}/_expander/live")
        )
        yield f"http://127.0.0.1:{port}"
    assert process.returncode == 0  # on SIGTERM


def interpolate_variables(part, variables):
    def get_value(match):
        return "$" if match[0] == "$$" else variables.get(match[1]) or match[2]

    return [re.sub(r"\$\$|\$\{(\w+):-(.*?)\}", get_value, item) for item in part]


def test_the_image_has_no_compiler_and_does_not_run_as_root(image):
    script = "command -v cc gcc g++ clang; id -u"
    assert subprocess.check_output(image.build_command(["sh", "-c", script])) == b"1000\n"


@pytest.mark.parametrize("has_file", [True, False], ids=["a file", "the demo's articles"])
def test_compose_builds_and_serves(image, site, tmp_path, has_file):
    (data := tmp_path / "data").mkdir()
    site.write_file(generate_catalogue()).rename(data / "products.jsonl")
    variables = {"INDEX": site.name} | ({"FILE": "products.jsonl", "DATA": str(data)} if has_file else {})

    def get_runtime(service):
        mounts = []
        for source, path, *mode in (
            item.split(":") for item in interpolate_variables(service["volumes"], variables)
        ):
            directory = PROJECT / source if source[0] in "./" else tmp_path / source
            mounts.append(
                (
                    directory if directory.exists() else image.create_volume(directory, path),
                    path,
                    mode == ["ro"],
                )
            )
        env = {
            name: item.replace("http://elasticsearch:9200", site.url)
            for name, item in service["environment"].items()
        }
        return env, mounts

    def get_health_check(service, address, actual):
        return [item.replace(address, actual) for item in service["healthcheck"]["test"][1:]]

    engine, build, proxy = (SERVICES[name] for name in ("elasticsearch", "build", "proxy"))
    subprocess.run(get_health_check(engine, "http://127.0.0.1:9200", site.url), check=True)
    command = [*build["entrypoint"], *interpolate_variables(build["command"], variables)]
    subprocess.run(image.build_command(command, *get_runtime(build)), check=True)
    with run_proxy(
        image, interpolate_variables(proxy["command"], variables), find_free_port(), *get_runtime(proxy)
    ) as url:
        subprocess.run(image.build_command(get_health_check(proxy, "http://127.0.0.1:9280", url)), check=True)
        assert get_added_terms(
            fetch_json(f"{url}/{site.name}/_search?q={'sofa' if has_file else 'doctor'}&df=text")
        )


def test_the_kubernetes_job_builds_offline_and_a_running_replica_takes_its_model_and_rules(
    images, image, site, tmp_path
):
    site.create_index([{"title": item["title"], "text": item["text"]} for item in generate_catalogue()])
    (proxy,) = MANIFESTS["Deployment", "expander"]["spec"]["template"]["spec"]["containers"]
    (job,) = MANIFESTS["CronJob", "expander-build"]["spec"]["jobTemplate"]["spec"]["template"]["spec"][
        "containers"
    ]
    for name in ("ca", "copies", "inputs"):
        (tmp_path / name).mkdir()
    (tmp_path / "copies").chmod(0o777)
    image.create_volume(tmp_path / "models", "/models")
    for name, text in MANIFESTS["ConfigMap", "expander-inputs"]["data"].items():
        (tmp_path / "inputs" / name).write_text(text)
    env = MANIFESTS["ConfigMap", "expander"]["data"] | {"EXPANDER_URL": site.url, "HF_HUB_OFFLINE": "1"}

    def get_mounts(container):
        return [
            (tmp_path / item["name"], item["mountPath"], item.get("readOnly"))
            for item in container["volumeMounts"]
        ]

    script = [item.replace("products", site.name) for item in job["args"]]
    assert not list(images["proxy"].resolve_path("opt/expander").glob("lib/*/site-packages/onnxruntime"))
    with run_proxy(
        images["proxy"], proxy["args"], find_free_port(), env, get_mounts(proxy), read_only=True
    ) as url:
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            assert fetch_json(url + proxy[probe]["httpGet"]["path"])["status"] == "ok"
        for _night in range(2):
            subprocess.run(image.build_command([*job["command"], *script], env, get_mounts(job)), check=True)
        model_store, search = (
            Shelf(site.models_directory, site.name),
            f"{url}/{site.name}/_search?q=sofa&df=title&size=200",
        )
        wait_until(
            lambda: (
                get_expander_block(fetch_json(search))["model"]
                == f"{site.name}@{model_store.get_current_version()}"
            )
        )
        assert "couch stands for sofa by a curated rule" in [
            item["why"] for item in get_expander_block(fetch_json(search))["expansions"]
        ]
    assert model_store.load_model().similar_terms
