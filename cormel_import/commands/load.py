"""`load`: from CorMel files to a running, checked Neo4j database."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from cormel_import.commands.build_csv import (
    MANIFEST,
    Manifest,
    Options,
    find_inputs,
    finished_csv,
    write_csv,
)
from cormel_import.commands.db import ServerStatus, describe
from cormel_import.drawing.timings import check_plot, plot_timings
from cormel_import.engine.workers import start_workers
from cormel_import.files.listing import PathLike, Paths
from cormel_import.files.outputs import output_folder, write_json
from cormel_import.neo4j.bulk.capacity import CsvPlan, check_build, plan_load
from cormel_import.neo4j.bulk.loading import ImportSet, load_csv, replacing
from cormel_import.neo4j.server.folder import DEFAULT_DB, DatabaseFolder
from cormel_import.neo4j.server.runtimes import find_runtime
from cormel_import.neo4j.server.settings import read_settings
from cormel_import.neo4j.server.store import RuntimeChoice, Store
from cormel_import.progress import Progress
from cormel_import.sources.cormel.model import SCHEMA, segment_labels
from cormel_import.sources.cormel.sizing import estimate_size
from cormel_import.sources.events.accounting import EventReports
from cormel_import.sources.events.kept import keep_events

TIMINGS = "timings.json"


@dataclass(frozen=True, kw_only=True)
class Loaded(Manifest):
    server: ServerStatus
    reused_csv: bool
    notices: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)


def load(
    inputs: Paths,
    *,
    db: PathLike = DEFAULT_DB,
    replace: bool = False,
    events: Paths = (),
    filter_first: bool = False,
    skip_ae: bool = False,
    workers: int | None = None,
    skip_damaged: bool = False,
    unmatched: PathLike | None = None,
    keys: PathLike | None = None,
    csv: PathLike | None = None,
    conf: PathLike | None = None,
    neo4j_version: str | None = None,
    neo4j_home: PathLike | None = None,
    docker: bool = False,
    scheduler: str | None = None,
    skip_estimate: bool = False,
    plot: PathLike | None = None,
    progress: Progress | None = None,
) -> Loaded:
    """Build the graph in the folder `db`, and leave its server running.

    An existing database stays as it is until the new one has passed its check. The CSVs are
    deleted at the end, unless `csv` names a folder to keep them in.
    """
    progress, folder = progress or Progress(), DatabaseFolder(Path(db))
    user_conf, reports = Path(conf) if conf else None, EventReports.at(unmatched, keys)
    if user_conf:
        read_settings(user_conf)
    if plot:
        check_plot(Path(plot))
    with replacing(folder, replace, progress):
        csv_folder, plan = Path(csv) if csv else folder.csv, CsvPlan()
        with output_folder(csv_folder, "csv") as output:
            found = find_inputs(
                inputs, events, skip_damaged, filter_first, output.scratch, progress
            )
            runtime = find_runtime(RuntimeChoice.of(neo4j_version, neo4j_home, docker), progress)
            with start_workers(workers, found.size, progress, scheduler) as pool:
                options = Options(filter_first, skip_ae, gzip=False)
                wants_reports = reports != EventReports()
                reused = None if wants_reports else finished_csv(found, options, pool, output)
                if not (skip_estimate or filter_first):
                    size = estimate_size(found.trees, segment_labels(skip_ae))
                    plan = plan_load(size, folder.path, csv_folder, not csv, bool(reused))
                    if not reused:
                        check_build(size, csv_folder, plan.gzip, pool.local)
                options = Options(filter_first, skip_ae, plan.gzip)
                manifest = reused or write_csv(found, options, reports, pool, output)
            release = output.ledger.delete_published if plan.release_early else None

            def records(store: Store) -> None:
                write_json(store.path / MANIFEST, asdict(manifest))
                keep_events(store.path, found.events)

            counts = (manifest.nodes, manifest.relationships)
            files = ImportSet(csv_folder, SCHEMA, *counts, release, records)
            load_csv(folder, files, runtime, user_conf, progress)
            if not csv:
                output.ledger.delete_published()
        write_json(folder.path / TIMINGS, {"stages": progress.seconds, "files": progress.files})
    if plot:
        plot_timings(progress, Path(plot))
    return Loaded(
        **vars(manifest),
        server=describe(folder),
        reused_csv=reused is not None,
        notices=found.notices,
        seconds=progress.seconds,
    )
