"""The schema of a mapping's graph: each label's key and properties, and what each end can match."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from cormel_import.formats.columns import column_for, name_of
from cormel_import.formats.tabular.shapes import common_type
from cormel_import.graph.schema import GraphSchema, Label, Property, Repeats, StoredLabel, Type
from cormel_import.graph.tables import LABELS
from cormel_import.graph.values import KEY_TYPES, neo4j_type
from cormel_import.sources.tables.foresight import Names
from cormel_import.sources.tables.mapping import End, TableMapping
from cormel_import.sources.tables.mistakes import Mistake, nearest
from cormel_import.sources.tables.rules import EndRule, LinkRule, NodeRule, Rule
from cormel_import.sources.tables.survey import Table

CARD = "card"
_REPEATS = {"reject": Repeats.AGREED, "first": Repeats.FIRST, "last": Repeats.LAST}


@dataclass
class _Draft:
    """A label or a type, as far as the entries so far have told."""

    key: list[str] = field(default_factory=list)
    rules: list[Any] = field(default_factory=list)
    dtypes: dict[str, Any] = field(default_factory=dict)
    stored: StoredLabel | None = None

    def has_text(self, key: str) -> bool:
        return (
            key in self.stored.texts
            if self.stored
            else bool(self.rules) and self.dtype(key) == pl.String
        )

    def add(self, name: str, dtype: Any) -> None:
        known = self.dtypes.get(name, pl.Null)
        # Our structs stand for single values, so two kinds of them have only text in common.
        differ = pl.Struct in (known, dtype) and pl.Null not in (known, dtype) and known != dtype
        self.dtypes[name] = pl.String if differ else common_type(known, dtype)

    def dtype(self, name: str) -> Any:
        """What never has a value is text."""
        dtype = self.dtypes.get(name, pl.Null)
        if dtype == pl.List(pl.Null):
            return pl.List(pl.String)
        return pl.String if dtype == pl.Null else dtype


def plan_graph(
    rules: list[Rule], names: Names, tables: dict[str, Table], stored: Mapping[str, StoredLabel]
) -> tuple[GraphSchema, list[Rule]]:
    """Return the rules too, which now have their targets."""
    nodes = [_as_stored(own, names, tables, stored) for own in rules if isinstance(own, NodeRule)]
    labels = _labels(nodes, names, tables)
    links = [rule for rule in rules if isinstance(rule, LinkRule)]
    for end in (end for rule in links for end in (rule.entry.start, rule.entry.end)):
        if end.label and end.key:
            labels.setdefault(end.label, _Draft(list(map(column_for, end.key))))
    _check_further_labels(nodes, names, labels)
    groups: dict[str, tuple[str, ...]] = {}
    for n, rule in enumerate(links):
        ends = []
        for given, own in ((rule.entry.start, rule.start), (rule.entry.end, rule.end)):
            targets = _targets(given, nodes, names, labels, stored)
            for name in targets:
                labels[name].stored = stored.get(name)
            ends.append(
                _end(rule, given, own, {t: labels[t] for t in targets}, tables[rule.entry.source])
            )
            if len(targets) > 1:
                groups[ends[-1].target] = targets
        links[n] = replace(rule, start=ends[0], end=ends[1])
    schema = GraphSchema(
        {name: _label(draft) for name, draft in labels.items()},
        _types(links, names, tables),
        groups,
        ends_must_match=any(rule.entry.missing != "create" for rule in links),
    )
    return schema, [*nodes, *links]


def check_end_labels(mapping: TableMapping, stored: Mapping[str, StoredLabel]) -> None:
    """As far as no values are needed: a label that comes from a column could be any."""
    names = [name for entry in mapping.nodes for name in (entry.label, *entry.labels)]
    ends = [end for entry in mapping.relationships for end in (entry.start, entry.end)]
    known = [
        *(name.given.text for name in names),
        *(e.label for e in ends if e.label and e.key),
        *stored,
    ]
    for end in ends if not any(entry.label.is_value for entry in mapping.nodes) else ():
        if end.label and end.label not in known:
            raise _no_label(end, known)


def _no_label(end: End, known: list[str]) -> Mistake:
    if end.label is None:
        return Mistake(end.at, f"no label has a key of {len(end.values)} values")
    return Mistake(
        end.at,
        f"no entry gives the label {end.label}. {nearest(end.label, known)} For a label without an "
        f"entry, name its key's property here, as {{{end.label}: {{id: value}}}}",
    )


def _as_stored(
    rule: NodeRule, names: Names, tables: dict[str, Table], stored: Mapping[str, StoredLabel]
) -> NodeRule:
    """What the database has as text stays text, even if today's values all look like numbers."""
    texts = {n for label in names[rule.number][0] if label in stored for n in stored[label].texts}
    columns = tables[rule.entry.source].columns
    properties = {
        n: own.as_file_has_it(columns) if n in texts else own for n, own in rule.properties.items()
    }
    return replace(rule, properties=properties)


def _labels(rules: list[NodeRule], names: Names, tables: dict[str, Table]) -> dict[str, _Draft]:
    labels: dict[str, _Draft] = {}
    for rule in rules:
        columns = tables[rule.entry.source].columns
        dtypes = {name: output.dtype(columns) for name, output in rule.properties.items()}
        for name in names[rule.number][0]:
            draft = labels.setdefault(name, _Draft(rule.key))
            if draft.key != rule.key:
                raise Mistake(
                    (*rule.entry.at, "key"),
                    f"an earlier entry gives {name} the key {_listed(draft.key)}. "
                    "A label has one key: name its properties alike in `properties`",
                )
            if draft.rules and draft.rules[0].entry.duplicates != rule.entry.duplicates:
                raise Mistake(
                    (*rule.entry.at, "duplicates"),
                    f"all entries of {name} must have the same `duplicates`",
                )
            draft.rules.append(rule)
            for column, dtype in dtypes.items():
                draft.add(column, dtype)
    return labels


