"""Define the formats in which text writes numbers, booleans and times.

A *value format* is one way to write one type, such as `1.234,5` for a float. A column matches a
format only if every value fits it and loses nothing in conversion. A column may match several, and
`sources.tables.inference.column_types` chooses among them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import polars as pl

from cormel_import.formats.tabular.flattening import FLOAT_DIGITS
from cormel_import.formats.text.dates import (
    DAY_FIRST,
    MONTH_FIRST,
    parse_day,
    parse_time,
)

Converter = Callable[[pl.Expr], pl.Expr]

# East Asian keyboards type full-width forms, which lie at a fixed distance from ASCII's.
_FULL_WIDTH_OFFSET = 0xFEE0
_AS_ASCII = {chr(ord(plain) + _FULL_WIDTH_OFFSET): plain for plain in "0123456789.,-/:"} | {
    "\N{MINUS SIGN}": "-"
}
_INTEGER_PART = r"(0|[1-9][0-9]{0,14})"
_EXPONENT = r"([eE][-+][0-9]{1,3})?"
_FLOAT = rf"-?({_INTEGER_PART}(\.[0-9]+)?|\.[0-9]+){_EXPONENT}|-?[0-9]\.[0-9]+[eE][0-9]{{1,3}}"
# This template takes the separator of the groups.
_THOUSANDS = r"-?[1-9][0-9]{0,2}(%s[0-9]{3})+"
_GROUP_SEPARATOR = "[. \u00a0\u202f]"
_CLOCK = r"([01][0-9]|2[0-3]):[0-5][0-9]"
# This template, and so _TIMESTAMP, takes the greatest number of decimals.
_SECONDS = r":[0-5][0-9](\.[0-9]{1,%d}0*)?"
_ISO_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_TIMESTAMP = rf"{_ISO_DATE}[T ]{_CLOCK}({_SECONDS})?"
_UTC = r"(Z| ?UTC| ?\+00(:?00)?)"
_OFFSET = r" ?([-+](?:0[0-9]|1[0-7])):?([0-5][0-9])?"
_LOOSE_CLOCK = r"(,? [0-9]{1,2}:[0-5][0-9](:[0-5][0-9])?( ?[AaPp][Mm])?)?"
_NULL_WORD = r"(?i:na|n/a|#n/a|#[a-z/0]+[!?]|-?inf|nan|null|none|nil|-|\\N|\?)"
_NULL_DATE = (
    rf"{_NULL_WORD}|(?i:[-+]?infinity|nat)|0000-00-00([T ]00:00:00(\.0+)?)?|00[./]00[./]0000"
)
_DURATION = r"-?PT(0|[1-9][0-9]{0,8})H([0-5][0-9])M([0-5][0-9])(?:\.([0-9]{1,6}))?S"
_SECONDS_END = len("2024-03-01T12:00:00")
_DECIMALS_BY_UNIT = {"us": 6, "ns": 9}
_IMPLIED_BY_DATES = ("date forms", "date gaps")
_BOOLEAN = "(?i:true|false)"
_TRUE = "true|t|yes|y|on|1"
_FALSE = "false|f|no|n|off|0"
# Among the timestamps that fit one of these patterns, the formats tell apart only the days.
TIMESTAMP_TEMPLATES = [
    rf"^(?:[1-9][0-9]|0[1-9])[-/.0-9]{{8}}[T ]{_CLOCK}:[0-5][0-9]{fraction}{zone}$"
    for fraction in ("", r"\.[0-9]{1,6}0*", r"\.[0-9]{6}(?:[1-9][0-9]?|0[1-9]|[0-9]{2}[1-9])0*")
    for zone in ("", _UTC, "[-+](?:0[1-9]|1[0-4]):[0-5][0-9]")
]


@dataclass(frozen=True)
class ValueFormat:
    """Represents one way in which text writes the values of a type."""

    # The type as a mapping's `types` names it, such as "float".
    family: str
    pattern: str
    # Converts text that is known to fit.
    convert: Converter
    # The names of other formats that a column with this one has too, and which need no test.
    implies: tuple[str, ...] = ()
    # For floats: rewrites the text in Python's notation, to test that the float keeps every digit.
    to_plain_number: Converter | None = None
    # What sets its type apart from others of the family, such as "in UTC".
    variant: str = ""

    @property
    def result_type(self) -> str:
        """Return the name of the type that it gives. Formats of one type can share a column."""
        return f"{self.family} {self.variant}".strip()

    def convert_or_null(self, text: pl.Expr) -> pl.Expr:
        """Convert any text, with null for a value that does not fit."""
        fits = text.str.contains(f"^(?:{self.pattern})$")
        if self.to_plain_number:
            fits &= survives_as_float(self.to_plain_number(text))
        return pl.when(fits).then(self.convert(text))


def survives_as_float(text: pl.Expr) -> pl.Expr:
    """Return True for each number that keeps all its significant digits as a float."""
    return text.map_batches(_survive_as_floats, pl.Boolean, is_elementwise=True)


def _survive_as_floats(texts: pl.Series) -> pl.Series:
    def significant_digits(numbers: pl.Series) -> pl.Series:
        return numbers.str.replace_all(r"[eE].*|[-.]", "").str.strip_chars("0")

    # Short numbers always do, and so do those that were printed from floats. Few others remain.
    rows = ((texts.str.len_bytes() > FLOAT_DIGITS) | texts.str.contains_any(["e", "E"])).arg_true()
    doubtful = texts.gather(rows)
    round_trip = doubtful.cast(pl.Float64, strict=False).cast(pl.String)
    differs = doubtful.ne_missing(round_trip)
    is_rounded = significant_digits(doubtful.filter(differs)).ne_missing(
        significant_digits(round_trip.filter(differs))
    )
    return pl.repeat(True, len(texts), eager=True).scatter(
        rows.filter(differs).filter(is_rounded), False
    )


def normalize_offset(text: pl.Expr) -> pl.Expr:
    """Rewrite a timestamp or a time as Neo4j does: with `T`, seconds, and `Z` or `+01:00`."""
    text = text.str.replace(f"{_UTC}$", "Z").str.replace(rf"(:[0-9.]+){_OFFSET}$", "${1}${2}:${3}")
    text = text.str.replace(":$", ":00").str.replace(" ", "T")
    return text.str.replace(rf"((^|T){_CLOCK})([-+Z])", "${1}:00${4}")


def to_wall_clock(text: pl.Expr) -> pl.Expr:
    """Return a date and time as its own clock showed it, whatever its offset from UTC."""
    return _local_datetime_converter("us")(
        normalize_offset(text).str.replace(r"(Z|[-+][0-9]{2}:[0-9]{2})$", "")
    )


def _unchanged(text: pl.Expr) -> pl.Expr:
    return text


def _float_format(
    pattern: str, to_plain_number: Converter = _unchanged, implies: tuple[str, ...] = ()
) -> ValueFormat:
    def convert(text: pl.Expr) -> pl.Expr:
        return to_plain_number(text).cast(pl.Float64, strict=False)

    return ValueFormat("float", pattern, convert, implies, to_plain_number)


def _to_integer(text: pl.Expr) -> pl.Expr:
    return text.cast(pl.Int64, strict=False)


def _without_commas(text: pl.Expr) -> pl.Expr:
    return text.str.replace_all(",", "", literal=True)


def _from_decimal_comma(text: pl.Expr) -> pl.Expr:
    """Rewrite `1.234,5` as `1234.5`."""
    return text.str.replace_all(r"[.\s]", "").str.replace(",", ".", literal=True)


def _local_datetime_converter(unit: "pl._typing.TimeUnit") -> Converter:
    """Return a converter from ISO dates, with or without a time, to datetimes without a zone."""

    def convert(text: pl.Expr) -> pl.Expr:
        iso_text = text.str.replace(f"{_UTC}$", "").str.replace(" ", "T", literal=True)
        # Fill in a missing time, or missing seconds, with zeros.
        iso_text += pl.lit("0000-00-00T00:00:00").str.slice(iso_text.str.len_bytes())
        # polars parses a format of fixed width eight times as fast, so the fraction goes apart.
        seconds = iso_text.str.head(_SECONDS_END).str.to_datetime(
            "%Y-%m-%dT%H:%M:%S", time_unit="ms", strict=False, cache=False
        )
        decimals = _DECIMALS_BY_UNIT[unit]
        fraction = iso_text.str.slice(_SECONDS_END + 1, decimals).str.pad_end(decimals, "0")
        units: pl.Expr = seconds.to_physical() * 10 ** (decimals - 3) + _to_integer(fraction)
        return units.cast(pl.Datetime(unit))

    return convert


def _parse_regional_timestamps(order: str, texts: pl.Series) -> pl.Series:
    """Parse each different day and each different time once: a column has few of either."""
    time_texts = texts.str.extract("[0-9]{1,2}:.*$", 0)
    day_texts = texts.str.strip_suffix(time_texts.fill_null("")).str.strip_chars_end(", ")
    days = {text: parse_day(text).get(order) for text in day_texts.drop_nulls().unique()}
    times = {text: parse_time(text) for text in time_texts.drop_nulls().unique()}
    microseconds = {text: time and time.nanoseconds // 1000 for text, time in times.items()}
    midnights = day_texts.replace_strict(days, default=None, return_dtype=pl.Date)
    since_midnight = time_texts.fill_null("").replace_strict(
        microseconds | {"": 0}, return_dtype=pl.Int64
    )
    return midnights.cast(pl.Datetime("us")) + since_midnight.cast(pl.Duration("us"))


def _regional_date_formats(
    name: str, pattern: str, order: str = DAY_FIRST
) -> dict[str, ValueFormat]:
    """Return the two formats of days that have this pattern: alone, and with a time."""

    def convert(text: pl.Expr) -> pl.Expr:
        parse = partial(_parse_regional_timestamps, order)
        return text.map_batches(parse, pl.Datetime("us"), is_elementwise=True)

    timed = f"{name} with time"
    return {
        name: ValueFormat(
            "date", pattern, lambda text: convert(text).dt.date(), (timed, *_IMPLIED_BY_DATES)
        ),
        timed: ValueFormat("datetime", f"({pattern}){_LOOSE_CLOCK}", convert, _IMPLIED_BY_DATES),
    }


def _to_duration(text: pl.Expr) -> pl.Expr:
    """Convert a duration such as `PT36H15M00S`, which is how a sheet's reader writes one."""
    parts = text.str.extract_groups(_DURATION).struct
    length = pl.duration(
        hours=_to_integer(parts[0]),
        minutes=_to_integer(parts[1]),
        seconds=_to_integer(parts[2]),
        microseconds=_to_integer(parts[3].fill_null("").str.pad_end(6, "0")),
    )
    return pl.when(text.str.starts_with("-")).then(-length).otherwise(length)


