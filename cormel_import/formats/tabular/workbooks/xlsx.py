"""Scan a sheet of an xlsx or xlsm file for what the library (python-calamine) misreads or omits.

A search of the sheet's bytes is tried first. Its XML is parsed only if the search is inconclusive.
In that XML, `<c>` is a cell, `<f>` its formula and `<v>` its value. A cell's attribute `r` is its
reference, `s` its style and `t` its type, which is "n" for a number.
"""

import re
from collections.abc import Iterator
from itertools import chain
from string import digits
from xml.etree.ElementTree import Element, iterparse

from cormel_import.formats.tabular.flattening import FLOAT_DIGITS
from cormel_import.formats.tabular.workbooks.cells import (
    LONG_INTEGER,
    MAX_SPARSE_CELLS,
    Position,
    SheetScan,
    column_index,
)
from cormel_import.formats.tabular.workbooks.number_formats import NumberFormat, formats_by_style
from cormel_import.formats.tabular.workbooks.packages import Package, local_name

_XML_TRUE = ("1", "true")
_MAX_EXCEL_ROWS = 1 << 20
# These patterns spare an ordinary sheet the slow parse of its XML. They may match too much.
_NO_RESULT = rb"(?!\s*<(?:\w+:)?v>(?!%s<)[^<])"
_FORMULA_ENDS = (rb"</(?:\w+:)?f>", rb"<(?:\w+:)?f\b[^>]*/>")
_STYLE = rb"""s=["'](?:%s)["'](?! t="s")"""
_VALUE_START = rb"[^>]*>\s*(?:<(?:\w+:)?f\b[^>]*>(?:[^<]*</(?:\w+:)?f>)?\s*)?<(?:\w+:)?v>"
_SMALL_OR_NEGATIVE_DATE = rb"(?:-|[0-9]{1,2}[.<Ee])"
_LONG_OR_NEGATIVE_TIME = rb"(?:-|[1-9][0-9]{0,2}(?:\.[0-9]*)?<)"
_PLAIN_NUMBER = re.compile(
    rb'<c r="(?P<column>[A-Z]+)(?P<row>[0-9]+)"(?: s="(?P<style>[0-9]+)")?(?: t="n")?>'
    rb"<v>(?P<number>[^<]+)</v>"
)
_ROW_NUMBER = re.compile(rb"""row [^>]*?\br=["']([0-9]+)""")
_COLUMN_AFTER_Z = re.compile(rb"""r=["']([A-Za-z]{2,})[0-9]""")


