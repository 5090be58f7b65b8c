"""Define what a destination needs of a source, and the source that the keyed engine provides.

A source turns input files into graph parts. A destination passes it a `write` function, which
stores each part as CSV or as a spill file, so neither side knows the other.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from cormel_import.engine.keyed.ownership import Ownership
from cormel_import.engine.keyed.pipeline import (
    PartReviewer,
    ResolvedGraph,
    SplitReader,
    resolve_keys,
)
from cormel_import.engine.workers import Workers
from cormel_import.graph.schema import GraphSchema, GraphSize
from cormel_import.graph.tables import PartWriter
from cormel_import.results.diagnostics import DamagedFile
from cormel_import.results.manifest import FileCounts, SourceDetails, SourceOptions

PartT = TypeVar("PartT")


@dataclass(frozen=True)
class BuildOutput(Generic[PartT]):
    """Holds what a source reports once it has built its graph. Most of it goes to the manifest."""

    # What the `write` function returned for each graph part.
    parts: list[PartT]
    duplicates_merged: dict[str, int]
    inputs: dict[Path, FileCounts]
    damaged: list[DamagedFile]
    details: SourceDetails
    # False if any input was skipped or rejected. A later run must then report that again, so it
    # cannot reuse this run's CSVs.
    is_whole: bool
    # None for a source that takes no events.
    event_files: dict[Path, FileCounts] | None = None


class Source(Protocol):
    """Builds a graph from input files."""

    @property
    def schema(self) -> GraphSchema:
        """Return the labels, relationship types and indexes of the graph."""

    @property
    def paths(self) -> list[Path]:
        """Return the files that the source reads, in input order."""

    @property
    def options(self) -> SourceOptions:
        """Return everything besides the files that decides the graph."""

    @property
    def can_reuse(self) -> bool:
        """Return True if earlier CSVs of the same graph would do, in place of a new build."""

    def estimate(self) -> GraphSize | None:
        """Return the graph's size if nothing were repeated, or None if it is always small."""

    def build(
        self, workers: Workers, scratch: Path, write: PartWriter[PartT]
    ) -> BuildOutput[PartT]:
        """Pass each graph part, under a name of its own, to `write`, which runs in the workers."""

    def save_in_store(self, store: Path) -> None:
        """Write into a new store's folder whatever later commands need of this source."""


@dataclass(frozen=True)
class KeyedSource:
    """Represents a source whose nodes have keys, which the keyed engine turns into ids.

    The counts of the parts that `read` yields go into the manifest. A count named `rejected` says
    that some input was rejected.
    """

    schema: GraphSchema
    paths: list[Path]
    options: SourceOptions
    estimate: Callable[[], GraphSize | None]
    # Cuts the input into splits, given the workers and a scratch folder.
    plan: Callable[[Workers, Path], Sequence[Any]]
    # Yields the keyed parts of one split. It runs in a worker.
    read: SplitReader
    # Runs last. It may add to the counts, and returns further fields for the manifest.
    finish: Callable[[Workers, ResolvedGraph[Any]], SourceDetails] = lambda *_: SourceDetails()
    # The files that `plan` found damaged and skipped, each with its cause.
    damaged: dict[Path, str] = field(default_factory=dict)
    can_reuse: bool = True
    # Whether `finish` needs, in an append, the keys of the relationships' ends.
    finish_needs_keys: bool = False
    # Surrounds the writing of the graph to a running database, with any writes of the source's own.
    writing: Callable[[], AbstractContextManager[None]] = nullcontext
    # What a sync may update and delete. Only a source that is opened for a sync has it.
    ownership: Ownership | None = None

    def build(
        self,
        workers: Workers,
        scratch: Path,
        write: PartWriter[PartT],
        with_keys: bool = False,
        review: PartReviewer | None = None,
    ) -> BuildOutput[PartT]:
        """Build the graph. With `with_keys`, relationships keep the keys of their ends.

        An append passes `review`, which tells the engine what the database already has.
        """
        splits = self.plan(workers, scratch)
        resolved = resolve_keys(
            self.schema, splits, self.read, workers, scratch, write, with_keys, review
        )
        further_details = self.finish(workers, resolved)
        return BuildOutput(
            resolved.parts,
            duplicates_merged=resolved.duplicates,
            inputs={path: {} for path in self.paths if path not in self.damaged},
            damaged=self.damage_report(),
            details={"counts": dict(sorted(resolved.counts.items())), **further_details},
            is_whole=not (self.damaged or resolved.counts["rejected"]),
        )

    def damage_report(self) -> list[DamagedFile]:
        """Return the name and the cause of each damaged file."""
        return [{"name": path.name, "cause": cause} for path, cause in self.damaged.items()]

    def save_in_store(self, store: Path) -> None:
        """Do nothing, since a keyed graph is all in its database."""


SourceT = TypeVar("SourceT", bound=Source, covariant=True)


@dataclass(frozen=True)
class SourceOpener(Generic[SourceT]):
    """Opens a source once a destination has a scratch folder and workers for it.

    Opening can take a pass over the input, so the destination checks its own arguments first.
    """

    open: Callable[[Path, Workers], SourceT]
    # The size of the input, which decides whether worker processes are worth starting.
    input_bytes: int
    # The module that workers should import while the source opens.
    worker_module: str

    @staticmethod
    def of(source: KeyedSource) -> "SourceOpener[KeyedSource]":
        """Return the opener of a source that needs no opening."""
        input_bytes = sum(path.stat().st_size for path in source.paths)
        return SourceOpener(lambda *_: source, input_bytes, KeyedSource.__module__)
