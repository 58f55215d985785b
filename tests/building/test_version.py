import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_version_matches_the_changelog_and_the_kubernetes_example():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert re.findall(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[0] == version
    assert set(re.findall(r"image: expander:(.*)", (ROOT / "deploy/kubernetes.yaml").read_text())) == {
        version
    }
