"""Columns of nested values must hold what Python would, from JSON and from data frames."""

import datetime
import json
import random
from decimal import Decimal

import polars as pl
import pytest

from cormel_import.sources.spans.values.columns import Values, distinct
from cormel_import.sources.spans.values.loading import (
    InvalidCellError,
    load_cells,
    load_series,
    load_texts,
)
from cormel_import.sources.spans.values.tree import ValueTree

SCALARS = [
    *(None, True, False, 0, -1, 2**63 - 1, -(2**63), 2**63, -(10**30), 1.0, -0.0, 1e-300, 0.1),
    *("", "a", 'q"\\/\n\0', "é𝄞", "longer than two words of text", float("inf"), float("-inf")),
]


def random_value(rng, depth=3):
    size = rng.randrange(4)
    match rng.randrange(4) if depth else 0:
        case 1:
            return [random_value(rng, depth - 1) for _ in range(size)]
        case 2:
            names = rng.sample(["", "a", "é", "a longer name", "a longer game"], size)
            return {name: random_value(rng, depth - 1) for name in names}
    return rng.choice(SCALARS)


def parse_cells(*texts):
    return load_cells(Values.from_python(ValueTree(), texts)).to_list()


def test_json_is_parsed_as_python_parses_it_and_equal_values_are_found():
    rng = random.Random(1)
    values = [[random_value(rng)] for _ in range(2_000)]
    texts = [
        json.dumps(value, indent=rng.choice([None, 1]), ensure_ascii=rng.random() < 0.5)
        for value in values
    ]
    column = load_texts(ValueTree(), pl.Series(texts))
    assert repr(column.to_list()) == repr(values)
    first_rows, places = distinct(column)
    assert [repr(values[row]) for row in first_rows[places]] == list(map(repr, values))
    assert len(first_rows) < len(values) / 2


def test_a_mutated_cell_is_read_as_python_reads_it_or_refused():
    rng = random.Random(2)
    for _ in range(2_000):
        text = json.dumps([random_value(rng)], ensure_ascii=False)
        place = rng.randrange(len(text))
        text = text[:place] + rng.choice(["", *'[]{}",:\\-.e0 \0']) + text[place + 1 :]
        try:
            expected = [[], json.loads(text), {}]
        except ValueError:
            with pytest.raises(InvalidCellError) as raised:
                parse_cells("[]", text, "{}")
            assert raised.value.row == 1
        else:
            assert repr(parse_cells("[]", text, "{}")) == repr(expected)


def test_cells_may_have_single_quotes_from_their_first_string_on():
    assert parse_cells(r"""[{'a':'it\'s\n"', "b": 1}]""") == [[{"a": "it's\n\"", "b": 1}]]
    for text in ("""["a", 'b']""", "['a]", "['a\\"):
        with pytest.raises(InvalidCellError):
            parse_cells(text, "['b']")


def test_many_small_values_outgrow_the_first_guess_of_their_number():
    assert parse_cells(json.dumps([[]] * 10_000, separators=",:")) == [[[]] * 10_000]


@pytest.mark.parametrize(
    "series",
    [
        pl.Series(["a", None, ""]),
        pl.Series(["a", None, "a"], dtype=pl.Categorical),
        pl.Series([b"\xff", None]),
        pl.Series([True, None, False]),
        pl.Series([1, None, 2**64 - 1], dtype=pl.UInt64),
        pl.Series([0.1, None], dtype=pl.Float32),
        pl.Series([Decimal("1.50"), None]),
        pl.Series([datetime.date(2024, 1, 31), None]),
        pl.Series([["a"], None, [], [None, "b"]]),
        pl.Series([[1, 2], None], dtype=pl.Array(pl.Int8, 2)),
        pl.Series([{"a": [1], "b": {"c": None}}, None, {"a": None, "b": None}]),
        pl.Series([{"a": "1"}, None, {}, {"b": None}], dtype=pl.Map(pl.String, pl.String)),
    ],
    ids=lambda series: str(series.dtype),
)
def test_a_column_of_any_type_keeps_its_values(series):
    for part in (series, series[1:], pl.concat([series, series]), series.clear()):
        assert repr(load_series(ValueTree(), part).to_list()) == repr(part.to_list())
