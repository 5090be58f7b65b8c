"""Hash the columns that could be keys, to test them for uniqueness and against other tables' keys.

Each value is hashed as a load would read it for a key, so values that would match hash alike.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cormel_import.engine.keyed.digests import digest_keys
from cormel_import.engine.workers import Workers
from cormel_import.formats.column_names import name_of
from cormel_import.jit.words import HASH_MULTIPLIER
from cormel_import.sources.tables.draft import naming
from cormel_import.sources.tables.draft.importer_headers import LABEL_OR_TYPE_COLUMNS
from cormel_import.sources.tables.inference.column_types import ColumnType
from cormel_import.sources.tables.inference.scan import ScannedTable
from cormel_import.sources.tables.inference.splits import Batch
from cormel_import.sources.tables.mapping.model import MappingText
from cormel_import.sources.tables.transform.output_values import OutputValue, compile_output
from cormel_import.sources.tables.transform.prescan import MAX_NAMES
from cormel_import.sources.tables.transform.row_errors import spread_over_rows
from cormel_import.sources.tables.transform.rows import TypedRows

Hashes = NDArray[np.uint64]

_MAX_KEY_BYTES = 200
# So many rows are tested first, to rule out most columns cheaply.
_SAMPLE_ROWS = 2_000


@dataclass(frozen=True)
class TableProfile:
    """Holds the hashed columns of one table.

    Columns go by the user's names, which are not escaped.
    """

    table: ScannedTable
    rows: int
    # The type of each column as a key, or None if it cannot be one. Lists are absent.
    dtypes: dict[str, Any]
    # A file of hashes for each split. Each column in it is named by its index in `dtypes`.
    hash_files: list[Path]
    # The distinct values of its column of labels, if it has one.
    label_cells: set[str]
    _sorted_keys: dict[tuple[str, ...], Hashes] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """Return the table's name as a source."""
        return self.table.source.name

    @cached_property
    def candidate_words(self) -> dict[str, list[str]]:
        """Return the words in the name of each column that could be a key."""
        words = naming.column_words([name_of(column) for column in self.table.columns])
        return {name: words[name] for name, dtype in self.dtypes.items() if dtype is not None}

    def is_unique(self, columns: Sequence[str]) -> bool:
        """Return True if every row has values in these columns, and no two rows have the same."""
        return self.distinct_share(columns, at_least=1) == 1

    def is_filled(self, columns: Sequence[str]) -> bool:
        """Return True if every row has values in these columns."""
        return len(self._read_hashes(columns)) == self.rows

    def distinct_share(self, columns: Sequence[str], at_least: float) -> float:
        """Return the distinct values per row, or 0 if the first rows have fewer than `at_least`."""
        sample = self._read_hashes(columns, _SAMPLE_ROWS)
        if len(np.unique(sample)) < at_least * len(sample):
            return 0
        return pl.Series(self._read_hashes(columns)).n_unique() / self.rows if self.rows else 1

    def matching_share(
        self, columns: Sequence[str], target: "TableProfile", target_key: Sequence[str]
    ) -> float | None:
        """Return the share of these columns' values that are keys of another table.

        It is 0 if none of the first rows match, and None if the columns have no values.
        """
        sample = self._read_hashes(columns, _SAMPLE_ROWS)
        if not len(sample):
            return None
        keys = target._sorted_hashes(target_key)
        return _share_among(self._read_hashes(columns), keys) if _share_among(sample, keys) else 0

    def _read_hashes(self, columns: Sequence[str], limit: int | None = None) -> Hashes:
        """Return one combined hash for each row that has a value in all of these columns."""
        indexes = [str(list(self.dtypes).index(column)) for column in columns]
        query = pl.scan_ipc(self.hash_files, glob=False).select(indexes).drop_nulls()
        frame = (query.head(limit) if limit else query).collect()
        combined = np.zeros(len(frame), np.uint64)
        for column in frame:
            combined = combined * HASH_MULTIPLIER + column.to_numpy()
        return combined

    def _sorted_hashes(self, key: Sequence[str]) -> Hashes:
        if tuple(key) not in self._sorted_keys:
            self._sorted_keys[tuple(key)] = np.sort(self._read_hashes(key))
        return self._sorted_keys[tuple(key)]


