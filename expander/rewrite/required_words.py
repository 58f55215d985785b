"""Selects the words that a relaxed clause still requires: its head noun, and negations with their words."""

from expander.analysis.grammar import NON_HEAD_NOUNS, iter_negations, list_head_candidates
from expander.analysis.quantities import UNIT_SPELLINGS
from expander.analysis.tokenizer import is_code, is_stop_word
from expander.expand.plan import Plan
from expander.model.schema import Model
from expander.model.wordnet import NOUN, VERB
from expander.rewrite.text_query import TextQuery

# A word is a modifier if noun and verb senses account for less than this fraction of its uses.
MIN_NOUN_SHARE = 0.5
_LANGUAGE_BY_STEMMER = {"french": "fr", "spanish": "es", "italian": "it", "portuguese": "pt"}


def find_negated_indices(plan: Plan) -> frozenset[int]:
    """Return the indices of the negations in `plan.words`, and of the words that they apply to."""
    return frozenset(index for indices in iter_negations(_list_words(plan)) for index in indices)


def has_unsearchable_negation(plan: Plan, text_query: TextQuery) -> bool:
    """Return whether an analyzer removes a negation, so that the engine searches for the negated word."""
    return any(
        text_query.get_analyzer(field).drops_all_tokens(plan.words[indices[0]].text)
        for indices in iter_negations(_list_words(plan))
        for field in text_query.text_fields
    )


def find_head_index(plan: Plan, text_query: TextQuery, model: Model) -> int | None:
    """Return the index of the head noun in `plan.words`, or None if there are only codes and stop words."""
    words, negated_indices = _list_words(plan), find_negated_indices(plan)
    stemmer = text_query.text_fields[0].analyzer.stemmer
    indices = [
        index
        for index in list_head_candidates(words, _LANGUAGE_BY_STEMMER.get(stemmer, model.language.code))
        if index not in negated_indices and text_query.is_searched_word(plan.words[index])
        if not (is_code(words[index]) or is_stop_word(words[index]) or len(words[index]) == 1)
        if not (index and is_code(words[index - 1]) and words[index] in UNIT_SPELLINGS)
    ]
    unmatchable_indices = find_unmatchable_indices(plan, model)
    # `min` returns the first of equals. Dropping an unknown noun is better than dropping a known one.
    return min(
        indices,
        key=lambda index: (
            _is_modifier(model, words[index]),
            index in unmatchable_indices,
            _is_name(model, words[index]),
        ),
        default=None,
    )


def find_unmatchable_indices(plan: Plan, model: Model) -> frozenset[int]:
    """Return the indices of the words that occur in no document and have no substitute."""
    substituted_indices = {
        index
        for expansion in plan.expansions
        if expansion.kind == "substitute"
        for index in range(expansion.start_index, expansion.end_index)
    }
    return frozenset(
        index
        for index, word in enumerate(plan.words)
        if index not in substituted_indices and not model.get_document_frequency(None, word.text)
    )


def _list_words(plan: Plan) -> list[str]:
    """Return the lowercase words of `plan`, with spelling corrections applied."""
    corrections = {
        expansion.start_index: expansion.term
        for expansion in plan.expansions
        if expansion.origin == "spelling"
    }
    return [corrections.get(index, word.text).lower() for index, word in enumerate(plan.words)]


def _is_modifier(model: Model, word: str) -> bool:
    if word in NON_HEAD_NOUNS:
        return True
    if model.wordnet is None or not (senses := model.wordnet.get_senses(word)):
        return False
    noun_share = sum(share for synset, share in senses.items() if model.wordnet.parts[synset] == NOUN)
    # Many nouns are mostly verbs in general text ("saw", "sink"), so only the other parts of speech count.
    verb_share = sum(share for synset, share in senses.items() if model.wordnet.parts[synset] == VERB)
    return not noun_share or noun_share + verb_share < MIN_NOUN_SHARE


def _is_name(model: Model, word: str) -> bool:
    word_id = model.lexicon.words.find(word)
    return word_id is not None and bool(model.usage.is_name[word_id])
