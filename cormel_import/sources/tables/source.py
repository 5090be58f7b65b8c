"""Present a mapping and its tables to the engine as a `KeyedSource`.

`find_inputs` does the quick checks, before any worker starts. `tables_source` then scans the
tables, compiles the mapping's entries into rules, and plans the graph's schema.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from cormel_import.engine.keyed.pipeline import ResolvedGraph
from cormel_import.engine.source import KeyedSource
from cormel_import.engine.workers import Workers
from cormel_import.errors import CormelError
from cormel_import.files import PathLike
from cormel_import.files.rejects import RejectWriter
from cormel_import.formats.column_names import column_for
from cormel_import.formats.databases.connections import (
    DatabaseAddress,
    describe,
    is_adbc_connection,
)
from cormel_import.formats.lakes.table import LakeTable
from cormel_import.formats.tabular.readers import peek_columns
from cormel_import.graph.schema import GraphSize
from cormel_import.progress import Progress
from cormel_import.results.manifest import SourceDetails
from cormel_import.sources.tables.inference.history import History
from cormel_import.sources.tables.inference.lake_sources import find_lakes
from cormel_import.sources.tables.inference.row_numbers import RowOrigin
from cormel_import.sources.tables.inference.scan import ScannedTable, scan_sources
from cormel_import.sources.tables.inference.source_files import SourceFiles, find_files
from cormel_import.sources.tables.inference.streams import read_streams
from cormel_import.sources.tables.mapping.databases import find_databases
from cormel_import.sources.tables.mapping.document import (
    Document,
    read_document,
    validate_structure,
)
from cormel_import.sources.tables.mapping.errors import MappingError
from cormel_import.sources.tables.mapping.expression_compiler import check_column_names
from cormel_import.sources.tables.mapping.model import Source, TableMapping
from cormel_import.sources.tables.mapping.parameters import ParameterValues, apply_parameters
from cormel_import.sources.tables.mapping.parser import parse_mapping
from cormel_import.sources.tables.sync.rejected_keys import add_rejected_rows
from cormel_import.sources.tables.transform.batch_reader import BatchJob, read_job
from cormel_import.sources.tables.transform.endpoints import check_end_labels
from cormel_import.sources.tables.transform.graph_schema import plan_graph
from cormel_import.sources.tables.transform.prescan import prescan_values
from cormel_import.sources.tables.transform.row_accounting import (
    account_for_rows,
    find_batches_with_rejects,
)
from cormel_import.sources.tables.transform.rules import NodeRule, Rule, compile_rules

# These size a run before it starts: a number or a date in a file, a value in a spill file, and a
# relationship's keys in the spill files.
_FIXED_VALUE_BYTES = 6
_SPILLED_VALUE_BYTES = 8
_SPILLED_RELATIONSHIP_BYTES = 35


@dataclass(frozen=True)
class MappedInputs:
    """Holds a mapping that has passed the quick checks, with where each source's rows are."""

    document: Document
    mapping: TableMapping
    files: dict[str, SourceFiles]
    frames: dict[str, Any]
    databases: dict[str, DatabaseAddress]
    lakes: dict[str, LakeTable]
    history: History

    def origin_of(self, source: str) -> RowOrigin:
        """Return the kind of place that a source's rows come from."""
        if source in self.files:
            return "files"
        return "frame" if source in self.frames else "table"

    @property
    def paths(self) -> list[Path]:
        """Return every input file once."""
        return list(dict.fromkeys(chain.from_iterable(self.files.values())))


@contextmanager
def locating_mapping_errors(document: Document) -> Iterator[None]:
    """Turn a `MappingError` into an error for the user, with the mapping's file and line."""
    try:
        yield
    except MappingError as error:
        located = document.locate_error(error)
        for note in getattr(error, "__notes__", ()):
            located.add_note(note)
        raise located from None


