"""The indexing and learning steps of one build."""

import gc
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from expander.engine.bulk import DocumentUpdate
from expander.engine.client import Engine, EngineError
from expander.engine.indices import (
    Index,
    create_mapping_snapshot,
    fetch_indices,
    fetch_write_count,
)
from expander.errors import ExpanderError, ModelError
from expander.model.schema import Metadata
from expander.model.store import Shelf
from expander.readers.documents import create_readers, open_sources
from expander.readers.source import Dialect, Reader
from expander.readers.text import iter_leaves, strip_markup
from ingest.index.checksums import FILLED_CHECKSUM, record_checksum
from ingest.index.corpus import Corpus, select_fields
from ingest.index.definition import (
    DEFAULT_LANGUAGE,
    build_default_definition,
    build_inherited_definition,
    create_index,
    map_new_fields,
)
from ingest.index.generations import get_filling_alias
from ingest.index.indexing import IndexingResult, describe_fields, get_field_types, index_documents
from ingest.index.input_summary import InputSummary, iter_writes, summarize_input
from ingest.index.replacement import Replacement
from ingest.index.upsert import check_can_upsert, check_missing_ids, resolve_writes
from ingest.learn.budgets import Budgets
from ingest.learn.encoder import NO_ENCODER, Encoder, get_default_encoder, load_encoder
from ingest.learn.encoder_files import EncoderUnavailableError
from ingest.learn.parsing import Parser
from ingest.learn.pipeline import learn
from ingest.learn.similar_terms import EncoderCache, get_encoder_cache
from ingest.progress import Progress
from ingest.settings import Settings, describe_settings, load_settings
from ingest.workers import Workers, count_cpu_cores, start_local_workers

# For a smaller corpus, starting worker processes takes longer than counting in one process.
_MIN_PARALLEL_CORPUS_BYTES = 8_000_000

type InputPaths = Sequence[Path | str]


