"""`expander expand`, `similar` and `explain`. They read only the model and need no engine."""

from pathlib import Path

import click

from expander.cli.options import (
    MEASURE_HELP,
    alpha_option,
    index_option,
    json_option,
    models_option,
    pov_option,
)
from expander.cli.output import print_json, print_message, print_table


@click.command()
@click.argument("text")
@index_option
@pov_option
@click.option(
    "--lang", default="", metavar="TAG", help="Language of the reasons, such as fr. [default: the index's]"
)
@models_option
@json_option
def expand(text: str, index: str, pov: tuple[str, ...], lang: str, models: Path, as_json: bool) -> None:
    """Show the terms that the proxy would add to the query TEXT, with reasons."""
    from expander.expand.planner import Planner
    from expander.model.store import Shelf

    model_store = Shelf(models, index)
    planner = Planner.open(model_store, model_store.map_model())
    explanation = planner.describe(text, pov, lang)
    if as_json:
        print_json(explanation)
        return
    if "rewritten" in explanation:
        click.echo(f"Rewritten: {explanation['rewritten']}")
    if "rules" in explanation:
        print_table(("rule", "source", "term"), (rule.values() for rule in explanation["rules"]))
    if "corrected" in explanation:
        click.echo(f"Corrected: {explanation['corrected']}")
    if explanation["expansions"]:
        columns = ("term", "source", "kind", "boost", "why")
        rows = ([expansion[name] for name in columns] for expansion in explanation["expansions"])
        print_table(columns, rows, title=planner.name)
    if explanation["topic"]:
        click.echo(f"Topic words, which only reorder the hits: {', '.join(explanation['topic'])}")
    if explanation["skipped"]:
        print_table(("skipped", "reason"), (row.values() for row in explanation["skipped"]))


@click.command()
@click.argument("word")
@click.argument("other", required=False)
@index_option
@pov_option
@click.option("--measure", default="blend", show_default=True, metavar="NAME", help=MEASURE_HELP)
@alpha_option
@click.option("--top", default=10, show_default=True, type=click.IntRange(1), help="Number of words to list.")
@models_option
@json_option
def similar(
    word: str,
    other: str | None,
    index: str,
    pov: tuple[str, ...],
    measure: str,
    alpha: float,
    top: int,
    models: Path,
    as_json: bool,
) -> None:
    """List the words most similar to WORD, or print the similarity of WORD and OTHER."""
    from expander.model.store import Shelf
    from expander.similarity.measures import find_similar_words

    rows = find_similar_words(Shelf(models, index).map_model(), word, other, pov, measure, top, alpha)
    if as_json:
        print_json(rows)
    else:
        print_table(("term", "similarity"), (row.values() for row in rows))


@click.command()
@click.argument("words", nargs=-1, required=True)
@index_option
@pov_option
@models_option
@json_option
def explain(words: tuple[str, ...], index: str, pov: tuple[str, ...], models: Path, as_json: bool) -> None:
    """Show what WORDS have in common."""
    from expander.model.store import Shelf
    from expander.similarity.explanation import explain_similarity

    tables = explain_similarity(Shelf(models, index).map_model(), words, pov)
    if as_json:
        print_json(tables)
        return
    for title, rows in tables.items():
        if rows:
            print_table(list(rows[0]), (row.values() for row in rows), title=title)
    if not any(tables.values()):
        print_message("The documents show nothing that these words have in common.")
