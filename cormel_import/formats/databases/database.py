"""Define what the reader of every kind of database provides."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from cormel_import.formats.databases.queries import Query
from cormel_import.formats.tabular.declared_keys import DeclaredForeignKey, DeclaredKeys
from cormel_import.formats.text.sql_names import quote_name

CONNECT_SECONDS = 30


class Table(NamedTuple):
    """Represents a table or a view."""

    schema: str
    name: str
    # Whether its name alone, without the schema, means it.
    is_in_default_schema: bool
    # False for views, partitions, the system's own tables, and those that may not be read.
    is_base_table: bool

    @property
    def full_name(self) -> str:
        """Return its name as a mapping writes it."""
        return f"{self.schema}.{self.name}" if self.schema else self.name

    def as_sql(self, mark: str = '"') -> str:
        """Return its name, after any schema, in quotes."""
        return ".".join(quote_name(part, mark) for part in (self.schema, self.name) if part)


class ColumnPlan(NamedTuple):
    """Says how to read one column so that no value changes on the way."""

    name: str
    # What to select for it.
    sql: str
    # What to do with the values that arrive.
    convert: Callable[[pl.Series], pl.Series] | None = None
    # Whether it arrives as text whose type is inferred, as a CSV's is. That suits a type with
    # a few values that no other system has, such as the time 24:00.
    is_untyped: bool = False


@dataclass(frozen=True)
class ReadPlan:
    """Holds a table or a query that is ready to be read."""

    # What follows FROM, and the values of its placeholders.
    relation: str
    columns: list[ColumnPlan]
    values: Sequence[Any] = ()
    notices: tuple[str, ...] = ()

    @property
    def sql(self) -> str:
        """Return the statement that reads its columns."""
        return f"SELECT {', '.join(column.sql for column in self.columns)} FROM {self.relation}"


class Database(ABC):
    """Holds a connection, on which all that is read comes from one read-only snapshot."""

    # What the driver raises.
    errors: tuple[type[Exception], ...]

    @abstractmethod
    def tables(self) -> list[Table]:
        """Return the tables and views that the login can see."""

    @abstractmethod
    def declared_keys(self) -> dict[str, DeclaredKeys]:
        """Return the keys of the tables that have any. Tables go by their full names."""

    @abstractmethod
    def plan_read(self, origin: Table | Query) -> ReadPlan:
        """Look up the columns of a table or a query, and plan how to read each."""

    @abstractmethod
    def read_batches(self, plan: ReadPlan) -> Iterator[Any]:
        """Yield the rows as Arrow record batches of a few megabytes."""

    @abstractmethod
    def cancel(self) -> None:
        """Make the call that another thread is waiting in fail."""

    @abstractmethod
    def close(self) -> None:
        """End the snapshot."""


def collect_keys(rows: Iterable[Sequence[Any]]) -> dict[str, DeclaredKeys]:
    """Build `declared_keys` from a row for each column of each key, in the order of the key.

    A row has the table, the key's name, the column, and the table and the column that it refers
    to. Those two are None in a primary key.
    """
    keys: dict[str, DeclaredKeys] = defaultdict(DeclaredKeys)
    foreign_keys: dict[tuple[str, Any], DeclaredForeignKey] = {}
    for table, key_name, column, target, target_column in rows:
        if target is None:
            keys[table].primary_key.append(column)
            continue
        if (table, key_name) not in foreign_keys:
            foreign_keys[table, key_name] = DeclaredForeignKey([], target, [])
            keys[table].foreign_keys.append(foreign_keys[table, key_name])
        foreign_keys[table, key_name].columns.append(column)
        foreign_keys[table, key_name].target_columns.append(target_column)
    return dict(keys)
