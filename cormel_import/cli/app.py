"""The `cormel-import` command, put together from its groups of commands."""

from typing import Annotated

import typer

from cormel_import.cli import database, files, gkg, loading, mail, messages, pictures
from cormel_import.cli.failures import check_memory

app = typer.Typer(
    help="Load CorMel transaction trees and their application events into Neo4j.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    # Plain help: rich's takes longer to import than all the rest.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for group in (loading.commands, database.commands, files.commands, pictures.commands):
    app.add_typer(group)
for name, feed in {"messages": messages, "mail": mail, "gkg": gkg}.items():
    app.add_typer(feed.commands, name=name)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"cormel-import {version('cormel-import')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    check_memory()
