"""Write the `path` of a drafted source, as a pattern if one matches just its files."""

import glob
import os
import re
from pathlib import Path

from cormel_import.files.s3.mirror import local_path, match_in_mirror
from cormel_import.files.s3.urls import is_s3_url
from cormel_import.sources.tables.draft.discovery.discovered_tables import relative_path
from cormel_import.sources.tables.draft.discovery.file_groups import (
    name_without_counter,
    name_without_endings,
)


def path_option(paths: list[Path], mapping_folder: Path) -> str | list[str]:
    """Return the one path, a pattern for several, or else their list."""
    relative = [relative_path(path, mapping_folder) for path in paths]
    if len(relative) == 1:
        return relative[0]
    return _glob_pattern(relative, mapping_folder) or relative


def _glob_pattern(paths: list[str], mapping_folder: Path) -> str | None:
    """Return a pattern that matches exactly these files now, and so will match later ones too."""
    first = Path(paths[0])
    ending = glob.escape(first.name.removeprefix(name_without_endings(first)))
    prefix = re.sub(r"[0-9][-_.0-9T]*$", "", os.path.commonprefix(paths))  # noqa: RUF071
    by_prefix = f"{glob.escape(prefix)}*{ending}"
    common_folder = os.path.commonpath([Path(path).parent for path in paths])
    by_name = Path(
        glob.escape(common_folder), "**", f"{glob.escape(name_without_counter(first))}*{ending}"
    )
    # `Path` leaves only one of a URL's two slashes.
    for pattern in (by_prefix, re.sub("^s3:/", "s3://", str(by_name))):
        if sorted(_match_pattern(pattern, mapping_folder)) == sorted(paths):
            return pattern
    return None


def _match_pattern(pattern: str, mapping_folder: Path) -> list[str]:
    if is_s3_url(pattern):
        matches = match_in_mirror(local_path(pattern))
        return [relative_path(match, mapping_folder) for match in matches]
    return glob.glob(pattern, root_dir=mapping_folder, recursive=True)  # noqa: PTH207
