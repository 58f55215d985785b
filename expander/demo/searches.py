"""The demo's example searches: a synonym, one word with two points of view, and a typo."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import urlencode

from expander.analysis.tokenizer import split_query
from expander.engine.client import Engine
from expander.engine.scroll import sample_documents
from expander.expand.planner import Planner
from expander.model.lexicon import NO_ID
from expander.readers.text import iter_leaves
from expander.similarity.senses import find_senses

DOCUMENT_SAMPLE_SIZE = 40
WORD_SAMPLE_SIZE = 200
SAMPLED_CHARACTERS_PER_VALUE = 200
MIN_TYPO_WORD_LENGTH = 6
# `find_senses` scans all word vectors, so the number of calls is limited.
MAX_SENSE_LOOKUPS = 40
MAX_DISPLAYED_TERMS = 4


@dataclass(frozen=True, slots=True)
class ExampleSearch:
    description: str
    text: str
    pov: str = ""

    def get_expansion_terms(self, planner: Planner) -> list[str]:
        plan = planner.plan(self.text, (self.pov,) if self.pov else ())
        return [expansion.term for expansion in plan.expansions]


# Ranks plain words in the same order as `?q=`, but has no query syntax that could cause a parse error.
CONSOLE_SEARCH_TEMPLATE = {"query": {"multi_match": {"query": "{{query}}", "fields": ["*"], "lenient": True}}}


def _create_pov_searches(word: str, first_pov: str, second_pov: str) -> list[ExampleSearch]:
    return [
        ExampleSearch(f'One word from the point of view of "{first_pov}"', word, first_pov),
        ExampleSearch(f'The same word from the point of view of "{second_pov}"', word, second_pov),
    ]


NEWS_SEARCHES = (
    ExampleSearch("A synonym", "movie"),
    *_create_pov_searches("strike", "union", "military"),
    ExampleSearch("A typo", "refugies"),
)


def generate_example_searches(engine: Engine, index: str, planner: Planner) -> list[ExampleSearch]:
    """Return searches like `NEWS_SEARCHES` for `index`, omitting those for which the model has no example."""
    hits = sample_documents(engine, index, {}, DOCUMENT_SAMPLE_SIZE)
    values = (value for hit in hits for _, value in iter_leaves(hit.get("_source", {})))
    texts = (value for value in values if isinstance(value, str))
    tokens = (
        word.text.lower() for text in texts for word in split_query(text[:SAMPLED_CHARACTERS_PER_VALUE])
    )
    words = [word for word in dict.fromkeys(tokens) if word.isalpha()][:WORD_SAMPLE_SIZE]

    def score_word(word: str) -> tuple[bool, bool, int]:
        """Prefer a word with a substitute, then one with any expansion, then a frequent one."""
        # An expansion with the same first letter is probably only a variant of `word`.
        expansions = [
            expansion for expansion in planner.plan(word).expansions if expansion.term[0] != word[0]
        ]
        return (
            any(expansion.kind == "substitute" for expansion in expansions),
            bool(expansions),
            planner.model.get_document_frequency(None, word),
        )

    words.sort(key=score_word, reverse=True)
    return [
        ExampleSearch("A word from your documents", "".join(words[:1]) or "*"),
        *next(_iter_pov_searches(planner, words), []),
        *next(_iter_typo_searches(planner, words), []),
    ]


def _iter_pov_searches(planner: Planner, words: Sequence[str]) -> Iterator[list[ExampleSearch]]:
    """Yield a pair of searches for each word whose first two senses have disjoint expansions."""
    known_words = [word for word in words if planner.model.get_node(word) != NO_ID]
    for word in known_words[:MAX_SENSE_LOOKUPS]:
        if len(senses := find_senses(planner.model, word)) > 1:
            searches = _create_pov_searches(word, senses[0][0], senses[1][0])
            first_terms, second_terms = (set(search.get_expansion_terms(planner)) for search in searches)
            if first_terms and second_terms and first_terms.isdisjoint(second_terms):
                yield searches


def _iter_typo_searches(planner: Planner, words: Sequence[str]) -> Iterator[list[ExampleSearch]]:
    """Yield a search for each word that the planner corrects after two of its letters are transposed."""
    for word in (word for word in words if len(word) >= MIN_TYPO_WORD_LENGTH):
        plan = planner.plan(typo := word[:2] + word[3] + word[2] + word[4:])
        if plan.apply_corrections(plan.expansions) == word:
            yield [ExampleSearch("A typo", typo)]


def format_instructions(
    index: str,
    searches: Sequence[ExampleSearch],
    planner: Planner,
    *,
    proxy_port: int,
    console_url: str,
    engine_port: int,
) -> str:
    lines = ["", "Ready. Paste these into another terminal, and look at fields.expander:"]
    for search in searches:
        options = {"q": search.text, **({"pov": search.pov} if search.pov else {}), "size": 3}
        source_filter = "&_source=title" if searches is NEWS_SEARCHES else ""
        url = f"http://127.0.0.1:{proxy_port}/{index}/_search?{urlencode(options)}{source_filter}&pretty"
        terms = ", ".join(search.get_expansion_terms(planner)[:MAX_DISPLAYED_TERMS]) or "no terms"
        comment = f'{search.description}: "{search.text}" is expanded with {terms}'
        lines += ["", f"  # {comment}", f"  curl {shlex.quote(url)}"]
    return "\n".join(
        [
            *lines,
            "",
            "Add &expand=false for the results without expansion. The console shows both side by side.",
            "",
            f"  console  {console_url}",
            f"  proxy    http://127.0.0.1:{proxy_port}",
            f"  engine   http://127.0.0.1:{engine_port}",
            "",
            "Ctrl-C stops all three.",
        ]
    )
