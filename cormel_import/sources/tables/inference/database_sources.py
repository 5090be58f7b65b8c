"""Read the sources that are tables or queries of databases, each as a stream."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from cormel_import.formats.databases.connections import (
    DatabaseAddress,
    describe,
    open_database,
    reporting_errors,
)
from cormel_import.formats.databases.database import Database, ReadPlan, Table
from cormel_import.formats.databases.urls import DatabaseError
from cormel_import.formats.tabular.chunks import Chunk, fold_name, names_from_schema
from cormel_import.progress import Progress
from cormel_import.sources.tables.mapping.errors import Location, MappingError, suggest_name
from cormel_import.sources.tables.mapping.model import ColumnCheck, Source


def read_databases(
    sources: Mapping[str, Source],
    addresses: Mapping[str, DatabaseAddress],
    scratch: Path,
    progress: Progress,
    check_columns: ColumnCheck,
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
                    database, plan, source.stand_in_path, scratch / f"rows-{number}", subject
                )
            progress.advance()
    return chunks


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
    names = names_from_schema(source.stand_in_path, given_names, source.read_options)
    pairs = zip(plan.columns, names, strict=True)
    return replace(plan, columns=[column._replace(name=name) for column, name in pairs])


def _drop_unused_columns(source: Source, plan: ReadPlan) -> ReadPlan:
    """Leave on the server the columns that the mapping certainly does not use."""
    used = [column for column in plan.columns if source.may_use(column.name)]
    return replace(plan, columns=used or plan.columns[:1])
