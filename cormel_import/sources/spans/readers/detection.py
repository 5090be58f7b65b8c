"""Tell files of traces from all others by their content. Every run of trees passes here too."""

import io
import json
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from io import BufferedIOBase
from pathlib import Path
from typing import cast

from cormel_import.errors import BadFileError, CormelError
from cormel_import.files import Paths
from cormel_import.files.decompression import AVRO_MAGIC, is_compressed, open_input
from cormel_import.files.input_paths import JSON_EXTENSIONS, InputFile, extension_of, list_files
from cormel_import.formats.avro.container import open_container
from cormel_import.formats.otlp.framing import Framing, detect_framing
from cormel_import.formats.text.delimited import simplify_name
from cormel_import.formats.text.separators import first_lines, sniff
from cormel_import.sources.spans.readers.table_columns import (
    ONLY_OF_SPANS,
    Naming,
    is_span_table,
    parse_naming,
)

_START_BYTES = 1 << 16
_PROTOBUF_ENDINGS = (".binpb", ".pb")
_TOKENS = re.compile(r'"((?:[^"\\]|\\.)*+)"?\s*(:)?|([{}])')
_OF_OTLP = {"resourcespans", "batches", "resourcelogs", "resourcemetrics", "resourceprofiles"}
_OF_JAEGER = {"spans", "processes"}
_HIT_SOURCE = re.compile(r'"_source"\s*:\s*(?=\{)')
# About what zstd makes of spans.
_PACKING = 10


@dataclass(frozen=True)
class SpanFile:
    """A table has no wrapping, unless it is JSON. One that is not `certain` may be anything."""

    path: Path
    wrapping: Framing | None
    certain: bool


@dataclass
class SpanInputs:
    files: list[SpanFile]
    naming: Naming
    notices: list[str] = field(default_factory=list)
    # With their causes.
    damaged: dict[Path, str] = field(default_factory=dict)

    @property
    def size(self) -> int:
        paths = [file.path for file in self.files]
        return sum(path.stat().st_size * (_PACKING if is_compressed(path) else 1) for path in paths)


def find_traces(paths: Paths, columns: Sequence[str] = ()) -> SpanInputs | None:
    """None if these are no traces. `columns` names those of a table, as `--column` does."""
    found = SpanInputs([], parse_naming(columns))
    listed = list_files(paths, found.notices, None)
    kinds = {file.path: _kind(file, found) for file in listed}
    if "traces" not in kinds.values():
        if columns:
            raise CormelError("--column names the columns of a table, and the input has none.")
        return None
    if trees := [path for path, kind in kinds.items() if kind == "trees"]:
        traces = next(path for path, kind in kinds.items() if kind == "traces")
        raise CormelError(
            f"{traces} holds traces, and {trees[0]} CorMel trees. One run takes either, not both."
        )
    others = [file for file in listed if kinds[file.path] == "other"]
    for file in others:
        if file.is_explicit:
            found.damaged[file.path] = "is not OTLP, Jaeger's or Zipkin's JSON, or a table of spans"
    if passed := [str(file.path) for file in others if not file.is_explicit]:
        found.notices.append(f"Skipped, with no spans to add: {', '.join(passed)}.")
    return found


def _kind(file: InputFile, found: SpanInputs) -> str:
    """`traces`, `trees`, `other`, or `doubtful`. What is to be read is added to `found`."""
    path, ending = file.path, extension_of(file.path)
    if not path.is_file():
        return "other"
    try:
        start = _start_of(path)
    except (BadFileError, PermissionError) as error:
        if not (file.is_explicit or ending in (*JSON_EXTENSIONS, *_PROTOBUF_ENDINGS)):
            return "other"
        found.damaged[path] = getattr(error, "cause", "cannot be read: permission is denied")
        return "traces" if ending in _PROTOBUF_ENDINGS else "doubtful"
    wrapping, text = detect_framing(start), start.decode(json.detect_encoding(start), "replace")
    if wrapping == Framing.JSON:
        outer, inner = _first_names(text)
        if {"dcxid", "tsegment"} <= outer or {"dcxid", "treeid", "tsegments"} <= outer | inner:
            return "trees"
        is_traces = bool(found.naming) or _is_trace_json(outer, inner) or _has_span_hits(text)
        found.files.append(SpanFile(path, wrapping, certain=is_traces or file.is_explicit))
        return "traces" if is_traces else "doubtful"
    if start.startswith(AVRO_MAGIC) and not found.naming:
        with suppress(BadFileError):
            return "trees" if "TSegment" in open_container(path).schema else "other"
    if wrapping or _is_table(file, start, text, found.naming):
        found.files.append(SpanFile(path, wrapping, certain=True))
        return "traces"
    if ending in (*JSON_EXTENSIONS, *_PROTOBUF_ENDINGS):
        expected = "valid JSON" if ending in JSON_EXTENSIONS else "OTLP's protobuf"
        found.damaged[path] = f"is not {expected}, from its first bytes on" if start else "is empty"
        return "traces" if ending in _PROTOBUF_ENDINGS else "doubtful"
    return "other"


def _start_of(path: Path) -> bytes:
    """As much as can be unpacked: a file that is cut short still tells what it is."""
    start = b""
    try:
        with open_input(path) as stream:
            while len(start) < _START_BYTES and (
                more := cast(BufferedIOBase, stream).read1(1 << 12)
            ):
                start += more
    except BadFileError:
        if not start:
            raise
    return start


def _first_names(text: str) -> tuple[set[str], set[str]]:
    """Those of the first object, and those of the objects within it."""
    depth, names = 0, defaultdict[int, set[str]](set)
    for name, colon, brace in (token.groups() for token in _TOKENS.finditer(text)):
        if colon and depth <= 2:
            names[depth].add(simplify_name(name))
        elif brace:
            depth += 1 if brace == "{" else -1
            if not depth and names[1]:
                break
    return names[1], names[2]


def _is_trace_json(outer: set[str], inner: set[str]) -> bool:
    if "dcxid" in outer:
        return False
    return bool(
        outer & _OF_OTLP
        or (outer & {"trace", "result"} and inner & _OF_OTLP)
        or (outer & {"data", "traces"} and inner & {"traceid", *_OF_JAEGER})
        or {"data", "total", "errors"} <= outer
        or (outer & _OF_JAEGER and "traceid" in outer | inner)
        or ("traceid" in outer and "id" in outer)
        or is_span_table(outer)
        or (
            outer & {"parentid", "parent"}
            and outer & {"context", "spancontext"}
            and "traceid" in inner
        )
    )


def _has_span_hits(text: str) -> bool:
    """Return True if the first Elasticsearch hit in the text holds a span."""
    source = _HIT_SOURCE.search(text)
    if not source:
        return False
    outer, inner = _first_names(text[source.end() :])
    return "traceid" in outer and bool(outer & ONLY_OF_SPANS) and "dcxid" not in outer | inner


def _is_table(file: InputFile, start: bytes, text: str, naming: Naming) -> bool:
    is_parquet = start.startswith(b"PAR1")
    if not (naming or is_parquet):
        return bool(sniff(first_lines(io.StringIO(text, newline="")), is_span_table).score)
    from cormel_import.formats.tabular.chunks import ReadOptions
    from cormel_import.formats.tabular.readers import TABLE_ENDINGS, peek_columns

    if file.is_explicit or naming:
        return file.is_explicit or extension_of(file.path) in TABLE_ENDINGS
    try:
        return is_span_table(peek_columns(file.path, ReadOptions()) or ())
    except BadFileError:
        # Its names are at its end. Without that, the first page is all there is to go by.
        return not any(file.path.parent.glob("*.avro"))
