"""Compile the text of a mapping's expression against the columns of its source.

Text that names a column is that column. Anything else is SQL, which is checked, rewritten where
polars would get it wrong, and tried on a row of nulls, so that errors show before any writing.
"""

from collections.abc import Collection, Iterator

import polars as pl

from cormel_import.formats.column_names import column_for, name_of
from cormel_import.sources.tables.inference.column_types import ColumnType
from cormel_import.sources.tables.mapping import sql_tokens
from cormel_import.sources.tables.mapping.arithmetic import POLARS_ERRORS, evaluate_sql
from cormel_import.sources.tables.mapping.column_lookup import find_column
from cormel_import.sources.tables.mapping.errors import MappingError, suggest_name
from cormel_import.sources.tables.mapping.expressions import WALL_CLOCK_SUFFIX, Expression
from cormel_import.sources.tables.mapping.model import MappingText
from cormel_import.sources.tables.transform.rows import TypedRows

# polars takes minutes to parse a long enough chain.
MAX_NESTING = 40
MAX_OPERATORS = 200

# A subquery could read other files, and a comment could hide one.
_FORBIDDEN_TOKENS = {"SELECT", "--", "/*"}
_NONDETERMINISTIC = {"RANDOM", "NOW", "CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP"}
_OPERATOR_WORDS = ("AND", "OR", "NOT", "::")
_OPERATOR_CHARACTERS = "-+*/%|&^"


def check_column_names(written: MappingText, source: str, outer_columns: Collection[str]) -> None:
    """Raise if an expression uses a name that is no outermost column, nor a field within one."""
    if _is_column_or_field(written.text, outer_columns):
        return
    _, names = _parse(written, source, outer_columns)
    for name in names:
        if not _is_column_or_field(name, outer_columns):
            raise _unknown_column_error(written, source, name, outer_columns)


def compile_expression(
    written: MappingText, source: str, columns: dict[str, ColumnType]
) -> Expression:
    """Compile an expression for the source with this name and these columns."""
    if column := find_column(written.text, columns):
        return Expression(((column, column),), written=written)
    sql, names = _parse(written, source, columns)
    inputs = {}
    for name in names:
        column = find_column(name, columns)
        if not column:
            raise _unknown_column_error(written, source, name, columns)
        inputs[column_for(name)] = column

    null_row = TypedRows.null_row(columns)
    dtypes = {name: null_row.typed(column).series.dtype for name, column in inputs.items()}
    sql = sql_tokens.with_double_casts(sql_tokens.with_integer_casts(sql, "BIGINT"))
    # The file's own decimals divide exactly where they can, and a duration is no float.
    if not any(dtype.is_decimal() or dtype.is_temporal() for dtype in dtypes.values()):
        sql = sql_tokens.with_float_quotients(sql)
    zoned_names = {name for name, dtype in dtypes.items() if getattr(dtype, "time_zone", None)}

    causes = []
    for raw_columns in _raw_column_choices(sql, inputs, columns):
        zoned_inputs = frozenset(name for name in zoned_names if inputs[name] not in raw_columns)
        final_sql = sql_tokens.with_wall_clocks(sql, zoned_inputs, WALL_CLOCK_SUFFIX)
        wall_clock_inputs = zoned_inputs if final_sql != sql else frozenset()
        expression = Expression(
            tuple(inputs.items()), final_sql, raw_columns, wall_clock_inputs, written
        )
        frame, _ = expression.read_inputs(null_row)
        _check_row_by_row(written, final_sql, frame.schema)
        try:
            evaluate_sql(final_sql, frame)
        except POLARS_ERRORS as error:
            causes.append(_first_line(error))
            continue
        _check_time_units(written, final_sql, frame)
        _check_comparisons(written, sql, {name: columns[column] for name, column in inputs.items()})
        return expression
    raise MappingError(written.location, f"{written.text} cannot be evaluated: {causes[0]}")


def _raw_column_choices(
    sql: str, inputs: dict[str, str], columns: dict[str, ColumnType]
) -> Iterator[frozenset[str]]:
    """Yield the sets of columns to take as raw text, in the order in which they are tried.

    A column that was inferred as dates or numbers may be meant as text, as by STRPTIME. So none,
    each one alone, and then all of those are tried.
    """
    # Through a float, the size `9` would become "9.0", and the code `1.10` would become "1.1".
    always_raw = {column for column in inputs.values() if columns[column].changes_when_printed}
    always_raw -= {
        column for name, column in inputs.items() if not sql_tokens.used_only_as_text(sql, name)
    }
    inferred = [
        column
        for column in inputs.values()
        if columns[column].value_format or columns[column].dtype == pl.Null
    ]
    yield frozenset(always_raw)
    for column in inferred:
        yield frozenset([*always_raw, column])
    yield frozenset([*always_raw, *inferred])


