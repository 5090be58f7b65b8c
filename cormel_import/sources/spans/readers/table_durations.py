"""Read a span table's durations, and refuse a column that may have thousands separators."""

import re
from decimal import Decimal
from typing import Any

from cormel_import.sources.spans.readers.table_columns import UNITS, Column

NUMBER = re.compile(r"-?[0-9]{1,25}([.,][0-9]{1,25})?([eE][-+]?[0-9]{1,2})?")

_GROUPED_OR_DECIMAL = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}")
_TOO_SHORT_TO_GROUP = re.compile(r"[0-9]{1,3}")
# These units seldom have fractions, so even a point may separate thousands.
_WHOLE_UNITS = ("us", "ns")


class DurationColumn:
    """Reads the cells of one column. `check` must follow the last of them."""

    def __init__(self, column: Column) -> None:
        self._name = column.name
        self._unit = column.unit or "ns"
        self._ambiguous: str | None = None
        self._is_ungrouped = False

    def nanoseconds(self, cell: Any) -> int | None:
        """Return the cell's duration, or None if it is empty."""
        text = "" if cell is None else str(cell).strip()
        if not text:
            return None
        if not NUMBER.fullmatch(text):
            raise ValueError(f"its {self._name} is {text!r:.50}, and not a number")
        match = _GROUPED_OR_DECIMAL.fullmatch(text) if isinstance(cell, str) else None
        if match is None:
            self._is_ungrouped |= not _TOO_SHORT_TO_GROUP.fullmatch(text)
        elif match[1] == "," or self._unit in _WHOLE_UNITS:
            self._ambiguous = self._ambiguous or text
        return round(Decimal(text.replace(",", ".")) * UNITS[self._unit])

    def check(self) -> None:
        """Raise ValueError if no cell tells whether a number such as `1,500` has a fraction."""
        if self._ambiguous and not self._is_ungrouped:
            whole = re.sub("[.,]", "", self._ambiguous)
            fraction = f"{self._ambiguous.replace(',', '.')}0"
            raise ValueError(
                f"has {self._ambiguous} in its column {self._name}, which may mean {whole} or "
                f"{fraction}. Write the column's numbers in one of those two ways"
            )
