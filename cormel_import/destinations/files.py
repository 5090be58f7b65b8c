"""A source's graph as files: a CSV folder, or parts for an export. Needs no database driver."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from cormel_import.api import options as o
from cormel_import.engine.source import Built, KeyedSource, Source
from cormel_import.engine.spill import SpilledPart, spill_part
from cormel_import.engine.workers import Workers, start_workers
from cormel_import.files.outputs import output_folder
from cormel_import.files.working_folders import working_folder
from cormel_import.graph.tables import GraphPart, count_rows
from cormel_import.neo4j.bulk.capacity import check_build
from cormel_import.neo4j.bulk.manifest import Manifest, recipe_of, write_csv
from cormel_import.neo4j.bulk.post_import import MENDING_FILE

if TYPE_CHECKING:
    from cormel_import.api.db import ServerStatus

# What a keyed source has to say of a run, by its names in the manifest.
Details = dict[str, Any]


@dataclass(frozen=True)
class Written:
    """What a destination was given; for a running database, what was new to it."""

    nodes: dict[str, int]
    relationships: dict[str, int]
    server: "ServerStatus | None" = None
    # The relationships that a running database had.
    already_there: int = 0
    # For CSVs that the user is to import; and their file of Cypher to run afterwards, if any.
    csv_folder: str | None = None
    mending: str | None = None
    # By label, the stored nodes that an append gave another value or label.
    changed_nodes: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, manifest: Manifest, server: "ServerStatus | None" = None) -> "Written":
        return cls(manifest["nodes"], manifest["relationships"], server)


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


def to_import_files(opener: Opener[KeyedSource], options: o.ToCsv) -> tuple[Written, Details]:
    manifest = to_csv(opener, options)
    mending = MENDING_FILE if "after_import" in manifest else None
    return replace(Written.of(manifest), csv_folder=str(options.out), mending=mending), manifest


def counted(opener: Opener[KeyedSource], options: o.Building) -> tuple[Written, Details]:
    """What the graph would have."""
    with opened(opener, options) as (source, workers, folder):
        built = source.build(workers, folder, _sizes)
    nodes = count_rows((size for part, _ in built.parts for size in part), source.schema.labels)
    links = count_rows((size for _, part in built.parts for size in part), source.schema.types)
    return Written(nodes, links), built.details


def _sizes(_: str, part: GraphPart) -> list[list[tuple[str, int]]]:
    return [[(n, len(rows)) for n, rows in own.items()] for own in (part.nodes, part.relationships)]


@contextmanager
def working(input_bytes: int, module: str, options: o.Building) -> Iterator[tuple[Workers, Path]]:
    """Workers as for an `Opener`, and a folder for working files that is deleted afterwards."""
    count, progress, scheduler = options.workers, options.progress, options.scheduler
    # A cluster's workers see the working folder, if anything, and not this machine's /tmp.
    with (
        working_folder(Path.cwd() if scheduler else None) as folder,
        start_workers(count, input_bytes, progress, scheduler, module) as workers,
    ):
        yield workers, folder


@contextmanager
def opened(
    opener: Opener[KeyedSource], options: o.Building
) -> Iterator[tuple[KeyedSource, Workers, Path]]:
    with working(opener.input_bytes, opener.module, options) as (workers, folder):
        yield opener.open(folder, workers), workers, folder


@contextmanager
def spilled_graph(source: KeyedSource, options: o.Building) -> Iterator[Built[SpilledPart]]:
    """For an export that takes one part at a time, and knows nodes by their keys."""
    with opened(Opener.of(source), options) as (_, workers, folder):
        yield source.build(workers, folder, partial(spill_part, folder), with_keys=True)
