"""GKG files as a keyed source: the schema of their graph, and the parts that their rows give."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from cormel_import.engine.keyed.parts import KeyedPart, KeyedRelationships
from cormel_import.engine.source import KeyedSource
from cormel_import.engine.workers import Workers
from cormel_import.files.rejects import RejectWriter, spill_reject
from cormel_import.graph.schema import (
    KEY,
    GraphSchema,
    GraphSize,
    Label,
    MergeRule,
    Property,
    RelationshipPattern,
    RelationshipType,
)
from cormel_import.graph.tables import END_KEY, START_KEY
from cormel_import.results.manifest import SourceDetails
from cormel_import.sources.feeds.gkg.files import Split, parsed_lines, plan_splits, unpacked_size
from cormel_import.sources.feeds.gkg.rows import TONE, Row

ARTICLES_PER_PART = 2_000

_TEXT, _LONG, _DOUBLE = Property(pl.String), Property(pl.Int64), Property(pl.Float64)
_NAMED = ("Person", "Organization", "Theme")
_ARTICLE = {"url": _TEXT, "source": _TEXT, "time": Property(pl.Datetime("us", "UTC"))}
_ARTICLE |= dict.fromkeys(TONE, _DOUBLE) | {"wordCount": _LONG, "line": _LONG}
_LOCATION = {"type": _LONG} | dict.fromkeys(("featureId", "country", "adm1", "adm2"), _TEXT)
_LOCATION |= {"latitude": _DOUBLE, "longitude": _DOUBLE}
# A count spells a place by its proper name, and a mention as the article did ("American").
_LOCATION |= {"name": Property(pl.String, MergeRule.MOST_COMMON), ":counted": _TEXT}
SCHEMA = GraphSchema(
    labels={
        "Article": Label(_ARTICLE, indexes=("time",)),
        **dict.fromkeys(_NAMED, Label(derived={"name": pl.col(KEY)})),
        "Location": Label(_LOCATION, derived={"name": pl.coalesce(":counted", "name")}),
        "Event": Label({"type": _TEXT, "offset": _LONG}, indexes=("type",)),
        "Group": Label({"count": _LONG, "role": _TEXT}),
    },
    types={
        "MENTIONS": RelationshipType(
            tuple(("Article", n) for n in (*_NAMED, "Location")), {"count": _LONG}
        ),
        "SOURCED_FROM": RelationshipType((("Event", "Article"),)),
        "LOCATED_AT": RelationshipType((("Event", "Location"),)),
        "AFFECTS": RelationshipType((("Event", "Group"),)),
    },
)


def gkg_source(paths: list[Path], skip_damaged: bool, rejects: RejectWriter) -> KeyedSource:
    damaged: dict[Path, str] = {}
    splits: list[Split] = []

    def plan(workers: Workers, scratch: Path) -> list[Split]:
        splits.extend(plan_splits(paths, damaged if skip_damaged else None, workers, scratch))
        return splits

    def finish(*_: Any) -> SourceDetails:
        rejects.add_spilled(split.rejects for split in splits)
        return {}

    return KeyedSource(SCHEMA, paths, {}, partial(_estimate, paths), plan, _read, finish, damaged)


def _estimate(paths: list[Path]) -> GraphSize:
    """A row has about 12 KB, and gives some 40 mentions, few of them of anything new."""
    rows = sum(map(unpacked_size, paths)) // 12_000
    return GraphSize(
        nodes=5 * rows,
        relationships=40 * rows,
        values=30 * rows,
        text_bytes=300 * rows,
        relationship_values=40 * rows,
        scratch_bytes=4_000 * rows,
    )


def _read(split: Split) -> Iterator[KeyedPart]:
    lines = enumerate(parsed_lines(split.path, split.location))
    with split.rejects.open("w") as rejected:
        while some := list(islice(lines, ARTICLES_PER_PART)):
            rows, counts = [], Counter[str]()
            for position, (number, line, row) in some:
                if isinstance(row, str):
                    spill_reject(rejected, split.path, f"line {number:,}", line, row)
                    counts["rejected"] += 1
                elif position in split.repeats:
                    counts["repeats"] += 1
                else:
                    rows.append((number, row))
            yield _part(rows, counts + Counter(articles=len(rows)))


def _part(rows: list[tuple[int, Row]], counts: Counter[str]) -> KeyedPart:
    nodes: dict[str, list[dict[str, Any]]] = defaultdict(list)
    links: dict[RelationshipPattern, list[tuple[Any, ...]]] = defaultdict(list)
    for line, row in rows:
        article = row.record_id
        nodes["Article"].append({KEY: article, **row.article, "line": line})
        nodes["Location"] += ({KEY: p.key, "name": p.name, **p.details} for p in row.places)
        mentions = row.mentions | {"Location": Counter(place.key for place in row.places)}
        for label, names in mentions.items():
            links[RelationshipPattern("Article", "MENTIONS", label)] += (
                (article, *n) for n in names.items()
            )
        for number, count in enumerate(row.counts, 1):
            event = f"{article}-{number}"
            nodes["Event"].append({KEY: event, "type": count.type, "offset": count.offset})
            nodes["Group"].append({KEY: event, "count": count.number, "role": count.role})
            links[RelationshipPattern("Event", "SOURCED_FROM", "Article")].append((event, article))
            links[RelationshipPattern("Event", "AFFECTS", "Group")].append((event, event))
            if place := count.place:
                spelt = {"name": place.name, ":counted": place.name or None}
                nodes["Location"].append({KEY: place.key, **spelt, **place.details})
                links[RelationshipPattern("Event", "LOCATED_AT", "Location")].append(
                    (event, place.key)
                )
    part = KeyedPart(counts=counts)
    for label, found in nodes.items():
        part.nodes[label] = pl.DataFrame(found, SCHEMA.labels[label].dtypes)
    for ends, pairs in links.items():
        schema = {START_KEY: pl.String, END_KEY: pl.String} | SCHEMA.types[ends.type].dtypes
        part.relationships.append(
            KeyedRelationships(ends, pl.DataFrame(pairs, schema, orient="row"))
        )
    return part
