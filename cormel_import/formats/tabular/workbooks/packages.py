"""Read the parts of a workbook that is a zip archive: xlsx, xlsm, xlsb or ods."""

import posixpath
from collections.abc import Iterator
from typing import IO
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from zipfile import ZipFile

_CHUNK_BYTES = 4 << 20
_OVERLAP_BYTES = 64 << 10


class Package:
    """Holds a zip archive whose parts are found whatever their letter case or kind of slash."""

    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._members = {_normalize_path(member.filename): member for member in archive.infolist()}

    def __contains__(self, part: str) -> bool:
        return _normalize_path(part) in self._members

    def size(self, part: str) -> int:
        """Return a part's size in bytes, once it is decompressed."""
        return self._members[_normalize_path(part)].file_size

    def open(self, part: str) -> IO[bytes]:
        """Open a part for reading."""
        return self._archive.open(self._members[_normalize_path(part)])

    def read(self, part: str) -> bytes:
        """Return a part's content."""
        return self._archive.read(self._members[_normalize_path(part)])

    def xml(self, part: str) -> Element:
        """Parse a small part. A missing part gives an empty element."""
        return ElementTree.fromstring(self.read(part).strip()) if part in self else Element("none")

    def chunks(self, part: str) -> Iterator[bytes]:
        """Yield a part in chunks that overlap, so that a search misses no short match."""
        overlap = b""
        with self.open(part) as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                yield overlap + chunk
                overlap = chunk[-_OVERLAP_BYTES:]

    def relationships(self, part: str) -> dict[str, str]:
        """Return the parts that a part refers to, by the id and by the type of the reference."""
        folder, name = posixpath.split(part)
        targets = {}
        for reference in self.xml(posixpath.join(folder, "_rels", f"{name}.rels")):
            target = reference.get("Target", "")
            resolved = posixpath.join(folder, target)
            kind = posixpath.basename(reference.get("Type", ""))
            targets[kind] = resolved if resolved in self else target
            targets[reference.get("Id", "")] = targets[kind]
        return targets


def local_name(name: str) -> str:
    """Return the name of an element or an attribute without its namespace."""
    return name.rpartition("}")[2]


def _normalize_path(part: str) -> str:
    return posixpath.normpath(part.replace("\\", "/")).lstrip("/").lower()
