"""Read text in Neo4j's own notation as a value of a type that polars lacks, or holds only in part.

The text stays as it is, in a struct that names its type (see `graph.values.text_type`), and Neo4j
parses it.
"""

import polars as pl

from cormel_import.graph.values import POINT_TEXT_PATTERN, text_type
from cormel_import.sources.tables.transform.casts import display_values
from cormel_import.sources.tables.transform.row_errors import CheckedValues, keep_where, row_error

_DATE = r"[+-]?[0-9]{4,9}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])"
_TIME = r"([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]{1,9})?)?"
_OFFSET = r"(Z|[+-](0[0-9]|1[0-7]):[0-5][0-9](:[0-5][0-9])?|[+-]18:00(:00)?)"
_ZONE = r"\[[A-Za-z0-9/_+-]+\]"
_COUNT = "-?[0-9]+"
_CLOCK_PARTS = rf"T({_COUNT}H)?({_COUNT}M)?({_COUNT}(\.[0-9]{{1,9}})?S)?"
_PATTERNS = {
    "date": _DATE,
    "localtime": _TIME,
    "time": _TIME + _OFFSET,
    "localdatetime": f"{_DATE}T{_TIME}",
    "datetime": f"{_DATE}T{_TIME}({_OFFSET}|{_ZONE}|{_OFFSET}{_ZONE})",
    "duration": rf"P({_COUNT}Y)?({_COUNT}M)?({_COUNT}W)?({_COUNT}D)?({_CLOCK_PARTS})?",
    "point": POINT_TEXT_PATTERN,
}
# The leap years repeat after this many years.
_CALENDAR_CYCLE = 400
_MAX_LATITUDE = 90


def to_typed_text(values: pl.Series, type_name: str, name: str) -> CheckedValues:
    """Mark text, or lists of it, as a type. A row whose text has another form gets an error."""

    def is_valid(text: pl.Expr) -> pl.Expr:
        has_form = text.str.contains(f"^{_PATTERNS[type_name]}$") & ~text.str.contains("^PT?$|T$")
        return (has_form & _exists(text, type_name)).fill_null(False)

    def wrap(text: pl.Expr) -> pl.Expr:
        return pl.struct(text.alias(type_name))

    dtype: pl.DataType = text_type(type_name)
    column = pl.col("values")
    if values.dtype == pl.List(pl.String):
        dtype = pl.List(dtype)
        passes = column.list.eval(is_valid(pl.element())).list.all()
        typed = column.list.eval(wrap(pl.element()))
    elif values.dtype == pl.String:
        passes = is_valid(column)
        typed = wrap(column)
    else:
        passes = pl.repeat(False, pl.len())
        typed = pl.lit(None, dtype)
    result = values.to_frame("values").select(pl.when(passes).then(typed).cast(dtype)).to_series()
    is_invalid = result.is_null() & values.is_not_null()
    if not is_invalid.any():
        return CheckedValues(result)
    problem = f"no {type_name} in Neo4j's notation"
    message = f"{name} is " + display_values(values) + f", which is {problem}"
    reason = row_error(f"{name} is {problem}", message)
    return CheckedValues(result, keep_where(is_invalid, reason))


def _exists(text: pl.Expr, type_name: str) -> pl.Expr:
    """Test whether Neo4j can make a value of text that has the right form."""
    if type_name == "point":
        return _is_real_point(text)
    return _has_real_date(text) if _PATTERNS[type_name].startswith(_DATE) else pl.lit(True)


def _has_real_date(text: pl.Expr) -> pl.Expr:
    """Test whether the month has the day. Neo4j's years reach further than those of polars."""
    year = text.str.extract("^([+-]?[0-9]+)").cast(pl.Int64, strict=False)
    month_and_day = text.str.extract("[0-9](-[0-9]{2}-[0-9]{2})")
    similar_year = (2000 + year % _CALENDAR_CYCLE).cast(pl.String)
    return (similar_year + month_and_day).str.to_date("%Y-%m-%d", strict=False).is_not_null()


def _is_real_point(text: pl.Expr) -> pl.Expr:
    """Test whether the coordinates suit their coordinate system."""
    parts = text.str.extract_groups(POINT_TEXT_PATTERN).struct
    system = parts["crs"]
    has_its_dimensions = parts["z"].is_not_null() == system.str.ends_with("-3d")
    is_on_earth = parts["y"].cast(pl.Float64).abs() <= _MAX_LATITUDE
    return has_its_dimensions & (is_on_earth | system.str.starts_with("cartesian"))
