"""Read a piece of a file, in any form, as messages of OTLP's protobuf."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from cormel_import.errors import BadFileError
from cormel_import.formats.column_names import name_of
from cormel_import.formats.otlp.framing import (
    WHOLE_FILE,
    Framing,
    TruncatedError,
    describe_offset,
    read_messages,
    split_file,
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
from cormel_import.sources.events.completeness import Page, faults_of, page_of
from cormel_import.sources.spans.readers import responses
from cormel_import.sources.spans.readers.detection import SpanFile
from cormel_import.sources.spans.readers.jaeger import from_jaeger, is_jaeger_span, is_jaeger_trace
from cormel_import.sources.spans.readers.otlp_json import low_bits
from cormel_import.sources.spans.readers.python_console import (
    from_console,
    is_console_log,
    is_console_span,
)
from cormel_import.sources.spans.readers.table_columns import Naming, is_span_table
from cormel_import.sources.spans.readers.table_files import NULL_TEXT, table_pieces
from cormel_import.sources.spans.readers.table_maps import JSON_DECODER
from cormel_import.sources.spans.readers.table_rows import SpanRows
from cormel_import.sources.spans.readers.zipkin import checked_row, is_zipkin_row

# Gives the words for a place in a file. That may take a pass over the file.
Where = Callable[[], str]

_ROWS_PER_MESSAGE = 2_000
_LIST = re.compile(r'\s*(\{\s*"data"\s*:\s*)?\[')
_BETWEEN = re.compile(r"[\s,]*")


class NoSpansError(BadFileError):
    """The file is sound, and of some other kind."""


@dataclass(frozen=True)
class Share:
    """Some of the file that has this number in the input: a range of bytes, or rows of a table."""

    number: int
    file: SpanFile
    within: range | Chunk
    size: int


@dataclass(frozen=True)
class Message:
    number: int
    protobuf: bytes
    where: Where


@dataclass(frozen=True)
class ZipkinRow:
    """It must meet the other rows of its trace before it can become a span.

    `trace_id` has only the low 64 bits, which are all that some services report.
    """

    number: int
    trace_id: str
    text: str


def shares_of(naming: Naming, job: tuple[int, SpanFile, Path]) -> list[Share]:
    number, file, stem = job
    if file.wrapping:
        size, ranges = file.path.stat().st_size, split_file(file.path, file.wrapping)
        return [Share(number, file, own, min(own.stop, size) - own.start) for own in ranges]
    pieces = table_pieces(file.path, naming, stem)
    return [Share(number, file, piece, piece.bytes) for piece in pieces]


@dataclass
class Reader:
    """Of one share. `forms` are those that it has found so far.

    `warnings` say what the file admits to lack, and `pages` are its Elasticsearch responses.
    """

    share: Share
    naming: Naming
    forms: set[str] = field(default_factory=set)
    other_signals: int = 0
    warnings: list[str] = field(default_factory=list)
    pages: list[Page] = field(default_factory=list)
    _tables: dict[tuple[str, ...], SpanRows] = field(default_factory=dict)
    # The `resourceSpans` of spans that stand alone, which are encoded together.
    _pending: list[JsonObject] = field(default_factory=list)

    def read(self) -> Iterator[Message | ZipkinRow]:
        file, within = self.share.file, self.share.within
        if isinstance(within, Chunk):
            yield from self._table(within)
        else:
            assert file.wrapping
            messages = read_messages(file.path, file.wrapping, within)
            try:
                yield from self._messages(messages)
            except TruncatedError as error:
                # A cut that more data follows is damage, and no unfinished end.
                if within.stop != WHOLE_FILE.stop or _has_more(messages):
                    raise self._error(error.cause) from None
                raise
        for table in self._tables.values():
            self.warnings += table.warnings()
            try:
                table.check()
            except ValueError as error:
                raise self._error(str(error)) from None

    def _messages(self, messages: Iterator[tuple[int, bytes]]) -> Iterator[Message | ZipkinRow]:
        file = self.share.file
        for at, data in messages:
            where = partial("the message at byte {:,}".format, at)
            if file.wrapping == Framing.JSON:
                yield from self._json(data, partial(_line, file.path, at))
            elif data.startswith(b"{"):
                yield from self._json(data, partial(_same, where()))
            elif is_other_signal(data):
                self.other_signals += 1
            else:
                self.forms.add("OTLP protobuf")
                yield Message(self.share.number, data, where)

    def _json(self, text: bytes, place: Callable[[int], str]) -> Iterator[Message | ZipkinRow]:
        try:
            values = transcode(text)
        except UnfinishedJsonError as error:
            yield from self._json(text[: error.start], place)
            cause = (
                f"is cut short, at {place(error.offset)}, in the value from {place(error.start)}"
            )
            raise TruncatedError(self.share.file.path, cause) from None
        except JsonError as error:
            raise self._error(f"{error.cause}, at {place(error.offset)}") from None
        for number, value in enumerate(values, 1):
            where = partial(place, value.text.start)
            self.warnings += responses.tempo_warnings(text, value.text) if value.flags else ()
            if value.flags & HAS_SPANS:
                self.forms.add("OTLP JSON")
                yield Message(self.share.number, value.protobuf, where)
            elif value.flags & HAS_OTHER_SIGNAL:
                self.other_signals += 1
            else:
                yield from self._foreign(text[value.text.start : value.text.stop].decode(), where)
            if number % _ROWS_PER_MESSAGE == 0 or number == len(values):
                yield from self._rows_so_far(partial(_up_to, where))

    def _foreign(self, text: str, where: Where) -> Iterator[Message | ZipkinRow]:
        """A list is parsed item by item, so that a large one is never held as objects."""
        if not (start := _LIST.match(text)):
            with self._blaming("value", where):
                value = JSON_DECODER.decode(text)
            yield from self._object(value, where)
            return
        at, number = start.end(), 0
        while text[(at := _past_gap(text, at))] != "]":
            place = partial(_item, number := number + 1, where)
            with self._blaming("value", place):
                item, at = JSON_DECODER.raw_decode(text, at)
            yield from self._object(item, place)
            if number % _ROWS_PER_MESSAGE == 0:
                yield from self._rows_so_far(partial(_up_to, place))
        if start[1]:
            with self._blaming("value", where):
                response = json.loads(start[0] + text[at:])
            self._check_response(response, has_data=number > 0)

    def _check_response(self, response: JsonObject, has_data: bool) -> None:
        """Note the errors that stand beside `data`, or raise if they stand in its place."""
        if failure := responses.failure_of(response, has_data):
            raise self._error(failure)
        self.warnings += responses.jaeger_warnings(response)

    def _object(self, value: Any, where: Where) -> Iterator[Message | ZipkinRow]:
        if isinstance(value, list):
            for item in value:
                yield from self._object(item, where)
        elif not isinstance(value, dict):
            raise self._no_spans(where)
        elif is_jaeger_trace(value):
            self.forms.add("Jaeger")
            with self._blaming("Jaeger trace", where):
                yield self._message(from_jaeger(value), where)
        elif is_jaeger_span(value):
            self.forms.add("Jaeger")
            with self._blaming("Jaeger span", where):
                self._pending += from_jaeger({"spans": [value]})
        elif is_console_span(value):
            self.forms.add("Python console")
            with self._blaming("span", where):
                self._pending.append(from_console(value))
        elif is_console_log(value) and not self.naming:
            self.other_signals += 1
        elif (hits := responses.search_hits(value)) is not None:
            for number, hit in enumerate(hits, 1):
                yield from self._hit(hit, partial(_item, number, where))
            self.warnings += faults_of(value, (), len(hits))
            self.pages.append(page_of(value, (), hits))
        elif "_source" in value:
            yield from self._hit(value, where)
        elif isinstance(value.get("responses"), list):
            yield from self._object(value["responses"], where)
        elif "SpanContext" in value:
            raise self._error(responses.GO_CONSOLE)
        elif is_zipkin_row(value) and not self.naming:
            self.forms.add("Zipkin")
            with self._blaming("Zipkin span", where):
                row = checked_row(value)
            text = json.dumps(row, sort_keys=True)
            yield ZipkinRow(self.share.number, low_bits(row["traceId"]), text)
        elif "data" in value and not is_span_table(value):
            self._check_response(value, has_data=bool(value["data"]))
            yield from self._object(value["data"] or [], where)
        elif isinstance(value.get("traces"), list):
            raise self._error(responses.TEMPO_SEARCH)
        elif is_span_table(value) or self.naming:
            self._add_rows(list(value), [(value, where)])
        elif value:
            with self._blaming("value", where):
                (own,) = transcode(json.dumps(value).encode())
            if not own.flags:
                raise self._no_spans(where)
            yield from self._json(json.dumps(value).encode(), lambda _: where())

    def _hit(self, hit: Any, where: Where) -> Iterator[Message | ZipkinRow]:
        document = hit.get("_source") if isinstance(hit, dict) else None
        if not (self.naming or responses.is_span_document(document)):
            raise self._no_spans(where)
        yield from self._object(document, where)

    def _table(self, piece: Chunk) -> Iterator[Message]:
        from cormel_import.formats.tabular.readers import reporting_read_errors

        with reporting_read_errors(piece.file):
            frame = piece.read(lambda _: True)
        frame = frame.cast({name: _without_times(dtype) for name, dtype in frame.schema.items()})
        if piece.schema is None:
            frame = frame.with_columns(pl.col(pl.String).replace(NULL_TEXT, None))
        header = [name_of(column) for column in frame.columns[:-1]]
        self._add_rows(header, [])
        for some in frame.iter_slices(_ROWS_PER_MESSAGE):
            rows = [
                (dict(zip(header, row, strict=True)), partial("{} {:,}".format, piece.unit, line))
                for *row, line in some.iter_rows()
            ]
            self._add_rows(header, rows)
            yield from self._rows_so_far(partial(_up_to, rows[-1][1]))

    def _add_rows(self, header: list[str], rows: Iterable[tuple[JsonObject, Where]]) -> None:
        if (table := self._tables.get(tuple(header))) is None:
            is_json = not isinstance(self.share.within, Chunk)
            try:
                table = self._tables[tuple(header)] = SpanRows(header, self.naming, is_json)
            except ValueError as error:
                raise self._error(str(error)) from None
        for row, where in rows:
            with self._blaming("span", where):
                table.add(row)

    def _rows_so_far(self, where: Where) -> Iterator[Message]:
        if rows := [own for table in self._tables.values() for own in table.take()]:
            self.forms.add("table")
        resources = rows + self._pending
        self._pending = []
        if resources:
            with self._blaming("span", where):
                yield self._message(resources, where)

    def _message(self, resources: list[JsonObject], where: Where) -> Message:
        return Message(self.share.number, encode([{"resourceSpans": resources}])[0], where)

    @contextmanager
    def _blaming(self, noun: str, where: Where) -> Iterator[None]:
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
        raise self._error(f"has a {noun} that cannot be read, at {where()}: {cause}")

    def _error(self, cause: str) -> BadFileError:
        return BadFileError(self.share.file.path, cause)

    def _no_spans(self, where: Where) -> BadFileError:
        cause = f"has JSON at {where()} that is not OTLP, Jaeger's, Zipkin's or a row of spans"
        is_stranger = not (self.share.file.certain or self.forms)
        return (NoSpansError if is_stranger else BadFileError)(self.share.file.path, cause)


def _has_more(messages: Iterator[tuple[int, bytes]]) -> bool:
    try:
        return any(data for _, data in messages)
    except TruncatedError:
        return False


def _line(path: Path, start: int, at: int) -> str:
    return describe_offset(path, start + at)


def _same(words: str, _: int) -> str:
    return words


def _item(number: int, where: Where) -> str:
    return f"item {number:,} of the list at {where()}"


def _up_to(where: Where) -> str:
    return f"or before {where()}"


def _past_gap(text: str, at: int) -> int:
    gap = _BETWEEN.match(text, at)
    return gap.end() if gap else at


def _without_times(dtype: Any) -> Any:
    """Python's times have no nanoseconds, and their text has."""
    if dtype == pl.List:
        return pl.List(_without_times(dtype.inner))
    return pl.String if dtype == pl.Datetime else dtype
