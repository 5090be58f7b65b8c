"""Choose the type of each column from what the scan found in all of a source's files.

Each file may write its dates and numbers in its own way, so a *value format* (see
`formats.tabular.type_inference`) is chosen for each `Observation` of the column, such that all give
one type. A column that is ambiguous stays text, with a note that says how to settle it.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from cormel_import.formats.column_names import name_of
from cormel_import.formats.tabular.type_inference import VALUE_FORMATS
from cormel_import.sources.tables.inference.conventions import (
    CONFLICTING,
    DATE_ORDERS,
    Conventions,
    Observation,
    conventions_for,
    possible_date_orders,
)
from cormel_import.sources.tables.mapping.column_lookup import option_by_column
from cormel_import.sources.tables.mapping.errors import MappingError
from cormel_import.sources.tables.mapping.model import Source

# Why a column stays text, if each of its untyped files has one of these formats.
_ADVICE_BY_FORMATS: dict[tuple[str, ...], str] = {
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
        "its dates are written in several forms, or some do not exist. To reject those that do "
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
# In each pair, the first format takes some of the texts that the second does, and reads them alike.
_NARROWER_FORMATS = (("short", "integer"), ("whole", "float"))
_DECIMAL_POINT_FORMATS = ("whole", "float", "groups", "thousands")
# The types that a format can give, in order of preference, each with its family.
_FAMILY_BY_RESULT_TYPE = {
    value_format.result_type: value_format.family
    for value_format in VALUE_FORMATS.values()
    if value_format.family != "text"
}

# The format by which a column is read, for each way in which files write it. None keeps it text.
ChosenFormats = dict[Observation, str | None]


@dataclass(frozen=True)
class ColumnEvidence:
    """Holds what the scan found in a column, across all of a source's files."""

    name: str
    dtype: Any
    # One for each way in which a file writes the column. There are none if it has no values.
    observations: tuple[Observation, ...]
    # Whether its chunks have different types.
    has_mixed_types: bool
    # Whether the scan ignored rows that a declared type will reject.
    has_invalid_rows: bool
    # Its type in the mapping's `types`, if it has one.
    declared_type: str | None


@dataclass(frozen=True)
class ColumnType:
    """Says how a column is read: it is cast to `dtype`, then converted by any `value_format`."""

    dtype: Any
    value_format: str | None = None
    # Whether the cast may fail for some values, and whether some may not fit the format.
    cast_can_fail: bool = False
    format_can_fail: bool = False
    # Why it stays text or becomes text, if the user should be told.
    note: str | None = None
    # Whether `2.500` was taken for 2.5 only because nothing showed a decimal comma.
    assumes_decimal_point: bool = False
    # Whether it stays text, but has all its dates as `2024-03-01`, so that equal dates are equal.
    has_iso_dates: bool = False

    @property
    def changes_when_printed(self) -> bool:
        """Return True if its values, made text again, could lose digits or an offset from UTC."""
        if self.format_can_fail or self.value_format in (None, "short", "integer"):
            return False
        family = VALUE_FORMATS[self.value_format].family
        return self.value_format == "offset" or family in ("integer", "float")

    def reads_as(self, value_format: str) -> bool:
        """Return True if its format gives the same values for any text that has this format."""
        is_narrower = (value_format, self.value_format) in _NARROWER_FORMATS
        return value_format == self.value_format or (is_narrower and not self.format_can_fail)

    @property
    def has_variable_size(self) -> bool:
        """Return True if its values are text, bytes or lists."""
        return self.dtype in (pl.String, pl.Binary, pl.List) and not self.value_format


def choose_type(
    source: Source,
    evidence: ColumnEvidence,
    earlier: Collection[Observation],
    source_clues: frozenset[str],
) -> tuple[ColumnType, ChosenFormats]:
    """Choose the type that holds a column's values in all files, and those of `earlier` loads.

    `source_clues` are the clues of all the source's files together.
    """
    observations = list(dict.fromkeys([*earlier, *evidence.observations]))
    conventions = conventions_for(observations, source_clues)
    candidates = {
        observation: _candidate_formats(observation, conventions[observation])
        for observation in observations
    }
    if evidence.declared_type:
        # The user has said what the column is, so earlier loads have no say.
        current = {observation: candidates[observation] for observation in evidence.observations}
        return _choose_declared_type(source, evidence, evidence.declared_type, current, conventions)

    has_text = evidence.dtype == pl.String and bool(evidence.observations)
    chosen = _choose_common_formats(candidates, _FAMILY_BY_RESULT_TYPE) if has_text else None
    if chosen is None:
        unconverted = ColumnType(
            evidence.dtype,
            cast_can_fail=evidence.has_mixed_types,
            note=_explain_text(source, evidence, candidates, has_text),
            has_iso_dates=all("iso date gaps" in observation.formats for observation in candidates),
        )
        return unconverted, dict.fromkeys(candidates)

    assumes_decimal_point = any(
        chosen[observation] in ("whole", "float")
        and _depends_on_decimal_mark(observation)
        and conventions[observation].is_decimal_unknown
        for observation in evidence.observations
    )
    converted = ColumnType(
        evidence.dtype,
        _most_general(chosen[observation] for observation in evidence.observations),
        cast_can_fail=evidence.has_mixed_types,
        format_can_fail=evidence.has_invalid_rows,
        assumes_decimal_point=assumes_decimal_point,
    )
    return converted, chosen


