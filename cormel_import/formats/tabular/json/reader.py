"""Read JSON as a table: a list of records, records one after another, or JSON Lines.

`record_scanner` puts each record on a line of its own. Each chunk's valid records are saved to a
scratch file, which polars parses when the chunk is first read.
"""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial, reduce
from itertools import count
from pathlib import Path
from typing import Any

import polars as pl

from cormel_import.errors import BadFileError
from cormel_import.files.decompression import open_text
from cormel_import.files.input_paths import extension_of
from cormel_import.formats.column_names import column_for
from cormel_import.formats.tabular.chunks import (
    LINE,
    MAX_COLUMNS,
    Chunk,
    ColumnFilter,
    MalformedRow,
    ReadOptions,
    read_saved_frame,
    save_frame,
    save_malformed,
)
from cormel_import.formats.tabular.flattening import EXACT_AS_FLOAT, common_type, leaf_columns
from cormel_import.formats.tabular.json.record_scanner import (
    CONCATENATED,
    JSON_LINES,
    LIST_ITEMS,
    MAX_JSON_DEPTH,
    ScannedRecords,
    scan_records,
)
from cormel_import.formats.tabular.json.rewrites import rewrite_records
from cormel_import.formats.tabular.text_buffer import TextBuffer

# How much of a file's start is searched for field names, and for its framing.
_FIELD_SAMPLE_CHARACTERS = 1 << 18
_FRAMING_SAMPLE_BYTES = 1 << 20
_INT128_LIMIT = 1 << 127
_SCALAR_TYPES: dict[type, Any] = {type(None): pl.Null, bool: pl.Boolean, float: pl.Float64}
# Half of a surrogate pair is no character, and polars would read it as NUL. A record has one if a
# surrogate remains once the escaped backslashes and the whole pairs are removed.
_BACKSLASH_OR_SURROGATE_PAIR = r"\\\\|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F]"
_SURROGATE = r"\\u[dD][89a-fA-F]"
_INVALID_JSON = "it is not valid JSON"


def first_field_names(path: Path, options: ReadOptions) -> list[str]:
    """Return the names of the fields that the file's first records have."""
    with open_text(path, options.encoding) as stream:
        start = stream.read(_FIELD_SAMPLE_CHARACTERS).encode(errors="replace")
    framing = _detect_framing(path, options, start)
    scanned = scan_records(start, first_line=1, is_last=True, framing=framing, is_in_list=False)
    fields: dict[str, Any] = {}
    for line in bytes(scanned.text).splitlines():
        with suppress(ValueError, RecursionError):
            record = json.loads(line)
            if isinstance(record, dict):
                fields |= record
    return list(fields)


def make_chunks(path: Path, options: ReadOptions, scratch_prefix: Path) -> Iterator[Chunk]:
    """Scan the whole file, and yield its chunks."""
    with open_text(path, options.encoding) as stream:
        buffer = TextBuffer(path, stream)
        framing = _detect_framing(path, options, buffer.fill())
        is_in_list = False
        for number in count():
            scanned = scan_records(buffer.fill(), buffer.line, buffer.is_last, framing, is_in_list)
            _check_limits(path, scanned, buffer.line)
            buffer.advance(scanned.bytes_consumed, scanned.next_line)
            is_in_list = scanned.is_in_list
            if buffer.is_exhausted and is_in_list:
                raise BadFileError(path, "is cut short or not valid JSON: its list is never closed")
            yield _save_chunk(path, scanned, framing, Path(f"{scratch_prefix}-{number}"))
            if buffer.is_exhausted:
                return


def _detect_framing(path: Path, options: ReadOptions, start: bytes) -> int:
    """Return how the file's records are set apart: JSON_LINES, CONCATENATED or LIST_ITEMS."""
    text = start[:_FRAMING_SAMPLE_BYTES].lstrip()
    if not text:
        return JSON_LINES
    if text.startswith(b"["):
        return LIST_ITEMS
    if options.format == "jsonl" or extension_of(path) in (".jsonl", ".ndjson"):
        return JSON_LINES
    first_line, _, rest = text.partition(b"\n")
    return JSON_LINES if first_line.rstrip().endswith(b"}") and rest.strip() else CONCATENATED


def _check_limits(path: Path, scanned: ScannedRecords, first_line: int) -> None:
    subject = f"is refused: from line {first_line:,} on, it"
    if scanned.max_depth > MAX_JSON_DEPTH:
        raise BadFileError(path, f"{subject} nests deeper than the limit of {MAX_JSON_DEPTH}")
    if scanned.field_name_count > MAX_COLUMNS:
        raise BadFileError(
            path, f"{subject} has more than the limit of {MAX_COLUMNS:,} field names"
        )


def _save_chunk(path: Path, scanned: ScannedRecords, framing: int, copy: Path) -> Chunk:
    """Save the valid records to `copy`, with their lines and the malformed records beside it."""
    texts = pl.read_lines(io.BytesIO(scanned.text)).to_series() if scanned.text else None
    texts = rewrite_records(pl.Series(texts, dtype=pl.String))
    records = pl.DataFrame({LINE: scanned.lines, "text": texts})
    records, malformed = _separate_malformed(path, records, framing)
    copy.write_text(records["text"].str.join("\n").item(), "utf-8")
    records.select(LINE).write_parquet(f"{copy}-lines")
    return Chunk(
        path,
        partial(_read_chunk, copy),
        rows=len(records),
        # About half of the text is field names and punctuation.
        bytes=len(scanned.text) // 2,
        unit="line",
        malformed=save_malformed(malformed, Path(f"{copy}-malformed")),
    )


