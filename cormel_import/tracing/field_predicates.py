"""Compare a field of a trace with a value that the user has typed, in polars.

These predicates come from `--where`, `--service`, `--event-message` and `--failed where:`. The
module `neo4j.bolt.field_tests` states the same comparisons in Cypher.
"""

import math
import operator
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import polars as pl

from cormel_import.errors import CormelError
from cormel_import.graph.tables import exact_double

EQUALS = "="
DIFFERS = "!="
CONTAINS = "contains"
ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}

# This stands for the errors and warnings of the application events that name a tree.
EVENT_MESSAGE = ":event message"
# The texts that count as numbers. Python, polars and Cypher read this pattern alike.
NUMBER_PATTERN = "[-+]?[0-9]*[.]?[0-9]+([eE][-+]?[0-9]+)?"

# Different integers of this size may become the same float.
_MAX_EXACT_FLOAT = 1 << 53
_COMPARISON = re.compile(
    r"""(?P<field>"[^"]+"|'[^']+'|`[^`]+`|[^\s=!<>"'`]+)
    (?:\s*(?P<symbol>==|!=|<=|>=|=|<|>)\s*|\s+contains\s+)
    (?:"(?P<double>.*)"|'(?P<single>.*)'|(?P<bare>[^\s=!<>"'].*))""",
    re.VERBOSE | re.IGNORECASE,
)
_SECOND_COMPARISON = re.compile(r"(\s(and|or)\s|&&|\|\|).*([=<>]|\scontains\s)", re.IGNORECASE)


@dataclass(frozen=True)
class FieldPredicate:
    """Asks whether some node of a trace has a field whose value compares in some way with `text`.

    Without a `field`, the value is the name of a service. A node without the field never matches.
    """

    field: str | None
    # The value, as the user typed it.
    text: str
    operator: str = EQUALS
    # If this is set, then texts that spell a number are compared with it as numbers.
    number: int | float | None = None

    @classmethod
    def parse(cls, text: str, option: str) -> "FieldPredicate":
        """Return the predicate for a comparison such as `http.response.status_code >= 500`."""
        parts = _COMPARISON.fullmatch(text.strip())
        if not parts:
            raise CormelError(
                f"{option} needs a field, an operator and a value, as in "
                f'"http.response.status_code >= 500", not {text!r}. '
                "The operators are =, !=, <, <=, >, >= and contains."
            )
        value = parts["bare"] or parts["double"] or parts["single"] or ""
        closing_quote = "" if parts["bare"] else text.strip()[-1]
        if closing_quote in value and _SECOND_COMPARISON.search(value):
            raise CormelError(f"{option} takes one comparison, and {text!r} has several.")
        comparison = (parts["symbol"] or CONTAINS).replace("==", EQUALS)
        number = _parse_number(value) if parts["bare"] else None
        if comparison in ORDERINGS and parts["bare"] and number is None:
            raise CormelError(
                f"{option} needs a number after {comparison}, not {value!r}. "
                "To compare texts in alphabetical order, put the value in quotes."
            )
        return cls(parts["field"].strip("\"'`"), value, comparison, number)

    @classmethod
    def event_message(cls, text: str) -> "FieldPredicate":
        """Return the predicate that an error or a warning of a tree's events contains a text."""
        return cls(EVENT_MESSAGE, text, CONTAINS)

    def describe(self) -> str:
        """Return the comparison as a user would write it."""
        value = self.text if self.number is not None else f'"{self.text}"'
        return f"{self.field} {self.operator} {value}"

    def fields(self, service_fields: Sequence[str]) -> Sequence[str]:
        """Return the fields to look in, given those in which the source names services."""
        return [self.field] if self.field else service_fields

    def values(self) -> list[Any]:
        """Return every value that the text may stand for: itself, a boolean or a number."""
        values: list[Any] = [self.text]
        if self.text.lower() in ("true", "false"):
            values.append(self.text.lower() == "true")
        number = _parse_number(self.text)
        return values if number is None else [*values, number]

    @property
    def equals_spelled_numbers(self) -> bool:
        """Return True if a text such as `500.0` equals the value. Long ids must match exactly."""
        return self.number is not None and abs(self.number) < _MAX_EXACT_FLOAT

    def matches(self, column: pl.Series) -> pl.Series:
        """Return whether each row passes. A list passes if one of its items does."""
        if isinstance(column.dtype, pl.List):
            return column.list.eval(self._passes(pl.element(), column.dtype.inner)).list.any()
        return pl.select(self._passes(pl.lit(column), column.dtype)).to_series()

    def _passes(self, column: pl.Expr, dtype: Any) -> pl.Expr:
        if dtype == pl.Float32:
            column = exact_double(column)
        if self.operator == EQUALS:
            return self._equals(column, dtype)
        if self.operator == DIFFERS:
            return column.is_not_null() & ~self._equals(column, dtype).fill_null(False)
        if self.operator == CONTAINS:
            if dtype != pl.String and not dtype.is_integer():
                return _never(column)
            texts = column.cast(pl.String).str.to_lowercase()
            return texts.str.contains(self.text.lower(), literal=True)
        compare = ORDERINGS[self.operator]
        is_ordered: pl.Expr = _never(column)
        if dtype == pl.String and self.number is None:
            is_ordered = compare(column, pl.lit(self.text))
        elif dtype == pl.String and self.number is not None:
            is_ordered = compare(_spelled_numbers(column), self.number)
        elif dtype.is_numeric() and self.number is not None:
            is_ordered = compare(column, self.number) & column.is_not_nan()
        return is_ordered

    def _equals(self, column: pl.Expr, dtype: Any) -> pl.Expr:
        if dtype == pl.String and self.equals_spelled_numbers:
            return _spelled_numbers(column).eq(self.number)
        comparable_types = (int, float) if dtype.is_numeric() else (dtype.to_python(),)
        for value in self.values():
            if type(value) in comparable_types:
                return column.eq(value)
        return _never(column)


def require_known_field(predicate: FieldPredicate, answers: pl.Series, noun: str) -> None:
    """Raise an error if a store's answers are all null, as they are for an unknown field."""
    if not predicate.field or not answers.is_null().all():
        return
    if predicate.field == EVENT_MESSAGE:
        raise CormelError(
            "There are no events to search for a message. Put them in the folder or pass "
            "--events, or for a database run apply-status."
        )
    raise CormelError(
        f"No {noun} has a field {predicate.field!r}, of the {len(answers):,} "
        "searched. `inspect --schema` lists the fields."
    )


def _parse_number(text: str) -> int | float | None:
    with suppress(ValueError):
        integer = int(text)
        if abs(integer) < 1 << 63:
            return integer
    with suppress(ValueError):
        number = float(text)
        if math.isfinite(number):
            return number
    return None


def _spelled_numbers(texts: pl.Expr) -> pl.Expr:
    """Return the number that each text spells, or null."""
    is_number = texts.str.contains(f"^{NUMBER_PATTERN}$")
    return pl.when(is_number).then(texts.cast(pl.Float64, strict=False))


def _never(column: pl.Expr) -> pl.Expr:
    """Return false for every row. A literal would have only one row."""
    return column.is_null() & False
