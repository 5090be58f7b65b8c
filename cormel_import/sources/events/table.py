"""The table that events of every format are read into."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polars as pl

from cormel_import.errors import BadFileError
from cormel_import.graph.schema import MAX_INDEXED_BYTES

TRANSACTION = ("DcxId", "TrxNb")
TREE = ("DcxId", "TreeId")
# The TrxNb of an event that names a session and no tree.
NO_TRANSACTION = "0"

# The same fields, in the same order, as in the summary files that we write.
FIELDS: dict[str, Any] = {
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

NAMES_TREE = pl.col("TrxNb") != NO_TRANSACTION
HAS_KEY = NAMES_TREE | (pl.col("DcxId") != "")


def event_table(path: Path, events: Iterable[dict[str, Any]]) -> pl.DataFrame:
    """One file's events, with `File`, `AppEventFile` and their `Position` in it, from 1."""
    rows = list(events)
    for position, row in enumerate(rows, 1):
        _check_text(path, position, row)
    return pl.DataFrame(rows, schema=FIELDS).with_columns(
        pl.col("Status").replace("", None),
        pl.col("Errors", "Warnings").fill_null([]),
        File=pl.lit(path.name),
        AppEventFile=pl.lit(path.name.partition(".")[0]),
        Position=pl.int_range(1, pl.len() + 1),
    )


def distinct(events: pl.DataFrame) -> pl.DataFrame:
    """Each event once. A hit that comes again is a repeat, unless it has changed meanwhile."""
    rows = events.with_row_index()
    firsts = rows.unique(list(FIELDS), keep="first")["index"]
    is_first = pl.col("index").is_in(firsts.implode())
    return rows.filter(pl.col("Id").is_null() | is_first).drop("index")


def _check_text(path: Path, position: int, row: dict[str, Any]) -> None:
    for name, value in row.items():
        for text in value if isinstance(value, list) else [value]:
            try:
                size = len(text.encode()) if isinstance(text, str) else 0
            except UnicodeEncodeError:
                raise BadFileError(
                    path, f"is malformed: {name} of event {position:,} has half a surrogate pair"
                ) from None
            if size > MAX_INDEXED_BYTES and name in ("Status", "Errors", "Warnings"):
                raise BadFileError(
                    path,
                    f"is refused: {name} of event {position:,} has {size:,} bytes, and the limit "
                    f"for a value that Neo4j indexes is {MAX_INDEXED_BYTES:,}",
                )
