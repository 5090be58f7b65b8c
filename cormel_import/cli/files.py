"""The commands that work on files alone."""

import json
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import cormel_import
from cormel_import.cli import options as o
from cormel_import.cli import summaries
from cormel_import.cli.outline import outline
from cormel_import.cli.terminal import printable, run, show, shown_progress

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
    cause: Annotated[
        str, Option("--cause", metavar="KIND", help="The fault: link, slow, host, office or two.")
    ] = "link",
    workers: o.Workers = None,
    as_json: o.Json = False,
) -> None:
    """Write a synthetic incident: trees, and events with a planted cause.

    Example: cormel-import generate incident --files 4 --trees 24499
    """
    run(cormel_import.generate, locals(), summaries.generated)


@commands.command()
def events(
    events: o.EventFiles,
    out: Annotated[
        Path | None, Option("--out", metavar="DIR", help="Write Avro, CSV and SQLite files here.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Summarise events, and convert extracts to Avro, CSV and SQLite.

    Example: cormel-import events morning.json noon.json --out events
    """
    run(cormel_import.summarise_events, locals(), summaries.summarised)


@commands.command()
def select(
    inputs: o.Inputs,
    out: Annotated[
        Path, Option("--out", metavar="PATH", help="A .avro or .jsonl file, or else a folder.")
    ],
    events: o.Events = None,
    dcx_ids: o.DcxIds = None,
    sample: o.Sample = None,
    seed: o.Seed = 0,
    schema: Annotated[
        Path | None,
        Option(
            "--schema", metavar="FILE", help="A .avsc or Avro file with the schema for JSON trees."
        ),
    ] = None,
    workers: o.Workers = None,
    skip_damaged: o.SkipDamaged = False,
    unmatched: o.Unmatched = None,
    keys: o.Keys = None,
    as_json: o.Json = False,
) -> None:
    """Copy trees, chosen by events, by DcxId or at random, to Avro or JSON Lines.

    Example: cormel-import select incident/ --sample 20 --seed 1 --out twenty.jsonl
    """
    result = run(cormel_import.select, locals(), summaries.selected)
    raise typer.Exit(o.SKIPPED_DAMAGED if result.damaged else 0)


@commands.command()
def inspect(
    inputs: o.Inputs,
    schema: Annotated[bool, Option("--schema", help="Print the schema.")] = False,
    records: Annotated[
        bool,
        Option("--show", help="Print the records as indented trees, or with --json as a list."),
    ] = False,
    limit: Annotated[
        int | None, Option("--limit", min=1, metavar="N", help="Show only the first records.")
    ] = None,
    workers: o.Workers = None,
    as_json: o.Json = False,
) -> None:
    """Count what Avro files hold, or print their schema or records.

    Example: cormel-import inspect incident/par_0097.gz.avro --show --limit 3
    """
    if schema and (records or limit):
        raise typer.BadParameter("choose --schema or --show, not both")
    with shown_progress() as progress:
        if schema:
            schemas = cormel_import.inspect_schemas(inputs, progress=progress)
            print(json.dumps(schemas[0] if len(schemas) == 1 else schemas, indent=2))
        elif records or limit:
            from cormel_import.formats.deep import with_deep_stack

            shown = islice(cormel_import.inspect_records(inputs, progress=progress), limit)
            with_deep_stack(lambda: _print_records(shown, as_json))
        else:
            result = cormel_import.inspect(inputs, workers=workers, progress=progress)
            show(result, as_json, summaries.inspected)


def _print_records(records: Iterable[Any], as_json: bool) -> None:
    opening = "["
    for record in records:
        if as_json:
            print(opening, json.dumps(record), sep="\n", end="")
            opening = ","
        else:
            print(*map(printable, outline(record)), sep="\n")
    if as_json:
        print("[]" if opening == "[" else "\n]")
