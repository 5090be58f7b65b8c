"""`apply-status`: label a loaded graph with events."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl
from neo4j import ManagedTransaction, Session

from cormel_import.files.listing import PathLike, Paths
from cormel_import.neo4j.bolt.sessions import connect
from cormel_import.neo4j.server.folder import DEFAULT_DB, DatabaseFolder
from cormel_import.progress import Progress
from cormel_import.sources.cormel.database.labelling import apply_events, clear_events
from cormel_import.sources.cormel.inputs import gather_events
from cormel_import.sources.cormel.model import U
from cormel_import.sources.events.accounting import EventAccount, EventReports, account
from cormel_import.sources.events.kept import keep_events, kept_events, with_kept
from cormel_import.sources.events.status import Matches, Statuses

NOT_KEPT = (
    "A database at --uri does not keep the events applied to it. Trees that are appended get "
    "their statuses only if those events are passed again, with --events or to apply-status."
)


@dataclass(frozen=True)
class Applied:
    """`statuses` counts the Ts and trees that these events name, by the status they now have."""

    events: EventAccount
    statuses: dict[str, dict[str, int]]
    notices: list[str]
    seconds: dict[str, float]


def apply_status(
    events: Paths,
    *,
    db: PathLike = DEFAULT_DB,
    uri: str | None = None,
    database: str | None = None,
    replace: bool = False,
    unmatched: PathLike | None = None,
    keys: PathLike | None = None,
    progress: Progress | None = None,
) -> Applied:
    """All or nothing, in one transaction. `replace` first clears what earlier events set."""
    progress, reports = progress or Progress(), EventReports.at(unmatched, keys)
    found, table = gather_events(events, progress)
    reports.check(table)

    with connect(db, uri, database, progress, writing=True) as session:
        store = None if uri else DatabaseFolder(Path(db)).current().path
        kept = kept_events(store) if store and not replace else None
        with progress.stage("apply events"):
            matches, statuses = label_graph(session, table, replace)
        if store:
            keep_events(store, with_kept(table, kept))
        else:
            found.notices.append(NOT_KEPT)
            progress.notice(NOT_KEPT)
        outcome = account_for(session, table, matches, reports)
    return Applied(outcome, statuses, found.notices, progress.seconds)


def label_graph(
    session: Session, events: pl.DataFrame, replace: bool
) -> tuple[Matches, dict[str, dict[str, int]]]:
    """Return what the events name, and how many of those have each status."""

    def work(transaction: ManagedTransaction) -> tuple[Matches, Statuses]:
        if replace:
            clear_events(transaction)
        return apply_events(transaction, events)

    matches, statuses = session.execute_write(work)
    return matches, statuses.count(matches)


def account_for(
    session: Session, events: pl.DataFrame, matches: Matches, reports: EventReports
) -> EventAccount:
    loaded = partial(_tree_keys, session, None if reports.keys else events["DcxId"])
    return account(events, matches, loaded, reports)


def _tree_keys(session: Session, sessions: pl.Series | None) -> pl.DataFrame:
    """All loaded trees; or, to explain why none matched, those of these sessions and one more."""
    schema = {"DcxId": pl.String, "TreeId": pl.Int64}
    keys = "RETURN u.DcxId, u.TreeId"
    if sessions is None:
        result = session.run(f"MATCH (u:{U}) {keys}")
    else:
        spellings = pl.concat([sessions, sessions.str.to_uppercase(), sessions.str.to_lowercase()])
        result = session.run(
            f"MATCH (u:{U}) WHERE u.DcxId IN $sessions {keys} UNION MATCH (u:{U}) {keys} LIMIT 1",
            sessions=spellings.unique().to_list(),
        )
    frames = [pl.DataFrame(schema=schema)]
    while records := result.fetch(100_000):
        frames.append(pl.DataFrame([tuple(record) for record in records], schema, orient="row"))
    return pl.concat(frames)
