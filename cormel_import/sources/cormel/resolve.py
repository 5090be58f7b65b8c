"""Between the passes: find repeats and key clashes across batches, and number the nodes.

A segment's *place* is its position among each batch's distinct segments of its label, counted
through all batches in input order. Nearly every place is a new node with its natural key, so only
the exceptions are recorded.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from cormel_import.engine.workers import Workers
from cormel_import.formats.avro.table import Rows
from cormel_import.sources.cormel.scan import Scanned
from cormel_import.sources.cormel.spill import Extent, Spill, partitions, read_entries

ENTRIES_PER_STEP = 1_000_000
# Where the parts of a spilled entry are.
_WORDS = {"family0": 0, "family1": 1, "digest0": -3, "digest1": -2, "place": -1}


@dataclass(frozen=True)
class Corrections:
    """How one batch's distinct segments of one label become nodes.

    Those that are not `repeats` get ids from `first_id` on, and those that are not `followers`
    begin a family, numbered from `first_family` on. For Us, a family is a tree.
    """

    first_id: int
    first_family: int
    # Distinct numbers, and for each the id of the earlier, equal node.
    repeats: Rows
    repeat_ids: Rows
    # Distinct numbers, and for each the number of its family.
    followers: Rows
    follower_families: Rows
    # The distinct numbers that another batch has too.
    shared: Rows
    suffixes: dict[int, str]


@dataclass(frozen=True)
class Resolved:
    """One label, with its corrections for each batch."""

    corrections: list[Corrections]
    segments: int
    nodes: int
    families: int
    clashes: int


def resolve(
    batches: list[Scanned], labels: tuple[str, ...], workers: Workers
) -> dict[str, Resolved]:
    spills = {label: [batch.spills[label] for batch in batches] for label in labels}
    starts = {label: np.cumsum([0, *(s.count for s in spills[label])]) for label in labels}
    jobs = [
        (label, ([spill.extent(buckets) for spill in spills[label]], starts[label][:-1]))
        for label in labels
        for buckets in partitions(int(starts[label][-1]) // ENTRIES_PER_STEP + 1)
    ]
    found = workers.map("resolve", find_relatives, [job for _, job in jobs])
    resolved, first_id = {}, 0
    for label in labels:
        parts = [part for (owner, _), part in zip(jobs, found, strict=True) if owner == label]
        relatives = pl.concat(parts).sort("place")
        resolved[label] = _number(relatives, spills[label], starts[label], first_id)
        first_id += resolved[label].nodes
    return resolved


def find_relatives(job: tuple[list[Extent], Rows]) -> pl.DataFrame:
    """The places that are not alone in a family, each with its first equal and first relative."""
    entries = read_entries(*job)
    # Sorting 64 bits is the quickest way to set aside the great majority that stand alone.
    families = pl.Series(entries[:, 0])
    ordered = families.sort()
    recurring = ordered.filter(ordered == ordered.shift())
    candidates = entries[families.is_in(recurring.implode()).to_numpy()]
    place = pl.col("place").cast(pl.Int64)
    return pl.DataFrame({name: candidates[:, at] for name, at in _WORDS.items()}).select(
        place,
        equal=place.min().over("digest0", "digest1"),
        family=place.min().over("family0", "family1"),
        shared=pl.len().over("digest0", "digest1") > 1,
    )


def _number(relatives: pl.DataFrame, spills: list[Spill], starts: Rows, first_id: int) -> Resolved:
    place, equal, family, is_shared = (column.to_numpy() for column in relatives)
    repeats, followers, shared = place[place != equal], place[place != family], place[is_shared]
    repeat_ids = first_id + _rank(equal[place != equal], repeats)
    follower_families = _rank(family[place != family], followers)
    suffixes = _suffixes(relatives, spills, starts)
    suffixed, suffix_texts = suffixes["place"].to_numpy(), suffixes["suffix"]
    corrections = []
    for start, stop in pairwise(starts.tolist()):
        r, f, s, x = (
            slice(*np.searchsorted(places, [start, stop]).tolist())
            for places in (repeats, followers, shared, suffixed)
        )
        corrections.append(
            Corrections(
                first_id=first_id + start - r.start,
                first_family=start - f.start,
                repeats=repeats[r] - start,
                repeat_ids=repeat_ids[r],
                followers=followers[f] - start,
                follower_families=follower_families[f],
                shared=shared[s] - start,
                suffixes=dict(zip((suffixed[x] - start).tolist(), suffix_texts[x], strict=True)),
            )
        )
    places = int(starts[-1])
    segments = sum(spill.rows for spill in spills)
    return Resolved(
        corrections, segments, places - len(repeats), places - len(followers), len(suffixed)
    )


def _rank(places: Rows, left_out: Rows) -> Rows:
    return places - np.searchsorted(left_out, places)


def _suffixes(relatives: pl.DataFrame, spills: list[Spill], starts: Rows) -> pl.DataFrame:
    """The places whose natural key is taken, in order, each with the next free suffix."""
    tails = {
        int(start) + number: tail
        for spill, start in zip(spills, starts, strict=False)
        for number, tail in spill.tails.items()
    }
    has_tail = pl.col("place").is_in(pl.Series(list(tails), dtype=pl.Int64).implode())
    nodes = relatives.filter(pl.col("place") == pl.col("equal")).with_columns(
        rank=pl.col("place").cum_count().over("family"), tangled=has_tail.any().over("family")
    )
    usual = nodes.filter(~pl.col("tangled"), pl.col("rank") > 1)
    # A natural key such as `x~2` competes with the suffixes of `x`, so these go one by one.
    taken, given = set(), []
    last: dict[tuple[int, str], int] = defaultdict(lambda: 1)
    for place, family in nodes.filter("tangled").select("place", "family").iter_rows():
        tail, suffix = tails.get(place, ""), ""
        while (family, tail + suffix) in taken:
            last[family, tail] += 1
            suffix = f"~{last[family, tail]}"
        taken.add((family, tail + suffix))
        if suffix:
            given.append((place, suffix))
    return pl.concat(
        [
            usual.select("place", suffix=pl.format("~{}", "rank")),
            pl.DataFrame(given, schema={"place": pl.Int64, "suffix": pl.String}, orient="row"),
        ]
    ).sort("place")
