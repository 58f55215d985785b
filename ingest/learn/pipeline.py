"""Learn a model from documents in three passes, each of which processes chunks on any executor.

1. Tokenize the documents and count words.
2. Count document frequencies and bigrams, and select collocations.
3. Count co-occurrences, case-role triples and passage terms.

The model is independent of the document order and of the worker count.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from expander.errors import ExpanderError
from expander.model.arrays import Array, QuantizedVectors
from expander.model.mapping import MappingSnapshot
from expander.model.passages import compute_idf
from expander.model.roles import Roles
from expander.model.schema import Cooccurrences, Metadata, Model
from expander.model.serialization import save_model
from expander.model.statistics import Statistics, Usage
from expander.model.strings import StringTable
from expander.rules.keyword_values import hash_keyword_values
from ingest.learn.analyzers import describe_analyzers
from ingest.learn.budgets import Budgets
from ingest.learn.chunks import Chunk, iter_batches
from ingest.learn.collocations import Collocations, find_collocations
from ingest.learn.contrasts import find_contrasts
from ingest.learn.cooccurrence import CountingContext, build_cooccurrences, count_cooccurrences
from ingest.learn.counting import SparseAccumulator, to_rows
from ingest.learn.embeddings import compute_embeddings, compute_ppmi_blocks
from ingest.learn.encoder import Encoder
from ingest.learn.field_statistics import (
    build_field_analyses,
    choose_main_analyzer,
    compute_word_document_frequencies,
)
from ingest.learn.first_pass import run_first_pass
from ingest.learn.frequencies import Frequencies, count_frequencies, find_numeric_words, sum_frequencies
from ingest.learn.language import detect_language
from ingest.learn.numbering import Numbering, assign_ids
from ingest.learn.parsing import Parser
from ingest.learn.passage_texts import encode_passages
from ingest.learn.passages import PassageContext, merge_passages
from ingest.learn.roles import (
    build_role_table,
    classify_words,
    prune_triples,
    resolve_verb_roles,
    select_list_and_hypernym_triples,
)
from ingest.learn.sampling import SentenceSample, compute_hash_threshold
from ingest.learn.semantics import build_semantics
from ingest.learn.similar_terms import EncoderCache, build_similar_terms, find_candidate_pairs
from ingest.learn.spill import SpillFiles, TaskPool
from ingest.learn.substitutes import find_substitutes
from ingest.learn.usage import find_capitalized_words, find_names, find_units
from ingest.learn.vocabulary import Analyze, Vocabulary, analyze_words, learn_endings
from ingest.learn.wordnet import load_wordnet_if_english
from ingest.progress import Progress

# Below either limit, co-occurrence counts are noise: the model is marked `too_small` and only rules expand.
MIN_PASSAGES = 50
MIN_WORDS = 500
# Terms that occur in a larger share of the passages are excluded from term vectors.
MAX_PASSAGE_SHARE = 0.25
# Nodes that occur in a larger share of the passages are never displayed.
MAX_VISIBLE_PASSAGE_SHARE = 0.5
# A phrase is compositional if its cosine with one of its words reaches the first value, and its
# co-occurrence total is below the second value times that word's total.
COMPOSITIONAL_SIMILARITY = 0.8
MAX_COMPOSITIONAL_COUNT_RATIO = 0.7
# Not stop words, but too generic to display in explanations.
GENERIC_WORDS = """
    according amongst became become becomes come comes despite due et al get gets got include included
    includes instead later like made make makes new now one ones two three four five six seven eight nine ten
    non per first second third various well use used uses using way called known based
