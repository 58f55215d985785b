"""Detect mutually exclusive candidate pairs: antonyms ("cheap", "expensive") and siblings ("oak", "pine")."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from expander.model.arrays import Array, find_run_starts
from expander.model.schema import Model
from expander.model.strings import StringTable
from ingest.learn.contrasts import ANTONYM_PREFIXES, iter_antonyms
from ingest.learn.counting import pack_pairs
from ingest.learn.pairs import CandidatePairs

# A title template is a passage of this many words with one word removed. Two words are siblings if both
# complete at least `MIN_SHARED_TEMPLATES` templates.
TITLE_WORD_COUNTS = range(4, 21)
MIN_SHARED_TEMPLATES = 2
# A keyword field with fewer documents per value contains titles, not categories such as brands or colors.
MIN_DOCUMENTS_PER_VALUE = 4
_MAX_TITLES = 200_000
_MAX_TERMS_PER_TEMPLATE = 12
# The size of a uint32, as which stems are compared.
_STEM_BYTES = 4


def detect_antonyms(model: Model, pairs: CandidatePairs) -> Array:
    """Return a mask of antonym pairs. Word lists and affixes cover words that the documents lack."""
    words = pairs.words
    word_indices = {word: index for index, word in enumerate(words.strings)}
    keys = pack_pairs(pairs.sources, pairs.targets)

    def match_pairs(word_pairs: Iterable[tuple[str, str]]) -> Array:
        index_pairs = [
            (word_indices[first], word_indices[second])
            for first, second in word_pairs
            if first in word_indices and second in word_indices
        ]
        return np.isin(keys, pack_pairs(*np.array(index_pairs, int).reshape(-1, 2).T))

    is_antonym = match_pairs(iter_antonyms(model))
    is_antonym |= _detect_indirect_antonyms(pairs, is_antonym)
    for prefixes in ANTONYM_PREFIXES:
        # Only the start of the stem must match: "finish" and "unfinished".
        stems, antonym_stems = (_pack_stem_starts(words.texts, prefix) for prefix in prefixes)
        for word, antonym in (pairs.sources, pairs.targets), (pairs.targets, pairs.sources):
            is_antonym |= (stems[word] == antonym_stems[antonym]) & (stems[word] != 0)
    suffix_pairs = [(word.removesuffix("less"), word) for word in words.strings if word.endswith("less")]
    is_antonym |= match_pairs([*suffix_pairs, *(pair[::-1] for pair in suffix_pairs)])
    terms, contrasting_terms, _ = model.contrasts.gather_rows(np.arange(len(model.lexicon.terms)))
    return is_antonym | _match_term_pairs(pairs, pack_pairs(terms, contrasting_terms))


def detect_siblings(model: Model, pairs: CandidatePairs) -> Array:
    """Return a mask of the pairs that are values of one keyword field or share title templates."""
    is_sibling = _match_term_pairs(pairs, _find_template_siblings(model))
    for values in model.usage.keyword_values.values():
        if len(values) * MIN_DOCUMENTS_PER_VALUE > model.metadata.documents:
            continue
        is_value = np.isin(pairs.words.texts, StringTable.encode(values))
        is_sibling |= is_value[pairs.sources] & is_value[pairs.targets]
    return is_sibling


def _pack_stem_starts(texts: Array, prefix: str) -> Array:
    """Return the `_STEM_BYTES` bytes after `prefix` as an integer, or 0 for a text that lacks either."""
    stems = np.zeros(len(texts), f"S{_STEM_BYTES}")
    has_prefix = np.strings.startswith(texts, prefix.encode())
    stems[has_prefix] = [text[len(prefix) :] for text in texts[has_prefix].tolist()]
    return np.where(np.strings.str_len(stems) == _STEM_BYTES, stems.view(np.uint32), 0)


def _detect_indirect_antonyms(pairs: CandidatePairs, is_antonym: Array) -> Array:
    """Return a mask of the pairs whose target is nearer to an antonym of the source than to the source.

    For example, the target "costly" is nearer to "expensive" than to the source "cheap".
    """
    word_count = len(pairs.words.texts)
    cosines = sparse.csr_array((pairs.cosines, (pairs.sources, pairs.targets)), (word_count, word_count))
    is_indirect = np.zeros(len(is_antonym), bool)
    for source, antonym in zip(
        pairs.sources[is_antonym].tolist(), pairs.targets[is_antonym].tolist(), strict=True
    ):
        span = slice(*pairs.sources.searchsorted([source, source + 1]))
        is_indirect[span] |= cosines[[antonym]].toarray()[0, pairs.targets[span]] > pairs.cosines[span]
    return is_indirect


def _match_term_pairs(pairs: CandidatePairs, term_pair_keys: Array) -> Array:
    """Return a mask of the pairs where a source term and a target term form one of `term_pair_keys`."""
    source_terms, target_terms = pairs.words.parts[pairs.sources], pairs.words.parts[pairs.targets]
    keys = pack_pairs(source_terms[:, :, None], target_terms[:, None, :])
    return np.asarray(np.isin(keys, term_pair_keys).any(axis=(1, 2)))


def _find_template_siblings(model: Model) -> Array:
    """Return the packed pairs of terms that complete at least `MIN_SHARED_TEMPLATES` common templates."""
    term_vectors = model.passages.term_vectors
    lengths = np.diff(term_vectors.starts)
    titles = np.flatnonzero((lengths >= TITLE_WORD_COUNTS.start) & (lengths < TITLE_WORD_COUNTS.stop))[
        :_MAX_TITLES
    ]
    title_indices, words, _ = term_vectors.gather_rows(titles)
    terms = model.lexicon.word_term[words]
    if not len(terms):
        return terms
    # A template's hash is the sum of its title's term hashes, minus the hash of the removed term.
    term_hashes = np.random.default_rng(0).integers(2**56, size=len(model.lexicon.terms))[terms]
    template_hashes = (
        np.add.reduceat(term_hashes, find_run_starts(title_indices))[title_indices] - term_hashes
    )
    templates = np.unique(template_hashes, return_inverse=True)[1]
    template_terms = sparse.csr_array((np.ones(len(templates)), (templates, terms))) > 0
    term_counts = np.diff(template_terms.indptr)
    template_terms = template_terms[(term_counts > 1) & (term_counts <= _MAX_TERMS_PER_TEMPLATE)].astype(
        np.int32
    )
    shared_counts = (template_terms.T @ template_terms).tocoo()
    is_sibling = (shared_counts.data >= MIN_SHARED_TEMPLATES) & (shared_counts.row != shared_counts.col)
    return pack_pairs(shared_counts.row[is_sibling], shared_counts.col[is_sibling])
