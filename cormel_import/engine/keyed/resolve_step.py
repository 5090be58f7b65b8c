"""Run the second step: find the node that each mention refers to, and assign node ids.

A *mention* is one distinct key of one label in one part (see `read_step`). One job takes a range of
digests from all parts, and so sees every mention of its nodes.

A node that one row describes is written by that row's part. A node that several rows describe is
*shared*, and its rows must be merged. A node that no row describes, but that a relationship
creates, is *bare*.

Ids are assigned by *slot*. Each part is a slot for the nodes that it writes, and each label has a
slot for its shared nodes. A job only ranks its nodes within their slots. Once all jobs have counted
theirs, `assign_ids` gives each slot a consecutive run of ids.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cormel_import.engine.bucket_files import concat_records, load_records, save_records
from cormel_import.engine.keyed.digests import number_distinct
from cormel_import.engine.keyed.read_step import CREATES, MENTION, STORED, StagedPart
from cormel_import.graph.schema import GraphSchema

# These stand in for an id if a key matches no node, or several in its group of labels.
NO_NODE = -1
SEVERAL_NODES = -2

# `encoded` is as in `Resolutions`, but holds the node's rank within its slot instead of its id.
_RESOLUTION = np.dtype([("mention", "u4"), ("slot", "i4"), ("encoded", "i8")])
_ID_SHIFT = 18
_LABEL_SHIFT = 2
_IS_SHARED = 2
_IS_BARE = 1
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class RangeCounts:
    """Holds the nodes in one range of digests: all by slot, and those that have a row by label."""

    nodes_by_slot: NDArray[np.int64]
    described_by_label: NDArray[np.int64]


@dataclass(frozen=True)
class ResolutionFiles:
    """Holds the files in which the resolve step leaves its results."""

    stem: Path
    range_count: int

    def of_range(self, range_number: int) -> Path:
        """Return the file of one range's resolutions, which has a bucket for each part."""
        return Path(f"{self.stem}-{range_number}")

    @property
    def first_ids(self) -> Path:
        """Return the file with the first id of each slot in each range."""
        return Path(f"{self.stem}-first-ids.npy")


@dataclass(frozen=True)
class Resolutions:
    """Holds what each of some mentions refers to, encoded in one integer.

    From the highest bits down, it has the node's id, 16 bits for its label, and two flags.
    """

    encoded: NDArray[np.int64]

    def __getitem__(self, mentions: pl.Series) -> "Resolutions":
        return Resolutions(self.encoded[mentions.to_numpy()])

    @property
    def node_id(self) -> pl.Series:
        """Return each node's id, or NO_NODE or SEVERAL_NODES."""
        return pl.Series(self.encoded >> _ID_SHIFT)

    @property
    def label(self) -> pl.Series:
        """Return the position of each node's label in the schema."""
        return pl.Series((self.encoded >> _LABEL_SHIFT).astype(np.uint16))

    @property
    def is_shared(self) -> pl.Series:
        """Return whether several rows describe each node."""
        return pl.Series(self.encoded & _IS_SHARED > 0)

    @property
    def is_bare(self) -> pl.Series:
        """Return whether no row describes each node, and this part must create it."""
        return pl.Series(self.encoded & _IS_BARE > 0)


