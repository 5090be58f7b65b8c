"""Work out what events add to the graph: statuses, and nodes for their errors and warnings.

If several events name one transaction or tree, the worst status wins. From worst to best, the order
is `KO`, any other text, `OK`, and no status.
"""

from dataclasses import dataclass

import polars as pl

from cormel_import.graph.schema import KEY
from cormel_import.graph.tables import ID, START
from cormel_import.sources.events.event_table import NAMES_TREE, TRANSACTION_COLUMNS, TREE_COLUMNS

# The lowest rank is the worst.
_STATUS_RANKS = {"KO": 0, "OK": 2, None: 3}
_OTHER_STATUS_RANK = 1


@dataclass(frozen=True)
class EventMatches:
    """Holds the transactions and trees that events name, and that exist in the graph."""

    # The columns are the node's ID, DcxId and TrxNb.
    transactions: pl.DataFrame
    # The columns are DcxId, TreeId and TreeKey.
    trees: pl.DataFrame


@dataclass(frozen=True)
class EventStatuses:
    """Holds the status, which may be null, of every transaction and tree that an event names."""

    # The columns are DcxId, TrxNb, AppEventFile and TransactionStatus.
    transactions: pl.DataFrame
    # The columns are DcxId, TreeId and TreeStatus.
    trees: pl.DataFrame

    def count_matched(self, matches: EventMatches) -> dict[str, dict[str, int]]:
        """Count the matched transactions, and the matched trees, by status."""
        transactions = matches.transactions.join(self.transactions, on=TRANSACTION_COLUMNS)
        trees = matches.trees.join(self.trees, on=TREE_COLUMNS)
        return {
            "transactions": _count_values(transactions["TransactionStatus"]),
            "trees": _count_values(trees["TreeStatus"]),
        }


def compute_statuses(events: pl.DataFrame) -> EventStatuses:
    """Return the worst status of each transaction and each tree that the events name."""
    keyed_events = events.filter(NAMES_TREE)
    return worst_statuses(keyed_events, keyed_events)


def worst_statuses(transaction_rows: pl.DataFrame, tree_rows: pl.DataFrame) -> EventStatuses:
    """Reduce rows with a `Status` and an `AppEventFile` to one for each transaction and tree."""
    transactions = keep_worst(transaction_rows, TRANSACTION_COLUMNS)
    trees = keep_worst(tree_rows, TREE_COLUMNS)
    return EventStatuses(
        transactions.select(*TRANSACTION_COLUMNS, "AppEventFile", TransactionStatus="Status"),
        trees.select(*TREE_COLUMNS, TreeStatus="Status"),
    )


def keep_worst(rows: pl.DataFrame, key: tuple[str, ...]) -> pl.DataFrame:
    """Keep the row with the worst `Status` for each key, from the first `AppEventFile` with it.

    A row without a status loses its `AppEventFile`.
    """
    status = pl.col("Status")
    rank = status.replace_strict(_STATUS_RANKS, default=_OTHER_STATUS_RANK)
    # AppEventFile is a file's name up to its first dot. With that dot, it sorts as the name does.
    file_order = pl.col("AppEventFile") + "."
    worst_first = rows.sort(rank, status, file_order, nulls_last=True)
    worst = worst_first.unique(key, keep="first", maintain_order=True)
    return worst.with_columns(pl.when(status.is_not_null()).then("AppEventFile"))


def message_links(events: pl.DataFrame, label: str, matches: EventMatches) -> pl.DataFrame:
    """Return a link from each matched transaction to each of its messages with this label.

    `label` is `Error` or `Warning`. A link has the message's text as KEY, in place of an end id.
    """
    return (
        events.filter(NAMES_TREE)
        .select(*TRANSACTION_COLUMNS, "TreeId", pl.col(f"{label}s").alias(KEY))
        .explode(KEY, empty_as_null=False)
        .join(matches.transactions, on=TRANSACTION_COLUMNS)
        .join(matches.trees, on=TREE_COLUMNS, how="left")
        .select(
            pl.col(ID).alias(START),
            KEY,
            Rel_DcxId="DcxId",
            Rel_TreeId="TreeId",
            Rel_TreeKey="TreeKey",
        )
    )


def message_nodes(messages: pl.Series, label: str) -> pl.DataFrame:
    """Return a node for each distinct message.

    A message is split into Code and Description at its first ` - `. Without one, it has no Code.
    """
    parts = pl.col(KEY).str.splitn(" - ", 2)
    before_dash = parts.struct[0]
    after_dash = parts.struct[1]
    nodes = messages.unique().sort().to_frame(KEY)
    return nodes.with_columns(
        nodeType=pl.lit(label),
        Code=pl.when(after_dash.is_not_null()).then(before_dash),
        Description=pl.coalesce(after_dash, before_dash),
    )


def _count_values(statuses: pl.Series) -> dict[str, int]:
    return dict(sorted(statuses.drop_nulls().value_counts().rows()))
