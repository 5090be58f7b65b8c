"""Sort the files and folders that a user names into files of trees and files of events.

Trees come as Avro or as JSON. Events come as a JSON *extract* from Elasticsearch, as an Avro
*summary*, or as a CSV *sheet*. Events are read whole here, but of trees only the Avro headers are.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import polars as pl

from cormel_import.errors import BadFileError, CormelError
from cormel_import.files import Paths
from cormel_import.files.fetch_manifests import find_fetches, notify_of_fetches
from cormel_import.files.input_paths import JSON_EXTENSIONS, as_paths, extension_of, list_files
from cormel_import.formats.avro.container import Container, FileSplit, open_container, split_file
from cormel_import.formats.avro.schema import AvroType, SchemaError, parse_schema
from cormel_import.formats.detection import FileFormat, format_by_extension, read_start
from cormel_import.formats.text.delimited import NoHeaderError
from cormel_import.progress import Progress
from cormel_import.results.diagnostics import DamagedFile
from cormel_import.sources.cormel.avro.conversion import holds_json_trees, json_to_avro
from cormel_import.sources.cormel.avro.schema_check import check_tree_schema, holds_trees
from cormel_import.sources.events.completeness import find_missing_hits
from cormel_import.sources.events.event_table import EVENT_FIELDS
from cormel_import.sources.events.extract import Extract, NotEventsError, read_extract
from cormel_import.sources.events.sheets import read_sheet, read_sheet_header
from cormel_import.sources.events.summary import holds_events, read_summary

_SHEET_EXTENSIONS = (".csv", ".tsv")
_EXTENSIONS = (".avro", *JSON_EXTENSIONS, *_SHEET_EXTENSIONS)
_TREES_AMONG_EVENTS = "holds CorMel trees, where events are wanted"


@dataclass
class TreeInputs:
    """Holds the files of trees and the events of one run, in input order."""

    skip_damaged: bool = False
    trees: list[Container] = field(default_factory=list)
    event_files: dict[Path, pl.DataFrame] = field(default_factory=dict)
    damaged: list[BadFileError] = field(default_factory=list)
    # Sentences about skipped and incomplete files. If the input has no trees, they become part of
    # that error. Otherwise they are passed to `Progress.notify`.
    notices: list[str] = field(default_factory=list)
    # The notices about incomplete extracts again, without folder names, for the report's page.
    warnings: list[str] = field(default_factory=list)

    @property
    def events(self) -> pl.DataFrame | None:
        """Return the events of all files, or None if there is no file of events."""
        return pl.concat(self.event_files.values()) if self.event_files else None

    @property
    def paths(self) -> list[Path]:
        """Return the files of trees, and then those of events."""
        return [*(file.path for file in self.trees), *self.event_files]

    @property
    def size(self) -> int:
        """Return the total size of the tree files in bytes."""
        return sum(file.size for file in self.trees)

    def undamaged_trees(self) -> list[Container]:
        """Return the tree files, without any that a pass over a copy has found damaged."""
        damaged_paths = {error.path for error in self.damaged}
        return [file for file in self.trees if file.path not in damaged_paths]

    def splits(self) -> list[FileSplit]:
        """Divide the undamaged tree files into the units that workers decode."""
        return [split for file in self.undamaged_trees() for split in split_file(file)]

    def damage_report(self) -> list[DamagedFile]:
        """List the skipped damaged files for a command's result."""
        return [{"name": error.path.name, "cause": error.cause} for error in self.damaged]


class _ListedFile(NamedTuple):
    path: Path
    # True if the user named the file, and not just its folder.
    is_explicit: bool
    # False if it was named only as a source of events.
    accepts_trees: bool


def detect_input_format(path: Path) -> FileFormat:
    """Return AVRO, JSON or TEXT: by the file's extension, or else by how it starts.

    A file in any other format goes to the reader whose error will best describe it.
    """
    if extension_of(path) in _EXTENSIONS:
        return format_by_extension(path)
    start = read_start(path)
    if start.looks_like_json:
        return FileFormat.JSON
    is_table = start.format in (FileFormat.TEXT, FileFormat.PARQUET, FileFormat.SQLITE)
    return FileFormat.TEXT if is_table else FileFormat.AVRO


def read_inputs(
    paths: Paths = (),
    events: Paths = (),
    skip_damaged: bool = False,
    scratch: Path | None = None,
    schema: str | None = None,
) -> TreeInputs:
    """Read the headers of tree files, and all events. Only events are taken from `events`.

    Trees in JSON are copied to `scratch` as Avro, with `schema` or else the standard schema.
    """
    inputs = TreeInputs(skip_damaged)
    files = _list_inputs(paths, events, inputs.notices)
    extracts: dict[Path, Extract] = {}
    skipped = []
    for file in files.values():
        path = file.path
        try:
            if not path.name.isprintable():
                raise BadFileError(
                    path, "has a name with control characters or invalid bytes: rename it"
                )
            file_format = detect_input_format(path)
            if file_format == FileFormat.AVRO:
                _add_avro(inputs, file)
            elif file_format == FileFormat.TEXT:
                _add_sheet(inputs, file, files.keys())
            elif not holds_json_trees(path):
                extracts[path] = read_extract(path)
                inputs.event_files[path] = extracts[path].events
            elif file.accepts_trees and scratch:
                inputs.trees.append(json_to_avro(path, schema, scratch))
            else:
                raise NotEventsError(path, _TREES_AMONG_EVENTS)
        except BadFileError as error:
            if isinstance(error, NotEventsError) and not file.is_explicit:
                skipped.append(str(path))
            elif skip_damaged:
                inputs.damaged.append(error)
            else:
                raise
    if skipped:
        inputs.notices.append(f"Skipped, with no events to add: {', '.join(skipped)}.")
    _warn_of_incomplete_extracts(inputs, extracts)
    _drop_redundant_summaries(inputs, extracts)
    if as_paths(events) and not inputs.event_files and not inputs.damaged:
        raise CormelError(f"There are no events in {', '.join(map(str, as_paths(events)))}.")
    return inputs


