"""Recognise what JSON values other than OTLP hold: spans, logs, or other such values.

That depends only on a value's *shape*, which is the names and kinds of its members. So each
distinct shape is looked at once, as a *sample*: a Python object whose members are empty.
"""

from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from cormel_import.formats.otlp.objects import JsonObject
from cormel_import.formats.otlp.wire import Int64Array
from cormel_import.sources.spans.logs.columns import is_log_row
from cormel_import.sources.spans.readers import responses
from cormel_import.sources.spans.readers.jaeger import is_jaeger_span, is_jaeger_trace
from cormel_import.sources.spans.readers.python_console import is_console_log, is_console_span
from cormel_import.sources.spans.readers.tables.columns import ColumnMapping, is_span_table
from cormel_import.sources.spans.readers.zipkin.rows import is_zipkin_row
from cormel_import.sources.spans.values.columns import Values, distinct_digests
from cormel_import.sources.spans.values.tree import LIST, OBJECT

# The shapes of these members count too.
_TELLING_MEMBERS = ("context", "hits")
_MAX_CACHED_SHAPES = 10_000


class JsonForm(Enum):
    """Names what a JSON value is."""

    LIST = auto()
    SCALAR = auto()
    EMPTY = auto()
    JAEGER_TRACE = auto()
    JAEGER_SPAN = auto()
    ZIPKIN_ROW = auto()
    TABLE_ROW = auto()
    CONSOLE_SPAN = auto()
    CONSOLE_LOG = auto()
    LOG_ROW = auto()
    GO_CONSOLE_SPAN = auto()
    # Elasticsearch's response to one search, one of its hits, and the response to several searches.
    SEARCH = auto()
    HIT = auto()
    SEARCHES = auto()
    # A response of Jaeger or ClickHouse, which has its results under `data`.
    RESPONSE = auto()
    TEMPO_SEARCH = auto()
    # Any other object may be OTLP's JSON.
    OTHER = auto()


class Shape(NamedTuple):
    """Holds what a shape tells about its values."""

    form: JsonForm
    # The names of the members.
    header: tuple[str, ...]
    # Whether it is a span if it is found as the source of a hit.
    is_span_document: bool


class FormRecogniser:
    """Recognises values, and remembers their shapes for later files."""

    def __init__(self, column_mapping: ColumnMapping) -> None:
        """Take the columns that the user has named. If there are any, rows are expected."""
        self.has_mapping = bool(column_mapping)
        self._column_mapping = column_mapping
        self._shape_by_digest: dict[bytes, Shape] = {}

    def shapes(self, values: Values) -> tuple[list[Shape], Int64Array]:
        """Return the distinct shapes in the order of their first values, and each value's place."""
        objects = values.only(OBJECT)
        digests = objects.digests(only_shapes=True)
        for member in objects.fields(*_TELLING_MEMBERS):
            member.only(OBJECT).digests(digests, only_shapes=True)
        # Only the digests of objects differ so far.
        digests[:, 0] += values.kinds
        first_rows, places = distinct_digests(digests)
        if len(self._shape_by_digest) > _MAX_CACHED_SHAPES:
            self._shape_by_digest.clear()
        key_by_row = {row: digests[row].tobytes() for row in first_rows.tolist()}
        new_rows = [row for row, key in key_by_row.items() if key not in self._shape_by_digest]
        if new_rows:
            for row, sample in zip(new_rows, _samples(values[new_rows], depth=2), strict=True):
                self._shape_by_digest[key_by_row[row]] = self._describe(sample)
        return [self._shape_by_digest[key] for key in key_by_row.values()], places

    def _describe(self, sample: Any) -> Shape:
        if not isinstance(sample, dict):
            return Shape(JsonForm.LIST if sample == [] else JsonForm.SCALAR, (), False)
        return Shape(self._form_of(sample), tuple(sample), responses.is_span_document(sample))

    def _form_of(self, sample: JsonObject) -> JsonForm:
        if is_jaeger_trace(sample):
            return JsonForm.JAEGER_TRACE
        if is_jaeger_span(sample):
            return JsonForm.JAEGER_SPAN
        if is_console_span(sample):
            return JsonForm.CONSOLE_SPAN
        if responses.search_hits(sample) is not None:
            return JsonForm.SEARCH
        if "_source" in sample:
            return JsonForm.HIT
        if isinstance(sample.get("responses"), list):
            return JsonForm.SEARCHES
        if "SpanContext" in sample:
            return JsonForm.GO_CONSOLE_SPAN
        if is_log_row(sample, self._column_mapping):
            return JsonForm.CONSOLE_LOG if is_console_log(sample) else JsonForm.LOG_ROW
        if is_zipkin_row(sample) and not self.has_mapping:
            return JsonForm.ZIPKIN_ROW
        if "data" in sample and not is_span_table(sample):
            return JsonForm.RESPONSE
        if isinstance(sample.get("traces"), list):
            return JsonForm.TEMPO_SEARCH
        if is_span_table(sample) or self.has_mapping:
            return JsonForm.TABLE_ROW
        return JsonForm.OTHER if sample else JsonForm.EMPTY


def _samples(values: Values, depth: int) -> list[Any]:
    """Return objects with their members down to some depth, empty lists, and None for scalars."""
    samples: list[Any] = [{OBJECT: {}, LIST: []}.get(kind) for kind in values.kinds.tolist()]
    if depth and np.any(values.kinds == OBJECT):
        members = values.only(OBJECT).all_members()
        inner = _samples(members.values, depth - 1)
        for owner, name, sample in zip(members.owners, members.names.to_list(), inner, strict=True):
            samples[owner][name] = sample
    return samples
