"""Work out each file's order of day and month, and its decimal mark.

One column that reads in only one way is a *clue* to how its whole file is written. A file without a
clue follows the other files of its source, if those agree.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from cormel_import.formats.text.dates import DAY_FIRST, MONTH_FIRST
from cormel_import.sources.tables.mapping.model import Source

ORDERS = (DAY_FIRST, MONTH_FIRST)
# In place of a decimal mark, for a file without a clue among files that disagree.
UNSETTLED = "unsettled"

# The clues are the two orders and these. A database's load record stores them by name.
_DECIMAL_COMMA = "decimal comma"
_DECIMAL_POINT = "decimal point"
_THOUSANDS_COMMA = "thousands comma"
_COMMA_SEPARATED = "comma separated"
_BOTH_ORDERS = "both orders"
_DECLARED = "declared "
_MARK_CLUES = frozenset([_DECIMAL_COMMA, _DECIMAL_POINT, _THOUSANDS_COMMA])


@dataclass(frozen=True)
class Observation:
    """The spellings that all a column's values in one file fit, and that file's clues."""

    spellings: frozenset[str]
    clues: frozenset[str]


@dataclass(frozen=True)
class Conventions:
    """How a column is written in one file, as far as that is known."""

    order: str | None
    decimal: str | None
    is_decimal_declared: bool = False
    # Whether nothing speaks for a decimal point or against it.
    is_decimal_open: bool = False


def orders_of(spellings: Collection[str]) -> list[str]:
    """List the orders of day and month in which all of a column's values are dates."""
    return [order for order in ORDERS if f"{order} with time" in spellings]


def clues_of(
    source: Source, columns: Iterable[frozenset[str]], separator: str | None
) -> frozenset[str]:
    """Collect one file's clues from the spellings of its columns, and from the mapping."""
    clues = {f"{_DECLARED}{value}" for value in (source.date_order, source.decimal) if value}
    for spellings in columns:
        if len(orders := orders_of(spellings)) == 1:
            clues.update(orders)
        if "thousands" in spellings and not spellings & {"comma", "groups"}:
            clues.add(_DECIMAL_POINT if spellings & {"float", "versions"} else _THOUSANDS_COMMA)
        # Where commas separate the cells, they are hardly decimal marks.
        if "comma" in spellings and not spellings & {"thousands", "spaced"} and separator != ",":
            clues.add(_DECIMAL_COMMA)
    if separator == ",":
        clues.add(_COMMA_SEPARATED)
    if clues.issuperset(ORDERS):
        clues.add(_BOTH_ORDERS)
    return frozenset(clues)


def conventions_for(
    observations: Collection[Observation], source_clues: frozenset[str]
) -> dict[Observation, Conventions]:
    """Return the conventions of each file that has one column."""
    shown = (orders_of(observation.spellings) for observation in observations)
    column_orders = frozenset(orders[0] for orders in shown if len(orders) == 1)
    return {
        observation: Conventions(
            _order(observation.clues, column_orders, source_clues),
            _decimal(observation.clues, source_clues),
            _declared(observation.clues, ",.") is not None,
            not (
                source_clues & _MARK_CLUES
                or _declared(source_clues, ",.")
                or _COMMA_SEPARATED in observation.clues
            ),
        )
        for observation in observations
    }


def _declared(clues: frozenset[str], choices: Iterable[str]) -> str | None:
    return _only(choice for choice in choices if f"{_DECLARED}{choice}" in clues)


def _only(choices: Iterable[str]) -> str | None:
    found = list(choices)
    return found[0] if len(found) == 1 else None


def _order(file: frozenset[str], column: frozenset[str], source: frozenset[str]) -> str | None:
    # If one file has both orders, they go by column and not by file.
    nearest_first = (column,) if _BOTH_ORDERS in source else (file, source)
    shown = (_only(clues.intersection(ORDERS)) for clues in nearest_first)
    return _declared(file, ORDERS) or next(filter(None, shown), None) or _declared(source, ORDERS)


def _decimal(file: frozenset[str], source: frozenset[str]) -> str | None:
    if declared := _declared(file, ",."):
        return declared
    if mark := _mark_shown(file):
        return mark
    if file & {*_MARK_CLUES, _COMMA_SEPARATED}:
        return "." if _mark_shown(source) == "." else None
    if _DECIMAL_COMMA in source and len(source & _MARK_CLUES) > 1:
        return UNSETTLED
    return _mark_shown(source) or _declared(source, ",.")


def _mark_shown(clues: frozenset[str]) -> str | None:
    if clues & _MARK_CLUES == {_DECIMAL_COMMA}:
        return ","
    return "." if _THOUSANDS_COMMA in clues else None
