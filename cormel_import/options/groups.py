"""Declare the groups of options that say how a command runs, and where its graph goes."""

from collections.abc import Collection
from dataclasses import field
from typing import Annotated

from cormel_import.choices import ExportTool
from cormel_import.errors import CormelError
from cormel_import.files import PathLike
from cormel_import.neo4j.runtime import DEFAULT_DB
from cormel_import.options.base import Option, Options
from cormel_import.progress import Progress

DatabaseFolderOption = Annotated[PathLike, Option("--db DIR", "The database folder.")]

_ONLY_FOR_A_NEW_DATABASE = (
    "replace",
    "conf",
    "csv",
    "plot",
    "neo4j_version",
    "neo4j_home",
    "docker",
    "skip_estimate",
)


class ProgressOptions(Options):
    """Lets a Python caller follow the run."""

    progress: Annotated[Progress, Option(None, "Receives the run's stages and notices.")] = field(
        default_factory=Progress
    )


class WorkerOptions(ProgressOptions):
    """Sets the number of worker processes."""

    workers: Annotated[
        int | None, Option("--workers N", "Worker processes.  [default: one per core]", minimum=1)
    ] = None


class ClusterOptions(WorkerOptions):
    """Lets a graph be built on a Dask cluster, in place of local workers."""

    scheduler: Annotated[
        str | None, Option("--scheduler ADDRESS", "Build the graph on this Dask cluster.")
    ] = None

    def check_combination(self, used: Collection[str]) -> None:
        """Refuse a number of workers for a cluster."""
        super().check_combination(used)
        if "workers" in used and "scheduler" in used:
            raise CormelError(
                "--workers cannot go with --scheduler: the cluster has its own workers."
            )


class BulkOptions(ClusterOptions):
    """Applies to every command that writes import CSVs."""

    skip_estimate: Annotated[
        bool, Option("--skip-estimate", "Start even if disk or memory seem too small.")
    ] = False


class CsvFolderOptions(BulkOptions):
    """Sends a graph to a folder of CSVs for neo4j-admin."""

    out: Annotated[PathLike, Option("--out DIR", "The folder to write.")] = "import"
    gzip: Annotated[bool, Option("--gzip", "Compress the CSVs.")] = False


class ServerOptions(ProgressOptions):
    """Chooses the Neo4j that serves a database folder, and its settings."""

    conf: Annotated[
        PathLike | None, Option("--conf FILE", "Neo4j settings that override the defaults.")
    ] = None
    neo4j_version: Annotated[
        str | None, Option("--neo4j-version VERSION", "current, lts, or a version such as 5.26.")
    ] = None
    neo4j_home: Annotated[
        PathLike | None, Option("--neo4j-home DIR", "Run your own installation of Neo4j.")
    ] = None
    docker: Annotated[bool, Option("--docker", "Run Neo4j in its official Docker image.")] = False


class NewDatabaseOptions(BulkOptions, ServerOptions):
    """Sends a graph to a new database, by a bulk import."""

    db: DatabaseFolderOption = DEFAULT_DB
    replace: Annotated[
        bool, Option("--replace", "Replace the folder's database, once the new one is checked.")
    ] = False
    csv: Annotated[PathLike | None, Option("--csv DIR", "Write the CSVs here, and keep them.")] = (
        None
    )
    plot: Annotated[
        PathLike | None, Option("--plot FILE", "Draw the run's timings, as PNG, SVG or PDF.")
    ] = None


class RemoteOptions(ProgressOptions):
    """Names a running Neo4j that no database folder manages."""

    uri: Annotated[
        str | None,
        Option("--uri URI", "Use this running Neo4j, with NEO4J_USERNAME and NEO4J_PASSWORD."),
    ] = None
    database: Annotated[
        str | None,
        Option(
            "--database NAME",
            "One of the server's databases.  [default: with --uri, NEO4J_DATABASE]",
            needs=("append", "uri"),
        ),
    ] = None

    def check_combination(self, used: Collection[str]) -> None:
        """Refuse two ways of naming the database."""
        super().check_combination(used)
        if "db" in used and "uri" in used:
            raise CormelError("Name the database with --db or with --uri, not both.")


class ConnectionOptions(RemoteOptions):
    """Names a running database: a folder's, or the one at a URI."""

    db: DatabaseFolderOption = DEFAULT_DB


class DatabaseOptions(NewDatabaseOptions, ConnectionOptions):
    """Sends a graph to a new database, or adds it to a running one."""

    append: Annotated[bool, Option("--append", "Add to the running database.")] = False

    @property
    def appends(self) -> bool:
        """Return True if the graph goes to a running database."""
        return bool(self.append or self.uri)

    def check_combination(self, used: Collection[str]) -> None:
        """Refuse the options of a bulk import in an append."""
        super().check_combination(used)
        for name in _ONLY_FOR_A_NEW_DATABASE:
            if self.appends and name in used:
                raise CormelError(
                    f"{self.flag(name)} is for a new database, so it cannot go with --append or "
                    "--uri."
                )


class FolderOptions(ProgressOptions):
    """Names the database folder of a `db` command."""

    db: DatabaseFolderOption = field(default=DEFAULT_DB, kw_only=False)


class GraphFileOptions(ProgressOptions):
    """Sends a graph to a file for yEd, Gephi or NodeXL."""

    out: Annotated[PathLike, Option("--out FILE", "A .graphml or .gexf file.")]
    tool: Annotated[
        ExportTool, Option("--for TOOL", "The program that will open it: yed, gephi or nodexl.")
    ] = "gephi"


class RejectOptions(Options):
    """Names the file for records that cannot be used."""

    rejects: Annotated[
        PathLike | None,
        Option("--rejects FILE", "Write rejected records here.  [default: rejected-N.*]"),
    ] = None


class DamageOptions(Options):
    """Lets a run go on without its damaged files."""

    skip_damaged: Annotated[
        bool, Option("--skip-damaged", "Skip damaged files, and exit with status 3 if any.")
    ] = False


class SeedOptions(Options):
    """Makes a random choice repeatable."""

    seed: Annotated[
        int,
        Option("--seed S", "The same seed gives the same result.", minimum=0, needs=("sample",)),
    ] = 0
