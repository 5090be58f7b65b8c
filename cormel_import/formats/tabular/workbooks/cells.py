"""Describe the cells of a sheet, and what a scan of the file learns about them.

"The library" is python-calamine, which reads the values. A *scan* is our own pass over the file.
"""

from dataclasses import dataclass, field
from datetime import date, time, timedelta
from string import ascii_uppercase
from typing import NamedTuple

CellValue = str | float | int | bool | date | time | timedelta | None
# A row and a column, both counted from 0.
Position = tuple[int, int]

# The library allocates every cell between a sheet's first and last value, filled or not.
MAX_SPARSE_CELLS = 10_000_000
MAX_CELLS_PER_VALUE = 50
# The library reads every number as a float, which may round an integer of so many digits.
LONG_INTEGER = "-?[0-9]{16,400}"


class Merge(NamedTuple):
    """Represents a range of merged cells. Its value is in the top left cell."""

    rows: range
    columns: range


@dataclass
class SheetScan:
    """Holds what the library misreads or omits on one sheet.

    A scan may skip a sheet with none of it.
    """

    name: str
    corrections: dict[Position, CellValue] = field(default_factory=dict)
    # What each error cell shows, such as `#DIV/0!`.
    errors: dict[Position, str] = field(default_factory=dict)
    # The numbers that are formatted as dates, but stand for no definite day.
    invalid_dates: dict[Position, float] = field(default_factory=dict)
    # The formulas that have no saved result.
    uncalculated: list[Position] = field(default_factory=list)
    merges: list[Merge] = field(default_factory=list)
    filled_rows: set[int] = field(default_factory=set)
    filled_columns: set[int] = field(default_factory=set)
    value_count: int = 0

    def count_value(self, row: int, column: int) -> None:
        """Record that a cell has a value."""
        self.filled_rows.add(row)
        self.filled_columns.add(column)
        self.value_count += 1

    def is_too_sparse(self) -> bool:
        """Return True if the values are so far apart that the library would exhaust memory."""
        if not self.value_count:
            return False
        height = max(self.filled_rows) - min(self.filled_rows) + 1
        width = max(self.filled_columns) - min(self.filled_columns) + 1
        return height * width > max(MAX_SPARSE_CELLS, MAX_CELLS_PER_VALUE * self.value_count)


def cell_name(position: Position) -> str:
    """Return a cell's name, such as `B3`."""
    row, column = position
    letters = ""
    while column >= 0:
        letters = ascii_uppercase[column % 26] + letters
        column = column // 26 - 1
    return f"{letters}{row + 1}"


def column_index(letters: str) -> int:
    """Return the index of the column with these letters: 0 for `A`."""
    number = 0
    for letter in letters.upper():
        number = 26 * number + ascii_uppercase.index(letter) + 1
    return number - 1
