"""Find substitutes: variants, abbreviations, WordNet synonyms and neighbors of background-only words.

Distributional similarity alone would pair "piano" with "violin", so each origin needs further evidence.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
from scipy import sparse

from expander.model.arrays import Array, select_top_k
from expander.model.lexicon import NO_ID
from expander.model.schema import Model
from expander.model.strings import MAX_WORD_BYTES, StringTable
from expander.model.substitutes import ORIGINS, LearnedOrigin, Substitute, Substitutes
from expander.model.wordnet import ADJECTIVE, WordNet
from ingest.learn.abbreviations import AbbreviationCounts
from ingest.learn.contrasts import Contrasts
from ingest.learn.variants import VariantFinder

# The cosine that WordNet synonyms need is interpolated between `SYNONYM_SIMILARITIES`, as the share of
# their usage that is in shared senses rises between `SENSE_SHARES`. A lower share is rejected.
SENSE_SHARES = (0.2, 1.0)
SYNONYM_SIMILARITIES = (0.72, 0.42)
DOMINANT_SENSE_SHARE = 0.5
# Added to that cosine for WordNet's imprecise adjectives ("red", "scarlet") and dated names ("Siam").
IMPRECISE_SYNONYM_MARGIN = 0.15
# An inflected adjective has no synonyms if adjective and adverb senses exceed this share of its usage.
MAX_COMPARATIVE_SHARE = 0.3
# Two forms of one lemma need this sense share: "bought" always means "buy", but "building" not "build".
MIN_INFLECTION_SHARE = 0.95
# Words that are coordinated this often are distinct items, unless they share their dominant sense.
DISTINCT_COORDINATION_COUNT = 2
# A short form that occurs in many more documents than define it may be an ordinary word: "air", "life".
# Maps the maximum documents per definition to the minimum cosine between the short and the long form.
ABBREVIATION_SIMILARITIES = {4: 0.0, 50: 0.3, math.inf: 0.6}
MAX_AMBIGUOUS_ABBREVIATION_LENGTH = 3
MIN_BACKGROUND_SIMILARITY = 0.6
MAX_BACKGROUND_RANK = 3
MIN_BACKGROUND_COOCCURRENCES = 20
# The engine searches for a word's stem, so the word needs this cosine with the stem's most common word:
# "aids" would match "aid".
MIN_STEM_SIMILARITY = 0.3
_BLOCK_ROWS = 1_000


def find_substitutes(model: Model, abbreviations: AbbreviationCounts, contrasts: Contrasts) -> Substitutes:
    variants = VariantFinder(model)
    candidates = chain(
        variants.iter_substitutes(),
        _iter_abbreviations(model, abbreviations),
        _iter_wordnet_synonyms(model, model.wordnet, contrasts) if model.wordnet else (),
        _iter_background_substitutes(model, contrasts),
    )
    return Substitutes(*_build_columns(model, candidates), *variants.build_spelling_index())


def _build_columns(
    model: Model, candidates: Iterable[Substitute]
) -> tuple[StringTable, Array, Array, Array, Array]:
    """Filter and deduplicate `candidates`. Return (keys, sources, terms, origins, similarities) by key."""
    lexicon = model.lexicon
    rows: dict[tuple[str, str], Substitute] = {}
    for candidate in sorted(candidates, key=lambda row: (ORIGINS.index(row.origin), -row.similarity, row)):
        source_key = lexicon.get_key(candidate.source) if " " in candidate.source else candidate.source
        if (
            max(len(text.encode()) for text in (source_key, candidate.source, candidate.term))
            <= MAX_WORD_BYTES
        ):
            key = source_key, lexicon.get_key(candidate.term)
            if (
                key not in rows
                and model.get_document_frequency(None, candidate.term)
                and _matches_stem_sense(model, candidate.term)
            ):
                rows[key] = candidate
    source_keys = StringTable.encode(source_key for source_key, _ in rows)
    order = np.argsort(source_keys, kind="stable")
    return (
        StringTable.from_sorted(source_keys[order]),
        StringTable.encode(row.source for row in rows.values())[order],
        StringTable.encode(row.term for row in rows.values())[order],
        np.array([ORIGINS.index(row.origin) for row in rows.values()], np.int8)[order],
        np.array([row.similarity for row in rows.values()], np.float16)[order],
    )


def _matches_stem_sense(model: Model, text: str) -> bool:
    """Return whether `text` is similar to its term's most common word. True if either has no embedding."""
    lexicon = model.lexicon
    entry = lexicon.lookup_text(text)
    if entry is None or entry.node == NO_ID:
        return True
    head = lexicon.word_node[lexicon.term_word[entry.term]]
    return bool(
        head == NO_ID
        or model.vectors[head] @ model.vectors[entry.node] >= MIN_STEM_SIMILARITY * model.similarity_scale
    )


