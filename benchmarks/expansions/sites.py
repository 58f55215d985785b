"""Print the expansions of lay queries, and the top hits of words under a point of view, on real sites."""

import csv
from collections import Counter
from functools import cache, partial
from pathlib import Path
from typing import Any

import click

from expander import Rewriter
from expander.cli.options import models_option, url_option
from expander.engine.client import Engine

HIT_COUNT = 5


def read_rows(file_name: str) -> list[dict[str, str]]:
    with Path(__file__).with_name(file_name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


@click.command(help=__doc__)
@click.option("--prefix", default="", help="Each site's index is named PREFIX + site.")
@url_option
@models_option
def main(prefix: str, url: str, models: Path) -> None:
    open_rewriter = cache(lambda site: Rewriter.open(prefix + site, models, public=True))
    with Engine(url) as engine:

        def search(row: dict[str, str]) -> tuple[list[dict[str, Any]], list[str]]:
            """Return the expansions and the titles of the top hits."""
            query = {"multi_match": {"query": row["query"], "fields": ["title", "text"], "tie_breaker": 0.5}}
            response = open_rewriter(row["site"]).search(
                partial(engine.request_json, "POST", f"/{prefix}{row['site']}/_search"),
                {"query": query, "size": HIT_COUNT, "_source": ["title"]},
                pov=row.get("pov", "").split(),
            )
            titles = [hit["_source"]["title"] for hit in response["hits"]["hits"]]
            return response["fields"]["expander"]["expansions"], titles

        success_counts: Counter[str] = Counter()
        for row in read_rows("lay_queries.tsv"):
            terms = [expansion["term"] for expansion in search(row)[0]]
            is_success = any(
                f" {expected} " in f" {term.lower()} "
                for term in terms
                for expected in row["expected"].split(",")
            )
            success_counts[row["site"]] += is_success
            click.echo(f"{'+' if is_success else '-'} {row['query']}: {', '.join(terms)}")
        click.echo(f"queries that gain an expected word: {dict(success_counts)}")
        for row in read_rows("pov_pairs.tsv"):
            expansions, titles = search(row)
            terms = [expansion["term"] for expansion in expansions if expansion["because"]]
            click.echo(f"{row['query']}, pov={row['pov']}: {', '.join(terms)}\n    {' | '.join(titles)}")


if __name__ == "__main__":
    main()
