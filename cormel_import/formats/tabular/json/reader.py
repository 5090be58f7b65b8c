"""Read JSON as a table: a list of records, records one after another, or JSON Lines.

The file is parsed once. `record_scanner` finds each chunk's records and their fields, `columns`
gives the fields their types, and the frame is saved to a scratch file.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cormel_import.errors import BadFileError
from cormel_import.files.decompression import open_text
from cormel_import.files.input_paths import extension_of
from cormel_import.formats.column_names import column_for
from cormel_import.formats.tabular.chunks import (
    CELLS_PER_CHUNK,
    LINE,
    MAX_COLUMNS,
    Chunk,
    MalformedRow,
    ReadOptions,
    save_frame,
    save_malformed,
)
from cormel_import.formats.tabular.json.columns import (
    MAX_CELLS_FACTOR,
    TooManyCellsError,
    record_columns,
)
from cormel_import.formats.tabular.json.members import MAX_JSON_DEPTH, NAME, FieldNames, Members
from cormel_import.formats.tabular.json.record_scanner import (
    CONCATENATED,
    JSON_LINES,
    LIST_ITEMS,
    ScannedRecords,
    scan_records,
)
from cormel_import.formats.tabular.text_buffer import TextBuffer, pad
from cormel_import.formats.tabular.threads import map_in_threads
from cormel_import.jit.words import PADDING

# How much of a file's start is searched for field names, and for its framing.
_FIELD_SAMPLE_CHARACTERS = 1 << 18
_FRAMING_SAMPLE_BYTES = 1 << 20
# An empty cell takes this much in a frame, and counts as one byte of text.
_BYTES_PER_CELL = 8
_INVALID_JSON = "it is not valid JSON"


def first_field_names(path: Path, options: ReadOptions) -> list[str]:
    """Return the names of the fields that the file's first records have."""
    with open_text(path, options.encoding) as stream:
        start = pad(stream.read(_FIELD_SAMPLE_CHARACTERS).encode(errors="replace"))
    framing = _detect_framing(path, options, start)
    members = scan_records(start, 1, True, framing, is_in_list=False, names=FieldNames()).members
    return list(dict.fromkeys(members.names[number] for number in members.table[:, NAME].tolist()))


def make_chunks(path: Path, options: ReadOptions, scratch_prefix: Path) -> list[Chunk]:
    """Parse the whole file, and return its chunks."""
    scans = enumerate(_scan_file(path, options, scratch_prefix))
    calls = ((path, f"{scratch_prefix}-{number}", *scan) for number, scan in scans)
    return [chunk for saved in map_in_threads(_save_chunks, calls) for chunk in saved]


def _save_chunks(
    path: Path,
    prefix: str,
    scanned: ScannedRecords,
    malformed: list[MalformedRow],
    is_cut_short: bool,
) -> list[Chunk]:
    """Save some records, nearly always as one chunk."""
    saved: list[Chunk] = []
    # About half of the text is field names and punctuation.
    bytes_per_record = scanned.bytes_consumed / 2 / max(len(scanned.lines), 1)
    for frame in _make_frames(path, scanned.members, scanned.lines):
        chunk = Chunk(
            path,
            save_frame(frame, Path(f"{prefix}-{len(saved)}")),
            rows=len(frame),
            bytes=int(max(bytes_per_record * len(frame), frame.estimated_size() / _BYTES_PER_CELL)),
            unit="line",
            malformed=None if saved else save_malformed(malformed, Path(f"{prefix}-malformed")),
            is_cheap_to_reread=True,
            is_cut_short=is_cut_short,
        )
        saved.append(chunk)
    return saved


