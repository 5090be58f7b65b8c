"""Compute 128-bit digests of segments, keys and tree shapes, by MurmurHash3 (x64, seed 0).

Two of them are stored in users' graphs, and so may never change: an H's digest, which is its key,
and a tree's *silhouette*, which is a digest of its shape. docs/graph.md defines the hashed bytes.

The decoder keeps each value in a 64-bit *cell*. For text, the cell's high half is an offset into
the table's `data`, and its low half is a length.
"""

import binascii
import hashlib
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cormel_import.formats.avro.table import RowIndexes, Table, prefetch_text
from cormel_import.graph.tables import exact_double
from cormel_import.jit.compiler import kernel
from cormel_import.jit.murmur import absorb, absorb_text, finish
from cormel_import.jit.words import u64
from cormel_import.sources.cormel.keys import TextArray

# Each row is one digest, as 64-bit words.
Digests = NDArray[np.uint64]

# The ways in which the kernel hashes a cell.
_AS_NUMBER, _AS_FLOAT, _AS_TEXT = range(3)
_ENCODING_BY_KIND = {"float": _AS_FLOAT, "string": _AS_TEXT, "bytes": _AS_TEXT}
# A 32-bit float is hashed with its high half set, which tells it from a double.
_FLOAT_MARK = -1 << 32
_FLOAT_INFINITY = 0x7F800000
# Every NaN of a float is hashed as this one.
_FLOAT_NAN = 0x7FC00000
_DIGEST_BYTES = 16
_HEX_DIGITS_PER_WORD = 16


def field_digests(table: Table, rows: RowIndexes, names: list[str] | None = None) -> Digests:
    """Digest the named fields, or all fields, of each of these rows.

    A digest depends only on the names and values of the fields that are not null, so it is the same
    for any order of fields in the schema.
    """
    cells = table.cells
    fields = []
    for name in sorted(table.columns if names is None else names):
        column = table.columns[name]
        if column.kind == "double":
            if cells is table.cells:
                cells = cells.copy()
            cells[:, column.cell] = _canonical_double_bits(table.series(name))
        kind = column.kind.replace("double", "float")
        tag = hashlib.sha256(f"{name}:{kind}".encode()).digest()[:8]
        encoding = _ENCODING_BY_KIND.get(column.kind, _AS_NUMBER)
        fields.append((column.cell, encoding, int.from_bytes(tag, "little", signed=True)))
    digests = np.empty((len(rows), 2), u64)
    field_array = np.array(fields, np.int64).reshape(-1, 3)
    _digest_fields(cells, table.present, table.data, rows, field_array, digests)
    return digests


def add_nested_digests(table: Table, digests: Digests) -> None:
    """Mix each row's lists and maps into its digest, in place. The result is never stored."""
    for nested in table.nested:
        value_digests = b"".join(map(_digest_properties, nested.values))
        value_numbers = table.cells[:, nested.field.cell]
        digests += np.frombuffer(value_digests, u64).reshape(-1, 2)[value_numbers]


def stem_digests(keys: TextArray) -> tuple[Digests, RowIndexes]:
    """Return the digest of each key's stem, and the length of its tail in bytes.

    A key's *tail* is any ending that looks like suffixes (`~2~3`), and its *stem* is the rest. Two
    keys can compete for a suffix only if they have the same stem.
    """
    count = len(keys.offsets) - 1
    digests = np.empty((count, 2), u64)
    tail_sizes = np.empty(count, np.int64)
    _digest_stems(keys.data, keys.offsets, digests, tail_sizes)
    return digests, tail_sizes


def silhouettes(tree_count: int, transactions: Table, hops: Table) -> Digests:
    """Return a 64-bit digest for each tree, of how its Ts nest and how many Hs each has."""
    # There is a row for each tree, and then one for each T.
    child_sums = np.zeros((tree_count + len(transactions), 2), u64)
    parents = np.where(transactions.depth == 1, transactions.root, tree_count + transactions.parent)
    hop_counts = np.bincount(hops.parent, minlength=len(transactions))
    _digest_shapes(parents, hop_counts, child_sums)
    return child_sums[:tree_count, :1]


def as_hex(digests: Digests) -> pl.Series:
    """Format each digest as hex text, with its words in little-endian byte order."""
    text = binascii.hexlify(np.ascontiguousarray(digests, "<u8").reshape(-1).data)
    offsets = np.arange(len(digests) + 1) * _HEX_DIGITS_PER_WORD * digests.shape[1]
    return TextArray(np.frombuffer(text, np.uint8), offsets).series()


