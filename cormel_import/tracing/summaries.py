"""Define trace summaries: a data frame with one small row for each trace.

Summaries are enough to label traces as failed, to filter them and to sample them, and those of
millions of traces fit in memory. A row has the columns of SCHEMA, and then one boolean column for
each predicate that was asked. That column is null if the store does not know the predicate's field.
A store may add columns of its own, and TRACE_NAME and COMPLETE if it has them at hand.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from cormel_import.errors import CormelError
from cormel_import.formats.text.timestamps import MAX_TIMESTAMP, MIN_TIMESTAMP
from cormel_import.tracing.calls import (
    EVENT_STATUS,
    HAS_ERROR,
    OPERATION,
    RESPONSE_TIME,
    SERVICE,
    START_TIME,
)
from cormel_import.tracing.predicates import Predicate

# A 64-bit number that identifies a trace, whatever the order of the input.
KEY_HASH = ":key hash"
CALL_COUNT = ":calls"
# A store adds this column if the database that is loaded from it numbers traces in input order, and
# uses those numbers as their KEY_HASH. Both then draw the same random sample.
INPUT_POSITION = ":input position"
# The root's service and operation say what kind of request a trace is.
REQUEST_KIND = (SERVICE, OPERATION)

SCHEMA: dict[str, Any] = {
    KEY_HASH: pl.UInt64,
    # In summaries this is in microseconds since 1970.
    START_TIME: pl.Int64,
    SERVICE: pl.Categorical(),
    OPERATION: pl.Categorical(),
    RESPONSE_TIME: pl.Float64,
    HAS_ERROR: pl.Boolean,
    CALL_COUNT: pl.Int32,
    EVENT_STATUS: pl.Categorical(),
}


@dataclass(frozen=True)
class SummaryRequest:
    """Says what a caller needs of summaries, so that a store can skip the rest of the work."""

    predicates: Sequence[Predicate] = ()
    # The columns of SCHEMA that are needed. The others may be null or missing.
    columns: frozenset[str] = frozenset(SCHEMA)
    # If true, the store may leave out the traces that have no EVENT_STATUS.
    only_with_status: bool = False

    @property
    def needs_only_keys(self) -> bool:
        """Return True if KEY_HASH is all that is needed."""
        return not self.predicates and self.columns <= {KEY_HASH}


KEYS_ONLY = SummaryRequest(columns=frozenset({KEY_HASH}))


def predicate_column(position: int) -> str:
    """Return the name of the column that answers the predicate at this position of a request."""
    return f":predicate {position}"


def as_summaries(rows: pl.DataFrame, answers: Sequence[pl.Series] = ()) -> pl.DataFrame:
    """Bring rows and the answers to predicates into SCHEMA. Missing columns become null."""
    missing = [pl.lit(None).alias(name) for name in SCHEMA if name not in rows]
    summaries = rows.with_columns(missing).select(list(SCHEMA)).cast(pl.Schema(SCHEMA))
    plausible_start = pl.when(pl.col(START_TIME).is_between(MIN_TIMESTAMP, MAX_TIMESTAMP)).then(
        START_TIME
    )
    answer_columns = [
        answer.cast(pl.Boolean).alias(predicate_column(position))
        for position, answer in enumerate(answers)
    ]
    return summaries.with_columns(plausible_start, *answer_columns)


def merge_duplicates(summaries: pl.DataFrame) -> pl.DataFrame:
    """Merge the rows of a trace that occurs several times. A flag is true if it is in any copy."""
    hashes = np.sort(summaries[KEY_HASH].to_numpy())
    repeated_hashes = pl.Series(hashes[1:][hashes[1:] == hashes[:-1]])
    if repeated_hashes.is_empty():
        return summaries
    is_repeated = pl.col(KEY_HASH).is_in(repeated_hashes.implode())
    merges = [
        pl.col(name).max() if dtype == pl.Boolean else pl.col(name).first()
        for name, dtype in summaries.drop(KEY_HASH).schema.items()
    ]
    merged = summaries.filter(is_repeated).group_by(KEY_HASH, maintain_order=True).agg(merges)
    return pl.concat([summaries.filter(~is_repeated), merged])


def time_range(summaries: pl.DataFrame) -> tuple[int, int] | None:
    """Return the first and the last start time, or None if no trace has one."""
    start = pl.col(START_TIME)
    first, last = summaries.select(first=start.min(), last=start.max()).row(0)
    return None if first is None else (first, last)


def require_time_range(summaries: pl.DataFrame, option: str) -> tuple[int, int]:
    """Return the first and the last start time, or tell the user that `option` needs them."""
    first_and_last = time_range(summaries)
    if not first_and_last:
        raise CormelError(f"{option} needs times, and the input has none.")
    return first_and_last
