"""Scan an OpenDocument workbook for what the library (python-calamine) misreads or omits."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import chain, product
from xml.etree.ElementTree import Element, iterparse

from cormel_import.formats.tabular.workbooks.cells import (
    LONG_INTEGER,
    MAX_SPARSE_CELLS,
    CellValue,
    Merge,
    SheetScan,
)
from cormel_import.formats.tabular.workbooks.number_formats import zero_padded
from cormel_import.formats.tabular.workbooks.packages import Package

CONTENT = "content.xml"

_NAMESPACE = "{urn:oasis:names:tc:opendocument:xmlns:%s:1.0}"
_NUMBER = _NAMESPACE % "datastyle"
_OFFICE = _NAMESPACE % "office"
_STYLE = _NAMESPACE % "style"
_TABLE = _NAMESPACE % "table"
_PARAGRAPH = _NAMESPACE % "text" + "p"
_EXTENDED_TYPE = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}value-type"
_ERROR = r"#[A-Z/0]+[!?]|#N/A|Err:[0-9]+"
_DURATION = re.compile(r"(-?)P(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?")
# These patterns spare an ordinary workbook the slow parse of its XML. They may match too much.
_MISREAD_PATTERNS = [
    re.compile(pattern.encode(), re.DOTALL)
    for pattern in (
        # Leading zeros, a duration's format, merged cells, and errors.
        r"min-integer-digits=.(?![01]\b)",
        r"truncate-on-overflow=.false",
        r"-spanned=.(?!1\b)",
        r"p>(?:#|Err:)",
        # A time that is not a plain time of day, and an integer that a float would round.
        r"time-value=.(?!PT(?:[01][0-9]|2[0-3])H[0-5][0-9]M[0-5][0-9]S)",
        rf"value=.{LONG_INTEGER}[\"']",
        # A value after very many empty columns or rows.
        r"columns-repeated=.[0-9]{3}(?:(?!table-row).){0,2000}?value-type",
        r"rows-repeated=.[0-9]{4}(?:(?!table:table>).){0,2000}?value-type",
    )
]
_FORMULA_WITHOUT_VALUE = re.compile(rb"table-cell (?![^>]*value-type)[^>]*formula=")


def scan_sheets(package: Package) -> list[SheetScan]:
    """Scan every sheet. The list is empty if the library reads them all correctly."""
    if not _needs_parsing(package):
        return []
    parser = _Parser()
    for element in package.xml("styles.xml").iter():
        parser.read_style(element)
    with package.open(CONTENT) as stream:
        for _, element in iterparse(stream):
            parser.read(element)
    return parser.scans


def _needs_parsing(package: Package) -> bool:
    """Return True if a search of the raw XML finds anything that the library may misread."""
    parts = [part for part in ("styles.xml", CONTENT) if part in package]
    for chunk in chain.from_iterable(map(package.chunks, parts)):
        if any(pattern.search(chunk) for pattern in _MISREAD_PATTERNS):
            return True
        if b"formula=" in chunk and _FORMULA_WITHOUT_VALUE.search(chunk):
            return True
    return False


class _Parser:
    """Takes each element of a document as it ends, and collects a scan for each sheet."""

    def __init__(self) -> None:
        self.scans: list[SheetScan] = []
        # The data style (OpenDocument's number format) of each cell style; then the data styles
        # that pad with zeros, and those that show hours beyond 24.
        self._data_styles: dict[str, str] = {}
        self._padded_widths: dict[str, int] = {}
        self._duration_styles: set[str] = set()
        self._start_sheet()

    def read(self, element: Element) -> None:
        """Take in an element of the document's content."""
        if element.tag == f"{_TABLE}table-row":
            self._read_row(element)
            element.clear()
        elif element.tag == f"{_TABLE}table-column":
            start = self._column_ends[-1] if self._column_ends else 0
            self._column_ends.append(start + _count_attribute(element, "columns-repeated"))
            self._column_styles.append(element.get(f"{_TABLE}default-cell-style-name", ""))
        elif element.tag == f"{_TABLE}table":
            self._scan.name = element.get(f"{_TABLE}name", "")
            self.scans.append(self._scan)
            self._start_sheet()
        elif element.tag.endswith("style"):
            self.read_style(element)

    def read_style(self, element: Element) -> None:
        """Remember a style, if it bears on what a number means."""
        name = element.get(f"{_STYLE}name", "")
        if element.tag == f"{_STYLE}style":
            inherited = self._data_styles.get(element.get(f"{_STYLE}parent-style-name", ""), "")
            self._data_styles[name] = element.get(f"{_STYLE}data-style-name", inherited)
        elif element.get(f"{_NUMBER}truncate-on-overflow") == "false":
            self._duration_styles.add(name)
        elif element.tag == f"{_NUMBER}number-style" and len(element) == 1:
            width = int(element[0].get(f"{_NUMBER}min-integer-digits", 1))
            if width > 1 and element[0].get(f"{_NUMBER}decimal-places", "0") == "0":
                self._padded_widths[name] = width

    def _start_sheet(self) -> None:
        self._scan = SheetScan("")
        self._next_row = 0
        self._column_ends: list[int] = []
        self._column_styles: list[str] = []

    def _read_row(self, row: Element) -> None:
        rows = range(self._next_row, self._next_row + _count_attribute(row, "rows-repeated"))
        self._next_row = rows.stop
        for columns, cell in _cells(row):
            height = _count_attribute(cell, "rows-spanned")
            width = _count_attribute(cell, "columns-spanned")
            if height > 1 or width > 1:
                spanned_rows = range(rows.start, rows.start + height)
                spanned_columns = range(columns.start, columns.start + width)
                self._scan.merges.append(Merge(spanned_rows, spanned_columns))
            if f"{_OFFICE}value-type" in cell.attrib or f"{_TABLE}formula" in cell.attrib:
                self._read_cell(cell, rows, columns)

    def _read_cell(self, cell: Element, rows: range, columns: range) -> None:
        """Record a cell's error, missing result or real value, wherever the cell is repeated."""
        scan = self._scan
        scan.count_value(rows[0], columns[0])
        if len(rows) > 1 or len(columns) > 1:
            scan.count_value(rows[-1], columns[-1])
        if len(rows) * len(columns) > MAX_SPARSE_CELLS:
            return
        paragraph = cell.find(_PARAGRAPH)
        displayed = "" if paragraph is None else "".join(paragraph.itertext())
        is_formula = f"{_TABLE}formula" in cell.attrib
        if cell.get(_EXTENDED_TYPE) == "error" or (is_formula and re.fullmatch(_ERROR, displayed)):
            scan.errors.update(dict.fromkeys(product(rows, columns), displayed))
        elif is_formula and paragraph is None and f"{_OFFICE}value-type" not in cell.attrib:
            scan.uncalculated += product(rows, columns)
        elif cell.get(f"{_OFFICE}value-type") in ("float", "time"):
            for column in columns:
                if (value := self._real_value(cell, column, displayed)) is not None:
                    scan.corrections.update(dict.fromkeys(product(rows, [column]), value))

    def _real_value(self, cell: Element, column: int, displayed: str) -> CellValue:
        """Return a cell's real value, or None if the library reads it correctly."""
        data_style = self._data_styles.get(self._cell_style(cell, column), "")
        if duration := _DURATION.fullmatch(cell.get(f"{_OFFICE}time-value", "")):
            is_negative, *amounts = duration.groups()
            days, hours, minutes, seconds = (float(amount or 0) for amount in amounts)
            elapsed = timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
            if is_negative:
                elapsed = -elapsed
            is_duration = elapsed.days or data_style in self._duration_styles
            return elapsed if is_duration else (datetime.min + elapsed).time()
        number = cell.get(f"{_OFFICE}value", "")
        if data_style in self._padded_widths and re.fullmatch(r"[0-9]+(\.0*)?", number):
            template = "0" * self._padded_widths[data_style]
            padded = zero_padded(int(number.partition(".")[0]), template)
            # The displayed text may have separators between the digits, which are worth keeping.
            return displayed if re.sub(r"\D", "", displayed) == padded else padded
        return int(number) if re.fullmatch(LONG_INTEGER, number) else None

    def _cell_style(self, cell: Element, column: int) -> str:
        """Return the name of a cell's style, or else of its column's default style."""
        index = bisect_right(self._column_ends, column)
        default = self._column_styles[index] if index < len(self._column_styles) else ""
        return cell.get(f"{_TABLE}style-name", default)


def _cells(row: Element) -> Iterator[tuple[range, Element]]:
    """Yield each cell of a row, with the columns in which it is repeated."""
    start = 0
    for cell in row:
        columns = range(start, start + _count_attribute(cell, "columns-repeated"))
        yield columns, cell
        start = columns.stop


def _count_attribute(element: Element, name: str) -> int:
    """Return an attribute such as `number-rows-repeated`, which is 1 if it is absent."""
    return int(element.get(f"{_TABLE}number-{name}", 1))
