"""The stage in which the passages nearest to the query confirm learned terms and vote for new ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from expander.expand.context import TARGET_MATCH_COUNT, AnalyzedQuery, PlanningContext
from expander.expand.evidence import Evidence, count_votes
from expander.expand.plan import Expansion, Origin
from expander.expand.query_vector import QueryVectors, compute_query_vectors
from expander.expand.similar_terms import REASON_BY_GUARD
from expander.expand.stage import EMPTY_RESULT, ResultBuilder, StageResult
from expander.model.arrays import Array, select_top_k
from expander.model.semantics import Semantics, compute_cosines

VOTER_COUNT = 20
# With an explicit POV, the voters come from this many of the passages that contain the rarest typed word.
MAX_POV_PASSAGES = 1_500
# The typed words have no sense for a POV if no voter has this cosine with it.
MIN_POV_COSINE = 0.15
MAX_CANDIDATES = 16
# A term says too little about the query if it is in both a larger share and a larger number of passages.
MAX_PASSAGE_SHARE, MAX_PASSAGE_COUNT = 0.02, 500
# A longer query gets no voted terms, unless it has an explicit POV.
MAX_CONTENT_WORDS = 3
# If this many voters contain every typed word, the documents already use the query's own words.
MIN_FULL_MATCHES = 10
# How much more often the voters must contain a term than a sample of the passages with one typed word.
MIN_LIFT, MAX_SAMPLED_PASSAGES = 2.0, 200
MIN_PARAPHRASE_VOTES, PARAPHRASE_WEIGHT = 18, 0.5
NO_EVIDENCE_REASON = "the documents do not use it in the context of this query"


class Thresholds(NamedTuple):
    min_votes: int
    # Between the term's vector and the query's.
    min_cosine: float
    # See `VotedTerm.confidence`.
    min_confidence: float
    max_terms: int
    # A term's weight at a cosine of 1.
    weight: float


DEFAULT_THRESHOLDS = Thresholds(min_votes=4, min_cosine=0.36, min_confidence=0.55, max_terms=2, weight=0.45)
POV_THRESHOLDS = Thresholds(min_votes=3, min_cosine=0.3, min_confidence=0.4, max_terms=2, weight=1.2)
FEW_MATCHES_THRESHOLDS = Thresholds(
    min_votes=1, min_cosine=0.35, min_confidence=0.15, max_terms=8, weight=0.8
)


class VotedTerm(NamedTuple):
    text: str
    term: int
    votes: int
    cosine: float

    @property
    def confidence(self) -> float:
        return float(self.cosine**2 * self.votes**0.5)


def apply_votes(context: PlanningContext) -> StageResult:
    query, semantics = context.query, context.model.semantics
    if semantics is None or (vectors := compute_query_vectors(context)) is None:
        return EMPTY_RESULT
    voters, builder = _find_voters(query, semantics, vectors.combined), ResultBuilder(context)
    evidence = Evidence(query, vectors, voters)
    supported, unsupported = [], []
    for expansion in context.expansions:
        if expansion.origin in ("similar", "synonym") and not evidence.supports(expansion):
            unsupported.append(expansion)
            builder.reject(expansion.term, expansion.start_index, expansion.end_index, NO_EVIDENCE_REASON)
        else:
            supported.append(expansion)
    indices = [index for index, word in enumerate(query.words) if not (word.is_stop_word or word.is_code)]
    has_sense = not query.pov_words or (
        vectors.pov is not None and semantics.score_passages(voters, vectors.pov).max() >= MIN_POV_COSINE
    )
    if indices and has_sense and (thresholds := _select_thresholds(query, indices, supported, voters)):
        guarded_terms = {
            rejection.term for rejection in context.rejections if rejection.reason in REASON_BY_GUARD.values()
        }
        candidates = [
            candidate
            for candidate in _find_candidates(query, semantics, voters, vectors, thresholds)
            if guarded_terms.isdisjoint([candidate.text, *candidate.text.split()])
        ]
        _add_voted_terms(builder, candidates, _select_source(query, indices), supported, voters, thresholds)
    return builder.build(removed_expansions=unsupported)


def _find_voters(query: AnalyzedQuery, semantics: Semantics, vector: Array) -> Array:
    """Return the IDs of the passages nearest to `vector`, nearest first."""
    postings = query.model.passages.postings
    terms = [entry.term for word in query.words for entry in word.entries]
    if query.pov_words and (terms := list(filter(postings.get_row_length, terms))):
        passage_ids = postings[min(terms, key=postings.get_row_length)][0][:MAX_POV_PASSAGES]
    else:
        passage_ids = semantics.find_candidate_passages(vector)
    # A rare word has few passages, of which only some have the sense of the POV.
    count = min(VOTER_COUNT, max(len(passage_ids) // 2, 1))
    voters: Array = passage_ids[select_top_k(semantics.score_passages(passage_ids, vector), count)]
    return voters


def _select_source(query: AnalyzedQuery, indices: Sequence[int]) -> range:
    """Return the span of the content words at `indices` that follow the last code between them."""
    last_code = max([index for index in range(indices[-1]) if query.words[index].is_code], default=-1)
    return range(min([index for index in indices if index > last_code]), indices[-1] + 1)


def _select_thresholds(
    query: AnalyzedQuery, indices: Sequence[int], expansions: Sequence[Expansion], voters: Array
) -> Thresholds | None:
    """Return None if the query needs no voted terms. `indices` are those of its content words."""
    if query.pov_words:
        return POV_THRESHOLDS
    if len(indices) > MAX_CONTENT_WORDS:
        return None
    if query.has_few_matches(expansions):
        return FEW_MATCHES_THRESHOLDS
    model, is_full_match = query.model, np.ones(len(voters), bool)
    for index in indices:
        terms = [entry.term for entry in query.words[index].entries] + [
            model.get_rarest_term(expansion.term)
            for expansion in expansions
            if expansion.kind == "substitute" and expansion.start_index <= index < expansion.end_index
        ]
        is_full_match &= sum([model.passages.get_impacts(term, voters) for term in terms if term >= 0]) > 0
    return DEFAULT_THRESHOLDS if is_full_match.sum() < MIN_FULL_MATCHES else None


def _find_candidates(
    query: AnalyzedQuery, semantics: Semantics, voters: Array, vectors: QueryVectors, thresholds: Thresholds
) -> list[VotedTerm]:
    """Return the voters' key phrases that pass `thresholds`, by descending confidence times IDF."""
    model, lexicon, passages = query.model, query.model.lexicon, query.model.passages
    assert model.similar_terms
    rows, votes = np.unique(semantics.keyphrases.gather_rows(voters)[1], return_counts=True)
    rows, votes = rows[votes >= thresholds.min_votes], votes[votes >= thresholds.min_votes]
    word_vectors = semantics.word_vectors.select_rows(rows)
    cosines = compute_cosines(word_vectors, vectors.combined)
    if vectors.typed is not None and vectors.pov is not None:
        # A term of the usual sense, such as "bass guitar" for fishing, is no nearer to the POV than "bass".
        cosines *= compute_cosines(word_vectors, vectors.pov) > (vectors.typed * vectors.pov).sum()
    max_frequency = max(MAX_PASSAGE_SHARE * passages.passage_count, MAX_PASSAGE_COUNT)
    candidates = []
    for index in select_top_k(cosines, MAX_CANDIDATES).tolist():
        text = model.similar_terms.sources[rows[index]]
        if cosines[index] < thresholds.min_cosine or not (entry := lexicon.lookup_text(text)):
            continue
        candidate = VotedTerm(text, entry.term, int(votes[index]), float(cosines[index]))
        parts = [part for part in map(lexicon.lookup_token, text.split()) if part]
        if (
            candidate.confidence >= thresholds.min_confidence
            and (query.pov_words or passages.frequencies[entry.term] <= max_frequency)
            and query.contrasting_terms.isdisjoint([part.term for part in parts])
            # A sense can be a name, as Venus is for the planet Mercury.
            and (query.pov_words or not any(model.usage.is_name[part.word] for part in parts))
        ):
            candidates.append(candidate)
    return sorted(candidates, key=lambda candidate: -candidate.confidence * passages.idf.data[candidate.term])


