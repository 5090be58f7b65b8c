"""For random mappings and edits, a load of day 1 and a sync of day 2 equal a load of day 2.

A bulk load takes seconds, so all the cases are in one mapping, each with labels of its own.
"""

import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import polars as pl
import pytest
from servers import stopping
from syncing import changes, last_transaction, typed_graph

from cormel_import import tables_load, tables_sync
from cormel_import.engine.keyed import ranges
from cormel_import.neo4j.bolt.keyed.sync import scans

NAN = float("nan")
MOMENTS = [datetime(1960, 1, 1), datetime(2024, 10, 27, 0, 30), datetime(2024, 10, 27, 1, 30, 0, 500_000), datetime(2050, 7, 1, 10, 0, 10, 120)]  # fmt: skip
ZONED = [moment.replace(tzinfo=UTC) for moment in MOMENTS]
# By name, a column's type and some values.
COLUMNS = {
    "integer": (pl.Int64, [0, 1, -(2**63), 2**53 + 1, 2**53]),
    "double": (pl.Float64, [1.0, 0.1, 0.1 + 0.2, 1e300, 5e-324, NAN, float("-inf")]),
    "single": (pl.Float32, [0.1, 1.0, 16777216.0, NAN]),
    "decimal": (pl.Decimal(30, 2), [Decimal("1.10"), Decimal("2"), Decimal("12345678901234567890.12")]),
    "text": (pl.String, ["", "1", "a'b\"c\\u0041", "é\n\U0001f600", "[1]"]),
    "boolean": (pl.Boolean, [True, False]),
    "bytes": (pl.Binary, [b"\0", b"\xff\x01"]),
    "date": (pl.Date, [date(1, 1, 1), date(2024, 2, 29), date(9999, 12, 31)]),
    "time": (pl.Time, [time(0), time(10, 0, 1, 500)]),
    "local": (pl.Datetime("ns"), MOMENTS),
    "utc": (pl.Datetime("us", "UTC"), ZONED),
    "zoned": (pl.Datetime("us", "Europe/Paris"), ZONED),
    "duration": (pl.Duration("us"), [timedelta(0), timedelta(days=2, seconds=1.5), -timedelta(seconds=0.25)]),
    "integers": (pl.List(pl.Int64), [[], [1], [1, 2], [1, None]]),
    "doubles": (pl.List(pl.Float64), [[], [1.0], [NAN], [NAN, 0.1], [NAN, 0.2]]),
    "texts": (pl.List(pl.String), [[], [""], ["a", "b\x1f"]]),
    "dates": (pl.List(pl.Date), [[date(2024, 1, 1)], [date(2024, 1, 1), date(2024, 1, 2)]]),
    "record": (pl.List(pl.Struct({"a": pl.Int64})), [[{"a": 1}], [{"a": 2}]]),
    "degrees": (pl.Float64, [0.0, 45.5, -0.1]),
    "offset_text": (pl.String, ["2024-01-01T10:00+01:00", "2024-01-01T10:00:00+01:00", "2024-01-01T09:00Z"]),
    "time_text": (pl.String, ["10:00+05:30", "04:30Z"]),
    "term_text": (pl.String, ["P1Y2M", "P14M", "P1D", "PT24H"]),
    "point_text": (pl.String, ["{x: 1.0, y: 2.0, crs: 'cartesian'}", "{x: 1, y: 2, z: 3, crs: 'wgs-84-3d'}"]),
}  # fmt: skip
PROPERTIES = {name: name for name in COLUMNS} | {
    "degrees": {"latitude": "degrees", "longitude": "degrees"},
    "offset_text": {"type": "datetime", "value": "offset_text"},
    "time_text": {"type": "time", "value": "time_text"},
    "term_text": {"type": "duration", "value": "term_text"},
    "point_text": {"type": "point", "value": "point_text"},
    "mixed": [f"CASE WHEN {test} boolean THEN 1{cast} END" for test, cast in (("", ""), ("NOT", "::DOUBLE"))],
}  # fmt: skip
# Each turns the numbers of rows into keys.
KEYS = [
    lambda numbers: numbers,
    lambda numbers: "k" + numbers.cast(pl.String),
    lambda numbers: numbers / 4,
    lambda numbers: numbers.cast(pl.Date),
    lambda numbers: (numbers * 30_500).cast(pl.Datetime("ms", "Asia/Tokyo")),
    lambda numbers: numbers.cast(pl.String).cast(pl.Binary),
]
NODE_COUNT = 30


def random_values(generator):
    return {name: generator.choice([*values, None]) for name, (_, values) in COLUMNS.items()}


