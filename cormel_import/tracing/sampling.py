"""Draw random samples from trace summaries."""

import numpy as np
import polars as pl

from cormel_import.tracing.calls import FAILED, WEIGHT
from cormel_import.tracing.summaries import CALL_COUNT, KEY_HASH

# The failed traces may fill at least this share of a stratified sample.
_FAILED_SHARE = 0.25


def random_sample(
    summaries: pl.DataFrame, size: int, seed: int, order: str = KEY_HASH
) -> pl.DataFrame:
    """Return `size` traces, or all if there are no more. Each is as likely as any other.

    Traces are drawn by their rank in the column `order`, so the order of the rows does not matter.
    """
    if size >= len(summaries):
        return summaries
    ranks = np.random.default_rng(seed).choice(len(summaries), size, replace=False)
    drawn = pl.Series(np.sort(summaries[order].to_numpy())[ranks])
    return summaries.filter(pl.col(order).is_in(drawn.implode()))


def stratified_sample(
    labelled: pl.DataFrame, max_traces: int, max_calls: float, seed: int
) -> pl.DataFrame:
    """Return a sample within both limits, with the WEIGHT of each trace.

    Failed and healthy traces are drawn separately, so that rare failures are all in the sample.
    The failed ones get a quarter of the budget, and either side gets what the other does not need.
    """

    def budget_needed(traces: pl.DataFrame) -> float:
        calls = int(traces[CALL_COUNT].cast(pl.Int64).sum())
        return max(len(traces) / max_traces, calls / max_calls)

    def draw(traces: pl.DataFrame, budget: float) -> pl.DataFrame:
        share = budget / (budget_needed(traces) or 1)
        size = min(len(traces), max(1, round(share * len(traces))))
        weight = pl.lit(len(traces) / max(size, 1), pl.Float64)
        return random_sample(traces, size, seed).with_columns(weight.alias(WEIGHT))

    if budget_needed(labelled) <= 1:
        return labelled.with_columns(pl.lit(1.0).alias(WEIGHT))
    failed = labelled.filter(pl.col(FAILED))
    healthy = labelled.filter(~pl.col(FAILED))
    failed_budget = min(budget_needed(failed), max(_FAILED_SHARE, 1 - budget_needed(healthy)))
    return pl.concat([draw(failed, failed_budget), draw(healthy, 1 - failed_budget)])
