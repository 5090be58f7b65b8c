"""Measure how often the report's first finding is right, and how often it finds what is not there.

    python scripts/eval_report.py planted --seeds 40
    python scripts/eval_report.py shuffled --seeds 200
    python scripts/eval_report.py faults FOLDER...
    python scripts/eval_report.py pairs FOLDER...
    python scripts/eval_report.py nezha CLONE [--without-logs] [--margin 60]

A FOLDER has trees.avro, and a faults.csv that gives each `events` file its faulty `service`.
CLONE is one of github.com/IntelligentDDS/Nezha. Only its two development days are read.
"""

import argparse
import csv
import tempfile
from dataclasses import replace
from datetime import timedelta
from itertools import combinations
from pathlib import Path
from typing import get_args

import nezha_faults
import polars as pl

from cormel_import import generate
from cormel_import.choices import SyntheticCause
from cormel_import.report.features import extract_features
from cormel_import.report.statistics.search import search
from cormel_import.sources.detect import detect_files
from cormel_import.sources.trace_files import InputSettings
from cormel_import.tracing.calls import FAILED
from cormel_import.tracing.store import Detail


def find(traces, features):
    return search(traces, features, seed=0)


def judged(inputs, events=(), most_healthy=None):
    with detect_files(InputSettings(inputs, events=events, workers=1)).open_store() as store:
        traces = store.named_by_events().read(Detail()).call_table().labelled()
    if most_healthy:
        kept = pl.col(FAILED) | ((~pl.col(FAILED)).cum_sum() <= most_healthy)
        traces = traces.relabelled(pl.when(kept).then(FAILED))
    return traces, extract_features(traces)


def incident(cause, seed):
    with tempfile.TemporaryDirectory() as folder:
        causes = generate(folder, files=1, trees=4000, seed=seed, cause=cause).causes
        return causes, *judged(folder, most_healthy=730)


def names(finding, cause):
    return finding.service == cause["service"] and cause["subject"] in finding.feature.description


def planted(options):
    for kind in get_args(SyntheticCause):
        first = every = extra = 0
        for seed in range(options.seeds):
            causes, traces, features = incident(kind, seed)
            found = find(traces, features)
            first += any(names(finding, cause) for finding in found[:1] for cause in causes)
            every += all(any(names(finding, cause) for finding in found) for cause in causes)
            extra += len(found) > len(causes)
        print(
            f"{kind}, {options.seeds} seeds: {first=} right, {every=} cause found, {extra=} finding"
        )


def shuffled(options):
    false = 0
    for seed in range(options.seeds):
        if seed % 10 == 0:
            _, traces, features = incident(
                get_args(SyntheticCause)[seed // 10 % len(get_args(SyntheticCause))], seed
            )
        roots = traces.roots.with_columns(pl.col(FAILED).shuffle(seed))
        false += bool(find(replace(traces, roots=roots), features))
    print(f"shuffled labels: a finding in {false} of {options.seeds} runs")


def faults(options):
    for folder in options.folders:
        with (folder / "faults.csv").open(newline="") as stream:
            cases = list(csv.DictReader(stream))
        right = silent = 0
        for case in cases:
            found = find(*judged(folder / "trees.avro", folder / case["events"]))
            right += (is_right := bool(found) and found[0].service == case["service"])
            silent += not found
            if not is_right:
                print(
                    "  missed:",
                    *case.values(),
                    "|",
                    found[0].feature.description if found else "nothing",
                )
        print(f"{folder.name}: first finding names the service in {right} of {len(cases)}")
        print(f"  and there is no finding in {silent}")


def pairs(options):
    """Two faults in different services at once, of those that are each found alone."""
    for folder in options.folders:
        with (folder / "faults.csv").open(newline="") as stream:
            cases = {folder / c["events"]: c["service"] for c in csv.DictReader(stream)}

        def services(*events, trees=folder / "trees.avro"):
            return [finding.service for finding in find(*judged(trees, events))]

        alone = [events for events in cases if services(events)[:1] == [cases[events]]]
        both = [(a, b) for a, b in combinations(alone, 2) if cases[a] != cases[b]]
        right = 0
        for a, b in both:
            named = services(a, b)
            right += (is_right := {cases[a], cases[b]} <= set(named))
            if not is_right:
                print("  missed:", a.stem, cases[a], b.stem, cases[b], "|", *named)
        print(f"{folder.name}: both services are named for {right} of {len(both)} pairs")


def nezha(options):
    (clone,) = options.folders
    margin = timedelta(seconds=options.margin)
    for day, system in nezha_faults.DEVELOPMENT_DAYS.items():
        right = cases = silent = 0
        for fault, traces in nezha_faults.cases(clone, day, not options.without_logs, margin):
            found = find(traces, extract_features(traces))
            cases, silent = cases + 1, silent + (not found)
            right += (is_right := bool(found) and found[0].service == fault.service)
            if not is_right:
                print("  missed:", fault, "|", found[0].feature.description if found else "nothing")
        print(f"{system}, {day}: first finding names the service in {right} of {cases}")
        print(f"  and there is no finding in {silent}")


if __name__ == "__main__":
    measures = {own.__name__: own for own in (planted, shuffled, faults, pairs, nezha)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("measure", choices=measures)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--without-logs", action="store_true", help="for nezha")
    parser.add_argument(
        "--margin",
        type=int,
        default=0,
        help="for nezha: seconds before a fault that are not healthy",
    )
    arguments = parser.parse_args()
    measures[arguments.measure](arguments)
