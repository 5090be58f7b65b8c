"""Provide the attributes of resources as columns that can be joined to spans.

An attribute's column name ends in `%` and its type. A resource's column has a marker before that
type, so that it never collides with a span's attribute of the same name.
"""

from collections.abc import Callable

import polars as pl

from cormel_import.formats.column_names import name_of, typed_column
from cormel_import.sources.spans.assembly.origins import resource_nodes
from cormel_import.sources.spans.assembly.partitions import SpanSpills
from cormel_import.sources.spans.assembly.structure import RESOURCE_DIGEST

_MARKER = "resource "


def read_resource_columns(spills: SpanSpills, is_wanted: Callable[[str], bool]) -> pl.DataFrame:
    """Return a row for each resource of the input, with the attributes whose names are wanted."""
    frames = (
        as_span_columns(resource_nodes(spills.origins(spill_number)), is_wanted)
        for spill_number in range(len(spills.prefixes))
    )
    return pl.concat(frames, how="diagonal").unique(RESOURCE_DIGEST)


def as_span_columns(resources: pl.DataFrame, is_wanted: Callable[[str], bool]) -> pl.DataFrame:
    """Convert the properties of Resource nodes to marked columns, keyed by RESOURCE_DIGEST."""
    attributes = (
        pl.col(column).alias(typed_column(name_of(column), f"{_MARKER}{dtype}"))
        for column, dtype in resources.drop("digest").schema.items()
        if is_wanted(name_of(column))
    )
    return resources.select(pl.col("digest").alias(RESOURCE_DIGEST), *attributes)


def is_resource_column(column: str) -> bool:
    """Return True if a column holds an attribute of a span's resource, and not of the span."""
    return column.rpartition("%")[2].startswith(_MARKER)
