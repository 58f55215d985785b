"""Score the encoder's candidate pairs, which include words that are associated but not similar.

Guards exclude pairs. Two logistic regressions give the log-odds that a user would accept the target as a
related term and as a substitute. `benchmarks/expansions` fits their weights on model-labelled pairs.
"""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from expander.analysis.variants import compute_spelling_keys, strip_inflection
from expander.model.arrays import Array, find_in_sorted
from expander.model.lexicon import NO_ID
from expander.model.roles import LISTED, MODIFIER, SIDE_BITS
from expander.model.schema import Model
from expander.model.similar_terms import GUARDS, SPELLING_VARIANT_LOG_ODDS
from expander.model.strings import StringTable
from ingest.learn.counting import pack_pairs
from ingest.learn.guards import detect_antonyms, detect_siblings
from ingest.learn.pairs import CandidatePairs

# Feature name: (weight for a related term, weight for a substitute).
FEATURE_WEIGHTS = {
    "intercept": (-3.70, -4.24),
    "cosine": (12.30, 10.48),
    "source_cosine_gap": (-0.58, -0.34),
    "target_cosine_gap": (-0.22, -1.05),
    "mutual_nearest": (0.17, 0.25),
    "source_density": (-1.74, -3.05),
    "target_density": (-4.09, -1.89),
    "source_has_subwords": (0.48, 0.44),
    "target_has_subwords": (-0.40, -0.30),
    "shared_subword": (-2.59, -0.93),
    "shared_word": (1.39, 1.53),
    "shared_prefix": (0.22, -1.15),
    "is_suffix": (-1.11, -1.04),
    "agent_suffix_mismatch": (-0.37, -1.03),
    "inflection": (1.82, 0.25),
    "suffix_class_mismatch": (0.28, -1.07),
    "source_rarity": (-0.33, -0.56),
    "target_rarity": (-0.56, 0.02),
    "source_commonness": (0.09, 0.25),
    "target_commonness": (0.43, 0.29),
    "source_is_collocation": (-0.88, -1.30),
    "target_is_collocation": (-0.87, -1.52),
    "context_similarity": (2.07, 0.19),
    "context_dissimilarity": (-0.41, -0.83),
    "role_dissimilarity": (0.22, -1.44),
    "coordination_rate": (-1.27, 0.28),
    "modifier_rate": (0.27, -2.94),
    "target_corpus_rarity": (-0.67, -1.28),
}
MIN_SPELLING_VARIANT_COSINE = 0.6
# Below this cosine, words that share a subword token but not a root are neighbors only due to that token.
MAX_SUBWORD_MATCH_COSINE = 0.55
_ROOT_BYTES = 5

# The weights were fitted with the following feature parameters, and need a new fit if one changes.
_NEAREST_COUNT = 8
_MISSING_NEIGHBOR_COSINE = 0.35
_MUTUAL_NEAREST_TOLERANCE = 0.01
_PREFIX_BYTES = 4
_RARE_ZIPF = 3
_COMMON_ZIPF = 4.5
_DISSIMILAR_CONTEXT_COSINE = 0.2
# Pseudocounts that discount evidence from words with few triples.
_RELIABILITY_PSEUDOCOUNT = 10
_ROLE_RATE_PSEUDOCOUNT = 5
# Suffixes of English agent nouns, adverbs, adjectives and abstract nouns.
_SUFFIX_CLASSES = (
    "er ers or ors est ist ists",
    "ly",
    "al ic ive ous ful able ary ory",
    "tion tions ment ments ness ity ship ance ence ism",
)

_BLOCK_ROWS = 50_000


def score_pairs(model: Model, pairs: CandidatePairs) -> tuple[Array, Array]:
    """Return each pair's (related, substitute) log-odds, and its guard as an index into `GUARDS`."""
    log_odds = np.zeros((len(pairs.sources), 2), np.float32)
    with ThreadPoolExecutor(1) as background_thread:
        antonyms_future = background_thread.submit(detect_antonyms, model, pairs)
        features = compute_features(model, pairs)
    for name, values in features.items():
        log_odds += np.outer(values, np.array(FEATURE_WEIGHTS[name], np.float32))
    # Spelling variants bypass the features and guards: if two brands spell "moulding" differently, the
    # spellings have dissimilar contexts and are detected as siblings.
    is_variant = _detect_spelling_variants(pairs)
    log_odds[is_variant] = SPELLING_VARIANT_LOG_ODDS
    return log_odds, classify_guards(model, pairs, features, antonyms_future.result()) * ~is_variant


