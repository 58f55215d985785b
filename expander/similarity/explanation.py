"""Explains why words are similar: by properties and prototypes (Vyas and Pantel), hypernyms and relations."""

from collections.abc import Sequence
from typing import Any

from expander.errors import ExpanderError
from expander.model.lexicon import NO_ID
from expander.model.schema import Model
from expander.similarity.blend import resolve_word
from expander.similarity.hypernyms import find_hypernyms
from expander.similarity.pov import PointOfView
from expander.similarity.properties import find_properties
from expander.similarity.prototypes import find_prototypes
from expander.similarity.relations import find_relations

MAX_WORDS = 20


def explain_similarity(
    model: Model, words: Sequence[str], pov: Sequence[str] = ()
) -> dict[str, list[dict[str, Any]]]:
    """Return the four types of explanation for `words`, under the point-of-view words `pov`.

    A word without a node is replaced by its best encoder neighbor. `stand_ins` lists any such replacements.
    """
    if not 0 < len(words) <= MAX_WORDS:
        raise ExpanderError(f"expected from 1 to {MAX_WORDS} words to explain, got {len(words)}")
    point_of_view = PointOfView(model, pov) if pov else None
    resolved_ids = {
        word: resolve_word(model, word, point_of_view)[0] for word in words if model.get_node(word) == NO_ID
    }
    replacements = {
        word: model.lexicon.words[word_id] for word, word_id in resolved_ids.items() if word_id != NO_ID
    }
    nodes = list(dict.fromkeys(model.lexicon.require_node(replacements.get(word, word)) for word in words))
    replacement_rows = [{"word": word, "term": term} for word, term in replacements.items()]
    properties = find_properties(model, nodes, point_of_view)
    return {
        "properties": properties,
        "prototypes": find_prototypes(model, nodes, point_of_view),
        "hypernyms": find_hypernyms(model, nodes, point_of_view),
        "relations": find_relations(model, nodes, has_shared_properties=bool(properties)),
        **({"stand_ins": replacement_rows} if replacement_rows else {}),
    }
