"""Type inference skips values that tell it nothing new, and must still find the same formats."""

import random

import polars as pl
import pytest

from cormel_import.formats.tabular.format_matching import matching_formats
from cormel_import.formats.tabular.repeats import GROUP, VALUE, skip_repeats
from cormel_import.formats.tabular.type_inference import VALUE_FORMATS, normalize_text

TEMPLATES = [
    "#",
    "-###",
    "#.###",
    "##.#0",
    "############",
    "#,###",
    "#e+###",
    "2024-0#-3#",
    "##/0#/2024",
    "2024-02-2# 1#:##:0#",
    "#0#4-03-01T2#:00:00Z",
    "2024-03-01T10:00:0#.######00#",
    "2024-03-01T10:00:00.#+0#:00",
    "1#.02.2024 0#:30:##",
    "0000-00-00 0#:00:00",
]


def as_rows(groups):
    rows = [(value, number) for number, values in enumerate(groups) for value in values]
    return pl.DataFrame(rows, {VALUE: pl.String, GROUP: pl.UInt32}, orient="row")


def formats_by_testing_every_value(values):
    texts = normalize_text(pl.Series(VALUE, values)).to_frame()
    fitting = set()
    for name, value_format in VALUE_FORMATS.items():
        converted = texts.select(value_format.convert_or_null(pl.col(VALUE))).to_series()
        if not name.startswith("any ") and not converted.has_nulls() and name not in fitting:
            fitting |= {name, *value_format.implies}
    return fitting


@pytest.mark.parametrize("template", TEMPLATES)
def test_each_group_gets_the_formats_that_all_its_values_fit(template):
    rng = random.Random(template)

    def value(digits):
        return "".join(
            rng.choice(digits) if character == "#" else character for character in template
        )

    alphabets = ["0", "1", "01", "12", "19", "0139", "0123456789"]
    groups = [[value(digits) for _ in range(rng.choice([2, 50]))] for digits in alphabets]
    expected = list(map(formats_by_testing_every_value, groups))
    assert matching_formats(as_rows(groups), len(groups), VALUE_FORMATS) == expected
    for values, formats in zip(groups, expected, strict=True):
        assert matching_formats(as_rows([values]), 1, VALUE_FORMATS) == [formats]


def test_a_group_without_values_has_no_formats():
    formats = matching_formats(as_rows([[None], ["x"], []]), 3, VALUE_FORMATS)
    assert formats == [None, frozenset(), None]


def test_only_repeats_within_a_group_are_skipped():
    rows = as_rows([["12", "12", "35", "30", "1-2", "3-4"], ["12"]])
    assert skip_repeats(rows)[VALUE].to_list() == ["12", "35", "30", "1-2", "3-4", "12"]
    assert skip_repeats(rows, by_shape=True)[VALUE].to_list() == ["12", "30", "1-2", "3-4", "12"]
