"""The feedback stage: rank the model's passages by meaning, and express that ranking as topic words."""

import math
from operator import itemgetter

import numpy as np

from expander.analysis.tokenizer import tokenize
from expander.expand.context import PlanningContext
from expander.expand.plan import TopicWord
from expander.expand.query_vector import compute_query_vectors
from expander.expand.stage import EMPTY_RESULT, StageResult
from expander.expand.term_fit import TermMatrix
from expander.model.arrays import Array, normalize_vectors, select_top_k
from expander.model.passages import MAX_IMPACT

# Passages that are retrieved by BM25, and the best of those to which the terms are fitted.
CANDIDATE_PASSAGES, FITTED_PASSAGES = 200, 100
# Beyond this limit, the query terms with the lowest weight are not searched for.
MAX_QUERY_TERMS = 48
# Hints are limited, because each costs as much to search for as a query term.
MAX_HINTS_PER_TERM, HINT_WEIGHT = 4, 0.8
# Weight of the feedback passages' centroid, relative to the query vector (Rocchio's beta).
ROCCHIO_WEIGHT = 0.5
# Weight of a passage's TF-IDF cosine with the feedback passages: beside its vector cosine, and without one.
LEXICAL_WEIGHT, LEXICAL_WEIGHT_ALONE = 0.3, 1.0
# In the fit, a passage is weighted by (RANK_OFFSET + rank) ** -RANK_EXPONENT.
RANK_OFFSET, RANK_EXPONENT = 10, 0.75
# A difference of 1 in similarity is worth this multiple of the best BM25 score, times `Tuning.strength`.
SCORE_SCALE = 2.0
# Strength decreases quadratically below this mean document length in words. Titles get no topic words.
FULL_STRENGTH_DOCUMENT_LENGTH, MIN_LENGTH_FACTOR = 50, 0.1
# Strength also decreases quadratically if the passage at this rank scores below this share of the first.
RUNNER_UP_RANK, RUNNER_UP_SCORE_SHARE = 2, 0.8
# That does not apply to a query of at most this many terms that has few matches.
MAX_KEYWORD_TERMS = 2
# With an explicit POV: the weight of its terms in the BM25 search and of cosines, and the strength factor.
POV_TERM_WEIGHT, POV_COSINE_WEIGHT, POV_STRENGTH_FACTOR = 1.5, 3.0, 2.0
# A query is broad if the passage at this rank scores at least this share of the first.
BROAD_RANK, BROAD_SCORE_SHARE = 23, 0.7
MIN_TOPIC_BOOST = 0.005


def add_feedback(context: PlanningContext) -> StageResult:
    model, query = context.model, context.query
    if not (strength := _get_strength(context)):
        return EMPTY_RESULT
    typed_weights = _get_typed_weights(context)
    passage_ids, bm25_scores = _search_passages(context, typed_weights)
    if len(passage_ids) < 2:
        return EMPTY_RESULT
    relative_scores = bm25_scores / bm25_scores[0]
    is_rare_keyword = len(typed_weights) <= MAX_KEYWORD_TERMS and query.has_few_matches(context.expansions)
    if not (query.pov_words or is_rare_keyword):
        # A passage far ahead of the others means that BM25 already answers the query.
        strength *= min(float(relative_scores[:RUNNER_UP_RANK][-1]) / RUNNER_UP_SCORE_SHARE, 1) ** 2
    matrix, targets = _compute_targets(context, passage_ids, relative_scores)
    word_ids, weights = matrix.fit(
        targets,
        (RANK_OFFSET + np.arange(len(targets))) ** -RANK_EXPONENT,
        _find_excluded_terms(context) - typed_weights.keys(),
        context.tuning.feedback_terms,
    )
    terms = model.lexicon.word_term[word_ids]
    # The engine scores each token of a word, such as each bigram of a Japanese one. A term joins them by "+".
    token_counts = np.array([term.count("+") + 1 for term in model.lexicon.terms.take(terms)])
    boosts = strength * SCORE_SCALE * float(bm25_scores[0]) / MAX_IMPACT * weights / token_counts
    is_typed = [term in typed_weights for term in terms.tolist()]
    topic_words = map(TopicWord, model.lexicon.words.take(word_ids), boosts.tolist(), is_typed, strict=True)
    return StageResult(
        topic_words=[
            word
            for word in sorted(topic_words, key=lambda word: -word.boost)
            if word.boost >= MIN_TOPIC_BOOST and not query.matched_blocks.find_block(word.text)
        ]
    )


def _get_strength(context: PlanningContext) -> float:
    """Return the multiplier of all boosts, which is 0 for a query that must get no topic words."""
    query, metadata = context.query, context.model.metadata
    if (
        # Promise 3: topic words could lift a document that needs a correction above one that does not.
        query.corrections
        or len(query.matched_blocks.blocked_words) == len(query.words)
        or all(word.is_code or word.is_stop_word for word in query.words)
    ):
        return 0
    # A model of a sample may lack the best passages.
    strength = context.tuning.strength * math.sqrt(metadata.sampled_share)
    if query.pov_words:
        return strength * POV_STRENGTH_FACTOR
    length_factor = min(metadata.words / metadata.documents / FULL_STRENGTH_DOCUMENT_LENGTH, 1) ** 2
    return strength * length_factor if length_factor >= MIN_LENGTH_FACTOR else 0


