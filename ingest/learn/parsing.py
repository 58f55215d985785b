"""Extract case-role triples from a bounded sample of the text with a spaCy dependency parser."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from expander.errors import ExpanderError
from expander.model.lexicon import NO_ID, Lexicon
from expander.model.roles import MODIFIER, OBJECT, PART, PREDICATE, PREPOSITIONS, ROLES, SUBJECT
from ingest.learn.chunks import TextBatch
from ingest.learn.roles import count_triples

MAX_TEXT_CHARACTERS = 2_000
# Dependency labels of spaCy's English and German pipelines, and of Universal Dependencies for the others.
_ROLE_BY_LABEL = {
    **dict.fromkeys(("amod", "compound", "nmod", "nk"), MODIFIER),
    **dict.fromkeys(("dobj", "obj", "nsubjpass", "nsubj:pass", "oa"), OBJECT),
    **dict.fromkeys(("nsubj", "sb"), SUBJECT),
}
_SUBJECT_LABELS = ("nsubj", "sb")
_COMPLEMENT_LABELS = ("acomp", "attr", "pd")


class Parser:
    def __init__(self, pipeline: str, max_characters: int) -> None:
        """Load `pipeline` immediately, so that an invalid name fails before the documents are read."""
        try:
            import spacy
        except ImportError as error:
            raise ExpanderError(
                "--parser needs spaCy: install this package with its [parser] extra"
            ) from error
        try:
            self._pipeline = spacy.load(pipeline, exclude=["ner"])
        except (OSError, ImportError, ValueError) as error:
            raise ExpanderError(f"cannot load the spaCy pipeline {pipeline!r}: {error}") from error
        component_metadata = map(self._pipeline.get_pipe_meta, self._pipeline.pipe_names)
        if not any("token.dep" in metadata.assigns for metadata in component_metadata):
            raise ExpanderError(f"the spaCy pipeline {pipeline!r} has no dependency parser")
        self._max_characters = max_characters
        # The texts with the lowest digests form a uniform sample that is independent of the document order.
        self._sample: dict[bytes, str] = {}
        self._digest_limit = b"\xff"

    def sample_batches(self, batches: Iterable[TextBatch]) -> Iterator[TextBatch]:
        """Yield `batches` unchanged, and sample their texts for `extract_triples`."""
        for batch in batches:
            for text in filter(None, batch.texts):
                encoded = text[:MAX_TEXT_CHARACTERS].encode(errors="replace")
                if (digest := hashlib.sha1(encoded).digest()) < self._digest_limit:
                    self._sample[digest] = encoded.decode()
            self._trim_sample()
            yield batch

    def extract_triples(self, lexicon: Lexicon) -> sparse.csr_array:
        """Parse the sample, and return its triple counts in the layout of `count_triples`."""

        def get_node(token: Any) -> int:
            entry = lexicon.lookup_text(token.text)
            return entry.node if entry else NO_ID

        texts = [self._sample[digest] for digest in sorted(self._sample)]
        # Keyed by text, so that a repeated sentence counts once.
        sentences = {
            sentence.text: [
                (get_node(head), get_node(word), role) for head, word, role in _iter_relations(sentence)
            ]
            for document in self._pipeline.pipe(texts, batch_size=32)
            for sentence in document.sents
        }
        triples = np.array([triple for relations in sentences.values() for triple in relations], np.int32)
        heads, words, roles = triples.reshape(-1, 3).T
        return count_triples(heads, words, roles, len(lexicon.node_word))

    def _trim_sample(self) -> None:
        digests = sorted(self._sample)
        cumulative_sizes = np.cumsum([len(self._sample[digest]) for digest in digests])
        for digest in reversed(digests[cumulative_sizes.searchsorted(self._max_characters, "right") :]):
            del self._sample[digest]
            self._digest_limit = digest


def _iter_relations(sentence: Iterable[Any]) -> Iterator[tuple[Any, Any, int]]:
    """Yield (head token, dependent token, role)."""
    for word in sentence:
        head, label = word.head, word.dep_
        if label == "pobj" and head.lower_ in PREPOSITIONS:
            yield head.head, word, ROLES.index(head.lower_)
        elif label in _COMPLEMENT_LABELS or (label == "dobj" and head.lemma_ == "have"):
            role = PART if label == "dobj" else PREDICATE
            yield from ((child, word, role) for child in head.children if child.dep_ in _SUBJECT_LABELS)
        elif label in _ROLE_BY_LABEL:
            yield head, word, _ROLE_BY_LABEL[label]