def _parse(written: MappingText, source: str, columns: Collection[str]) -> tuple[str, list[str]]:
    """Return the SQL as polars needs it, and the names that it uses."""
    _check_tokens(written, columns)
    sql = sql_tokens.with_quoted_columns(written.text)
    try:
        used_columns = pl.sql_expr(f"({sql})").meta.root_names()
    except POLARS_ERRORS as error:
        # Without a bracket, the text is likelier a mistyped name, and polars' cause is no help.
        cause = f": {_first_line(error)}." if "(" in written.text else "."
        hint = suggest_name(written.text, map(name_of, columns))
        message = f"{written.text} is no column of {source}, nor valid SQL{cause} {hint}"
        raise MappingError(written.location, message) from None
    return sql, list(dict.fromkeys(map(name_of, used_columns)))


def _check_tokens(written: MappingText, columns: Collection[str]) -> None:
    """Raise if SQL depends on more than its row, is too large, or closes a bracket too many."""
    depth = 0
    operators = 0
    for token in sql_tokens.tokenize(written.text):
        is_nondeterministic = token.word in _NONDETERMINISTIC and not find_column(
            token.text, columns
        )
        if is_nondeterministic or token.word in _FORBIDDEN_TOKENS:
            raise MappingError(
                written.location,
                f"a value cannot have {token.text}: it depends on its own row alone",
            )
        if token.word in _OPERATOR_WORDS:
            operators += 1
        elif not (token.is_string or token.is_quoted_name):
            operators += sum(character in _OPERATOR_CHARACTERS for character in token.text)
        if operators > MAX_OPERATORS:
            raise MappingError(
                written.location, f"a value may have {MAX_OPERATORS} operators at most"
            )
        depth += (token.text == "(") - (token.text == ")")
        if not 0 <= depth <= MAX_NESTING:
            raise MappingError(
                written.location, f"brackets must be paired, and nest {MAX_NESTING} deep at most"
            )


def _check_row_by_row(written: MappingText, sql: str, schema: pl.Schema) -> None:
    """Raise for an aggregate, a window function, or anything else that looks at other rows."""
    meta = pl.sql_expr(f"({sql})").meta
    # If the real types clash with a literal, try the null type, which compares with anything.
    for dtypes in (schema, dict.fromkeys(schema, pl.Null)):
        try:
            is_row_local = meta.is_row_separable(schema=dtypes)
            gives_one_value = meta.is_length_preserving(schema=dtypes) or meta.is_scalar(
                schema=dtypes
            )
        except POLARS_ERRORS:
            continue
        if not (is_row_local and gives_one_value):
            raise MappingError(
                written.location,
                f"{written.text} must give one value for a row, from that row alone",
            )
        return


def _check_time_units(written: MappingText, sql: str, frame: pl.DataFrame) -> None:
    """Raise for a cast of a number to a date or a time, for which polars would choose a unit."""
    for cast in sql_tokens.unitless_temporal_casts(sql):
        try:
            is_number = evaluate_sql(cast.operand, frame).dtype.is_numeric()
        except POLARS_ERRORS:
            continue
        if is_number:
            number = cast.operand.strip()
            raise MappingError(
                written.location,
                f"{written.text} casts a number to {cast.type}, and a number has no unit. For "
                f"seconds since 1970, write CAST({number} * 1000 AS TIMESTAMP(3)); for "
                f"milliseconds, CAST({number} AS TIMESTAMP(3)); and for a day such as 20240301, "
                f"DATE(CAST({number} AS TEXT), '%Y%m%d')",
            )


def _check_comparisons(written: MappingText, sql: str, columns: dict[str, ColumnType]) -> None:
    """Raise if SQL would compare, letter by letter, dates or numbers that had to stay text."""
    for name, is_ordering in sql_tokens.compared_columns(sql):
        column = columns.get(name)
        if column and column.note and (is_ordering or not column.has_iso_dates):
            raise MappingError(
                written.location,
                f"{written.text} would compare text, letter by letter. {column.note} If text is "
                "meant, give it the type text in `types`",
            )


def _is_column_or_field(name: str, outer_columns: Collection[str]) -> bool:
    """Return True if a name, or its part before some dot, is one of these columns."""
    parts = name.split(".")
    prefixes = (".".join(parts[:length]) for length in range(len(parts), 0, -1))
    return any(find_column(prefix, outer_columns) for prefix in prefixes)


def _unknown_column_error(
    written: MappingText, source: str, name: str, columns: Collection[str]
) -> MappingError:
    hint = suggest_name(name, map(name_of, columns))
    return MappingError(written.location, f"{source} has no column {name}. {hint}")


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0].rstrip(". ")