def classify_guards(
    model: Model, pairs: CandidatePairs, features: Mapping[str, Array], is_antonym: Array
) -> Array:
    """Return the index in `GUARDS` of the first guard that excludes each pair, or 0 if none does."""
    is_name, roots = pairs.words.is_name, pairs.words.texts.astype(f"S{_ROOT_BYTES}")
    masks = {
        "opposite": is_antonym,
        "sibling": detect_siblings(model, pairs),
        "name": is_name[pairs.sources] | is_name[pairs.targets],
        "look-alike": features["shared_subword"]
        & (pairs.cosines < MAX_SUBWORD_MATCH_COSINE)
        & (roots[pairs.sources] != roots[pairs.targets]),
    }
    return np.select(list(masks.values()), [GUARDS.index(name) for name in masks], 0)


def compute_features(model: Model, pairs: CandidatePairs) -> dict[str, Array]:
    """Return one value per pair for each name in `FEATURE_WEIGHTS`."""
    return {
        "intercept": np.ones(len(pairs.sources)),
        **_compute_encoder_features(pairs),
        **_compute_spelling_features(pairs),
        **_compute_corpus_features(model, pairs),
    }


def _detect_spelling_variants(pairs: CandidatePairs) -> Array:
    keys = StringTable.encode(compute_spelling_keys(pairs.words.strings))
    is_variant: Array = (keys[pairs.sources] == keys[pairs.targets]) & (
        pairs.cosines >= MIN_SPELLING_VARIANT_COSINE
    )
    return is_variant


def _compute_encoder_features(pairs: CandidatePairs) -> dict[str, Array]:
    """Compare each cosine with the words' other neighbors: synonyms are outliers, siblings form clusters."""
    sources, targets, cosines = pairs.sources, pairs.targets, pairs.cosines
    ranks = np.arange(len(sources)) - sources.searchsorted(sources)
    is_top = ranks < _NEAREST_COUNT
    nearest = np.full((len(pairs.words.texts), _NEAREST_COUNT), _MISSING_NEIGHBOR_COSINE, np.float32)
    nearest[sources[is_top], ranks[is_top]] = cosines[is_top]
    densities = nearest[:, 1:].mean(axis=1)
    source_max, target_max = nearest[sources, 0], nearest[targets, 0]
    return {
        "cosine": cosines,
        "source_cosine_gap": source_max - cosines,
        "target_cosine_gap": np.maximum(target_max - cosines, 0),
        "mutual_nearest": (np.maximum(source_max, target_max) - cosines) < _MUTUAL_NEAREST_TOLERANCE,
        "source_density": densities[sources],
        "target_density": densities[targets],
    }


