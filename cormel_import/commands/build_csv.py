"""`build-csv`: the import files of a graph, with a manifest of what they hold."""

import hashlib
import json
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cormel_import.engine.workers import Workers, start_workers
from cormel_import.errors import CormelError
from cormel_import.files.listing import PathLike, Paths
from cormel_import.files.outputs import OutputFolder, output_folder, write_json
from cormel_import.graph.tables import count_rows
from cormel_import.neo4j.bulk.capacity import check_build
from cormel_import.neo4j.bulk.csv import write_arguments, write_part
from cormel_import.progress import Progress
from cormel_import.sources.cormel.build import build_graph
from cormel_import.sources.cormel.inputs import Inputs, gather, require_trees
from cormel_import.sources.cormel.model import SCHEMA, segment_labels
from cormel_import.sources.cormel.selection import keep_matching, named_trees, tree_keys
from cormel_import.sources.cormel.sizing import estimate_size
from cormel_import.sources.events.accounting import EventAccount, EventReports, account

FORMAT_VERSION = 1
MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Options:
    """All, besides the inputs, that decides what the CSVs hold."""

    filter_first: bool
    skip_ae: bool
    gzip: bool


@dataclass(frozen=True)
class Manifest:
    """As in `manifest.json`. It holds nothing that varies between runs on the same input."""

    format_version: int
    made_by: str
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
    out: str = ""
    notices: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)


def build_csv(
    inputs: Paths,
    *,
    out: PathLike = "import",
    events: Paths = (),
    filter_first: bool = False,
    skip_ae: bool = False,
    gzip: bool = False,
    workers: int | None = None,
    skip_damaged: bool = False,
    unmatched: PathLike | None = None,
    keys: PathLike | None = None,
    scheduler: str | None = None,
    skip_estimate: bool = False,
    progress: Progress | None = None,
) -> BuiltCsv:
    """Write the CSVs, `import.args` and `manifest.json` to `out`. Needs no Java or database."""
    progress = progress or Progress()
    with output_folder(Path(out), "csv") as output, ExitStack() as stack:
        found = find_inputs(inputs, events, skip_damaged, filter_first, output.scratch, progress)
        pool = stack.enter_context(start_workers(workers, found.size, progress, scheduler))
        if not (skip_estimate or filter_first):
            size = estimate_size(found.trees, segment_labels(skip_ae))
            check_build(size, Path(out), gzip, pool.local)
        options = Options(filter_first, skip_ae, gzip)
        manifest = write_csv(found, options, EventReports.at(unmatched, keys), pool, output)
    return BuiltCsv(**vars(manifest), out=str(out), notices=found.notices, seconds=progress.seconds)


def find_inputs(
    inputs: Paths,
    events: Paths,
    skip_damaged: bool,
    filter_first: bool,
    scratch: Path,
    progress: Progress,
) -> Inputs:
    with progress.stage("read events"):
        found = gather(inputs, events, skip_damaged, scratch)
    require_trees(found)
    if filter_first and not found.event_files:
        raise CormelError("--filter-first needs events: put them in the folder, or pass --events.")
    for notice in found.notices:
        progress.notice(notice)
    return found


def write_csv(
    inputs: Inputs, options: Options, reports: EventReports, workers: Workers, output: OutputFolder
) -> Manifest:
    events, whole = inputs.events, Inputs(trees=list(inputs.trees))
    reports.check(events)
    files = describe_files(inputs, workers)
    read = None
    if options.filter_first and events is not None:
        read = keep_matching(inputs, named_trees(events), workers, output.scratch).read
    write = partial(write_part, output.draft, options.gzip)
    built = build_graph(inputs, segment_labels(options.skip_ae), workers, output.scratch, write)
    whole.trees = [file for file in whole.trees if file.path in built.trees_by_file]
    outcome: EventAccount | None = None
    if events is not None:
        outcome = account(events, built.matches, partial(tree_keys, whole, workers), reports)
    if not built.distinct_trees:
        if outcome and options.filter_first:
            raise CormelError(f"No event names a tree of the input: {outcome.why_none_matched}.")
        raise CormelError(f"There are no trees in {', '.join(map(str, built.trees_by_file))}.")
    parts = [file for part in built.parts for file in part]
    rows = [(part.table, part.rows) for part in parts]
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        made_by=_made_by(),
        options=asdict(options),
        inputs=[
            files[path] | {"trees": (read or built.trees_by_file)[path], "trees_taken": taken}
            for path, taken in built.trees_by_file.items()
        ],
        event_files=[files[path] | {"events": len(e)} for path, e in inputs.event_files.items()],
        damaged=inputs.damage_report(),
        trees=sum(built.trees_by_file.values()),
        distinct_trees=built.distinct_trees,
        nodes=count_rows(rows, SCHEMA.labels),
        relationships=count_rows(rows, SCHEMA.types),
        duplicates_merged=built.duplicates_merged,
        key_clashes=built.key_clashes,
        statuses=built.statuses,
        events=asdict(outcome) if outcome else None,
    )
    write_arguments(output.draft, parts)
    write_json(output.draft / MANIFEST, asdict(manifest))
    output.publish(last=MANIFEST)
    return manifest


def finished_csv(
    inputs: Inputs, options: Options, workers: Workers, output: OutputFolder
) -> Manifest | None:
    """The manifest of the folder's CSVs, if they are intact and this run would make the same."""
    if not output.ledger.intact(MANIFEST):
        return None
    stored = json.loads((output.ledger.folder / MANIFEST).read_text())
    if stored.get("made_by") != _made_by() or stored["damaged"] or inputs.damaged:
        return None
    manifest = Manifest(**stored)
    if manifest.options | {"gzip": options.gzip} != asdict(options):
        return None
    files = list(describe_files(inputs, workers).values())
    used = [
        {name: file[name] for name in files[0]} for file in manifest.inputs + manifest.event_files
    ]
    return manifest if used == files else None


def describe_files(inputs: Inputs, workers: Workers) -> dict[Path, dict[str, Any]]:
    paths, names = (
        [path.absolute() for path in inputs.paths],
        [file.path.name for file in inputs.trees],
    )
    described = workers.map("checksum", _describe, paths[: len(names)], names)
    return dict(zip(inputs.paths, [*described, *map(_describe, paths[len(names) :])], strict=True))


def _describe(path: Path) -> dict[str, Any]:
    with path.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
        return {"name": path.name, "size": stream.tell(), "checksum": f"sha256:{digest}"}


def _made_by() -> str:
    return f"cormel-import {version('cormel-import')}"
