"""The ways in which text spells numbers, booleans, dates and times; and which of them a column has.

A column has a spelling only if every value fits it, and loses nothing by it.
"""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

import polars as pl

from cormel_import.formats.text.dates import (
    DAY_AND_TIME,
    DAY_FIRST,
    MONTH_FIRST,
    parse_day,
    parse_time,
)

Convert = Callable[[pl.Expr], pl.Expr]

_SAMPLE = 40
# East Asian keyboards type full-width forms, which lie at a fixed distance from ASCII's.
_AS_ASCII = {chr(ord(plain) + 0xFEE0): plain for plain in "0123456789.,-/:"} | {
    "\N{MINUS SIGN}": "-"
}
_WHOLE = r"(0|[1-9][0-9]{0,14})"
_EXPONENT = r"([eE][-+][0-9]{1,3})?"
_FLOAT = rf"-?({_WHOLE}(\.[0-9]+)?|\.[0-9]+){_EXPONENT}|-?[0-9]\.[0-9]+[eE][0-9]{{1,3}}"
_THOUSANDS = r"-?[1-9][0-9]{0,2}(%s[0-9]{3})+"
_GAP = "[. \u00a0\u202f]"
_CLOCK = r"([01][0-9]|2[0-3]):[0-5][0-9]"
_SECONDS = r":[0-5][0-9](\.[0-9]{1,%d}0*)?"
_ISO = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_MOMENT = rf"{_ISO}[T ]{_CLOCK}({_SECONDS})?"
_UTC, _OFFSET = r"(Z| ?UTC| ?\+00(:?00)?)", r" ?([-+](?:0[0-9]|1[0-7])):?([0-5][0-9])?"
_LOOSE_CLOCK = r"(,? [0-9]{1,2}:[0-5][0-9](:[0-5][0-9])?( ?[AaPp][Mm])?)?"
_NO_VALUE = r"(?i:na|n/a|#n/a|#[a-z/0]+[!?]|-?inf|nan|null|none|nil|-|\\N|\?)"
_NO_DATE = rf"{_NO_VALUE}|(?i:[-+]?infinity|nat)|0000-00-00([T ]00:00:00(\.0+)?)?|00[./]00[./]0000"
_DURATION = r"-?PT(0|[1-9][0-9]{0,8})H([0-5][0-9])M([0-5][0-9])(?:\.([0-9]{1,6}))?S"
_DATE_NOTES = ("date forms", "date gaps")
_BOOLEAN = "(?i:true|false)"
_TRUE = "true|t|yes|y|on|1"
_FALSE = "false|f|no|n|off|0"


@dataclass(frozen=True)
class Spelling:
    """`family` is the type as users name it. A column that has this spelling also has `implies`."""

    family: str
    pattern: str
    convert: Convert
    implies: tuple[str, ...] = ()
    # For numbers: the text as Python spells it, of which the float must keep every digit.
    plain: Convert | None = None
    # What tells it from the other types of its family, as a zone does.
    variant: str = ""

    @property
    def result(self) -> str:
        """Name the type that it gives. Spellings with the same one can share a column."""
        return f"{self.family} {self.variant}".strip()

    def checked(self, text: pl.Expr) -> pl.Expr:
        """Null for a value that does not fit."""
        fits = text.str.contains(f"^(?:{self.pattern})$")
        if self.plain:
            fits &= survives_as_float(self.plain(text))
        return pl.when(fits).then(self.convert(text))


def survives_as_float(text: pl.Expr) -> pl.Expr:
    def digits(number: pl.Expr) -> pl.Expr:
        return number.str.replace_all(r"[eE].*|[-.]", "").str.strip_chars("0")

    # Fifteen digits always do, and the test costs less on the few others alone.
    doubtful = pl.when((text.str.len_bytes() > 15) | text.str.contains_any(["e", "E"])).then(text)
    again = doubtful.cast(pl.Float64, strict=False).cast(pl.String)
    return doubtful.is_null() | (digits(doubtful) == digits(again)).fill_null(False)


