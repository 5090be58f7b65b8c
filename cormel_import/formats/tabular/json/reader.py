"""JSON: a list of records, records one after another, or JSON Lines."""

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
from cormel_import.files.input_paths import ending_of
from cormel_import.formats.column_names import column_for
from cormel_import.formats.tabular import chunks as pieces
from cormel_import.formats.tabular.chunks import LINE, Chunk, Reading, Wanted
from cormel_import.formats.tabular.flattening import EXACT_AS_FLOAT, common_type, leaves
from cormel_import.formats.tabular.json.record_scanner import (
    ITEMS,
    LINES,
    MAX_DEPTH,
    VALUES,
    find_records,
)
from cormel_import.formats.tabular.json.rewrites import with_plain_values
from cormel_import.formats.tabular.streams import Window

_START_CHARACTERS = 1 << 18
_SCALARS: dict[type, Any] = {type(None): pl.Null, bool: pl.Boolean, float: pl.Float64}
# Half of a pair of surrogates is no character; polars would read it as NUL.
_ESCAPES = r"\\\\|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F]"
_SURROGATE = r"\\u[dD][89a-fA-F]"


def first_fields(path: Path, reading: Reading) -> list[str]:
    """Return the names of the fields that its first records have."""
    with open_text(path, reading.encoding) as stream:
        start = stream.read(_START_CHARACTERS).encode(errors="replace")
    found = find_records(start, 1, True, _form(path, reading, start), False)
    fields: dict[str, Any] = {}
    for line in bytes(found.text).splitlines():
        with suppress(ValueError, RecursionError):
            record = json.loads(line)
            fields |= record if isinstance(record, dict) else {}
    return list(fields)


def cut(path: Path, reading: Reading, stem: Path) -> Iterator[Chunk]:
    with open_text(path, reading.encoding) as stream:
        window, is_in_list = Window(path, stream), False
        form = _form(path, reading, window.fill())
        for own in (Path(f"{stem}-{number}") for number in count()):
            found = find_records(window.fill(), window.line, window.is_last, form, is_in_list)
            place = f"is refused: from line {window.line:,} on, it"
            if found.depth > MAX_DEPTH:
                raise BadFileError(path, f"{place} nests deeper than the limit of {MAX_DEPTH}")
            if found.names > pieces.MAX_COLUMNS:
                raise BadFileError(
                    path, f"{place} has more than the limit of {pieces.MAX_COLUMNS:,} field names"
                )
            window.advance(found.consumed, found.next_line)
            is_in_list = found.is_in_list
            if window.is_done and is_in_list:
                raise BadFileError(path, "is cut short or not valid JSON: its list is never closed")
            texts = pl.read_lines(io.BytesIO(found.text)).to_series() if found.text else None
            texts = with_plain_values(pl.Series(texts, dtype=pl.String))
            records = pl.DataFrame({LINE: found.lines, "text": texts})
            records, malformed = _checked(path, records, form)
            own.write_text(records["text"].str.join("\n").item(), "utf-8")
            records.select(LINE).write_parquet(f"{own}-lines")
            yield Chunk(
                path,
                partial(_read, own),
                rows=len(records),
                bytes=len(found.text) // 2,
                unit="line",
                malformed=pieces.save_malformed(malformed, Path(f"{own}-malformed")),
            )
            if window.is_done:
                return


def _form(path: Path, reading: Reading, start: bytes) -> int:
    if not (text := start[: 1 << 20].lstrip()):
        return LINES
    if text.startswith(b"["):
        return ITEMS
    first, _, rest = text.partition(b"\n")
    is_named = reading.format == "jsonl" or ending_of(path) in (".jsonl", ".ndjson")
    return LINES if is_named or (first.rstrip().endswith(b"}") and rest.strip()) else VALUES


