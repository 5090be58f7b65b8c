"""Divide a file that holds a table of spans or logs into chunks, and read a chunk as a data frame.

The readers of tables take a while to import, so that is put off until there is a table to read.
"""

from pathlib import Path
from typing import Any

import polars as pl

from cormel_import.errors import BadFileError
from cormel_import.formats.tabular.chunks import (
    LINE,
    REASON,
    Chunk,
    ReadOptions,
    SettingNeededError,
    fold_name,
)
from cormel_import.sources.spans.logs.loose_quotes import recover_loose_quotes
from cormel_import.sources.spans.readers.tables.columns import ColumnMapping

# What ClickHouse, MySQL and PostgreSQL write as text for no value.
_NULL_TEXT = r"\N"


def table_chunks(path: Path, column_mapping: ColumnMapping, scratch_prefix: Path) -> list[Chunk]:
    """Return the table's chunks. Raise if any row is malformed, or could be read in two ways."""
    from cormel_import.formats.tabular.readers import make_chunks

    user_names = (fold_name(column.name) for column in column_mapping.values())
    expected_names = frozenset({"traceid", "trace_id", "trace.id", "oteltraceid", *user_names})
    options = ReadOptions(expected_names=expected_names, escape=None, nulls=(_NULL_TEXT,))
    try:
        chunks = make_chunks(path, options, scratch_prefix)
    except SettingNeededError as error:
        # The cause goes on to name a key of a mapping, which a table of spans does not have.
        cause = error.cause.partition(". ")[0]
        advice = "Export the table as Parquet, as JSON Lines, or as CSV with quotes"
        raise BadFileError(path, f"{cause}. {advice}") from None
    chunks = [part for chunk in chunks for part in recover_loose_quotes(chunk)]
    for chunk in chunks:
        if chunk.malformed:
            line, reason = pl.read_parquet(chunk.malformed).select(LINE, REASON).row(0)
            raise BadFileError(path, f"cannot be read at line {line:,}: {reason}")
    return chunks


def read_chunk(chunk: Chunk) -> pl.DataFrame:
    """Read all columns of a chunk, with its timestamps as text."""
    from cormel_import.formats.tabular.readers import reporting_read_errors

    with reporting_read_errors(chunk.file):
        frame = chunk.read(lambda _: True)
    frame = frame.cast({name: _timestamps_as_text(dtype) for name, dtype in frame.schema.items()})
    is_untyped = chunk.schema is None
    return frame.with_columns(pl.col(pl.String).replace(_NULL_TEXT, None)) if is_untyped else frame


def _timestamps_as_text(dtype: Any) -> Any:
    """Replace timestamps in a type with text, since Python's `datetime` has no nanoseconds."""
    if dtype == pl.List:
        return pl.List(_timestamps_as_text(dtype.inner))
    return pl.String if dtype == pl.Datetime else dtype
