"""Keep the events that were applied to a database in its store folder.

Trees that are appended later can then get their statuses without the event files.
"""

import os
from pathlib import Path

import polars as pl

from cormel_import.errors import BadFileError
from cormel_import.sources.events.event_table import NAMES_TREE

FILE_NAME = "events.parquet"
# Only these fields of an event have an effect on the graph.
STORED_COLUMNS = ("DcxId", "TrxNb", "TreeId", "Status", "Errors", "Warnings", "AppEventFile")


def load_stored_events(store: Path) -> pl.DataFrame | None:
    """Return the store's events, or None if it has no record of them, not even an empty one."""
    path = store / FILE_NAME
    if not path.exists():
        return None
    try:
        return pl.read_parquet(path.read_bytes())
    except pl.exceptions.PolarsError as error:
        raise BadFileError(
            path, f"is damaged ({error}): delete it, and apply the events again"
        ) from None


def merge_events(new: pl.DataFrame | None, stored: pl.DataFrame | None) -> pl.DataFrame | None:
    """Return the distinct events of both tables that name a tree, with only the STORED_COLUMNS."""
    tables = [table.select(STORED_COLUMNS) for table in (stored, new) if table is not None]
    if not tables:
        return None
    return pl.concat(tables).filter(NAMES_TREE).unique(maintain_order=True)


def save_stored_events(store: Path, events: pl.DataFrame | None) -> None:
    """Replace the store's events atomically. Do nothing if `events` is None."""
    rows = merge_events(events, None)
    if rows is None:
        return
    draft = store / f"{FILE_NAME}.partial"
    with draft.open("wb") as stream:
        rows.write_parquet(stream)
        stream.flush()
        os.fsync(stream.fileno())
    draft.replace(store / FILE_NAME)
