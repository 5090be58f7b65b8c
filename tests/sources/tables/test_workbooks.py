"""Test that every format of workbook gives the values that its cells stand for."""

import io
import struct
import zipfile
from dataclasses import dataclass
from datetime import date, datetime, time
from pathlib import Path

import pytest
import xlsxwriter
from mappings import one_table, refusal, write

from cormel_import.formats.tabular import chunks, workbooks
from cormel_import.formats.tabular.workbooks import packages


@dataclass
class Formatted:
    number: float
    code: str | int


def xlsx(rows, merges=(), top=0, left=0, **options):
    """Build a workbook with one sheet. A merged range has the value of its first cell."""
    with xlsxwriter.Workbook(stream := io.BytesIO(), options) as book:
        sheet = book.add_worksheet("Data")
        for merge in merges:
            sheet.merge_range(merge, None)
        for row, cells in enumerate(rows, top):
            for column, cell in enumerate(cells, left):
                if isinstance(cell, Formatted):
                    sheet.write(
                        row, column, cell.number, book.add_format({"num_format": cell.code})
                    )
                elif isinstance(cell, tuple):
                    sheet.write_formula(row, column, cell[0], None, cell[1])
                elif isinstance(cell, date | time):
                    code = "h:mm:ss" if isinstance(cell, time) else "yyyy-mm-dd h:mm"
                    sheet.write(row, column, cell, book.add_format({"num_format": code}))
                elif cell is not None:
                    sheet.write(row, column, cell)
    return stream.getvalue()


def zipped(parts):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return stream.getvalue()


def edited(workbook, old, new):
    """Replace text in a workbook's XML, to write what xlsxwriter cannot."""
    archive = zipfile.ZipFile(io.BytesIO(workbook))
    return zipped({name: archive.read(name).replace(old, new) for name in archive.namelist()})


def ods_cell(attributes="", text=None):
    paragraph = "" if text is None else f"<text:p>{text}</text:p>"
    return f"<table:table-cell {attributes}>{paragraph}</table:table-cell>"


def ods(cells, styles="", manifest=""):
    """Build a workbook with the columns id and a, and these cells in a."""
    number = 'office:value-type="float" office:value="%d"'
    rows = ["".join(ods_cell('office:value-type="string"', name) for name in ("id", "a"))]
    rows += [ods_cell(number % key) + cell for key, cell in enumerate(cells, 1)]
    prefixes = {name: name for name in ("office", "table", "text", "style", "manifest")} | {
        "number": "datastyle"
    }
    namespaces = " ".join(
        f'xmlns:{p}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for p, n in prefixes.items()
    )
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": f"<manifest:manifest {namespaces}>{manifest}</manifest:manifest>",
            "content.xml": f"<office:document-content {namespaces}><office:automatic-styles>{styles}</office:automatic-styles>"
            f'<office:body><office:spreadsheet><table:table table:name="Data">{table}</table:table></office:spreadsheet></office:body></office:document-content>',
        }
    )


def compound_file(name, stream):
    """Wrap a short stream in the container of xls files: a header, then sectors of 512 bytes."""
    end, free = -2, -1
    header = struct.pack(
        "<8s16x5H6x9i",
        bytes.fromhex("d0cf11e0a1b11ae1"),
        62,
        3,
        0xFFFE,
        9,
        6,
        0,
        1,
        1,
        0,
        4096,
        end,
        0,
        end,
        0,
    )
    allocation = struct.pack("<10i", -3, end, *range(3, 10), end)
    directory = b"".join(
        struct.pack(
            "<64sH2B3i36xiQ",
            label.encode("utf-16-le"),
            2 * len(label) + 2,
            kind,
            1,
            free,
            free,
            child,
            start,
            size,
        )
        for label, kind, child, start, size in [
            ("Root Entry", 5, 1, end, 0),
            (name, 2, free, 2, 4096),
        ]
    )
    sectors = [
        (header + bytes(4)).ljust(512, b"\xff"),
        allocation.ljust(512, b"\xff"),
        directory.ljust(512, b"\0"),
    ]
    return b"".join(sectors) + stream.ljust(4096, b"\0")


