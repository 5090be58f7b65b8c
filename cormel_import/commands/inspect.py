"""`inspect`: look into Avro files, whether of CorMel trees or not."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from cormel_import.avro.container import Container, Span, open_container, split
from cormel_import.avro.decoder import Decoder
from cormel_import.avro.schema import SchemaError
from cormel_import.cormel.census import Census, Tally, census, tally_span
from cormel_import.cormel.conversion import json_records
from cormel_import.cormel.tree_schema import check_tree_schema, holds_trees
from cormel_import.inputs import Paths, files_ending, read_schema
from cormel_import.progress import Progress
from cormel_import.workers import start_workers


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


def inspect(
    inputs: Paths, *, workers: int | None = None, progress: Progress | None = None
) -> Inspected:
    """Count, per file and in all. Every record is checked on the way."""
    progress = progress or Progress()
    files = _avro_files(inputs, progress)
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
            size=file.size,
            codec=file.codec,
            record_type=read_schema(file).name or read_schema(file).kind,
            holds_trees=has_trees[file.path],
        )
        for file in files
    ]
    return Inspected(described, census([tally for found in tallies.values() for tally in found]))


def inspect_schemas(inputs: Paths, *, progress: Progress | None = None) -> list[Any]:
    """The files' schemas, each one once."""
    files = _avro_files(inputs, progress or Progress())
    for file in files:
        read_schema(file)
    return [json.loads(text) for text in dict.fromkeys(file.schema for file in files)]


def inspect_records(inputs: Paths, *, progress: Progress | None = None) -> Iterator[Any]:
    """Every record, as values that `json.dumps` takes and that `select` reads back."""
    for file in _avro_files(inputs, progress or Progress()):
        # Our decoder goes first: it refuses the counts and depths that would exhaust fastavro.
        for batch in Decoder(file, {}).batches(Span(file, file.body, file.size)):
            yield from json_records(file, batch.span)


def _avro_files(inputs: Paths, progress: Progress) -> list[Container]:
    return [open_container(path) for path in files_ending(inputs, (".avro",), progress)]


def _has_trees(file: Container) -> bool:
    try:
        check_tree_schema(schema := read_schema(file))
    except SchemaError:
        return False
    return holds_trees(schema)
