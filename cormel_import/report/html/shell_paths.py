"""Write paths into the commands on the page, so that they run in the report's working folder.

A page is passed on, so no path names a folder outside the working folder.
"""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from cormel_import.formats.secrets.masking import redact

# More files than this are written as a pattern, if one matches just them.
_MOST_LISTED = 10


def shell_path(path: Path) -> str:
    """Return the path as one quoted word."""
    text = redact(str(_shareable(path) or path.name))
    return shlex.quote(f"./{text}" if text.startswith("-") else text)


def shell_paths(paths: Sequence[Path]) -> list[str]:
    """Return the quoted words that name these paths."""
    pattern = _pattern(paths) if len(paths) > _MOST_LISTED else None
    return [pattern] if pattern else [shell_path(path) for path in paths]


def is_shortened(path: Path) -> bool:
    """Return True if the page's word for the path does not lead to it."""
    shareable = _shareable(path)
    return shareable is None or redact(str(shareable)) != str(shareable)


def _shareable(path: Path) -> Path | None:
    """Return the path from the working folder, or None if that would tell more than its name."""
    if not path.is_absolute():
        return path
    for spelling in (path, path.parent.resolve() / path.name):
        relative = Path(os.path.relpath(spelling))
        names = [part for part in relative.parts if part != os.pardir]
        is_private = os.pardir in relative.parts and len(names) > 1
        if not is_private and relative.resolve() == path.resolve():
            return relative
    return None


def _pattern(paths: Sequence[Path]) -> str | None:
    folder = paths[0].parent
    names = [path.name for path in paths]
    first = _shareable(paths[0])
    if first is None or is_shortened(paths[0]) or any(path.parent != folder for path in paths):
        return None
    prefix = os.path.commonprefix(names)  # noqa: RUF071
    reversed_rests = [name[len(prefix) :][::-1] for name in names]
    suffix = os.path.commonprefix(reversed_rests)[::-1]  # noqa: RUF071
    matching = {
        entry.name
        for entry in folder.iterdir()
        if entry.name.startswith(prefix) and entry.name[len(prefix) :].endswith(suffix)
    }
    # Without either, the pattern would also match the page. A shell's `*` skips hidden files.
    if matching != set(names) or not (prefix or suffix) or any(n.startswith(".") for n in names):
        return None
    start = shlex.quote(f"{first.parent}/{prefix}")
    return f"{start}*{shlex.quote(suffix) if suffix else ''}"
