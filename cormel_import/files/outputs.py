"""Write output files and folders atomically, and never overwrite a file that is not ours.

Output is first written as a *draft*, and then *published* by renaming it into place. A *ledger*
records the *stamp* (size and modification time) of each file that a command has published. The
command may replace a file only while the file still has that stamp.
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

from cormel_import.errors import CormelError, LockedError
from cormel_import.files.extensions import check_file_extension, check_folder_name
from cormel_import.files.working_folders import working_folder

STATE_FOLDER = ".cormel-import"
# Other extensions that a file of rejects may have, for the same format.
_EQUIVALENT_EXTENSIONS = {".jsonl": (".ndjson",), ".gkg.csv": (".tsv",)}


@dataclass(frozen=True)
class Ledger:
    """Holds the record, kept in `file`, of what `owner` has published in `folder`.

    `owner` is a command or an option.
    """

    folder: Path
    file: Path
    owner: str

    def unchanged_files(self) -> list[str]:
        """Return the names of the owner's files that are still as they were written."""
        return [name for name, stamp in self._entries() if _stamp(self.folder / name) == stamp]

    def is_intact(self, name: str) -> bool:
        """Return True if `name`, and every file published with it, is unchanged."""
        unchanged = self.unchanged_files()
        return name in unchanged and len(unchanged) == len(self._entries())

    def check_free(self, names: Iterable[str]) -> None:
        """Raise if one of the names is taken by a file that the owner may not replace."""
        for name in sorted(set(names) - set(self.unchanged_files())):
            if os.path.lexists(self.folder / name):
                raise CormelError(
                    f"{self.folder / name} is in the way: this command did not write it, or it "
                    "has changed since. Move it, or name another place."
                )

    def check_inputs_kept(self, inputs: Iterable[Path]) -> None:
        """Raise if publishing would replace one of the run's inputs."""
        replaceable = {(self.folder / name).resolve() for name in self.unchanged_files()}
        for path in inputs:
            if path.resolve() in replaceable:
                raise CormelError(f"{path} is an input, and would be replaced. Name another place.")

    def publish(self, files: dict[str, Path]) -> None:
        """Move `files` into the folder, in place of everything that was published before.

        The old files are removed in reverse order and the new ones arrive in order, so the last
        file (a manifest, say) is present only when all the others are.
        """
        self.check_free(files)
        old_names = self.unchanged_files()
        if old_names:
            # A file with a new name holds the same kind of data as the most private old one.
            strictest = min(old_names, key=lambda name: (self.folder / name).stat().st_mode & 0o077)
            for name, source in files.items():
                _copy_permissions(self.folder / (name if name in old_names else strictest), source)
        new_entries = [(name, _stamp(source), self.owner) for name, source in files.items()]
        old_entries = [(name, _stamp(self.folder / name), self.owner) for name in old_names]
        # Both are listed while the files move, so a run killed here leaves no unrecorded file.
        write_json(self.file, old_entries + new_entries)
        for name in reversed(old_names):
            if len(files) > 1 or name not in files:
                (self.folder / name).unlink(missing_ok=True)
        for name, source in files.items():
            source.replace(self.folder / name)
        write_json(self.file, new_entries)

    def delete_published(self) -> None:
        """Delete the owner's unchanged files."""
        self.publish({})

    def _entries(self) -> list[tuple[str, list[int]]]:
        """Return the name and stamp of the owner's files. An entry with no owner is anyone's."""
        entries = json.loads(self.file.read_text()) if self.file.exists() else []
        return [
            (name, stamp)
            for name, stamp, *owner in entries
            if Path(name).name == name and owner in ([], [self.owner])
        ]


@dataclass(frozen=True)
class OutputFolder:
    """Represents a locked output folder.

    Output goes into `draft`, and temporary files into `scratch`.
    """

    ledger: Ledger
    draft: Path
    scratch: Path

    def publish(self, last: str = "") -> list[Path]:
        """Replace the command's earlier output with the draft. The file `last` arrives last."""
        files = sorted(self.draft.iterdir(), key=lambda path: (path.name == last, path.name))
        self.ledger.publish({path.name: path for path in files})
        shutil.rmtree(self.scratch)
        return [self.ledger.folder / path.name for path in files]


@contextmanager
def output_folder(
    folder: Path, command: str, inputs: Iterable[Path] = ()
) -> Iterator[OutputFolder]:
    """Lock an output folder for a command, and yield it with an empty draft.

    Raise if publishing would replace one of the run's `inputs`. A folder that was created here is
    removed again if nothing was published in it.
    """
    if folder.exists() and not folder.is_dir():
        raise CormelError(f"{folder} is a file, and a folder is needed.")
    check_folder_name(folder)
    state_folder = folder / STATE_FOLDER
    is_new = not folder.exists()
    state_folder.mkdir(parents=True, exist_ok=True)
    work = state_folder.resolve() / f"{command}-work"
    with lock_folder(state_folder / f"{command}.lock", folder):
        shutil.rmtree(work, ignore_errors=True)
        ledger = Ledger(folder, state_folder / f"{command}.json", command)
        ledger.check_inputs_kept(inputs)
        output = OutputFolder(ledger, work / "draft", work)
        is_private = any(
            not (folder / name).stat().st_mode & 0o004 for name in ledger.unchanged_files()
        )
        work.mkdir(0o700 if is_private else 0o777)
        output.draft.mkdir()
        try:
            yield output
        finally:
            shutil.rmtree(work, ignore_errors=True)
            if not output.ledger.unchanged_files():
                output.ledger.file.unlink(missing_ok=True)
            if (
                is_new
                and not any(state_folder.glob("*.json"))
                and not any(state_folder.glob("*-work"))
            ):
                shutil.rmtree(state_folder)
                with suppress(OSError):
                    folder.rmdir()


