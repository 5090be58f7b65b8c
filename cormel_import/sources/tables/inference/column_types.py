"""Decide how each column of text is read. What reads in two ways stays text, with a note.

Each file may write its dates and numbers in its own way, so each gets its own spelling of a column.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from cormel_import.formats.column_names import name_of
from cormel_import.formats.tabular.type_inference import SPELLINGS
from cormel_import.sources.tables.inference.conventions import (
    ORDERS,
    UNSETTLED,
    Conventions,
    Observation,
    conventions_for,
    orders_of,
)
from cormel_import.sources.tables.inference.reshaping import by_column
from cormel_import.sources.tables.mapping.errors import Mistake
from cormel_import.sources.tables.mapping.model import Source

_NOTES: dict[tuple[str, ...], str] = {
    ("dmy with time",): "its dates read in two ways. Give their `date_order`: dmy or mdy",
    ("short year",): "its years have two digits. Read it with DATE(column, '%d/%m/%y') or the like",
    ("versions",): (
        "two of its values, such as 3.1 and 3.10, would be one number. If they are, give it the "
        "type float in `types`"
    ),
    ("comma", "groups"): 'if it holds numbers, give their `decimal` mark: "," or "."',
    ("long numbers",): (
        "a float would round some of its numbers. To accept that, give it the type float in `types`"
    ),
    ("gaps", "comma gaps"): (
        "it has words such as NA. If they stand for no value, list them in `nulls`"
    ),
    ("date forms",): (
        "its dates are written in several forms, or some do not exist. To set aside those that do "
        "not fit, give it a type in `types`"
    ),
    ("date gaps", "boolean gaps"): (
        "it has values such as NULL, 0000-00-00 or infinity. If they stand for no value, list "
        "them in `nulls`"
    ),
    ("units",): (
        "it has signs such as $, % or brackets. For numbers, REPLACE those and CAST the rest"
    ),
}
_POINT_SPELLINGS = ("whole", "float", "groups", "thousands")
# The types that a spelling can give, in the order in which they are preferred.
_RESULTS = {
    spelling.result: spelling.family for spelling in SPELLINGS.values() if spelling.family != "text"
}


@dataclass(frozen=True)
class Seen:
    """What the survey found in a column, across all files.

    `observations` has one for each way in which a file writes it. It is empty if it has no values.
    """

    dtype: Any
    observations: tuple[Observation, ...] = ()
    # Whether its pieces have different types.
    is_mixed: bool = False
    # Whether rows that a type in the mapping rejects were left out of the survey.
    has_misfits: bool = False
    declared_type: str | None = None


@dataclass(frozen=True)
class Column:
    """It is read as `dtype`, and then by its spelling. `is_forced` if some values may lack that."""

    dtype: Any
    spelling: str | None = None
    is_forced: bool = False
    note: str | None = None
    is_mixed: bool = False
    # Whether `2.500` was taken for 2.5 only because nothing showed a decimal comma.
    is_assumed: bool = False
    # Whether it stays text, but has all its dates as `2024-03-01`, so that equal dates are equal.
    has_iso_dates: bool = False

    @property
    def prints_otherwise(self) -> bool:
        """Tell whether its values, made text again, could lose digits or an offset from UTC."""
        if self.is_forced or self.spelling in (None, "short", "integer"):
            return False
        return self.spelling == "offset" or SPELLINGS[self.spelling].family in ("integer", "float")

    @property
    def is_text(self) -> bool:
        """Or anything else that has no fixed size."""
        return self.dtype in (pl.String, pl.Binary, pl.List) and not self.spelling


# The spelling by which a column is read in each of the ways in which it is written.
Readings = dict[Observation, str | None]


def choose_type(
    source: Source, name: str, seen: Seen, earlier: Collection[Observation], clues: frozenset[str]
) -> tuple[Column, Readings]:
    """Choose the type that holds a column's values in all files, and those of `earlier` loads.

    `clues` are those that all the source's files give to their conventions.
    """
    observations = list(dict.fromkeys([*earlier, *seen.observations]))
    conventions = conventions_for(observations, clues)
    usable = {one: _usable_spellings(one, conventions[one]) for one in observations}
    if seen.declared_type:
        todays = {one: usable[one] for one in seen.observations}
        return _declared(source, name, seen, seen.declared_type, todays, conventions)
    is_text = seen.dtype == pl.String and seen.observations
    readings = _common_readings(usable, _RESULTS) if is_text else None
    if readings is None:
        note = _note(source, name, usable) if is_text else None
        is_typed_in_each_file = is_text and len(usable) > 1 and all(usable.values())
        if not note and (is_typed_in_each_file or (seen.is_mixed and seen.dtype == pl.String)):
            why = "no one type holds all its values"
            note = f"In {source.name}, {name_of(name)} becomes text: {why}."
        is_iso = all("iso date gaps" in one.spellings for one in usable)
        column = Column(seen.dtype, note=note, is_mixed=seen.is_mixed, has_iso_dates=is_iso)
        return column, dict.fromkeys(usable)
    is_assumed = any(
        readings[one] in ("whole", "float")
        and "comma" in one.spellings
        and "short" not in one.spellings
        and conventions[one].is_decimal_open
        for one in seen.observations
    )
    spelling = _most_general(readings[one] for one in seen.observations)
    column = Column(
        seen.dtype, spelling, seen.has_misfits, is_mixed=seen.is_mixed, is_assumed=is_assumed
    )
    return column, readings


def _usable_spellings(observation: Observation, conventions: Conventions) -> list[str]:
    """List the spellings that fit its values and its file's conventions, the preferred first."""
    spellings = observation.spellings
    orders = orders_of(spellings)
    order = orders[0] if len(orders) == 1 else conventions.order
    mark = conventions.decimal
    # Without a comma anywhere, `612 345 678` may as well be a phone number.
    if "spaced" in spellings and "float" not in spellings and not conventions.is_decimal_declared:
        mark = None

    def is_usable(name: str) -> bool:
        if name.startswith(ORDERS):
            return order is not None and name.startswith(order)
        if (
            name in _POINT_SPELLINGS
            and "comma" in spellings
            and "short" not in spellings
            and mark in (",", UNSETTLED)
        ):
            return False
        if name in ("groups", "thousands"):
            return mark == "." or "groups" not in spellings or "short" in spellings
        return not name.startswith("comma") or mark == ","

    typed = (name for name, spelling in SPELLINGS.items() if spelling.family != "text")
    return [name for name in typed if name in spellings and is_usable(name)]


