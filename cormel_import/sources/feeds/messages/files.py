"""Read graph messages from a file: JSON Lines, one JSON list, or indented objects in a row."""

import json
from collections.abc import Iterator
from pathlib import Path

from cormel_import.errors import BadFileError
from cormel_import.files.decompression import open_input, read_leading_text
from cormel_import.files.rejects import numbered_lines
from cormel_import.formats.text.json_values import is_multiline_json, read_json_records


def check_messages(path: Path) -> None:
    """Read the whole file, so that any error is raised before a message is applied."""
    for _ in read_messages(path):
        pass


def read_messages(path: Path) -> Iterator[tuple[str, bytes]]:
    """Yield each message's location in the file, and the message as one line of JSON.

    JSON Lines are not parsed here, so that an invalid line can be rejected on its own.
    """
    leading_text = read_leading_text(path)
    if not leading_text:
        raise BadFileError(path, "is empty")
    if is_multiline_json(leading_text):
        for record in read_json_records(path):
            location = f"line {record.line:,}"
            if record.item_number is not None:
                location = f"item {record.item_number:,} of the list at {location}"
            yield location, json.dumps(record.value).encode()
        return
    with open_input(path) as stream:
        for number, line in numbered_lines(path, stream):
            # UTF-16 and UTF-32 have a zero byte in their first character.
            if number == 1 and b"\0" in line[:4]:
                raise BadFileError(path, "is not UTF-8 text: save it as UTF-8")
            yield f"line {number:,}", line
