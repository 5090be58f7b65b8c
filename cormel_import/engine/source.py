"""What a destination needs of a source, and the source that any reader of keyed parts makes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from cormel_import.engine.keyed.pipeline import Read, Resolved, Review, resolve_keys
from cormel_import.engine.workers import Workers
from cormel_import.graph.schema import GraphSchema, GraphSize
from cormel_import.graph.tables import Write

R = TypeVar("R")


@dataclass(frozen=True)
class Built(Generic[R]):
    """`parts` has what the writer returned for each graph part. The rest is for the manifest.

    `files` has, for each list of files there, what is known of each. `details` are further fields.
    `is_whole` says that nothing was left out or set aside, which a later run would have to repeat.
    """

    parts: list[R]
    duplicates_merged: dict[str, int]
    files: dict[str, dict[Path, dict[str, int]]]
    damaged: list[dict[str, str]]
    details: dict[str, Any]
    is_whole: bool


class Source(Protocol):
    @property
    def schema(self) -> GraphSchema: ...

    @property
    def paths(self) -> list[Path]:
        """The files that it reads, in input order."""

    @property
    def options(self) -> dict[str, Any]:
        """All else that decides its graph."""

    @property
    def can_reuse(self) -> bool:
        """Whether earlier CSVs of the same graph would do, or the run has more to write."""

    def estimate(self) -> GraphSize | None:
        """As if nothing were repeated; None if the graph is small whatever the input."""

    def build(self, workers: Workers, scratch: Path, write: Write[R]) -> Built[R]:
        """Hand each graph part, with a name of its own, to `write`, which runs in the workers."""

    def keep(self, store: Path) -> None:
        """Leave in a new store whatever later commands need of this source."""


@dataclass(frozen=True)
class KeyedSource:
    """`plan` cuts the input into splits, and `read` makes keyed parts of one, in a worker.

    The counts of those parts go into the manifest; one named `rejected` means that lines were set
    aside. `finish` runs last: it may add to the counts, and returns more for the manifest.
    """

    schema: GraphSchema
    paths: list[Path]
    options: dict[str, Any]
    estimate: Callable[[], GraphSize | None]
    plan: Callable[[Workers, Path], Sequence[Any]]
    read: Read
    finish: Callable[[Workers, Resolved[Any]], dict[str, Any]] = lambda *_: {}
    # The files that `plan` found damaged and left out, each with its cause.
    damaged: dict[Path, str] = field(default_factory=dict)
    can_reuse: bool = True

    def build(
        self,
        workers: Workers,
        scratch: Path,
        write: Write[R],
        with_keys: bool = False,
        review: Review | None = None,
    ) -> Built[R]:
        splits = self.plan(workers, scratch)
        done = resolve_keys(
            self.schema, splits, self.read, workers, scratch, write, with_keys, review
        )
        details = self.finish(workers, done)
        return Built(
            done.parts,
            done.repeats,
            files={"inputs": {path: {} for path in self.paths if path not in self.damaged}},
            damaged=self.damage_report(),
            details={"counts": dict(sorted(done.counts.items())), **details},
            is_whole=not (self.damaged or done.counts["rejected"]),
        )

    def damage_report(self) -> list[dict[str, str]]:
        return [{"name": path.name, "cause": cause} for path, cause in self.damaged.items()]

    def keep(self, store: Path) -> None:
        """A keyed graph is all in its database."""
