"""No value changes on its way into the graph: not by its type, nor by an expression."""

import datetime as dt
import json

import polars as pl
import pytest
from mappings import build, one_table, refusal, values, write

from cormel_import.formats.tabular import chunks


def computed(expression, name, content=None):
    return one_table(name, content, entry=f"properties: {{id: id, x: {json.dumps(expression)}}}")


@pytest.mark.parametrize("rows_per_chunk", [1, 99])
def test_versions_that_would_be_one_number_stay_text_and_prices_do_not(monkeypatch, rows_per_chunk):
    monkeypatch.setattr(chunks, "ROWS_PER_CHUNK", rows_per_chunk)
    graph = one_table("t.csv", "id,x,price\n1,3.1,3.10\n2,3.9,2.5\n3,3.10,4\n")
    assert (values(graph), values(graph, "price")) == (["3.1", "3.9", "3.10"], [3.1, 2.5, 4.0])
    assert values(one_table("t.csv", None, "types: {x: float}")) == [3.1, 3.9, 3.1]


@pytest.mark.parametrize(
    ("row", "options"), [(",kg,day", ""), ("unit,kg,day", "types: {id: integer}")]
)
def test_a_row_that_is_rejected_has_no_say_in_the_types(row, options):
    graph = one_table("t.csv", f"id,x,on\n{row}\n1,12.5,31/01/2024\n", options)
    assert graph.of("N") == [{"id": 1, "x": 12.5, "on": "date 2024-01-31"}]
    assert [line for line, _ in graph.reasons] == [2]


def test_a_row_that_another_entry_uses_has_its_say_in_the_types():
    mapping = """
        sources: {t: t.csv}
        nodes: [{label: N, from: t, key: id, properties: [id, x]}, {label: X, from: t, key: x}]
    """
    graph = build(mapping, {"t.csv": "id,x\n,007\n1,12\n"})
    assert (values(graph), [node["x"] for node in graph.of("X")]) == (["12"], ["007", "12"])


def test_each_file_has_its_own_order_of_day_and_month():
    write(
        {
            "t/a.csv": "id,x,y\n1,03/04/2024,13/01/2024\n",
            "t/b.csv": "id,x,y\n2,03/04/2024,03/25/2024 2:05 PM\n",
            "t/c.csv": "id,x,y\n3,2024-05-06,5 Mar 2024\n",
        }
    )
    graph = one_table("t", None)
    assert values(graph) == ["date 2024-04-03", "date 2024-03-04", "date 2024-05-06"]
    assert values(graph, "y")[:2] == [
        "localdatetime 2024-01-13T00:00:00",
        "localdatetime 2024-03-25T14:05:00",
    ]
    write({"t/d.csv": "id,x\n4,01/02/2024\n"})
    graph = one_table("t", None)
    assert (values(graph)[0], "`date_order`" in graph.notices[0]) == ("03/04/2024", True)


def test_each_file_has_its_own_decimal_mark():
    write({"t/a.csv": "id;x\n1;1.250,5\n2;2.500\n", "t/b.csv": "id,x\n3,2.500\n"})
    assert values(one_table("t", None)) == [1250.5, 2500.0, 2.5]
    write({"t/b.csv": "id;x\n3;2.500\n"})
    assert values(one_table("t", None)) == [1250.5, 2500.0, 2500.0]
    write({"t/c.csv": "id;x\n4;2.25\n"})
    assert values(one_table("t", None)) == ["1.250,5", "2.500", "2.500", "2.25"]


@pytest.mark.parametrize("gap", ["NULL", "0000-00-00", "infinity"])
def test_dates_with_a_word_for_no_date_say_what_mends_them(gap):
    graph = one_table("t.csv", f"id,x\n1,2024-03-01\n2,{gap}\n")
    assert ["x stays text" in notice and "`nulls`" in notice for notice in graph.notices] == [True]
    assert values(one_table("t.csv", None, f"nulls: '{gap}'")) == ["date 2024-03-01", None]


@pytest.mark.parametrize(
    ("kind", "cells", "expected"),
    [
        ("boolean", ["t", "F", "1", "0", "Yes", "maybe"], [True, False, True, False, True]),
        ("integer", ["007", "+2", "5.0", "5.5"], [7, 2, 5]),
        ("date", ["31 Dec 2024", "1 Jan 2025", "soon"], ["date 2024-12-31", "date 2025-01-01"]),
        ("datetime", ["2024-01-31T10:00+02:00", "soon"], ["datetime 2024-01-31T10:00:00+02:00"]),
    ],
)
def test_a_declared_type_takes_its_usual_spellings_and_sets_aside_the_rest(kind, cells, expected):
    content = pl.DataFrame({"x": cells}).with_row_index("id").write_csv()
    graph = one_table("t.csv", content, f"types: {{x: {kind}}}")
    assert values(graph) == expected
    assert graph.reasons == [(len(cells) + 1, f"x is '{cells[-1]}', which is no {kind}")]


