"""Find variants of a word that the analyzer maps to different terms: spellings, compounds and plurals."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import permutations

import numpy as np

from expander.analysis.variants import PLURAL_ENDINGS, compute_spelling_keys, generate_singulars
from expander.model.arrays import Array
from expander.model.lexicon import NO_ID
from expander.model.schema import Model
from expander.model.strings import StringTable
from expander.model.substitutes import Substitute
from expander.model.wordnet import NOUN

# Only this many of the most frequent words are examined, to bound the build time.
MAX_WORDS = 80_000
MIN_SPELLING_SIMILARITY = 0.25
MIN_PLURAL_SIMILARITY = 0.4
# A cosine of this multiple of the minimum overrides WordNet's evidence that two words differ.
WORDNET_OVERRIDE_FACTOR = 2
# With fewer co-occurrences, an embedding is too noisy to reject an unambiguous spelling variant.
MIN_RELIABLE_COOCCURRENCES = 150
# Minimum lengths for an unambiguous variant: of the whole text, and of each of its words.
MIN_UNAMBIGUOUS_LENGTH = 6
MIN_UNAMBIGUOUS_PART_LENGTH = 3


class VariantFinder:
    def __init__(self, model: Model) -> None:
        self._model = model
        lexicon = model.lexicon
        frequencies = model.statistics.frequencies[0]
        word_ids = np.flatnonzero((frequencies > 0) | (lexicon.word_node != NO_ID))
        word_ids = word_ids[np.argsort(-frequencies[word_ids], kind="stable")[:MAX_WORDS]]
        self._word_ids = {
            word: word_id
            for word, word_id in zip(lexicon.words.take(word_ids), word_ids.tolist(), strict=True)
            if word.replace(" ", "").isalpha() and word[-2:-1] != " "
        }
        self._spellings_by_key: dict[str, list[str]] = defaultdict(list)
        for word, key in zip(self._word_ids, compute_spelling_keys(list(self._word_ids)), strict=True):
            if key != word:
                self._spellings_by_key[key].append(word)

    def build_spelling_index(self) -> tuple[StringTable, Array]:
        """Return the sorted spelling keys, and the id of the most frequent word that has each key.

        At query time, this maps a spelling that the documents lack to one that they contain.
        """
        keys = StringTable.encode(self._spellings_by_key)
        word_ids = np.array(
            [self._word_ids[spellings[0]] for spellings in self._spellings_by_key.values()], np.int32
        )
        order = np.argsort(keys, kind="stable")
        return StringTable.from_sorted(keys[order]), word_ids[order]

    def iter_substitutes(self) -> Iterator[Substitute]:
        for key, spellings in self._spellings_by_key.items():
            for pair in permutations([*spellings, key] if key in self._word_ids else spellings, 2):
                # Skip pairs of phrases: the word in which they differ has its own variant.
                if " " not in pair[0] or " " not in pair[1]:
                    yield from self._verify_pair(
                        *pair, MIN_SPELLING_SIMILARITY, is_unambiguous=_is_unambiguous(*pair)
                    )
        for plural, singular in self._iter_plurals():
            if plural in self._word_ids and singular in self._word_ids:
                yield from self._verify_pair(plural, singular, MIN_PLURAL_SIMILARITY, is_unambiguous=False)
                yield from self._verify_pair(singular, plural, MIN_PLURAL_SIMILARITY, is_unambiguous=False)

    def _iter_plurals(self) -> Iterator[tuple[str, str]]:
        """Yield candidate (plural, singular) pairs."""
        word_term = self._model.lexicon.word_term.tolist()
        word_ids = self._word_ids
        for word, word_id in word_ids.items():
            # A stemmer already maps most regular plurals to the singular's term.
            is_stemmed = word[:-1] in word_ids and word_term[word_ids[word[:-1]]] == word_term[word_id]
            if not is_stemmed and " " not in word and word.endswith(PLURAL_ENDINGS):
                yield from ((word, singular) for singular in generate_singulars(word))
        if wordnet := self._model.wordnet:
            nouns = np.flatnonzero(wordnet.irregular_bases[:, 1] == NOUN)
            singulars = wordnet.lemmas.take(wordnet.irregular_bases[nouns, 0])
            yield from zip(map(bytes.decode, wordnet.irregular[nouns].tolist()), singulars, strict=True)

    def _verify_pair(
        self, word: str, variant: str, min_similarity: float, *, is_unambiguous: bool
    ) -> Iterator[Substitute]:
        """Yield the pair as a substitute if its terms differ and the embeddings and WordNet support it."""
        model, lexicon = self._model, self._model.lexicon
        word_ids = [self._word_ids[word], self._word_ids[variant]]
        if lexicon.word_term[word_ids[0]] == lexicon.word_term[word_ids[1]]:
            return
        min_similarity *= model.similarity_scale
        node, variant_node = lexicon.word_node[word_ids].tolist()
        has_nodes = NO_ID not in (node, variant_node)
        similarity = float(model.vectors[node] @ model.vectors[variant_node]) if has_nodes else 0.0
        totals = model.links.totals
        is_noisy = not has_nodes or min(totals[node], totals[variant_node]) < MIN_RELIABLE_COOCCURRENCES
        is_plausible = similarity >= min_similarity or (is_unambiguous and is_noisy)
        if similarity >= WORDNET_OVERRIDE_FACTOR * min_similarity or (
            is_plausible and not model.has_disjoint_senses(word, variant)
        ):
            yield Substitute(word, variant, "variant", max(similarity, 0))


def _is_unambiguous(word: str, variant: str) -> bool:
    """Return False for short or accented spellings, which are often different words."""
    return (
        min(len(word), len(variant)) >= MIN_UNAMBIGUOUS_LENGTH
        and (word + variant).isascii()
        and min(map(len, f"{word} {variant}".split())) >= MIN_UNAMBIGUOUS_PART_LENGTH
    )
