"""Define the units in which span files are read, and the items that reading them yields.

Files are identified by their *file number*, which is their position in the input.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cormel_import.errors import BadFileError
from cormel_import.formats.otlp.framing import split_file
from cormel_import.formats.otlp.wire import Int64Array
from cormel_import.formats.tabular.chunks import Chunk
from cormel_import.sources.events.completeness import ResponsePage
from cormel_import.sources.spans.readers.detection import SpanFile
from cormel_import.sources.spans.readers.tables.columns import ColumnMapping
from cormel_import.sources.spans.readers.tables.files import table_chunks

# Describes a location in a file, such as `line 12`. That may take a pass over the file, so it is
# called only for an error message.
Locator = Callable[[], str]

# A span takes about this much, however small a dictionary has made its row in Parquet.
_BYTES_PER_SPAN = 400


@dataclass(frozen=True)
class SpanSplit:
    """Holds a part of a file that one worker can read: a range of bytes, or a chunk of a table."""

    file_number: int
    file: SpanFile
    extent: range | Chunk
    # In bytes.
    size: int


@dataclass(frozen=True)
class OtlpMessage:
    """Represents one message of OTLP protobuf, which may hold any number of spans."""

    file_number: int
    protobuf: bytes
    locate: Locator
    # If the message was joined from smaller ones, this returns those, to locate an error exactly.
    parts: Callable[[], list["OtlpMessage"]] | None = None

    @property
    def size(self) -> int:
        """Return the size in bytes."""
        return len(self.protobuf)


@dataclass(frozen=True)
class ZipkinRows:
    """Holds Zipkin's JSON objects, which must meet the others of their traces to become spans."""

    file_numbers: Int64Array
    # The low 64 bits of each trace id, which are all that some services report.
    low_trace_ids: NDArray[np.uint64]
    texts: pl.Series

    @property
    def size(self) -> int:
        """Return the size of the texts in bytes."""
        return int(self.texts.str.len_bytes().sum())


@dataclass(frozen=True)
class LogMessage:
    """Represents one message of OTLP protobuf, which may hold any number of log lines."""

    file_number: int
    protobuf: bytes
    locate: Locator
    # False if the lines were rows of a table, whose resources are not those of any span.
    is_otlp: bool = True
    # As for an OtlpMessage.
    parts: Callable[[], list["LogMessage"]] | None = None

    @property
    def size(self) -> int:
        """Return the size in bytes."""
        return len(self.protobuf)


SpanItem = OtlpMessage | ZipkinRows | LogMessage


class NoSpansError(BadFileError):
    """The file is well formed, but holds something other than spans."""


@dataclass
class SplitNotes:
    """Collects what reading a split shows about its file, besides the spans."""

    split: SpanSplit
    # The names of the forms of spans or logs that the split has, such as `Jaeger`.
    forms: set[str] = field(default_factory=set)
    other_signals: int = 0
    # True if the split has JSON that looks like log lines. They count as a form only if one of them
    # has a member for a trace id.
    has_log_rows: bool = False
    # Phrases about what the file itself says that it lacks.
    warnings: list[str] = field(default_factory=list)
    # The file's Elasticsearch responses, which may be pages of a longer search.
    pages: list[ResponsePage] = field(default_factory=list)

    def file_error(self, cause: str) -> BadFileError:
        """Return the error for a damaged file."""
        return BadFileError(self.split.file.path, cause)

    def no_spans_error(self, location: str) -> BadFileError:
        """Return the error for JSON of another kind. That is damage only where spans were due."""
        cause = f"has JSON at {location} that is not OTLP, Jaeger's, Zipkin's or a row of spans"
        is_damaged = self.split.file.must_have_spans or self.forms
        return (BadFileError if is_damaged else NoSpansError)(self.split.file.path, cause)


def split_span_file(
    file_number: int, file: SpanFile, column_mapping: ColumnMapping, scratch_prefix: Path
) -> list[SpanSplit]:
    """Divide a file into splits. The paths of any scratch files start with `scratch_prefix`."""
    if file.framing is None:
        chunks = table_chunks(file.path, column_mapping, scratch_prefix)
        return [
            SpanSplit(file_number, file, chunk, max(chunk.bytes, chunk.rows * _BYTES_PER_SPAN))
            for chunk in chunks
        ]
    file_size = file.path.stat().st_size
    return [
        SpanSplit(file_number, file, byte_range, min(byte_range.stop, file_size) - byte_range.start)
        for byte_range in split_file(file.path, file.framing)
    ]
