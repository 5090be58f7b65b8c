"""`apply-status`: label a loaded graph with events."""

from dataclasses import dataclass
from functools import partial

import polars as pl
from neo4j import ManagedTransaction, Session

from cormel_import.commands.db import DEFAULT_DB
from cormel_import.cormel.model import U
from cormel_import.events.accounting import EventAccount, EventReports, account
from cormel_import.events.status import Matches, Statuses
from cormel_import.inputs import PathLike, Paths, gather_events
from cormel_import.neo4j.bolt import connect
from cormel_import.neo4j.labelling import apply_events, clear_events
from cormel_import.progress import Progress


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
    replace: bool = False,
    unmatched: PathLike | None = None,
    keys: PathLike | None = None,
    progress: Progress | None = None,
) -> Applied:
    """All or nothing, in one transaction. `replace` first clears what earlier events set."""
    progress, reports = progress or Progress(), EventReports.at(unmatched, keys)
    found, table = gather_events(events, progress)
    reports.check(table)

    with connect(db, uri, writing=True) as session:
        outcome, counts = label_graph(session, table, replace, reports, progress)
    return Applied(outcome, counts, found.notices, progress.seconds)


def label_graph(
    session: Session, events: pl.DataFrame, replace: bool, reports: EventReports, progress: Progress
) -> tuple[EventAccount, dict[str, dict[str, int]]]:
    def work(transaction: ManagedTransaction) -> tuple[Matches, Statuses]:
        if replace:
            clear_events(transaction)
        return apply_events(transaction, events)

    with progress.stage("apply events"):
        matches, statuses = session.execute_write(work)
    loaded = partial(_tree_keys, session, None if reports.keys else events["DcxId"])
    return account(events, matches, loaded, reports), statuses.count(matches)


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
