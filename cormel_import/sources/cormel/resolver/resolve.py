"""Find repeated segments and key clashes across batches, and number the nodes.

This step runs between the two passes, on the digests that the scan has spilled. It treats each
label on its own, and uses these terms:

- A segment's *distinct number* is its position among the distinct segments of its batch.
- Its *place* is the same position, counted through all batches in input order.
- A *repeat* is a place whose segment equals that of an earlier place, and so makes no new node.
- A *key group* is all the segments that could compete for one key. For Us, it is one tree.

Nearly every place is a new node with its natural key, so only the exceptions are recorded.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from cormel_import.engine.spill import split_range
from cormel_import.engine.workers import Workers
from cormel_import.formats.avro.table import RowIndexes
from cormel_import.sources.cormel.resolver.scan import ScannedBatch
from cormel_import.sources.cormel.resolver.spill import BUCKETS, Extent, Spill, read_entries

ENTRIES_PER_STEP = 1_000_000
# The index of each word in a spilled entry. In a narrow entry, the key group is also the digest.
_ENTRY_WORDS = {"key_group0": 0, "key_group1": 1, "digest0": -3, "digest1": -2, "place": -1}


@dataclass(frozen=True)
class Corrections:
    """Says how one batch's distinct segments of one label become nodes.

    Those that are not `repeats` get consecutive ids from `first_id`. Those that are not
    `later_in_group` each start a key group, and the groups are numbered from `first_group`.
    """

    first_id: int
    first_group: int
    # Distinct numbers, and for each the id of the earlier, equal node.
    repeats: RowIndexes
    repeat_ids: RowIndexes
    # Distinct numbers, and for each the number of the key group that an earlier segment started.
    later_in_group: RowIndexes
    later_groups: RowIndexes
    # The distinct numbers of the segments that another batch has too.
    shared: RowIndexes
    # The suffix to add to a key, by distinct number.
    suffixes: dict[int, str]


@dataclass(frozen=True)
class ResolvedLabel:
    """Holds one label's corrections for each batch, and its counts over the whole input."""

    corrections: list[Corrections]
    segments: int
    nodes: int
    key_groups: int
    clashes: int


class _BucketJob(NamedTuple):
    """Holds one range of buckets of one label, with an extent and a first place for each batch."""

    label: str
    extents: list[Extent]
    first_places: RowIndexes


def resolve(
    batches: list[ScannedBatch], labels: tuple[str, ...], workers: Workers
) -> dict[str, ResolvedLabel]:
    """Work out the corrections for each label. Ids run through the labels in the order given."""
    spills = {label: [batch.spills[label] for batch in batches] for label in labels}
    # Each batch's first place, and then the total number of places.
    bounds = {label: np.cumsum([0, *(spill.count for spill in spills[label])]) for label in labels}
    jobs = []
    for label in labels:
        step_count = int(bounds[label][-1]) // ENTRIES_PER_STEP + 1
        for buckets in split_range(range(BUCKETS), step_count):
            extents = [spill.extent(buckets) for spill in spills[label]]
            jobs.append(_BucketJob(label, extents, bounds[label][:-1]))
    results = workers.map("resolve", _find_collisions, jobs)

    resolved = {}
    first_id = 0
    for label in labels:
        frames = [frame for job, frame in zip(jobs, results, strict=True) if job.label == label]
        collisions = pl.concat(frames).sort("place")
        resolved[label] = _number_nodes(collisions, spills[label], bounds[label], first_id)
        first_id += resolved[label].nodes
    return resolved


def _find_collisions(job: _BucketJob) -> pl.DataFrame:
    """Return a row for each place that is not alone in its key group.

    `first_equal` is the first place with the same digest, and `first_in_group` the first in the
    same key group. `is_shared` says whether any other place has the same digest.
    """
    entries = read_entries(job.extents, job.first_places)
    # Sorting by 64 bits is the quickest way to rule out the great majority that are alone.
    first_words = pl.Series(entries[:, 0])
    sorted_words = first_words.sort()
    recurring = sorted_words.filter(sorted_words == sorted_words.shift())
    candidates = entries[first_words.is_in(recurring.implode()).to_numpy()]
    rows = pl.DataFrame({name: candidates[:, word] for name, word in _ENTRY_WORDS.items()})
    place = pl.col("place").cast(pl.Int64)
    return rows.select(
        place,
        first_equal=place.min().over("digest0", "digest1"),
        first_in_group=place.min().over("key_group0", "key_group1"),
        is_shared=pl.len().over("digest0", "digest1") > 1,
    )


