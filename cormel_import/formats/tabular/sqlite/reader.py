"""Read a table or a view of an SQLite file, through Arrow's ADBC driver.

A table's *segments*, which are ranges of its row ids, are read in parallel. Finding the types of a
segment's values takes half as long as reading it, so the first segment stands for all. Only if a
later value does not fit are all segments examined, and read again.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from adbc_driver_sqlite import StatementOptions

from cormel_import.formats.tabular.chunks import (
    Chunk,
    ReadOptions,
    add_line_numbers,
    max_rows_per_chunk,
    save_frame,
)
from cormel_import.formats.tabular.sqlite.catalog import SqlTable, describe_table, read_only_uri
from cormel_import.formats.tabular.sqlite.column_plans import ColumnPlan, plan_columns
from cormel_import.formats.tabular.sqlite.snapshot import Snapshot, open_snapshot
from cormel_import.formats.tabular.threads import MAX_THREADS, map_in_threads

ROWS_PER_SEGMENT = 1 << 16


def column_names(path: Path, options: ReadOptions) -> list[str]:
    """Return the names of the columns of the table that `options` chooses."""
    with read_only_uri(path) as uri:
        return list(describe_table(path, uri, options).columns)


def make_chunks(path: Path, options: ReadOptions, scratch_prefix: Path) -> list[Chunk]:
    """Read the table that `options` chooses, and return its chunks."""
    with read_only_uri(path) as uri:
        table = describe_table(path, uri, options)
        with open_snapshot(uri, MAX_THREADS) as snapshot:
            segment_rows = min(ROWS_PER_SEGMENT, max_rows_per_chunk(len(table.columns)))
            segments = _find_segments(snapshot, table, segment_rows)

            def read(examined_segments: list[str]) -> list[Chunk]:
                plans = plan_columns(snapshot, table, examined_segments)
                is_guess = len(examined_segments) < len(segments)
                reader = _SegmentReader(
                    path, snapshot, plans, is_guess, segment_rows, scratch_prefix
                )
                chunk_lists = map_in_threads(reader.read, enumerate(segments))
                return [chunk for chunks in chunk_lists for chunk in chunks]

            if len(segments) > 1:
                (row_count,) = snapshot.first_row(f"SELECT count(*) FROM {table.quoted_name}")
                chunks = read(segments[:1])
                # The rows that the guess does not fit are missing.
                if sum(chunk.rows for chunk in chunks) == row_count:
                    return chunks
            return read(segments)


def _find_segments(snapshot: Snapshot, table: SqlTable, segment_rows: int) -> list[str]:
    """Return the FROM and WHERE clauses of each segment. Only the last has fewer rows."""
    rows = f"FROM {table.quoted_name}"
    row_id = table.row_id
    starts = ["1"]
    ends = []
    next_start = f"ORDER BY {row_id} LIMIT 1 OFFSET {segment_rows}"
    while row_id and (
        boundary := snapshot.first_row(f"SELECT {row_id} {rows} WHERE {starts[-1]} {next_start}")
    ):
        ends.append(f"{row_id} < {boundary[0]}")
        starts.append(f"{row_id} >= {boundary[0]}")
    bounds = zip(starts, [*ends, "1"], strict=True)
    return [f"{rows} WHERE {start} AND {end}" for start, end in bounds]


@dataclass(frozen=True)
class _SegmentReader:
    """Saves segments as chunks. With `is_guess`, it leaves out rows that the plans do not fit."""

    path: Path
    snapshot: Snapshot
    plans: dict[str, ColumnPlan]
    is_guess: bool
    segment_rows: int
    scratch_prefix: Path

    def read(self, number: int, segment: str) -> list[Chunk]:
        """Save a segment's rows as one chunk, or as several if it is a whole view."""
        untyped = frozenset(name for name, plan in self.plans.items() if plan.is_mixed)
        booleans = [name for name, plan in self.plans.items() if plan.is_boolean]
        first_row = number * self.segment_rows + 1
        chunks = []
        for rows in self._fetch(segment):
            rows = add_line_numbers(rows, first_row).with_columns(
                pl.col(booleans).cast(pl.Boolean), pl.col(untyped).replace("", None)
            )
            read = save_frame(rows, Path(f"{self.scratch_prefix}-{first_row}"))
            size = int(rows.estimated_size())
            chunks.append(
                Chunk(self.path, read, len(rows), size, untyped=untyped, is_cheap_to_reread=True)
            )
            first_row += len(rows)
        return chunks

    def _fetch(self, segment: str) -> Iterator[pl.DataFrame]:
        plans = self.plans.values()
        # The driver types a column by its first batch, so a row of samples goes in front.
        samples = ", ".join(plan.sample for plan in plans)
        expressions = ", ".join(plan.expression for plan in plans)
        query = f"SELECT {samples} UNION ALL SELECT {expressions} {segment}"
        misfits = " ".join(f"WHEN {plan.misfit} THEN 0" for plan in plans if plan.misfit)
        if self.is_guess and misfits:
            query += f" AND CASE {misfits} ELSE 1 END"
        with self.snapshot.cursor() as cursor:
            cursor.adbc_statement.set_options(
                **{StatementOptions.BATCH_ROWS.value: str(1 + self.segment_rows)}
            )
            cursor.execute(query)
            for number, batch in enumerate(cursor.fetch_record_batch()):
                batch = batch.rename_columns(list(self.plans)).slice(0 if number else 1)
                dtypes = pl.Schema(batch.schema).dtypes()
                if self.is_guess and dtypes != [plan.dtype for plan in plans]:
                    # `make_chunks` will miss these rows, and so learn that the guess was wrong.
                    return
                yield pl.DataFrame(batch)
