"""The first pass: tokenize the documents, and collect everything that needs their raw text."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from expander.errors import ExpanderError
from expander.model.arrays import Array
from ingest.learn.abbreviations import AbbreviationCounts, find_abbreviations, find_camel_case_abbreviations
from ingest.learn.budgets import Budgets
from ingest.learn.chunks import Chunk, TextBatch, tokenize_batch
from ingest.learn.letter_case import select_cased_forms
from ingest.learn.passage_texts import PassageText, extract_passage_texts, limit_to_budget
from ingest.learn.spill import SpillFiles, TaskPool
from ingest.learn.vocabulary import WordCounter


class FirstPassResult(NamedTuple):
    # The most common words, and the count of each.
    words: list[str]
    word_counts: Array
    document_count: int
    token_count: int
    abbreviations: AbbreviationCounts
    cased_forms: dict[str, str]
    # The passages to encode, sorted by hash.
    passage_texts: list[PassageText]


def run_first_pass(
    batches: Iterable[TextBatch], chunks: SpillFiles[Chunk], pool: TaskPool, budgets: Budgets
) -> FirstPassResult:
    """Tokenize `batches` and append the results to `chunks`."""
    counter = WordCounter(budgets.counted_words, chunks.get_sibling_path("words"))
    document_count = token_count = 0
    abbreviations: AbbreviationCounts = Counter()
    form_counts: Counter[str] = Counter()
    passage_texts: list[PassageText] = []
    task = partial(_process_batch, token_budget=budgets.encoded_tokens)
    for chunk, chunk_form_counts, chunk_abbreviations, chunk_texts in pool.map(task, batches):
        abbreviations.update(chunk_abbreviations)
        form_counts.update(chunk_form_counts)
        passage_texts = limit_to_budget(sorted(passage_texts + chunk_texts), budgets.encoded_tokens)
        chunks.append(chunk)
        counter.add(chunk)
        document_count += 0 if chunk.is_background else len(chunk.lengths)
        token_count += len(chunk.tokens)
    if not document_count:
        raise ExpanderError("there are no documents to learn from")
    words, word_counts = counter.get_most_common(budgets.words)
    cased_forms = select_cased_forms(form_counts, words, word_counts)
    abbreviations |= find_camel_case_abbreviations(cased_forms)
    return FirstPassResult(
        words, word_counts, document_count, token_count, abbreviations, cased_forms, passage_texts
    )


def _process_batch(
    batch: TextBatch, *, token_budget: int
) -> tuple[Chunk, Counter[str], AbbreviationCounts, list[PassageText]]:
    chunk, form_counts = tokenize_batch(batch)
    return (
        chunk,
        form_counts,
        find_abbreviations(batch.texts),
        extract_passage_texts(batch, chunk, token_budget),
    )
