"""Time `report` on synthetic traces, alone and with a log line for each span.

    python scripts/bench_report.py [--traces 200000] [--against CHECKOUT]

With `--against`, another checkout reports on the traces alone, in turn with this one.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl

from cormel_import import generate
from cormel_import.sources.detect import detect_files
from cormel_import.sources.trace_files import InputSettings
from cormel_import.tracing.store import Detail

FILES = 4
PROJECT = Path(__file__).resolve().parent.parent


def write_logs(traces, path):
    """Write JSON Lines in which each span logs its name and an id, and any failed one an error."""
    with detect_files(InputSettings(traces)).open_store() as store:
        spans = store.read(Detail()).frames.spans
    spans.select(
        timestamp="start",
        level=pl.when("failed").then(pl.lit("ERROR")).otherwise(pl.lit("INFO")),
        trace_id="traceId",
        span_id="spanId",
        message=pl.format(
            "{} {} for order {}",
            pl.when("failed").then(pl.lit("Gave up on")).otherwise(pl.lit("Handled")),
            "name",
            pl.int_range(pl.len()),
        ),
    ).write_ndjson(path)


def time_report(checkout, inputs, folder):
    command = [sys.executable, "-m", "cormel_import", "report", *inputs]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--traces", type=int, default=200_000)
    parser.add_argument("--against", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        generate(folder / "traces", format="otlp", files=FILES, trees=options.traces // FILES)
        write_logs(folder / "traces", folder / "logs.jsonl")
        cases = {"traces": (PROJECT, ["traces"]), "with logs": (PROJECT, ["traces", "logs.jsonl"])}
        if options.against:
            cases = {"other checkout": (options.against.resolve(), ["traces"]), **cases}
        # The first round compiles the kernels, and is not counted.
        _, *rounds = (
            [time_report(*case, folder) for case in cases.values()] for _ in range(options.runs + 1)
        )
    for position, title in enumerate(cases):
        seconds = statistics.median(times[position] for times in rounds)
        ratio = statistics.median(times[position] / times[0] for times in rounds)
        print(f"{title:<16}{seconds:6.1f} s {ratio:5.2f}")


if __name__ == "__main__":
    main()
