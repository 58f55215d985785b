"""The subset of WordNet that is stored in a model, so that serving needs no dictionary files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from expander.cache import memoize
from expander.model.arrays import Array, SparseRows, find_in_sorted
from expander.model.strings import StringTable

PARTS_OF_SPEECH = ("noun", "verb", "adj", "adv")
NOUN, VERB, ADJECTIVE = 0, 1, 2
# The two types of hypernym pointer.
KIND_OF, INSTANCE_OF = 1, 2
MIN_COMMON_WORD_COUNT = 6
_ANY_PART_OF_SPEECH = -1
# WordNet's rules of detachment, as `suffix>replacement`, from the manual page morphy(7).
_DETACHMENT_RULES = {
    NOUN: "s> ses>s xes>x zes>z ches>ch shes>sh men>man ies>y",
    VERB: "s> ies>y es> ed>e ed> ing>e ing>",
    ADJECTIVE: "er> est> er>e est>e",
}
_SUFFIX_RULES = [
    (*rule.partition(">")[::2], part_of_speech)
    for part_of_speech, rules in _DETACHMENT_RULES.items()
    for rule in rules.split()
]
_SUFFIXES = tuple({suffix for suffix, _, _ in _SUFFIX_RULES})


def _iter_base_forms(word: str) -> Iterator[tuple[str, int]]:
    """Yield (base form, part of speech) for `word` itself and for each rule of detachment that applies."""
    yield word, _ANY_PART_OF_SPEECH
    if word.endswith(_SUFFIXES) and not word.endswith("ss"):
        for suffix, replacement, part_of_speech in _SUFFIX_RULES:
            if word.endswith(suffix) and len(word) - len(suffix) + len(replacement) > 2:
                yield word[: -len(suffix)] + replacement, part_of_speech


@dataclass(eq=False)
class WordNet:
    # Lowercase, with hyphens and underscores replaced by spaces.
    lemmas: StringTable
    # For each lemma: its synsets, with the frequency of the lemma in each sense.
    synsets: SparseRows
    # For each synset: its lemmas, with the same frequencies.
    members: SparseRows
    # For each synset: its direct hypernyms, with the value `KIND_OF` or `INSTANCE_OF`.
    hypernyms: SparseRows
    # For each synset: an index into `PARTS_OF_SPEECH`.
    parts: Array
    # For each lemma: the sum of its sense frequencies.
    lemma_totals: Array
    # The sorted irregular inflections, such as "mice", and the (lemma, part of speech) of each.
    irregular: Array
    irregular_bases: Array
    # Pairs of lemmas that are antonyms.
    antonyms: Array

    def __post_init__(self) -> None:
        self.get_senses = memoize(self._compute_senses)
        self.get_ancestors = memoize(self._find_ancestors)
        self.get_depth = memoize(self._compute_depth)

    def find_lemmas(self, words: Sequence[str]) -> tuple[Array, Array, Array]:
        """Lemmatize `words`. Returns parallel arrays: (index in `words`, lemma, part of speech).

        The part of speech is -1 for a word that is itself the lemma.
        """
        regular_matches = [
            (index, lemma, part_of_speech)
            for index, word in enumerate(words)
            for base_form, part_of_speech in _iter_base_forms(word)
            if (lemma := self.lemmas.find(base_form)) is not None
        ]
        word_indices, lemmas, parts_of_speech = np.array(regular_matches, int).reshape(-1, 3).T
        irregular_indices, rows = find_in_sorted(self.irregular, StringTable.encode(words))
        word_indices = np.concatenate([word_indices, irregular_indices])
        lemmas = np.concatenate([lemmas, self.irregular_bases[rows, 0]])
        parts_of_speech = np.concatenate([parts_of_speech, self.irregular_bases[rows, 1]])
        return word_indices, lemmas, parts_of_speech

    def find_senses(self, words: Sequence[str]) -> tuple[Array, Array, Array]:
        """Return parallel arrays: (index in `words`, synset, probability of that sense for the word)."""
        return self.get_lemma_senses(*self.find_lemmas(words))

    def get_lemma_senses(
        self, word_indices: Array, lemmas: Array, parts_of_speech: Array
    ) -> tuple[Array, Array, Array]:
        """Convert the result of `find_lemmas` to the result of `find_senses`."""
        rows, synsets, counts = self.synsets.gather_rows(lemmas)
        required_parts = parts_of_speech[rows]
        is_match = (required_parts == _ANY_PART_OF_SPEECH) | (required_parts == self.parts[synsets])
        word_indices, counts = word_indices[rows[is_match]], counts[is_match]
        return word_indices, synsets[is_match], counts / np.bincount(word_indices, counts)[word_indices]

    def get_instance_mask(self) -> Array:
        """Return, for each synset, whether it is an instance: a specific person, location or object."""
        synsets, _, pointer_types = self.hypernyms.gather_rows(np.arange(len(self.parts)))
        return np.bincount(synsets[pointer_types == INSTANCE_OF], minlength=len(self.parts)) > 0

    def is_common_word(self, word: str) -> bool:
        """Return whether a base form of `word` has a total frequency of at least `MIN_COMMON_WORD_COUNT`."""
        lemmas = (self.lemmas.find(base_form) for base_form, _ in _iter_base_forms(word))
        return any(
            lemma is not None and self.lemma_totals[lemma] >= MIN_COMMON_WORD_COUNT for lemma in lemmas
        )

    def has_lemma_prefix(self, text: str) -> bool:
        """Return False for a phrase if no lemma starts with its first word and the next two letters.

        This cheap test avoids calling `get_senses` for most word pairs. It is True for any single word.
        """
        return " " not in text or bool(self.lemmas.find_prefix_range(text[: text.find(" ") + 3]))

    def _compute_senses(self, word: str) -> dict[int, float]:
        """Return the probability of each synset of `word`."""
        _, synsets, probabilities = self.find_senses([word])
        senses: dict[int, float] = {}
        for synset, probability in zip(synsets.tolist(), probabilities.tolist(), strict=True):
            senses[synset] = senses.get(synset, 0) + probability
        return senses

    def get_synset_lemmas(self, synset: int) -> list[tuple[str, float]]:
        """Return each lemma of `synset`, with the probability that the lemma has this sense."""
        lemmas, counts = self.members[synset]
        return list(zip(self.lemmas.take(lemmas), (counts / self.lemma_totals[lemmas]).tolist(), strict=True))

    def _find_ancestors(self, synset: int) -> dict[int, int]:
        """Return the shortest distance from `synset` to itself and to each of its transitive hypernyms."""
        distances = {synset: 0}
        queue = [synset]
        for child in queue:
            for parent in self.hypernyms[child][0].tolist():
                if parent not in distances:
                    distances[parent] = distances[child] + 1
                    queue.append(parent)
        return distances

    def _compute_depth(self, synset: int) -> int:
        """Count the synsets on the longest path to a root, so that a synset is deeper than its ancestors."""
        # Skip cycles: WordNet 3.0 has two verbs that are hypernyms of each other.
        parents = [
            parent
            for parent in self.hypernyms[synset][0].tolist()
            if synset not in self.get_ancestors(parent)
        ]
        return 1 + max(map(self.get_depth, parents), default=0)
