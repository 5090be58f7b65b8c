"""Keep a temporary local *mirror* of the parts of S3 that one command reads.

A URL becomes a path in the mirror, and readers see only such paths. The mirror fills on demand: a
listing makes folders, and an object's file exists only once `download` was asked for it. The
functions at the end of this module take any path, so that code which selects files is written once.
"""

import glob
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from cormel_import.errors import CormelError
from cormel_import.extras import require_extra
from cormel_import.files import PathLike
from cormel_import.files.s3.access import AccessDeniedError, S3Access
from cormel_import.files.s3.urls import (
    ROOT_NAME,
    ObjectName,
    is_file_name,
    is_s3_url,
    original_of,
    parse_s3_url,
    refuse_other_schemes,
)
from cormel_import.files.working_folders import working_folder
from cormel_import.progress import Progress

if TYPE_CHECKING:
    from cormel_import.files.s3.client import S3Client, StoredObject

# SQLite keeps a database's latest changes in files that have these endings after its name.
_SQLITE_JOURNALS = ("-wal", "-journal")
_SQLITE_MAGIC = b"SQLite format 3\0"

_current: ContextVar["Mirror"] = ContextVar("mirror")
# The mirrors that have a folder. Any thread can find a path's mirror here.
_mirrors_by_root: dict[Path, "Mirror"] = {}


class Mirror:
    """Holds one command's copies. It makes no folder and no connection until it is given a URL."""

    _client: "S3Client"

    def __init__(self, progress: Progress, parent: Path | None = None) -> None:
        """Plan a mirror in the folder `parent`, or else in TMPDIR."""
        self.root: Path | None = None
        self._progress = progress
        self._parent = parent
        self._resources = ExitStack()
        # Each object as it was first seen, which is the only version that this run accepts.
        self._objects: dict[Path, StoredObject] = {}
        self._entries: dict[Path, list[Path]] = {}
        self._probed: set[Path] = set()
        self._downloaded: set[Path] = set()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Make this the mirror in which `local_path` puts URLs, for the length of the block."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def close(self) -> None:
        """Delete the copies."""
        self._resources.close()

    def path_for(self, name: ObjectName) -> Path:
        """Return where the copy of an object or a prefix belongs."""
        if self.root is None:
            require_extra("s3", "An s3:// path", "botocore")
            from cormel_import.files.s3.client import S3Client

            self._client = self._resources.enter_context(closing(S3Client(name)))
            folder = self._resources.enter_context(working_folder(self._parent))
            self.root = folder.resolve() / ROOT_NAME
            _mirrors_by_root[self.root] = self
            self._resources.callback(_mirrors_by_root.pop, self.root)
            self._progress.aliases[f"{self.root}/"] = "s3://"
            self._resources.callback(self._progress.aliases.pop, f"{self.root}/")
        return self.root / name.bucket / name.key

    def access(self, path: Path) -> S3Access:
        """Return the address and the credentials of a path's bucket."""
        return self._client.access(_name_of(path))

    def look_up(self, path: Path) -> bool:
        """Return True if the path is an object or a prefix. A prefix gets its folder."""
        if path.is_dir() or path in self._objects:
            return True
        if path.parent in self._entries:
            return False
        name = _name_of(path)
        denial = stored = None
        try:
            stored = self._client.find(name) if name.key else None
        except AccessDeniedError as error:
            # A policy may allow `folder/*` and not `folder`.
            denial = error
        # Hadoop marks a folder with an empty object of the same name.
        if not (stored and stored.size):
            with suppress(*([AccessDeniedError] if stored else [])):
                if self._client.has_keys_below(name) or not name.key:
                    path.mkdir(parents=True, exist_ok=True)
                    return True
        if denial:
            raise denial
        if stored:
            self._objects[path] = stored
        return stored is not None

    def has_folder(self, path: Path) -> bool:
        """Return True if the path is a prefix, and False if it is none or may not be listed."""
        if not (path.is_dir() or path.parent in self._entries or path in self._probed):
            self._probed.add(path)
            with suppress(AccessDeniedError):
                if self._client.has_keys_below(_name_of(path)):
                    path.mkdir(parents=True, exist_ok=True)
        return path.is_dir()

    def entries(self, folder: Path, start: str = "") -> list[Path]:
        """List a prefix, and make its subfolders. Names without this start may be left out."""
        if folder in self._entries:
            return self._entries[folder]
        listing = self._client.list_folder(_name_of(folder), start)
        entries = []
        for name in sorted({*listing.folders, *listing.objects}):
            stored = listing.objects.get(name)
            if not is_file_name(name):
                self._progress.notify(f"Skipped, as no file can have its name: {folder}/{name}/.")
                continue
            entry = folder / name
            if name not in listing.folders:
                assert stored
                self._objects.setdefault(entry, stored)
            elif stored and stored.size:
                raise CormelError(f"{entry} is both an object and a prefix. Rename one of them.")
            else:
                entry.mkdir(parents=True, exist_ok=True)
            entries.append(entry)
        if not start:
            self._entries[folder] = entries
        return entries

    def size(self, path: Path) -> int:
        """Return the size of an object that has been listed."""
        return self._objects[path].size

    def download(self, paths: Iterable[Path]) -> None:
        """Copy those of these objects that have no copy yet."""
        wanted = {}
        for path in paths:
            if path not in self._downloaded and self.look_up(path) and not path.is_dir():
                wanted[path] = self._objects[path]
        if not wanted:
            return
        assert self.root
        needed = sum(stored.size for stored in wanted.values())
        free = shutil.disk_usage(self.root.parent).free
        if needed > free:
            raise CormelError(
                f"The input from S3 needs {needed >> 20:,} MiB in {self.root.parents[2]}, which "
                f"has {free >> 20:,} MiB free. Set TMPDIR to a folder on a larger disk."
            )
        self._client.download(wanted, self._progress)
        self._downloaded.update(wanted)
        for path in filter(_is_sqlite, wanted):
            # Without the right to list, S3 denies that which does not exist.
            with suppress(AccessDeniedError):
                self.download(Path(f"{path}{ending}") for ending in _SQLITE_JOURNALS)

    def match(self, folder: Path, parts: tuple[str, ...]) -> Iterator[Path]:
        """Yield what the parts of a glob pattern match, listing only where a match can be."""
        part, rest = parts[0], parts[1:]
        if not glob.has_magic(part):
            if rest:
                yield from self.match(folder / part, rest)
            elif self.look_up(folder / part):
                yield folder / part
        elif part == "**":
            entries = self.entries(folder)
            yield from self.match(folder, rest or ("*",))
            for entry in entries:
                if entry.is_dir() and not entry.name.startswith("."):
                    yield from self.match(entry, parts)
        else:
            for entry in self.entries(folder, start=re.split(r"[*?[]", part)[0]):
                is_hidden = entry.name.startswith(".") and not part.startswith(".")
                if is_hidden or not fnmatchcase(entry.name, part):
                    continue
                if not rest:
                    yield entry
                elif entry.is_dir():
                    yield from self.match(entry, rest)


