"""128-bit digests of segments, keys and tree shapes, all by MurmurHash3 (x64, 128 bits, seed 0).

An H's digest and a silhouette are stored in users' graphs, so neither may ever change.
docs/graph.md defines the bytes that are hashed.
"""

import binascii
import hashlib
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cormel_import.formats.avro.table import RowIndexes, Table
from cormel_import.graph.tables import exact_double
from cormel_import.jit.compiler import kernel
from cormel_import.jit.murmur import absorb, absorb_text, finish
from cormel_import.jit.words import u64
from cormel_import.sources.cormel.keys import Texts

Digests = NDArray[np.uint64]

_NUMBER, _FLOAT, _TEXT = range(3)
_FORMS = {"float": _FLOAT, "string": _TEXT, "bytes": _TEXT}
_FLOAT_MARK = -1 << 32
_FLOAT_NAN = 0x7FC00000


def field_digests(table: Table, rows: RowIndexes, names: list[str] | None = None) -> Digests:
    """One digest per row over the named fields, or all. It depends on names and values alone."""
    cells, fields = table.cells, []
    for name in sorted(table.columns if names is None else names):
        column = table.columns[name]
        if column.kind == "double":
            cells = cells.copy() if cells is table.cells else cells
            cells[:, column.cell] = _narrowed(table.series(name))
        kind = column.kind.replace("double", "float")
        tag = hashlib.sha256(f"{name}:{kind}".encode()).digest()[:8]
        form = _FORMS.get(column.kind, _NUMBER)
        fields.append((column.cell, form, int.from_bytes(tag, "little", signed=True)))
    digests = np.empty((len(rows), 2), u64)
    plan = np.array(fields, np.int64).reshape(-1, 3)
    _digest_fields(cells, table.present, table.data, rows, plan, digests)
    return digests


def add_nested_digests(table: Table, digests: Digests) -> None:
    """Make each row's digest tell its lists apart too. Such a digest is never stored."""
    for nested in table.nested:
        each = b"".join(
            hashlib.blake2b(repr(sorted(properties.items())).encode(), digest_size=16).digest()
            if properties
            else bytes(16)
            for properties in nested.values
        )
        digests += np.frombuffer(each, u64).reshape(-1, 2)[table.cells[:, nested.field.cell]]


def stem_digests(keys: Texts) -> tuple[Digests, RowIndexes]:
    """Digest each key less anything at its end that looks like suffixes (`~2~3`).

    Keys can compete for a suffix only if they share this stem. Also returns how many bytes each
    key has after its stem.
    """
    count = len(keys.offsets) - 1
    digests, tails = np.empty((count, 2), u64), np.empty(count, np.int64)
    _digest_stems(keys.data, keys.offsets, digests, tails)
    return digests, tails


def silhouettes(trees: int, transactions: Table, hops: Table) -> Digests:
    """A 64-bit digest per tree of how its Ts nest and how many Hs each has."""
    below = np.zeros((trees + len(transactions), 2), u64)
    above = np.where(transactions.depth == 1, transactions.root, trees + transactions.parent)
    _digest_shapes(above, np.bincount(hops.parent, minlength=len(transactions)), below)
    return below[:trees, :1]


def as_hex(digests: Digests) -> pl.Series:
    text = binascii.hexlify(np.ascontiguousarray(digests, "<u8").reshape(-1).data)
    offsets = np.arange(len(digests) + 1) * 16 * digests.shape[1]
    return Texts(np.frombuffer(text, np.uint8), offsets).series()


def _narrowed(doubles: pl.Series) -> RowIndexes:
    """Each double's bits or, where a float gives the same property, that float's marked bits."""
    doubles = doubles.fill_null(0)
    singles = doubles.cast(pl.Float32, strict=False)
    same = pl.select(exact_double(pl.lit(singles)) == doubles).to_series().to_numpy()
    bits = np.where(doubles.is_nan().to_numpy(), _FLOAT_NAN, singles.to_numpy().view(np.uint32))
    return np.where(same, bits.astype(np.int64) | _FLOAT_MARK, doubles.to_numpy().view(np.int64))


@kernel
def _digest_fields(cells: Any, present: Any, data: Any, rows: Any, plan: Any, out: Any) -> None:
    for i in range(len(rows)):
        row, h1, h2, length = u64(rows[i]), u64(0), u64(0), 0
        for field in range(len(plan)):
            cell, form, tag = u64(plan[field, 0]), plan[field, 1], u64(plan[field, 2])
            if not present[row, cell]:
                continue
            value = cells[row, cell]
            if form == _TEXT:
                size = value & 0xFFFFFFFF
                h1, h2 = absorb(h1, h2, tag, u64(size))
                h1, h2 = absorb_text(h1, h2, data, value >> 32, size)
                length += (size + 15) & -16
            else:
                if form == _FLOAT:
                    value = _FLOAT_MARK | (_FLOAT_NAN if value & 0x7FFFFFFF > 0x7F800000 else value)
                h1, h2 = absorb(h1, h2, tag, u64(value))
            length += 16
        out[i, 0], out[i, 1] = finish(h1, h2, length)


@kernel
def _digest_stems(data: Any, offsets: Any, out: Any, tails: Any) -> None:
    for i in range(len(out)):
        start, end = offsets[i], offsets[i + 1]
        for at in range(end - 1, start - 1, -1):
            if data[at] == ord("~") and at + 1 < end:
                end = at
            elif not ord("0") <= data[at] <= ord("9"):
                break
        h1, h2 = absorb_text(u64(0), u64(0), data, start, end - start)
        out[i, 0], out[i, 1] = finish(h1, h2, end - start)
        tails[i] = offsets[i + 1] - end


@kernel
def _digest_shapes(above: Any, hops: Any, below: Any) -> None:
    # Backwards, children come before parents. A sum does not depend on the order of siblings.
    trees = len(below) - len(above)
    for row in range(len(above) - 1, -1, -1):
        h1, h2 = absorb(u64(0), u64(0), u64(hops[row]), u64(0))
        h1, h2 = absorb(h1, h2, below[trees + row, 0], below[trees + row, 1])
        h1, h2 = finish(h1, h2, 32)
        below[above[row], 0] += h1
        below[above[row], 1] += h2
