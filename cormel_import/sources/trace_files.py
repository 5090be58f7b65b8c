"""Define what commands can do with files of traces, whether they hold CorMel trees or spans."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from cormel_import.engine.source import Source, SourceOpener
from cormel_import.files import PathLike, Paths
from cormel_import.progress import Progress
from cormel_import.results.traces import AppendResult, InspectResult
from cormel_import.tracing.store import FileStore, Terms

if TYPE_CHECKING:
    from neo4j import Session


@dataclass(frozen=True)
class InputSettings:
    """Says which files to read, and how. The fields are the command options of the same names."""

    inputs: Paths
    progress: Progress = field(default_factory=Progress)
    workers: int | None = None
    skip_damaged: bool = False
    # For span tables.
    columns: Sequence[str] = ()
    # For CorMel trees.
    events: Paths = ()
    schema: PathLike | None = None
    skip_ae: bool = False
    filter_first: bool = False
    unmatched: PathLike | None = None
    keys: PathLike | None = None
    # If true, event files that lie among the inputs are not used.
    ignore_events: bool = False


@dataclass(frozen=True)
class AppendTarget:
    """Describes the running database that an append writes to."""

    # It holds the database's write lock, as does each further session that is opened.
    session: "Session"
    new_session: Callable[[], "Session"]
    # The folder of the database's store, or None for a server at a URI.
    store_folder: Path | None
    batch_size: int
    # The file for traces that the database refuses, if the user has named one.
    rejects: PathLike | None


class TraceFiles(Protocol):
    """Stands for input files whose kind is known, and that have not been read yet."""

    @property
    def terms(self) -> Terms:
        """Return the words and limits of this kind of trace."""

    @property
    def copy_extensions(self) -> Sequence[str]:
        """Return the extensions of the files that `FileStore.copy_to_file` can write."""

    def open_store(self) -> AbstractContextManager[FileStore]:
        """Open the files for selection, pictures and reports."""

    def source_opener(self) -> SourceOpener[Source]:
        """Return the means of building the files' whole graph."""

    def append(self, target: AppendTarget) -> AppendResult:
        """Add the traces to a running database. All input is checked before the first write."""

    def statistics(self) -> InspectResult:
        """Count what each file holds, and what they hold together."""

    def schemas(self) -> list[Any]:
        """Return the distinct schemas of the files, as JSON values."""

    def records(self) -> Iterator[Any]:
        """Yield each record or trace as a JSON value."""
