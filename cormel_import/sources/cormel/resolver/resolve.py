"""Between the passes: find repeats and key clashes across batches, and number the nodes.

A segment's *place* is its position among each batch's distinct segments of its label, counted
through all batches in input order. Nearly every place is a new node with its natural key, so only
the exceptions are recorded. A *key group* is the segments that could compete for one key.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from cormel_import.engine.spill import split_range
from cormel_import.engine.workers import Workers
from cormel_import.formats.avro.table import RowIndexes
from cormel_import.sources.cormel.resolver.scan import Scanned
from cormel_import.sources.cormel.resolver.spill import BUCKETS, Extent, Spill, read_entries

ENTRIES_PER_STEP = 1_000_000
# Where the parts of a spilled entry are.
_WORDS = {"key_group0": 0, "key_group1": 1, "digest0": -3, "digest1": -2, "place": -1}


@dataclass(frozen=True)
class Corrections:
    """How one batch's distinct segments of one label become nodes.

    Those that are not `repeats` get ids from `first_id` on, and those that are not `later_in_group`
    begin a key group, numbered from `first_group` on. For Us, a key group is a tree.
    """

    first_id: int
    first_group: int
    # Distinct numbers, and for each the id of the earlier, equal node.
    repeats: RowIndexes
    repeat_ids: RowIndexes
    # Distinct numbers, and for each the number of its key group.
    later_in_group: RowIndexes
    their_groups: RowIndexes
    # The distinct numbers that another batch has too.
    shared: RowIndexes
    suffixes: dict[int, str]


@dataclass(frozen=True)
class Resolved:
    """One label, with its corrections for each batch."""

    corrections: list[Corrections]
    segments: int
    nodes: int
    key_groups: int
    clashes: int


def resolve(
    batches: list[Scanned], labels: tuple[str, ...], workers: Workers
) -> dict[str, Resolved]:
    spills = {label: [batch.spills[label] for batch in batches] for label in labels}
    starts = {label: np.cumsum([0, *(s.count for s in spills[label])]) for label in labels}
    jobs = [
        (label, ([spill.extent(buckets) for spill in spills[label]], starts[label][:-1]))
        for label in labels
        for buckets in split_range(range(BUCKETS), int(starts[label][-1]) // ENTRIES_PER_STEP + 1)
    ]
    found = workers.map("resolve", find_relatives, [job for _, job in jobs])
    resolved, first_id = {}, 0
    for label in labels:
        parts = [part for (owner, _), part in zip(jobs, found, strict=True) if owner == label]
        relatives = pl.concat(parts).sort("place")
        resolved[label] = _number(relatives, spills[label], starts[label], first_id)
        first_id += resolved[label].nodes
    return resolved


def find_relatives(job: tuple[list[Extent], RowIndexes]) -> pl.DataFrame:
    """The places that are not alone in a key group, each with the first equal and the first."""
    entries = read_entries(*job)
    # Sorting 64 bits is the quickest way to set aside the great majority that stand alone.
    key_groups = pl.Series(entries[:, 0])
    ordered = key_groups.sort()
    recurring = ordered.filter(ordered == ordered.shift())
    candidates = entries[key_groups.is_in(recurring.implode()).to_numpy()]
    place = pl.col("place").cast(pl.Int64)
    return pl.DataFrame({name: candidates[:, at] for name, at in _WORDS.items()}).select(
        place,
        equal=place.min().over("digest0", "digest1"),
        key_group=place.min().over("key_group0", "key_group1"),
        shared=pl.len().over("digest0", "digest1") > 1,
    )


def _number(
    relatives: pl.DataFrame, spills: list[Spill], starts: RowIndexes, first_id: int
) -> Resolved:
    place, equal, key_group, is_shared = (column.to_numpy() for column in relatives)
    repeats, later_in_group, shared = (
        place[place != equal],
        place[place != key_group],
        place[is_shared],
    )
    repeat_ids = first_id + _rank(equal[place != equal], repeats)
    their_groups = _rank(key_group[place != key_group], later_in_group)
    suffixes = _suffixes(relatives, spills, starts)
    suffixed, suffix_texts = suffixes["place"].to_numpy(), suffixes["suffix"]
    corrections = []
    for start, stop in pairwise(starts.tolist()):
        repeats_here = _between(repeats, start, stop)
        later_here = _between(later_in_group, start, stop)
        suffixed_here = _between(suffixed, start, stop)
        numbers = (suffixed[suffixed_here] - start).tolist()
        corrections.append(
            Corrections(
                first_id=first_id + start - repeats_here.start,
                first_group=start - later_here.start,
                repeats=repeats[repeats_here] - start,
                repeat_ids=repeat_ids[repeats_here],
                later_in_group=later_in_group[later_here] - start,
                their_groups=their_groups[later_here],
                shared=shared[_between(shared, start, stop)] - start,
                suffixes=dict(zip(numbers, suffix_texts[suffixed_here], strict=True)),
            )
        )
    places = int(starts[-1])
    segments = sum(spill.rows for spill in spills)
    return Resolved(
        corrections, segments, places - len(repeats), places - len(later_in_group), len(suffixed)
    )


def _between(places: RowIndexes, start: int, stop: int) -> slice:
    return slice(*np.searchsorted(places, [start, stop]).tolist())


def _rank(places: RowIndexes, left_out: RowIndexes) -> RowIndexes:
    return places - np.searchsorted(left_out, places)


def _suffixes(relatives: pl.DataFrame, spills: list[Spill], starts: RowIndexes) -> pl.DataFrame:
    """The places whose natural key is taken, in order, each with the next free suffix."""
    tails = {
        int(start) + number: tail
        for spill, start in zip(spills, starts, strict=False)
        for number, tail in spill.tails.items()
    }
    has_tail = pl.col("place").is_in(pl.Series(list(tails), dtype=pl.Int64).implode())
    nodes = relatives.filter(pl.col("place") == pl.col("equal")).with_columns(
        rank=pl.col("place").cum_count().over("key_group"), tangled=has_tail.any().over("key_group")
    )
    usual = nodes.filter(~pl.col("tangled"), pl.col("rank") > 1)
    # A natural key such as `x~2` competes with the suffixes of `x`, so these go one by one.
    taken, given = set(), []
    last: dict[tuple[int, str], int] = defaultdict(lambda: 1)
    for place, key_group in nodes.filter("tangled").select("place", "key_group").iter_rows():
        tail, suffix = tails.get(place, ""), ""
        while (key_group, tail + suffix) in taken:
            last[key_group, tail] += 1
            suffix = f"~{last[key_group, tail]}"
        taken.add((key_group, tail + suffix))
        if suffix:
            given.append((place, suffix))
    return pl.concat(
        [
            usual.select("place", suffix=pl.format("~{}", "rank")),
            pl.DataFrame(given, schema={"place": pl.Int64, "suffix": pl.String}, orient="row"),
        ]
    ).sort("place")
