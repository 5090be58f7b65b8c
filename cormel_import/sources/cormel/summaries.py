"""Summarise every tree in some files, straight from the decoder's tables and with no graph.

This pass reads millions of trees, so it computes only the columns that its predicates look at.
The module `calls` derives the same columns from a graph, and a test holds the two to one result.
"""

from collections.abc import Collection, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from cormel_import.engine.keyed.digests import digest_keys
from cormel_import.engine.workers import Workers
from cormel_import.formats.avro.container import FileSplit
from cormel_import.formats.avro.decoder import Batch
from cormel_import.formats.avro.table import Table
from cormel_import.graph.tables import ID, exact_double
from cormel_import.sources.cormel.avro.damage import map_splits
from cormel_import.sources.cormel.avro.extraction import keys_of_batch
from cormel_import.sources.cormel.avro.segments import read_tree_keys, read_trees
from cormel_import.sources.cormel.avro.timestamps import microseconds
from cormel_import.sources.cormel.calls import FIELD_BY_COLUMN, SERVICE_FIELDS, plausible_seconds
from cormel_import.sources.cormel.digests import as_hex, silhouettes
from cormel_import.sources.cormel.inputs import TreeInputs
from cormel_import.sources.cormel.model import SEGMENTS, H, T, U, cormel_file_name
from cormel_import.sources.events.event_table import NAMES_TREE, TREE_COLUMNS
from cormel_import.sources.events.status import compute_statuses
from cormel_import.tracing.calls import (
    CALLER,
    EVENT_STATUS,
    HAS_ERROR,
    HOP_TIME,
    OPERATION,
    PARENT,
    RESPONSE_TIME,
    SELF_TIME,
    SERVICE,
    SILHOUETTE,
    START_TIME,
    TRACE_KEY,
    TRACE_NAME,
    CallTable,
)
from cormel_import.tracing.field_predicates import EVENT_MESSAGE, FieldPredicate
from cormel_import.tracing.matching import matching_traces
from cormel_import.tracing.predicates import Condition, Predicate
from cormel_import.tracing.summaries import (
    CALL_COUNT,
    INPUT_POSITION,
    KEY_HASH,
    SummaryRequest,
    as_summaries,
    merge_duplicates,
    predicate_column,
)
from cormel_import.tracing.visitors import map_predicates


class TreeSummaries(NamedTuple):
    """Holds a summary of each distinct tree, and the KEY_HASH of each record of each split."""

    summaries: pl.DataFrame
    hashes_per_split: dict[FileSplit, pl.Series]


def summarise_trees(inputs: TreeInputs, request: SummaryRequest, workers: Workers) -> TreeSummaries:
    """Decode all the trees, and return their summaries with the statuses that events give."""
    jobs = [(split, request) for split in inputs.splits()]
    parts = map_splits("summarise", _summarise_split, jobs, inputs, workers)
    # The step may have removed damaged files, so the splits are listed again.
    hashes = {split: part[KEY_HASH] for split, part in zip(inputs.splits(), parts, strict=True)}
    if not parts:
        no_answers = [pl.Series()] * len(request.predicates)
        parts = [as_summaries(pl.DataFrame(schema={KEY_HASH: pl.UInt64}), no_answers)]
    summaries = merge_duplicates(pl.concat(parts).with_columns(pl.row_index(INPUT_POSITION)))
    events = inputs.events
    if events is not None and EVENT_STATUS in request.columns:
        named = compute_statuses(events).trees
        status = pl.col(KEY_HASH).replace_strict(
            key_hashes(named), named["TreeStatus"], default=None, return_dtype=pl.Categorical
        )
        summaries = summaries.with_columns(status.alias(EVENT_STATUS))
    for position, predicate in enumerate(request.predicates):
        if events is None or not isinstance(predicate, FieldPredicate):
            continue
        if predicate.field == EVENT_MESSAGE:
            has_message = pl.col(KEY_HASH).is_in(_trees_with_message(events, predicate).implode())
            summaries = summaries.with_columns(has_message.alias(predicate_column(position)))
    return TreeSummaries(summaries, hashes)


