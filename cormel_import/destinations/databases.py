"""A source's graph in Neo4j: bulk-loaded as a new database, or added to a running one."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from neo4j import Session

from cormel_import.api import options as o
from cormel_import.api.db import ServerStatus, describe, runtime_choice, session_for
from cormel_import.destinations.files import Details, Opener, Written, opened
from cormel_import.drawing.render.timings import check_plot, plot_timings
from cormel_import.engine.keyed.batches import read_batch, relationship_batches
from cormel_import.engine.source import KeyedSource, Source
from cormel_import.engine.spill import SpilledPart, spill_part
from cormel_import.files.outputs import output_folder, write_json
from cormel_import.graph.tables import count_rows
from cormel_import.neo4j.bolt.appender import Adder
from cormel_import.neo4j.bolt.indexes import create_indexes
from cormel_import.neo4j.bulk.capacity import CsvPlan, check_build, plan_load
from cormel_import.neo4j.bulk.loader import ImportSet, load_csv, replacing, resume_load
from cormel_import.neo4j.bulk.manifest import Manifest, finished_csv, recipe_of, write_csv
from cormel_import.neo4j.runtime.selection import find_runtime, runtime_replacing
from cormel_import.neo4j.store.folder import DatabaseFolder
from cormel_import.neo4j.store.settings import read_settings
from cormel_import.progress import Progress

TIMINGS = "timings.json"


@dataclass(frozen=True)
class NewDatabase:
    manifest: Manifest
    server: ServerStatus
    reused_csv: bool


def to_new_database(opener: Opener[Source], options: o.ToNewDatabase) -> NewDatabase:
    """An existing database stays as it is until the new one has passed its check."""
    folder, progress = DatabaseFolder(Path(options.db)), options.progress
    conf = Path(options.conf) if options.conf else None
    if conf:
        read_settings(conf)
    if options.plot:
        check_plot(Path(options.plot))
    csv_folder, plan = Path(options.csv or folder.csv), CsvPlan()
    with replacing(folder, options.replace, progress), output_folder(csv_folder, "csv") as output:

        def release() -> None:
            if not options.csv:
                output.ledger.delete_published()

        with opener.workers(options) as workers:
            source = opener.open(output.scratch, workers)
            old, choice = folder.store(), runtime_choice(options)
            if old and options.replace:
                runtime = runtime_replacing(old, choice, progress)
            else:
                runtime = find_runtime(choice, progress)
            recipe = recipe_of(source, workers)
            if old and not options.replace:
                manifest = resume_load(folder, recipe, progress)
                release()
                return NewDatabase(manifest, describe(folder), reused_csv=True)
            reused = finished_csv(recipe, output) if source.can_reuse else None
            if not options.skip_estimate and (size := source.estimate()):
                plan = plan_load(size, folder.path, csv_folder, not options.csv, bool(reused))
                if not reused:
                    check_build(size, csv_folder, plan.gzip, workers.local)
            manifest = reused or write_csv(source, recipe, plan.gzip, workers, output)
        csv = ImportSet(csv_folder, source, manifest, release, plan.release_early)
        load_csv(folder, csv, runtime, conf, progress)
        write_json(folder.path / TIMINGS, {"stages": progress.seconds, "files": progress.files})
    if options.plot:
        plot_timings(progress, Path(options.plot))
    return NewDatabase(manifest, describe(folder), reused is not None)


def append_lock(options: o.ToDatabase) -> AbstractContextManager[Session | None]:
    """Lock the database for an append and give its session, or give None for a bulk load.

    Enter it before reading what is stored. Inside it, `to_database` uses the same session and
    lock, provided that it is given the same `options` object.
    """
    return session_for(options, writing=True) if options.adds else nullcontext()


def to_running_database(
    opener: Opener[KeyedSource], options: o.ToRunning, all_new: bool = False
) -> tuple[Written, Details]:
    """All input is read before the first write. A run that is cut short can be repeated.

    With `all_new`, no row is taken for a relationship that the database has already.
    """
    progress = options.progress
    with (
        session_for(options, writing=True) as session,
        opened(opener, options) as (source, workers, folder),
    ):
        schema, adder = source.schema, Adder(session, source.schema)
        with progress.stage("indexes"):
            create_indexes(session, schema, progress)
        review = adder.review if schema.refuses_rows else None
        built = source.build(workers, folder, partial(spill_part, folder), True, review)
        try:
            _add(adder, built.parts, folder, all_new, progress)
        except BaseException as error:
            again = "" if all_new else " Run again to add the rest."
            error.add_note(f"Some of the graph may be in the database.{again}")
            raise
    written = Written(
        count_rows(adder.nodes.items(), schema.labels),
        count_rows(adder.relationships.items(), schema.types),
        already_there=adder.offered - adder.relationships.total(),
        changed_nodes={label: count for label, count in adder.changed_nodes.items() if count},
    )
    return written, built.details


def _add(
    adder: Adder, parts: list[SpilledPart], folder: Path, all_new: bool, progress: Progress
) -> None:
    nodes, batches = [part for part in parts if part.nodes], relationship_batches(parts, folder)
    with progress.stage("append nodes", len(nodes)):
        for part in nodes:
            for label, rows in part.read().nodes.items():
                adder.add_nodes(label, rows)
            progress.advance()
    with progress.stage("append relationships", len(batches)):
        for batch in batches:
            adder.add_relationships(batch.name, read_batch(batch), all_new)
            progress.advance()


def to_database(
    opener: Opener[KeyedSource], options: o.ToDatabase, all_new: bool = False
) -> tuple[Written, Details]:
    """A new database or, with `append` or `uri`, a running one."""
    if options.adds:
        return to_running_database(opener, options, all_new)
    return bulk_loaded(opener, options)


def bulk_loaded(opener: Opener[KeyedSource], options: o.ToNewDatabase) -> tuple[Written, Details]:
    made = to_new_database(opener, options)
    return Written.of(made.manifest, made.server), made.manifest
