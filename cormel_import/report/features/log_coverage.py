"""Tell a log line that was not written from one that was lost.

A process's logs may start late, end early or lack a part. A *silence* is the time between two
successive lines of one process. A call is *covered* by the logs if it wrote a line itself, or if it
lies in a silence that is too short to be such a loss.
"""

import polars as pl

from cormel_import.graph.tables import ID
from cormel_import.tracing.calls import RESOURCE, SERVICE, START_TIME

# A silence is short if it lasts no longer than this, or if it has no more calls than this.
MAX_SILENCE_SECONDS = 2
MAX_CALLS_IN_SILENCE = 10
_NANOSECONDS = 10**9


def covered_calls(
    calls: pl.DataFrame, lines: pl.DataFrame, untraced_logs: pl.DataFrame | None
) -> pl.DataFrame:
    """Return those of the calls that the logs of their process cover.

    `calls` are all those of the operations that ever write a line, and `lines` are their messages.
    """
    # A line's call stands for it, since the line itself may lack a time or a resource.
    with_lines = calls.filter(pl.col(ID).is_in(lines[ID].implode()))
    activity = with_lines.select(RESOURCE, START_TIME)
    if untraced_logs is not None and len(untraced_logs):
        activity = pl.concat([activity, _untraced_activity(calls, untraced_logs)])
    activity = activity.drop_nulls().sort(START_TIME)

    silent = calls.join(with_lines, on=ID, how="anti").drop_nulls([RESOURCE, START_TIME])
    silent = silent.sort(START_TIME)
    for bound, strategy in (("silence start", "backward"), ("silence end", "forward")):
        silent = silent.join_asof(
            activity.with_columns(pl.col(START_TIME).alias(bound)),
            on=START_TIME,
            by=RESOURCE,
            strategy=strategy,  # type: ignore[arg-type]
            check_sortedness=False,
        )
    silent = silent.drop_nulls(["silence start", "silence end"])
    length = pl.col("silence end") - pl.col("silence start")
    has_few_calls = pl.len().over(RESOURCE, "silence start") <= MAX_CALLS_IN_SILENCE
    in_short_silence = silent.filter((length <= MAX_SILENCE_SECONDS * _NANOSECONDS) | has_few_calls)
    return pl.concat([with_lines, in_short_silence.select(calls.columns)])


def _untraced_activity(calls: pl.DataFrame, untraced_logs: pl.DataFrame) -> pl.DataFrame:
    """Return the RESOURCE and START_TIME of the lines outside any trace.

    A line that names only its service counts if that service has a single process.
    """
    processes = calls.select(SERVICE, RESOURCE).drop_nulls().unique()
    only_processes = processes.filter(pl.col(SERVICE).is_unique())
    lines = untraced_logs.join(only_processes, left_on="service", right_on=SERVICE, how="left")
    resource = pl.col("resource").cast(pl.Binary)
    is_known = resource.is_in(processes[RESOURCE].implode())
    return lines.select(
        pl.when(is_known).then(resource).otherwise(RESOURCE).alias(RESOURCE),
        (pl.col("second").cast(pl.Int64) * _NANOSECONDS).alias(START_TIME),
    )
