"""The `cormel-import` command, and the table of its subcommands."""

import json
from collections.abc import Callable, Iterable
from functools import partial
from inspect import Parameter
from typing import Annotated, Any

import typer

from cormel_import.api import signatures as s
from cormel_import.api.options import Shown
from cormel_import.cli import feed_summaries as feeds
from cormel_import.cli import handlers, summaries
from cormel_import.cli.failures import check_memory
from cormel_import.cli.parameters import StrictCommand, parameter, with_options

app = typer.Typer(
    help="Load distributed traces, transaction trees, tables and other linked records into Neo4j.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    # Plain help: rich's takes longer to import than all the rest.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
_GROUPS = {
    "db": "Start, stop and look after a database folder.",
    "tables": "Any tables (CSV, Parquet, Avro, JSON, Excel, SQLite), by a mapping file.",
    "messages": "Graph messages, from files or RabbitMQ.",
    "mail": "Exchange mail logs: who writes to whom.",
    "gkg": "GDELT's Global Knowledge Graph, as Neo4j or RDF.",
    "twitter": "Saved answers of the Twitter API: followers, tweets and mentions.",
}
_apps = {"": app}
for _name, _help in _GROUPS.items():
    _apps[_name] = typer.Typer(help=_help, no_args_is_help=True)
    app.add_typer(_apps[_name], name=_name)


def _add(words: str, signature: type, handler: Callable[..., None], *more: Parameter) -> None:
    group, _, name = words.rpartition(" ")
    as_json = parameter("as_json", bool, Shown("--json", "Print the result as JSON."), False)
    _apps[group].command(name, cls=StrictCommand)(with_options(handler, signature, *more, as_json))


def _plain(
    words: str, signature: type, lines: Callable[[Any], Iterable[str]], function: str = ""
) -> None:
    """The library function has the command's name, unless `function` gives another."""
    function = function or words.replace(" ", "_").replace("-", "_")
    _add(words, signature, partial(handlers.run, function, lines))


def _with_events(
    words: str, signature: type, lines: Callable[[Any], Iterable[str]], function: str
) -> None:
    """Add a command whose events may also follow `--events`, as those of other commands do."""
    files = Shown("EVENTS", "Files of events (JSON, CSV or Avro), or folders.")
    option = Shown("--events FILE", "The same as EVENTS. May be repeated.")
    _add(
        words,
        signature,
        partial(handlers.run_on_events, function, lines),
        parameter("events", list[str], files),
        parameter("more_events", list[str], option),
    )


_plain("load", s.Load, summaries.loaded)
_plain("build-csv", s.BuildCsv, summaries.built_csv)
_with_events("apply-status", s.ApplyStatus, summaries.applied, "apply_status")
_plain("append", s.Append, summaries.appended)
_add(
    "query",
    s.Query,
    handlers.query,
    parameter("given", list[str], Shown("--param NAME=VALUE", "For $NAME: JSON, or else text.")),
    parameter("as_csv", bool, Shown("--csv", "Print the rows as CSV."), False),
)
_plain("generate", s.Generate, summaries.generated)
_with_events("events", s.SummariseEvents, summaries.summarised, "summarise_events")
_plain("select", s.Select, summaries.selected)
_add(
    "inspect",
    s.Inspect,
    handlers.inspect,
    parameter("schema", bool, Shown("--schema", "Print the schema."), False),
    parameter("records", bool, Shown("--show", "Print the records, as trees or JSON."), False),
    parameter("limit", int, Shown("--limit N", "Show only the first records.", 1)),
)
_plain("draw", s.Draw, summaries.drawn)
_plain("export", s.Export, summaries.exported)
_plain("report", s.IncidentReport, summaries.reported, "incident_report")
_plain("db start", s.DbStart, summaries.server)
_plain("db stop", s.DbStop, summaries.server)
_plain("db status", s.DbStatus, summaries.server)
_plain("db rollback", s.DbRollback, summaries.server)
_plain("db prune", s.DbPrune, summaries.server)
_plain("db dump", s.DbDump, summaries.dumped)
_plain("tables draft", s.TablesDraft, feeds.drafted)
_plain("tables check", s.TablesCheck, feeds.tables_graph)
_plain("tables build-csv", s.TablesBuildCsv, feeds.tables_graph)
_plain("tables load", s.TablesLoad, feeds.tables_graph)
_plain("tables generate", s.TablesGenerate, feeds.shop)
_plain("tables schema", s.TablesSchema, lambda schema: json.dumps(schema, indent=2).splitlines())
_plain("messages load", s.MessagesLoad, feeds.messages_loaded)
_add("messages consume", s.MessagesConsume, handlers.consume)
_plain(
    "messages publish", s.MessagesPublish, lambda r: [f"Published {r.published:,} to {r.queue}."]
)
_plain("messages purge", s.MessagesPurge, lambda r: [f"Test nodes deleted: {r.deleted:,}."])
_plain("mail add", s.MailAdd, feeds.mail_added)
_plain("mail directory", s.MailDirectory, feeds.directory_added)
_plain("mail load", s.MailLoad, feeds.mail_graph)
_plain("mail build-csv", s.MailBuildCsv, feeds.mail_graph)
_plain("mail export", s.MailExport, feeds.mail_graph)
_plain("gkg load", s.GkgLoad, feeds.gkg_graph)
_plain("gkg build-csv", s.GkgBuildCsv, feeds.gkg_graph)
_plain("gkg rdf", s.GkgRdf, feeds.gkg_rdf)
_plain("twitter load", s.TwitterLoad, feeds.twitter_graph)
_plain("twitter build-csv", s.TwitterBuildCsv, feeds.twitter_graph)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"cormel-import {version('cormel-import')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    check_memory()
