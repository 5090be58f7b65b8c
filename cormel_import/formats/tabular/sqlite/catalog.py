"""Read what an SQLite file declares: its tables and views, their columns and their keys."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from cormel_import.files.decompression import decompressed_path
from cormel_import.files.working_folders import working_folder
from cormel_import.formats.tabular.chunks import ReadOptions, names_from_header
from cormel_import.formats.tabular.declared_keys import DeclaredForeignKey, DeclaredKeys
from cormel_import.formats.tabular.workbooks import choose_table
from cormel_import.formats.text.sql_names import quote_name

# SQLite's names for the row id. A column may have taken some of them.
_ROW_ID_NAMES = ("rowid", "_rowid_", "oid")


class SqlColumn(NamedTuple):
    """Holds a column's name as SQL writes it, and the type that the table declares for it."""

    quoted_name: str
    declared_type: str


@dataclass(frozen=True)
class SqlTable:
    """Represents a table or a view. `columns` has the names that a mapping uses."""

    quoted_name: str
    columns: dict[str, SqlColumn]
    # How SQL names its row id, if it has one.
    row_id: str | None


def declared_keys(path: Path) -> dict[str, DeclaredKeys]:
    """Return the keys of each table in the file."""
    with read_only_uri(path) as uri, closing(sqlite3.connect(uri, uri=True)) as database:
        return {
            table: DeclaredKeys(_primary_key(database, table), _foreign_keys(database, table))
            for table in _table_names(database, ("table",))
        }


def describe_table(path: Path, uri: str, options: ReadOptions) -> SqlTable:
    """Describe the table that `options` chooses. `uri` opens the file `path`."""
    with closing(sqlite3.connect(uri, uri=True)) as database:
        names = _table_names(database, ("table", "view"))
        table = choose_table(path, names, options.table, "table")
        query = "SELECT name, type FROM pragma_table_xinfo(?) WHERE hidden <> 1"
        declared_types = dict(database.execute(query, [table]).fetchall())
        row_id = _row_id(database, table, list(declared_types))
    unique_names = names_from_header(path, declared_types, replace(options, header=True))
    columns = {}
    for sql_name, unique_name in zip(declared_types, unique_names, strict=True):
        name = sql_name if sql_name and not options.columns else unique_name
        columns[name] = SqlColumn(quote_name(sql_name), declared_types[sql_name])
    return SqlTable(quote_name(table), columns, row_id)


@contextmanager
def read_only_uri(path: Path) -> Iterator[str]:
    """Yield a URI that opens the file, or a decompressed copy of it, for reading only."""
    with working_folder() as folder:
        yield f"{decompressed_path(path, folder / 'decompressed').as_uri()}?mode=ro"


def _table_names(database: sqlite3.Connection, kinds: tuple[str, ...]) -> list[str]:
    rows = database.execute("SELECT name, type FROM sqlite_master ORDER BY name")
    return [name for name, kind in rows if kind in kinds and not name.startswith("sqlite_")]


def _primary_key(database: sqlite3.Connection, table: str) -> list[str]:
    query = "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk"
    return [name for (name,) in database.execute(query, [table])]


def _foreign_keys(database: sqlite3.Connection, table: str) -> list[DeclaredForeignKey]:
    # The pragma has a row for each column of each key, and numbers the keys from the last.
    query = 'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id DESC, seq'
    keys: dict[int, DeclaredForeignKey] = {}
    for key_id, target, column, target_column in database.execute(query, [table]):
        key = keys.setdefault(key_id, DeclaredForeignKey([], target, []))
        key.columns.append(column)
        if target_column:
            key.target_columns.append(target_column)
    return list(keys.values())


def _row_id(database: sqlite3.Connection, table: str, columns: list[str]) -> str | None:
    """Return a name for the row id. A view, a virtual table and a WITHOUT ROWID table have none."""
    query = "SELECT rootpage FROM sqlite_master WHERE type = 'table' AND name = ? AND rootpage"
    free_names = [name for name in _ROW_ID_NAMES if name not in map(str.lower, columns)]
    if not free_names or not database.execute(query, [table]).fetchall():
        return None
    try:
        database.execute(f"SELECT {free_names[0]} FROM {quote_name(table)} LIMIT 0")
    except sqlite3.OperationalError:
        return None
    return free_names[0]
