"""CSV and its kin, as people save them: any usual separator, a title above, rows that are broken.

polars reads the cells. Before that, `csv_records` sorts out the rows, which polars cannot number.
"""

import re
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl

from cormel_import.files.decompression import open_text
from cormel_import.formats.column_names import column_for
from cormel_import.formats.tabular import chunks as pieces
from cormel_import.formats.tabular import totals
from cormel_import.formats.tabular.chunks import LINE, Chunk, Reading, Wanted
from cormel_import.formats.tabular.csv.ambiguities import check_piece
from cormel_import.formats.tabular.csv.layout import find_layout
from cormel_import.formats.tabular.csv.row_scanner import Tidied, tidy
from cormel_import.formats.tabular.streams import Window

_TAIL_BYTES = 1 << 16


def columns(path: Path, reading: Reading) -> list[str]:
    return find_layout(path, reading).names


def cut(path: Path, reading: Reading, stem: Path) -> Iterator[Chunk]:
    layout = find_layout(path, reading)
    names = list(map(column_for, layout.names))
    found = []
    last_rows: list[bytes] = []
    with open_text(path, reading.encoding) as stream:
        for _ in range(layout.skipped):
            stream.readline()
        window = Window(path, stream, layout.skipped + 1)
        for copy in (Path(f"{stem}-{number}") for number in count()):
            tidied = tidy(window.fill(), window.line, window.is_last, layout.dialect)
            check_piece(path, window.data, window.line, tidied, layout.dialect, reading)
            window.advance(tidied.consumed, tidied.next_line)
            last_rows = (
                bytes(tidied.text[-_TAIL_BYTES:]).splitlines()[-totals.LAST_ROWS :] or last_rows
            )
            copy.write_bytes(tidied.text)
            np.save(f"{copy}.npy", tidied.lines)
            malformed = _malformed_rows(tidied, reading)
            found.append(
                Chunk(
                    path,
                    partial(_read, copy, names),
                    rows=len(tidied.lines),
                    bytes=len(tidied.text),
                    unit="line",
                    untyped=frozenset(names),
                    malformed=pieces.save_malformed(malformed, Path(f"{copy}-malformed")),
                    separator=layout.dialect.separator,
                    notices=layout.notices,
                )
            )
            if window.is_done:
                break
    if totals.may_hold_totals(b"\n".join(last_rows).decode(errors="replace")):
        found = totals.without_totals(found, stem)
    yield from found


def _malformed_rows(tidied: Tidied, reading: Reading) -> list[tuple[int, str, str]]:
    """Leave out the lines that are known not to be rows: closing lines and declared comments."""
    return [
        (line, reason, text)
        for line, reason, text in tidied.malformed
        if not re.fullmatch(totals.CLOSING_LINE, text.strip())
        and not (reading.comment and text.startswith(reading.comment))
    ]


def _read(path: Path, names: list[str], wanted: Wanted) -> pl.DataFrame:
    # `tidy` puts a cell in front, for a row that starts with a BOM or has just one empty cell.
    schema = dict.fromkeys([LINE, *names], pl.String)
    with path.open("rb") as stream:
        rows = pl.scan_csv(stream, has_header=False, schema=schema, raise_if_empty=False)
        cells = rows.select(name for name in names if wanted(name)).collect()
    return pl.DataFrame([*cells, pl.Series(LINE, np.load(f"{path}.npy"))])