def _name_of(path: Path) -> ObjectName:
    name = original_of(path)
    assert name
    return name


def _is_sqlite(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC


def mirror_of(path: Path) -> Mirror | None:
    """Return the mirror that a path is in, or None for an ordinary path."""
    for root, mirror in list(_mirrors_by_root.items()):
        if str(path).startswith(f"{root}/"):
            return mirror
    return None


def local_path(path: PathLike) -> Path:
    """Return a local path as it is, and an `s3://` URL as its path in the command's mirror."""
    refuse_other_schemes(path)
    return _current.get().path_for(parse_s3_url(path)) if is_s3_url(path) else Path(path)


def exists(path: Path) -> bool:
    """Return True if a file or a folder exists. After this, `is_dir` is right in a mirror too."""
    mirror = mirror_of(path)
    return mirror.look_up(path) if mirror else path.exists()


def list_folder(folder: Path) -> list[Path]:
    """Return a folder's entries, sorted. In a mirror, its files need not have been downloaded."""
    mirror = mirror_of(folder)
    return mirror.entries(folder) if mirror else sorted(folder.iterdir())


def file_size(path: Path) -> int:
    """Return the size of a file that `list_folder` has returned."""
    mirror = mirror_of(path)
    return mirror.size(path) if mirror else path.stat().st_size


def download(paths: Iterable[Path]) -> None:
    """Make sure that those of these files which are in a mirror can be opened."""
    paths = list(paths)
    for mirror in list(_mirrors_by_root.values()):
        mirror.download(path for path in paths if mirror_of(path) is mirror)


def match_in_mirror(pattern: Path) -> list[Path]:
    """Return the files and folders that a glob pattern in a mirror matches."""
    mirror = mirror_of(pattern)
    assert mirror
    name = _name_of(pattern)
    bucket = mirror.path_for(ObjectName(name.bucket, ""))
    return list(dict.fromkeys(mirror.match(bucket, tuple(name.key.split("/")))))
