"""Builds small models for tests that need no engine."""

import tempfile
from pathlib import Path

from expander.model.mapping import Field, MappingSnapshot
from expander.model.serialization import load_model
from ingest.learn.pipeline import learn


def strip_plurals(_analyzer, words):
    """Analyze `words` by removing a few stop words and the plural suffix "s"."""
    stop_words = {"a", "an", "and", "of", "the"}
    return [
        ()
        if word in stop_words
        else (word[:-1] if len(word) > 3 and word[-1] == "s" and word[-2] != "s" else word,)
        for word in words
    ]


def learn_model_directory(tmp_path, documents, fields=("title", "text"), **options):
    """Learn a model from strings or documents, and return its directory for `Shelf.publish_model`."""
    return learn(
        [{"text": document} if isinstance(document, str) else document for document in documents],
        snapshot=MappingSnapshot({name: Field("text", (name,), "english", "english") for name in fields}),
        sources=fields,
        analyze=strip_plurals,
        scratch=Path(tempfile.mkdtemp(dir=tmp_path)),
        **options,
    )


def learn_tiny_model(tmp_path, documents, fields=("title", "text"), **options):
    return load_model(learn_model_directory(tmp_path, documents, fields, **options))
