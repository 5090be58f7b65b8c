"""Read the timestamps and durations in a span table's cells, as nanoseconds.

A cell that cannot be read raises ValueError, with a phrase that starts `its ...`.
"""

import re
from decimal import Decimal
from typing import Any

from cormel_import.formats.text.dates import AmbiguousDateError, parse_timestamp
from cormel_import.sources.spans.readers.table_columns import NANOSECONDS_PER_UNIT, Column

_NUMBER = re.compile(r"-?[0-9]{1,25}([.,][0-9]{1,25})?([eE][-+]?[0-9]{1,2})?")
# A spreadsheet saves a long number as it shows it, with at most six digits.
_SPREADSHEET_ROUNDED = re.compile(r"[0-9]([.,][0-9]{1,5})?E\+[0-9]+")
# The nanoseconds from 1973 to 2262. Within those years, the size of a number tells its unit.
_PLAUSIBLE_TIMESTAMPS = range(10**17, 1 << 63)

# In a number such as `1,500`, the mark may separate thousands or start a fraction.
_GROUPED_OR_DECIMAL = re.compile(r"[1-9][0-9]{0,2}(?P<mark>[.,])[0-9]{3}")
_TOO_SHORT_TO_GROUP = re.compile(r"[0-9]{1,3}")
# These units seldom have fractions, so even a point may separate thousands.
_WHOLE_UNITS = ("us", "ns")


def parse_date_time(text: str, column_name: str) -> int:
    """Convert a date and time to nanoseconds since 1970. Without a zone, it is read as UTC."""
    try:
        nanoseconds, offset_seconds = parse_timestamp(text)
    except ValueError as error:
        is_ambiguous = isinstance(error, AmbiguousDateError)
        cause = ", whose day and month could be either way round" if is_ambiguous else ""
        raise ValueError(
            f"its {column_name} is {text!r:.50}{cause}. Write times as 2024-12-31 23:59:59.5"
        ) from None
    return nanoseconds - (offset_seconds or 0) * NANOSECONDS_PER_UNIT["s"]


def parse_time_cell(text: str, column: Column, field: str) -> int | None:
    """Convert a date and time, or a number since 1970, to nanoseconds. An empty cell gives None."""
    text = text.strip()
    if not text:
        return None
    if not _NUMBER.fullmatch(text):
        return parse_date_time(text, column.name)
    if _SPREADSHEET_ROUNDED.fullmatch(text):
        raise ValueError(f"its {column.name} is {text}: a spreadsheet has rounded the times")
    number = int(text) if text.isdecimal() else Decimal(text.replace(",", "."))
    if column.unit or not number:
        return round(number * NANOSECONDS_PER_UNIT[column.unit or "ns"])
    for unit_size in NANOSECONDS_PER_UNIT.values():
        timestamp = round(number * unit_size)
        if timestamp in _PLAUSIBLE_TIMESTAMPS:
            return timestamp
    raise ValueError(
        f"its {column.name} is {text}, in no plain unit. Pass --column {field}={column.name}:UNIT"
    )


class DurationParser:
    """Reads one column of durations, and refuses it if it may have thousands separators.

    Call `check` after the last cell.
    """

    def __init__(self, column: Column) -> None:
        self._name = column.name
        self._unit = column.unit or "ns"
        self._first_ambiguous: str | None = None
        # True once a number such as `1500` or `1.5` has shown that thousands are not separated.
        self._is_ungrouped = False

    def parse(self, cell: Any) -> int | None:
        """Return the cell's duration in nanoseconds, or None if it is empty."""
        text = "" if cell is None else str(cell).strip()
        if not text:
            return None
        if not _NUMBER.fullmatch(text):
            raise ValueError(f"its {self._name} is {text!r:.50}, and not a number")
        match = _GROUPED_OR_DECIMAL.fullmatch(text) if isinstance(cell, str) else None
        if match is None:
            self._is_ungrouped |= not _TOO_SHORT_TO_GROUP.fullmatch(text)
        elif match["mark"] == "," or self._unit in _WHOLE_UNITS:
            self._first_ambiguous = self._first_ambiguous or text
        return round(Decimal(text.replace(",", ".")) * NANOSECONDS_PER_UNIT[self._unit])

    def check(self) -> None:
        """Raise ValueError if no cell tells whether a number such as `1,500` has a fraction."""
        example = self._first_ambiguous
        if example and not self._is_ungrouped:
            as_whole = re.sub("[.,]", "", example)
            as_fraction = f"{example.replace(',', '.')}0"
            raise ValueError(
                f"has {example} in its column {self._name}, which may mean {as_whole} or "
                f"{as_fraction}. Write the column's numbers in one of those two ways"
            )
