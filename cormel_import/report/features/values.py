"""Features that are a field's value: on a root, or on a service's calls or hops."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from cormel_import.formats.column_names import name_of
from cormel_import.formats.secrets.names import may_be_shown
from cormel_import.graph.tables import ID
from cormel_import.report.features.model import Feature, Places, Scope, groups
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

# Of a field at a service, only the commonest values are tested, and no long text.
MOST_VALUES, LONGEST_VALUE = 200, 200
# These come and go with connections and threads, and so differ between any two times.
_PASSING = re.compile(r"[._]port$|[._]pid$|^thread\.", re.I)
# These say how a call ended. A value that mostly comes with an error only restates it.
_OUTCOME = re.compile(
    r"error|(\b|_)(err|ok\b|fault)|exception|fail|status|outcome|result|success|respon|reply|stack",
    re.I,
)
# As does a value such as this, if nearly all its trees have an error.
_ERROR_WORD = re.compile(r"error|exception", re.I)
# A pod has a name, a uid, an address and more. Of fields that part the trees alike, one is kept.
_TELLING = ("version", "pod.name", "host.name", "route", "name")


def spelt(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def of_roots(places: Places) -> Iterator[Feature]:
    traces, scope = places.traces, None
    if places.complete:
        scope = Scope(
            "are complete", traces.traces[TRACE_KEY].sort().to_numpy(), Condition(complete=True)
        )
    for name in _attributes(traces, traces.roots, *traces.column_titles):
        kind = "silhouette" if name == SILHOUETTE else "origin"
        for (value,), trees, _ in groups(_commonest(traces.roots, name), name):
            words = f"have the {traces.column_titles.get(name, name)} {spelt(value)}"
            condition = Condition(root={name: value}, complete=places.complete)
            yield Feature(kind, value if name == SERVICE else None, words, condition, trees, scope)


def of_calls(places: Places) -> Iterator[Feature]:
    traces, calls = places.traces, places.calls
    hops = traces.hops.join(
        calls.select(TRACE_KEY, ID, SERVICE, DEPTH, HAS_ERROR, UNANSWERED), on=(TRACE_KEY, ID)
    )
    seen, heard = set(), calls.filter(~pl.col(UNANSWERED))[SERVICE].unique().implode()
    erring = traces.calls.filter(HAS_ERROR)[TRACE_KEY].unique().to_numpy()
    for rows in (calls, hops):
        for name in sorted(_attributes(traces, rows), key=_rank):
            kind = "host" if name == traces.host_column else "value"
            own = _commonest(
                rows.select(TRACE_KEY, SERVICE, DEPTH, HAS_ERROR, UNANSWERED, name), name, SERVICE
            )
            # What only a caller's span has would merely say that the service did not answer.
            own = own.filter(
                ~(pl.col(UNANSWERED).all().over(SERVICE, name) & pl.col(SERVICE).is_in(heard))
            )
            if _OUTCOME.search(name_of(name)):
                own = own.filter(
                    pl.col(HAS_ERROR).fill_null(False).mean().over(SERVICE, name) < 0.5
                )
            for (service, value), trees, depth in groups(own, SERVICE, name):
                if (parting := (service, trees.tobytes())) in seen:
                    continue
                seen.add(parting)
                if _ERROR_WORD.search(str(value)) and np.isin(trees, erring).mean() > 0.9:
                    continue
                if rows is hops:
                    condition = Condition(call={SERVICE: service}, with_hop={name: value})
                else:
                    condition = Condition(call={SERVICE: service, name: value})
                words = f"have the {name_of(name)} {spelt(value)} at {service}"
                yield Feature(
                    kind, service, words, condition, trees, places.scopes[service,], depth
                )


def _attributes(traces: CallTable, rows: pl.DataFrame, *ours: str) -> list[str]:
    """The columns whose values trees can have in common, with these of `ours`."""
    identifiers = traces.trace_id_columns + traces.call_id_columns
    return [
        name
        for name, dtype in rows.schema.items()
        if dtype in (pl.String, pl.Int64, pl.Boolean) and name not in identifiers
        if name in ours or not name.startswith(":")
        if may_be_shown(name_of(name)) and not _PASSING.search(name_of(name))
    ]


def _commonest(rows: pl.DataFrame, name: str, *within: str) -> pl.DataFrame:
    rows = rows.drop_nulls(name)
    if rows.schema[name] == pl.String:
        rows = rows.filter(pl.col(name).str.len_chars() <= LONGEST_VALUE)
    if rows[name].n_unique() <= MOST_VALUES:
        return rows
    counts = rows.group_by(*within, name).agg(pl.col(TRACE_KEY).n_unique())
    rank = pl.int_range(pl.len()).over(*within, pl.lit(0))
    kept = counts.sort(TRACE_KEY, name, descending=True).filter(rank < MOST_VALUES)
    return rows.join(kept, on=[*within, name], how="semi")


def _rank(column: str) -> int:
    name = name_of(column).lower()
    return next((n for n, end in enumerate(_TELLING) if name.endswith(end)), len(_TELLING))


def uncompared_attributes(frames: Iterable[pl.DataFrame]) -> list[str]:
    """Return the names of the attributes that vary, and whose type or length the search skips."""
    names = set()
    for column in (column for frame in frames for column in frame):
        is_attribute = column.name.startswith("%") and may_be_shown(name_of(column.name))
        if is_attribute and not _is_comparable(column) and column.drop_nulls().n_unique() > 1:
            names.add(name_of(column.name))
    return sorted(names)


def _is_comparable(column: pl.Series) -> bool:
    if column.dtype == pl.String:
        return not (column.str.len_chars() > LONGEST_VALUE).any()
    return column.dtype in (pl.Int64, pl.Boolean)
