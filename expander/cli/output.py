"""Printing of results to standard output and of messages to standard error."""

from collections.abc import Iterable, Sequence

import click

from expander import codec


def print_json(result: object) -> None:
    click.echo(codec.dumps(result, pretty=True), nl=False)


def print_table(
    columns: Sequence[str], rows: Iterable[Iterable[object]], *, title: str | None = None
) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    headers = [Column(name, overflow="fold") for name in columns]
    table = Table(*headers, title=title, title_justify="left", box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        table.add_row(*(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row))
    # Cells contain user text, which rich must not interpret as markup.
    Console(markup=False, emoji=False, highlight=False).print(table)


def print_message(message: str) -> None:
    click.echo(message, err=True)
