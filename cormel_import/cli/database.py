"""The commands that query a database, and that run its server."""

import csv
import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import cormel_import
from cormel_import.cli import options as o
from cormel_import.cli import summaries
from cormel_import.cli.terminal import as_text, run, show, shown_progress, table
from cormel_import.formats.spreadsheets import as_cell

commands = typer.Typer()
db_commands = typer.Typer(
    help="Start, stop and look after a database folder.", no_args_is_help=True
)
commands.add_typer(db_commands, name="db")


@commands.command()
def query(
    cypher: Annotated[str, Argument(metavar="CYPHER", help="One statement.")],
    parameters: Annotated[
        list[str] | None,
        Option("--param", metavar="NAME=VALUE", help="A value for $NAME: JSON, or else text."),
    ] = None,
    as_csv: Annotated[bool, Option("--csv", help="Print the rows as CSV.")] = False,
    db: o.Db = o.DEFAULT_DB,
    uri: o.Uri = None,
    database: o.Database = None,
    as_json: o.Json = False,
) -> None:
    """Run Cypher, and print its rows.

    Example: cormel-import query 'MATCH (u:Usegment) RETURN u.TreeStatus, count(*)'
    """
    if as_csv and as_json:
        raise typer.BadParameter("choose --csv or --json, not both")
    values = dict(map(_parameter, parameters or ()))
    with shown_progress() as progress:
        answer = cormel_import.query(
            cypher, parameters=values, db=db, uri=uri, database=database, progress=progress
        )
    rows = [list(row.values()) for row in answer.rows]
    if as_csv:
        csv.writer(sys.stdout).writerows(
            [as_cell(v) if isinstance(v, str) else as_text(v) for v in row]
            for row in [answer.columns, *rows]
        )
    else:
        show(answer.rows, as_json, lambda _: table(answer.columns, rows, commas=False))


@db_commands.command()
def start(
    db: o.Db = o.DEFAULT_DB,
    conf: o.Conf = None,
    neo4j_version: o.Neo4jVersion = None,
    neo4j_home: o.Neo4jHome = None,
    docker: o.Docker = False,
    as_json: o.Json = False,
) -> None:
    """Start the server."""
    run(cormel_import.db_start, locals(), summaries.server)


@db_commands.command()
def stop(db: o.Db = o.DEFAULT_DB, as_json: o.Json = False) -> None:
    """Stop the server."""
    show(cormel_import.db_stop(db), as_json, summaries.server)


@db_commands.command()
def status(db: o.Db = o.DEFAULT_DB, as_json: o.Json = False) -> None:
    """Say whether the server runs, how to reach it, and which earlier stores are kept."""
    run(cormel_import.db_status, locals(), summaries.server)


@db_commands.command()
def rollback(
    to: Annotated[
        int | None,
        Option("--to", metavar="N", help="A kept store.  [default: the last displaced]"),
    ] = None,
    db: o.Db = o.DEFAULT_DB,
    as_json: o.Json = False,
) -> None:
    """Bring back a database that --replace displaced."""
    run(cormel_import.db_rollback, locals(), summaries.server)


@db_commands.command()
def prune(
    only: Annotated[
        int | None, Option("--only", metavar="N", help="One kept store.  [default: all]")
    ] = None,
    db: o.Db = o.DEFAULT_DB,
    as_json: o.Json = False,
) -> None:
    """Delete the databases that --replace displaced, with any work of yours in them."""
    run(cormel_import.db_prune, locals(), summaries.server)


@db_commands.command()
def dump(
    out: Annotated[Path, Option("--out", metavar="FILE", help="Where to write.")] = Path(
        "neo4j.dump"
    ),
    db: o.Db = o.DEFAULT_DB,
    as_json: o.Json = False,
) -> None:
    """Write the graph as one file, for a colleague or a hosted Neo4j."""
    run(cormel_import.db_dump, locals(), summaries.dumped)


def _parameter(given: str) -> tuple[str, Any]:
    name, equals, value = given.partition("=")
    if not equals:
        raise typer.BadParameter(f"--param {given} is not of the form NAME=VALUE")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value
