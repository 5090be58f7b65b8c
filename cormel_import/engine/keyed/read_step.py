"""Run the first step: write a part's rows to disk, and spill the keys that they mention.

The rows on disk refer to nodes by the numbers of their mentions (see `mentions`).
"""

import pickle
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from cormel_import.engine.keyed.digests import Digests, Numbers, digest_keys, number_distinct
from cormel_import.engine.keyed.mentions import (
    CREATES,
    DIGEST_COLUMNS,
    MENTION_NUMBER,
    STORED,
    LabelMentions,
    count_rows,
    save_mentions,
    spill_digests,
)
from cormel_import.engine.keyed.parts import (
    DETAIL,
    END_ROW,
    ENTRY,
    ROW,
    START_ROW,
    KeyedPart,
    KeyedRelationships,
)
from cormel_import.engine.keyed.ranges import SpilledTable
from cormel_import.engine.spill import read_spill, write_spill
from cormel_import.graph.schema import GraphSchema, RelationshipPattern
from cormel_import.graph.tables import END, END_KEY, ID, START, START_KEY, STORED_NODE, key_columns
from cormel_import.graph.values import null_column


@dataclass(frozen=True)
class StagedRelationships:
    """Represents a table of relationships on disk. START and END hold mention numbers."""

    pattern: RelationshipPattern
    creates_nodes: bool
    path: Path
    # The columns that stay constant or count up, as most of the engine's own do, are not on disk.
    # This has the first value and the step of each.
    progressions: dict[str, tuple[int, int]]

    def read(self) -> pl.DataFrame:
        """Read the rows back."""
        rows = read_spill(self.path)
        counter = np.arange(len(rows), dtype=np.uint32)
        columns = self.progressions.items()
        return rows.hstack(
            [pl.Series(name, first + step * counter) for name, (first, step) in columns]
        )


@dataclass(frozen=True)
class StagedPart:
    """Represents a keyed part whose rows are on disk, in files whose names start with `stem`."""

    number: int
    stem: Path
    mention_count: int
    # The number of node rows, by label.
    node_rows: dict[str, int]
    relationships: list[StagedRelationships]
    counts: Counter[str]
    rereads_nodes: bool
    stored_labels: list[str]
    # The mentions of each of the schema's lookups.
    lookups: dict[str, SpilledTable]

    def file(self, name: str, number: int = 0) -> Path:
        """Return the path of one of the part's working files."""
        return _file(self.stem, name, number)

    def read_nodes(self, schema: GraphSchema) -> Iterator[tuple[str, pl.DataFrame]]:
        """Yield each label and its rows, whose ID column holds mention numbers."""
        reread = pickle.loads(self.file("reader").read_bytes())() if self.rereads_nodes else {}
        for i, label in enumerate(self.node_rows):
            rows = read_spill(self.file("nodes", i))
            if reread:
                rows = rows.hstack(_conform_nodes(schema, label, reread[label]))
            yield label, rows


@dataclass(frozen=True)
class _KeyUse:
    """Names where a part uses keys: a node table, a relationship end, or the stored keys."""

    label_or_group: str
    keys: pl.DataFrame
    # For a node table: whether each row is accepted, and so describes its node.
    describes_node: pl.Series | None = None
    flags: int = 0
    # The rows of `keys` that are used, if not each of them once.
    row_indexes: pl.Series | None = None