def key_hashes(trees: pl.DataFrame) -> pl.Series:
    """Return the KEY_HASH of each row's DcxId and TreeId."""
    return pl.Series(KEY_HASH, digest_keys(trees.select(TREE_COLUMNS))[:, 0])


def _trees_with_message(events: pl.DataFrame, predicate: FieldPredicate) -> pl.Series:
    """Return the KEY_HASH of the trees for which an event has a matching error or warning."""
    named = events.filter(NAMES_TREE)
    has_message = predicate.matches(named["Errors"]) | predicate.matches(named["Warnings"])
    return key_hashes(named.filter(has_message))


def _summarise_split(job: tuple[FileSplit, SummaryRequest]) -> pl.DataFrame:
    split, request = job
    if request.needs_only_keys:
        hashes = [key_hashes(keys_of_batch(batch)) for batch in read_tree_keys(split)]
        return pl.concat(hashes).to_frame()
    needs_every_segment = any(
        isinstance(test, FieldPredicate) and test.field != EVENT_MESSAGE
        for test in request.predicates
    )
    labels = tuple(SEGMENTS) if needs_every_segment else (U, T, H)
    return pl.concat(
        as_summaries(_summary_columns(batch), _answers(batch, request.predicates))
        for batch in read_trees(split, labels)
    )


def _summary_columns(batch: Batch) -> pl.DataFrame:
    """Return the summary columns. A tree's operation and response time are its first call's."""
    roots = batch.tables[U]
    calls = batch.tables[T]
    hops = batch.tables[H]
    tree_count = len(batch)
    top_rows = np.flatnonzero(calls.depth == 1)
    first_call = pl.repeat(None, tree_count, dtype=pl.Int64, eager=True)
    first_call = first_call.scatter(calls.root[top_rows], top_rows)
    has_error = (_field(calls, "ReplyErrorCode", pl.Int64) != 0).fill_null(False).to_numpy()
    top_hops = hops.take(np.flatnonzero(hops.depth == 2))
    response_times = _longest_per_call(top_hops, "RespTimeSec", len(calls))
    return pl.select(
        key_hashes(keys_of_batch(batch)),
        microseconds(pl.lit(_field(roots, "TimeStamp", pl.Int64))).alias(START_TIME),
        _field(roots, FIELD_BY_COLUMN[SERVICE], pl.String).alias(SERVICE),
        _field(calls, FIELD_BY_COLUMN[OPERATION], pl.String).gather(first_call).alias(OPERATION),
        response_times.gather(first_call).alias(RESPONSE_TIME),
        pl.Series(HAS_ERROR, np.bincount(calls.root[has_error], minlength=tree_count) > 0),
        pl.Series(CALL_COUNT, np.bincount(calls.root, minlength=tree_count)),
    )


def _answers(batch: Batch, predicates: Sequence[Predicate]) -> list[pl.Series]:
    conditions = [predicate for predicate in predicates if isinstance(predicate, Condition)]
    table = cache(partial(_partial_call_table, batch, conditions))
    return map_predicates(
        predicates,
        on_condition=lambda condition: matching_traces(table(), condition),
        on_field=partial(_has_value, batch),
    )


