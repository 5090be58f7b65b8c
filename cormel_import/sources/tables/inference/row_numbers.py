"""Assign the numbers of the source option `row_number`, across files and across loads.

New files are numbered on from the rows of earlier loads. A file that was loaded before is
recognised by its checksum and keeps its numbers, even if it has grown at its end.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from cormel_import.formats.tabular.chunks import LINE, every_column
from cormel_import.sources.tables.inference.load_record import NumberedFile
from cormel_import.sources.tables.inference.scan import ScannedTable
from cormel_import.sources.tables.inference.splits import Split
from cormel_import.sources.tables.mapping.errors import MappingError
from cormel_import.sources.tables.transform.reject_reasons import rows_as_json

# A caller's frame is taken for a new file. A table of a database or a lake keeps its old rows.
RowOrigin = Literal["files", "frame", "table"]

_READ_BYTES = 1 << 20
_CHECKSUM_DIGITS = 24


def assign_row_numbers(
    table: ScannedTable, earlier: Sequence[NumberedFile], origin: RowOrigin, all_new: bool
) -> tuple[ScannedTable, list[NumberedFile]]:
    """Return the table with each split's first number set, and all files that now have numbers.

    With `all_new`, no file is taken for one that was loaded before.
    """
    if not table.source.row_number:
        return table, list(earlier)
    rows_by_file: Counter[Path] = Counter()
    for split, rows in zip(table.splits, table.row_counts, strict=True):
        rows_by_file[split.chunk.file] += rows
    numbered = list(earlier)
    unclaimed = [] if all_new else list(earlier)
    next_row = max(
        (file.first_row + file.rows for file in earlier), default=table.source.first_row or 1
    )
    first_rows = {}
    for path, rows in rows_by_file.items():
        same_name = [file for file in unclaimed if file.name == path.name]
        if origin != "files":
            size = 0
            checksums = {size: _frame_checksum(table.splits)}
        else:
            size = path.stat().st_size
            earlier_sizes = [file.size for file in same_name if file.size < size]
            checksums = _prefix_checksums(path, [size, *earlier_sizes])
        identical = (file for file in (*same_name, *unclaimed) if file.checksum == checksums[size])
        prefixes = (file for file in same_name if file.checksum == checksums.get(file.size))
        previous = next(identical, None) or next(prefixes, None)
        if origin == "table" and unclaimed and not previous:
            raise MappingError(
                (*table.source.location, "row_number"),
                f"{table.source.name} has other rows than when it was loaded, and without a key "
                "its new rows cannot be told from its old ones. Give it a key, or load it with "
                "--replace. If a query gives only new rows, pass --all-new",
            )
        first_row = next_row
        if previous:
            if rows > previous.rows and previous.first_row + previous.rows < next_row:
                raise MappingError(
                    (*table.source.location, "row_number"),
                    f"{path} has more rows than when it was loaded, and the numbers after its last "
                    "row have gone to another file. Put the new rows in a file of their own",
                )
            first_row = previous.first_row
            rows = max(rows, previous.rows)
            unclaimed.remove(previous)
            numbered.remove(previous)
        if rows:
            numbered.append(NumberedFile(path.name, size, checksums[size], first_row, rows))
        first_rows[path] = first_row
        next_row = max(next_row, first_row + rows)
    return _number_splits(table, first_rows), sorted(numbered, key=lambda file: file.first_row)


def _number_splits(table: ScannedTable, first_rows: dict[Path, int]) -> ScannedTable:
    """Set `rows_before` in each split, given the first number of each file."""
    next_rows = dict(first_rows)
    splits = []
    for split, rows in zip(table.splits, table.row_counts, strict=True):
        splits.append(replace(split, rows_before=next_rows[split.chunk.file] - 1))
        next_rows[split.chunk.file] += rows
    return replace(table, splits=splits)


def _prefix_checksums(path: Path, sizes: Iterable[int]) -> dict[int, str]:
    """Return the checksum of a file's first bytes, for each of these sizes."""
    checksums = {}
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        for size in sorted(sizes):
            while block := stream.read(min(_READ_BYTES, size - stream.tell())):
                digest.update(block)
            checksums[size] = digest.hexdigest()[:_CHECKSUM_DIGITS]
    return checksums


def _frame_checksum(splits: list[Split]) -> str:
    """Return the checksum of a frame's rows as JSON, since a frame has no bytes of its own."""
    digest = hashlib.sha256()
    for split in splits:
        rows = split.chunk.read(every_column).drop(LINE)
        digest.update(rows_as_json(rows, len(rows)).str.join("").item().encode())
    return digest.hexdigest()[:_CHECKSUM_DIGITS]
