"""Write the parts of a drafted mapping as YAML that is short and easy to edit."""

import json
import re
from typing import Any

_MAX_LINE_LENGTH = 98
# Text that needs no quotes: a simple word or path that YAML would not take for a boolean or null.
_PLAIN_SCALAR = re.compile(r"(?!(?i:true|false|null|yes|no|on|off)$)[A-Za-z_][\w./-]*")


def list_item_lines(entry: dict[str, Any]) -> list[str]:
    """Write an item of a list on one line or, if that is too long, with a line for each key."""
    single_line = f"- {to_yaml(entry)}"
    if len(single_line) <= _MAX_LINE_LENGTH:
        return [single_line]
    lines = []
    for key, value in entry.items():
        line = f"  {key}: {to_yaml(value)}"
        if len(line) > _MAX_LINE_LENGTH and isinstance(value, dict):
            lines.append(f"  {key}:")
            lines += (f"    {to_yaml(name)}: {to_yaml(item)}" for name, item in value.items())
        else:
            lines.append(line)
    # The list's dash takes the place of the first line's first space.
    lines[0] = f"-{lines[0][1:]}"
    return lines


def to_yaml(value: Any) -> str:
    """Write a value on one line, with quotes only where they are needed."""
    if isinstance(value, dict):
        members = (f"{to_yaml(key)}: {to_yaml(item)}" for key, item in value.items())
        return "{" + ", ".join(members) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(to_yaml, value))}]"
    if isinstance(value, str) and _PLAIN_SCALAR.fullmatch(value):
        return value
    # JSON is valid YAML, except that it lets some unprintable characters stand unescaped.
    json_text = json.dumps(value, ensure_ascii=False)
    return "".join(char if char.isprintable() else f"\\U{ord(char):08X}" for char in json_text)


def comment_line(text: str) -> str:
    """Write a comment of one line, with a question mark for each unprintable character."""
    return "# " + "".join(char if char.isprintable() else "?" for char in text)