def _iter_abbreviations(model: Model, abbreviations: AbbreviationCounts) -> Iterator[Substitute]:
    lexicon = model.lexicon
    definition_totals: Counter[str] = Counter()
    for (short_form, _), count in abbreviations.items():
        definition_totals[short_form] += count
    for (short_form, long_form), count in abbreviations.items():
        if lexicon.lookup_text(short_form) is None or lexicon.get_key(long_form) == lexicon.get_key(
            short_form
        ):
            continue
        similarity = max(float(model.get_vector(short_form) @ model.get_vector(long_form)), 0)
        documents_per_definition = model.get_document_frequency(None, short_form) / count
        min_similarity = next(
            cosine for limit, cosine in ABBREVIATION_SIMILARITIES.items() if documents_per_definition <= limit
        )
        is_confident = similarity >= ABBREVIATION_SIMILARITIES[math.inf] * model.similarity_scale
        is_common_word = model.wordnet is not None and model.wordnet.is_common_word(short_form)
        if is_confident or (similarity >= min_similarity * model.similarity_scale and not is_common_word):
            yield Substitute(short_form, long_form, "abbreviation", similarity)
            # A search for the short form matches all its meanings, so this one must be the majority.
            if 2 * count > definition_totals[short_form] and (
                is_confident or not min_similarity or len(short_form) > MAX_AMBIGUOUS_ABBREVIATION_LENGTH
            ):
                yield Substitute(long_form, short_form, "abbreviation", similarity)


def _iter_wordnet_synonyms(model: Model, wordnet: WordNet, contrasts: Contrasts) -> Iterator[Substitute]:
    node_count = len(model.vectors)
    words = model.lexicon.get_node_words(np.arange(node_count))
    nodes, lemmas, parts_of_speech = wordnet.find_lemmas(words)
    node_lemmas = sparse.csr_array(
        (np.ones(len(nodes)), (nodes, lemmas)), shape=(node_count, len(wordnet.lemmas))
    )
    # Exclude comparatives and superlatives, or "lower" would substitute for "low" and "largest" for "big".
    is_comparative = np.isin(np.arange(node_count), nodes[parts_of_speech == ADJECTIVE])
    nodes, synsets, sense_shares = wordnet.get_lemma_senses(nodes, lemmas, parts_of_speech)
    adjective_shares = np.bincount(nodes, sense_shares * (wordnet.parts[synsets] >= ADJECTIVE), node_count)
    is_comparative &= adjective_shares > MAX_COMPARATIVE_SHARE
    sense_shares *= ~is_comparative[nodes]
    senses = sparse.csr_array((sense_shares, (nodes, synsets)), shape=(node_count, len(wordnet.parts)))
    # The share of the row word's usage that is in senses which the column word also has.
    coverage = senses @ (senses > 0).T.astype(float)
    overlap = coverage.minimum(coverage.T).tocoo()
    is_candidate = (overlap.data >= SENSE_SHARES[0]) & (overlap.row != overlap.col)
    sources, targets, shares = (
        overlap.row[is_candidate],
        overlap.col[is_candidate],
        overlap.data[is_candidate],
    )
    if not len(sources):
        return
    similarities = model.compute_cosines(sources, targets)
    is_imprecise = (
        senses @ (wordnet.get_instance_mask() | (wordnet.parts == ADJECTIVE)) > DOMINANT_SENSE_SHARE
    )
    is_dominant = shares >= DOMINANT_SENSE_SHARE
    thresholds = _compute_synonym_thresholds(shares, is_imprecise[sources])
    is_accepted = similarities >= thresholds * np.where(is_dominant, model.similarity_scale, 1)
    # Coordination does not exclude words that share their dominant sense: catalogs list "sofas and couches".
    is_accepted &= _can_substitute(model, sources, targets, contrasts) & (
        is_dominant | (contrasts.coordination_counts[sources, targets] < DISTINCT_COORDINATION_COUNT)
    )
    has_same_lemma = node_lemmas[sources].multiply(node_lemmas[targets]).sum(axis=1) > 0
    is_accepted &= ~has_same_lemma | (shares >= MIN_INFLECTION_SHARE)
    for index in np.flatnonzero(is_accepted).tolist():
        origin: LearnedOrigin = "variant" if has_same_lemma[index] else "wordnet"
        yield Substitute(words[sources[index]], words[targets[index]], origin, float(similarities[index]))


