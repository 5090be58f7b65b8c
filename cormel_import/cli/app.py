"""Assemble the `cormel-import` command from the options classes and the library functions."""

from collections.abc import Callable
from functools import partial
from inspect import Parameter
from typing import Annotated

import typer

from cormel_import.cli import handlers
from cormel_import.cli.failures import check_memory
from cormel_import.cli.handlers import Summary
from cormel_import.cli.parameters import StrictCommand, typer_callback, typer_parameter
from cormel_import.cli.summaries import database as database_text
from cormel_import.cli.summaries import feeds as feed_text
from cormel_import.cli.summaries import fetch as fetch_text
from cormel_import.cli.summaries import tables as table_text
from cormel_import.cli.summaries import traces as trace_text
from cormel_import.options import database, feeds, fetch, tables, tables_export, tables_sync, traces
from cormel_import.options.base import Option, Options

app = typer.Typer(
    help="Load distributed traces, transaction trees, tables and other linked records into Neo4j.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    # Help is plain text, because rich takes longer to import than all the rest.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
_GROUP_HELP = {
    "fetch": "Fetch the events or traces of a time window from the server that holds them.",
    "db": "Start, stop and look after a database folder.",
    "tables": "Load any tables (CSV, Parquet, Avro, JSON, Excel, SQLite) by a mapping file.",
    "messages": "Apply graph messages from files or from RabbitMQ.",
    "mail": "Build the graph of who writes to whom from Exchange mail logs.",
    "gkg": "Load GDELT's Global Knowledge Graph into Neo4j, or write it as RDF.",
    "twitter": "Load followers, tweets and mentions from saved Twitter API responses.",
}
# The commands without a group are under the empty name.
_groups = {"": app}
for _name, _help in _GROUP_HELP.items():
    _groups[_name] = typer.Typer(help=_help, no_args_is_help=True)
    app.add_typer(_groups[_name], name=_name)


def _add_custom(
    words: str, options_class: type[Options], handler: Callable[..., None], *extra: Parameter
) -> None:
    """Add the command with these words, whose handler may take `extra` options of its own."""
    group, _, name = words.rpartition(" ")
    as_json = typer_parameter("as_json", bool, Option("--json", "Print the result as JSON."), False)
    callback = typer_callback(handler, options_class, *extra, as_json)
    _groups[group].command(name, cls=StrictCommand)(callback)


def _add(words: str, options_class: type[Options], summary: Summary, function: str = "") -> None:
    """Add a command that calls the library function of the same name, or else `function`."""
    function = function or words.replace(" ", "_").replace("-", "_")
    _add_custom(words, options_class, partial(handlers.run, function, summary))


def _add_for_events(
    words: str, options_class: type[Options], summary: Summary, function: str
) -> None:
    """Add a command whose event files may also follow `--events`, as in the other commands."""
    argument = Option("PATH...", "Files of events (JSON, CSV or Avro), or folders of them.")
    option = Option("--events FILE", "The same as PATH. May be repeated.")
    _add_custom(
        words,
        options_class,
        partial(handlers.run_on_events, function, summary),
        typer_parameter("events", list[str], argument),
        typer_parameter("more_events", list[str], option),
    )


_add("load", traces.Load, trace_text.load)
_add("build-csv", traces.BuildCsv, trace_text.build_csv)
_add_for_events("apply-status", traces.ApplyStatus, trace_text.apply_status, "apply_status")
_add("append", traces.Append, trace_text.append)
_add_custom(
    "query",
    database.Query,
    handlers.query,
    typer_parameter(
        "assignments",
        list[str],
        Option("--param NAME=VALUE", "Set $NAME, as JSON or else as text."),
    ),
    typer_parameter("as_csv", bool, Option("--csv", "Print the rows as CSV."), False),
)
_add("generate", traces.Generate, trace_text.generate)
_add_for_events("events", traces.SummariseEvents, trace_text.events, "summarise_events")
_add("select", traces.Select, trace_text.select)
_add_custom(
    "inspect",
    traces.Inspect,
    handlers.inspect,
    typer_parameter("schema", bool, Option("--schema", "Print the schema."), False),
    typer_parameter("show", bool, Option("--show", "Print the records, as trees or JSON."), False),
    typer_parameter("limit", int, Option("--limit N", "Show only the first N records.")),
)
_add("draw", traces.Draw, trace_text.draw)
_add("export", traces.Export, trace_text.export)
_add("report", traces.IncidentReport, trace_text.report, "incident_report")

_add("fetch events", fetch.FetchEvents, fetch_text.fetch)
_add("fetch traces", fetch.FetchTraces, fetch_text.fetch)

_add("db start", database.DbStart, database_text.server)
_add("db stop", database.DbStop, database_text.server)
_add("db status", database.DbStatus, database_text.server)
_add("db rollback", database.DbRollback, database_text.server)
_add("db prune", database.DbPrune, database_text.server)
_add("db dump", database.DbDump, database_text.dump)

_add("tables draft", tables.TablesDraft, table_text.tables_draft)
_add("tables check", tables.TablesCheck, table_text.tables)
_add("tables build-csv", tables.TablesBuildCsv, table_text.tables)
_add("tables load", tables.TablesLoad, table_text.tables)
_add("tables sync", tables_sync.TablesSync, table_text.tables_sync)
_add("tables export", tables_export.TablesExport, table_text.tables_export)
_add("tables generate", tables.TablesGenerate, table_text.tables_generate)
_add("tables schema", tables.TablesSchema, table_text.tables_schema)

_add("messages load", feeds.MessagesLoad, feed_text.messages_load)
_add_custom("messages consume", feeds.MessagesConsume, handlers.consume)
_add("messages publish", feeds.MessagesPublish, feed_text.messages_publish)
_add("messages purge", feeds.MessagesPurge, feed_text.messages_purge)

_add("mail add", feeds.MailAdd, feed_text.mail_add)
_add("mail directory", feeds.MailDirectory, feed_text.mail_directory)
_add("mail load", feeds.MailLoad, feed_text.mail_graph)
_add("mail build-csv", feeds.MailBuildCsv, feed_text.mail_graph)
_add("mail export", feeds.MailExport, feed_text.mail_graph)

_add("gkg load", feeds.GkgLoad, feed_text.gkg_graph)
_add("gkg build-csv", feeds.GkgBuildCsv, feed_text.gkg_graph)
_add("gkg rdf", feeds.GkgRdf, feed_text.gkg_rdf)

_add("twitter load", feeds.TwitterLoad, feed_text.twitter)
_add("twitter build-csv", feeds.TwitterBuildCsv, feed_text.twitter)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"cormel-import {version('cormel-import')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    check_memory()
