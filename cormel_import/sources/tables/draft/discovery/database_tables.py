"""Find the tables of a database that a user names, with the keys that it declares."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from cormel_import.errors import CormelError
from cormel_import.files.s3.urls import may_hold_password, original_of
from cormel_import.files.working_folders import working_folder
from cormel_import.formats.databases.connections import open_database, reporting_errors
from cormel_import.formats.databases.database import Table
from cormel_import.formats.databases.urls import (
    DUCKDB_ENDINGS,
    DatabaseError,
    DatabaseUrl,
    is_database_url,
)
from cormel_import.progress import Progress
from cormel_import.sources.tables.draft.discovery.discovered_tables import (
    DiscoveredTables,
    relative_path,
    unused_name,
)
from cormel_import.sources.tables.mapping.databases import declared_url

_FROM_VARIABLE = "env:"
_PASSWORD_PLACES = {"postgresql": "PGPASSWORD or ~/.pgpass", "mysql": "MYSQL_PWD or ~/.my.cnf"}


def names_database(argument: str | os.PathLike[str]) -> bool:
    """Return True for a URL, for `env:NAME`, and for the path of a DuckDB file.

    A URL of an unknown scheme counts too, so that no message about a missing file quotes it.
    """
    text = os.fspath(argument)
    if original_of(Path(text)) and text.endswith(DUCKDB_ENDINGS):
        raise CormelError(f"{text} cannot be read: a DuckDB file must be local. Download it first.")
    is_url = is_database_url(text) or re.match(r"(?!s3a?:)[\w+:]{2,}://", text, re.IGNORECASE)
    is_file_or_variable = text.startswith(_FROM_VARIABLE) or text.endswith(DUCKDB_ENDINGS)
    return bool(is_url) or may_hold_password(text) or is_file_or_variable


def add_database(
    tables: DiscoveredTables,
    argument: str,
    patterns: Sequence[str],
    mapping_folder: Path,
    progress: Progress,
) -> None:
    """Add the tables that match any pattern, or without patterns all but the views."""
    definition: Any = argument
    if argument.startswith(_FROM_VARIABLE):
        definition = {"env": argument.removeprefix(_FROM_VARIABLE)}
    elif argument.endswith(DUCKDB_ENDINGS) and not re.search("^duckdb:|://", argument):
        definition = f"duckdb:{argument}"
    try:
        url = declared_url(definition, Path())
        with (
            working_folder() as scratch,
            open_database(url, scratch) as database,
            reporting_errors(database.errors, f"The database {url} cannot be read"),
        ):
            chosen = _choose_tables(url, database.tables(), patterns)
            keys = database.declared_keys()
    except DatabaseError as error:
        raise CormelError(f"{error}.") from None

    name = unused_name(Path(url.name).stem or "database", tables.databases)
    tables.database_urls[name] = url
    if isinstance(definition, dict):
        tables.databases[name] = definition
    elif url.dialect == "duckdb":
        tables.databases[name] = f"duckdb:{relative_path(Path(url.name), mapping_folder)}"
    else:
        tables.databases[name] = str(url)
        if url.has_secrets:
            places = _PASSWORD_PLACES[url.dialect]
            progress.notify(f"The mapping has no password. A load takes it from {places}.")

    name_counts = Counter(table.name for table in chosen)
    source_names = {}
    for table in chosen:
        is_plain = name_counts[table.name] == 1 or table.is_in_default_schema
        # A MySQL table's schema is the URL's database, which differs from one server to the next.
        is_implied = url.dialect != "postgresql" and table.is_in_default_schema
        source_names[table.full_name] = tables.add_source(
            table.name if is_plain else f"{table.schema}_{table.name}",
            {"database": name, "table": table.name if is_implied else table.full_name},
        )
    tables.add_declared_keys(keys, source_names)


def _choose_tables(url: DatabaseUrl, tables: list[Table], patterns: Sequence[str]) -> list[Table]:
    chosen = set() if patterns else {table for table in tables if table.is_base_table}
    for pattern in patterns:
        # A view or a partition must be named in full.
        is_exact = not re.search(r"[*?[]", pattern)
        matches = {
            table
            for table in tables
            for name in (table.full_name, table.name)
            if fnmatchcase(name.casefold(), pattern.casefold())
            and (
                table.is_base_table or (is_exact and (table.is_in_default_schema or "." in pattern))
            )
        }
        if not matches:
            raise DatabaseError(f"The database {url} has no table that matches {pattern}")
        chosen |= matches
    if not chosen:
        advice = "" if url.name else ". End the URL with the database's name"
        raise DatabaseError(f"The database {url} has no table that this login may read{advice}")
    return sorted(chosen, key=lambda table: (table.name, table.schema))
