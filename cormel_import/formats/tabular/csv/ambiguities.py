"""Raise if delimited text can be read in two ways, and name the mapping key that settles it.

Backslashes may be escapes or ordinary text, and so may quotes. Guessing would change values or
swallow rows without any error.
"""

import re
from pathlib import Path

from cormel_import.errors import BadFileError
from cormel_import.formats.tabular.chunks import ReadOptions, SettingNeededError
from cormel_import.formats.tabular.csv.dialect import Dialect
from cormel_import.formats.tabular.csv.row_scanner import ScannedRows

# The share of a quoted value's lines that must look like rows. A real table has a few odd ones.
_MIN_ROW_SHARE = 0.9
_ESCAPE = re.compile(rb"\\(.)", re.DOTALL)
_VALID_ESCAPES = {bytes([letter]) for letter in b"\\nrtbfv0NZ.\t\n\"',;|"}
# The others are likelier to be LaTeX's \beta or a pattern's \. than a dump's only escapes.
_COMMON_ESCAPES = b"\\nrt\t\n"
# psql marks a cell that goes on in the next line with a plus in place of its last space.
_WRAPPED_CELL = re.compile(rb"(?<![-+])\+(\| |\r?\n +\| )")
_WINDOWS_PATH = re.compile(rb"\b[A-Za-z]:\\[^\\]")


def check_ambiguities(
    path: Path, data: bytes, line: int, scanned: ScannedRows, dialect: Dialect, options: ReadOptions
) -> None:
    """Check one chunk's text, which starts at `line`, for what the mapping has left open."""
    if options.escape is None and data.find(b"\\", 0, scanned.bytes_consumed) >= 0:
        _check_escapes(path, data[: scanned.bytes_consumed], line, scanned, dialect, options)
    if options.quote is None and len(scanned.multiline_rows) and dialect.width > 1:
        _check_quotes(path, data, scanned, dialect)
    if dialect.has_rules and (wrapped := _WRAPPED_CELL.search(data, 0, scanned.bytes_consumed)):
        line += data.count(b"\n", 0, wrapped.start())
        raise BadFileError(
            path,
            f"has a value of several lines at line {line:,}, which psql has broken up to show it. "
            "Export the table with `psql --csv`",
        )


def _check_escapes(
    path: Path, data: bytes, line: int, scanned: ScannedRows, dialect: Dialect, options: ReadOptions
) -> None:
    """Look for the backslash escapes that PostgreSQL's COPY and MySQL's OUTFILE write."""
    suspects = [(row.line, '\\"') for row in scanned.malformed if '\\"' in row.text]
    offset = _first_escape(data, dialect, r"\N" in options.nulls)
    if offset is not None:
        escape_line = line + data.count(b"\n", 0, offset)
        suspects.append((escape_line, data[offset : offset + 2].decode().strip()))
    if not suspects:
        return
    line, escape = min(suspects)
    raise SettingNeededError(
        path,
        f"has {escape} at line {line:,}, which may be a backslash escape, as PostgreSQL and MySQL "
        r"write them. In the mapping, set `escape: backslash` to read \N as no value and \n as a "
        "line break, or `escape: none` if backslashes are ordinary text",
        {"escape": "backslash"},
    )


def _first_escape(data: bytes, dialect: Dialect, is_null_declared: bool) -> int | None:
    """Return the place of the first backslash that suggests escapes, if any does."""
    # A null is \N as a whole cell: with a separator or a line break on either side.
    ends = re.escape(dialect.separator.encode()) + rb"\r\n"
    null = re.search(rb"\\N(?<![^%b]\\N)(?![^%b])" % (ends, ends), data)
    if null and not is_null_declared:
        return null.start()
    # Without a null, only unquoted text between tabs is likely to be a dump.
    if not null and (dialect.separator != "\t" or b'\t"' in data):
        return None
    first = None
    for escape in _ESCAPE.finditer(data):
        if escape[1] not in _VALID_ESCAPES:
            return None
        if first is None and escape[1] in _COMMON_ESCAPES:
            first = escape.start()
    return None if _WINDOWS_PATH.search(data) else first


def _check_quotes(path: Path, data: bytes, scanned: ScannedRows, dialect: Dialect) -> None:
    """Look for a stray quote that has taken in the rows up to the next stray quote."""
    records = []
    for start, end, _ in scanned.multiline_rows.tolist():
        if not _reads_as_rows(data[start:end], dialect):
            return
        records.append([line for line in data[start:end].splitlines() if line.strip()])
    # Two lines can read as rows by chance, so such records need more evidence of a stray quote.
    if all(len(lines) <= 2 for lines in records):
        is_prose = dialect.separator == "," and not all(map(_start_alike, records))
        if is_prose or _quotes_a_separator(data[: scanned.bytes_consumed], dialect):
            return
    start, end, line = scanned.multiline_rows[0].tolist()
    last_line = line + len(data[start:end].splitlines()) - 1
    raise SettingNeededError(
        path,
        f"has a quote that opens at line {line:,} and closes at line {last_line:,}, though each "
        "of those lines reads as a row. In the mapping, set `quote: none` if quotes are ordinary "
        "text, or `quote: '\"'` if one value does span those lines",
        {"quote": "none"},
    )


def _reads_as_rows(record: bytes, dialect: Dialect) -> bool:
    """Tell whether each line of a record that spans several would be a row by itself."""
    separator = dialect.separator.encode()
    if separator in b",;" and not dialect.strips_leading_spaces:
        # In prose, a space follows a comma, and in this file's rows it does not.
        record = record.replace(separator + b" ", b" ")
    filled = [line for line in record.splitlines() if line.strip()]
    whole_rows = sum(line.count(separator) == dialect.width - 1 for line in filled)
    return whole_rows >= _MIN_ROW_SHARE * len(filled)


def _start_alike(lines: list[bytes]) -> bool:
    """Return True if the first and last lines both start with a digit, or if neither does."""
    return lines[0][:1].isdigit() == lines[-1][:1].isdigit()


def _quotes_a_separator(data: bytes, dialect: Dialect) -> bool:
    """Tell whether a cell is quoted for its separator, which shows a writer that does quote."""
    separator = re.escape(dialect.separator.encode())
    cell = rb'(?:^|%b)"[^"\r\n]*%b[^"\r\n]*"(?:$|%b|\r)' % (separator, separator, separator)
    return bool(re.search(cell, data, re.MULTILINE))