def edited(generator, rows):
    """Return most of the rows, some of them with another value."""
    kept = [dict(row) for row in rows if generator.random() < 0.8]
    for row in generator.sample(kept, len(kept) // 2):
        name = generator.choice(list(COLUMNS))
        row[name] = random_values(generator)[name]
    return kept


def random_days(generator, case):
    """Return the tables `nodes` and `links` of each of two days, as frames."""
    to_key = KEYS[case % len(KEYS)]

    def new_nodes(numbers, kinds):
        return [
            {"id": n, "kind": f"Kind{case}{generator.choice(kinds)}", "mood": f"Mood{generator.choice(kinds)}"}
            | random_values(generator)
            for n in numbers
        ]  # fmt: skip

    def new_links(ids, kinds):
        # Few pairs have many relationships.
        ends = [
            generator.choices(generator.choice([ids, ids[:1], ids[:2]]), k=2) for _ in range(90)
        ]
        return [{"a": a, "b": b, "kind": f"LINK{case}{generator.choice(kinds)}"} | random_values(generator) for a, b in ends]  # fmt: skip

    def as_frames(nodes, links):
        dtypes = {name: dtype for name, (dtype, _) in COLUMNS.items()}
        return {
            f"nodes{case}": pl.DataFrame(nodes, schema_overrides=dtypes).with_columns(to_key(pl.col("id")).name.keep(), code=pl.col("id") + 100),
            f"links{case}": pl.DataFrame(links, schema_overrides=dtypes).with_columns(to_key(pl.col("a", "b")).name.keep(), code=pl.col("b") + 100),
        }  # fmt: skip

    nodes = new_nodes(range(NODE_COUNT), "AB")
    links = new_links(list(range(NODE_COUNT)), "AAAB")
    later_nodes = [
        row for row in edited(generator, nodes) if not row["kind"].endswith("B") or case % 2
    ]
    later_nodes += new_nodes(range(NODE_COUNT, NODE_COUNT + 5), "AC")
    for row in later_nodes[::3]:
        row["mood"] = generator.choice(["MoodC", None])
    ids = [row["id"] for row in later_nodes]
    later_links = [row for row in edited(generator, links) if {row["a"], row["b"]} <= set(ids) and row["kind"].endswith("A")]  # fmt: skip
    later_links += new_links(ids, "AC")[:20] + later_links[:3]
    return as_frames(nodes, links), as_frames(later_nodes, later_links)


def random_entries(generator, case):
    """Return a node entry and two relationship entries. The first case has every property."""

    def some_properties():
        count = generator.choice([0, 1, 3, 8]) if case else len(PROPERTIES)
        return dict(generator.sample(sorted(PROPERTIES.items()), count))

    group = f"Any{case}"
    node = {
        "from": f"nodes{case}",
        "label": generator.choice([f"Kind{case}", {"from": "kind"}]),
        "labels": [group, *generator.choice([[], [{"from": "mood"}]])],
        "key": "id",
        "properties": {"id": "id", "code": "code"} | some_properties(),
    }
    link = {
        "from": f"links{case}",
        "type": generator.choice([f"LINK{case}", {"from": "kind"}]),
        "start": {group: "a"},
        "end": generator.choice([{group: "b"}, {group: {"code": "code"}}]),
        "properties": some_properties(),
    }
    if "mixed" not in link["properties"]:
        link["repeats"] = generator.choice(["keep", "keep", "merge"])
    tags = {
        "from": f"links{case}",
        "type": f"TAGGED{case}",
        "start": {f"Tag{case}": {"name": "a"}},
        "end": {f"Tag{case}": {"name": "b"}},
        "missing": "create",
    }
    for entry in (node, link):
        if generator.random() < 0.3:
            entry["scope"] = {"owner": case}
    return [node], [link, tags]


@pytest.mark.parametrize(
    ("seed", "cases"), [(0, 6), pytest.param(1, 12, marks=pytest.mark.extended)]
)
def test_a_load_and_a_sync_equal_a_load_of_the_second_day(db, tmp_path, monkeypatch, seed, cases):
    generator = random.Random(seed)
    mapping = {"nodes": [], "relationships": []}
    first_day, second_day = {}, {}
    for case in range(cases):
        nodes, relationships = random_entries(generator, case)
        mapping["nodes"] += nodes
        mapping["relationships"] += relationships
        first, second = random_days(generator, case)
        first_day |= first
        second_day |= second
    with stopping(tmp_path / "fresh") as fresh:
        assert not tables_load(mapping, sources=second_day, db=fresh).rejected
        expected = typed_graph(fresh)
    tables_load(mapping, sources=first_day, db=db)

    def assert_writes_nothing(sources):
        transaction = last_transaction(db)
        assert changes(tables_sync(mapping, sources=sources, db=db)) == {}
        assert last_transaction(db) == transaction

    assert_writes_nothing(first_day)
    # With these, the tables are read in several pages and joined in several ranges.
    monkeypatch.setattr(scans, "MAX_UNPAGED", 20)
    monkeypatch.setattr(scans, "IDS_PER_PAGE", 4)
    monkeypatch.setattr(ranges, "BYTES_PER_STEP", 8_000)
    run = tables_sync(mapping, sources=second_day, db=db)
    assert {change.split()[1] for change in changes(run)} == {"created", "updated", "deleted"}
    actual = typed_graph(db)
    assert (actual - expected, expected - actual) == ({}, {})
    assert_writes_nothing(second_day)
