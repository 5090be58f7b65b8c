"""Apply events to a graph that is already loaded: set statuses, and add errors and warnings.

A node's stored status only ever gets worse, so events can be applied in any order, and again.

An event names a call and its tree. A call is a CorMel transaction, with the label T, and is found
by its session id (DcxId) and TrxNb. A tree's root has the label U, and is found by DcxId and
TreeId. The parameter `transaction` is always a Neo4j transaction.
"""

from functools import partial
from typing import Any

import polars as pl
from neo4j import ManagedTransaction, Session

from cormel_import.graph.schema import KEY
from cormel_import.graph.tables import END, ID, START
from cormel_import.neo4j.bolt.write_statements import node_ids, property_maps, unwind
from cormel_import.results.events import EventAccount
from cormel_import.sources.cormel.database.links import LINK_SCHEMA, match_key_variants, merge_links
from cormel_import.sources.cormel.model import MESSAGE_RELATIONSHIPS, T, U
from cormel_import.sources.events.accounting import EventReports, account_for_events
from cormel_import.sources.events.event_table import TRANSACTION_COLUMNS, TREE_COLUMNS
from cormel_import.sources.events.status import (
    EventMatches,
    EventStatuses,
    compute_statuses,
    keep_worst,
    message_links,
    message_nodes,
    worst_statuses,
)

EVENTS_NOT_STORED = (
    "A database at --uri does not keep the events applied to it. Trees that are appended get "
    "their statuses only if those events are passed again, with --events or to apply-status."
)
_ROWS_PER_FETCH = 100_000


def _find_nodes_query(label: str, key_field: str, status_property: str) -> str:
    """Return Cypher that finds the nodes for `$rows`, each a DcxId and a value of `key_field`."""
    natural_key = "(row[0] + '_' + toString(row[1]))"
    # Two different rows can spell the same key, so the fields are compared as well.
    return (
        f"UNWIND $rows AS row {match_key_variants(label, natural_key)} "
        f"WITH row, n WHERE n.DcxId = row[0] AND n.{key_field} = row[1] "
        f"RETURN n.{KEY}, row[0], row[1], n.{status_property}, n.AppEventFile, n.TreeKey"
    )


FIND_NODES_QUERY = {
    T: _find_nodes_query(T, "TrxNb", "TransactionStatus"),
    U: _find_nodes_query(U, "TreeId", "TreeStatus"),
}


def has_statuses(session: Session) -> bool:
    """Return True if any tree in the database has a status."""
    query = f"MATCH (u:{U}) WHERE u.TreeStatus IS NOT NULL RETURN 1 LIMIT 1"
    return bool(session.run(query).value())


def apply_events(
    session: Session, events: pl.DataFrame, replace: bool
) -> tuple[EventMatches, dict[str, dict[str, int]]]:
    """Apply the events in one transaction. With `replace`, first undo all earlier events.

    Return the calls and trees that the events name, and their counts by status.
    """

    def apply(transaction: ManagedTransaction) -> tuple[EventMatches, EventStatuses]:
        if replace:
            _clear_events(transaction)
        return _apply_events(transaction, events)

    matches, statuses = session.execute_write(apply)
    return matches, statuses.count_matched(matches)


def count_event_outcomes(
    session: Session, events: pl.DataFrame, matches: EventMatches, reports: EventReports
) -> EventAccount:
    """Count the events by outcome against the loaded trees, and write any reports."""
    dcx_ids = None if reports.keys else events["DcxId"]
    return account_for_events(events, matches, partial(_read_tree_ids, session, dcx_ids), reports)


def _clear_events(transaction: ManagedTransaction) -> None:
    statements = [
        f"MATCH (n:{T}) WHERE n.TransactionStatus IS NOT NULL "
        "REMOVE n.TransactionStatus, n.AppEventFile",
        f"MATCH (n:{U}) WHERE n.TreeStatus IS NOT NULL REMOVE n.TreeStatus",
        *(f"MATCH (n:{label}) DETACH DELETE n" for label in MESSAGE_RELATIONSHIPS),
    ]
    for statement in statements:
        transaction.run(statement).consume()


