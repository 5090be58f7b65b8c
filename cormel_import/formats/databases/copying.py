"""Copy the rows of a database's table or query to the working folder, as chunks."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from cormel_import.formats.column_names import column_for
from cormel_import.formats.databases.connections import reporting_errors
from cormel_import.formats.databases.database import Database, ReadPlan
from cormel_import.formats.tabular.arrow_columns import ArrowConverter
from cormel_import.formats.tabular.arrow_tables import save_batches
from cormel_import.formats.tabular.chunks import Chunk
from cormel_import.formats.tabular.threads import map_in_threads


def copy_rows(
    database: Database, plan: ReadPlan, name: Path, scratch_prefix: Path, subject: str
) -> list[Chunk]:
    """Read all rows. `name` stands in for a file's path, and an error starts with `subject`."""
    converter = ArrowConverter(name)
    names = [column.name for column in plan.columns]

    def calls() -> Iterator[tuple[Any]]:
        # A full disk is no error of the database, so this block does not include the saving.
        with reporting_errors(database.errors, subject):
            for batch in database.read_batches(plan):
                yield (batch,)

    def convert(batch: Any) -> list[pl.Series]:
        pairs = zip(plan.columns, converter.convert_batch(batch, names), strict=True)
        return [column.convert(values) if column.convert else values for column, values in pairs]

    # This thread only reads, so that the server seldom waits for it.
    converted = map_in_threads(convert, calls())
    no_rows = [pl.Series(dtype=pl.Null) for _ in names]
    saved = save_batches(name, names, chain(converted, [no_rows]), scratch_prefix)
    untyped = {column.name for column in plan.columns if column.is_untyped}
    untyped_columns = frozenset(map(column_for, untyped | converter.untyped))
    notices = (*plan.notices, *converter.notices)
    return [
        replace(chunk, untyped=untyped_columns, has_decimal_points=True, notices=notices)
        for chunk in saved
    ]
