"""Keep the changes that a run has planned on disk, until it is ready to write them."""

from collections import defaultdict
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path

import polars as pl

from cormel_import.engine.spill import read_spill, write_spill

# The column of a relationship's id in the database.
RELATIONSHIP_ID = ":relationship id"

# Smaller tables are joined to the next, since each needs a statement of its own.
_MIN_ROWS_PER_TABLE = 20_000


class Change(Enum):
    """Names a kind of change.

    Stored nodes are given by NODE_ID and stored relationships by RELATIONSHIP_ID. START and END are
    the graph's own ids, because a new node has no other yet.
    """

    DELETE_RELATIONSHIPS = auto()
    # These are relationships of others, which must go because one of their nodes does.
    DETACH = auto()
    DELETE_NODES = auto()
    # The nodes lose this label, and stay because they are also nodes of another.
    REMOVE_LABEL = auto()
    # The owned properties and labels become the row's, and a null removes a property.
    OVERWRITE_NODES = auto()
    # The same, but nothing is removed.
    FILL_NODES = auto()
    # Each property's merge rule chooses between the stored value and the row's.
    MERGE_NODES = auto()
    CREATE_NODES = auto()
    OVERWRITE_RELATIONSHIPS = auto()
    # A relationship is created unless its ends have one, with which it is then merged.
    MERGE_RELATIONSHIPS = auto()
    CREATE_RELATIONSHIPS = auto()


class ChangeSet:
    """Holds tables of changes, by their kind and their label or type."""

    def __init__(self, stem: Path) -> None:
        self._stem = stem
        self._files: dict[tuple[Change, str], list[Path]] = defaultdict(list)
        self._rows: dict[tuple[Change, str], int] = defaultdict(int)
        self._file_count = 0

    def add(self, change: Change, name: str, rows: pl.DataFrame) -> None:
        """Plan a change for each of the rows."""
        if len(rows):
            self._file_count += 1
            path = Path(f"{self._stem}-{self._file_count}")
            self._files[change, name].append(write_spill(rows, path))
            self._rows[change, name] += len(rows)

    def count(self, name: str, *changes: Change) -> int:
        """Return how many changes of these kinds a label or type has."""
        return sum(self._rows.get((change, name), 0) for change in changes)

    def names(self, change: Change) -> list[str]:
        """Return the labels or types that have changes of a kind."""
        return [name for kind, name in self._files if kind == change]

    def tables(self, change: Change, name: str) -> Iterator[pl.DataFrame]:
        """Yield the changes of one kind to one label or type."""
        waiting: list[pl.DataFrame] = []
        for path in self._files.get((change, name), ()):
            waiting.append(read_spill(path))
            if sum(map(len, waiting)) >= _MIN_ROWS_PER_TABLE:
                yield pl.concat(waiting, how="diagonal")
                waiting = []
        if waiting:
            yield pl.concat(waiting, how="diagonal")
