"""Data for the Words view: a word's nearest neighbours, their shared context words, and its senses."""

from collections.abc import Sequence

from expander.analysis.tokenizer import tokenize
from expander.console.terms import get_rule_status
from expander.expand.planner import Planner
from expander.model.lexicon import NO_ID
from expander.model.schema import Model
from expander.rewrite.dsl import Json
from expander.similarity.blend import resolve_word
from expander.similarity.measures import find_similar_words
from expander.similarity.pov import PointOfView
from expander.similarity.properties import find_properties
from expander.similarity.senses import find_senses

MAX_NEIGHBOURS = 8
MAX_LINKS_PER_NEIGHBOUR = 3
# Depth of the ranking without a point of view, in which each neighbour's baseline rank is looked up.
BASELINE_RANKING_DEPTH = 50


def build_word_network(planner: Planner, text: str, pov: Sequence[str]) -> Json:
    """Return the neighbours and senses of `text` from the point of view `pov`.

    The similarity graph has nodes only for frequent words and bigrams. Other text is represented by the node
    in the result's `word`. If there is no such node, `word` is None and the neighbours are its expansions.
    """
    model = planner.model
    equivalent_word, parts = _find_equivalent_word(planner, text), _find_known_ngrams(model, text)
    if not (word := equivalent_word or "".join(parts[:1])):
        neighbours = [
            expansion | get_rule_status(planner, expansion["source"], expansion["term"])
            for expansion in planner.describe(text, tuple(pov))["expansions"]
        ]
        return {"word": None, "neighbours": neighbours}
    source = text if equivalent_word else word
    point_of_view = PointOfView(model, pov) if pov else None
    node = model.get_node(word)
    baseline_rows = find_similar_words(model, word, top=BASELINE_RANKING_DEPTH)
    baseline_ranks = {row["term"]: rank for rank, row in enumerate(baseline_rows, 1)}
    rows = find_similar_words(model, word, pov=pov, top=MAX_NEIGHBOURS) if pov else baseline_rows
    neighbours = []
    for row in rows[:MAX_NEIGHBOURS]:
        links = find_properties(model, [node, model.lexicon.require_node(row["term"])], point_of_view)
        details = {"plain_rank": baseline_ranks.get(row["term"]), "links": links[:MAX_LINKS_PER_NEIGHBOUR]}
        neighbours.append(row | get_rule_status(planner, source, row["term"]) | details)
    return {
        "word": word,
        "source": source,
        "parts": [] if word == text else [part for part in parts if part != word],
        "neighbours": neighbours,
        "senses": find_senses(model, word),
    }


def _find_equivalent_word(planner: Planner, text: str) -> str:
    """Return a graph word that represents all of `text`, or "".

    That is `text` itself, an abbreviation, a correction, or a variant such as "email" for "e-mail".
    """
    model, plan = planner.model, planner.plan(text)
    substitutes = [
        expansion.term
        for expansion in plan.expansions
        if expansion.kind == "substitute" and expansion.end_index - expansion.start_index == len(plan.words)
    ]
    candidates = [text, *substitutes, "".join(tokenize(text))]
    if (word_id := resolve_word(model, text)[0]) != NO_ID:
        candidates.append(model.lexicon.words[word_id])
    return next((word for word in candidates if model.get_node(word) != NO_ID), "")


def _find_known_ngrams(model: Model, text: str) -> list[str]:
    """Return the bigrams and then the single words of `text` that are nodes of the graph."""
    words = tokenize(text)
    ngrams = [
        " ".join(words[start : start + size]) for size in (2, 1) for start in range(len(words) - size + 1)
    ]
    return [ngram for ngram in dict.fromkeys(ngrams) if model.get_node(ngram) != NO_ID][:MAX_NEIGHBOURS]
