"""Refuse an output whose name promises another format than the one that would be written."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from cormel_import.errors import CormelError
from cormel_import.files import PathLike

# Endings that name a format. Any other, as in `incident.2024-01`, is only part of a name.
_FORMAT = re.compile(
    r"\.(7z|arrow|avro|binpb|bz2|csv|cypher|db|docx|dump|gexf|graphml|gz|html?|jpe?g|jsonl?|md"
    r"|ndjson|nt|ods|parquet|pb|pdf|png|sqlite|svg|tar|tgz|toml|tsv|ttl|xlsx?|xml|xz|ya?ml|zip|zst)"
)


def names_a_file(out: PathLike) -> bool:
    """Return True for a name with an ending, unless it is a folder or is written as one."""
    return bool(re.search(r"[^/]\.[A-Za-z]\w*$", os.fspath(out))) and not Path(out).is_dir()


def check_file_ending(path: Path, endings: Sequence[str], option: str) -> None:
    """Refuse a file's name if it ends in a format other than `endings`."""
    ending = path.suffix.lower()
    if _FORMAT.fullmatch(ending) and ending not in endings:
        raise CormelError(
            f"{option} {path} would not be a {ending} file. Let it end in {' or '.join(endings)}."
        )


def check_folder_name(path: Path) -> None:
    """Refuse to make a folder whose name is that of a file."""
    ending = path.suffix.lower()
    if (_FORMAT.fullmatch(ending) or ending == ".txt") and not path.exists():
        raise CormelError(
            f"{path} is named like a file, but several files are written. Name a folder."
        )