def _find_excluded_terms(context: PlanningContext) -> set[int]:
    """Return the IDs of the POV's terms, contrasting terms and the expansions' terms.

    A second boost could lift an expansion above its source.
    """
    query, lookup_token = context.query, context.model.lexicon.lookup_token
    tokens = [token for expansion in context.expansions for token in tokenize(expansion.term)]
    return {
        *query.contrasting_terms,
        *[entry.term for word in query.pov_words for entry in word.entries],
        *[entry.term for entry in map(lookup_token, tokens) if entry],
    }


def _get_typed_weights(context: PlanningContext) -> dict[int, float]:
    """Return weight times IDF by term ID, for the typed terms that occur in passages."""
    passages, weights = context.model.passages, dict[int, float]()
    for word, weight in zip(context.query.words, context.word_weights, strict=True):
        for entry in word.entries:
            if passages.frequencies.data[entry.term]:
                weights[entry.term] = weights.get(entry.term, 0) + weight * passages.idf.data[entry.term]
    return dict(sorted(weights.items(), key=itemgetter(1), reverse=True)[:MAX_QUERY_TERMS])


def _search_passages(context: PlanningContext, typed_weights: dict[int, float]) -> tuple[Array, Array]:
    """Return the IDs and BM25 scores of the best passages that contain a typed word or an expansion."""
    model, query, idf = context.model, context.query, context.model.passages.idf.data
    # (index of the source word, term ID, weight)
    similar_terms = [
        (expansion.start_index, model.get_rarest_term(expansion.term), expansion.boost)
        for expansion in context.expansions
    ]
    matching_terms = [*typed_weights, *[term for _, term, _ in similar_terms]]
    hints = sorted(context.feedback_hints, key=itemgetter(2), reverse=True)
    similar_terms += [
        (index, term, HINT_WEIGHT * weight)
        for index, term, weight in hints[: MAX_HINTS_PER_TERM * len(typed_weights)]
    ]
    weights = {
        entry.term: POV_TERM_WEIGHT * idf[entry.term] for word in query.pov_words for entry in word.entries
    }
    for index, term, weight in similar_terms:
        if term >= 0:
            source_idf = query.mask.model.get_idf(None, query.words[index].normalized)
            weights[term] = weight * min(idf[term], source_idf)
    weights |= typed_weights
    terms = np.array(list(weights), np.int64)
    return model.passages.search(
        terms, np.array(list(weights.values())), CANDIDATE_PASSAGES, [matching_terms]
    )


def _compute_targets(
    context: PlanningContext, passage_ids: Array, relative_scores: Array
) -> tuple[TermMatrix, Array]:
    """Return the terms of the best passages, and their similarity to the query and the feedback passages.

    Passages are ranked by their relative BM25 score plus their cosine with the query.
    """
    model, query, tuning, semantics = context.model, context.query, context.tuning, context.model.semantics
    vectors = compute_query_vectors(context)
    cosine_weight = POV_COSINE_WEIGHT if query.pov_words else 1
    cosines = np.zeros(len(passage_ids))
    if semantics and vectors:
        cosines = semantics.score_passages(passage_ids, vectors.combined)
    scores = relative_scores + cosine_weight * cosines
    feedback = select_top_k(scores, tuning.feedback_documents)
    feedback_weights = np.zeros(len(passage_ids))
    feedback_weights[feedback] = np.exp(tuning.feedback_sharpness * (scores[feedback] - scores[feedback[0]]))
    if semantics:
        weighted_vectors = feedback_weights[feedback, None] * semantics.passage_vectors[passage_ids[feedback]]
        centroid = ROCCHIO_WEIGHT * normalize_vectors(weighted_vectors.sum(axis=0))
        vector = normalize_vectors(centroid + vectors.combined if vectors else centroid)
        cosines = semantics.score_passages(passage_ids, vector)
    fitted = select_top_k(relative_scores + cosine_weight * cosines, FITTED_PASSAGES)
    # The top passages of a broad query are a few of many, so their brands and names are arbitrary.
    is_broad = len(relative_scores) > BROAD_RANK and relative_scores[BROAD_RANK] >= BROAD_SCORE_SHARE
    allows_names = bool(query.pov_words) or not is_broad
    matrix = TermMatrix.from_passages(model, passage_ids[fitted], allows_names=allows_names)
    lexical_weight = LEXICAL_WEIGHT if semantics else LEXICAL_WEIGHT_ALONE
    return matrix, cosines[fitted] + lexical_weight * matrix.compute_centroid_cosines(
        feedback_weights[fitted]
    )