def _partial_call_table(batch: Batch, conditions: Sequence[Condition]) -> CallTable:
    """Return a call table with only the columns that these conditions look at."""
    root_table = batch.tables[U]
    call_table = batch.tables[T]
    hop_table = batch.tables[H]
    call_count = len(call_table)
    parents = np.where(call_table.depth == 1, -1, call_table.parent)
    links = pl.DataFrame({TRACE_KEY: call_table.root, PARENT: parents, ID: np.arange(call_count)})

    call_columns = {CALLER, SERVICE}
    for condition in conditions:
        call_columns.update(condition.call, condition.without_child)
    calls = links.with_columns(
        *_columns(call_table, call_columns),
        (_field(call_table, "ReplyErrorCode", pl.Int64) != 0).alias(HAS_ERROR),
        _field(call_table, "TimeStamp", pl.Int64).alias(START_TIME),
    )
    if any(condition.timing for condition in conditions):
        response_time = _longest_per_call(hop_table, "RespTimeSec", call_count)
        hop_time = _longest_per_call(hop_table, "HopTimeSec", call_count)
        round_trip = (response_time.fill_null(0) + hop_time.fill_null(0)).to_numpy()
        # The first bin is that of the topmost calls, whose parent is -1.
        in_children = pl.Series(np.bincount(parents + 1, round_trip, call_count + 1)[1:])
        self_time = (response_time - in_children).round(9)
        calls = calls.with_columns(hop_time.alias(HOP_TIME), self_time.alias(SELF_TIME))

    hop_columns = {name for condition in conditions for name in condition.with_hop}
    hops = pl.DataFrame({TRACE_KEY: hop_table.root, ID: hop_table.parent})
    hops = hops.with_columns(_columns(hop_table, hop_columns))

    root_columns = {name for condition in conditions for name in condition.root}
    roots = keys_of_batch(batch).select(
        pl.int_range(pl.len()).alias(TRACE_KEY),
        pl.concat_str(TREE_COLUMNS, separator="_").alias(TRACE_NAME),
        *_columns(root_table, root_columns),
    )
    if SILHOUETTE in root_columns:
        roots = roots.with_columns(_silhouettes(batch).alias(SILHOUETTE))
    return CallTable(roots, calls, links, hops)


def _has_value(batch: Batch, predicate: FieldPredicate) -> pl.Series:
    """Return whether each tree has the value in any segment, or nulls for an unknown field."""
    wanted = {name.lower() for name in predicate.fields(SERVICE_FIELDS)}
    # Each candidate is a column of values, with the tree that each of its rows belongs to.
    candidates = []
    for table in batch.tables.values():
        nested_names = [name for nested in table.nested for name in nested.field.schema]
        for name in (*table.columns, *nested_names):
            if len(table) and name.lower() in wanted:
                candidates.append((table.root, _field(table, name)))
    # The graph has these two properties, though no file does.
    every_tree = np.arange(len(batch))
    if "silhouette" in wanted:
        candidates.append((every_tree, _silhouettes(batch)))
    if "cormelfile" in wanted:
        file_name = cormel_file_name(batch.split.file.path.name)
        candidates.append((every_tree, pl.repeat(file_name, len(batch), eager=True)))
    if not candidates:
        return pl.repeat(None, len(batch), dtype=pl.Boolean, eager=True)
    has_value = np.zeros(len(batch), bool)
    for trees, values in candidates:
        has_value[trees[predicate.matches(values).fill_null(False).to_numpy()]] = True
    return pl.Series(has_value)


def _silhouettes(batch: Batch) -> pl.Series:
    return as_hex(silhouettes(len(batch), batch.tables[T], batch.tables[H]))


def _columns(table: Table, names: Collection[str]) -> list[pl.Series]:
    """Return these columns of a call table. Each is one of ours, or a field under its own name."""
    return [
        _field(table, FIELD_BY_COLUMN[name], pl.String).alias(name)
        if name in FIELD_BY_COLUMN
        else _field(table, name)
        for name in names
    ]


def _field(table: Table, name: str, dtype: Any = None) -> pl.Series:
    """Return a field, or nulls if the schema lacks it or has it with a type other than `dtype`."""
    values = None
    if name in table.columns:
        values = table.series(name)
    elif table.nested:
        properties = table.properties(np.arange(len(table)))
        values = next((column for column in properties if column.name == name), None)
    if values is None or (dtype and values.dtype != dtype):
        return pl.repeat(None, len(table), dtype=dtype or pl.String, eager=True).alias(name)
    return values


def _longest_per_call(hops: Table, name: str, call_count: int) -> pl.Series:
    """Return, for each call, the largest value that its hops have in a field of seconds."""
    values = _field(hops, name)
    is_single_precision = values.dtype == pl.Float32
    longest = np.full(call_count, np.nan, np.float32 if is_single_precision else np.float64)
    if values.dtype.is_float():
        seconds = pl.select(plausible_seconds(pl.lit(values))).to_series().to_numpy()
        np.fmax.at(longest, hops.parent, seconds)
    result = pl.lit(pl.Series(longest, nan_to_null=True))
    return pl.select(exact_double(result) if is_single_precision else result).to_series()
