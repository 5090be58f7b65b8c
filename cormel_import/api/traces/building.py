"""`build-csv` and `load`, for traces."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cormel_import.api import options as o
from cormel_import.api import signatures
from cormel_import.api.traces.opening import Tally, check_options, tallied
from cormel_import.destinations.files import Details, Opener, to_import_files
from cormel_import.engine.source import KeyedSource
from cormel_import.engine.workers import Workers
from cormel_import.sources.spans import source
from cormel_import.sources.spans.assembly.partitions import partition_spans
from cormel_import.sources.spans.readers.detection import SpanInputs

if TYPE_CHECKING:
    from cormel_import.api.db import ServerStatus


@dataclass(frozen=True)
class TraceGraph(Tally):
    """`loose_links` lead to spans that are not loaded, and so are no relationships."""

    loose_links: int
    inputs: list[dict[str, Any]]
    damaged: list[dict[str, str]]
    nodes: dict[str, int]
    relationships: dict[str, int]
    notices: list[str]
    seconds: dict[str, float]


@dataclass(frozen=True)
class BuiltTraces(TraceGraph):
    """`mending` is the file of Cypher to run after the import, if there is one."""

    out: str
    mending: str | None


@dataclass(frozen=True)
class LoadedTraces(TraceGraph):
    server: "ServerStatus"
    reused_csv: bool


def build_csv(inputs: SpanInputs, options: signatures.BuildCsv) -> BuiltTraces:
    notices: list[str] = []
    written, manifest = to_import_files(_opener(inputs, options, notices), options)
    said = _said(manifest, notices, options)
    return BuiltTraces(**said, out=str(options.out), mending=written.mending)


def load(inputs: SpanInputs, options: signatures.Load) -> LoadedTraces:
    from cormel_import.destinations.databases import to_new_database

    notices: list[str] = []
    made = to_new_database(_opener(inputs, options, notices), options)
    said = _said(made.manifest, notices, options)
    return LoadedTraces(**said, server=made.server, reused_csv=made.reused_csv)


def _opener(inputs: SpanInputs, options: o.BulkTrees, notices: list[str]) -> Opener[KeyedSource]:
    check_options(options)

    def open_source(scratch: Path, workers: Workers) -> KeyedSource:
        found = partition_spans(inputs, options.skip_damaged, workers, scratch)
        notices.extend(found.notices)
        return source.trace_source(found, inputs.naming)

    return Opener(open_source, inputs.size, source.__name__)


def _said(manifest: Details, notices: list[str], options: o.Followed) -> dict[str, Any]:
    return {
        **tallied(manifest["counts"]),
        **{name: manifest[name] for name in ("inputs", "damaged", "nodes", "relationships")},
        "loose_links": manifest["counts"].get("loose_links", 0),
        "notices": notices,
        "seconds": options.progress.seconds,
    }
