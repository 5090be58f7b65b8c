"""A schema with every rule for repeats, keyed parts of it, and their graph in plain Python."""

import random
from collections import Counter, defaultdict

import polars as pl

from cormel_import.engine.keyed.parts import KeyedPart, KeyedRelationships
from cormel_import.engine.source import KeyedSource
from cormel_import.graph.schema import (
    KEY,
    GraphSchema,
    Label,
    MergeRule,
    Property,
    RelationshipType,
)
from cormel_import.graph.tables import END_KEY, START_KEY

PROPERTIES = {
    "first": Property(pl.Int64),
    "last": Property(pl.String, MergeRule.LAST),
    "usual": Property(pl.String, MergeRule.MOST_COMMON),
}
DTYPES = {name: own.dtype for name, own in PROPERTIES.items()}
SCHEMA = GraphSchema(
    {"Left": Label(PROPERTIES, indexes=("last",)), "Right": Label(PROPERTIES)},
    {"TO": RelationshipType((("Left", "Left"), ("Left", "Right")), PROPERTIES)},
)
TEXTS = ["", "a", "A", " a", 'say "é"', "x,y\nz", "`}) DELETE n //", "\\u0060", "long " * 9]


def random_rows(seed, count, keys=300):
    """A row is a label and a key, or ends and two keys; and then its values."""
    rng, names = random.Random(seed), [*TEXTS, *map(str, range(keys))]

    def row():
        values = (rng.choice([None, 0, -(2**63)]), *rng.choices([None, *TEXTS], k=2))
        if rng.random() < 0.4:
            return rng.choice(list(SCHEMA.labels)), (rng.choice(names),), values
        return rng.choice(SCHEMA.patterns), (rng.choice(names[:12]), rng.choice(names)), values

    return [row() for _ in range(count)]


def part_of(rows):
    tables = defaultdict(list)
    for name, keys, values in rows:
        tables[name].append((*keys, *values))
    part = KeyedPart()
    for name, found in tables.items():
        keys = [KEY] if name in SCHEMA.labels else [START_KEY, END_KEY]
        frame = pl.DataFrame(found, dict.fromkeys(keys, pl.String) | DTYPES, orient="row")
        if name in SCHEMA.labels:
            part.nodes[name] = frame
        else:
            part.relationships.append(KeyedRelationships(name, frame))
    return part


def source_of(splits):
    """A split is a list of parts."""
    return KeyedSource(SCHEMA, [], {}, lambda: None, plan=lambda *_: splits, read=iter)


def random_source(rows):
    return source_of([[part_of(rows[n : n + 250])] for n in range(0, len(rows), 250)])


def plain_graph(rows):
    """In the form of `graphs.assemble`."""
    nodes, relationships = defaultdict(list), defaultdict(list)
    for name, keys, values in rows:
        if name in SCHEMA.labels:
            nodes[name, *keys].append(values)
        else:
            start, end = (name.start, keys[0]), (name.end, keys[1])
            relationships[name.type, start, end, None, None].append(values)
            nodes[start] += []
            nodes[end] += []
    return (
        {node: {KEY: node[1], **_merged(found)} for node, found in nodes.items()},
        {ends: _merged(found) for ends, found in relationships.items()},
    )


def _merged(rows):
    first, last, usual = ([row[n] for row in rows if row[n] is not None] for n in range(3))
    chosen = {
        "first": first[:1],
        "last": last[-1:],
        "usual": [v for v, _ in Counter(usual).most_common(1)],
    }
    return {name: values[0] for name, values in chosen.items() if values}
