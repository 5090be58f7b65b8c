"""What every command for traces starts with: its options checked, and its input sorted."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from cormel_import.api import options as o
from cormel_import.api.criteria import criteria_of
from cormel_import.destinations.files import working
from cormel_import.engine.workers import Workers
from cormel_import.errors import CormelError
from cormel_import.sources.spans import source
from cormel_import.sources.spans.assembly.partitions import SpanPartitions, partition_spans
from cormel_import.sources.spans.choosing import Choice
from cormel_import.sources.spans.readers.detection import SpanInputs

_FOR_TREES = {
    "events": "--events",
    "dcx_ids": "--dcx-id",
    "filter_first": "--filter-first",
    "skip_ae": "--skip-ae",
    "with_ae": "--with-ae",
    "unmatched": "--unmatched",
    "keys": "--keys",
    "schema": "--schema",
    "rejects": "--rejects",
}


@dataclass(frozen=True)
class Tally:
    """`repeats` are spans that came again, and `id_clashes` those that got a suffix.

    `other_signals` counts the lines and messages of logs and metrics, which are passed over.
    """

    traces: int
    failed: int
    incomplete: int
    spans: int
    repeats: int
    id_clashes: int
    other_signals: int


def tallied(counts: Mapping[str, int]) -> dict[str, Any]:
    return {field.name: counts.get(field.name, 0) for field in fields(Tally)}


def check_options(options: o.Options) -> None:
    for name, flag in _FOR_TREES.items():
        if getattr(options, name, None):
            raise CormelError(f"{flag} is for CorMel's trees, and these are traces.")


def choice_of(options: o.Choosing) -> Choice:
    return Choice.of(options.trace_ids, options.sample, options.seed, criteria_of(options, "trace"))


@contextmanager
def captured(
    inputs: SpanInputs, options: o.Followed
) -> Iterator[tuple[SpanPartitions, Workers, Path]]:
    """With the workers, and a folder for working files."""
    check_options(options)
    building = o.Building(workers=getattr(options, "workers", None), progress=options.progress)
    with working(inputs.size, source.__name__, building) as (workers, folder):
        skip_damaged = getattr(options, "skip_damaged", False)
        yield partition_spans(inputs, skip_damaged, workers, folder), workers, folder
