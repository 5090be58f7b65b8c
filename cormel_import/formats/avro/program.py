"""Compile an Avro file's schema into the small program that the decoding kernel runs.

The program fills *tables*. A table has a row for each record of one kind, and a row is a fixed
number of 64-bit *cells*. Fields that nobody asked for are compiled into instructions that skip
them.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from cormel_import.formats.avro.nested import (
    MAX_PROPERTIES,
    NestedField,
    column_kind,
    sole_record,
    too_many_properties,
)
from cormel_import.formats.avro.schema import COLUMN_KINDS, AvroType, SchemaError


class Op(IntEnum):
    """Names the operation of an instruction, which is a row of (op, cell, argument, null branch).

    The operations up to ENUM read a scalar. It is stored in `cell` of the current row, or skipped
    if `cell` is -1. If the null branch is not -1, the scalar is in a union of two types, in which
    that branch is null.
    """

    STRING = 0
    INT = 1
    FLOAT = 2
    LONG = 3
    DOUBLE = 4
    BOOLEAN = 5
    BYTES = 6
    FIXED = 7  # argument: the size
    ENUM = 8  # argument: how many symbols; each follows as a CONSTANT
    UNION = 9  # argument: how many branches; a JUMP to each follows
    JUMP = 10  # argument: where to
    CALL = 11  # argument: where the record's code starts; cell: its table, or -1
    RETURN = 12
    ITEMS = 13  # opens an array or a map
    NEXT = 14  # argument: where to go after the last item
    EMPTY_ITEMS = 15  # a whole array whose items take no bytes
    STOP = 16
    CONSTANT = 17
    MARK = 18  # notes where a nested value starts
    CAPTURE = 19  # stores the bytes since the MARK in the cell


# Every row starts with the row of its parent record, the number of its top-level record, and
# its depth below that. The fields follow.
PARENT, ROOT, DEPTH, FIRST_FIELD = range(4)

# The position of the argument within an instruction.
_ARGUMENT = 2


@dataclass(frozen=True)
class Projection:
    """Holds the fields to keep from one kind of record. Everything else is skipped.

    `children` maps a field that holds records to the table that they go in, or to None to skip
    them. `only` names the other fields to keep, if not all. The fields of an inner record are kept
    as `outer.inner`.
    """

    children: Mapping[str, str | None] = field(default_factory=dict)
    only: frozenset[str] | None = None


@dataclass(frozen=True)
class Column:
    """Holds a scalar column's cell in each row, and its kind: `raw` or one of COLUMN_KINDS."""

    cell: int
    kind: str


@dataclass(frozen=True)
class Program:
    """Holds a compiled schema: its instructions, and each table's columns and nested fields."""

    code: list[list[int]]
    tables: dict[str, dict[str, Column]]
    nested: dict[str, list[NestedField]]
    # Enum symbols. They go in front of the data, so that a symbol is a string like any other.
    constants: bytes


def compile_schema(schema: AvroType, projections: Mapping[str, Projection]) -> Program:
    """Compile a schema. The first table in `projections`, if any, takes the top-level records."""
    compiler = Compiler(projections)
    compiler.compile_value(schema, table=next(iter(projections), None))
    compiler.emit(Op.STOP)
    compiler.link()
    return Program(compiler.code, compiler.tables, compiler.nested, bytes(compiler.constants))


