"""Decide how each column of text is read. What reads in two ways stays text, with a note."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from cormel_import.formats.columns import name_of
from cormel_import.formats.tabular.spellings import SPELLINGS
from cormel_import.sources.tables.mapping import Source
from cormel_import.sources.tables.shaping import find_column

_ORDERS = ("dmy", "mdy")
_NOTES: dict[tuple[str, ...], str] = {
    ("dmy with time",): "its dates read in two ways. Give their `date_order`: dmy or mdy",
    ("short year",): "its years have two digits. Read it with DATE(column, '%d/%m/%y') or the like",
    ("comma", "groups"): 'if it holds numbers, give their `decimal` mark: "," or "."',
    ("gaps",): "it has words such as NA. If they stand for no value, list them in `nulls`",
    ("units",): "it has signs such as $ or %. For numbers, REPLACE those and CAST the rest",
}


@dataclass(frozen=True)
class Seen:
    """A column's type in its file, and the spellings that all its values have, if it has any."""

    dtype: Any
    spellings: frozenset[str] | None
    # Whether its pieces have different types.
    is_mixed: bool = False


@dataclass(frozen=True)
class Column:
    """It is read as `dtype`, and then by its spelling. `is_forced` if some values may lack that."""

    dtype: Any
    spelling: str | None = None
    is_forced: bool = False
    note: str | None = None
    is_mixed: bool = False

    @property
    def is_text(self) -> bool:
        """Or anything else that has no fixed size."""
        return self.dtype in (pl.String, pl.Binary, pl.List) and not self.spelling


def choose_types(source: Source, seen: dict[str, Seen], has_commas: bool) -> dict[str, Column]:
    """`has_commas` says that they separate its cells, so that they are hardly decimal marks."""
    found = [own.spellings for own in seen.values() if own.spellings]
    # One column that reads in only one way tells how the whole source is written.
    orders = {order for own in found if len(fit := _orders(own)) == 1 for order in fit}
    order = source.date_order or (orders.pop() if len(orders) == 1 else None)
    decimal = source.decimal or _decimal_mark(found, has_commas)
    forced = {find_column(name, seen): family for name, family in source.types.items()}
    columns = {}
    for column, own in seen.items():
        is_code = "spaced" in (own.spellings or ()) and "float" not in (own.spellings or ())
        mark = source.decimal if is_code else decimal
        usable = [name for name in SPELLINGS if _is_usable(name, own, order, mark)]
        if family := forced.get(column):
            columns[column] = _forced(own, family, usable, order, decimal)
        elif usable:
            columns[column] = Column(own.dtype, usable[0])
        else:
            columns[column] = Column(
                own.dtype, note=_note(source, column, own), is_mixed=own.is_mixed
            )
    return columns


def _decimal_mark(columns: list[frozenset[str]], has_commas: bool) -> str | None:
    """If some columns show it, and none the other."""
    points = [own for own in columns if "thousands" in own and not own & {"comma", "groups"}]
    commas = [own for own in columns if "comma" in own and not own & {"thousands", "spaced"}]
    if commas and not (points or has_commas):
        return ","
    return "." if any("float" not in own for own in points) else None


def _orders(spellings: frozenset[str]) -> list[str]:
    return [order for order in _ORDERS if f"{order} with time" in spellings]


def _is_usable(name: str, seen: Seen, order: str | None, decimal: str | None) -> bool:
    spellings = seen.spellings or frozenset()
    if name not in spellings or SPELLINGS[name].family == "text":
        return False
    if name.startswith(_ORDERS):
        return (
            name.startswith(order) if order in _orders(spellings) else len(_orders(spellings)) == 1
        )
    if (
        name in ("whole", "float", "groups", "thousands")
        and decimal == ","
        and "comma" in spellings
    ):
        return False
    if name in ("groups", "thousands"):
        return decimal == "." or "groups" not in spellings
    return name != "comma" or decimal == ","


def _forced(
    seen: Seen, family: str, usable: list[str], order: str | None, decimal: str | None
) -> Column:
    if family == "text":
        return Column(pl.String)
    if fitting := [name for name in usable if SPELLINGS[name].family == family]:
        return Column(pl.String, fitting[0])
    local = {"date": order, "datetime": order and f"{order} with time"}
    local["float"] = "comma" if decimal == "," else "any float"
    return Column(pl.String, local.get(family) or family, is_forced=True)


def _note(source: Source, column: str, seen: Seen) -> str | None:
    for spellings, why in _NOTES.items():
        if (seen.spellings or frozenset()).intersection(spellings):
            return f"In {source.name}, {name_of(column)} stays text: {why}."
    return None
