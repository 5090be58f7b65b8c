"""Recover the rows of a log's CSV whose message has quotes that were not doubled.

Scripts often write such a file by putting quotes around whatever was logged. If the message is the
last column, its extent is still certain: it is the rest of the line.
"""

import csv
from dataclasses import replace
from functools import partial

import polars as pl

from cormel_import.formats.column_names import name_of
from cormel_import.formats.tabular.chunks import LINE, Chunk, ColumnFilter, MalformedRow
from cormel_import.sources.spans.logs.columns import is_column_of, is_log_table

_LOOSE_QUOTE_REASON = "text follows a closing quote"


def recover_loose_quotes(chunk: Chunk) -> list[Chunk]:
    """Return the chunk, and another with its malformed rows if all of those can be recovered."""
    if not chunk.malformed or not chunk.separator:
        return [chunk]
    columns = chunk.read(lambda _: True).drop(LINE).columns
    header = list(map(name_of, columns))
    if not (is_log_table(header, {}) and is_column_of("body", header[-1])):
        return [chunk]
    rows = []
    for row in map(MalformedRow._make, pl.read_parquet(chunk.malformed, glob=False).rows()):
        cells = _split_row(row, chunk.separator, len(columns))
        if cells is None:
            return [chunk]
        rows.append((*cells, row.line))
    frame = pl.DataFrame(rows, dict.fromkeys(columns, pl.String) | {LINE: pl.Int64}, orient="row")
    intact = replace(chunk, malformed=None)
    size = int(frame.estimated_size())
    return [intact, replace(intact, read=partial(_select, frame), rows=len(frame), bytes=size)]


def _split_row(row: MalformedRow, separator: str, width: int) -> list[str] | None:
    """Return a row's cells, or None unless it is one line whose only fault is in its last cell."""
    text = row.text.rstrip("\r\n")
    *cells, last = text.split(separator, width - 1)
    is_recoverable = (
        row.reason.startswith(_LOOSE_QUOTE_REASON)
        and "\n" not in text
        and len(cells) == width - 1
        and all(cell.count('"') % 2 == 0 for cell in cells)
        and last.startswith('"')
        and last.endswith('"')
    )
    if not is_recoverable:
        return None
    first_cells = next(csv.reader([separator.join(cells)], delimiter=separator))
    return [*first_cells, last[1:-1].replace('""', '"')]


def _select(frame: pl.DataFrame, is_wanted: ColumnFilter) -> pl.DataFrame:
    return frame.select(column for column in frame.columns if column == LINE or is_wanted(column))
