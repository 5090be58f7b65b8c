"""Open a workbook, and load the cells of a sheet with their real values."""

import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

import olefile
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from cormel_import.errors import BadFileError
from cormel_import.files.decompression import open_input
from cormel_import.formats.tabular.workbooks import ods, xls
from cormel_import.formats.tabular.workbooks.cells import (
    MAX_SPARSE_CELLS,
    CellValue,
    Merge,
    SheetScan,
    cell_name,
)
from cormel_import.formats.tabular.workbooks.packages import Package
from cormel_import.formats.tabular.workbooks.xlsb import XlsbScanner
from cormel_import.formats.tabular.workbooks.xlsx import XlsxScanner

MAX_WORKBOOK_BYTES = 256 << 20
MAX_DECOMPRESSED_BYTES = 4 << 30

_ENCRYPTED = "is encrypted. Open it with its password, and save a copy without one"
_MOST_MEMBERS_SHOWN = 5
# What the library and the scans raise for a damaged file.
_DAMAGE = (
    BadZipFile,
    CalamineError,
    EOFError,
    LookupError,
    NotImplementedError,
    OSError,
    OverflowError,
    ParseError,
    ValueError,
    struct.error,
    zlib.error,
)


@dataclass(frozen=True)
class Sheet:
    """The cells of a sheet's used range, by their columns. Each column starts at `rows.start`."""

    rows: range
    columns: dict[int, list[CellValue]]
    scan: SheetScan

    def value(self, row: int, column: int) -> CellValue:
        """Return a cell's value, or None for one outside the used range."""
        is_inside = row in self.rows and column in self.columns
        return self.columns[column][row - self.rows.start] if is_inside else None


