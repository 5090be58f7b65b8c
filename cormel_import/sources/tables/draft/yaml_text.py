"""Write the parts of a drafted mapping as YAML that is short and easy to edit."""

import json
import re
from typing import Any

_LONGEST_LINE = 98


def entry_lines(entry: dict[str, Any]) -> list[str]:
    """Write an item of a list on one line or, if that is too long, with a line for each key."""
    if len(line := f"- {as_yaml(entry)}") <= _LONGEST_LINE:
        return [line]
    lines = []
    for key, value in entry.items():
        if len(line := f"  {key}: {as_yaml(value)}") > _LONGEST_LINE and isinstance(value, dict):
            lines += [f"  {key}:", *(f"    {as_yaml(n)}: {as_yaml(v)}" for n, v in value.items())]
        else:
            lines.append(line)
    return [f"-{lines[0][1:]}", *lines[1:]]


def as_yaml(value: Any) -> str:
    """Write a value on one line, with quotes only where they are needed."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_yaml(key)}: {as_yaml(v)}" for key, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(as_yaml, value))}]"
    if isinstance(value, str) and re.fullmatch(
        r"(?!(?i:true|false|null|yes|no|on|off)$)[A-Za-z_][\w./-]*", value
    ):
        return value
    # Some characters that JSON lets stand are not allowed in YAML.
    spelt = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08X}" for c in spelt)


def comment(text: str) -> str:
    """Write a comment of one line."""
    return "# " + "".join(c if c.isprintable() else "?" for c in text)