def xls(rows, code):
    """Build a workbook of numbers whose second column has this format."""

    def record(kind, layout="", *values):
        return struct.pack(f"<HH{layout}", kind, struct.calcsize(f"<{layout}"), *values)

    start = record(0x809, "HH12x", 0x600, 5) + record(
        0x41E, f"HHx{len(code)}s", 164, len(code), code.encode()
    )
    start += record(0xE0, "20x") + record(0xE0, "2xH16x", 164)
    start += record(0x85, "I2xBx4s", len(start) + 20, 4, b"Data") + record(0x0A)
    cells = (
        record(0x203, "HHHd", r, c, c == 1, number)
        for r, row in enumerate(rows)
        for c, number in enumerate(row)
    )
    return compound_file(
        "Workbook", start + record(0x809, "HH12x", 0x600, 16) + b"".join(cells) + record(0x0A)
    )


def xlsb(rows, code):
    """Build a workbook of numbers whose second column has this format."""

    def record(kind, data=b""):
        return (
            bytes([kind] if kind < 128 else [kind & 127 | 128, kind >> 7])
            + bytes([len(data)])
            + data
        )

    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16-le")

    def references(kind, target):
        schema = "http://schemas.openxmlformats.org"
        return f'<Relationships xmlns="{schema}/package/2006/relationships"><Relationship Id="r1" Type="{schema}/officeDocument/2006/relationships/{kind}" Target="{target}"/></Relationships>'

    cells = b""
    for r, row in enumerate(rows):
        cells += record(0, struct.pack("<I13x", r))
        cells += b"".join(
            record(5, struct.pack("<IId", c, c == 1, number)) for c, number in enumerate(row)
        )
    formats = (
        record(615, struct.pack("<I", 1))
        + record(44, struct.pack("<H", 164) + text(code))
        + record(616)
    )
    styles = (
        record(617, struct.pack("<I", 2))
        + record(47, bytes(16))
        + record(47, struct.pack("<2xH12x", 164))
        + record(618)
    )
    return zipped(
        {
            "_rels/.rels": references("officeDocument", "xl/workbook.bin"),
            "xl/_rels/workbook.bin.rels": references("worksheet", "worksheets/sheet1.bin"),
            "xl/workbook.bin": record(156, bytes(8) + text("r1") + text("Data"))
            + record(144)
            + record(157)
            + record(132),
            "xl/styles.bin": formats + styles,
            "xl/worksheets/sheet1.bin": record(129)
            + record(148, bytes(16))
            + record(145)
            + cells
            + record(146)
            + record(130),
        }
    )


def formatted_xlsx(rows, code):
    return xlsx([(key, Formatted(number, code)) for key, number in rows])


def unusual_xlsx(rows, code):
    """Build a workbook whose XML must be parsed, as a search does not understand its cells."""
    return edited(formatted_xlsx(rows, code), b"<c r=", b"<c  r=")


def column_a(cells, **options):
    """Build a workbook with the columns id and a, and these cells in a."""
    return xlsx([("id", "a"), *enumerate(cells, 1)], **options)


def values_of_a(workbook, options=""):
    return [node.get("a") for node in one_table("t.xlsx", workbook, options).of("N")]


NO_HEADER = "header: false, columns: [id, a]"


@pytest.mark.parametrize("build", [formatted_xlsx, unusual_xlsx, xls, xlsb])
@pytest.mark.parametrize(
    ("code", "numbers", "values"),
    [
        ("00000", [123, 75001], ["00123", "75001"]),
        (r"000\-0000", [12345], ["001-2345"]),
        ("00.00", [1.5, 2], [1.5, 2.0]),
        (
            "[h]:mm",
            [0.3125, 1.5, -0.25],
            ["duration PT7H30M", "duration P1DT12H", "duration -PT6H"],
        ),
        ("h:mm", [0.25, 0], ["localtime 06:00:00", "localtime 00:00:00"]),
        ("h:mm", [0.25, 1.5], ["duration PT6H", "duration P1DT12H"]),
        ("h:mm", [-0.25], ["duration -PT6H"]),
        (
            "yyyy-mm-dd",
            [1, 59, 61, 45352],
            ["date 1900-01-01", "date 1900-02-28", "date 1900-03-01", "date 2024-03-01"],
        ),
        ("yyyy-mm-dd", [0, 45352], [None, "date 2024-03-01"]),
    ],
)
def test_a_number_means_what_its_format_shows(build, code, numbers, values):
    assert repr(values_of_a(build(list(enumerate(numbers, 1)), code), NO_HEADER)) == repr(values)


