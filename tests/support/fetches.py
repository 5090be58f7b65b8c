"""Events and traces to fetch, and what a fetch's folder holds."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

from spans import MS, T0, span

import cormel_import

T0_MS = T0 // MS


def at(seconds):
    """The time that many seconds after `T0`."""
    return datetime.fromtimestamp(T0 // 10**9, UTC) + timedelta(seconds=seconds)


def window(start=0, end=600):
    return {"since": at(start), "until": at(end)}


def window_flags(start=0, end=600):
    return ["--since", at(start).isoformat(), "--until", at(end).isoformat()]


def events(count, distinct_times=7):
    """Documents whose times are scattered over a few whole seconds."""
    return [
        {
            "@timestamp": T0_MS + n * 11 % distinct_times * 1000,
            "Prefix": f"A1:session{n}:1",
            "TransactionStatus": "OK" if n % 10 else "KO",
        }
        for n in range(count)
    ]


def traces(count, first_ms=0, step_ms=1, first_id=1):
    """The spans of traces in which `web` calls `db`. Every 50th fails."""
    spans = []
    for number in range(first_id, first_id + count):
        start = first_ms + (number - first_id) * step_ms
        failure = "no connection" if number % 50 == 0 else None
        spans += [
            span(1, None, "web", (start, start + 9), number, kind="server"),
            span(2, 1, "db", (start + 2, start + 7), number, kind="server", error=failure),
        ]
    return spans


def event_ids(folder):
    """The numeric id of each event in the folder's files, sorted, with any repeats."""
    files = Path(folder).glob("events.*.jsonl")
    lines = (line for file in files for line in file.read_text().splitlines())
    return sorted(int(json.loads(line)["_id"]) for line in lines)


def span_ids(folder):
    """The trace's number and the span's number, for each span that the readers find."""
    return sorted(
        (int(span["traceId"], 16), int(span["spanId"], 16))
        for trace in cormel_import.inspect_records(folder)
        for resource in trace["resourceSpans"]
        for scope in resource["scopeSpans"]
        for span in scope["spans"]
    )


def ids_of(spans):
    return sorted((int(span.trace, 16), int(span.id, 16)) for span in spans)