def _digest_properties(properties: dict[str, Any]) -> bytes:
    if not properties:
        return bytes(_DIGEST_BYTES)
    text = repr(sorted(properties.items()))
    return hashlib.blake2b(text.encode(), digest_size=_DIGEST_BYTES).digest()


def _canonical_double_bits(doubles: pl.Series) -> RowIndexes:
    """Return the bits to hash for each double.

    If a 32-bit float would give the same property in the graph, they are that float's marked bits.
    A field's digest therefore stays the same when a schema widens it from float to double.
    """
    doubles = doubles.fill_null(0)
    floats = doubles.cast(pl.Float32, strict=False)
    fits_float = pl.select(exact_double(pl.lit(floats)) == doubles).to_series().to_numpy()
    is_nan = doubles.is_nan().to_numpy()
    float_bits = np.where(is_nan, _FLOAT_NAN, floats.to_numpy().view(np.uint32))
    double_bits = doubles.to_numpy().view(np.int64)
    return np.where(fits_float, float_bits.astype(np.int64) | _FLOAT_MARK, double_bits)


@kernel
def _digest_fields(cells: Any, present: Any, data: Any, rows: Any, fields: Any, out: Any) -> None:
    """Fill `out`. Each row of `fields` has a cell's index, its encoding, and its name's tag."""
    first_text_cell = -1
    for field in range(len(fields)):
        is_earlier = first_text_cell < 0 or fields[field, 0] < first_text_cell
        if fields[field, 1] == _AS_TEXT and is_earlier:
            first_text_cell = fields[field, 0]
    for i in range(len(rows)):
        row = u64(rows[i])
        if first_text_cell >= 0:
            prefetch_text(cells, data, rows, i, first_text_cell)
        # These two words are MurmurHash3's state, and `absorb` feeds it a block of 16 bytes.
        h1 = u64(0)
        h2 = u64(0)
        length = 0
        for field in range(len(fields)):
            cell = u64(fields[field, 0])
            encoding = fields[field, 1]
            tag = u64(fields[field, 2])
            if not present[row, cell]:
                continue
            value = cells[row, cell]
            if encoding == _AS_TEXT:
                size = value & 0xFFFFFFFF
                h1, h2 = absorb(h1, h2, tag, u64(size))
                h1, h2 = absorb_text(h1, h2, data, value >> 32, size)
                # Text is padded to whole blocks.
                length += (size + 15) & -16
            else:
                if encoding == _AS_FLOAT:
                    is_nan = value & 0x7FFFFFFF > _FLOAT_INFINITY
                    value = _FLOAT_MARK | (_FLOAT_NAN if is_nan else value)
                h1, h2 = absorb(h1, h2, tag, u64(value))
            length += 16
        out[i, 0], out[i, 1] = finish(h1, h2, length)


@kernel
def _digest_stems(data: Any, offsets: Any, out: Any, tail_sizes: Any) -> None:
    """Fill `out` and `tail_sizes`, scanning each key backwards for the end of its stem."""
    for i in range(len(out)):
        start = offsets[i]
        end = offsets[i + 1]
        for position in range(end - 1, start - 1, -1):
            if data[position] == ord("~") and position + 1 < end:
                end = position
            elif not ord("0") <= data[position] <= ord("9"):
                break
        h1, h2 = absorb_text(u64(0), u64(0), data, start, end - start)
        out[i, 0], out[i, 1] = finish(h1, h2, end - start)
        tail_sizes[i] = offsets[i + 1] - end


@kernel
def _digest_shapes(parents: Any, hop_counts: Any, child_sums: Any) -> None:
    """Digest each T's hop count and its children's sum, and add that to its parent's sum."""
    # Backwards, children come before parents. A sum does not depend on the order of siblings.
    tree_count = len(child_sums) - len(parents)
    for row in range(len(parents) - 1, -1, -1):
        h1, h2 = absorb(u64(0), u64(0), u64(hop_counts[row]), u64(0))
        h1, h2 = absorb(h1, h2, child_sums[tree_count + row, 0], child_sums[tree_count + row, 1])
        h1, h2 = finish(h1, h2, 32)
        child_sums[parents[row], 0] += h1
        child_sums[parents[row], 1] += h2