def _make_frames(path: Path, members: Members, lines: NDArray[np.int64]) -> Iterator[pl.DataFrame]:
    """Yield some records as one frame or, if that has too many cells, each half in this way."""
    frame = None
    with suppress(TooManyCellsError):
        columns = [column.alias(column_for(column.name)) for column in record_columns(members)]
        frame = pl.DataFrame([*columns, pl.Series(LINE, lines)])
    if frame is not None:
        yield frame
    elif len(lines) > 1:
        for half in (range(len(lines) // 2), range(len(lines) // 2, len(lines))):
            yield from _make_frames(
                path, members.of_containers(half), lines[half.start : half.stop]
            )
    else:
        raise BadFileError(
            path,
            f"is refused: in the record at line {lines[0]:,}, a list's objects times their "
            f"different fields are over the limit of {MAX_CELLS_FACTOR * CELLS_PER_CHUNK:,}",
        )


def _scan_file(
    path: Path, options: ReadOptions, copy: Path
) -> Iterator[tuple[ScannedRecords, list[MalformedRow], bool]]:
    """Yield each chunk's valid and malformed records, and whether the file ends within one."""
    buffer = TextBuffer(path, options.encoding, copy)
    framing = _detect_framing(path, options, buffer.fill())
    names = FieldNames()
    is_in_list = False
    while True:
        scanned = scan_records(buffer.data, buffer.line, buffer.is_last, framing, is_in_list, names)
        _check_limits(path, scanned, names, buffer.line)
        buffer.advance(scanned.bytes_consumed, scanned.next_line)
        is_in_list = scanned.is_in_list
        if buffer.is_exhausted and is_in_list:
            raise BadFileError(path, "is cut short or not valid JSON: its list is never closed")
        malformed = _explain_malformed(path, scanned, framing)
        invalid_last = [row for row in malformed[-1:] if row.reason.startswith(_INVALID_JSON)]
        yield scanned, malformed, any(buffer.ends_within(row.text) for row in invalid_last)
        if buffer.is_exhausted:
            return
        buffer.fill()


def _detect_framing(path: Path, options: ReadOptions, start: bytes) -> int:
    """Return how the file's records are set apart: JSON_LINES, CONCATENATED or LIST_ITEMS."""
    text = start[: min(len(start) - PADDING, _FRAMING_SAMPLE_BYTES)].lstrip()
    if not text:
        return JSON_LINES
    if text.startswith(b"["):
        return LIST_ITEMS
    if options.format == "jsonl" or extension_of(path) in (".jsonl", ".ndjson"):
        return JSON_LINES
    first_line, _, rest = text.partition(b"\n")
    return JSON_LINES if first_line.rstrip().endswith(b"}") and rest.strip() else CONCATENATED


def _check_limits(path: Path, scanned: ScannedRecords, names: FieldNames, first_line: int) -> None:
    subject = f"is refused: from line {first_line:,} on, it"
    if scanned.max_depth > MAX_JSON_DEPTH:
        raise BadFileError(path, f"{subject} nests deeper than the limit of {MAX_JSON_DEPTH}")
    if len(names) > MAX_COLUMNS:
        raise BadFileError(
            path,
            f"is refused: by line {scanned.next_line:,}, it has more than the limit of "
            f"{MAX_COLUMNS:,} field names",
        )


def _explain_malformed(path: Path, scanned: ScannedRecords, framing: int) -> list[MalformedRow]:
    """Give a reason to each record that is not a valid JSON object.

    A syntax error raises, except in JSON Lines, where the next record's start is still known.
    """
    malformed = [MalformedRow(line, _reject_reason(text), text) for line, text in scanned.malformed]
    for row in malformed:
        if framing != JSON_LINES and row.reason.startswith(_INVALID_JSON):
            raise BadFileError(
                path, f"cannot be read from the record at line {row.line:,}: {row.reason}"
            )
    return malformed


def _reject_reason(record: str) -> str:
    try:
        is_object = isinstance(json.loads(record), dict)
    except ValueError as error:
        return f"{_INVALID_JSON} ({getattr(error, 'msg', 'a number is too long')})"
    if is_object:
        return "it has NaN, a number out of range or half a character, which JSON does not allow"
    return "it is not a JSON object"
