"""Write intervals of months, days and time as ISO 8601 text, since a month has no fixed length."""

import struct


def interval_text(months: int, days: int, nanoseconds: int) -> str:
    """Return text such as `P1M2DT3.5S`, which Cypher's `duration` function reads."""
    seconds, fraction = divmod(abs(nanoseconds), 10**9)
    time = f"{'-' if nanoseconds < 0 else ''}{seconds}.{fraction:09}".rstrip("0").rstrip(".")
    return f"P{months}M{days}DT{time}S"


def decode_interval(encoded: bytes) -> str:
    """Return the text of an interval in the twelve bytes that Parquet and Avro use."""
    months, days, milliseconds = struct.unpack("<3I", encoded)
    return interval_text(months, days, milliseconds * 10**6)
