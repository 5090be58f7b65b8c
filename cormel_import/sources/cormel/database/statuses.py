"""Apply events to a graph that is already loaded."""

from functools import partial
from typing import Any

import polars as pl
from neo4j import ManagedTransaction, Session

from cormel_import.graph.schema import KEY
from cormel_import.graph.tables import END, ID, START
from cormel_import.neo4j.bolt.write_statements import element_ids, property_maps, unwind
from cormel_import.results.events import EventAccount
from cormel_import.sources.cormel.database.links import (
    LINK,
    match_variants,
    merge_links,
)
from cormel_import.sources.cormel.model import MESSAGES, T, U
from cormel_import.sources.events.accounting import EventReports, account
from cormel_import.sources.events.status import (
    Matches,
    Statuses,
    message_links,
    message_nodes,
    statuses,
    worst,
)
from cormel_import.sources.events.table import TRANSACTION, TREE

# A row is a DcxId and the key's other part. Two different rows can spell the same key.
_STEM = "(row[0] + '_' + toString(row[1]))"
FIND = {
    label: f"UNWIND $rows AS row {match_variants(label, _STEM)} "
    f"WITH row, n WHERE n.DcxId = row[0] AND n.{field} = row[1] "
    f"RETURN n.{KEY}, row[0], row[1], n.{status}, n.AppEventFile, n.TreeKey"
    for label, field, status in ((T, "TrxNb", "TransactionStatus"), (U, "TreeId", "TreeStatus"))
}


NOT_KEPT = (
    "A database at --uri does not keep the events applied to it. Trees that are appended get "
    "their statuses only if those events are passed again, with --events or to apply-status."
)


def has_statuses(session: Session) -> bool:
    return bool(
        session.run(f"MATCH (u:{U}) WHERE u.TreeStatus IS NOT NULL RETURN 1 LIMIT 1").value()
    )


def clear_events(transaction: ManagedTransaction) -> None:
    for statement in (
        f"MATCH (n:{T}) WHERE n.TransactionStatus IS NOT NULL "
        "REMOVE n.TransactionStatus, n.AppEventFile",
        f"MATCH (n:{U}) WHERE n.TreeStatus IS NOT NULL REMOVE n.TreeStatus",
        *(f"MATCH (n:{label}) DETACH DELETE n" for label in MESSAGES),
    ):
        transaction.run(statement).consume()


def apply_events(transaction: ManagedTransaction, events: pl.DataFrame) -> tuple[Matches, Statuses]:
    """Return what the events name, with keys for ids, and the statuses that those now have."""
    new = statuses(events)
    ts = _worsen(transaction, T, new.transactions.rename({"TransactionStatus": "Status"}))
    us = _worsen(
        transaction, U, new.trees.select(*TREE, Status="TreeStatus", AppEventFile=pl.lit(""))
    )
    _write(transaction, T, ts.select(ID, TransactionStatus="Status", AppEventFile="AppEventFile"))
    _write(transaction, U, us.select(ID, TreeStatus="Status"))
    matches = Matches(ts.select(ID, *TRANSACTION), us.select(*TREE, "TreeKey").unique())
    for label, kind in MESSAGES.items():
        links = message_links(events, label, matches).rename({KEY: END})
        merge = f"MERGE (x:{label} {{{KEY}: row.{KEY}}}) ON CREATE SET x = row"
        unwind(transaction, property_maps(message_nodes(links[END], label)), merge).consume()
        ends = [
            links[end].replace_strict(element_ids(transaction, own, links[end]))
            for end, own in ((START, T), (END, label))
        ]
        merge_links(transaction, kind, links.with_columns(ends).select(list(LINK)))
    return matches, Statuses(
        worst(ts, TRANSACTION).select(*TRANSACTION, "AppEventFile", TransactionStatus="Status"),
        worst(us, TREE).select(*TREE, TreeStatus="Status"),
    )


def _worsen(transaction: ManagedTransaction, label: str, verdicts: pl.DataFrame) -> pl.DataFrame:
    """The nodes that the verdicts name, each with the worse of its own status and theirs."""
    key = TRANSACTION if label == T else TREE
    schema: dict[str, Any] = {ID: pl.String, **verdicts.select(key).schema}
    schema |= {"Status": pl.String, "AppEventFile": pl.String, "TreeKey": pl.Int64}
    found = transaction.run(FIND[label], rows=verdicts.select(key).rows()).values()
    stored = pl.DataFrame(found, schema, orient="row")
    offered = stored.drop("Status", "AppEventFile").join(verdicts, on=key).select(stored.columns)
    return worst(pl.concat([stored, offered]), (ID,))


def _write(transaction: ManagedTransaction, label: str, nodes: pl.DataFrame) -> None:
    rows = nodes.drop_nulls().select(ID, pl.struct(pl.exclude(ID))).rows()
    unwind(transaction, rows, f"MATCH (n:{label} {{{KEY}: row[0]}}) SET n += row[1]").consume()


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
