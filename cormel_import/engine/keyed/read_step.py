"""The first step: set a part's rows aside on disk, and spill the keys that they mention by hash.

A *mention* is one distinct key of one label in one part. The part's rows point at their mentions.
"""

import pickle
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from cormel_import.engine.keyed.digests import Numbers, digest, number
from cormel_import.engine.keyed.parts import DETAIL, END_ROW, ENTRY, ROW, START_ROW, KeyedPart
from cormel_import.engine.keyed.records import joined, save_records
from cormel_import.engine.spill import read_spill, spill
from cormel_import.graph.schema import Ends, GraphSchema
from cormel_import.graph.tables import END, END_KEY, ID, START, START_KEY, key_columns

# `kind` numbers the labels, and then the groups of labels. `rows` is 0, 1, or 2 for more.
MENTION = np.dtype(
    [("digest", "u8", 2), ("number", "u4"), ("kind", "u2"), ("rows", "u1"), ("flags", "u1")]
)
_BUCKET_BITS = 14
BUCKETS = range(1 << _BUCKET_BITS)
CREATES, STORED = 1, 2


@dataclass(frozen=True)
class Part:
    """Its files are named by `stem`. `described` counts the rows that it has of each label."""

    number: int
    stem: Path
    mentions: int
    described: dict[str, int]
    links: list[tuple[Ends, bool]]
    counts: Counter[str]
    is_read_again: bool

    def file(self, name: str, number: int = 0) -> Path:
        return _file(self.stem, name, number)

    def nodes(self, schema: GraphSchema) -> Iterator[tuple[str, pl.DataFrame]]:
        """Each label's rows, with their mentions as ID."""
        again = pickle.loads(self.file("again").read_bytes())() if self.is_read_again else {}
        for n, label in enumerate(self.described):
            rows = read_spill(self.file("nodes", n))
            yield label, rows.hstack(_node_rows(schema, label, again[label])) if again else rows


@dataclass(frozen=True)
class _Use:
    """Keys of one label or group; and for each, whether a row describes its node."""

    name: str
    keys: pl.DataFrame
    describes: pl.Series | None = None
    flags: int = 0
    # The rows of `keys` that are meant, if not each once.
    rows: pl.Series | None = None


def spill_part(schema: GraphSchema, part: KeyedPart, with_keys: bool, stem: Path) -> Part:
    nodes = {label: rows for label, rows in part.nodes.items() if len(rows)}
    links = [link for link in part.relationships if len(link.rows)]
    if unknown := (nodes.keys() - schema.labels.keys()) | (
        {n.ends for n in links} - {*schema.ends}
    ):
        raise ValueError(f"The schema lacks {unknown}.")
    uses, own_keys = [], {}
    for label, rows in nodes.items():
        accepted = pl.col(DETAIL).is_null() if DETAIL in rows else pl.repeat(True, pl.len())
        own_keys[label] = rows.select(*schema.labels[label].key)
        uses.append(_Use(label, own_keys[label], describes=rows.select(accepted).to_series()))
    for link in links:
        for name, side, row in (
            (link.ends.start, START_KEY, START_ROW),
            (link.ends.end, END_KEY, END_ROW),
        ):
            if row in link.rows:
                uses.append(_Use(name, own_keys[name], rows=link.rows[row]))
                continue
            keys = link.rows.select(key_columns(side, len(schema.key_of(name))))
            uses.append(_Use(name, keys, flags=CREATES * link.creates))
    uses += [_Use(label, keys, flags=STORED) for label, keys in part.stored.items()]
    count, pointers = _spill_mentions(schema, uses, _file(stem, "mentions"))

    for n, (label, rows) in enumerate(nodes.items()):
        kept = pl.DataFrame() if part.again else _node_rows(schema, label, rows)
        spill(pl.DataFrame([pl.Series(ID, next(pointers)), *kept]), _file(stem, "nodes", n))
    if part.again:
        # Every step is sent every part, so what is large stays on disk.
        _file(stem, "again").write_bytes(pickle.dumps(part.again))
    for n, link in enumerate(links):
        keys_kept = pl.selectors.starts_with(START_KEY, END_KEY)
        names = link.rows.select(keys_kept).columns if with_keys or link.creates else []
        rows = _conformed(link.rows, schema.types[link.ends.type].dtypes, [ROW, ENTRY, *names])
        ends = pl.Series(START, next(pointers)), pl.Series(END, next(pointers))
        spill(pl.DataFrame([*rows, *ends]), _file(stem, "links", n))
    described = {label: len(rows) for label, rows in nodes.items()}
    return Part(
        0,
        stem,
        count,
        described,
        [(n.ends, n.creates) for n in links],
        part.counts,
        bool(part.again),
    )


