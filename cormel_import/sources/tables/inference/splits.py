"""Define the splits of a source, and gather small ones into batches.

A *split* is one chunk of a file, with what its source says about it. A *batch* is a worker's unit
of input: one large split, or consecutive small ones. A step has a fixed cost for each column, which
thousands of small files could not each afford.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from cormel_import.formats.column_names import column_for
from cormel_import.formats.tabular import chunks
from cormel_import.formats.tabular.chunks import Chunk
from cormel_import.sources.tables.mapping.model import Source

# The column with the index, within its batch, of each row's split.
SPLIT = ":split"

# A batch of several splits is smaller than a chunk, so that a modest input keeps all workers busy.
_BATCHES_PER_CHUNK = 4
_MAX_SPLITS_PER_BATCH = 1_000
# Each split gets all the columns of its batch before they are joined, even those that it lacks.
_MAX_COLUMNS_TO_JOIN = 50_000


@dataclass(frozen=True)
class Split:
    """Represents one chunk of a source, with all that a worker needs to read it."""

    source: Source
    chunk: Chunk
    # The columns that the file's folders give it, as `year=2024/` does.
    partitions: dict[str, str | None] = field(default_factory=dict)
    # For columns that earlier files write in another case or spacing, those files' names.
    renames: dict[str, str] = field(default_factory=dict)
    # The number that `row_number` gives the row before its first.
    rows_before: int = 0
    # For columns that its file writes differently from the source's others, their value formats.
    format_overrides: dict[str, str] = field(default_factory=dict)
    # The types of its columns once they are reshaped and renamed. The scan finds them.
    dtypes: Mapping[str, Any] = field(default_factory=dict)

    @property
    def untyped(self) -> frozenset[str]:
        """Return the columns whose text may stand for values of any type."""
        return self.chunk.untyped | set(map(column_for, self.partitions))

    @property
    def is_json(self) -> bool:
        """Return True if its records name their own fields, with no header or schema."""
        return self.chunk.schema is None and self.chunk.unit == "line" and not self.chunk.separator

    def describe_line(self, line: int) -> str:
        """Name a row for a message, as `orders.csv, line 7`."""
        return f"{self.chunk.file}, {self.chunk.unit} {line:,}"


# Its splits have the same source and format overrides, and no column has two types among them.
Batch = list[Split]


def batch_splits(splits: Iterable[Split]) -> Iterator[Batch]:
    """Yield the splits in order, with as many in each batch as can be read into one small frame."""
    batch: Batch = []
    dtypes: dict[str, Any] = {}
    rows = size = 0
    for split in splits:
        rows += split.chunk.rows
        size += split.chunk.bytes
        split_dtypes = {name: dtype for name, dtype in split.dtypes.items() if dtype != pl.Null}
        width = len(dtypes) + sum(name not in dtypes for name in split_dtypes)
        if batch and not (
            len(batch) < _MAX_SPLITS_PER_BATCH
            and len(batch) * width < _MAX_COLUMNS_TO_JOIN
            and _BATCHES_PER_CHUNK * rows <= chunks.max_rows_per_chunk(width)
            and _BATCHES_PER_CHUNK * size <= chunks.BYTES_PER_CHUNK
            and split.source.name == batch[0].source.name
            and split.format_overrides == batch[0].format_overrides
            and all(dtypes.get(name, dtype) == dtype for name, dtype in split_dtypes.items())
        ):
            yield batch
            batch = []
            dtypes = {}
            rows = split.chunk.rows
            size = split.chunk.bytes
        batch.append(split)
        dtypes |= split_dtypes
    if batch:
        yield batch
