"""Apply events to graph tables while they are being built."""

import polars as pl

from cormel_import.formats.avro.table import detach_text
from cormel_import.graph.schema import KEY
from cormel_import.graph.tables import END, ID, GraphPart
from cormel_import.sources.cormel.model import MESSAGES, T, U
from cormel_import.sources.cormel.resolver.sharing import shared_relationships
from cormel_import.sources.events.status import Matches, Statuses, message_links, message_nodes
from cormel_import.sources.events.table import TRANSACTION, TREE

NO_MATCHES = Matches(
    pl.DataFrame(schema={ID: pl.Int64, "DcxId": pl.String, "TrxNb": pl.String}),
    pl.DataFrame(schema={"DcxId": pl.String, "TreeId": pl.Int64, "TreeKey": pl.Int64}),
)


def label_nodes(part: GraphPart, statuses: Statuses) -> Matches:
    """Add the status columns to the part's Ts and Us, and return those that events name."""
    return Matches(
        _label(part, T, statuses.transactions, TRANSACTION, NO_MATCHES.transactions),
        _label(part, U, statuses.trees, TREE, NO_MATCHES.trees),
    )


def all_matches(matches: list[Matches]) -> Matches:
    return Matches(
        pl.concat(match.transactions for match in [NO_MATCHES, *matches]),
        pl.concat(match.trees for match in [NO_MATCHES, *matches]).unique(),
    )


def message_part(events: pl.DataFrame, matches: Matches, first_id: int) -> GraphPart:
    """The Error and Warning nodes of the matched Ts, and the relationships to them."""
    part = GraphPart()
    for label, kind in MESSAGES.items():
        links = message_links(events, label, matches)
        nodes = message_nodes(links[KEY], label).with_row_index(ID)
        nodes = nodes.with_columns(pl.col(ID).cast(pl.Int64) + first_id)
        first_id += len(nodes)
        links = links.join(nodes.select(KEY, pl.col(ID).alias(END)), on=KEY).drop(KEY)
        part.nodes[label], part.relationships[kind] = nodes, shared_relationships(links)
    return part


def _label(
    part: GraphPart, label: str, statuses: pl.DataFrame, key: tuple[str, ...], none: pl.DataFrame
) -> pl.DataFrame:
    if label not in part.nodes:
        return none
    nodes = part.nodes[label]
    sessions = pl.col("DcxId").is_in(statuses["DcxId"].implode())
    named = (
        nodes.select(ID, pl.col(none.columns).exclude(ID)).filter(sessions).join(statuses, on=key)
    )
    added = named.select(ID, pl.col(statuses.columns).exclude(key))
    part.nodes[label] = nodes.join(added, on=ID, how="left", maintain_order="left")
    return detach_text(named.select(none.columns))
