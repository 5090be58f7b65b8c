"""Write files and folders whole or not at all, and never over a file that is not ours.

A ledger holds the size and time of each file that a command wrote. A file is that command's to
replace for as long as it still has them.
"""

import errno
import hashlib
import itertools
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from platformdirs import user_state_path

from cormel_import.errors import CormelError
from cormel_import.files.extensions import check_file_ending, check_folder_name
from cormel_import.files.working_folders import working_folder

OWN_FOLDER = ".cormel-import"
# Other endings that are right for a file of rejects.
_SAME_FORMAT = {".jsonl": (".ndjson",), ".gkg.csv": (".tsv",)}


@dataclass(frozen=True)
class Ledger:
    """`owner` is the command, or the option, that writes through this ledger."""

    folder: Path
    file: Path
    owner: str

    def unchanged(self) -> list[str]:
        """The owner's files that are still as they were written."""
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
        if old:
            # A file with a new name holds the same kind of data as the most private old one.
            strictest = min(old, key=lambda name: (self.folder / name).stat().st_mode & 0o077)
            for name, source in files.items():
                _copy_permissions(self.folder / (name if name in old else strictest), source)
        new = [(name, _stamp(source), self.owner) for name, source in files.items()]
        # Both lists stand while the files move, so that a run killed here leaves no strangers.
        write_json(self.file, [(n, _stamp(self.folder / n), self.owner) for n in old] + new)
        for name in reversed(old):
            if len(files) > 1 or name not in files:
                (self.folder / name).unlink(missing_ok=True)
        for name, source in files.items():
            source.replace(self.folder / name)
        write_json(self.file, new)

    def delete_published(self) -> None:
        self.publish({})

    def _entries(self) -> list[tuple[str, list[int]]]:
        entries = json.loads(self.file.read_text()) if self.file.exists() else []
        return [
            (name, stamp)
            for name, stamp, *owner in entries
            if Path(name).name == name and owner in ([], [self.owner])
        ]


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
    check_folder_name(folder)
    own, is_new = folder / OWN_FOLDER, not folder.exists()
    own.mkdir(parents=True, exist_ok=True)
    work = own.resolve() / f"{command}-work"
    with exclusive(own / f"{command}.lock", folder):
        shutil.rmtree(work, ignore_errors=True)
        ledger = Ledger(folder, own / f"{command}.json", command)
        ledger.protect(inputs)
        output = OutputFolder(ledger, work / "draft", work)
        is_private = any(not (folder / n).stat().st_mode & 0o004 for n in ledger.unchanged())
        work.mkdir(0o700 if is_private else 0o777)
        output.draft.mkdir()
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


def _file_ledger(path: Path, owner: str) -> Ledger:
    """The ledger of a single file, which is kept out of the user's folder."""
    name = hashlib.sha256(os.fsencode(path.parent.resolve() / path.name)).hexdigest()
    return Ledger(path.parent, user_state_path("cormel-import", ensure_exists=True) / name, owner)


def check_output_file(path: Path, owner: str, inputs: Iterable[Path] = ()) -> None:
    """Refuse a path that holds a file which `owner` did not write, or one of the run's `inputs`."""
    ledger = _file_ledger(path, owner)
    ledger.check_free([path.name])
    ledger.protect(inputs)


@contextmanager
def output_file(path: Path, owner: str, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a path to write to, which becomes `path` if the block succeeds."""
    check_output_file(path, owner, inputs)
    with _draft_of(path) as draft:
        yield draft
        with _publishing():
            _file_ledger(path, owner).publish({path.name: draft})


@dataclass(frozen=True)
class RejectsFile:
    """Where a run puts what it sets aside: in the `chosen` file, or else in a new `rejected-N`."""

    chosen: str | os.PathLike[str] | None
    ending: str

    def check(self, inputs: Iterable[Path]) -> None:
        if self.chosen:
            ending = Path(f"rejected{self.ending}").suffix
            endings = (ending, *_SAME_FORMAT.get(self.ending, ()))
            check_file_ending(Path(self.chosen), endings, "--rejects")
            check_output_file(Path(self.chosen), self._owner, inputs)

    def write(self, fill: Callable[[Path], object]) -> Path:
        """`fill` writes the content to the path that it is given. Return the file's own path."""
        if self.chosen:
            with output_file(Path(self.chosen), self._owner) as draft:
                fill(draft)
            return Path(self.chosen)
        with _draft_of(Path(f"rejected{self.ending}")) as draft:
            fill(draft)
            for number in itertools.count(1):
                target = Path(f"rejected-{number}{self.ending}")
                # Creating the file is what claims its name, so two runs never take the same one.
                with suppress(FileExistsError):
                    target.touch(exist_ok=False)
                    break
            return draft.replace(target)

    @property
    def _owner(self) -> str:
        return f"--rejects {self.ending}"


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with working_folder(path.parent) as work:
            yield work / path.name
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            error.add_note(f"{path} was not written.")
        raise


def _publishing() -> FileLock:
    return FileLock(user_state_path("cormel-import", ensure_exists=True) / "lock")


@contextmanager
def exclusive(lock_file: Path, folder: Path, patience: float = 0) -> Iterator[None]:
    """Hold the folder's lock, or refuse if it is not free within `patience` seconds."""
    try:
        held = FileLock(lock_file).acquire(timeout=patience)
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


def _copy_permissions(old: Path, new: Path) -> None:
    """The mode, the group and any access list."""
    before, written = old.stat(), new.stat()
    shutil.copystat(old, new)
    os.utime(new, ns=(written.st_atime_ns, written.st_mtime_ns))
    if before.st_gid != written.st_gid:
        try:
            os.chown(new, -1, before.st_gid)
        except PermissionError:
            new.chmod(before.st_mode & 0o707)
