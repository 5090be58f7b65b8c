"""A frame as a parameter of a statement, and the Cypher that gives each of its values back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from cormel_import.graph.tables import exact_double
from cormel_import.graph.values import POINT, as_json, as_text, neo4j_type, with_nulls


@dataclass(frozen=True)
class Rows:
    """`values` has, for each column of the frame, its value in terms of `row`."""

    sent: pl.DataFrame
    values: dict[str, str]

    @classmethod
    def of(cls, frame: pl.DataFrame, conversions: Mapping[str, str] = {}) -> "Rows":
        """`conversions` has Cypher for some columns, in which `{0}` stands for the value."""
        sent: list[pl.Expr] = []
        values = {}
        for name, dtype in frame.schema.items():
            column, cypher = _sendable(pl.col(name), dtype, f"row[{len(sent)}]")
            sent.append(column)
            if dtype == pl.List and frame.select(with_nulls(pl.col(name)).any()).item():
                cypher = f"coalesce(row[{len(sent)}], {cypher})"
                sent.append(pl.when(with_nulls(pl.col(name))).then(as_json(pl.col(name), dtype)))
            values[name] = conversions.get(name, "{0}").format(cypher)
        return cls(frame.select(column.alias(str(n)) for n, column in enumerate(sent)), values)


def _sendable(values: pl.Expr, dtype: Any, cypher: str) -> tuple[pl.Expr, str]:
    """Dates and times go as text: Python's own lack nanoseconds, and the years past 9999."""
    if dtype == pl.List:
        items, item = _sendable(pl.element(), dtype.inner, "item")
        return values.list.eval(items), cypher if item == "item" else f"[item IN {cypher} | {item}]"
    if dtype == POINT:
        return values, f"point({cypher})"
    if dtype == pl.Struct or dtype.is_temporal():
        return as_text(values, dtype), f"{neo4j_type(dtype)}({cypher})"
    return exact_double(values) if dtype == pl.Float32 else values, cypher