def _depends_on_decimal_mark(observation: Observation) -> bool:
    """Return True if the values can be read with a decimal comma, and are not plain integers."""
    return "comma" in observation.formats and "short" not in observation.formats


def _candidate_formats(observation: Observation, conventions: Conventions) -> list[str]:
    """List the formats that fit both the values and their file's conventions, the best first."""
    formats = observation.formats
    orders = possible_date_orders(formats)
    date_order = orders[0] if len(orders) == 1 else conventions.date_order
    decimal_mark = conventions.decimal_mark
    # Without a comma anywhere, `612 345 678` may as well be a phone number.
    if "spaced" in formats and "float" not in formats and not conventions.is_decimal_declared:
        decimal_mark = None
    rules_out_point = _depends_on_decimal_mark(observation) and decimal_mark in (",", CONFLICTING)

    def fits_conventions(name: str) -> bool:
        if name.startswith(DATE_ORDERS):
            return date_order is not None and name.startswith(date_order)
        if name in _DECIMAL_POINT_FORMATS and rules_out_point:
            return False
        if name in ("groups", "thousands"):
            # `1,234` is a thousand only if the file is known to use a decimal point.
            return decimal_mark == "." or "groups" not in formats or "short" in formats
        return not name.startswith("comma") or decimal_mark == ","

    return [
        name
        for name, value_format in VALUE_FORMATS.items()
        if value_format.family != "text" and name in formats and fits_conventions(name)
    ]


def _choose_common_formats(
    candidates: Mapping[Observation, list[str]], result_types: Iterable[str]
) -> ChosenFormats | None:
    """Return formats for the first of these types that every observation can give, if any can."""
    for result_type in result_types:
        chosen: ChosenFormats = {}
        for observation, names in candidates.items():
            matches = (name for name in names if VALUE_FORMATS[name].result_type == result_type)
            chosen[observation] = next(matches, None)
        if all(chosen.values()):
            return chosen
    return None


def _most_general(formats: Iterable[str | None]) -> str:
    """Return the format that comes last in the order of preference."""
    return max(filter(None, formats), key=list(VALUE_FORMATS).index)


def _choose_declared_type(
    source: Source,
    evidence: ColumnEvidence,
    family: str,
    candidates: Mapping[Observation, list[str]],
    conventions: Mapping[Observation, Conventions],
) -> tuple[ColumnType, ChosenFormats]:
    """Read a column as the type that `types` gives it. Values that do not fit are rejected."""
    has_separator = bool(option_by_column(source.list_separators, [evidence.name]))
    dtype = pl.List(pl.String) if evidence.dtype == pl.List and has_separator else pl.String
    if family == "text":
        # Bytes may not be UTF-8.
        text_type = ColumnType(dtype, cast_can_fail=evidence.dtype == pl.Binary)
        return text_type, dict.fromkeys(candidates)

    result_types = [
        result_type
        for result_type, result_family in _FAMILY_BY_RESULT_TYPE.items()
        if result_family == family
    ]
    chosen = _choose_common_formats(candidates, result_types)
    if chosen:
        value_format = _most_general(chosen.values())
        return ColumnType(dtype, value_format, format_can_fail=evidence.has_invalid_rows), chosen

    chosen = {}
    for observation, names in candidates.items():
        if (
            family in ("date", "datetime")
            and not names
            and possible_date_orders(observation.formats)
        ):
            raise MappingError(
                (*source.location, "types"),
                f"the dates of {name_of(evidence.name)} read in two ways. Give their `date_order`",
            )
        chosen[observation] = _lenient_format(family, conventions[observation])
    if chosen:
        value_format = _most_general(chosen.values())
    else:
        value_format = _lenient_format(family, Conventions(source.date_order, source.decimal))
    return ColumnType(dtype, value_format, format_can_fail=True), chosen


def _lenient_format(family: str, conventions: Conventions) -> str:
    """Return the format for a declared type when no format fits all of a file's values."""
    date_order = conventions.date_order
    if family in ("date", "datetime") and date_order:
        return date_order if family == "date" else f"{date_order} with time"
    if family == "float" and conventions.decimal_mark == ",":
        return "comma"
    return f"any {family}" if f"any {family}" in VALUE_FORMATS else family


def _explain_text(
    source: Source,
    evidence: ColumnEvidence,
    candidates: Mapping[Observation, list[str]],
    has_text: bool,
) -> str | None:
    """Say why a column is text, if a mapping key could give it a type or if its types clash."""
    subject = f"In {source.name}, {name_of(evidence.name)}"
    untyped = [observation.formats for observation, names in candidates.items() if not names]
    if has_text and untyped:
        for telltale_formats, advice in _ADVICE_BY_FORMATS.items():
            if all(formats.intersection(telltale_formats) for formats in untyped):
                return f"{subject} stays text: {advice}."
    files_disagree = has_text and len(candidates) > 1 and not untyped
    if files_disagree or (evidence.has_mixed_types and evidence.dtype == pl.String):
        return f"{subject} becomes text: no one type holds all its values."
    return None
