"""Assign the model's final word, term and node ids (see `expander.model.lexicon`), including phrases."""

from dataclasses import dataclass
from os.path import commonprefix

import numpy as np

from expander.analysis.tokenizer import is_code, is_plain_word
from expander.analysis.variants import is_inflection
from expander.model.arrays import Array
from expander.model.lexicon import NO_ID, Lexicon
from expander.model.strings import StringTable
from ingest.learn.collocations import Collocations
from ingest.learn.vocabulary import Vocabulary

# A word with this count gets a node separate from the other words of its term.
MIN_SEPARATE_NODE_COUNT = 200
# This count suffices if the word is not a form of those words: "federer" and "federal".
MIN_UNRELATED_WORD_COUNT = 20
MIN_NODE_COUNT = 3


@dataclass(frozen=True, slots=True)
class Numbering:
    """Word and term ids follow sorted order, so that strings with a common prefix have consecutive ids."""

    words: Array
    terms: Array
    word_term: Array
    word_node: Array
    term_word: Array
    node_word: Array
    word_is_plain: Array
    # The final id of each word or term of the vocabulary, followed by that of each phrase.
    final_word: Array
    final_term: Array

    def build_lexicon(self, endings: dict[str, list[str]]) -> Lexicon:
        tables = self.word_term, self.word_node, self.term_word, self.node_word
        return Lexicon(
            StringTable.from_sorted(self.words), StringTable.from_sorted(self.terms), *tables, endings
        )


def assign_ids(
    vocabulary: Vocabulary, word_counts: Array, phrases: Collocations, max_nodes: int
) -> Numbering:
    words = vocabulary.words + phrases.words
    counts = np.concatenate([word_counts, phrases.counts])
    phrase_terms = len(vocabulary.terms) + np.arange(len(phrases.terms), dtype=np.int32)
    word_term = np.concatenate([vocabulary.word_term, phrase_terms])
    content_term = np.concatenate([vocabulary.content_term, phrase_terms])
    # Words are sorted by descending count, so a term's first word is its most common one.
    term_word = np.unique(word_term, return_index=True)[1][int(NO_ID in word_term) :]
    word_node, node_word = _group_into_nodes(words, counts, content_term, max_nodes)

    word_table, term_table = StringTable.encode(words), StringTable.encode(vocabulary.terms + phrases.terms)
    word_order, term_order = np.argsort(word_table, kind="stable"), np.argsort(term_table, kind="stable")
    final_word, final_term = (np.argsort(order).astype(np.int32) for order in (word_order, term_order))
    return Numbering(
        word_table[word_order],
        term_table[term_order],
        np.append(final_term, np.int32(NO_ID))[word_term][word_order],
        word_node[word_order],
        final_word[term_word][term_order],
        final_word[node_word],
        np.array(list(map(is_plain_word, words)), bool)[word_order],
        final_word,
        final_term,
    )


def _group_into_nodes(words: list[str], counts: Array, terms: Array, max_nodes: int) -> tuple[Array, Array]:
    """Return each word's node id, and each node's head (most common word). Nodes are in descending count."""
    eligible = np.flatnonzero(terms != NO_ID)
    eligible = eligible[np.bincount(terms[eligible], counts[eligible])[terms[eligible]] >= MIN_NODE_COUNT]
    heads_by_term: dict[int, list[int]] = {}
    word_head = np.full(len(words), NO_ID, np.int32)
    for word, term, count in zip(
        eligible.tolist(), terms[eligible].tolist(), counts[eligible].tolist(), strict=True
    ):
        text = words[word]
        if len(text) == 1 or is_code(text):
            continue
        heads = heads_by_term.setdefault(term, [])
        is_separate = count >= MIN_SEPARATE_NODE_COUNT or (
            count >= MIN_UNRELATED_WORD_COUNT and not any(_is_form_of(text, words[head]) for head in heads)
        )
        if not heads or (is_separate and not text.endswith("'s")):
            heads.append(word)
            word_head[word] = word
        elif len(heads) == 1:
            word_head[word] = heads[0]
        else:
            # Choose the longest common prefix, then the shortest head.
            scores = [(len(commonprefix([text, words[head]])), -len(words[head])) for head in heads]  # noqa: RUF071
            word_head[word] = heads[scores.index(max(scores))]
    totals = np.bincount(word_head[word_head != NO_ID], counts[word_head != NO_ID], len(words))
    node_count = min(max_nodes, np.count_nonzero(totals >= MIN_NODE_COUNT))
    node_word = np.argsort(-totals, kind="stable")[:node_count]
    head_node = np.full(len(words) + 1, NO_ID, np.int32)
    head_node[node_word] = np.arange(len(node_word))
    return head_node[word_head], node_word


def _is_form_of(word: str, other: str) -> bool:
    shorter, longer = sorted((word, other), key=len)
    return longer.startswith(shorter[:-1]) or is_inflection(word, other)