def _file(stem: Path, name: str, number: int = 0) -> Path:
    return Path(f"{stem}-{name}-{number}")


def _node_rows(schema: GraphSchema, label: str, rows: pl.DataFrame) -> pl.DataFrame:
    return _conformed(rows, schema.labels[label].dtypes, keep=[ROW, ENTRY, DETAIL])


def _conformed(rows: pl.DataFrame, dtypes: pl.Schema, keep: list[str]) -> pl.DataFrame:
    properties = (
        pl.col(name).cast(dtype) if name in rows else pl.lit(None, dtype).alias(name)
        for name, dtype in dtypes.items()
    )
    return rows.with_columns(properties).select(*(n for n in keep if n in rows), *dtypes)


def _spill_mentions(
    schema: GraphSchema, uses: list[_Use], path: Path
) -> tuple[int, Iterator[Numbers]]:
    """Return how many mentions there are, and for each use the mention of each of its keys."""
    by_name: dict[str, list[int]] = defaultdict(list)
    for position, use in enumerate(uses):
        by_name[use.name].append(position)
    kinds = {name: kind for kind, name in enumerate([*schema.labels, *schema.groups])}
    pointers: dict[int, Numbers] = {}
    found, count = [], 0
    for name, positions in by_name.items():
        # A table's foreign keys all start at its own key, which is so hashed only once.
        alike = {
            p: next(q for q in positions if _same(uses[p].keys, uses[q].keys)) for p in positions
        }
        distinct = list(dict.fromkeys(alike.values()))
        digests = np.concatenate([digest(uses[position].keys) for position in distinct])
        numbers, firsts = number(digests)
        ends = np.cumsum([len(uses[position].keys) for position in distinct])
        numbered = dict(zip(distinct, np.split(numbers, ends[:-1]), strict=True))
        rows, flags = np.zeros(len(firsts), np.int64), np.zeros(len(firsts), np.uint8)
        for position in positions:
            use, own = uses[position], numbered[alike[position]]
            if use.rows is not None:
                own = own[use.rows.to_numpy()]
            if use.describes is not None:
                rows += np.bincount(own[use.describes.to_numpy()], minlength=len(firsts))
            if use.flags:
                flags[own] |= use.flags
            pointers[position] = own + np.uint32(count)
        mentions = np.empty(len(firsts), MENTION)
        mentions["digest"], mentions["kind"] = digests.take(firsts, axis=0), kinds[name]
        mentions["number"] = np.arange(count, count + len(firsts))
        mentions["rows"], mentions["flags"] = np.minimum(rows, 2), flags
        found.append(mentions)
        count += len(firsts)
    if found:
        mentions = joined(found)
        buckets = (mentions["digest"][:, 0] >> np.uint64(64 - _BUCKET_BITS)).astype(np.uint16)
        ordered = mentions.take(np.argsort(buckets, kind="stable"))
        save_records(path, ordered, np.bincount(buckets, minlength=len(BUCKETS)))
    return count, (pointers[position] for position in range(len(uses)))


def _same(keys: pl.DataFrame, others: pl.DataFrame) -> bool:
    if keys is others or keys.shape != others.shape:
        return keys is others
    return all(a.equals(b, check_dtypes=True) for a, b in zip(keys, others, strict=True))
