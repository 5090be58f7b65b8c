"""The outline of an input: a few values for each tree, enough to judge trees and to choose them.

A row has the tree's LOT, which is a digest of its key; when it STARTED, in microseconds; the
SERVICE and OPERATION of its root, which are its KIND; its RESPONSE in seconds; whether any call
ERRED; its number of CALLS; and the STATUS that events give it. A source adds a column for each test
that it is asked, which is null where the test's field is unknown.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from cormel_import.errors import CormelError
from cormel_import.formats.text.timestamps import EARLIEST, LATEST
from cormel_import.tracing.calls import (
    EVENT_STATUS,
    FAILED,
    HAS_ERROR,
    OPERATION,
    RESPONSE_TIME,
    SERVICE,
    START_TIME,
    WEIGHT,
)

KEY_HASH, CALL_COUNT = ":lot", ":calls"
FIRST_START, LAST_START = ":first start", ":last start"
REQUEST_KIND = (SERVICE, OPERATION)
SCHEMA: dict[str, Any] = {
    KEY_HASH: pl.UInt64,
    START_TIME: pl.Int64,
    SERVICE: pl.Categorical(),
    OPERATION: pl.Categorical(),
    RESPONSE_TIME: pl.Float64,
    HAS_ERROR: pl.Boolean,
    CALL_COUNT: pl.Int32,
    EVENT_STATUS: pl.Categorical(),
}


def predicate_column(number: int) -> str:
    """The column for a test."""
    return f":test {number}"


def as_summaries(rows: pl.DataFrame, answers: Sequence[pl.Series] = ()) -> pl.DataFrame:
    """What `rows` lacks is null."""
    lacking = (pl.lit(None).alias(name) for name in SCHEMA if name not in rows)
    rows = rows.with_columns(lacking).select(list(SCHEMA)).cast(pl.Schema(SCHEMA))
    return rows.with_columns(
        pl.when(pl.col(START_TIME).is_between(EARLIEST, LATEST)).then(START_TIME),
        *(own.cast(pl.Boolean).alias(predicate_column(n)) for n, own in enumerate(answers)),
    )


def merge_duplicates(outline: pl.DataFrame) -> pl.DataFrame:
    """A tree that came several times is one, with all that any of its copies has."""
    lots = np.sort(outline[KEY_HASH].to_numpy())
    repeated = pl.col(KEY_HASH).is_in(pl.Series(lots[1:][lots[1:] == lots[:-1]]).implode())
    merged = outline.filter(repeated).group_by(KEY_HASH, maintain_order=True)
    merged_rows = merged.agg(
        (pl.col(name).max() if dtype == pl.Boolean else pl.col(name).first())
        for name, dtype in outline.drop(KEY_HASH).schema.items()
    )
    return pl.concat([outline.filter(~repeated), merged_rows]) if len(merged_rows) else outline


def service_activity(calls: pl.DataFrame) -> pl.DataFrame:
    """Return the FIRST_START and LAST_START of each SERVICE's calls in each second that has any.

    STARTED is in nanoseconds here.
    """
    started = pl.col(START_TIME)
    seconds = calls.drop_nulls(START_TIME).group_by(SERVICE, started // 10**9)
    return seconds.agg(started.min().alias(FIRST_START), started.max().alias(LAST_START)).drop(
        START_TIME
    )


def time_range(outline: pl.DataFrame) -> tuple[int, int] | None:
    first, last = outline.select(first=pl.col(START_TIME).min(), last=pl.col(START_TIME).max()).row(
        0
    )
    return None if first is None else (first, last)


def required_span(outline: pl.DataFrame, option: str) -> tuple[int, int]:
    if not (span := time_range(outline)):
        raise CormelError(f"{option} needs times, and the input has none.")
    return span


def fair_sample(judged: pl.DataFrame, trees: int, calls: float, seed: int) -> pl.DataFrame:
    """At most so many trees and calls, each with its WEIGHT. All of them, if they are no more.

    Failed and healthy trees are drawn apart, so that rare failures are all there. The failed get a
    quarter of the room, and either side gets what the other leaves.
    """

    def need(rows: pl.DataFrame) -> float:
        return max(len(rows) / trees, int(rows[CALL_COUNT].cast(pl.Int64).sum()) / calls)

    if need(judged) <= 1:
        return judged.with_columns(pl.lit(1.0).alias(WEIGHT))
    failed, healthy = (judged.filter(pl.col(FAILED) == side) for side in (True, False))
    room = min(need(failed), max(0.25, 1 - need(healthy)))
    sides = ((failed, room), (healthy, 1 - room))
    return pl.concat(_drawn(side, own / (need(side) or 1), seed) for side, own in sides)


def _drawn(trees: pl.DataFrame, share: float, seed: int) -> pl.DataFrame:
    size = min(len(trees), max(1, round(share * len(trees))))
    # By their lots, so that the order of the input has no say.
    ranks = np.random.default_rng(seed).choice(len(trees), size, replace=False)
    lots = pl.Series(np.sort(trees[KEY_HASH].to_numpy())[ranks])
    drawn = trees.filter(pl.col(KEY_HASH).is_in(lots.implode()))
    return drawn.with_columns(pl.lit(len(trees) / max(size, 1), pl.Float64).alias(WEIGHT))
