"""Read the sources that have no files of their own: frames, and the tables of databases.

Such a *stream* can be read only once, and only by this process. So its rows are copied to the
working folder as chunks, which the workers then read as they do those of files.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from cormel_import.formats.databases.connections import (
    DatabaseAddress,
    describe,
    open_database,
    reporting_errors,
)
from cormel_import.formats.databases.database import Database, ReadPlan, Table
from cormel_import.formats.databases.urls import DatabaseError
from cormel_import.formats.tabular.chunks import Chunk, fold_name, names_from_schema
from cormel_import.formats.tabular.readers import reporting_read_errors
from cormel_import.progress import Progress
from cormel_import.sources.tables.mapping.errors import Location, MappingError, suggest_name
from cormel_import.sources.tables.mapping.model import Source

# Takes a source and the names of its columns, and raises if the mapping uses others.
ColumnCheck = Callable[[Source, list[str]], None]


def read_frames(
    sources: Mapping[str, Source], frames: Mapping[str, Any], scratch: Path
) -> dict[str, list[Chunk]]:
    """Return the chunks of each polars or Arrow frame, by the name of its source."""
    chunks = {}
    for number, (name, frame) in enumerate(frames.items()):
        # Most runs have no frames, and so need not import the Arrow converter.
        from cormel_import.formats.tabular.arrow_tables import chunk_frame

        source = sources[name]
        with reporting_read_errors(_stand_in_path(source)):
            chunks[name] = chunk_frame(
                _stand_in_path(source), frame, source.read_options, scratch / f"frame-{number}"
            )
    return chunks


def read_databases(
    sources: Mapping[str, Source],
    addresses: Mapping[str, DatabaseAddress],
    scratch: Path,
    progress: Progress,
    check_columns: ColumnCheck = lambda *_: None,
) -> dict[str, list[Chunk]]:
    """Return the chunks of each source that is in a database, from one snapshot of each database.

    Every table and query is looked up before the first row is read, so that errors come early.
    """
    in_databases = [source for source in sources.values() if source.database]
    if not in_databases:
        return {}
    from cormel_import.formats.databases.copying import copy_rows

    chunks = {}
    with progress.stage("read databases", len(in_databases)), ExitStack() as connections:
        opened: dict[str, tuple[Database, list[Table]]] = {}
        plans = []
        for source in in_databases:
            assert source.database
            address = addresses[source.database]
            subject = f"{source.name} cannot be read from the database {describe(address)}"
            if source.database not in opened:
                with _locating_errors(("databases", source.database)):
                    spill_folder = scratch / f"database-{len(opened)}"
                    database = connections.enter_context(open_database(address, spill_folder))
                    with reporting_errors(database.errors, subject):
                        opened[source.database] = database, database.tables()
            database, tables = opened[source.database]
            with _locating_errors(source.location), reporting_errors(database.errors, subject):
                plan = database.plan_read(source.query or _find_table(source, tables))
            plan = _name_columns(source, plan)
            check_columns(source, [column.name for column in plan.columns])
            plans.append((source, database, _drop_unused_columns(source, plan), subject))
        for number, (source, database, plan, subject) in enumerate(plans):
            with _locating_errors(source.location):
                chunks[source.name] = copy_rows(
                    database, plan, _stand_in_path(source), scratch / f"rows-{number}", subject
                )
            progress.advance()
    return chunks


def _stand_in_path(source: Source) -> Path:
    """Return what messages and the rejects file have in place of a file's path."""
    return Path(f"<{source.name}>")


@contextmanager
def _locating_errors(location: Location) -> Iterator[None]:
    try:
        yield
    except DatabaseError as error:
        raise MappingError(location, str(error)) from None


def _find_table(source: Source, tables: list[Table]) -> Table:
    """Return the table that a source names. Case and quotes matter only if they tell two apart."""
    written = source.read_options.table or ""

    def simplify(name: str) -> str:
        return fold_name(name.replace('"', "").replace("`", ""))

    spellings = [(table.full_name, table) for table in tables]
    spellings += [(table.name, table) for table in tables if table.is_in_default_schema]
    matches = [table for name, table in spellings if name == written] or [
        table for name, table in spellings if simplify(name) == simplify(written)
    ]
    if len(set(matches)) == 1:
        return matches[0]
    location = (*source.location, "table")
    if matches:
        names = " or ".join(table.full_name for table in matches)
        raise MappingError(location, f"{written} could be {names}")
    usual_names = sorted(table.full_name for table in tables if table.is_base_table)
    hint = suggest_name(written, usual_names) if usual_names else ""
    raise MappingError(location, f"{source.database} has no table {written}. {hint}".strip())


def _name_columns(source: Source, plan: ReadPlan) -> ReadPlan:
    """Apply the option `columns`, and tell apart the columns of a query that have one name."""
    given_names = [column.name for column in plan.columns]
    if not given_names:
        raise MappingError(source.location, f"{source.name} has no columns")
    names = names_from_schema(_stand_in_path(source), given_names, source.read_options)
    pairs = zip(plan.columns, names, strict=True)
    return replace(plan, columns=[column._replace(name=name) for column, name in pairs])


def may_use_column(source: Source, name: str) -> bool:
    """Return False only if neither the entries nor the source's options use a column."""
    in_options = [*source.types, *source.list_separators, *source.explode]
    return (
        source.read_options.may_use(name)
        or any(fold_name(name) in fold_name(option) for option in in_options)
        # An expression writes such a name in another way.
        or not name.replace("_", "").isalnum()
    )


def _drop_unused_columns(source: Source, plan: ReadPlan) -> ReadPlan:
    """Leave on the server the columns that the mapping certainly does not use."""
    used = [column for column in plan.columns if may_use_column(source, column.name)]
    return replace(plan, columns=used or plan.columns[:1])
