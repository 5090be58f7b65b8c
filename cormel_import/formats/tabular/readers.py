"""Detect a table's file format, and hand the file to that format's reader."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

import polars as pl

from cormel_import.errors import BadFileError
from cormel_import.files.decompression import is_compressed
from cormel_import.formats.avro.container import open_container
from cormel_import.formats.avro.frames import FrameDecoder
from cormel_import.formats.detection import EXTENSIONS, FileFormat, format_by_extension, read_start
from cormel_import.formats.tabular.chunks import Chunk, ReadOptions
from cormel_import.formats.tabular.json.reader import first_field_names

# The endings of the files in a folder that are taken for tables.
TABLE_EXTENSIONS = (
    *EXTENSIONS[FileFormat.TEXT],
    *EXTENSIONS[FileFormat.JSON],
    *EXTENSIONS[FileFormat.PARQUET],
    *EXTENSIONS[FileFormat.AVRO],
    ".avro.gz",
    *EXTENSIONS[FileFormat.WORKBOOK],
    *EXTENSIONS[FileFormat.SQLITE],
)
# The name that a mapping's `format` gives to each format that has magic bytes.
_BINARY_FORMAT_NAMES = {
    FileFormat.PARQUET: "parquet",
    FileFormat.AVRO: "avro",
    FileFormat.SQLITE: "sqlite",
    FileFormat.WORKBOOK: "excel",
}
# Each module has `make_chunks`. It also has `column_names` if the file's start or footer has them.
_READER_MODULES = {
    "csv": "csv.reader",
    "json": "json.reader",
    "parquet": "parquet_files",
    "avro": "avro_files",
    "excel": "workbooks",
    "sqlite": "sqlite.reader",
}
_DISPLAY_NAMES = {
    "parquet": "Parquet",
    "excel": "an Excel workbook",
    "sqlite": "SQLite",
    "avro": "Avro",
}
_READING_LIBRARIES = ("polars", "pyarrow", "adbc_driver_manager")


def detect_format(path: Path, options: ReadOptions) -> str:
    """Return a file's format: as the user gave it, or else by its first bytes or its ending."""
    if options.format:
        return {"jsonl": "json", "tsv": "csv"}.get(options.format, options.format)
    start = read_start(path)
    if start.format in _BINARY_FORMAT_NAMES:
        return _BINARY_FORMAT_NAMES[start.format]
    by_extension = format_by_extension(path)
    if by_extension in (FileFormat.PARQUET, FileFormat.AVRO):
        return _BINARY_FORMAT_NAMES[by_extension]
    if description := start.describe_unsupported_format():
        raise BadFileError(
            path,
            f"is {description}, which is no format that tables are read from. Save the table "
            "as CSV, Parquet, JSON or an Excel workbook",
        )
    looks_like_json = start.looks_like_json and by_extension != FileFormat.TEXT
    return "json" if looks_like_json or by_extension == FileFormat.JSON else "csv"


def peek_columns(path: Path, options: ReadOptions) -> list[str] | None:
    """Return the names of all outermost columns, or None if that needs the whole file read."""
    file_format = detect_format(path, options)
    with reporting_read_errors(path, file_format):
        return _peek_columns(path, options, file_format)


def sample_columns(path: Path, options: ReadOptions) -> list[str]:
    """Return the names of the outermost columns, as far as the start of the file shows them."""
    file_format = detect_format(path, options)
    with reporting_read_errors(path, file_format):
        if file_format == "json":
            return first_field_names(path, options)
        if file_format == "avro" and not is_compressed(path):
            return list(FrameDecoder(open_container(path)).schema)
        return _peek_columns(path, options, file_format) or []


def make_chunks(path: Path, options: ReadOptions, scratch_prefix: Path) -> list[Chunk]:
    """Divide a file into chunks. The paths of any scratch files start with `scratch_prefix`."""
    file_format = detect_format(path, options)
    with reporting_read_errors(path, file_format):
        return list(_import_reader(file_format).make_chunks(path, options, scratch_prefix))


def _peek_columns(path: Path, options: ReadOptions, file_format: str) -> list[str] | None:
    reader = _import_reader(file_format)
    return reader.column_names(path, options) if hasattr(reader, "column_names") else None


def _import_reader(file_format: str) -> ModuleType:
    """Import a format's reader, with its libraries, only when a file has that format."""
    return import_module(f"{__package__}.{_READER_MODULES[file_format]}")


@contextmanager
def reporting_read_errors(path: Path, file_format: str = "") -> Iterator[None]:
    """Turn a library's error about a file's content into a `BadFileError` that names the file."""
    try:
        yield
    except (Exception, pl.exceptions.PanicException) as error:
        if not _is_about_content(error):
            raise
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        cause = cause.removeprefix("IO: Failed to step query: ")
        raise BadFileError(
            path, f"cannot be read as {_DISPLAY_NAMES.get(file_format, 'a table')}: {cause}"
        ) from None


def _is_about_content(error: BaseException) -> bool:
    package = type(error).__module__.partition(".")[0]
    return (
        package in _READING_LIBRARIES
        # The operating system's errors have a number, and a library's have none.
        or (isinstance(error, OSError) and error.errno is None)
        or isinstance(error, sqlite3.Error | pl.exceptions.PanicException)
    )
