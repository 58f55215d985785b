"""Measures the precision of substitutes in their queries, on the model-labelled sample in substitutes.tsv."""

import random
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchmarks.learning import iter_documents
from benchmarks.words.markdown import format_table
from expander.analysis.tokenizer import split_query
from expander.expand.plan import Expansion
from expander.expand.planner import STAGES, Planner
from expander.model.schema import Model
from expander.readers.delimited import read_table

LABELS_PATH = Path(__file__).with_name("substitutes.tsv")
SAMPLE_SIZE = 200


def _plan_substitutes(model: Model, query: str) -> list[Expansion]:
    return list(Planner(model, name="words", stages=STAGES["substitutes"]).plan(query).expansions)


def draw_sample(model: Model, headlines_path: Path, seed: int) -> Iterator[str]:
    """Yield TSV rows to label. Each query is two to five consecutive words of a held-out headline."""
    rng = random.Random(seed)
    titles = sorted(str(document.fields["title"]) for document in iter_documents([headlines_path], 1))
    seen: set[tuple[str, str]] = set()
    for title in rng.sample(titles, len(titles)):
        words, length = [word.text.lower() for word in split_query(title)], rng.randint(2, 5)
        start = rng.randrange(max(len(words) - length, 0) + 1)
        query = " ".join(words[start : start + length])
        for expansion in _plan_substitutes(model, query):
            pair = (model.get_key(expansion.source), model.get_key(expansion.term))
            if pair not in seen and len(seen) < SAMPLE_SIZE:
                seen.add(pair)
                yield f"{query}\t{expansion.source}\t{expansion.term}"


def build_substitute_table(model: Model) -> str:
    rows = [cells for _, cells in read_table(LABELS_PATH) if not cells[0].startswith("#")][1:]
    labels_by_origin: dict[str, list[bool]] = defaultdict(list)
    for query, source, term, label in rows:
        for expansion in _plan_substitutes(model, query):
            if (expansion.source, expansion.term) == (source, term):
                labels_by_origin[expansion.origin].append(label == "yes")
    labels_by_origin[f"all, of {len(rows)} labelled"] = [
        label for labels in labels_by_origin.values() for label in labels
    ]
    cells = (
        [name, str(len(labels)), f"{sum(labels) / max(len(labels), 1):.1%}"]
        for name, labels in labels_by_origin.items()
    )
    return format_table(["origin", "substitutes still given", "acceptable"], cells)
