"""Validates the schema of `deploy/kubernetes.yaml`. `make test-container` runs its commands."""

from pathlib import Path

import kubernetes_validate
import yaml


def test_example_manifests_match_kubernetes_schemas():
    manifests = list(yaml.safe_load_all((Path(__file__).parents[2] / "deploy/kubernetes.yaml").read_text()))
    assert {kubernetes_validate.validate(manifest, "1.33", strict=True) for manifest in manifests} == {"1.33"}
