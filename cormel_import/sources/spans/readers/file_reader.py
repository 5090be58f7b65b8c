"""Read one split of a span file, in any form, as messages of OTLP protobuf.

OTLP's protobuf passes through unchanged, and a kernel transcodes OTLP's JSON. Any other JSON, and
the rows of tables, become columns of values, which the other modules of this package translate.
Logs take the same ways. OTLP's *other signals*, such as metrics, are only counted.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from cormel_import.formats.otlp.framing import (
    WHOLE_FILE,
    Framing,
    TruncatedError,
    describe_offset,
    read_messages,
)
from cormel_import.formats.otlp.json_text import (
    HAS_LOGS,
    HAS_SPANS,
    JsonError,
    TranscodedValue,
    UnfinishedJsonError,
    transcode,
)
from cormel_import.formats.otlp.objects import Signal, signal_of
from cormel_import.formats.tabular.chunks import Chunk
from cormel_import.sources.spans.readers import responses
from cormel_import.sources.spans.readers.json_forms import FormRecogniser
from cormel_import.sources.spans.readers.json_reader import JsonReader
from cormel_import.sources.spans.readers.splits import (
    Locator,
    LogMessage,
    OtlpMessage,
    SpanItem,
    SpanSplit,
    SplitNotes,
)
from cormel_import.sources.spans.readers.tables.columns import ColumnMapping
from cormel_import.sources.spans.readers.tables.reader import LOG_TABLE_FORM, TableReader
from cormel_import.sources.spans.readers.translation import PendingRecords, UnreadableRecordError

_STRAY_LINE = re.compile(rb"^[ \t]*[^{\s].*", re.MULTILINE)
# Describes the location of a byte offset within some JSON text.
_OffsetLocator = Callable[[int], str]


class SplitReader:
    """Reads one split. The readers of one job share `recogniser` and `pending`."""

    def __init__(
        self,
        split: SpanSplit,
        column_mapping: ColumnMapping,
        recogniser: FormRecogniser,
        pending: PendingRecords,
    ) -> None:
        self.notes = SplitNotes(split)
        self._split = split
        self._recogniser = recogniser
        self._pending = pending
        self._tables = TableReader(self.notes, column_mapping)

    def read(self) -> Iterator[SpanItem]:
        """Yield the split's spans. Raise TruncatedError if the file ends within a message."""
        extent = self._split.extent
        try:
            if isinstance(extent, Chunk):
                yield from self._tables.read_chunk(extent, self._pending.tree)
            else:
                yield from self._read_byte_range(extent)
        except UnreadableRecordError as error:
            raise self.notes.file_error(str(error)) from None
        self._tables.finish()

    def _read_byte_range(self, byte_range: range) -> Iterator[SpanItem]:
        file = self._split.file
        assert file.framing
        messages = read_messages(file.path, file.framing, byte_range)
        try:
            for offset, data in messages:
                yield from self._read_message(offset, data)
        except TruncatedError as error:
            # If more data follows the truncated value, the file is damaged and not just unfinished.
            if byte_range.stop != WHOLE_FILE.stop or _has_more_data(messages):
                raise self.notes.file_error(error.cause) from None
            raise

    def _read_message(self, offset: int, data: bytes) -> Iterator[SpanItem]:
        file = self._split.file
        locate = partial("the message at byte {:,}".format, offset)
        if file.framing == Framing.JSON:
            yield from self._read_json(data, partial(_describe_json_offset, file.path, offset))
        elif data.startswith(b"{"):
            yield from self._read_json(data, lambda _: locate())
        else:
            yield from self._read_protobuf(data, locate)

    def _read_protobuf(self, data: bytes, locate: Locator) -> Iterator[SpanItem]:
        match signal_of(data):
            case Signal.SPANS:
                self.notes.forms.add("OTLP protobuf")
                yield OtlpMessage(self._split.file_number, data, locate)
            case Signal.LOGS:
                self.notes.forms.add("OTLP protobuf logs")
                yield LogMessage(self._split.file_number, data, locate)
            case Signal.METRICS:
                self.notes.other_signals += 1

    def _read_json(self, text: bytes, locate_offset: _OffsetLocator) -> Iterator[SpanItem]:
        """Read text that holds JSON values, of OTLP or of any other form."""
        try:
            values = transcode(text, "Signals")
        except UnfinishedJsonError as error:
            yield from self._read_json(text[: error.start], locate_offset)
            cause = (
                f"is cut short, at {locate_offset(error.offset)}, "
                f"in the value from {locate_offset(error.start)}"
            )
            raise TruncatedError(self._split.file.path, cause) from None
        except JsonError as error:
            yield from self._read_around_stray_lines(text, error, locate_offset)
            return
        # This reader refers to ours. If it were kept, that cycle would keep large buffers alive.
        other_json = JsonReader(
            self.notes, self._recogniser, self._pending, self._tables, self._read_otlp
        )
        # Only OTLP has flags. The values between two of those are read together.
        first = 0
        for row in [*np.flatnonzero(values.flags).tolist(), len(values)]:
            if row > first:
                starts = values.starts[first:row]
                ends = values.ends[first:row]
                yield from other_json.read(values.data, starts, ends, locate_offset)
            if row < len(values):
                yield from self._read_transcoded(text, values[row], locate_offset)
            first = row + 1

    def _read_around_stray_lines(
        self, text: bytes, error: JsonError, locate_offset: _OffsetLocator
    ) -> Iterator[SpanItem]:
        """Read a log with lines of plain text, such as a stack trace. Raise for other damage."""
        damage = self.notes.file_error(f"{error.cause}, at {locate_offset(error.offset)}")
        line_start = text.rfind(b"\n", 0, error.offset) + 1
        if not _STRAY_LINE.match(text, line_start) or not _is_whole_json(text[:line_start]):
            raise damage
        yield from self._read_json(text[:line_start], locate_offset)
        if self.notes.forms != {LOG_TABLE_FORM}:
            raise damage
        # Spaces take the place of those lines, so that the offsets of the others stay right.
        rest = _STRAY_LINE.sub(lambda line: b" " * len(line[0]), text[line_start:])
        first_place = locate_offset(line_start)
        self.notes.warnings.append(f"its lines of plain text are skipped, from {first_place} on")
        yield from self._read_json(rest, lambda offset: locate_offset(line_start + offset))

    def _read_transcoded(
        self, text: bytes, value: TranscodedValue, locate_offset: _OffsetLocator
    ) -> Iterator[SpanItem]:
        self.notes.warnings += responses.tempo_warnings(text, value.text)
        locate = partial(locate_offset, value.text.start)
        if value.flags & HAS_SPANS:
            self.notes.forms.add("OTLP JSON")
            yield OtlpMessage(self._split.file_number, value.protobuf, locate)
        if value.flags & HAS_LOGS:
            self.notes.forms.add("OTLP JSON logs")
            protobuf = value.protobuf
            if value.flags & HAS_SPANS:
                # The spans would be taken for logs, so the value is transcoded without them.
                protobuf = transcode(text[value.text.start : value.text.stop], "Logs")[0].protobuf
            yield LogMessage(self._split.file_number, protobuf, locate)
        if not value.flags & (HAS_SPANS | HAS_LOGS):
            self.notes.other_signals += 1

    def _read_otlp(self, text: bytes, locate: Locator) -> Iterator[SpanItem]:
        return self._read_json(text, lambda _: locate())


def _is_whole_json(text: bytes) -> bool:
    try:
        transcode(text, "Signals")
    except JsonError:
        return False
    return True


def _has_more_data(messages: Iterator[tuple[int, bytes]]) -> bool:
    try:
        return any(data for _, data in messages)
    except TruncatedError:
        return False


def _describe_json_offset(path: Path, text_start: int, offset: int) -> str:
    return describe_offset(path, text_start + offset)
