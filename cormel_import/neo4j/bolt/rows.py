"""Prepare a frame to be sent as the parameters of a Cypher statement, with a list for each column.

Both the driver and Neo4j are quicker with a few long lists than with a list or a map for each row.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import polars as pl
from neo4j import ManagedTransaction, Result, Transaction

from cormel_import.graph.tables import END, START, exact_double
from cormel_import.graph.values import (
    POINT,
    POINT_TEXT,
    POINT_TEXT_PATTERN,
    as_json,
    as_text,
    contains_null,
    neo4j_type,
)

AnyTransaction = ManagedTransaction | Transaction

# A larger transaction is slower, because the server's garbage collector must copy its state.
BYTES_PER_TRANSACTION = 4 << 20
ROWS_PER_TRANSACTION = 3_000


@dataclass(frozen=True)
class RowParameters:
    """Holds rows that the driver can send, and the Cypher that decodes them.

    A statement runs once for each row, whose number it sees as `row`. `expressions` has, for each
    original column, the Cypher that gives its value, such as `date($c2[row])`.
    """

    frame: pl.DataFrame
    expressions: dict[str, str]
    # For a batch, the number of its first row among all. The statement sees it as `$first`.
    first_row: int = 0
    # A lower limit on the rows of a batch, for a statement that does much for each.
    max_rows: int | None = None

    @classmethod
    def from_frame(
        cls, source: pl.DataFrame, conversions: Mapping[str, str] = {}
    ) -> "RowParameters":
        """Encode a frame. `conversions` has Cypher by column, in which `{0}` is the value."""
        columns: list[pl.Expr] = []
        decoders = {}
        for name, dtype in source.schema.items():
            column, cypher = _encode_for_bolt(pl.col(name), dtype, f"$c{len(columns)}[row]")
            columns.append(column)
            if dtype == pl.List and source.select(contains_null(pl.col(name)).any()).item():
                # Neo4j cannot store a list with a null, so its JSON is sent in an extra column.
                cypher = f"coalesce($c{len(columns)}[row], {cypher})"
                columns.append(
                    pl.when(contains_null(pl.col(name))).then(as_json(pl.col(name), dtype))
                )
            decoders[name] = conversions.get(name, "{0}").format(cypher)
        return cls(
            source.select(column.alias(f"c{i}") for i, column in enumerate(columns)), decoders
        )

    def batches(self) -> Iterator["RowParameters"]:
        """Yield the rows in batches that each fit one transaction."""
        total_bytes = max(int(self.frame.estimated_size()), 1)
        max_rows = self.max_rows or ROWS_PER_TRANSACTION
        size = min(BYTES_PER_TRANSACTION * len(self.frame) // total_bytes + 1, max_rows)
        for first_row in range(0, len(self.frame), size):
            yield replace(self, frame=self.frame.slice(first_row, size), first_row=first_row)

    def run(self, transaction: AnyTransaction, cypher: str, keep_plan: bool = False) -> Result:
        """Run `cypher` for each row."""
        text = f"{statement_prefix(keep_plan)} UNWIND range(0, size($c0) - 1) AS row {cypher}"
        columns = {column.name: _as_parameter(column) for column in self.frame}
        return run_and_release(transaction, text, columns, first=self.first_row)


def run_and_release(
    transaction: AnyTransaction, text: str, lists: dict[str, list[Any]], **scalars: Any
) -> Result:
    """Run a statement, and then empty the lists among its parameters.

    The driver keeps them in a reference cycle, which the garbage collector may not free for long.
    """
    result = transaction.run(text, lists, **scalars)
    for values in lists.values():
        values.clear()
    return result


def statement_prefix(keep_plan: bool) -> str:
    """Return the options that start a statement.

    Neo4j plans a statement again whenever the graph has grown by much. `keep_plan` saves that time,
    and is for a statement whose ids or hints leave only one plan.
    """
    # This version of Cypher keeps the function `id`, whose integers are quicker than element ids.
    return "CYPHER 5 replan=skip" if keep_plan else "CYPHER 5"


def match_ends(rows: RowParameters) -> str:
    """Return the Cypher that binds `a` and `b` to the nodes whose ids are in START and END."""
    return (
        f"MATCH (a) WHERE id(a) = {rows.expressions[START]} "
        f"MATCH (b) WHERE id(b) = {rows.expressions[END]}"
    )


def _as_parameter(column: pl.Series) -> list[Any]:
    """Return a column's values. A list of one item is sent as that item, which is far quicker."""
    if column.dtype != pl.List:
        return column.to_list()
    values = column.list.first().to_list()
    other_rows = (column.list.len() != 1).arg_true()
    for row, items in zip(other_rows, column[other_rows].to_list(), strict=True):
        values[row] = items
    return values


def _encode_for_bolt(values: pl.Expr, dtype: Any, cypher: str) -> tuple[pl.Expr, str]:
    """Return the values to send, and the Cypher that decodes them from the expression `cypher`.

    Dates and times are sent as text, because Python's lack nanoseconds and the years past 9999.
    """
    if dtype == pl.List:
        items, item = _encode_for_bolt(pl.element(), dtype.inner, "item")
        # This makes a list of a single item again (see `_as_parameter`).
        cypher = f"([] + {cypher})"
        if item != "item":
            cypher = f"[item IN {cypher} | {item}]"
        return values.list.eval(items), cypher
    if dtype == POINT:
        return values, f"point({cypher})"
    if dtype == POINT_TEXT:
        parts = values.struct[0].str.extract_groups(POINT_TEXT_PATTERN)
        plane = f"crs: {cypher}.crs, x: toFloat({cypher}.x), y: toFloat({cypher}.y)"
        return pl.when(values.is_not_null()).then(parts), (
            f"CASE WHEN {cypher}.z IS NOT NULL THEN point({{{plane}, z: toFloat({cypher}.z)}}) "
            f"WHEN {cypher} IS NOT NULL THEN point({{{plane}}}) END"
        )
    if dtype == pl.Struct or dtype.is_temporal():
        return as_text(values, dtype), f"{neo4j_type(dtype)}({cypher})"
    return exact_double(values) if dtype == pl.Float32 else values, cypher
