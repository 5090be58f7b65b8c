"""Transcode OTLP's JSON to its protobuf, accepting the variations that different writers produce.

Other JSON is only checked for syntax. For each top-level value, the caller learns whether it held
spans, logs or another signal. The work is done by `json_kernel`.
"""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from cormel_import.formats.otlp.json_fields import FieldTable, build_field_table
from cormel_import.formats.otlp.json_kernel import (
    DOUBLE_COUNT,
    FIELD_ROW,
    INVALID,
    MISTYPED,
    NOT_UTF8,
    POSITION,
    TOO_DEEP,
    VALUE_COUNT,
    VALUE_START,
    transcode_values,
)
from cormel_import.formats.otlp.schema import MAX_NESTING
from cormel_import.formats.otlp.wire import ByteArray, Int64Array, join_padded

MAX_DEPTH = 16 + 4 * MAX_NESTING

# The flags of a top-level value: it has a list for spans; it has metrics or profiles; it has logs.
HAS_SPANS = 1
HAS_OTHER_SIGNAL = 2
HAS_LOGS = 4

# What remains of the last token, such as `tru`, `1.` or `\u00`, if the text was truncated there.
_UNFINISHED_TOKEN = re.compile(rb"[\w\\.+-]{0,12}+\s*+")


class JsonError(Exception):
    """The JSON is invalid at some offset. `cause` continues a sentence about the text."""

    def __init__(self, cause: str, offset: int) -> None:
        super().__init__(cause, offset)
        self.cause = cause
        self.offset = offset


class UnfinishedJsonError(JsonError):
    """The text ends inside the value that begins at `start`. The values before it are complete."""

    def __init__(self, offset: int, start: int) -> None:
        super().__init__("is cut short", offset)
        self.start = start


@dataclass(frozen=True)
class TranscodedValue:
    """Represents a top-level JSON value: its range in the input, its flags, and its protobuf."""

    text: range
    flags: int
    protobuf: bytes


@dataclass(frozen=True)
class TranscodedText:
    """Holds the top-level values of some JSON text. Each array has an item for each value."""

    # The text, with the padding that kernels need.
    data: ByteArray
    starts: Int64Array
    ends: Int64Array
    flags: Int64Array
    protobuf: ByteArray
    protobuf_ends: Int64Array

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, row: int) -> TranscodedValue:
        protobuf_start = self.protobuf_ends[row - 1] if row else 0
        protobuf = self.protobuf[protobuf_start : self.protobuf_ends[row]].tobytes()
        text = range(self.starts[row], self.ends[row])
        return TranscodedValue(text, int(self.flags[row]), protobuf)

    def __iter__(self) -> Iterator[TranscodedValue]:
        return map(self.__getitem__, range(len(self)))


def transcode(text: bytes, message: str = "Traces") -> TranscodedText:
    """Transcode each top-level value in the text as a `message`, or raise JsonError."""
    table = _field_table()
    root = table.roots[message]
    data = join_padded([text])
    out = np.empty(2 * len(text) + 64, np.uint8)
    stack = np.empty((MAX_DEPTH, 4), np.int64)
    # The kernel cannot allocate. If this guess is too low, it is run again with what it counted.
    capacity = len(text) // 64 + 8
    while True:
        values = np.empty((capacity, 4), np.int64)
        doubles = np.empty((capacity, 3), np.int64)
        state = np.zeros(5, np.int64)
        fault = transcode_values(
            data, len(text), table.rows, root, out, stack, values, doubles, state
        )
        offset = int(state[POSITION])
        if fault in (INVALID, NOT_UTF8) and _UNFINISHED_TOKEN.fullmatch(text, offset):
            raise UnfinishedJsonError(offset, int(state[VALUE_START]))
        if fault:
            raise _error_for(fault, text, offset, table.names[state[FIELD_ROW]])
        needed = max(state[VALUE_COUNT], state[DOUBLE_COUNT])
        if needed <= capacity:
            break
        capacity = needed
    # The kernel leaves doubles to Python, which parses them exactly.
    for position, start, end in doubles[: state[DOUBLE_COUNT]].tolist():
        try:
            out[position : position + 8].view("<f8")[0] = float(text[start:end].strip(b'"'))
        except ValueError:
            raise _error_for(MISTYPED, text, start, "doubleValue") from None
    starts, ends, flags, protobuf_ends = values[: state[VALUE_COUNT]].T.copy()
    return TranscodedText(data, starts, ends, flags, out, protobuf_ends)


def encode(objects: Iterable[Any], message: str = "Traces") -> list[bytes]:
    """Encode Python objects, in the form of OTLP's JSON, as one protobuf message each."""
    text = "".join(json.dumps(value, check_circular=False) for value in objects)
    return [value.protobuf for value in transcode(text.encode(), message)]


@cache
def _field_table() -> FieldTable:
    """Return the field table, with a flag on each name that tells what a value holds."""
    flags_by_name = dict.fromkeys(("resourceSpans", "batches"), HAS_SPANS)
    flags_by_name["resourceLogs"] = HAS_LOGS
    other_signals = ("resourceMetrics", "resourceProfiles")
    return build_field_table(flags_by_name | dict.fromkeys(other_signals, HAS_OTHER_SIGNAL))


def _error_for(fault: int, text: bytes, offset: int, field: str) -> JsonError:
    if fault == MISTYPED:
        first_line = text[offset : offset + 60].decode(errors="replace").splitlines()[0]
        excerpt = first_line.partition(",")[0].rstrip("}] ")
        return JsonError(f"has {excerpt} where a {field} should be", offset)
    if fault == TOO_DEEP:
        return JsonError(f"nests deeper than the limit of {MAX_DEPTH}", offset)
    if fault == NOT_UTF8:
        return JsonError("is not UTF-8 text", offset)
    return JsonError("is not valid JSON", offset)
