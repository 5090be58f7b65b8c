"""Open and build a source on behalf of a destination."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from cormel_import.engine.source import BuildOutput, KeyedSource, Source, SourceOpener
from cormel_import.engine.spill import SpilledPart, spill_part
from cormel_import.engine.workers import Workers, start_workers
from cormel_import.engine.workspace import workspace
from cormel_import.options.groups import ClusterOptions
from cormel_import.results.feeds import WrittenGraph
from cormel_import.results.manifest import SourceDetails


class Delivery(NamedTuple):
    """Holds what a destination was given, and what the source reported about its input."""

    written: WrittenGraph
    details: SourceDetails


def workers_for(
    opener: SourceOpener[Source], options: ClusterOptions
) -> AbstractContextManager[Workers]:
    """Start the workers for a source whose destination has a scratch folder of its own."""
    return start_workers(
        options.workers,
        opener.input_bytes,
        options.progress,
        options.scheduler,
        opener.worker_module,
    )


@contextmanager
def open_source(
    opener: SourceOpener[KeyedSource], options: ClusterOptions
) -> Iterator[tuple[KeyedSource, Workers, Path]]:
    """Yield the open source, its workers and a temporary scratch folder."""
    with workspace(
        options.workers,
        opener.input_bytes,
        options.progress,
        opener.worker_module,
        options.scheduler,
    ) as (workers, scratch):
        yield opener.open(scratch, workers), workers, scratch


@contextmanager
def spilled_graph(
    source: KeyedSource, options: ClusterOptions
) -> Iterator[BuildOutput[SpilledPart]]:
    """Build a graph into spill files, for an export that reads it one part at a time.

    Its relationships keep the keys of their ends.
    """
    with open_source(SourceOpener.of(source), options) as (_, workers, scratch):
        yield source.build(workers, scratch, partial(spill_part, scratch), with_keys=True)
