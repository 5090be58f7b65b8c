"""Recognise files of spans and logs by their first bytes, and collect them as the input of a run.

Every command that takes trees or traces imports this module, so heavy imports are deferred.
"""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from cormel_import.errors import BadFileError
from cormel_import.files.decompression import is_compressed
from cormel_import.files.input_paths import InputFile
from cormel_import.formats.avro.container import open_container
from cormel_import.formats.detection import (
    FileFormat,
    FileStart,
    JsonNames,
    first_json_names,
    format_by_extension,
)
from cormel_import.formats.otlp.framing import FRAMING_BY_FORMAT, Framing
from cormel_import.formats.text.separators import first_lines, has_header
from cormel_import.sources.events.detection import has_event_fields
from cormel_import.sources.spans.logs.columns import is_log_row, is_log_table
from cormel_import.sources.spans.readers.tables.columns import (
    SPAN_ONLY_NAMES,
    ColumnMapping,
    is_span_table,
    parse_column_mapping,
)

# Field names are compared in lower case, and without punctuation.
_OTLP_NAMES = {"resourcespans", "batches", "resourcelogs", "resourcemetrics", "resourceprofiles"}
_JAEGER_NAMES = {"spans", "processes"}
_TRACE_ID_MEMBER = re.compile(r'(?i)trace[\W_]?id"\s*:|"trace"\s*:\s*\{\s*"id"')
# A log in plain text may start like a list of JSON, as in `[INFO]`.
_BRACKETED_TEXT = re.compile(r"\s*\[ *\w")
_HIT_SOURCE = re.compile(r'"_source"\s*:\s*(?=\{)')
# A file that has such an extension and other content is damaged, and not just of another kind.
_EXPECTED_CONTENT = {FileFormat.JSON: "valid JSON", FileFormat.PROTOBUF: "OTLP's protobuf"}
# This is about what zstd and Parquet achieve on spans.
_COMPRESSION_RATIO = 10


@dataclass(frozen=True)
class SpanFile:
    """Describes a file that is to be read for spans."""

    path: Path
    # How its messages are delimited. This is None for a table, unless the table is JSON.
    framing: Framing | None
    # If this is False, the file is JSON of an unknown kind, and is skipped if it has no spans.
    must_have_spans: bool


@dataclass
class SpanInputs:
    """Holds the files that are to be read for spans, and what is known about the others."""

    files: list[SpanFile]
    column_mapping: ColumnMapping
    # Sentences about skipped files, which are shown once the spans have been read.
    notices: list[str] = field(default_factory=list)
    # The cause for each file that is already known to be damaged.
    damaged: dict[Path, str] = field(default_factory=dict)

    @property
    def size(self) -> int:
        """Estimate the total size of the files in bytes, after decompression."""
        return sum(
            file.path.stat().st_size * (_COMPRESSION_RATIO if _is_compact(file) else 1)
            for file in self.files
        )


class SpanDetector:
    """Sorts input files, one at a time, into files of spans, damaged files and others."""

    def __init__(self, columns: Sequence[str]) -> None:
        """Take the values of `--column`, which name the columns of a table."""
        self.inputs = SpanInputs([], parse_column_mapping(columns))
        # The files that show that the input is one of spans. Unknown JSON does not show that.
        self.span_files: list[Path] = []
        # The tables of logs with trace ids. Such a file may also lie among CorMel's trees.
        self.log_files: list[Path] = []
        self._other_files: list[InputFile] = []

    def add(self, file: InputFile, start: FileStart) -> None:
        """Classify a file by its first bytes."""
        path = file.path
        has_mapping = bool(self.inputs.column_mapping)
        framing = FRAMING_BY_FORMAT.get(start.format)
        expected_content = _EXPECTED_CONTENT.get(format_by_extension(path))
        if _is_log_file(path, start, self.inputs.column_mapping):
            self.inputs.files.append(SpanFile(path, framing, must_have_spans=True))
            self.log_files.append(path)
        elif _BRACKETED_TEXT.match(start.text) and not (expected_content or file.is_explicit):
            self.add_other(file)
        elif framing == Framing.JSON:
            has_spans = has_mapping or _is_span_json(start.json_names) or _has_span_hits(start.text)
            self.inputs.files.append(SpanFile(path, framing, has_spans or file.is_explicit))
            if has_spans:
                self.span_files.append(path)
        elif start.format == FileFormat.AVRO and not has_mapping and _has_avro_header(path):
            self.add_other(file)
        elif framing or _is_span_table_file(file, start, has_mapping):
            self.inputs.files.append(SpanFile(path, framing, must_have_spans=True))
            self.span_files.append(path)
        elif expected_content:
            cause = f"is not {expected_content}, from its first bytes on"
            self._add_damaged(path, cause if start.data else "is empty")
        else:
            self.add_other(file)

    def add_unreadable(self, file: InputFile, error: BadFileError | PermissionError) -> None:
        """Classify a file whose first bytes cannot be read."""
        if not (file.is_explicit or format_by_extension(file.path) in _EXPECTED_CONTENT):
            self.add_other(file)
        elif isinstance(error, BadFileError):
            self._add_damaged(file.path, error.cause)
        else:
            self._add_damaged(file.path, "cannot be read: permission is denied")

    def add_other(self, file: InputFile) -> None:
        """Record a file that holds no spans."""
        self._other_files.append(file)

    def finish(self) -> SpanInputs:
        """Return the inputs. A file of another kind is skipped, unless the user named it."""
        skipped = []
        for file in self._other_files:
            if file.is_explicit:
                cause = "is not OTLP, Jaeger's or Zipkin's JSON, or a table of spans"
                self.inputs.damaged[file.path] = cause
            else:
                skipped.append(str(file.path))
        if skipped:
            self.inputs.notices.append(f"Skipped, with no spans to add: {', '.join(skipped)}.")
        return self.inputs

    def _add_damaged(self, path: Path, cause: str) -> None:
        self.inputs.damaged[path] = cause
        # Nothing but spans comes as protobuf, whereas JSON may be meant as trees or events.
        if format_by_extension(path) == FileFormat.PROTOBUF:
            self.span_files.append(path)


