"""Interpret CorMel's TimeStamp field, to which the schema gives no unit."""

import polars as pl

from cormel_import.formats.text.timestamps import format_iso

# Since 1974, each unit has its own range of numbers. These are the upper limits of microseconds,
# milliseconds and seconds, each with the microseconds in that unit. Larger values are nanoseconds.
_UNITS = ((10**17, 1), (10**14, 10**3), (10**11, 10**6))


def microseconds(stamps: pl.Expr) -> pl.Expr:
    """Convert timestamps to microseconds since 1970. The size of each value tells its unit."""
    converted = stamps // 1000
    for limit, factor in _UNITS:
        is_in_unit = stamps.is_between(-limit, limit, "none")
        converted = pl.when(is_in_unit).then(stamps * factor).otherwise(converted)
    return converted


def microseconds_in_cypher(stamp: str) -> str:
    """Return the Cypher expression that converts a timestamp as `microseconds` does."""
    cases = (
        f"WHEN abs({stamp}) < {limit} THEN {stamp} * {factor}" for limit, factor in _UNITS[::-1]
    )
    return "\n  ".join(["CASE", *cases, f"ELSE {stamp} / 1000 END"])


def format_cormel_time(stamp: int) -> str:
    """Return a timestamp in ISO 8601, or as a number if it is no plausible time."""
    try:
        return format_iso(pl.select(microseconds(pl.lit(stamp, pl.Int64))).item())
    except OverflowError:
        return str(stamp)
