"""Print results on standard output, as JSON or as lines and tables that are safe for a terminal."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import fields, is_dataclass
from typing import Any


def print_json(result: Any) -> None:
    """Print a result as one JSON value."""
    print(json.dumps(as_json_value(result), indent=2))


def print_lines(lines: Iterable[str]) -> None:
    """Print lines that may quote the user's data."""
    for line in lines:
        print(printable(line))


def as_json_value(value: Any) -> Any:
    """Convert a result for `json.dumps`. JSON has no NaN or infinity, so those become text.

    A field that is marked for one kind of input is left out of a result of the other kind.
    """
    if is_dataclass(value):
        kind = getattr(value, "kind", None)
        names = [field.name for field in fields(value) if field.metadata.get("kind", kind) == kind]
        return {name: as_json_value(getattr(value, name)) for name in names}
    if isinstance(value, dict):
        return {name: as_json_value(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json_value(item) for item in value]
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value


def printable(text: str) -> str:
    """Escape the control characters in a text, so that a terminal does not obey them."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def cell_text(value: Any) -> str:
    """Return a value as the text of a table cell."""
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def table(header: Sequence[str], rows: Iterable[Sequence[Any]], commas: bool = True) -> list[str]:
    """Return the lines of a table with aligned columns, and numbers on the right.

    Nothing is cut or wrapped. With `commas`, integers have thousands separators.
    """
    from rich.cells import cell_len

    def format_cell(value: Any) -> str:
        return f"{value:,}" if commas and type(value) is int else printable(cell_text(value))

    def align(text: str, width: int, to_right: bool) -> str:
        padding = " " * (width - cell_len(text))
        return padding + text if to_right else text + padding

    rows = list(rows)
    body = [[format_cell(value) for value in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(header, *body, strict=True)]
    is_numeric = [any(type(row[i]) in (int, float) for row in rows) for i in range(len(header))]
    rule = ["-" * width for width in widths]
    return [
        "  ".join(map(align, row, widths, is_numeric)).rstrip() for row in (header, rule, *body)
    ]
