"""Implement `build-csv`, `load` and `append`, which turn traces or trees into a graph."""

from cormel_import.api.command import command
from cormel_import.api.inputs import open_files
from cormel_import.choices import TraceNoun
from cormel_import.destinations.csv_folder import post_import_file, write_csv_folder
from cormel_import.options.traces import Append, BuildCsv, Load
from cormel_import.progress import Progress
from cormel_import.results.diagnostics import diagnostics
from cormel_import.results.manifest import Manifest
from cormel_import.results.traces import (
    AppendResult,
    BuildCsvResult,
    LoadResult,
    TraceGraph,
    span_count_fields,
)
from cormel_import.sources.trace_files import AppendTarget


@command
def build_csv(options: BuildCsv) -> BuildCsvResult:
    """Write the graph of traces or trees as CSVs, with `import.args` and `manifest.json`.

    This needs no Java and no database.
    """
    files = open_files(options)
    manifest = write_csv_folder(files.source_opener(), options)
    graph = _describe_graph(manifest, files.terms.noun, options.progress)
    return BuildCsvResult(**vars(graph), out=str(options.out), mending=post_import_file(manifest))


@command
def load(options: Load) -> LoadResult:
    """Load traces, or trees and events, as a new database in `db`, and leave its server running.

    An existing database stays as it is until the new one has passed its check. The CSVs are
    deleted at the end, unless `csv` names a folder to keep them in.
    """
    # The database driver takes a while to import, and `build_csv` does without it.
    from cormel_import.destinations.new_database import bulk_load

    files = open_files(options)
    manifest, server, reused_csv = bulk_load(files.source_opener(), options)
    graph = _describe_graph(manifest, files.terms.noun, options.progress)
    return LoadResult(**vars(graph), server=server, reused_csv=reused_csv)


@command
def append(options: Append) -> AppendResult:
    """Add traces or trees to a running database. A run that is cut short can be repeated.

    After the trees, it applies the new events and those that the database folder keeps. Trees that
    the database refuses go to `rejects`, which is by default the first free `rejected-N.avro`.
    """
    from cormel_import.destinations.server import open_sessions, store_folder

    files = open_files(options)
    with open_sessions(options, writing=True) as new_session, new_session() as session:
        store = store_folder(options)
        target = AppendTarget(session, new_session, store, options.batch_size, options.rejects)
        return files.append(target)


def _describe_graph(manifest: Manifest, kind: TraceNoun, progress: Progress) -> TraceGraph:
    counts = manifest.get("counts", {})
    return TraceGraph(
        kind=kind,
        format_version=manifest["format_version"],
        made_by=manifest["made_by"],
        fingerprint=manifest["fingerprint"],
        options=manifest["options"],
        inputs=manifest["inputs"],
        nodes=manifest["nodes"],
        relationships=manifest["relationships"],
        duplicates_merged=manifest["duplicates_merged"],
        loose_links=counts.get("loose_links", 0),
        event_files=manifest.get("event_files", []),
        trees=manifest.get("trees", 0),
        distinct_trees=manifest.get("distinct_trees", 0),
        key_clashes=manifest.get("key_clashes", {}),
        statuses=manifest.get("statuses", {}),
        events=manifest.get("events"),
        **span_count_fields(counts),
        **diagnostics(progress, manifest["damaged"]),
    )
