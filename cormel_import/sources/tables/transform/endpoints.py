"""Which labels a relationship's end can match, and in what form it gives their key."""

from collections.abc import Mapping

import polars as pl

from cormel_import.formats.column_names import column_for, name_of
from cormel_import.graph.schema import StoredLabel
from cormel_import.graph.values import KEY_TYPES, neo4j_type
from cormel_import.sources.tables.inference.scan import Table
from cormel_import.sources.tables.mapping.errors import Mistake, nearest
from cormel_import.sources.tables.mapping.model import End, TableMapping
from cormel_import.sources.tables.transform.prescan import Names
from cormel_import.sources.tables.transform.rules import EndRule, LinkRule, NodeRule
from cormel_import.sources.tables.transform.schema_builders import Outline, listed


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


def targets_of(
    end: End,
    rules: list[NodeRule],
    names: Names,
    labels: dict[str, Outline],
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
            labels[name] = Outline(stored[name].key)
    return tuple(found)


def matched_end(
    rule: LinkRule, given: End, end: EndRule, targets: dict[str, Outline], table: Table
) -> EndRule:
    values = end.values
    if rule.entry.missing == "create" and len(targets) > 1:
        raise Mistake(given.at, "`missing: create` needs one label for the nodes that it makes")
    for name, outline in targets.items():
        named = [column_for(own) for own in given.key or ()]
        if len(values) != len(outline.key) or not set(named) <= set(outline.key):
            raise Mistake(
                given.at, f"the key of {name} is {listed(outline.key)}: give a value for just that"
            )
        values = [end.values[named.index(own)] for own in outline.key] if named else values
    for n in range(len(values)):
        keys = [(outline, outline.key[n]) for outline in targets.values()]
        # Its few values may look like booleans or fractions, where the key's many are plainly text.
        if all(outline.has_text(key) for outline, key in keys):
            values = [*values[:n], values[n].as_file_has_it(table.columns), *values[n + 1 :]]
        dtype = values[n].dtype(table.columns)
        for outline, key in keys:
            # Today's nodes may all have numbers, and an end mean a stored one that has not.
            is_wider = outline.stored and (outline.dtype(key), dtype) == (pl.Int64, pl.String)
            if rule.entry.missing == "create" or not outline.rules or is_wider:
                outline.add(key, dtype)
            own = outline.dtype(key)
            if own not in KEY_TYPES and dtype != pl.Null and neo4j_type(dtype) != neo4j_type(own):
                raise Mistake(
                    given.at,
                    f"{values[n].text} is a {neo4j_type(dtype)}, and the key {name_of(key)} a "
                    f"{neo4j_type(own)}. Convert it, or give its type in `types`",
                )
    # No label has a control character in its name.
    return EndRule(values, "\n".join(targets))
