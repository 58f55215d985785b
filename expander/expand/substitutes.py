"""The stage that adds known substitutes: spelling variants, abbreviations and dictionary synonyms."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from expander.analysis.tokenizer import is_code, tokenize
from expander.analysis.variants import (
    compute_spelling_keys,
    generate_plurals,
    generate_singulars,
    is_inflection,
)
from expander.expand.context import PlanningContext
from expander.expand.pov import POV_MISMATCH_REASON, PovScore
from expander.expand.stage import ResultBuilder, StageResult
from expander.model.lexicon import NO_ID
from expander.model.schema import Model
from expander.model.strings import MAX_WORD_BYTES
from expander.model.substitutes import LearnedOrigin

MAX_SUBSTITUTES_PER_SOURCE = 3
# A substitute's weight, relative to its source's.
_WEIGHT_BY_ORIGIN = {"variant": 1.0, "abbreviation": 0.9, "wordnet": 0.6, "background": 0.5}
# `PovScore.log_ratio_to_source` must exceed this.
_MIN_LOG_RATIO_BY_ORIGIN = {"variant": -2.0, "abbreviation": -1.2, "wordnet": -1.0, "background": -1.0}
# Minimum `PovScore.coverage` and `log_ratio_to_chance` of a candidate with `needs_support`.
MIN_SUPPORT_COVERAGE, MIN_SUPPORT_LOG_RATIO = 0.5, -0.5
# For a word without corpus statistics, WordNet is the only evidence. The shared senses must account for
# these fractions of the source's uses and of the synonym's uses.
MIN_SOURCE_SENSE_SHARE = 0.5
MIN_SYNONYM_SENSE_SHARE = 0.4
MIN_VARIANT_LENGTH = 4
MIN_SYNONYM_LENGTH = 3
# Below these similarities a candidate needs POV support. An abbreviation, for example, may have meanings
# that no document defines.
MIN_CONFIDENT_SYNONYM_SIMILARITY = 0.6
MIN_CONFIDENT_LONG_FORM_SIMILARITY = 0.3


class SubstituteCandidate(NamedTuple):
    term: str
    origin: LearnedOrigin
    similarity: float = 0.0
    # True for a low-confidence candidate, which must also co-occur with the POV.
    needs_support: bool = False


def add_known_substitutes(context: PlanningContext) -> StageResult:
    model, query, builder = context.model, context.query, ResultBuilder(context)
    for start, end, candidates in _iter_sources(context):
        terms = [model.get_rarest_term(candidate.term) for candidate in candidates]
        pov_scores = query.pov_scorer.score_terms(
            start, end, query.find_term(start, end), [max(term, 0) for term in terms]
        )
        # An abbreviation has one meaning in a query, so only the highest-scoring one is added.
        abbreviations = [
            (pov_score.log_ratio_to_chance + candidate.similarity, candidate)
            for candidate, pov_score in zip(candidates, pov_scores, strict=True)
            if candidate.origin == "abbreviation"
        ]
        added_count = 0
        for candidate, term, pov_score in zip(candidates, terms, pov_scores, strict=True):
            origin = candidate.origin
            if term == NO_ID or (origin == "abbreviation" and candidate != max(abbreviations)[1]):
                continue
            if not _matches_pov(candidate, pov_score) or (
                origin == "wordnet" and query.breaks_collocation(start, end, term)
            ):
                builder.reject(candidate.term, start, end, POV_MISMATCH_REASON)
            elif added_count < MAX_SUBSTITUTES_PER_SOURCE:
                added_count += builder.add_term(candidate.term, start, end, origin, _WEIGHT_BY_ORIGIN[origin])
    return builder.build()


def _matches_pov(candidate: SubstituteCandidate, pov_score: PovScore) -> bool:
    if (
        candidate.needs_support
        and pov_score.coverage is not None
        and (
            pov_score.coverage < MIN_SUPPORT_COVERAGE or pov_score.log_ratio_to_chance < MIN_SUPPORT_LOG_RATIO
        )
    ):
        return False
    return pov_score.log_ratio_to_source > _MIN_LOG_RATIO_BY_ORIGIN[candidate.origin]


def _iter_sources(context: PlanningContext) -> Iterator[tuple[int, int, Sequence[SubstituteCandidate]]]:
    """Yield (start, end, candidates) for the leftmost-longest word spans: "new york" suppresses "york"."""
    model, words, start = context.model, context.query.words, 0
    while start < len(words):
        longest_end = start + 1
        longest_candidates: Sequence[SubstituteCandidate] = ()
        for end in range(start + 1, len(words) + 1):
            if words[end - 1].is_code or words[start].is_stop_word:
                break
            text = context.query.get_normalized_text(start, end)
            if not words[end - 1].is_stop_word and (
                candidates := context.lookup(find_known_substitutes, text)
            ):
                longest_end, longest_candidates = end, candidates
            if end > start + 1 and not model.substitutes.is_phrase_prefix(model.get_key(text)):
                break
        if longest_candidates:
            yield start, longest_end, longest_candidates
        start = longest_end


def find_known_substitutes(model: Model, text: str) -> tuple[SubstituteCandidate, ...]:
    """Return the candidates for a word or phrase, one per analyzed form, before any POV filtering."""
    tokens = tokenize(text)
    source = " ".join(tokens)
    if not tokens or len(source.encode(errors="replace")) > MAX_WORD_BYTES:
        return ()
    entry = model.lexicon.lookup_text(text)
    candidates = list(_iter_learned_substitutes(model, source))
    is_absent = entry is None or not model.get_document_frequency(None, text)
    if is_absent:
        candidates += _iter_spelling_variants(model, source)
    if is_absent or model.get_node(text) == NO_ID:
        candidates += _iter_wordnet_synonyms(model, source)
    if not candidates:
        return ()
    # The first entry is a placeholder that excludes candidates with the source's own key.
    candidates_by_key = {model.get_key(text): SubstituteCandidate(text, "variant")}
    for candidate in candidates:
        if not is_code(candidate.term):
            candidates_by_key.setdefault(model.get_key(candidate.term), candidate)
    return tuple(candidates_by_key.values())[1:]


def _iter_learned_substitutes(model: Model, source: str) -> Iterator[SubstituteCandidate]:
    """Yield the substitutes that the build stored for `source`, or else for its canonical inflection."""
    lexicon = model.lexicon
    substitutes = model.substitutes.lookup(model.get_key(source) if " " in source else source)
    entry = None if " " in source else lexicon.lookup_token(source)
    if not substitutes and entry and entry.node != NO_ID:
        canonical_form = lexicon.words[lexicon.node_word[entry.node]]
        if canonical_form != source and is_inflection(source, canonical_form):
            is_plural_pair = f"{canonical_form}s" == source or f"{source}s" == canonical_form
            substitutes = [
                substitute
                for substitute in model.substitutes.lookup(canonical_form)
                if is_plural_pair or substitute.origin != "abbreviation"
            ]
    for substitute in substitutes:
        if substitute.origin == "wordnet":
            min_similarity = MIN_CONFIDENT_SYNONYM_SIMILARITY
        elif substitute.origin == "abbreviation" and len(source) < len(substitute.term):
            min_similarity = MIN_CONFIDENT_LONG_FORM_SIMILARITY
        else:
            min_similarity = 0
        needs_support = substitute.similarity < min_similarity * model.similarity_scale
        yield SubstituteCandidate(substitute.term, substitute.origin, substitute.similarity, needs_support)


def _iter_spelling_variants(model: Model, source: str) -> Iterator[SubstituteCandidate]:
    """Yield the corpus's spelling of a `source` that no document has. The build handles corpus words."""
    words = model.lexicon.words
    if len(source) < MIN_VARIANT_LENGTH:
        return
    if " " in source:
        joined = source.replace(" ", "")
        # An unseen plural needs a node, so "shelf breaks" is not joined for a word of a single document.
        is_known = words.find(joined) is not None or (
            joined.endswith("s") and model.get_node(joined) != NO_ID and _is_in_corpus(model, joined)
        )
        if is_known and model.get_document_frequency(None, joined):
            yield SubstituteCandidate(joined, "variant")
        return
    forms = [source, *generate_singulars(source), *generate_plurals(source)]
    for form, key in zip(forms, compute_spelling_keys(forms), strict=True):
        key_index = model.substitutes.spelling_keys.find(key)
        corpus_spelling = None if key_index is None else words[model.substitutes.spelling_words[key_index]]
        for term in (key, corpus_spelling):
            is_present = term and words.find(term) is not None and model.get_document_frequency(None, term)
            if term and is_present and not model.has_disjoint_senses(source, term):
                yield SubstituteCandidate(
                    term, "variant", needs_support=form != source and model.wordnet is None
                )
                return


