"""Bulk-load a source's graph as a new database: write CSVs, import them, check and index."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from cormel_import.destinations.building import Delivery, workers_for
from cormel_import.destinations.server import runtime_choice, server_status
from cormel_import.drawing.render.timings import check_plot, plot_timings
from cormel_import.engine.source import KeyedSource, Source, SourceOpener
from cormel_import.files.outputs import output_folder, write_json
from cormel_import.neo4j.bulk.capacity import CsvPlan, check_build_capacity, plan_load
from cormel_import.neo4j.bulk.loader import ImportSet, load_csv, lock_for_load, resume_load
from cormel_import.neo4j.bulk.manifest import identify_inputs, reusable_manifest, write_csv
from cormel_import.neo4j.runtime.protocol import Runtime
from cormel_import.neo4j.runtime.selection import find_runtime, runtime_for_replacement
from cormel_import.neo4j.store.folder import DatabaseFolder
from cormel_import.neo4j.store.settings import read_settings
from cormel_import.options.groups import NewDatabaseOptions
from cormel_import.results.database import ServerStatus
from cormel_import.results.feeds import WrittenGraph
from cormel_import.results.manifest import Manifest

TIMINGS = "timings.json"


class BulkLoad(NamedTuple):
    """Describes a finished bulk load."""

    manifest: Manifest
    server: ServerStatus
    reused_csv: bool


def bulk_load(opener: SourceOpener[Source], options: NewDatabaseOptions) -> BulkLoad:
    """Load the source as the folder's database, and leave its server running.

    An existing database stays as it is until the new one has passed its check.
    """
    folder = DatabaseFolder(Path(options.db))
    progress = options.progress
    conf = Path(options.conf) if options.conf else None
    # An error in these two should show before the long part of the run.
    if conf:
        read_settings(conf)
    if options.plot:
        check_plot(Path(options.plot))
    csv_folder = Path(options.csv or folder.csv)
    keeps_csv = bool(options.csv)
    with (
        lock_for_load(folder, options.replace, progress),
        output_folder(csv_folder, "csv") as output,
    ):

        def delete_csv() -> None:
            if not keeps_csv:
                output.ledger.delete_published()

        with workers_for(opener, options) as workers:
            source = opener.open(output.scratch, workers)
            runtime = _choose_runtime(folder, options)
            inputs = identify_inputs(source, workers)
            if folder.current_or_none() and not options.replace:
                # The lock lets this case through only if a load was stopped at its indexes.
                manifest = resume_load(folder, inputs, progress)
                delete_csv()
                return BulkLoad(manifest, server_status(folder), reused_csv=True)
            reused = reusable_manifest(inputs, output) if source.can_reuse else None
            plan = CsvPlan()
            size = None if options.skip_estimate else source.estimate()
            if size:
                plan = plan_load(size, folder.path, csv_folder, not keeps_csv, bool(reused))
                if not reused:
                    check_build_capacity(size, csv_folder, plan.gzip, workers.local_count)
            manifest = reused or write_csv(source, inputs, plan.gzip, workers, output)
        import_set = ImportSet(csv_folder, source, manifest, delete_csv, plan.release_early)
        load_csv(folder, import_set, runtime, conf, progress)
        write_json(folder.path / TIMINGS, {"stages": progress.seconds, "files": progress.files})
    if options.plot:
        plot_timings(progress, Path(options.plot))
    return BulkLoad(manifest, server_status(folder), reused_csv=reused is not None)


@dataclass(frozen=True)
class NewDatabase:
    """Serves as the destination of the `load` commands, unless they append."""

    options: NewDatabaseOptions
    session = None

    def write(self, opener: SourceOpener[KeyedSource]) -> Delivery:
        """Bulk-load the source."""
        manifest, server, _ = bulk_load(opener, self.options)
        return Delivery(
            WrittenGraph(manifest["nodes"], manifest["relationships"], server), manifest
        )


def _choose_runtime(folder: DatabaseFolder, options: NewDatabaseOptions) -> Runtime:
    """Return the Neo4j to run. A replacement keeps the old store's, unless options name one."""
    old_store = folder.current_or_none()
    if old_store and options.replace:
        return runtime_for_replacement(old_store, runtime_choice(options), options.progress)
    return find_runtime(runtime_choice(options), options.progress)
