"""Infer each file's conventions: its order of day and month, and its decimal mark.

A column that can be read in only one way is a *clue* to how its whole file is written. A file
without a clue follows the other files of its source, if those agree.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from cormel_import.formats.text.dates import DAY_FIRST, MONTH_FIRST
from cormel_import.sources.tables.mapping.model import Source

DATE_ORDERS = (DAY_FIRST, MONTH_FIRST)
# In place of a decimal mark, for a file without a clue among files that disagree.
CONFLICTING = "conflicting"

_DECIMAL_MARKS = (",", ".")
# The clues are the two date orders and these. A database's load record stores them by name.
_DECIMAL_COMMA = "decimal comma"
_DECIMAL_POINT = "decimal point"
_THOUSANDS_COMMA = "thousands comma"
_COMMA_SEPARATED = "comma separated"
_BOTH_ORDERS = "both orders"
# This is followed by the `date_order` or the `decimal` that the mapping declares.
_DECLARED_PREFIX = "declared "
_DECIMAL_CLUES = frozenset([_DECIMAL_COMMA, _DECIMAL_POINT, _THOUSANDS_COMMA])


@dataclass(frozen=True)
class Observation:
    """Says how one file writes a column: the formats that all its values fit, and any clues."""

    formats: frozenset[str]
    clues: frozenset[str]


@dataclass(frozen=True)
class Conventions:
    """Holds the conventions that apply to a column in one file.

    None means that one is not known.
    """

    date_order: str | None
    decimal_mark: str | None
    is_decimal_declared: bool = False
    # Whether there is no evidence at all for a decimal point or against it.
    is_decimal_unknown: bool = False


def possible_date_orders(formats: Collection[str]) -> list[str]:
    """List the orders of day and month in which all of a column's values are dates."""
    return [order for order in DATE_ORDERS if f"{order} with time" in formats]


def collect_clues(
    source: Source, column_formats: Iterable[frozenset[str]], separator: str | None
) -> frozenset[str]:
    """Collect one file's clues from the formats of its columns, and from the mapping."""
    clues = {f"{_DECLARED_PREFIX}{value}" for value in (source.date_order, source.decimal) if value}
    for formats in column_formats:
        orders = possible_date_orders(formats)
        if len(orders) == 1:
            clues.update(orders)
        if "thousands" in formats and not formats & {"comma", "groups"}:
            clues.add(_DECIMAL_POINT if formats & {"float", "versions"} else _THOUSANDS_COMMA)
        # Where commas separate the cells, they are hardly decimal marks.
        if "comma" in formats and not formats & {"thousands", "spaced"} and separator != ",":
            clues.add(_DECIMAL_COMMA)
    if separator == ",":
        clues.add(_COMMA_SEPARATED)
    if clues.issuperset(DATE_ORDERS):
        clues.add(_BOTH_ORDERS)
    return frozenset(clues)


def conventions_for(
    observations: Collection[Observation], source_clues: frozenset[str]
) -> dict[Observation, Conventions]:
    """Return the conventions for each observation of one column."""
    possible_orders = (possible_date_orders(observation.formats) for observation in observations)
    column_clues = frozenset(orders[0] for orders in possible_orders if len(orders) == 1)
    has_decimal_clue = source_clues & _DECIMAL_CLUES or _declared(source_clues, _DECIMAL_MARKS)
    return {
        observation: Conventions(
            date_order=_date_order(observation.clues, column_clues, source_clues),
            decimal_mark=_decimal_mark(observation.clues, source_clues),
            is_decimal_declared=_declared(observation.clues, _DECIMAL_MARKS) is not None,
            is_decimal_unknown=not (has_decimal_clue or _COMMA_SEPARATED in observation.clues),
        )
        for observation in observations
    }


def _date_order(
    file_clues: frozenset[str], column_clues: frozenset[str], source_clues: frozenset[str]
) -> str | None:
    """Return a file's date order: as declared, or else as the nearest unambiguous clues show it."""
    if declared := _declared(file_clues, DATE_ORDERS):
        return declared
    # If one file has both orders, they go by column and not by file.
    nearest_first = (column_clues,) if _BOTH_ORDERS in source_clues else (file_clues, source_clues)
    for clues in nearest_first:
        if order := _sole_item(clues.intersection(DATE_ORDERS)):
            return order
    return _declared(source_clues, DATE_ORDERS)


def _decimal_mark(file_clues: frozenset[str], source_clues: frozenset[str]) -> str | None:
    """Return a file's decimal mark: as declared, by its own clues, or else by the other files'."""
    if mark := _declared(file_clues, _DECIMAL_MARKS) or _evident_mark(file_clues):
        return mark
    if file_clues & {*_DECIMAL_CLUES, _COMMA_SEPARATED}:
        # Its own clues are too weak to decide, but they rule out a comma from the other files.
        return "." if _evident_mark(source_clues) == "." else None
    if _DECIMAL_COMMA in source_clues and len(source_clues & _DECIMAL_CLUES) > 1:
        return CONFLICTING
    return _evident_mark(source_clues) or _declared(source_clues, _DECIMAL_MARKS)


def _evident_mark(clues: frozenset[str]) -> str | None:
    """Return the decimal mark if the clues show what a comma within a number means."""
    if clues & _DECIMAL_CLUES == {_DECIMAL_COMMA}:
        return ","
    return "." if _THOUSANDS_COMMA in clues else None


def _declared(clues: frozenset[str], choices: Iterable[str]) -> str | None:
    """Return the choice that the mapping has declared, if it has declared exactly one."""
    return _sole_item([choice for choice in choices if f"{_DECLARED_PREFIX}{choice}" in clues])


def _sole_item(items: Collection[str]) -> str | None:
    return next(iter(items)) if len(items) == 1 else None