class Compiler:
    """Emits the instructions for a schema, and collects the columns of its tables."""

    def __init__(self, projections: Mapping[str, Projection]) -> None:
        self.projections = projections
        self.code: list[list[int]] = []
        self.tables: dict[str, dict[str, Column]] = {name: {} for name in projections}
        self.nested: dict[str, list[NestedField]] = {name: [] for name in projections}
        self.constants = bytearray()
        # How many more properties the current top-level field may flatten to.
        self.fields_left = 0
        self.unlinked_calls: list[tuple[int, AvroType, str | None]] = []

    def emit(self, op: Op, cell: int = -1, argument: int = 0, null_branch: int = -1) -> int:
        """Append an instruction, and return its index."""
        self.code.append([op, cell, argument, null_branch])
        return len(self.code) - 1

    def patch_jump(self, instruction: int) -> None:
        """Make an earlier instruction jump to the next one that is emitted."""
        self.code[instruction][_ARGUMENT] = len(self.code)

    def link(self) -> None:
        """Compile each record that is called, once per table, and point the calls at it."""
        starts: dict[tuple[AvroType, str | None], int] = {}
        while self.unlinked_calls:
            call, record, table = self.unlinked_calls.pop()
            if (record, table) not in starts:
                starts[record, table] = len(self.code)
                self.compile_record(record, table)
            self.code[call][_ARGUMENT] = starts[record, table]

    def compile_record(self, record: AvroType, table: str | None) -> None:
        """Compile the subroutine that reads a record into `table`, or skips it if that is None."""
        projection = Projection(only=frozenset()) if table is None else self.projections[table]
        for name, avro_type in record.fields.items():
            if name in projection.children:
                self.compile_value(avro_type, table=projection.children[name])
            elif table is None or (projection.only is not None and name not in projection.only):
                self.compile_value(avro_type)
            else:
                self.fields_left = MAX_PROPERTIES
                self.compile_kept_field(table, name, avro_type, (record,))
        self.emit(Op.RETURN)

    def compile_kept_field(
        self, table: str, name: str, avro_type: AvroType, ancestors: tuple[AvroType, ...]
    ) -> None:
        """Compile a field as a scalar column, as a flattened record, or as a nested field."""
        self.fields_left -= 1
        if self.fields_left < 0:
            raise too_many_properties(name.partition(".")[0])
        if not avro_type.branches():
            self.compile_value(avro_type)
        elif column_kind(avro_type) or (avro_type.is_scalar() and len(ancestors) == 1):
            self.compile_value(avro_type, cell=self.column_cell(table, name, avro_type))
        elif record := sole_record(avro_type, ancestors):

            def compile_fields(_: AvroType) -> None:
                for inner_name, inner in record.fields.items():
                    self.compile_kept_field(
                        table, f"{name}.{inner_name}", inner, (*ancestors, record)
                    )

            if avro_type.kind == "union":
                self.compile_branches(avro_type, compile_fields)
            else:
                compile_fields(avro_type)
        else:
            nested = NestedField(name, self.next_cell(table), avro_type)
            self.fields_left -= len(nested.schema) // 2
            self.nested[table].append(nested)
            self.emit(Op.MARK, nested.cell)
            self.compile_value(avro_type)
            self.emit(Op.CAPTURE, nested.cell)

    def next_cell(self, table: str) -> int:
        """Return the first unused cell in a table's rows."""
        return FIRST_FIELD + len(self.tables[table]) + len(self.nested[table])

    def column_cell(self, table: str, name: str, avro_type: AvroType) -> int:
        """Return a column's cell, adding the column if it is new. Raise if it mixes kinds."""
        kinds = {COLUMN_KINDS[branch.kind] for branch in avro_type.branches()}
        column = self.tables[table].setdefault(name, Column(self.next_cell(table), min(kinds)))
        kinds.add(column.kind)
        if len(kinds) > 1:
            raise SchemaError(f"the field {name} mixes {' and '.join(sorted(kinds))} values")
        return column.cell

    def compile_value(self, avro_type: AvroType, cell: int = -1, table: str | None = None) -> None:
        """Compile any type. A scalar goes to `cell` and records to `table`, or they are skipped."""
        if (avro_type.takes_no_bytes and cell < 0 and table is None) or avro_type.kind == "null":
            return
        if avro_type.kind == "record":
            table_number = -1 if table is None else list(self.projections).index(table)
            self.unlinked_calls.append((self.emit(Op.CALL, table_number), avro_type, table))
        elif avro_type.kind in ("array", "map"):
            self.compile_collection(avro_type, table)
        elif avro_type.kind == "union":
            self.compile_union(avro_type, cell, table)
        else:
            self.compile_scalar(avro_type, cell)

    def compile_scalar(self, avro_type: AvroType, cell: int, null_branch: int = -1) -> None:
        """Compile a scalar. An enum is followed by the location of each symbol's text."""
        self.emit(
            Op[avro_type.kind.upper()], cell, len(avro_type.symbols) or avro_type.size, null_branch
        )
        for symbol in map(str.encode, avro_type.symbols):
            self.emit(Op.CONSTANT, argument=len(self.constants) << 32 | len(symbol))
            self.constants += symbol

    def compile_collection(self, avro_type: AvroType, table: str | None) -> None:
        """Compile the loop over an array or a map."""
        (item,) = avro_type.members
        if avro_type.kind == "array" and item.takes_no_bytes:
            if table is not None:
                raise SchemaError(f"the record {item.name} has no fields")
            self.emit(Op.EMPTY_ITEMS)
            return
        self.emit(Op.ITEMS)
        loop = self.emit(Op.NEXT)
        if avro_type.kind == "map":
            self.emit(Op.STRING)
        self.compile_value(item, table=table if avro_type.kind == "array" else None)
        self.emit(Op.JUMP, argument=loop)
        self.patch_jump(loop)

    def compile_union(self, union: AvroType, cell: int, table: str | None) -> None:
        """Compile a union. The common one of null and a scalar takes a single instruction."""
        kinds = [avro_type.kind for avro_type in union.members]
        if (
            len(kinds) == 2
            and kinds.count("null") == 1
            and union.is_scalar()
            and "enum" not in kinds
        ):
            self.compile_scalar(union.branches()[0], cell, kinds.index("null"))
        else:
            self.compile_branches(
                union, lambda avro_type: self.compile_value(avro_type, cell, table)
            )

    def compile_branches(self, union: AvroType, compile_branch: Callable[[AvroType], None]) -> None:
        """Compile a union as a jump table, calling `compile_branch` for each non-null branch."""
        self.emit(Op.UNION, argument=len(union.members))
        exits = []
        jump_table = [self.emit(Op.JUMP) for _ in union.members]
        for jump, avro_type in zip(jump_table, union.members, strict=True):
            if avro_type.kind == "null":
                exits.append(jump)
            else:
                self.patch_jump(jump)
                compile_branch(avro_type)
                exits.append(self.emit(Op.JUMP))
        for jump in exits:
            self.patch_jump(jump)
