"""A pretrained sentence encoder. It runs during a build only."""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import batched, groupby

import numpy as np

from expander.errors import ExpanderError
from expander.model.arrays import Array, normalize_vectors
from ingest.learn.encoder_files import ENGLISH, MULTILINGUAL, EncoderSettings, locate_encoder
from ingest.workers import count_cpu_cores

NO_ENCODER = "none"
# The norm of an int8 vector. No component of a unit vector with hundreds of dimensions nears 127 / this.
BYTE_SCALE = 400
MAX_TOKENS = 128
# Small enough that a batch's activations stay in the CPU cache.
_TOKENS_PER_BATCH = 256
_POOLING_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "mean": lambda states: states.mean(axis=1),
    "max": lambda states: states.max(axis=1),
    "cls": lambda states: states[:, 0],
}


@dataclass(frozen=True)
class Encoder:
    name: str
    # Covers the files and settings. Vectors from an encoder with the same digest can be reused.
    digest: str
    tokenize: Callable[[Sequence[str]], list[list[int]]]
    network: Callable[[Array], Array]
    settings: EncoderSettings

    def encode(
        self, texts: Sequence[str], advance: Callable[[int], None] | None = None, *, documents: bool = False
    ) -> Array:
        """Return an int8 vector of norm BYTE_SCALE for each text. `advance` gets each batch's size.

        Texts get the model's query prompt, or its document prompt if `documents` is true.
        """
        prompt = self.settings.document_prompt if documents else self.settings.query_prompt
        ids = self.tokenize([prompt + text for text in texts])
        order = sorted(range(len(texts)), key=lambda index: len(ids[index]))
        # Texts of equal length need no padding.
        batches = [
            batch
            for length, group in groupby((ids[index] for index in order), len)
            for batch in batched(group, _TOKENS_PER_BATCH // max(length, 1), strict=False)
        ]
        parts = []
        with ThreadPoolExecutor(thread_count := count_cpu_cores()) as pool:
            for vectors in pool.map(self._encode_batch, batches, buffersize=4 * thread_count):
                parts.append(vectors)
                if advance:
                    advance(len(vectors))
        return np.concatenate(parts)[np.argsort(order)]

    def _encode_batch(self, ids: Sequence[list[int]]) -> Array:
        pooled = _POOLING_FUNCTIONS[self.settings.pooling](self.network(np.array(ids, np.int64)))
        vectors: Array = np.rint(normalize_vectors(pooled) * BYTE_SCALE).clip(-127, 127).astype(np.int8)
        return vectors


def get_default_encoder(language: str) -> str:
    return ENGLISH if language == "en" else MULTILINGUAL


def load_encoder(name: str) -> Encoder:
    """Load the encoder in the directory `name`, or the model `name` from the Hugging Face Hub."""
    from tokenizers import Tokenizer, Truncation

    from ingest.learn.bert import Bert
    from ingest.learn.network import load_onnx_network

    files = locate_encoder(name)
    digest = hashlib.sha256(repr((files.checksums, files.settings)).encode()).hexdigest()[:16]
    try:
        tokenizer = Tokenizer.from_file(str(files.tokenizer))
        tokenizer.padding, tokenizer.truncation = None, Truncation(MAX_TOKENS)
        compiled = tokenizer.compile()
        encoder = Encoder(
            name,
            digest,
            lambda texts: [encoding.ids for encoding in compiled.encode_batch(list(texts))],
            Bert(files.weights, files.config) if files.config else load_onnx_network(files.weights),
            files.settings,
        )
        encoder.encode(["word"])
    except Exception as error:  # these libraries' errors share no base class
        raise ExpanderError(f"cannot run the encoder {name}: {error}") from error
    return encoder