@pytest.mark.parametrize("build", [formatted_xlsx, unusual_xlsx, xls, xlsb])
def test_a_date_that_excel_does_not_have_rejects_its_row(build):
    graph = one_table("t.xlsx", build([(1, -18260), (2, 60), (3, 61)], "yyyy-mm-dd"), NO_HEADER)
    assert graph.of("N") == [{"id": 3, "a": "date 1900-03-01"}]
    assert [line for line, _ in graph.reasons] == [1, 2]
    assert "a is formatted as a date, but Excel has no day number -18260" in graph.reasons[0][1]


@pytest.mark.parametrize("date_1904", [False, True])
@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (
            [time(8, 30), None, time(17, 45, 10, 250_000)],
            ["localtime 08:30:00", None, "localtime 17:45:10.250"],
        ),
        ([date(1904, 1, 2), date(2024, 3, 1)], ["date 1904-01-02", "date 2024-03-01"]),
        (
            [date(2024, 3, 1), datetime(2024, 3, 1, 8, 0, 0, 5000)],
            ["localdatetime 2024-03-01T00:00:00", "localdatetime 2024-03-01T08:00:00.005"],
        ),
        (
            [time(8, 30), date(2024, 3, 1), 2, 0.5, True, "x"],
            ["08:30:00", "2024-03-01", "2", "0.5", "true", "x"],
        ),
        ([True, 1], ["true", "1"]),
        (["75001", "13001"], ["75001", "13001"]),
        (["75001", 13001], ["75001", "13001"]),
        ([1234567890123456, 1e18], [1234567890123456, 10**18]),
        ([1e-12, 0.5, 1e21], [1e-12, 0.5, 1e21]),
    ],
)
def test_cells_keep_their_values_in_both_date_systems(cells, values, date_1904):
    assert repr(values_of_a(column_a(cells, date_1904=date_1904))) == repr(values)


def test_a_cell_is_corrected_wherever_a_chunk_of_the_sheet_ends(monkeypatch):
    monkeypatch.setattr(packages, "_CHUNK_BYTES", 211)
    monkeypatch.setattr(packages, "_OVERLAP_BYTES", 100)
    workbook = formatted_xlsx([(key, key) for key in range(100)], "0000")
    assert sorted(values_of_a(workbook, NO_HEADER)) == [f"{key:04}" for key in range(100)]


def test_an_east_asian_date_format_gives_dates():
    assert values_of_a(column_a([Formatted(45352, 31)])) == ["date 2024-03-01"]


def test_an_integer_that_a_float_would_round_keeps_its_digits():
    assert values_of_a(edited(column_a([777]), b">777<", b">1234567890123456789<")) == [
        1234567890123456789
    ]


def test_a_row_of_units_and_a_null_word_leave_the_types_alone():
    hours = Formatted(0.25, "[h]:mm")
    rows = [
        ("id", "weight", "worked", "zip"),
        (None, "t", "h", "code"),
        (1, 12.5, hours, "75001"),
        (2, "NA", None, None),
    ]
    nodes = one_table("t.xlsx", xlsx(rows), "nulls: [NA]").of("N")
    assert nodes == [
        {"id": 1, "weight": 12.5, "worked": "duration PT6H", "zip": "75001"},
        {"id": 2},
    ]


