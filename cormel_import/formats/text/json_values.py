"""Split JSON text into its values. A file may hold one, or several in a row, as JSON Lines does.

All splitting that is done in Python is here. Tables alone use a kernel instead
(`formats.tabular.json.record_scanner`), since they must go on past an invalid record.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from cormel_import.errors import BadFileError
from cormel_import.files.decompression import open_input

MAX_JSON_BYTES = 1 << 30

_READ_BYTES = 1 << 24
_NON_SPACE = re.compile(r"\S")
_OPENING_LINE = re.compile(rb"\n[{\[]")
# How much white space may follow a value's closing bracket for `find_next_value` to see it.
_LOOK_BEHIND_BYTES = 16
# A list of objects, or an object whose first line has its brace alone.
_MULTILINE_START = re.compile(r"\[\s*[{\]]|\{[ \t]*\r?\n")


class JsonRecord(NamedTuple):
    """Represents a top-level value that is not a list, or one item of a top-level list."""

    value: Any
    # The line on which the top-level value starts.
    line: int
    # The item's number in its list, counted from 1, or None if it is not in a list.
    item_number: int | None


def read_json_records(path: Path) -> Iterator[JsonRecord]:
    """Yield each top-level value, or each of its items if it is a list."""
    for line, value in read_json_values(path):
        if isinstance(value, list):
            for number, item in enumerate(value, 1):
                yield JsonRecord(item, line, number)
        else:
            yield JsonRecord(value, line, None)


def read_json_values(path: Path) -> Iterator[tuple[int, Any]]:
    """Yield the line on which each top-level value starts, and the value."""
    text = _read_text(path)
    if not _NON_SPACE.search(text):
        raise BadFileError(path, "is empty")
    decoder = json.JSONDecoder()
    line = 1
    start = end = 0
    while next_value := _NON_SPACE.search(text, end):
        line += text.count("\n", start, next_value.start())
        start = next_value.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise BadFileError(path, _describe_syntax_error(text, error)) from None
        except RecursionError:
            raise BadFileError(
                path, f"is refused: the value at line {line:,} nests too deep"
            ) from None
        except ValueError:
            raise BadFileError(path, f"has a number too long to read, from line {line:,}") from None
        yield line, value


def is_multiline_json(leading_text: str) -> bool:
    """Return True if a file starts with a list or an indented object, and so is not JSON Lines."""
    return bool(_MULTILINE_START.match(leading_text))


def find_next_value(data: Any, offset: int) -> int:
    """Return the offset of the next top-level value that starts a line, or 0 if there is none.

    `data` is any buffer of UTF-8, and the search may start anywhere in it, since nothing is parsed.
    A nested value cannot directly follow a closing bracket, because a comma would come between.
    """
    for match in _OPENING_LINE.finditer(data, offset):
        preceding = data[max(match.start() - _LOOK_BEHIND_BYTES, 0) : match.start()]
        if preceding.rstrip().endswith((b"}", b"]")):
            return match.start() + 1
    return 0


def _describe_syntax_error(text: str, error: json.JSONDecodeError) -> str:
    # The parser takes the first two of three quotes for an empty string, and fails at the third.
    if text.startswith('"""', max(error.pos - 2, 0)):
        return (
            f"is not valid JSON: line {error.lineno:,} has text in triple quotes, as "
            "Kibana's Console shows it. Turn them off in Console's settings, and copy the "
            "response again"
        )
    is_truncated = not _NON_SPACE.search(text, error.pos) or error.msg.startswith("Unterminated")
    return (
        f"is {'cut short' if is_truncated else 'not valid JSON'}: line {error.lineno:,}, "
        f"column {error.colno:,}: {error.msg.removesuffix(' at')}"
    )


def _read_text(path: Path) -> str:
    """Return the file's text, in whichever Unicode encoding its first bytes show."""
    content = _read_bytes(path)
    try:
        return content.decode(json.detect_encoding(bytes(content[:4])))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise BadFileError(
            path, f"is not {error.encoding.upper()} text at line {line:,}: save it as UTF-8"
        ) from None


def _read_bytes(path: Path) -> bytearray:
    """Return the file's decompressed content, or raise if that is over the limit."""
    content = bytearray()
    with open_input(path) as stream:
        while max(len(content), path.stat().st_size) <= MAX_JSON_BYTES:
            block = stream.read(_READ_BYTES)
            if not block:
                return content
            content += block
    raise BadFileError(path, f"is over the limit of {MAX_JSON_BYTES >> 30} GiB for JSON")
