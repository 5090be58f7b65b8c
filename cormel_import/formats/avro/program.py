"""Compile a file's own schema into the small program that the decoding kernel runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from cormel_import.formats.avro.nested import (
    MAX_PROPERTIES,
    Nested,
    column_kind,
    sole_record,
    too_many,
)
from cormel_import.formats.avro.schema import COLUMN_KINDS, SchemaError, Type


class Op(IntEnum):
    """An instruction is (op, cell, argument, null branch).

    A scalar is stored in `cell` of the current row, or passed over if that is -1. If its null
    branch is not -1, it stands in a union of two, in which that branch is null.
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
    MARK = 18  # a value starts here, whose bytes the cell is to hold
    CAPTURE = 19  # and here it ends


# Every row starts with the row of its parent record, the number of its top-level record, and
# its depth below that. The fields follow.
PARENT, ROOT, DEPTH, FIRST_FIELD = range(4)


@dataclass(frozen=True)
class Want:
    """What to keep of one kind of record; everything else is passed over.

    `children` maps a field that holds records to the table they go in, or to None. `only` names
    the fields to keep, if not all. The fields of an inner record are kept as `outer.inner`.
    """

    children: Mapping[str, str | None] = field(default_factory=dict)
    only: frozenset[str] | None = None


@dataclass(frozen=True)
class Column:
    cell: int
    kind: str


@dataclass(frozen=True)
class Program:
    code: list[list[int]]
    tables: dict[str, dict[str, Column]]
    nested: dict[str, list[Nested]]
    # Enum symbols. They go in front of the data, so that a symbol is a string like any other.
    constants: bytes


def compile_schema(schema: Type, wants: Mapping[str, Want]) -> Program:
    """The first table in `wants` takes the top-level records. With none, all is passed over."""
    compiler = Compiler(wants)
    compiler.value(schema, table=next(iter(wants), None))
    compiler.emit(Op.STOP)
    compiler.link()
    return Program(compiler.code, compiler.tables, compiler.nested, bytes(compiler.constants))


class Compiler:
    def __init__(self, wants: Mapping[str, Want]) -> None:
        self.wants = wants
        self.code: list[list[int]] = []
        self.tables: dict[str, dict[str, Column]] = {name: {} for name in wants}
        self.nested: dict[str, list[Nested]] = {name: [] for name in wants}
        self.constants = bytearray()
        self.fields_left = 0
        self.calls: list[tuple[int, Type, str | None]] = []

    def emit(self, op: Op, cell: int = -1, argument: int = 0, null_branch: int = -1) -> int:
        self.code.append([op, cell, argument, null_branch])
        return len(self.code) - 1

    def point_here(self, instruction: int) -> None:
        self.code[instruction][2] = len(self.code)

    def link(self) -> None:
        """Compile each record that is called, once per table, and point the calls at it."""
        starts: dict[tuple[Type, str | None], int] = {}
        while self.calls:
            call, record, table = self.calls.pop()
            if (record, table) not in starts:
                starts[record, table] = len(self.code)
                self.record(record, table)
            self.code[call][2] = starts[record, table]

    def record(self, record: Type, table: str | None) -> None:
        want = Want(only=frozenset()) if table is None else self.wants[table]
        for name, member in record.fields.items():
            if name in want.children:
                self.value(member, table=want.children[name])
            elif table is None or (want.only is not None and name not in want.only):
                self.value(member)
            else:
                self.fields_left = MAX_PROPERTIES
                self.kept_field(table, name, member, (record,))
        self.emit(Op.RETURN)

    def kept_field(self, table: str, name: str, member: Type, within: tuple[Type, ...]) -> None:
        self.fields_left -= 1
        if self.fields_left < 0:
            raise too_many(name.partition(".")[0])
        if not member.branches():
            self.value(member)
        elif column_kind(member) or (member.is_scalar() and len(within) == 1):
            self.value(member, cell=self.column(table, name, member))
        elif record := sole_record(member, within):

            def fields(_: Type) -> None:
                for inner_name, inner in record.fields.items():
                    self.kept_field(table, f"{name}.{inner_name}", inner, (*within, record))

            if member.kind == "union":
                self.branches(member, fields)
            else:
                fields(member)
        else:
            nested = Nested(name, self.next_cell(table), member)
            self.fields_left -= len(nested.schema) // 2
            self.nested[table].append(nested)
            self.emit(Op.MARK, nested.cell)
            self.value(member)
            self.emit(Op.CAPTURE, nested.cell)

    def next_cell(self, table: str) -> int:
        return FIRST_FIELD + len(self.tables[table]) + len(self.nested[table])

    def column(self, table: str, name: str, member: Type) -> int:
        kinds = {COLUMN_KINDS[branch.kind] for branch in member.branches()}
        column = self.tables[table].setdefault(name, Column(self.next_cell(table), min(kinds)))
        if len(kinds := kinds | {column.kind}) > 1:
            raise SchemaError(f"the field {name} mixes {' and '.join(sorted(kinds))} values")
        return column.cell

    def value(self, member: Type, cell: int = -1, table: str | None = None) -> None:
        if (member.empty and cell < 0 and table is None) or member.kind == "null":
            return
        if member.kind == "record":
            number = -1 if table is None else list(self.wants).index(table)
            self.calls.append((self.emit(Op.CALL, number), member, table))
        elif member.kind in ("array", "map"):
            self.items(member, table)
        elif member.kind == "union":
            self.union(member, cell, table)
        else:
            self.scalar(member, cell)

    def scalar(self, member: Type, cell: int, null_branch: int = -1) -> None:
        self.emit(Op[member.kind.upper()], cell, len(member.symbols) or member.size, null_branch)
        for symbol in map(str.encode, member.symbols):
            self.emit(Op.CONSTANT, argument=len(self.constants) << 32 | len(symbol))
            self.constants += symbol

    def items(self, member: Type, table: str | None) -> None:
        (item,) = member.members
        if member.kind == "array" and item.empty:
            if table is not None:
                raise SchemaError(f"the record {item.name} has no fields")
            self.emit(Op.EMPTY_ITEMS)
            return
        self.emit(Op.ITEMS)
        loop = self.emit(Op.NEXT)
        if member.kind == "map":
            self.emit(Op.STRING)
        self.value(item, table=table if member.kind == "array" else None)
        self.emit(Op.JUMP, argument=loop)
        self.point_here(loop)

    def union(self, union: Type, cell: int, table: str | None) -> None:
        kinds = [member.kind for member in union.members]
        if (
            len(kinds) == 2
            and kinds.count("null") == 1
            and union.is_scalar()
            and "enum" not in kinds
        ):
            self.scalar(union.branches()[0], cell, kinds.index("null"))
        else:
            self.branches(union, lambda member: self.value(member, cell, table))

    def branches(self, union: Type, compile_branch: Callable[[Type], None]) -> None:
        self.emit(Op.UNION, argument=len(union.members))
        exits = []
        for jump, member in [(self.emit(Op.JUMP), member) for member in union.members]:
            if member.kind == "null":
                exits.append(jump)
            else:
                self.point_here(jump)
                compile_branch(member)
                exits.append(self.emit(Op.JUMP))
        for jump in exits:
            self.point_here(jump)
