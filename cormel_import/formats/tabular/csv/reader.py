"""Read delimited text as people save it: any usual separator, a title above, some broken rows.

polars cannot number lines or go on past a broken row. So `row_scanner` first copies each chunk's
good rows to a scratch file as plain CSV, and polars parses that copy when the chunk is read.
"""

import re
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl

from cormel_import.files.decompression import open_text
from cormel_import.formats.column_names import column_for
from cormel_import.formats.tabular import totals
from cormel_import.formats.tabular.chunks import (
    LINE,
    Chunk,
    ColumnFilter,
    MalformedRow,
    ReadOptions,
    save_malformed,
)
from cormel_import.formats.tabular.csv.ambiguities import check_ambiguities
from cormel_import.formats.tabular.csv.layout import find_layout
from cormel_import.formats.tabular.csv.row_scanner import ScannedRows, scan_rows
from cormel_import.formats.tabular.text_buffer import TextBuffer

# How much of a chunk's end is searched for totals.
_TAIL_BYTES = 1 << 16


def column_names(path: Path, options: ReadOptions) -> list[str]:
    """Return the names of the file's columns."""
    return find_layout(path, options).names


def make_chunks(path: Path, options: ReadOptions, scratch_prefix: Path) -> list[Chunk]:
    """Scan the whole file, and return its chunks."""
    layout = find_layout(path, options)
    columns = list(map(column_for, layout.names))
    file_chunks = []
    last_rows: list[bytes] = []
    with open_text(path, options.encoding) as stream:
        for _ in range(layout.skipped_lines):
            stream.readline()
        buffer = TextBuffer(path, stream, layout.skipped_lines + 1)
        for number in count():
            scanned = scan_rows(buffer.fill(), buffer.line, buffer.is_last, layout.dialect)
            check_ambiguities(path, buffer.data, buffer.line, scanned, layout.dialect, options)
            buffer.advance(scanned.bytes_consumed, scanned.next_line)
            if scanned.text:
                last_rows = bytes(scanned.text[-_TAIL_BYTES:]).splitlines()[-totals.LAST_ROWS :]
            copy = Path(f"{scratch_prefix}-{number}")
            copy.write_bytes(scanned.text)
            np.save(f"{copy}.npy", scanned.lines)
            malformed = _malformed_rows(scanned, options)
            file_chunks.append(
                Chunk(
                    path,
                    partial(_read_chunk, copy, columns),
                    rows=len(scanned.lines),
                    bytes=len(scanned.text),
                    unit="line",
                    untyped=frozenset(columns),
                    malformed=save_malformed(malformed, Path(f"{copy}-malformed")),
                    separator=layout.dialect.separator,
                    notices=layout.notices,
                )
            )
            if buffer.is_exhausted:
                break
    if totals.may_hold_totals(b"\n".join(last_rows).decode(errors="replace")):
        return totals.reject_totals(file_chunks, scratch_prefix)
    return file_chunks


def _malformed_rows(scanned: ScannedRows, options: ReadOptions) -> list[MalformedRow]:
    """Return the broken rows, less the lines known not to be rows: closing lines and comments."""
    return [
        row
        for row in scanned.malformed
        if not re.fullmatch(totals.CLOSING_LINE, row.text.strip())
        and not (options.comment and row.text.startswith(options.comment))
    ]


def _read_chunk(copy: Path, columns: list[str], is_wanted: ColumnFilter) -> pl.DataFrame:
    """Parse a chunk's copy, with every cell as text."""
    # Each copied row starts with an extra empty cell. LINE only serves as a name for it here.
    schema = dict.fromkeys([LINE, *columns], pl.String)
    with copy.open("rb") as stream:
        rows = pl.scan_csv(stream, has_header=False, schema=schema, raise_if_empty=False)
        cells = rows.select(column for column in columns if is_wanted(column)).collect()
    return pl.DataFrame([*cells, pl.Series(LINE, np.load(f"{copy}.npy"))])
