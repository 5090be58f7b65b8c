"""Number a source's rows on from those of earlier loads, and a repeated file's rows as before."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from cormel_import.formats.tabular.chunks import LINE
from cormel_import.sources.tables.inference.load_record import NumberedFile
from cormel_import.sources.tables.inference.reshaping import Split
from cormel_import.sources.tables.inference.scan import Table
from cormel_import.sources.tables.mapping.errors import Mistake
from cormel_import.sources.tables.transform.reject_reasons import as_record

_CHUNK_BYTES = 1 << 20
_CHECKSUM_DIGITS = 24


def number_rows(
    table: Table, earlier: Sequence[NumberedFile], is_frame: bool, all_new: bool
) -> tuple[Table, list[NumberedFile]]:
    """Return the table with its splits' first numbers, and every file that has numbers now.

    A file that was loaded before keeps its numbers, unless `all_new`. So does one that has grown
    at its end.
    """
    if not table.source.row_number:
        return table, list(earlier)
    counts: Counter[Path] = Counter()
    for split, rows in zip(table.splits, table.row_counts, strict=True):
        counts[split.piece.file] += rows
    numbered = list(earlier)
    unclaimed = [] if all_new else list(earlier)
    next_row = max(
        (file.first_row + file.rows for file in earlier), default=table.source.first_row or 1
    )
    rows_before = {}
    for path, rows in counts.items():
        namesakes = [file for file in unclaimed if file.name == path.name]
        if is_frame:
            size, checksums = 0, {0: _frame_checksum(table.splits)}
        else:
            size = path.stat().st_size
            checksums = _checksums(
                path, [size, *(file.size for file in namesakes if file.size < size)]
            )
        same = (file for file in (*namesakes, *unclaimed) if file.checksum == checksums[size])
        shorter = (file for file in namesakes if file.checksum == checksums.get(file.size))
        first_row = next_row
        if before := next(same, None) or next(shorter, None):
            if rows > before.rows and before.first_row + before.rows < next_row:
                raise Mistake(
                    (*table.source.at, "row_number"),
                    f"{path} has more rows than when it was loaded, and the numbers after its last "
                    "row have gone to another file. Put the new rows in a file of their own",
                )
            first_row = before.first_row
            unclaimed.remove(before)
            numbered.remove(before)
            rows = max(rows, before.rows)
        if rows:
            numbered.append(NumberedFile(path.name, size, checksums[size], first_row, rows))
        rows_before[path] = first_row - 1
        next_row = max(next_row, first_row + rows)
    splits = []
    for split, rows in zip(table.splits, table.row_counts, strict=True):
        splits.append(replace(split, rows_before=rows_before[split.piece.file]))
        rows_before[split.piece.file] += rows
    return replace(table, splits=splits), sorted(numbered, key=lambda file: file.first_row)


def _checksums(path: Path, sizes: Iterable[int]) -> dict[int, str]:
    """Return the checksum of a file's first bytes, for each of these sizes."""
    checksums = {}
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        for size in sorted(sizes):
            while chunk := stream.read(min(_CHUNK_BYTES, size - stream.tell())):
                digest.update(chunk)
            checksums[size] = digest.hexdigest()[:_CHECKSUM_DIGITS]
    return checksums


def _frame_checksum(splits: list[Split]) -> str:
    digest = hashlib.sha256()
    for split in splits:
        rows = split.piece.read(lambda _: True).drop(LINE)
        digest.update(as_record(rows, len(rows)).str.join("").item().encode())
    return digest.hexdigest()[:_CHECKSUM_DIGITS]
