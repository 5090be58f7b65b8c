"""Define what every destination of a keyed source offers, and choose one by a command's options."""

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Protocol

from cormel_import.destinations.building import Delivery
from cormel_import.destinations.csv_folder import CsvFolder
from cormel_import.destinations.dry_run import DryRun
from cormel_import.engine.source import KeyedSource, SourceOpener
from cormel_import.options.groups import ClusterOptions, CsvFolderOptions, DatabaseOptions

if TYPE_CHECKING:
    from neo4j import Session


class Destination(Protocol):
    """Takes the graph of a keyed source."""

    @property
    def session(self) -> "Session | None":
        """Return the locked session of a running database, in which to read what it has."""

    def write(self, opener: SourceOpener[KeyedSource]) -> Delivery:
        """Open the source, build its graph and store it."""


def open_destination(
    options: ClusterOptions, all_new: bool = False
) -> AbstractContextManager[Destination]:
    """Open the destination that the options name. If they name none, the graph is only counted.

    With `all_new`, an append adds a relationship even if the database has an identical one.
    """
    if isinstance(options, CsvFolderOptions):
        return nullcontext(CsvFolder(options))
    if not isinstance(options, DatabaseOptions):
        return nullcontext(DryRun(options))
    # The database driver takes a while to import, so the other destinations do without it.
    from cormel_import.destinations.new_database import NewDatabase
    from cormel_import.destinations.running_database import open_running_database

    if options.appends:
        return open_running_database(options, all_new)
    return nullcontext(NewDatabase(options))
