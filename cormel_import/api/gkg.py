"""The `gkg` commands: GDELT's Global Knowledge Graph into Neo4j, CSVs or RDF."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from cormel_import.api import signatures
from cormel_import.api.options import GkgFiles, takes
from cormel_import.destinations.databases import to_database
from cormel_import.destinations.files import (
    Details,
    Opener,
    Written,
    spilled_graph,
    to_import_files,
)
from cormel_import.engine.source import KeyedSource
from cormel_import.errors import CormelError
from cormel_import.extras import require
from cormel_import.files.input_paths import files_ending
from cormel_import.files.outputs import output_file
from cormel_import.files.rejects import Rejects, setting_aside
from cormel_import.progress import Progress
from cormel_import.sources.feeds.gkg.reader import gkg_source

BASE = "urn:gkg:"

R = TypeVar("R")


@dataclass(frozen=True)
class GkgRun(Generic[R]):
    """`repeats` counts rows whose record id had come before."""

    articles: int
    repeats: int
    rejected: Rejects
    damaged: list[dict[str, str]]
    written: R
    seconds: dict[str, float]


@dataclass(frozen=True)
class RdfWritten:
    statements: int
    to: str


@takes(signatures.GkgLoad)
def gkg_load(options: signatures.GkgLoad) -> GkgRun[Written]:
    """Bulk-load a new database or, with `append` or `uri`, add to a running one."""
    return _run(options, options.progress, lambda source: to_database(Opener.of(source), options))


@takes(signatures.GkgBuildCsv)
def gkg_build_csv(options: signatures.GkgBuildCsv) -> GkgRun[Written]:
    """Write the CSVs, `import.args` and `manifest.json`."""
    return _run(
        options, options.progress, lambda source: to_import_files(Opener.of(source), options)
    )


@takes(signatures.GkgRdf)
def gkg_rdf(options: signatures.GkgRdf) -> GkgRun[RdfWritten]:
    """Write N-Triples (.nt) or Turtle (.ttl) to `out`, or load `graph` at `endpoint`."""
    require("rdf", "gkg rdf", "pyoxigraph")
    from cormel_import.drawing.export.rdf import FORMATS, Statements, send_rdf, write_rdf

    out, endpoint = options.out, options.endpoint
    if bool(out) == bool(endpoint):
        raise CormelError("Pass either --out or --endpoint.")
    if out and Path(out).suffix.lower() not in FORMATS:
        raise CormelError(f"{out} must end in {' or '.join(FORMATS)}.")

    def write(source: KeyedSource) -> tuple[RdfWritten, Details]:
        with spilled_graph(source, options) as built, options.progress.stage("export"):
            statements = Statements((part.read() for part in built.parts), BASE)
            if out:
                with output_file(Path(out), "gkg rdf") as path:
                    write_rdf(statements, path)
            else:
                send_rdf(statements, str(endpoint), options.graph, options.graph_store)
        return RdfWritten(statements.count, str(out or endpoint)), built.details

    return _run(options, options.progress, write)


def _run(
    options: GkgFiles, progress: Progress, write: Callable[[KeyedSource], tuple[R, Details]]
) -> GkgRun[R]:
    """`write` returns its result, and what the source has to say."""
    paths = files_ending(options.files, (".csv", ".zip"), progress)
    with setting_aside(options.rejects, ".gkg.csv", paths) as aside:
        source = gkg_source(paths, options.skip_damaged, aside)
        written, details = write(source)
    counts = details["counts"]
    articles, repeats = counts.get("articles", 0), counts.get("repeats", 0)
    return GkgRun(
        articles, repeats, aside.summary, source.damage_report(), written, progress.seconds
    )
