"""Every form of source gives the same graph, and a file that is broken says where."""

import datetime
import gzip
import io
import itertools
import json
import sqlite3
import uuid
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import cramjam
import fastavro
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
import xlsxwriter
from mappings import one_table, refusal, values, write

from cormel_import.formats.tabular import chunks, readers

FRAME = pl.DataFrame(
    {
        "id": [1, 2],
        "name": ['É, "x"', "NA"],
        "zip": ["007", "12"],
        "price": [1234.5, 0.123456789012345],
        "day": [datetime.date(2024, 1, 31), None],
        "ok": [True, False],
    }
)
NODES = [
    {
        "id": 1,
        "name": 'É, "x"',
        "zip": "007",
        "price": 1234.5,
        "day": "date 2024-01-31",
        "ok": True,
    },
    {"id": 2, "name": "NA", "zip": "12", "price": 0.123456789012345, "ok": False},
]
CSV = FRAME.write_csv()


def parquet(frame):
    frame.write_parquet(stream := io.BytesIO())
    return stream.getvalue()


def avro(fields, records):
    schema = {
        "type": "record",
        "name": "R",
        "fields": [{"name": n, "type": t} for n, t in fields.items()],
    }
    fastavro.writer(stream := io.BytesIO(), schema, records, sync_interval=1)
    return stream.getvalue()


def workbook(rows, top=0):
    with xlsxwriter.Workbook(stream := io.BytesIO(), {"default_date_format": "dd/mm/yyyy"}) as book:
        sheet = book.add_worksheet("Data")
        sheet.write(0, 0, "A title")
        for number, row in enumerate(rows, top):
            sheet.write_row(number, 0, row)
    return stream.getvalue()


def database(columns, rows):
    with closing(sqlite3.connect(":memory:")) as own:
        own.execute(f'CREATE TABLE "a ""b"""({columns})')
        own.executemany(f'INSERT INTO "a ""b""" VALUES ({",".join("?" * len(rows[0]))})', rows)
        own.commit()
        return own.serialize()