def _unless_zero_date(text: pl.Expr) -> pl.Expr:
    """Return the text, but null for a placeholder such as MySQL's `0000-00-00`."""
    return pl.when(~text.str.starts_with("00")).then(text)


_IMPLIED_BY_NUMBERS = ("float", "thousands", "long numbers", "gaps", "units")
_COMMA_NUMBER = rf"(-?{_INTEGER_PART}|{_THOUSANDS % _GROUP_SEPARATOR})(,[0-9]+)?{_EXPONENT}"
_GROUPED_INTEGER = f"0|-?[1-9][0-9]{{0,14}}|{_THOUSANDS % _GROUP_SEPARATOR}"
# This template takes the two separators.
_YEAR_LAST = "[0-9]{1,2}%s[0-9]{1,2}%s[0-9]{4}"
_MONTH = "[A-Za-z]{3,9}"
_YEAR_FIRST = "[0-9]{4}[-/][0-9]{1,2}[-/][0-9]{1,2}"
_DAY_FIRST = _YEAR_LAST % ("[-/.]", "[-/.]")
_WITH_MONTH_NAME = f"[0-9]{{1,2}}[- ]{_MONTH}[- ][0-9]{{4}}|{_MONTH} [0-9]{{1,2}},? [0-9]{{4}}"
_ANY_DAY = f"{_YEAR_FIRST}|{_DAY_FIRST}|{_WITH_MONTH_NAME}"
_ANY_DATE = f"{_TIMESTAMP % 9}({_UTC}|{_OFFSET})?|({_ANY_DAY}){_LOOSE_CLOCK}"