def test_a_declared_date_that_reads_in_two_ways_asks_for_its_order():
    assert "`date_order`" in refusal(one_table, "t.csv", "id,x\n1,01/02/2024\n", "types: {x: date}")


def test_a_declared_type_is_that_of_a_split_columns_items():
    graph = one_table("t.csv", "id,x\n1,1;2\n2,3;z\n", "split: {x: ;}, types: {x: integer}")
    assert (values(graph), [line for line, _ in graph.reasons]) == ([[1, 2]], [3])


def test_bytes_that_are_declared_as_text_are_decoded():
    pl.DataFrame({"id": [1, 2], "x": ["Zoé".encode(), b"\xff"]}).write_parquet("t.parquet")
    graph = one_table("t.parquet", None, "types: {x: text}")
    assert (values(graph), graph.reasons) == (["Zoé"], [(2, "x is ff, which is not UTF-8 text")])


@pytest.mark.parametrize("long", ["12345678901234567.89", "99999999999999.99", "1" * 42, "1e-400"])
def test_a_number_in_json_that_would_round_makes_its_column_text(long):
    lines = f'{{"id": 1, "x": {long}, "y": 0.10000000000000001, "z": ":{long}"}}\n{{"id": 2, "x": 1.25}}'
    assert one_table("t.jsonl", lines).of("N") == [
        {"id": 1, "x": long, "y": 0.1, "z": f":{long}"},
        {"id": 2, "x": "1.25"},
    ]


def test_mongodbs_typed_values_are_plain_values():
    records = [
        {"id": {"$oid": "65e1a0000000000000000001"}, "at": {"$date": "2024-03-01T10:00:00Z"}, "n": {"$numberLong": "12"}},
        {"id": {"$oid": "65e1a0000000000000000002"}, "at": {"$date": {"$numberLong": "-86400000"}}, "n": 7, "s": '{"$oid": "x"}'},
    ]  # fmt: skip
    assert one_table("t.json", json.dumps(records, indent=1)).of("N") == [
        {"id": "65e1a0000000000000000001", "at": "datetime 2024-03-01T10:00:00Z", "n": 12},
        {"id": "65e1a0000000000000000002", "at": "datetime 1969-12-31T00:00:00Z", "n": 7, "s": '{"$oid": "x"}'},
    ]  # fmt: skip


@pytest.mark.parametrize("rows_per_chunk", [1, 99])
def test_a_single_item_beside_lists_is_a_list_of_one(monkeypatch, rows_per_chunk):
    monkeypatch.setattr(chunks, "ROWS_PER_CHUNK", rows_per_chunk)
    lines = '{"id": 1, "x": "red", "in": {"code": "A"}}\n{"id": 2, "x": ["red", "blue"], "in": [{"code": "B"}, {"code": "C"}]}'
    assert values(one_table("t.jsonl", lines)) == [["red"], ["red", "blue"]]
    exploded = one_table("t.jsonl", None, "explode: in", "properties: {id: in.code}")
    assert values(exploded, "id") == ["A", "B", "C"]


@pytest.mark.parametrize(
    "expression", ["a * b", "CAST(a AS INT) * CAST(b AS INT)", "a::int * 50000"]
)
def test_arithmetic_on_narrow_integers_does_not_wrap(expression):
    pl.DataFrame({"id": [1], "a": [50_000], "b": [50_000]}).cast(pl.Int32).write_parquet(
        "t.parquet"
    )
    assert values(computed(expression, "t.parquet")) == [2_500_000_000]


@pytest.mark.parametrize(
    ("expression", "first", "what"),
    [
        ("a * 1000000000", 7 * 10**9, "overflows 64 bits"),
        ("a * 1000000000 > 0", True, "overflows 64 bits"),
        ("CONCAT('n', POW(a, 2))", "n49", "overflows 64 bits"),
        ("a / b", 3.5, "divides by zero"),
        ("COALESCE(a / (b * 1), 9)", 3.5, "divides by zero"),
        ("a / ABS(b) / -b < 1", True, "divides by zero"),
        ("1.0 * a / (b + b / 2)", 7 / 3, "divides by zero"),
        ("MOD(COALESCE(a, 1), ABS(b))", 1, "divides by zero"),
        ("a % b", 1, "divides by zero"),
        ("SQRT(b - 1)", 1.0, "gives no number"),
    ],
)
def test_a_row_whose_arithmetic_has_no_right_result_is_rejected(expression, first, what):
    graph = computed(expression, "t.csv", "id,a,b\n1,7,2\n2,10000000000,0\n")
    assert values(graph) == [first]
    assert graph.run.rejected.reasons == {f"for N, {expression} {what}": 1}


