"""`expander suggest`."""

from pathlib import Path

import click

from expander.cli.options import INPUT_FILE, OUTPUT_FILE, index_option, json_option, models_option, url_option
from expander.cli.output import print_json, print_message, print_table
from expander.engine.client import RETRY_DELAYS, Engine
from expander.engine.search_template import SearchTemplate
from expander.expand.planner import Planner
from expander.model.store import Shelf
from expander.readers.query_log import read_query_log
from expander.rules.format import format_rules
from expander.suggest.suggestions import FEW_HITS, MAX_QUERIES, Suggestion, suggest_rules


@click.command()
@click.argument("log", type=INPUT_FILE)
@index_option
@click.option(
    "--template",
    "template_path",
    type=INPUT_FILE,
    help='JSON search body with "{{query}}" as the query text. [default: all words, in the learned fields]',
)
@click.option("--top", default=50, show_default=True, type=click.IntRange(1), help="Number of rows to list.")
@click.option(
    "--queries",
    "max_queries",
    default=MAX_QUERIES,
    show_default=True,
    type=click.IntRange(1),
    help="Run this many most frequent queries.",
)
@click.option(
    "--rules",
    "rules_path",
    type=OUTPUT_FILE,
    help="Write the listed rules to this new file, to edit and import.",
)
@click.option(
    "--keep/--no-keep",
    default=True,
    help="Store the queries with the model, for the console and the next build. --no-keep deletes them.",
)
@url_option
@models_option
@json_option
def suggest(
    log: Path,
    index: str,
    template_path: Path | None,
    top: int,
    max_queries: int,
    rules_path: Path | None,
    keep: bool,
    url: str,
    models: Path,
    as_json: bool,
) -> None:
    """List the queries in LOG that have few or no hits, with rules that would add hits.

    LOG has one query per line, or is a table with the columns query and count.
    """
    if rules_path and rules_path.exists():
        raise click.UsageError(f"--rules {rules_path} already exists and may contain edits: name a new file")
    model_store, query_counts = Shelf(models, index), read_query_log(log)
    planner = Planner.open(model_store)
    template = SearchTemplate.from_file(template_path) if template_path else None
    print_message(f"Trying {min(len(query_counts), max_queries):,} of {len(query_counts):,} distinct queries")
    with Engine(url) as engine:
        suggestions = suggest_rules(
            engine.copy_with_retries(RETRY_DELAYS),
            model_store,
            query_counts,
            planner=planner,
            template=template,
            max_queries=max_queries,
        )
    top_suggestions = suggestions[:top]
    if as_json:
        print_json([suggestion.to_json() for suggestion in top_suggestions])
    elif top_suggestions:
        columns = ("searches", "query", "hits", "rule", "gains", "such as")
        print_table(columns, map(_format_row, top_suggestions))
    search_count = sum(suggestion.searches for suggestion in suggestions)
    helped_counts = [suggestion.searches for suggestion in suggestions if suggestion.rule]
    print_message(
        f"{search_count:,} searches find fewer than {FEW_HITS} documents. "
        f"{len(helped_counts):,} rules would help {sum(helped_counts):,} of them."
    )
    if rules_path:
        entries = [
            suggestion.rule._replace(comments=(_format_rule_comment(suggestion),))
            for suggestion in top_suggestions
            if suggestion.rule
        ]
        rules_path.write_text(format_rules(entries), encoding="utf-8")
        print_message(
            "Delete the lines that you do not want, then run: "
            f"expander rules import {rules_path} --index {index}"
        )
    if model_store.read_state().add == "none":
        print_message(f"Rules do nothing until: expander mode --add rules --index {index}")
    model_store.save_query_counts(query_counts if keep else {})


def _format_row(suggestion: Suggestion) -> list[object]:
    query = suggestion.query
    if suggestion.other_queries:
        query += f" (and {len(suggestion.other_queries):,} more)"
    if suggestion.rule:
        rule_cells = [suggestion.rule.line, f"{suggestion.gained:+,}", "\n".join(suggestion.titles)]
    else:
        rule_cells = ["none found", "", ""]
    return [f"{suggestion.searches:,}", "".join(filter(str.isprintable, query)), suggestion.hits, *rule_cells]


def _format_rule_comment(suggestion: Suggestion) -> str:
    # The query text is omitted because comments are imported too, and the rules are not private.
    return f"# {suggestion.why}; searches: {suggestion.searches:,}; hits gained: {suggestion.gained:,}"
