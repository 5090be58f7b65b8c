"""Load traces, tables and other linked records into Neo4j, and report on failed traces.

There is one function for each command, with the command's options as keywords. It returns what
`--json` prints, as a dataclass, and raises `CormelError` with the message that the command shows.

Names are imported when they are first used, which keeps `--help` quick. The stub beside this file
gives editors the same names, and `scripts/generate_stub.py` writes it.
"""

from importlib import import_module

# The public names of each module.
_EXPORTS = {
    "api.db": "db_dump db_prune db_rollback db_start db_status db_stop",
    "api.events": "apply_status summarise_events",
    "api.fetch": "fetch_events fetch_traces",
    "api.generate": "generate",
    "api.gkg": "gkg_build_csv gkg_load gkg_rdf",
    "api.inspect": "inspect inspect_records inspect_schemas",
    "api.load": "append build_csv load",
    "api.mail": "mail_add mail_build_csv mail_directory mail_export mail_load",
    "api.messages": "messages_consume messages_load messages_publish messages_purge",
    "api.pictures": "draw export",
    "api.query": "query query_each",
    "api.report": "incident_report",
    "api.select": "select",
    "api.tables": (
        "tables_build_csv tables_check tables_draft tables_generate tables_load tables_schema"
    ),
    "api.tables_export": "tables_export",
    "api.tables_sync": "tables_sync",
    "api.twitter": "twitter_build_csv twitter_load",
    "errors": "BadFileError CormelError SyncRefusedError SyncUnavailableError",
    "progress": "Progress",
    "results.database": "DumpResult LeftOutIndex QueryResult ServerStatus StoreStatus",
    "results.diagnostics": "DamagedFile Diagnostics RecordDiagnostics Rejects",
    "results.events": "ApplyStatusResult EventAccount EventCounts EventSummary",
    "results.feeds": (
        "AccountList GkgResult MailAddResult MailDirectoryResult MailGraphResult "
        "MessagesConsumeResult MessagesLoadResult MessagesPublishResult MessagesPurgeResult "
        "TwitterResult WrittenGraph WrittenRdf"
    ),
    "results.fetch": "FetchResult",
    "results.manifest": "Manifest ManifestFile",
    "results.report": (
        "AffectedGroup CallStatistics ComparedCounts CriticalPathRow Finding Latency LatencyRow "
        "ReportResult ServiceCentrality"
    ),
    "results.tables": "DraftResult EntryCounts Guess SourceCounts TablesResult",
    "results.tables_export": "ExportedFile TablesExportResult",
    "results.tables_sync": "ChangeCounts ChangeExample TablesSyncResult",
    "results.traces": (
        "AppendResult AvroFileStatistics AvroStatistics BuildCsvResult DrawResult ExportResult "
        "GenerateResult InspectResult LoadResult PlantedCause RejectedTree SelectResult "
        "SpanFileStatistics"
    ),
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names.split()}

__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
