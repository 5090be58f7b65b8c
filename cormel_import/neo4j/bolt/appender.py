"""Add a keyed graph to a running database. Adding it again changes nothing."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import polars as pl
from neo4j import ManagedTransaction, Session, SummaryCounters

from cormel_import.engine.keyed.parts import DETAIL, KeyedPart
from cormel_import.formats.column_names import name_of
from cormel_import.graph.schema import Ends, GraphSchema, Property, Repeats
from cormel_import.graph.tables import END, END_KEY, ID, LABELS, START, START_KEY, key_columns
from cormel_import.graph.values import keys_as
from cormel_import.neo4j.bolt.cypher_text import quoted
from cormel_import.neo4j.bolt.rows import Rows
from cormel_import.neo4j.bolt.stored_schema import stored_types
from cormel_import.neo4j.bolt.write_statements import unwind

BYTES_PER_TRANSACTION, ROWS_PER_TRANSACTION = 8 << 20, 10_000
_AS_INTEGER = "CASE WHEN toString(toIntegerOrNull({0})) = {0} THEN toInteger({0}) ELSE {0} END"
_NUMBER, _COUNT = ":number", ":count"


class Adder:
    """`nodes` and `relationships` count what was new, and `offered` all relationships.

    `changed_nodes` counts the stored nodes that got another value or label. Every lookup of a
    node is an index seek.
    """

    def __init__(self, session: Session, schema: GraphSchema) -> None:
        self._session, self._schema = session, schema
        self.nodes: Counter[str] = Counter()
        self.relationships: Counter[str] = Counter()
        self.changed_nodes: Counter[str] = Counter()
        self.offered = 0
        self._stored_types = {label: stored_types(session, label) for label in schema.labels}
        self._has = {
            kind: session.run(f"MATCH ()-[x:{quoted(kind)}]->() RETURN count(x) > 0").value()[0]
            for kind in schema.types
        }

    def review(self, part: KeyedPart) -> KeyedPart:
        """Tell the engine which ends the database has, and which rows contradict its nodes."""
        nodes = part.again() if part.again else dict(part.nodes)
        asked: dict[str, list[pl.DataFrame]] = {label: [] for label in self._schema.labels}
        for label, rows in nodes.items():
            if self._stored_types[label] and self._schema.labels[label].must_agree and len(rows):
                nodes[label] = rows.with_columns(self._contradictions(label, rows))
                asked[label].append(rows.select(*self._schema.labels[label].key))
        for link in part.relationships:
            for end, side in ((link.ends.start, START_KEY), (link.ends.end, END_KEY)):
                for label in filter(self._stored_types.get, self._schema.labels_of(end)):
                    key = self._schema.labels[label].key
                    keys = link.rows.select(key_columns(side, len(key))).unique(maintain_order=True)
                    asked[label].append(keys_as(keys, key).drop_nulls())
        stored = {label: self._among(label, pl.concat(own)) for label, own in asked.items() if own}
        return KeyedPart(nodes, part.relationships, part.counts, stored)

    def add_nodes(self, label: str, nodes: pl.DataFrame) -> None:
        own = self._schema.labels[label]
        labels = nodes[LABELS] if LABELS in nodes else pl.repeat(None, len(nodes), eager=True)
        nodes = nodes.drop(ID).with_columns(labels.cast(pl.List(pl.String)).alias(LABELS))
        for some in nodes.partition_by(LABELS):
            rows = Rows.of(some.drop(LABELS), self._conversions(label))
            values = {n: v for n, v in rows.values.items() if n not in own.key}
            further = some[LABELS][0]
            cypher = f"MERGE {self._node('x', label, rows, own.key)} "
            cypher += _update(values, own.properties, [] if further is None else further.to_list())
            for batch in _batches(rows):
                created, changed = self._session.execute_write(partial(_merged, batch, cypher))
                self.nodes[label] += created
                self.changed_nodes[label] += changed

    def add_relationships(self, ends: Ends, frame: pl.DataFrame, all_new: bool) -> None:
        """Unless `all_new`, a row is taken for a stored relationship that is just like it.

        Equal rows must come in one call, for their number to be compared with that of the stored.
        """
        kind, frame = self._schema.types[ends.type], frame.drop(START, END)
        self.offered += len(frame)
        is_checked = self._has[ends.type] and not (all_new or kind.merged)
        if is_checked:
            frame = frame.group_by(pl.all(), maintain_order=True).len(_COUNT)
        sides = {"a": (ends.start, START_KEY), "b": (ends.end, END_KEY)}
        keys: dict[str, list[str]] = {}
        conversions: dict[str, str] = {}
        for variable, (label, side) in sides.items():
            key, own = self._schema.labels[label].key, self._conversions(label)
            keys[variable] = key_columns(side, len(key))
            conversions |= {c: own[n] for c, n in zip(keys[variable], key, strict=True) if n in own}
        rows = Rows.of(frame, conversions)
        values = {n: v for n, v in rows.values.items() if n in kind.properties}
        cypher = " ".join(f"MATCH {self._node(v, sides[v][0], rows, keys[v])}" for v in sides)
        pattern = f"(a)-[x:{quoted(ends.type)}]->(b)"
        if kind.merged:
            cypher += f" MERGE {pattern} {_set(values, kind.properties, all_new)}"
        else:
            if is_checked:
                same = (
                    _same(f"x.{_name(n)}", values.get(n, "null"), t) for n, t in kind.dtypes.items()
                )
                stored = f"COUNT {{ {pattern} WHERE {' AND '.join(same) or 'true'} }}"
                cypher += f" UNWIND range(1 + {stored}, {rows.values[_COUNT]}) AS copy"
            cypher += f" CREATE (a)-[:{quoted(ends.type)} {_map(values)}]->(b)"
        created = (done.relationships_created for done in self._write(rows, cypher))
        self.relationships[ends.type] += sum(created)

    def _conversions(self, label: str) -> dict[str, str]:
        """One day's file has a column as numbers, another's as text: the stored form stays."""
        own, conversions = self._schema.labels[label], {}
        for column, dtype in own.dtypes.items():
            stored = self._stored_types[label].get(column, [])
            if dtype == pl.Int64 and stored == ["STRING"]:
                conversions[column] = "toString({0})"
            elif dtype == pl.String and column in own.key and "INTEGER" in stored:
                conversions[column] = _AS_INTEGER
        return conversions

    def _node(self, variable: str, label: str, rows: Rows, columns: Iterable[str]) -> str:
        key = zip(self._schema.labels[label].key, columns, strict=True)
        return f"({variable}:{quoted(label)} {_map({n: rows.values[c] for n, c in key})})"

    def _among(self, label: str, keys: pl.DataFrame) -> pl.DataFrame:
        """Those that the database has."""
        keys = keys.unique(maintain_order=True)
        rows = Rows.of(keys.with_row_index(_NUMBER), self._conversions(label))
        cypher = f"MATCH {self._node('x', label, rows, keys.columns)} RETURN {rows.values[_NUMBER]}"
        return keys[pl.Series([number for (number,) in self._read(rows, cypher)], dtype=pl.UInt32)]

    def _contradictions(self, label: str, nodes: pl.DataFrame) -> pl.Series:
        own = self._schema.labels[label]
        agreed = [
            n for n, p in own.properties.items() if p.repeats == Repeats.AGREED and n in nodes
        ]
        frame = nodes.select(*own.key, *agreed).with_row_index(_NUMBER)
        rows = Rows.of(frame, self._conversions(label))
        pairs = [(f"x.{_name(n)}", rows.values[n], own.dtypes[n]) for n in agreed]
        cases = (
            f"WHEN {stored} IS NOT NULL AND {new} IS NOT NULL AND NOT {_same(stored, new, dtype)} "
            f"THEN [{number}, {stored}]"
            for number, (stored, new, dtype) in enumerate(pairs)
        )
        cypher = (
            f"MATCH {self._node('x', label, rows, own.key)} "
            f"WITH row, CASE {' '.join(cases)} END AS clash WHERE clash IS NOT NULL "
            f"RETURN {rows.values[_NUMBER]}, clash[0], coalesce(toStringOrNull(clash[1]), 'a list')"
        )
        found = list(self._read(rows, cypher)) if agreed else []
        details = pl.repeat(None, len(nodes), dtype=pl.String, eager=True).alias(DETAIL)
        if found:
            details.scatter(
                [row for row, _, _ in found], [f"{agreed[n]}\n{v}" for _, n, v in found]
            )
        return details

    def _read(self, rows: Rows, cypher: str) -> Iterator[list[Any]]:
        for batch in _batches(rows):
            yield from self._session.execute_read(partial(_values, batch, cypher))

    def _write(self, rows: Rows, cypher: str) -> Iterator[SummaryCounters]:
        for batch in _batches(rows):
            yield self._session.execute_write(partial(_counters, batch, cypher))


def _batches(rows: Rows) -> Iterator[list[Any]]:
    fitting = BYTES_PER_TRANSACTION * len(rows.sent) // max(int(rows.sent.estimated_size()), 1)
    return (some.rows() for some in rows.sent.iter_slices(min(fitting + 1, ROWS_PER_TRANSACTION)))


def _values(batch: list[Any], cypher: str, transaction: ManagedTransaction) -> list[list[Any]]:
    return unwind(transaction, batch, cypher).values()


def _counters(batch: list[Any], cypher: str, transaction: ManagedTransaction) -> SummaryCounters:
    return unwind(transaction, batch, cypher).consume().counters


def _merged(batch: list[Any], cypher: str, transaction: ManagedTransaction) -> tuple[int, int]:
    """Return how many nodes a statement from `_update` has created, and how many it has changed."""
    result = unwind(transaction, batch, cypher)
    (changed,) = result.value()
    return result.consume().counters.nodes_created, changed


def _name(column: str) -> str:
    return quoted(name_of(column))


def _map(values: Mapping[str, str]) -> str:
    return "{" + ", ".join(f"{_name(column)}: {value}" for column, value in values.items()) + "}"


def _same(stored: str, new: str, dtype: Any) -> str:
    """True also for two nulls, for two NaNs, and for a number and its text."""
    alike = f"toStringOrNull({stored}) = toStringOrNull({new})"
    if dtype in (pl.List(pl.Float32), pl.List(pl.Float64)):
        has_nan = f"{stored} <> {stored} AND {new} <> {new}"
        alike = f"CASE WHEN {has_nan} THEN toStringList({stored}) = toStringList({new}) END"
    return (
        f"CASE WHEN {stored} IS NULL OR {new} IS NULL THEN {stored} IS NULL AND {new} IS NULL "
        f"ELSE {stored} = {new} OR coalesce({alike}, false) END"
    )


def _update(values: Mapping[str, str], rules: Mapping[str, Property], labels: list[str]) -> str:
    """Return what follows a node's MERGE. It writes and counts the stored nodes that change."""
    further = "".join(f":{quoted(label)}" for label in labels)
    on_create = [f"x += {_map(values)}"] * bool(values) + [f"x{further}"] * bool(labels)
    merged = _merged_values(values, rules, adds_up=False)
    settings = [f"x.{_name(name)} = {value}" for name, value in merged.items()]
    changes = []
    for name, value in merged.items():
        stored = f"x.{_name(name)}"
        # A derived property has no rule of its own, and keeps its first value.
        if name not in rules or rules[name].repeats in (Repeats.FIRST, Repeats.AGREED):
            changes.append(f"{stored} IS NULL AND {values[name]} IS NOT NULL")
        else:
            changes.append(f"NOT {_same(stored, value, rules[name].dtype)}")
    if labels:
        settings.append(f"x{further}")
        changes.append(f"NOT x{further}")
    if not settings:
        return "RETURN 0 * count(*)"
    is_changed = f"any(change IN [{', '.join(changes)}] WHERE change)"
    return (
        f"ON CREATE SET {', '.join(on_create)} WITH x, row WHERE {is_changed} "
        f"SET {', '.join(settings)} RETURN count(*)"
    )


def _set(values: Mapping[str, str], rules: Mapping[str, Property], adds_up: bool) -> str:
    """Return what follows a relationship's MERGE."""
    merged = _merged_values(values, rules, adds_up)
    settings = ", ".join(f"x.{_name(name)} = {value}" for name, value in merged.items())
    return f"ON CREATE SET x += {_map(values)} ON MATCH SET {settings}" if values else ""


def _merged_values(
    values: Mapping[str, str], rules: Mapping[str, Property], adds_up: bool
) -> dict[str, str]:
    """What is stored came first. How common or new it was is unknown, so there the new wins."""
    merged = {}
    for name, new in values.items():
        stored, rule = f"x.{_name(name)}", rules[name].repeats if name in rules else Repeats.FIRST
        if rule == Repeats.SUM and adds_up:
            merged[name] = f"coalesce({stored}, 0) + {new}"
        elif rule == Repeats.SUM:
            merged[name] = f"CASE WHEN {stored} > {new} THEN {stored} ELSE {new} END"
        elif rule in (Repeats.FIRST, Repeats.AGREED):
            merged[name] = f"coalesce({stored}, {new})"
        else:
            merged[name] = f"coalesce({new}, {stored})"
    return merged
