"""Declare the options of `query` and of the `db` commands."""

from collections.abc import Mapping
from dataclasses import field
from typing import Annotated, Any

from cormel_import.files import PathLike
from cormel_import.options import groups
from cormel_import.options.base import Option


class Query(groups.ConnectionOptions):
    """Run Cypher on a running database, and print its rows.

    Example: cormel-import query 'MATCH (u:Usegment) RETURN u.TreeStatus, count(*)'
    """

    cypher: Annotated[
        str | None, Option("[CYPHER]", "Statements, or a .cypher file.  [default: standard input]")
    ] = field(default=None, kw_only=False)
    file: Annotated[
        PathLike | None,
        Option("--file FILE", "A file of statements, separated by semicolons.", reads="file"),
    ] = None
    parameters: Annotated[
        Mapping[str, Any] | None, Option(None, "The values of the statements' $parameters.")
    ] = None


class DbStart(groups.ServerOptions, groups.FolderOptions):
    """Start the server of a database folder."""


class DbStop(groups.FolderOptions):
    """Stop the server of a database folder."""


class DbStatus(groups.FolderOptions):
    """Say whether the server runs, how to reach it, and which earlier stores are kept."""


class DbRollback(groups.FolderOptions):
    """Bring back the database that was there before a --replace."""

    to: Annotated[
        int | None, Option("--to N", "The number of a kept store.  [default: the last replaced]")
    ] = None


class DbPrune(groups.FolderOptions):
    """Delete the earlier databases that --replace has kept, with any work of yours in them."""

    only: Annotated[
        int | None, Option("--only N", "Delete only this kept store.  [default: all]")
    ] = None


class DbDump(groups.FolderOptions):
    """Write the graph as one file, for a colleague or a hosted Neo4j."""

    out: Annotated[
        PathLike, Option("--out FILE", "The file to write.", extensions=(".dump", ".db"))
    ] = "neo4j.dump"
