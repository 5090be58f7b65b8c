"""A value of the mapping: a column's name, or a SQL expression that polars evaluates row by row."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from cormel_import.formats.column_names import column_for, name_of
from cormel_import.neo4j.bolt.bisection import apply_halving
from cormel_import.sources.tables.inference.column_types import Column
from cormel_import.sources.tables.inference.reshaping import find_column
from cormel_import.sources.tables.mapping import sql_tokens
from cormel_import.sources.tables.mapping.arithmetic import (
    FAILURES,
    evaluate,
    silent_faults,
    widened,
)
from cormel_import.sources.tables.mapping.errors import At, Mistake, nearest
from cormel_import.sources.tables.mapping.model import Text
from cormel_import.sources.tables.transform.rows import Rows, Values, fault, first_faults, shown

# polars fails for all rows or for none, so each value that fails costs a search of its own.
MAX_FAILING_VALUES = 2_000
# polars takes minutes to parse a long enough chain.
MAX_NESTING, MAX_OPERATORS = 40, 200

_TOKEN = re.compile(
    r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|`[^`]*`|[^\W\d]\w*(?:\.\w+)*|--|/\*|[-+*/%|&^()]|::"""
)
# A subquery could read other files, and a comment could hide one.
_LEADING_OUT = {"SELECT", "--", "/*"}
_VARYING = {"RANDOM", "NOW", "CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP"}
# It ends the name of the twin of a zoned column, which has the local clock and no zone.
_WALL_CLOCK = ":wall clock"


@dataclass(frozen=True)
class Value:
    """`inputs` pairs names in `sql` with columns. Without `sql`, it is its one column.

    Those of `as_text` are taken as their file spells them. Those of `zoned` come with a twin.
    """

    inputs: tuple[tuple[str, str], ...]
    sql: str | None = None
    as_text: frozenset[str] = frozenset()
    zoned: frozenset[str] = frozenset()
    given: Text = field(default=Text("", ()), compare=False)

    @property
    def columns(self) -> list[str]:
        return [column for _, column in self.inputs]

    def of(self, rows: Rows) -> Values:
        if self.sql is None:
            (column,) = self.columns
            return rows.raw(column) if self.as_text else rows.exact(column)
        frame, faults = self._inputs(rows)
        is_good = None
        try:
            series = evaluate(self.sql, frame)
        except FAILURES:
            failed = self._failures(frame)
            faults.append(failed)
            is_good = failed.is_null()
            frame = frame.filter(is_good)
            series = evaluate(self.sql, frame)
        results = [series, *self._silent_faults(frame, series)]
        if is_good is not None:
            places = pl.select(pl.when(is_good).then(is_good.cum_sum() - 1)).to_series()
            results = [result.gather(places) for result in results]
        if not self.inputs:
            results = [result.new_from_index(0, len(rows)) for result in results]
        return Values(results[0], first_faults([*faults, *results[1:]]))

    def _inputs(self, rows: Rows) -> tuple[pl.DataFrame, list[pl.Series | None]]:
        """Return the columns that `sql` names, and their faults."""
        inputs = {n: rows.raw(c) if c in self.as_text else rows.typed(c) for n, c in self.inputs}
        inputs |= {n + _WALL_CLOCK: rows.wall_clock(c) for n, c in self.inputs if n in self.zoned}
        frame = pl.DataFrame({name: widened(values.series) for name, values in inputs.items()})
        return frame, [values.faults for values in inputs.values()]

    def _silent_faults(self, frame: pl.DataFrame, result: pl.Series) -> Iterator[pl.Series]:
        for what, rows in silent_faults(self.sql or "", frame, result).items():
            kind = f"{self.given.text} {what}"
            reason = (
                fault(kind, f"{kind} for " + _shown_inputs(frame)) if frame.width else pl.lit(kind)
            )
            yield pl.select(pl.when(rows).then(reason)).to_series()

    def _failures(self, frame: pl.DataFrame) -> pl.Series:
        """Return a reason for each row on which polars fails to evaluate it."""
        distinct, failures = frame.unique(maintain_order=True), 0

        def attempt(some: Sequence[int]) -> str | None:
            nonlocal failures
            try:
                evaluate(self.sql or "", distinct.slice(some[0], len(some)))
            except FAILURES as error:
                if (failures := failures + (len(some) == 1)) > MAX_FAILING_VALUES:
                    raise Mistake(
                        self.given.at,
                        f"{self.given.text} fails for more than {MAX_FAILING_VALUES:,} different "
                        f"values, such as {_shown_inputs(distinct[some[0]]).item()}. Mend it, "
                        "or leave those rows out with `where`",
                    ) from None
                return str(error)
            return None

        failing = distinct[[row for row, _ in apply_halving(range(len(distinct)), attempt)]]
        kind = f"{self.given.text} fails"
        marked = failing.with_columns(
            fault(kind, f"{kind} for " + _shown_inputs(failing)).alias(":fault")
        )
        joined = frame.join(marked, frame.columns, "left", nulls_equal=True, maintain_order="left")
        return joined[":fault"]


