"""Add values to a `ValueTree`: from JSON text, from cells that hold JSON, and from data frames."""

from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from cormel_import.formats.otlp.json_text import MAX_DEPTH
from cormel_import.formats.otlp.wire import (
    ByteArray,
    Int64Array,
    consecutive_slices,
    gather_slices,
    join_padded,
    view_slices,
)
from cormel_import.formats.otlp.wire_writer import joined_bytes
from cormel_import.jit.words import PADDING
from cormel_import.sources.spans.values.columns import Values
from cormel_import.sources.spans.values.json_kernel import (
    BUFFER_SIZE,
    CELL_END,
    FULL,
    INVALID,
    NODE_COUNT,
    POSITION,
    VALUE_COUNT,
    parse_values,
)
from cormel_import.sources.spans.values.tree import (
    BOOLEAN,
    BYTES,
    DOUBLE,
    INTEGER,
    LIST,
    NULL,
    OBJECT,
    OTHER,
    TEXT,
    ValueTree,
)

# Usual JSON has more bytes than this for each node.
_BYTES_PER_NODE = 8


class InvalidCellError(ValueError):
    """The cell at `row` is not JSON."""

    def __init__(self, row: int) -> None:
        super().__init__(row)
        self.row = row


def load_json(tree: ValueTree, text: ByteArray, starts: range, end: int) -> tuple[Values, int]:
    """Parse the values, or a list's items, that start in a range of valid and padded JSON.

    None of them reaches past `end`. Return them, and the position of whatever follows them.
    """
    return _parse(tree, text, starts, end, are_cells=False)


def load_texts(tree: ValueTree, texts: pl.Series) -> Values:
    """Parse texts that each hold a valid list or object."""
    content, _ = joined_bytes(texts)
    return load_json(tree, join_padded([content]), range(len(content)), len(content))[0]


def source_slices(containers: Values) -> Int64Array:
    """Return the slice of the text that `load_json` parsed each of these lists or objects from."""
    return containers.tree.payloads[(containers.payloads >> 32) - 1]


def load_cells(cells: Values) -> Values:
    """Parse texts that each hold JSON, or the like in single quotes. Raise InvalidCellError."""
    buffer = cells.tree.buffer
    cell_ends = np.repeat(buffer.add([bytes([CELL_END])]), len(cells))
    text = gather_slices(buffer.data, np.column_stack([cells.payloads, cell_ends]).ravel())
    text[-PADDING:] = 0
    end = len(text) - PADDING
    return _parse(cells.tree, text, range(end), end, are_cells=True)[0]


def load_rows(
    tree: ValueTree, header: list[str], columns: list[pl.Series], depth: int = 0
) -> Values:
    """Return an object for each row of some columns, whose members have the names in `header`."""
    cells = [load_series(tree, column, depth + 1) for column in columns]
    row_count = len(columns[0])
    first = tree.add_nodes(
        np.column_stack([column.kinds for column in cells]).ravel(),
        np.tile(tree.add_texts(*header), row_count),
        np.column_stack([column.payloads for column in cells]).ravel(),
    )
    slices = consecutive_slices(np.full(row_count, len(header)))
    return Values.of_kind(tree, OBJECT, slices + (first << 32))


def load_series(tree: ValueTree, series: pl.Series, depth: int = 0) -> Values:
    """Return a column's values, as they would be in Python. A map or a struct is an object."""
    if depth > MAX_DEPTH:
        raise ValueError(f"it nests deeper than the limit of {MAX_DEPTH}")
    values = _load_ignoring_nulls(tree, series, depth)
    if series.has_nulls():
        is_null = series.is_null().to_numpy()
        values.kinds[is_null] = NULL
        return Values(tree, values.kinds, np.where(is_null, 0, values.payloads))
    return values