def _is_compact(file: SpanFile) -> bool:
    """Return True for a compressed file, and for any table, since that may be Parquet."""
    return file.framing is None or is_compressed(file.path)


def _has_avro_header(path: Path) -> bool:
    try:
        open_container(path)
    except BadFileError:
        return False
    return True


def _is_span_json(names: JsonNames) -> bool:
    """Return True if a file's first object has the field names of any form of spans."""
    outer, inner = names
    if has_event_fields(outer):
        return False
    is_otlp = outer & _OTLP_NAMES or (outer & {"trace", "result"} and inner & _OTLP_NAMES)
    is_query_response = outer & {"data", "traces"} and inner & {"traceid", *_JAEGER_NAMES}
    is_empty_jaeger_response = {"data", "total", "errors"} <= outer
    is_jaeger_trace = outer & _JAEGER_NAMES and "traceid" in outer | inner
    is_zipkin = {"traceid", "id"} <= outer
    is_console_output = (
        outer & {"parentid", "parent"} and outer & {"context", "spancontext"} and "traceid" in inner
    )
    return bool(
        is_otlp
        or is_query_response
        or is_empty_jaeger_response
        or is_jaeger_trace
        or is_zipkin
        or is_console_output
        or is_span_table(outer)
    )


def _is_log_file(path: Path, start: FileStart, column_mapping: ColumnMapping) -> bool:
    """Return True for a file that starts with rows of logs, some of which have trace ids."""
    is_header = partial(is_log_table, user_mapping=column_mapping)
    if start.format == FileFormat.JSON:
        is_log = is_log_row(start.json_names.outer, column_mapping)
        return is_log and bool(_TRACE_ID_MEMBER.search(start.text))
    if start.format == FileFormat.PARQUET:
        return is_header(_parquet_columns(path) or ())
    return start.format == FileFormat.TEXT and has_header(_first_lines(start), is_header)


def _first_lines(start: FileStart) -> list[str]:
    return first_lines(io.StringIO(start.text, newline=""))


def _has_span_hits(text: str) -> bool:
    """Return True if the first Elasticsearch hit in the text holds a span."""
    source = _HIT_SOURCE.search(text)
    if not source:
        return False
    outer, inner = first_json_names(text[source.end() :])
    is_span = "traceid" in outer and bool(outer & SPAN_ONLY_NAMES)
    return is_span and not has_event_fields(outer | inner)


def _is_span_table_file(file: InputFile, start: FileStart, has_mapping: bool) -> bool:
    """Return True for a table with the columns of spans, or one that the user says has them."""
    if has_mapping:
        is_table = format_by_extension(file.path) not in (FileFormat.PROTOBUF, FileFormat.UNKNOWN)
        return file.is_explicit or is_table
    if start.format == FileFormat.PARQUET:
        return file.is_explicit or _is_span_parquet(file.path)
    return has_header(_first_lines(start), is_span_table)


def _is_span_parquet(path: Path) -> bool:
    columns = _parquet_columns(path)
    if columns is None:
        # Assume spans, and let their reader report the damage, unless Avro files beside it suggest
        # an input of another kind.
        return not any(path.parent.glob("*.avro"))
    return is_span_table(columns)


def _parquet_columns(path: Path) -> Sequence[str] | None:
    """Return the names of a Parquet file's columns, or None if its footer is damaged."""
    from cormel_import.formats.tabular.chunks import ReadOptions
    from cormel_import.formats.tabular.readers import peek_columns

    try:
        return peek_columns(path, ReadOptions()) or ()
    except BadFileError:
        return None
