"""Refuse an output path whose extension names a format other than the one to be written."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from cormel_import.errors import CormelError
from cormel_import.files import PathLike

# Extensions that name a format. Any other, as in `incident.2024-01`, is only part of a name.
_FORMAT_EXTENSION = re.compile(
    r"\.(7z|arrow|avro|binpb|bz2|csv|cypher|db|docx|dump|gexf|graphml|gz|html?|jpe?g|jsonl?|md"
    r"|ndjson|nt|ods|parquet|pb|pdf|png|sqlite|svg|tar|tgz|toml|tsv|ttl|xlsx?|xml|xz|ya?ml|zip|zst)"
)


def looks_like_file_name(out: PathLike) -> bool:
    """Return True if the path has an extension, unless it is a folder or ends in a slash."""
    return bool(re.search(r"[^/]\.[A-Za-z]\w*$", os.fspath(out))) and not Path(out).is_dir()


def check_file_extension(path: Path, extensions: Sequence[str], option: str) -> None:
    """Raise if the path ends in a format's extension that is not among `extensions`."""
    extension = path.suffix.lower()
    if _FORMAT_EXTENSION.fullmatch(extension) and extension not in extensions:
        raise CormelError(
            f"{option} {path} would not be a {extension} file. "
            f"Let it end in {' or '.join(extensions)}."
        )


def check_folder_name(path: Path) -> None:
    """Refuse to make a folder whose name is that of a file."""
    extension = path.suffix.lower()
    if (_FORMAT_EXTENSION.fullmatch(extension) or extension == ".txt") and not path.exists():
        raise CormelError(
            f"{path} is named like a file, but several files are written. Name a folder."
        )
