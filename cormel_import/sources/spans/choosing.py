"""Choose traces by id, by criteria or at random. Files and a database give the same ones."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import polars as pl

from cormel_import.engine.keyed.digests import digest
from cormel_import.engine.workers import Workers
from cormel_import.errors import CormelError
from cormel_import.progress import Progress
from cormel_import.sources.spans.assembly.partitions import SpanPartitions, Spills
from cormel_import.sources.spans.assembly.records import Records
from cormel_import.sources.spans.assembly.span_frames import Assembled, as_hex, assemble
from cormel_import.sources.spans.readers.otlp_json import hex_id
from cormel_import.sources.spans.summaries import RANGE, survey
from cormel_import.tracing.failure_rules import ERRORS, FailureRule
from cormel_import.tracing.filters import Criteria
from cormel_import.tracing.summaries import CALL_COUNT

# A range of buckets, and the ids of the traces that are wanted there, or None for all.
Portion = tuple[range, pl.Series | None]


@dataclass(frozen=True)
class Choice:
    """Each narrows the one before: the ids, then `criteria`, then the sample."""

    ids: Sequence[str] = ()
    sample: int | None = None
    seed: int = 0
    criteria: Criteria = field(default_factory=Criteria)

    @classmethod
    def of(cls, ids: Sequence[str], sample: int | None, seed: int, criteria: Criteria) -> "Choice":
        try:
            given = [ids] if isinstance(ids, str) else ids
            return cls([hex_id(own.strip(), 32, "value") for own in given], sample, seed, criteria)
        except ValueError as error:
            raise CormelError(f"--trace-id cannot be used: {error}.") from None

    def among(self, traces: pl.DataFrame) -> pl.DataFrame:
        """Of rows with a `traceId`. Choosing among each part first changes nothing."""
        if self.ids:
            traces = traces.filter(pl.col("traceId").is_in(self.ids))
        if self.sample is None or len(traces) <= self.sample:
            return traces
        lots = digest(traces.select("traceId", seed=pl.lit(str(self.seed))))[:, 0]
        return traces[np.sort(np.argsort(lots, kind="stable")[: self.sample])]

    def in_outline(
        self, outline: pl.DataFrame, progress: Progress
    ) -> tuple[pl.DataFrame, list[str]]:
        """With what the user is told of ids that were not found."""
        named = replace(self, sample=None)
        notices = named.check((found := named.among(outline))["traceId"], len(outline), progress)
        return self.among(self.criteria.among(found, "trace", FailureRule(ERRORS))), notices

    def check(self, found: pl.Series, read: int, progress: Progress) -> list[str]:
        """Return what the user is told of the ids that were not `found`."""
        if found.is_empty():
            raise CormelError(f"None of the {read:,} traces was selected.")
        missing = [own for own in self.ids if own not in found]
        if not missing or len(found) == self.sample:
            return []
        progress.notice(notice := f"No trace has the id {', '.join(missing)}.")
        return [notice]


@dataclass(frozen=True)
class Chosen:
    """`read` counts all traces; `traces` and `spans` those chosen, with any repeats of spans."""

    portions: list[Portion]
    read: int
    traces: int
    spans: int
    notices: list[str]


def choose(capture: SpanPartitions, choice: Choice, workers: Workers) -> Chosen:
    if choice.criteria:
        outline = survey(capture, choice.criteria.asked(), workers)
        rows, notices = choice.in_outline(outline, workers.progress)
        return Chosen(
            portions_of(capture, rows),
            len(outline),
            len(rows),
            int(rows[CALL_COUNT].sum()),
            notices,
        )
    found = workers.map("choose", partial(_candidates, capture.spills, choice), capture.ranges)
    read = sum(count for count, _, _ in found)
    if not (choice.ids or choice.sample):
        spans = sum(count for _, count, _ in found)
        return Chosen([(own, None) for own in capture.ranges], read, read, spans, [])
    parts = (own.with_columns(pl.lit(n).alias(RANGE)) for n, (_, _, own) in enumerate(found))
    rows = choice.among(pl.concat(parts))
    notices = choice.check(rows["traceId"], read, workers.progress)
    return Chosen(portions_of(capture, rows), read, len(rows), int(rows["len"].sum()), notices)


def portions_of(capture: SpanPartitions, traces: pl.DataFrame) -> list[Portion]:
    """`traces` has each one's `traceId` and RANGE."""
    return [(capture.ranges[own[RANGE][0]], own["traceId"]) for own in traces.partition_by(RANGE)]


def assembled(spills: Spills, portion: Portion) -> Assembled:
    buckets, ids = portion
    records = spills.read(buckets)
    if ids is not None:
        records = records.take(_trace_ids(records).is_in(ids.implode()).arg_true().to_numpy())
    return assemble(records)


def _trace_ids(records: Records) -> pl.Series:
    return as_hex(records.spans().ids("traceId", 2)).alias("traceId")


def _candidates(spills: Spills, choice: Choice, buckets: range) -> tuple[int, int, pl.DataFrame]:
    ids = _trace_ids(spills.read(buckets))
    traces = ids.to_frame().group_by("traceId", maintain_order=True).len()
    return (
        len(traces),
        len(ids),
        choice.among(traces if choice.ids or choice.sample else traces[:0]),
    )
