"""Run the translators on batches of records, and find the record that an error is about.

A *record* is a value that is translated as a whole: a row, a span, or one of Jaeger's traces.
Translators work on columns, and their errors do not say which record is at fault. So after an error
the batch is halved until one record is left.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
import polars as pl
import pyarrow as pa

from cormel_import.formats.otlp.json_text import JsonError
from cormel_import.formats.otlp.wire import SIZE_MASK, ByteArray, Int64Array, view_slices
from cormel_import.sources.spans.readers.jaeger import from_jaeger_spans, from_jaeger_traces
from cormel_import.sources.spans.readers.json_forms import JsonForm
from cormel_import.sources.spans.readers.splits import OtlpMessage, SpanItem, ZipkinRows
from cormel_import.sources.spans.readers.zipkin.rows import read_rows
from cormel_import.sources.spans.values.columns import Values
from cormel_import.sources.spans.values.loading import source_slices
from cormel_import.sources.spans.values.tree import ValueTree

T = TypeVar("T")
# Describes the location of a record, by its row.
RowLocator = Callable[[int], str]

# A batch has about this much JSON, which is enough to outweigh the fixed cost of each call.
BATCH_BYTES = 4 << 20
# What a translator raises for a record that cannot be used.
TRANSLATION_ERRORS = (JsonError, KeyError, ValueError, OverflowError, TypeError, AttributeError)


class UnreadableRecordError(Exception):
    """A record cannot be translated. The error's text continues the name of its file."""


