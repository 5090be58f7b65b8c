"""Read and write the *fetch record*, which says what a folder's fetched files hold and lack.

A fetch of traces writes `traces.00001.jsonl` and so on, and beside them `_fetch_traces.json`. A
fetch of events does likewise. Commands that read those files pass on what the record says is
missing.
"""

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path

from cormel_import.choices import FetchKind
from cormel_import.errors import BadFileError
from cormel_import.files import Paths
from cormel_import.files.input_paths import as_paths
from cormel_import.files.outputs import write_json
from cormel_import.files.s3.mirror import download, exists

RECORD_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class FetchRecord:
    """Holds the content of a fetch record."""

    version: int = RECORD_VERSION
    url: str
    # The options that chose the events or traces, such as `index`, by their Python names.
    selection: dict[str, str]
    # These two are in ISO 8601.
    since: str
    until: str
    count: int
    # A sentence for each gap. There are none if the fetch is complete.
    missing: list[str]
    # If it is complete, this says how that is known.
    evidence: str
    files: list[str]

    def write(self, path: Path) -> None:
        """Write the record as JSON."""
        write_json(path, asdict(self))


def record_name(kind: FetchKind) -> str:
    """Return the name of the record in its folder."""
    return f"_fetch_{kind}.json"


def part_name(kind: FetchKind, number: int) -> str:
    """Return the name of a file of events or traces. All are alike up to the first dot."""
    return f"{kind}.{number:05}.jsonl"


def list_parts(folder: Path, kind: FetchKind) -> list[str]:
    """Return the names of a local folder's fetched files of one kind."""
    return [path.name for path in folder.iterdir() if _is_part(path, kind)]


def read_fetch_record(folder: Path, kind: FetchKind) -> FetchRecord | None:
    """Return the record in a folder, or None if it has none."""
    path = folder / record_name(kind)
    if not exists(path):
        return None
    download([path])
    # This takes a while to import, and most inputs have no record.
    import msgspec

    try:
        return msgspec.convert(json.loads(path.read_bytes()), FetchRecord)
    except ValueError as error:
        raise BadFileError(
            path,
            f"is damaged ({error}), so it is not known whether the {kind} beside it are complete. "
            "Delete it to go on without knowing",
        ) from None


def describe_incomplete_fetches(paths: Paths, kind: FetchKind) -> list[str]:
    """Return a warning for each incomplete fetch of one kind among the inputs."""
    warnings = []
    for folder, record in _find_records(paths, kind):
        if missing := [*record.missing, *_describe_lost_files(folder, record)]:
            warnings.append(" ".join([f"{_subject(folder, kind)} is incomplete.", *missing]))
    return warnings


def describe_empty_fetches(paths: Paths, kind: FetchKind) -> list[str]:
    """Return a sentence for each complete fetch among the inputs that found nothing."""
    return [
        f"{_subject(folder, kind)} found none from {record.since} to {record.until}."
        for folder, record in _find_records(paths, kind)
        if not (record.count or record.missing)
    ]


def _subject(folder: Path, kind: FetchKind) -> str:
    """Name a fetch without the folders above its own, since a report's page may be shared."""
    return f"The fetch of {kind} in {folder.resolve().name}/"


def _is_part(path: Path, kind: FetchKind) -> bool:
    return bool(re.fullmatch(rf"{kind}\.[0-9]{{5,}}\.jsonl(\.gz|\.zst)?", path.name))


def _find_records(paths: Paths, kind: FetchKind) -> list[tuple[Path, FetchRecord]]:
    """Return the records in the input folders, and beside fetched files that are named."""
    folders = {}
    for path in as_paths(paths):
        if exists(path) and path.is_dir():
            folders[path.resolve()] = path
        elif _is_part(path, kind):
            folders[path.parent.resolve()] = path.parent
    records = ((folder, read_fetch_record(folder, kind)) for folder in folders.values())
    return [(folder, record) for folder, record in records if record]


def _describe_lost_files(folder: Path, record: FetchRecord) -> list[str]:
    """Return a sentence if files of the fetch are gone. The user may have compressed them."""
    lost = [
        name
        for name in record.files
        if not any(exists(folder / f"{name}{suffix}") for suffix in ("", ".gz", ".zst"))
    ]
    if not lost:
        return []
    return [f"It lacks {len(lost):,} of its {len(record.files):,} files, such as {lost[0]}."]