AVRO_FIELDS = {"id": "int", "name": "string", "zip": "string", "price": "double"}
AVRO_FIELDS |= {"day": ["null", {"type": "int", "logicalType": "date"}], "ok": "boolean"}
FORMS = {
    "t.csv": CSV.encode(),
    "t.csv.gz": gzip.compress(CSV.encode()),
    "t.csv.zst": bytes(cramjam.zstd.compress(CSV.encode())),
    "tabs.txt": FRAME.write_csv(separator="\t").encode("utf-16"),
    "excel.csv": (
        "sep=;\n" + FRAME.write_csv(separator=";", decimal_comma=True, date_format="%d.%m.%Y")
    ).encode("utf-8-sig"),
    "titled.csv": f"Export, of today\r\r{CSV.upper().splitlines()[0]}\r,,,,,\r".encode()
    + CSV.partition("\n")[2].replace("\n", "\r\r").encode(),
    "american.csv": CSV.replace("1234.5", '"1,234.50"')
    .replace("2024-01-31", "1/31/2024")
    .replace("true", "TRUE")
    .encode(),
    "spaced.csv": FRAME.write_csv(separator="|").replace("|", ", ").encode(),
    "closed.tbl": FRAME.write_csv(separator="|", date_format="%d %b %Y")
    .replace("\n", "|\n")
    .encode(),
    "t.json": json.dumps(json.loads(FRAME.write_json()), indent=2).encode(),
    "joined.json": "".join(
        json.dumps(row, indent=1) for row in json.loads(FRAME.write_json())
    ).encode(),
    "t.jsonl.gz": gzip.compress(FRAME.write_ndjson().replace("\n", "\r\n\n").encode()),
    "t.parquet": parquet(FRAME),
    "packed.parquet.gz": gzip.compress(parquet(FRAME)),
    "t.avro": avro(AVRO_FIELDS, FRAME.to_dicts()),
    "in/t.avro.gz": gzip.compress(avro(AVRO_FIELDS, FRAME.to_dicts())),
    "t.xlsx": workbook([FRAME.columns, FRAME.row(0), [], FRAME.row(1)], top=2),
    "t.db": database(
        "id, name, zip TEXT, price, day DATE, ok BOOLEAN", FRAME.cast({"day": pl.String}).rows()
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_nodes(name, monkeypatch):
    monkeypatch.setattr(chunks, "ROWS_PER_CHUNK", 1)
    write({name: FORMS[name]})
    graph = one_table(
        name.partition("/")[0], None, entry=f"properties: [{', '.join(FRAME.columns)}]"
    )
    assert repr(graph.of("N")) == repr(NODES)
    assert graph.run.sources["t"] == {"rows": 2, "malformed": 0, "childless": 0}
    assert len(graph.notices) == (name in ("excel.csv", "titled.csv", "t.xlsx"))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ([" 1", "-9223372036854775808"], [1, -(2**63)]),
        (["1", "9223372036854775808"], None),
        (["1", "+2"], None),
        (["1.50", "2", "1e-05", ".5"], [1.5, 2.0, 1e-5, 0.5]),
        (["0.30000000000000004"], [0.1 + 0.2]),
        (["0.5", "9007199254740993"], None),
        (["0.12345678901234567890"], None),
        (["1e5", "12E3"], None),
        (["1.0e-400"], None),
        (["true", "yes"], None),
        (["2024-02-30"], None),
        (
            ["2024-01-31", "2024-01-31 10:00"],
            ["localdatetime 2024-01-31T00:00:00", "localdatetime 2024-01-31T10:00:00"],
        ),
        (["2024-01-31T10:00:00.123456789"], ["localdatetime 2024-01-31T10:00:00.123456789"]),
        (["2024-01-31 10:00:00 UTC"], ["datetime 2024-01-31T10:00:00Z"]),
        (
            ["2024-01-31 10:00+0530", "2024-01-31T10:00:01.5-08", "2024-01-31T10:00:00Z"],
            [
                "datetime 2024-01-31T10:00:00+05:30",
                "datetime 2024-01-31T10:00:01.5-08:00",
                "datetime 2024-01-31T10:00:00Z",
            ],
        ),
        (["1/31/2024 2:05 PM"], ["localdatetime 2024-01-31T14:05:00"]),
        (["March 5, 2024"], ["date 2024-03-05"]),
        (["23:59:59.5"], ["localtime 23:59:59.500"]),
    ],
)
def test_text_gets_a_type_only_if_every_value_keeps_all_it_says(cells, values, monkeypatch):
    monkeypatch.setattr(chunks, "ROWS_PER_CHUNK", 1)
    graph = one_table("t.csv", pl.DataFrame({"x": cells}).with_row_index("id").write_csv().encode())
    assert repr([node["x"] for node in graph.of("N")]) == repr(values or cells)


@pytest.mark.parametrize(
    ("cells", "hint", "option", "value"),
    [
        (["01/02/2024"], "date_order", "date_order: mdy", "date 2024-01-02"),
        (["1,234"], "decimal", "decimal: ','", 1.234),
        (["1,234"], "decimal", "decimal: '.'", 1234),
        (["1\u00a0234"], "decimal", "decimal: ','", 1234.0),
        (["5", "NA"], "nulls", "nulls: NA", 5),
    ],
)
def test_what_reads_in_two_ways_stays_text_until_the_mapping_says(cells, hint, option, value):
    content = pl.DataFrame({"x": cells}).with_row_index("id").write_csv(separator=";")
    graph = one_table("t.csv", content)
    assert graph.of("N")[0]["x"] == cells[0]
    assert [hint in notice for notice in graph.notices] == [True]
    assert one_table("t.csv", content, option).of("N")[0]["x"] == value


def test_a_decimal_comma_settles_the_numbers_beside_it_but_not_the_codes():
    graph = one_table(
        "t.csv", "id;price;sold;phone;host\n1;1\u00a0234,5;1.200;612 345 678;10.100.200.250\n"
    )
    assert graph.of("N") == [
        {"id": 1, "price": 1234.5, "sold": 1200.0, "phone": "612 345 678", "host": "10.100.200.250"}
    ]


def test_a_comma_is_no_decimal_mark_beside_a_decimal_point():
    graph = one_table("t.csv", "id;rooms;price;weight\n1;1,2;9.5;1.234\n")
    assert graph.of("N") == [{"id": 1, "rooms": "1,2", "price": 9.5, "weight": 1.234}]