def _load_ignoring_nulls(tree: ValueTree, series: pl.Series, depth: int) -> Values:
    dtype: Any = series.dtype
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return Values.of_kind(tree, TEXT, tree.buffer.add_series(series.cast(pl.String)))
    if dtype == pl.Binary:
        return Values.of_kind(tree, BYTES, tree.buffer.add_series(series))
    if dtype == pl.Boolean or (dtype.is_integer() and _fits_in_a_word(series)):
        numbers = series.cast(pl.Int64).fill_null(0).to_numpy()
        return Values.of_kind(tree, BOOLEAN if dtype == pl.Boolean else INTEGER, numbers)
    if dtype.is_float():
        doubles = series.cast(pl.Float64).fill_null(0).to_numpy()
        return Values.of_kind(tree, DOUBLE, doubles.view(np.int64))
    if dtype == pl.Struct and dtype.fields:
        columns = series.struct.unnest()
        return load_rows(tree, columns.columns, columns.get_columns(), depth)
    if dtype == pl.Array:
        return _load_lists(tree, series.arr.to_list(), LIST, depth)
    if dtype == pl.List:
        return _load_lists(tree, series, LIST, depth)
    if dtype == pl.Map and dtype.key in (pl.String, pl.Categorical, pl.Enum):
        return _load_lists(tree, series.map.entries(), OBJECT, depth)
    return Values.from_python(tree, series.to_list())


def _fits_in_a_word(integers: pl.Series) -> bool:
    return integers.cast(pl.Int64, strict=False).null_count() == integers.null_count()


def _load_lists(tree: ValueTree, lists: pl.Series, kind: int, depth: int) -> Values:
    """Load lists of values or, if `kind` is OBJECT, lists of entries with a key and a value."""
    items = lists.explode(empty_as_null=False, keep_nulls=False)
    names: Any = 0
    if kind == OBJECT:
        keys, items = items.struct.unnest()
        names = load_series(tree, keys).payloads
    children = load_series(tree, items, depth + 1)
    first = tree.add_nodes(children.kinds, names, children.payloads)
    slices = consecutive_slices(lists.list.len().fill_null(0).to_numpy())
    return Values.of_kind(tree, kind, slices + (first << 32))


def _parse(
    tree: ValueTree, text: ByteArray, starts: range, end: int, are_cells: bool
) -> tuple[Values, int]:
    tree.buffer.reserve(end - starts.start)
    stack = np.empty(MAX_DEPTH, np.int64)
    # The kernel cannot allocate. If this guess is too low, it is run again with more room.
    capacity = len(starts) // _BYTES_PER_NODE + 64
    fault = FULL
    while fault == FULL:
        tree.reserve(capacity)
        nodes = (tree.buffer.data, tree.kinds, tree.names, tree.payloads)
        pending = np.empty((capacity, 3), np.int64)
        state = np.array([starts.start, tree.buffer.size, tree.node_count, 0])
        fault = parse_values(text, starts.stop, int(are_cells), *nodes, pending, stack, state)
        capacity *= 4
    if fault == INVALID:
        raise InvalidCellError(int(state[VALUE_COUNT]))
    new_nodes = slice(tree.node_count, int(state[NODE_COUNT]))
    tree.buffer.size = int(state[BUFFER_SIZE])
    tree.node_count = new_nodes.stop
    _parse_long_numbers(Values(tree, tree.kinds[new_nodes], tree.payloads[new_nodes]))
    roots = np.arange(tree.node_count - state[VALUE_COUNT], tree.node_count)
    return Values(tree, tree.kinds[roots], tree.payloads[roots]), int(state[POSITION])


def _parse_long_numbers(nodes: Values) -> None:
    """Replace the text that the kernel leaves for each double and each very large integer."""
    tree = nodes.tree
    for kind in (DOUBLE, OTHER):
        rows = np.flatnonzero(nodes.kinds == kind)
        if not len(rows):
            continue
        texts = view_slices(tree.buffer.data, nodes.payloads[rows], pa.string_view())
        if kind == DOUBLE:
            nodes.payloads[rows] = texts.cast(pl.Float64).to_numpy().view(np.int64)
        else:
            nodes.payloads[rows] = Values.from_python(tree, list(map(int, texts))).payloads
