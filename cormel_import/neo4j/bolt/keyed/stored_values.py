"""Read stored properties back as the text that they have as keys.

Keys are compared as text, so that the integer 1, the float 1.0 and the text `1` are the same.
"""

from collections.abc import Sequence
from typing import Any

import polars as pl

from cormel_import.graph.values import KEY_TYPES, as_key_text
from cormel_import.neo4j.bolt.keyed.batch_runner import ROW_NUMBER, BatchRunner
from cormel_import.neo4j.bolt.keyed.conditions import match_by_id
from cormel_import.neo4j.bolt.keyed.merge_clauses import stored_value
from cormel_import.neo4j.bolt.keyed.node_ids import NODE_ID
from cormel_import.neo4j.bolt.rows import RowParameters

# The types that `read_as_text` spells as the engine does.
READABLE_TYPES = (*KEY_TYPES, pl.Float32, pl.Boolean, pl.Binary)


def text_columns(columns: Sequence[str]) -> dict[str, tuple[str, Any]]:
    """Return the columns by which a `BatchRunner` reads some properties of `x` for `decode_texts`.

    Each value is a letter for its kind and then its text, or empty if the property is absent.
    """
    read = {}
    for column in columns:
        value = stored_value(column)
        cypher = (
            f"CASE WHEN {value} IS :: FLOAT NOT NULL THEN 'f' + toString({value}) "
            f"WHEN {value} IS :: LIST<INTEGER> NOT NULL "
            f"THEN reduce(text = 'b', byte IN {value} | text + ' ' + toString(byte)) "
            f"ELSE coalesce('t' + toStringOrNull({value}), '') END"
        )
        read[column] = (cypher, pl.String)
    return read


def decode_texts(encoded: pl.DataFrame) -> pl.DataFrame:
    """Return the values that `text_columns` has read, as the text of keys."""
    return pl.DataFrame([_decode(column) for column in encoded])


def read_as_text(
    runner: BatchRunner, node_ids: pl.Series, columns: Sequence[str], condition: str = "true"
) -> pl.DataFrame:
    """Return some properties of these nodes. They are null for one that fails the condition."""
    rows = RowParameters.from_frame(node_ids.to_frame(NODE_ID))
    found = runner.collect(rows, f"{match_by_id(rows)} AND {condition}", text_columns(columns))
    empty = pl.repeat(None, len(node_ids), dtype=pl.String, eager=True)
    return pl.DataFrame(
        empty.clone().scatter(found[ROW_NUMBER], texts).alias(texts.name)
        for texts in decode_texts(found.drop(ROW_NUMBER))
    )


def as_stored_text(runner: BatchRunner, values: pl.DataFrame) -> pl.DataFrame:
    """Return the text that `read_as_text` would give for these values, if they were stored.

    Neo4j has its own way to spell times and durations, so it is asked.
    """
    texts = []
    for column in values:
        if column.dtype in (*READABLE_TYPES, pl.Null):
            texts.append(as_key_text(column))
            continue
        rows = RowParameters.from_frame(column.to_frame())
        text = f"coalesce('t' + toStringOrNull({rows.expressions[column.name]}), '')"
        texts.append(_decode(runner.read(rows, "", {column.name: (text, pl.String)}).to_series()))
    return pl.DataFrame(texts)


def _decode(encoded: pl.Series) -> pl.Series:
    texts = encoded.str.slice(1)
    texts = texts.scatter((encoded == "").arg_true(), None)
    if len(rows := encoded.str.starts_with("f").arg_true()):
        texts = texts.scatter(rows, as_key_text(texts[rows].cast(pl.Float64)))
    if len(rows := encoded.str.starts_with("b").arg_true()):
        signed = texts[rows].str.extract_all("-?[0-9]+").cast(pl.List(pl.Int64))
        unsigned = signed.list.eval(pl.element() % 256).cast(pl.List(pl.UInt8))
        texts = texts.scatter(rows, as_key_text(unsigned.cast(pl.Binary)))
    return texts