def column_value(column: str, given: Text) -> Value:
    return Value(((column, column),), given=given)


def check_names(given: Text, source: str, outer: Collection[str]) -> None:
    """As far as the names of the source's outermost columns tell."""
    if not _is_within(given.text, outer):
        for name in _parsed(given, source, outer)[1]:
            if not _is_within(name, outer):
                raise _no_column(given.at, source, name, outer)


def compile_value(given: Text, source: str, columns: dict[str, Column]) -> Value:
    if column := find_column(given.text, columns):
        return column_value(column, given)
    sql, names = _parsed(given, source, columns)
    inputs = {}
    for name in names:
        if not (column := find_column(name, columns)):
            raise _no_column(given.at, source, name, columns)
        inputs[column_for(name)] = column
    sql = sql_tokens.with_double_casts(sql_tokens.with_integer_casts(sql, "BIGINT"))
    blank = Rows.blank(columns)
    dtypes = {name: blank.typed(column).series.dtype for name, column in inputs.items()}
    # The file's own decimals divide exactly where they can, and a duration is no float.
    if not any(dtype.is_decimal() or dtype.is_temporal() for dtype in dtypes.values()):
        sql = sql_tokens.with_float_quotients(sql)
    zoned = {name for name, dtype in dtypes.items() if getattr(dtype, "time_zone", None)}
    # As a number, the size `9` would become "9.0", and the code `1.10` would become "1.1".
    verbatim = {c for c in inputs.values() if columns[c].prints_otherwise} - {
        c for n, c in inputs.items() if not sql_tokens.used_only_as_text(sql, n)
    }
    errors = []
    # A column that we took for dates or numbers may be meant as text, as by STRPTIME.
    spelt = [c for c in inputs.values() if columns[c].spelling or columns[c].dtype == pl.Null]
    for as_text in (attempt | verbatim for attempt in _as_text(spelt)):
        with_twins = frozenset(name for name in zoned if inputs[name] not in as_text)
        local_sql = sql_tokens.with_wall_clocks(sql, with_twins, _WALL_CLOCK)
        with_twins = with_twins if local_sql != sql else frozenset()
        value = Value(tuple(inputs.items()), local_sql, as_text, with_twins, given)
        frame, _ = value._inputs(blank)
        _check_row_by_row(given, local_sql, frame.schema)
        try:
            evaluate(local_sql, frame)
        except FAILURES as error:
            errors.append(_cause(error))
        else:
            _check_units(given, local_sql, frame)
            _check_comparisons(given, sql, {name: columns[c] for name, c in inputs.items()})
            return value
    raise Mistake(given.at, f"{given.text} cannot be worked out: {errors[0]}")


def _check_units(given: Text, sql: str, frame: pl.DataFrame) -> None:
    """Refuse a cast of a number to a date or a time, for which polars would choose a unit."""
    for conversion in sql_tokens.conversions_to_times(sql):
        try:
            is_number = evaluate(conversion.operand, frame).dtype.is_numeric()
        except FAILURES:
            continue
        if is_number:
            number = conversion.operand.strip()
            raise Mistake(
                given.at,
                f"{given.text} casts a number to {conversion.type}, and a number has no unit. For "
                f"seconds since 1970, write CAST({number} * 1000 AS TIMESTAMP(3)); for "
                f"milliseconds, CAST({number} AS TIMESTAMP(3)); and for a day such as 20240301, "
                f"DATE(CAST({number} AS TEXT), '%Y%m%d')",
            )