def test_a_record_without_its_list_is_exploded_as_one_element():
    write({"a.json": '{"in": [{"id": 1}, {"id": 2}]}', "b.json": '{"in": {"id": 3}}'})
    graph = one_table("*.json", None, "explode: in", "properties: {id: in.id}")
    assert graph.of("N") == [{"id": 1}, {"id": 2}, {"id": 3}]


def test_broken_rows_of_text_are_rejected_with_their_lines():
    content = 'id,a\n1,"two\nlines"\n\n2,x,y\n3,5" disk\n4,"a"b\nid,a\n5\n6,,\n7,"open\n8,z'
    graph = one_table("t.csv", content.encode())
    assert graph.of("N") == [
        {"id": 1, "a": "two\nlines"},
        {"id": 3, "a": '5" disk'},
        {"id": 8, "a": "z"},
    ]
    assert [(int(row["line"]), row["row"]) for row in graph.rejects] == [
        (5, "2,x,y"), (7, '4,"a"b'), (8, "id,a"), (9, "5"), (10, "6,,"), (11, '7,"open')
    ]  # fmt: skip
    assert graph.run.sources["t"] == {"rows": 9, "malformed": 6, "childless": 0}


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
@pytest.mark.parametrize(("keys", "reasons"), [([1, 2, "Total"], 1), (["BP", "Shell", "Total"], 0)])
def test_a_total_below_the_table_is_rejected(name, keys, reasons):
    rows = [("id", "n"), *((key, 5) for key in keys)]
    graph = one_table(
        name, workbook(rows) if name == "t.xlsx" else "".join(f"{a},{b}\n" for a, b in rows)
    )
    assert [node["id"] for node in graph.of("N")] == keys[: 3 - reasons]
    assert graph.reasons == [(4, chunks.FOOTER_REASON)] * reasons


def test_a_file_without_a_header_in_another_encoding():
    options = r"format: csv, header: false, columns: [id, a, b], nulls: ['\N'], encoding: cp1252, row_number: n"
    graph = one_table("t.dat", "1,é,\\N\n2,\\N,€\n".encode("cp1252"), options)
    assert graph.of("N") == [{"id": 1, "a": "é", "n": 1}, {"id": 2, "b": "€", "n": 2}]


def test_files_of_one_source_may_differ_in_their_columns_and_come_in_the_order_of_their_numbers():
    write(
        {
            "t/a2.csv": "id,Name\n1,early\n",
            "t/a10.csv": "NAME ;x;ID\nlate;5;1\n",
            "t/rejected-1.csv": "no",
            "t/a3.csv": "",
        }
    )
    assert one_table("t", None, entry="duplicates: last").of("N") == [
        {"id": 1, "Name": "late", "x": 5}
    ]
    files = {"p1.parquet": {"id": [1], "n": [2**53 + 1]}, "p2.parquet": {"id": [2], "n": [0.5]}}
    write({name: parquet(pl.DataFrame(columns)) for name, columns in files.items()})
    graph = one_table("p*.parquet", None)
    assert (graph.of("N"), graph.rejects[0]["file"]) == ([{"id": 2, "n": 0.5}], "p1.parquet")


@pytest.mark.parametrize("rows_per_chunk", [1, 99])
def test_json_of_mixed_kinds_loses_nothing(monkeypatch, rows_per_chunk):
    monkeypatch.setattr(chunks, "ROWS_PER_CHUNK", rows_per_chunk)
    lines = [
        '{"id": 1, "n": 9007199254740993, "k": true, "l": [1], "o": {"a": {"b": "7"}}, "r": [{"x": 1}]}',
        '{"id": 2, "n": 0.5, "k": 1, "l": "one", "big": 123456789012345678901234567890}',
        '{"id": 3, "n": ',
        "[3]",
        '{"id": 4, "k": "\\ud800"}',
    ]
    graph = one_table("t.jsonl", "\n".join(lines))
    assert graph.of("N") == [
        {"id": 1, "n": "9007199254740993", "k": "true", "l": "[1]", "o.a.b": "7", "r": '[{"x":1}]'},
        {"id": 2, "n": "0.5", "k": "1", "l": "one", "big": "123456789012345678901234567890"},
    ]
    assert [line for line, _ in graph.reasons] == [3, 4, 5]


