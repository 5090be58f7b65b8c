"""The ways in which text spells numbers, booleans, dates and times; and which of them a column has.

A column has a spelling only if every value fits it, and loses nothing by it.
"""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

import polars as pl

Convert = Callable[[pl.Expr], pl.Expr]

_SAMPLE = 40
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
_LOOSE_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_NO_VALUE = r"(?i:na|n/a|#n/a|#[a-z/0]+[!?]|-?inf|nan|null|none|nil|-|\\N|\?)"


@dataclass(frozen=True)
class Spelling:
    """`family` is the type as users name it. A column that has this spelling also has `implies`."""

    family: str
    pattern: str
    convert: Convert
    implies: tuple[str, ...] = ()
    # For numbers: the text as Python spells it, of which the float must keep every digit.
    plain: Convert | None = None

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


def _number(pattern: str, plain: Convert = lambda text: text, *implies: str) -> Spelling:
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


def _dates(name: str, pattern: str, *forms: str) -> dict[str, Spelling]:
    """Days in these forms, with spaces for their separators: alone, or with a time."""

    def convert(text: pl.Expr, clocks: Collection[str]) -> pl.Expr:
        text = text.str.replace_all(r"[-/., ]+", " ").str.replace(r"(?i)([0-9])([ap]m)$", "$1 $2")
        formats = (form + clock for form in forms for clock in clocks)
        return pl.coalesce(text.str.to_datetime(f, time_unit="us", strict=False) for f in formats)

    timed = f"{name} with time"
    return {
        name: Spelling("date", pattern, lambda text: convert(text, [""]).dt.date(), (timed,)),
        timed: Spelling(
            "datetime", f"({pattern}){_LOOSE_CLOCK}", lambda t: convert(t, _LOOSE_CLOCKS)
        ),
    }


_WIDER = ("float", "thousands", "gaps", "units")
_TWO_PARTS = "[0-9]{1,2}%s[0-9]{1,2}%s[0-9]{4}"
_MONTH = "[A-Za-z]{3,9}"

# In the order in which they are preferred.
SPELLINGS: dict[str, Spelling] = {
    "short": Spelling(
        "integer",
        "0|-?[1-9][0-9]{0,14}",
        _integer,
        ("integer", "whole", "groups", "comma", "spaced", *_WIDER),
    ),
    "integer": Spelling("integer", "0|-?[1-9][0-9]{0,18}", _integer),
    "whole": _number(rf"-?{_WHOLE}(\.0+)?", lambda text: text, *_WIDER),
    "float": _number(_FLOAT, lambda text: text, *_WIDER),
    "groups": Spelling(
        "integer",
        f"0|-?[1-9][0-9]{{0,14}}|{_THOUSANDS % ','}",
        lambda t: _integer(_without_commas(t)),
    ),
    "thousands": _number(rf"{_FLOAT}|{_THOUSANDS % ','}(\.[0-9]+)?", _without_commas),
    "comma": _number(rf"(-?{_WHOLE}|{_THOUSANDS % _GAP})(,[0-9]+)?{_EXPONENT}", _from_comma),
    # Without a comma anywhere, these may as well be phone numbers or addresses.
    "spaced": Spelling("text", f"0|-?[1-9][0-9]{{0,14}}|{_THOUSANDS % _GAP}", lambda text: text),
    "gaps": Spelling("text", f"{_FLOAT}|{_NO_VALUE}", lambda text: text),
    "units": Spelling(
        "text",
        r"-?[$€£¥₹] ?-?[0-9][0-9.,]*|-?[0-9][0-9.,]*\s?[$€£¥₹%]|" + _FLOAT,
        lambda text: text,
    ),
    "boolean": Spelling("boolean", "(?i:true|false)", lambda t: t.str.to_lowercase() == "true"),
    "date": Spelling(
        "date",
        _ISO,
        lambda text: text.str.to_date("%F", strict=False),
        ("datetime", "ymd", "ymd with time"),
    ),
    "datetime": Spelling("datetime", f"{_ISO}|{_MOMENT % 6}", _local("us")),
    "nanoseconds": Spelling(
        "datetime", f"(?:19|2[01]){_MOMENT.replace('{4}', '{2}', 1) % 9}", _local("ns")
    ),
    "utc": Spelling(
        "datetime",
        _MOMENT % 6 + _UTC,
        lambda t: _local("us")(t).dt.replace_time_zone("UTC"),
        ("offset",),
    ),
    "offset": Spelling(
        "datetime",
        f"{_MOMENT % 9}({_UTC}|{_OFFSET})",
        lambda t: with_offset(t).str.to_datetime("%FT%H:%M:%S%.f%#z", time_unit="us", strict=False),
    ),
    "time": Spelling(
        "time", _CLOCK + _SECONDS % 9, lambda t: t.str.to_time("%H:%M:%S%.f", strict=False)
    ),
    "offset time": Spelling("time", f"{_CLOCK}{_SECONDS % 9}({_UTC}|{_OFFSET})", with_offset),
    **_dates("ymd", "[0-9]{4}[-/][0-9]{1,2}[-/][0-9]{1,2}", "%Y %m %d"),
    **_dates("dmy", _TWO_PARTS % ("[-/.]", "[-/.]"), "%d %m %Y"),
    **_dates("mdy", _TWO_PARTS % ("[-/]", "[-/]"), "%m %d %Y"),
    **_dates(
        "named",
        f"[0-9]{{1,2}}[- ]{_MONTH}[- ][0-9]{{4}}|{_MONTH} [0-9]{{1,2}},? [0-9]{{4}}",
        *("%d %B %Y", "%B %d %Y"),
    ),
    # For a user who asks for floats, and so for rounding.
    "any float": Spelling("float", ".*", lambda text: text.cast(pl.Float64, strict=False)),
    "short year": Spelling(
        "text", f"[0-9]{{1,2}}/[0-9]{{1,2}}/[0-9]{{2}}{_LOOSE_CLOCK}", lambda t: t
    ),
}
TEMPORAL = frozenset(
    n for n, own in SPELLINGS.items() if own.family in ("date", "datetime", "time")
)


def spellings_of(column: pl.Series, among: Collection[str]) -> frozenset[str] | None:
    """Those that all its values fit. None if it has no values."""
    if (given := column.drop_nulls()).is_empty():
        return None
    sample = [text.strip() for text in given.head(_SAMPLE)]
    likely = [
        name
        for name, spelling in SPELLINGS.items()
        if name in among
        and name != "any float"
        and all(map(re.compile(spelling.pattern).fullmatch, sample))
    ]
    if not likely:
        return frozenset()
    values, found = given.unique().str.strip_chars().to_frame("text"), set[str]()
    for name in (name for name in likely if name not in found):
        if not values.select(SPELLINGS[name].checked(pl.col("text"))).to_series().has_nulls():
            found |= {name, *SPELLINGS[name].implies}
    return frozenset(found)