def resolve_range(
    schema: GraphSchema, parts: list[StagedPart], files: ResolutionFiles, job: tuple[int, range]
) -> RangeCounts:
    """Resolve the mentions in one range of buckets, write the results, and count the nodes."""
    range_number, buckets = job
    label_count = len(schema.labels)

    # These arrays have an item for each mention.
    spills = [load_records(part.file("mentions"), MENTION, buckets) for part in parts]
    mentions = concat_records(spills)
    mentions_per_part = np.array([len(records) for records in spills])
    part_of = np.repeat(np.arange(len(parts), dtype=np.int32), mentions_per_part)
    kind = mentions["kind"].copy()
    rows = mentions["rows"].copy()
    flags = mentions["flags"].copy()
    digests = mentions["digest"].copy()
    # The same key under two labels is two nodes.
    digests[:, 1] += kind * _GOLDEN_RATIO
    node_of, first_mentions = number_distinct(digests)

    # These have an item for each distinct key. A key of a group is not a node itself.
    key_count = len(first_mentions)
    label = kind[first_mentions].astype(np.int64)
    row_count = np.bincount(node_of, rows, key_count)
    is_created = _any_per_node(node_of, flags & CREATES, key_count)
    is_stored = _any_per_node(node_of, flags & STORED, key_count)
    exists = ((row_count > 0) | is_created | is_stored) & (label < label_count)

    # A node's origin is the mention of its only row, or else the first mention that creates it.
    origin = first_mentions.copy()
    is_only_row = (row_count[node_of] == 1) & (rows == 1)
    origin[node_of[is_only_row]] = np.flatnonzero(is_only_row)
    creates_bare_node = np.zeros(len(mentions), np.bool_)
    is_bare = (row_count == 0) & is_created & ~is_stored
    if is_bare.any():
        creators = np.flatnonzero(is_bare[node_of] & (flags & CREATES > 0))
        creators = creators[pl.Series(node_of[creators]).is_first_distinct().to_numpy()]
        origin[node_of[creators]] = creators
        creates_bare_node[creators] = True

    slot = np.where(row_count < 2, part_of[origin], len(parts) + label)
    slot[~exists] = NO_NODE
    part_starts = np.cumsum([0, *(part.mention_count for part in parts)])
    input_position = part_starts[part_of[origin]] + mentions["number"][origin]
    rank, slot_sizes = _rank_within_slots(slot, input_position, len(parts) + label_count)
    counts = RangeCounts(slot_sizes, np.bincount(label[row_count > 0], minlength=label_count))

    if (label >= label_count).any():
        matches = _match_group_keys(schema, mentions.take(first_mentions), exists)
        group_key = matches["group_key"].to_numpy()
        member = matches["member"].to_numpy()
        slot[group_key] = slot[member]
        rank[group_key] = rank[member]
        label[group_key] = label[member]
        slot[group_key[matches["group_key"].is_duplicated().to_numpy()]] = SEVERAL_NODES
    rank[slot < 0] = 0

    is_shared = slot >= len(parts)
    encoded = rank.astype(np.int64) << _ID_SHIFT | label << _LABEL_SHIFT | is_shared * _IS_SHARED
    resolutions = np.empty(len(mentions), _RESOLUTION)
    resolutions["mention"] = mentions["number"]
    resolutions["slot"] = slot[node_of]
    resolutions["encoded"] = encoded[node_of] | creates_bare_node
    save_records(files.of_range(range_number), resolutions, mentions_per_part)
    return counts


def assign_ids(files: ResolutionFiles, ranges: list[RangeCounts]) -> list[range]:
    """Write the first id of each slot in each range, and return the ids of each slot."""
    sizes = np.column_stack([counts.nodes_by_slot for counts in ranges])
    first_ids = (sizes.cumsum() - sizes.ravel()).reshape(sizes.shape)
    np.save(files.first_ids, first_ids.T.copy())
    slots = zip(first_ids[:, 0], sizes.sum(axis=1), strict=True)
    return [range(first_id, first_id + size) for first_id, size in slots]


def load_resolutions(part: StagedPart, files: ResolutionFiles) -> Resolutions:
    """Collect a part's resolutions from all ranges, and turn their ranks into ids."""
    first_ids = np.load(files.first_ids, mmap_mode="r")
    encoded = np.empty(part.mention_count, np.int64)
    bucket = range(part.number, part.number + 1)
    for range_number in range(files.range_count):
        records = load_records(files.of_range(range_number), _RESOLUTION, bucket)
        # The two negative slots index from the end, and so map to themselves.
        offsets = np.append(first_ids[range_number], [SEVERAL_NODES, NO_NODE]) << _ID_SHIFT
        encoded[records["mention"]] = offsets[records["slot"]] + records["encoded"]
    return Resolutions(encoded)


def _any_per_node(node_of: NDArray[Any], flags: NDArray[Any], count: int) -> NDArray[np.bool_]:
    """Return, for each node, whether one of its mentions has a flag."""
    is_flagged = np.zeros(count, np.bool_)
    is_flagged[node_of[flags > 0]] = True
    return is_flagged


def _rank_within_slots(
    slot: NDArray[Any], input_position: NDArray[Any], slot_count: int
) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
    """Return each node's rank within its slot, by input position, and the size of each slot."""
    # Adding 1 makes NO_NODE a slot of its own, whose size is then dropped.
    order = np.argsort((slot + 1) << 40 | input_position)
    sizes = np.bincount(slot + 1, minlength=slot_count + 1)
    rank = np.empty(len(slot), np.uint32)
    rank[order] = np.arange(len(slot)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return rank, sizes[1:]


def _match_group_keys(
    schema: GraphSchema, keys: NDArray[Any], exists: NDArray[np.bool_]
) -> pl.DataFrame:
    """Pair each key of a group with the nodes of the group's labels that have that key.

    Both columns, `group_key` and `member`, are indexes into `keys`.
    """
    kinds = {label: kind for kind, label in enumerate(schema.labels)}
    columns = {"high": keys["digest"][:, 0], "low": keys["digest"][:, 1], "kind": keys["kind"]}
    all_keys = pl.DataFrame(columns).with_row_index("member")
    matches = []
    for group_kind, labels in enumerate(schema.groups.values(), len(kinds)):
        group_keys = all_keys.filter(kind=group_kind).select("high", "low", group_key="member")
        is_member = pl.col("kind").is_in([kinds[label] for label in labels])
        members = all_keys.filter(pl.Series(exists), is_member)
        matches.append(group_keys.join(members, on=("high", "low")).select("group_key", "member"))
    return pl.concat(matches)
