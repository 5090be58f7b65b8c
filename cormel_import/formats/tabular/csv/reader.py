"""Read delimited text as people save it: any usual separator, a title above, some broken rows.

polars cannot number lines or go on past a broken row, so `row_scanner` parses the text. A chunk is
a range of the file, which is parsed again whenever the chunk is read.
"""

import re
from functools import partial
from itertools import count
from pathlib import Path

import polars as pl

from cormel_import.formats.column_names import column_for
from cormel_import.formats.tabular import totals
from cormel_import.formats.tabular.chunks import (
    Chunk,
    ColumnFilter,
    MalformedRow,
    ReadOptions,
    save_malformed,
)
from cormel_import.formats.tabular.csv.ambiguities import check_ambiguities
from cormel_import.formats.tabular.csv.dialect import Dialect
from cormel_import.formats.tabular.csv.layout import find_layout
from cormel_import.formats.tabular.csv.row_scanner import (
    ScannedRows,
    lacks_its_end,
    read_columns,
    scan_rows,
)
from cormel_import.formats.tabular.text_buffer import TextBuffer, TextRange

# How much of a chunk's end is searched for totals.
_TAIL_BYTES = 1 << 16


def column_names(path: Path, options: ReadOptions) -> list[str]:
    """Return the names of the file's columns."""
    return find_layout(path, options).names


def make_chunks(path: Path, options: ReadOptions, scratch_prefix: Path) -> list[Chunk]:
    """Scan the whole file, and return its chunks."""
    layout = find_layout(path, options)
    dialect = layout.dialect
    columns = list(map(column_for, layout.names))
    buffer = TextBuffer(path, options.encoding, scratch_prefix, layout.skipped_lines)
    file_chunks = []
    last_rows = b""
    for number in count():
        first_line = buffer.line
        scanned = scan_rows(buffer.fill(), first_line, buffer.is_last, dialect)
        check_ambiguities(path, buffer.data, first_line, scanned, dialect, options)
        text = buffer.first_bytes(scanned.bytes_consumed)
        buffer.advance(scanned.bytes_consumed, scanned.next_line)
        rows = len(scanned.ranges)
        if rows:
            ranges = scanned.ranges[-totals.LAST_ROWS :].tolist()
            last_rows = b"\n".join(buffer.data[start:end] for start, end in ranges)
        malformed = _malformed_rows(scanned, options)
        all_rows = rows + len(scanned.malformed)
        file_chunks.append(
            Chunk(
                path,
                partial(_read_chunk, text, first_line, dialect, all_rows, columns),
                rows=rows,
                bytes=text.size,
                unit="line",
                untyped=frozenset(columns),
                malformed=save_malformed(malformed, Path(f"{scratch_prefix}-{number}-malformed")),
                separator=dialect.separator,
                is_cheap_to_reread=True,
                is_cut_short=any(_is_cut_short(row, buffer) for row in malformed[-1:]),
                notices=layout.notices,
            )
        )
        if buffer.is_exhausted:
            break
    if totals.may_hold_totals(last_rows[-_TAIL_BYTES:].decode(errors="replace")):
        return totals.reject_totals(file_chunks, scratch_prefix)
    return file_chunks


def _is_cut_short(row: MalformedRow, buffer: TextBuffer) -> bool:
    """Return True if the file ends within this row, which lacks fields and is no total."""
    is_total = totals.may_hold_totals(row.text)
    return lacks_its_end(row.reason) and not is_total and buffer.ends_within(row.text)


def _malformed_rows(scanned: ScannedRows, options: ReadOptions) -> list[MalformedRow]:
    """Return the broken rows, less the lines known not to be rows: closing lines and comments."""
    return [
        row
        for row in scanned.malformed
        if not re.fullmatch(totals.CLOSING_LINE, row.text.strip())
        and not (options.comment and row.text.startswith(options.comment))
    ]


def _read_chunk(
    text: TextRange,
    first_line: int,
    dialect: Dialect,
    row_count: int,
    columns: list[str],
    is_wanted: ColumnFilter,
) -> pl.DataFrame:
    """Read a chunk from its file, with every cell as text."""
    names = {index: column for index, column in enumerate(columns) if is_wanted(column)}
    return read_columns(text.read(), first_line, dialect, row_count, names)
