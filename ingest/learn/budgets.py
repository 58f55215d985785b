"""Limits that bound a build's memory use and a model's size, independently of the index size."""

from dataclasses import dataclass

from expander.model.statistics import COMMON_WORD_COUNT


@dataclass(frozen=True, slots=True)
class Budgets:
    # Distinct words counted in memory before the counts spill to disk.
    counted_words: int = 2_000_000
    # The most common words and two-word phrases that the model retains.
    words: int = 300_000
    phrases: int = 20_000
    # At most 65,536, because two node ids are packed into 32 bits.
    nodes: int = 64_000
    cooccurrences_per_node: int = 1_024
    properties_per_node: int = 128
    dimensions: int = 200
    # Co-occurrences and passages come from uniform document samples of about these sizes.
    sampled_tokens: int = 70_000_000
    passages: int = 500_000
    words_per_passage: int = 64
    passages_per_term: int = 8_192
    # Source words of similar terms: from the documents, from the language and from a query log.
    encoded_words: int = 50_000
    general_words: int = COMMON_WORD_COUNT
    logged_words: int = 20_000
    # Tokens of passage text that the encoder reads. Regression extends the vectors to the other passages.
    encoded_tokens: int = 1_200_000
    # Terms of the documents that are candidate neighbors.
    similar_terms: int = 30_000
    neighbors_per_word: int = 10
    # Input to `--parser`. A small spaCy pipeline processes this much in about 30 seconds.
    parsed_characters: int = 2_000_000
    # Text per task. This affects speed only, never the model.
    chunk_characters: int = 4_000_000
