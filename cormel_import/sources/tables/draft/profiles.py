"""Hashes of the columns that could be keys, and the two questions that are asked of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cormel_import.engine.keyed.digests import digest
from cormel_import.engine.workers import Workers
from cormel_import.formats.column_names import name_of
from cormel_import.sources.tables.draft.importer_headers import KIND_COLUMNS
from cormel_import.sources.tables.inference.reshaping import Split
from cormel_import.sources.tables.inference.scan import Table
from cormel_import.sources.tables.mapping.model import Text
from cormel_import.sources.tables.transform.prescan import MAX_NAMES
from cormel_import.sources.tables.transform.rows import Rows
from cormel_import.sources.tables.transform.storage_types import Output, compile_output

Hashes = NDArray[np.uint64]

_LONGEST_KEY = 200
_SAMPLE = 2_000


@dataclass(frozen=True)
class Profile:
    """`dtypes` has the columns that could be keys, by the user's names. None marks the unfit."""

    table: Table
    rows: int
    dtypes: dict[str, Any]
    files: list[Path]
    # The different values of its column of labels, if it has one.
    kinds: set[str]
    _keys: dict[tuple[str, ...], Hashes] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.table.source.name

    def hashes(self, columns: Sequence[str], most: int | None = None) -> Hashes:
        """Those of the rows that have a value in each column."""
        names = [str(list(self.dtypes).index(column)) for column in columns]
        frame = pl.scan_ipc(self.files, glob=False).select(names).drop_nulls()
        found = (frame.head(most) if most else frame).collect()
        mixed = np.zeros(len(found), np.uint64)
        for column in found:
            mixed = mixed * np.uint64(0x9E3779B97F4A7C15) + column.to_numpy()
        return mixed

    def distinct_share(self, columns: Sequence[str], at_least: float) -> float:
        """Distinct values for each row; 0 if it is less than `at_least` in the first rows."""
        first = self.hashes(columns, _SAMPLE)
        if len(np.unique(first)) < at_least * len(first):
            return 0
        return pl.Series(self.hashes(columns)).n_unique() / self.rows if self.rows else 1

    def share_in(
        self, columns: Sequence[str], other: "Profile", key: Sequence[str]
    ) -> float | None:
        """Of its values, those that are keys of the other table. None if it has no values."""
        if not len(first := self.hashes(columns, _SAMPLE)):
            return None
        keys = other.keys(key)
        return _share(self.hashes(columns), keys) if _share(first, keys) else 0

    def keys(self, key: Sequence[str]) -> Hashes:
        if tuple(key) not in self._keys:
            self._keys[tuple(key)] = np.sort(self.hashes(key))
        return self._keys[tuple(key)]


def profile(tables: dict[str, Table], workers: Workers, scratch: Path) -> dict[str, Profile]:
    outputs = {name: _candidates(table) for name, table in tables.items()}
    splits = [(table, split) for table in tables.values() for split in table.splits]
    jobs = [
        (split, table, outputs[table.source.name], scratch / f"hashes-{n}")
        for n, (table, split) in enumerate(splits)
    ]
    done = workers.map("profile", _hash, [(s, t.columns, own, path) for s, t, own, path in jobs])
    profiles = {}
    for name, table in tables.items():
        own = [(job[3], *result) for job, result in zip(jobs, done, strict=True) if job[1] is table]
        unfit = {column for _, _, columns, _ in own for column in columns}
        # A column that is unfit keeps its place, so that the others keep their numbers.
        dtypes = {
            n: None if n in unfit else o.dtype(table.columns) for n, o in outputs[name].items()
        }
        kinds = {kind for *_, some in own for kind in some}
        rows = sum(rows for _, rows, *_ in own)
        profiles[name] = Profile(table, rows, dtypes, [path for path, *_ in own], kinds)
    return profiles


def _candidates(table: Table) -> dict[str, Output]:
    names = (name_of(name) for name, column in table.columns.items() if column.dtype != pl.List)
    return {n: compile_output(Text(n, ()), table.source.name, table.columns, True) for n in names}


def _hash(job: tuple[Split, Any, dict[str, Output], Path]) -> tuple[int, set[str], set[str]]:
    """Return the number of rows, the columns that are fractions or long text, and any labels."""
    split, columns, outputs, path = job
    rows, _ = Rows.read(split, columns, None)
    hashes, unfit = {}, set()
    kinds: set[str] = set()
    for number, (name, output) in enumerate(outputs.items()):
        values = output.of(rows).series
        if name in KIND_COLUMNS and not kinds:
            kinds = set(values.drop_nulls().unique().sort().head(MAX_NAMES).cast(pl.String))
        is_long = values.dtype == pl.String and (values.str.len_bytes() > _LONGEST_KEY).any()
        is_fraction = output.values[0].as_text or (
            output.is_in_doubt(columns) and not output.fits_in(rows)
        )
        if is_long or is_fraction or values.dtype == pl.Boolean:
            unfit.add(name)
        own = pl.Series(digest(values.drop_nulls().to_frame())[:, 0])
        hashes[str(number)] = own.gather(
            pl.select(
                pl.when(values.is_not_null()).then(values.is_not_null().cum_sum() - 1)
            ).to_series()
        )
    with path.open("wb") as stream:
        pl.DataFrame(hashes).write_ipc(stream)
    return len(rows), unfit, kinds


def _share(values: Hashes, keys: Hashes) -> float:
    if not len(keys):
        return 0
    values = np.sort(values)
    return float((keys[np.searchsorted(keys, values).clip(max=len(keys) - 1)] == values).mean())
