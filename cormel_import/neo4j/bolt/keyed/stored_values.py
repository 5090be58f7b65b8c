"""Find stored nodes by other properties than their key, and read such properties back.

The engine decides which node an end means, by the digests of values as text. A search here may
therefore find too many nodes, but never too few.
"""

from collections.abc import Sequence
from typing import Any

import polars as pl

from cormel_import.errors import CormelError
from cormel_import.formats.column_names import name_of
from cormel_import.graph.values import KEY_TYPES, as_key_text, cast_keys, neo4j_type
from cormel_import.neo4j.bolt.cypher_text import quote_name
from cormel_import.neo4j.bolt.keyed.batch_runner import ROW_NUMBER, BatchRunner
from cormel_import.neo4j.bolt.keyed.merge_clauses import stored_value
from cormel_import.neo4j.bolt.keyed.node_ids import NODE_ID
from cormel_import.neo4j.bolt.rows import RowParameters

_READABLE_TYPES = (*KEY_TYPES, pl.Float32, pl.Boolean, pl.Binary)
_VALUE = ":value"


def check_readable(label: str, column: str, dtype: Any) -> None:
    """Raise unless `read_as_text` spells a property of this type as the engine does."""
    if dtype not in _READABLE_TYPES:
        raise CormelError(
            f"{label}.{name_of(column)} is a {neo4j_type(dtype)}, so an append cannot find {label} "
            "nodes by other properties than their key. Nothing was written. Name them by their "
            "key, or load all the files with --replace."
        )


def find_by_values(
    runner: BatchRunner, label: str, columns: Sequence[str], values: pl.DataFrame
) -> pl.Series:
    """Return the id of each node that has a row's values, in any type that is the same key."""
    forms: list[pl.Series] = []
    forms_by_column = {}
    for column, given in zip(columns, values, strict=True):
        converted = [cast_keys(given.to_frame(), {_VALUE: dtype})[_VALUE] for dtype in KEY_TYPES]
        if given.dtype not in KEY_TYPES:
            converted.append(given)
        usable = [form for form in converted if form.count()]
        names = [str(len(forms) + number) for number in range(len(usable))]
        forms += (form.alias(name) for form, name in zip(usable, names, strict=True))
        forms_by_column[column] = names
    rows = RowParameters.from_frame(pl.DataFrame(forms))
    conditions = (
        f"{stored_value(column)} IN [{', '.join(rows.expressions[name] for name in names)}]"
        for column, names in forms_by_column.items()
    )
    cypher = f"MATCH (x:{quote_name(label)}) WHERE {' AND '.join(conditions)}"
    found = runner.collect(rows, cypher, {NODE_ID: ("id(x)", pl.Int64)})
    return found[NODE_ID].unique(maintain_order=True)


def read_as_text(runner: BatchRunner, node_ids: pl.Series, columns: Sequence[str]) -> pl.DataFrame:
    """Return some properties of these nodes, each as the text that it has as a key."""
    rows = RowParameters.from_frame(node_ids.to_frame(NODE_ID))
    match = f"MATCH (x) WHERE id(x) = {rows.expressions[NODE_ID]}"
    texts = []
    for column in columns:
        value = stored_value(column)
        found = runner.collect(
            rows,
            f"{match} AND {value} IS NOT NULL",
            {
                "text": (f"coalesce(toStringOrNull({value}), '')", pl.String),
                "is_float": (f"{value} IS :: FLOAT", pl.Boolean),
                "is_list": (f"{value} IS :: LIST<ANY>", pl.Boolean),
                "bytes": (
                    f"CASE WHEN {value} IS :: LIST<INTEGER> THEN [byte IN {value} | byte] "
                    "ELSE [] END",
                    pl.List(pl.Int64),
                ),
            },
        )
        floats = as_key_text(found["text"].cast(pl.Float64, strict=False))
        in_bytes = found["bytes"].list.eval(pl.element() % 256).cast(pl.List(pl.UInt8))
        in_hex = as_key_text(in_bytes.cast(pl.Binary))
        text = pl.when("is_float").then(floats).when("is_list").then(in_hex).otherwise("text")
        empty = pl.repeat(None, len(node_ids), dtype=pl.String, eager=True).alias(column)
        texts.append(empty.scatter(found[ROW_NUMBER], found.select(text).to_series()))
    return pl.DataFrame(texts)
