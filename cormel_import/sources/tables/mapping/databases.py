"""Find the address of each database that a mapping's sources read."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from cormel_import.errors import CormelError
from cormel_import.formats.databases.connections import (
    DatabaseAddress,
    is_adbc_connection,
    require_driver,
)
from cormel_import.formats.databases.urls import DatabaseError, DatabaseUrl, parse_url
from cormel_import.sources.tables.mapping.errors import MappingError, suggest_name
from cormel_import.sources.tables.mapping.model import Source


def find_databases(
    sources: Mapping[str, Source],
    declared: Mapping[str, Any],
    supplied: Mapping[str, Any],
    mapping_folder: Path,
) -> dict[str, DatabaseAddress]:
    """Return the databases in use, by name. The caller's take the place of the mapping's."""
    addresses: dict[str, DatabaseAddress] = {}
    for source in sources.values():
        name = source.database
        if name is None or name in addresses:
            continue
        if name in supplied:
            addresses[name] = _supplied_address(name, supplied[name])
        elif name in declared:
            try:
                addresses[name] = declared_url(declared[name], mapping_folder)
            except DatabaseError as error:
                raise MappingError(("databases", name), str(error)) from None
        else:
            # This may be an address with its password.
            problem = (
                "`database` takes a name"
                if set(name) & set(":=")
                else f"there is no database {name}"
            )
            hint = suggest_name(name, declared) if declared else "Give its URL under `databases`."
            raise MappingError((*source.location, "database"), f"{problem}. {hint}")
        require_driver(addresses[name])
    for name in supplied.keys() - addresses.keys():
        raise MappingError((), f"no source reads the database {name}, which was passed")
    return addresses


def declared_url(definition: str | dict[str, str], mapping_folder: Path) -> DatabaseUrl:
    """Parse an item of `databases`: a URL, or `{env: NAME}` for a variable that holds one."""
    if isinstance(definition, dict):
        variable = definition["env"]
        if not variable.isidentifier():
            raise DatabaseError("`env` takes the name of an environment variable, not its value")
        if not os.environ.get(variable):
            raise DatabaseError(f"The environment variable {variable} is not set")
        definition = os.environ[variable]
        mapping_folder = Path()
    url = parse_url(definition)
    if url.dialect == "duckdb":
        return replace(url, name=str(mapping_folder / os.path.expanduser(url.name)))  # noqa: PTH111
    return url


def _supplied_address(name: str, value: Any) -> DatabaseAddress:
    if isinstance(value, str):
        return declared_url(value, Path())
    if not is_adbc_connection(value):
        raise CormelError(
            f"The database {name} is a {type(value).__name__}, not a URL or an ADBC connection."
        )
    return value
