"""The `mail` commands."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import cormel_import
from cormel_import.cli import feed_summaries as summaries
from cormel_import.cli import options as o
from cormel_import.cli.terminal import run

commands = typer.Typer(help="Exchange mail logs: who writes to whom.", no_args_is_help=True)

Store = Annotated[Path, Option("--store", metavar="FILE", help="The SQLite staging store.")]
Since = Annotated[
    str | None, Option("--since", metavar="DATE", help="The first day, as 2024-01-01.")
]
Until = Annotated[str | None, Option("--until", metavar="DATE", help="The last day, included.")]
Undirected = Annotated[bool, Option("--undirected", help="Sum both directions.")]
MinWeight = Annotated[
    int, Option("--min-weight", min=1, metavar="N", help="Leave out lighter edges.")
]
Domains = Annotated[
    list[str] | None,
    Option("--domain", metavar="NAME", help="Only its addresses. May be repeated."),
]


@commands.command()
def add(
    logs: Annotated[list[Path], Argument(metavar="LOG", help="Logs, exports, or folders of them.")],
    store: Store,
    date_order: Annotated[
        str | None, Option("--date-order", metavar="dmy|mdy", help="For dates that read both ways.")
    ] = None,
    timezone: Annotated[
        str | None,
        Option("--timezone", metavar="NAME", help="Of times without one.  [default: UTC]"),
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Add message tracking logs to the store."""
    run(cormel_import.mail_add, locals(), summaries.mail_added)


@commands.command()
def directory(
    file: Annotated[Path, Argument(metavar="CSV", help="Address, manager and any other columns.")],
    date: Annotated[str, Option("--date", metavar="DATE", help="The day of this snapshot.")],
    store: Store,
    as_json: o.Json = False,
) -> None:
    """Add a snapshot of the directory to the store."""
    run(cormel_import.mail_directory, locals(), summaries.directory_added)


@commands.command()
def load(
    store: Store,
    db: o.Db = o.DEFAULT_DB,
    replace: o.Replace = False,
    since: Since = None,
    until: Until = None,
    undirected: Undirected = False,
    min_weight: MinWeight = 1,
    domains: Domains = None,
    neo4j_version: o.Neo4jVersion = None,
    neo4j_home: o.Neo4jHome = None,
    docker: o.Docker = False,
    as_json: o.Json = False,
) -> None:
    """Load a period's graph as a new Neo4j database."""
    run(cormel_import.mail_load, locals(), summaries.mail_graph)


@commands.command()
def export(
    store: Store,
    out: o.ExportFile,
    tool: o.Tool = "gephi",
    since: Since = None,
    until: Until = None,
    undirected: Undirected = False,
    min_weight: MinWeight = 1,
    domains: Domains = None,
    as_json: o.Json = False,
) -> None:
    """Export a period's graph for Gephi or NodeXL."""
    run(cormel_import.mail_export, locals(), summaries.mail_graph)
