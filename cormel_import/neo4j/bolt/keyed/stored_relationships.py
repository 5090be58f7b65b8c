"""Find the rows for which a running database already has an identical relationship.

Relationships have no key, so rows and stored relationships are compared as multisets of their ends
and properties. Each statement pairs a `row` with a stored relationship `x` that may be identical.
"""

import numpy as np
import polars as pl

from cormel_import.graph.tables import END, START
from cormel_import.neo4j.bolt.cypher_text import quote_name
from cormel_import.neo4j.bolt.keyed.batch_runner import ROW_NUMBER, BatchRunner
from cormel_import.neo4j.bolt.keyed.merge_clauses import are_equal, stored_value
from cormel_import.neo4j.bolt.rows import RowParameters, match_ends

# A pair of nodes with more different rows than this is *crowded*.
_MAX_ROWS_COMPARED_IN_TURN = 16


def find_stored(
    runner: BatchRunner, type_name: str, dtypes: pl.Schema, frame: pl.DataFrame
) -> pl.Series:
    """Test whether each row is stored. START and END are the database's ids.

    Of several identical rows, as many count as stored as the database has.
    """
    row_number = pl.int_range(pl.len())
    numbered = frame.with_columns(row_number.alias(ROW_NUMBER))
    first_identical = numbered.select(pl.col(ROW_NUMBER).first().over(frame.columns))
    distinct = frame.with_columns(first_identical).filter(pl.col(ROW_NUMBER) == row_number)
    is_crowded = pl.len().over(START, END) > _MAX_ROWS_COMPARED_IN_TURN
    stored_counts = np.zeros(len(frame), np.int64)
    for rows, pair_up in (
        (distinct.filter(~is_crowded), _pair_in_turn),
        (distinct.filter(is_crowded).sort(START, END), _pair_by_grouping),
    ):
        parameters = RowParameters.from_frame(rows.drop(ROW_NUMBER))
        values = {column: parameters.expressions.get(column, "null") for column in dtypes}
        is_identical = " AND ".join(
            are_equal(stored_value(column), values[column], dtype)
            for column, dtype in dtypes.items()
        )
        pairs = pair_up(f"(a)-[x:{quote_name(type_name)}]->(b)", parameters, values)
        matches = runner.collect(parameters, f"{pairs} WITH row, x WHERE {is_identical or 'true'}")
        np.add.at(stored_counts, rows[ROW_NUMBER][matches[ROW_NUMBER]].to_numpy(), 1)
    copy_number = first_identical.select(row_number.over(ROW_NUMBER)).to_series()
    return copy_number < pl.Series(stored_counts)[first_identical.to_series()]


def _pair_in_turn(relationship: str, rows: RowParameters, _values: dict[str, str]) -> str:
    """Return the Cypher that pairs each row with every relationship between its ends."""
    # With both ends bound first, Neo4j searches from the one that has fewer relationships.
    return f"{match_ends(rows)} CALL (a, b) {{ MATCH {relationship} RETURN x }}"


def _pair_by_grouping(relationship: str, rows: RowParameters, values: dict[str, str]) -> str:
    """Return the Cypher that pairs rows only with relationships that have similar values.

    It reads the relationships of a crowded pair once for all its rows, and not once for each.
    """
    new_key = ", ".join(map(_similarity_key, values.values()))
    stored_key = ", ".join(_similarity_key(stored_value(column)) for column in values)
    return (
        f"{match_ends(rows)} WITH a, b, collect(row) AS rows CALL (a, b, rows) {{ "
        f"UNWIND rows AS row RETURN [{new_key}] AS key, row, null AS x UNION ALL "
        f"MATCH {relationship} RETURN [{stored_key}] AS key, null AS row, x }} "
        "WITH a, b, key, collect(row) AS similar_rows, collect(x) AS similar_stored "
        "UNWIND similar_rows AS row UNWIND similar_stored AS x"
    )


def _similarity_key(value: str) -> str:
    """Return a grouping key that is the same for any two values that pass `are_equal`."""
    # As text, two NaNs are equal. Adding zero turns -0.0 into 0.0.
    return f"coalesce(toString(toFloatOrNull({value}) + 0.0), toStringOrNull({value}))"
