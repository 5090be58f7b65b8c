"""Cut a file that holds a table of spans into pieces, or say why it cannot be read."""

from pathlib import Path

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
from cormel_import.sources.spans.readers.table_columns import Naming

# What ClickHouse, MySQL and PostgreSQL write as text for no value.
NULL_TEXT = r"\N"


def table_pieces(path: Path, naming: Naming, stem: Path) -> list[Chunk]:
    """Return the table's pieces. Any row that is malformed, or that reads in two ways, raises."""
    from cormel_import.formats.tabular import readers as files

    expected = {"traceid", "trace_id", *(fold_name(column.name) for column in naming.values())}
    reading = ReadOptions(expected_names=frozenset(expected), escape=None, nulls=(NULL_TEXT,))
    try:
        pieces = files.make_chunks(path, reading, stem)
    except SettingNeededError as error:
        # The cause goes on to name a key of a mapping, which a table of spans does not have.
        cause = error.cause.partition(". ")[0]
        advice = "Export the table as Parquet, as JSON Lines, or as CSV with quotes"
        raise BadFileError(path, f"{cause}. {advice}") from None
    for piece in pieces:
        if piece.malformed:
            line, reason = pl.read_parquet(piece.malformed).select(LINE, REASON).row(0)
            raise BadFileError(path, f"cannot be read at line {line:,}: {reason}")
    return pieces