def test_opendocument_times_durations_and_padded_numbers():
    def times(*texts):
        return ods([ods_cell(f'office:value-type="time" office:time-value="{t}"') for t in texts])

    assert values_of_a(times("PT08H30M00S", "PT17H45M10S")) == [
        "localtime 08:30:00",
        "localtime 17:45:10",
    ]
    assert values_of_a(times("PT07H30M00S", "PT36H15M00S")) == [
        "duration PT7H30M",
        "duration P1DT12H15M",
    ]
    styles = '<number:number-style style:name="N"><number:number number:min-integer-digits="5"/></number:number-style>'
    styles += '<style:style style:name="zip" style:data-style-name="N"/>'
    cell = ods_cell('table:style-name="zip" office:value-type="float" office:value="123"')
    assert values_of_a(ods([cell], styles)) == ["00123"]


def test_merged_cells_share_their_value():
    assert values_of_a(column_a(["Sales", None, None, "IT"], merges=["B2:B3"])) == [
        "Sales",
        "Sales",
        None,
        "IT",
    ]
    merged = ods_cell('table:number-rows-spanned="2" office:value-type="string"', "Sales")
    assert values_of_a(ods([merged, "<table:covered-table-cell/>", ods_cell()])) == [
        "Sales",
        "Sales",
        None,
    ]


def test_merged_cells_that_only_make_room_add_no_rows_or_columns():
    graph = one_table(
        "t.xlsx",
        xlsx([("id", None, "a"), (1, None, "x"), (), (2, None, "y")], ["A1:B1", "A2:B3", "C2:C3"]),
    )
    assert graph.of("N") == [{"id": 1, "a": "x"}, {"id": 2, "a": "y"}]
    assert graph.run.sources["t"]["rows"] == 2


@pytest.mark.parametrize(
    ("header", "merges", "names"),
    [
        ([("Report",), ("id", "a", "b", "c", "d")], ["A1:E1"], "a,b,c,d"),
        ([("id", "a", None, "c", "d")], ["B1:C1"], "a,a_2,c,d"),
        (
            [("id", "In", None, "Out"), (None, "a", "b", "c", "d")],
            ["A1:A2", "B1:C1", "D1:E1"],
            "a,b,c,d",
        ),
        (
            [("id", "In", None, "Out"), (None, "a", "b", "a", "b")],
            ["B1:C1", "D1:E1"],
            "In a,In b,Out a,Out b",
        ),
        (
            [("Report",), (None, "In", None, "Out"), ("id", "a", "b", "a", "b")],
            ["A1:E1", "B2:C2", "D2:E2"],
            "In a,In b,Out a,Out b",
        ),
    ],
)
def test_merged_headings_name_the_columns_below_them(header, merges, names):
    graph = one_table("t.xlsx", xlsx([*header, (1, 2, 3, 4, 5), (2, 2, 3, 4, 5)], merges))
    values = dict(zip(names.split(","), [2, 3, 4, 5], strict=True))
    assert graph.of("N") == [{"id": 1, **values}, {"id": 2, **values}]
    assert graph.reasons == []


def test_rows_that_are_not_data_are_rejected_with_their_number_on_the_sheet():
    rows = [("id", "a"), (1, 5), ("North",), ("id", "a"), (2, 6), ("Total", "=SUM(D6:D9)")]
    graph = one_table("t.xlsx", xlsx(rows, ["C7:D7"], top=4, left=2))
    assert graph.of("N") == [{"id": 1, "a": 5}, {"id": 2, "a": 6}]
    assert graph.reasons == [
        (7, "it is one merged cell across the table, as a heading is"),
        (8, "it repeats the header"),
        (10, chunks.FOOTER_REASON),
    ]


@pytest.mark.parametrize(
    "workbook",
    [
        column_a([("=1+1", 2), ("=1+2", "")]),
        column_a([2, "=1+2"]),
        ods([ods_cell(), ods_cell('table:formula="of:=1+2"')]),
    ],
    ids=["no value", "placeholder zero", "ods"],
)
def test_a_formula_without_a_saved_result_is_refused(workbook):
    message = refusal(one_table, "t.xlsx", workbook)
    assert "t.xlsx has formulas that were never calculated in a, on the sheet Data: B3." in message


