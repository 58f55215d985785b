"""Group the searchable fields by sources and analyzer, and build each group's document frequencies."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from expander.model.arrays import Array
from expander.model.lexicon import NO_ID
from expander.model.mapping import MappingSnapshot
from ingest.learn.frequencies import FieldAnalysis
from ingest.learn.vocabulary import Analyze, Vocabulary, analyze_words

# Fields beyond this many distinct analyses use the statistics of all sources combined.
MAX_FIELD_ANALYSES = 32


def choose_main_analyzer(snapshot: MappingSnapshot, sources: Sequence[str]) -> str:
    """Return the most common search analyzer of the learned fields. It defines the model's terms."""
    text_fields = {
        name: field
        for name, field in snapshot.fields.items()
        if field.is_text and {*field.sources} & {*sources}
    }
    source_fields = [field for name, field in text_fields.items() if name in sources]
    counts = Counter(field.search_analyzer for field in source_fields or text_fields.values())
    return max(sorted(counts), key=counts.__getitem__, default="standard")


def build_field_analyses(
    snapshot: MappingSnapshot, sources: Sequence[str], vocabulary: Vocabulary, analyze: Analyze
) -> tuple[list[FieldAnalysis], dict[str, int]]:
    """Return the distinct analyses, and each text field's index among them. Index 0 covers all `sources`."""
    main_analyzer = choose_main_analyzer(snapshot, sources)
    word_terms = {main_analyzer: vocabulary.word_term}
    rows = {(tuple(range(len(sources))), main_analyzer): 0}
    field_rows = {}
    for name, field in sorted(snapshot.fields.items()):
        source_indices = tuple(index for index, source in enumerate(sources) if source in field.sources)
        key = source_indices, field.search_analyzer
        if field.is_text and source_indices and (key in rows or len(rows) < MAX_FIELD_ANALYSES):
            field_rows[name] = rows.setdefault(key, len(rows))
    for analyzer in {analyzer for _, analyzer in rows} - {main_analyzer}:
        word_terms[analyzer] = analyze_words(vocabulary.words, vocabulary.counts, analyzer, analyze).word_term
    return [FieldAnalysis(indices, word_terms[analyzer]) for indices, analyzer in rows], field_rows


def compute_word_document_frequencies(
    analyses: Sequence[FieldAnalysis], term_frequencies: Array, final_word: Array
) -> Array:
    """Return document frequencies by analysis and final word id, with NO_ID where a word is dropped."""
    table = np.zeros((len(analyses), len(final_word)), np.int32)
    for row, analysis in enumerate(analyses):
        word_ids = final_word[: len(analysis.word_term)]
        table[row, word_ids] = np.append(term_frequencies[row], NO_ID)[analysis.word_term]
    return table
