"""The `mail` commands: fill the staging store, and get a period's graph out of it."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cormel_import.commands.destinations import Written, to_new_database
from cormel_import.errors import CormelError
from cormel_import.extras import require
from cormel_import.files.listing import PathLike, Paths, files_ending
from cormel_import.files.outputs import output_file
from cormel_import.graph.tables import GraphPart
from cormel_import.neo4j.server.folder import DEFAULT_DB
from cormel_import.neo4j.server.store import RuntimeChoice
from cormel_import.progress import Progress
from cormel_import.sources.mail.directory import read_directory
from cormel_import.sources.mail.graph import SCHEMA, View, drawn_mail, mail_graph
from cormel_import.sources.mail.logs import Counts, read_log
from cormel_import.sources.mail.store import add_rows, add_snapshot, open_store

Day = str | datetime.date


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


def mail_add(
    logs: Paths,
    *,
    store: PathLike,
    date_order: str | None = None,
    timezone: str | None = None,
    progress: Progress | None = None,
) -> MailAdded:
    """Add all the logs, or none. `timezone` is that of times which name none; by default, UTC."""
    progress, counts = progress or Progress(), Counts()
    if date_order not in (None, "dmy", "mdy"):
        raise CormelError(f"--date-order is dmy or mdy, not {date_order}.")
    try:
        zone = ZoneInfo(timezone) if timezone else datetime.UTC
    except (ZoneInfoNotFoundError, ValueError):
        raise CormelError(f"--timezone {timezone} is not a name such as Europe/Dublin.") from None
    paths = files_ending(logs, (".log", ".csv"), progress)
    new = 0
    with open_store(Path(store), writing=True) as database, progress.stage("add", len(paths)):
        for path in paths:
            new += add_rows(database, read_log(path, zone, date_order, counts))
            progress.advance()
    for notice in counts.notices:
        progress.notice(notice)
    return MailAdded(files=len(paths), new_deliveries=new, **vars(counts))


def mail_directory(
    file: PathLike, *, date: Day, store: PathLike, progress: Progress | None = None
) -> DirectoryAdded:
    """Keep a snapshot of the directory under its date."""
    day = _day(date, "--date")
    with (progress or Progress()).stage("add"):
        entries = read_directory(Path(file))
        with open_store(Path(store), writing=True) as database:
            return DirectoryAdded(
                day.isoformat(), len(entries), add_snapshot(database, day, entries)
            )


def mail_load(
    *,
    store: PathLike,
    db: PathLike = DEFAULT_DB,
    replace: bool = False,
    since: Day | None = None,
    until: Day | None = None,
    undirected: bool = False,
    min_weight: int = 1,
    domains: Sequence[str] = (),
    neo4j_version: str | None = None,
    neo4j_home: PathLike | None = None,
    docker: bool = False,
    progress: Progress | None = None,
) -> MailGraph:
    """Load the graph of the days from `since` to `until` as a new database."""
    progress = progress or Progress()
    graph, day = _graph(store, since, until, undirected, min_weight, domains, progress)
    choice = RuntimeChoice.of(neo4j_version, neo4j_home, docker)
    return MailGraph(to_new_database([graph], SCHEMA, db, replace, choice, progress), day)


def mail_export(
    *,
    store: PathLike,
    out: PathLike,
    tool: str | None = None,
    since: Day | None = None,
    until: Day | None = None,
    undirected: bool = False,
    min_weight: int = 1,
    domains: Sequence[str] = (),
    progress: Progress | None = None,
) -> MailGraph:
    """Write that graph as GEXF or GraphML, by the ending of `out`."""
    require("draw", "mail export", "lxml")
    from cormel_import.drawing.exporting import find_writer

    progress, write = progress or Progress(), find_writer(Path(out), tool)
    with output_file(Path(out), "mail export") as path, progress.stage("write"):
        graph, day = _graph(store, since, until, undirected, min_weight, domains, progress)
        write(drawn_mail(graph, undirected), path)
    counts = (
        {"Person": len(graph.nodes["Person"])},
        {"EMAILED": len(graph.relationships["EMAILED"])},
    )
    return MailGraph(Written(*counts), day, str(out))


def _graph(
    store: PathLike,
    since: Day | None,
    until: Day | None,
    undirected: bool,
    min_weight: int,
    domains: Sequence[str],
    progress: Progress,
) -> tuple[GraphPart, str | None]:
    period = (
        _day(since or datetime.date.min, "--since"),
        _day(until or datetime.date.max, "--until"),
    )
    view = View(*period, undirected, min_weight, [domain.lower().lstrip("@") for domain in domains])
    with open_store(Path(store), writing=False) as database:
        return mail_graph(database, view, progress)


def _day(day: Day, option: str) -> datetime.date:
    try:
        return datetime.date.fromisoformat(day) if isinstance(day, str) else day
    except ValueError:
        raise CormelError(f"{option} {day} is not a date of the form 2024-01-31.") from None
