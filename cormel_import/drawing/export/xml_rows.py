"""Turn the rows of a table into XML elements, by filling in a template.

Building an element for each row is slow. So the rows that have the same null columns share one
element, which is refilled for each of them. That is five times as fast.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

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
    templates: dict[str, tuple[Element, list[tuple[int, Element, str | None]]]] = {}
    for batch in table.iter_slices(_ROWS_PER_BATCH):
        null_patterns = batch.select(pl.concat_str(pl.all().is_null().cast(pl.UInt8))).to_series()
        for null_pattern, row in zip(null_patterns, _to_text(batch).rows(), strict=True):
            if null_pattern not in templates:
                present = [i for i, value in enumerate(row) if value is not None]
                element, slots = build_template([table.columns[i] for i in present])
                bindings = [(i, *slot) for i, slot in zip(present, slots, strict=True)]
                templates[null_pattern] = (element, bindings)
            element, bindings = templates[null_pattern]
            for column, target, attribute in bindings:
                if attribute:
                    target.set(attribute, row[column])
                else:
                    target.text = row[column]
            yield element


def _to_text(table: pl.DataFrame) -> pl.DataFrame:
    """Convert every column to XML text. Node ids get the prefix `n`."""
    node_ids = [pl.format("n{}", name).alias(name) for name in (ID, START, END) if name in table]
    texts = table.select(_column_text(name, dtype) for name, dtype in table.schema.items())
    return texts.with_columns(node_ids)


def _column_text(name: str, dtype: pl.DataType) -> pl.Expr:
    column = pl.col(name)
    if dtype == pl.List:
        return make_xml_safe(column.cast(pl.List(pl.String)).list.join(","))
    if dtype.is_float():
        # The tools are written in Java, which spells it out.
        return column.cast(pl.String).str.replace("inf", "Infinity", literal=True)
    return make_xml_safe(column) if dtype == pl.String else column.cast(pl.String)