def _check_comparisons(given: Text, sql: str, columns: dict[str, Column]) -> None:
    """Refuse to compare, letter by letter, what are dates or numbers that we could not read."""
    for name, is_ordered in sql_tokens.compared_columns(sql):
        column = columns.get(name)
        if column and column.note and (is_ordered or not column.has_iso_dates):
            raise Mistake(
                given.at,
                f"{given.text} would compare text, letter by letter. {column.note} If text is "
                "meant, give it the type text in `types`",
            )


def _as_text(spelt: list[str]) -> Iterator[frozenset[str]]:
    yield frozenset()
    yield from (frozenset([column]) for column in spelt)
    yield frozenset(spelt)


def _parsed(given: Text, source: str, columns: Collection[str]) -> tuple[str, list[str]]:
    """The SQL as polars needs it, and the names that it uses."""
    depth = operators = 0

    def rewritten(token: re.Match[str]) -> str:
        nonlocal depth, operators
        text = token[0]
        depth += (text == "(") - (text == ")")
        is_varying = text.upper() in _VARYING and not find_column(text, columns)
        if is_varying or text.upper() in _LEADING_OUT:
            raise Mistake(given.at, f"a value cannot have {text}: it depends on its own row alone")
        operators += text[0] in "-+*/%|&^:" or text.upper() in ("AND", "OR", "NOT")
        if operators > MAX_OPERATORS:
            raise Mistake(given.at, f"a value may have {MAX_OPERATORS} operators at most")
        if not 0 <= depth <= MAX_NESTING:
            raise Mistake(given.at, f"brackets must be paired, and nest {MAX_NESTING} deep at most")
        if text[0] in '"`':
            text = text[1:-1].replace('""', '"')
        elif text[0] == "'" or "." not in text:
            return text
        return sql_tokens.quoted(column_for(text))

    sql = _TOKEN.sub(rewritten, given.text)
    try:
        names = pl.sql_expr(f"({sql})").meta.root_names()
    except FAILURES as error:
        why = f": {_cause(error)}." if "(" in given.text else "."
        hint = nearest(given.text, map(name_of, columns))
        message = f"{given.text} is no column of {source}, nor valid SQL{why} {hint}"
        raise Mistake(given.at, message) from None
    return sql, list(dict.fromkeys(map(name_of, names)))


def _check_row_by_row(given: Text, sql: str, schema: pl.Schema) -> None:
    expression = pl.sql_expr(f"({sql})")
    # As text, a literal compares with anything, which is all that this test needs of it.
    for types in (schema, dict.fromkeys(schema, pl.Null)):
        try:
            is_own = expression.meta.is_row_separable(schema=types)
            is_single = expression.meta.is_length_preserving(
                schema=types
            ) or expression.meta.is_scalar(schema=types)
        except FAILURES:
            continue
        if not (is_own and is_single):
            raise Mistake(
                given.at, f"{given.text} must give one value for a row, from that row alone"
            )
        return


def _is_within(name: str, outer: Collection[str]) -> bool:
    parts = name.split(".")
    return any(find_column(".".join(parts[:n]), outer) for n in range(len(parts), 0, -1))


def _no_column(at: At, source: str, name: str, columns: Collection[str]) -> Mistake:
    return Mistake(at, f"{source} has no column {name}. {nearest(name, map(name_of, columns))}")


def _shown_inputs(rows: pl.DataFrame) -> pl.Series:
    values = [shown(column) for column in rows if not column.name.endswith(_WALL_CLOCK)]
    return pl.select(pl.concat_str(values, separator=", ")).to_series()


def _cause(error: BaseException) -> str:
    return str(error).partition("\n")[0].rstrip(". ")
