"""Scan a sheet of an xlsb workbook for what the library (python-calamine) misreads or omits.

The records and their byte offsets are those of Microsoft's [MS-XLSB] specification. An XF record
is a cell style, and an RK is a number in four bytes.
"""

from collections.abc import Iterator
from struct import Struct, unpack_from

from cormel_import.formats.tabular.workbooks.cells import SheetScan
from cormel_import.formats.tabular.workbooks.number_formats import NumberFormat, formats_by_style
from cormel_import.formats.tabular.workbooks.packages import Package
from cormel_import.formats.tabular.workbooks.xls import decode_rk

# The types of records. A double is a number, or a formula whose result is one.
_ROW = 0
_RK = 2
_DOUBLES = (5, 9)
_FILLED_CELLS = frozenset(range(2, 12))
_FORMAT = 44
_XF = 47
_WORKBOOK_PROPERTIES = 153
_SHEET = 156
_BEGIN_CELL_XFS = 617

_NULL_TEXT = b"\xff\xff\xff\xff"
_STYLE_MASK = 0xFFFFFF
_CELL_HEADER = Struct("<II")


class XlsbScanner:
    """Scans the sheets of one workbook."""

    def __init__(self, package: Package, workbook_part: str) -> None:
        self._package = package
        parts = package.relationships(workbook_part)
        # The name of each sheet, and the part that holds it.
        self._sheets = []
        is_1904 = False
        for record_type, data in self._records(workbook_part):
            if record_type == _WORKBOOK_PROPERTIES:
                is_1904 = bool(data[0] & 1)
            elif record_type == _SHEET and data[8:12] != _NULL_TEXT:
                # Two texts follow the sheet's state and id: a reference to its part, and its name.
                reference_id = _decode_text(data, 8)
                name = _decode_text(data, 12 + 2 * len(reference_id))
                self._sheets.append((name, parts.get(reference_id, "")))
        self._formats = self._read_formats(parts.get("styles", "xl/styles.bin"), is_1904)

    def _read_formats(self, styles_part: str, is_1904: bool) -> dict[int, NumberFormat]:
        """Return the number formats that change what a number means, by cell style."""
        codes = {}
        format_ids: list[int] = []
        for record_type, data in self._records(styles_part):
            if record_type == _FORMAT:
                (format_id,) = unpack_from("<H", data)
                codes[format_id] = _decode_text(data, 2)
            elif record_type == _BEGIN_CELL_XFS:
                # The XF records before this one belong to named styles, and not to cells.
                format_ids.clear()
            elif record_type == _XF:
                (format_id,) = unpack_from("<H", data, 2)
                format_ids.append(format_id)
        return formats_by_style(format_ids, codes, is_1904)

    def scan(self, index: int) -> SheetScan:
        """Scan the sheet with this index."""
        name, part = self._sheets[index]
        scan = SheetScan(name)
        row = 0
        for record_type, data in self._records(part):
            if record_type == _ROW:
                (row,) = unpack_from("<I", data)
            elif record_type in _FILLED_CELLS:
                column, style = _CELL_HEADER.unpack_from(data)
                scan.count_value(row, column)
                number_format = self._formats.get(style & _STYLE_MASK)
                if number_format and record_type == _RK:
                    (encoded,) = unpack_from("<i", data, _CELL_HEADER.size)
                    number_format.correct(scan, (row, column), decode_rk(encoded))
                elif number_format and record_type in _DOUBLES:
                    (number,) = unpack_from("<d", data, _CELL_HEADER.size)
                    number_format.correct(scan, (row, column), number)
        return scan

    def _records(self, part: str) -> Iterator[tuple[int, bytes]]:
        """Yield the type and data of each record in a part."""
        stream = self._package.read(part) if part in self._package else b""
        offset = 0
        while offset + 1 < len(stream):
            record_type = stream[offset]
            size = stream[offset + 1]
            # Both are variable-length numbers, but usually take just one byte each.
            if (record_type | size) < 0x80:
                offset += 2
            else:
                record_type, offset = _read_varint(stream, offset)
                size, offset = _read_varint(stream, offset)
            yield record_type, stream[offset : offset + size]
            offset += size


def _read_varint(stream: bytes, offset: int) -> tuple[int, int]:
    """Return a number of up to four bytes, with seven bits in each, and the offset after it."""
    number = 0
    for shift in (0, 7, 14, 21):
        number |= (stream[offset] & 0x7F) << shift
        offset += 1
        if stream[offset - 1] < 0x80:
            break
    return number, offset


def _decode_text(data: bytes, offset: int) -> str:
    """Decode the UTF-16 text at an offset, which starts with its length in four bytes."""
    (length,) = unpack_from("<I", data, offset)
    return data[offset + 4 : offset + 4 + 2 * length].decode("utf-16-le", "replace")
