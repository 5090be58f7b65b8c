"""The faults of the Nezha data set (IntelligentDDS, MIT), each with failed and healthy traces.

A fault's failed traces are a sample of those that began in the three minutes after it was injected.
The healthy ones are the nearest in time that began in no fault's three minutes. Its spans have no
status, so one counts as an error if it wrote a log line of the level ERROR.
"""

import json
import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import polars as pl

from cormel_import.engine.keyed.digests import digest_keys
from cormel_import.sources.detect import detect_files
from cormel_import.sources.spans.assembly.structure import SPAN_HEADER
from cormel_import.sources.spans.calls import call_table
from cormel_import.sources.spans.trace_frames import TraceFrames
from cormel_import.sources.trace_files import InputSettings
from cormel_import.tracing.calls import FAILED
from cormel_import.tracing.store import Detail

# The other two days are the test set.
DEVELOPMENT_DAYS = {"2022-08-22": "OnlineBoutique", "2023-01-29": "TrainTicket"}
MOST_FAILED, MOST_HEALTHY = 150, 300
LASTS = timedelta(minutes=3)
ERROR_LINE = re.compile(r"^(?:[^,\n]*,){5}(\w+,\w+),.* ERROR ", re.MULTILINE)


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


def erring_spans(clone, day):
    """As `traceId,spanId`. The logs' last column is not always valid CSV."""
    logs = (path.read_text(errors="replace") for path in clone.glob(f"*_data/{day}/log/*.csv"))
    return [ids for text in logs for ids in ERROR_LINE.findall(text)]


def cases(clone, day):
    """Each fault that has traces, with their table of calls."""
    held = read(sorted(clone.glob(f"*_data/{day}/trace/*.csv")))
    start = pl.col("start")
    erred = pl.concat_str("traceId", "spanId", separator=",").is_in(erring_spans(clone, day))
    during = {f: start.is_between(f.time, f.time + LASTS, "left") for f in faults_of(clone, day)}
    quiet = held.traces.filter(~pl.any_horizontal(*during.values()))
    for fault, is_during in during.items():
        failed = sample(held.traces.filter(is_during))
        if failed.is_empty():
            print("  no traces:", fault)
            continue
        healthy = quiet.sort((start - fault.time).abs(), "traceId")["traceId"][:MOST_HEALTHY]
        spans = held.spans.filter(pl.col("traceId").is_in(pl.concat([failed, healthy]).implode()))
        spans = spans.select(*SPAN_HEADER).with_columns(failed=erred)
        traces = call_table(replace(TraceFrames.from_spans(spans), resources=held.resources))
        is_failed = pl.col("traceId").is_in(failed.implode())
        yield fault, replace(traces, roots=traces.roots.with_columns(is_failed.alias(FAILED)))


def sample(traces):
    """Return the ids of at most MOST_FAILED traces: those with the smallest hashes."""
    hashes = digest_keys(traces.select("traceId", seed=pl.lit("0")))[:, 0]
    return traces["traceId"][pl.Series(hashes).arg_sort()[:MOST_FAILED].sort()]


def read(paths):
    with detect_files(InputSettings(paths, workers=1)).open_store() as store:
        return store.read(Detail(attributes=True)).frames
