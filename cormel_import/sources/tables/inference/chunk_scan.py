"""Survey one piece of a source, in a worker: the type and the spellings of each of its columns."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from cormel_import.errors import BadFileError
from cormel_import.formats.column_names import column_for, name_of
from cormel_import.formats.tabular.chunks import LINE, folded
from cormel_import.formats.tabular.flattening import common_type, type_by_values
from cormel_import.formats.tabular.type_inference import (
    SPELLINGS,
    TEMPORAL,
    misfits,
    spellings_of,
    trimmed,
)
from cormel_import.sources.tables.inference.reshaping import (
    Split,
    by_column,
    find_column,
    no_rows,
    read_split,
)
from cormel_import.sources.tables.mapping.model import Source

# A column with more different fractions than this holds measurements, and not version numbers.
MOST_VERSIONS = 5_000


@dataclass(frozen=True)
class ColumnSurvey:
    """A column's type in its file, and the spellings that all its values have.

    `fractions` has its different values that could be version numbers, or None if they are many.
    """

    dtype: Any
    spellings: frozenset[str] = frozenset()
    fractions: frozenset[str] | None = frozenset()
    is_mixed: bool = False
    has_misfits: bool = False
    # Whether only rows that will be rejected have values in it. They count if no others do.
    is_rejected: bool = False

    def joined(self, other: "ColumnSurvey") -> "ColumnSurvey":
        """Return the survey of both pieces together."""
        if pl.Null in (self.dtype, other.dtype):
            return other if self.dtype == pl.Null else self
        if self.is_rejected != other.is_rejected:
            return other if self.is_rejected else self
        fractions = None
        if self.fractions is not None and other.fractions is not None:
            fractions = self.fractions | other.fractions
        return ColumnSurvey(
            common_type(self.dtype, other.dtype),
            self.spellings & other.spellings,
            fractions if fractions is not None and len(fractions) <= MOST_VERSIONS else None,
            self.is_mixed or other.is_mixed or self.dtype != other.dtype,
            self.has_misfits or other.has_misfits,
            self.is_rejected,
        )

    def lossless_spellings(self) -> frozenset[str]:
        """Return its spellings, but none for a float if `3.1` and `3.10` would become one."""
        fractions = self.fractions or frozenset()
        if len({text.rstrip("0") for text in fractions}) == len(fractions):
            return self.spellings
        return frozenset(["versions"]) if "float" in self.spellings else self.spellings


def survey_piece(split: Split) -> tuple[dict[str, ColumnSurvey], int]:
    """Return what its columns are like, and how many rows it has if `row_number` needs that."""
    source, schema = split.source, split.piece.schema
    is_declared = schema is not None and not (
        source.types or source.row_number or split.piece.untyped
    )
    frame = no_rows(split, schema) if is_declared else read_split(split)[0]
    rows = len(frame)
    if split.piece.separator and source.reading.header:
        _check_second_header(split, frame)
    types = by_column(source.types, frame.columns)
    misfit_rows = _misfit_rows(types, frame)
    has_misfits = bool(misfit_rows)
    usable = _usable_rows(source, frame, misfit_rows)
    constants = {column_for(name): value for name, value in split.constants.items()}
    surveys = {}
    for column in frame.drop(LINE):
        name = column.name
        is_forced = name in types
        if is_declared and name in constants.keys() - (schema or {}).keys():
            column = pl.Series(name, [constants[name]], pl.String)
        elif column.dtype == pl.String and usable is not None:
            column = column.filter(usable & ~misfit_rows[name] if name in misfit_rows else usable)
        elif name in misfit_rows:
            column = column.filter(~misfit_rows[name])
        is_untyped = is_forced or name in split.untyped
        if column.dtype == pl.List(pl.String) and is_forced:
            items = column.alias("").explode(empty_as_null=False)
            surveys[name] = ColumnSurvey(
                column.dtype, spellings_of(items, SPELLINGS) or frozenset()
            )
        elif column.dtype != pl.String or (schema is not None and not is_untyped):
            dtype = column.dtype if schema else type_by_values(column)
            printed = frozenset() if is_forced else _printed_spellings(column, bool(schema))
            surveys[name] = ColumnSurvey(dtype, printed)
        elif (spellings := spellings_of(column, SPELLINGS if is_untyped else TEMPORAL)) is None:
            # Read as empty, such a key or end would hide why its rows are rejected.
            rejected = spellings_of(frame[name], SPELLINGS if is_untyped else TEMPORAL)
            if has_misfits and not is_forced and rejected is not None:
                surveys[name] = ColumnSurvey(pl.String, rejected, is_rejected=True)
            else:
                surveys[name] = ColumnSurvey(pl.Null)
        else:
            has_point = split.piece.has_decimal_points and name in split.piece.untyped
            if has_point and "short" not in spellings:
                spellings -= {"comma", "comma groups", "spaced"}
            is_fraction = "float" in spellings and "whole" not in spellings and not is_forced
            fractions = _fractions(column) if is_fraction else frozenset()
            surveys[name] = ColumnSurvey(pl.String, spellings, fractions, has_misfits=has_misfits)
    return surveys, rows


def _printed_spellings(column: pl.Series, has_schema: bool) -> frozenset[str]:
    """Return the spellings that a typed column has as text, which it becomes beside a text file.

    With a schema, only its type counts, as its values may not have been read.
    """
    dtype = column.dtype
    names: tuple[str, ...] = ()
    if dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128, pl.UInt128):
        may_round = dtype == pl.Int64 and (has_schema or type_by_values(column) != dtype)
        names = ("integer",) if may_round else ("integer", "whole", "float")
    elif dtype.is_float() or (isinstance(dtype, pl.Decimal) and dtype.precision <= 15):
        names = ("float",)
    elif isinstance(dtype, pl.Datetime):
        is_fine = dtype.time_unit == "ns"
        if dtype.time_zone is None:
            names = ("nanoseconds",) if is_fine else ("datetime",)
        elif dtype.time_zone == "UTC":
            names = ("offset",) if is_fine else ("utc", "offset")
    elif dtype in (pl.Date, pl.Boolean):
        names = ("date", "datetime") if dtype == pl.Date else ("boolean",)
    return frozenset(names)


def _check_second_header(split: Split, frame: pl.DataFrame) -> None:
    """Refuse joined files whose columns come in different orders, which would swap their values."""
    columns = [name for name in frame.columns if name in split.piece.untyped]
    names = [name_of(column) for column in columns]
    # In a table of the columns a and b, the row `b,a` may well be data.
    if len(columns) < 2 or len("".join(names)) < 3 or pl.List in frame.dtypes:
        return
    header = sorted(map(folded, names))
    candidates = frame.select(*columns, LINE).filter(
        pl.all_horizontal(pl.col(columns[:2]).cast(pl.String).is_in(names))
    )
    for *cells, line in candidates.iter_rows():
        if sorted(folded(str(cell)) for cell in cells) == header:
            raise BadFileError(
                split.piece.file,
                f"has a second header at line {line:,}, with the columns in another order. Save "
                "the rows from there on as a file of their own",
            )


def _misfit_rows(types: dict[str, str], frame: pl.DataFrame) -> dict[str, pl.Series]:
    """Mark, for each column of text with a type in the mapping, the rows that cannot have it."""
    found = {}
    for name, family in types.items():
        column = frame[name]
        if family != "text" and column.dtype == pl.String:
            values = misfits(column, family)
            if len(values):
                found[column.name] = trimmed(column).is_in(values.implode()).fill_null(False)
    return found


def _usable_rows(
    source: Source, frame: pl.DataFrame, misfit_rows: dict[str, pl.Series]
) -> pl.Series | None:
    """Mark the rows that some entry can use, since the others have no say in the types.

    Return None if that is every row.
    """
    usable = pl.repeat(False, len(frame), eager=True)
    for needs in source.needs:
        required = filter(None, (find_column(name, frame.columns) for name in needs.required))
        used = (
            misfit_rows
            if needs.used is None
            else (find_column(name, frame.columns) for name in needs.used)
        )
        flaws = [frame[column].is_null() for column in required if frame[column].has_nulls()]
        flaws += (misfit_rows[column] for column in used if column in misfit_rows)
        if not flaws:
            return pl.repeat(True, len(frame), eager=True) if misfit_rows else None
        usable |= ~pl.select(pl.any_horizontal(flaws)).to_series()
    return usable if source.needs else None


def _fractions(column: pl.Series) -> frozenset[str] | None:
    """Return its different values that have more than zeros after a point, unless they are many."""
    if column.head(2 * MOST_VERSIONS).n_unique() > MOST_VERSIONS:
        return None
    values = column.unique().drop_nulls().str.strip_chars()
    if len(values) > MOST_VERSIONS:
        return None
    return frozenset(values.filter(values.str.contains(r"^[0-9]+\.0*[1-9][0-9]*$")))
