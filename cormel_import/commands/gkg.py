"""The `gkg` commands: GDELT's Global Knowledge Graph into Neo4j, CSVs or RDF."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from cormel_import.commands.destinations import (
    Written,
    to_csv,
    to_new_database,
    to_running_database,
)
from cormel_import.errors import CormelError
from cormel_import.extras import require
from cormel_import.files.listing import PathLike, Paths, files_ending
from cormel_import.files.outputs import output_file
from cormel_import.files.rejects import Rejects, setting_aside
from cormel_import.graph.tables import GraphPart
from cormel_import.neo4j.server.folder import DEFAULT_DB
from cormel_import.neo4j.server.store import RuntimeChoice
from cormel_import.progress import Progress
from cormel_import.sources.gkg.reader import SCHEMA, GkgReader, check_files

BASE = "urn:gkg:"

R = TypeVar("R")


@dataclass(frozen=True)
class GkgRun(Generic[R]):
    """`repeats` counts rows whose record id had come before."""

    articles: int
    repeats: int
    rejected: Rejects
    written: R
    seconds: dict[str, float]


@dataclass(frozen=True)
class RdfWritten:
    statements: int
    to: str


def gkg_load(
    files: Paths,
    *,
    db: PathLike = DEFAULT_DB,
    replace: bool = False,
    append: bool = False,
    uri: str | None = None,
    database: str | None = None,
    neo4j_version: str | None = None,
    neo4j_home: PathLike | None = None,
    docker: bool = False,
    rejects: PathLike | None = None,
    progress: Progress | None = None,
) -> GkgRun[Written]:
    """Bulk-load a new database or, with `append` or `uri`, add to a running one."""
    shown, choice = progress or Progress(), RuntimeChoice.of(neo4j_version, neo4j_home, docker)
    if not (append or uri):
        if database:
            raise CormelError("--database goes with --append or --uri.")
        return _run(
            files, rejects, shown, lambda p: to_new_database(p, SCHEMA, db, replace, choice, shown)
        )
    if replace:
        raise CormelError("--replace makes a new database, so it cannot go with --append or --uri.")
    return _run(
        files,
        rejects,
        shown,
        lambda p: to_running_database(p, SCHEMA, db, uri, database, shown),
        check_first=True,
    )


def gkg_build_csv(
    files: Paths,
    *,
    out: PathLike = "import",
    gzip: bool = False,
    rejects: PathLike | None = None,
    progress: Progress | None = None,
) -> GkgRun[Written]:
    """Write the CSVs, `import.args` and `manifest.json`."""
    shown = progress or Progress()
    return _run(files, rejects, shown, lambda parts: to_csv(parts, SCHEMA, out, gzip, shown))


def gkg_rdf(
    files: Paths,
    *,
    out: PathLike | None = None,
    endpoint: str | None = None,
    graph: str = BASE + "graph",
    graph_store: bool = False,
    rejects: PathLike | None = None,
    progress: Progress | None = None,
) -> GkgRun[RdfWritten]:
    """Write N-Triples (.nt) or Turtle (.ttl) to `out`, or load `graph` at `endpoint`."""
    require("rdf", "gkg rdf", "pyoxigraph")
    from cormel_import.drawing.rdf import FORMATS, Statements, send_rdf, write_rdf

    shown = progress or Progress()
    if bool(out) == bool(endpoint):
        raise CormelError("Pass either --out or --endpoint.")
    if out and Path(out).suffix.lower() not in FORMATS:
        raise CormelError(f"{out} must end in {' or '.join(FORMATS)}.")

    def write(parts: Iterator[GraphPart]) -> RdfWritten:
        statements = Statements(parts, BASE)
        with shown.stage("write"):
            if out:
                with output_file(Path(out), "gkg rdf") as path:
                    write_rdf(statements, path)
            else:
                send_rdf(statements, str(endpoint), graph, graph_store)
        return RdfWritten(statements.count, str(out or endpoint))

    return _run(files, rejects, shown, write, check_first=bool(endpoint))


def _run(
    files: Paths,
    rejects: PathLike | None,
    progress: Progress,
    write: Callable[[Iterator[GraphPart]], R],
    check_first: bool = False,
) -> GkgRun[R]:
    """`check_first` is for a destination that would keep what it got before a file proved bad."""
    paths = files_ending(files, (".csv", ".zip"), progress)
    with setting_aside(rejects, ".gkg.csv", paths) as aside:
        if check_first:
            with progress.stage("check"):
                check_files(paths)
        reader = GkgReader(paths, aside)
        written = write(reader.parts())
    return GkgRun(reader.articles, reader.repeats, aside.summary, written, progress.seconds)
