"""Read a file that holds one JSON value or several in a row, such as JSON Lines."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cormel_import.errors import BadFileError
from cormel_import.files.decompression import open_input

MAX_JSON_BYTES = 1 << 30

_START = re.compile(r"\S")


def read_json_values(path: Path) -> Iterator[tuple[int, Any]]:
    """Each value, with the line that it starts on."""
    raw = _read(path)
    try:
        text = raw.decode(json.detect_encoding(bytes(raw[:4])))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise BadFileError(
            path, f"is not {error.encoding.upper()} text at line {line:,}: save it as UTF-8"
        ) from None
    del raw
    if not _START.search(text):
        raise BadFileError(path, "is empty")
    decoder, line, start, end = json.JSONDecoder(), 1, 0, 0
    while found := _START.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            if text.startswith('"""', max(error.pos - 2, 0)):
                raise BadFileError(
                    path,
                    f"is not valid JSON: line {error.lineno:,} has text in triple quotes, as "
                    "Kibana's Console shows it. Turn them off in Console's settings, and copy the "
                    "answer again",
                ) from None
            cut = not _START.search(text, error.pos) or error.msg.startswith("Unterminated")
            raise BadFileError(
                path,
                f"is {'cut short' if cut else 'not valid JSON'}: line {error.lineno:,}, "
                f"column {error.colno:,}: {error.msg.removesuffix(' at')}",
            ) from None
        except RecursionError:
            raise BadFileError(
                path, f"is refused: the value at line {line:,} nests too deep"
            ) from None
        except ValueError:
            raise BadFileError(path, f"has a number too long to read, from line {line:,}") from None
        yield line, value


def _read(path: Path) -> bytearray:
    raw = bytearray()
    with open_input(path) as stream:
        while max(len(raw), path.stat().st_size) <= MAX_JSON_BYTES:
            if not (more := stream.read(1 << 24)):
                return raw
            raw += more
    raise BadFileError(path, f"is over the limit of {MAX_JSON_BYTES >> 30} GiB for JSON")
