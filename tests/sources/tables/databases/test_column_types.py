"""Each type that a database has loads exactly, or as its text, or has its row rejected by name."""

import math

import pytest
from mappings import build

# Each case is a column: its type, and the property that each of its values in SQL gives.
POSTGRESQL = [
    ("bool", {"true": True}),
    ("int2", {"-32768": -32768}),
    ("int4", {"7": 7}),
    ("int8", {"9223372036854775807": 9223372036854775807}),
    ("float4", {"0.1": 0.1, "'Infinity'": math.inf}),
    ("float8", {"0.1234567890123456789": 0.12345678901234568, "'-Infinity'": -math.inf}),
    ("numeric(10,2)", {"9.5": 9.5}),
    ("numeric(10,2)", {"9.5": "9.50", "'NaN'": "NaN"}),
    ("numeric", {"3.1": 3.1, "3.10": 3.1, "3": 3.0}),
    ("numeric", {"1e30": "1000000000000000000000000000000", "1e-20": "0.00000000000000000001"}),
    ("numeric(38,20)", {"1.00000000000000000001": "1.00000000000000000001"}),
    ("numeric(60,0)", {"5": 5}),
    ("numeric(3,-2)", {"1200": 1200}),
    ("numeric", {"0.000000001": 1e-09, "-12345.678": -12345.678}),
    ("money", {"1234.56": 1234.56}),
    ("text", {"'007'": "007", "''": ""}),
    ("varchar(10)", {"'2024-01-01'": "2024-01-01"}),
    ("char(5)", {"'ab'": "ab"}),
    ('"char"', {"'x'": "x"}),
    ("name", {"'n'": "n"}),
    ("bytea", {"'\\x00ff'": "byte[] 0\x1f-1"}),
    (
        "date",
        {
            "'2024-02-29'": "date 2024-02-29",
            "'0001-01-01'": "date 0001-01-01",
            "'9999-12-31'": "date 9999-12-31",
            "'0044-03-15 BC'": "date -0043-03-15",
        },
    ),
    (
        "timestamp",
        {
            "'2024-02-29 12:00:00.000001'": "localdatetime 2024-02-29T12:00:00.000001",
            "'9999-12-31 23:59:59'": "localdatetime 9999-12-31T23:59:59",
        },
    ),
    ("timestamptz", {"'2024-02-29 12:00:00+02'": "datetime 2024-02-29T10:00:00Z"}),
    ("time", {"'12:34:56.789'": "localtime 12:34:56.789"}),
    ("time", {"'24:00'": "24:00:00", "'01:00'": "01:00:00"}),
    ("timetz", {"'12:00+02'": "time 12:00:00+02:00"}),
    ("interval", {"'1 month 2 days 3.5 seconds'": "P1M2DT3.5S"}),
    ("uuid", {"'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"}),
    ("json", {"'{\"a\": 1.10}'": '{"a": 1.10}'}),
    ("jsonb", {"'[1, null]'": "[1, null]"}),
    ("jsonpath", {"'$.a'": '$."a"'}),
    ("xml", {"'<a/>'": "<a/>"}),
    ("inet", {"'10.0.0.1'": "10.0.0.1", "'10.0.0.1/8'": "10.0.0.1/8"}),
    ("cidr", {"'10.0.0.0/8'": "10.0.0.0/8"}),
    ("macaddr", {"'08:00:2b:01:02:03'": "08:00:2b:01:02:03"}),
    ("macaddr8", {"'08:00:2b:01:02:03:04:05'": "08:00:2b:01:02:03:04:05"}),
    ("bit(3)", {"'001'": "001"}),
    ("varbit", {"'10'": "10"}),
    ("point", {"'(1,2)'": "(1,2)"}),
    ("line", {"'{1,2,3}'": "{1,2,3}"}),
    ("lseg", {"'[(0,0),(1,1)]'": "[(0,0),(1,1)]"}),
    ("box", {"'(1,1),(0,0)'": "(1,1),(0,0)"}),
    ("path", {"'[(0,0),(1,1)]'": "[(0,0),(1,1)]"}),
    ("polygon", {"'((0,0),(1,1),(1,0))'": "((0,0),(1,1),(1,0))"}),
    ("circle", {"'<(0,0),1>'": "<(0,0),1>"}),
    ("int4range", {"'[1,5)'": "[1,5)"}),
    ("int8range", {"'empty'": "empty"}),
    ("numrange", {"'[1.5,)'": "[1.5,)"}),
    ("daterange", {"'[2024-01-01,2024-02-01)'": "[2024-01-01,2024-02-01)"}),
    ("tsrange", {"'[2024-01-01,)'": '["2024-01-01 00:00:00",)'}),
    ("tstzrange", {"'[2024-01-01 00:00Z,)'": '["2024-01-01 05:30:00+05:30",)'}),
    ("int4multirange", {"'{[1,3),[5,6)}'": "{[1,3),[5,6)}"}),
    ("tsvector", {"'a b'": "'a' 'b'"}),
    ("tsquery", {"'a & b'": "'a' & 'b'"}),
    ("oid", {"4294967295": 4294967295}),
    ("regclass", {"'pg_class'": "pg_class"}),
    ("pg_lsn", {"'16/B374D848'": "16/B374D848"}),
    ("pg_snapshot", {"'10:20:10'": "10:20:10"}),
    ("xid8", {"'5'": "5"}),
    ("tid", {"'(0,1)'": "(0,1)"}),
    ("int2vector", {"'1 2'": "1 2"}),
    ("mood", {"'ok'": "ok"}),
    ("price", {"2.5": 2.5}),
    ("pair", {"(1,'a b')": '(1,"a b")'}),
    ("int[]", {"'{1,2}'": [1, 2]}),
    ("int[]", {"'{{1,2},{3,4}}'": "[[1,2],[3,4]]", "'{5}'": "[5]"}),
    ("text[]", {"'{007,\"a,b\"}'": ["007", "a,b"]}),
    ("float4[]", {"'{0.1,2}'": [0.1, 2.0]}),
    ("numeric[]", {"'{1.5,2}'": [1.5, 2.0]}),
    ("date[]", {"'{2024-01-31}'": "date[] 2024-01-31"}),
    ("date[]", {"'{infinity}'": ["infinity"]}),
    ("timestamptz[]", {"'{2024-01-31 00:00Z}'": "datetime[] 2024-01-31T00:00:00Z"}),
    (
        "uuid[]",
        {"'{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}'": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"]},
    ),
    ("mood[]", {"'{ok}'": ["ok"]}),
    ("price[]", {"'{2.5}'": [2.5]}),
    ("bytea[]", {"ARRAY['\\x01'::bytea]": '["01"]'}),
    ("bool[]", {"'{t}'": [True]}),
    ("money[]", {"'{1.5}'": [1.5]}),
]
MYSQL_AND_MARIADB = [
    ("tinyint", {"-128": -128}),
    ("boolean", {"true": 1, "2": 2}),
    ("smallint", {"7": 7}),
    ("mediumint", {"7": 7}),
    ("int(5) zerofill", {"7": 7}),
    ("bigint", {"-9223372036854775808": -9223372036854775808}),
    ("bigint unsigned", {"7": 7}),
    ("bigint unsigned", {"18446744073709551615": "18446744073709551615", "7": "7"}),
    ("decimal(10,2)", {"9.5": 9.5}),
    ("decimal(10,0)", {"9": 9}),
    ("decimal(65,30)", {"1.000000000000000000000000000001": "1.000000000000000000000000000001"}),
    ("decimal(65,30)", {"1.5": 1.5}),
    ("float", {"1.2345678": 1.2345678, "16777216": 16777216.0}),
    ("double", {"0.1234567890123456789e0": 0.12345678901234568, "1e300": 1e300}),
    ("bit(1)", {"1": 1}),
    ("bit(64)", {"18446744073709551615": "18446744073709551615"}),
    (
        "date",
        {
            "'2024-02-29'": "date 2024-02-29",
            "'9999-12-31'": "date 9999-12-31",
            "'0001-01-01'": "date 0001-01-01",
        },
    ),
    ("date", {"'0000-00-00'": "0000-00-00", "'2024-02-29'": "2024-02-29"}),
    ("date", {"'2024-00-00'": "2024-00-00"}),
    (
        "datetime(6)",
        {
            "'2024-02-29 12:00:00.000001'": "localdatetime 2024-02-29T12:00:00.000001",
            "'9999-12-31 23:59:59'": "localdatetime 9999-12-31T23:59:59",
        },
    ),
    ("datetime", {"'2024-02-29 00:00:00'": "localdatetime 2024-02-29T00:00:00"}),
    ("datetime", {"'0000-00-00 00:00:00'": "0000-00-00 00:00:00"}),
    ("timestamp null", {"'2024-02-29 12:00:00'": "datetime 2024-02-29T06:30:00Z"}),
    ("time(3)", {"'12:34:56.789'": "localtime 12:34:56.789"}),
    ("time", {"'100:00:00'": "100:00:00", "'-01:00:00'": "-01:00:00", "'01:00:00'": "01:00:00"}),
    ("year", {"2024": 2024}),
    ("char(5)", {"'ab'": "ab"}),
    ("varchar(9)", {"'007'": "007", "''": ""}),
    ("varchar(9) character set latin1", {"'é€'": "é€"}),
    ("varchar(9) collate utf8mb4_bin", {"'😀'": "😀"}),
    ("tinytext", {"'a'": "a"}),
    ("text", {"'2024-01-01'": "2024-01-01"}),
    ("mediumtext", {"'a'": "a"}),
    ("longtext", {"'a'": "a"}),
    ("binary(2)", {"x'00ff'": "byte[] 0\x1f-1"}),
    ("varbinary(2)", {"x'41'": "byte[] 65"}),
    ("tinyblob", {"x'41'": "byte[] 65"}),
    ("blob", {"x'ff'": "byte[] -1"}),
    ("mediumblob", {"x'ff'": "byte[] -1"}),
    ("longblob", {"x'ff'": "byte[] -1"}),
    ("enum('1','b')", {"'1'": "1"}),
    ("set('a','b')", {"'a,b'": "a,b"}),
    ("json", {"'{\"a\": 1}'": '{"a": 1}'}),
    ("geometry", {"ST_GeomFromText('POINT(1 2)')": "POINT(1 2)"}),
    ("point", {"POINT(0.1234567890123, 2)": "POINT(0.1234567890123 2)"}),
    ("linestring", {"ST_GeomFromText('LINESTRING(0 0,1 1)')": "LINESTRING(0 0,1 1)"}),
]
MARIADB = [
    ("uuid", {"'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"}),
    ("inet4", {"'10.0.0.1'": "10.0.0.1"}),
    ("inet6", {"'::1'": "::1"}),
]
MYSQL = [
    ("vector(2)", {"STRING_TO_VECTOR('[0.5,2]')": [0.5, 2.0]}),
]
DUCKDB = [
    ("boolean", {"true": True}),
    ("tinyint", {"-128": -128}),
    ("smallint", {"7": 7}),
    ("integer", {"7": 7}),
    ("bigint", {"9223372036854775807": 9223372036854775807}),
    ("utinyint", {"255": 255}),
    ("usmallint", {"7": 7}),
    ("uinteger", {"4294967295": 4294967295}),
    ("ubigint", {"18446744073709551615": "18446744073709551615"}),
    ("hugeint", {"7": 7}),
    (
        "hugeint",
        {"170141183460469231731687303715884105727": "170141183460469231731687303715884105727"},
    ),
    (
        "uhugeint",
        {"340282366920938463463374607431768211455": "340282366920938463463374607431768211455"},
    ),
    ("bignum", {"'12'": 12}),
    ("float", {"0.1": 0.1}),
    ("double", {"'inf'": math.inf}),
    ("decimal(10,2)", {"9.5": 9.5}),
    ("decimal(38,20)", {"'1.00000000000000000001'": "1.00000000000000000001"}),
    ("varchar", {"'007'": "007", "''": ""}),
    ("blob", {"'\\x00\\xFF'": "byte[] 0\x1f-1"}),
    ("bit", {"'001'": "001"}),
    ("uuid", {"'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"}),
    ("json", {"'{\"a\": 1}'": '{"a": 1}'}),
    ("enum('1','b')", {"'1'": "1"}),
    ("date", {"'2024-02-29'": "date 2024-02-29", "'9999-12-31'": "date 9999-12-31"}),
    ("timestamp", {"'2024-02-29 12:00:00.000001'": "localdatetime 2024-02-29T12:00:00.000001"}),
    ("timestamp_s", {"'2024-02-29 12:00:00'": "localdatetime 2024-02-29T12:00:00"}),
    ("timestamp_ms", {"'2024-02-29 12:00:00.001'": "localdatetime 2024-02-29T12:00:00.001"}),
    (
        "timestamp_ns",
        {"'2024-02-29 12:00:00.000000001'": "localdatetime 2024-02-29T12:00:00.000000001"},
    ),
    ("timestamptz", {"'2024-02-29 12:00:00+02'": "datetime 2024-02-29T10:00:00Z"}),
    ("time", {"'12:34:56.789'": "localtime 12:34:56.789"}),
    ("time", {"'24:00:00'": "24:00:00"}),
    ("time_ns", {"'12:34:56.000000001'": "localtime 12:34:56.000000001"}),
    ("timetz", {"'12:00:00+02'": "time 12:00:00+02:00"}),
    ("interval", {"'1 month 2 days 3.5 seconds'": "P1M2DT3.5S"}),
    ("int[]", {"[1, 2]": [1, 2]}),
    ("float[2]", {"[0.5, 2]": [0.5, 2.0]}),
    ("int[][]", {"[[1], [2]]": "[[1],[2]]"}),
    ("hugeint[]", {"[1]": "[1]"}),
    ("struct(a int)[]", {"[{'a': 1}]": '[{"a":1}]'}),
    ("map(varchar, int)", {"map {'a': 1}": '[{"key":"a","value":1}]'}),
    ("union(n int, s varchar)", {"1": "1", "'x'": "x"}),
    ("variant", {"1": "1"}),
    ("geometry", {"'POINT (1 2)'": "POINT (1 2)"}),
]
CASES = {
    "postgresql": POSTGRESQL,
    "mariadb": MYSQL_AND_MARIADB + MARIADB,
    "mysql": MYSQL_AND_MARIADB + MYSQL,
    "duckdb": DUCKDB,
}
# The last row is all nulls.
ROWS = 5


def load_columns(database, columns, source="table: t"):
    """Make a table with a column `cN` for each type and its values, and load it."""
    definitions = ", ".join(f"c{n} {column_type}" for n, (column_type, _) in enumerate(columns))
    database.run(f"CREATE TABLE t (id int, {definitions})")
    padded = [[*values, *["NULL"] * ROWS] for _, values in columns]
    for row in range(ROWS):
        database.run(f"INSERT INTO t VALUES ({row}, {', '.join(cells[row] for cells in padded)})")
    return build(f"""
        databases: {{shop: "{database.url}"}}
        sources: {{t: {{database: shop, {source}}}}}
        nodes: [{{label: N, from: t, key: id}}]
    """)


@pytest.mark.parametrize("source", ["table: t", "query: SELECT * FROM t"])
def test_every_type_loads_exactly_or_as_its_text(database, source):
    if database.kind == "postgresql":
        database.run(
            "CREATE TYPE mood AS ENUM ('ok')",
            "CREATE DOMAIN price AS numeric(5, 2)",
            "CREATE TYPE pair AS (a int, b text)",
        )
    cases = CASES[database.kind]
    nodes = load_columns(database, cases, source).of("N")
    assert len(nodes) == ROWS
    for number, (column_type, properties) in enumerate(cases):
        loaded = [node[f"c{number}"] for node in nodes if f"c{number}" in node]
        assert repr(loaded) == repr(list(properties.values())), column_type


@pytest.mark.on("postgresql", "duckdb")
@pytest.mark.parametrize("column_type", ["date", "timestamp", "timestamptz", "timestamp(0)"])
def test_a_row_with_an_infinite_date_is_rejected_by_name(database, column_type):
    graph = load_columns(database, [(column_type, ["'infinity'", "'2024-01-01'", "'-infinity'"])])
    assert graph.reasons == [(row, "c0 is infinity, or as far off") for row in (1, 3)]


@pytest.mark.on("duckdb")
@pytest.mark.parametrize("column", [("timestamp_ns", ["'infinity'"]), ("date[]", ["['infinity']"])])
def test_infinity_is_found_in_lists_and_in_nanoseconds(database, column):
    assert load_columns(database, [column]).reasons == [(1, "c0 is infinity, or as far off")]
