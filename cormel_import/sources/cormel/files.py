"""Implement `TraceFiles` for CorMel trees and their events."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cormel_import.engine.source import SourceOpener
from cormel_import.engine.workers import Workers
from cormel_import.engine.workspace import workspace
from cormel_import.errors import BadFileError, CormelError
from cormel_import.formats.avro.container import open_container
from cormel_import.formats.avro.schema import SchemaError, parse_schema
from cormel_import.formats.detection import FileFormat
from cormel_import.formats.text.json_values import read_json_values
from cormel_import.results.traces import AppendResult, InspectResult
from cormel_import.sources.cormel.avro import inspection
from cormel_import.sources.cormel.avro.schema_check import check_tree_schema
from cormel_import.sources.cormel.batch import TERMS
from cormel_import.sources.cormel.file_store import WRITERS, TreeFileStore
from cormel_import.sources.cormel.inputs import (
    TreeInputs,
    detect_input_format,
    input_bytes,
    read_tree_inputs,
)
from cormel_import.sources.cormel.resolver import pipeline
from cormel_import.sources.cormel.source import TreeSource
from cormel_import.sources.events.accounting import EventReports
from cormel_import.sources.trace_files import AppendTarget, InputSettings


@dataclass(frozen=True)
class TreeFiles:
    """Input files that hold no spans, and so should hold CorMel trees."""

    settings: InputSettings

    terms = TERMS
    copy_extensions = tuple(WRITERS)

    @contextmanager
    def open_store(self) -> Iterator[TreeFileStore]:
        """Read the files' headers and the events, and yield the store of all their trees."""
        settings = self.settings
        size = input_bytes(settings.inputs)
        module = TreeFileStore.__module__
        with workspace(settings.workers, size, settings.progress, module) as (workers, scratch):
            inputs = self._read_inputs(scratch)
            if settings.schema and not any(file.is_copy for file in inputs.trees):
                raise CormelError("--schema is for trees in JSON, and the input has none.")
            if settings.ignore_events:
                inputs.event_files.clear()
            self._event_reports.check(inputs.events)
            yield TreeFileStore(inputs, workers, scratch, self._event_reports)

    def source_opener(self) -> SourceOpener[TreeSource]:
        """Return the opener of the source that runs CorMel's resolver."""
        settings = self.settings

        def open_source(scratch: Path, _: Workers) -> TreeSource:
            inputs = self._read_inputs(scratch)
            return TreeSource(inputs, settings.filter_first, settings.skip_ae, self._event_reports)

        return SourceOpener(open_source, input_bytes(settings.inputs), pipeline.__name__)

    def append(self, target: AppendTarget) -> AppendResult:
        """Add the trees, and then apply the new events and those that the store has kept."""
        # The database driver takes a while to import, so other commands do without it.
        from cormel_import.sources.cormel.database.append_run import append_files

        return append_files(self.settings, target)

    def statistics(self) -> InspectResult:
        """Count the records of any Avro files, and the segments of those that hold trees."""
        return inspection.statistics(self.settings)

    def schemas(self) -> list[Any]:
        """Return the distinct Avro schemas."""
        return inspection.schemas(self.settings)

    def records(self) -> Iterator[Any]:
        """Yield each Avro record."""
        return inspection.records(self.settings)

    @property
    def _event_reports(self) -> EventReports:
        return EventReports.from_paths(self.settings.unmatched, self.settings.keys)

    def _read_inputs(self, scratch: Path) -> TreeInputs:
        settings = self.settings
        schema = _read_tree_schema(Path(settings.schema)) if settings.schema else None
        return read_tree_inputs(
            settings.inputs,
            settings.events,
            settings.skip_damaged,
            scratch,
            settings.progress,
            schema,
        )


def _read_tree_schema(path: Path) -> str:
    """Return the schema in a `.avsc` file or in an Avro file's header, if it is one of trees."""
    if detect_input_format(path) == FileFormat.JSON:
        _, value = next(read_json_values(path))
        schema = json.dumps(value)
    else:
        schema = open_container(path).schema
    try:
        check_tree_schema(parse_schema(schema))
    except SchemaError as error:
        raise BadFileError(path, f"has no schema of CorMel trees: {error}") from None
    return schema
