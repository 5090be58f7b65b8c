"""Files of saved answers as a keyed source."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from cormel_import.engine.keyed.parts import KeyedPart, KeyedRelationships
from cormel_import.engine.keyed.pipeline import ResolvedGraph
from cormel_import.engine.source import KeyedSource
from cormel_import.errors import BadFileError, CormelError
from cormel_import.files.rejects import RejectWriter, spill_reject
from cormel_import.formats.text.json_values import read_json_values
from cormel_import.graph.schema import (
    VALUE,
    WHEN,
    GraphSchema,
    GraphSize,
    Label,
    MergeRule,
    Property,
    RelationshipType,
)
from cormel_import.graph.tables import END_KEY, START_KEY
from cormel_import.results.manifest import SourceDetails
from cormel_import.sources.feeds.twitter.pages import NoOwnerError, Owner, Page, pages_in, read_page

PAGES_PER_PART = 500

_TIME = pl.Datetime("us", "UTC")
_FIELDS: dict[str, dict[str, Any]] = {
    "Account": {
        "username": pl.String,
        "name": pl.String,
        "protected": pl.Boolean,
        "createdAt": _TIME,
    }
    | {"followers": pl.Int64, "following": pl.Int64},
    "Tweet": {"text": pl.String, "createdAt": _TIME},
}
_ENDS = {
    "FOLLOWS": ("Account", "Account"),
    "POSTED": ("Account", "Tweet"),
    "MENTIONS": ("Tweet", "Account"),
}
_ENDS |= dict.fromkeys(("REPLIES_TO", "RETWEETS", "QUOTES"), ("Tweet", "Tweet"))
SCHEMA = GraphSchema(
    {
        label: Label(
            {
                n: Property(pl.Struct({WHEN: _TIME, VALUE: t}), MergeRule.NEWEST)
                for n, t in fields.items()
            },
            indexes=("username",) if label == "Account" else ("createdAt",),
            key={"id": pl.String},
        )
        for label, fields in _FIELDS.items()
    },
    {kind: RelationshipType((ends,)) for kind, ends in _ENDS.items()},
)


def twitter_source(paths: list[Path], owner: Owner | None, rejects: RejectWriter) -> KeyedSource:
    """It counts `pages`, `unknown_mentions`, and the pages of each list, as `KIND ID STATE`."""
    splits: list[tuple[Path, Path]] = []
    records = sum(path.stat().st_size for path in paths) // 1_000

    def plan(_: Any, scratch: Path) -> list[tuple[Path, Path]]:
        splits.extend((path.absolute(), scratch / f"rejects-{n}") for n, path in enumerate(paths))
        return splits

    def finish(_: Any, done: ResolvedGraph[Any]) -> SourceDetails:
        rejects.add_spilled(spill for _, spill in splits)
        if rejects.summary and not done.parts:
            raise CormelError(f"No page can be used. The first: {rejects.summary.first[0]}.")
        return {}

    size = GraphSize(records, 2 * records, 5 * records, 150 * records)
    return KeyedSource(
        SCHEMA,
        paths,
        {"list": owner and list(owner)},
        lambda: size,
        plan,
        partial(_read, owner),
        finish,
    )


def _read(owner: Owner | None, split: tuple[Path, Path]) -> Iterator[KeyedPart]:
    path = split[0]
    answers = ((line, own) for line, value in read_json_values(path) for own in pages_in(value))
    with split[1].open("w") as rejected:
        while some := list(islice(answers, PAGES_PER_PART)):
            pages, counts = [], Counter[str]()
            for line, answer in some:
                try:
                    pages.append(_checked(read_page(answer, owner)))
                except NoOwnerError:
                    cause = f"has a list of accounts at line {line:,}, and does not say whose"
                    raise BadFileError(
                        path, f"{cause}. Pass --followers-of ID or --following-of ID"
                    ) from None
                except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
                    reason = (
                        str(error)
                        if isinstance(error, ValueError)
                        else "it is not of a shape that we know"
                    )
                    spill_reject(
                        rejected, path, f"line {line:,}", json.dumps(answer).encode(), reason
                    )
                    counts["rejected"] += 1
            yield _part(pages, counts)


def _checked(page: Page) -> Page:
    for label, _, _, values in page.nodes:
        for name, value in values.items():
            if value is not None and type(value) is not _FIELDS[label][name].to_python():
                raise ValueError(f"its {name} is {str(value)[:40]!r}")
            # The API cuts long texts, sometimes through an emoji.
            if isinstance(value, str):
                values[name] = value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return page


def _part(pages: list[Page], counts: Counter[str]) -> KeyedPart:
    nodes, links = defaultdict(list), defaultdict(list)
    for page in pages:
        counts.update(pages=1, unknown_mentions=page.unknown_mentions)
        counts.update([" ".join([*page.owner, page.state])] if page.owner else [])
        for label, key, when, values in page.nodes:
            dated = {n: {WHEN: when, VALUE: v} for n, v in values.items() if v is not None}
            nodes[label].append({"id": key, **dated})
        for kind, *pair in page.links:
            links[kind].append(pair)
    keys = {START_KEY: pl.String, END_KEY: pl.String}
    return KeyedPart(
        {label: pl.DataFrame(rows, SCHEMA.labels[label].dtypes) for label, rows in nodes.items()},
        [
            KeyedRelationships(ends, pl.DataFrame(links[ends.type], keys, orient="row"))
            for ends in SCHEMA.patterns
        ],
        counts,
    )