def test_names_that_polars_takes_for_patterns_are_names_at_any_depth():
    graph = one_table(
        "t.json", '{"id": 1, "*": 2, "^a$": {"*": 1.5, "^b$": [{"^c$": 1}]}, ":line": 3}'
    )
    assert graph.of("N") == [{"id": 1, "*": 2, "^a$.*": 1.5, "^a$.^b$": '[{"^c$":1}]', ":line": 3}]


def test_text_is_split_and_lists_are_exploded_one_after_another():
    content = '{"data": [{"n": 1, "tags": "a; b"}, {"n": 2, "tags": "c;"}, {"n": 3}]}'
    options = "explode: [data, data.tags], split: {data.tags: ;}"
    graph = one_table("t.json", content, options, "properties: {id: data.tags, n: data.n * 10}")
    assert graph.of("N") == [{"id": "a", "n": 10}, {"id": "b", "n": 10}, {"id": "c", "n": 20}]


def test_parquet_keeps_uuids_and_maps_across_its_row_groups(monkeypatch):
    monkeypatch.setattr(chunks, "ROWS_PER_CHUNK", 2)
    ids = [uuid.UUID(int=n) for n in range(7)]
    maps = pa.array([[("k", n)] for n in range(7)], pa.map_(pa.string(), pa.int64()))
    table = pa.table({"id": pa.array([own.bytes for own in ids], pa.uuid()), "m": maps})
    pyarrow.parquet.write_table(table, "t.parquet", row_group_size=5)
    graph = one_table("t.parquet", None, "explode: m")
    assert graph.of("N") == [
        {"id": str(own), "m.key": "k", "m.value": n} for n, own in enumerate(ids)
    ]


def test_avro_keeps_its_logical_and_nested_types():
    def logical(kind, name, **more):
        return {"type": kind, "logicalType": name, **more}

    item = {
        "type": "record",
        "name": "I",
        "fields": [{"name": "q", "type": {"type": "array", "items": "int"}}],
    }
    fields = {
        "id": "long",
        "money": ["null", logical("bytes", "decimal", precision=9, scale=2)],
        "at": logical("long", "timestamp-millis"),
        "clock": logical("long", "time-micros"),
        "either": ["int", "string"],
        "map": {"type": "map", "values": "string"},
        "items": ["null", {"type": "array", "items": item}],
        "next": ["null", "R"],
    }
    shared = {"at": 1_500, "clock": 1, "next": None}
    records = [
        {
            "id": 1,
            "money": Decimal("-1.29"),
            "either": 5,
            "map": {"k": "v"},
            "items": None,
            **shared,
        },
        {
            "id": 2,
            "money": None,
            "either": "x",
            "map": {},
            "items": [{"q": [1, 2]}, {"q": [3]}],
            **shared,
        },
    ]
    graph = one_table("t.avro", avro(fields, records))
    times = {"at": "datetime 1970-01-01T00:00:01.500Z", "clock": "localtime 00:00:00.000001"}
    assert graph.of("N") == [
        {"id": 1, "money": -1.29, **times, "either": "5", "map": '[{"key":"k","value":"v"}]'},
        {"id": 2, **times, "either": "x", "map": "[]", "items": '[{"q":[1,2]},{"q":[3]}]'},
    ]
    assert graph.notices == [
        "In t.avro, next is skipped: it holds records of its own type, to any depth."
    ]
    exploded = one_table("t.avro", None, "explode: [items, items.q]", "properties: {id: items.q}")
    assert exploded.of("N") == [{"id": 1}, {"id": 2}, {"id": 3}]


def test_a_column_of_mixed_cells_in_sqlite_or_a_sheet_loses_nothing():
    rows = [(1, None, 2**53 + 1), (2, 1e-12, 0.5), (3, "NA", None)]
    found = [
        (node.get("a"), node.get("b"))
        for node in one_table("t.db", database("id, a, b", rows)).of("N")
    ]
    assert found == [(None, "9007199254740993"), ("1.0e-12", "0.5"), ("NA", None)]
    graph = one_table("t.xlsx", workbook([("id", "a"), *(row[:2] for row in rows), (None, "x")]))
    assert [node.get("a") for node in graph.of("N")] == [
        None,
        "1e-12",
        "NA",
    ][:3]
    assert graph.reasons == [(5, "it has no key: id is empty")]


