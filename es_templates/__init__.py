"""Index templates, shipped as package data.

`documents.json` maps every number as a double, because a `long` field would silently index 19.99 as 19.
It sets no shard or replica count, because managed services reject values other than their defaults.
"""

import json
from importlib.resources import files
from typing import Any


def load_documents_template(language: str) -> dict[str, Any]:
    """Return the create-index request body, with `language` as the analyzer of text fields."""
    template: dict[str, Any] = json.loads(files(__name__).joinpath("documents.json").read_bytes())
    get_text_mapping(template["mappings"])["analyzer"] = language
    return template


def get_text_mapping(mappings: dict[str, Any]) -> dict[str, Any]:
    """Return the mapping of a text field from the `mappings` of the documents template."""
    mapping: dict[str, Any] = mappings["dynamic_templates"][0]["text"]["mapping"]
    return mapping
