"""Explained, point-of-view query expansion for Elasticsearch and OpenSearch."""

from importlib import import_module
from typing import TYPE_CHECKING

from expander.errors import ExpanderError, ModelError, NoModelError

if TYPE_CHECKING:
    from expander.search.annotation import annotate_page
    from expander.search.failures import refused
    from expander.search.result import Rewrite
    from expander.search.rewriter import Rewriter

__all__ = [
    "ExpanderError",
    "ModelError",
    "NoModelError",
    "Rewrite",
    "Rewriter",
    "annotate_page",
    "refused",
]
_LAZY_EXPORT_MODULES = {
    "Rewrite": "expander.search.result",
    "Rewriter": "expander.search.rewriter",
    "annotate_page": "expander.search.annotation",
    "refused": "expander.search.failures",
}


def __getattr__(name: str) -> object:
    """Import the search API on first use. It loads NumPy, and every CLI command imports this package."""
    if name not in _LAZY_EXPORT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY_EXPORT_MODULES[name]), name)
