"""Read the spans and logs in JSON other than OTLP, whatever lists and responses are around them.

The text is parsed in batches, as columns of values. Each batch is divided by form, and each part is
either translated, or opened to give further values.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from cormel_import.formats.otlp.json_text import encode, transcode
from cormel_import.formats.otlp.objects import JsonObject
from cormel_import.formats.otlp.wire import ByteArray, Int64Array
from cormel_import.formats.search_responses import describe_search_faults
from cormel_import.sources.events.completeness import read_page
from cormel_import.sources.spans.readers import responses, translation
from cormel_import.sources.spans.readers.json_forms import FormRecogniser, JsonForm, Shape
from cormel_import.sources.spans.readers.python_console import from_console
from cormel_import.sources.spans.readers.splits import Locator, OtlpMessage, SpanItem, SplitNotes
from cormel_import.sources.spans.readers.tables.reader import TableReader
from cormel_import.sources.spans.readers.translation import (
    TRANSLATION_ERRORS,
    PendingRecords,
    Records,
    RowLocator,
    describe_error,
    describe_item,
    describe_up_to,
)
from cormel_import.sources.spans.values.loading import load_json
from cormel_import.sources.spans.values.tree import OBJECT

# Reads JSON of OTLP, whose location is given.
OtlpReader = Callable[[bytes, Locator], Iterator[SpanItem]]

# The start of a list, which may be the `data` of a response from Jaeger or ClickHouse.
_LIST_START = re.compile(rb'(?P<response>\{\s*"data"\s*:\s*)?\[')
_NAME_BY_FORM = {
    JsonForm.JAEGER_TRACE: "Jaeger",
    JsonForm.JAEGER_SPAN: "Jaeger",
    JsonForm.ZIPKIN_ROW: "Zipkin",
}


class JsonReader:
    """Reads the values in one split. Some spans come out only when `pending` is flushed."""

    def __init__(
        self,
        notes: SplitNotes,
        recogniser: FormRecogniser,
        pending: PendingRecords,
        tables: TableReader,
        read_otlp: OtlpReader,
    ) -> None:
        self._notes = notes
        self._recogniser = recogniser
        self._pending = pending
        self._tables = tables
        self._read_otlp = read_otlp

    def read(
        self, text: ByteArray, starts: Int64Array, ends: Int64Array, locate: Callable[[int], str]
    ) -> Iterator[SpanItem]:
        """Read consecutive top-level values of valid JSON. `locate` describes an offset."""
        first = 0
        while first < len(starts):
            start = int(starts[first])
            stop = max(int(np.searchsorted(ends, start + translation.BATCH_BYTES)), first + 1)
            end = int(ends[stop - 1])
            locate_row = partial(_locate_offset, locate, starts[first:stop])
            is_large = ends[first] - start > translation.BATCH_BYTES
            if is_large and (list_start := _LIST_START.match(text.data, start)):
                yield from self._read_large_list(text, list_start, end, partial(locate, start))
            else:
                yield from self._pending.make_room()
                records, _ = self._load(text, range(start, end), end, locate_row)
                yield from self._read_values(records, is_top_level=True)
            first = stop

    def _read_large_list(
        self, text: ByteArray, list_start: re.Match[bytes], end: int, locate: Locator
    ) -> Iterator[SpanItem]:
        """Read a list batch by batch, so that it is never all in memory."""
        position = list_start.end()
        item_count = 0
        while text[position] != ord("]"):
            yield from self._pending.make_room()
            starts = range(position, position + translation.BATCH_BYTES)
            locate_row = partial(_locate_later_item, locate, item_count)
            items, position = self._load(text, starts, end, locate_row)
            item_count += len(items)
            yield from self._read_values(items)
        if list_start["response"]:
            with self._reporting_errors("value", locate):
                without_items = json.loads(bytes(list_start[0]) + text[position:end].tobytes())
            self._check_response(without_items, has_data=item_count > 0)

    def _load(
        self, text: ByteArray, starts: range, end: int, locate: RowLocator
    ) -> tuple[Records, int]:
        with self._reporting_errors("value", lambda: f"or after {locate(0)}"):
            values, position = load_json(self._pending.tree, text, starts, end)
        return Records(self._notes.split.file_number, values, locate, text), position

    def _read_values(
        self, records: Records, is_top_level: bool = False, are_sources: bool = False
    ) -> Iterator[SpanItem]:
        """Divide values by form, and read each part. `are_sources` is True for those of hits."""
        shapes, places = self._recogniser.shapes(records.values)
        self._notes.has_log_rows |= any(shape.form == JsonForm.LOG_ROW for shape in shapes)
        # Shapes that are read alike make one group.
        group_by_key: dict[Any, int] = {}
        keys = (self._group_key(shape, is_top_level, are_sources) for shape in shapes)
        groups = np.array([group_by_key.setdefault(key, len(group_by_key)) for key in keys], int)
        order = np.argsort(groups[places], kind="stable")
        ends = np.bincount(groups[places]).cumsum()
        for (form, converter), rows in zip(group_by_key, np.split(order, ends), strict=False):
            yield from self._read_form(form, converter, records.take(rows), is_top_level)

    def _group_key(self, shape: Shape, is_top_level: bool, is_source: bool) -> tuple[JsonForm, Any]:
        """Return the form to read a shape as, and for a row of a table also its converter."""
        # In a log, some lines may have neither a message nor a level.
        may_be_line = is_top_level and shape.form in (JsonForm.OTHER, JsonForm.RESPONSE)
        is_among_logs = may_be_line and self._notes.has_log_rows
        if is_among_logs:
            return JsonForm.LOG_ROW, None
        if is_source and not (self._recogniser.has_mapping or shape.is_span_document):
            return JsonForm.SCALAR, None
        if shape.form == JsonForm.TABLE_ROW:
            return shape.form, self._tables.find_converter(shape.header)
        return shape.form, None

    def _read_form(
        self, form: JsonForm, converter: Any, records: Records, is_top_level: bool
    ) -> Iterator[SpanItem]:
        rows = np.arange(len(records))
        match form:
            case JsonForm.JAEGER_TRACE | JsonForm.JAEGER_SPAN | JsonForm.ZIPKIN_ROW:
                self._notes.forms.add(_NAME_BY_FORM[form])
                yield from self._pending.add(form, records)
            case JsonForm.TABLE_ROW:
                for batch, _ in records.batches():
                    yield self._tables.read_rows(converter, batch)
            case JsonForm.CONSOLE_SPAN:
                yield from (self._read_console_spans(batch) for batch, _ in records.batches())
            case JsonForm.CONSOLE_LOG | JsonForm.LOG_ROW:
                for batch, _ in records.batches():
                    yield self._tables.read_log_rows(batch, is_otlp=form == JsonForm.CONSOLE_LOG)
            case JsonForm.LIST:
                yield from self._read_lists(records, is_top_level)
            case JsonForm.RESPONSE:
                yield from self._read_responses(records, is_top_level)
            case JsonForm.SEARCH:
                yield from self._read_searches(records)
            case JsonForm.HIT:
                yield from self._read_hits(records)
            case JsonForm.SEARCHES:
                yield from self._read_lists(records.take(rows, records.values.field("responses")))
            case JsonForm.OTHER:
                for row, text in enumerate(records.texts()):
                    yield from self._read_nested_otlp(text.encode(), partial(records.locate, row))
            case JsonForm.GO_CONSOLE_SPAN:
                raise self._notes.file_error(responses.GO_CONSOLE_ERROR)
            case JsonForm.TEMPO_SEARCH:
                raise self._notes.file_error(responses.TEMPO_SEARCH_ERROR)
            case JsonForm.SCALAR:
                raise self._notes.no_spans_error(records.locate(0))

    def _read_lists(self, lists: Records, numbers_items: bool = False) -> Iterator[SpanItem]:
        owners, items = lists.values.items()
        as_records = lists.numbered if numbers_items else lists.take
        return self._read_values(as_records(owners, items))

    def _read_responses(self, records: Records, is_top_level: bool) -> Iterator[SpanItem]:
        data, errors, exceptions = records.values.fields("data", "errors", "exception")
        has_data = data.is_truthy()
        for row in np.flatnonzero(errors.is_truthy() | exceptions.is_truthy()):
            (error_list,) = errors[[row]].to_list()
            (exception,) = exceptions[[row]].to_list()
            self._check_response({"errors": error_list, "exception": exception}, has_data[row])
        rows = np.flatnonzero(has_data)
        return self._read_values(records.take(rows, data[rows]), is_top_level)

    def _check_response(self, response: JsonObject, has_data: bool) -> None:
        """Record the errors that stand beside `data`, or raise if they stand in its place."""
        if failure := responses.describe_failure(response, has_data):
            raise self._notes.file_error(failure)
        self._notes.warnings += responses.jaeger_warnings(response)

    def _read_searches(self, searches: Records) -> Iterator[SpanItem]:
        owners, hits = searches.values.field("hits").field("hits").items()
        yield from self._read_hits(searches.numbered(owners, hits))
        for text in searches.texts():
            response = json.loads(text)
            hit_list = response["hits"]["hits"]
            self._notes.warnings += describe_search_faults(response, (), len(hit_list))
            self._notes.pages.append(read_page(response, (), hit_list))

    def _read_hits(self, hits: Records) -> Iterator[SpanItem]:
        sources = hits.take(np.arange(len(hits)), hits.values.only(OBJECT).field("_source"))
        return self._read_values(sources, are_sources=True)

    def _read_console_spans(self, spans: Records) -> OtlpMessage:
        """Translate what the Python SDK's console exporter printed, span by span."""
        self._notes.forms.add("Python console")
        entries = []
        for row, text in enumerate(spans.texts()):
            with self._reporting_errors("span", partial(spans.locate, row)):
                entries.append(from_console(json.loads(text)))
        locate = partial(describe_up_to, spans.locate, len(spans) - 1)
        with self._reporting_errors("span", locate):
            (protobuf,) = encode([{"resourceSpans": entries}])
        return OtlpMessage(spans.file_number, protobuf, locate)

    def _read_nested_otlp(self, text: bytes, locate: Locator) -> Iterator[SpanItem]:
        """Read OTLP's JSON that was inside another value, and raise for any other object."""
        with self._reporting_errors("value", locate):
            (transcoded,) = transcode(text)
        if not transcoded.flags:
            raise self._notes.no_spans_error(locate())
        return self._read_otlp(text, locate)

    @contextmanager
    def _reporting_errors(self, noun: str, locate: Locator) -> Iterator[None]:
        """Turn an error in translating a value into one that names the file and the location."""
        try:
            yield
        except TRANSLATION_ERRORS as error:
            raise self._notes.file_error(describe_error(error, noun, locate())) from None


def _locate_offset(locate: Callable[[int], str], starts: Int64Array, row: int) -> str:
    return locate(int(starts[row]))


def _locate_later_item(locate_list: Locator, items_before: int, row: int) -> str:
    return describe_item(items_before + row + 1, locate_list())
