"""Define the *event table*: the data frame that events of every file format are read into."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polars as pl

from cormel_import.errors import BadFileError
from cormel_import.graph.schema import MAX_INDEXED_BYTES

# The columns that identify a transaction, and those that identify a tree.
TRANSACTION_COLUMNS = ("DcxId", "TrxNb")
TREE_COLUMNS = ("DcxId", "TreeId")
# The TrxNb of an event that names a session and no tree.
NO_TRANSACTION = "0"

# Summary files have the same fields, in the same order.
EVENT_FIELDS: dict[str, Any] = {
    "DcxId": pl.String,
    "TrxNb": pl.String,
    "TreeId": pl.Int64,
    "Status": pl.String,
    "Type": pl.String,
    "Prefix": pl.String,
    "Code": pl.String,
    "SubCode": pl.String,
    "Errors": pl.List(pl.String),
    "Warnings": pl.List(pl.String),
    "Index": pl.String,
    "Id": pl.String,
}
# The values of these fields become indexed properties in Neo4j.
_INDEXED_FIELDS = ("Status", "Errors", "Warnings")

# Filters for the events that name a transaction in a tree, and those that name at least a session.
NAMES_TREE = pl.col("TrxNb") != NO_TRANSACTION
HAS_KEY = NAMES_TREE | (pl.col("DcxId") != "")


def build_event_table(path: Path, events: Iterable[dict[str, Any]]) -> pl.DataFrame:
    """Build the table of one file's events.

    Beside the EVENT_FIELDS it has `File` (the file's name), `AppEventFile` (that name up to its
    first dot) and each event's `Position` in the file, counted from 1.
    """
    rows = list(events)
    for position, row in enumerate(rows, 1):
        _validate_texts(path, position, row)
    return pl.DataFrame(rows, schema=EVENT_FIELDS).with_columns(
        pl.col("Status").replace("", None),
        pl.col("Errors", "Warnings").fill_null([]),
        File=pl.lit(path.name),
        AppEventFile=pl.lit(path.name.partition(".")[0]),
        Position=pl.int_range(1, pl.len() + 1),
    )


def drop_repeats(events: pl.DataFrame) -> pl.DataFrame:
    """Drop each event that has the same `Id` and fields as an earlier one.

    A hit that has changed between two extracts is kept twice, and so is any event without an `Id`.
    """
    rows = events.with_row_index()
    first_rows = rows.unique(list(EVENT_FIELDS), keep="first")["index"]
    is_first = pl.col("index").is_in(first_rows.implode())
    return rows.filter(pl.col("Id").is_null() | is_first).drop("index")


def _validate_texts(path: Path, position: int, event: dict[str, Any]) -> None:
    """Raise if a text of the event is not valid Unicode, or is too long for Neo4j to index."""
    for name, value in event.items():
        for text in value if isinstance(value, list) else [value]:
            try:
                size = len(text.encode()) if isinstance(text, str) else 0
            except UnicodeEncodeError:
                raise BadFileError(
                    path, f"is malformed: {name} of event {position:,} has half a surrogate pair"
                ) from None
            if size > MAX_INDEXED_BYTES and name in _INDEXED_FIELDS:
                raise BadFileError(
                    path,
                    f"is refused: {name} of event {position:,} has {size:,} bytes, and the limit "
                    f"for a value that Neo4j indexes is {MAX_INDEXED_BYTES:,}",
                )
