"""Reject the rows of a text table or a sheet that are totals, and not data."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from cormel_import.formats.tabular.chunks import (
    FOOTER_REASON,
    LINE,
    Chunk,
    Wanted,
    save_malformed,
)

# What programs print below a table. It is never data.
CLOSING_LINE = (
    r"```|\\\.|\([0-9]+ (rows?|records?)( affected)?\)|[0-9]+ rows? (in set.*|selected\.)"
)
# A firm or a product may be called by one of these words.
_TOTAL_WORDS = "totals?|sum|summe|gesamt"
_CERTAIN_LABEL = re.compile(rf"(?i)((grand |sub ?)totals?:?|({_TOTAL_WORDS}):|{CLOSING_LINE})")
_POSSIBLE_LABEL = re.compile(f"(?i){_TOTAL_WORDS}")
# In a column of numbers, such a cell can only label a summary.
_SUMMARY_LABEL = (
    rf"(?i)^\s*((.* )?(sub)?({_TOTAL_WORDS})( for .*| of .*| [0-9].*)?|average|mean):?\s*$"
)
# A few lines of notes may follow the last total.
LAST_ROWS = 5
_NUMBER = r"^\s*[-+]?[$€£¥₹]? ?-?[0-9][0-9.,\s]*([eE][-+]?[0-9]+)?[$€£¥₹%]?\s*$"
# A total may be rounded, or be the sum of values that are shown rounded.
_LEAST_TOLERANCE = 1e-9
_GREATEST_TOLERANCE = 0.002


def may_hold_totals(text: str) -> bool:
    """Tell quickly, by the text of a table's last rows, whether it may have any totals."""
    return bool(re.search(f"(?i){_TOTAL_WORDS}|average|mean", text) or _CERTAIN_LABEL.search(text))


def is_total_label(text: str) -> bool:
    """Return True if a cell's whole text is what a row of totals may start with."""
    return bool(_POSSIBLE_LABEL.fullmatch(text) or _CERTAIN_LABEL.fullmatch(text))


def without_totals(pieces: list[Chunk], stem: Path) -> list[Chunk]:
    """Move the totals of a file's pieces to their malformed rows."""
    filled = [piece for piece in pieces if piece.rows]
    if sum(piece.rows for piece in filled) < 2:
        return pieces
    last_rows = filled[-1].read(_every_column).tail(LAST_ROWS)
    lines = _labels_among_numbers(last_rows, filled)
    if not lines and _is_total(last_rows.tail(1), filled):
        lines = [last_rows[LINE][-1]]
    if not lines:
        return pieces
    return [_without(piece, lines, Path(f"{stem}-totals-{n}")) for n, piece in enumerate(pieces)]


def _without(piece: Chunk, lines: list[int], path: Path) -> Chunk:
    totals = piece.read(_every_column).filter(pl.col(LINE).is_in(lines))
    if totals.is_empty():
        return piece
    malformed = pl.read_parquet(piece.malformed, glob=False).rows() if piece.malformed else []
    for row in totals.iter_slices(1):
        text = row.drop(LINE).cast(pl.String).write_csv(include_header=False).rstrip("\n")
        malformed.append((row[LINE].item(), FOOTER_REASON, text))
    return replace(
        piece,
        read=partial(_other_rows, piece.read, totals[LINE].to_list()),
        rows=piece.rows - len(totals),
        malformed=save_malformed(malformed, path),
    )


def _first_cell(row: dict[str, Any]) -> tuple[str, str]:
    """Return the column and the text of a row's first cell that is not empty."""
    cells = ((name, str(cell).strip()) for name, cell in row.items() if cell and name != LINE)
    return next(cells, ("", ""))


def _labels_among_numbers(last_rows: pl.DataFrame, pieces: list[Chunk]) -> list[int]:
    """Return the lines of totals, and of notes below them, in a column that else has numbers."""
    for row in reversed(last_rows.rows(named=True)):
        column, label = _first_cell(row)
        if re.search(_SUMMARY_LABEL, label):
            break
    else:
        return []
    lines: list[int] = []
    has_numbers = False
    for piece in pieces:
        cells = piece.read(column.__eq__)
        is_number = cells[column].cast(pl.String).str.contains(r"^\s*[0-9][^a-zA-Z]*$")
        words = cells.filter(~is_number)
        is_label = words[column].cast(pl.String).str.contains(_SUMMARY_LABEL)
        if not (is_label | (words[LINE] > row[LINE])).all():
            return []
        has_numbers |= is_number.any()
        lines += words[LINE].to_list()
    return lines if has_numbers else []


def _is_total(last_row: pl.DataFrame, pieces: list[Chunk]) -> bool:
    """Decide by the row's first word and, if that could be a name, by the sums above it."""
    row = last_row.row(0, named=True)
    _, label = _first_cell(row)
    if _CERTAIN_LABEL.fullmatch(label):
        return True
    if not _POSSIBLE_LABEL.fullmatch(label):
        return False
    line = row.pop(LINE)
    numbers = {name: str(cell) for name, cell in row.items() if re.match(_NUMBER, str(cell))}
    sums = {(name, mark): 0.0 for name in numbers for mark in ".,"}
    for piece in pieces:
        above = _other_rows(piece.read, [line], numbers.__contains__).cast(pl.String)
        for name, mark in sums:
            sums[name, mark] += float(_as_numbers(above[name], mark).sum())
    rows = sum(piece.rows for piece in pieces) - 1
    return any(_is_near(numbers[name], mark, total, rows) for (name, mark), total in sums.items())


def _is_near(text: str, mark: str, total: float, rows: int) -> bool:
    shown = _as_numbers(pl.Series([text]), mark).item()
    if not shown:
        return False
    decimals = len(re.sub(r"\D", "", text.partition(mark)[2]))
    rounding = 0.5 * rows / 10**decimals if decimals else 0
    tolerance = min(rounding, _GREATEST_TOLERANCE * abs(total)) + _LEAST_TOLERANCE * abs(total)
    return bool(abs(shown - total) <= tolerance)


def _as_numbers(texts: pl.Series, mark: str) -> pl.Series:
    digits = texts.str.replace_all(f"[^-0-9eE{mark}]", "").str.replace(mark, ".", literal=True)
    return digits.cast(pl.Float64, strict=False)


def _every_column(_: str) -> bool:
    return True


def _other_rows(
    read: Callable[[Wanted], pl.DataFrame], lines: list[int], wanted: Wanted
) -> pl.DataFrame:
    return read(wanted).filter(~pl.col(LINE).is_in(lines))
