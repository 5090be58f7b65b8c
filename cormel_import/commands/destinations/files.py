"""A source's graph as files: a CSV folder, or parts for an export. Needs no database driver."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Generic, TypeVar

from cormel_import.commands import options as o
from cormel_import.engine.source import Built, KeyedSource, Source
from cormel_import.engine.spill import SpilledPart, spill_part
from cormel_import.engine.workers import Workers, start_workers
from cormel_import.files.outputs import output_folder
from cormel_import.neo4j.bulk.capacity import check_build
from cormel_import.neo4j.bulk.manifest import Manifest, recipe_of, write_csv

S = TypeVar("S", bound=Source, covariant=True)


@dataclass(frozen=True)
class Opener(Generic[S]):
    """`open` finds a source's input, and is given the workers and a folder for working files.

    Meanwhile the workers start, if `input_bytes` are worth it, and import `module`.
    """

    open: Callable[[Path, Workers], S]
    input_bytes: int
    module: str

    @staticmethod
    def of(source: KeyedSource) -> "Opener[KeyedSource]":
        size = sum(path.stat().st_size for path in source.paths)
        return Opener(lambda *_: source, size, KeyedSource.__module__)

    def workers(self, options: o.Building) -> AbstractContextManager[Workers]:
        count, progress = options.workers, options.progress
        return start_workers(count, self.input_bytes, progress, options.scheduler, self.module)


def to_csv(opener: Opener[Source], options: o.ToCsv) -> Manifest:
    out = Path(options.out)
    with output_folder(out, "csv") as output, opener.workers(options) as workers:
        source = opener.open(output.scratch, workers)
        if not options.skip_estimate and (size := source.estimate()):
            check_build(size, out, options.gzip, workers.local)
        return write_csv(source, recipe_of(source, workers), options.gzip, workers, output)


@contextmanager
def opened(
    opener: Opener[KeyedSource], options: o.Building
) -> Iterator[tuple[KeyedSource, Workers, Path]]:
    """The source, its workers, and a folder for working files that is deleted afterwards."""
    # A cluster's workers see the working folder, if anything, and not this machine's /tmp.
    place = Path.cwd() if options.scheduler else None
    with (
        TemporaryDirectory(prefix=".cormel-import-", dir=place) as folder,
        opener.workers(options) as workers,
    ):
        yield opener.open(Path(folder), workers), workers, Path(folder)


@contextmanager
def spilled_graph(source: KeyedSource, options: o.Building) -> Iterator[Built[SpilledPart]]:
    """For an export that takes one part at a time, and knows nodes by their keys."""
    with opened(Opener.of(source), options) as (_, workers, folder):
        yield source.build(workers, folder, partial(spill_part, folder), with_keys=True)
