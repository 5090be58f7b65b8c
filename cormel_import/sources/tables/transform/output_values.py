"""Convert the result of an expression to the type in which Neo4j stores it.

An *output* is a property, or one value of a key or of a relationship's end. Neo4j has only 64-bit
integers and floats, so a wider number is stored as text if any of its values would round. Records
and nested lists are stored as JSON text.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import polars as pl

from cormel_import.formats.tabular.flattening import FLOAT_DIGITS, WIDE_INTEGERS
from cormel_import.formats.tabular.type_inference import VALUE_FORMATS, survives_as_float
from cormel_import.graph.values import (
    OFFSET_DATETIME,
    OFFSET_TIME,
    as_json,
    as_text,
    is_in_calendar,
)
from cormel_import.sources.tables.inference.column_types import ColumnType
from cormel_import.sources.tables.mapping.errors import MappingError
from cormel_import.sources.tables.mapping.expression_compiler import compile_expression
from cormel_import.sources.tables.mapping.expressions import Expression
from cormel_import.sources.tables.mapping.model import PropertySpec, TypedTextSpec, texts_of
from cormel_import.sources.tables.transform.casts import checked_cast, display_values
from cormel_import.sources.tables.transform.row_errors import (
    CheckedValues,
    first_errors,
    keep_where,
    row_error,
)
from cormel_import.sources.tables.transform.rows import TypedRows
from cormel_import.sources.tables.transform.typed_text import to_typed_text
from cormel_import.sources.tables.transform.vectors import to_vectors

VECTOR = "vector"

_DATE_TYPES = (pl.Date, pl.Datetime)
_STORED_AS_THEY_ARE = frozenset([pl.String(), pl.Int64(), pl.Float64(), pl.Boolean()])
_CACHED_DTYPES = 1 << 15
_MAX_DEGREES = {"latitude": 90, "longitude": 180}


@dataclass(frozen=True)
class OutputValue:
    """Represents one value that a rule takes from each row and gives to the graph."""

    # One expression, or the latitude and the longitude of a point.
    expressions: tuple[Expression, ...]
    is_key: bool = False
    # False once the prescan has found a value that its usual number type would change.
    fits_number_type: bool = True
    # The type that the database already has for it, if that is a wider one.
    stored_type: Any = None
    # VECTOR for an embedding, or the Neo4j type of which the value is the text.
    read_as: str | None = None

    @property
    def columns(self) -> list[str]:
        """Return the columns that it reads."""
        return [column for expression in self.expressions for column in expression.columns]

    @property
    def text(self) -> str:
        """Return its expression as the mapping has it, for messages."""
        return self.expressions[0].written.text

    @property
    def is_point(self) -> bool:
        """Return True if it has a latitude and a longitude."""
        return len(self.expressions) > 1

    @property
    def is_plain_column(self) -> bool:
        """Return True if it is just one column, without SQL or a conversion."""
        return not self.is_point and self.expressions[0].sql is None and not self.read_as

    def evaluate(self, rows: TypedRows) -> CheckedValues:
        """Return each row's value in the type that is stored."""
        if self.is_point:
            values = _make_points([expression.evaluate(rows) for expression in self.expressions])
        else:
            values = self._evaluate_single(rows)
        if self.stored_type is None:
            return values
        widened = checked_cast(values.series, self.stored_type)
        return CheckedValues(widened.series, first_errors([values.errors, widened.errors]))

    def dtype(self, columns: dict[str, ColumnType]) -> Any:
        """Return the type that `evaluate` gives for a source with these columns."""
        return _find_dtype(self, tuple((name, columns[name]) for name in self.columns))

    def can_fail(self, columns: dict[str, ColumnType]) -> bool:
        """Return False only if `evaluate` certainly gives no row an error."""
        if not self.is_plain_column or self.stored_type is not None:
            return True
        column = columns[self.columns[0]]
        return column.format_can_fail or column.cast_can_fail or _holds_dates(column.dtype)

    def type_depends_on_values(self, columns: dict[str, ColumnType]) -> bool:
        """Return True if `fits_number_type` decides its type, so that a prescan must find it."""
        return bool(self.dtype(columns) != replace(self, fits_number_type=False).dtype(columns))

    def numbers_fit(self, rows: TypedRows) -> bool:
        """Return True if these rows' values survive as floats or, where needed, as integers."""
        numbers = self.expressions[0].evaluate(rows).series
        if numbers.dtype == pl.List:
            numbers = numbers.explode(empty_as_null=False)
        numbers = numbers.drop_nulls()
        if isinstance(numbers.dtype, pl.Decimal) and numbers.dtype.scale and not self.is_key:
            return bool(pl.select(survives_as_float(pl.lit(numbers).cast(pl.String)).all()).item())
        if numbers.dtype.is_float():
            numbers = numbers.drop_nans()
        return bool((numbers.cast(pl.Int64, strict=False) == numbers).fill_null(False).all())

    def as_raw_text(self, columns: dict[str, ColumnType]) -> "OutputValue":
        """Return the output without type inference, if it is a plain column that was text."""
        if not self.is_plain_column or not columns[self.columns[0]].value_format:
            return self
        return replace(self, expressions=(self.expressions[0].with_raw_columns(),))

    def _evaluate_single(self, rows: TypedRows) -> CheckedValues:
        result = self.expressions[0].evaluate(rows)
        if self.read_as:
            converted = (
                to_vectors(result.series, self.text)
                if self.read_as == VECTOR
                else to_typed_text(result.series, self.read_as, self.text)
            )
            return CheckedValues(converted.series, first_errors([result.errors, converted.errors]))
        dtype = result.series.dtype
        if dtype in _STORED_AS_THEY_ARE and not self.is_key:
            return result
        values = pl.lit(result.series)
        errors = [result.errors]
        if _holds_dates(dtype):
            is_out_of_range = pl.select(~is_in_calendar(values, dtype)).to_series()
            if is_out_of_range.any():
                reason = pl.lit(f"{self.text} is infinity, or as far off")
                errors.append(keep_where(is_out_of_range, reason))
        stored = pl.select(self._to_storable(values, dtype)).to_series()
        return CheckedValues(stored, first_errors(errors))

    def _to_storable(self, values: pl.Expr, dtype: Any) -> pl.Expr:
        if dtype == pl.List and not (dtype.inner.is_nested() or dtype.inner == pl.Binary):
            return values.list.eval(self._to_storable(pl.element(), dtype.inner))
        if dtype.is_nested() and dtype not in (OFFSET_DATETIME, OFFSET_TIME):
            return as_json(values, dtype)
        if dtype.is_numeric():
            return self._to_storable_number(values, dtype)
        # The importer reads empty bytes as no value, and empty text is no key.
        if dtype == pl.Binary or (self.is_key and dtype == pl.String):
            return pl.when(values.cast(pl.Binary).bin.size() > 0).then(values)
        return values

    def _to_storable_number(self, values: pl.Expr, dtype: Any) -> pl.Expr:
        if dtype.is_float():
            if not self.is_key:
                return values.cast(pl.Float32) if dtype == pl.Float16 else values
            # pandas makes floats of integer keys if one is missing, and NaN of the missing one.
            key_type = pl.Int64 if self.fits_number_type else pl.Float64
            return values.fill_nan(None).cast(key_type, strict=False)
        is_narrow = dtype not in WIDE_INTEGERS and getattr(dtype, "precision", 0) <= FLOAT_DIGITS
        has_decimals = bool(getattr(dtype, "scale", 0))
        if has_decimals and self.is_key and not self.fits_number_type:
            return as_text(values, dtype).str.strip_chars_end("0").str.strip_chars_end(".")
        if not (self.fits_number_type or is_narrow):
            return as_text(values, dtype)
        if has_decimals and not self.is_key:
            # A direct cast divides by a power of ten, which is exact only for few digits.
            return (values if is_narrow else values.cast(pl.String)).cast(pl.Float64)
        return values.cast(pl.Int64, strict=False)