def with_offset(text: pl.Expr) -> pl.Expr:
    """A date and time, or a time, with its own offset from UTC, as Neo4j writes them."""
    text = text.str.replace(f"{_UTC}$", "Z").str.replace(rf"(:[0-9.]+){_OFFSET}$", "${1}${2}:${3}")
    text = text.str.replace(":$", ":00").str.replace(" ", "T")
    return text.str.replace(rf"((^|T){_CLOCK})([-+Z])", "${1}:00${4}")


def without_offset(text: pl.Expr) -> pl.Expr:
    """Return a date and time as its own clock showed it, whatever its offset from UTC."""
    return _local("us")(with_offset(text).str.replace(r"(Z|[-+][0-9]{2}:[0-9]{2})$", ""))


def _as_it_is(text: pl.Expr) -> pl.Expr:
    return text


def _number(pattern: str, plain: Convert = _as_it_is, *implies: str) -> Spelling:
    return Spelling(
        "float", pattern, lambda t: plain(t).cast(pl.Float64, strict=False), implies, plain
    )


def _integer(text: pl.Expr) -> pl.Expr:
    return text.cast(pl.Int64, strict=False)


def _without_commas(text: pl.Expr) -> pl.Expr:
    return text.str.replace_all(",", "", literal=True)


def _from_comma(text: pl.Expr) -> pl.Expr:
    return text.str.replace_all(r"[.\s]", "").str.replace(",", ".", literal=True)


def _local(unit: "pl._typing.TimeUnit") -> Convert:
    def convert(text: pl.Expr) -> pl.Expr:
        whole = text.str.replace(f"{_UTC}$", "").str.replace(" ", "T", literal=True)
        whole += pl.lit("0000-00-00T00:00:00").str.slice(whole.str.len_bytes())
        return whole.str.to_datetime("%FT%H:%M:%S%.f", time_unit=unit, strict=False)

    return convert


