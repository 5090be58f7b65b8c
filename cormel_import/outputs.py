"""Write files and folders whole or not at all, and never over a file that is not ours.

A ledger holds the size and time of each file that a command wrote. A file is that command's to
replace for as long as it still has them.
"""

import hashlib
import itertools
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from platformdirs import user_state_path

from cormel_import.errors import CormelError

OWN_FOLDER = ".cormel-import"


@dataclass(frozen=True)
class Ledger:
    folder: Path
    file: Path

    def unchanged(self) -> list[str]:
        """The files that are still as they were written."""
        return [name for name, stamp in self._entries() if _stamp(self.folder / name) == stamp]

    def intact(self, name: str) -> bool:
        """Whether `name` and all that was published with it are as they were written."""
        unchanged = self.unchanged()
        return name in unchanged and len(unchanged) == len(self._entries())

    def check_free(self, names: Iterable[str]) -> None:
        for name in sorted(set(names) - set(self.unchanged())):
            if os.path.lexists(self.folder / name):
                raise CormelError(
                    f"{self.folder / name} is in the way: this command did not write it, or it "
                    "has changed since. Move it, or name another place."
                )

    def protect(self, inputs: Iterable[Path]) -> None:
        ours = {(self.folder / name).resolve() for name in self.unchanged()}
        for path in inputs:
            if path.resolve() in ours:
                raise CormelError(f"{path} is an input, and would be replaced. Name another place.")

    def publish(self, files: dict[str, Path]) -> None:
        """Move `files` in, in order, in place of all that the ledger holds, removed in reverse."""
        self.check_free(files)
        old = self.unchanged()
        new = [(name, _stamp(source)) for name, source in files.items()]
        # Both lists stand while the files move, so that a run killed here leaves no strangers.
        write_json(self.file, [(name, _stamp(self.folder / name)) for name in old] + new)
        for name in reversed(old):
            if len(files) > 1 or name not in files:
                (self.folder / name).unlink(missing_ok=True)
        for name, source in files.items():
            source.replace(self.folder / name)
        write_json(self.file, new)

    def _entries(self) -> list[tuple[str, list[int]]]:
        entries = json.loads(self.file.read_text()) if self.file.exists() else []
        return [(name, stamp) for name, stamp in entries if Path(name).name == name]


@dataclass(frozen=True)
class OutputFolder:
    """A locked folder. Files are made in `draft`, and `scratch` is for anything else."""

    ledger: Ledger
    draft: Path
    scratch: Path

    def publish(self, last: str = "") -> list[Path]:
        """Replace what this command wrote here before with the draft, `last` arriving last."""
        files = sorted(self.draft.iterdir(), key=lambda path: (path.name == last, path.name))
        self.ledger.publish({path.name: path for path in files})
        shutil.rmtree(self.scratch)
        return [self.ledger.folder / path.name for path in files]


@contextmanager
def output_folder(
    folder: Path, command: str, inputs: Iterable[Path] = ()
) -> Iterator[OutputFolder]:
    """Refuses if publishing would replace one of the run's own `inputs`."""
    if folder.exists() and not folder.is_dir():
        raise CormelError(f"{folder} is a file, and a folder is needed.")
    own, is_new = folder / OWN_FOLDER, not folder.exists()
    own.mkdir(parents=True, exist_ok=True)
    work = own.resolve() / f"{command}-work"
    with exclusive(own / f"{command}.lock", folder):
        shutil.rmtree(work, ignore_errors=True)
        output = OutputFolder(Ledger(folder, own / f"{command}.json"), work / "draft", work)
        output.ledger.protect(inputs)
        output.draft.mkdir(parents=True)
        try:
            yield output
        finally:
            shutil.rmtree(work, ignore_errors=True)
            if not output.ledger.unchanged():
                output.ledger.file.unlink(missing_ok=True)
            if is_new and not any(own.glob("*.json")) and not any(own.glob("*-work")):
                shutil.rmtree(own)
                with suppress(OSError):
                    folder.rmdir()


def rejects_path(chosen: str | os.PathLike[str] | None, ending: str) -> Path:
    """By default the first free `rejected-N`, so that an earlier run's rejects stay."""
    numbered = (Path(f"rejected-{number}{ending}") for number in itertools.count(1))
    return Path(chosen) if chosen else next(path for path in numbered if not path.exists())


def _file_ledger(path: Path) -> Ledger:
    """The ledger of a single file, which is kept out of the user's folder."""
    name = hashlib.sha256(os.fsencode(path.parent.resolve() / path.name)).hexdigest()
    return Ledger(path.parent, user_state_path("cormel-import", ensure_exists=True) / name)


def check_output_file(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse a path that holds a file which is not ours, or one of the run's own `inputs`."""
    ledger = _file_ledger(path)
    ledger.check_free([path.name])
    ledger.protect(inputs)


@contextmanager
def output_file(path: Path, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a path to write to, which becomes `path` if the block succeeds."""
    check_output_file(path, inputs)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f"{OWN_FOLDER}-") as work:
        yield Path(work) / path.name
        _file_ledger(path).publish({path.name: Path(work) / path.name})


@contextmanager
def exclusive(lock_file: Path, folder: Path) -> Iterator[None]:
    """Hold the folder's lock, or refuse at once."""
    try:
        held = FileLock(lock_file).acquire(blocking=False)
    except Timeout:
        raise CormelError(f"Another run is using {folder}. Wait for it to end.") from None
    with held:
        yield


def write_json(path: Path, content: Any) -> None:
    """Replace one of our own files in a single step that survives a power cut."""
    partial = path.with_name(f"{path.name}.partial")
    with partial.open("w") as stream:
        json.dump(content, stream, indent=2)
        stream.write("\n")
        stream.flush()
        os.fsync(stream.fileno())
    partial.replace(path)


def _stamp(path: Path) -> list[int] | None:
    if path.is_symlink() or not path.is_file():
        return None
    stat = path.stat()
    return [stat.st_size, stat.st_mtime_ns]
