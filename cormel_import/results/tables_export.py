"""Declare the result of `tables export`."""

from dataclasses import dataclass

from cormel_import.results.diagnostics import Diagnostics


@dataclass(frozen=True)
class ExportedFile:
    """Describes the Parquet file of one label or relationship type."""

    # It is empty for the nodes that have no label.
    name: str
    file: str
    rows: int


@dataclass(frozen=True, kw_only=True)
class TablesExportResult(Diagnostics):
    """Holds the result of `tables_export`."""

    mapping: str
    nodes: list[ExportedFile]
    relationships: list[ExportedFile]
    # The names of the indexes and constraints that the mapping declares.
    indexes: list[str]
    # A sentence for each thing that a load of the mapping would not bring back.
    differences: list[str]