def _number_nodes(
    collisions: pl.DataFrame, spills: list[Spill], bounds: RowIndexes, first_id: int
) -> ResolvedLabel:
    """Turn one label's collisions, which are sorted by place, into corrections for each batch."""
    places = collisions["place"].to_numpy()
    first_equal = collisions["first_equal"].to_numpy()
    first_in_group = collisions["first_in_group"].to_numpy()
    is_repeat = places != first_equal
    is_later_in_group = places != first_in_group

    repeats = places[is_repeat]
    repeat_ids = first_id + _rank_without(first_equal[is_repeat], repeats)
    later_in_group = places[is_later_in_group]
    later_groups = _rank_without(first_in_group[is_later_in_group], later_in_group)
    shared = places[collisions["is_shared"].to_numpy()]
    suffixes = _assign_suffixes(collisions, spills, bounds)
    suffixed_places = suffixes["place"].to_numpy()

    corrections = []
    for start, stop in pairwise(bounds.tolist()):
        repeat_slice = _slice_between(repeats, start, stop)
        later_slice = _slice_between(later_in_group, start, stop)
        suffix_slice = _slice_between(suffixed_places, start, stop)
        suffixed_numbers = (suffixed_places[suffix_slice] - start).tolist()
        corrections.append(
            Corrections(
                # A slice's start is also the number of such exceptions in all earlier batches.
                first_id=first_id + start - repeat_slice.start,
                first_group=start - later_slice.start,
                repeats=repeats[repeat_slice] - start,
                repeat_ids=repeat_ids[repeat_slice],
                later_in_group=later_in_group[later_slice] - start,
                later_groups=later_groups[later_slice],
                shared=shared[_slice_between(shared, start, stop)] - start,
                suffixes=dict(zip(suffixed_numbers, suffixes["suffix"][suffix_slice], strict=True)),
            )
        )
    place_count = int(bounds[-1])
    return ResolvedLabel(
        corrections,
        segments=sum(spill.rows for spill in spills),
        nodes=place_count - len(repeats),
        key_groups=place_count - len(later_in_group),
        clashes=len(suffixed_places),
    )


def _slice_between(sorted_places: RowIndexes, start: int, stop: int) -> slice:
    """Return the slice of the places that are at least `start` and less than `stop`."""
    return slice(*np.searchsorted(sorted_places, [start, stop]).tolist())


def _rank_without(places: RowIndexes, skipped_places: RowIndexes) -> RowIndexes:
    """Return the number that each place gets if the sorted `skipped_places` are not counted."""
    return places - np.searchsorted(skipped_places, places)


def _assign_suffixes(
    collisions: pl.DataFrame, spills: list[Spill], bounds: RowIndexes
) -> pl.DataFrame:
    """Return each place whose natural key is already taken, in order, with the next free suffix."""
    # A *tail* is the ending of a natural key that already looks like a suffix, as in `x~2`.
    tails = {
        int(first_place) + number: tail
        for spill, first_place in zip(spills, bounds, strict=False)
        for number, tail in spill.tails.items()
    }
    has_tail = pl.col("place").is_in(pl.Series(list(tails), dtype=pl.Int64).implode())
    nodes = collisions.filter(pl.col("place") == pl.col("first_equal")).with_columns(
        rank=pl.col("place").cum_count().over("first_in_group"),
        group_has_tail=has_tail.any().over("first_in_group"),
    )
    # Without tails, the n-th node of a key group simply gets `~n`.
    simple_clashes = nodes.filter(~pl.col("group_has_tail"), pl.col("rank") > 1)
    simple_suffixes = simple_clashes.select("place", suffix=pl.format("~{}", "rank"))
    other_suffixes = _assign_suffixes_with_tails(nodes.filter("group_has_tail"), tails)
    return pl.concat([simple_suffixes, other_suffixes]).sort("place")


def _assign_suffixes_with_tails(nodes: pl.DataFrame, tails: dict[int, str]) -> pl.DataFrame:
    """Assign suffixes one by one, since a natural key `x~2` competes with the suffixes of `x`."""
    taken_endings = set()
    last_number: dict[tuple[int, str], int] = defaultdict(lambda: 1)
    rows = []
    for place, key_group in nodes.select("place", "first_in_group").iter_rows():
        tail = tails.get(place, "")
        suffix = ""
        while (key_group, tail + suffix) in taken_endings:
            last_number[key_group, tail] += 1
            suffix = f"~{last_number[key_group, tail]}"
        taken_endings.add((key_group, tail + suffix))
        if suffix:
            rows.append((place, suffix))
    return pl.DataFrame(rows, schema={"place": pl.Int64, "suffix": pl.String}, orient="row")