def _apply_events(
    transaction: ManagedTransaction, events: pl.DataFrame
) -> tuple[EventMatches, EventStatuses]:
    """Return the nodes that the events name, and their new statuses. ID holds a node's key."""
    from_events = compute_statuses(events)
    call_statuses = from_events.transactions.rename({"TransactionStatus": "Status"})
    tree_statuses = from_events.trees.select(
        *TREE_COLUMNS, Status="TreeStatus", AppEventFile=pl.lit("")
    )
    calls = _merge_with_stored_statuses(transaction, T, call_statuses)
    roots = _merge_with_stored_statuses(transaction, U, tree_statuses)
    _set_properties(
        transaction, T, calls.select(ID, TransactionStatus="Status", AppEventFile="AppEventFile")
    )
    _set_properties(transaction, U, roots.select(ID, TreeStatus="Status"))
    matches = EventMatches(
        calls.select(ID, *TRANSACTION_COLUMNS), roots.select(*TREE_COLUMNS, "TreeKey").unique()
    )
    _add_messages(transaction, events, matches)
    return matches, worst_statuses(calls, roots)


def _merge_with_stored_statuses(
    transaction: ManagedTransaction, label: str, statuses: pl.DataFrame
) -> pl.DataFrame:
    """Return each node that `statuses` names, with the worse of its stored and its new status."""
    key = TRANSACTION_COLUMNS if label == T else TREE_COLUMNS
    schema: dict[str, Any] = {
        ID: pl.String,
        **statuses.select(key).schema,
        "Status": pl.String,
        "AppEventFile": pl.String,
        "TreeKey": pl.Int64,
    }
    rows = transaction.run(FIND_NODES_QUERY[label], rows=statuses.select(key).rows()).values()
    stored = pl.DataFrame(rows, schema, orient="row")
    new = stored.drop("Status", "AppEventFile").join(statuses, on=key).select(stored.columns)
    return keep_worst(pl.concat([stored, new]), (ID,))


def _set_properties(transaction: ManagedTransaction, label: str, nodes: pl.DataFrame) -> None:
    """Set the other columns on the node whose key is in ID. Rows without a status are skipped."""
    rows = nodes.drop_nulls().select(ID, pl.struct(pl.exclude(ID))).rows()
    unwind(transaction, rows, f"MATCH (n:{label} {{{KEY}: row[0]}}) SET n += row[1]").consume()


def _add_messages(
    transaction: ManagedTransaction, events: pl.DataFrame, matches: EventMatches
) -> None:
    """Merge the Error and Warning nodes of the matched calls, and the relationships to them."""
    for label, type_name in MESSAGE_RELATIONSHIPS.items():
        links = message_links(events, label, matches).rename({KEY: END})
        merge = f"MERGE (x:{label} {{{KEY}: row.{KEY}}}) ON CREATE SET x = row"
        unwind(transaction, property_maps(message_nodes(links[END], label)), merge).consume()
        links = links.with_columns(
            links[START].replace_strict(
                node_ids(transaction, T, links[START]), return_dtype=pl.Int64
            ),
            links[END].replace_strict(
                node_ids(transaction, label, links[END]), return_dtype=pl.Int64
            ),
        )
        merge_links(transaction, type_name, links.select(list(LINK_SCHEMA)))


def _read_tree_ids(session: Session, dcx_ids: pl.Series | None) -> pl.DataFrame:
    """Return the DcxId and TreeId of all loaded trees.

    With `dcx_ids`, return only enough to explain why no event matched: the trees of those sessions,
    in upper or lower case too, and one more as an example.
    """
    schema = {"DcxId": pl.String, "TreeId": pl.Int64}
    returning = "RETURN u.DcxId, u.TreeId"
    if dcx_ids is None:
        result = session.run(f"MATCH (u:{U}) {returning}")
    else:
        variants = pl.concat([dcx_ids, dcx_ids.str.to_uppercase(), dcx_ids.str.to_lowercase()])
        result = session.run(
            f"MATCH (u:{U}) WHERE u.DcxId IN $sessions {returning} "
            f"UNION MATCH (u:{U}) {returning} LIMIT 1",
            sessions=variants.unique().to_list(),
        )
    frames = [pl.DataFrame(schema=schema)]
    while records := result.fetch(_ROWS_PER_FETCH):
        frames.append(pl.DataFrame([tuple(record) for record in records], schema, orient="row"))
    return pl.concat(frames)
