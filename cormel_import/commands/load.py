"""`load` and `build-csv`: from CorMel files to a checked Neo4j database, or to its CSVs."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from cormel_import.commands import signatures
from cormel_import.commands.db import ServerStatus
from cormel_import.commands.destinations import to_csv, to_new_database
from cormel_import.commands.options import BulkTrees, takes
from cormel_import.progress import Progress
from cormel_import.sources.cormel.inputs import gather_trees
from cormel_import.sources.cormel.source import TreeSource
from cormel_import.sources.events.accounting import EventReports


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


@dataclass(frozen=True)
class Loaded(Manifest):
    server: ServerStatus
    reused_csv: bool
    notices: list[str]
    seconds: dict[str, float]


@takes(signatures.Load)
def load(options: signatures.Load) -> Loaded:
    """Build the graph in the folder `db`, and leave its server running.

    An existing database stays as it is until the new one has passed its check. The CSVs are
    deleted at the end, unless `csv` names a folder to keep them in.
    """
    notices: list[str] = []
    made = to_new_database(partial(_source, options, options.progress, notices), options)
    return Loaded(
        **made.manifest,
        server=made.server,
        reused_csv=made.reused_csv,
        notices=notices,
        seconds=options.progress.seconds,
    )


@takes(signatures.BuildCsv)
def build_csv(options: signatures.BuildCsv) -> BuiltCsv:
    """Write the CSVs, `import.args` and `manifest.json` to `out`. Needs no Java or database."""
    notices: list[str] = []
    manifest = to_csv(partial(_source, options, options.progress, notices), options)
    return BuiltCsv(
        **manifest, out=str(options.out), notices=notices, seconds=options.progress.seconds
    )


def _source(
    options: BulkTrees, progress: Progress, notices: list[str], scratch: Path
) -> TreeSource:
    inputs = gather_trees(options.inputs, options.events, options.skip_damaged, scratch, progress)
    notices += inputs.notices
    reports = EventReports.at(options.unmatched, options.keys)
    return TreeSource(inputs, options.filter_first, options.skip_ae, reports)
