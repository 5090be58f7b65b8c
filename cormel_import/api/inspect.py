"""`inspect`: look into files of traces, or into Avro files, whether of CorMel trees or not."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cormel_import.api import signatures
from cormel_import.api.options import parse_options, takes
from cormel_import.engine.workers import start_workers
from cormel_import.errors import BadFileError, CormelError
from cormel_import.files import Paths
from cormel_import.files.input_paths import JSON_ENDINGS, list_files
from cormel_import.files.working_folders import working_folder
from cormel_import.formats.avro.container import Container, open_container, split
from cormel_import.formats.avro.records import read_records
from cormel_import.formats.avro.schema import SchemaError
from cormel_import.formats.recursion import with_deep_stack
from cormel_import.progress import Progress
from cormel_import.sources.cormel.avro.conversion import holds_json_trees, json_to_avro
from cormel_import.sources.cormel.avro.schema_check import check_tree_schema, holds_trees
from cormel_import.sources.cormel.avro.statistics import Census, Tally, census, tally_span
from cormel_import.sources.cormel.inputs import format_of, read_schema
from cormel_import.sources.spans.readers.detection import find_traces

if TYPE_CHECKING:
    from cormel_import.api.traces.inspecting import InspectedTraces


@dataclass(frozen=True)
class FileCensus(Census):
    name: str
    size: int
    codec: str
    record_type: str
    holds_trees: bool


@dataclass(frozen=True)
class Inspected:
    files: list[FileCensus]
    total: Census


@takes(signatures.Inspect)
def inspect(options: signatures.Inspect) -> "Inspected | InspectedTraces":
    """Count, per file and in all. Every record is checked on the way."""
    if traces := find_traces(options.inputs, options.columns):
        from cormel_import.api.traces import inspecting

        return inspecting.inspect(traces, options)
    with _avro_files(options.inputs, options.progress) as files:
        return _inspect(files, options.workers, options.progress)


def _inspect(files: list[Container], workers: int | None, progress: Progress) -> Inspected:
    has_trees = {file.path: _has_trees(file) for file in files}
    jobs = [(span, has_trees[file.path]) for file in files for span in split(file)]
    tallies: dict[Path, list[Tally]] = defaultdict(list)
    with start_workers(workers, sum(file.size for file in files), progress) as pool:
        for (span, _), found in zip(jobs, pool.map("count", tally_span, jobs), strict=True):
            tallies[span.file.path] += found
    described = [
        FileCensus(
            **asdict(census(tallies[file.path])),
            name=file.path.name,
            size=file.path.stat().st_size,
            codec="json" if file.is_copy else file.codec,
            record_type=read_schema(file).name or read_schema(file).kind,
            holds_trees=has_trees[file.path],
        )
        for file in files
    ]
    return Inspected(described, census([tally for found in tallies.values() for tally in found]))


def inspect_schemas(
    inputs: Paths, *, columns: Sequence[str] = (), progress: Progress | None = None
) -> list[Any]:
    """The files' schemas, each one once. For traces, one: their attributes' types, by label."""
    options = _options(inputs, columns, progress)
    if traces := find_traces(options.inputs, options.columns):
        from cormel_import.api.traces import inspecting

        return [inspecting.attribute_types(traces, options)]
    with _avro_files(options.inputs, options.progress) as files:
        for file in files:
            read_schema(file)
    return [json.loads(text) for text in dict.fromkeys(file.schema for file in files)]


def inspect_records(
    inputs: Paths, *, columns: Sequence[str] = (), progress: Progress | None = None
) -> Iterator[Any]:
    """Every record or trace, as values that `json.dumps` takes and that `select` reads back."""
    options = _options(inputs, columns, progress)
    if traces := find_traces(options.inputs, options.columns):
        from cormel_import.api.traces import inspecting

        yield from inspecting.each_trace(traces, options)
        return
    with _avro_files(options.inputs, options.progress) as files:
        for file in files:
            read_schema(file)
            some = partial(_next_records, read_records(file))
            while records := with_deep_stack(some):
                yield from records


def _options(
    inputs: Paths, columns: Sequence[str], progress: Progress | None
) -> signatures.Inspect:
    arguments = {"inputs": inputs, "columns": columns, "progress": progress}
    return parse_options(signatures.Inspect, arguments)


def _next_records(records: Iterator[Any]) -> list[Any]:
    return list(islice(records, 100))


@contextmanager
def _avro_files(inputs: Paths, progress: Progress) -> Iterator[list[Container]]:
    """Trees in JSON come as working copies."""
    notices: list[str] = []
    files = []
    with working_folder() as scratch:
        for listed in list_files(inputs, notices, (".avro", *JSON_ENDINGS)):
            path = listed.path
            if format_of(path) != "json":
                files.append(open_container(path))
            elif _is_tree_json(path, listed.named):
                files.append(json_to_avro(path, None, scratch))
            elif listed.named:
                raise BadFileError(path, "is JSON, and not of trees. For events, use `events`")
            else:
                notices.append(f"Passed over: {path}.")
        if not files:
            raise CormelError(" ".join(["The input has no Avro file, and no trees.", *notices]))
        for notice in notices:
            progress.notice(notice)
        yield files


def _is_tree_json(path: Path, named: bool) -> bool:
    try:
        return holds_json_trees(path)
    except BadFileError:
        if named:
            raise
        return False


def _has_trees(file: Container) -> bool:
    try:
        check_tree_schema(schema := read_schema(file))
    except SchemaError:
        return False
    return holds_trees(schema)
