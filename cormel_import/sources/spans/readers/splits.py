"""Define the units in which span files are read, and the items that reading them yields.

Files are identified by their *file number*, which is their position in the input.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from cormel_import.formats.otlp.framing import split_file
from cormel_import.formats.tabular.chunks import Chunk
from cormel_import.sources.spans.readers.detection import SpanFile
from cormel_import.sources.spans.readers.table_columns import ColumnMapping
from cormel_import.sources.spans.readers.table_files import table_chunks

# Describes a location in a file, such as `line 12`. That may take a pass over the file, so it is
# called only for an error message.
Locator = Callable[[], str]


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


@dataclass(frozen=True)
class ZipkinRow:
    """Holds one Zipkin JSON object, which must meet the others of its trace to become a span."""

    file_number: int
    # This has only the low 64 bits, which are all that some services report.
    trace_id: str
    text: str


SpanItem = OtlpMessage | ZipkinRow


def split_span_file(
    file_number: int, file: SpanFile, column_mapping: ColumnMapping, scratch_prefix: Path
) -> list[SpanSplit]:
    """Divide a file into splits. The paths of any scratch files start with `scratch_prefix`."""
    if file.framing is None:
        chunks = table_chunks(file.path, column_mapping, scratch_prefix)
        return [SpanSplit(file_number, file, chunk, chunk.bytes) for chunk in chunks]
    file_size = file.path.stat().st_size
    return [
        SpanSplit(file_number, file, byte_range, min(byte_range.stop, file_size) - byte_range.start)
        for byte_range in split_file(file.path, file.framing)
    ]
