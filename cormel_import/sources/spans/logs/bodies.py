"""Find the message in a log line's body, which may be any value, or JSON around the message."""

import json
from functools import cache

import numpy as np
import polars as pl
import pyarrow as pa

from cormel_import.formats.otlp.attribute_kernels import KIND_BY_TAG, TEXT, parse_list_items
from cormel_import.formats.otlp.objects import decode, to_python
from cormel_import.formats.otlp.wire import ByteArray, Int64Array, view_slices

_JSON_STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
# Docker's JSON around each line that a container prints.
_RUNTIME_WRAPPER = r'^\{\s*"log"\s*:\s*"'
_MESSAGE_MEMBERS = ("message", "msg", "Message", "event")
_LEVEL_MEMBERS = ("severity", "level", "levelname", "LogLevel", "log.level")


def read_bodies(data: ByteArray, slices: Int64Array) -> pl.Series:
    """Return OTLP's values as text, which is JSON for any value but a string."""
    kinds = np.empty_like(slices)
    values = np.empty_like(slices)
    parse_list_items(data, np.ascontiguousarray(slices), KIND_BY_TAG, kinds, values)
    texts = view_slices(data, np.where(kinds == TEXT, values, 0), pa.string_view())
    other_rows = np.flatnonzero(kinds != TEXT)
    if not len(other_rows):
        return texts
    others = view_slices(data, slices[other_rows], pa.binary_view())
    return texts.scatter(other_rows, list(map(cache(_value_as_text), others)))


def unwrap_bodies(bodies: pl.Series) -> pl.DataFrame:
    """Return each line's message as `body`.

    If the message was a member of a JSON object, `rawBody` has that object, and `level` its level.
    """
    printed = _without_runtime_wrapper(bodies).str.strip_chars_end("\r\n")
    lines = printed.to_frame("printed")
    objects = pl.when(pl.col("printed").str.starts_with("{")).then("printed")
    lines = lines.with_columns(
        message=_first_member(objects, _MESSAGE_MEMBERS),
        level=_first_member(objects, _LEVEL_MEMBERS),
    )
    return lines.select(
        "level",
        body=pl.coalesce("message", "printed"),
        rawBody=pl.when(pl.col("message").is_not_null()).then("printed"),
    )


def _value_as_text(protobuf: bytes) -> str:
    value = to_python(decode(protobuf, "Value"))
    if isinstance(value, bytes):
        # Some libraries cut a long text in the middle of a character.
        return value.decode(errors="replace")
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=bytes.hex)


def _without_runtime_wrapper(bodies: pl.Series) -> pl.Series:
    """Return what a container printed. Only the wrapper's first member needs to be intact."""
    is_wrapped = bodies.str.contains(_RUNTIME_WRAPPER)
    if not is_wrapped.any():
        return bodies
    first_members = bodies.str.extract(rf'^\{{\s*"log"\s*:\s*{_JSON_STRING}', 0)
    return (first_members + "}").str.json_path_match("$.log").fill_null(bodies)


def _first_member(objects: pl.Expr, names: tuple[str, ...]) -> pl.Expr:
    """Return the first of these members that each JSON object has, or null."""
    # Parsing is slow, so only the objects that mention a name are parsed for it.
    return pl.coalesce(
        pl.when(objects.str.contains(f'"{name}"', literal=True))
        .then(objects)
        .str.json_path_match(f"$['{name}']")
        for name in names
    )
