"""Implement the `gkg` commands, which turn GDELT's Global Knowledge Graph into Neo4j or RDF."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cormel_import.api.command import command
from cormel_import.destinations.building import spilled_graph
from cormel_import.destinations.protocol import open_destination
from cormel_import.engine.source import KeyedSource, SourceOpener
from cormel_import.errors import CormelError
from cormel_import.extras import require_extra
from cormel_import.files.input_paths import require_files
from cormel_import.files.outputs import output_file
from cormel_import.files.rejects import collect_rejects
from cormel_import.options.feeds import GkgBuildCsv, GkgFileOptions, GkgLoad, GkgRdf
from cormel_import.progress import Progress
from cormel_import.results.diagnostics import Rejects, diagnostics
from cormel_import.results.feeds import GkgResult, WrittenGraph, WrittenRdf, WrittenT
from cormel_import.results.manifest import SourceDetails
from cormel_import.sources.feeds.gkg.reader import gkg_source

# The prefix of every IRI in the RDF.
BASE_IRI = "urn:gkg:"


@command
def gkg_load(options: GkgLoad) -> GkgResult[WrittenGraph]:
    """Load GKG 2.1 files as a new database or, with `append` or `uri`, add them to one."""
    return _write_graph(options)


@command
def gkg_build_csv(options: GkgBuildCsv) -> GkgResult[WrittenGraph]:
    """Write GKG 2.1 files as CSVs, with `import.args` and `manifest.json`."""
    return _write_graph(options)


@command
def gkg_rdf(options: GkgRdf) -> GkgResult[WrittenRdf]:
    """Write GKG 2.1 files as N-Triples (.nt) or Turtle (.ttl), or load them at `endpoint`."""
    require_extra("rdf", "gkg rdf", "pyoxigraph")
    from cormel_import.drawing.export.rdf import RDF_FORMATS, TripleStream, send_rdf, write_rdf

    out = options.out
    if out and Path(out).suffix.lower() not in RDF_FORMATS:
        raise CormelError(f"{out} must end in {' or '.join(RDF_FORMATS)}.")
    with (
        _open_source(options) as (source, rejects),
        spilled_graph(source, options) as built,
        options.progress.stage("export"),
    ):
        triples = TripleStream((part.read() for part in built.parts), BASE_IRI)
        if out:
            with output_file(Path(out), "gkg rdf") as draft:
                write_rdf(triples, draft)
        else:
            send_rdf(triples, str(options.endpoint), options.graph, options.graph_store)
    written = WrittenRdf(triples.count, str(out or options.endpoint))
    return _result(source, built.details, written, rejects, options.progress)


def _write_graph(options: GkgFileOptions) -> GkgResult[WrittenGraph]:
    with _open_source(options) as (source, rejects), open_destination(options) as destination:
        written, details = destination.write(SourceOpener.of(source))
    return _result(source, details, written, rejects, options.progress)


@contextmanager
def _open_source(options: GkgFileOptions) -> Iterator[tuple[KeyedSource, Rejects]]:
    """Yield the source, and the summary of rejected lines, which is final after the block."""
    paths = require_files(options.files, (".csv", ".zip"), options.progress)
    with collect_rejects(options.rejects, ".gkg.csv", paths) as rejects:
        yield gkg_source(paths, options.skip_damaged, rejects), rejects.summary


def _result(
    source: KeyedSource,
    details: SourceDetails,
    written: WrittenT,
    rejects: Rejects,
    progress: Progress,
) -> GkgResult[WrittenT]:
    return GkgResult(
        articles=details["counts"].get("articles", 0),
        repeats=details["counts"].get("repeats", 0),
        written=written,
        rejected=rejects,
        **diagnostics(progress, source.damage_report()),
    )
