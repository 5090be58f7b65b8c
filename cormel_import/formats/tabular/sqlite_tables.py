"""Read the tables and views of a user's SQLite file, which is never written to.

SQLite lets one column hold values of several *storage classes*: integer, real, text and blob. So
each column's values are inspected first, to choose one type that holds them all.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import polars as pl

from cormel_import.files.decompression import decompressed_path
from cormel_import.files.working_folders import working_folder
from cormel_import.formats.column_names import column_for
from cormel_import.formats.tabular.chunks import (
    LINE,
    Chunk,
    ReadOptions,
    add_line_numbers,
    names_from_header,
    save_frame,
)
from cormel_import.formats.tabular.flattening import EXACT_AS_FLOAT
from cormel_import.formats.tabular.workbooks import choose_table

_STORAGE_CLASSES = ("integer", "real", "text", "blob")
_ROWS_PER_BATCH = 1 << 16


class DeclaredForeignKey(NamedTuple):
    """Holds a foreign key. `target_columns` is empty if it refers to the target's primary key."""

    columns: list[str]
    target: str
    target_columns: list[str]


@dataclass(frozen=True)
class DeclaredKeys:
    """Holds the primary key and the foreign keys that a file declares for a table."""

    primary_key: list[str]
    foreign_keys: list[DeclaredForeignKey]


class _SqlColumn(NamedTuple):
    quoted_name: str
    declared_type: str


@dataclass(frozen=True)
class _ColumnPlan:
    """Says how to select a column so that all its values have one type."""

    # An SQL literal of that type, and the SQL expression for the values.
    sample: str
    expression: str
    is_boolean: bool = False
    # Whether values of several storage classes are read as text.
    is_mixed: bool = False


def declared_keys(path: Path) -> dict[str, DeclaredKeys]:
    """Return the keys of each table in the file."""
    with _read_only_uri(path) as uri, closing(sqlite3.connect(uri, uri=True)) as database:
        return {
            table: DeclaredKeys(_primary_key(database, table), _foreign_keys(database, table))
            for table in _table_names(database, ("table",))
        }


def column_names(path: Path, options: ReadOptions) -> list[str]:
    """Return the names of the columns of the table that `options` chooses."""
    with _read_only_uri(path) as uri, closing(sqlite3.connect(uri, uri=True)) as database:
        _, columns = _describe_table(path, database, options)
        return list(columns)


def make_chunks(path: Path, options: ReadOptions, scratch_prefix: Path) -> Iterator[Chunk]:
    """Read the table that `options` chooses, and yield its chunks."""
    from adbc_driver_sqlite import StatementOptions, dbapi

    with _read_only_uri(path) as uri:
        with closing(sqlite3.connect(uri, uri=True)) as database:
            table, columns = _describe_table(path, database, options)
            plans = {
                column_for(name): _plan_column(database, table, column)
                for name, column in columns.items()
            }
        # The driver types a column by its first values, so a row of samples goes in front.
        samples = ", ".join(plan.sample for plan in plans.values())
        expressions = ", ".join(plan.expression for plan in plans.values())
        untyped = frozenset(name for name, plan in plans.items() if plan.is_mixed)
        booleans = [name for name, plan in plans.items() if plan.is_boolean]
        with dbapi.connect(uri) as connection, connection.cursor() as cursor:
            cursor.adbc_statement.set_options(
                **{StatementOptions.BATCH_ROWS.value: str(_ROWS_PER_BATCH)}
            )
            cursor.execute(f"SELECT {samples} UNION ALL SELECT {expressions} FROM {table}")
            # The row of samples gets the number 0, and is dropped.
            first_row = 0
            for number, batch in enumerate(cursor.fetch_record_batch()):
                rows = add_line_numbers(pl.DataFrame(batch.rename_columns(list(plans))), first_row)
                first_row += len(rows)
                rows = rows.filter(pl.col(LINE) > 0).with_columns(
                    pl.col(booleans).cast(pl.Boolean), pl.col(untyped).replace("", None)
                )
                read = save_frame(rows, Path(f"{scratch_prefix}-{number}"))
                yield Chunk(path, read, len(rows), int(rows.estimated_size()), untyped=untyped)


@contextmanager
def _read_only_uri(path: Path) -> Iterator[str]:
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


def _describe_table(
    path: Path, database: sqlite3.Connection, options: ReadOptions
) -> tuple[str, dict[str, _SqlColumn]]:
    """Return the chosen table's quoted name, and its columns by the names that a mapping uses."""
    table = choose_table(path, _table_names(database, ("table", "view")), options.table, "table")
    query = "SELECT name, type FROM pragma_table_xinfo(?) WHERE hidden <> 1"
    declared_types = dict(database.execute(query, [table]).fetchall())
    unique_names = names_from_header(path, declared_types, replace(options, header=True))
    columns = {}
    for sql_name, unique_name in zip(declared_types, unique_names, strict=True):
        name = sql_name if sql_name and not options.columns else unique_name
        columns[name] = _SqlColumn(_quote(sql_name), declared_types[sql_name])
    return _quote(table), columns


def _plan_column(database: sqlite3.Connection, table: str, column: _SqlColumn) -> _ColumnPlan:
    """Choose a column's type by the storage classes that its values have."""
    name = column.quoted_name
    conditions = [
        *(f"typeof({name}) = '{storage_class}'" for storage_class in _STORAGE_CLASSES),
        f"typeof({name}) = 'integer' AND {name} NOT BETWEEN -{EXACT_AS_FLOAT} AND {EXACT_AS_FLOAT}",
        f"{name} NOT IN (0, 1)",
    ]
    any_row_matches = ", ".join(f"max({condition})" for condition in conditions)
    results = database.execute(f"SELECT {any_row_matches} FROM {table}").fetchone()
    *has_class, has_large_integers, has_non_booleans = results
    classes = set(compress(_STORAGE_CLASSES, has_class))
    if classes == {"integer"}:
        is_boolean = "BOOL" in column.declared_type.upper() and not has_non_booleans
        return _ColumnPlan("0", name, is_boolean=is_boolean)
    if classes and classes <= {"integer", "real"} and not has_large_integers:
        return _ColumnPlan("0.5", f"CAST({name} AS REAL)")
    if len(classes) < 2:
        return _ColumnPlan("x'00'" if classes == {"blob"} else "''", name)
    as_text = (
        f"CASE typeof({name}) WHEN 'real' THEN quote({name}) WHEN 'blob' THEN hex({name}) "
        f"ELSE CAST({name} AS TEXT) END"
    )
    return _ColumnPlan("''", as_text, is_mixed=True)


def _quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