@pytest.mark.parametrize("expression", ["a / NULLIF(b, 0)", "CASE WHEN b <> 0 THEN a / b END"])
def test_a_division_that_is_guarded_keeps_its_row(expression):
    assert values(computed(expression, "t.csv", "id,a,b\n1,7,2\n2,1,0\n")) == [3.5, None]


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("CAST(at AS DATE)", "date 2024-01-01"),
        ("at::date >= '2024-01-01'", True),
        ("CAST(at AS TIME)", "localtime 00:30:00"),
        ("EXTRACT(hour FROM at) + 10 * YEAR(at)", 20240),
        ("STRFTIME(at, '%d %H')", "01 00"),
        ("EXTRACT(epoch FROM at)", 1704061800.0),
    ],
)
def test_the_day_and_hour_of_a_zoned_time_are_those_of_its_own_clock(name, expression, value):
    write({"t.csv": "id,at\n1,2024-01-01T00:30:00+02:00\n"})
    instant = pl.Series([dt.datetime(2023, 12, 31, 22, 30, tzinfo=dt.UTC)])
    in_athens = instant.dt.convert_time_zone("Europe/Athens")
    pl.DataFrame({"id": [1], "at": in_athens}).write_parquet("t.parquet")
    assert values(computed(expression, name)) == [value]


@pytest.mark.parametrize("expression", ["CAST(n AS TIMESTAMP)", "(n + 1)::date"])
def test_a_number_is_no_time_until_it_has_a_unit(expression):
    said = refusal(computed, expression, "t.csv", "id,n\n1,1709287200000\n")
    assert "a number has no unit" in said
    assert values(computed("CAST(n AS TIMESTAMP(3))", "t.csv")) == [
        "localdatetime 2024-03-01T10:00:00"
    ]
    day = computed("DATE(CAST(n AS TEXT), '%Y%m%d')", "t.csv", "id,n\n1,20240301\n")
    assert values(day) == ["date 2024-03-01"]


def test_dates_that_stay_text_are_not_compared_letter_by_letter():
    where = "where: x >= '2024-03-01'"
    assert "`date_order`" in refusal(one_table, "t.csv", "id,x\n1,01/04/2024\n", "", where)
    assert values(one_table("t.csv", None, "date_order: dmy", where)) == ["date 2024-04-01"]


def test_a_list_too_long_for_the_index_of_any_entry_is_rejected():
    mapping = """
        sources: {a: a.jsonl, b: b.jsonl}
        nodes: [{label: N, from: a, key: id, indexes: x}, {label: N, from: b, key: id}]
    """
    files = {
        name: json.dumps({"id": n, "x": [1] * n})
        for name, n in (("a.jsonl", 1000), ("b.jsonl", 1001))
    }
    graph = build(mapping, files)
    assert values(graph, "id") == [1000]
    assert graph.reasons == [(1, "x has more than the 8,000 bytes that an index takes")]


def test_rejected_rows_have_only_the_mapped_columns_and_are_counted_by_reason(cli):
    content = "id,x,email\n1,old,a@example.com\n2,young,b@example.com\n3,c@example.com\n4,9,\n"
    graph = one_table("t.csv", content, "types: {x: integer}", "properties: [id, x]")
    assert [row["row"] for row in graph.rejects] == [
        '{"id":"1","x":"old"}',
        '{"id":"2","x":"young"}',
        "",
    ]
    printed = cli("tables", "check", "map.yaml", status=4).stdout
    assert (
        "By reason:\n  2  for N, x has a value which is no integer\n  1  it has 2 fields" in printed
    )


def test_regional_integers_are_the_integers_of_a_clean_file():
    graph = one_table("t.csv", "id;price;x\n1;2,5;1.200\n2;3;\N{MINUS SIGN}4\n3;1;\uff11\uff12\n")
    assert repr(values(graph)) == "[1200, -4, 12]"


def test_dates_in_several_forms_are_not_said_to_have_gaps():
    (notice,) = one_table("t.csv", "id,x\n1,13/01/2024\n2,01/13/2024\n").notices
    assert "its dates are written in several forms" in notice


