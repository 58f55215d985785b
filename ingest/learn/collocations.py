"""Find collocations: bigrams that occur much more often than chance predicts."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from expander.analysis.tokenizer import is_plain_word, is_unspaced
from expander.model.arrays import Array, find_run_starts
from expander.model.strings import MAX_WORD_BYTES
from ingest.learn.counting import pack_pairs
from ingest.learn.vocabulary import Vocabulary

MIN_COUNT = 6
MIN_NPMI = 0.4
# Common words occur in many bigrams, which lowers the NPMI of each ("interest rate"), so a bigram with
# at least this count has a lower threshold.
FREQUENT_BIGRAM_COUNT = 100
MIN_FREQUENT_NPMI = 0.35
# The threshold for a bigram that the documents also write as one word: "note book".
MIN_COMPOUND_NPMI = 0.25


def compute_npmi(joint_counts: Array, first_counts: Array, second_counts: Array, total: float) -> Array:
    """Return normalized pointwise mutual information, PMI / -log P(x, y), which ranges from -1 to 1."""
    pmi = np.log(joint_counts * total / (first_counts * second_counts))
    npmi: Array = pmi / np.log((total + 1) / joint_counts)
    return npmi


@dataclass(frozen=True, slots=True)
class Collocations:
    """Pairs of terms, sorted by their `pack_pairs` keys. `words` has each pair's most common spelling."""

    keys: Array
    counts: Array
    words: list[str]
    terms: list[str]

    @property
    def parts(self) -> Array:
        """The two term ids of each phrase."""
        return np.column_stack([self.keys >> 32, self.keys & 0xFFFFFFFF])


def find_collocations(
    vocabulary: Vocabulary, word_counts: Array, bigram_counts: sparse.csr_array, max_count: int
) -> Collocations:
    """Return the `max_count` most frequent term bigrams that pass the NPMI thresholds."""
    bigrams = bigram_counts.tocoo()
    # Most word bigrams occur once, and add little to the count of their term bigram.
    firsts, seconds, counts = (
        column[bigrams.data > 1] for column in (bigrams.row, bigrams.col, bigrams.data)
    )
    word_term = vocabulary.word_term
    keys = pack_pairs(word_term[firsts], word_term[seconds])
    order = np.lexsort((-counts, keys))
    starts = find_run_starts(keys[order])
    joint_counts = np.add.reduceat(counts[order], starts).astype(float)
    firsts, seconds = firsts[order[starts]], seconds[order[starts]]
    term_counts = np.bincount(word_term[word_term >= 0], word_counts[word_term >= 0])
    npmi = compute_npmi(
        joint_counts, term_counts[word_term[firsts]], term_counts[word_term[seconds]], word_counts.sum()
    )
    is_strong = (joint_counts >= MIN_COUNT) & (
        npmi >= np.where(joint_counts < FREQUENT_BIGRAM_COUNT, MIN_NPMI, MIN_FREQUENT_NPMI)
    )
    candidates = np.flatnonzero(npmi >= MIN_COMPOUND_NPMI)
    known_words = set(vocabulary.words)
    phrases: dict[int, tuple[str, str]] = {}
    for index in candidates[np.argsort(-joint_counts[candidates], kind="stable")].tolist():
        parts = firsts[index], seconds[index]
        word = " ".join(vocabulary.words[part] for part in parts)
        if not (is_strong[index] or word.replace(" ", "") in known_words):
            continue
        term = " ".join(vocabulary.terms[word_term[part]] for part in parts)
        is_storable = max(len(word.encode()), len(term.encode())) <= MAX_WORD_BYTES
        # The first word may be a single letter: "x ray".
        is_plain = is_plain_word(word) or (word[1] == " " and word[0].isalpha() and is_plain_word(word[2:]))
        if is_storable and is_plain and not is_unspaced(word) and word_term[parts[0]] != word_term[parts[1]]:
            phrases[index] = word, term
            if len(phrases) == max_count:
                break
    indices = np.array(sorted(phrases), np.int64)
    return Collocations(
        keys[order[starts]][indices],
        joint_counts[indices].astype(np.int64),
        [phrases[index][0] for index in indices.tolist()],
        [phrases[index][1] for index in indices.tolist()],
    )


def find_phrase_occurrences(terms: Array, positions: Array, phrase_keys: Array) -> tuple[Array, Array]:
    """Return the `positions` in `terms` where a phrase starts, and that phrase's index in `phrase_keys`."""
    if not len(phrase_keys):
        return positions[:0], positions[:0]
    positions = positions[np.isin(terms[positions], phrase_keys >> 32, kind="table")]
    positions = positions[np.isin(terms[positions + 1], phrase_keys & 0xFFFFFFFF, kind="table")]
    keys = pack_pairs(terms[positions], terms[positions + 1])
    indices = np.minimum(phrase_keys.searchsorted(keys), len(phrase_keys) - 1)
    is_phrase = phrase_keys[indices] == keys
    return positions[is_phrase], indices[is_phrase]