def stage_part(schema: GraphSchema, part: KeyedPart, with_keys: bool, stem: Path) -> StagedPart:
    """Write a part's mentions and rows to disk. The caller assigns the part's number."""
    nodes = {label: rows for label, rows in part.nodes.items() if len(rows)}
    relationships = [table for table in part.relationships if len(table.rows)]
    unknown_labels = nodes.keys() - schema.labels.keys()
    unknown_patterns = {table.pattern for table in relationships} - set(schema.patterns)
    if unknown_labels or unknown_patterns:
        raise ValueError(f"The schema lacks {unknown_labels | unknown_patterns}.")
    uses = _collect_key_uses(schema, nodes, relationships, part.stored_keys)
    mention_count, mentions_by_use, lookups = _spill_mentions(schema, uses, stem)

    for i, (label, rows) in enumerate(nodes.items()):
        properties = pl.DataFrame() if part.reread_nodes else _conform_nodes(schema, label, rows)
        ids = pl.Series(ID, next(mentions_by_use))
        write_spill(pl.DataFrame([ids, *properties]), _file(stem, "nodes", i))
    if part.reread_nodes:
        # Later steps are sent the StagedPart, so this function, which may be large, stays on disk.
        _file(stem, "reader").write_bytes(pickle.dumps(part.reread_nodes))
    staged_relationships = []
    for i, table in enumerate(relationships):
        extra_columns = [ROW, ENTRY]
        if with_keys or table.creates_nodes:
            extra_columns += table.rows.select(pl.selectors.starts_with(START_KEY, END_KEY)).columns
        rows = _conform(table.rows, schema.types[table.pattern.type].dtypes, extra_columns)
        starts = pl.Series(START, next(mentions_by_use))
        ends = pl.Series(END, next(mentions_by_use))
        rows = pl.DataFrame([*rows, starts, ends])
        progressions = _find_progressions(rows)
        path = write_spill(rows.drop(*progressions), _file(stem, "relationships", i))
        staged_relationships.append(
            StagedRelationships(table.pattern, table.creates_nodes, path, progressions)
        )
    for i, keys in enumerate(part.stored_keys.values()):
        stored = pl.DataFrame([pl.Series(ID, next(mentions_by_use)), keys[STORED_NODE]])
        write_spill(stored, _file(stem, "stored", i))
    return StagedPart(
        number=0,
        stem=stem,
        mention_count=mention_count,
        node_rows={label: len(rows) for label, rows in nodes.items()},
        relationships=staged_relationships,
        counts=part.counts,
        rereads_nodes=bool(part.reread_nodes),
        stored_labels=list(part.stored_keys),
        lookups=lookups,
    )


def _find_progressions(rows: pl.DataFrame) -> dict[str, tuple[int, int]]:
    """Return the first value and the step of the engine's columns whose step is always 0 or 1."""
    progressions = {}
    for name in (ROW, ENTRY, START):
        if name in rows:
            values = rows[name].to_numpy()
            step = int(values[-1] > values[0])
            if (np.diff(values) == step).all():
                progressions[name] = (int(values[0]), step)
    return progressions


def _collect_key_uses(
    schema: GraphSchema,
    nodes: dict[str, pl.DataFrame],
    relationships: list[KeyedRelationships],
    stored_keys: dict[str, pl.DataFrame],
) -> list[_KeyUse]:
    """List the uses in order: node tables, each relationship table's two ends, stored keys."""
    uses = []
    node_keys = {}
    for label, rows in nodes.items():
        is_accepted = pl.col(DETAIL).is_null() if DETAIL in rows else pl.repeat(True, pl.len())
        node_keys[label] = rows.select(*schema.labels[label].key)
        uses.append(_KeyUse(label, node_keys[label], rows.select(is_accepted).to_series()))
    for table in relationships:
        for name, side, row_column in (
            (table.pattern.start, START_KEY, START_ROW),
            (table.pattern.end, END_KEY, END_ROW),
        ):
            if row_column in table.rows:
                uses.append(_KeyUse(name, node_keys[name], row_indexes=table.rows[row_column]))
            else:
                keys = table.rows.select(key_columns(side, len(schema.key_of(name))))
                uses.append(_KeyUse(name, keys, flags=CREATES if table.creates_nodes else 0))
    for label, keys in stored_keys.items():
        uses.append(_KeyUse(label, keys.drop(STORED_NODE), flags=STORED))
    return uses


def _file(stem: Path, name: str, number: int = 0) -> Path:
    return Path(f"{stem}-{name}-{number}")


def _conform_nodes(schema: GraphSchema, label: str, rows: pl.DataFrame) -> pl.DataFrame:
    return _conform(rows, schema.labels[label].dtypes, [ROW, ENTRY, DETAIL])


