"""The outline of all trees in some files, straight from the decoder's tables, with no graph."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from cormel_import.engine.keyed.digests import digest
from cormel_import.engine.workers import Workers
from cormel_import.formats.avro.container import FileSplit
from cormel_import.formats.avro.decoder import Batch
from cormel_import.formats.avro.table import Rows, Table
from cormel_import.graph.tables import ID, exact_double
from cormel_import.sources.cormel.avro.damage import map_splits
from cormel_import.sources.cormel.avro.segments import read_trees
from cormel_import.sources.cormel.avro.statistics import microseconds
from cormel_import.sources.cormel.calls import FIELDS, SERVICE_FIELDS, plausible_seconds
from cormel_import.sources.cormel.digests import as_hex, silhouettes
from cormel_import.sources.cormel.inputs import TreeInputs
from cormel_import.sources.cormel.model import SEGMENTS, H, T, U, cormel_file
from cormel_import.sources.events.status import statuses
from cormel_import.sources.events.table import TREE as TREE_KEY
from cormel_import.tracing import calls as c
from cormel_import.tracing.calls import TRACE_KEY, CallTable
from cormel_import.tracing.predicates import Condition, FieldEquals, Predicate, matching_traces
from cormel_import.tracing.summaries import CALL_COUNT, KEY_HASH, as_summaries, merge_duplicates


@dataclass(frozen=True)
class Survey:
    """`lots` has, for each span of the files, the LOT of each of its records."""

    outline: pl.DataFrame
    lots: list[pl.Series]

    def rows_of(self, trees: pl.DataFrame) -> list[Rows]:
        """Where these trees stand in each span."""
        is_wanted = pl.concat(self.lots).is_in(trees[KEY_HASH].implode()).to_numpy()
        ends = np.cumsum([len(own) for own in self.lots])
        return [np.flatnonzero(own) for own in np.split(is_wanted, ends[:-1])]


def survey(inputs: TreeInputs, tests: Sequence[Predicate], workers: Workers) -> Survey:
    events = inputs.events
    verdicts = None if events is None else statuses(events).trees
    if verdicts is not None:
        verdicts = verdicts.select(lots_of(verdicts), pl.col("TreeStatus").alias(c.EVENT_STATUS))
    jobs = [(span, None) for span in inputs.splits()]
    parts = map_splits("survey", partial(_outline, tests=tests), jobs, inputs, workers)
    parts = parts or [
        as_summaries(pl.DataFrame(schema={KEY_HASH: pl.UInt64}), [pl.Series()] * len(tests))
    ]
    outline = merge_duplicates(pl.concat(parts))
    if verdicts is not None:
        status = pl.col(KEY_HASH).replace_strict(
            verdicts[KEY_HASH], verdicts[c.EVENT_STATUS], default=None, return_dtype=pl.Categorical
        )
        outline = outline.with_columns(status.alias(c.EVENT_STATUS))
    return Survey(outline, [own[KEY_HASH] for own in parts])


def lots_of(trees: pl.DataFrame) -> pl.Series:
    return pl.Series(KEY_HASH, digest(trees.select(TREE_KEY))[:, 0])


def _outline(job: tuple[FileSplit, None], tests: Sequence[Predicate]) -> pl.DataFrame:
    labels = tuple(SEGMENTS) if any(isinstance(own, FieldEquals) for own in tests) else (U, T, H)
    conditions = [own for own in tests if isinstance(own, Condition)]
    parts = []
    for batch in read_trees(job[0], labels):
        traces = _traces(batch, conditions) if conditions else None
        answers = [
            matching_traces(traces, own)
            if traces and isinstance(own, Condition)
            else _holds(batch, own)
            for own in tests
        ]
        parts.append(as_summaries(_described(batch), answers))
    return pl.concat(parts)


def _described(batch: Batch) -> pl.DataFrame:
    trees, calls, count = batch.tables[U], batch.tables[T], len(batch)
    firsts = np.flatnonzero(calls.depth == 1)
    first = pl.repeat(None, count, dtype=pl.Int64, eager=True).scatter(calls.root[firsts], firsts)
    erred = (_field(calls, "ReplyErrorCode", pl.Int64) != 0).fill_null(False).to_numpy()
    hops = batch.tables[H]
    responses = _longest(hops.take(np.flatnonzero(hops.depth == 2)), "RespTimeSec", len(calls))
    return pl.select(
        lots_of(trees.frame(np.arange(count), list(TREE_KEY))),
        microseconds(pl.lit(_field(trees, "TimeStamp", pl.Int64))).alias(c.START_TIME),
        _field(trees, FIELDS[c.SERVICE], pl.String).alias(c.SERVICE),
        _field(calls, FIELDS[c.OPERATION], pl.String).gather(first).alias(c.OPERATION),
        responses.gather(first).alias(c.RESPONSE_TIME),
        pl.Series(c.HAS_ERROR, np.bincount(calls.root[erred], minlength=count) > 0),
        pl.Series(CALL_COUNT, np.bincount(calls.root, minlength=count)),
    )


def _traces(batch: Batch, conditions: Sequence[Condition]) -> CallTable:
    """With only the columns that these conditions look at."""
    trees, ts, hs = (batch.tables[label] for label in (U, T, H))
    parents = np.where(ts.depth == 1, -1, ts.parent)
    links = pl.DataFrame({TRACE_KEY: ts.root, c.PARENT: parents, ID: np.arange(len(ts))})
    calls = links.with_columns(
        *_fields(
            ts,
            [c.CALLER, c.SERVICE],
            *(o.call for o in conditions),
            *(o.without_child for o in conditions),
        ),
        (_field(ts, "ReplyErrorCode", pl.Int64) != 0).alias(c.HAS_ERROR),
        _field(ts, "TimeStamp", pl.Int64).alias(c.START_TIME),
    )
    if any(own.timing for own in conditions):
        response, hop = (_longest(hs, name, len(ts)) for name in ("RespTimeSec", "HopTimeSec"))
        waited = (response.fill_null(0) + hop.fill_null(0)).to_numpy()
        below = pl.Series(np.bincount(parents + 1, waited, len(ts) + 1)[1:])
        calls = calls.with_columns(
            hop.alias(c.HOP_TIME), (response - below).round(9).alias(c.SELF_TIME)
        )
    hops = pl.DataFrame({TRACE_KEY: hs.root, ID: hs.parent})
    hops = hops.with_columns(_fields(hs, *(own.with_hop for own in conditions)))
    roots = trees.frame(np.arange(len(batch)), list(TREE_KEY)).select(
        pl.int_range(pl.len()).alias(TRACE_KEY),
        pl.concat_str(TREE_KEY, separator="_").alias(c.TRACE_NAME),
        *_fields(trees, *(own.root for own in conditions)),
    )
    if any(c.SILHOUETTE in own.root for own in conditions):
        roots = roots.with_columns(_silhouettes(batch).alias(c.SILHOUETTE))
    return CallTable(roots, calls, links, hops)


def _holds(batch: Batch, test: Any) -> pl.Series:
    wanted = {name.lower() for name in test.fields(SERVICE_FIELDS)}
    everyone = np.arange(len(batch))
    found = [
        (table.root, _field(table, name))
        for table in batch.tables.values()
        if len(table)
        for name in (*table.columns, *(n for own in table.nested for n in own.field.schema))
        if name.lower() in wanted
    ]
    if "silhouette" in wanted:
        found.append((everyone, _silhouettes(batch)))
    if "cormelfile" in wanted:
        file = cormel_file(batch.span.file.path.name)
        found.append((everyone, pl.repeat(file, len(batch), eager=True)))
    if not found:
        return pl.repeat(None, len(batch), dtype=pl.Boolean, eager=True)
    holds = np.zeros(len(batch), bool)
    for trees, values in found:
        holds[trees[test.is_in(values).fill_null(False).to_numpy()]] = True
    return pl.Series(holds)


def _silhouettes(batch: Batch) -> pl.Series:
    return as_hex(silhouettes(len(batch), batch.tables[T], batch.tables[H]))


def _fields(table: Table, *columns: Collection[str]) -> Iterable[pl.Series]:
    names = {name for own in columns for name in own}
    ours = (_field(table, FIELDS[name], pl.String).alias(name) for name in names & {*FIELDS})
    return [*ours, *(_field(table, name) for name in names - {*FIELDS})]


def _field(table: Table, name: str, dtype: Any = None) -> pl.Series:
    """Null if the schema lacks it, or has it with another type than `dtype`."""
    found = None
    if name in table.columns:
        found = table.series(name)
    elif table.nested:
        found = next((o for o in table.properties(np.arange(len(table))) if o.name == name), None)
    if found is None or (dtype and found.dtype != dtype):
        return pl.repeat(None, len(table), dtype=dtype or pl.String, eager=True).alias(name)
    return found


def _longest(hops: Table, name: str, calls: int) -> pl.Series:
    """For each call, of its hops."""
    values = _field(hops, name)
    longest = np.full(calls, np.nan, np.float32 if values.dtype == pl.Float32 else np.float64)
    if values.dtype.is_float():
        np.fmax.at(
            longest,
            hops.parent,
            pl.select(plausible_seconds(pl.lit(values))).to_series().to_numpy(),
        )
    found = pl.lit(pl.Series(longest, nan_to_null=True))
    return pl.select(exact_double(found) if values.dtype == pl.Float32 else found).to_series()
