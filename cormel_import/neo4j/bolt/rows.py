"""Prepare a frame to be sent as the `$rows` parameter of a Cypher statement."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from cormel_import.graph.tables import exact_double
from cormel_import.graph.values import POINT, as_json, as_text, contains_null, neo4j_type


@dataclass(frozen=True)
class RowParameter:
    """Rows that the driver can send, and the Cypher that decodes them.

    A statement sees each row of `frame` as a list named `row`. `expressions` has, for each original
    column, the Cypher that gives its value, such as `date(row[2])`.
    """

    frame: pl.DataFrame
    expressions: dict[str, str]

    @classmethod
    def from_frame(
        cls, source: pl.DataFrame, conversions: Mapping[str, str] = {}
    ) -> "RowParameter":
        """Encode a frame. `conversions` has Cypher by column, in which `{0}` is the value."""
        columns: list[pl.Expr] = []
        decoders = {}
        for name, dtype in source.schema.items():
            column, cypher = _encode_for_bolt(pl.col(name), dtype, f"row[{len(columns)}]")
            columns.append(column)
            if dtype == pl.List and source.select(contains_null(pl.col(name)).any()).item():
                # Neo4j cannot store a list with a null, so its JSON is sent in an extra column.
                cypher = f"coalesce(row[{len(columns)}], {cypher})"
                columns.append(
                    pl.when(contains_null(pl.col(name))).then(as_json(pl.col(name), dtype))
                )
            decoders[name] = conversions.get(name, "{0}").format(cypher)
        return cls(
            source.select(column.alias(str(i)) for i, column in enumerate(columns)), decoders
        )


def _encode_for_bolt(values: pl.Expr, dtype: Any, cypher: str) -> tuple[pl.Expr, str]:
    """Return the values to send, and the Cypher that decodes them from the expression `cypher`.

    Dates and times are sent as text, because Python's lack nanoseconds and the years past 9999.
    """
    if dtype == pl.List:
        items, item = _encode_for_bolt(pl.element(), dtype.inner, "item")
        if item != "item":
            cypher = f"[item IN {cypher} | {item}]"
        return values.list.eval(items), cypher
    if dtype == POINT:
        return values, f"point({cypher})"
    if dtype == pl.Struct or dtype.is_temporal():
        return as_text(values, dtype), f"{neo4j_type(dtype)}({cypher})"
    return exact_double(values) if dtype == pl.Float32 else values, cypher
