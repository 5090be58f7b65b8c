"""Describe the results of the `db` commands."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING

from cormel_import.cli.output import table
from cormel_import.cli.summaries.phrases import Lines
from cormel_import.neo4j.runtime import DEFAULT_DB

if TYPE_CHECKING:
    from cormel_import.results.database import DumpResult, ServerStatus, StoreStatus


def server(status: ServerStatus) -> Lines:
    """Say how to reach the server, and which commands start it, stop it or go back."""
    db = "" if status.db == DEFAULT_DB else f" --db {shlex.quote(status.db)}"
    if status.running:
        yield f"Neo4j {status.neo4j_version} is running on {status.db}."
        yield f"  Browser   {status.browser}"
        yield f"  Bolt      {status.uri}"
        yield f"  Login     {status.user}, with the password in {status.password_file}"
        yield f"  Stop it   cormel-import db stop{db}"
    else:
        yield f"Neo4j {status.neo4j_version} is stopped on {status.db}."
        yield f"  Start it  cormel-import db start{db}"
    if not status.indexes_ready:
        yield f"  Indexes   not finished; if no load is building them, cormel-import db start{db}"
    for index in status.left_out:
        yield f"  Left out  {index.name}, which the load could not build: {index.reason}"
    if status.can_roll_back:
        yield f"  Go back   cormel-import db rollback{db}"
        yield ""
        yield f"This is store {status.store}. `db rollback --to N` brings back one of these:"
        yield from table(("Store", "Loaded", "MB", "Kept until"), map(_store_row, status.kept))


def dump(result: DumpResult) -> Lines:
    """Say where the dump is, and how to load it."""
    yield f"Wrote {result.out} ({result.bytes / 1e6:,.1f} MB)."
    yield f"To open it in Neo4j {result.neo4j_version} or later, while that is stopped:"
    yield f"  neo4j-admin database load neo4j --from-stdin < {shlex.quote(result.out)}"
    yield "If it has a database already, add --overwrite-destination, which deletes that one."


def _store_row(store: StoreStatus) -> tuple[int, str, int, str]:
    kept_until = "the next --replace" if store.as_loaded else "db prune: it may hold work of yours"
    return store.number, store.loaded, round(store.bytes / 1e6), kept_until
