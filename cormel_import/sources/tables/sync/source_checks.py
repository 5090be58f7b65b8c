"""Refuse a source that looks like a failed export, before a sync deletes what it lacks."""

from cormel_import.errors import BadFileError
from cormel_import.sources.tables.inference.scan import ScannedTable
from cormel_import.sources.tables.mapping.errors import MappingError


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
