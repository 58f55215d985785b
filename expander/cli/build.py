"""`expander build`."""

import codecs
import json
from pathlib import Path
from typing import Any

import click

from expander import codec
from expander.cli.options import OUTPUT_FILE, index_option, json_option, models_option, url_option
from expander.cli.output import print_json, print_message
from expander.errors import ExpanderError

FORMATS = ("json", "jsonl", "csv", "xlsx", "parquet", "text", "markdown", "html")


def _parse_field_names(_: click.Context, __: click.Parameter, value: str | None) -> list[str] | None:
    if value is None:
        return None
    if names := [name.strip() for name in value.split(",") if name.strip()]:
        return names
    raise click.BadParameter("expected at least one field name, or '*' for all text fields")


def _parse_filter(_: click.Context, __: click.Parameter, value: str | None) -> dict[str, Any] | None:
    if value is None:
        return None
    try:
        query = codec.parse_text(value)
    except json.JSONDecodeError as error:
        raise click.BadParameter(f"not valid JSON: {error}") from error
    if isinstance(query, dict) and query.keys() == {"query"}:
        query = query["query"]
    if not isinstance(query, dict):
        raise click.BadParameter('expected one query object, such as {"term": {"status": "published"}}')
    return query


def _resolve_stored_path(_: click.Context, __: click.Parameter, value: str | None) -> str | None:
    """Make a path absolute, because a rebuild may run in another working directory."""
    if value == "-":
        raise click.BadParameter("expected a file or directory: a rebuild cannot read standard input again")
    return value and str(Path(value).absolute())


def _resolve_encoder(_: click.Context, __: click.Parameter, value: str | None) -> str | None:
    return str(Path(value).absolute()) if value and value != "none" and Path(value).is_dir() else value


def _normalize_encoding(_: click.Context, __: click.Parameter, value: str | None) -> str | None:
    if value is None:
        return None
    try:
        "".encode(value)
    except LookupError as error:
        raise click.BadParameter(str(error)) from error
    return codecs.lookup(value).name


@click.command()
@click.argument("files", nargs=-1, metavar="[FILE]...")
@index_option
@click.option("--replace", is_flag=True, help="Build a new index, then point the alias NAME at it.")
@click.option("--stage", is_flag=True, help="Change nothing that is live until `expander promote`.")
@click.option(
    "--force",
    is_flag=True,
    help="Switch despite rejected documents, a drop of over 20% in the document count, or concurrent writes.",
)
@click.option(
    "--new-mapping", is_flag=True, help="With --replace: infer types from the files, not the live index."
)
@click.option(
    "--fields",
    callback=_parse_field_names,
    metavar="A,B",
    help="Fields to learn from. [default: text fields]",
)
@click.option(
    "--filter",
    callback=_parse_filter,
    metavar="JSON",
    help="Learn only from documents that match this query.",
)
@click.option("--id-field", metavar="NAME", help="Field with the document id. [default: _id, then id]")
@click.option("--language", metavar="ANALYZER", help="Engine analyzer for a new index. [default: english]")
@click.option("--parser", metavar="PIPELINE", help="spaCy pipeline for extracting case roles.")
@click.option(
    "--wordnet",
    callback=_resolve_stored_path,
    metavar="PATH",
    help="WordNet's dict directory. [default: the system installation]",
)
@click.option(
    "--background", callback=_resolve_stored_path, metavar="FILE", help="Extra text for co-occurrence counts."
)
@click.option(
    "--encoder",
    callback=_resolve_encoder,
    metavar="NAME|PATH|none",
    help="Sentence encoder for words and passages. [default: selected by the documents' language]",
)
@click.option(
    "--encoder-budget",
    type=click.IntRange(min=1_000),
    metavar="TOKENS",
    help="Tokens of passage text to encode. Other passages get estimated vectors. [default: 1,200,000]",
)
@click.option("--workers", type=click.IntRange(1, 1024), help="Number of processes. [default: all cores]")
@click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Run the counting and encoding on the Dask cluster at this address.",
)
@click.option(
    "--format", type=click.Choice(FORMATS), help="File format. [default: detected from name and first bytes]"
)
@click.option("--encoding", callback=_normalize_encoding, help="File encoding. [default: detected]")
@click.option("--decimal", type=click.Choice([".", ","]), help="Decimal separator in tables, if ambiguous.")
@click.option(
    "--date-format", metavar="FORMAT", help="Date format in tables, if ambiguous, such as %d/%m/%Y."
)
@click.option("--sheet", metavar="NAME", help="Sheet to read from a workbook with several sheets.")
@click.option(
    "--rejects", type=OUTPUT_FILE, help="New file for rejected documents. [default: in your state directory]"
)
@url_option
@models_option
@json_option
def build(files: tuple[str, ...], index: str, url: str, models: Path, as_json: bool, **options: Any) -> None:
    """Index files and learn a model from the whole index.

    Documents are added or updated by id, and none are deleted. Without files, nothing is written to the
    index. FILE may be a directory, or - for standard input.

    A rebuild reuses --fields, --filter, --id-field, --language, --parser, --wordnet, --background, --encoder
    and --encoder-budget.
    """
    from expander.cli.progress import ProgressBars, interrupt_on_sigterm
    from expander.engine.client import Engine
    from expander.model.store import Shelf
    from expander.readers.source import Dialect
    from ingest.build import build as run_build

    if (rejects_path := options["rejects"]) and (rejects_path.exists() or not rejects_path.parent.is_dir()):
        raise ExpanderError(f"--rejects {rejects_path}: expected a new file in an existing directory")
    dialect = Dialect(**{name: options.pop(name) for name in Dialect.__dataclass_fields__})
    with interrupt_on_sigterm(), Engine(url) as engine:
        result = run_build(
            engine, Shelf(models, index), files, dialect=dialect, progress=ProgressBars(), **options
        )
    if as_json:
        document_counts = {"indexed": result.indexed.written_count, "rejected": result.indexed.rejected}
        model_info = {"index": index, "model": f"{index}@{result.version}", "staged": options["stage"]}
        print_json({**model_info, **document_counts, **result.facts})
    if result.indexed.rejected:
        if not (options["replace"] and options["force"]):
            raise ExpanderError(result.indexed.error_message)
        print_message(f"Warning: {result.indexed.error_message}")
