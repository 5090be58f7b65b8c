"""The commands that work on files alone."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import cormel_import
from cormel_import.cli import options as o
from cormel_import.cli import summaries
from cormel_import.cli.terminal import show, shown_progress

commands = typer.Typer()


@commands.command()
def generate(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to write.")],
    files: Annotated[
        int | None, Option("--files", min=1, metavar="N", help="Files of trees.  [default: 2]")
    ] = None,
    trees: Annotated[
        int | None, Option("--trees", min=1, metavar="N", help="Trees per file.  [default: 5000]")
    ] = None,
    seed: o.Seed = 0,
    preset: Annotated[
        str | None,
        Option("--preset", metavar="minute", help="A full minute: 128 files, 5.7 million trees."),
    ] = None,
    workers: o.Workers = None,
    as_json: o.Json = False,
) -> None:
    """Write a synthetic incident: trees, and events with a planted cause.

    Example: cormel-import generate incident --files 4 --trees 24499
    """
    with shown_progress() as progress:
        result = cormel_import.generate(
            folder,
            files=files,
            trees=trees,
            seed=seed,
            preset=preset,
            workers=workers,
            progress=progress,
        )
    show(result, as_json, summaries.generated)
