"""Provide the attributes of resources as columns that can stand beside those of spans.

An attribute's column name ends in `%` and its type. A resource's column has a marker before that
type, so that it never collides with a span's attribute of the same name.
"""

from typing import Any

import polars as pl

from cormel_import.formats.avro.table import detach_text
from cormel_import.formats.column_names import name_of, typed_column
from cormel_import.formats.otlp.attributes import AttributeName
from cormel_import.sources.spans.assembly.origins import read_resource_attributes
from cormel_import.sources.spans.assembly.partitions import SpanSpills
from cormel_import.sources.spans.assembly.sparse_columns import SparseColumns
from cormel_import.sources.spans.model import RESOURCE, NameFilter, property_name

_MARKER = "resource "


def read_resource_columns(spills: SpanSpills, is_wanted: NameFilter) -> SparseColumns:
    """Return the wanted attributes of the input's resources, whose owners are their digests."""
    parts = []
    seen_digests: set[str] = set()
    for spill_number in range(len(spills.prefixes)):
        origins = spills.origins(spill_number).unique("digest", maintain_order=True)
        is_new = [digest not in seen_digests for digest in origins["digest"]]
        origins = origins.filter(pl.Series(is_new, dtype=pl.Boolean))
        seen_digests.update(origins["digest"])
        attributes = read_resource_attributes(origins["resource"])
        wanted = attributes.only(lambda name: is_wanted(property_name(RESOURCE, name)))
        tables = list(map(detach_text, wanted.long_tables(_marked_attribute_column)))
        parts.append(SparseColumns(tables).owned_by(origins["digest"]))
    return SparseColumns.concat(parts)


def as_span_columns(resources: pl.DataFrame) -> SparseColumns:
    """Convert the properties of Resource nodes to marked columns, with digests as owners."""
    columns = (
        column.alias(_marked_column(name_of(column.name), column.dtype))
        for column in resources.drop("digest")
    )
    return SparseColumns.from_dense(columns, resources["digest"])


def _marked_attribute_column(name: AttributeName, dtype: Any) -> str:
    return _marked_column(property_name(RESOURCE, name), dtype)


def _marked_column(name: str, dtype: Any) -> str:
    return typed_column(name, f"{_MARKER}{dtype}")


def is_resource_column(column: str) -> bool:
    """Return True if a column holds an attribute of a span's resource, and not of the span."""
    return column.rpartition("%")[2].startswith(_MARKER)
