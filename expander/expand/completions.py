"""Adds the substitutes of its likely completions to the unfinished last word of an autocomplete query."""

import math
from dataclasses import replace

from expander.analysis.tokenizer import is_code, is_stop_word, split_query, tokenize
from expander.expand.plan import Expansion, Plan, TypedWord
from expander.expand.planner import Planner
from expander.model.schema import Model

MIN_PREFIX_LENGTH = 3
# Each completion costs one plan.
MAX_COMPLETIONS = 3
# A completion is at most this many times as long as its prefix.
MAX_LENGTH_RATIO = 2.5
# A corpus word is a likely completion with this fraction of the document frequency of the most frequent one.
MIN_FREQUENCY_RATIO = 0.25
MIN_COMPLETION_ZIPF = 2.5
# The engine scores a prefix match 1, and BM25 scores a term below 2.2 * IDF. A substitute must score less.
_MAX_BOOST_TIMES_IDF = 0.4


def add_completions(
    planner: Planner, plan: Plan, text: str, masked_words: frozenset[str] = frozenset()
) -> Plan:
    """Return the plan for `text`: `plan.text` and an unfinished word. Without substitutes, return `plan`."""
    words = split_query(text[len(plan.text) :])
    if len(words) != 1 or len(words[0].text) < MIN_PREFIX_LENGTH or (plan.text.strip() and not plan.words):
        return plan
    word = TypedWord(words[0].text, words[0].raw_text, len(plan.text), len(text))
    all_words, prefix = (*plan.words, word), word.raw_text.lower()
    model = planner.get_mask(masked_words).model
    max_boost = _MAX_BOOST_TIMES_IDF / math.log(2 * model.metadata.documents + 2)
    expansions: dict[str, Expansion] = {}
    corpus_words = list(plan.corpus_words)
    for completion in _list_completions(planner, model, prefix):
        completed_plan = planner.plan(plan.text + completion, plan.pov, masked_words)
        if len(completed_plan.words) != len(all_words):
            continue
        for expansion in completed_plan.expansions:
            if expansion.end_index == len(all_words) and _is_completion_substitute(expansion, prefix):
                corpus_words += completed_plan.corpus_words
                source = " ".join([word.text for word in all_words[expansion.start_index :]])
                expansions.setdefault(
                    expansion.term,
                    expansion._replace(
                        source=source,
                        corrected_source=expansion.corrected_source
                        or expansion.source * (completion != prefix),
                        boost=min(expansion.boost, max_boost / len(tokenize(expansion.term) or [""])),
                    ),
                )
    if not expansions:
        return plan
    return replace(
        plan,
        text=text,
        words=all_words,
        expansions=tuple(
            sorted((*plan.expansions, *expansions.values()), key=lambda term: term.kind == "related")
        ),
        skipped=tuple(note for note in plan.skipped if note.text != plan.text),
        corpus_words=tuple(dict.fromkeys(corpus_words)),
    )


def _is_completion_substitute(expansion: Expansion, prefix: str) -> bool:
    """Return false for a related term, a term of a corrected completion, or one that `prefix` matches."""
    last_word = (expansion.corrected_source or prefix).rpartition(" ")[2]
    return (
        expansion.kind == "substitute"
        and expansion.origin != "spelling"
        and last_word.startswith(prefix)
        and not expansion.term.lower().startswith(prefix)
    )


def _list_completions(planner: Planner, model: Model, prefix: str) -> list[str]:
    """Return likely completions, including `prefix` if it is a whole word, with distinct analyzed forms."""
    is_whole_word = (
        is_code(prefix)
        or model.lexicon.words.find(prefix) is not None
        or model.get_zipf(prefix) >= MIN_COMPLETION_ZIPF
    )
    candidates = [
        *([prefix] if is_whole_word else ()),
        *planner.rules.list_source_words(prefix),
        *(_list_corpus_completions(model, prefix) or _list_language_completions(model, prefix)),
    ]
    completions: dict[str, str] = {}
    for word in candidates:
        if len(word) <= MAX_LENGTH_RATIO * len(prefix) and not is_stop_word(word):
            completions.setdefault(model.get_key(word), word)
    return list(completions.values())[:MAX_COMPLETIONS]


def _list_corpus_completions(model: Model, prefix: str) -> list[str]:
    # A masked word has frequency 0.
    words = model.get_most_frequent_words(prefix, 2 * MAX_COMPLETIONS)
    frequencies = {word: model.get_document_frequency(None, word) for word in words}
    min_frequency = max(MIN_FREQUENCY_RATIO * max(frequencies.values(), default=0), 1)
    return [word for word, frequency in frequencies.items() if frequency >= min_frequency]


def _list_language_completions(model: Model, prefix: str) -> list[str]:
    """Return the language's most frequent word that starts with `prefix`, unless it is rare."""
    words, zipfs = model.language.words, model.language.zipfs
    span = words.find_prefix_range(prefix)
    if not span:
        return []
    word = words[span.start + int(zipfs[span.start : span.stop].argmax())]
    return [word] if model.get_zipf(word) >= MIN_COMPLETION_ZIPF else []