def find_inputs(
    mapping_or_path: PathLike | Mapping[str, Any],
    frames: Mapping[str, Any],
    databases: Mapping[str, Any],
    parameters: ParameterValues,
    progress: Progress,
    read_history: Callable[[TableMapping], History],
) -> MappedInputs:
    """Parse a mapping and find its files. Raise for any error that the files' starts show.

    The caller supplies `frames`, `databases` and `parameters`, in place of what the mapping has
    under their names. `read_history` tells what earlier loads have stored.
    """
    if isinstance(mapping_or_path, Mapping):
        data, inline_frames = _take_objects(mapping_or_path, "sources", _is_frame)
        data, connections = _take_objects(data, "databases", is_adbc_connection)
        # The round trip makes text of paths, and lists of tuples.
        document = Document(json.loads(json.dumps(data, default=str)))
        frames = inline_frames | dict(frames)
        databases = connections | dict(databases)
        mapping_folder = Path()
    else:
        document = read_document(Path(mapping_or_path))
        mapping_folder = Path(mapping_or_path).parent
    check_frames(frames)
    notices: list[str] = []
    with locating_mapping_errors(document):
        document = replace(document, data=apply_parameters(document.data, parameters))
        validate_structure(document.data)
        mapping = parse_mapping(document.data, frames)
        history = read_history(mapping)
        check_end_labels(mapping, history.stored_labels)
        with_paths = {
            name: source
            for name, source in mapping.sources.items()
            if name not in frames and not source.database
        }
        lakes = find_lakes(with_paths, mapping_folder)
        files = {
            name: find_files(source, mapping_folder, notices, history.skips_empty_files)
            for name, source in with_paths.items()
            if name not in lakes
        }
        declared_databases = document.data.get("databases", {})
        addresses = find_databases(mapping.sources, declared_databases, databases, mapping_folder)
        for name, source_files in files.items():
            _check_file_columns(mapping, mapping.sources[name], source_files)
    for notice in dict.fromkeys(notices):
        progress.notify(notice)
    return MappedInputs(document, mapping, files, dict(frames), addresses, lakes, history)


def check_frames(frames: Mapping[str, Any]) -> None:
    """Raise if a source that the caller supplies is not a frame."""
    for name, frame in frames.items():
        if not _is_frame(frame):
            raise CormelError(
                f"The source {name} is a {type(frame).__name__}, not a polars or Arrow frame."
            )


def tables_source(
    inputs: MappedInputs, rejects: RejectWriter, scratch: Path, workers: Workers
) -> KeyedSource:
    """Scan the tables, and return the source that turns their rows into a graph.

    The details that the source returns when it finishes are `RowCounts` and the load record.
    """
    history = inputs.history
    sources = inputs.mapping.sources
    check_columns = partial(_check_columns, inputs.mapping)
    streams = read_streams(
        sources,
        inputs.databases,
        inputs.lakes,
        inputs.frames,
        scratch,
        workers.progress,
        check_columns,
    )
    scanned = scan_sources(
        sources, inputs.files, streams, workers, scratch, history.earlier_formats
    )
    tables = {
        name: history.adapt_table(table, inputs.origin_of(name)) for name, table in scanned.items()
    }
    rules = compile_rules(inputs.mapping, tables)
    rules, names = prescan_values(rules, tables, workers)
    rules, names = history.adapt_rules(rules, names, tables)
    schema, rules = plan_graph(rules, names, tables, history.stored_labels, inputs.mapping.indexes)
    ownership = history.find_ownership(schema, rules, names, tables)
    notes = (note for rule in rules for note in _type_notes(rule, tables[rule.entry.source]))
    for note in dict.fromkeys([*notes, *history.notices]):
        workers.progress.notify(note)
    jobs = [
        BatchJob(batch, table.columns, [rule for rule in rules if rule.entry.source == name])
        for name, table in tables.items()
        for batch in table.batches()
    ]

    def finish(workers: Workers, resolved: ResolvedGraph[Any]) -> SourceDetails:
        tasks = find_batches_with_rejects(jobs, resolved, scratch)
        row_counts = account_for_rows(schema, rules, jobs, tasks, rejects, workers, resolved)
        if ownership:
            add_rejected_rows(ownership, schema, rules, names, tables, tasks, workers)
        return SourceDetails(
            sources=row_counts["sources"],
            entries=row_counts["entries"],
            load_record=history.new_load_record(),
        )

    return KeyedSource(
        schema,
        inputs.paths,
        {"mapping": _mapping_digest(inputs)},
        estimate=partial(_estimate_size, jobs),
        plan=lambda *_: jobs,
        read=partial(read_job, schema),
        finish=finish,
        can_reuse=not streams,
        writing=history.recording,
        ownership=ownership,
    )


