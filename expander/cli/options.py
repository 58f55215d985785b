"""Options and parameter types shared by several commands."""

from pathlib import Path

import click
import platformdirs

INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)


def _parse_pov(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    from expander.expand.query import parse_pov

    return parse_pov(values)


url_option = click.option(
    "--url",
    envvar="EXPANDER_URL",
    default="http://127.0.0.1:9200",
    show_default=True,
    show_envvar=True,
    help="Engine URL. Separate several nodes with commas.",
)
models_option = click.option(
    "--models",
    envvar="EXPANDER_MODELS",
    type=click.Path(file_okay=False, path_type=Path),
    default=lambda: platformdirs.user_data_path("expander") / "models",
    show_default="in your data directory",
    show_envvar=True,
    help="Directory that stores the models.",
)
index_option = click.option("--index", required=True, metavar="NAME", help="Index or alias name.")
optional_index_option = click.option(
    "--index", metavar="NAME", help="Show only this index. [default: all indices with a model]"
)
pov_option = click.option(
    "--pov", multiple=True, callback=_parse_pov, metavar="WORD", help="Point-of-view word. Repeatable."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
template_option = click.option(
    "--template",
    "template_path",
    type=INPUT_FILE,
    help='JSON search body with "{{query}}" as the query text. [default: multi_match on the learned fields]',
)
alpha_option = click.option(
    "--alpha", default=2.0, show_default=True, help="Strength of the point-of-view weighting."
)
MEASURE_HELP = "Similarity measure: blend, pov (uses only the documents), pov-paper, cooccur, depth or link."
