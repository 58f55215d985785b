"""Tokenize batches of documents into arrays of token ids."""

import hashlib
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from expander.analysis.tokenizer import TOKEN_PATTERN, normalize
from expander.model.arrays import Array, concatenate_ranges
from ingest.learn.letter_case import count_cased_forms

# Punctuation stays in the token stream as one of these two tokens, because it separates words.
SENTENCE_END, SEPARATOR = ".", ","
_SENTENCE_END_CHARACTERS = ".!?。！？\x00"
_SEPARATOR_CHARACTERS = '&,;:()[]"“”、（）|/'
# These separate only if they stand between spaces, as in "Lens Filter - Clear".
_DASHES = "-–—"
_OPENING_CHARACTERS = "([\"“‘'"
_TOKEN_OR_PUNCTUATION = regex.compile(
    rf"\n|{TOKEN_PATTERN}|(?<![^\n])[{regex.escape(_DASHES)}](?=\n)|"
    rf"[{regex.escape(_SENTENCE_END_CHARACTERS + _SEPARATOR_CHARACTERS)}]",
    regex.V1,
)
_PUNCTUATION_TOKENS = dict.fromkeys(_SENTENCE_END_CHARACTERS, SENTENCE_END) | dict.fromkeys(
    _SEPARATOR_CHARACTERS + _DASHES, SEPARATOR
)
# Characters added to a batch's size for each text, so that empty texts also fill a batch.
_TEXT_OVERHEAD = 8


@dataclass(frozen=True, slots=True)
class TextBatch:
    """The texts of some documents, with `source_count` consecutive texts per document."""

    texts: list[str]
    source_count: int
    is_background: bool


@dataclass(frozen=True, slots=True)
class Chunk:
    """A tokenized `TextBatch`."""

    # The chunk's distinct tokens, and its text as indices into them.
    vocabulary: pa.Array
    tokens: Array
    # One packed bit per token: whether it starts with a capital letter.
    capitals: Array
    # Token counts by document (rows) and source (columns). Each text ends with a SENTENCE_END.
    lengths: Array
    # Sampling uses content hashes, so that the model is independent of the document order.
    document_hashes: Array
    sentence_hashes: Array
    sentence_lengths: Array
    sentence_documents: Array
    is_background: bool


def iter_batches(
    documents: Iterable[Mapping[str, str]],
    sources: Sequence[str],
    batch_characters: int,
    *,
    is_background: bool,
) -> Iterator[TextBatch]:
    texts: list[str] = []
    size = 0
    for document in documents:
        document_texts = [document.get(source, "") for source in sources]
        texts += document_texts
        size += sum(map(len, document_texts)) + _TEXT_OVERHEAD * len(document_texts)
        if size >= batch_characters:
            yield TextBatch(texts, len(sources), is_background)
            texts, size = [], 0
    if texts:
        yield TextBatch(texts, len(sources), is_background)


def tokenize_batch(batch: TextBatch) -> tuple[Chunk, Counter[str]]:
    """Return the chunk, and the counts of its words with inner capitals."""
    # Arrow splits on whitespace and deduplicates the pieces, so the regex runs once per distinct piece.
    encoded_texts = [f"{text} \n".replace("\n", " \x00 ").encode(errors="replace") for text in batch.texts]
    split_texts = pc.utf8_split_whitespace(pa.array(encoded_texts, pa.large_string()))
    pieces = split_texts.flatten().dictionary_encode()
    vocabulary, piece_tokens, piece_lengths = _tokenize_pieces(pieces.dictionary)
    piece_ids = pieces.indices.to_numpy()
    token_counts = piece_lengths[piece_ids]
    tokens = piece_tokens[
        concatenate_ranges((piece_lengths.cumsum() - piece_lengths)[piece_ids], token_counts)
    ]
    is_capitalized = pc.utf8_is_upper(
        pc.utf8_slice_codeunits(pc.utf8_ltrim(pieces.dictionary, _OPENING_CHARACTERS), 0, 1)
    )
    capitals = np.packbits(is_capitalized.to_numpy(zero_copy_only=False)[piece_ids].repeat(token_counts))
    lengths = np.add.reduceat(token_counts, split_texts.offsets.to_numpy()[:-1]).reshape(
        -1, batch.source_count
    )

    words = vocabulary.to_pylist()
    sentence_ends = np.flatnonzero(tokens == words.index(SENTENCE_END)) + 1
    sentence_lengths = np.diff(sentence_ends, prepend=0)
    chunk = Chunk(
        vocabulary,
        tokens,
        capitals,
        lengths,
        _hash_documents(encoded_texts, batch.source_count),
        _hash_sentences(words, tokens, sentence_ends - sentence_lengths),
        sentence_lengths.astype(np.int32),
        lengths.sum(axis=1).cumsum().searchsorted(sentence_ends).astype(np.int32),
        batch.is_background,
    )
    return chunk, count_cased_forms(pieces.dictionary, piece_ids)


def _tokenize_pieces(pieces: pa.Array) -> tuple[pa.Array, Array, Array]:
    """Return (distinct tokens, concatenated token ids of all `pieces`, token count of each piece)."""
    # An ASCII alphanumeric piece is a single token. The others are joined by newlines for one regex call.
    simple_mask = pc.ascii_is_alnum(pieces)
    complex_text = "\n".join([*pieces.filter(pc.invert(simple_mask)).to_pylist(), ""])
    matches = _TOKEN_OR_PUNCTUATION.findall(normalize(complex_text))
    complex_tokens = pa.array(list(map(_PUNCTUATION_TOKENS.get, matches, matches, strict=False)), pa.string())
    encoded = pa.concat_arrays(
        [pc.ascii_lower(pieces.filter(simple_mask)).cast(pa.string()), complex_tokens]
    ).dictionary_encode()
    is_simple, token_ids = simple_mask.to_numpy(zero_copy_only=False), encoded.indices.to_numpy()
    simple_ids, complex_ids = token_ids[: -len(complex_tokens)], token_ids[-len(complex_tokens) :]
    lengths, is_newline = np.ones(len(pieces), np.int64), complex_ids == complex_ids[-1]
    lengths[~is_simple] = np.diff(np.flatnonzero(is_newline), prepend=-1) - 1
    tokens, in_simple_piece = np.zeros(lengths.sum(), token_ids.dtype), is_simple.repeat(lengths)
    tokens[in_simple_piece], tokens[~in_simple_piece] = simple_ids, complex_ids[~is_newline]
    return encoded.dictionary, tokens, lengths


def _hash_documents(texts: list[bytes], source_count: int) -> Array:
    documents = (
        b"\x01".join(texts[start : start + source_count]) for start in range(0, len(texts), source_count)
    )
    return np.frombuffer(b"".join(hashlib.sha1(document).digest()[:8] for document in documents), "<u8")


def _hash_sentences(words: list[str], tokens: Array, sentence_starts: Array) -> Array:
    """Hash each sentence's bag of words. All numbers hash equally, since footers differ in dates and ids."""
    checksums = [zlib.crc32(b"0" if word[0].isdigit() else word.encode()) for word in words]
    # Two multiply-xorshift rounds with SplitMix64's constants spread each checksum over 64 bits.
    word_hashes = np.array(checksums, np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    word_hashes ^= word_hashes >> np.uint64(29)
    word_hashes *= np.uint64(0xBF58476D1CE4E5B9)
    word_hashes ^= word_hashes >> np.uint64(32)
    return np.add.reduceat(word_hashes[tokens], sentence_starts)
