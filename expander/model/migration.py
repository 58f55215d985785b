"""Converts models of formats 1 and 2 to the current format in memory. The stored files are not modified."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from expander.analysis.analyzer import find_stemmer
from expander.model.arrays import Array, PackedRows
from expander.model.passages import quantize_to_uint8
from expander.model.strings import StringTable

# The stop words of the engine's `english` analyzer, which is a build's default.
_ENGLISH_STOP_WORDS = """
    a an and are as at be but by for if in into is it no not of on or such that the their then there these
    they this to was will with
"""


def migrate_format_1(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """Return the format 2 `model` entry for a format 1 manifest, which has flat arrays and `facts`."""
    metadata = manifest["facts"]
    wordnet = {
        "lemmas": {"array": "wordnet_lemmas"},
        "synsets": _map_csr_names("wordnet_senses"),
        **{name: _map_csr_names(f"wordnet_{name}") for name in ("members", "hypernyms")},
        **_map_array_names("wordnet_", "parts lemma_totals irregular irregular_bases antonyms"),
    }
    return {
        "metadata": metadata,
        "mapping": metadata["snapshot"],
        "lexicon": {
            **{name: {"array": name} for name in ("words", "terms")},
            **_map_array_names("", "word_term word_node term_word node_word"),
            "endings": metadata["endings"],
        },
        "statistics": {
            "frequencies": "frequencies",
            "documents": metadata["row_documents"],
            "field_rows": metadata["field_rows"],
        },
        "passages": {
            "postings": _map_csr_names("postings"),
            "term_vectors": _map_csr_names("gists"),
            "collocations": "term_units",
            **_map_array_names("term_", "frequencies burstiness"),
        },
        "links": {
            "counts": _map_csr_names("links"),
            "totals": "link_totals",
            "properties": _map_csr_names("properties"),
            "property_sides": "property_sides",
        },
        "roles": {"rows": _map_csr_names("roles"), "totals": "role_totals"},
        **_map_array_names("", "vectors node_parts node_shown"),
        "wordnet": wordnet if "wordnet_lemmas" in manifest["checksums"] else None,
        "language": {},
        "usage": {},
        "analyzers": {
            field["search_analyzer"]: {
                "stemmer": find_stemmer(field["search_analyzer"]),
                "stop_words": _ENGLISH_STOP_WORDS.split() if field["search_analyzer"] == "english" else [],
            }
            for field in metadata["snapshot"]["fields"].values()
        },
        "contrasts": _map_csr_names("contrasts"),
        "substitutes": {
            **{f"{name}s": f"substitute_{name}" for name in ("key", "source", "term")},
            "origins": "substitute_witness",
            "similarities": "substitute_similarity",
            "spelling_keys": {"array": "spelling_keys"},
            "spelling_words": "spelling_words",
        },
    }


def migrate_format_2(model_data: dict[str, Any], load_array: Callable[[str], Array]) -> None:
    """Convert the `model` entry of a format 2 manifest to format 3, in place.

    Format 2 had fixed-width strings and wider numeric types. Arrays that a `JitFunction` reads are converted
    to the types in its signature. `load_array` returns the stored array with a given name.
    """
    sections_with_strings = ("lexicon", "language", "substitutes", "similar_terms", "wordnet")
    for section in filter(None, map(model_data.get, sections_with_strings)):
        for name, value in section.items():
            if isinstance(value, dict) and isinstance(value.get("array"), str):
                section[name] = StringTable.from_sorted(load_array(value["array"]))
    substitutes, cooccurrences, passages = (model_data[name] for name in ("substitutes", "links", "passages"))
    substitutes["keys"] = StringTable.from_sorted(load_array(substitutes["keys"]))
    # Format 1 has no `is_name`.
    model_data["usage"].setdefault("is_name", np.zeros(len(model_data["lexicon"]["words"]), bool))
    vectors = load_array(model_data["vectors"])
    model_data["vectors"] = {"rows": vectors, "scales": np.ones(len(vectors), np.float32)}
    for rows in cooccurrences["counts"], cooccurrences["properties"], model_data["roles"]["rows"]:
        values = load_array(rows["values"])
        values = values if values.itemsize == 2 else values.astype(np.float16)  # format 1 has wider gains
        # One level for every 16-bit pattern, so that no value changes.
        rows |= {
            "values": values.view(np.uint16),
            "levels": np.arange(2**16, dtype=np.uint16).view(values.dtype),
        }
    collocations = load_array(passages["collocations"])
    passages["is_bound"] = collocations != np.arange(len(collocations))
    for name, to_uint8 in ("postings", np.asarray), ("term_vectors", quantize_to_uint8):
        starts, columns, values = (load_array(passages[name][key]) for key in ("starts", "columns", "values"))
        passages[name] = PackedRows.from_csr(starts, columns, to_uint8(values))


def _map_array_names(prefix: str, field_names: str) -> dict[str, str]:
    """Map each of the space-separated `field_names` to its format 1 array name, `prefix + field_name`."""
    return {name: prefix + name for name in field_names.split()}


def _map_csr_names(matrix_name: str) -> dict[str, str]:
    """Map the fields of `SparseRows` to the format 1 array names of a matrix."""
    return _map_array_names(f"{matrix_name}_", "starts columns values")
