"""Implement the `tables` commands, which turn any tables into a graph by a mapping file."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from cormel_import.api.command import command
from cormel_import.destinations.protocol import open_destination
from cormel_import.engine.source import KeyedSource, SourceOpener
from cormel_import.engine.workspace import workspace
from cormel_import.errors import CormelError
from cormel_import.files.decompression import is_encoding
from cormel_import.files.outputs import output_file, output_folder
from cormel_import.files.rejects import RejectWriter, collect_rejects
from cormel_import.neo4j.bolt.stored_schema import StoredGraph
from cormel_import.options.tables import (
    MappingOptions,
    TablesBuildCsv,
    TablesCheck,
    TablesDraft,
    TablesGenerate,
    TablesLoad,
    TablesSchema,
)
from cormel_import.results.diagnostics import diagnostics
from cormel_import.results.tables import DraftResult, TablesResult
from cormel_import.sources.tables.inference.history import History
from cormel_import.sources.tables.mapping.document import schema_text
from cormel_import.sources.tables.mapping.model import TableMapping
from cormel_import.sources.tables.source import find_inputs, locating_mapping_errors, tables_source
from cormel_import.sources.tables.synthetic import write_shop
from cormel_import.sources.tables.transform import batch_reader

# Tables are often compressed much better than trees, so fewer bytes are worth starting workers.
_COMPRESSION_FACTOR = 2
# Opening a file takes as long as reading this much.
_BYTES_PER_FILE = 16 << 10
# The size of a database or a lake table is not known. Workers start while its rows are copied.
_BYTES_PER_STREAM = 1 << 30


@command
def tables_draft(options: TablesDraft) -> DraftResult:
    """Write a mapping with the keys and foreign keys that the tables seem to have.

    `data` may also be a dictionary of polars or Arrow frames, by name.
    """
    from cormel_import.sources.tables.draft.discovery.inputs import discover_tables
    from cormel_import.sources.tables.draft.mapping_writer import draft_mapping

    if options.encoding and not is_encoding(options.encoding):
        raise CormelError(f"--encoding names no encoding: {options.encoding}.")
    out = Path(options.out)
    tables = discover_tables(
        options.data, out.parent, options.encoding, options.table, options.progress
    )
    size = _input_bytes(tables.paths, len(tables.databases) + len(tables.lakes))
    with (
        output_file(out, "tables draft", tables.paths) as draft,
        workspace(
            options.workers, size, options.progress, batch_reader.__name__, options.scheduler
        ) as (workers, scratch),
    ):
        text, guesses = draft_mapping(tables, out, workers, scratch)
        draft.write_text(text, "utf-8")
    return DraftResult(str(out), guesses)


@command
def tables_check(options: TablesCheck) -> TablesResult:
    """Do all that a load does, except store the graph. Only `rejects` makes it write a file."""
    return _run_mapping(options, keep_rejects=bool(options.rejects))


@command
def tables_build_csv(options: TablesBuildCsv) -> TablesResult:
    """Write the mapping's graph as CSVs, with `import.args` and `manifest.json`."""
    return _run_mapping(options)


@command
def tables_load(options: TablesLoad) -> TablesResult:
    """Load the mapping's graph as a new database or, with `append` or `uri`, add it to one."""
    return _run_mapping(options, all_new=options.all_new)


@command
def tables_generate(options: TablesGenerate) -> dict[str, int]:
    """Write a synthetic shop as CSV files, and return the number of rows in each."""
    with output_folder(Path(options.folder), "tables") as output:
        rows = write_shop(output.draft, options.orders, options.seed)
        output.publish()
    return rows


@command
def tables_schema(options: TablesSchema) -> dict[str, Any]:
    """Return the JSON Schema of a mapping file."""
    return dict(json.loads(schema_text()))


@contextmanager
def open_mapping(
    options: MappingOptions, read_history: Callable[[TableMapping], History], keep_rejects: bool
) -> Iterator[tuple[SourceOpener[KeyedSource], RejectWriter]]:
    """Yield the mapping as a source, and the writer that saves its rejected rows afterwards."""
    inputs = find_inputs(
        options.mapping,
        options.sources,
        options.databases,
        options.parameters,
        options.progress,
        read_history,
    )
    with (
        locating_mapping_errors(inputs.document),
        collect_rejects(options.rejects, ".csv", inputs.paths, keep_rejects) as rejects,
    ):
        size = _input_bytes(inputs.paths, len(inputs.databases) + len(inputs.lakes))
        open_source = partial(tables_source, inputs, rejects)
        yield SourceOpener(open_source, size, batch_reader.__name__), rejects


def _run_mapping(
    options: MappingOptions, all_new: bool = False, keep_rejects: bool = True
) -> TablesResult:
    with open_destination(options, all_new) as destination:
        # An append must fit its types and row numbers to what is stored, under the same lock.
        stored = StoredGraph(destination.session) if destination.session else None
        read_history = partial(History.read, stored=stored, all_new=all_new)
        with open_mapping(options, read_history, keep_rejects) as (opener, rejects):
            written, details = destination.write(opener)
    return TablesResult(
        sources=details["sources"],
        entries=details["entries"],
        written=written,
        rejected=rejects.summary,
        **diagnostics(options.progress),
    )


def _input_bytes(paths: list[Path], stream_count: int) -> int:
    in_files = sum(_COMPRESSION_FACTOR * path.stat().st_size + _BYTES_PER_FILE for path in paths)
    return in_files + _BYTES_PER_STREAM * stream_count
