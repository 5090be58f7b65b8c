"""Messages in files: JSON Lines, one JSON list, or indented objects one after another."""

import json
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from cormel_import.errors import BadFileError
from cormel_import.files.decompression import open_input, read_leading_text
from cormel_import.files.rejects import numbered_lines
from cormel_import.formats.text.json_values import read_json_values

# A list of objects, or an object whose first line has its brace alone.
_SPANS_LINES = re.compile(r"\[\s*[{\]]|\{[ \t]*\r?\n")


def check_messages(path: Path) -> None:
    """Raise now what reading the file would raise half-way."""
    deque(read_messages(path), maxlen=0)


def read_messages(path: Path) -> Iterator[tuple[str, bytes]]:
    """Each message as one line of JSON, with its place in the file."""
    start = read_leading_text(path)
    if not start:
        raise BadFileError(path, "is empty")
    if _SPANS_LINES.match(start):
        for line, value in read_json_values(path):
            if isinstance(value, list):
                for number, item in enumerate(value, 1):
                    yield f"item {number:,} of the list at line {line:,}", json.dumps(item).encode()
            else:
                yield f"line {line:,}", json.dumps(value).encode()
        return
    with open_input(path) as stream:
        for number, text in numbered_lines(path, stream):
            if number == 1 and b"\0" in text[:4]:
                raise BadFileError(path, "is not UTF-8 text: save it as UTF-8")
            yield f"line {number:,}", text