def _regional_timestamps(order: str, texts: pl.Series) -> pl.Series:
    """Parse each different day and each different time once: a column has few of either."""
    day_texts, time_texts = texts.str.extract_groups(DAY_AND_TIME).struct.unnest()
    days = {text: parse_day(text).get(order) for text in day_texts.drop_nulls().unique()}
    times = {text: parse_time(text) for text in time_texts.drop_nulls().unique()}
    microseconds = {text: time and time.nanoseconds // 1000 for text, time in times.items()}
    midnights = day_texts.replace_strict(days, default=None, return_dtype=pl.Date)
    since_midnight = time_texts.fill_null("").replace_strict(
        microseconds | {"": 0}, return_dtype=pl.Int64
    )
    return midnights.cast(pl.Datetime("us")) + since_midnight.cast(pl.Duration("us"))


def _dates(name: str, pattern: str, order: str = DAY_FIRST) -> dict[str, Spelling]:
    """Return the spellings of days that have this pattern: alone, and with a time."""

    def convert(text: pl.Expr) -> pl.Expr:
        parse = partial(_regional_timestamps, order)
        return text.map_batches(parse, pl.Datetime("us"), is_elementwise=True)

    timed = f"{name} with time"
    return {
        name: Spelling(
            "date", pattern, lambda text: convert(text).dt.date(), (timed, *_DATE_NOTES)
        ),
        timed: Spelling("datetime", f"({pattern}){_LOOSE_CLOCK}", convert, _DATE_NOTES),
    }


def _duration(text: pl.Expr) -> pl.Expr:
    """Convert a duration such as `PT36H15M00S`, which is how a sheet's reader writes one."""
    parts = text.str.extract_groups(_DURATION).struct
    length = pl.duration(
        hours=_integer(parts[0]),
        minutes=_integer(parts[1]),
        seconds=_integer(parts[2]),
        microseconds=_integer(parts[3].fill_null("").str.pad_end(6, "0")),
    )
    return pl.when(text.str.starts_with("-")).then(-length).otherwise(length)


def _unless_zero_date(text: pl.Expr) -> pl.Expr:
    return pl.when(~text.str.starts_with("00")).then(text)


_WIDER = ("float", "thousands", "long numbers", "gaps", "units")
_COMMA_NUMBER = rf"(-?{_WHOLE}|{_THOUSANDS % _GAP})(,[0-9]+)?{_EXPONENT}"
_GROUPED_BY_GAPS = f"0|-?[1-9][0-9]{{0,14}}|{_THOUSANDS % _GAP}"
_TWO_PARTS = "[0-9]{1,2}%s[0-9]{1,2}%s[0-9]{4}"
_MONTH = "[A-Za-z]{3,9}"
_YEAR_FIRST = "[0-9]{4}[-/][0-9]{1,2}[-/][0-9]{1,2}"
_DAY_FIRST = _TWO_PARTS % ("[-/.]", "[-/.]")
_NAMED = f"[0-9]{{1,2}}[- ]{_MONTH}[- ][0-9]{{4}}|{_MONTH} [0-9]{{1,2}},? [0-9]{{4}}"
_ANY_DATE = f"{_MOMENT % 9}({_UTC}|{_OFFSET})?|({_YEAR_FIRST}|{_DAY_FIRST}|{_NAMED}){_LOOSE_CLOCK}"

# In the order in which they are preferred. Those of the family text only explain why a column stays
# text. A database's load record stores these names, so they must not change.
SPELLINGS: dict[str, Spelling] = {
    "short": Spelling(
        "integer",
        "0|-?[1-9][0-9]{0,14}",
        _integer,
        ("integer", "comma groups", "whole", "groups", "comma", "spaced", "comma gaps", *_WIDER),
    ),
    "integer": Spelling("integer", "0|-?[1-9][0-9]{0,18}", _integer),
    "comma groups": Spelling("integer", _GROUPED_BY_GAPS, lambda t: _integer(_from_comma(t))),
    "whole": _number(rf"-?{_WHOLE}(\.0+)?", _as_it_is, *_WIDER),
    "float": _number(_FLOAT, _as_it_is, *_WIDER),
    "groups": Spelling(
        "integer",
        f"0|-?[1-9][0-9]{{0,14}}|{_THOUSANDS % ','}",
        lambda t: _integer(_without_commas(t)),
    ),
    "thousands": _number(rf"{_FLOAT}|{_THOUSANDS % ','}(\.[0-9]+)?", _without_commas),
    "comma": _number(_COMMA_NUMBER, _from_comma, "comma gaps"),
    # Without a comma anywhere, these may as well be phone numbers or addresses.
    "spaced": Spelling("text", _GROUPED_BY_GAPS, _as_it_is),
    "long numbers": Spelling("text", _FLOAT, _as_it_is),
    "gaps": Spelling("text", f"{_FLOAT}|{_NO_VALUE}", lambda text: text),
    "comma gaps": Spelling("text", f"{_COMMA_NUMBER}|{_NO_VALUE}", _as_it_is),
    "units": Spelling(
        "text",
        r"-?[$€£¥₹] ?-?[0-9][0-9.,]*|-?[0-9][0-9.,]*\s?[$€£¥₹%]|\([0-9][0-9.,]*\)|[0-9][0-9.,]*-|"
        + _FLOAT,
        _as_it_is,
    ),
    "boolean": Spelling(
        "boolean", _BOOLEAN, lambda t: t.str.to_lowercase() == "true", ("boolean gaps",)
    ),
    "boolean gaps": Spelling("text", f"{_BOOLEAN}|{_NO_VALUE}", _as_it_is),
    "date": Spelling(
        "date",
        _ISO,
        lambda text: text.str.to_date("%F", strict=False),
        ("datetime", "ymd", "ymd with time", "iso date gaps", *_DATE_NOTES),
    ),
    "datetime": Spelling("datetime", f"{_ISO}|{_MOMENT % 6}", _local("us"), _DATE_NOTES),
    "nanoseconds": Spelling(
        "datetime",
        f"(?:19|2[01]){_MOMENT.replace('{4}', '{2}', 1) % 9}",
        _local("ns"),
        variant="in nanoseconds",
    ),
    "utc": Spelling(
        "datetime",
        _MOMENT % 6 + _UTC,
        lambda t: _local("us")(t).dt.replace_time_zone("UTC"),
        ("offset", *_DATE_NOTES),
        variant="in UTC",
    ),
    "offset": Spelling(
        "datetime",
        f"{_MOMENT % 9}({_UTC}|{_OFFSET})",
        lambda t: with_offset(t).str.to_datetime("%FT%H:%M:%S%.f%#z", time_unit="us", strict=False),
        variant="with offset",
    ),
    "time": Spelling(
        "time", _CLOCK + _SECONDS % 9, lambda t: t.str.to_time("%H:%M:%S%.f", strict=False)
    ),
    "offset time": Spelling(
        "time", f"{_CLOCK}{_SECONDS % 9}({_UTC}|{_OFFSET})", with_offset, variant="with offset"
    ),
    "duration": Spelling("duration", _DURATION, _duration),
    **_dates("ymd", _YEAR_FIRST),
    **_dates(DAY_FIRST, _DAY_FIRST),
    **_dates(MONTH_FIRST, _TWO_PARTS % ("[-/]", "[-/]"), MONTH_FIRST),
    **_dates("named", _NAMED),
    "date forms": Spelling("text", _ANY_DATE, _unless_zero_date, ("date gaps",)),
    "date gaps": Spelling("text", f"{_ANY_DATE}|{_NO_DATE}", _as_it_is),
    "iso date gaps": Spelling("text", f"{_ISO}|{_NO_DATE}", _as_it_is),
    "short year": Spelling(
        "text", f"[0-9]{{1,2}}/[0-9]{{1,2}}/[0-9]{{2}}{_LOOSE_CLOCK}", _as_it_is
    ),
    # These are for a user who asks for the type, and so for rounding or for dropping zeros.
    "any float": Spelling("float", ".*", lambda text: text.cast(pl.Float64, strict=False)),
    "any integer": Spelling(
        "integer",
        r"[-+]?[0-9]+(\.0{1,2}|\.0{4,})?",
        lambda t: _integer(t.str.replace(r"\.0+$", "")),
    ),
    "any boolean": Spelling(
        "boolean", f"(?i:{_TRUE}|{_FALSE})", lambda text: text.str.contains(f"^(?i:{_TRUE})$")
    ),
}
TEMPORAL = frozenset(
    name for name, spelling in SPELLINGS.items() if spelling.family in ("date", "datetime", "time")
) | {"date forms", "date gaps", "iso date gaps"}


def trimmed(texts: pl.Series) -> pl.Series:
    """Return texts as spellings take them: stripped, and with ASCII digits and signs."""
    return texts.str.strip_chars().str.replace_many(list(_AS_ASCII), list(_AS_ASCII.values()))


def spellings_of(column: pl.Series, among: Collection[str]) -> frozenset[str] | None:
    """Those that all its values fit. None if it has no values."""
    if (given := column.drop_nulls()).is_empty():
        return None
    sample = trimmed(given.head(_SAMPLE)).to_list()
    likely = [
        name
        for name, spelling in SPELLINGS.items()
        if name in among
        and not name.startswith("any ")
        and all(map(re.compile(spelling.pattern).fullmatch, sample))
    ]
    if not likely:
        return frozenset()
    values, found = trimmed(given.unique()).to_frame("text"), set[str]()
    for name in (name for name in likely if name not in found):
        if not values.select(SPELLINGS[name].checked(pl.col("text"))).to_series().has_nulls():
            found |= {name, *SPELLINGS[name].implies}
    return frozenset(found)


def misfits(column: pl.Series, family: str) -> pl.Series:
    """Return the different values, trimmed, that no spelling of a family can read."""
    values = trimmed(column.drop_nulls().unique(maintain_order=True)).to_frame("text")
    for spelling in SPELLINGS.values():
        if spelling.family == family and len(values):
            values = values.filter(spelling.checked(pl.col("text")).is_null())
    return values["text"]
