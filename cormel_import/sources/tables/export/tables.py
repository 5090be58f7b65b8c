"""Collect the rows of one label or relationship type, and write them as a Parquet file.

A table's columns are known only once the whole graph is read, so its rows are spilled until then.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import pyarrow.parquet as pq

from cormel_import.engine.spill import read_spill, write_spill
from cormel_import.formats.tabular.chunks import fold_name
from cormel_import.sources.tables.export.reading import Group
from cormel_import.sources.tables.export.value_types import (
    BYTES,
    NOTHING,
    ValueType,
    fits_parquet_type,
    to_parquet_type,
)

# The columns that are no properties. Each gets a suffix if a property has its name.
NODE_ID = "_id"
START_ID = "_start"
END_ID = "_end"
FURTHER_LABELS = "_labels"

_EMPTY_LIST = ValueType(NOTHING, is_list=True)
_MAX_NAME_CHARACTERS = 60


class ExportedColumn(NamedTuple):
    """Holds the name of a file's column and, if it has a type's values as text, that type."""

    name: str
    text_of: str | None


class ExportedTable(NamedTuple):
    """Describes a file that has been written."""

    owner: str
    file: Path
    rows: int
    # The file's names for NODE_ID, START_ID, END_ID and FURTHER_LABELS, where it has them.
    structure: dict[str, str]
    # Each property has a column for each of its types.
    properties: dict[str, list[ExportedColumn]]


@dataclass
class _SpilledColumn:
    name: str
    fits_parquet_type: bool = True


@dataclass
class TableCollector:
    """Gathers the rows of one label or type. Its spill files start with `stem`."""

    owner: str
    id_columns: tuple[str, ...]
    stem: Path
    rows: int = 0
    # How many empty byte arrays each property has.
    empty_bytes: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    _columns: dict[tuple[str, ValueType], _SpilledColumn] = field(default_factory=dict)
    _has_further_labels: bool = False
    _frames: list[pl.DataFrame] = field(default_factory=list)
    _spills: list[Path] = field(default_factory=list)

    def add(self, groups: Iterable[Group]) -> int:
        """Add the groups of one page, and return the bytes that they take until `spill`."""
        lists: dict[str, list[Any]] = defaultdict(list)
        dtypes: dict[str, Any] = dict.fromkeys(self.id_columns, pl.Int64)
        count = 0
        for group in groups:
            columns: dict[str, list[Any]] = dict(zip(self.id_columns, group.id_lists, strict=True))
            size = len(group.id_lists[0])
            if further := sorted(label for label in group.owners if label != self.owner):
                self._has_further_labels = True
                columns[FURTHER_LABELS] = [further] * size
                dtypes[FURTHER_LABELS] = pl.List(pl.String)
            for (name, value_type), values in group.columns.items():
                new_column = _SpilledColumn(str(len(self._columns)))
                column = self._columns.setdefault((name, value_type), new_column).name
                columns[column] = values
                dtypes[column] = value_type.dtype
                if value_type.name == BYTES and (empty := values.count(b"")):
                    self.empty_bytes[name] += empty
            for column, values in columns.items():
                lists[column] += [None] * (count - len(lists[column])) + values
            count += size
        frame = pl.DataFrame(
            pl.Series(column, values + [None] * (count - len(values)), dtypes[column])
            for column, values in lists.items()
        )
        self._frames.append(frame)
        self.rows += count
        return int(frame.estimated_size())

    def spill(self) -> None:
        """Move the rows from memory to disk."""
        if not self._frames:
            return
        frame = pl.concat(self._frames, how="diagonal").sort(self.id_columns, maintain_order=True)
        for (_, value_type), column in self._columns.items():
            if column.name in frame:
                column.fits_parquet_type &= fits_parquet_type(frame[column.name], value_type)
        self._spills.append(write_spill(frame, Path(f"{self.stem}-{len(self._spills)}")))
        self._frames = []

    def write(self, file: Path) -> ExportedTable:
        """Write all the rows as one Parquet file."""
        self.spill()
        names = UniqueNames()
        properties, expressions = self._plan_properties(names)
        dtypes: dict[str, Any] = dict.fromkeys(self.id_columns, pl.Int64)
        if self._has_further_labels:
            dtypes[FURTHER_LABELS] = pl.List(pl.String)
        structure = {column: names.claim(column) for column in dtypes}
        expressions = [*(pl.col(old).alias(new) for old, new in structure.items()), *expressions]
        dtypes |= {column.name: key[1].dtype for key, column in self._columns.items()}
        no_rows = pl.DataFrame(schema=dtypes)
        schema = no_rows.select(expressions).to_arrow().schema
        with (
            file.open("wb") as stream,
            pq.ParquetWriter(stream, schema, compression="zstd") as writer,
        ):
            for path in self._spills:
                rows = pl.concat([no_rows, read_spill(path)], how="diagonal")
                writer.write_table(rows.select(expressions).to_arrow())
                path.unlink()
        return ExportedTable(self.owner, file, self.rows, structure, properties)

    def _plan_properties(
        self, names: "UniqueNames"
    ) -> tuple[dict[str, list[ExportedColumn]], list[pl.Expr]]:
        """Return each property's columns in the file, and the expressions that fill them all."""
        by_property: dict[str, dict[ValueType, pl.Expr]] = defaultdict(dict)
        for name, value_type in sorted(self._columns):
            by_property[name][value_type] = pl.col(self._columns[name, value_type].name)
        properties = defaultdict(list)
        expressions = []
        for name, by_type in by_property.items():
            _merge_empty_lists(by_type)
            for value_type, values in by_type.items():
                text_of = value_type.name if value_type.is_read_as_text else None
                if self._columns[name, value_type].fits_parquet_type:
                    values = to_parquet_type(values, value_type)
                    text_of = None
                column = names.claim(name, f"_{value_type}" if len(by_type) > 1 else "")
                properties[name].append(ExportedColumn(column, text_of))
                expressions.append(values.alias(column))
        return dict(properties), expressions


class UniqueNames:
    """Makes names for files or columns that are safe anywhere, and differ in more than case."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def claim(self, wanted: str, suffix: str = "") -> str:
        """Return a name like the wanted one that has not been returned before."""
        stem = re.sub(r"\W", "_", wanted)[:_MAX_NAME_CHARACTERS] + suffix
        name = stem
        number = 1
        while fold_name(name) in self._taken:
            number += 1
            name = f"{stem}_{number}"
        self._taken.add(fold_name(name))
        return name


def _merge_empty_lists(by_type: dict[ValueType, pl.Expr]) -> None:
    """Move a property's empty lists into its first other column of lists, if it has one."""
    others = [other for other in by_type if other.is_list and other != _EMPTY_LIST]
    if others and _EMPTY_LIST in by_type:
        empty = by_type.pop(_EMPTY_LIST).cast(others[0].dtype, strict=False)
        by_type[others[0]] = pl.coalesce(by_type[others[0]], empty)
