"""A mapping and its tables as a keyed source."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from cormel_import.engine.keyed.pipeline import Resolved
from cormel_import.engine.source import KeyedSource
from cormel_import.engine.workers import Workers
from cormel_import.errors import CormelError
from cormel_import.files import PathLike
from cormel_import.files.rejects import RejectWriter
from cormel_import.formats.column_names import column_for
from cormel_import.formats.tabular.readers import peek_columns
from cormel_import.graph.schema import GraphSize
from cormel_import.neo4j.bolt.load_record import LOAD_RECORD
from cormel_import.neo4j.bolt.stored_schema import StoredGraph
from cormel_import.progress import Progress
from cormel_import.sources.tables.inference.history import History
from cormel_import.sources.tables.inference.scan import Table, survey
from cormel_import.sources.tables.inference.source_files import Files, find_files
from cormel_import.sources.tables.mapping.document import Document, check_form, read_document
from cormel_import.sources.tables.mapping.errors import Mistake
from cormel_import.sources.tables.mapping.expressions import check_names
from cormel_import.sources.tables.mapping.model import TableMapping, parse_mapping
from cormel_import.sources.tables.transform.endpoints import check_end_labels
from cormel_import.sources.tables.transform.graph_schema import plan_graph
from cormel_import.sources.tables.transform.prescan import look_ahead
from cormel_import.sources.tables.transform.row_accounting import settle
from cormel_import.sources.tables.transform.rules import NodeRule, Rule, compile_rules
from cormel_import.sources.tables.transform.split_reader import Job, read_job


@dataclass(frozen=True)
class Inputs:
    """A mapping whose form is right, with the files or the frame of each source."""

    document: Document
    mapping: TableMapping
    files: dict[str, Files]
    frames: dict[str, Any]
    history: History

    @property
    def paths(self) -> list[Path]:
        return list(dict.fromkeys(file for own in self.files.values() for file in own))


@contextmanager
def telling_mistakes(document: Document) -> Iterator[None]:
    try:
        yield
    except Mistake as mistake:
        error = document.error(mistake)
        for note in getattr(mistake, "__notes__", ()):
            error.add_note(note)
        raise error from None


def find_inputs(
    given: PathLike | Mapping[str, Any],
    frames: Mapping[str, Any],
    progress: Progress,
    stored: StoredGraph | None = None,
    all_new: bool = False,
) -> Inputs:
    """Raises every mistake that shows without reading more than the start of each file."""
    if isinstance(given, Mapping):
        declared = given.get("sources")
        inline = (
            {n: own for n, own in declared.items() if is_frame(own)}
            if isinstance(declared, dict)
            else {}
        )
        frames = inline | dict(frames)
        others = (
            {"sources": {n: own for n, own in given["sources"].items() if n not in inline}}
            if inline
            else {}
        )
        document, folder = (
            Document(json.loads(json.dumps(dict(given) | others, default=str))),
            Path(),
        )
    else:
        document, folder = read_document(Path(given)), Path(given).parent
    check_frames(frames)
    with telling_mistakes(document):
        check_form(document.data)
        mapping, notices = parse_mapping(document.data, frames), list[str]()
        history = History.read(mapping, stored, all_new)
        check_end_labels(mapping, history.labels)
        files = {
            n: find_files(own, folder, notices)
            for n, own in mapping.sources.items()
            if n not in frames
        }
        for name, found in files.items():
            _check_columns(mapping, name, found)
    for notice in dict.fromkeys(notices):
        progress.notice(notice)
    return Inputs(document, mapping, files, dict(frames), history)


def is_frame(given: object) -> bool:
    protocols = ("__arrow_c_stream__", "__arrow_c_array__")
    return isinstance(given, pl.LazyFrame) or any(hasattr(given, name) for name in protocols)


def check_frames(frames: Mapping[str, Any]) -> None:
    for name, frame in frames.items():
        if not is_frame(frame):
            raise CormelError(
                f"The source {name} is a {type(frame).__name__}, not a polars or Arrow frame."
            )


def tables_source(
    inputs: Inputs,
    rejects: RejectWriter,
    scratch: Path,
    workers: Workers,
) -> KeyedSource:
    history = inputs.history
    sources = inputs.mapping.sources
    tables = survey(sources, inputs.files, inputs.frames, workers, scratch, history.readings)
    tables = {
        name: history.numbered(table, name in inputs.frames) for name, table in tables.items()
    }
    rules, names = look_ahead(compile_rules(inputs.mapping, tables), tables, workers)
    schema, rules = plan_graph(history.fitted(rules, names, tables), names, tables, history.labels)
    for notice in dict.fromkeys(
        note for rule in rules for note in _notes(rule, tables[rule.entry.source])
    ):
        workers.progress.notice(notice)
    jobs = [
        Job(split, table.columns, [rule for rule in rules if rule.entry.source == name])
        for name, table in tables.items()
        for split in table.splits
    ]

    def finish(workers: Workers, done: Resolved[Any]) -> dict[str, Any]:
        accounts = settle(schema, rules, jobs, rejects, scratch, workers, done)
        history.prepare_append()
        return accounts | {LOAD_RECORD: history.as_json()}

    # The same files can be other sources' after a move, so the digest has which are whose.
    everything = [
        inputs.document.data,
        {n: [(f.name, c) for f, c in own.items()] for n, own in inputs.files.items()},
    ]
    return KeyedSource(
        schema,
        inputs.paths,
        {"mapping": f"sha256:{hashlib.sha256(json.dumps(everything).encode()).hexdigest()}"},
        estimate=partial(_estimate, jobs),
        plan=lambda *_: jobs,
        read=partial(read_job, schema),
        finish=finish,
        can_reuse=not inputs.frames,
    )


def _check_columns(mapping: TableMapping, name: str, files: Files) -> None:
    source, outer = mapping.sources[name], set()
    for file, constants in files.items():
        if (own := peek_columns(file, source.reading)) is None:
            return
        outer |= {*own, *constants, *filter(None, [source.row_number])}
    columns = sorted(map(column_for, outer))
    for entry in (entry for entry in mapping.entries if entry.source == name):
        for value in entry.values():
            check_names(value, name, columns)


def _notes(rule: Rule, table: Table) -> Iterator[str]:
    """For the columns that become properties as they are."""
    for output in (own for own in rule.properties.values() if not own.is_key):
        for value in output.values:
            if not value.sql and (note := table.columns[value.columns[0]].note):
                yield note


def _estimate(jobs: list[Job]) -> GraphSize:
    """A source with `explode` has more rows than this knows of."""
    counts: Counter[str] = Counter()
    for job in jobs:
        piece, texts = job.split.piece, {n for n, own in job.columns.items() if own.is_text}
        for rule in job.rules:
            kind = "nodes" if isinstance(rule, NodeRule) else "links"
            used = {column for own in rule.properties.values() for column in own.columns}
            # In a file, a number or a date takes about as much as in the CSVs.
            all_text = max(piece.bytes - 6 * piece.rows * (len(job.columns) - len(texts)), 0)
            text = all_text * len(used & texts) // max(len(texts), 1)
            values = piece.rows * len(rule.properties)
            counts.update({kind: piece.rows, f"{kind} values": values, "text": text})
            counts["spilled"] += 0 if piece.is_quick and kind == "nodes" else text + 8 * values
    return GraphSize(
        counts["nodes"],
        counts["links"],
        counts["nodes values"],
        counts["text"],
        counts["links values"],
        scratch_bytes=counts["spilled"] + 35 * counts["links"],
        advice="Try fewer rows or properties",
    )
