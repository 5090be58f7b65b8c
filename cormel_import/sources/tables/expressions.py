"""A value of the mapping: a column's name, or a SQL expression that polars evaluates row by row."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from cormel_import.formats.columns import column_for, name_of
from cormel_import.neo4j.bolt.halving import apply_halving
from cormel_import.sources.tables.columns import Column
from cormel_import.sources.tables.mapping import Text
from cormel_import.sources.tables.mistakes import At, Mistake, nearest
from cormel_import.sources.tables.rows import Rows, Values, shown
from cormel_import.sources.tables.shaping import find_column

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
_FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


@dataclass(frozen=True)
class Value:
    """`inputs` pairs names in `sql` with columns. Without `sql`, it is its one column.

    Those of `as_text` are taken as their file spells them.
    """

    inputs: tuple[tuple[str, str], ...]
    sql: str | None = None
    as_text: frozenset[str] = frozenset()
    given: Text = field(default=Text("", ()), compare=False)

    @property
    def columns(self) -> list[str]:
        return [column for _, column in self.inputs]

    def of(self, rows: Rows) -> Values:
        if self.sql is None:
            (column,) = self.columns
            return rows.raw(column) if self.as_text else rows.exact(column)
        inputs = {n: rows.raw(c) if c in self.as_text else rows.typed(c) for n, c in self.inputs}
        frame = pl.DataFrame({name: own.series for name, own in inputs.items()})
        faults = [own.faults for own in inputs.values()]
        try:
            series = self._run(frame)
        except _FAILURES:
            series, failed = self._run_carefully(frame)
            faults.append(failed)
        return Values(
            series if inputs else series.new_from_index(0, len(rows)), first_faults(faults)
        )

    def _run(self, frame: pl.DataFrame) -> pl.Series:
        frame = frame if frame.width else pl.DataFrame({"one": [1]})
        return frame.sql(f"SELECT ({self.sql}) AS value FROM self").to_series()

    def _run_carefully(self, frame: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
        """Return its values, and a reason for each row on which it fails."""
        distinct, failures = frame.unique(maintain_order=True), 0

        def attempt(some: Sequence[int]) -> str | None:
            nonlocal failures
            try:
                self._run(distinct.slice(some[0], len(some)))
            except _FAILURES as error:
                if (failures := failures + (len(some) == 1)) > MAX_FAILING_VALUES:
                    raise Mistake(
                        self.given.at,
                        f"{self.given.text} fails for more than {MAX_FAILING_VALUES:,} different "
                        f"values, such as {_inputs(distinct[some[0]]).item()}. Mend it, or leave "
                        "those rows out with `where`",
                    ) from None
                return str(error)
            return None

        failing = distinct[[row for row, _ in apply_halving(range(len(distinct)), attempt)]]
        marked = failing.with_columns(
            (f"{self.given.text} fails for " + _inputs(failing)).alias(":fault")
        )
        joined = frame.join(marked, frame.columns, "left", nulls_equal=True, maintain_order="left")
        is_good = joined[":fault"].is_null()
        place = pl.select(pl.when(is_good).then(is_good.cum_sum() - 1)).to_series()
        return self._run(frame.filter(is_good)).gather(place), joined[":fault"]


def first_faults(faults: Collection[pl.Series | None]) -> pl.Series | None:
    found = [own for own in faults if own is not None]
    return pl.select(pl.coalesce(found)).to_series() if found else None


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
    value, blank, errors = Value(tuple(inputs.items()), sql, given=given), Rows.blank(columns), []
    # A column that we took for dates or numbers may be meant as text, as by STRPTIME.
    for as_text in _as_text(
        [c for c in value.columns if columns[c].spelling or columns[c].dtype == pl.Null]
    ):
        values = {
            n: (blank.raw if c in as_text else blank.typed)(c).series for n, c in value.inputs
        }
        try:
            value._run(pl.DataFrame(values))
        except _FAILURES as error:
            errors.append(_cause(error))
            _check_row_by_row(given, sql, pl.DataFrame(values).schema)
        else:
            _check_row_by_row(given, sql, pl.DataFrame(values).schema)
            return replace(value, as_text=as_text)
    raise Mistake(given.at, f"{given.text} cannot be worked out: {errors[0]}")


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
        return '"' + column_for(text).replace('"', '""') + '"'

    sql = _TOKEN.sub(rewritten, given.text)
    try:
        names = pl.sql_expr(f"({sql})").meta.root_names()
    except _FAILURES as error:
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
        except _FAILURES:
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


def _inputs(rows: pl.DataFrame) -> pl.Series:
    return pl.select(pl.concat_str([shown(column) for column in rows], separator=", ")).to_series()


def _cause(error: BaseException) -> str:
    return str(error).partition("\n")[0].rstrip(". ")
