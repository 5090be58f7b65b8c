"""Collect what the mentions in one range of digests say about each distinct key, in kernels.

A key's *origin* is the first mention that has a row for its node, or else the first that creates
the node, or else the first of all. Slots and ranks are explained in `resolve_step`.
"""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cormel_import.engine.keyed.digests import Numbers, number_distinct
from cormel_import.engine.keyed.mentions import CREATES, unpack_mention
from cormel_import.graph.schema import GraphSchema
from cormel_import.jit.compiler import kernel
from cormel_import.jit.words import HASH_MULTIPLIER, u64

# These stand in for a slot or an id if a key matches no node, or several in its group of labels.
NO_NODE = -1
SEVERAL_NODES = -2

# The columns of the table, which has a row for each key. KIND is as in a mention, ROWS counts the
# node's rows up to 2, and FLAGS has those of all its mentions.
KIND, ROWS, FLAGS, ORIGIN, SLOT, RANK = range(6)
KeyTable = NDArray[np.int32]


def collect_keys(
    mentions: NDArray[np.uint64], mentions_per_part: NDArray[np.int64]
) -> tuple[KeyTable, Numbers]:
    """Return the table, with its origin's part as each key's SLOT, and the key of each mention."""
    digests = np.empty((len(mentions), 2), u64)
    _add_kinds_to_digests(mentions, digests)
    key_numbers, first_mentions = number_distinct(digests)
    keys = np.empty((len(first_mentions), RANK + 1), np.int32)
    _collect_keys(mentions, mentions_per_part, key_numbers, keys)
    return keys, key_numbers


def rank_nodes(
    keys: KeyTable, mentions: NDArray[np.uint64], part_sizes: list[int], label_count: int
) -> NDArray[np.int64]:
    """Set each key's SLOT and RANK, and return the number of nodes in each slot.

    Within a slot, nodes have the order of their origins in the input. `part_sizes` has the number
    of mentions that each part has in all ranges.
    """
    part_starts = np.cumsum([0, *part_sizes])
    index_bits = len(keys).bit_length()
    order = np.empty(len(keys), u64)
    node_count = _assign_slots(keys, mentions, part_starts, label_count, index_bits, order)
    order[:node_count].sort()
    slot_sizes = np.zeros(len(part_sizes) + label_count, np.int64)
    _assign_ranks(keys, order[:node_count], index_bits, slot_sizes)
    return slot_sizes


def match_group_keys(schema: GraphSchema, keys: KeyTable, mentions: NDArray[np.uint64]) -> None:
    """Give each key of a group the kind, slot and rank of its labels' node that has that key."""
    kinds = {label: kind for kind, label in enumerate(schema.labels)}
    origins = mentions[keys[:, ORIGIN]]
    columns = {"high": origins[:, 0], "low": origins[:, 1], "kind": keys[:, KIND]}
    all_keys = pl.DataFrame(columns).with_row_index("member")
    nodes = all_keys.filter(keys[:, SLOT] != NO_NODE)
    for group_kind, labels in enumerate(schema.groups.values(), len(kinds)):
        group_keys = all_keys.filter(kind=group_kind).select("high", "low", group_key="member")
        members = nodes.filter(pl.col("kind").is_in([kinds[label] for label in labels]))
        matches = group_keys.join(members, on=("high", "low"))
        group_key = matches["group_key"].to_numpy()
        for column in (KIND, SLOT, RANK):
            keys[group_key, column] = keys[matches["member"].to_numpy(), column]
        keys[group_key[matches["group_key"].is_duplicated().to_numpy()], SLOT] = SEVERAL_NODES


@kernel
def _add_kinds_to_digests(mentions: Any, digests: Any) -> None:
    """Fill `digests`, so that the same key under two labels is two nodes."""
    for i in range(len(mentions)):
        _, kind, _, _ = unpack_mention(mentions[i])
        digests[i, 0] = mentions[i, 0]
        digests[i, 1] = mentions[i, 1] + u64(kind) * HASH_MULTIPLIER


@kernel
def _collect_keys(mentions: Any, mentions_per_part: Any, key_numbers: Any, keys: Any) -> None:
    start = 0
    key_count = 0
    for part in range(len(mentions_per_part)):
        for i in range(start, start + mentions_per_part[part]):
            _, kind, rows, flags = unpack_mention(mentions[i])
            key = keys[key_numbers[i]]
            # Keys are numbered in order of first appearance.
            is_first = key_numbers[i] == key_count
            if is_first:
                key_count += 1
                key[KIND] = kind
                key[ROWS] = key[FLAGS] = key[RANK] = 0
            is_first_creator = flags & ~key[FLAGS] & CREATES
            if is_first or (not key[ROWS] and (rows or is_first_creator)):
                key[ORIGIN] = i
                key[SLOT] = part
            key[ROWS] = min(key[ROWS] + rows, 2)
            key[FLAGS] |= flags
        start += mentions_per_part[part]


@kernel
def _assign_slots(
    keys: Any, mentions: Any, part_starts: Any, label_count: int, index_bits: int, order: Any
) -> int:
    """Set each key's SLOT, and count the nodes.

    For each node, `order` gets its origin's position in the input, above the index of its key.
    """
    part_count = len(part_starts) - 1
    node_count = 0
    for i in range(len(keys)):
        key = keys[i]
        # A key of a group is not a node itself.
        if key[KIND] >= label_count or not (key[ROWS] or key[FLAGS]):
            key[SLOT] = NO_NODE
            continue
        number, _, _, _ = unpack_mention(mentions[key[ORIGIN]])
        order[node_count] = u64(part_starts[key[SLOT]] + number) << u64(index_bits) | u64(i)
        node_count += 1
        if key[ROWS] > 1:
            key[SLOT] = part_count + key[KIND]
    return node_count


@kernel
def _assign_ranks(keys: Any, order: Any, index_bits: int, slot_sizes: Any) -> None:
    index_mask = (u64(1) << u64(index_bits)) - u64(1)
    for word in order:
        key = keys[word & index_mask]
        key[RANK] = slot_sizes[key[SLOT]]
        slot_sizes[key[SLOT]] += 1
