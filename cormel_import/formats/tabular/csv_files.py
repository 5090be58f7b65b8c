"""CSV and its kin, as people save them: any usual separator, a title above, rows that are broken.

polars reads the cells. Before that, `csv_records` sorts out the rows, which polars cannot number.
"""

import csv
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, islice
from pathlib import Path

import numpy as np
import polars as pl

from cormel_import.errors import BadFileError
from cormel_import.files.opening import open_text
from cormel_import.formats.columns import column_for
from cormel_import.formats.tabular import pieces
from cormel_import.formats.tabular.csv_records import Dialect, Tidied, tidy
from cormel_import.formats.tabular.pieces import LINE, Piece, Reading, Wanted
from cormel_import.formats.tabular.streams import Window

_SEPARATORS = ",;\t|"
_TAIL_BYTES = 1 << 16


@dataclass(frozen=True)
class Layout:
    """`skipped` counts the lines before the first row."""

    dialect: Dialect
    names: list[str]
    skipped: int
    notices: tuple[str, ...]


def columns(path: Path, reading: Reading) -> list[str]:
    return _layout(path, reading).names


def cut(path: Path, reading: Reading, stem: Path) -> Iterator[Piece]:
    layout = _layout(path, reading)
    names = list(map(column_for, layout.names))
    with open_text(path, reading.encoding) as stream:
        for _ in range(layout.skipped):
            stream.readline()
        window = Window(path, stream, layout.skipped + 1)
        for own in (Path(f"{stem}-{number}") for number in count()):
            done = tidy(window.fill(), window.line, window.is_last, layout.dialect)
            window.advance(done.consumed, done.next_line)
            done = _without_footer(done) if window.is_done else done
            own.write_bytes(done.text)
            np.save(f"{own}.npy", done.lines)
            yield Piece(
                path,
                partial(_read, own, names),
                rows=len(done.lines),
                bytes=len(done.text),
                unit="line",
                untyped=frozenset(names),
                malformed=pieces.save_malformed(done.malformed, Path(f"{own}-malformed")),
                separator=layout.dialect.separator,
                notices=layout.notices,
            )
            if window.is_done:
                return


def _without_footer(done: Tidied) -> Tidied:
    lines = bytes(done.text[-_TAIL_BYTES:]).split(b"\n")[-3:-1]
    if len(lines) < 2 or lines[1].count(b'"') % 2:
        return done
    above, last = (
        next(csv.reader([line.decode(errors="replace").replace("\r", " ")]), [])[1:]
        for line in lines
    )
    if not pieces.is_footer(last, above):
        return done
    footer = (int(done.lines[-1]), pieces.FOOTER_REASON, lines[1][1:].decode())
    text = done.text[: -len(lines[1]) - 1]
    return replace(done, text=text, lines=done.lines[:-1], malformed=[*done.malformed, footer])


def _read(path: Path, names: list[str], wanted: Wanted) -> pl.DataFrame:
    # `tidy` puts a cell in front, for a row that starts with a BOM or has just one empty cell.
    schema = dict.fromkeys([LINE, *names], pl.String)
    with path.open("rb") as stream:
        rows = pl.scan_csv(stream, has_header=False, schema=schema, raise_if_empty=False)
        cells = rows.select(name for name in names if wanted(name)).collect()
    return pl.DataFrame([*cells, pl.Series(LINE, np.load(f"{path}.npy"))])


def _layout(path: Path, reading: Reading) -> Layout:
    with open_text(path, reading.encoding) as stream:
        lines = iter(partial(stream.readline, pieces.MAX_ROW_BYTES), "")
        skip = sum(1 for _ in islice(lines, reading.skip or 0))
        head, size = [], 0
        for line in islice(lines, pieces.HEADER_WITHIN_ROWS):
            head.append(line)
            if (size := size + len(line)) > pieces.MAX_ROW_BYTES // 8:
                break
    readings = {s: _rows(head, s, reading.quote) for s in reading.separator or _SEPARATORS}
    separator = max(readings, key=lambda s: _fit([*readings[s].values()], reading.expected))
    ends, rows = list(readings[separator]), list(readings[separator].values())
    if not any(map(pieces.reach, rows)) and (reading.header or not reading.columns):
        raise BadFileError(path, "is empty")
    if "\0" in "".join(head[:1]):
        raise BadFileError(path, "is not a table of text. If it has another format, name that")
    first = next((n for n, row in enumerate(rows) if pieces.reach(row)), 0)
    if reading.header and reading.skip is None:
        first = pieces.find_header(rows, reading.expected)
    start = [0, *ends][first]
    usual = max(Counter(len(row) for row in rows[first:] if row).most_common(1), default=[0])[0]
    header = rows[first] if reading.header else [""] * usual
    names = pieces.column_names(path, header, reading)
    # Some programs end each row with a separator.
    is_closed = usual == len(names) + 1 and all(not r[-1] for r in rows if len(r) == usual)
    leading = "".join(head[start : start + 1])
    dialect = Dialect(
        separator,
        reading.quote,
        has_spaces=0 < leading.count(separator) == leading.count(f"{separator} "),
        width=len(names),
        allowed=max(len(names) + is_closed, len(header) * reading.header),
        header=leading.rstrip("\r\n").encode(errors="replace") if reading.header else b"",
    )
    if not reading.header:
        return Layout(dialect, names, skip, ())
    notices = pieces.title_notice(path, rows[:first], skip + start + 1)
    return Layout(dialect, names, skip + ends[first], notices)


def _rows(lines: list[str], separator: str, quote: str) -> dict[int, list[str]]:
    """Each row, by the line on which it ends."""
    csv.field_size_limit(2 * pieces.MAX_ROW_BYTES)
    spaced = separator != " "
    rows = csv.reader(lines, delimiter=separator, quotechar=quote or None, skipinitialspace=spaced)
    return dict((rows.line_num, row) for row in rows)  # noqa: C402


def _fit(rows: list[list[str]], expected: frozenset[str]) -> tuple[int, int, int]:
    """How well a separator does: it gives the names that we expect, and rows of one width."""
    known = max((len(expected & set(map(pieces.folded, row))) for row in rows), default=0)
    widths = Counter(len(row) for row in rows if row)
    usual, rows_of_it = max(widths.most_common(1), default=(1, 0))
    return (known, widths.total() - widths[1] + rows_of_it, usual) if usual > 1 else (known, 0, 0)
