"""Refuse a mapping that cannot be synced, or a source that looks like a failed export."""

import polars as pl

from cormel_import.errors import BadFileError
from cormel_import.formats.column_names import name_of
from cormel_import.formats.tabular.type_inference import VALUE_FORMATS
from cormel_import.sources.tables.inference.history import CANONICAL_FORMATS
from cormel_import.sources.tables.inference.load_record import SourceRecord
from cormel_import.sources.tables.inference.scan import ScannedTable
from cormel_import.sources.tables.mapping.column_lookup import option_by_column
from cormel_import.sources.tables.mapping.errors import MappingError
from cormel_import.sources.tables.transform.rules import NodeRule


def check_is_whole(table: ScannedTable, has_stored_data: bool) -> None:
    """Raise if a file is cut short, or if the source has no rows and the database has some."""
    source = table.source
    for split in table.splits:
        if split.chunk.is_cut_short:
            raise BadFileError(
                split.chunk.file,
                "seems cut short: it ends within a row. Nothing was written. Export it again or, "
                "if it is whole, end its last line",
            )
    is_empty = not any(split.chunk.rows for split in table.splits)
    if is_empty and has_stored_data and source.min_rows != 0:
        raise MappingError(
            source.location,
            f"{source.name} has no rows that can be read, so a sync would delete all that it gave. "
            "Nothing was written. If it may be empty, give the source `min_rows: 0`",
        )


def check_key(rule: NodeRule, table: ScannedTable, record: SourceRecord | None) -> None:
    """Raise if today's keys cannot be compared with the stored ones.

    One bad cell makes text of a column. `31/01/2024` is then another key than the date it was.
    """
    if rule.entry.transient_id:
        raise MappingError(
            (*rule.entry.location, "id"),
            "a sync finds nodes by their `key`, so this entry needs one in place of `id`",
        )
    source = table.source
    declared = option_by_column(source.types, table.columns)
    for column in (column for name in rule.key for column in rule.properties[name].columns):
        today = table.columns[column]
        if record is None or column in declared or today.dtype != pl.String or today.value_format:
            continue
        for earlier in record.columns.get(column, {}).values():
            if earlier and earlier not in CANONICAL_FORMATS:
                name = name_of(column)
                family = VALUE_FORMATS[earlier].family
                raise MappingError(
                    source.location,
                    f"the key column {name} had the type {family}, but today it reads as text, so "
                    f"every {rule.title} would be deleted and created anew. Nothing was written. "
                    f"To reject the rows that do not fit, give the source "
                    f"`types: {{{name}: {family}}}`. To keep them, give it the type text",
                )
