"""Open a workbook, and load the cells of a sheet with their real values.

The library, python-calamine, reads the values. A scanner for the file's format corrects them.
"""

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
from cormel_import.formats.text.listing import join_first

MAX_WORKBOOK_BYTES = 256 << 20
MAX_DECOMPRESSED_BYTES = 4 << 30

_ENCRYPTED = "is encrypted. Open it with its password, and save a copy without one"
_MAX_MEMBERS_LISTED = 5
_ZIP_ENCRYPTED_FLAG = 1
# What the library and the scans raise for a damaged file.
_DAMAGE_ERRORS = (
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
    """Holds the cells of a sheet's used range, by their columns.

    Each column starts at `rows.start`.
    """

    rows: range
    columns: dict[int, list[CellValue]]
    scan: SheetScan

    def value(self, row: int, column: int) -> CellValue:
        """Return a cell's value, or None for one outside the used range."""
        is_inside = row in self.rows and column in self.columns
        return self.columns[column][row - self.rows.start] if is_inside else None


class Workbook:
    """Holds an open workbook. `sheet_names` leaves out sheets that hold only a chart or macros."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with open_input(path) as stream:
            content = stream.read(MAX_WORKBOOK_BYTES + 1)
        if len(content) > MAX_WORKBOOK_BYTES:
            limit = f"{MAX_WORKBOOK_BYTES >> 20} MiB"
            raise BadFileError(path, f"is over the limit of {limit} for a workbook")
        # The library reports the merged cells of every format but ods, whose scan finds them.
        self._has_library_merges = True
        with self._reporting_damage():
            is_zip = content.startswith(b"PK")
            self._scanner = self._zip_scanner(content) if is_zip else self._xls_scanner(content)
            self._book = CalamineWorkbook.from_filelike(BytesIO(content))
        sheets = [
            sheet for sheet in self._book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet
        ]
        self.sheet_names = [sheet.name for sheet in sheets]
        self.hidden_names = [
            sheet.name for sheet in sheets if sheet.visible != SheetVisibleEnum.Visible
        ]

    def is_filled(self, name: str) -> bool:
        """Return True if any cell of a sheet shows something."""
        with self._reporting_damage():
            self._scan_sheet(name)
            rows = self._book.get_sheet_by_name(name, load_merged_cells=False).to_python()
        return any(str(cell).strip() for row in rows for cell in row)

    def load(self, name: str) -> Sheet:
        """Load a sheet. A cell with an error is empty, and is listed in the sheet's scan."""
        with self._reporting_damage():
            scan = self._scan_sheet(name)
            loaded = self._book.get_sheet_by_name(name, load_merged_cells=self._has_library_merges)
            rows = loaded.to_python(preserve_errors=True, empty_as_none=True)
        if self._has_library_merges:
            for (top, left), (bottom, right) in loaded.merged_cell_ranges:
                scan.merges.append(Merge(range(top, bottom + 1), range(left, right + 1)))
        top, left = loaded.start or (0, 0)
        transposed = map(list, zip(*rows, strict=True))
        columns: dict[int, list[Any]] = dict(enumerate(transposed, left))
        sheet = Sheet(range(top, top + len(rows)), columns, scan)
        _record_error_cells(sheet)
        _apply_corrections(sheet)
        return sheet

    def _zip_scanner(self, content: bytes) -> Callable[[int], SheetScan]:
        """Check an xlsx, xlsb or ods file, and return a function that scans a sheet by index."""
        archive = ZipFile(BytesIO(content))
        if any(member.flag_bits & _ZIP_ENCRYPTED_FLAG for member in archive.infolist()):
            raise BadFileError(self._path, _ENCRYPTED)
        package = Package(archive)
        main_parts = (
            package.relationships("").get("officeDocument", "").lstrip("/"),
            "xl/workbook.xml",
            "xl/workbook.bin",
        )
        main_part = next(
            (part for part in main_parts if part in package and _is_workbook_part(part)), None
        )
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
        return self._check_all_sheets(ods.scan_sheets(package))

    def _xls_scanner(self, content: bytes) -> Callable[[int], SheetScan]:
        """Check an xls file, and return a function that scans a sheet by its index."""
        with olefile.OleFileIO(BytesIO(content)) as container:
            if container.exists("EncryptedPackage"):
                raise BadFileError(self._path, _ENCRYPTED)
            name = next(filter(container.exists, ("Workbook", "Book")), None)
            if name is None:
                raise BadFileError(self._path, "is an Office document, but not a workbook")
            scans = xls.scan_sheets(container.openstream(name).read())
        if scans is None:
            raise BadFileError(self._path, _ENCRYPTED)
        return self._check_all_sheets(scans)

    def _check_all_sheets(self, scans: list[SheetScan]) -> Callable[[int], SheetScan]:
        """Check every sheet now, since the library loads them all on opening an xls or ods file."""
        for scan in scans:
            self._check_extent(scan)
        return lambda index: scans[index] if scans else SheetScan(self._book.sheet_names[index])

    def _scan_sheet(self, name: str) -> SheetScan:
        scan = self._scanner(self._book.sheet_names.index(name))
        self._check_extent(scan)
        return scan

    def _check_extent(self, scan: SheetScan) -> None:
        """Raise if a sheet is so sparse that its empty cells would exhaust memory."""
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
        """Turn what a damaged file raises into a `BadFileError` that names the file."""
        try:
            yield
        except BaseException as error:
            # The class of a panic in the library cannot be imported.
            if not isinstance(error, _DAMAGE_ERRORS) and type(error).__name__ != "PanicException":
                raise
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise BadFileError(
                self._path, f"cannot be read as an Excel workbook: {cause}"
            ) from None


def _record_error_cells(sheet: Sheet) -> None:
    """Add the error cells that the library reports to the sheet's scan."""
    for column, cells in sheet.columns.items():
        # Most columns have none, which this finds without a Python loop.
        if CellError in set(map(type, cells)):
            for row, cell in enumerate(cells, sheet.rows.start):
                if isinstance(cell, CellError):
                    sheet.scan.errors[row, column] = cell.value


def _apply_corrections(sheet: Sheet) -> None:
    """Overwrite the cells that the library misread, and empty those that have no usable value."""
    scan = sheet.scan
    emptied = dict.fromkeys([*scan.errors, *scan.uncalculated])
    for (row, column), value in (scan.corrections | scan.invalid_dates | emptied).items():
        if row in sheet.rows and column in sheet.columns:
            sheet.columns[column][row - sheet.rows.start] = value


def _is_workbook_part(part: str) -> bool:
    """Tell a workbook's main part from that of a Word or PowerPoint document."""
    return not part.startswith(("word/", "ppt/"))


def _describe_archive(archive: ZipFile) -> str:
    names = (member.filename for member in archive.infolist() if not member.is_dir())
    listed = join_first(names, _MAX_MEMBERS_LISTED) or "nothing"
    return f"is a zip archive with {listed} in it, and no workbook. Unzip it, and name the tables"