class _HashTask(NamedTuple):
    """Represents a split whose `outputs` a worker is to hash into the file `path`."""

    batch: Batch
    columns: dict[str, ColumnType]
    outputs: dict[str, OutputValue]
    path: Path


class _HashedBatch(NamedTuple):
    path: Path
    rows: int
    # The columns that cannot be keys: booleans, fractions and long text.
    unfit_columns: set[str]
    label_cells: set[str]


def profile_tables(
    tables: dict[str, ScannedTable], workers: Workers, scratch: Path
) -> dict[str, TableProfile]:
    """Hash every table's columns, and return the profiles by table name."""
    outputs = {name: _compile_as_keys(table) for name, table in tables.items()}
    tasks: list[_HashTask] = []
    for name, table in tables.items():
        for batch in table.batches():
            path = scratch / f"hashes-{len(tasks)}"
            tasks.append(_HashTask(batch, table.columns, outputs[name], path))
    results_by_table = defaultdict(list)
    for task, result in zip(tasks, workers.map("profile", _hash_batch, tasks), strict=True):
        results_by_table[task.batch[0].source.name].append(result)
    return {
        name: _combine_batches(table, outputs[name], results_by_table[name])
        for name, table in tables.items()
    }


def _combine_batches(
    table: ScannedTable, outputs: dict[str, OutputValue], batches: list[_HashedBatch]
) -> TableProfile:
    unfit_columns = {column for batch in batches for column in batch.unfit_columns}
    # An unfit column keeps its place, so that the others keep their indexes.
    dtypes = {
        name: None if name in unfit_columns else output.dtype(table.columns)
        for name, output in outputs.items()
    }
    return TableProfile(
        table=table,
        rows=sum(batch.rows for batch in batches),
        dtypes=dtypes,
        hash_files=[batch.path for batch in batches],
        label_cells={cell for batch in batches for cell in batch.label_cells},
    )


def _compile_as_keys(table: ScannedTable) -> dict[str, OutputValue]:
    """Compile each column that is not a list as if it were a key."""
    names = (name_of(name) for name, column in table.columns.items() if column.dtype != pl.List)
    return {
        name: compile_output(MappingText(name, ()), table.source.name, table.columns, is_key=True)
        for name in names
    }


def _hash_batch(task: _HashTask) -> _HashedBatch:
    rows = TypedRows.read(task.batch, task.columns, wanted=None)
    hashes = {}
    unfit_columns = set()
    label_cells: set[str] = set()
    for index, (name, output) in enumerate(task.outputs.items()):
        values = output.evaluate(rows).series
        if name in LABEL_OR_TYPE_COLUMNS and not label_cells:
            label_cells = set(values.drop_nulls().unique().sort().head(MAX_NAMES).cast(pl.String))
        is_long = values.dtype == pl.String and (values.str.len_bytes() > _MAX_KEY_BYTES).any()
        # As a key, a column of text is read raw only if it has fractions.
        has_fractions = output.expressions[0].raw_columns or (
            output.type_depends_on_values(task.columns) and not output.numbers_fit(rows)
        )
        if is_long or has_fractions or values.dtype == pl.Boolean:
            unfit_columns.add(name)
        digests = pl.Series(digest_keys(values.drop_nulls().to_frame())[:, 0])
        hashes[str(index)] = spread_over_rows(digests, values.is_not_null())
    with task.path.open("wb") as stream:
        pl.DataFrame(hashes).write_ipc(stream)
    return _HashedBatch(task.path, len(rows), unfit_columns, label_cells)


def _share_among(values: Hashes, sorted_keys: Hashes) -> float:
    """Return the fraction of the values that are among the keys."""
    if not len(sorted_keys):
        return 0
    # Sorted values search the keys in order, which is kinder to the cache.
    values = np.sort(values)
    positions = np.searchsorted(sorted_keys, values).clip(max=len(sorted_keys) - 1)
    return float((sorted_keys[positions] == values).mean())
