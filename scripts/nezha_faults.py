"""The faults of the Nezha data set (IntelligentDDS, MIT), each with failed and healthy traces.

A fault's failed traces are a sample of those that began in the three minutes after it was injected.
The healthy ones are the nearest in time that began in no fault's three minutes. Its spans have no
status, so one counts as an error if it wrote a log line of the level ERROR.
"""

import json
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import polars as pl

from cormel_import.engine.keyed.digests import digest_keys
from cormel_import.sources.detect import detect_files
from cormel_import.sources.spans.assembly.span_frames import SPAN_ROW
from cormel_import.sources.spans.calls.table import call_table
from cormel_import.sources.trace_files import InputSettings
from cormel_import.tracing.calls import START_TIME, TRACE_NAME
from cormel_import.tracing.store import Detail
from cormel_import.tracing.summaries import SummaryRequest

# The other two days are the test set.
DEVELOPMENT_DAYS = {"2022-08-22": "OnlineBoutique", "2023-01-29": "TrainTicket"}
MOST_FAILED, MOST_HEALTHY = 150, 300
LASTS = timedelta(minutes=3)


@dataclass(frozen=True)
class Fault:
    time: datetime
    service: str
    kind: str

    def __str__(self):
        return f"{self.time:%T} {self.service} {self.kind}"


def faults_of(clone, day):
    hours = json.loads((clone / "rca_data" / day / f"{day}-fault_list.json").read_text())
    for own in (own for faults in hours.values() for own in faults):
        time = datetime.fromisoformat(own["inject_time"]).replace(tzinfo=UTC)
        yield Fault(time, own["inject_pod"].rsplit("-", 2)[0], own["inject_type"])


def cases(clone, day, with_logs=True, margin=timedelta()):
    """Yield each fault that has traces, with their table of calls.

    No trace that began within `margin` before a fault counts as healthy.
    """
    paths = sorted(
        path for kind in ("trace", "log") for path in clone.glob(f"*_data/{day}/{kind}/*")
    )
    faults = list(faults_of(clone, day))
    with detect_files(InputSettings(paths, workers=1)).open_store() as store:
        summaries = store.summaries(SummaryRequest()).with_columns(
            start=pl.from_epoch(START_TIME, "us").dt.replace_time_zone("UTC"), traceId=TRACE_NAME
        )
        start = pl.col("start")
        near = (start.is_between(f.time - margin, f.time + LASTS, "left") for f in faults)
        quiet = summaries.filter(~pl.any_horizontal(near))
        for fault in faults:
            failed = sample(
                summaries.filter(start.is_between(fault.time, fault.time + LASTS, "left"))
            )
            if failed.is_empty():
                print("  no traces:", fault)
                continue
            healthy = quiet.sort((start - fault.time).abs(), "traceId")["traceId"][:MOST_HEALTHY]
            chosen = summaries.filter(
                pl.col("traceId").is_in(pl.concat([failed, healthy]).implode())
            )
            frames = store.subset(chosen).read(Detail(attributes=True, logs=True)).frames
            table = call_table(with_logged_errors(frames, with_logs))
            yield fault, table.relabelled(pl.col("traceId").is_in(failed.implode()))


def with_logged_errors(frames, with_logs):
    """Mark the spans that wrote an ERROR line as failed, and drop the logs if asked to."""
    erring_rows = frames.logs.filter(pl.col("severity") == "ERROR")[SPAN_ROW].cast(pl.Int64)
    spans = frames.spans.with_columns(failed=pl.int_range(pl.len()).is_in(erring_rows.implode()))
    return replace(frames, spans=spans, logs=frames.logs if with_logs else frames.logs.clear())


def sample(traces):
    """Return the ids of at most MOST_FAILED traces: those with the smallest hashes."""
    hashes = digest_keys(traces.select("traceId", seed=pl.lit("0")))[:, 0]
    return traces["traceId"][pl.Series(hashes).arg_sort()[:MOST_FAILED].sort()]
