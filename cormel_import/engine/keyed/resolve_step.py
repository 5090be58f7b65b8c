"""Run the second step: find the node that each mention refers to, and assign node ids.

A *mention* is one distinct key of one label in one part (see `mentions`). One job takes a range of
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

from cormel_import.engine.bucket_files import gather_records, save_records
from cormel_import.engine.keyed.key_table import (
    FLAGS,
    KIND,
    ORIGIN,
    RANK,
    ROWS,
    SLOT,
    collect_keys,
    match_group_keys,
    rank_nodes,
)
from cormel_import.engine.keyed.mentions import CREATES, MENTION, unpack_mention
from cormel_import.engine.keyed.read_step import StagedPart
from cormel_import.graph.schema import GraphSchema
from cormel_import.jit.compiler import kernel

# A resolution is two integers. The first has the node's slot above 32 bits for the mention's
# number. The second is as in `Resolutions`, but has the node's rank within its slot for its id.
_RESOLUTION = np.dtype((np.int64, 2))
_ID_SHIFT = 18
_LABEL_SHIFT = 2
_IS_SHARED = 2
_IS_BARE = 1


@dataclass(frozen=True)
class MentionFiles:
    """Holds each part's file of mentions, and their number. Every job of this step is sent it."""

    paths: list[str]
    counts: list[int]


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

    def of_range(self, range_number: int) -> str:
        """Return the file of one range's resolutions, which has a bucket for each part."""
        return f"{self.stem}-{range_number}"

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
        return Resolutions(self.encoded.take(mentions.to_numpy()))

    def assign(self, mentions: pl.Series, node_ids: pl.Series, labels: pl.Series) -> None:
        """Make some mentions refer to these nodes."""
        encoded = node_ids.to_numpy() << _ID_SHIFT | labels.to_numpy() << _LABEL_SHIFT
        self.encoded[mentions.to_numpy()] = encoded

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
    schema: GraphSchema, parts: MentionFiles, files: ResolutionFiles, job: tuple[int, range]
) -> RangeCounts:
    """Resolve the mentions in one range of buckets, write the results, and count the nodes."""
    range_number, buckets = job
    label_count = len(schema.labels)
    mentions, mentions_per_part = gather_records(parts.paths, MENTION, buckets)
    keys, key_numbers = collect_keys(mentions, mentions_per_part)
    slot_sizes = rank_nodes(keys, mentions, parts.counts, label_count)
    described_by_label = np.bincount(keys[:, KIND][keys[:, ROWS] > 0], minlength=label_count)
    if schema.groups:
        match_group_keys(schema, keys, mentions)
    resolutions = np.empty(len(mentions), _RESOLUTION)
    _write_resolutions(mentions, key_numbers, keys, len(parts.paths), resolutions)
    save_records(Path(files.of_range(range_number)), resolutions, mentions_per_part)
    return RangeCounts(slot_sizes, described_by_label)


def assign_ids(files: ResolutionFiles, ranges: list[RangeCounts]) -> list[range]:
    """Write the first id of each slot in each range, and return the ids of each slot."""
    sizes = np.column_stack([counts.nodes_by_slot for counts in ranges])
    first_ids = (sizes.cumsum() - sizes.ravel()).reshape(sizes.shape)
    np.save(files.first_ids, first_ids.T.copy())
    slots = zip(first_ids[:, 0], sizes.sum(axis=1), strict=True)
    return [range(first_id, first_id + size) for first_id, size in slots]


def load_resolutions(part: StagedPart, files: ResolutionFiles) -> Resolutions:
    """Collect a part's resolutions from all ranges, and turn their ranks into ids."""
    paths = list(map(files.of_range, range(files.range_count)))
    bucket = range(part.number, part.number + 1)
    resolutions, count_per_range = gather_records(paths, _RESOLUTION, bucket)
    encoded = np.empty(part.mention_count, np.int64)
    _add_first_ids(resolutions, count_per_range, np.load(files.first_ids, mmap_mode="r"), encoded)
    return Resolutions(encoded)


@kernel
def _write_resolutions(
    mentions: Any, key_numbers: Any, keys: Any, part_count: int, resolutions: Any
) -> None:
    for i in range(len(mentions)):
        number, _, _, _ = unpack_mention(mentions[i])
        key = keys[key_numbers[i]]
        slot = np.int64(key[SLOT])
        rank = np.int64(key[RANK] if slot >= 0 else 0)
        is_shared = slot >= part_count
        is_bare = not key[ROWS] and key[FLAGS] == CREATES and key[ORIGIN] == i
        flags = is_shared * _IS_SHARED | is_bare * _IS_BARE
        resolutions[i, 0] = slot << 32 | number
        resolutions[i, 1] = rank << _ID_SHIFT | np.int64(key[KIND]) << _LABEL_SHIFT | flags


@kernel
def _add_first_ids(resolutions: Any, count_per_range: Any, first_ids: Any, encoded: Any) -> None:
    """Fill `encoded` by mention. A slot that stands for no node or several becomes the id."""
    start = 0
    for range_number in range(len(count_per_range)):
        for i in range(start, start + count_per_range[range_number]):
            slot = resolutions[i, 0] >> 32
            first_id = first_ids[range_number, slot] if slot >= 0 else slot
            encoded[resolutions[i, 0] & 0xFFFFFFFF] = (first_id << _ID_SHIFT) + resolutions[i, 1]
        start += count_per_range[range_number]
