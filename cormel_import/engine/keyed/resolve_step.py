"""The second step: tell each mention in a range of hashes which node it means, and give out ids.

A node that one row describes is written by that row's part. Those of several rows are *shared*:
their rows must meet. Each part, and each label's shared nodes, is a *slot* with its own run of ids.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cormel_import.engine.keyed.digests import number
from cormel_import.engine.keyed.read_step import CREATES, MENTION, STORED, Part
from cormel_import.engine.keyed.records import joined, load_records, save_records
from cormel_import.graph.schema import GraphSchema

# In place of an id: the key is that of no node, or of several in its group of labels.
NO_NODE, SEVERAL_NODES = -1, -2
# `answer` is as in `Answers`, but with the node's number within its slot.
_ANSWER = np.dtype([("mention", "u4"), ("slot", "i4"), ("answer", "i8")])
_MARK_BITS = 18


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

    def answers(self, range_number: int) -> Path:
        return Path(f"{self.stem}-{range_number}")

    @property
    def first_ids(self) -> Path:
        return Path(f"{self.stem}-first-ids.npy")


def resolve(
    schema: GraphSchema, parts: list[Part], numbering: Numbering, job: tuple[int, range]
) -> Range:
    range_number, buckets = job
    spills = [load_records(part.file("mentions"), MENTION, buckets) for part in parts]
    found, sizes = joined(spills), np.array([len(own) for own in spills])
    part = np.repeat(np.arange(len(parts), dtype=np.int32), sizes)
    kind, rows, flags, digests = (found[n].copy() for n in ("kind", "rows", "flags", "digest"))
    digests[:, 1] += kind * np.uint64(0x9E3779B97F4A7C15)
    node, firsts = number(digests)

    label, labels = kind[firsts].astype(np.int64), len(schema.labels)
    described = np.bincount(node, rows, len(firsts))
    is_created, is_stored = (_any(node, flags & flag, len(firsts)) for flag in (CREATES, STORED))
    exists = ((described > 0) | is_created | is_stored) & (label < labels)
    # A node's origin is the one row that describes it, or else the first end that makes it.
    origin, is_sole = firsts.copy(), (described[node] == 1) & (rows == 1)
    origin[node[is_sole]] = np.flatnonzero(is_sole)
    is_bare = np.zeros(len(found), np.bool_)
    if (lacks_rows := (described == 0) & is_created & ~is_stored).any():
        makers = np.flatnonzero(lacks_rows[node] & (flags & CREATES > 0))
        makers = makers[pl.Series(node[makers]).is_first_distinct().to_numpy()]
        origin[node[makers]], is_bare[makers] = makers, True
    slot = np.where(described < 2, part[origin], len(parts) + label)
    slot[~exists] = NO_NODE
    starts = np.cumsum([0, *(p.mentions for p in parts)])
    position = starts[part[origin]] + found["number"][origin]
    rank, slots = _rank(slot, position, len(parts) + labels)

    counts = Range(slots, np.bincount(label[described > 0], minlength=labels))
    if (label >= labels).any():
        members = _members(schema, found.take(firsts), exists)
        asking, member = members["asking"].to_numpy(), members["member"].to_numpy()
        slot[asking], rank[asking], label[asking] = slot[member], rank[member], label[member]
        slot[asking[members["asking"].is_duplicated().to_numpy()]] = SEVERAL_NODES
    rank[slot < 0] = 0
    marks = label << 2 | (slot >= len(parts)) << 1
    answers = np.empty(len(found), _ANSWER)
    answers["mention"], answers["slot"] = found["number"], slot[node]
    answers["answer"] = (rank.astype(np.int64) << _MARK_BITS | marks)[node] | is_bare
    save_records(numbering.answers(range_number), answers, sizes)
    return counts


def give_ids(numbering: Numbering, ranges: list[Range]) -> list[range]:
    """Return the ids of each slot."""
    sizes = np.column_stack([found.slots for found in ranges])
    first_ids = (sizes.cumsum() - sizes.ravel()).reshape(sizes.shape)
    np.save(numbering.first_ids, first_ids.T.copy())
    return [range(a, a + n) for a, n in zip(first_ids[:, 0], sizes.sum(axis=1), strict=True)]


@dataclass(frozen=True)
class Answers:
    """For each of some mentions: its node, and three marks, in one number."""

    packed: NDArray[np.int64]

    def __getitem__(self, mentions: pl.Series) -> "Answers":
        return Answers(self.packed[mentions.to_numpy()])

    @property
    def node(self) -> pl.Series:
        return pl.Series(self.packed >> _MARK_BITS)

    @property
    def label(self) -> pl.Series:
        return pl.Series((self.packed >> 2).astype(np.uint16))

    @property
    def is_shared(self) -> pl.Series:
        return pl.Series(self.packed & 2 > 0)

    @property
    def is_bare(self) -> pl.Series:
        """No row describes the node, and this part is to make it."""
        return pl.Series(self.packed & 1 > 0)


def answers_for(part: Part, numbering: Numbering) -> Answers:
    first_ids = np.load(numbering.first_ids, mmap_mode="r")
    packed = np.empty(part.mentions, np.int64)
    for n in range(numbering.ranges):
        answers = load_records(numbering.answers(n), _ANSWER, range(part.number, part.number + 1))
        # Negative slots count from the end, and so stay what they are.
        offsets = np.append(first_ids[n], [SEVERAL_NODES, NO_NODE]) << _MARK_BITS
        packed[answers["mention"]] = offsets[answers["slot"]] + answers["answer"]
    return Answers(packed)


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


def _members(schema: GraphSchema, keys: NDArray[Any], exists: NDArray[np.bool_]) -> pl.DataFrame:
    """For each key that is asked of a group, the nodes of the group's labels that have it."""
    kinds = {label: kind for kind, label in enumerate(schema.labels)}
    columns = {"high": keys["digest"][:, 0], "low": keys["digest"][:, 1], "kind": keys["kind"]}
    numbered, found = pl.DataFrame(columns).with_row_index("member"), []
    for group, labels in enumerate(schema.groups.values(), len(kinds)):
        asking = numbered.filter(pl.col("kind") == group).select("high", "low", asking="member")
        nodes = numbered.filter(pl.Series(exists), pl.col("kind").is_in([kinds[n] for n in labels]))
        found.append(asking.join(nodes, on=("high", "low")).select("asking", "member"))
    return pl.concat(found)
