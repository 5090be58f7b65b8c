"""Find the rows for which a running database already has an identical relationship.

Relationships have no key, so rows and stored relationships are compared as multisets of their ends
and properties. Each statement pairs a `row` with a stored relationship `x` that may be identical.
"""

from collections.abc import Callable
from typing import Any

import polars as pl

from cormel_import.graph.tables import END, START
from cormel_import.neo4j.bolt.cypher_text import quote_name
from cormel_import.neo4j.bolt.keyed.batch_runner import ROW_NUMBER, BatchRunner
from cormel_import.neo4j.bolt.keyed.changes import RELATIONSHIP_ID
from cormel_import.neo4j.bolt.keyed.merge_clauses import types_by_name, values_by_name
from cormel_import.neo4j.bolt.keyed.node_ids import END_NODE_ID, START_NODE_ID
from cormel_import.neo4j.bolt.rows import RowParameters, match_ends

# Takes the Cypher for a stored value and for a new one, and the latter's type. Returns a test.
Equality = Callable[[str, str, Any], str]

# A pair of nodes with more different rows than this is *crowded*.
_MAX_ROWS_COMPARED_IN_TURN = 16
_CLASS = ":class"
_COPY = ":copy"


def pair_with_stored(
    runner: BatchRunner,
    type_name: str,
    dtypes: pl.Schema,
    rows: pl.DataFrame,
    equality: Equality,
    among: pl.Series | None = None,
) -> pl.Series:
    """Return for each row the RELATIONSHIP_ID of an identical relationship, or null.

    The rows have START_NODE_ID and END_NODE_ID. No relationship is given to two of them, and none
    that is not `among` some ids, if those are given.
    """
    properties = [column for column in dtypes if column in rows]
    frame = rows.select(
        pl.col(START_NODE_ID).alias(START), pl.col(END_NODE_ID).alias(END), *properties
    )
    row_number = pl.int_range(pl.len())
    numbered = frame.with_columns(row_number.alias(ROW_NUMBER))
    first_identical = numbered.select(pl.col(ROW_NUMBER).first().over(frame.columns))
    distinct = frame.with_columns(first_identical).filter(pl.col(ROW_NUMBER) == row_number)
    matches = _find_identical(runner, type_name, dtypes, distinct, equality)
    if among is not None:
        matches = matches.filter(pl.col(RELATIONSHIP_ID).is_in(among.implode()))
    # Two spellings of one value give the same matches, so the least id names a class of equal rows.
    matches = matches.with_columns(pl.col(RELATIONSHIP_ID).min().over(ROW_NUMBER).alias(_CLASS))
    stored = matches.select(_CLASS, RELATIONSHIP_ID).unique(RELATIONSHIP_ID).sort(RELATIONSHIP_ID)
    classes = matches.select(ROW_NUMBER, _CLASS).unique()
    classified = first_identical.join(classes, on=ROW_NUMBER, how="left", maintain_order="left")
    return pair_copies(classified, stored, [_CLASS])


def pair_copies(rows: pl.DataFrame, stored: pl.DataFrame, columns: list[str]) -> pl.Series:
    """Give each row the RELATIONSHIP_ID of a stored one with the same values in `columns`, or null.

    Of several such rows, the first gets the first stored one, the second the second, and so on.
    """
    rows = rows.select(columns)
    stored = stored.select(*columns, RELATIONSHIP_ID)
    # Numbering the copies is slow, and most tables have none.
    if any(frame.select(columns).hash_rows().n_unique() < len(frame) for frame in (rows, stored)):
        copy_number = pl.int_range(pl.len()).over(columns).alias(_COPY)
        rows = rows.with_columns(copy_number)
        stored = stored.with_columns(copy_number)
    return rows.join(stored, on=rows.columns, how="left", maintain_order="left")[RELATIONSHIP_ID]


def _find_identical(
    runner: BatchRunner, type_name: str, dtypes: pl.Schema, rows: pl.DataFrame, equality: Equality
) -> pl.DataFrame:
    """Return each row's ROW_NUMBER with the RELATIONSHIP_ID of everything that is identical."""
    types = types_by_name(dtypes)
    is_crowded = pl.len().over(START, END) > _MAX_ROWS_COMPARED_IN_TURN
    matches = []
    for some_rows, pair_up in (
        (rows.filter(~is_crowded), _pair_in_turn),
        (rows.filter(is_crowded).sort(START, END), _pair_by_grouping),
    ):
        parameters = RowParameters.from_frame(some_rows.drop(ROW_NUMBER))
        values = values_by_name({name: parameters.expressions.get(name, "null") for name in dtypes})
        is_identical = " AND ".join(
            equality(f"x.{quote_name(name)}", new, types[name]) for name, new in values.items()
        )
        pairs = pair_up(f"(a)-[x:{quote_name(type_name)}]->(b)", parameters, values)
        cypher = f"{pairs} WITH row, x WHERE {is_identical or 'true'}"
        found = runner.collect(parameters, cypher, {RELATIONSHIP_ID: ("id(x)", pl.Int64)})
        matches.append(found.with_columns(some_rows[ROW_NUMBER][found[ROW_NUMBER]]))
    return pl.concat(matches)


def _pair_in_turn(relationship: str, rows: RowParameters, _values: dict[str, str]) -> str:
    """Return the Cypher that pairs each row with every relationship between its ends."""
    # With both ends bound first, Neo4j searches from the one that has fewer relationships.
    return f"{match_ends(rows)} CALL (a, b) {{ MATCH {relationship} RETURN x }}"


def _pair_by_grouping(relationship: str, rows: RowParameters, values: dict[str, str]) -> str:
    """Return the Cypher that pairs rows only with relationships that have similar values.

    It reads the relationships of a crowded pair once for all its rows, and not once for each.
    """
    new_key = ", ".join(map(_similarity_key, values.values()))
    stored_key = ", ".join(_similarity_key(f"x.{quote_name(name)}") for name in values)
    return (
        f"{match_ends(rows)} WITH a, b, collect(row) AS rows CALL (a, b, rows) {{ "
        f"UNWIND rows AS row RETURN [{new_key}] AS key, row, null AS x UNION ALL "
        f"MATCH {relationship} RETURN [{stored_key}] AS key, null AS row, x }} "
        "WITH a, b, key, collect(row) AS similar_rows, collect(x) AS similar_stored "
        "UNWIND similar_rows AS row UNWIND similar_stored AS x"
    )


def _similarity_key(value: str) -> str:
    """Return a grouping key that is the same for any two values that count as equal."""
    # As text, two NaNs are equal. Adding zero turns -0.0 into 0.0.
    return f"coalesce(toString(toFloatOrNull({value}) + 0.0), toStringOrNull({value}))"
