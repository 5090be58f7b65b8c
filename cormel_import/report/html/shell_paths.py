"""Write paths into the page's shell commands, so that those run in the report's working folder.

A page gets shared, so no path may reveal a folder outside the working folder. Such a path is
shortened to its last name.
"""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from cormel_import.files.s3.urls import original_of, shown_path
from cormel_import.formats.secrets.masking import redact

# More files than this are written as a glob pattern, if one matches exactly those files.
_MAX_LISTED_PATHS = 10


def shell_path(path: Path) -> str:
    """Return a path as one quoted shell word."""
    text = redact(shown_path(_shareable_path(path) or Path(path.name)))
    # A leading dash would make it an option.
    return shlex.quote(f"./{text}" if text.startswith("-") else text)


def shell_paths(paths: Sequence[Path]) -> list[str]:
    """Return the quoted shell words that name these paths."""
    pattern = _glob_pattern(paths) if len(paths) > _MAX_LISTED_PATHS else None
    return [pattern] if pattern else [shell_path(path) for path in paths]


def is_shortened(path: Path) -> bool:
    """Return True if the page shows the path shortened or masked, so that it will not work."""
    shareable = _shareable_path(path)
    return shareable is None or redact(shown_path(shareable)) != shown_path(shareable)


def _shareable_path(path: Path) -> Path | None:
    """Return the path from the working folder, or None if that would reveal a folder outside it."""
    if original_of(path) or not path.is_absolute():
        return path
    # The working folder may be reached through a symbolic link, so both forms are tried.
    for candidate in (path, path.parent.resolve() / path.name):
        relative = Path(os.path.relpath(candidate))
        names = [part for part in relative.parts if part != os.pardir]
        reveals_folder = os.pardir in relative.parts and len(names) > 1
        if not reveals_folder and relative.resolve() == path.resolve():
            return relative
    return None


def _glob_pattern(paths: Sequence[Path]) -> str | None:
    """Return a quoted `folder/prefix*suffix` that matches exactly these files, if there is one."""
    if original_of(paths[0]):
        return None
    folder = paths[0].parent
    first_path = _shareable_path(paths[0])
    if first_path is None or is_shortened(paths[0]) or any(path.parent != folder for path in paths):
        return None
    names = [path.name for path in paths]
    prefix = os.path.commonprefix(names)  # noqa: RUF071
    reversed_endings = [name[len(prefix) :][::-1] for name in names]
    suffix = os.path.commonprefix(reversed_endings)[::-1]  # noqa: RUF071
    # A bare `*` would also match the page, and no `*` matches a hidden file.
    if not (prefix or suffix) or any(name.startswith(".") for name in names):
        return None
    matching_names = {
        entry.name
        for entry in folder.iterdir()
        if entry.name.startswith(prefix) and entry.name[len(prefix) :].endswith(suffix)
    }
    if matching_names != set(names):
        return None
    quoted_start = shlex.quote(f"{first_path.parent}/{prefix}")
    quoted_suffix = shlex.quote(suffix) if suffix else ""
    return f"{quoted_start}*{quoted_suffix}"
