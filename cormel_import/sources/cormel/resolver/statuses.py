"""Apply events to graph tables while they are being built: add statuses, errors and warnings."""

import polars as pl

from cormel_import.formats.avro.table import detach_text
from cormel_import.graph.schema import KEY
from cormel_import.graph.tables import END, ID, GraphPart
from cormel_import.sources.cormel.model import MESSAGE_RELATIONSHIPS, T, U
from cormel_import.sources.cormel.resolver.sharing import shared_relationships
from cormel_import.sources.events.event_table import TRANSACTION_COLUMNS, TREE_COLUMNS
from cormel_import.sources.events.status import (
    EventMatches,
    EventStatuses,
    message_links,
    message_nodes,
)

NO_MATCHES = EventMatches(
    pl.DataFrame(schema={ID: pl.Int64, "DcxId": pl.String, "TrxNb": pl.String}),
    pl.DataFrame(schema={"DcxId": pl.String, "TreeId": pl.Int64, "TreeKey": pl.Int64}),
)


def label_nodes(part: GraphPart, statuses: EventStatuses) -> EventMatches:
    """Add the status columns to the part's Ts and Us, and return those that events name."""
    return EventMatches(
        _add_statuses(part, T, statuses.transactions, TRANSACTION_COLUMNS, NO_MATCHES.transactions),
        _add_statuses(part, U, statuses.trees, TREE_COLUMNS, NO_MATCHES.trees),
    )


def concat_matches(matches: list[EventMatches]) -> EventMatches:
    """Combine the matches of several batches."""
    matches = [NO_MATCHES, *matches]
    return EventMatches(
        pl.concat(match.transactions for match in matches),
        pl.concat(match.trees for match in matches).unique(),
    )


def build_message_part(events: pl.DataFrame, matches: EventMatches, first_id: int) -> GraphPart:
    """Build the Error and Warning nodes of the matched Ts, and the relationships to them."""
    part = GraphPart()
    for label, type_name in MESSAGE_RELATIONSHIPS.items():
        links = message_links(events, label, matches)
        nodes = message_nodes(links[KEY], label).with_row_index(ID)
        nodes = nodes.with_columns(pl.col(ID).cast(pl.Int64) + first_id)
        first_id += len(nodes)
        links = links.join(nodes.select(KEY, pl.col(ID).alias(END)), on=KEY).drop(KEY)
        part.nodes[label] = nodes
        part.relationships[type_name] = shared_relationships(links)
    return part


def _add_statuses(
    part: GraphPart,
    label: str,
    statuses: pl.DataFrame,
    key: tuple[str, ...],
    no_matches: pl.DataFrame,
) -> pl.DataFrame:
    """Join statuses to one label's nodes. Return the matched ones, with `no_matches`' columns."""
    if label not in part.nodes:
        return no_matches
    nodes = part.nodes[label]
    # Few nodes are in a session that has events, and this filter is cheaper than the join.
    session_has_events = pl.col("DcxId").is_in(statuses["DcxId"].implode())
    node_keys = nodes.select(ID, pl.col(no_matches.columns).exclude(ID))
    matched = node_keys.filter(session_has_events).join(statuses, on=key)
    status_columns = matched.select(ID, pl.col(statuses.columns).exclude(key))
    part.nodes[label] = nodes.join(status_columns, on=ID, how="left", maintain_order="left")
    return detach_text(matched.select(no_matches.columns))
