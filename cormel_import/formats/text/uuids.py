"""UUIDs that a file holds as 16 bytes, in their usual spelling."""

import polars as pl


def as_uuids(raw: pl.Series) -> pl.Series:
    return raw.bin.encode("hex").str.replace("(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")
