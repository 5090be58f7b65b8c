"""Tell a table's format, and hand it to that format's reader."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

import polars as pl

from cormel_import.errors import BadFileError
from cormel_import.files.decompression import AVRO_MAGIC, first_text, is_packed, open_input
from cormel_import.files.input_paths import JSON_ENDINGS, ending_of
from cormel_import.formats.avro.container import open_container
from cormel_import.formats.avro.frames import FrameDecoder
from cormel_import.formats.tabular.chunks import Chunk, Reading
from cormel_import.formats.tabular.json import reader as json_files

_TEXT_ENDINGS = (".csv", ".tsv", ".tab", ".psv", ".tbl")
ENDINGS = (
    *_TEXT_ENDINGS,
    *JSON_ENDINGS,
    *(
        ".parquet",
        ".pq",
        ".avro",
        ".avro.gz",
        ".xlsx",
        ".xlsm",
        ".xlsb",
        ".xls",
        ".ods",
        ".sqlite",
        ".sqlite3",
        ".db",
    ),
)
_MAGIC = {
    b"PAR1": "parquet",
    AVRO_MAGIC: "avro",
    b"SQLite format 3\0": "sqlite",
    b"PK\x03\x04": "excel",
    b"\xd0\xcf\x11\xe0": "excel",
}
_HTML_TAGS = "!doctype html|html|head|meta|body|table|div|style"
# What is often taken for a table, or saved under a table's ending, by how it starts.
_NO_TABLES = {
    rf"(?i)(<\?xml[^>]*>\s*)?(<!--[^>]*>\s*)*<({_HTML_TAGS})[\s>]": "an HTML page",
    r"(?s)<\?xml|<!--|<!DOCTYPE|<[\w:.-]+(\s[^>]*)?>\s*<.*(</|/>)": "XML",
    r"(--\s*)*(-- (MySQL|MariaDB|PostgreSQL database) dump|CREATE TABLE |INSERT INTO |PRAGMA )": (
        "a script of SQL"
    ),
    "%PDF-": "a PDF document",
    "ARROW1": "an Arrow file",
    "ORC[\0-\x1f]": "an ORC file",
    "BZh[1-9]1AY&SY": "compressed with bzip2",
    "\ufffd7zXZ": "compressed with xz",
    "7z\ufffd": "a 7z archive",
    "Rar!\x1a": "a RAR archive",
}
# Each has `cut`. Those that can tell their columns without being read through have `columns`.
_READERS = {
    "csv": "csv.reader",
    "json": "json.reader",
    "parquet": "parquet_files",
    "avro": "avro_files",
    "excel": "workbooks",
    "sqlite": "sqlite_tables",
}
_NAMES = {"parquet": "Parquet", "excel": "an Excel workbook", "sqlite": "SQLite", "avro": "Avro"}
_LIBRARIES = ("polars", "pyarrow", "adbc_driver_manager")


def format_of(path: Path, reading: Reading) -> str:
    """As the user says; else by its first bytes; else by its ending."""
    if reading.format:
        return {"jsonl": "json", "tsv": "csv"}.get(reading.format, reading.format)
    with open_input(path) as stream:
        start = stream.read(16)
    if known := [name for magic, name in _MAGIC.items() if start.startswith(magic)]:
        return known[0]
    if (ending := ending_of(path)) in (".parquet", ".pq", ".avro"):
        return "avro" if ending == ".avro" else "parquet"
    text = first_text(path)
    for pattern, kind in _NO_TABLES.items():
        if re.match(pattern, text):
            raise BadFileError(
                path,
                f"is {kind}, which is no format that tables are read from. Save the table as CSV, "
                "Parquet, JSON or an Excel workbook",
            )
    is_json = ending not in _TEXT_ENDINGS and text.startswith(("{", "["))
    return "json" if is_json or ending in JSON_ENDINGS else "csv"


def peek_columns(path: Path, reading: Reading) -> list[str] | None:
    """The names of its outermost columns, where that is quick."""
    with blaming(path, form := format_of(path, reading)):
        return _quick_columns(path, reading, form)


def first_columns(path: Path, reading: Reading) -> list[str]:
    """Return the names of its outermost columns, as far as the start of the file tells them."""
    form = format_of(path, reading)
    with blaming(path, form):
        if form == "json":
            return json_files.first_fields(path, reading)
        if form == "avro" and not is_packed(path):
            return list(FrameDecoder(open_container(path)).schema)
        return _quick_columns(path, reading, form) or []


def cut(path: Path, reading: Reading, stem: Path) -> list[Chunk]:
    """Working files are named by `stem`."""
    with blaming(path, form := format_of(path, reading)):
        return list(_reader(form).cut(path, reading, stem))


def _quick_columns(path: Path, reading: Reading, form: str) -> list[str] | None:
    reader = _reader(form)
    return reader.columns(path, reading) if hasattr(reader, "columns") else None


def _reader(form: str) -> ModuleType:
    """Import a format's reader, with its libraries, only when a file has that format."""
    return import_module(f"{__package__}.{_READERS[form]}")


@contextmanager
def blaming(path: Path, form: str = "") -> Iterator[None]:
    """Have what a library finds wrong with a file name that file."""
    try:
        yield
    except (Exception, pl.exceptions.PanicException) as error:
        is_theirs = type(error).__module__.partition(".")[0] in _LIBRARIES
        is_about_content = isinstance(error, OSError) and error.errno is None
        if not (
            is_theirs
            or is_about_content
            or isinstance(error, sqlite3.Error | pl.exceptions.PanicException)
        ):
            raise
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise BadFileError(
            path, f"cannot be read as {_NAMES.get(form, 'a table')}: {cause}"
        ) from None
