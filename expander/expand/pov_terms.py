"""The stage for an explicit point of view, which may select a word sense that the encoder does not know.

Terms come from the corpus's co-occurrence vectors: with the POV "fishing", "bass" is similar to "trout".
"""

import numpy as np

from expander.errors import UnknownWordError
from expander.expand.context import AnalyzedQuery, PlanningContext
from expander.expand.pov import POV_MISMATCH_REASON
from expander.expand.stage import EMPTY_RESULT, ResultBuilder, StageResult
from expander.model.arrays import Array, select_top_k
from expander.model.lexicon import NO_ID
from expander.model.schema import Model
from expander.similarity.pov import PointOfView

# Bounds the cost, since each source word is compared with every word that co-occurs with the POV.
MAX_SOURCE_WORDS = 3
MAX_TERMS_PER_WORD = 3
MAX_CANDIDATES = 30
# Minimum cosine with the source: in the corpus under the POV, and by the encoder (dominant sense only).
MIN_CORPUS_COSINE, MIN_ENCODER_COSINE = 0.45, 0.15
MIN_POV_MUTUAL_INFORMATION = 0.5
# Maximum decrease in cosine with the POV, from the source to the term.
MAX_DRIFT = 0.15
POV_TERM_WEIGHT = 0.5


def add_pov_terms(context: PlanningContext) -> StageResult:
    """Remove the related terms that drift from the explicit POV, and add terms that are similar under it."""
    model, query = context.model, context.query
    if not query.pov_words:
        return EMPTY_RESULT
    builder = ResultBuilder(context)
    retained_expansions, removed_expansions = [], []
    for expansion in context.expansions:
        if expansion.kind == "related" and _is_drifting(query, expansion.source, expansion.term):
            removed_expansions.append(expansion)
            builder.reject(expansion.term, expansion.start_index, expansion.end_index, POV_MISMATCH_REASON)
        else:
            retained_expansions.append(expansion)
    try:
        pov = context.get_pov(tuple([word.normalized for word in query.pov_words]))
    except UnknownWordError:
        return builder.build(removed_expansions=removed_expansions)
    sources = [
        (index, node)
        for index, word in enumerate(query.words)
        if not word.is_code and (node := query.mask.model.get_node(word.normalized)) != NO_ID
    ]
    for index, node in sources[:MAX_SOURCE_WORDS]:
        term_count = sum(expansion.start_index == index for expansion in retained_expansions)
        for word_id in _find_similar_words(model, pov, node).tolist():
            text = model.lexicon.words[word_id]
            is_contrasting = model.lexicon.word_term[word_id] in query.contrasting_terms
            if term_count < MAX_TERMS_PER_WORD and not (
                is_contrasting or _is_drifting(query, query.words[index].normalized, text)
            ):
                term_count += builder.add_term(text, index, index + 1, "similar", POV_TERM_WEIGHT)
    return builder.build(removed_expansions=removed_expansions)


def _is_drifting(query: AnalyzedQuery, source: str, term: str) -> bool:
    """Return whether the encoder puts `term` much further from the POV than `source`.

    Co-occurrence counts can miss this: with the POV "fruit", "iphone" drifts from "apple".
    """
    model, pov_word_ids = query.model, [entry.word for word in query.pov_words for entry in word.entries]
    word_ids = [
        entry.word
        for entry in (query.mask.model.lexicon.lookup_text(source), model.lexicon.lookup_text(term))
        if entry
    ]
    if not (model.similar_terms and pov_word_ids and len(word_ids) == 2):
        return False
    vectors = model.similar_terms.get_word_vectors(np.array([*pov_word_ids, *word_ids]))
    source_cosine, term_cosine = (vectors[-2:] @ vectors[:-2].T).max(axis=1)
    return bool(term_cosine < source_cosine - MAX_DRIFT)


def _find_similar_words(model: Model, pov: PointOfView, node: int) -> Array:
    """Return the IDs of the words that are similar to `node` under `pov`, most similar first."""
    cooccurring_nodes = np.flatnonzero(pov.mic >= MIN_POV_MUTUAL_INFORMATION)
    source_vector = pov.compute_shifted_vectors(np.array([node]))[0]
    corpus_cosines = model.vectors.select_rows(cooccurring_nodes) @ source_vector
    indices = np.flatnonzero(corpus_cosines >= MIN_CORPUS_COSINE * model.similarity_scale)
    indices = indices[model.get_neighbor_mask(node, cooccurring_nodes[indices])]
    indices = indices[select_top_k(corpus_cosines[indices], MAX_CANDIDATES)]
    if not len(indices):
        return indices
    candidate_nodes = cooccurring_nodes[indices]
    word_ids = model.lexicon.node_word[candidate_nodes]
    # Similar words have similar role distributions, as two nouns do.
    profiles = np.sqrt(model.roles.compute_profiles(np.append(candidate_nodes, node)))
    scores = (corpus_cosines[indices] + profiles[:-1] @ profiles[-1]) * ~model.usage.is_name[word_ids]
    if model.similar_terms:
        vectors = model.similar_terms.get_word_vectors(np.append(word_ids, model.lexicon.node_word[node]))
        encoder_cosines = vectors[:-1] @ vectors[-1]
        scores *= (encoder_cosines >= MIN_ENCODER_COSINE) * (1 + encoder_cosines)
    ranked_word_ids: Array = word_ids[select_top_k(scores, int(np.count_nonzero(scores)))]
    return ranked_word_ids