class XlsxScanner:
    """Scans the sheets of one workbook."""

    def __init__(self, package: Package, workbook_part: str) -> None:
        self._package = package
        workbook = package.xml(workbook_part)
        parts = package.relationships(workbook_part)
        self._sheets = [
            (sheet.get("name", ""), parts.get(_reference_id(sheet), ""))
            for sheet in workbook.iterfind("{*}sheets/{*}sheet")
        ]
        styles = package.xml(parts.get("styles", "xl/styles.xml"))
        codes = {
            int(code.get("numFmtId", 0)): code.get("formatCode", "")
            for code in styles.iterfind("{*}numFmts/{*}numFmt")
        }
        format_ids = (int(xf.get("numFmtId") or 0) for xf in styles.iterfind("{*}cellXfs/{*}xf"))
        is_1904 = _is_set(workbook, "workbookPr", "date1904")
        self._formats = formats_by_style(format_ids, codes, is_1904)
        # A writer that cannot calculate saves 0 for every formula, and sets this flag.
        self._has_placeholders = _is_set(workbook, "calcPr", "fullCalcOnLoad")

    def scan(self, index: int) -> SheetScan:
        """Scan the sheet with this index."""
        name, part = self._sheets[index]
        scan = SheetScan(name)
        if part in self._package and not self._search_bytes(part, scan):
            self._parse_xml(part, scan)
        return scan

    def _search_bytes(self, part: str, scan: SheetScan) -> bool:
        """Correct cells by searching the sheet's bytes. Return False if it must be parsed."""
        patterns = [re.compile(pattern) for pattern in self._misread_patterns()]
        no_result = _NO_RESULT % (b"0" if self._has_placeholders else b"")
        formula_patterns = [re.compile(end + no_result) for end in _FORMULA_ENDS]
        # The sheet's extent is bounded by its highest row, and by its last column or else Z.
        height = 0
        columns = {b"Z"}
        for chunk in self._package.chunks(part):
            has_formulas = b"f>" in chunk or b"f t=" in chunk
            if has_formulas and any(pattern.search(chunk) for pattern in formula_patterns):
                return False
            cells = _whole_cells(chunk)
            for match in chain.from_iterable(pattern.finditer(cells) for pattern in patterns):
                cell = _PLAIN_NUMBER.match(cells, cells.rfind(b"<c ", 0, match.start()))
                if cell is None or cell.end() < match.end():
                    return False
                position = (int(cell["row"]) - 1, column_index(cell["column"].decode()))
                self._correct_number(
                    scan, position, cell["number"].decode(), int(cell["style"] or 0)
                )
            height = max([height, *map(int, _ROW_NUMBER.findall(chunk))])
            columns.update(_COLUMN_AFTER_Z.findall(chunk))
        width = max(column_index(letters.decode()) for letters in columns) + 1
        # Only a parse can tell whether a sheet that is large for its bytes is too sparse.
        return (height or _MAX_EXCEL_ROWS) * width <= max(
            MAX_SPARSE_CELLS, self._package.size(part)
        )

    def _misread_patterns(self) -> Iterator[bytes]:
        """Yield patterns for the cells whose numbers the library may misread."""
        yield f"v>{LONG_INTEGER}<".encode()
        styles_by_pattern: dict[bytes, list[bytes]] = {}
        for style, number_format in self._formats.items():
            styles_by_pattern.setdefault(_misread_value_pattern(number_format), []).append(
                b"%d" % style
            )
        for value_pattern, styles in styles_by_pattern.items():
            yield _STYLE % b"|".join(styles) + value_pattern

    def _parse_xml(self, part: str, scan: SheetScan) -> None:
        """Parse the sheet's XML, to correct its cells and find formulas without a saved result."""
        placeholders = []
        calculated_columns = set()
        for position, cell in self._cells(part):
            namespace = cell.tag.removesuffix("c")
            text = cell.findtext(f"{namespace}v")
            cell_type = cell.get("t", "n")
            has_value = bool(text) or cell_type == "inlineStr"
            if has_value:
                scan.count_value(*position)
            if text and cell_type == "n":
                self._correct_number(scan, position, text, int(cell.get("s") or 0))
            if cell.find(f"{namespace}f") is None:
                continue
            if self._has_placeholders and text == "0" and cell_type == "n":
                placeholders.append(position)
            elif has_value or (cell_type == "str" and text is not None):
                calculated_columns.add(position[1])
            else:
                scan.uncalculated.append(position)
        # In a column with other results, a 0 is a real result too.
        scan.uncalculated += (
            (row, column) for row, column in placeholders if column not in calculated_columns
        )

    def _correct_number(self, scan: SheetScan, position: Position, text: str, style: int) -> None:
        """Record the real value of a number that is a long integer or has a special format."""
        is_long = len(text) > FLOAT_DIGITS and re.fullmatch(LONG_INTEGER, text)
        if is_long:
            scan.corrections[position] = int(text)
        if style in self._formats:
            self._formats[style].correct(scan, position, int(text) if is_long else float(text))

    def _cells(self, part: str) -> Iterator[tuple[Position, Element]]:
        """Yield each cell. A row or a cell without a reference follows the one before it."""
        row = -1
        column_by_letters: dict[str, int] = {}
        with self._package.open(part) as stream:
            for _, element in iterparse(stream):
                if not element.tag.endswith("row") or local_name(element.tag) != "row":
                    continue
                row_number = element.get("r")
                row = int(row_number) - 1 if row_number else row + 1
                column = -1
                for cell in element:
                    reference = cell.get("r", "")
                    if letters := reference.rstrip(digits):
                        if letters not in column_by_letters:
                            column_by_letters[letters] = column_index(letters)
                        column = column_by_letters[letters]
                        row = int(reference[len(letters) :]) - 1
                    else:
                        column += 1
                    yield (row, column), cell
                element.clear()


def _whole_cells(chunk: bytes) -> bytes:
    """Drop the cells that a chunk's ends cut through. The overlapping chunks have them whole."""
    start = chunk.find(b"<c ")
    end = chunk.rfind(b"</c>")
    return chunk[start:end] if 0 <= start < end else chunk


def _misread_value_pattern(number_format: NumberFormat) -> bytes:
    """Return a pattern for the rest of a cell whose number the library may misread."""
    if number_format.always_corrects:
        return _VALUE_START
    return _VALUE_START + (
        _SMALL_OR_NEGATIVE_DATE if number_format.has_date else _LONG_OR_NEGATIVE_TIME
    )


def _reference_id(sheet: Element) -> str:
    return next((value for name, value in sheet.items() if local_name(name) == "id"), "")


def _is_set(workbook: Element, tag: str, flag: str) -> bool:
    """Return True if an element of the workbook has a boolean attribute switched on."""
    return any(element.get(flag) in _XML_TRUE for element in workbook.iterfind(f"{{*}}{tag}"))
