"""`expander rules`: curated synonyms and blocks."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO

import click

from expander.cli.options import index_option, json_option, models_option
from expander.cli.output import print_json, print_message
from expander.errors import ExpanderError
from expander.expand.planner import Planner
from expander.model.schema import Model
from expander.model.store import Shelf
from expander.readers.encoding import decode_text
from expander.rules.blocks import Blocks
from expander.rules.editing import RuleChange, RuleEditor, create_block
from expander.rules.export import build_engine_synonyms, iter_curated_pairs
from expander.rules.format import Block, Entry, QueryRule, clean_term, format_rules, parse_rules
from expander.rules.importing import MAX_FILE_BYTES, import_rules
from expander.rules.validation import check_ban_field, find_ineffective_rules

MAX_LINES_PER_GROUP = 5


def _add_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    return index_option(models_option(json_option(command)))


def _add_block_options(command: Callable[..., None]) -> Callable[..., None]:
    for decorator in (
        click.option("--field", help="Ban on adding values of this keyword field as learned terms."),
        click.option("--term", help="Ban on adding this term to any query."),
        click.argument("other", required=False),
        click.argument("word", required=False),
    ):
        command = decorator(command)
    return command


@click.group()
def rules() -> None:
    """Manage synonyms, query rules and blocks. They outlast rebuilds, and running proxies reload them."""


@rules.command("import")
@click.argument("file", type=click.File("rb"))
@click.option(
    "--replace", is_flag=True, help="Remove the existing synonyms, and query rules of the kinds in FILE."
)
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["querqy-replace"]),
    help="Read 'a => b' as a replacement, not as a synonym. Other formats are detected.",
)
@_add_shared_options
def import_file(
    file: BinaryIO, replace: bool, file_format: str | None, index: str, models: Path, as_json: bool
) -> None:
    """Add the rules in FILE (- for standard input).

    Supported formats: Solr synonyms, Elasticsearch synonym sets, Querqy, Algolia and WordNet prolog.
    """
    file_name = click.format_filename(getattr(file, "name", "standard input"))
    if len(content := file.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
        raise ExpanderError(f"{file_name} is over {MAX_FILE_BYTES // 10**6} MB; nothing was changed")
    entries, skipped_rules = import_rules(decode_text(content, file_name), file_name, file_format)
    _print_grouped_notes(("Left out", reason, text) for reason, text in skipped_rules)
    if not entries:
        raise ExpanderError(f"{file_name} contains no rules; nothing was changed")
    model_store = Shelf(models, index)
    change = RuleEditor(model_store).add(entries, replace=replace)
    model, blocks = _load_model_and_blocks(model_store)
    ineffective = [(entry.line, reason) for entry, reason in find_ineffective_rules(entries, blocks, model)]
    _print_change(
        change,
        model_store,
        as_json,
        left_out=[rule._asdict() for rule in skipped_rules],
        idle=[{"line": line, "reason": reason} for line, reason in ineffective],
    )
    _print_grouped_notes(("Warning", f"the rule {reason}", line) for line, reason in ineffective)


@rules.command()
@_add_block_options
@_add_shared_options
def block(index: str, models: Path, as_json: bool, **block_arguments: str | None) -> None:
    """Never expand WORD and OTHER to each other. Without OTHER, never expand WORD."""
    model_store, entry = Shelf(models, index), _parse_block_arguments(**block_arguments)
    if entry.kind == "ban-values" and (
        reason := check_ban_field(entry, model_store.load_model(verify=False))
    ):
        raise ExpanderError(f"this block {reason}")
    _print_change(RuleEditor(model_store).add([entry]), model_store, as_json)


@rules.command()
@_add_block_options
@_add_shared_options
def unblock(index: str, models: Path, as_json: bool, **block_arguments: str | None) -> None:
    """Remove a block."""
    model_store = Shelf(models, index)
    change = RuleEditor(model_store).remove([_parse_block_arguments(**block_arguments)])
    _print_change(change, model_store, as_json)


@rules.command()
@click.argument("rule")
@_add_shared_options
def remove(rule: str, index: str, models: Path, as_json: bool) -> None:
    """Remove RULE, specified as `rules list` prints it."""
    model_store = Shelf(models, index)
    _print_change(RuleEditor(model_store).remove(list(parse_rules(rule, "RULE"))), model_store, as_json)


@rules.command()
@_add_shared_options
def undo(index: str, models: Path, as_json: bool) -> None:
    """Revert the last change to the rules."""
    model_store = Shelf(models, index)
    _print_change(RuleEditor(model_store).undo(), model_store, as_json)


@rules.command("list")
@click.argument("text", default="")
@_add_shared_options
def list_rules(text: str, index: str, models: Path, as_json: bool) -> None:
    """Print all rules and blocks, or only those that contain TEXT."""
    entries = RuleEditor(Shelf(models, index)).read_entries()
    matches = [entry._replace(comments=()) for entry in entries if text.lower() in entry.line.lower()]
    _print_entries(matches, as_json)


@rules.command()
@click.option("--learned", is_flag=True, help="Export the model's substitutes instead, for `synonym_graph`.")
@click.option("--for-engine", is_flag=True, help="Export for `synonym_graph`: no weights, blocks applied.")
@_add_shared_options
def export(learned: bool, for_engine: bool, index: str, models: Path, as_json: bool) -> None:
    """Print the rules as a Solr synonym file that `rules import` can read."""
    model_store = Shelf(models, index)
    entries = RuleEditor(model_store).read_entries()
    if learned or for_engine:
        if learned:
            model_store.get_current_version()  # raises if the index has no model
        model, blocks = _load_model_and_blocks(model_store)
        curated_pairs = iter_curated_pairs(entries) if for_engine else ()
        substitutes = model.substitutes if model and learned else ()
        learned_pairs = ((word, substitute) for word, substitute, *_ in substitutes)
        entries = [*build_engine_synonyms(curated_pairs, blocks, learned_pairs)]
    _print_entries(entries, as_json)


def _parse_block_arguments(word: str | None, other: str | None, term: str | None, field: str | None) -> Block:
    match word, term, field:
        case str(), None, None:
            return create_block(word, other)
        case None, str(), None:
            return Block((clean_term(term),), kind="ban")
        case None, None, str():
            return Block((clean_term(field),), kind="ban-values")
    raise click.UsageError("give one of WORD [OTHER], --term and --field")


def _load_model_and_blocks(model_store: Shelf) -> tuple[Model | None, Blocks]:
    if not model_store.read_state().versions:
        return None, Blocks(RuleEditor(model_store).read_entries(), {})
    planner = Planner.open(model_store, model_store.load_model(verify=False))
    return planner.model, planner.blocks


def _print_entries(entries: list[Entry], as_json: bool) -> None:
    if as_json:
        print_json([_serialize_entry(entry) for entry in entries])
    elif entries:
        click.echo(format_rules(entries).encode(), nl=False)  # as bytes, so it is UTF-8 in any locale
    else:
        print_message("No rules to print.")


def _serialize_entry(entry: Entry) -> dict[str, object]:
    if isinstance(entry, Block):
        return {"line": entry.line, entry.kind: entry.words}
    return {
        "line": entry.line,
        **({"kind": entry.kind} if isinstance(entry, QueryRule) else {}),
        "sources": entry.sources,
        "terms": [{"term": text, "weight": weight} for text, weight in entry.terms],
        "pov": entry.pov,
        "fields": entry.fields,
    }


def _print_change(change: RuleChange, model_store: Shelf, as_json: bool, **extra_fields: object) -> None:
    """Print a summary of `change`. JSON output also includes the non-empty `extra_fields`."""
    groups = {"added": change.added, "updated": change.updated, "removed": change.removed}
    counts = {label: len(entries) for label, entries in groups.items()} | {"kept": change.unchanged_count}
    if as_json:
        print_json(counts | {key: value for key, value in extra_fields.items() if value})
    else:
        for label, entries in groups.items():
            for entry in entries[:MAX_LINES_PER_GROUP]:
                click.echo(f"{label}: {entry.line}")
        click.echo(", ".join(f"{count:,} {label}" for label, count in counts.items()))
    if change.removed or change.updated:
        print_message("`expander rules undo` takes this back.")
    if not model_store.read_state().versions:
        print_message(
            f"{model_store.index!r} has no model yet: its rules apply once `expander build` has made one."
        )


def _print_grouped_notes(notes: Iterable[tuple[str, str, str]]) -> None:
    """Print the first (label, reason, rule text) notes for each reason, ignoring quoted terms in reasons."""
    lines_by_reason: dict[str, list[str]] = {}
    for label, reason, rule_text in notes:
        generic_reason = re.sub(r"""['"].*['"]""", "", reason)
        lines_by_reason.setdefault(generic_reason, []).append(f"{label}: {reason}: {rule_text!r}")
    for lines in lines_by_reason.values():
        for line in lines[:MAX_LINES_PER_GROUP]:
            print_message(line)
        if (omitted_count := len(lines) - MAX_LINES_PER_GROUP) > 0:
            print_message(f"  and {omitted_count:,} more like these, which --json lists")