def _conform(rows: pl.DataFrame, dtypes: pl.Schema, extra_columns: list[str]) -> pl.DataFrame:
    """Select any `extra_columns`, and every property in its type, as null if it is missing."""
    columns = {column.name: column for column in rows}
    conformed = [columns[name] for name in extra_columns if name in columns]
    for name, dtype in dtypes.items():
        column = columns.get(name)
        if column is None:
            column = null_column(name, dtype, len(rows))
        conformed.append(column if column.dtype == dtype else column.cast(dtype))
    return pl.DataFrame(conformed)


def _spill_mentions(
    schema: GraphSchema, uses: list[_KeyUse], stem: Path
) -> tuple[int, Iterator[Numbers], dict[str, SpilledTable]]:
    """Write the mentions.

    Return their count, for each use the mention of each of its keys, and the spills of lookups.
    """
    uses_by_name: dict[str, dict[int, _KeyUse]] = defaultdict(dict)
    for position, use in enumerate(uses):
        uses_by_name[use.label_or_group][position] = use
    names = [*schema.labels, *schema.groups, *schema.lookups]
    kinds = {name: kind for kind, name in enumerate(names)}
    lookups: dict[str, SpilledTable] = {}
    mentions_by_use: dict[int, Numbers] = {}
    columns: list[LabelMentions] = []
    count = 0
    for name, label_uses in uses_by_name.items():
        digests, numbers_by_use = _number_keys(label_uses)
        row_counts = np.zeros(len(digests), np.uint8)
        flags = np.zeros(len(digests), np.uint8)
        for position, use in label_uses.items():
            numbers = numbers_by_use[position]
            if use.row_indexes is not None:
                numbers = numbers[use.row_indexes.to_numpy()]
            if use.describes_node is not None:
                is_accepted = use.describes_node
                count_rows(
                    numbers if is_accepted.all() else numbers[is_accepted.to_numpy()], row_counts
                )
            if use.flags:
                flags[numbers] |= use.flags
            mentions_by_use[position] = numbers + np.uint32(count) if count else numbers
        columns.append(LabelMentions(kinds[name], digests, row_counts, flags))
        if name in schema.lookups:
            rows = pl.DataFrame(digests, DIGEST_COLUMNS, orient="row")
            rows = rows.with_row_index(MENTION_NUMBER, count)
            lookups[name] = spill_digests(rows, _file(stem, "lookup", len(lookups)))
        count += len(digests)
    if columns:
        save_mentions(columns, _file(stem, "mentions"))
    return count, (mentions_by_use[position] for position in range(len(uses))), lookups


def _number_keys(uses: dict[int, _KeyUse]) -> tuple[Digests, dict[int, Numbers]]:
    """Return the distinct digests of one label's uses, and each use's keys as indexes into them."""
    # All the foreign keys of a table start at its primary key, so equal columns are hashed once.
    first_equal = {
        position: next(other for other in uses if _are_equal(use.keys, uses[other].keys))
        for position, use in uses.items()
    }
    hashed = list(dict.fromkeys(first_equal.values()))
    arrays = [digest_keys(uses[position].keys) for position in hashed]
    digests = np.concatenate(arrays) if len(arrays) > 1 else arrays[0]
    numbers, first_rows = number_distinct(digests)
    boundaries = np.cumsum([len(uses[position].keys) for position in hashed])[:-1]
    numbered = dict(zip(hashed, np.split(numbers, boundaries), strict=True))
    numbers_by_use = {position: numbered[first_equal[position]] for position in uses}
    has_repeats = len(first_rows) < len(digests)
    return digests.take(first_rows, axis=0) if has_repeats else digests, numbers_by_use


def _are_equal(keys: pl.DataFrame, others: pl.DataFrame) -> bool:
    """Return True if two frames have the same values and types, whatever their column names."""
    if keys is others:
        return True
    if keys.shape != others.shape:
        return False
    pairs = zip(keys, others, strict=True)
    return all(column.equals(other, check_dtypes=True) for column, other in pairs)