# The formats, in order of preference. Those of the family "text" only explain why a column stays
# text. A database's load record stores these names, so they must not change. In the names, "gaps"
# means that some values are words such as NA, and "comma" means a decimal comma.
VALUE_FORMATS: dict[str, ValueFormat] = {
    # Integers of up to 15 digits, which a float also holds exactly.
    "short": ValueFormat(
        "integer",
        "0|-?[1-9][0-9]{0,14}",
        _to_integer,
        (
            "integer",
            "comma groups",
            "whole",
            "groups",
            "comma",
            "spaced",
            "comma gaps",
            *_IMPLIED_BY_NUMBERS,
        ),
    ),
    "integer": ValueFormat("integer", "0|-?[1-9][0-9]{0,18}", _to_integer),
    # 1.234.567 or 1 234 567
    "comma groups": ValueFormat(
        "integer", _GROUPED_INTEGER, lambda text: _to_integer(_from_decimal_comma(text))
    ),
    # 12 or 12.0
    "whole": _float_format(rf"-?{_INTEGER_PART}(\.0+)?", implies=_IMPLIED_BY_NUMBERS),
    "float": _float_format(_FLOAT, implies=_IMPLIED_BY_NUMBERS),
    # 1,234,567
    "groups": ValueFormat(
        "integer",
        f"0|-?[1-9][0-9]{{0,14}}|{_THOUSANDS % ','}",
        lambda text: _to_integer(_without_commas(text)),
    ),
    # 1,234.5
    "thousands": _float_format(rf"{_FLOAT}|{_THOUSANDS % ','}(\.[0-9]+)?", _without_commas),
    # 1.234,5
    "comma": _float_format(_COMMA_NUMBER, _from_decimal_comma, implies=("comma gaps",)),
    # Without a comma anywhere, these may as well be phone numbers or addresses.
    "spaced": ValueFormat("text", _GROUPED_INTEGER, _unchanged),
    "long numbers": ValueFormat("text", _FLOAT, _unchanged),
    "gaps": ValueFormat("text", f"{_FLOAT}|{_NULL_WORD}", _unchanged),
    "comma gaps": ValueFormat("text", f"{_COMMA_NUMBER}|{_NULL_WORD}", _unchanged),
    # $5, 5%, (5) or 5-
    "units": ValueFormat(
        "text",
        r"-?[$€£¥₹] ?-?[0-9][0-9.,]*|-?[0-9][0-9.,]*\s?[$€£¥₹%]|\([0-9][0-9.,]*\)|[0-9][0-9.,]*-|"
        + _FLOAT,
        _unchanged,
    ),
    "boolean": ValueFormat(
        "boolean", _BOOLEAN, lambda text: text.str.to_lowercase() == "true", ("boolean gaps",)
    ),
    "boolean gaps": ValueFormat("text", f"{_BOOLEAN}|{_NULL_WORD}", _unchanged),
    "date": ValueFormat(
        "date",
        _ISO_DATE,
        lambda text: text.str.to_date("%F", strict=False),
        ("datetime", "ymd", "ymd with time", "iso date gaps", *_IMPLIED_BY_DATES),
    ),
    "datetime": ValueFormat(
        "datetime",
        f"{_ISO_DATE}|{_TIMESTAMP % 6}",
        _local_datetime_converter("us"),
        _IMPLIED_BY_DATES,
    ),
    # Only the years 1900 to 2199, since nanoseconds do not reach far in 64 bits.
    "nanoseconds": ValueFormat(
        "datetime",
        f"(?:19|2[01]){_TIMESTAMP.replace('{4}', '{2}', 1) % 9}",
        _local_datetime_converter("ns"),
        variant="in nanoseconds",
    ),
    "utc": ValueFormat(
        "datetime",
        _TIMESTAMP % 6 + _UTC,
        lambda text: _local_datetime_converter("us")(text).dt.replace_time_zone("UTC"),
        ("offset", *_IMPLIED_BY_DATES),
        variant="in UTC",
    ),
    "offset": ValueFormat(
        "datetime",
        f"{_TIMESTAMP % 9}({_UTC}|{_OFFSET})",
        lambda text: normalize_offset(text).str.to_datetime(
            "%FT%H:%M:%S%.f%#z", time_unit="us", strict=False
        ),
        variant="with offset",
    ),
    "time": ValueFormat(
        "time", _CLOCK + _SECONDS % 9, lambda text: text.str.to_time("%H:%M:%S%.f", strict=False)
    ),
    "offset time": ValueFormat(
        "time", f"{_CLOCK}{_SECONDS % 9}({_UTC}|{_OFFSET})", normalize_offset, variant="with offset"
    ),
    "duration": ValueFormat("duration", _DURATION, _to_duration),
    **_regional_date_formats("ymd", _YEAR_FIRST),
    **_regional_date_formats(DAY_FIRST, _DAY_FIRST),
    **_regional_date_formats(MONTH_FIRST, _YEAR_LAST % ("[-/]", "[-/]"), MONTH_FIRST),
    **_regional_date_formats("named", _WITH_MONTH_NAME),
    # Dates in a mix of the formats above.
    "date forms": ValueFormat("text", _ANY_DATE, _unless_zero_date, ("date gaps",)),
    "date gaps": ValueFormat("text", f"{_ANY_DATE}|{_NULL_DATE}", _unchanged),
    "iso date gaps": ValueFormat("text", f"{_ISO_DATE}|{_NULL_DATE}", _unchanged),
    "short year": ValueFormat(
        "text", f"[0-9]{{1,2}}/[0-9]{{1,2}}/[0-9]{{2}}{_LOOSE_CLOCK}", _unchanged
    ),
    # These are never inferred. A user who declares the type accepts rounding and lost zeros.
    "any float": ValueFormat("float", ".*", lambda text: text.cast(pl.Float64, strict=False)),
    "any integer": ValueFormat(
        "integer",
        r"[-+]?[0-9]+(\.0{1,2}|\.0{4,})?",
        lambda text: _to_integer(text.str.replace(r"\.0+$", "")),
    ),
    "any boolean": ValueFormat(
        "boolean", f"(?i:{_TRUE}|{_FALSE})", lambda text: text.str.contains(f"^(?i:{_TRUE})$")
    ),
}
TEMPORAL_FORMATS = frozenset(
    name
    for name, value_format in VALUE_FORMATS.items()
    if value_format.family in ("date", "datetime", "time")
) | {"date forms", "date gaps", "iso date gaps"}


def normalize_text(texts: pl.Series) -> pl.Series:
    """Return texts as the formats expect them: stripped, and with ASCII digits and signs."""
    return texts.str.strip_chars().str.replace_many(list(_AS_ASCII), list(_AS_ASCII.values()))
