"""What events do to the graph: the worst status wins, and messages become nodes."""

from dataclasses import dataclass

import polars as pl

from cormel_import.graph.schema import KEY
from cormel_import.graph.tables import ID, START
from cormel_import.sources.events.table import NAMES_TREE, TRANSACTION, TREE


@dataclass(frozen=True)
class Matches:
    """The existing Ts (id, DcxId, TrxNb) and trees (DcxId, TreeId, TreeKey) that events name."""

    transactions: pl.DataFrame
    trees: pl.DataFrame


@dataclass(frozen=True)
class Statuses:
    """A row for every transaction and every tree that an event names, with or without a status."""

    transactions: pl.DataFrame
    trees: pl.DataFrame

    def count(self, matches: Matches) -> dict[str, dict[str, int]]:
        """How many of the matched transactions, and of the matched trees, have each status."""
        found = {
            "transactions": matches.transactions.join(self.transactions, on=TRANSACTION)[
                "TransactionStatus"
            ],
            "trees": matches.trees.join(self.trees, on=TREE)["TreeStatus"],
        }
        return {
            name: dict(sorted(s.drop_nulls().value_counts().rows())) for name, s in found.items()
        }


def statuses(events: pl.DataFrame) -> Statuses:
    named = events.filter(NAMES_TREE)
    return Statuses(
        worst(named, TRANSACTION).select(*TRANSACTION, "AppEventFile", TransactionStatus="Status"),
        worst(named, TREE).select(*TREE, TreeStatus="Status"),
    )


def worst(verdicts: pl.DataFrame, subject: tuple[str, ...]) -> pl.DataFrame:
    """Per subject, the row with the worst `Status`, from the first `AppEventFile` that gives it."""
    status = pl.col("Status")
    rank = status.replace_strict({"KO": 0, "OK": 2, None: 3}, default=1)
    # With its dot back, a stem sorts as the file's whole name does.
    ranked = verdicts.sort(rank, status, pl.col("AppEventFile") + ".", nulls_last=True)
    return ranked.unique(subject, keep="first", maintain_order=True).with_columns(
        pl.when(status.is_not_null()).then("AppEventFile")
    )


def message_links(events: pl.DataFrame, label: str, matches: Matches) -> pl.DataFrame:
    """Links from the matched Ts to their Errors or Warnings, with a message's key as the end."""
    return (
        events.filter(NAMES_TREE)
        .select(*TRANSACTION, "TreeId", pl.col(f"{label}s").alias(KEY))
        .explode(KEY, empty_as_null=False)
        .join(matches.transactions, on=TRANSACTION)
        .join(matches.trees, on=TREE, how="left")
        .select(
            pl.col(ID).alias(START),
            KEY,
            Rel_DcxId="DcxId",
            Rel_TreeId="TreeId",
            Rel_TreeKey="TreeKey",
        )
    )


def message_nodes(keys: pl.Series, label: str) -> pl.DataFrame:
    """`code - text`, split at the first dash between spaces; without one, all is Description."""
    first, rest = (pl.col(KEY).str.splitn(" - ", 2).struct[i] for i in range(2))
    return (
        keys.unique()
        .sort()
        .to_frame(KEY)
        .with_columns(
            nodeType=pl.lit(label),
            Code=pl.when(rest.is_not_null()).then(first),
            Description=pl.coalesce(rest, first),
        )
    )