def _checked(
    path: Path, records: pl.DataFrame, form: int
) -> tuple[pl.DataFrame, list[tuple[int, str, str]]]:
    """The records that are objects, and the others. Only JSON Lines can go on after a fault."""
    text = pl.col("text")
    is_whole = ~text.str.contains(_SURROGATE) | ~text.str.replace_all(_ESCAPES, "").str.contains(
        _SURROGATE
    )
    is_valid = pl.format("[0,{}]", text).str.json_path_match("$[0]").is_not_null()
    is_good = records.select(is_valid & is_whole & text.str.starts_with("{")).to_series()
    malformed = [(line, _fault(text), text) for line, text in records.filter(~is_good).rows()]
    for line, fault, _ in malformed:
        if form != LINES and fault.startswith("it is not valid"):
            raise BadFileError(path, f"cannot be read from the record at line {line:,}: {fault}")
    return records.filter(is_good), malformed


def _fault(text: str) -> str:
    try:
        is_object = isinstance(json.loads(text), dict)
    except ValueError as error:
        return f"it is not valid JSON ({getattr(error, 'msg', 'a number is too long')})"
    if is_object:
        return "it has NaN, a number out of range or half a character, which JSON does not allow"
    return "it is not a JSON object"


def _read(path: Path, wanted: Wanted) -> pl.DataFrame:
    """Finding the types takes several times as long as parsing, so the frame is kept."""
    if not (kept := Path(f"{path}-parsed")).exists():
        lines, records = pl.read_parquet(f"{path}-lines"), _parsed(path.read_bytes())
        columns = (column.alias(column_for(column.name)) for column in records)
        pieces.saved(pl.DataFrame([*columns, *lines]), draft := Path(f"{path}-{id(lines)}"))
        draft.replace(kept)
    return pieces.read_saved(kept, wanted)


def _parsed(text: bytes) -> pl.DataFrame:
    with suppress(pl.exceptions.PolarsError):
        records = pl.read_ndjson(text, infer_schema_length=None) if text else pl.DataFrame()
        if not any(_may_be_misread(text, leaf) for column in records for leaf in leaves(column)):
            return records
    # A field has values of several kinds, which polars refuses or rounds. As text they all fit.
    kinds = reduce(common_type, {_type_of(json.loads(line)): None for line in text.splitlines()})
    if not kinds.fields:
        return pl.DataFrame()
    lines = (json.dumps(_with_lists(json.loads(line), kinds)) for line in text.splitlines())
    return pl.read_ndjson("\n".join(lines).encode(), schema=kinds.to_schema())


def _may_be_misread(text: bytes, leaf: pl.Series) -> bool:
    """Tell whether polars may have made floats of large integers, or text of some lists."""
    # polars would take a name such as `*` for a pattern.
    values = leaf.alias("")
    if leaf.dtype.is_float():
        return bool((values.abs() >= EXACT_AS_FLOAT).any())
    if leaf.dtype != pl.String or not values.str.starts_with("[").any():
        return False
    names = {json.dumps(leaf.name, ensure_ascii=is_ascii).encode() for is_ascii in (True, False)}
    return any(re.search(re.escape(name) + rb"\s*:\s*\[", text) for name in names)


def _with_lists(value: Any, dtype: Any) -> Any:
    """Put a list around each single value of a field that other records have a list in."""
    if dtype == pl.List and value is not None:
        items = value if isinstance(value, list) else [value]
        return [_with_lists(item, dtype.inner) for item in items]
    if dtype == pl.Struct and isinstance(value, dict):
        types = dtype.to_schema()
        return {name: _with_lists(item, types[name]) for name, item in value.items()}
    return value


def _type_of(value: Any) -> Any:
    if isinstance(value, dict):
        return pl.Struct({name: _type_of(item) for name, item in value.items()})
    if isinstance(value, list):
        return pl.List(reduce(common_type, map(_type_of, value), pl.Null))
    if type(value) is int and abs(value) < 1 << 127:
        return pl.Int64 if abs(value) <= EXACT_AS_FLOAT else pl.Int128
    return _SCALARS.get(type(value), pl.String)