def test_arithmetic_on_the_items_of_a_list_does_not_wrap_around():
    items = pl.Series([[2**31 - 1, 2**31 - 1]], dtype=pl.List(pl.Int32))
    pl.DataFrame({"id": [1], "n": items}).write_parquet("narrow.parquet")
    entry = 'properties: {id: id, x: "ARRAY_SUM(n)", y: "n[1] * 2"}'
    graph = one_table("narrow.parquet", None, entry=entry)
    assert graph.of("N") == [{"id": 1, "x": 2**32 - 2, "y": 2**32 - 2}]
    pl.DataFrame({"id": [1, 2], "n": [[2**62, 2**62], [1, 2]]}).write_parquet("wide.parquet")
    graph = one_table("wide.parquet", None, entry=entry)
    assert graph.of("N") == [{"id": 2, "x": 3, "y": 2}]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("CONCAT('s', size)", ["s9", "s1.10"]),
        ("'s' || size", ["s9", "s1.10"]),
        ("CAST(size AS TEXT)", ["9", "1.10"]),
        ("CONCAT('s', size * 2)", ["s18.0", "s2.2"]),
    ],
)
def test_a_number_that_is_only_made_text_is_spelt_as_in_its_file(expression, expected):
    entry = f'properties: {{id: id, x: "{expression}"}}'
    assert values(one_table("t.csv", "id,size\n1,9\n2,1.10\n", entry=entry)) == expected


def test_iso_dates_among_null_words_can_be_compared_for_equality():
    content = "id,x\n1,0000-00-00\n2,2024-03-01\n"
    graph = one_table("t.csv", content, entry="where: x <> '0000-00-00'")
    assert values(graph) == ["2024-03-01"]


def test_the_note_on_numbers_that_would_round_names_that_cause():
    graph = one_table("t.csv", "id,x\n1,0.10000000000000001\n")
    assert values(graph) == ["0.10000000000000001"]
    assert "a float would round" in graph.notices[0]


def test_a_column_keeps_its_type_across_text_files_and_typed_files():
    write({"t/a.csv": "id;x;day;code\n1;1,5;25/03/2024;007\n"})
    typed = {"id": [2], "x": [2.25], "day": [dt.date(2024, 1, 2)], "code": [8]}
    pl.DataFrame(typed).write_parquet("t/b.parquet")
    assert one_table("t", None).of("N") == [
        {"id": 1, "x": 1.5, "day": "date 2024-03-25", "code": "007"},
        {"id": 2, "x": 2.25, "day": "date 2024-01-02", "code": "8"},
    ]


def test_casts_keep_a_floats_digits_and_a_times_offset():
    content = "id,n,at\n1,123456789.25,2024-03-01T00:30:00+02:00\n"
    entry = 'properties: {id: id, x: "CAST(n AS REAL)", day: "LEFT(CAST(at AS TEXT), 10)"}'
    assert one_table("t.csv", content, entry=entry).of("N") == [
        {"id": 1, "x": 123456789.25, "day": "2024-03-01"}
    ]


def test_a_remainder_by_a_computed_zero_is_rejected():
    entry = 'properties: {id: id, x: "7 % (n - 1)"}'
    graph = one_table("t.csv", "id,n\n1,5\n2,1\n", entry=entry)
    assert values(graph) == [3]
    assert graph.reasons == [(3, "7 % (n - 1) divides by zero for 1")]


def test_unread_dates_are_not_looked_up_in_a_list_as_text():
    entry = """where: "x IN ('2024-02-01')" """
    assert "`date_order`" in refusal(one_table, "t.csv", "id,x\n1,01/02/2024\n", entry=entry)


def test_when_no_row_fits_its_type_the_message_names_that_value():
    message = refusal(one_table, "t.csv", "id,x\n1,soon\n", "types: {x: date}")
    assert "x is 'soon', which is no date" in message


def test_relationships_whose_every_row_misfits_are_rejected_and_not_counted_as_empty():
    mapping = """
        sources: {n: n.csv, r: {path: r.csv, types: {day: date}}}
        nodes: [{label: N, from: n, key: id}]
        relationships: [{type: R, from: r, start: {N: a}, end: {N: b}, properties: [day]}]
    """
    graph = build(mapping, {"n.csv": "id\n1\n2\n", "r.csv": "a,b,day\n1,2,soon\n"})
    assert graph.reasons == [(2, "day is 'soon', which is no date")]


def test_an_item_that_a_list_of_floats_would_round_sets_its_row_aside():
    write({"t/_SUCCESS": ""})
    pl.DataFrame({"id": [1], "x": [[1.5, None]]}).write_parquet("t/a.parquet")
    pl.DataFrame({"id": [2, 3], "x": [[2**53 + 1], [4]]}).write_parquet("t/b.parquet")
    graph = one_table("t", None)
    assert [node["id"] for node in graph.of("N")] == [1, 3]
    assert "cannot hold" in graph.reasons[0][1]


def test_a_column_whose_files_share_no_type_becomes_text_with_a_note():
    write({"t/a.csv": "id,x\n1,9007199254740993\n", "t/b.csv": "id,x\n2,0.5\n"})
    graph = one_table("t", None)
    assert values(graph) == ["9007199254740993", "0.5"]
    assert graph.notices == ["In t, x becomes text: no one type holds all its values."]
