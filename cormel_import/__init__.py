"""CorMel transaction trees into Neo4j. There is one public function per command."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cormel_import.errors import BadFileError, CormelError
from cormel_import.progress import Progress

if TYPE_CHECKING:
    from cormel_import.commands.append import append
    from cormel_import.commands.apply_status import apply_status
    from cormel_import.commands.build_csv import build_csv
    from cormel_import.commands.db import (
        db_dump,
        db_prune,
        db_rollback,
        db_start,
        db_status,
        db_stop,
    )
    from cormel_import.commands.generate import generate
    from cormel_import.commands.inspect import inspect, inspect_records, inspect_schemas
    from cormel_import.commands.load import load
    from cormel_import.commands.query import query
    from cormel_import.commands.select import select
    from cormel_import.commands.summarise_events import summarise_events

__all__ = [
    "BadFileError",
    "CormelError",
    "Progress",
    "append",
    "apply_status",
    "build_csv",
    "db_dump",
    "db_prune",
    "db_rollback",
    "db_start",
    "db_status",
    "db_stop",
    "generate",
    "inspect",
    "inspect_records",
    "inspect_schemas",
    "load",
    "query",
    "select",
    "summarise_events",
]


def __getattr__(name: str) -> Any:
    # A command's libraries are imported only when it is used, which keeps `--help` quick.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = name.partition("_")[0] if name.startswith(("db_", "inspect_")) else name
    return getattr(import_module(f"cormel_import.commands.{module}"), name)
