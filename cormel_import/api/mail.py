"""The `mail` commands: fill the staging store, and get a period's graph out of it."""

import datetime
from dataclasses import dataclass
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cormel_import.api import signatures
from cormel_import.api.options import Building, Day, MailView, takes
from cormel_import.destinations.databases import bulk_loaded
from cormel_import.destinations.files import Opener, Written, spilled_graph, to_csv
from cormel_import.engine.source import KeyedSource
from cormel_import.errors import CormelError
from cormel_import.extras import require
from cormel_import.files.input_paths import files_ending
from cormel_import.files.outputs import output_file
from cormel_import.graph.tables import combine
from cormel_import.progress import Progress
from cormel_import.sources.feeds.mail.directory import read_directory
from cormel_import.sources.feeds.mail.graph import EMAILED, PERSON, View, mail_source
from cormel_import.sources.feeds.mail.logs import Counts, read_log
from cormel_import.sources.feeds.mail.store import add_rows, add_snapshot, open_store


@dataclass(frozen=True)
class MailAdded:
    """A delivery is a pair of a message and a recipient."""

    files: int
    rows: int
    received: int
    without_address: int
    new_deliveries: int
    probes: int
    notices: list[str]


@dataclass(frozen=True)
class DirectoryAdded:
    date: str
    people: int
    is_new: bool


@dataclass(frozen=True)
class MailGraph:
    written: Written
    directory_date: str | None
    out: str | None = None


@takes(signatures.MailAdd)
def mail_add(options: signatures.MailAdd) -> MailAdded:
    """Add all the logs, or none. `timezone` is that of times which name none; by default, UTC."""
    progress, counts = options.progress, Counts()
    date_order, timezone = options.date_order, options.timezone
    if date_order not in (None, "dmy", "mdy"):
        raise CormelError(f"--date-order is dmy or mdy, not {date_order}.")
    try:
        zone = ZoneInfo(timezone) if timezone else datetime.UTC
    except (ZoneInfoNotFoundError, ValueError):
        raise CormelError(f"--timezone {timezone} is not a name such as Europe/Dublin.") from None
    paths = files_ending(options.logs, (".log", ".csv"), progress)
    new = 0
    with (
        open_store(Path(options.store), writing=True) as database,
        progress.stage("add", len(paths)),
    ):
        for path in paths:
            new += add_rows(database, read_log(path, zone, date_order, counts))
            progress.advance()
    for notice in counts.notices:
        progress.notice(notice)
    return MailAdded(files=len(paths), new_deliveries=new, **vars(counts))


@takes(signatures.MailDirectory)
def mail_directory(options: signatures.MailDirectory) -> DirectoryAdded:
    """Keep a snapshot of the directory under its date."""
    day = _day(options.date, "--date")
    with options.progress.stage("add"):
        entries = read_directory(Path(options.file))
        with open_store(Path(options.store), writing=True) as database:
            return DirectoryAdded(
                day.isoformat(), len(entries), add_snapshot(database, day, entries)
            )


@takes(signatures.MailLoad)
def mail_load(options: signatures.MailLoad) -> MailGraph:
    """Load the graph of the days from `since` to `until` as a new database."""
    source, day = _source(options)
    written, details = bulk_loaded(Opener.of(source), options)
    _note_unexpanded(details["counts"], options.progress)
    return MailGraph(written, day)


@takes(signatures.MailBuildCsv)
def mail_build_csv(options: signatures.MailBuildCsv) -> MailGraph:
    """Write that graph's CSVs, `import.args` and `manifest.json`."""
    source, day = _source(options)
    manifest = to_csv(Opener.of(source), options)
    _note_unexpanded(manifest["counts"], options.progress)
    return MailGraph(Written.of(manifest), day, str(options.out))


@takes(signatures.MailExport)
def mail_export(options: signatures.MailExport) -> MailGraph:
    """Write that graph as GEXF or GraphML, by the ending of `out`."""
    require("draw", "mail export", "lxml")
    from cormel_import.drawing.export.formats import find_writer
    from cormel_import.drawing.export.network import drawn_network

    out, progress = Path(options.out), options.progress
    write, (source, day) = find_writer(out, options.tool), _source(options)
    with (
        output_file(out, "mail export") as path,
        spilled_graph(source, Building(progress=progress)) as built,
        progress.stage("export"),
    ):
        graph = combine([part.read() for part in built.parts])
        people, emails = graph.nodes[PERSON], graph.relationships[EMAILED.type]
        write(drawn_network(people, emails, EMAILED.type, "domain", not options.undirected), path)
    _note_unexpanded(built.details["counts"], progress)
    return MailGraph(Written({PERSON: len(people)}, {EMAILED.type: len(emails)}), day, str(out))


def _source(options: MailView) -> tuple[KeyedSource, str | None]:
    view = View(
        _day(options.since or datetime.date.min, "--since"),
        _day(options.until or datetime.date.max, "--until"),
        options.undirected,
        options.min_weight,
        [domain.lower().lstrip("@") for domain in options.domains],
    )
    return mail_source(Path(options.store), view)


def _note_unexpanded(counts: dict[str, int], progress: Progress) -> None:
    if unexpanded := counts.get("unexpanded"):
        progress.notice(
            f"{unexpanded:,} emails to lists are left out, because no log says who was on the "
            "list. Add the logs of the server that expands them."
        )


def _day(day: Day, option: str) -> datetime.date:
    try:
        return datetime.date.fromisoformat(day) if isinstance(day, str) else day
    except ValueError:
        raise CormelError(f"{option} {day} is not a date of the form 2024-01-31.") from None
