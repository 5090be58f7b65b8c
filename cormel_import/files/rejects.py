"""Collect the records that a run cannot use into one file, and summarise why they were rejected."""

import json
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from cormel_import.errors import BadFileError
from cormel_import.files import PathLike
from cormel_import.files.outputs import RejectsFile
from cormel_import.files.working_folders import working_folder
from cormel_import.results.diagnostics import Rejects

MAX_LINE_BYTES = 16 << 20
# A summary names the place of this many records, and counts this many different reasons.
MAX_NAMED = 20
MAX_REASONS = 100
# The first line of a file of rejected table rows.
TABLE_HEADER = b"source,file,line,entry,reason,row\n"

# Matches a quoted value or a number within a reason.
_VALUE = re.compile(r"""(?<!\w)('.*'|".*"|[0-9][0-9,.]*)(?!\w)""")


class RejectWriter:
    """Writes rejected records to a stream, and keeps their `summary`."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.summary = Rejects()

    def add(self, path: Path, place: str, line: bytes, reason: str) -> None:
        """Reject one record. `place` says where it is in its file, as in `line 7`."""
        self._stream.write(line.rstrip(b"\r\n") + b"\n")
        self.summary.count += 1
        self._count_reasons({_VALUE.sub("...", reason): 1})
        if len(self.summary.first) < MAX_NAMED:
            self.summary.first.append(f"{path}, {place}: {reason}")

    def add_block(
        self, header: bytes, rows: Path, count: int, first: list[str], reasons: Mapping[str, int]
    ) -> None:
        """Reject the `count` table rows that a worker wrote to a file. `first` describes a few."""
        if not count:
            return
        if not self.summary.count:
            self._stream.write(header)
        with rows.open("rb") as stream:
            shutil.copyfileobj(stream, self._stream)
        self.summary.count += count
        self._count_reasons(reasons)
        self.summary.first += first[: MAX_NAMED - len(self.summary.first)]

    def add_spilled(self, files: Iterable[Path]) -> None:
        """Reject the records that workers wrote to these files with `spill_reject`."""
        for file in files:
            with file.open() as stream:
                for path, place, line, reason in map(json.loads, stream):
                    self.add(Path(path), place, line.encode("latin-1"), reason)

    def _count_reasons(self, counts: Mapping[str, int]) -> None:
        totals = self.summary.reasons
        for reason, count in counts.items():
            key = reason if reason in totals or len(totals) < MAX_REASONS else "other reasons"
            totals[key] = totals.get(key, 0) + count


def spill_reject(stream: IO[str], path: Path, place: str, line: bytes, reason: str) -> None:
    """Note a rejected record in a worker's own file. Latin-1 carries any bytes through JSON."""
    print(json.dumps([str(path), place, line.decode("latin-1"), reason]), file=stream)


@contextmanager
def collect_rejects(
    path: PathLike | None, extension: str, inputs: list[Path], keep: bool = True
) -> Iterator[RejectWriter]:
    """Yield a writer, and afterwards save its records if there are any and `keep` is true.

    Without a `path`, they go to the first free `rejected-N` file with this extension.
    """
    target = RejectsFile(path, extension)
    target.check(inputs)
    with working_folder() as folder, (folder / "rejects").open("w+b") as stream:
        writer = RejectWriter(stream)
        yield writer
        if writer.summary.count and keep:
            stream.flush()
            writer.summary.file = str(target.write(partial(shutil.copyfile, stream.name)))


def numbered_lines(path: Path, stream: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yield each line that is not blank, with its number. Refuse a line that is over the limit."""
    for number, line in enumerate(iter(partial(stream.readline, MAX_LINE_BYTES + 1), b""), 1):
        if len(line) > MAX_LINE_BYTES:
            raise BadFileError(
                path, f"is refused: line {number:,} is over the limit of {MAX_LINE_BYTES >> 20} MiB"
            )
        if line.strip():
            yield number, line
