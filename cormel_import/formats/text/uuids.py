"""Format the UUIDs that a file stores as 16 bytes."""

import polars as pl


def format_uuids(raw: pl.Series) -> pl.Series:
    """Return binary UUIDs as the usual text: hexadecimal digits in five groups."""
    return raw.bin.encode("hex").str.replace("(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")