""".split()  # noqa: SIM905


def learn(
    documents: Iterable[Mapping[str, str]],
    *,
    snapshot: MappingSnapshot,
    sources: Sequence[str],
    analyze: Analyze,
    scratch: Path,
    executor: Executor | None = None,
    workers: int = 1,
    metadata: Metadata = Metadata(),  # noqa: B008
    background: Iterable[str] = (),
    wordnet: Path | None = None,
    parser: str | None = None,
    choose_encoder: Callable[[str], Encoder | None] = lambda _language: None,
    index_settings: Mapping[str, Any] | None = None,
    previous: EncoderCache | None = None,
    logged_queries: Sequence[str] = (),
    keyword_values: Mapping[str, list[str]] | None = None,
    budgets: Budgets = Budgets(),  # noqa: B008
    progress: Progress = Progress(),  # noqa: B008
) -> Path:
    """Write a model under the directory `scratch` and return the model's directory.

    Each of `documents` maps the field names in `sources` to plain text. `background` texts contribute
    to word statistics, but not to document frequencies or passages. Vectors in `previous` are reused
    instead of being encoded again. `executor` is shut down after the third pass.
    """
    if not sources:
        raise ExpanderError("there is no text field to learn from: `sources` is empty")
    dependency_parser = Parser(parser, budgets.parsed_characters) if parser else None
    pool = TaskPool(executor, workers)
    chunks: SpillFiles[Chunk] = SpillFiles(scratch / "chunks")
    chunk_size = budgets.chunk_characters
    document_batches = iter_batches(documents, sources, chunk_size, is_background=False)
    batches = chain(
        dependency_parser.sample_batches(document_batches) if dependency_parser else document_batches,
        iter_batches(({"": text} for text in background), [""], chunk_size, is_background=True),
    )
    first_pass = run_first_pass(batches, chunks, pool, budgets)
    words, word_counts, token_count = first_pass.words, first_pass.word_counts, first_pass.token_count

    language = detect_language(words)
    encoder = choose_encoder(language.code) if token_count >= MIN_WORDS else None
    progress.report("Counting words")
    main_analyzer = choose_main_analyzer(snapshot, sources)
    vocabulary = analyze_words(words, word_counts, main_analyzer, analyze)
    analyses, field_rows = build_field_analyses(snapshot, sources, vocabulary, analyze)
    sampled_share = min(1.0, budgets.sampled_tokens / token_count)
    sample = SentenceSample(chunks, sampled_share)
    word_array = pa.array(words, pa.string())
    count_chunk = partial(
        count_frequencies,
        vocabulary=word_array,
        content_term=vocabulary.content_term,
        is_number=find_numeric_words(word_array),
        analyses=analyses,
    )
    frequencies, bigram_counts = sum_frequencies(pool.map(count_chunk, sample.select(chunks)))
    phrases = find_collocations(vocabulary, frequencies.word_counts, bigram_counts, budgets.phrases)
    del bigram_counts
    numbering = assign_ids(vocabulary, frequencies.word_counts, phrases, budgets.nodes)

    progress.report("Counting co-occurrences")
    passage_share = sampled_share * min(1.0, budgets.passages / max(frequencies.passage_count, 1))
    context = CountingContext(
        word_array,
        vocabulary.content_term,
        phrases.keys,
        numbering.word_node[numbering.final_word],
        classify_words(words),
        len(numbering.node_word),
        _build_passage_context(vocabulary, frequencies, numbering, passage_share, budgets),
    )
    pair_counts, surface_triples, passage_counts = SparseAccumulator(), SparseAccumulator(), []
    for chunk_counts in pool.map(partial(count_cooccurrences, context=context), sample.select(chunks)):
        pair_counts.add(chunk_counts.pairs)
        surface_triples.add(chunk_counts.triples)
        passage_counts += [chunk_counts.passages] if chunk_counts.passages else []

    passage_hashes = np.sort(np.concatenate([part.hashes for part in passage_counts]))
    is_too_small = len(passage_hashes) < MIN_PASSAGES or int(frequencies.word_counts.sum()) < MIN_WORDS
    previous = previous if previous and encoder and previous.encoder_digest == encoder.digest else None
    encoded_passages = None
    if encoder and not is_too_small:
        cached_passages = previous.passages if previous else None
        encoded_passages = encode_passages(
            first_pass.passage_texts, passage_hashes, encoder, cached_passages, pool, progress
        )
    if executor:
        executor.shutdown()  # Idle workers would add their memory to the peak that follows.
    lexicon = numbering.build_lexicon(learn_endings(vocabulary))
    if dependency_parser:
        progress.report("Parsing a sample")
        triples, role_totals = prune_triples(
            dependency_parser.extract_triples(lexicon)
            + select_list_and_hypernym_triples(surface_triples.pop_sum())
        )
    else:
        triples, role_totals = prune_triples(surface_triples.pop_sum())
        triples = resolve_verb_roles(triples, role_totals)
    roles = build_role_table(triples, role_totals)

    is_phrase = np.zeros(len(numbering.terms), bool)
    is_phrase[numbering.final_term[len(vocabulary.terms) :]] = True
    passages = merge_passages(passage_counts, numbering.terms, is_phrase, budgets)
    is_visible = _find_visible_nodes(numbering, passages.frequencies, passages.passage_count)
    del passage_counts
    pa.default_memory_pool().release_unused()
    progress.report("Computing word embeddings")
    with ThreadPoolExecutor(1) as background_thread:  # The SVD leaves a core idle much of the time.
        wordnet_future = background_thread.submit(load_wordnet_if_english, wordnet, words)
        node_terms = numbering.word_term[numbering.node_word]
        cooccurrences, vectors = _build_cooccurrences_and_embeddings(
            pair_counts, roles, node_terms, is_visible & ~is_phrase[node_terms], budgets, workers
        )
    is_name, is_capitalized = np.zeros((2, len(numbering.words)), bool)
    word_ids = numbering.final_word[: len(words)]
    is_name[word_ids] = find_names(words, frequencies.positions, language)
    is_capitalized[word_ids] = find_capitalized_words(frequencies.positions, is_name[word_ids], language)
    model = Model(
        metadata=replace(
            metadata,
            documents=first_pass.document_count,
            words=int(word_counts.sum()),
            terms=len(numbering.terms),
            passages=passages.passage_count,
            sampled_share=passage_share,
            too_small=is_too_small,
        ),
        mapping=snapshot,
        lexicon=lexicon,
        statistics=Statistics(
            compute_word_document_frequencies(
                analyses, frequencies.document_frequencies, numbering.final_word
            ),
            frequencies.document_counts.tolist(),
            field_rows,
        ),
        passages=passages,
        links=cooccurrences,
        roles=roles,
        vectors=vectors,
        node_parts=_build_node_parts(numbering, phrases),
        node_shown=is_visible,
        wordnet=wordnet_future.result(),
        language=language,
        analyzers=describe_analyzers(
            (field.search_analyzer for field in snapshot.fields.values() if field.is_text),
            main_analyzer,
            index_settings or {},
            analyze,
            words,
        ),
        usage=Usage(
            is_name,
            find_units(words, frequencies.positions.after_number),
            find_units(words, frequencies.positions.in_dimension),
            dict(keyword_values or {}),
            is_capitalized,
            first_pass.cased_forms,
        ),
    )
    model.node_shown &= ~_find_compositional_phrases(model)
    progress.report("Finding substitutes")
    contrasts = find_contrasts(model, triples)
    model.contrasts = to_rows(contrasts.contrasting, np.uint8)
    model.substitutes = find_substitutes(model, first_pass.abbreviations, contrasts)
    if encoder and encoded_passages:
        progress.report("Finding similar terms")
        if candidates := find_candidate_pairs(model, encoder, previous, logged_queries, budgets, progress):
            pairs, centroid = candidates
            model.similar_terms = build_similar_terms(model, encoder, pairs, centroid, budgets)
            model.semantics = build_semantics(model, pairs.words, centroid, passage_hashes, encoded_passages)
    model.usage = replace(model.usage, keyword_values=hash_keyword_values(model))
    save_model(scratch / "model", model)
    return scratch / "model"


def _build_passage_context(
    vocabulary: Vocabulary,
    frequencies: Frequencies,
    numbering: Numbering,
    sampled_share: float,
    budgets: Budgets,
) -> PassageContext:
    term_count, passage_count = len(vocabulary.terms), frequencies.passage_count
    term_frequencies = np.zeros(len(numbering.terms) + 1)
    # Phrases keep frequency 0, which excludes them from term vectors: their words are already included.
    term_frequencies[numbering.final_term[:term_count]] = frequencies.passage_frequencies[:term_count]
    word_frequencies = term_frequencies[numbering.word_term]
    is_eligible = (
        numbering.word_is_plain
        & (word_frequencies > 1)
        & (word_frequencies <= MAX_PASSAGE_SHARE * passage_count)
    )
    return PassageContext(
        numbering.final_word,
        numbering.word_term,
        compute_idf(word_frequencies, passage_count) * is_eligible,
        len(numbering.terms),
        budgets.words_per_passage,
        compute_hash_threshold(sampled_share),
    )


def _find_visible_nodes(numbering: Numbering, term_frequencies: Array, passage_count: int) -> Array:
    """Return a mask of the nodes that may be displayed: plain words, neither rare nor generic."""
    frequencies = term_frequencies[numbering.word_term[numbering.node_word]]
    is_visible: Array = numbering.word_is_plain[numbering.node_word] & (frequencies > 1)
    is_visible &= ~np.isin(numbering.words[numbering.node_word], StringTable.encode(GENERIC_WORDS))
    return is_visible & (frequencies <= MAX_VISIBLE_PASSAGE_SHARE * passage_count)


def _build_cooccurrences_and_embeddings(
    pair_counts: SparseAccumulator,
    roles: Roles,
    node_terms: Array,
    property_mask: Array,
    budgets: Budgets,
    thread_count: int,
) -> tuple[Cooccurrences, QuantizedVectors]:
    """Return the pruned co-occurrence table, and embeddings computed from the unpruned counts."""
    counts = pair_counts.pop_sum()
    counts = (counts + counts.T).tocsr()
    cooccurrences = build_cooccurrences(counts, roles.rows, property_mask, budgets, thread_count)
    ppmi: Any = compute_ppmi_blocks(counts)
    del counts  # Free the build's largest array before the blocks are copied.
    ppmi = sparse.vstack(ppmi, format="csr")
    embeddings = compute_embeddings(ppmi, node_terms, budgets.dimensions, thread_count)
    return cooccurrences, QuantizedVectors.from_floats(embeddings)


def _build_node_parts(numbering: Numbering, phrases: Collocations) -> Array:
    """Return two term ids per node: a phrase's two terms, or a single word's term twice."""
    term_parts = np.arange(len(numbering.terms), dtype=np.int32)[:, None].repeat(2, axis=1)
    phrase_terms = numbering.final_term[len(term_parts) - len(phrases.terms) :]
    term_parts[phrase_terms] = numbering.final_term[phrases.parts]
    node_parts: Array = term_parts[numbering.word_term[numbering.node_word]]
    return node_parts


def _find_compositional_phrases(model: Model) -> Array:
    """Return a mask of the phrase nodes that have the same contexts as one of their words: "velvet sofa"."""
    parts, totals = model.node_parts, model.links.totals
    phrases = np.flatnonzero(parts[:, 0] != parts[:, 1])
    is_compositional = np.zeros(len(parts), bool)
    for word_nodes in model.lexicon.word_node[model.lexicon.term_word[parts[phrases]]].T:
        is_similar = model.compute_cosines(phrases, word_nodes) >= COMPOSITIONAL_SIMILARITY
        is_rarer = totals[phrases] < MAX_COMPOSITIONAL_COUNT_RATIO * totals[word_nodes]
        is_compositional[phrases] |= is_similar & (word_nodes >= 0) & is_rarer
    return is_compositional
