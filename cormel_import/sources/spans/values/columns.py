"""Define `Values`, a column of nested values of any kind, and `Pairs`, the members of objects.

An item's *owner* is the row of the list or the object that it belongs to. As in Python, a value
that is null, false, 0 or empty counts as an empty list or object. Any other value of the wrong kind
raises TypeError, and a missing member raises KeyError.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from cormel_import.engine.keyed.digests import Digests, number_distinct
from cormel_import.formats.otlp.json_text import MAX_DEPTH
from cormel_import.formats.otlp.wire import SIZE_MASK, Int64Array, consecutive_slices, view_slices
from cormel_import.jit.words import u64
from cormel_import.sources.spans.values.kernels import (
    digest_values,
    find_members,
    find_texts,
    may_repeat_names,
)
from cormel_import.sources.spans.values.tree import (
    ABSENT,
    BOOLEAN,
    BYTES,
    DOUBLE,
    INTEGER,
    LIST,
    NULL,
    OBJECT,
    OTHER,
    TEXT,
    Kinds,
    ValueTree,
)

T = TypeVar("T")
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Values:
    """Holds a column of values. Their text and their children are in `tree`."""

    tree: ValueTree
    kinds: Kinds
    payloads: Int64Array

    @classmethod
    def absent(cls, tree: ValueTree, count: int) -> "Values":
        """Return a column without any value."""
        return cls(tree, np.zeros(count, np.uint8), np.zeros(count, np.int64))

    @classmethod
    def of_kind(cls, tree: ValueTree, kind: int, payloads: Int64Array) -> "Values":
        """Return a column whose values all have one kind."""
        return cls(tree, np.full(len(payloads), kind, np.uint8), payloads)

    @classmethod
    def from_python(cls, tree: ValueTree, objects: Sequence[Any]) -> "Values":
        """Add Python values to the tree. A list or a dictionary is of the kind OTHER."""
        kinds = np.empty(len(objects), np.uint8)
        payloads = np.zeros(len(objects), np.int64)
        texts = {}
        for row, value in enumerate(objects):
            if value is None:
                kinds[row] = NULL
            elif isinstance(value, str | bytes):
                kinds[row] = TEXT if isinstance(value, str) else BYTES
                texts[row] = value.encode() if isinstance(value, str) else value
            elif isinstance(value, float):
                kinds[row] = DOUBLE
                payloads.view(np.float64)[row] = value
            elif isinstance(value, int) and -(1 << 63) <= value < 1 << 63:
                kinds[row] = BOOLEAN if isinstance(value, bool) else INTEGER
                payloads[row] = value
            else:
                kinds[row] = OTHER
                payloads[row] = len(tree.objects)
                tree.objects.append(value)
        payloads[list(texts)] = tree.buffer.add(list(texts.values()))
        return cls(tree, kinds, payloads)

    @classmethod
    def concat(cls, columns: Sequence["Values"]) -> "Values":
        """Join columns of one tree end to end."""
        kinds = np.concatenate([column.kinds for column in columns])
        return cls(columns[0].tree, kinds, np.concatenate([column.payloads for column in columns]))

    def __len__(self) -> int:
        return len(self.kinds)

    def __getitem__(self, rows: Any) -> "Values":
        return Values(self.tree, self.kinds[rows], self.payloads[rows])

    def with_rows(self, rows: Any, others: "Values") -> "Values":
        """Return a copy that has `others` at these rows."""
        copy = Values(self.tree, self.kinds.copy(), self.payloads.copy())
        copy.kinds[rows] = others.kinds
        copy.payloads[rows] = others.payloads
        return copy

    def is_truthy(self) -> Mask:
        """Return whether Python would take each value for true."""
        is_truthy: Mask = (self.kinds > NULL) & (self.payloads != 0)
        is_truthy &= (self.kinds < TEXT) | (self.payloads & SIZE_MASK != 0)
        is_truthy &= (self.kinds != DOUBLE) | (self.payloads << 1 != 0)
        for row in np.flatnonzero(self.kinds == OTHER):
            is_truthy[row] = bool(self.tree.objects[self.payloads[row]])
        return is_truthy

    def slices_of(self, kind: int) -> Int64Array:
        """Return the payload of each value of this kind, and an empty slice for any other."""
        is_of_kind = self.kinds == kind
        if is_of_kind.all():
            return np.ascontiguousarray(self.payloads)
        return np.where(is_of_kind, self.payloads, 0)

    def only(self, kind: int) -> "Values":
        """Return the values of a kind such as TEXT, with an empty one in place of any other."""
        return Values.of_kind(self.tree, kind, self.slices_of(kind))

    def checked_slices(self, kind: int) -> Int64Array:
        """Return `slices_of` a LIST or an OBJECT. Raise if a value is of the wrong kind."""
        is_other = (self.kinds != kind) & (self.kinds > NULL)
        if is_other.any() and self[is_other].is_truthy().any():
            raise TypeError("A value is of the wrong kind.")
        return self.slices_of(kind)

    def texts(self) -> pl.Series:
        """Return the texts, and empty text for other kinds. The result points into the tree."""
        return view_slices(self.tree.buffer.data, self.slices_of(TEXT), pa.string_view())

    def index_in(self, *texts: str) -> Int64Array:
        """Return the place of each value among a few texts that are not empty, or -1."""
        candidates = self.tree.add_texts(*texts)
        indexes = np.empty(len(self), np.int64)
        find_texts(self.tree.buffer.data, self.slices_of(TEXT), candidates, indexes)
        return indexes

    def fields(self, *names: str) -> list["Values"]:
        """Return a column for each of these members of objects."""
        tree = self.tree
        wanted = tree.add_texts(*names)
        kinds = np.zeros((len(names), len(self)), np.uint8)
        payloads = np.zeros((len(names), len(self)), np.int64)
        nodes = (tree.buffer.data, tree.kinds, tree.names, tree.payloads)
        find_members(*nodes, self.checked_slices(OBJECT), wanted, kinds, payloads)
        return [Values(tree, *column) for column in zip(kinds, payloads, strict=True)]

    def field(self, name: str) -> "Values":
        """Return one member of objects."""
        return self.fields(name)[0]

    def required(self, name: str) -> "Values":
        """Return this column, which is the member `name`. Raise if an object lacks it."""
        if (self.kinds == ABSENT).any():
            raise KeyError(name)
        return self

    def items(self) -> tuple[Int64Array, "Values"]:
        """Return the owners and the values of the items of lists."""
        owners, nodes = _expand(self.checked_slices(LIST))
        return owners, Values(self.tree, self.tree.kinds[nodes], self.tree.payloads[nodes])

    def all_members(self) -> "Pairs":
        """Return the members of objects, even if several have one name."""
        tree = self.tree
        owners, nodes = _expand(self.checked_slices(OBJECT))
        names = Values.of_kind(tree, TEXT, tree.names[nodes])
        return Pairs(owners, names, Values(tree, tree.kinds[nodes], tree.payloads[nodes]))

    def members(self) -> "Pairs":
        """Return the members of objects. Of several with one name, the last counts.

        But an object among those is kept under dotted names, because ClickHouse's JSON type writes
        `db` twice for the attributes `db` and `db.name`.
        """
        pairs = self.all_members()
        if not may_repeat_names(self.tree.buffer.data, self.tree.names, self.slices_of(OBJECT)):
            return pairs
        _, numbers = pairs.distinct_names()
        is_repeated = np.bincount(numbers)[numbers] > 1
        return pairs.with_objects_expanded(is_repeated).last_of_each_name()

    def to_list(self) -> list[Any]:
        """Return the values as Python objects. An absent one is None."""
        objects: list[Any] = [None] * len(self)
        for kind in np.unique(self.kinds[self.kinds > NULL]).tolist():
            rows = np.flatnonzero(self.kinds == kind)
            for row, value in zip(rows.tolist(), self[rows]._objects_of_kind(kind), strict=True):
                objects[row] = value
        return objects

    def mapped(self, function: Callable[[Any], Any]) -> "Values":
        """Return what a Python function gives for each value. It sees each distinct one once."""
        results, numbers = map_distinct(function, self)
        return Values.from_python(self.tree, results)[numbers]

    def as_texts(self, to_text: Callable[[Any], str]) -> "Values":
        """Return texts as they are, and what a Python function gives for other values."""
        is_other = self.kinds != TEXT
        return self.with_rows(is_other, self[is_other].mapped(to_text)) if is_other.any() else self

    def digests(self, seeds: Digests | None = None, only_shapes: bool = False) -> Digests:
        """Digest each value, or only its *shape*: the names and kinds of its children."""
        tree = self.tree
        digests = np.zeros((len(self), 2), u64) if seeds is None else seeds
        nodes = (tree.buffer.data, tree.kinds, tree.names, tree.payloads)
        values = (np.ascontiguousarray(self.kinds), np.ascontiguousarray(self.payloads))
        # `Pairs.as_objects` may put a level around values that nest as deeply as any can.
        stack = np.empty(2 * MAX_DEPTH, np.int64)
        digest_values(*nodes, *values, int(only_shapes), stack, digests)
        return digests

    def _objects_of_kind(self, kind: int) -> list[Any]:
        if kind in (TEXT, BYTES):
            dtype = pa.string_view() if kind == TEXT else pa.binary_view()
            return view_slices(self.tree.buffer.data, self.payloads, dtype).to_list()
        if kind == OTHER:
            return [self.tree.objects[index] for index in self.payloads.tolist()]
        if kind == LIST:
            owners, items = self.items()
            return _group(owners, items.to_list(), len(self))
        if kind == OBJECT:
            pairs = self.members()
            members = list(zip(pairs.names.to_list(), pairs.values.to_list(), strict=True))
            return list(map(dict, _group(pairs.owners, members, len(self))))
        numbers = self.payloads.view(np.float64) if kind == DOUBLE else self.payloads
        return list((numbers != 0 if kind == BOOLEAN else numbers).tolist())


@dataclass(frozen=True)
class Pairs:
    """Holds names with values, each of which belongs to some owner."""

    owners: Int64Array
    names: Values
    values: Values

    @classmethod
    def named(cls, name: str, values: Values, is_wanted: Mask) -> "Pairs":
        """Return a pair with this name for each wanted row of a column."""
        owners = np.flatnonzero(is_wanted)
        names = np.repeat(values.tree.add_texts(name), len(owners))
        return cls(owners, Values.of_kind(values.tree, TEXT, names), values[owners])

    @classmethod
    def concat(cls, parts: Sequence["Pairs"]) -> "Pairs":
        """Join pairs end to end. Each owner's pairs keep that order, but are no longer adjacent."""
        parts = [part for part in parts if len(part)] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        return cls(
            np.concatenate([part.owners for part in parts]),
            Values.concat([part.names for part in parts]),
            Values.concat([part.values for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.owners)

    def __getitem__(self, rows: Any) -> "Pairs":
        if isinstance(rows, np.ndarray) and rows.dtype == np.bool_ and rows.all():
            return self
        return Pairs(self.owners[rows], self.names[rows], self.values[rows])

    def owned_by(self, new_owners: Int64Array) -> "Pairs":
        """Return the pairs with each owner replaced by its item in `new_owners`."""
        return replace(self, owners=new_owners[self.owners])

    def distinct_names(self) -> tuple[Int64Array, Int64Array]:
        """Return what `distinct` does, for the combinations of an owner and a name."""
        seeds = np.zeros((len(self), 2), u64)
        seeds[:, 0] = self.owners
        return distinct_digests(self.names.digests(seeds))

    def last_of_each_name(self) -> "Pairs":
        """Keep only the last of an owner's pairs with one name."""
        backwards = self[::-1]
        return backwards[backwards.distinct_names()[0][::-1]]

    def with_objects_expanded(self, is_wanted: Mask | bool = True) -> "Pairs":
        """Replace the wanted objects, unless empty, with their members under dotted names."""
        tree = self.values.tree
        is_expanded = is_wanted & (self.values.slices_of(OBJECT) & SIZE_MASK > 0)
        rows = np.flatnonzero(is_expanded)
        if not len(rows):
            return self
        inner = self.values[rows].members().owned_by(rows).with_objects_expanded()
        inner = inner[inner.values.kinds > NULL]
        prefixes = self.names.payloads[inner.owners]
        names = tree.buffer.concatenate(prefixes, tree.add_texts("."), inner.names.payloads)
        expanded = Pairs(self.owners[inner.owners], Values.of_kind(tree, TEXT, names), inner.values)
        places = np.concatenate([np.flatnonzero(~is_expanded), inner.owners])
        return Pairs.concat([self[~is_expanded], expanded])[np.argsort(places, kind="stable")]

    def as_objects(self, count: int) -> Values:
        """Return an object for each of `count` owners."""
        tree = self.values.tree
        ordered = self[np.argsort(self.owners, kind="stable")]
        names = ordered.names.payloads
        first = tree.add_nodes(ordered.values.kinds, names, ordered.values.payloads)
        slices = consecutive_slices(np.bincount(self.owners, minlength=count))
        return Values.of_kind(tree, OBJECT, slices + (first << 32))


def distinct(*columns: Values) -> tuple[Int64Array, Int64Array]:
    """Return the first row of each combination of values, and each row's place in them.

    Values of the kind OTHER are not compared, and count as different.
    """
    digests = np.zeros((len(columns[0]), 2), u64)
    for column in columns:
        column.digests(digests)
    return distinct_digests(digests)


def distinct_digests(digests: Digests) -> tuple[Int64Array, Int64Array]:
    """Return what `distinct` does, for rows that are digested already."""
    numbers, first_rows = number_distinct(digests)
    return first_rows.astype(np.int64), numbers.astype(np.int64)


def map_distinct(function: Callable[..., T], *columns: Values) -> tuple[list[T], Int64Array]:
    """Call a function on each distinct row. Return the results, and each row's place in them."""
    if not len(columns[0]):
        return [], np.empty(0, np.int64)
    first_rows, numbers = distinct(*columns)
    return list(map(function, *(column[first_rows].to_list() for column in columns))), numbers


def map_to_array(function: Callable[..., Any], dtype: Any, *columns: Values) -> NDArray[Any]:
    """Return what a function gives for each row. It sees each distinct row once."""
    results, numbers = map_distinct(function, *columns)
    return np.array(results, dtype)[numbers]


def first_of_each_owner(owners: Int64Array, is_candidate: Mask, count: int) -> Int64Array:
    """Return the first candidate row of each of `count` owners, or -1."""
    rows = np.flatnonzero(is_candidate)
    first_rows = np.full(count, len(owners))
    np.minimum.at(first_rows, owners[rows], rows)
    return np.where(first_rows < len(owners), first_rows, -1)


def _expand(slices: Int64Array) -> tuple[Int64Array, Int64Array]:
    """Return the row of the slice, and the index, of each node in these slices."""
    sizes = slices & SIZE_MASK
    owners = np.repeat(np.arange(len(slices)), sizes)
    shifts = (slices >> 32) - (sizes.cumsum() - sizes)
    return owners, np.arange(len(owners)) + shifts[owners]


def _group(owners: Int64Array, items: list[Any], count: int) -> list[list[Any]]:
    groups: list[list[Any]] = [[] for _ in range(count)]
    for owner, item in zip(owners.tolist(), items, strict=True):
        groups[owner].append(item)
    return groups