def _iter_wordnet_synonyms(model: Model, source: str) -> Iterator[SubstituteCandidate]:
    """Yield the WordNet lemmas that occur in the corpus and share their main senses with `source`."""
    wordnet = model.wordnet
    if wordnet is None or len(source) < MIN_SYNONYM_LENGTH or not wordnet.has_lemma_prefix(source):
        return
    shares_by_lemma: dict[str, tuple[float, float]] = {}
    for synset, source_share in wordnet.get_senses(source).items():
        for lemma, lemma_share in wordnet.get_synset_lemmas(synset):
            source_total, lemma_total = shares_by_lemma.get(lemma, (0.0, 0.0))
            shares_by_lemma[lemma] = source_total + source_share, lemma_total + lemma_share
    source_keys = set(model.get_key(source).split())
    ranked_lemmas = sorted(shares_by_lemma.items(), key=lambda item: -item[1][0] * item[1][1])
    for lemma, (source_share, lemma_share) in ranked_lemmas:
        shares_main_senses = source_share >= MIN_SOURCE_SENSE_SHARE and lemma_share >= MIN_SYNONYM_SENSE_SHARE
        if shares_main_senses and len(lemma) >= MIN_SYNONYM_LENGTH:
            lemma_keys = set(model.get_key(lemma).split())
            if not (lemma_keys <= source_keys or source_keys <= lemma_keys) and _is_in_corpus(model, lemma):
                yield SubstituteCandidate(lemma, "wordnet", needs_support=True)


def _is_in_corpus(model: Model, word: str) -> bool:
    """Return whether the corpus has `word` or an inflection of it. A shared stem is not enough."""
    lexicon = model.lexicon
    entry = lexicon.lookup_text(word)
    if entry is None or not model.get_document_frequency(None, word) or lexicon.is_ignored(word):
        return False
    return is_inflection(word, lexicon.words[entry.word])
