"""The attributes of resources, as columns that can stand beside a span's own."""

from collections.abc import Callable

import polars as pl

from cormel_import.formats.column_names import name_of, typed_column
from cormel_import.sources.spans.assembly.origins import described_resources
from cormel_import.sources.spans.assembly.partitions import Spills
from cormel_import.sources.spans.assembly.structure import RAN_ON

_MARK = "resource "


def resources_of(spills: Spills, wanted: Callable[[str], bool]) -> pl.DataFrame:
    """By RAN_ON, the attributes whose names are `wanted`."""
    frames = (described_resources(spills.origins(n)) for n in range(len(spills.stems)))
    return pl.concat((beside_spans(own, wanted) for own in frames), how="diagonal").unique(RAN_ON)


def beside_spans(resources: pl.DataFrame, wanted: Callable[[str], bool]) -> pl.DataFrame:
    """From the properties of Resources."""
    attributes = (
        pl.col(name).alias(typed_column(name_of(name), f"{_MARK}{dtype}"))
        for name, dtype in resources.drop("digest").schema.items()
        if wanted(name_of(name))
    )
    return resources.select(pl.col("digest").alias(RAN_ON), *attributes)


def is_of_resource(column: str) -> bool:
    return column.rpartition("%")[2].startswith(_MARK)