def test_a_saved_result_may_be_zero_or_empty_text():
    workbook = column_a([("=1+1", 2), ("=1-1", 0), ('=""', "empty")])
    assert values_of_a(edited(workbook, b">empty<", b"><")) == [2, 0, None]


@pytest.mark.parametrize(
    "workbook",
    [
        column_a([0.5, ("=1/0", "#DIV/0!")]),
        ods(
            [
                ods_cell('office:value-type="float" office:value="0.5"'),
                ods_cell(
                    'table:formula="of:=1/0" office:value-type="float" office:value="0"', "#DIV/0!"
                ),
            ]
        ),
    ],
    ids=["xlsx", "ods"],
)
@pytest.mark.parametrize("nulls", ["", 'nulls: ["#DIV/0!"]'])
def test_an_error_cell_is_absent_and_named_unless_it_is_a_null(workbook, nulls):
    graph = one_table("t.xlsx", workbook, nulls)
    assert graph.of("N") == [{"id": 1, "a": 0.5}, {"id": 2}]
    notice = "On the sheet Data of t.xlsx, a has errors, which give no value: #DIV/0! in B3."
    assert graph.notices == ([] if nulls else [notice])


def test_only_a_visible_sheet_with_values_is_read_without_being_named():
    with xlsxwriter.Workbook(stream := io.BytesIO()) as book:
        book.add_worksheet("Empty")
        chart = book.add_chart({"type": "bar"})
        chart.add_series({"values": "=Data!A2:A2"})
        book.add_chartsheet("Chart").set_chart(chart)
        book.add_worksheet("Old").write_column(0, 0, ["id", 9])
        book.get_worksheet_by_name("Old").hide()
        book.add_worksheet("Data").write_column(0, 0, ["id", 1])
    write({"t.xlsx": stream.getvalue()})
    assert workbooks.filled_sheets(Path("t.xlsx")) == ["Old", "Data"]
    graph = one_table("t.xlsx", None)
    assert graph.of("N") == [{"id": 1}]
    assert graph.notices == [
        "The sheet Data of t.xlsx is read. Its hidden sheets are skipped: Old."
    ]


FAR_ROWS = '</table:table-row><table:table-row table:number-rows-repeated="99999"><table:table-cell/></table:table-row><table:table-row>'
FAR_CELL = ods_cell('table:number-columns-repeated="701"') + ods_cell(
    'office:value-type="string"', "x"
)
REFUSED = {
    "is a zip archive with people.csv in it, and no workbook": zipped({"people.csv": "id\n1\n"}),
    "is encrypted. Open it": compound_file("EncryptedPackage", b""),
    "is encrypted": ods([], manifest="<manifest:encryption-data/>"),
    "is an Office document, but not a workbook": compound_file("WordDocument", b""),
    "has values as far out as XFD1048576 on the sheet Data": edited(
        edited(column_a([5]), b'<row r="2"', b'<row r="1048576"'), b'r="B2"', b'r="XFD1048576"'
    ),
    "has values as far out as ZZ100002 on the sheet Data": ods([FAR_ROWS + FAR_CELL]),
    "cannot be read as an Excel workbook": edited(column_a([5]), b"</sheets>", b""),
    "has nothing on the sheet Data": xlsx([]),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_file_that_cannot_be_read_is_refused_with_its_cause_and_nothing_else(cause, capfd):
    assert f"t.xlsx {cause}" in refusal(one_table, "t.xlsx", REFUSED[cause])
    assert capfd.readouterr().err == ""


def test_the_decimal_mark_of_text_does_not_apply_to_stored_numbers():
    assert values_of_a(column_a([1.234, 2]), 'decimal: ","') == [1.234, 2.0]


def test_a_column_that_the_mapping_does_not_use_may_have_unreadable_cells():
    workbook = xlsx([("id", "amount", "born"), (1, "=1+2", Formatted(-5, "yyyy-mm-dd"))])
    assert one_table("t.xlsx", workbook, entry="properties: [id]").of("N") == [{"id": 1}]
