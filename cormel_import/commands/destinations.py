"""Send a feed's graph tables where CorMel's go: to CSVs, to a new database, or to a running one."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cormel_import.commands.build_csv import FORMAT_VERSION, MANIFEST
from cormel_import.commands.db import ServerStatus, describe
from cormel_import.errors import CormelError
from cormel_import.files.listing import PathLike
from cormel_import.files.outputs import OutputFolder, output_folder, write_json
from cormel_import.graph.keyed import numbered
from cormel_import.graph.schema import GraphSchema
from cormel_import.graph.tables import GraphPart, count_rows
from cormel_import.neo4j.bolt.indexes import create_indexes
from cormel_import.neo4j.bolt.sessions import connect
from cormel_import.neo4j.bulk.csv import write_arguments, write_part
from cormel_import.neo4j.bulk.loading import ImportSet, load_csv, replacing
from cormel_import.neo4j.server.folder import DatabaseFolder
from cormel_import.neo4j.server.runtimes import find_runtime
from cormel_import.neo4j.server.store import RuntimeChoice
from cormel_import.progress import Progress
from cormel_import.sources.cormel.database.links import merge_part


@dataclass(frozen=True)
class Written:
    """What a destination was given; for a running database, what was new to it."""

    nodes: dict[str, int]
    relationships: dict[str, int]
    server: ServerStatus | None = None


def to_csv(
    parts: Iterable[GraphPart], schema: GraphSchema, out: PathLike, gzip: bool, progress: Progress
) -> Written:
    with output_folder(Path(out), "csv") as output:
        return _write(parts, schema, output, gzip, progress)


def to_new_database(
    parts: Iterable[GraphPart],
    schema: GraphSchema,
    db: PathLike,
    replace: bool,
    choice: RuntimeChoice,
    progress: Progress,
) -> Written:
    folder = DatabaseFolder(Path(db))
    with replacing(folder, replace, progress), output_folder(folder.csv, "csv") as output:
        runtime = find_runtime(choice, progress)
        written = _write(parts, schema, output, False, progress)
        files = ImportSet(folder.csv, schema, written.nodes, written.relationships)
        load_csv(folder, files, runtime, None, progress)
        output.ledger.delete_published()
    return Written(written.nodes, written.relationships, describe(folder))


def to_running_database(
    parts: Iterable[GraphPart],
    schema: GraphSchema,
    db: PathLike,
    uri: str | None,
    database: str | None,
    progress: Progress,
) -> Written:
    """A transaction per part. Sending a part again changes nothing."""
    added: Counter[str] = Counter()
    with connect(db, uri, database, progress, writing=True) as session, progress.stage("append"):
        create_indexes(session, schema)
        for part in parts:
            added.update(session.execute_write(merge_part, part))
    return Written(
        count_rows(added.items(), schema.labels), count_rows(added.items(), schema.types)
    )


def _write(
    parts: Iterable[GraphPart],
    schema: GraphSchema,
    output: OutputFolder,
    gzip: bool,
    progress: Progress,
) -> Written:
    with progress.stage("write"):
        files = [
            file
            for number, part in enumerate(numbered(parts))
            for file in write_part(output.draft, gzip, f"{number:05}", part)
        ]
    if not files:
        raise CormelError("The graph would be empty.")
    rows = [(file.table, file.rows) for file in files]
    written = Written(count_rows(rows, schema.labels), count_rows(rows, schema.types))
    write_arguments(output.draft, files)
    counts = {"nodes": written.nodes, "relationships": written.relationships}
    write_json(output.draft / MANIFEST, {"format_version": FORMAT_VERSION, **counts})
    output.publish(last=MANIFEST)
    return written