@pytest.mark.parametrize(
    ("name", "content", "options", "said"),
    [
        ("t.csv", b"", "", "t.csv is empty."),
        ("t.csv", b"id\n1\ncaf\xe9\n", "", "t.csv is not UTF-8 text at line 3"),
        ("t.csv", b"id,a\n1,2\n", "columns: [id]", "t.csv has 2 columns, and `columns` names 1."),
        ("t.csv.gz", FORMS["t.csv.gz"][:-9], "", "t.csv.gz is not a whole gzip file"),
        ("t.csv.zst", FORMS["t.csv.zst"][:-9], "", "t.csv.zst is not a whole zstd file"),
        ("t.parquet", FORMS["t.parquet"][:-9], "", "t.parquet cannot be read as Parquet"),
        ("t.avro", FORMS["t.avro"][:-9], "", "t.avro is cut short"),
        ("t.xlsx", FORMS["t.xlsx"][:-99], "", "t.xlsx cannot be read as an Excel workbook"),
        ("t.xlsx", FORMS["t.xlsx"], "sheet: Date", "t.xlsx has no sheet Date: did you mean Data?"),
        ("t.db", FORMS["t.db"][:3000], "", "t.db cannot be read as SQLite"),
        ("t.json", b'[{"id": 1},\n{"id": 2}', "", "t.json is cut short"),
        ("t.json", b'[{"id": 1},\n{id: 2}]', "", "t.json cannot be read from the record at line 2"),
        (
            "t.jsonl",
            b"id\n1",
            "",
            "t.jsonl has no row that can be read: at line 1, it is not valid JSON",
        ),
        ("t.json", b'{"id":' + b"[" * 10**5, "", "nests deeper than the limit of 64"),
        ("t.json", json.dumps({str(n): 1 for n in range(6_000)}), "", "limit of 5,000 field names"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_a_file_that_cannot_be_read_is_named_with_its_cause(name, content, options, said):
    assert said in refusal(one_table, name, content, options)
    assert Path(name).exists()


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.avro", "t.db"])
def test_a_chunk_of_a_wide_table_has_few_rows(monkeypatch, name):
    monkeypatch.setattr(chunks, "CELLS_PER_CHUNK", len(FRAME.columns))
    write({name: FORMS[name]})
    file_chunks = readers.make_chunks(Path(name), chunks.ReadOptions(), Path("chunk"))
    assert [chunk.rows for chunk in file_chunks] == [1, 1]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_a_list_of_texts_stays_a_list_beside_another_value_in_any_order(order):
    tags = [["a", "b"], False, []]
    text = "\n".join(json.dumps({"id": number, "x": tags[number]}) for number in order)
    assert [node["x"] for node in one_table("t.jsonl", text).of("N")[:2]] == [["a", "b"], ["false"]]


def test_lists_that_have_become_text_are_not_exploded_as_single_values():
    text = '{"id": 1, "x": "none"}\n{"id": 2, "x": [1, 2]}'
    message = refusal(one_table, "t.jsonl", text, "explode: x")
    assert "x cannot be exploded: t.jsonl, line 2 has a list for it" in message


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ('["a", "b"]', '["c", ["d"]]', [["a", "b"], ["c", '["d"]']]),
        ("[1, 2]", '[["a"]]', [["1", "2"], ['["a"]']]),
        ("1.50", '[["a"]]', ["1.5", '[["a"]]']),
    ],
)
def test_a_nested_list_does_not_nest_the_items_of_other_lists(first, second, expected):
    lines = f'{{"id": 1, "x": {first}}}\n{{"id": 2, "x": {second}}}\n'
    assert values(one_table("t.jsonl", lines)) == expected


def test_a_number_out_of_range_is_rejected_however_many_digits_it_has():
    lines = '{"id": 1, "x": 1.5}\n{"id": 2, "x": 1e999}\n{"id": 3, "x": 1.0000000000000000e999}\n'
    graph = one_table("t.jsonl", lines)
    assert (values(graph), [line for line, _ in graph.reasons]) == ([1.5], [2, 3])
