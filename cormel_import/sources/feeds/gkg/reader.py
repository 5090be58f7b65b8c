"""Provide GKG files as a keyed source: the schema of their graph, and the parts that rows give.

An Article MENTIONS people, organisations, themes and locations. Each of its counted events is an
Event that is SOURCED_FROM it, AFFECTS a Group, and may be LOCATED_AT a Location.
"""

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
from cormel_import.sources.feeds.gkg.files import estimate_uncompressed_size, try_parse_row
from cormel_import.sources.feeds.gkg.prescan import Split, plan_splits
from cormel_import.sources.feeds.gkg.rows import TONE_SCORES, Article, CountedEvent

ARTICLES_PER_PART = 2_000
_BYTES_PER_ROW = 12_000

_TEXT = Property(pl.String)
_LONG = Property(pl.Int64)
_DOUBLE = Property(pl.Float64)
# The labels whose key is their name.
_NAME_LABELS = ("Person", "Organization", "Theme")
# A counted event gives a place's proper name, whereas a mention spells it as the article did
# ("American"). So the event's name is preferred, and otherwise the most common one is used.
_PROPER_NAME = ":counted"
_ARTICLE_PROPERTIES = {
    "url": _TEXT,
    "source": _TEXT,
    "time": Property(pl.Datetime("us", "UTC")),
    **dict.fromkeys(TONE_SCORES, _DOUBLE),
    "wordCount": _LONG,
    "line": _LONG,
}
_LOCATION_PROPERTIES = {
    "type": _LONG,
    **dict.fromkeys(("featureId", "country", "adm1", "adm2"), _TEXT),
    "latitude": _DOUBLE,
    "longitude": _DOUBLE,
    "name": Property(pl.String, MergeRule.MOST_COMMON),
    _PROPER_NAME: _TEXT,
}
SCHEMA = GraphSchema(
    labels={
        "Article": Label(_ARTICLE_PROPERTIES, indexes=("time",)),
        **dict.fromkeys(_NAME_LABELS, Label(derived={"name": pl.col(KEY)})),
        "Location": Label(
            _LOCATION_PROPERTIES, derived={"name": pl.coalesce(_PROPER_NAME, "name")}
        ),
        "Event": Label({"type": _TEXT, "offset": _LONG}, indexes=("type",)),
        "Group": Label({"count": _LONG, "role": _TEXT}),
    },
    types={
        "MENTIONS": RelationshipType(
            tuple(("Article", label) for label in (*_NAME_LABELS, "Location")), {"count": _LONG}
        ),
        "SOURCED_FROM": RelationshipType((("Event", "Article"),)),
        "LOCATED_AT": RelationshipType((("Event", "Location"),)),
        "AFFECTS": RelationshipType((("Event", "Group"),)),
    },
)
_SOURCED_FROM = RelationshipPattern("Event", "SOURCED_FROM", "Article")
_LOCATED_AT = RelationshipPattern("Event", "LOCATED_AT", "Location")
_AFFECTS = RelationshipPattern("Event", "AFFECTS", "Group")


def gkg_source(paths: list[Path], skip_damaged: bool, rejects: RejectWriter) -> KeyedSource:
    """Return the source of these files. It counts `articles`, `repeats` and `rejected` lines."""
    damaged: dict[Path, str] = {}
    splits: list[Split] = []

    def plan(workers: Workers, scratch: Path) -> list[Split]:
        splits.extend(plan_splits(paths, damaged if skip_damaged else None, workers, scratch))
        return splits

    def finish(*_: Any) -> SourceDetails:
        rejects.add_spilled(split.rejects_file for split in splits)
        return {}

    return KeyedSource(
        SCHEMA,
        paths,
        options={},
        estimate=partial(_estimate_size, paths),
        plan=plan,
        read=_read_split,
        finish=finish,
        damaged=damaged,
    )


def _estimate_size(paths: list[Path]) -> GraphSize:
    """Estimate the graph. A row has some 40 mentions, few of which are of a new node."""
    rows = sum(map(estimate_uncompressed_size, paths)) // _BYTES_PER_ROW
    return GraphSize(
        nodes=5 * rows,
        relationships=40 * rows,
        values=30 * rows,
        text_bytes=300 * rows,
        relationship_values=40 * rows,
        scratch_bytes=4_000 * rows,
    )


def _read_split(split: Split) -> Iterator[KeyedPart]:
    repeats = split.marked_positions()
    lines = enumerate(split.file.lines())
    with split.rejects_file.open("w") as rejects:
        while batch := list(islice(lines, ARTICLES_PER_PART)):
            builder = _PartBuilder()
            counts: Counter[str] = Counter()
            for position, (line_number, line) in batch:
                outcome = try_parse_row(line)
                if isinstance(outcome, str):
                    spill_reject(rejects, split.file.path, f"line {line_number:,}", line, outcome)
                    counts["rejected"] += 1
                elif position in repeats:
                    counts["repeats"] += 1
                else:
                    builder.add_article(outcome, line_number)
                    counts["articles"] += 1
            yield builder.build(counts)


class _PartBuilder:
    """Collects the rows of one part. The engine creates the nodes that only have a name."""

    def __init__(self) -> None:
        self._nodes: dict[str, list[dict[str, object]]] = defaultdict(list)
        self._relationships: dict[RelationshipPattern, list[tuple[object, ...]]] = defaultdict(list)

    def add_article(self, article: Article, line_number: int) -> None:
        key = article.record_id
        self._nodes["Article"].append({KEY: key, **article.properties, "line": line_number})
        self._nodes["Location"] += (
            {KEY: location.key, "name": location.name, **location.details}
            for location in article.locations
        )
        location_counts = Counter(location.key for location in article.locations)
        for label, counts in (article.name_counts | {"Location": location_counts}).items():
            mentions = self._relationships[RelationshipPattern("Article", "MENTIONS", label)]
            mentions.extend((key, mentioned, count) for mentioned, count in counts.items())
        for number, event in enumerate(article.events, 1):
            self._add_event(event, f"{key}-{number}", article_key=key)

    def _add_event(self, event: CountedEvent, key: str, article_key: str) -> None:
        """Add an event and its group, which has the same key."""
        self._nodes["Event"].append({KEY: key, "type": event.type, "offset": event.offset})
        self._nodes["Group"].append({KEY: key, "count": event.number, "role": event.role})
        self._relationships[_SOURCED_FROM].append((key, article_key))
        self._relationships[_AFFECTS].append((key, key))
        if location := event.location:
            names = {"name": location.name, _PROPER_NAME: location.name or None}
            self._nodes["Location"].append({KEY: location.key, **names, **location.details})
            self._relationships[_LOCATED_AT].append((key, location.key))

    def build(self, counts: Counter[str]) -> KeyedPart:
        part = KeyedPart(counts=counts)
        for label, nodes in self._nodes.items():
            part.nodes[label] = pl.DataFrame(nodes, SCHEMA.labels[label].dtypes)
        for pattern, rows in self._relationships.items():
            columns = {START_KEY: pl.String, END_KEY: pl.String} | SCHEMA.types[pattern.type].dtypes
            table = pl.DataFrame(rows, columns, orient="row")
            part.relationships.append(KeyedRelationships(pattern, table))
        return part
