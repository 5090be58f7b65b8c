"""Read one split of a span file, in any form, as messages of OTLP protobuf.

OTLP's protobuf passes through unchanged, and a kernel transcodes OTLP's JSON. Any other JSON, and
the rows of tables, become Python objects, which the other modules of this package translate.
OTLP's *other signals*, such as logs and metrics, are only counted.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from cormel_import.errors import BadFileError
from cormel_import.formats.column_names import name_of
from cormel_import.formats.otlp.framing import (
    WHOLE_FILE,
    Framing,
    TruncatedError,
    describe_offset,
    read_messages,
)
from cormel_import.formats.otlp.json_text import (
    HAS_OTHER_SIGNAL,
    HAS_SPANS,
    JsonError,
    UnfinishedJsonError,
    encode,
    transcode,
)
from cormel_import.formats.otlp.objects import JsonObject, is_other_signal
from cormel_import.formats.tabular.chunks import Chunk
from cormel_import.formats.text.json_values import JsonListReader
from cormel_import.sources.events.completeness import (
    ResponsePage,
    describe_search_faults,
    read_page,
)
from cormel_import.sources.spans.readers import responses
from cormel_import.sources.spans.readers.jaeger import from_jaeger, is_jaeger_span, is_jaeger_trace
from cormel_import.sources.spans.readers.otlp_json import low_64_bits
from cormel_import.sources.spans.readers.python_console import (
    from_console,
    is_console_log,
    is_console_span,
)
from cormel_import.sources.spans.readers.splits import (
    Locator,
    OtlpMessage,
    SpanItem,
    SpanSplit,
    ZipkinRow,
)
from cormel_import.sources.spans.readers.table_cells import JSON_DECODER
from cormel_import.sources.spans.readers.table_columns import ColumnMapping, is_span_table
from cormel_import.sources.spans.readers.table_files import read_chunk
from cormel_import.sources.spans.readers.table_rows import RowConverter
from cormel_import.sources.spans.readers.zipkin import is_zipkin_row, validate_row

# Describes the location of a byte offset within some JSON text.
_OffsetLocator = Callable[[int], str]

_ROWS_PER_MESSAGE = 2_000
# The start of a list, which may be the `data` of a response from Jaeger or ClickHouse.
_LIST_START = re.compile(r'\s*(?P<response>\{\s*"data"\s*:\s*)?\[')


class NoSpansError(BadFileError):
    """The file is well formed, but holds something other than spans."""


@dataclass
class SplitReader:
    """Reads one split. Its public fields collect what `read` learns about the file."""

    split: SpanSplit
    column_mapping: ColumnMapping
    # The names of the forms of spans that the split has, such as `Jaeger`.
    forms: set[str] = field(default_factory=set)
    other_signals: int = 0
    # Phrases about what the file itself says that it lacks.
    warnings: list[str] = field(default_factory=list)
    # The file's Elasticsearch responses, which may be pages of a longer search.
    pages: list[ResponsePage] = field(default_factory=list)
    # Rows of JSON may differ in their fields, so there is a converter for each header.
    _converters: dict[tuple[str, ...], RowConverter] = field(default_factory=dict)
    # The `resourceSpans` of single spans, which wait to be encoded as one message.
    _pending: list[JsonObject] = field(default_factory=list)

    def read(self) -> Iterator[SpanItem]:
        """Yield the split's spans. Raise TruncatedError if the file ends within a message."""
        extent = self.split.extent
        if isinstance(extent, Chunk):
            yield from self._read_table(extent)
        else:
            yield from self._read_byte_range(extent)
        for converter in self._converters.values():
            self.warnings += converter.warnings()
            try:
                converter.check()
            except ValueError as error:
                raise self._file_error(str(error)) from None

    def _read_byte_range(self, byte_range: range) -> Iterator[SpanItem]:
        file = self.split.file
        assert file.framing
        messages = read_messages(file.path, file.framing, byte_range)
        try:
            for offset, data in messages:
                yield from self._read_message(offset, data)
        except TruncatedError as error:
            # If more data follows the truncated value, the file is damaged and not just unfinished.
            if byte_range.stop != WHOLE_FILE.stop or _has_more_data(messages):
                raise self._file_error(error.cause) from None
            raise

    def _read_message(self, offset: int, data: bytes) -> Iterator[SpanItem]:
        file = self.split.file
        locate = partial("the message at byte {:,}".format, offset)
        if file.framing == Framing.JSON:
            yield from self._read_json(data, partial(_describe_json_offset, file.path, offset))
        elif data.startswith(b"{"):
            yield from self._read_json(data, lambda _: locate())
        elif is_other_signal(data):
            self.other_signals += 1
        else:
            self.forms.add("OTLP protobuf")
            yield OtlpMessage(self.split.file_number, data, locate)

    def _read_json(self, text: bytes, locate_offset: _OffsetLocator) -> Iterator[SpanItem]:
        """Read text that holds JSON values, of OTLP or of any other form."""
        try:
            values = transcode(text)
        except UnfinishedJsonError as error:
            yield from self._read_json(text[: error.start], locate_offset)
            cause = (
                f"is cut short, at {locate_offset(error.offset)}, "
                f"in the value from {locate_offset(error.start)}"
            )
            raise TruncatedError(self.split.file.path, cause) from None
        except JsonError as error:
            raise self._file_error(f"{error.cause}, at {locate_offset(error.offset)}") from None
        for number, value in enumerate(values, 1):
            locate = partial(locate_offset, value.text.start)
            if value.flags:
                self.warnings += responses.tempo_warnings(text, value.text)
            if value.flags & HAS_SPANS:
                self.forms.add("OTLP JSON")
                yield OtlpMessage(self.split.file_number, value.protobuf, locate)
            elif value.flags & HAS_OTHER_SIGNAL:
                self.other_signals += 1
            else:
                value_text = text[value.text.start : value.text.stop].decode()
                yield from self._read_non_otlp_json(value_text, locate)
            if number % _ROWS_PER_MESSAGE == 0 or number == len(values):
                yield from self._flush(locate)

    def _read_non_otlp_json(self, text: str, locate: Locator) -> Iterator[SpanItem]:
        """Read one value. A list is decoded item by item, so that it is never all in memory."""
        list_start = _LIST_START.match(text)
        if not list_start:
            with self._reporting_errors("value", locate):
                value = JSON_DECODER.decode(text)
            yield from self._read_value(value, locate)
            return
        items = JsonListReader(text, list_start.end(), JSON_DECODER)
        item_count = 0
        while items.has_item():
            item_count += 1
            locate_item = partial(_describe_item, item_count, locate)
            with self._reporting_errors("value", locate_item):
                item = items.read_item()
            yield from self._read_value(item, locate_item)
            if item_count % _ROWS_PER_MESSAGE == 0:
                yield from self._flush(locate_item)
        if list_start["response"]:
            with self._reporting_errors("value", locate):
                response_without_items = json.loads(list_start[0] + text[items.position :])
            self._check_response(response_without_items, has_data=item_count > 0)

    def _check_response(self, response: JsonObject, has_data: bool) -> None:
        """Record the errors that stand beside `data`, or raise if they stand in its place."""
        if failure := responses.describe_failure(response, has_data):
            raise self._file_error(failure)
        self.warnings += responses.jaeger_warnings(response)

    def _read_value(self, value: Any, locate: Locator) -> Iterator[SpanItem]:
        """Recognise the form of a decoded JSON value, and read the spans in it."""
        if isinstance(value, list):
            for item in value:
                yield from self._read_value(item, locate)
        elif not isinstance(value, dict):
            raise self._no_spans_error(locate)
        elif is_jaeger_trace(value):
            self.forms.add("Jaeger")
            with self._reporting_errors("Jaeger trace", locate):
                yield self._encode_message(from_jaeger(value), locate)
        elif is_jaeger_span(value):
            self.forms.add("Jaeger")
            with self._reporting_errors("Jaeger span", locate):
                self._pending += from_jaeger({"spans": [value]})
        elif is_console_span(value):
            self.forms.add("Python console")
            with self._reporting_errors("span", locate):
                self._pending.append(from_console(value))
        elif is_console_log(value) and not self.column_mapping:
            self.other_signals += 1
        elif (hits := responses.search_hits(value)) is not None:
            for number, hit in enumerate(hits, 1):
                yield from self._read_hit(hit, partial(_describe_item, number, locate))
            self.warnings += describe_search_faults(value, (), len(hits))
            self.pages.append(read_page(value, (), hits))
        elif "_source" in value:
            yield from self._read_hit(value, locate)
        elif isinstance(value.get("responses"), list):
            yield from self._read_value(value["responses"], locate)
        elif "SpanContext" in value:
            raise self._file_error(responses.GO_CONSOLE_ERROR)
        elif is_zipkin_row(value) and not self.column_mapping:
            yield self._read_zipkin_row(value, locate)
        elif "data" in value and not is_span_table(value):
            self._check_response(value, has_data=bool(value["data"]))
            yield from self._read_value(value["data"] or [], locate)
        elif isinstance(value.get("traces"), list):
            raise self._file_error(responses.TEMPO_SEARCH_ERROR)
        elif is_span_table(value) or self.column_mapping:
            self._add_rows(list(value), [(value, locate)])
        elif value:
            yield from self._read_nested_otlp(value, locate)

    def _read_hit(self, hit: Any, locate: Locator) -> Iterator[SpanItem]:
        document = hit.get("_source") if isinstance(hit, dict) else None
        if not (self.column_mapping or responses.is_span_document(document)):
            raise self._no_spans_error(locate)
        yield from self._read_value(document, locate)

    def _read_zipkin_row(self, value: JsonObject, locate: Locator) -> ZipkinRow:
        self.forms.add("Zipkin")
        with self._reporting_errors("Zipkin span", locate):
            row = validate_row(value)
        text = json.dumps(row, sort_keys=True)
        return ZipkinRow(self.split.file_number, low_64_bits(row["traceId"]), text)

    def _read_nested_otlp(self, value: JsonObject, locate: Locator) -> Iterator[SpanItem]:
        """Read OTLP's JSON that was inside another value, and raise for any other object."""
        with self._reporting_errors("value", locate):
            text = json.dumps(value).encode()
            (transcoded,) = transcode(text)
        if not transcoded.flags:
            raise self._no_spans_error(locate)
        yield from self._read_json(text, lambda _: locate())

    def _read_table(self, chunk: Chunk) -> Iterator[OtlpMessage]:
        frame = read_chunk(chunk)
        # The last column has each row's line number.
        header = [name_of(column) for column in frame.columns[:-1]]
        # This checks the header even if there are no rows.
        self._add_rows(header, [])
        for batch in frame.iter_slices(_ROWS_PER_MESSAGE):
            rows = []
            for *cells, line in batch.iter_rows():
                locate = partial("{} {:,}".format, chunk.unit, line)
                rows.append((dict(zip(header, cells, strict=True)), locate))
            self._add_rows(header, rows)
            yield from self._flush(locate)

    def _add_rows(self, header: list[str], rows: Iterable[tuple[JsonObject, Locator]]) -> None:
        converter = self._converters.get(tuple(header))
        if converter is None:
            is_json = not isinstance(self.split.extent, Chunk)
            try:
                converter = RowConverter(header, self.column_mapping, is_json)
            except ValueError as error:
                raise self._file_error(str(error)) from None
            self._converters[tuple(header)] = converter
        for row, locate in rows:
            with self._reporting_errors("span", locate):
                converter.add(row)

    def _flush(self, locate_last: Locator) -> Iterator[OtlpMessage]:
        """Yield one message with all the rows and single spans since the last flush, if any."""
        resource_spans = [
            entry for converter in self._converters.values() for entry in converter.take()
        ]
        if resource_spans:
            self.forms.add("table")
        resource_spans += self._pending
        self._pending = []
        if resource_spans:
            locate = partial(_describe_up_to, locate_last)
            with self._reporting_errors("span", locate):
                yield self._encode_message(resource_spans, locate)

    def _encode_message(self, resource_spans: list[JsonObject], locate: Locator) -> OtlpMessage:
        (protobuf,) = encode([{"resourceSpans": resource_spans}])
        return OtlpMessage(self.split.file_number, protobuf, locate)

    @contextmanager
    def _reporting_errors(self, noun: str, locate: Locator) -> Iterator[None]:
        """Turn an error in translating a value into one that names the file and the location."""
        try:
            yield
        except JsonError as error:
            cause = f"it {error.cause}"
        except KeyError as error:
            cause = f"it lacks {error}"
        except (ValueError, OverflowError) as error:
            cause = str(error)
        except (TypeError, AttributeError):
            cause = "it is not of a shape that we know"
        else:
            return
        raise self._file_error(f"has a {noun} that cannot be read, at {locate()}: {cause}")

    def _file_error(self, cause: str) -> BadFileError:
        return BadFileError(self.split.file.path, cause)

    def _no_spans_error(self, locate: Locator) -> BadFileError:
        cause = f"has JSON at {locate()} that is not OTLP, Jaeger's, Zipkin's or a row of spans"
        is_damaged = self.split.file.must_have_spans or self.forms
        return (BadFileError if is_damaged else NoSpansError)(self.split.file.path, cause)


def _has_more_data(messages: Iterator[tuple[int, bytes]]) -> bool:
    try:
        return any(data for _, data in messages)
    except TruncatedError:
        return False


def _describe_json_offset(path: Path, text_start: int, offset: int) -> str:
    return describe_offset(path, text_start + offset)


def _describe_item(number: int, locate_list: Locator) -> str:
    return f"item {number:,} of the list at {locate_list()}"


def _describe_up_to(locate_last: Locator) -> str:
    """Continue the word `at`, for a message that holds everything up to a location."""
    return f"or before {locate_last()}"
