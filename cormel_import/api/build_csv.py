"""`build-csv`: the import files of trees or traces, with a manifest of what they hold."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cormel_import.api import signatures
from cormel_import.api.options import BulkTrees, takes
from cormel_import.destinations.files import Opener, to_csv
from cormel_import.engine.workers import Workers
from cormel_import.files.input_paths import as_paths
from cormel_import.progress import Progress
from cormel_import.sources.cormel.inputs import input_bytes, read_tree_inputs
from cormel_import.sources.cormel.resolver import pipeline as build
from cormel_import.sources.cormel.source import TreeSource
from cormel_import.sources.events.accounting import EventReports
from cormel_import.sources.spans.readers.detection import find_traces

if TYPE_CHECKING:
    from cormel_import.api.traces.building import BuiltTraces


@dataclass(frozen=True)
class Manifest:
    """As in `manifest.json`. It holds nothing that varies between runs on the same input."""

    format_version: int
    made_by: str
    fingerprint: str | None
    options: dict[str, bool]
    inputs: list[dict[str, Any]]
    event_files: list[dict[str, Any]]
    damaged: list[dict[str, str]]
    trees: int
    distinct_trees: int
    nodes: dict[str, int]
    relationships: dict[str, int]
    duplicates_merged: dict[str, int]
    key_clashes: dict[str, int]
    statuses: dict[str, dict[str, int]]
    events: dict[str, Any] | None


@dataclass(frozen=True)
class BuiltCsv(Manifest):
    out: str
    notices: list[str]
    seconds: dict[str, float]


@takes(signatures.BuildCsv)
def build_csv(options: signatures.BuildCsv) -> "BuiltCsv | BuiltTraces":
    """Write the CSVs, `import.args` and `manifest.json` to `out`. Needs no Java or database."""
    if traces := find_traces(options.inputs, options.columns):
        from cormel_import.api.traces import building

        return building.build_csv(traces, options)
    notices: list[str] = []
    manifest = to_csv(tree_opener(options, options.progress, notices), options)
    return BuiltCsv(
        **manifest, out=str(options.out), notices=notices, seconds=options.progress.seconds
    )


def tree_opener(options: BulkTrees, progress: Progress, notices: list[str]) -> Opener[TreeSource]:
    paths = as_paths(options.inputs)

    def open_source(scratch: Path, _: Workers) -> TreeSource:
        found = read_tree_inputs(paths, options.events, options.skip_damaged, scratch, progress)
        notices.extend(found.notices)
        reports = EventReports.from_paths(options.unmatched, options.keys)
        return TreeSource(found, options.filter_first, options.skip_ae, reports)

    return Opener(open_source, input_bytes(paths), build.__name__)