class Workbook:
    """An open workbook. `sheet_names` leaves out sheets that hold only a chart or macros."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with open_input(path) as stream:
            content = stream.read(MAX_WORKBOOK_BYTES + 1)
        if len(content) > MAX_WORKBOOK_BYTES:
            limit = f"{MAX_WORKBOOK_BYTES >> 20} MiB"
            raise BadFileError(path, f"is over the limit of {limit} for a workbook")
        self._has_library_merges = True
        with self._reporting_damage():
            is_zip = content.startswith(b"PK")
            self._scan = self._zip_scanner(content) if is_zip else self._xls_scanner(content)
            self._book = CalamineWorkbook.from_filelike(BytesIO(content))
        sheets = [s for s in self._book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        self.sheet_names = [sheet.name for sheet in sheets]
        self.hidden_names = [s.name for s in sheets if s.visible != SheetVisibleEnum.Visible]

    def is_filled(self, name: str) -> bool:
        """Return True if any cell of a sheet shows something."""
        with self._reporting_damage():
            self._checked_scan(name)
            rows = self._book.get_sheet_by_name(name, load_merged_cells=False).to_python()
        return any(str(cell).strip() for row in rows for cell in row)

    def load(self, name: str) -> Sheet:
        """Load a sheet. A cell with an error is empty, and is listed in the sheet's scan."""
        with self._reporting_damage():
            scan = self._checked_scan(name)
            loaded = self._book.get_sheet_by_name(name, load_merged_cells=self._has_library_merges)
            rows = loaded.to_python(preserve_errors=True, empty_as_none=True)
        if self._has_library_merges:
            for (top, left), (bottom, right) in loaded.merged_cell_ranges:
                scan.merges.append(Merge(range(top, bottom + 1), range(left, right + 1)))
        top, left = loaded.start or (0, 0)
        columns: dict[int, list[Any]] = dict(enumerate(map(list, zip(*rows, strict=True)), left))
        for column, cells in columns.items():
            if CellError in set(map(type, cells)):
                for row, cell in enumerate(cells, top):
                    if isinstance(cell, CellError):
                        scan.errors[row, column] = cell.value
        sheet = Sheet(range(top, top + len(rows)), columns, scan)
        unusable = dict.fromkeys([*scan.errors, *scan.uncalculated])
        for (row, column), value in (scan.corrections | scan.invalid_dates | unusable).items():
            if row in sheet.rows and column in columns:
                columns[column][row - top] = value
        return sheet

    def _zip_scanner(self, content: bytes) -> Callable[[int], SheetScan]:
        archive = ZipFile(BytesIO(content))
        if any(member.flag_bits & 1 for member in archive.infolist()):
            raise BadFileError(self._path, _ENCRYPTED)
        package = Package(archive)
        main_parts = (
            package.relationships("").get("officeDocument", "").lstrip("/"),
            "xl/workbook.xml",
            "xl/workbook.bin",
        )
        main_part = next((p for p in main_parts if p in package and _is_workbook_part(p)), None)
        if not main_part and ods.CONTENT not in package:
            raise BadFileError(self._path, _describe_archive(archive))
        if sum(member.file_size for member in archive.infolist()) > MAX_DECOMPRESSED_BYTES:
            limit = f"{MAX_DECOMPRESSED_BYTES >> 30} GiB"
            raise BadFileError(self._path, f"is over the limit of {limit} once it is decompressed")
        if main_part:
            scanner = XlsbScanner if main_part.endswith(".bin") else XlsxScanner
            return scanner(package, main_part).scan
        if package.xml("META-INF/manifest.xml").find(".//{*}encryption-data") is not None:
            raise BadFileError(self._path, _ENCRYPTED)
        self._has_library_merges = False
        return self._checked_in_advance(ods.scan_sheets(package))

    def _xls_scanner(self, content: bytes) -> Callable[[int], SheetScan]:
        with olefile.OleFileIO(BytesIO(content)) as container:
            if container.exists("EncryptedPackage"):
                raise BadFileError(self._path, _ENCRYPTED)
            name = next(filter(container.exists, ("Workbook", "Book")), None)
            if name is None:
                raise BadFileError(self._path, "is an Office document, but not a workbook")
            scans = xls.scan_sheets(container.openstream(name).read())
        if scans is None:
            raise BadFileError(self._path, _ENCRYPTED)
        return self._checked_in_advance(scans)

    def _checked_in_advance(self, scans: list[SheetScan]) -> Callable[[int], SheetScan]:
        """Check all sheets of a format of which the library loads every sheet as it opens it."""
        for scan in scans:
            self._check_extent(scan)
        return lambda index: scans[index] if scans else SheetScan(self._book.sheet_names[index])

    def _checked_scan(self, name: str) -> SheetScan:
        scan = self._scan(self._book.sheet_names.index(name))
        self._check_extent(scan)
        return scan

    def _check_extent(self, scan: SheetScan) -> None:
        if scan.is_too_sparse():
            corner = cell_name((max(scan.filled_rows), max(scan.filled_columns)))
            raise BadFileError(
                self._path,
                f"has values as far out as {corner} on the sheet {scan.name}, which is over the "
                f"limit of {MAX_SPARSE_CELLS:,} cells for a sheet that is nearly empty. Delete the "
                "stray cells in its last row and column",
            )

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            # The class of a panic in the library cannot be imported.
            if not isinstance(error, _DAMAGE) and type(error).__name__ != "PanicException":
                raise
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise BadFileError(
                self._path, f"cannot be read as an Excel workbook: {cause}"
            ) from None


def _is_workbook_part(part: str) -> bool:
    """Tell a workbook's main part from that of a Word or PowerPoint document."""
    return not part.startswith(("word/", "ppt/"))


def _describe_archive(archive: ZipFile) -> str:
    names = [member.filename for member in archive.infolist() if not member.is_dir()]
    shown = ", ".join(names[:_MOST_MEMBERS_SHOWN]) or "nothing"
    if len(names) > _MOST_MEMBERS_SHOWN:
        shown += f" and {len(names) - _MOST_MEMBERS_SHOWN:,} more"
    return f"is a zip archive with {shown} in it, and no workbook. Unzip it, and name the tables"
