"""The events that were applied to a store, kept in it for the trees that are appended later."""

import os
from pathlib import Path

import polars as pl

from cormel_import.errors import BadFileError
from cormel_import.sources.events.table import NAMES_TREE

FILE = "events.parquet"
# All of an event that has an effect on the graph.
COLUMNS = ("DcxId", "TrxNb", "TreeId", "Status", "Errors", "Warnings", "AppEventFile")


def kept_events(store: Path) -> pl.DataFrame | None:
    """None if the store has no record of its events, which is not the same as having none."""
    if not (store / FILE).exists():
        return None
    try:
        return pl.read_parquet((store / FILE).read_bytes())
    except pl.exceptions.PolarsError as error:
        raise BadFileError(
            store / FILE, f"is damaged ({error}): delete it, and apply the events again"
        ) from None


def with_kept(events: pl.DataFrame | None, kept: pl.DataFrame | None) -> pl.DataFrame | None:
    """The effect of both, each effect once."""
    tables = [table.select(COLUMNS) for table in (kept, events) if table is not None]
    return pl.concat(tables).filter(NAMES_TREE).unique(maintain_order=True) if tables else None


def keep_events(store: Path, events: pl.DataFrame | None) -> None:
    """In place of those kept before."""
    if (effects := with_kept(events, None)) is not None:
        partial = store / f"{FILE}.partial"
        with partial.open("wb") as stream:
            effects.write_parquet(stream)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(store / FILE)