def _separate_malformed(
    path: Path, records: pl.DataFrame, framing: int
) -> tuple[pl.DataFrame, list[MalformedRow]]:
    """Return the records that are valid JSON objects, and the others.

    A syntax error raises, except in JSON Lines, where the next record's start is still known.
    """
    text = pl.col("text")
    without_pairs = text.str.replace_all(_BACKSLASH_OR_SURROGATE_PAIR, "")
    has_whole_characters = ~text.str.contains(_SURROGATE) | ~without_pairs.str.contains(_SURROGATE)
    # The path matches the 0 only if the whole list, and so the record, can be parsed.
    is_valid = pl.format("[0,{}]", text).str.json_path_match("$[0]").is_not_null()
    is_object = text.str.starts_with("{")
    is_good = records.select(is_valid & has_whole_characters & is_object).to_series()
    malformed = [
        MalformedRow(line, _reject_reason(record), record)
        for line, record in records.filter(~is_good).rows()
    ]
    for row in malformed:
        if framing != JSON_LINES and row.reason.startswith(_INVALID_JSON):
            raise BadFileError(
                path, f"cannot be read from the record at line {row.line:,}: {row.reason}"
            )
    return records.filter(is_good), malformed


def _reject_reason(record: str) -> str:
    try:
        is_object = isinstance(json.loads(record), dict)
    except ValueError as error:
        return f"{_INVALID_JSON} ({getattr(error, 'msg', 'a number is too long')})"
    if is_object:
        return "it has NaN, a number out of range or half a character, which JSON does not allow"
    return "it is not a JSON object"


def _read_chunk(copy: Path, is_wanted: ColumnFilter) -> pl.DataFrame:
    """Read a chunk, and cache its frame: inferring types takes several times as long as parsing."""
    cache = Path(f"{copy}-parsed")
    if not cache.exists():
        lines = pl.read_parquet(f"{copy}-lines")
        records = _parse_records(copy.read_bytes())
        columns = (column.alias(column_for(column.name)) for column in records)
        # The rename keeps another worker from reading a half-written cache.
        temporary = Path(f"{copy}-{id(lines)}")
        save_frame(pl.DataFrame([*columns, *lines]), temporary)
        temporary.replace(cache)
    return read_saved_frame(cache, is_wanted)


def _parse_records(text: bytes) -> pl.DataFrame:
    """Parse JSON Lines with polars, or with Python's help if polars would fail or lose data."""
    with suppress(pl.exceptions.PolarsError):
        records = pl.read_ndjson(text, infer_schema_length=None) if text else pl.DataFrame()
        leaves = (leaf for column in records for leaf in leaf_columns(column))
        if not any(_may_be_misread(text, leaf) for leaf in leaves):
            return records
    return _parse_mixed_records(text)


def _parse_mixed_records(text: bytes) -> pl.DataFrame:
    """Parse records in which a field has values of several types. As text, they all fit."""
    records = [json.loads(line) for line in text.splitlines()]
    record_type = reduce(common_type, dict.fromkeys(map(_type_of, records)))
    if not record_type.fields:
        return pl.DataFrame()
    lines = (json.dumps(_wrap_single_items(record, record_type)) for record in records)
    return pl.read_ndjson("\n".join(lines).encode(), schema=record_type.to_schema())


def _may_be_misread(text: bytes, leaf: pl.Series) -> bool:
    """Return True if polars may have made floats of large integers, or text of some lists."""
    # polars would take a name such as `*` for a pattern.
    values = leaf.alias("")
    if leaf.dtype.is_float():
        return bool((values.abs() >= EXACT_AS_FLOAT).any())
    if leaf.dtype != pl.String or not values.str.starts_with("[").any():
        return False
    keys = {json.dumps(leaf.name, ensure_ascii=is_ascii).encode() for is_ascii in (True, False)}
    return any(re.search(re.escape(key) + rb"\s*:\s*\[", text) for key in keys)


def _wrap_single_items(value: Any, dtype: Any) -> Any:
    """Put a list around each single value of a field that is a list in other records."""
    if dtype == pl.List and value is not None:
        items = value if isinstance(value, list) else [value]
        return [_wrap_single_items(item, dtype.inner) for item in items]
    if dtype == pl.Struct and isinstance(value, dict):
        types = dtype.to_schema()
        return {name: _wrap_single_items(item, types[name]) for name, item in value.items()}
    return value


def _type_of(value: Any) -> Any:
    """Return the polars type of a parsed JSON value, by the rules of `type_by_values`."""
    if isinstance(value, dict):
        return pl.Struct({name: _type_of(item) for name, item in value.items()})
    if isinstance(value, list):
        return pl.List(reduce(common_type, map(_type_of, value), pl.Null))
    if type(value) is int and abs(value) < _INT128_LIMIT:
        return pl.Int64 if abs(value) <= EXACT_AS_FLOAT else pl.Int128
    return _SCALAR_TYPES.get(type(value), pl.String)