def _is_frame(value: object) -> bool:
    protocols = ("__arrow_c_stream__", "__arrow_c_array__")
    return isinstance(value, pl.LazyFrame) or any(hasattr(value, name) for name in protocols)


def _take_objects(
    mapping: Mapping[str, Any], section: str, is_object: Callable[[Any], bool]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Separate a mapping that is given as Python data from the objects in one of its sections."""
    data = dict(mapping)
    items = data.get(section)
    objects = {}
    if isinstance(items, dict):
        objects = {name: item for name, item in items.items() if is_object(item)}
        data[section] = {name: item for name, item in items.items() if name not in objects}
    return data, objects


def _check_file_columns(mapping: TableMapping, source: Source, files: SourceFiles) -> None:
    """Check the names that entries use, if every file of the source shows its columns cheaply."""
    names = set()
    for file, partitions in files.items():
        file_names = peek_columns(file, source.read_options)
        if file_names is None:
            return
        names |= {*file_names, *partitions}
    _check_columns(mapping, source, names)


def _check_columns(mapping: TableMapping, source: Source, names: Iterable[str]) -> None:
    """Raise if an entry uses a column that is not among the source's."""
    columns = sorted(column_for(name) for name in {*names, source.row_number} if name is not None)
    for entry in mapping.entries:
        if entry.source == source.name:
            for written in entry.expressions():
                check_column_names(written, source.name, columns)


def _type_notes(rule: Rule, table: ScannedTable) -> Iterator[str]:
    """Yield the notes on why a column is text, for those that become properties unchanged."""
    for output in rule.properties.values():
        if output.is_key:
            continue
        for expression in output.expressions:
            if not expression.sql and (note := table.columns[expression.columns[0]].note):
                yield note


def _mapping_digest(inputs: MappedInputs) -> str:
    """Return a digest of the mapping, by which CSVs from an earlier run are known to be current."""
    # After a move, the same files can belong to other sources, so the digest has which are whose.
    files_by_source = {
        name: [(file.name, partitions) for file, partitions in files.items()]
        for name, files in inputs.files.items()
    }
    data = inputs.document.data
    if inputs.databases:
        # A digest of a password would let a reader of the manifest test guesses.
        addresses = {name: describe(address) for name, address in inputs.databases.items()}
        data = data | {"databases": addresses}
    content = json.dumps([data, files_by_source])
    return f"sha256:{hashlib.sha256(content.encode()).hexdigest()}"


def _estimate_size(jobs: list[BatchJob]) -> GraphSize:
    """Estimate the graph's size. It is too low for a source that `explode` gives more rows."""
    nodes = node_values = relationships = relationship_values = text_bytes = spilled_bytes = 0
    for job in jobs:
        rows = sum(split.chunk.rows for split in job.batch)
        size = sum(split.chunk.bytes for split in job.batch)
        text_columns = {name for name, column in job.columns.items() if column.has_variable_size}
        fixed_bytes = _FIXED_VALUE_BYTES * rows * (len(job.columns) - len(text_columns))
        batch_text_bytes = max(size - fixed_bytes, 0)
        for rule in job.rules:
            used = {column for output in rule.properties.values() for column in output.columns}
            rule_text_bytes = (
                batch_text_bytes * len(used & text_columns) // max(len(text_columns), 1)
            )
            values = rows * len(rule.properties)
            text_bytes += rule_text_bytes
            if isinstance(rule, NodeRule):
                nodes += rows
                node_values += values
            else:
                relationships += rows
                relationship_values += values
            is_read_again = job.rereads_nodes and isinstance(rule, NodeRule)
            if not is_read_again:
                spilled_bytes += rule_text_bytes + _SPILLED_VALUE_BYTES * values
    return GraphSize(
        nodes,
        relationships,
        node_values,
        text_bytes,
        relationship_values,
        scratch_bytes=spilled_bytes + _SPILLED_RELATIONSHIP_BYTES * relationships,
        advice="Try fewer rows or properties",
    )
