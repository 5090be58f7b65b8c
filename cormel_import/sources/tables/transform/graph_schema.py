"""The schema of a mapping's graph: its labels and types, with their keys and properties."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from cormel_import.formats.column_names import column_for
from cormel_import.graph.schema import GraphSchema, Label, Property, Repeats, StoredLabel, Type
from cormel_import.graph.tables import LABELS
from cormel_import.sources.tables.inference.scan import Table
from cormel_import.sources.tables.mapping.errors import Mistake
from cormel_import.sources.tables.transform.endpoints import matched_end, targets_of
from cormel_import.sources.tables.transform.prescan import Names
from cormel_import.sources.tables.transform.rules import LinkRule, NodeRule, Rule
from cormel_import.sources.tables.transform.schema_builders import Outline, listed

CARD = "card"
_REPEATS = {"reject": Repeats.AGREED, "first": Repeats.FIRST, "last": Repeats.LAST}


def plan_graph(
    rules: list[Rule], names: Names, tables: dict[str, Table], stored: Mapping[str, StoredLabel]
) -> tuple[GraphSchema, list[Rule]]:
    """Return the rules too, which now have their targets."""
    nodes = [rule for rule in rules if isinstance(rule, NodeRule)]
    labels = _labels(nodes, names, tables)
    for n, node in enumerate(nodes):
        own = [labels[name] for name in names[node.number][0]]
        nodes[n] = _keeping_text(node, own, tables[node.entry.source])
    labels = _labels(nodes, names, tables)
    nodes = [_with_shared_indexes(node, names, labels) for node in nodes]
    links = [rule for rule in rules if isinstance(rule, LinkRule)]
    for end in (end for rule in links for end in (rule.entry.start, rule.entry.end)):
        if end.label and end.key:
            labels.setdefault(end.label, Outline(list(map(column_for, end.key))))
    _check_further_labels(nodes, names, labels)
    groups: dict[str, tuple[str, ...]] = {}
    for n, rule in enumerate(links):
        ends = []
        for given, end_rule in ((rule.entry.start, rule.start), (rule.entry.end, rule.end)):
            targets = targets_of(given, nodes, names, labels, stored)
            for name in targets:
                labels[name].stored = stored.get(name)
            ends.append(
                matched_end(
                    rule,
                    given,
                    end_rule,
                    {t: labels[t] for t in targets},
                    tables[rule.entry.source],
                )
            )
            if len(targets) > 1:
                groups[ends[-1].target] = targets
        links[n] = replace(rule, start=ends[0], end=ends[1])
    schema = GraphSchema(
        {name: _label(outline) for name, outline in labels.items()},
        _types(links, names, tables),
        groups,
        ends_must_match=any(rule.entry.missing != "create" for rule in links),
    )
    return schema, [*nodes, *links]


def _keeping_text(rule: NodeRule, labels: list[Outline], table: Table) -> NodeRule:
    """What another entry has as text stays as it is spelt here, as `1.50` does."""
    properties = dict(rule.properties)
    for name, output in rule.properties.items():
        is_text = any(outline.dtype(name) == pl.String for outline in labels)
        if is_text and output.dtype(table.columns) != pl.Int64:
            properties[name] = output.as_file_has_it(table.columns)
    return replace(rule, properties=properties)


def _with_shared_indexes(rule: NodeRule, names: Names, labels: dict[str, Outline]) -> NodeRule:
    """An index that another entry of the label asks for limits this entry's values too."""
    siblings = (other for name in names[rule.number][0] for other in labels[name].rules)
    shared = (name for other in siblings for name in other.indexes if name in rule.properties)
    return replace(rule, limited=list(dict.fromkeys(shared)))


def _labels(rules: list[NodeRule], names: Names, tables: dict[str, Table]) -> dict[str, Outline]:
    labels: dict[str, Outline] = {}
    for rule in rules:
        columns = tables[rule.entry.source].columns
        dtypes = {name: output.dtype(columns) for name, output in rule.properties.items()}
        for name in names[rule.number][0]:
            outline = labels.setdefault(name, Outline(rule.key))
            if outline.key != rule.key:
                raise Mistake(
                    (*rule.entry.at, "key"),
                    f"an earlier entry gives {name} the key {listed(outline.key)}. "
                    "A label has one key: name its properties alike in `properties`",
                )
            if outline.rules and outline.rules[0].entry.duplicates != rule.entry.duplicates:
                raise Mistake(
                    (*rule.entry.at, "duplicates"),
                    f"all entries of {name} must have the same `duplicates`",
                )
            outline.rules.append(rule)
            for column, dtype in dtypes.items():
                outline.add(column, dtype)
    return labels


def _check_further_labels(rules: list[NodeRule], names: Names, labels: dict[str, Outline]) -> None:
    for rule in rules:
        own, *further = names[rule.number]
        for name in (name for some in further for name in some if name in labels and [name] != own):
            raise Mistake(
                (*rule.entry.at, "labels"),
                f"{name} has a key of its own, so it cannot be a further label. Make it this "
                "entry's `label`, and put the other in `labels`",
            )


def _label(outline: Outline) -> Label:
    repeats = _REPEATS[outline.rules[0].entry.duplicates] if outline.rules else Repeats.FIRST
    properties = {
        n: Property(outline.dtype(n), repeats) for n in outline.dtypes if n not in outline.key
    }
    if any(rule.labels for rule in outline.rules):
        properties[LABELS] = Property(pl.List(pl.String), Repeats.ALL)
    indexes = dict.fromkeys(n for rule in outline.rules for n in rule.indexes if [n] != outline.key)
    return Label(
        properties, tuple(indexes), key={name: outline.dtype(name) for name in outline.key}
    )


def _types(rules: list[LinkRule], names: Names, tables: dict[str, Table]) -> dict[str, Type]:
    outlines: dict[str, Outline] = defaultdict(Outline)
    for rule in rules:
        columns, at = tables[rule.entry.source].columns, (*rule.entry.at, "repeats")
        dtypes = {name: output.dtype(columns) for name, output in rule.properties.items()}
        if rule.entry.merges and CARD in dtypes:
            raise Mistake(
                at, f"merging counts the rows in `{CARD}`: give your own property another name"
            )
        for name in names[rule.number][0]:
            outlines[name].rules.append(rule)
            if outlines[name].rules[0].entry.merges != rule.entry.merges:
                raise Mistake(at, f"all entries of {name} must have the same `repeats`")
            for column, dtype in dtypes.items():
                outlines[name].add(column, dtype)
    types = {}
    for name, outline in outlines.items():
        properties = {column: Property(outline.dtype(column)) for column in outline.dtypes}
        if merges := outline.rules[0].entry.merges:
            properties[CARD] = Property(pl.Int64, Repeats.SUM)
        ends = dict.fromkeys((rule.start.target, rule.end.target) for rule in outline.rules)
        types[name] = Type(tuple(ends), properties, merges)
    return types