def _add_voted_terms(
    builder: ResultBuilder,
    candidates: Sequence[VotedTerm],
    source: range,
    expansions: Sequence[Expansion],
    voters: Array,
    thresholds: Thresholds,
) -> None:
    """Add `candidates` for the words at the indices `source`. The query already has `expansions`."""
    query, model = builder.query, builder.query.model
    terms = [expansion.term for expansion in expansions]
    for candidate in candidates:
        origin: Origin = "pov" if query.pov_words else "votes"
        if thresholds is FEW_MATCHES_THRESHOLDS:
            added_matches = sum([model.get_document_frequency(None, term) for term in terms])
            if query.document_frequency + added_matches >= TARGET_MATCH_COUNT:
                return
        elif thresholds is DEFAULT_THRESHOLDS:
            if not _is_specific(query, candidate, voters):
                continue
            origin = "synonym" if _is_paraphrase(query, candidate) else origin
        is_redundant = any(candidate.text in term.split() for term in terms)
        weight = PARAPHRASE_WEIGHT if origin == "synonym" else thresholds.weight * candidate.cosine
        if not is_redundant and builder.add_term(candidate.text, source.start, source.stop, origin, weight):
            terms.append(candidate.text)
        if len(terms) - len(expansions) == thresholds.max_terms:
            return


def _is_specific(query: AnalyzedQuery, candidate: VotedTerm, voters: Array) -> bool:
    """Return whether the whole query chose the term, and not just the typed word that most voters contain.

    For "pink laptop", the voters contain "intel" only because most passages with "laptop" do.
    """
    model = query.model
    votes = {
        entry.term: count_votes(model, entry.term, voters) for word in query.words for entry in word.entries
    }
    if len(query.words) == 1 or not any(votes.values()):
        return True
    sample = model.passages.postings[max(votes, key=votes.__getitem__)][0][:MAX_SAMPLED_PASSAGES]
    base_rate = count_votes(model, candidate.term, sample) / len(sample)
    return count_votes(model, candidate.term, voters) / len(voters) >= MIN_LIFT * base_rate


def _is_paraphrase(query: AnalyzedQuery, candidate: VotedTerm) -> bool:
    """Return whether the phrase is the documents' name for a two-word query: flash drive for thumb drive.

    Nearly all voters must agree, and the phrase must replace only a modifier that is rarer than itself.
    """
    words, model = query.words, query.model
    if len(words) != 2 or candidate.votes < MIN_PARAPHRASE_VOTES or " " not in candidate.text:
        return False
    has_same_head = model.get_key(candidate.text).split()[-1] == words[1].keys[0]
    return has_same_head and bool(words[0].document_frequency < model.passages.frequencies[candidate.term])
