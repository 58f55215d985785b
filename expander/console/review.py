"""Review queues of term pairs to accept or block: rules suggested by a query log, and learned substitutes."""

import threading
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from expander.analysis.tokenizer import is_plain_word
from expander.console.terms import get_rule_status
from expander.console.workspace import ModelHandle, Workspace
from expander.expand.planner import STAGES, Planner
from expander.model.arrays import select_top_k
from expander.model.schema import Model
from expander.rewrite.dsl import Json
from expander.suggest.suggestions import MAX_QUERIES, suggest_rules

PAGE_SIZE = 25
# Number of most frequent queries run initially, which takes seconds. A whole log takes minutes, so it is run
# only on request.
INITIAL_QUERY_COUNT = 400
MAX_LISTED_QUERIES_WITHOUT_RULE = 12
# Number of most frequent words whose learned substitutes are listed.
FREQUENT_WORD_COUNT = 1_500


class ReviewQueue(NamedTuple):
    # Identifies the inputs. It excludes the rules, so a row keeps its position when accepted or blocked.
    change_token: object
    pairs: list[Json]
    # Included in every page of the queue.
    metadata: Json


class QueueCache:
    """Builds each index's review queues, and reuses them until the model or the query log changes."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._queues: dict[tuple[str, str], ReviewQueue] = {}
        self._lock = threading.Lock()

    def get_log_queue(self, handle: ModelHandle, *, refresh: bool = False) -> ReviewQueue | None:
        """Return the rules suggested by the stored query log, or None if there is no log.

        With `refresh`, rebuild the queue with the current rules and up to MAX_QUERIES queries.
        """
        model_store, planner = handle.model_store, handle.planner
        if not model_store.queries_path.exists():
            return None
        change_token = planner.model.version, model_store.queries_path.stat().st_mtime_ns
        cached_queue = self._queues.get((model_store.index, "log"))
        if cached_queue and cached_queue.change_token == change_token and not refresh:
            return cached_queue
        if not (query_counts := model_store.read_query_counts()):
            return None
        max_queries = MAX_QUERIES if refresh else INITIAL_QUERY_COUNT
        engine, template = self._workspace.engine, self._workspace.template
        suggestions = suggest_rules(
            engine, model_store, query_counts, planner=planner, template=template, max_queries=max_queries
        )
        with_rule = sorted(
            (suggestion for suggestion in suggestions if suggestion.rule),
            key=lambda suggestion: (-suggestion.searches, -suggestion.gained),
        )
        without_rule = [suggestion.to_json() for suggestion in suggestions if not suggestion.rule]
        metadata = {
            "queries": len(query_counts),
            "tried": min(len(query_counts), max_queries),
            "most": min(len(query_counts), MAX_QUERIES),
            "unhelped": without_rule[:MAX_LISTED_QUERIES_WITHOUT_RULE],
            "unhelped_total": len(without_rule),
        }
        pairs = _deduplicate_pairs(planner, (suggestion.to_json() for suggestion in with_rule))
        queue = self._queues[model_store.index, "log"] = ReviewQueue(change_token, pairs, metadata)
        return queue

    def get_learned_queue(self, handle: ModelHandle) -> ReviewQueue:
        key, version = (handle.model_store.index, "learned"), handle.planner.model.version
        with self._lock:
            if key not in self._queues or self._queues[key].change_token != version:
                self._queues[key] = ReviewQueue(version, _list_learned_pairs(handle.planner), {})
            return self._queues[key]


def build_queue_page(queue: ReviewQueue, planner: Planner, filter_text: str, page_index: int) -> Json:
    """Return one page of the pairs that contain `filter_text`. `page_index` is clamped to the last page."""
    filter_text = filter_text.lower()
    pairs = [
        pair | get_rule_status(planner, pair["source"], pair["term"])
        for pair in queue.pairs
        if filter_text in f"{pair['source']} {pair['term']} {pair.get('query', '')}".lower()
    ]
    offset = min(page_index, max(len(pairs) - 1, 0) // PAGE_SIZE) * PAGE_SIZE
    return {
        **queue.metadata,
        "total": len(pairs),
        "waiting": sum(not (pair["accepted"] or pair["block"]) for pair in pairs),
        "page": offset // PAGE_SIZE,
        "more": offset + PAGE_SIZE < len(pairs),
        "pairs": pairs[offset : offset + PAGE_SIZE],
    }


def _list_learned_pairs(serving_planner: Planner) -> list[Json]:
    """Return the substitutes that the model adds without any rules, in review order."""
    model, lexicon = serving_planner.model, serving_planner.model.lexicon
    planner = Planner(
        model, name=serving_planner.name, tuning=serving_planner.tuning, stages=STAGES["substitutes"]
    )
    frequent_terms = select_top_k(model.passages.frequencies, FREQUENT_WORD_COUNT)
    frequent_words = lexicon.words.take(lexicon.term_word[frequent_terms])
    sources = dict.fromkeys(
        [*filter(is_plain_word, frequent_words), *(substitute.source for substitute in model.substitutes)]
    )
    pairs: list[Json] = [
        {
            "source": source,
            "term": expansion.term,
            "origin": expansion.origin,
            "at_most": model.get_document_frequency(None, expansion.term),
        }
        for source in sources
        for expansion in planner.plan(source).expansions
        if expansion.source == source and expansion.origin not in ("spelling", "quantity")
    ]
    return _deduplicate_pairs(planner, sorted(pairs, key=partial(_compute_review_order, model)))


def _compute_review_order(model: Model, pair: Json) -> tuple[bool, bool, int, int]:
    """Return a sort key that puts error-prone pairs first, and then frequent ones.

    Spelling variants are rarely wrong. Neither are inflections ("take", "took"), which are approximated as
    pairs with the same first letter.
    """
    source, term, origin = pair["source"], pair["term"], pair["origin"]
    frequency = min(int(model.passages.frequencies[model.get_rarest_term(text)]) for text in (source, term))
    return origin == "variant", origin != "abbreviation" and source[0] == term[0], -frequency, len(source)


def _deduplicate_pairs(planner: Planner, pairs: Iterable[Json]) -> list[Json]:
    """Keep the first of the pairs with the same stems. Set its `both_ways` if the reverse pair occurs too."""
    unique_pairs: dict[tuple[object, object], Json] = {}
    for pair in pairs:
        source, term = (planner.rule_analyzer.analyze(pair[key]) for key in ("source", "term"))
        if (term, source) in unique_pairs and term != source:
            unique_pairs[term, source]["both_ways"] = True
        else:
            unique_pairs.setdefault((source, term), pair | {"both_ways": False})
    return list(unique_pairs.values())
