"""The commands that make or change a graph."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import cormel_import
from cormel_import.cli import options as o
from cormel_import.cli import summaries
from cormel_import.cli.terminal import show, shown_progress

commands = typer.Typer()


@commands.command()
def load(
    inputs: o.Inputs,
    db: o.Db = o.DEFAULT_DB,
    replace: Annotated[
        bool,
        Option("--replace", help="Replace the folder's database, once the new one is checked."),
    ] = False,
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
    with shown_progress() as progress:
        result = cormel_import.load(
            inputs,
            db=db,
            replace=replace,
            events=events or (),
            filter_first=filter_first,
            skip_ae=skip_ae,
            workers=workers,
            skip_damaged=skip_damaged,
            unmatched=unmatched,
            keys=keys,
            csv=csv,
            conf=conf,
            neo4j_version=neo4j_version,
            neo4j_home=neo4j_home,
            docker=docker,
            scheduler=scheduler,
            skip_estimate=skip_estimate,
            plot=plot,
            progress=progress,
        )
    show(result, as_json, summaries.loaded)
    raise typer.Exit(o.SKIPPED_DAMAGED if result.damaged else 0)


@commands.command()
def build_csv(
    inputs: o.Inputs,
    out: Annotated[Path, Option("--out", metavar="DIR", help="Where to write.")] = Path("import"),
    gzip: Annotated[bool, Option("--gzip", help="Compress the CSVs.")] = False,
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
    with shown_progress() as progress:
        result = cormel_import.build_csv(
            inputs,
            out=out,
            gzip=gzip,
            events=events or (),
            filter_first=filter_first,
            skip_ae=skip_ae,
            workers=workers,
            skip_damaged=skip_damaged,
            unmatched=unmatched,
            keys=keys,
            scheduler=scheduler,
            skip_estimate=skip_estimate,
            progress=progress,
        )
    show(result, as_json, summaries.built_csv)
    raise typer.Exit(o.SKIPPED_DAMAGED if result.damaged else 0)


@commands.command()
def apply_status(
    events: o.EventFiles,
    replace: Annotated[
        bool, Option("--replace", help="First clear what earlier events set.")
    ] = False,
    db: o.Db = o.DEFAULT_DB,
    uri: o.Uri = None,
    unmatched: o.Unmatched = None,
    keys: o.Keys = None,
    as_json: o.Json = False,
) -> None:
    """Label a loaded graph with events.

    Example: cormel-import apply-status fum.avro extract.json
    """
    with shown_progress() as progress:
        result = cormel_import.apply_status(
            events,
            db=db,
            uri=uri,
            replace=replace,
            unmatched=unmatched,
            keys=keys,
            progress=progress,
        )
    show(result, as_json, summaries.applied)


@commands.command()
def append(
    inputs: o.Inputs,
    db: o.Db = o.DEFAULT_DB,
    uri: o.Uri = None,
    events: o.Events = None,
    skip_ae: o.SkipAe = False,
    skip_damaged: o.SkipDamaged = False,
    batch_size: Annotated[
        int, Option("--batch-size", min=1, metavar="N", help="Trees per transaction.")
    ] = 1_000,
    rejects: Annotated[
        Path | None,
        Option("--rejects", metavar="FILE", help="For refused trees.  [default: rejected-N.avro]"),
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Add trees to a running database.

    Example: cormel-import append par_0098.gz.avro
    """
    with shown_progress() as progress:
        result = cormel_import.append(
            inputs,
            db=db,
            uri=uri,
            events=events or (),
            skip_ae=skip_ae,
            skip_damaged=skip_damaged,
            batch_size=batch_size,
            rejects=rejects,
            progress=progress,
        )
    show(result, as_json, summaries.appended)
    raise typer.Exit(o.SET_ASIDE if result.rejected else o.SKIPPED_DAMAGED if result.damaged else 0)
