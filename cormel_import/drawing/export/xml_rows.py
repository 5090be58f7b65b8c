"""Turn the rows of a table into XML elements, by filling in a template.

Building an element for each row is slow. So the rows that have the same null columns share one
element, which is refilled for each of them. That is five times as fast.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from cormel_import.formats.text.xml_characters import make_xml_safe
from cormel_import.graph.tables import END, ID, START

_ROWS_PER_BATCH = 20_000

# An element of lxml.
Element = Any


class Slot(NamedTuple):
    """Holds the place in a template that one column fills."""

    element: Element
    # None stands for the element's text.
    attribute: str | None


# Given some column names, this returns a new element and a slot for each of those columns.
TemplateBuilder = Callable[[list[str]], tuple[Element, list[Slot]]]


def row_elements(table: pl.DataFrame, build_template: TemplateBuilder) -> Iterator[Element]:
    """Yield an element for each row. Write it before taking the next, which may overwrite it."""
    templates: dict[tuple[int, ...], tuple[Element, list[Slot]]] = {}
    columns = table.columns
    for batch in table.iter_slices(_ROWS_PER_BATCH):
        for filled, texts in _filled_cells(batch):
            if filled not in templates:
                templates[filled] = build_template([columns[i] for i in filled])
            element, slots = templates[filled]
            for (target, attribute), text in zip(slots, texts, strict=True):
                if attribute:
                    target.set(attribute, text)
                else:
                    target.text = text
            yield element


def _filled_cells(table: pl.DataFrame) -> Iterator[tuple[tuple[int, ...], list[str]]]:
    """Yield for each row the numbers of its columns that are not null, and their XML text.

    Null cells are never converted, since a table of attributes may have little else.
    """
    rows_by_column = [column.is_not_null().arg_true().to_numpy() for column in table]
    rows = np.concatenate(rows_by_column)
    order = np.argsort(rows, kind="stable")
    column_numbers = np.repeat(np.arange(table.width), list(map(len, rows_by_column)))
    numbers = column_numbers[order].tolist()
    texts = pl.concat(_to_text(column.drop_nulls()) for column in table).gather(order).to_list()
    ends = np.bincount(rows, minlength=len(table)).cumsum().tolist()
    for start, end in pairwise([0, *ends]):
        yield tuple(numbers[start:end]), texts[start:end]


def _to_text(column: pl.Series) -> pl.Series:
    """Convert a column to XML text. Node ids get the prefix `n`."""
    name = column.name
    text = pl.format("n{}", name) if name in (ID, START, END) else _column_text(name, column.dtype)
    return column.to_frame().select(text).to_series()


def _column_text(name: str, dtype: pl.DataType) -> pl.Expr:
    column = pl.col(name)
    if dtype == pl.List:
        return make_xml_safe(column.cast(pl.List(pl.String)).list.join(","))
    if dtype.is_float():
        # The tools are written in Java, which spells it out.
        return column.cast(pl.String).str.replace("inf", "Infinity", literal=True)
    return make_xml_safe(column) if dtype == pl.String else column.cast(pl.String)
