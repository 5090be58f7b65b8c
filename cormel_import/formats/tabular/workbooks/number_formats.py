"""Interpret a number by its Excel format, where the library (python-calamine) does not or errs.

Excel stores a date or a time as a *serial*: a number of days since 1900 or, in some files, 1904.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from cormel_import.formats.tabular.workbooks.cells import Position, SheetScan

# Files do not spell out their built-in formats. These codes have the same kinds of parts.
_BUILT_IN_CODES = {
    **dict.fromkeys([14, 15, 16, 17], "yyyy-mm-dd"),
    **dict.fromkeys([18, 19, 20, 21, 45, 47], "h:mm:ss"),
    22: "yyyy-mm-dd h:mm",
}
# The library takes these built-in formats of East Asian editions for plain numbers.
_EAST_ASIAN_CODES = {
    **dict.fromkeys([*range(27, 32), 36, *range(50, 59)], "yyyy-mm-dd"),
    **dict.fromkeys(range(32, 36), "h:mm:ss"),
}
_LITERAL = r'"[^"]*"|[\\_*].'
_ELAPSED_TIME = r"(?i)\[(h+|m+|s+)\]"
_EPOCH_1900 = datetime(1899, 12, 30)
_EPOCH_1904 = datetime(1904, 1, 1)
_MILLISECONDS_PER_DAY = 86_400_000
# Excel counts 29 February 1900, a day that never was.
_FALSE_LEAP_DAY = 60
_LAST_SERIAL = 2_957_003
# Below this many days, a number shown as a time is a length of time, and not a day in 1900.
_MAX_DURATION_DAYS = 1_000


@dataclass(frozen=True)
class NumberFormat:
    """Represents a format that changes what a number means.

    `padding` is a template such as `000-0000`.
    """

    padding: str = ""
    has_date: bool = False
    has_time: bool = False
    is_1904: bool = False
    is_unknown_to_library: bool = False

    @property
    def always_corrects(self) -> bool:
        """Return True if the library misreads every number of this format, not only odd ones."""
        return bool(self.padding) or self.is_unknown_to_library

    def correct(self, scan: SheetScan, position: Position, number: float) -> None:
        """Record a cell's real value in the scan, unless the library reads it correctly."""
        if self.padding:
            if number >= 0 and number % 1 == 0:
                scan.corrections[position] = zero_padded(int(number), self.padding)
        elif number < _MAX_DURATION_DAYS or self.is_unknown_to_library:
            self._correct_serial(scan, position, number)

    def _correct_serial(self, scan: SheetScan, position: Position, serial: float) -> None:
        """Record the date, time or duration that a serial means, or that it means none."""
        if not abs(serial) <= _LAST_SERIAL:
            scan.invalid_dates[position] = serial
            return
        elapsed = timedelta(milliseconds=round(serial * _MILLISECONDS_PER_DAY))
        if not self.has_date and serial < _MAX_DURATION_DAYS:
            scan.corrections[position] = elapsed if elapsed.days else (_EPOCH_1900 + elapsed).time()
        elif self.is_1904 and elapsed.days > -date(1904, 1, 1).toordinal():
            scan.corrections[position] = _EPOCH_1904 + elapsed
        elif serial < 0 or elapsed.days == _FALSE_LEAP_DAY:
            # Excel has no days before 1900, and other programs disagree by one on their numbers.
            scan.invalid_dates[position] = serial
        elif serial == 0 and not self.has_time:
            # This is how Excel displays the day 0.
            scan.errors[position] = "1900-01-00"
        elif elapsed.days == 0:
            scan.corrections[position] = (_EPOCH_1900 + elapsed).time()
        else:
            # The epoch allows for the false leap day, so the days before it need one more.
            missing_day = timedelta(days=1 if elapsed.days < _FALSE_LEAP_DAY else 0)
            scan.corrections[position] = _EPOCH_1900 + elapsed + missing_day


def formats_by_style(
    format_ids: Iterable[int], custom_codes: Mapping[int, str], is_1904: bool
) -> dict[int, NumberFormat]:
    """Return the formats of those cell styles that show a date, a time or leading zeros."""
    codes = {**_BUILT_IN_CODES, **_EAST_ASIAN_CODES, **custom_codes}
    formats = {}
    for style, format_id in enumerate(format_ids):
        code = codes.get(format_id, "")
        # Only the first section counts, which is for positive numbers.
        unquoted = re.sub(_LITERAL, "", code).partition(";")[0]
        letters = set(re.sub(r"\[[^\]]*\]|general|a/p|am/pm", "", unquoted.lower()))
        has_time = bool(letters & set("hs"))
        # An `m` means minutes beside hours or seconds, and otherwise a month.
        has_date = bool(letters & set("yd")) or ("m" in letters and not has_time)
        if padding := _padding(code):
            formats[style] = NumberFormat(padding)
        elif (has_date or has_time) and not re.search(_ELAPSED_TIME, unquoted):
            is_unknown = format_id in _EAST_ASIAN_CODES and format_id not in custom_codes
            formats[style] = NumberFormat(
                has_date=has_date,
                has_time=has_time,
                is_1904=is_1904,
                is_unknown_to_library=is_unknown,
            )
    return formats


def zero_padded(number: int, template: str) -> str:
    """Write a number's digits over the zeros of a template: 123 and `00-000` give `00-123`."""
    digits = list(str(number))
    characters = [
        digits.pop() if character == "0" and digits else character
        for character in reversed(template)
    ]
    return "".join([*digits, *reversed(characters)])


def _padding(code: str) -> str:
    """Return the template of a format that pads identifiers with zeros, or else nothing."""
    template = re.sub(r'\[[^\]]*\]|["\\]', "", code.partition(";")[0])
    has_decimals = "." in re.sub(_LITERAL, "", code)
    if has_decimals or not re.fullmatch(r"0[-0#./ ]*[0#]", template):
        return ""
    return template.replace("#", "0")
