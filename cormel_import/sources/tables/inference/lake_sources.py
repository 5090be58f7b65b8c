"""Find the sources that are Delta or Iceberg tables, and read each as a stream."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from cormel_import.formats.lakes.table import LakeTable, NoSuchVersionError, find_lake_table
from cormel_import.formats.tabular.chunks import Chunk, names_from_schema
from cormel_import.progress import Progress
from cormel_import.sources.tables.inference.source_files import locate_path
from cormel_import.sources.tables.mapping.errors import MappingError
from cormel_import.sources.tables.mapping.model import ColumnCheck, Source


def find_lakes(sources: Mapping[str, Source], mapping_folder: Path) -> dict[str, LakeTable]:
    """Return the table of each source whose `path` names a lake table."""
    lakes = {}
    for name, source in sources.items():
        for written in source.paths:
            if lake := find_lake_table(locate_path(source, written, mapping_folder)):
                if len(source.paths) > 1:
                    raise MappingError(
                        (*source.location, "path"),
                        f"{lake.path} is {lake.format}, which must be its source's only path",
                    )
                lakes[name] = lake
    return lakes


def read_lakes(
    sources: Mapping[str, Source],
    lakes: Mapping[str, LakeTable],
    scratch: Path,
    progress: Progress,
    check_columns: ColumnCheck,
) -> dict[str, list[Chunk]]:
    """Return the chunks of each lake table. Sources that name the same one see the same version.

    Every log is read before the first row is, so that errors come early.
    """
    if not lakes:
        return {}
    from cormel_import.formats.tabular.arrow_tables import chunk_frame

    chunks = {}
    with progress.stage("read lake tables", len(lakes)):
        snapshots = {}
        plans = []
        for name, lake in lakes.items():
            source = sources[name]
            identity = (lake.path.resolve(), source.version)
            if identity not in snapshots:
                try:
                    snapshots[identity] = lake.open(source.version)
                except NoSuchVersionError as error:
                    raise MappingError((*source.location, "version"), str(error)) from None
            snapshot = snapshots[identity]
            names = names_from_schema(lake.path, snapshot.columns, source.read_options)
            check_columns(source, names)
            plans.append((source, lake, snapshot))
        for number, (source, lake, snapshot) in enumerate(plans):
            used = [column for column in snapshot.columns if source.may_use(column)]
            with lake.reporting_errors():
                rows = snapshot.scan(used or snapshot.columns[:1])
                saved = chunk_frame(
                    lake.path, rows, source.read_options, scratch / f"lake-{number}"
                )
            notice = f"{lake.path} is read at {snapshot.name}."
            chunks[source.name] = [
                replace(chunk, notices=(notice, *chunk.notices)) for chunk in saved
            ]
            progress.advance()
    return chunks