def input_bytes(paths: Paths) -> int:
    """Return the total size of the input files, without reading them."""
    return sum(file.path.stat().st_size for file in list_files(paths, [], _EXTENSIONS))


def read_event_inputs(events: Paths, progress: Progress) -> tuple[TreeInputs, pl.DataFrame]:
    """Read the inputs of a command that takes only events, and return them with all the events."""
    notify_of_fetches(find_fetches(events, "events"), progress)
    with progress.stage("read events"):
        inputs = read_inputs(events=events)
    if inputs.events is None:
        raise CormelError("No event files were named.")
    for notice in inputs.notices:
        progress.notify(notice)
    return inputs, inputs.events


def read_tree_inputs(
    paths: Paths,
    events: Paths,
    skip_damaged: bool,
    scratch: Path,
    progress: Progress,
    schema: str | None = None,
) -> TreeInputs:
    """Read the inputs of a command that needs trees, and show the notices about them."""
    with progress.stage("read events"):
        inputs = read_inputs(paths, events, skip_damaged, scratch, schema)
    require_trees(inputs)
    for notice in inputs.notices:
        progress.notify(notice)
    return inputs


def require_trees(inputs: TreeInputs) -> None:
    """Raise if there is no file of trees, and say what became of the other files."""
    if not inputs.trees:
        details = [*map(str, inputs.damaged), *inputs.notices]
        details += [f"{path} holds events." for path in inputs.event_files]
        raise CormelError(" ".join(["The input has no usable file of CorMel trees.", *details]))


def read_schema(file: Container) -> AvroType:
    """Parse the schema in an Avro file's header."""
    try:
        return parse_schema(file.schema)
    except SchemaError as error:
        raise BadFileError(file.path, f"has a schema that cannot be used: {error}") from None


def _list_inputs(paths: Paths, events: Paths, notices: list[str]) -> dict[Path, _ListedFile]:
    """Return each file by its real path, in input order, which is by file name."""
    files = {}
    for named_paths, accepts_trees in ((events, False), (paths, True)):
        for file in list_files(named_paths, notices, _EXTENSIONS):
            files[file.path.resolve()] = _ListedFile(file.path, file.is_explicit, accepts_trees)
    real_paths = sorted(files, key=lambda real_path: (files[real_path].path.name, real_path))
    return {real_path: files[real_path] for real_path in real_paths}


def _add_avro(inputs: TreeInputs, file: _ListedFile) -> None:
    path = file.path
    container = open_container(path)
    schema = read_schema(container)
    if holds_trees(schema):
        if file.accepts_trees:
            try:
                check_tree_schema(schema)
            except SchemaError as error:
                raise BadFileError(path, f"has another schema than CorMel's: {error}") from None
            inputs.trees.append(container)
        elif file.is_explicit:
            raise BadFileError(path, _TREES_AMONG_EVENTS)
    elif holds_events(schema):
        inputs.event_files[path] = read_summary(path)
    else:
        raise BadFileError(
            path,
            f"has another schema ({schema.name or schema.kind}): it holds neither CorMel trees "
            "(USegment) nor events (AppEventSummary)",
        )


def _add_sheet(inputs: TreeInputs, file: _ListedFile, all_real_paths: Collection[Path]) -> None:
    path = file.path
    try:
        header = read_sheet_header(path)
    except NoHeaderError as error:
        cause = (
            f"is not an Avro file, JSON or a table of events: it {error.cause}. "
            "For a table of spans, name its columns with --column"
        )
        # Another CSV in the folder may be skipped. But a job's part file, such as `part-00000`,
        # belongs to the input, so it is damaged if it is none of these.
        is_named_as_table = extension_of(path) in _SHEET_EXTENSIONS
        raise (NotEventsError if is_named_as_table else BadFileError)(path, cause) from None
    # Two tables that we write only repeat events: that of `--unmatched`, and `fum.csv` if its
    # summary `fum.avro` is among the inputs.
    is_unmatched_report = header[:2] == ["File", "Position"]
    has_summary = "extractName" in header and path.with_suffix(".avro").resolve() in all_real_paths
    if has_summary or (is_unmatched_report and not file.is_explicit):
        inputs.notices.append(f"Skipped: {path}, which only repeats events.")
    else:
        inputs.event_files[path] = read_sheet(path)


def _drop_redundant_summaries(inputs: TreeInputs, extract_paths: Collection[Path]) -> None:
    """Drop a summary that has the same events as the extract beside it, as `fum.avro` has."""
    for extract_path in extract_paths:
        summary_path = extract_path.with_suffix(".avro")
        if summary_path != extract_path and summary_path in inputs.event_files:
            extract_events = inputs.event_files[extract_path].select(list(EVENT_FIELDS))
            summary_events = inputs.event_files[summary_path].select(list(EVENT_FIELDS))
            if extract_events.equals(summary_events):
                del inputs.event_files[summary_path]


def _warn_of_incomplete_extracts(inputs: TreeInputs, extracts: dict[Path, Extract]) -> None:
    missing_hits = find_missing_hits({path: extract.pages for path, extract in extracts.items()})
    for path, extract in extracts.items():
        problems = [*dict.fromkeys(missing_hits.get(path, ())), *extract.faults]
        if problems:
            sentence = f"is incomplete: {'; '.join(problems)}."
            inputs.notices.append(f"{path} {sentence}")
            inputs.warnings.append(f"{path.name} {sentence}")