@dataclass(frozen=True)
class Records:
    """Holds some values of one file, and the padded JSON that they were parsed from, if any."""

    file_number: int
    values: Values
    locate: RowLocator
    text: ByteArray | None = None

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Int64Array, values: Values | None = None) -> "Records":
        """Return the records at these rows, or other `values` that have their locations."""
        locate = partial(_locate_among, self.locate, rows)
        taken = self.values[rows] if values is None else values
        return Records(self.file_number, taken, locate, self.text)

    def numbered(self, rows: Int64Array, items: Values) -> "Records":
        """Return the items of lists, whose owners are `rows`, each located by its number."""
        locate = partial(_locate_item, self.take(rows, items).locate, rows)
        return Records(self.file_number, items, locate, self.text)

    def texts(self) -> pl.Series:
        """Return the JSON of each record."""
        assert self.text is not None
        return view_slices(self.text, source_slices(self.values), pa.string_view())

    def batches(self) -> Iterator[tuple["Records", int]]:
        """Yield the records of JSON in batches, each with the size of its text."""
        sizes = source_slices(self.values) & SIZE_MASK
        if sizes.sum() < 2 * BATCH_BYTES:
            yield self, int(sizes.sum())
            return
        starts = np.flatnonzero(np.diff((sizes.cumsum() - sizes) // BATCH_BYTES)) + 1
        for rows in np.split(np.arange(len(self)), starts):
            yield self.take(rows), int(sizes[rows].sum())


def describe_item(number: int, list_location: str) -> str:
    """Describe the location of a list's item, which is counted from 1."""
    return f"item {number:,} of the list at {list_location}"


def describe_up_to(locate: RowLocator, last_row: int) -> str:
    """Continue the word `at`, for a message that holds all records up to one."""
    return f"or before {locate(last_row)}"


def describe_error(error: Exception, noun: str, location: str) -> str:
    """Describe one of the TRANSLATION_ERRORS, in words that continue the name of its file."""
    if isinstance(error, JsonError):
        cause = f"it {error.cause}"
    elif isinstance(error, KeyError):
        cause = f"it lacks {error}"
    elif isinstance(error, ValueError | OverflowError):
        cause = str(error)
    else:
        cause = "it is not of a shape that we know"
    return f"has a {noun} that cannot be read, at {location}: {cause}"


def translate(translator: Callable[[Values], T], records: Records, noun: str) -> T:
    """Return a translator's result, or raise UnreadableRecordError for the first bad record."""
    try:
        return translator(records.values)
    except TRANSLATION_ERRORS as error:
        row, first_error = _find_first_error(translator, records.values, error)
    raise UnreadableRecordError(describe_error(first_error, noun, records.locate(row)))


def as_message(tree: ValueTree, slices: Int64Array, records: Records) -> OtlpMessage:
    """Join consecutive messages, which are one for all the records or one for each."""
    offsets = np.append(0, (slices & SIZE_MASK).cumsum())
    protobuf = tree.buffer.data[slices[0] >> 32 :][: offsets[-1]].tobytes()
    file_number = records.file_number
    locate = records.locate
    last_row = len(records) - 1

    def parts() -> list[OtlpMessage]:
        return [
            OtlpMessage(
                file_number, protobuf[offsets[row] : offsets[row + 1]], partial(locate, row)
            )
            for row in range(last_row + 1)
        ]

    locate_all = partial(describe_up_to, locate, last_row)
    has_parts = len(slices) == len(records)
    return OtlpMessage(file_number, protobuf, locate_all, parts if has_parts else None)


class PendingRecords:
    """Collects the records of Jaeger and Zipkin, so that those of small files make one batch.

    So a record's error may be found while a later file is read. It is passed to `on_failure`, with
    the number of its file.
    """

    def __init__(self, on_failure: Callable[[int, str], None]) -> None:
        # The tree for all values that are read. It is cleared only while no record is pending.
        self.tree = ValueTree()
        self._on_failure = on_failure
        self._records_by_form: dict[JsonForm, list[Records]] = defaultdict(list)
        self._size = 0
        self._translated: deque[SpanItem] = deque()

    def make_room(self) -> Iterator[SpanItem]:
        """Clear the tree if it has grown large. The caller must hold no values of it."""
        if self.tree.buffer.size > BATCH_BYTES or self.tree.node_count > BATCH_BYTES // 16:
            yield from self.flush()
        if not self._records_by_form:
            self.tree.clear()

    def add(self, form: JsonForm, records: Records) -> Iterator[SpanItem]:
        """Add records, and yield the spans of any batch that they fill."""
        for batch, size in records.batches():
            self._records_by_form[form].append(batch)
            self._size += size
            if self._size > BATCH_BYTES // 2:
                yield from self.flush()

    def flush(self) -> Iterator[SpanItem]:
        """Yield the spans of all pending records. Any that the caller leaves come next time."""
        for form, parts in self._records_by_form.items():
            with self.tree.scratch():
                self._translated += self._translate(form, parts)
        self._records_by_form.clear()
        self._size = 0
        while self._translated:
            yield self._translated.popleft()

    def _translate(self, form: JsonForm, parts: list[Records]) -> list[SpanItem]:
        noun, translator = _TRANSLATORS[form]
        try:
            result = translator(Values.concat([part.values for part in parts]))
            return self._as_items(form, parts, result)
        except TRANSLATION_ERRORS:
            items = []
        for part in parts:
            try:
                items += self._as_items(form, [part], translate(translator, part, noun))
            except UnreadableRecordError as error:
                self._on_failure(part.file_number, str(error))
        return items

    def _as_items(self, form: JsonForm, parts: list[Records], result: Any) -> list[SpanItem]:
        """Divide a translator's result, which has an item for each record, among the parts."""
        lengths = [len(part) for part in parts]
        if form == JsonForm.ZIPKIN_ROW:
            file_numbers = np.repeat([part.file_number for part in parts], lengths)
            return [ZipkinRows(file_numbers, result, pl.concat(part.texts() for part in parts))]
        slices_by_part = np.split(result, np.cumsum(lengths)[:-1])
        return list(map(partial(as_message, self.tree), slices_by_part, parts))


def _low_trace_ids(zipkin_rows: Values) -> Any:
    return read_rows(zipkin_rows).trace_ids[:, 1].copy()


# For each form, what a record is called in errors, and its translator.
_TRANSLATORS: dict[JsonForm, tuple[str, Callable[[Values], Any]]] = {
    JsonForm.JAEGER_TRACE: ("Jaeger trace", from_jaeger_traces),
    JsonForm.JAEGER_SPAN: ("Jaeger span", from_jaeger_spans),
    JsonForm.ZIPKIN_ROW: ("Zipkin span", _low_trace_ids),
}


def _find_first_error(
    translator: Callable[[Values], Any], values: Values, error: Exception
) -> tuple[int, Exception]:
    """Return the first row that fails, and its error. `error` is that of all rows together."""
    if len(values) > 1:
        middle = len(values) // 2
        for first_row, half in ((0, values[:middle]), (middle, values[middle:])):
            try:
                with values.tree.scratch():
                    translator(half)
            except TRANSLATION_ERRORS as error_in_half:
                row, first_error = _find_first_error(translator, half, error_in_half)
                return first_row + row, first_error
    # Either one row is left, or the rows break a limit only together.
    return 0, error


def _locate_among(locate: RowLocator, rows: Int64Array, row: int) -> str:
    return locate(int(rows[row]))


def _locate_item(locate_list: RowLocator, owners: Int64Array, row: int) -> str:
    return describe_item(row - int(np.searchsorted(owners, owners[row])) + 1, locate_list(row))