def _compute_spelling_features(pairs: CandidatePairs) -> dict[str, Array]:
    """Detect similarity that is only orthographic.

    The encoder represents a rare word by its subword tokens, so "plexiglass" is close to "pliers".
    """
    words, sources, targets = pairs.words, pairs.sources, pairs.targets
    source_texts, target_texts = words.texts[sources], words.texts[targets]
    has_subwords = words.subword_counts > 1 + words.is_collocation
    is_suffix = np.strings.endswith(target_texts, source_texts) | np.strings.endswith(
        source_texts, target_texts
    )
    shares_prefix = source_texts.astype(f"S{_PREFIX_BYTES}") == target_texts.astype(f"S{_PREFIX_BYTES}")
    shares_subword = (words.boundary_subwords[sources] == words.boundary_subwords[targets]).any(axis=1)
    suffix_masks = [
        np.any([np.strings.endswith(words.texts, suffix.encode()) for suffix in suffixes.split()], axis=0)
        for suffixes in _SUFFIX_CLASSES
    ]
    is_agent, suffix_classes = suffix_masks[0], np.select(suffix_masks, range(1, len(_SUFFIX_CLASSES) + 1), 0)
    base_forms = StringTable.encode(map(strip_inflection, words.strings))
    either_has_subwords = has_subwords[sources] | has_subwords[targets]
    either_is_phrase = words.is_collocation[sources] | words.is_collocation[targets]
    return {
        "source_has_subwords": has_subwords[sources],
        "target_has_subwords": has_subwords[targets],
        "shared_subword": shares_subword & either_has_subwords & ~either_is_phrase & ~is_suffix,
        "shared_word": shares_subword & either_is_phrase,
        "shared_prefix": shares_prefix & ~either_is_phrase,
        "is_suffix": is_suffix,
        # "Welder" and "welding", or "lower" and "low".
        "agent_suffix_mismatch": shares_prefix & (is_agent[sources] != is_agent[targets]),
        "inflection": base_forms[sources] == base_forms[targets],
        "suffix_class_mismatch": suffix_classes[sources] != suffix_classes[targets],
        "source_rarity": np.maximum(_RARE_ZIPF - words.zipfs[sources], 0),
        "target_rarity": np.maximum(_RARE_ZIPF - words.zipfs[targets], 0),
        "source_commonness": np.maximum(words.zipfs[sources] - _COMMON_ZIPF, 0),
        "target_commonness": np.maximum(words.zipfs[targets] - _COMMON_ZIPF, 0),
        "source_is_collocation": words.is_collocation[sources],
        "target_is_collocation": words.is_collocation[targets],
    }


def _compute_corpus_features(model: Model, pairs: CandidatePairs) -> dict[str, Array]:
    """Measure usage in the documents: synonyms share contexts and roles, and do not modify each other.

    The context and role features are 0 unless both words have a node.
    """
    nodes, frequencies = pairs.words.nodes, pairs.words.frequencies
    pair_indices = np.flatnonzero((nodes[pairs.sources] != NO_ID) & (nodes[pairs.targets] != NO_ID))
    source_nodes, target_nodes = nodes[pairs.sources[pair_indices]], nodes[pairs.targets[pair_indices]]
    all_nodes = np.arange(len(model.vectors))
    # The dot product of two square-rooted distributions is their Bhattacharyya coefficient.
    role_profiles = np.sqrt(model.roles.compute_profiles(all_nodes)).astype(np.float32)
    min_totals = np.minimum(model.roles.totals[source_nodes], model.roles.totals[target_nodes])
    reliability = min_totals / (min_totals + _RELIABILITY_PSEUDOCOUNT)
    rows, columns, counts = model.roles.rows.gather_rows(all_nodes)
    triple_keys = pack_pairs(rows, columns)

    def compute_role_rate(role: int) -> Array:
        """Return the square root of the share of the rarer word's triples that join the pair in `role`."""
        role_counts = np.zeros(len(pair_indices))
        for side in (2 * role, 2 * role + 1):
            keys = pack_pairs(source_nodes, target_nodes << SIDE_BITS | side)
            key_indices, triple_indices = find_in_sorted(triple_keys, keys)
            role_counts[key_indices] += counts[triple_indices]
        rates: Array = np.sqrt(role_counts / (min_totals + _ROLE_RATE_PSEUDOCOUNT))
        return rates

    cosines = _compute_dot_products(model.vectors[:], source_nodes, target_nodes) / model.similarity_scale
    node_features = {
        "context_similarity": np.clip(cosines, 0, 1),
        "context_dissimilarity": reliability * np.clip(1 - cosines / _DISSIMILAR_CONTEXT_COSINE, 0, 1),
        "role_dissimilarity": reliability
        * (1 - _compute_dot_products(role_profiles, source_nodes, target_nodes)),
        "coordination_rate": compute_role_rate(LISTED),
        "modifier_rate": compute_role_rate(MODIFIER),
    }
    features = {
        name: np.bincount(pair_indices, values, len(pairs.sources)) for name, values in node_features.items()
    }
    return features | {"target_corpus_rarity": 1 / np.sqrt(np.maximum(frequencies[pairs.targets], 1))}


def _compute_dot_products(vectors: Array, first_rows: Array, second_rows: Array) -> Array:
    products = np.zeros(len(first_rows), np.float32)
    for start in range(0, len(first_rows), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        products[block] = np.einsum("ij,ij->i", vectors[first_rows[block]], vectors[second_rows[block]])
    return products
