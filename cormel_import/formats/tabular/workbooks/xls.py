"""Scan the sheets of an xls workbook for what the library (python-calamine) misreads or omits.

The records and their byte offsets are those of Microsoft's [MS-XLS] specification. BIFF8 is the
format of Excel 97 and later. An XF record is a cell style, and an RK is a number in four bytes.
"""

from collections.abc import Iterator
from struct import Struct, iter_unpack, pack, unpack, unpack_from

from cormel_import.formats.tabular.workbooks.cells import SheetScan
from cormel_import.formats.tabular.workbooks.number_formats import NumberFormat, formats_by_style

# The types of records. BOF and EOF enclose the workbook's settings, each sheet and each chart.
_BOF = 0x809
_EOF = 0x0A
_BOUND_SHEET = 0x85
_DATE_1904 = 0x22
_FILE_PASS = 0x2F
_FORMAT = 0x41E
_RECALC_ID = 0x1C1
_XF = 0xE0
_FORMULA = 0x06
_NUMBER = 0x203
_RK = 0x27E
_MUL_RK = 0xBD
_LABELS_AND_BOOLEANS = (0xFD, 0x204, 0xD6, 0x205)
_CELLS = frozenset([_FORMULA, _NUMBER, _RK, _MUL_RK, *_LABELS_AND_BOOLEANS])
_BIFF8 = b"\x00\x06"
# A formula's saved result is a float, unless it ends with this marker.
_FORMULA_RESULT = slice(6, 14)
_NON_NUMBER_MARKER = b"\xff\xff"
_EMPTY_RESULT = b"\x03\0\0\0\0\0" + _NON_NUMBER_MARKER
# The two lowest bits of an RK number.
_RK_IS_HUNDREDTHS = 1
_RK_IS_INTEGER = 2
_RECORD_HEADER = Struct("<HH")
_CELL_HEADER = Struct("<HHH")


def scan_sheets(stream: bytes) -> list[SheetScan] | None:
    """Scan every sheet in a workbook's stream of records. Return None if it is encrypted."""
    is_biff8 = stream[4:6] == _BIFF8
    sheets = []
    codes = {}
    format_ids = []
    is_1904 = False
    was_calculated = not is_biff8
    for record_type, data in _records(stream, 0):
        if record_type == _FILE_PASS:
            return None
        if record_type == _BOUND_SHEET:
            (sheet_offset,) = unpack_from("<I", data)
            name = _decode_text(data[7:], length=data[6], is_biff8=is_biff8)
            sheets.append((name, sheet_offset))
        elif record_type == _FORMAT and len(data) > 3:
            (format_id,) = unpack_from("<H", data)
            code_start = 4 if is_biff8 else 3
            codes[format_id] = _decode_text(data[code_start:], length=data[2], is_biff8=is_biff8)
        elif record_type == _XF:
            format_ids.append(unpack_from("<H", data, 2)[0])
        elif record_type == _DATE_1904:
            is_1904 = data.startswith(b"\x01")
        elif record_type == _RECALC_ID:
            was_calculated = True
    formats = formats_by_style(format_ids, codes, is_1904)
    return [
        _scan_sheet(name, _records(stream, start), formats, was_calculated)
        for name, start in sheets
    ]


def decode_rk(encoded: int) -> float:
    """Decode an RK number: 30 bits of an integer or a float, which may count hundredths."""
    number: float
    if encoded & _RK_IS_INTEGER:
        number = encoded >> 2
    else:
        high_bits = encoded & ~(_RK_IS_INTEGER | _RK_IS_HUNDREDTHS)
        (number,) = unpack("<d", pack("<ii", 0, high_bits))
    return number / 100 if encoded & _RK_IS_HUNDREDTHS else number


def _scan_sheet(
    name: str,
    records: Iterator[tuple[int, bytes]],
    formats: dict[int, NumberFormat],
    was_calculated: bool,
) -> SheetScan:
    """Scan one sheet's records. `was_calculated` says that the writer evaluated its formulas."""
    scan = SheetScan(name)
    empty_results = []
    for record_type, data in records:
        if record_type not in _CELLS:
            continue
        row, column, style = _CELL_HEADER.unpack_from(data)
        if record_type in (_RK, _MUL_RK):
            # Pairs of a style and a number follow the position. MUL_RK ends with its last column.
            numbers = data[4:10] if record_type == _RK else data[4:-2]
            for offset, (style, encoded) in enumerate(iter_unpack("<Hi", numbers)):
                scan.count_value(row, column + offset)
                if style in formats:
                    formats[style].correct(scan, (row, column + offset), decode_rk(encoded))
            continue
        scan.count_value(row, column)
        is_number = record_type == _NUMBER
        if record_type == _FORMULA:
            result = data[_FORMULA_RESULT]
            is_number = result[6:] != _NON_NUMBER_MARKER
            if result == _EMPTY_RESULT:
                empty_results.append((row, column))
            else:
                was_calculated = True
        if is_number and style in formats:
            (number,) = unpack_from("<d", data, _CELL_HEADER.size)
            formats[style].correct(scan, (row, column), number)
    # A writer that cannot calculate saves empty text for every formula.
    if not was_calculated:
        scan.uncalculated = empty_results
    return scan


def _records(stream: bytes, offset: int) -> Iterator[tuple[int, bytes]]:
    """Yield the type and data of the records from here to EOF, but not of embedded charts."""
    depth = 0
    last_start = len(stream) - _RECORD_HEADER.size
    while offset <= last_start:
        record_type, size = _RECORD_HEADER.unpack_from(stream, offset)
        offset += _RECORD_HEADER.size + size
        if record_type == _BOF:
            depth += 1
        elif record_type == _EOF:
            depth -= 1
            if depth <= 0:
                return
        elif depth == 1:
            yield record_type, stream[offset - size : offset]


def _decode_text(data: bytes, length: int, is_biff8: bool) -> str:
    """Decode `length` characters. In BIFF8, a first byte says whether each takes two bytes."""
    if not is_biff8:
        return data[:length].decode("latin-1")
    if data and data[0] & 1:
        return data[1 : 1 + 2 * length].decode("utf-16-le", "replace")
    return data[1 : 1 + length].decode("latin-1")