def compile_output(
    spec: PropertySpec, source: str, columns: dict[str, ColumnType], is_key: bool = False
) -> OutputValue:
    """Compile a property or, with `is_key`, one value of a key or of a relationship's end."""
    texts = texts_of(spec)
    output = OutputValue(tuple(compile_expression(text, source, columns) for text in texts), is_key)
    if isinstance(spec, TypedTextSpec):
        if is_key:
            raise MappingError(texts[0].location, "a key cannot have a `type`")
        return replace(output.as_raw_text(columns), read_as=spec.type_name)
    if not is_key:
        return output
    if output.is_point or output.dtype(columns) == pl.List:
        raise MappingError(
            texts[0].location, "a key cannot be a list or a point. For a list, `explode` it"
        )
    # 1.1 and 1.10 are one number, but two keys.
    value_format = columns[output.columns[0]].value_format if output.columns else None
    if value_format and value_format != "whole" and VALUE_FORMATS[value_format].family == "float":
        return output.as_raw_text(columns)
    return output


@lru_cache(_CACHED_DTYPES)
def _find_dtype(output: OutputValue, columns: tuple[tuple[str, ColumnType], ...]) -> Any:
    """Evaluate an output on a row of nulls. Every batch asks this of every output."""
    return output.evaluate(TypedRows.null_row(dict(columns))).series.dtype


def _holds_dates(dtype: Any) -> bool:
    return _holds_dates(dtype.inner) if dtype == pl.List else dtype in _DATE_TYPES


def _make_points(coordinates: list[CheckedValues]) -> CheckedValues:
    """Combine latitudes and longitudes into points. A row that lacks either has no point."""
    errors = [coordinate.errors for coordinate in coordinates]
    degrees = {}
    for (name, limit), coordinate in zip(_MAX_DEGREES.items(), coordinates, strict=True):
        values = coordinate.series
        text = display_values(values) if values.dtype.is_nested() else values.cast(pl.String)
        degrees[name] = text.cast(pl.Float64, strict=False)
        is_invalid = text.is_not_null() & ~(degrees[name].abs() <= limit).fill_null(False)
        if is_invalid.any():
            reason = row_error(f"a value is no {name}", display_values(values) + f" is no {name}")
            errors.append(keep_where(is_invalid, reason))
    has_both = pl.all_horizontal(pl.all().is_not_null())
    points = pl.DataFrame(degrees).select(pl.when(has_both).then(pl.struct(pl.all())))
    return CheckedValues(points.to_series(), first_errors(errors))
