"""Implement `TraceFiles` for distributed traces, in any of their file formats."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cormel_import.engine.source import KeyedSource, SourceOpener
from cormel_import.engine.workers import Workers
from cormel_import.engine.workspace import workspace
from cormel_import.formats.column_names import name_of
from cormel_import.graph.values import neo4j_type
from cormel_import.results.traces import AppendResult, InspectResult
from cormel_import.sources.spans import source
from cormel_import.sources.spans.assembly.partitions import SpanPartitions, partition_spans
from cormel_import.sources.spans.assembly.portions import Portion
from cormel_import.sources.spans.batch import TERMS
from cormel_import.sources.spans.file_store import SpanFileStore
from cormel_import.sources.spans.otlp_writer import FORM_BY_EXTENSION, read_as_otlp
from cormel_import.sources.spans.readers.detection import SpanInputs
from cormel_import.sources.spans.statistics import span_statistics
from cormel_import.sources.trace_files import AppendTarget, InputSettings


@dataclass(frozen=True)
class SpanFiles:
    """Input files that hold spans. Every use of them starts by partitioning the spans by trace."""

    inputs: SpanInputs
    settings: InputSettings

    terms = TERMS
    copy_extensions = tuple(FORM_BY_EXTENSION)

    @contextmanager
    def open_store(self, logs_suffice: bool = False) -> Iterator[SpanFileStore]:
        """Read every span, and yield the store of all the traces.

        With `logs_suffice`, an input that has only logs is not refused.
        """
        settings = self.settings
        paths = [file.path for file in self.inputs.files]
        size = self.inputs.size
        with workspace(settings.workers, size, settings.progress, source.__name__) as (
            workers,
            scratch,
        ):
            partitions = self._partition(scratch, workers, logs_suffice)
            portions = [Portion(buckets) for buckets in partitions.ranges]
            yield SpanFileStore(paths, partitions, workers, scratch, portions)

    def source_opener(self) -> SourceOpener[KeyedSource]:
        """Return the opener of the source that runs the keyed engine."""

        def open_source(scratch: Path, workers: Workers) -> KeyedSource:
            return source.create_span_source(
                self._partition(scratch, workers), self.inputs.column_mapping
            )

        return SourceOpener(open_source, self.inputs.size, source.__name__)

    def append(self, target: AppendTarget) -> AppendResult:
        """Add the spans and logs that the database lacks."""
        # The database driver takes a while to import, so other commands do without it.
        from cormel_import.sources.spans.database.append_run import append_partitions

        with self.open_store(logs_suffice=True) as store:
            return append_partitions(store.partitions, target, self.settings.progress)

    def statistics(self) -> InspectResult:
        """Count the spans and traces of each file, and of all."""
        with self.open_store() as store:
            return span_statistics(store.partitions, store.workers)

    def schemas(self) -> list[Any]:
        """Return one schema: the Neo4j types of each attribute, by label and by property name."""
        with self.open_store() as store:
            attributes = sorted(
                (label, name_of(column), neo4j_type(dtype))
                for label, column, dtype in store.partitions.attributes
            )
        types: dict[str, dict[str, list[str]]] = {}
        for label, name, type_name in attributes:
            types.setdefault(label, {}).setdefault(name, []).append(type_name)
        return [types]

    def records(self) -> Iterator[Any]:
        """Yield each trace as an object of OTLP JSON."""
        with self.open_store() as store:
            for portion in store.portions:
                yield from read_as_otlp(store.partitions.spills, portion)

    def _partition(
        self, scratch: Path, workers: Workers, logs_suffice: bool = False
    ) -> SpanPartitions:
        return partition_spans(
            self.inputs, self.settings.skip_damaged, workers, scratch, logs_suffice
        )