def _compute_synonym_thresholds(sense_shares: Array, is_imprecise: Array) -> Array:
    """Return the minimum cosine for each pair of WordNet synonyms."""
    thresholds: Array = np.interp(sense_shares, SENSE_SHARES, SYNONYM_SIMILARITIES)
    return thresholds + IMPRECISE_SYNONYM_MARGIN * is_imprecise


def _can_substitute(model: Model, sources: Array, targets: Array, contrasts: Contrasts) -> Array:
    """Return False for node pairs that are antonyms, or where one contains the other: "cable car", "car"."""
    is_equal = model.node_parts[sources][:, :, None] == model.node_parts[targets][:, None, :]
    is_nested = is_equal.any(axis=2).all(axis=1) | is_equal.any(axis=1).all(axis=1)
    is_antonym = (
        contrasts.antonyms[model.lexicon.get_node_terms(sources), model.lexicon.get_node_terms(targets)] > 0
    )
    is_allowed: Array = ~(is_nested | is_antonym)
    return is_allowed


def _iter_background_substitutes(model: Model, contrasts: Contrasts) -> Iterator[Substitute]:
    """Pair each background-only word, which would have no hits, with its nearest indexed word."""
    lexicon = model.lexicon
    is_absent = model.passages.frequencies[lexicon.get_node_terms(np.arange(len(model.vectors)))] == 0
    background_nodes = np.flatnonzero(is_absent & (model.links.totals >= MIN_BACKGROUND_COOCCURRENCES))
    visible_nodes = np.flatnonzero(model.node_shown)
    if not (len(visible_nodes) and len(background_nodes)):
        return
    vectors = model.vectors[:]
    for start in range(0, len(background_nodes), _BLOCK_ROWS):
        sources = background_nodes[start : start + _BLOCK_ROWS]
        targets = visible_nodes[(vectors[sources] @ vectors[visible_nodes].T).argmax(axis=1)]
        is_accepted = model.compute_cosines(sources, targets) >= MIN_BACKGROUND_SIMILARITY
        is_accepted &= contrasts.coordination_counts[sources, targets] < DISTINCT_COORDINATION_COUNT
        is_accepted &= _can_substitute(model, sources, targets, contrasts)
        sources, targets = sources[is_accepted], targets[is_accepted]
        for source, target, cosines in zip(sources, targets, vectors[sources] @ vectors.T, strict=True):
            word, term = lexicon.get_node_words(np.array([source, target]))
            is_near = target in select_top_k(cosines, MAX_BACKGROUND_RANK + 1)
            if (
                is_near
                and not model.get_document_frequency(None, word)
                and not model.has_disjoint_senses(word, term)
            ):
                yield Substitute(word, term, "background", float(cosines[target]))
