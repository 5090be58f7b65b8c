"""Read the timestamps and durations in a span table's cells, as nanoseconds.

A cell that cannot be read raises ValueError, with a phrase that starts `its ...`.
"""

import re
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np

from cormel_import.formats.otlp.wire import SIZE_MASK
from cormel_import.formats.text.dates import AmbiguousDateError, parse_timestamp
from cormel_import.sources.spans.readers.otlp_columns import (
    Nanoseconds,
    to_nanoseconds,
    whole_numbers,
)
from cormel_import.sources.spans.readers.tables.cells import as_text
from cormel_import.sources.spans.readers.tables.columns import NANOSECONDS_PER_UNIT, Column
from cormel_import.sources.spans.values.columns import Mask, Values, map_to_array
from cormel_import.sources.spans.values.kernels import take_second_fractions
from cormel_import.sources.spans.values.tree import NULL, TEXT

_NUMBER = re.compile(r"-?[0-9]{1,25}([.,][0-9]{1,25})?([eE][-+]?[0-9]{1,2})?")
# A spreadsheet saves a long number as it shows it, with at most six digits.
_SPREADSHEET_ROUNDED = re.compile(r"[0-9]([.,][0-9]{1,5})?E\+[0-9]+")
# The nanoseconds from 1973 to 2262. Within those years, the size of a number tells its unit.
_PLAUSIBLE_TIMESTAMPS = range(10**17, 1 << 63)

_TIME_WITHOUT_ZONE = r"^[0-9-]{10} [0-9:.]+$"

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


def read_times(cells: Values, column: Column, field: str) -> Nanoseconds:
    """Convert dates and times, or numbers since 1970, to nanoseconds. An empty cell gives 0."""
    parse = partial(_parse_time_cell, column=column, field=field)
    numbers = whole_numbers(cells)
    unit_size = NANOSECONDS_PER_UNIT[column.unit] if column.unit else None
    if unit_size is None:
        # The smallest number tells the unit of all that are plausible in it.
        positive = numbers[numbers > 0]
        unit_size = (_infer_unit_size(int(positive.min())) if len(positive) else None) or 1
        numbers = np.where(numbers >= _PLAUSIBLE_TIMESTAMPS.start // unit_size, numbers, -1)
    is_text = (cells.kinds == TEXT) & (numbers < 0)
    if not is_text.any():
        return to_nanoseconds(cells, numbers, unit_size, parse)
    # Without their fractions of a second, few of the texts are distinct.
    buffer = cells.tree.buffer
    copies = buffer.concatenate(cells.payloads[is_text])
    text_fractions = np.empty(len(copies), np.int64)
    take_second_fractions(buffer.data, copies, text_fractions)
    fractions = np.zeros(len(cells), np.int64)
    fractions[is_text] = text_fractions
    whole_seconds = cells.with_rows(is_text, Values.of_kind(cells.tree, TEXT, copies))
    try:
        return to_nanoseconds(whole_seconds, numbers, unit_size, parse) + fractions
    except ValueError:
        # The error must quote the cell as it was written.
        return to_nanoseconds(cells, numbers, unit_size, parse)


def any_time_lacks_zone(cells: Values) -> bool:
    """Return True if a cell has a time as ClickHouse writes it by default."""
    texts = cells.texts()
    # These two ways of writing UTC are far quicker to rule out.
    in_utc = texts.str.ends_with("Z") | texts.str.ends_with("+00:00")
    return not in_utc.all() and bool(texts.str.contains(_TIME_WITHOUT_ZONE).any())


def _parse_time_cell(cell: Any, column: Column, field: str) -> int | None:
    text = as_text(cell).strip()
    if not text:
        return None
    if not _NUMBER.fullmatch(text):
        return parse_date_time(text, column.name)
    if _SPREADSHEET_ROUNDED.fullmatch(text):
        raise ValueError(f"its {column.name} is {text}: a spreadsheet has rounded the times")
    number = int(text) if text.isdecimal() else Decimal(text.replace(",", "."))
    if column.unit or not number:
        return round(number * NANOSECONDS_PER_UNIT[column.unit or "ns"])
    if unit_size := _infer_unit_size(number):
        return round(number * unit_size)
    advice = f". Pass --column {field}={column.name}:UNIT" if field else ""
    raise ValueError(f"its {column.name} is {text}, in no plain unit{advice}")


def _infer_unit_size(number: int | Decimal) -> int | None:
    """Return the nanoseconds in the unit that makes this number a plausible time, if any does."""
    sizes = NANOSECONDS_PER_UNIT.values()
    return next((size for size in sizes if round(number * size) in _PLAUSIBLE_TIMESTAMPS), None)


class DurationParser:
    """Reads one column of durations, and refuses it if it may have thousands separators.

    Call `check` after the last cells.
    """

    def __init__(self, column: Column) -> None:
        self._name = column.name
        self._unit = column.unit or "ns"
        self._first_ambiguous: str | None = None
        # True once a number such as `1500` or `1.5` has shown that thousands are not separated.
        self._is_ungrouped = False

    def read(self, cells: Values) -> tuple[Nanoseconds, Mask]:
        """Return the durations in nanoseconds, and whether each cell has one."""
        numbers = whole_numbers(cells)
        is_whole = numbers >= 0
        is_long = (numbers > 999) | (cells.slices_of(TEXT) & SIZE_MASK > 3)
        self._is_ungrouped |= bool((is_whole & is_long).any())
        durations = to_nanoseconds(cells, numbers, NANOSECONDS_PER_UNIT[self._unit], self._parse)
        is_given = cells.kinds > NULL
        may_be_blank = (cells.kinds == TEXT) & ~is_whole & (durations == 0)
        is_given[may_be_blank] = map_to_array(
            lambda text: bool(text.strip()), np.bool_, cells[may_be_blank]
        )
        return durations, is_given

    def _parse(self, cell: Any) -> int | None:
        """Return the cell's duration in nanoseconds, or None if it is empty."""
        text = str(cell).strip()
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
