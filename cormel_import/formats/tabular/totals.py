"""Reject the rows of a text table or a sheet that are totals, and not data.

A row's *label* is its first cell that is not empty. A row is a total if its label can mean nothing
else, if the label stands in a column of numbers, or if the row holds the sum of a column.
"""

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
    ColumnFilter,
    MalformedRow,
    every_column,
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
_MIN_TOLERANCE = 1e-9
_MAX_TOLERANCE = 0.002


def may_hold_totals(text: str) -> bool:
    """Tell quickly, by the text of a table's last rows, whether it may have any totals."""
    return bool(re.search(f"(?i){_TOTAL_WORDS}|average|mean", text) or _CERTAIN_LABEL.search(text))


def is_total_label(text: str) -> bool:
    """Return True if a cell's whole text is what a row of totals may start with."""
    return bool(_POSSIBLE_LABEL.fullmatch(text) or _CERTAIN_LABEL.fullmatch(text))


def reject_totals(chunks: list[Chunk], scratch_prefix: Path) -> list[Chunk]:
    """Return a file's chunks with any totals moved to their malformed rows."""
    filled = [chunk for chunk in chunks if chunk.rows]
    if sum(chunk.rows for chunk in filled) < 2:
        return chunks
    last_rows = filled[-1].read(every_column).tail(LAST_ROWS)
    lines = _labels_among_numbers(last_rows, filled)
    if not lines and _is_total(last_rows.tail(1), filled):
        lines = [last_rows[LINE][-1]]
    if not lines:
        return chunks
    return [
        _reject_lines(chunk, lines, Path(f"{scratch_prefix}-totals-{number}"))
        for number, chunk in enumerate(chunks)
    ]


def _reject_lines(chunk: Chunk, lines: list[int], malformed_file: Path) -> Chunk:
    """Return a chunk with these lines moved to its malformed rows."""
    is_total = pl.col(LINE).is_in(lines)
    # Most chunks have no totals, which their line numbers alone show.
    if chunk.read(lambda _: False).filter(is_total).is_empty():
        return chunk
    totals = chunk.read(every_column).filter(is_total)
    malformed: list[MalformedRow] = []
    if chunk.malformed:
        malformed += map(MalformedRow._make, pl.read_parquet(chunk.malformed, glob=False).rows())
    for row in totals.iter_slices(1):
        text = row.drop(LINE).cast(pl.String).write_csv(include_header=False).rstrip("\n")
        malformed.append(MalformedRow(row[LINE].item(), FOOTER_REASON, text))
    return replace(
        chunk,
        read=partial(_read_other_rows, chunk.read, totals[LINE].to_list()),
        rows=chunk.rows - len(totals),
        malformed=save_malformed(malformed, malformed_file),
    )


def _first_cell(row: dict[str, Any]) -> tuple[str, str]:
    """Return the column and the text of a row's first cell that is not empty."""
    cells = ((name, str(cell).strip()) for name, cell in row.items() if cell and name != LINE)
    return next(cells, ("", ""))


def _labels_among_numbers(last_rows: pl.DataFrame, chunks: list[Chunk]) -> list[int]:
    """Return the lines of totals, and of notes below them, in a column of numbers."""
    # Find the last row with a summary's label. Its column is the one to examine.
    for row in reversed(last_rows.rows(named=True)):
        column, label = _first_cell(row)
        if re.search(_SUMMARY_LABEL, label):
            break
    else:
        return []
    lines: list[int] = []
    has_numbers = False
    for chunk in chunks:
        cells = chunk.read({column}.__contains__)
        is_number = cells[column].cast(pl.String).str.contains(r"^\s*[0-9][^a-zA-Z]*$")
        non_numbers = cells.filter(~is_number)
        is_label = non_numbers[column].cast(pl.String).str.contains(_SUMMARY_LABEL)
        if not (is_label | (non_numbers[LINE] > row[LINE])).all():
            return []
        has_numbers |= is_number.any()
        lines += non_numbers[LINE].to_list()
    return lines if has_numbers else []


def _is_total(last_row: pl.DataFrame, chunks: list[Chunk]) -> bool:
    """Decide by the row's first word and, if that could be a name, by the sums above it."""
    row = last_row.row(0, named=True)
    _, label = _first_cell(row)
    if _CERTAIN_LABEL.fullmatch(label):
        return True
    if not _POSSIBLE_LABEL.fullmatch(label):
        return False
    line = row.pop(LINE)
    numbers = {name: str(cell) for name, cell in row.items() if re.match(_NUMBER, str(cell))}
    # The decimal mark is not known yet, so each column is summed with both.
    sums = {(name, decimal_mark): 0.0 for name in numbers for decimal_mark in ".,"}
    for chunk in chunks:
        above = _read_other_rows(chunk.read, [line], numbers.__contains__).cast(pl.String)
        for name, decimal_mark in sums:
            sums[name, decimal_mark] += float(_parse_numbers(above[name], decimal_mark).sum())
    rows = sum(chunk.rows for chunk in chunks) - 1
    return any(
        _matches_sum(numbers[name], decimal_mark, total, rows)
        for (name, decimal_mark), total in sums.items()
    )


def _matches_sum(text: str, decimal_mark: str, total: float, rows: int) -> bool:
    """Return True if a cell shows `total`, allowing for the rounding of `rows` values."""
    number = _parse_numbers(pl.Series([text]), decimal_mark).item()
    if not number:
        return False
    decimals = len(re.sub(r"\D", "", text.partition(decimal_mark)[2]))
    rounding = 0.5 * rows / 10**decimals if decimals else 0
    tolerance = min(rounding, _MAX_TOLERANCE * abs(total)) + _MIN_TOLERANCE * abs(total)
    return bool(abs(number - total) <= tolerance)


def _parse_numbers(texts: pl.Series, decimal_mark: str) -> pl.Series:
    """Parse numbers, ignoring currency signs and separators of thousands."""
    digits = texts.str.replace_all(f"[^-0-9eE{decimal_mark}]", "").str.replace(
        decimal_mark, ".", literal=True
    )
    return digits.cast(pl.Float64, strict=False)


def _read_other_rows(
    read: Callable[[ColumnFilter], pl.DataFrame], lines: list[int], is_wanted: ColumnFilter
) -> pl.DataFrame:
    """Read a chunk without the rows on these lines."""
    return read(is_wanted).filter(~pl.col(LINE).is_in(lines))
