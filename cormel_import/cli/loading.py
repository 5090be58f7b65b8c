"""The commands that make or change a graph."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import cormel_import
from cormel_import.cli import options as o
from cormel_import.cli import summaries
from cormel_import.cli.terminal import run

commands = typer.Typer()


@commands.command()
def load(
    inputs: o.Inputs,
    db: o.Db = o.DEFAULT_DB,
    replace: o.Replace = False,
    events: o.Events = None,
    filter_first: o.FilterFirst = False,
    skip_ae: o.SkipAe = False,
    workers: o.Workers = None,
    skip_damaged: o.SkipDamaged = False,
    unmatched: o.Unmatched = None,
    keys: o.Keys = None,
    csv: Annotated[
        Path | None, Option("--csv", metavar="DIR", help="Make the CSVs here, and keep them.")
    ] = None,
    conf: o.Conf = None,
    neo4j_version: o.Neo4jVersion = None,
    neo4j_home: o.Neo4jHome = None,
    docker: o.Docker = False,
    scheduler: o.Scheduler = None,
    skip_estimate: o.SkipEstimate = False,
    plot: Annotated[
        Path | None, Option("--plot", metavar="FILE", help="Draw the timings, as PNG, SVG or PDF.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Load trees and events into a new Neo4j database, and leave it running.

    Example: cormel-import load incident/ --filter-first
    """
    result = run(cormel_import.load, locals(), summaries.loaded)
    raise typer.Exit(o.SKIPPED_DAMAGED if result.damaged else 0)


@commands.command()
def build_csv(
    inputs: o.Inputs,
    out: o.CsvFolder = Path("import"),
    gzip: o.Gzip = False,
    events: o.Events = None,
    filter_first: o.FilterFirst = False,
    skip_ae: o.SkipAe = False,
    workers: o.Workers = None,
    skip_damaged: o.SkipDamaged = False,
    unmatched: o.Unmatched = None,
    keys: o.Keys = None,
    scheduler: o.Scheduler = None,
    skip_estimate: o.SkipEstimate = False,
    as_json: o.Json = False,
) -> None:
    """Write the CSVs for neo4j-admin, with no Java or database.

    Example: cormel-import build-csv incident/ --out import --gzip
    """
    result = run(cormel_import.build_csv, locals(), summaries.built_csv)
    raise typer.Exit(o.SKIPPED_DAMAGED if result.damaged else 0)


@commands.command()
def apply_status(
    events: o.EventFiles,
    replace: Annotated[
        bool, Option("--replace", help="First clear what earlier events set.")
    ] = False,
    db: o.Db = o.DEFAULT_DB,
    uri: o.Uri = None,
    database: o.Database = None,
    unmatched: o.Unmatched = None,
    keys: o.Keys = None,
    as_json: o.Json = False,
) -> None:
    """Label a loaded graph with events.

    Example: cormel-import apply-status fum.avro extract.json
    """
    run(cormel_import.apply_status, locals(), summaries.applied)


@commands.command()
def append(
    inputs: o.Inputs,
    db: o.Db = o.DEFAULT_DB,
    uri: o.Uri = None,
    database: o.Database = None,
    events: o.Events = None,
    skip_ae: o.SkipAe = False,
    skip_damaged: o.SkipDamaged = False,
    batch_size: Annotated[
        int, Option("--batch-size", min=1, metavar="N", help="Trees per transaction.")
    ] = 1_000,
    rejects: o.Rejects = None,
    as_json: o.Json = False,
) -> None:
    """Add trees to a running database.

    Example: cormel-import append par_0098.gz.avro
    """
    result = run(cormel_import.append, locals(), summaries.appended)
    raise typer.Exit(o.SET_ASIDE if result.rejected else o.SKIPPED_DAMAGED if result.damaged else 0)
