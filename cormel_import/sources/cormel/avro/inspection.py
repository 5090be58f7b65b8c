"""Answer `inspect` for Avro files of any schema, and for CorMel trees in JSON."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from cormel_import.engine.workers import start_workers
from cormel_import.errors import BadFileError, CormelError
from cormel_import.files.input_paths import JSON_EXTENSIONS, list_files
from cormel_import.files.working_folders import working_folder
from cormel_import.formats.avro.container import Container, open_container, split_file
from cormel_import.formats.avro.records import read_records
from cormel_import.formats.avro.schema import SchemaError
from cormel_import.formats.detection import FileFormat
from cormel_import.formats.recursion import run_with_deep_stack
from cormel_import.results.traces import AvroFileStatistics, InspectResult
from cormel_import.sources.cormel.avro.conversion import holds_json_trees, json_to_avro
from cormel_import.sources.cormel.avro.schema_check import check_tree_schema, holds_trees
from cormel_import.sources.cormel.avro.statistics import BatchCounts, count_split, total_statistics
from cormel_import.sources.cormel.inputs import detect_input_format, read_schema
from cormel_import.sources.trace_files import InputSettings

# Records are decoded on a thread with a deep stack, this many at a time.
_RECORDS_PER_STEP = 100


def statistics(settings: InputSettings) -> InspectResult:
    """Return the counts of each file and of all. Every record is checked on the way."""
    with _open_avro_files(settings) as files:
        has_trees = {file.path: _has_usable_trees(file) for file in files}
        jobs = [
            (file_split, has_trees[file.path]) for file in files for file_split in split_file(file)
        ]
        size = sum(file.size for file in files)
        with start_workers(settings.workers, size, settings.progress) as workers:
            results = workers.map("count", count_split, jobs)
    batches: dict[Path, list[BatchCounts]] = defaultdict(list)
    for (file_split, _), counts in zip(jobs, results, strict=True):
        batches[file_split.file.path] += counts
    file_statistics = [
        AvroFileStatistics(
            **asdict(total_statistics(batches[file.path])),
            name=file.path.name,
            size=file.path.stat().st_size,
            codec="json" if file.is_copy else file.codec,
            record_type=read_schema(file).name or read_schema(file).kind,
            holds_trees=has_trees[file.path],
        )
        for file in files
    ]
    total = total_statistics([batch for counts in results for batch in counts])
    return InspectResult(kind="tree", files=file_statistics, total=total)


def schemas(settings: InputSettings) -> list[Any]:
    """Return each distinct schema as a JSON value."""
    with _open_avro_files(settings) as files:
        return [json.loads(text) for text in dict.fromkeys(file.schema for file in files)]


def records(settings: InputSettings) -> Iterator[Any]:
    """Yield every record as a JSON value."""
    with _open_avro_files(settings) as files:
        for file in files:
            read_batch = partial(_take_records, read_records(file))
            while batch := run_with_deep_stack(read_batch):
                yield from batch


def _take_records(stream: Iterator[Any]) -> list[Any]:
    return list(islice(stream, _RECORDS_PER_STEP))


@contextmanager
def _open_avro_files(settings: InputSettings) -> Iterator[list[Container]]:
    """Yield the input's Avro files, with a temporary Avro copy of each JSON file of trees."""
    notices: list[str] = []
    files = []
    with working_folder() as scratch:
        for listed in list_files(settings.inputs, notices, (".avro", *JSON_EXTENSIONS)):
            path = listed.path
            if detect_input_format(path) != FileFormat.JSON:
                files.append(open_container(path))
            elif _is_tree_json(path, listed.is_explicit):
                files.append(json_to_avro(path, None, scratch))
            elif listed.is_explicit:
                raise BadFileError(path, "is JSON, and not of trees. For events, use `events`")
            else:
                notices.append(f"Skipped: {path}.")
        if not files:
            raise CormelError(" ".join(["The input has no Avro file, and no trees.", *notices]))
        for notice in notices:
            settings.progress.notify(notice)
        for file in files:
            # This refuses a schema that cannot be used, and names its file.
            read_schema(file)
        yield files


def _is_tree_json(path: Path, was_named: bool) -> bool:
    """Return True for JSON trees. Invalid JSON is an error only in a file that the user named."""
    try:
        return holds_json_trees(path)
    except BadFileError:
        if was_named:
            raise
        return False


def _has_usable_trees(file: Container) -> bool:
    schema = read_schema(file)
    try:
        check_tree_schema(schema)
    except SchemaError:
        return False
    return holds_trees(schema)
