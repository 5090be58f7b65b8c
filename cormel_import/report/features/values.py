"""Extract value features: an attribute has some value, on a trace's root or at a service."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from cormel_import.formats.column_names import name_of
from cormel_import.formats.secrets.names import may_be_shown
from cormel_import.graph.tables import ID
from cormel_import.report.features.model import (
    MIN_TRACES,
    Feature,
    FeatureKind,
    Scope,
    ServiceCalls,
    group_traces,
)
from cormel_import.tracing.calls import (
    DEPTH,
    HAS_ERROR,
    SERVICE,
    SILHOUETTE,
    TRACE_KEY,
    UNANSWERED,
    CallTable,
)
from cormel_import.tracing.predicates import Condition

# Of an attribute at a service, only the most common values are tested, and no long text.
MAX_VALUES = 200
MAX_VALUE_LENGTH = 200
# These attributes change with connections and threads, so they differ between any two periods.
_TRANSIENT_NAME = re.compile(r"[._]port$|[._]pid$|^thread\.", re.I)
# These attributes say how a call ended. A value that mostly comes with an error only restates it.
_OUTCOME_NAME = re.compile(
    r"error|(\b|_)(err|ok\b|fault)|exception|fail|status|outcome|result|success|respon|reply|stack",
    re.I,
)
_MAX_OUTCOME_ERROR_SHARE = 0.5
# A value with such a word also restates the error, if nearly all of its traces have one.
_ERROR_WORD = re.compile(r"error|exception", re.I)
_MAX_ERROR_WORD_SHARE = 0.9
# A pod has a name, a uid, an address and more. Of the attributes that select the same traces, only
# one is kept: the one whose name has the earliest of these endings.
_PREFERRED_SUFFIXES = ("version", "pod.name", "host.name", "route", "name")


def root_value_features(source: ServiceCalls) -> Iterator[Feature]:
    """Yield "the root has this value" for each common value of each attribute of the roots."""
    table = source.table
    scope = None
    if source.only_complete:
        complete_keys = table.traces[TRACE_KEY].sort().to_numpy()
        scope = Scope("are complete", complete_keys, Condition(complete=True))
    for column in _comparable_columns(table, table.roots.schema, *table.column_titles):
        kind: FeatureKind = "silhouette" if column == SILHOUETTE else "origin"
        title = table.column_titles.get(column, column)
        roots = _keep_common_values(table.roots, column)
        for (value,), trace_keys, _ in group_traces(roots, column):
            service = value if column == SERVICE else None
            description = f"have the {title} {_format_value(value)}"
            condition = Condition(root={column: value}, complete=source.only_complete)
            yield Feature(kind, service, description, condition, trace_keys, scope)


def call_value_features(source: ServiceCalls) -> Iterator[Feature]:
    """Yield "a call to this service has this value", for the attributes of calls and of hops."""
    table = source.table
    call_columns = source.calls.select(TRACE_KEY, ID, SERVICE, DEPTH, HAS_ERROR, UNANSWERED)
    hops = table.hops.join(call_columns, on=(TRACE_KEY, ID))
    answering_services = source.calls.filter(~pl.col(UNANSWERED))[SERVICE].unique()
    traces_with_error = table.calls.filter(HAS_ERROR)[TRACE_KEY].unique().to_numpy()
    seen_selections: set[tuple[str, bytes]] = set()
    for rows in (source.calls, hops):
        for column, filled_rows in _rows_by_attribute(table, rows, is_calls=rows is not hops):
            kind: FeatureKind = "host" if column == table.host_column else "value"
            candidates = _candidate_rows(filled_rows, column, answering_services)
            for (service, value), trace_keys, depth in group_traces(candidates, SERVICE, column):
                selection = (service, trace_keys.tobytes())
                if selection in seen_selections:
                    continue
                seen_selections.add(selection)
                if (
                    _ERROR_WORD.search(str(value))
                    and np.isin(trace_keys, traces_with_error).mean() > _MAX_ERROR_WORD_SHARE
                ):
                    continue
                if rows is hops:
                    condition = Condition(call={SERVICE: service}, with_hop={column: value})
                else:
                    condition = Condition(call={SERVICE: service, column: value})
                description = f"have the {name_of(column)} {_format_value(value)} at {service}"
                scope = source.scopes[service,]
                yield Feature(kind, service, description, condition, trace_keys, scope, depth)


def uncompared_attributes(frames: Iterable[pl.DataFrame]) -> list[str]:
    """Return the names of the attributes that vary, and whose type or length the search skips."""
    names = set()
    for frame in frames:
        for column in frame:
            is_attribute = column.name.startswith("%") and may_be_shown(name_of(column.name))
            if is_attribute and not _is_comparable(column) and column.drop_nulls().n_unique() > 1:
                names.add(name_of(column.name))
    return sorted(names)


def _rows_by_attribute(
    table: CallTable, rows: pl.DataFrame, is_calls: bool
) -> Iterator[tuple[str, pl.DataFrame]]:
    """Yield each comparable attribute of calls or hops, with at least the rows that have it."""
    attributes = table.attributes if is_calls else {}
    dtypes = {column: frame.schema[column] for column, frame in attributes.items()}
    # Most of these attributes are rare, so their calls are looked up, and not scanned for.
    by_id = rows.sort(ID) if attributes else rows
    for column in sorted(_comparable_columns(table, dtypes | rows.schema), key=_preference):
        if column not in attributes:
            yield column, rows
        elif ID not in attributes[column]:
            yield column, table.with_attributes(rows, [column])
        elif len(attributes[column]) >= MIN_TRACES and len(by_id):
            ids, values = attributes[column]
            places = by_id[ID].search_sorted(ids).clip(upper_bound=len(by_id) - 1)
            nearest = by_id[places].with_columns(values)
            yield column, nearest.filter(nearest[ID] == ids)


def _candidate_rows(rows: pl.DataFrame, column: str, answering_services: pl.Series) -> pl.DataFrame:
    """Return the calls or hops whose value in this column is worth testing."""
    rows = rows.select(TRACE_KEY, SERVICE, DEPTH, HAS_ERROR, UNANSWERED, column)
    rows = _keep_common_values(rows, column, SERVICE)
    # A value that only callers' spans have would merely say that the service did not respond.
    only_on_callers = pl.col(UNANSWERED).all().over(SERVICE, column)
    rows = rows.filter(~(only_on_callers & pl.col(SERVICE).is_in(answering_services.implode())))
    if _OUTCOME_NAME.search(name_of(column)):
        error_share = pl.col(HAS_ERROR).fill_null(False).mean().over(SERVICE, column)
        rows = rows.filter(error_share < _MAX_OUTCOME_ERROR_SHARE)
    return rows


def _comparable_columns(table: CallTable, dtypes: Mapping[str, Any], *built_in: str) -> list[str]:
    """Return the attributes whose values traces can share, and the `built_in` columns."""
    identifiers = table.trace_id_columns + table.call_id_columns
    columns = []
    for column, dtype in dtypes.items():
        if dtype not in (pl.String, pl.Int64, pl.Boolean) or column in identifiers:
            continue
        if column.startswith(":") and column not in built_in:
            continue
        if may_be_shown(name_of(column)) and not _TRANSIENT_NAME.search(name_of(column)):
            columns.append(column)
    return columns


def _keep_common_values(rows: pl.DataFrame, column: str, *per: str) -> pl.DataFrame:
    """Keep the rows that have one of the MAX_VALUES most common short values of their group."""
    rows = rows.drop_nulls(column)
    if rows.schema[column] == pl.String:
        rows = rows.filter(pl.col(column).str.len_chars() <= MAX_VALUE_LENGTH)
    if rows[column].n_unique() <= MAX_VALUES:
        return rows
    trace_counts = rows.group_by(*per, column).agg(pl.col(TRACE_KEY).n_unique())
    # The constant makes all rows one group if `per` is empty.
    rank = pl.int_range(pl.len()).over(*per, pl.lit(0))
    most_common = trace_counts.sort(TRACE_KEY, column, descending=True).filter(rank < MAX_VALUES)
    return rows.join(most_common, on=[*per, column], how="semi")


def _preference(column: str) -> int:
    """Return a sort key that puts the attributes with the most informative names first."""
    name = name_of(column).lower()
    for rank, suffix in enumerate(_PREFERRED_SUFFIXES):
        if name.endswith(suffix):
            return rank
    return len(_PREFERRED_SUFFIXES)


def _is_comparable(column: pl.Series) -> bool:
    if column.dtype == pl.String:
        return not (column.str.len_chars() > MAX_VALUE_LENGTH).any()
    return column.dtype in (pl.Int64, pl.Boolean)


def _format_value(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
