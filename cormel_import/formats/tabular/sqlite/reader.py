"""Read a table or a view of an SQLite file, through Arrow's ADBC driver.

SQLite lets one column hold values of several *storage classes*: integer, real, text and blob. So a
first pass finds the classes of each column, to choose one type that holds them all. Both passes
take a table's *segments*, which are ranges of its row ids, in parallel.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl
from adbc_driver_sqlite import StatementOptions

from cormel_import.formats.column_names import column_for
from cormel_import.formats.tabular.chunks import (
    Chunk,
    ReadOptions,
    add_line_numbers,
    save_frame,
)
from cormel_import.formats.tabular.flattening import EXACT_AS_FLOAT
from cormel_import.formats.tabular.sqlite.catalog import (
    SqlColumn,
    SqlTable,
    describe_table,
    read_only_uri,
)
from cormel_import.formats.tabular.sqlite.snapshot import Snapshot, open_snapshot
from cormel_import.formats.tabular.threads import THREADS, map_in_threads

ROWS_PER_SEGMENT = 1 << 17


@dataclass(frozen=True)
class _ColumnPlan:
    """Says how to select a column so that all its values have one type."""

    # An SQL literal of that type, and the SQL expression for the values.
    sample: str
    expression: str
    is_boolean: bool = False
    # Whether values of several storage classes are read as text.
    is_mixed: bool = False


def column_names(path: Path, options: ReadOptions) -> list[str]:
    """Return the names of the columns of the table that `options` chooses."""
    with read_only_uri(path) as uri:
        return list(describe_table(path, uri, options).columns)


def make_chunks(path: Path, options: ReadOptions, scratch_prefix: Path) -> Iterator[Chunk]:
    """Read the table that `options` chooses, and yield its chunks."""
    with read_only_uri(path) as uri:
        table = describe_table(path, uri, options)
        with open_snapshot(uri, THREADS) as snapshot:
            segments = _find_segments(snapshot, table)
            classes = _storage_classes(snapshot, table, segments)
            plans = {
                column_for(name): _plan_column(snapshot, table, column, classes[name])
                for name, column in table.columns.items()
            }
            read = partial(_read_segment, path, snapshot, plans, scratch_prefix)
            for chunks in map_in_threads(read, enumerate(segments)):
                yield from chunks


def _find_segments(snapshot: Snapshot, table: SqlTable) -> list[str]:
    """Return the FROM and WHERE clauses of each segment. All but the last have the same size."""
    rows = f"FROM {table.quoted_name}"
    if not table.row_id:
        return [rows]
    row_id = table.row_id
    starts = ["true"]
    ends = []
    next_start = f"ORDER BY {row_id} LIMIT 1 OFFSET {ROWS_PER_SEGMENT}"
    while boundary := snapshot.first_row(f"SELECT {row_id} {rows} WHERE {starts[-1]} {next_start}"):
        ends.append(f"{row_id} < {boundary[0]}")
        starts.append(f"{row_id} >= {boundary[0]}")
    bounds = zip(starts, [*ends, "true"], strict=True)
    return [f"{rows} WHERE {start} AND {end}" for start, end in bounds]


def _storage_classes(
    snapshot: Snapshot, table: SqlTable, segments: list[str]
) -> dict[str, set[str]]:
    """Return the storage classes that each column's values have, other than null."""
    lists = ", ".join(
        f"group_concat(DISTINCT typeof({column.quoted_name}))" for column in table.columns.values()
    )
    classes: dict[str, set[str]] = {name: set() for name in table.columns}
    queries = ((f"SELECT {lists} {segment}",) for segment in segments)
    for row in map_in_threads(snapshot.first_row, queries):
        for name, listed in zip(classes, row, strict=True):
            classes[name] |= set((listed or "null").split(",")) - {"null"}
    return classes


def _plan_column(
    snapshot: Snapshot, table: SqlTable, column: SqlColumn, classes: set[str]
) -> _ColumnPlan:
    """Choose a column's type by the storage classes that its values have."""
    name = column.quoted_name

    def has_value(condition: str) -> bool:
        return bool(
            snapshot.first_row(f"SELECT 1 FROM {table.quoted_name} WHERE {condition} LIMIT 1")
        )

    if classes == {"integer"}:
        is_declared_boolean = "BOOL" in column.declared_type.upper()
        is_boolean = is_declared_boolean and not has_value(f"{name} NOT IN (0, 1)")
        return _ColumnPlan("0", name, is_boolean=is_boolean)
    is_large = f"{name} NOT BETWEEN -{EXACT_AS_FLOAT} AND {EXACT_AS_FLOAT}"
    if classes == {"real"} or (
        classes == {"integer", "real"}
        and not has_value(f"{is_large} AND typeof({name}) = 'integer'")
    ):
        return _ColumnPlan("0.5", f"CAST({name} AS REAL)")
    if len(classes) < 2:
        return _ColumnPlan("x'00'" if classes == {"blob"} else "''", name)
    as_text = (
        f"CASE typeof({name}) WHEN 'real' THEN quote({name}) WHEN 'blob' THEN hex({name}) "
        f"ELSE CAST({name} AS TEXT) END"
    )
    return _ColumnPlan("''", as_text, is_mixed=True)


def _read_segment(
    path: Path,
    snapshot: Snapshot,
    plans: dict[str, _ColumnPlan],
    scratch_prefix: Path,
    number: int,
    segment: str,
) -> list[Chunk]:
    """Save a segment's rows as one chunk, or as several if it is a whole view."""
    # The driver types a column by its first values, so a row of samples goes in front.
    samples = ", ".join(plan.sample for plan in plans.values())
    expressions = ", ".join(plan.expression for plan in plans.values())
    untyped = frozenset(name for name, plan in plans.items() if plan.is_mixed)
    booleans = [name for name, plan in plans.items() if plan.is_boolean]
    rows_before = number * ROWS_PER_SEGMENT
    # The row of samples gets the number of the row before the segment, and is dropped.
    next_row = rows_before
    chunks = []
    with snapshot.cursor() as cursor:
        cursor.adbc_statement.set_options(
            **{StatementOptions.BATCH_ROWS.value: str(1 + ROWS_PER_SEGMENT)}
        )
        cursor.execute(f"SELECT {samples} UNION ALL SELECT {expressions} {segment}")
        for batch in cursor.fetch_record_batch():
            rows = add_line_numbers(pl.DataFrame(batch.rename_columns(list(plans))), next_row)
            rows = rows.slice(int(next_row == rows_before)).with_columns(
                pl.col(booleans).cast(pl.Boolean), pl.col(untyped).replace("", None)
            )
            read = save_frame(rows, Path(f"{scratch_prefix}-{next_row}"))
            size = int(rows.estimated_size())
            chunks.append(
                Chunk(path, read, len(rows), size, untyped=untyped, is_cheap_to_reread=True)
            )
            next_row += len(batch)
    return chunks
