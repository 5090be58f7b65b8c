"""Read the rows of spans or logs in one split, from a chunk of a table or from JSON objects."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial

from cormel_import.formats.column_names import name_of
from cormel_import.formats.otlp.wire import Int64Array
from cormel_import.formats.tabular.chunks import LINE, Chunk
from cormel_import.sources.spans.logs.columns import is_log_table
from cormel_import.sources.spans.logs.rows import LogConverter
from cormel_import.sources.spans.readers.splits import LogMessage, OtlpMessage, SplitNotes
from cormel_import.sources.spans.readers.tables.columns import ColumnMapping
from cormel_import.sources.spans.readers.tables.files import read_chunk
from cormel_import.sources.spans.readers.tables.layouts import TableLayout, find_layout
from cormel_import.sources.spans.readers.tables.rows import RowConverter
from cormel_import.sources.spans.readers.translation import (
    Records,
    as_message,
    describe_error,
    translate,
)
from cormel_import.sources.spans.values.loading import load_rows
from cormel_import.sources.spans.values.tree import ValueTree

# A cell takes at least this much memory while it is translated.
_BYTES_PER_CELL = 16
_BATCH_BYTES = 10 << 20
_CACHED_HEADERS = 1 << 12

LOG_TABLE_FORM = "table of logs"


class TableReader:
    """Translates rows, with a converter for each layout, since rows of JSON may differ."""

    def __init__(self, notes: SplitNotes, column_mapping: ColumnMapping) -> None:
        self._notes = notes
        self._column_mapping = column_mapping
        is_json = not isinstance(notes.split.extent, Chunk)
        find = partial(find_layout, user_mapping=column_mapping, is_json=is_json)
        self._find_layout = lru_cache(_CACHED_HEADERS)(find)
        self._converter_by_layout: dict[TableLayout, RowConverter] = {}

    def find_converter(self, header: tuple[str, ...]) -> RowConverter:
        """Return the converter for rows with these columns, or raise if they cannot be used."""
        try:
            layout = self._find_layout(header)
        except ValueError as error:
            raise self._notes.file_error(str(error)) from None
        if layout not in self._converter_by_layout:
            self._converter_by_layout[layout] = RowConverter(layout)
        return self._converter_by_layout[layout]

    def read_rows(self, converter: RowConverter, rows: Records) -> OtlpMessage:
        """Translate one batch of rows."""
        tree = rows.values.tree
        with tree.scratch():
            message = as_message(tree, translate(converter.convert, rows, "span"), rows)
        self._notes.forms.add("table")
        return message

    def read_log_rows(self, rows: Records, is_otlp: bool = False) -> LogMessage:
        """Translate one batch of log lines. `is_otlp` is True for what an SDK has printed."""
        tree = rows.values.tree
        converter = LogConverter()
        self._notes.has_log_rows = True
        try:
            with tree.scratch():
                message = as_message(tree, translate(converter.convert, rows, "log line"), rows)
        finally:
            # Even after an error, the form tells a damaged log from a file of another kind.
            if converter.has_trace_ids:
                self._notes.forms.add("Python console logs" if is_otlp else LOG_TABLE_FORM)
        return LogMessage(message.file_number, message.protobuf, message.locate, is_otlp)

    def read_chunk(self, chunk: Chunk, tree: ValueTree) -> Iterator[OtlpMessage | LogMessage]:
        """Translate a chunk. Its header is checked even if it has no rows."""
        frame = read_chunk(chunk)
        header = [name_of(column) for column in frame.drop(LINE).columns]
        read_rows: Callable[[Records], OtlpMessage | LogMessage]
        if is_log_table(header, self._column_mapping):
            noun = "log line"
            read_rows = self.read_log_rows
        else:
            noun = "span"
            read_rows = partial(self.read_rows, self.find_converter(tuple(header)))
        size = int(frame.estimated_size()) + _BYTES_PER_CELL * frame.width * len(frame)
        for batch in frame.iter_slices(len(frame) * _BATCH_BYTES // max(size, 1) + 1):
            locate = partial(_describe_row, chunk.unit, batch[LINE].to_numpy())
            with tree.scratch():
                try:
                    values = load_rows(tree, header, batch.drop(LINE).get_columns())
                except ValueError as error:
                    raise self._notes.file_error(describe_error(error, noun, locate(0))) from None
                rows = Records(self._notes.split.file_number, values, locate)
                message = read_rows(rows)
            yield message

    def finish(self) -> None:
        """Note what the rows do not say, and raise if together they could be read in two ways."""
        for converter in self._converter_by_layout.values():
            self._notes.warnings += converter.warnings()
            try:
                converter.check()
            except ValueError as error:
                raise self._notes.file_error(str(error)) from None


def _describe_row(unit: str, lines: Int64Array, row: int) -> str:
    return f"{unit} {lines[row]:,}"
