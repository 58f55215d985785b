"""The `expander` command. Subcommands import their dependencies lazily to keep `--help` fast."""

from importlib import import_module
from typing import Any

import click

from expander.errors import ExpanderError

# Command name -> (module that defines it under that name, summary). The summaries are here so that `--help`
# imports no command module.
_COMMANDS = {
    "demo": ("serve", "Start a local engine, build a model and serve it."),
    "build": ("build", "Index documents and learn a model from an index."),
    "diff": ("diff", "Show what the staged model would change."),
    "promote": ("controls", "Make the staged model the serving model."),
    "serve": ("serve", "Run the proxy."),
    "console": ("serve", "Run the web console for tuning."),
    "expand": ("query", "Show the terms added to a query, with reasons."),
    "similar": ("query", "List the words most similar to a word."),
    "explain": ("query", "Show what words have in common."),
    "evaluate": ("evaluate", "Score a model against judgments or ratings."),
    "rules": ("rules", "Import, block and export synonyms."),
    "suggest": ("suggest", "Suggest rules from a query log."),
    "mode": ("controls", "Set the expansion mode: on, off or shadow."),
    "rollback": ("controls", "Restore the previous model."),
    "info": ("info", "Show each model's age, size, settings and drift."),
}


class _LazyGroup(click.Group):
    """Imports each command on first use, and reports expected errors without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module_name, _ = _COMMANDS[cmd_name]
        command: click.Command = getattr(import_module(f"{__name__}.{module_name}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click exits silently when the pipe's reader has closed it
        except (ExpanderError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_LazyGroup, name="expander")
@click.version_option(package_name="expander")
def main() -> None:
    """Explained, point-of-view query expansion for Elasticsearch and OpenSearch."""
