"""Collect the tables that a draft is made from, as the sources of a mapping."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cormel_import.files.s3.urls import original_of
from cormel_import.formats.databases.urls import DatabaseUrl
from cormel_import.formats.lakes.table import LakeTable
from cormel_import.formats.tabular.chunks import ReadOptions
from cormel_import.formats.tabular.declared_keys import DeclaredKeys
from cormel_import.sources.tables.mapping.parser import parse_source


@dataclass(frozen=True)
class DiscoveredTables:
    """Holds the tables that have been found so far, by their names as sources."""

    # Each source's options as a mapping gives them, with paths relative to the mapping's folder.
    options: dict[str, dict[str, Any]] = field(default_factory=dict)
    frames: dict[str, Any] = field(default_factory=dict)
    lakes: dict[str, LakeTable] = field(default_factory=dict)
    # The keys that databases and importer headers declare. Foreign keys name sources.
    declared_keys: dict[str, DeclaredKeys] = field(default_factory=dict)
    # What the arguments of an import folder say: a source's labels or type, and its separator of
    # the items of lists.
    declared_names: dict[str, list[str]] = field(default_factory=dict)
    array_delimiters: dict[str, str] = field(default_factory=dict)
    # Every file that was looked at.
    paths: list[Path] = field(default_factory=list)
    encoding: str | None = None
    # Each database as a mapping gives it, which is without its password, and its whole URL.
    databases: dict[str, Any] = field(default_factory=dict)
    database_urls: dict[str, DatabaseUrl] = field(default_factory=dict)

    @property
    def read_options(self) -> ReadOptions:
        """Return how a file is read before anything is known of it."""
        return parse_source("", {"encoding": self.encoding or "utf-8"}).read_options

    def add_source(self, name: str, options: dict[str, Any]) -> str:
        """Add a source and return its name, which gets a number if it is taken."""
        unique_name = unused_name(name or "table", self.options)
        self.options[unique_name] = options
        return unique_name

    def add_lake(self, lake: LakeTable, mapping_folder: Path) -> None:
        """Add a Delta or Iceberg table, under the name of its folder."""
        if all(other.path.resolve() != lake.path.resolve() for other in self.lakes.values()):
            folder = lake.path.resolve() if lake.path.is_dir() else lake.path.resolve().parents[1]
            name = self.add_source(folder.name, {"path": relative_path(lake.path, mapping_folder)})
            self.lakes[name] = lake

    def add_declared_keys(
        self, keys_by_table: Mapping[str, DeclaredKeys], source_names: Mapping[str, str]
    ) -> None:
        """Add the keys of one database. `source_names` has those of its tables that are sources."""
        # SQLite and DuckDB keep a foreign key's target in the case in which it was typed.
        by_any_case = {table.casefold(): name for table, name in source_names.items()}
        for table, name in source_names.items():
            keys = keys_by_table.get(table, DeclaredKeys())
            foreign_keys = [
                key._replace(
                    target=source_names.get(key.target, by_any_case[key.target.casefold()])
                )
                for key in keys.foreign_keys
                if key.target.casefold() in by_any_case
            ]
            self.declared_keys[name] = DeclaredKeys(keys.primary_key, foreign_keys)


def unused_name(name: str, taken: Collection[str]) -> str:
    """Return a name, with a number at its end if it is taken."""
    unique_name = name
    number = 1
    while unique_name in taken:
        number += 1
        unique_name = f"{name}_{number}"
    return unique_name


def relative_path(path: Path, mapping_folder: Path) -> str:
    """Return a path as the mapping should have it: relative, unless that leads far upwards."""
    if original := original_of(path):
        return str(original)
    relative = os.path.relpath(path.parent.resolve() / path.name, mapping_folder.resolve())
    if relative.startswith("../../"):
        return str(path.absolute())
    # A leading tilde would be taken for a home folder.
    return re.sub("^~", "./~", relative)
