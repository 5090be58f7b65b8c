"""Traces and other linked records into Neo4j. There is one public function per command."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cormel_import.errors import BadFileError, CormelError
from cormel_import.progress import Progress

if TYPE_CHECKING:
    from cormel_import.api.append import append
    from cormel_import.api.apply_status import apply_status
    from cormel_import.api.build_csv import build_csv
    from cormel_import.api.db import (
        db_dump,
        db_prune,
        db_rollback,
        db_start,
        db_status,
        db_stop,
    )
    from cormel_import.api.draw import draw
    from cormel_import.api.export import export
    from cormel_import.api.generate import generate
    from cormel_import.api.gkg import gkg_build_csv, gkg_load, gkg_rdf
    from cormel_import.api.incident_report import incident_report
    from cormel_import.api.inspect import inspect, inspect_records, inspect_schemas
    from cormel_import.api.load import load
    from cormel_import.api.mail import (
        mail_add,
        mail_build_csv,
        mail_directory,
        mail_export,
        mail_load,
    )
    from cormel_import.api.messages import (
        messages_consume,
        messages_load,
        messages_publish,
        messages_purge,
    )
    from cormel_import.api.query import query, query_each
    from cormel_import.api.select import select
    from cormel_import.api.summarise_events import summarise_events
    from cormel_import.api.tables import (
        tables_build_csv,
        tables_check,
        tables_draft,
        tables_generate,
        tables_load,
        tables_schema,
    )
    from cormel_import.api.twitter import twitter_build_csv, twitter_load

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
    "draw",
    "export",
    "generate",
    "gkg_build_csv",
    "gkg_load",
    "gkg_rdf",
    "incident_report",
    "inspect",
    "inspect_records",
    "inspect_schemas",
    "load",
    "mail_add",
    "mail_build_csv",
    "mail_directory",
    "mail_export",
    "mail_load",
    "messages_consume",
    "messages_load",
    "messages_publish",
    "messages_purge",
    "query",
    "query_each",
    "select",
    "summarise_events",
    "tables_build_csv",
    "tables_check",
    "tables_draft",
    "tables_generate",
    "tables_load",
    "tables_schema",
    "twitter_build_csv",
    "twitter_load",
]


def __getattr__(name: str) -> Any:
    # A command's libraries are imported only when it is used, which keeps `--help` quick.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    group = name.partition("_")[0]
    module = (
        group
        if group in ("db", "inspect", "gkg", "mail", "messages", "query", "tables", "twitter")
        else name
    )
    return getattr(import_module(f"cormel_import.api.{module}"), name)
