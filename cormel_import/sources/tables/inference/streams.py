"""Read the sources that have no files of their own: frames, and the tables of databases and lakes.

Such a *stream* can be read only once, and only by this process. So its rows are copied to the
working folder as chunks, which the workers then read as they do those of files.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cormel_import.formats.databases.connections import DatabaseAddress
from cormel_import.formats.lakes.table import LakeTable
from cormel_import.formats.tabular.chunks import Chunk
from cormel_import.formats.tabular.readers import reporting_read_errors
from cormel_import.progress import Progress
from cormel_import.sources.tables.inference.database_sources import read_databases
from cormel_import.sources.tables.inference.lake_sources import read_lakes
from cormel_import.sources.tables.mapping.model import ColumnCheck, Source


def read_streams(
    sources: Mapping[str, Source],
    databases: Mapping[str, DatabaseAddress],
    lakes: Mapping[str, LakeTable],
    frames: Mapping[str, Any],
    scratch: Path,
    progress: Progress,
    check_columns: ColumnCheck = lambda *_: None,
) -> dict[str, list[Chunk]]:
    """Return the chunks of each stream, by the name of its source."""
    chunks = read_databases(sources, databases, scratch, progress, check_columns)
    chunks |= read_lakes(sources, lakes, scratch, progress, check_columns)
    for number, (name, frame) in enumerate(frames.items()):
        chunks[name] = _read_frame(sources[name], frame, scratch / f"frame-{number}")
    return chunks


def _read_frame(source: Source, frame: Any, scratch_prefix: Path) -> list[Chunk]:
    # Most runs have no frames, and so need not import the Arrow converter.
    from cormel_import.formats.tabular.arrow_tables import chunk_frame

    with reporting_read_errors(source.stand_in_path):
        return chunk_frame(source.stand_in_path, frame, source.read_options, scratch_prefix)
