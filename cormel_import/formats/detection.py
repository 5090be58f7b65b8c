"""Tell a file's format from its first bytes or from its extension.

This is the only module that knows the signatures and the extensions of formats. It leaves to each
reader which of the two to trust when they disagree. Every command imports it, so it stays light.
"""

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from io import BufferedIOBase
from pathlib import Path
from typing import NamedTuple, cast

from cormel_import.errors import BadFileError
from cormel_import.files.decompression import AVRO_MAGIC, ZSTD_MAGIC, open_input
from cormel_import.files.input_paths import JSON_EXTENSIONS, extension_of
from cormel_import.formats.text.delimited import simplify_name


class FileFormat(Enum):
    """Names the format of a file's content, after any gzip or zstd compression is undone."""

    AVRO = auto()
    PARQUET = auto()
    SQLITE = auto()
    WORKBOOK = auto()
    JSON = auto()
    # One OTLP message in protobuf.
    PROTOBUF = auto()
    # OTLP messages that each follow their length, as a collector's file exporter writes them.
    LENGTH_PREFIXED = auto()
    # Any text but JSON, such as CSV.
    TEXT = auto()
    UNKNOWN = auto()


EXTENSIONS = {
    FileFormat.TEXT: (".csv", ".tsv", ".tab", ".psv", ".tbl"),
    FileFormat.JSON: JSON_EXTENSIONS,
    FileFormat.PARQUET: (".parquet", ".pq"),
    FileFormat.AVRO: (".avro",),
    FileFormat.WORKBOOK: (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    FileFormat.SQLITE: (".sqlite", ".sqlite3", ".db"),
    FileFormat.PROTOBUF: (".binpb", ".pb"),
}
_FORMAT_BY_EXTENSION = {
    extension: file_format
    for file_format, extensions in EXTENSIONS.items()
    for extension in extensions
}
_FORMAT_BY_MAGIC = {
    b"PAR1": FileFormat.PARQUET,
    AVRO_MAGIC: FileFormat.AVRO,
    b"SQLite format 3\0": FileFormat.SQLITE,
    # A workbook is a zip archive or, in Excel's old format, an OLE compound file.
    b"PK\x03\x04": FileFormat.WORKBOOK,
    b"\xd0\xcf\x11\xe0": FileFormat.WORKBOOK,
}

# Protobuf has no magic bytes. It is recognised by a control byte near the start, which text does
# not have, together with one of the two patterns that follow.
_CONTROL_BYTE = re.compile(rb"[\0-\x08\x0e-\x1f]")
_CONTROL_BYTE_WITHIN = 256
# A plausible length, perhaps after an empty message, and then protobuf, JSON or zstd.
_LENGTH_PREFIXED_START = re.compile(
    rb"(\0{4})?[\0-\x09\x0b-\x10]...(\n|\{|%b)" % re.escape(ZSTD_MAGIC), re.DOTALL
)
# The tag of `resourceSpans`, its length as a varint, and the tag of its first field.
_PROTOBUF_START = re.compile(rb"\n[\x80-\xff]{0,4}[\0-\x7f][\n\x12]")

_HTML_TAGS = "!doctype html|html|head|meta|body|table|div|style"
# Formats that nothing here reads, but that are often taken for tables, by how their text starts.
_UNSUPPORTED_FORMATS = {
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

# A string, with the colon that makes it a field name; or a brace.
_JSON_TOKEN = re.compile(r'"((?>(?:[^"\\]|\\.)*))"?\s*(:)?|([{}])')
_SHORT_START_BYTES = 1 << 12
_LONG_START_BYTES = 1 << 16


class JsonNames(NamedTuple):
    """Holds the simplified field names of a JSON object, and of the objects directly in it."""

    outer: set[str]
    inner: set[str]


@dataclass(frozen=True)
class FileStart:
    """Holds the first decompressed bytes of a file, and says what they look like."""

    data: bytes

    @cached_property
    def text(self) -> str:
        """Return the bytes as text, in whichever Unicode encoding they seem to have."""
        return self.data.decode(json.detect_encoding(self.data), errors="replace")

    @cached_property
    def format(self) -> FileFormat:
        """Return the format that the content shows."""
        for magic, file_format in _FORMAT_BY_MAGIC.items():
            if self.data.startswith(magic):
                return file_format
        if _CONTROL_BYTE.search(self.data[:_CONTROL_BYTE_WITHIN]):
            if _LENGTH_PREFIXED_START.match(self.data):
                return FileFormat.LENGTH_PREFIXED
            if _PROTOBUF_START.match(self.data):
                return FileFormat.PROTOBUF
        if self.looks_like_json:
            return FileFormat.JSON
        first_characters = self.text.lstrip()[: len(AVRO_MAGIC)]
        # An empty file, or one that ends within Avro's magic bytes, is not taken for text.
        is_cut_short = AVRO_MAGIC.decode().startswith(first_characters)
        is_text = first_characters.isprintable() and not is_cut_short
        return FileFormat.TEXT if is_text else FileFormat.UNKNOWN

    @property
    def looks_like_json(self) -> bool:
        """Return True if the text starts with an object or a list."""
        return self.text.lstrip().startswith(("{", "["))

    @cached_property
    def json_names(self) -> JsonNames:
        """Return the field names of the first JSON object."""
        return first_json_names(self.text)

    def describe_unsupported_format(self) -> str | None:
        """Return words such as `a PDF document` for a known format that cannot be read."""
        text = self.text.lstrip()
        for pattern, description in _UNSUPPORTED_FORMATS.items():
            if re.match(pattern, text):
                return description
        return None


def format_by_extension(path: Path) -> FileFormat:
    """Return the format that a file's extension suggests, ignoring a final `.gz` or `.zst`."""
    return _FORMAT_BY_EXTENSION.get(extension_of(path), FileFormat.UNKNOWN)


def read_start(path: Path) -> FileStart:
    """Read enough of a file to tell its format. Raise if its compressed data is damaged there."""
    with open_input(path) as stream:
        return FileStart(stream.read(_SHORT_START_BYTES))


def read_long_start(path: Path) -> FileStart:
    """Read enough of a file to find its field names or its header, too.

    This raises only if nothing can be decompressed, since a truncated file still shows what it is.
    """
    data = b""
    try:
        with open_input(path) as stream:
            while len(data) < _LONG_START_BYTES:
                block = cast(BufferedIOBase, stream).read1(_SHORT_START_BYTES)
                if not block:
                    break
                data += block
    except BadFileError:
        if not data:
            raise
    return FileStart(data)


def first_json_names(text: str) -> JsonNames:
    """Return the field names of the first object that has any. The text may be cut short."""
    depth = 0
    names_by_depth = defaultdict[int, set[str]](set)
    for token in _JSON_TOKEN.finditer(text):
        name, colon, brace = token.groups()
        if colon and depth <= 2:
            names_by_depth[depth].add(simplify_name(name))
        elif brace:
            depth += 1 if brace == "{" else -1
            if depth == 0 and names_by_depth[1]:
                break
    return JsonNames(outer=names_by_depth[1], inner=names_by_depth[2])