def _check_further_labels(rules: list[NodeRule], names: Names, labels: dict[str, _Draft]) -> None:
    for rule in rules:
        own, *further = names[rule.number]
        for name in (name for some in further for name in some if name in labels and [name] != own):
            raise Mistake(
                (*rule.entry.at, "labels"),
                f"{name} has a key of its own, so it cannot be a further label. Make it this "
                "entry's `label`, and put the other in `labels`",
            )


def _targets(
    end: End,
    rules: list[NodeRule],
    names: Names,
    labels: dict[str, _Draft],
    stored: Mapping[str, StoredLabel],
) -> tuple[str, ...]:
    """The labels among which an end is looked for. Stored ones are added to `labels`."""
    if end.label in labels:
        return (end.label,)
    further = {name: None for rule in rules for name in rule.labels if isinstance(name, str)}
    if end.label is None:
        keys = {name: own.key for known in (stored, labels) for name, own in known.items()}
        found = [n for n, key in keys.items() if len(key) == len(end.values)]
    elif end.label in further:
        giving = [rule for rule in rules if end.label in rule.labels]
        found = list(dict.fromkeys(name for rule in giving for name in names[rule.number][0]))
        for name in (n for n in found if any(rule not in giving for rule in labels[n].rules)):
            raise Mistake(
                end.at,
                f"only some {name} nodes are {end.label}, and keys go by {name}: name that here",
            )
        varying = [rule.key for rule in giving if not isinstance(rule.name, str)]
        found += (name for name, own in stored.items() if own.key in varying and name not in found)
    else:
        found = [end.label] if end.label in stored and stored[end.label].key else []
    if not found:
        raise _no_label(end, [*labels, *further, *stored])
    for name in found:
        if name not in labels:
            labels[name] = _Draft(stored[name].key)
    return tuple(found)


def _end(
    rule: LinkRule, given: End, end: EndRule, targets: dict[str, _Draft], table: Table
) -> EndRule:
    values = end.values
    if rule.entry.missing == "create" and len(targets) > 1:
        raise Mistake(given.at, "`missing: create` needs one label for the nodes that it makes")
    for name, draft in targets.items():
        named = [column_for(own) for own in given.key or ()]
        if len(values) != len(draft.key) or not set(named) <= set(draft.key):
            raise Mistake(
                given.at, f"the key of {name} is {_listed(draft.key)}: give a value for just that"
            )
        values = [end.values[named.index(own)] for own in draft.key] if named else values
    for n in range(len(values)):
        keys = [(draft, draft.key[n]) for draft in targets.values()]
        # Its few values may look like booleans or fractions, where the key's many are plainly text.
        if all(draft.has_text(key) for draft, key in keys):
            values = [*values[:n], values[n].as_file_has_it(table.columns), *values[n + 1 :]]
        dtype = values[n].dtype(table.columns)
        for draft, key in keys:
            # Today's nodes may all have numbers, and an end mean a stored one that has not.
            is_wider = draft.stored and (draft.dtype(key), dtype) == (pl.Int64, pl.String)
            if rule.entry.missing == "create" or not draft.rules or is_wider:
                draft.add(key, dtype)
            own = draft.dtype(key)
            if own not in KEY_TYPES and dtype != pl.Null and neo4j_type(dtype) != neo4j_type(own):
                raise Mistake(
                    given.at,
                    f"{values[n].text} is a {neo4j_type(dtype)}, and the key {name_of(key)} a "
                    f"{neo4j_type(own)}. Convert it, or give its type in `types`",
                )
    # No label has a control character in its name.
    return EndRule(values, "\n".join(targets))


def _label(draft: _Draft) -> Label:
    repeats = _REPEATS[draft.rules[0].entry.duplicates] if draft.rules else Repeats.FIRST
    properties = {n: Property(draft.dtype(n), repeats) for n in draft.dtypes if n not in draft.key}
    if any(rule.labels for rule in draft.rules):
        properties[LABELS] = Property(pl.List(pl.String), Repeats.ALL)
    indexes = dict.fromkeys(n for rule in draft.rules for n in rule.indexes if [n] != draft.key)
    return Label(properties, tuple(indexes), key={name: draft.dtype(name) for name in draft.key})


def _types(rules: list[LinkRule], names: Names, tables: dict[str, Table]) -> dict[str, Type]:
    drafts: dict[str, _Draft] = defaultdict(_Draft)
    for rule in rules:
        columns, at = tables[rule.entry.source].columns, (*rule.entry.at, "repeats")
        dtypes = {name: output.dtype(columns) for name, output in rule.properties.items()}
        if rule.entry.merges and CARD in dtypes:
            raise Mistake(
                at, f"merging counts the rows in `{CARD}`: give your own property another name"
            )
        for name in names[rule.number][0]:
            drafts[name].rules.append(rule)
            if drafts[name].rules[0].entry.merges != rule.entry.merges:
                raise Mistake(at, f"all entries of {name} must have the same `repeats`")
            for column, dtype in dtypes.items():
                drafts[name].add(column, dtype)
    types = {}
    for name, draft in drafts.items():
        properties = {column: Property(draft.dtype(column)) for column in draft.dtypes}
        if merges := draft.rules[0].entry.merges:
            properties[CARD] = Property(pl.Int64, Repeats.SUM)
        ends = dict.fromkeys((rule.start.target, rule.end.target) for rule in draft.rules)
        types[name] = Type(tuple(ends), properties, merges)
    return types


def _listed(columns: Iterable[str]) -> str:
    return ", ".join(map(name_of, columns))
