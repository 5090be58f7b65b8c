"""Compare rows with the stored nodes or relationships whose ids they have.

The values are sent to the server and compared there. That is right for every type, since a value
is parsed just as it would be for writing. Each statement calls the stored element `x`.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from cormel_import.formats.column_names import name_of
from cormel_import.graph.tables import LABELS
from cormel_import.neo4j.bolt.cypher_text import literal, quote_name
from cormel_import.neo4j.bolt.keyed.batch_runner import ROW_NUMBER, BatchRunner
from cormel_import.neo4j.bolt.keyed.conditions import match_by_id
from cormel_import.neo4j.bolt.keyed.merge_clauses import types_by_name, values_by_name
from cormel_import.neo4j.bolt.rows import RowParameters


def are_identical(stored: str, new: str, dtype: Any) -> str:
    """Return a test for the same type and value, which also holds for two nulls or two NaNs.

    `dtype` is that of the new value, or None if it differs from row to row.
    """
    is_equal = f"{stored} = {new}"
    # To Cypher, 1 equals 1.0.
    if dtype == pl.Int64:
        is_equal += f" AND {stored} IS :: INTEGER"
    elif dtype in (pl.Float32, pl.Float64):
        is_equal = f"({is_equal} OR isNaN({new}) AND {stored} <> {stored}) AND {stored} IS :: FLOAT"
    elif dtype is None or (dtype == pl.List and dtype.inner.is_numeric()):
        integers = "IS :: INTEGER | LIST<INTEGER NOT NULL>"
        same_text = f"toStringList([] + {stored}) = toStringList([] + {new})"
        is_equal = (
            f"CASE WHEN {new} <> {new} THEN {stored} <> {stored} AND {same_text} "
            f"ELSE {is_equal} AND ({stored} {integers}) = ({new} {integers}) END"
        )
    return f"coalesce({is_equal}, {stored} IS NULL AND {new} IS NULL)"


def identity_tests(
    rows: RowParameters, dtypes: Mapping[str, Any], stored: str = "x"
) -> dict[str, tuple[str, str]]:
    """Return, by name, the new value and its test against `stored`, for each property in `rows`.

    `dtypes` has the columns that are properties.
    """
    values = {column: value for column, value in rows.expressions.items() if column in dtypes}
    types = types_by_name(dtypes)
    return {
        name: (new, are_identical(f"{stored}.{quote_name(name)}", new, types[name]))
        for name, new in values_by_name(values).items()
    }


def find_additions(
    runner: BatchRunner, rows: RowParameters, dtypes: Mapping[str, Any]
) -> pl.Series:
    """Return the numbers of the rows that have a value or a label that is not as stored."""
    tests = identity_tests(rows, _without_labels(dtypes), "stored").values()
    differences = [f"{new} IS NOT NULL AND NOT {is_identical}" for new, is_identical in tests]
    return _find_rows(runner, rows, [*differences, *_lacks_labels(rows)], "true")


def find_different(
    runner: BatchRunner,
    rows: RowParameters,
    dtypes: Mapping[str, Any],
    extra_labels: Sequence[str] = (),
    condition: str = "true",
) -> pl.Series:
    """Return the numbers of the rows that differ in any of these properties or labels.

    A property that `rows` lacks is null. Only the elements that meet `condition` are compared.
    """
    dtypes = _without_labels(dtypes)
    tests = identity_tests(rows, dtypes, "stored")
    differences = [f"NOT {is_identical}" for _, is_identical in tests.values()]
    if absent := sorted({*map(name_of, dtypes)} - tests.keys()):
        differences.append(f"any(name IN keys(stored) WHERE name IN {literal(absent)})")
    if extra_labels:
        differences.append(f"{surplus_labels(rows, extra_labels)} <> []")
    return _find_rows(runner, rows, [*differences, *_lacks_labels(rows)], condition)


def missing_labels(rows: RowParameters) -> str:
    """Return the Cypher for the list of each row's extra labels that `x` lacks."""
    return f"[label IN {new_labels(rows)} WHERE NOT label IN labels(x)]"


def surplus_labels(rows: RowParameters, owned: Sequence[str]) -> str:
    """Return the Cypher for the list of the owned extra labels that `x` has and its row lacks."""
    is_surplus = f"label IN {literal(owned)} AND NOT label IN {new_labels(rows)}"
    return f"[label IN labels(x) WHERE {is_surplus}]"


def new_labels(rows: RowParameters) -> str:
    """Return the Cypher for the list of each row's extra labels."""
    return f"coalesce({rows.expressions.get(LABELS, 'null')}, [])"


def _lacks_labels(rows: RowParameters) -> list[str]:
    return [f"{missing_labels(rows)} <> []"] if LABELS in rows.expressions else []


def _without_labels(dtypes: Mapping[str, Any]) -> dict[str, Any]:
    return {column: dtype for column, dtype in dtypes.items() if column != LABELS}


def _find_rows(
    runner: BatchRunner, rows: RowParameters, differences: Iterable[str], condition: str
) -> pl.Series:
    """Return the numbers of the rows that pass one of the tests, which may use the map `stored`."""
    cases = " ".join(f"WHEN {difference} THEN true" for difference in differences)
    if not cases:
        return pl.Series(ROW_NUMBER, dtype=pl.Int64)
    # Reading all of an element's properties at once is quicker than reading each by its name.
    cypher = (
        f"{match_by_id(rows)} AND {condition} WITH row, x, properties(x) AS stored "
        f"WHERE CASE {cases} ELSE false END"
    )
    return runner.collect(rows, cypher)[ROW_NUMBER]
