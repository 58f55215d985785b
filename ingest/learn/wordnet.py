"""Read WordNet's database files, in the format of wndb(5), into the arrays that a model stores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np
from scipy import sparse

from expander.analysis.tokenizer import is_plain_word
from expander.errors import ExpanderError
from expander.model.arrays import find_in_sorted
from expander.model.strings import MAX_WORD_BYTES, StringTable
from expander.model.wordnet import INSTANCE_OF, KIND_OF, PARTS_OF_SPEECH, WordNet
from ingest.learn.counting import to_rows

# Synset type codes, in data files and in sense keys, as indices into PARTS_OF_SPEECH.
_PART_OF_SPEECH_BY_LETTER = {"n": 0, "v": 1, "a": 2, "s": 2, "r": 3}
_PART_OF_SPEECH_BY_DIGIT = {"1": 0, "2": 1, "3": 2, "4": 3, "5": 2}
_SEPARATORS_TO_SPACES = str.maketrans("_-", "  ")
# The text is English if WordNet contains over this share of the probe words. French reaches about 0.4.
MIN_ENGLISH_SHARE = 0.55
_PROBE_COUNT = 500
_MIN_PROBE_LENGTH = 4


@dataclass(slots=True)
class _Database:
    """The parsed files. Synsets are identified by `_make_synset_id`."""

    synsets: list[int] = field(default_factory=list)
    # (synset, hypernym synset, KIND_OF or INSTANCE_OF).
    hypernyms: list[tuple[int, int, int]] = field(default_factory=list)
    # (synset, word index, antonym's synset, antonym's word index).
    antonyms: list[tuple[int, int, int, int]] = field(default_factory=list)
    # The words of each synset that has an antonym pointer.
    synset_words: dict[int, list[str]] = field(default_factory=dict)
    sense_lemmas: list[str] = field(default_factory=list)
    sense_synsets: list[int] = field(default_factory=list)
    sense_counts: list[float] = field(default_factory=list)
    # Maps an irregular form to (base form, part of speech).
    irregular: dict[str, tuple[str, int]] = field(default_factory=dict)


@lru_cache(maxsize=1)
def read_wordnet(directory: Path) -> WordNet:
    database = _Database()
    try:
        tag_counts = {}
        for sense_key, rank, count in map(str.split, _read_lines(directory / "cntlist.rev")):
            lemma, code = sense_key.split("%")
            tag_counts[lemma, _PART_OF_SPEECH_BY_DIGIT[code[0]], int(rank)] = int(count)
        for part_of_speech, name in enumerate(PARTS_OF_SPEECH):
            _read_synsets(directory / f"data.{name}", part_of_speech, database)
            _read_senses(directory / f"index.{name}", part_of_speech, tag_counts, database)
            for form, base, *_ in map(str.split, _read_lines(directory / f"{name}.exc")):
                entry = base.translate(_SEPARATORS_TO_SPACES), part_of_speech
                database.irregular.setdefault(form.translate(_SEPARATORS_TO_SPACES), entry)
        if not database.sense_lemmas:
            raise ValueError("index.noun lists no words")
        return _build_wordnet(database)
    except (ValueError, LookupError) as error:
        raise ExpanderError(f"{directory} does not hold WordNet's database files: {error}") from error


def load_wordnet_if_english(directory: Path | None, common_words: Sequence[str]) -> WordNet | None:
    """Return the WordNet in `directory`, or None if `directory` is None or `common_words` are not English."""
    if directory is None:
        return None
    wordnet = read_wordnet(directory)
    probes = [
        word
        for word in common_words[: 2 * _PROBE_COUNT]
        if len(word) >= _MIN_PROBE_LENGTH and is_plain_word(word)
    ][:_PROBE_COUNT]
    matches = np.unique(wordnet.find_lemmas(probes)[0])
    return wordnet if len(matches) > MIN_ENGLISH_SHARE * len(probes) else None


def _make_synset_id(offset: str, part_of_speech: int) -> int:
    return int(offset) * len(PARTS_OF_SPEECH) + part_of_speech


def _read_lines(path: Path) -> Iterator[str]:
    """Yield the lines of `path`, if it exists, except the license header, whose lines start with a space."""
    if path.exists():
        yield from (line for line in path.read_text("utf-8").splitlines() if line and line[0] != " ")


def _read_synsets(path: Path, part_of_speech: int, database: _Database) -> None:
    for line in _read_lines(path):
        synset = _make_synset_id(line[: line.index(" ")], part_of_speech)
        database.synsets.append(synset)
        record = line.partition("|")[0]
        for pointer in record.split(" @")[1:]:
            relation = INSTANCE_OF if pointer[0] == "i" else KIND_OF
            database.hypernyms.append(
                (synset, _make_synset_id(pointer.split(" ", 2)[1], part_of_speech), relation)
            )
        if " ! " in record:
            fields = record.split()
            database.synset_words[synset] = fields[4 : 4 + 2 * int(fields[3], 16) : 2]
            for pointer in record.split(" ! ")[1:]:
                offset, letter, word_numbers = pointer.split()[:3]
                target = _make_synset_id(offset, _PART_OF_SPEECH_BY_LETTER[letter])
                source_index, target_index = int(word_numbers[:2], 16) - 1, int(word_numbers[2:], 16) - 1
                database.antonyms.append((synset, source_index, target, target_index))


def _read_senses(
    path: Path, part_of_speech: int, tag_counts: dict[tuple[str, int, int], int], database: _Database
) -> None:
    for fields in map(str.split, _read_lines(path)):
        lemma = fields[0].translate(_SEPARATORS_TO_SPACES)
        if len(lemma) <= MAX_WORD_BYTES:
            for rank, offset in enumerate(fields[-int(fields[2]) :], 1):
                database.sense_lemmas.append(lemma)
                database.sense_synsets.append(_make_synset_id(offset, part_of_speech))
                # Most lemmas have no tag counts. Senses are listed by frequency, so 1 / rank is a prior.
                database.sense_counts.append(tag_counts.get((fields[0], part_of_speech, rank), 0) + 1 / rank)


def _build_wordnet(database: _Database) -> WordNet:
    synsets = np.sort(database.synsets)
    lemma_ids = {lemma: index for index, lemma in enumerate(sorted(set(database.sense_lemmas)))}
    coordinates = (
        [lemma_ids[lemma] for lemma in database.sense_lemmas],
        synsets.searchsorted(database.sense_synsets),
    )
    senses = sparse.csr_array((database.sense_counts, coordinates), shape=(len(lemma_ids), len(synsets)))
    children, parents, relations = np.array(database.hypernyms, int).reshape(-1, 3).T
    valid, parents = find_in_sorted(synsets, parents)
    hypernyms = sparse.csr_array(
        (relations[valid], (synsets.searchsorted(children[valid]), parents)), shape=(len(synsets),) * 2
    )
    irregular = sorted(form for form, (base, _) in database.irregular.items() if base in lemma_ids)
    bases = [
        (lemma_ids[base], part_of_speech)
        for base, part_of_speech in map(database.irregular.__getitem__, irregular)
    ]
    return WordNet(
        StringTable.from_sorted(StringTable.encode(lemma_ids)),
        to_rows(senses, np.float32),
        to_rows(senses.T.tocsr(), np.float32),
        to_rows(hypernyms, np.uint8),
        (synsets % len(PARTS_OF_SPEECH)).astype(np.int8),
        senses.sum(axis=1).astype(np.float32),
        StringTable.encode(irregular),
        np.array(bases, np.int32).reshape(-1, 2),
        np.array(sorted(_resolve_antonyms(database, lemma_ids)), np.int32).reshape(-1, 2),
    )


def _resolve_antonyms(database: _Database, lemma_ids: dict[str, int]) -> set[tuple[int, int]]:
    """Return the antonym pointers as pairs of lemma ids."""

    def get_lemma(synset: int, index: int) -> str:
        # An adjective may have a syntactic marker: "alive(p)".
        return database.synset_words[synset][index].partition("(")[0].lower().translate(_SEPARATORS_TO_SPACES)

    pairs = [
        (get_lemma(source, source_index), get_lemma(target, target_index))
        for source, source_index, target, target_index in database.antonyms
        if target in database.synset_words
    ]
    return {
        (lemma_ids[lemma], lemma_ids[antonym])
        for lemma, antonym in pairs
        if lemma in lemma_ids and antonym in lemma_ids
    }
