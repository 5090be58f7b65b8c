"""Implement the `mail` commands, which collect Exchange logs and turn a period into a graph."""

import datetime
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cormel_import.api.command import command
from cormel_import.destinations.building import Delivery, spilled_graph
from cormel_import.destinations.protocol import open_destination
from cormel_import.engine.source import SourceOpener
from cormel_import.errors import CormelError
from cormel_import.extras import require_extra
from cormel_import.files.input_paths import require_files
from cormel_import.files.outputs import output_file
from cormel_import.graph.tables import combine_parts
from cormel_import.options.feeds import (
    Day,
    MailAdd,
    MailBuildCsv,
    MailDirectory,
    MailExport,
    MailGraphOptions,
    MailLoad,
)
from cormel_import.options.groups import ClusterOptions
from cormel_import.progress import Progress
from cormel_import.results.diagnostics import diagnostics
from cormel_import.results.feeds import (
    MailAddResult,
    MailDirectoryResult,
    MailGraphResult,
    WrittenGraph,
)
from cormel_import.sources.feeds.mail.directory import read_directory
from cormel_import.sources.feeds.mail.graph import open_mail_source
from cormel_import.sources.feeds.mail.logs import LogCounts, read_log
from cormel_import.sources.feeds.mail.schema import EMAILED, PERSON, MailSelection
from cormel_import.sources.feeds.mail.store import add_rows, add_snapshot, open_store


@command
def mail_add(options: MailAdd) -> MailAddResult:
    """Add message tracking logs to the staging store: all of them, or none if one is refused."""
    progress = options.progress
    try:
        zone = ZoneInfo(options.timezone) if options.timezone else datetime.UTC
    except (ZoneInfoNotFoundError, ValueError):
        raise CormelError(
            f"--timezone {options.timezone} is not a name such as Europe/Dublin."
        ) from None
    paths = require_files(options.logs, (".log", ".csv"), progress)
    counts = LogCounts()
    new_deliveries = 0
    with open_store(Path(options.store), writing=True) as store, progress.stage("add", len(paths)):
        for path in paths:
            new_deliveries += add_rows(store, read_log(path, zone, options.date_order, counts))
            progress.advance()
    for notice in counts.notices:
        progress.notify(notice)
    return MailAddResult(
        files=len(paths),
        rows=counts.rows,
        received=counts.received,
        without_address=counts.without_address,
        probes=counts.probes,
        new_deliveries=new_deliveries,
        **diagnostics(progress),
    )


@command
def mail_directory(options: MailDirectory) -> MailDirectoryResult:
    """Add a snapshot of the organisation's directory to the staging store, under its date."""
    day = _parse_day(options.date, "--date")
    with options.progress.stage("add"):
        entries = read_directory(Path(options.file))
        with open_store(Path(options.store), writing=True) as store:
            is_new = add_snapshot(store, day, entries)
    return MailDirectoryResult(day.isoformat(), len(entries), is_new)


@command
def mail_load(options: MailLoad) -> MailGraphResult:
    """Load a period's mail as a new database or, with `append` or `uri`, add it to one."""
    return _write_graph(options, out=None)


@command
def mail_build_csv(options: MailBuildCsv) -> MailGraphResult:
    """Write a period's mail as CSVs, with `import.args` and `manifest.json`."""
    return _write_graph(options, out=str(options.out))


@command
def mail_export(options: MailExport) -> MailGraphResult:
    """Write a period's mail as GEXF or GraphML, by the extension of `out`."""
    require_extra("draw", "mail export", "lxml")
    from cormel_import.drawing.export.formats import find_writer
    from cormel_import.drawing.export.network import style_network

    out = Path(options.out)
    progress = options.progress
    write = find_writer(out, options.tool)
    mail = open_mail_source(Path(options.store), _selection(options), None, progress)
    with (
        output_file(out, "mail export") as draft,
        spilled_graph(mail.source, ClusterOptions(progress=progress)) as built,
        progress.stage("export"),
    ):
        graph = combine_parts([part.read() for part in built.parts])
        people = graph.nodes[PERSON]
        emails = graph.relationships[EMAILED.type]
        write(style_network(people, emails, EMAILED.type, "domain", not options.undirected), draft)
    written = WrittenGraph({PERSON: len(people)}, {EMAILED.type: len(emails)})
    return _result(Delivery(written, built.details), mail.directory_date, str(out), progress)


def _write_graph(options: MailLoad | MailBuildCsv, out: str | None) -> MailGraphResult:
    selection = _selection(options)
    progress = options.progress
    with open_destination(options) as destination:
        mail = open_mail_source(Path(options.store), selection, destination.session, progress)
        delivery = destination.write(SourceOpener.of(mail.source))
    return _result(delivery, mail.directory_date, out, progress)


def _selection(options: MailGraphOptions) -> MailSelection:
    return MailSelection(
        _parse_day(options.since or datetime.date.min, "--since"),
        _parse_day(options.until or datetime.date.max, "--until"),
        options.undirected,
        options.min_weight,
        [domain.lower().lstrip("@") for domain in options.domains],
    )


def _result(
    delivery: Delivery, directory_date: str | None, out: str | None, progress: Progress
) -> MailGraphResult:
    unexpanded = delivery.details["counts"].get("unexpanded")
    if unexpanded:
        progress.notify(
            f"{unexpanded:,} emails to lists are skipped, because no log says who was on the "
            "list. Add the logs of the server that expands them."
        )
    return MailGraphResult(
        written=delivery.written, directory_date=directory_date, out=out, **diagnostics(progress)
    )


def _parse_day(day: Day, option: str) -> datetime.date:
    try:
        return datetime.date.fromisoformat(day) if isinstance(day, str) else day
    except ValueError:
        raise CormelError(f"{option} {day} is not a date of the form 2024-01-31.") from None
