"""The second step: tell each mention in a range of hashes which node it means, and give out ids.

A node that one row describes is written by that row's part. The others are *shared*: their rows
must meet. Each part, and each label's shared nodes, is a *slot* with a run of ids of its own.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cormel_import.engine.keyed.digests import number
from cormel_import.engine.keyed.spilling import (
    CREATES,
    FLAGS,
    HIGH,
    KIND,
    LOW,
    MENTION,
    ROWS,
    STORED,
    Part,
)
from cormel_import.engine.spill import read_spill, spill
from cormel_import.graph.schema import GraphSchema

# In place of an id: the key is that of no node, or of several in its group of labels.
NO_NODE, SEVERAL_NODES = -1, -2
# The columns of a part's answers. IS_BARE is for a node that no row describes, and this part makes.
NODE, LABEL, IS_SHARED, IS_BARE = "node", "label", "is_shared", "is_bare"
_SLOT, _RANK = "slot", "rank"


@dataclass(frozen=True)
class Range:
    """How many of its nodes each slot has; and how many of each label's some row describes."""

    slots: NDArray[np.int64]
    described: NDArray[np.int64]


@dataclass(frozen=True)
class Numbering:
    """Where the ranges' answers are, and a table of the first id of each slot in each range."""

    stem: Path
    ranges: int
    parts: int

    def answers(self, range_number: int) -> Path:
        return Path(f"{self.stem}-{range_number}")

    @property
    def first_ids(self) -> Path:
        return Path(f"{self.stem}-first-ids.npy")


def resolve(
    schema: GraphSchema, parts: list[Part], numbering: Numbering, job: tuple[int, range]
) -> Range:
    range_number, hashes = job
    spills = {p.number: read_spill(p.file("mentions"), hashes) for p in parts if p.mentions}
    found = pl.concat(spills.values())
    part = np.repeat(list(spills), [len(rows) for rows in spills.values()])
    kind, rows, flags = (found[name].to_numpy() for name in (KIND, ROWS, FLAGS))
    digests = found.select(HIGH, LOW).to_numpy(order="c", writable=True)
    digests[:, 1] += kind * np.uint64(0x9E3779B97F4A7C15)
    node, firsts = number(digests)

    label, labels = kind[firsts].astype(np.int64), len(schema.labels)
    described = np.bincount(node, rows, len(firsts))
    is_created, is_stored = (_any(node, flags & flag, len(firsts)) for flag in (CREATES, STORED))
    exists = ((described > 0) | is_created | is_stored) & (label < labels)
    # Input order: that of the one row which describes a node, or else of its first mention.
    origin, is_sole = firsts.copy(), (described[node] == 1) & (rows == 1)
    origin[node[is_sole]] = np.flatnonzero(is_sole)
    slot = np.where(described == 1, part[origin], len(parts) + label)
    slot[~exists] = NO_NODE
    starts = np.cumsum([0, *(p.mentions for p in parts)])
    position = starts[part[origin]] + found[MENTION].to_numpy()[origin]
    rank, slots = _rank(slot, position, len(parts) + labels)

    is_bare = ((described == 0) & exists & ~is_stored)[node] & (flags & CREATES > 0)
    counts = Range(slots, np.bincount(label[described > 0], minlength=labels))
    if (label >= labels).any():
        members = _members(schema, found[firsts], exists)
        asking, member = members["asking"].to_numpy(), members["member"].to_numpy()
        slot[asking], rank[asking], label[asking] = slot[member], rank[member], label[member]
        slot[asking[members["asking"].is_duplicated().to_numpy()]] = SEVERAL_NODES
    answers = {
        MENTION: found[MENTION],
        _SLOT: slot.astype(np.int32)[node],
        _RANK: rank[node],
        LABEL: label.astype(np.uint16)[node],
        IS_BARE: is_bare,
    }
    spill(pl.DataFrame(answers), numbering.answers(range_number), part)
    return counts


def give_ids(numbering: Numbering, ranges: list[Range]) -> list[range]:
    """Return the ids of each slot."""
    sizes = np.column_stack([found.slots for found in ranges])
    first_ids = (sizes.cumsum() - sizes.ravel()).reshape(sizes.shape)
    np.save(numbering.first_ids, first_ids.T.copy())
    return [range(a, a + n) for a, n in zip(first_ids[:, 0], sizes.sum(axis=1), strict=True)]


def answers_for(part: Part, numbering: Numbering) -> pl.DataFrame:
    """A row for each of the part's mentions, in their order."""
    first_ids = np.load(numbering.first_ids, mmap_mode="r")
    dtypes = {NODE: np.int64, LABEL: np.uint16, IS_SHARED: np.bool_, IS_BARE: np.bool_}
    columns: dict[str, Any] = {name: np.empty(part.mentions, t) for name, t in dtypes.items()}
    for n in range(numbering.ranges):
        answers = read_spill(numbering.answers(n), range(part.number, part.number + 1))
        mention, slot = answers[MENTION].to_numpy(), answers[_SLOT].to_numpy()
        ids = np.asarray(first_ids[n])[slot.clip(0)] + answers[_RANK].to_numpy()
        columns[NODE][mention] = np.where(slot < 0, slot, ids)
        columns[IS_SHARED][mention] = slot >= numbering.parts
        for name in (LABEL, IS_BARE):
            columns[name][mention] = answers[name].to_numpy()
    return pl.DataFrame(columns)


def _any(node: NDArray[Any], flags: NDArray[Any], count: int) -> NDArray[np.bool_]:
    marked = np.zeros(count, np.bool_)
    marked[node[flags > 0]] = True
    return marked


def _rank(
    slot: NDArray[Any], position: NDArray[Any], slots: int
) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
    """Each node's number within its slot, and the size of each slot."""
    order = np.argsort((slot + 1) << 40 | position)
    sizes = np.bincount(slot + 1, minlength=slots + 1)
    rank = np.empty(len(slot), np.uint32)
    rank[order] = np.arange(len(slot)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return rank, sizes[1:]


def _members(schema: GraphSchema, keys: pl.DataFrame, exists: NDArray[np.bool_]) -> pl.DataFrame:
    """For each key that is asked of a group, the nodes of the group's labels that have it."""
    kinds = {label: kind for kind, label in enumerate(schema.labels)}
    numbered, found = keys.with_row_index("member"), []
    for group, labels in enumerate(schema.groups.values(), len(kinds)):
        asking = numbered.filter(pl.col(KIND) == group).select(HIGH, LOW, asking="member")
        nodes = numbered.filter(pl.Series(exists), pl.col(KIND).is_in([kinds[n] for n in labels]))
        found.append(asking.join(nodes, on=(HIGH, LOW)).select("asking", "member"))
    return pl.concat(found)
