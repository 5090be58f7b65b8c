"""Read a file that holds one JSON value or several in a row, such as JSON Lines."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cormel_import.errors import BadFileError
from cormel_import.files.decompression import open_input

MAX_JSON_BYTES = 1 << 30

_READ_BYTES = 1 << 24
_NON_SPACE = re.compile(r"\S")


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
