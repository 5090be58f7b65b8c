"""From GKG files, zipped or plain, to graph tables: a part per few hundred articles."""

import re
import zipfile
import zlib
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from cormel_import.errors import BadFileError
from cormel_import.files.opening import open_input
from cormel_import.files.rejects import RejectWriter, numbered_lines
from cormel_import.graph.keyed import PartBuilder
from cormel_import.graph.schema import GraphSchema
from cormel_import.graph.tables import GraphPart
from cormel_import.sources.gkg.rows import OLD_COLUMNS, Place, Row, parse_row

SCHEMA = GraphSchema(
    labels=("Article", "Person", "Organization", "Theme", "Location", "Event", "Group"),
    types=("MENTIONS", "SOURCED_FROM", "LOCATED_AT", "AFFECTS"),
    indexes=(("Article", "time"), ("Event", "type")),
)
ARTICLES_PER_PART, NAMES_PER_PART = 500, 20_000
_OLD_START = re.compile(rb"(\xef\xbb\xbf)?(DATE|[0-9]{8})\t")


class GkgReader:
    """Articles refer to names and places, which are described at the end, once each."""

    def __init__(self, files: list[Path], rejects: RejectWriter) -> None:
        self._files, self._rejects = files, rejects
        self._records: set[str] = set()
        self._names: dict[tuple[str, str], dict[str, Any]] = {}
        self._spellings: dict[str, Counter[str]] = defaultdict(Counter)
        self._counted: dict[str, str] = {}
        self.repeats = 0

    @property
    def articles(self) -> int:
        return len(self._records)

    def parts(self) -> Iterator[GraphPart]:
        rows = (row for path in self._files for row in self._rows(path))
        while some := list(islice(rows, ARTICLES_PER_PART)):
            builder = PartBuilder()
            for line, row in some:
                self._add(builder, line, row)
            yield builder.part()
        # A count spells a place by its proper name, and a mention as the article did ("American").
        for key, spellings in self._spellings.items():
            self._names["Location", key]["name"] = (
                self._counted.get(key) or spellings.most_common(1)[0][0]
            )
        names = iter(self._names.items())
        while described := list(islice(names, NAMES_PER_PART)):
            builder = PartBuilder()
            for (label, key), properties in described:
                builder.node(label, key, properties or {"name": key})
            yield builder.part()

    def _rows(self, path: Path) -> Iterator[tuple[int, Row]]:
        for number, line, row in _parsed(path):
            if isinstance(row, str):
                self._rejects.add(path, f"line {number:,}", line, row)
            elif row.record_id in self._records:
                self.repeats += 1
            else:
                self._records.add(row.record_id)
                yield number, row

    def _add(self, builder: PartBuilder, line: int, row: Row) -> None:
        article = builder.node("Article", row.record_id, row.article | {"line": line})
        places = Counter(self._place(place) for place in row.places)
        for label, names in (*row.mentions.items(), ("Location", places)):
            for key, times in names.items():
                self._names.setdefault((label, key), {})
                builder.relate(article, "MENTIONS", builder.node(label, key), count=times)
        for number, count in enumerate(row.counts, 1):
            key = f"{row.record_id}-{number}"
            event = builder.node("Event", key, {"type": count.type, "offset": count.offset})
            group = builder.node("Group", key, {"count": count.number, "role": count.role})
            builder.relate(event, "SOURCED_FROM", article)
            builder.relate(event, "AFFECTS", group)
            if count.place:
                self._counted.setdefault(count.place.key, count.place.name)
                builder.relate(
                    event, "LOCATED_AT", builder.node("Location", self._place(count.place))
                )

    def _place(self, place: Place) -> str:
        details = self._names.setdefault(("Location", place.key), {})
        details.update((k, v) for k, v in place.details.items() if details.get(k) is None)
        self._spellings[place.key][place.name] += 1
        return place.key


def check_files(files: list[Path]) -> None:
    """Raise what reading the files would raise, without parsing past each one's first good row."""
    for path in files:
        next(row for *_, row in _parsed(path) if isinstance(row, Row))
        deque(_lines(path), maxlen=0)


def _parsed(path: Path) -> Iterator[tuple[int, bytes, Row | str]]:
    """Each line, with its row or else the reason why it has none."""
    usable, cause = False, "it is empty"
    for number, line in _lines(path):
        try:
            row: Row | str = parse_row(line)
            usable = True
        except ValueError as error:
            if not usable and line.count(b"\t") + 1 == OLD_COLUMNS and _OLD_START.match(line):
                raise BadFileError(path, "is GKG 1.0, with 11 columns; only 2.1 is read") from None
            row, cause = str(error), f"at line {number:,}, {error}"
        yield number, line, row
    if not usable:
        raise BadFileError(path, f"has no row of GKG 2.1: {cause}")


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    if path.suffix.lower() != ".zip":
        with open_input(path) as stream:
            yield from numbered_lines(path, stream)
        return
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                if not member.is_dir() and not member.filename.startswith("__MACOSX/"):
                    with archive.open(member) as stream:
                        yield from numbered_lines(path, stream)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise BadFileError(path, f"is not a whole zip file: {error}") from None
