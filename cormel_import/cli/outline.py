"""A record as an indented tree: one line per record, with the records that it holds below it."""

import json
from collections.abc import Iterator
from typing import Any

_LETTERS = {"TSegment": "T", "TSegments": "T", "HSegments": "H", "ASegment": "A", "ESegment": "E"}


def outline(record: Any) -> Iterator[str]:
    is_tree = isinstance(record, dict) and {"DcxId", "TreeId", "TSegment"} <= record.keys()
    todo = [(0, "U" if is_tree else "record", record)]
    while todo:
        depth, name, value = todo.pop()
        words, below = [name], []
        for field, item in value.items() if isinstance(value, dict) else [("value", value)]:
            items = item if isinstance(item, list) else [item]
            if all(isinstance(member, dict) for member in items):
                below += [(depth + 1, _LETTERS.get(field, field), member) for member in items]
            elif item is not None:
                words.append(f"{field}={json.dumps(item, ensure_ascii=False)}")
        yield "  " * depth + " ".join(words)
        todo += reversed(below)