class BuildJob:
    """One build. `settings` is `requested_settings` merged with the settings in `model_store`."""

    def __init__(
        self,
        engine: Engine,
        model_store: Shelf,
        scratch_directory: Path,
        requested_settings: Settings,
        dialect: Dialect,
        progress: Progress,
    ) -> None:
        self._engine, self._model_store, self._name = engine, model_store, model_store.index
        self._scratch_directory, self._dialect, self._progress = scratch_directory, dialect, progress
        stored_settings = load_settings(model_store)
        requested_names = requested_settings.to_dict().keys()
        reused_settings = {
            name: value for name, value in stored_settings.to_dict().items() if name not in requested_names
        }
        if reused_settings:
            progress.report(f"Reusing the stored settings: {describe_settings(reused_settings)}")
        self.settings = requested_settings.merge_with_stored(stored_settings)
        self._id_field = self.settings.id_field or "id"
        self._uses_stored_fields = "fields" in reused_settings
        self._wordnet_directory = self.settings.resolve_wordnet_directory()
        # Load an explicit encoder now, so that an invalid name fails before any file is indexed.
        has_explicit_encoder = self.settings.encoder not in (None, "", NO_ENCODER)
        self._explicit_encoder = load_encoder(str(self.settings.encoder)) if has_explicit_encoder else None
        background_paths = [self.settings.background] if self.settings.background else []
        background_sources = open_sources(background_paths, scratch_directory, Dialect())
        self._background_readers = create_readers(background_sources, progress.report)

    def add_files(self, files: InputPaths, live_indices: list[Index], rejects_path: Path) -> IndexingResult:
        """Upsert the documents in `files`. The index is created if `live_indices` is empty."""
        engine, name = self._engine, self._name
        if live_indices:
            check_can_upsert(name, live_indices, self.settings)
        readers, summary = self._scan_input(files, get_field_types(live_indices))
        check_missing_ids(engine, self._model_store, live_indices, summary)
        read_writes = partial(iter_writes, readers, self.settings.id_field or None)
        if not live_indices:
            language = self.settings.language or DEFAULT_LANGUAGE
            definition = build_default_definition(language, summary, self._id_field)
            create_index(engine, name, definition, {"name": name, "language": language})
            return self._index_writes(name, read_writes(), summary, rejects_path)
        writes = resolve_writes(engine, name, live_indices[0], read_writes, summary)
        return self._index_writes(name, writes, summary, rejects_path)

    def fill_replacement(
        self,
        files: InputPaths,
        live_indices: list[Index],
        replacement: Replacement,
        rejects_path: Path,
        *,
        new_mapping: bool,
    ) -> IndexingResult:
        """Create the new index and index `files`. It inherits the live mapping unless `new_mapping`."""
        language = self.settings.language or (
            live_indices[-1].build_metadata["language"] if live_indices else DEFAULT_LANGUAGE
        )
        if live_indices and not new_mapping:
            readers, summary = self._scan_input(files, get_field_types(live_indices))
            definition = build_inherited_definition(live_indices[-1], language, summary)
        else:
            readers, summary = self._scan_input(files, {})
            definition = build_default_definition(language, summary, self._id_field)
        replacement.create_index(definition, language)
        writes = iter_writes(readers, self.settings.id_field or None)
        result = self._index_writes(get_filling_alias(replacement.index), writes, summary, rejects_path)
        record_checksum(self._engine, replacement.index, FILLED_CHECKSUM)
        return result

    def learn_model(self, target: str, worker_count: int | None, cluster: Workers | None) -> Path:
        """Learn a model and return its directory. `target` is the `--index` name or its replacement index."""
        indices = fetch_indices(self._engine, target)
        if not indices:
            raise ExpanderError(f"the engine has no index or alias {target!r}: pass input files to create it")
        fields = self._select_fields(indices, self._progress)
        if not self._uses_stored_fields:
            # Store field names instead of patterns, so that a field added later is not learned implicitly.
            self.settings = replace(self.settings, fields=fields)
        corpus = self._open_corpus(target, indices, fields)
        if not corpus.document_count:
            qualifier = " that match --filter" if self.settings.filter else ""
            raise ExpanderError(f"{self._name!r} has no documents{qualifier}")
        is_managed_index = len(indices) == 1 and indices[0].build_metadata.get("name") == self._name
        metadata = Metadata(
            built_at=time.time(),
            settings=self.settings.to_dict(),
            index_documents=corpus.document_count,
            index_writes=fetch_write_count(self._engine, target),
            concrete_index=indices[0].name if is_managed_index else None,
        )
        previous_vocabulary = self._load_previous_vocabulary()
        gc.collect()  # Unmaps the other arrays of the previous model.
        is_small = corpus.estimated_bytes < _MIN_PARALLEL_CORPUS_BYTES and not self._background_readers
        with ExitStack() as stack:
            executor, worker_count = cluster or stack.enter_context(
                start_local_workers(worker_count or (1 if is_small else count_cpu_cores()))
            )
            return learn(
                stack.enter_context(closing(corpus.iter_documents(self._progress))),
                snapshot=corpus.snapshot,
                sources=corpus.source_paths,
                analyze=corpus.analyze_words,
                scratch=self._scratch_directory,
                executor=executor,
                workers=worker_count,
                metadata=metadata,
                background=self._iter_background_texts() if self._background_readers else (),
                wordnet=self._wordnet_directory,
                parser=self.settings.parser or None,
                choose_encoder=partial(self._select_encoder, previous_vocabulary),
                index_settings=corpus.index_settings,
                previous=previous_vocabulary,
                logged_queries=self._model_store.read_repeated_queries(),
                keyword_values=corpus.fetch_keyword_values(),
                budgets=Budgets(encoded_tokens=self.settings.encoder_budget or Budgets().encoded_tokens),
                progress=self._progress,
            )

    def _load_previous_vocabulary(self) -> EncoderCache | None:
        try:
            return get_encoder_cache(self._model_store.map_model())
        except ModelError:  # A missing or damaged model must not prevent the build that replaces it.
            return None

    def _select_encoder(self, previous_vocabulary: EncoderCache | None, language: str) -> Encoder | None:
        if self.settings.encoder == NO_ENCODER or self._explicit_encoder:
            return self._explicit_encoder
        try:
            return load_encoder(get_default_encoder(language))
        except EncoderUnavailableError as error:
            if previous_vocabulary:
                raise ExpanderError(
                    f"{error}. The serving model has similar terms, so it stays in service: "
                    f"pass --encoder {NO_ENCODER} to build without them"
                ) from error
            self._progress.report(
                f"Warning: {error}. This model has no similar terms: build again when online."
            )
            return None

    def _select_fields(self, indices: list[Index], progress: Progress) -> list[str]:
        return select_fields(
            self._name, indices, self.settings.fields, progress, from_stored_settings=self._uses_stored_fields
        )

    def _open_corpus(self, target: str, indices: list[Index], fields: list[str]) -> Corpus:
        query = self.settings.filter
        if target != self._name:  # Apply the alias's filter, which moves to the new index with the alias.
            live_indices = fetch_indices(self._engine, self._name)
            alias = live_indices[0].aliases.get(self._name, {}) if live_indices else {}
            indices = [replace(indices[0], aliases={self._name: alias})]
            query = {"bool": {"filter": [clause for clause in (query, alias.get("filter")) if clause]}}
        try:
            snapshot = create_mapping_snapshot(self._name, indices)
            return Corpus(self._engine, target, snapshot, indices, fields, query)
        except EngineError as error:
            if self.settings.filter and error.status == 400:
                raise ExpanderError(f"cannot search with --filter: {error}") from error
            raise

    def _scan_input(
        self, files: InputPaths, field_types: Mapping[str, str]
    ) -> tuple[list[Reader], InputSummary]:
        """Validate `files` without writing to the engine, and return their readers and summary."""
        if self.settings.parser:
            Parser(self.settings.parser, 0)  # Fail on an invalid name before any file is indexed.
        id_field = self.settings.id_field or None
        sources = [
            replace(source, field_types=field_types, id_field=id_field)
            for source in open_sources(files, self._scratch_directory, self._dialect)
        ]
        readers = create_readers(sources, self._progress.report)
        summary = summarize_input(readers, id_field, self._progress)
        if not summary.document_count:
            raise ExpanderError(f"no documents in {', '.join(source.name for source in sources)}")
        summary.check_numbers(field_types)
        if 0 < summary.missing_id_count < summary.document_count:
            self._progress.report(
                f"Warning: {summary.missing_id_count:,} of {summary.document_count:,} documents have no id. "
                f"The first is at {summary.first_missing_id_location}."
            )
        return readers, summary

    def _index_writes(
        self, name: str, writes: Iterable[DocumentUpdate], summary: InputSummary, rejects_path: Path
    ) -> IndexingResult:
        index = self._fetch_index(name)
        map_new_fields(self._engine, index, summary, self._id_field)
        if index.build_metadata:
            index = self._fetch_index(name)
            # The mapping is now complete, so --fields and --filter can be validated before the first write.
            self._open_corpus(name, [index], self._select_fields([index], Progress()))
            self._progress.report(describe_fields(index))
        return index_documents(
            self._engine,
            name,
            writes,
            is_alias=name != index.name,
            document_count=summary.document_count,
            rejects_path=rejects_path,
            progress=self._progress,
        )

    def _fetch_index(self, name: str) -> Index:
        if indices := fetch_indices(self._engine, name):
            return indices[0]
        raise ExpanderError(f"{name!r} was deleted during the build")

    def _iter_background_texts(self) -> Iterator[str]:
        for reader in self._background_readers:
            for record in reader():
                values = (value for path, value in iter_leaves(record.fields) if path not in {"_id", "id"})
                yield "\n".join(strip_markup(value) for value in values if isinstance(value, str))