def _file_ledger(path: Path, owner: str) -> Ledger:
    """Return the ledger of a single output file, which is kept outside the user's folder."""
    name = hashlib.sha256(os.fsencode(path.parent.resolve() / path.name)).hexdigest()
    return Ledger(path.parent, user_state_path("cormel-import", ensure_exists=True) / name, owner)


def check_output_file(path: Path, owner: str, inputs: Iterable[Path] = ()) -> None:
    """Refuse a path that holds a file which `owner` did not write, or one of the run's `inputs`."""
    ledger = _file_ledger(path, owner)
    ledger.check_free([path.name])
    ledger.check_inputs_kept(inputs)


@contextmanager
def output_file(path: Path, owner: str, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a path to write to, which becomes `path` if the block succeeds."""
    check_output_file(path, owner, inputs)
    with _draft_path(path) as draft:
        yield draft
        with _publishing_lock():
            _file_ledger(path, owner).publish({path.name: draft})


@dataclass(frozen=True)
class RejectsFile:
    """Says where rejected input goes: the path in --rejects, or else a new `rejected-N`."""

    requested_path: str | os.PathLike[str] | None
    extension: str

    def check(self, inputs: Iterable[Path]) -> None:
        """Raise if the requested path has the wrong extension or may not be replaced."""
        if self.requested_path:
            extension = Path(f"rejected{self.extension}").suffix
            extensions = (extension, *_EQUIVALENT_EXTENSIONS.get(self.extension, ()))
            check_file_extension(Path(self.requested_path), extensions, "--rejects")
            check_output_file(Path(self.requested_path), self._owner, inputs)

    def write(self, fill: Callable[[Path], object]) -> Path:
        """Write the file by calling `fill` with a draft path, and return its final path."""
        if self.requested_path:
            with output_file(Path(self.requested_path), self._owner) as draft:
                fill(draft)
            return Path(self.requested_path)
        with _draft_path(Path(f"rejected{self.extension}")) as draft:
            fill(draft)
            for number in itertools.count(1):
                target = Path(f"rejected-{number}{self.extension}")
                # Creating the file is what claims its name, so two runs never take the same one.
                with suppress(FileExistsError):
                    target.touch(exist_ok=False)
                    break
            return draft.replace(target)

    @property
    def _owner(self) -> str:
        return f"--rejects {self.extension}"


@contextmanager
def _draft_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path on the same file system as `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with working_folder(path.parent) as work:
            yield work / path.name
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            error.add_note(f"{path} was not written.")
        raise


def _publishing_lock() -> FileLock:
    return FileLock(user_state_path("cormel-import", ensure_exists=True) / "lock")


@contextmanager
def lock_folder(lock_file: Path, folder: Path, wait_seconds: float = 0) -> Iterator[None]:
    """Hold a folder's lock, or raise if it is not free within `wait_seconds`."""
    try:
        lock = FileLock(lock_file).acquire(timeout=wait_seconds)
    except Timeout:
        raise LockedError(f"Another run is using {folder}. Wait for it to end.") from None
    with lock:
        yield


def write_json(path: Path, content: Any) -> None:
    """Replace a JSON file atomically, in a way that survives a power cut."""
    partial = path.with_name(f"{path.name}.partial")
    with partial.open("w") as stream:
        json.dump(content, stream, indent=2)
        stream.write("\n")
        stream.flush()
        os.fsync(stream.fileno())
    partial.replace(path)


def _stamp(path: Path) -> list[int] | None:
    """Return a regular file's size and modification time, or None for anything else."""
    if path.is_symlink() or not path.is_file():
        return None
    stat = path.stat()
    return [stat.st_size, stat.st_mtime_ns]


def _copy_permissions(old: Path, new: Path) -> None:
    """Copy the mode, group and access list of `old` to `new`, which keeps its own times."""
    old_stat = old.stat()
    new_stat = new.stat()
    shutil.copystat(old, new)
    os.utime(new, ns=(new_stat.st_atime_ns, new_stat.st_mtime_ns))
    if old_stat.st_gid != new_stat.st_gid:
        try:
            os.chown(new, -1, old_stat.st_gid)
        except PermissionError:
            # The file stays in another group, which must not get the old group's rights.
            new.chmod(old_stat.st_mode & 0o707)
