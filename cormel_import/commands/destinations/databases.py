"""A source's graph in Neo4j: bulk-loaded as a new database, or added to a running one."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from cormel_import.commands import options as o
from cormel_import.commands.db import ServerStatus, describe, runtime_choice, session_for
from cormel_import.commands.destinations.files import Opener, spilled_graph
from cormel_import.drawing.timings import check_plot, plot_timings
from cormel_import.engine.source import Built, KeyedSource
from cormel_import.engine.spill import SpilledPart
from cormel_import.files.outputs import output_folder, write_json
from cormel_import.graph.tables import count_rows
from cormel_import.neo4j.bolt.indexes import create_indexes
from cormel_import.neo4j.bolt.writing import add_part
from cormel_import.neo4j.bulk.capacity import CsvPlan, check_build, plan_load
from cormel_import.neo4j.bulk.loading import ImportSet, load_csv, replacing
from cormel_import.neo4j.bulk.manifest import Manifest, finished_csv, recipe_of, write_csv
from cormel_import.neo4j.server.folder import DatabaseFolder
from cormel_import.neo4j.server.runtimes import find_runtime
from cormel_import.neo4j.server.settings import read_settings

TIMINGS = "timings.json"


@dataclass(frozen=True)
class Written:
    """What a destination was given; for a running database, what was new to it."""

    nodes: dict[str, int]
    relationships: dict[str, int]
    server: ServerStatus | None = None

    @classmethod
    def of(cls, manifest: Manifest, server: ServerStatus | None = None) -> "Written":
        return cls(manifest["nodes"], manifest["relationships"], server)


@dataclass(frozen=True)
class NewDatabase:
    manifest: Manifest
    server: ServerStatus
    reused_csv: bool


def to_new_database(opener: Opener, options: o.ToNewDatabase) -> NewDatabase:
    """An existing database stays as it is until the new one has passed its check."""
    folder, progress = DatabaseFolder(Path(options.db)), options.progress
    conf = Path(options.conf) if options.conf else None
    if conf:
        read_settings(conf)
    if options.plot:
        check_plot(Path(options.plot))
    csv_folder, plan = Path(options.csv or folder.csv), CsvPlan()
    with replacing(folder, options.replace, progress), output_folder(csv_folder, "csv") as output:
        with opener.workers(options) as workers:
            source = opener.open(output.scratch)
            runtime = find_runtime(runtime_choice(options), progress)
            recipe = recipe_of(source, workers)
            reused = finished_csv(recipe, output) if source.can_reuse else None
            if not options.skip_estimate and (size := source.estimate()):
                plan = plan_load(size, folder.path, csv_folder, not options.csv, bool(reused))
                if not reused:
                    check_build(size, csv_folder, plan.gzip, workers.local)
            manifest = reused or write_csv(source, recipe, plan.gzip, workers, output)
        release = output.ledger.delete_published if plan.release_early else None
        load_csv(folder, ImportSet(csv_folder, source, manifest, release), runtime, conf, progress)
        if not options.csv:
            output.ledger.delete_published()
        write_json(folder.path / TIMINGS, {"stages": progress.seconds, "files": progress.files})
    if options.plot:
        plot_timings(progress, Path(options.plot))
    return NewDatabase(manifest, describe(folder), reused is not None)


def to_running_database(
    source: KeyedSource, building: o.Building, target: o.Running
) -> tuple[Written, Built[SpilledPart]]:
    """All input is read before the first write. A run that is cut short can be repeated."""
    added: Counter[str] = Counter()
    progress, schema = target.progress, source.schema
    with (
        session_for(target, writing=True) as session,
        spilled_graph(source, building) as built,
        progress.stage("append", len(built.parts)),
    ):
        create_indexes(session, schema)
        for part in built.parts:
            added += add_part(session, schema, part.read())
            progress.advance()
    nodes, relationships = (count_rows(added.items(), n) for n in (schema.labels, schema.types))
    return Written(nodes, relationships), built
