"""Exports rules and learned substitutes in the format of the engine's `synonym_graph` filter."""

from collections.abc import Iterable, Iterator

from expander.analysis.analyzer import Analyzer
from expander.rules.blocks import Blocks
from expander.rules.format import Entry, Synonyms, Term


def iter_curated_pairs(entries: Iterable[Entry]) -> Iterator[tuple[str, str]]:
    """Yield the (source, term) pairs of synonyms without `#@pov` and `#@fields`, which the engine lacks."""
    for entry in entries:
        if isinstance(entry, Synonyms) and not (entry.pov or entry.fields):
            yield from entry.pairs


def build_engine_synonyms(
    curated_pairs: Iterable[tuple[str, str]], blocks: Blocks, learned_pairs: Iterable[tuple[str, str]] = ()
) -> list[Synonyms]:
    """Return one one-way rule per source, without the pairs that `blocks` excludes.

    The engine replaces the left side of `=>`, so the source is repeated on the right. Terms without
    tokens are skipped, because one of them makes the engine reject the whole file.
    """
    terms_by_source: dict[str, dict[str, None]] = {}
    tokenize = Analyzer().tokenize
    pairs = dict.fromkeys(curated_pairs, True)
    pairs |= {pair: False for pair in learned_pairs if pair not in pairs}
    for (source, term), is_curated in pairs.items():
        if (
            source != term
            and tokenize(source)
            and tokenize(term)
            and not blocks.find_pair_block(source, term, is_trusted=is_curated)
        ):
            terms_by_source.setdefault(source, {source: None})[term] = None
    return [Synonyms((source,), tuple(map(Term, texts))) for source, texts in sorted(terms_by_source.items())]
