"""The Dockerfile's image without Docker: its steps are run in a minimal Debian root, by `chroot`.

conda-forge's Python stands in for that of the base image. Neither has a compiler.
"""

import asyncio
import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
import rattler
from dockerfile_parse import DockerfileParser

PROJECT = Path(__file__).parents[2]
PYTHON_VERSION = (PROJECT / ".python-version").read_text().strip()
_BASE_IMAGE = f"python:{PYTHON_VERSION}-slim-bookworm"
# How this machine reaches its package registries, as a daemon's own configuration would say.
_NETWORK_FILES = ("etc/hosts", "etc/resolv.conf", "etc/ssl/certs/ca-certificates.crt")
_NETWORK_VARIABLES = (
    "HF_HUB_",
    "HF_ENDPOINT",
    "PIP_CERT",
    "PIP_INDEX_URL",
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
)


@dataclass
class Image:
    root: Path
    user: str = "root"
    env: dict = field(default_factory=lambda: {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"})
    entrypoint: list = field(default_factory=list)

    def resolve_path(self, path):
        return self.root / path.lstrip("/")

    def build_command(self, arguments, env=None, mounts=(), *, read_only=False):
        """`mounts` are (directory, path, is read-only). They last only as long as the command's namespace."""
        steps = [
            ["mount", "--bind", self.root, self.root],
            ["mount", "-t", "proc", "proc", self.resolve_path("proc")],
        ]
        steps.append(["mount", "-t", "tmpfs", "shm", self.resolve_path("dev/shm")])
        for directory, path, is_read_only in mounts:
            self.resolve_path(path).mkdir(exist_ok=True)
            steps.append(
                ["mount", "-o", "bind,ro" if is_read_only else "bind", directory, self.resolve_path(path)]
            )
        if read_only:
            steps.append(["mount", "-o", "remount,bind,ro", self.root])
        accounts = (line.split(":") for line in self.resolve_path("etc/passwd").read_text().splitlines())
        _, _, user, group, _, home, _ = next(item for item in accounts if item[0] == self.user)
        network = {name: item for name, item in os.environ.items() if name.startswith(_NETWORK_VARIABLES)}
        variables = [
            f"{name}={item}" for name, item in {**network, "HOME": home, **self.env, **(env or {})}.items()
        ]
        steps.append(
            ["exec", "chroot", f"--userspec={user}:{group}", self.root, "env", "-i", *variables, *arguments]
        )
        return ["unshare", "--mount", "sh", "-ec", "\n".join(shlex.join(map(str, item)) for item in steps)]

    def create_volume(self, directory, path):
        """As Docker makes a named one: with the content and the owner that the image has there."""
        subprocess.run(["cp", "-a", self.resolve_path(path), directory], check=True)
        return directory


def build_images(directory):
    """Return the image of each stage, by name."""
    stages = {_BASE_IMAGE: _create_base_image(directory / "base")}
    for step in DockerfileParser(str(PROJECT)).structure:
        text, words = step["value"], step["value"].split()
        match step["instruction"]:
            case "FROM":
                parent = stages[words[0]]
                image = stages[words[-1]] = replace(parent, root=directory / words[-1], env=dict(parent.env))
                subprocess.run(["cp", "-a", parent.root, image.root], check=True)
            case "COPY":
                _copy_files(words, image, stages)
            case "RUN":
                subprocess.run(image.build_command(["sh", "-c", text]), check=True)
            case "ENV":
                image.env |= dict(item.replace("$PATH", image.env["PATH"]).split("=", 1) for item in words)
            case "USER":
                image.user = text
            case "ENTRYPOINT":
                image.entrypoint = msgspec.json.decode(text)
            case other:
                assert other in ("CMD", "COMMENT", "EXPOSE"), f"{other} is not replayed"
    return stages


async def _install_python(prefix):
    records = await rattler.solve(
        ["conda-forge"],
        [f"python {PYTHON_VERSION}.* *_cp*"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=prefix.parents[2] / "packages", show_progress=False)


def _create_base_image(root):
    packages = "--include=ca-certificates"
    subprocess.run(["debootstrap", "--variant=minbase", packages, "bookworm", root], check=True)
    shutil.rmtree(root / "var/cache/apt/archives")
    for file in _NETWORK_FILES:
        shutil.copyfile(Path("/", file), root / file)
    asyncio.run(_install_python(root / "usr/local"))
    return Image(root)


def _copy_files(words, image, stages):
    *sources, target = words
    if sources[0].startswith("--from="):
        stage = stages[sources[0].removeprefix("--from=")]
        subprocess.run(["cp", "-aT", stage.resolve_path(sources[1]), image.resolve_path(target)], check=True)
        return
    context_patterns = (PROJECT / ".dockerignore").read_text().split()
    for source in sources:
        assert f"!{source}" in context_patterns, f".dockerignore keeps {source} from the build"
        if (PROJECT / source).is_dir():
            shutil.copytree(
                PROJECT / source, image.resolve_path(target), ignore=shutil.ignore_patterns("__pycache__")
            )
        else:
            image.resolve_path(target).mkdir(exist_ok=True)
            shutil.copy(PROJECT / source, image.resolve_path(target))
