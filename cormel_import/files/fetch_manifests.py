"""Read and write a *fetch manifest*, which says what a folder's fetched files hold and lack.

A fetch of traces writes `traces.00001.jsonl` and so on, and beside them `_fetch_traces.json`. A
fetch of events does likewise. Commands that read those files pass on what the manifest says is
missing.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from cormel_import.choices import FetchKind
from cormel_import.errors import BadFileError
from cormel_import.files import Paths
from cormel_import.files.input_paths import as_paths, searched_folders
from cormel_import.files.outputs import write_json
from cormel_import.files.s3.mirror import download, exists, file_size
from cormel_import.progress import Progress

MANIFEST_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class FetchManifest:
    """Holds the content of a fetch manifest."""

    version: int = MANIFEST_VERSION
    url: str
    # The options that chose the events or traces, such as `index`, by their Python names.
    selection: dict[str, str]
    # These two are in ISO 8601, and in UTC.
    since: str
    until: str
    count: int
    # A sentence for each gap. There are none if the fetch is complete.
    missing: list[str]
    # If it is complete, this says how that is known.
    evidence: str
    # The size of each file in bytes, by its name.
    files: dict[str, int]

    def write(self, path: Path) -> None:
        """Write the manifest as JSON."""
        write_json(path, asdict(self))


@dataclass(frozen=True)
class InputFetch:
    """Represents a fetch that is among the inputs of a command."""

    folder: Path
    kind: FetchKind
    manifest: FetchManifest

    def warning(self) -> str | None:
        """Return the sentences that say what the fetch lacks, or None if it is complete."""
        missing = [*self.manifest.missing, *self._describe_lost_files()]
        return " ".join([f"{self._subject()} is incomplete.", *missing]) if missing else None

    def notice(self) -> str | None:
        """Return the warning, or else the reason why the fetch has no files, if it has none."""
        manifest = self.manifest
        if manifest.count or manifest.missing:
            return self.warning()
        return f"{self._subject()} found none from {manifest.since} to {manifest.until}."

    def _subject(self) -> str:
        """Name the fetch without the folders above its own, since a report may be shared."""
        return f"The fetch of {self.kind} in {self.folder.resolve().name}/"

    def _describe_lost_files(self) -> list[str]:
        """Return a sentence if files of the fetch are gone or have been shortened."""
        files = self.manifest.files
        lost = [name for name in files if not self._is_intact(name)]
        if not lost:
            return []
        return [f"Files are gone or cut short: {len(lost):,} of {len(files):,}, such as {lost[0]}."]

    def _is_intact(self, name: str) -> bool:
        if exists(self.folder / name):
            return file_size(self.folder / name) >= self.manifest.files[name]
        # The user may have compressed it.
        return any(exists(self.folder / f"{name}{suffix}") for suffix in (".gz", ".zst"))


def manifest_name(kind: FetchKind) -> str:
    """Return the name of the manifest in its folder."""
    return f"_fetch_{kind}.json"


def part_name(kind: FetchKind, number: int) -> str:
    """Return the name of a file of events or traces. All are alike up to the first dot."""
    return f"{kind}.{number:05}.jsonl"


def list_parts(folder: Path, kind: FetchKind) -> list[str]:
    """Return the names of a local folder's fetched files of one kind."""
    return [path.name for path in folder.iterdir() if _is_part(path, kind)]


def read_fetch_manifest(folder: Path, kind: FetchKind) -> FetchManifest | None:
    """Return the manifest in a folder, or None if it has none."""
    path = folder / manifest_name(kind)
    if not exists(path):
        return None
    download([path])
    # This takes a while to import, and most inputs have no manifest.
    import msgspec

    try:
        return msgspec.convert(json.loads(path.read_bytes()), FetchManifest)
    except ValueError as error:
        raise BadFileError(
            path,
            f"is damaged ({error}), so it is not known whether the {kind} beside it are complete. "
            "Delete it to go on without knowing",
        ) from None


def find_fetches(paths: Paths, kind: FetchKind) -> list[InputFetch]:
    """Return the fetches of one kind whose files a command reads, if it is given these paths."""
    folders = {folder.resolve(): folder for folder in _candidate_folders(paths, kind)}
    manifests = ((folder, read_fetch_manifest(folder, kind)) for folder in folders.values())
    return [InputFetch(folder, kind, manifest) for folder, manifest in manifests if manifest]


def notify_of_fetches(fetches: list[InputFetch], progress: Progress) -> None:
    """Tell the user of each fetch that is incomplete or empty."""
    for fetch in fetches:
        if notice := fetch.notice():
            progress.notify(notice)


def _candidate_folders(paths: Paths, kind: FetchKind) -> Iterator[Path]:
    for path in as_paths(paths):
        if exists(path) and path.is_dir():
            yield from searched_folders(path)
        elif _is_part(path, kind) or path.name == manifest_name(kind):
            yield path.parent


def _is_part(path: Path, kind: FetchKind) -> bool:
    return bool(re.fullmatch(rf"{kind}\.[0-9]{{5,}}\.jsonl(\.gz|\.zst)?", path.name))