def _common_readings(
    usable: Mapping[Observation, list[str]], results: Iterable[str]
) -> Readings | None:
    """Find the first of these types that every file's values can be read as."""
    for result in results:
        readings: Readings = {
            observation: next((name for name in names if SPELLINGS[name].result == result), None)
            for observation, names in usable.items()
        }
        if all(readings.values()):
            return readings
    return None


def _most_general(spellings: Iterable[str | None]) -> str:
    return max(filter(None, spellings), key=list(SPELLINGS).index)


def _declared(
    source: Source,
    name: str,
    seen: Seen,
    family: str,
    usable: Mapping[Observation, list[str]],
    conventions: Mapping[Observation, Conventions],
) -> tuple[Column, Readings]:
    """Read a column as the type that `types` gives it. Values that do not fit are rejected."""
    is_list = seen.dtype == pl.List and bool(by_column(source.split, [name]))
    dtype = pl.List(pl.String) if is_list else pl.String
    if family == "text":
        return Column(dtype, is_mixed=seen.dtype == pl.Binary), dict.fromkeys(usable)
    results = [result for result, its_family in _RESULTS.items() if its_family == family]
    if usable and (readings := _common_readings(usable, results)):
        return Column(dtype, _most_general(readings.values()), seen.has_misfits), readings
    readings = {}
    for observation, names in usable.items():
        if family in ("date", "datetime") and not names and orders_of(observation.spellings):
            raise Mistake(
                (*source.at, "types"),
                f"the dates of {name_of(name)} read in two ways. Give their `date_order`",
            )
        readings[observation] = _lenient_spelling(family, conventions[observation])
    default = _lenient_spelling(family, Conventions(source.date_order, source.decimal))
    return Column(dtype, _most_general(readings.values()) if readings else default, True), readings


def _lenient_spelling(family: str, conventions: Conventions) -> str:
    if family in ("date", "datetime") and conventions.order:
        return conventions.order if family == "date" else f"{conventions.order} with time"
    if family == "float" and conventions.decimal == ",":
        return "comma"
    return f"any {family}" if f"any {family}" in SPELLINGS else family


def _note(source: Source, name: str, usable: Mapping[Observation, list[str]]) -> str | None:
    """Say why a column stays text, if a key of the mapping could give it a type."""
    untyped = [one.spellings for one, spellings in usable.items() if not spellings]
    for spellings, why in _NOTES.items():
        if untyped and all(fitting.intersection(spellings) for fitting in untyped):
            return f"In {source.name}, {name_of(name)} stays text: {why}."
    return None
