"""The tables and views of a user's SQLite file, which is only ever read."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import polars as pl

from cormel_import.files.decompression import unpacked
from cormel_import.files.working_folders import working_folder
from cormel_import.formats.column_names import column_for
from cormel_import.formats.tabular import chunks as pieces
from cormel_import.formats.tabular.chunks import Chunk, Reading
from cormel_import.formats.tabular.flattening import EXACT_AS_FLOAT
from cormel_import.formats.tabular.workbooks import chosen_table

_KINDS = ("integer", "real", "text", "blob")
_ROWS_PER_BATCH = 1 << 16


@dataclass(frozen=True)
class Declared:
    """A foreign key is some of the table's columns, another table, and that one's columns."""

    key: list[str]
    foreign_keys: list[tuple[list[str], str, list[str]]]


def declared(path: Path) -> dict[str, Declared]:
    with _address(path) as uri, closing(sqlite3.connect(uri, uri=True)) as database:
        found = {}
        for table in _tables(database, ("table",)):
            key = "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk"
            links = 'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?)'
            links += " ORDER BY id DESC, seq"
            groups = [list(g) for _, g in groupby(database.execute(links, [table]), lambda r: r[0])]
            foreign = [([r[2] for r in g], g[0][1], [r[3] for r in g if r[3]]) for g in groups]
            found[table] = Declared([name for (name,) in database.execute(key, [table])], foreign)
        return found


def columns(path: Path, reading: Reading) -> list[str]:
    with _address(path) as uri, closing(sqlite3.connect(uri, uri=True)) as database:
        return list(_columns(path, database, reading)[1])


def cut(path: Path, reading: Reading, stem: Path) -> Iterator[Chunk]:
    """A column may hold values of any kinds. With more than one, it is read as text."""
    from adbc_driver_sqlite import StatementOptions, dbapi

    with _address(path) as uri:
        with closing(sqlite3.connect(uri, uri=True)) as database:
            table, names = _columns(path, database, reading)
            plans = {
                column_for(new): _plan(database, table, old, kind)
                for new, (old, kind) in names.items()
            }
        # The driver types a column by its first values, so a row of samples goes in front.
        samples = ", ".join(sample for sample, _, _ in plans.values())
        values = ", ".join(value for _, value, _ in plans.values())
        untyped = frozenset(name for name, (_, _, form) in plans.items() if form == "mixed")
        flags = [name for name, (_, _, form) in plans.items() if form == "boolean"]
        with dbapi.connect(uri) as connection, connection.cursor() as cursor:
            cursor.adbc_statement.set_options(
                **{StatementOptions.BATCH_ROWS.value: str(_ROWS_PER_BATCH)}
            )
            cursor.execute(f"SELECT {samples} UNION ALL SELECT {values} FROM {table}")
            first = 0
            for number, batch in enumerate(cursor.fetch_record_batch()):
                rows = pieces.numbered(pl.DataFrame(batch.rename_columns(list(plans))), first)
                first, rows = first + len(rows), rows.filter(pl.col(pieces.LINE) > 0)
                rows = rows.with_columns(
                    pl.col(flags).cast(pl.Boolean), pl.col(untyped).replace("", None)
                )
                read, size = (
                    pieces.saved(rows, Path(f"{stem}-{number}")),
                    int(rows.estimated_size()),
                )
                yield Chunk(path, read, len(rows), size, untyped=untyped)


@contextmanager
def _address(path: Path) -> Iterator[str]:
    with working_folder() as folder:
        yield f"{unpacked(path, folder / 'unpacked').as_uri()}?mode=ro"


def _tables(database: sqlite3.Connection, kinds: tuple[str, ...]) -> list[str]:
    rows = database.execute("SELECT name, type FROM sqlite_master ORDER BY name")
    return [name for name, kind in rows if kind in kinds and not name.startswith("sqlite_")]


def _columns(
    path: Path, database: sqlite3.Connection, reading: Reading
) -> tuple[str, dict[str, tuple[str, str]]]:
    """The table in SQL; and by its name for the user, each column in SQL with its declared type."""
    table = chosen_table(path, _tables(database, ("table", "view")), reading.table, "table")
    own = database.execute(
        "SELECT name, type FROM pragma_table_xinfo(?) WHERE hidden <> 1", [table]
    ).fetchall()
    names = pieces.column_names(path, [name for name, _ in own], replace(reading, header=True))
    names = (
        names
        if reading.columns
        else [name or new for (name, _), new in zip(own, names, strict=True)]
    )
    return _quoted(table), {
        new: (_quoted(old), kind) for new, (old, kind) in zip(names, own, strict=True)
    }


def _plan(
    database: sqlite3.Connection, table: str, column: str, declared_type: str
) -> tuple[str, str, str]:
    """A sample of the column's type, and its values in that type, in SQL; and its form."""
    tests = [f"typeof({column}) = '{kind}'" for kind in _KINDS]
    tests.append(f"{tests[0]} AND {column} NOT BETWEEN -{EXACT_AS_FLOAT} AND {EXACT_AS_FLOAT}")
    tests.append(f"{column} NOT IN (0, 1)")
    found: Any = database.execute(f"SELECT {', '.join(f'max({t})' for t in tests)} FROM {table}")
    *has, is_large, is_no_flag = found.fetchone()
    kinds = {kind for kind, there in zip(_KINDS, has, strict=True) if there}
    if kinds == {"integer"}:
        return "0", column, "boolean" if "BOOL" in declared_type.upper() and not is_no_flag else ""
    if kinds and kinds <= {"integer", "real"} and not is_large:
        return "0.5", f"CAST({column} AS REAL)", ""
    if len(kinds) < 2:
        return "x'00'" if kinds == {"blob"} else "''", column, ""
    forms = f"WHEN 'real' THEN quote({column}) WHEN 'blob' THEN hex({column})"
    return "''", f"CASE typeof({column}) {forms} ELSE CAST({column} AS TEXT) END", "mixed"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
