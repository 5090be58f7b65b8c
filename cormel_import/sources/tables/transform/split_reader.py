"""Apply the rules of a source to one of its splits: a keyed part, and what became of every row."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import polars as pl

from cormel_import.engine.keyed.parts import ENTRY, ROW, KeyedPart, Links
from cormel_import.formats.column_names import name_of
from cormel_import.graph.schema import MAX_INDEXED_BYTES, Ends, GraphSchema, Label, Type
from cormel_import.graph.tables import END_KEY, LABELS, START_KEY, key_columns
from cormel_import.graph.values import as_words
from cormel_import.sources.tables.inference.column_types import Column
from cormel_import.sources.tables.inference.reshaping import Split
from cormel_import.sources.tables.mapping.expressions import Value
from cormel_import.sources.tables.transform.graph_schema import CARD
from cormel_import.sources.tables.transform.row_validator import Sieve, is_name
from cormel_import.sources.tables.transform.rows import Rows, conform
from cormel_import.sources.tables.transform.rules import LinkRule, NodeRule, Rule, columns_of

_NAME = ":name"
# What an item of a list takes in an index, where that can be more than its text.
_ITEM_BYTES: dict[Any, int] = {pl.Int64: 8, pl.Float32: 8, pl.Float64: 8, pl.Duration: 28}


@dataclass(frozen=True)
class Job:
    """A split, the columns of its source, and the rules that read that."""

    split: Split
    columns: dict[str, Column]
    rules: list[Rule]


@dataclass(frozen=True)
class Applied:
    """What a rule gave. `kept` has ROW, the properties and any ends; `refused`, ROW and REASON."""

    kept: pl.DataFrame
    refused: pl.DataFrame
    filtered: int
    empty_ends: int = 0
    # The kept rows by label or type, in the types of the schema.
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)


def read_job(schema: GraphSchema, job: Job) -> Iterator[KeyedPart]:
    """Its counts are named `entry NUMBER WHAT` and `source NAME WHAT`."""
    node_rules = [rule for rule in job.rules if isinstance(rule, NodeRule)]
    if not (job.split.piece.is_quick and node_rules):
        yield _read(schema, job)
        return
    # Parquet decodes in less time than its rows take to be written to disk and read back.
    lean = [_lean(schema, rule, job) if isinstance(rule, NodeRule) else rule for rule in job.rules]
    again = partial(_nodes, schema, replace(job, rules=[*node_rules]))
    part = _read(schema, replace(job, rules=lean))
    yield replace(part, again=again)


def _lean(schema: GraphSchema, rule: NodeRule, job: Job) -> NodeRule:
    """With only the properties that can decide whether a row is kept."""
    if not isinstance(rule.name, str):
        return rule
    dtypes = schema.labels[rule.name].dtypes
    deciding = {
        name: own
        for name, own in rule.properties.items()
        if name in (*rule.key, *rule.limited)
        or own.can_fail(job.columns)
        or own.dtype(job.columns) != dtypes[name]
    }
    return replace(rule, properties=deciding)


def _nodes(schema: GraphSchema, job: Job) -> dict[str, pl.DataFrame]:
    return _read(schema, job).nodes


def _read(schema: GraphSchema, job: Job) -> KeyedPart:
    rows, childless = Rows.read(
        job.split, job.columns, {c for r in job.rules for c in columns_of(r)}
    )
    part, nodes = KeyedPart(), defaultdict(list)
    part.counts[f"source {job.split.source.name} childless"] = childless
    for rule in job.rules:
        applied = apply_rule(schema, rule, rows)
        counts = {"rows": len(rows), "filtered": applied.filtered, "empty_end": applied.empty_ends}
        counts["set_aside"] = len(applied.refused)
        part.counts.update({f"entry {rule.number} {what}": count for what, count in counts.items()})
        part.counts["rejected"] += len(applied.refused)
        for name, table in applied.tables.items():
            if isinstance(rule, NodeRule):
                nodes[name].append(table)
            else:
                ends = Ends(rule.start.target, name, rule.end.target)
                part.relationships.append(Links(ends, table, rule.entry.missing == "create"))
    for label, tables in nodes.items():
        part.nodes[label] = (
            tables[0] if len(tables) == 1 else pl.concat(tables, how="diagonal").sort(ROW, ENTRY)
        )
    return part


def apply_rule(schema: GraphSchema, rule: Rule, rows: Rows) -> Applied:
    sieve = Sieve(rows, rule.where)
    values = {ROW: sieve.rows.frame[ROW]}
    if isinstance(rule, LinkRule):
        values |= _ends(rule, sieve)
    # A row without an end gives nothing, so nothing else in it can be at fault.
    has_ends = (
        ~sieve.is_sound()
        | pl.select(pl.all_horizontal(v.is_not_null() for v in values.values())).to_series()
    )
    # A row's first fault is its reason, and a missing key comes before any other.
    key = _key(rule, sieve) if isinstance(rule, NodeRule) else {}
    for name, output in rule.properties.items():
        values[name] = key[name] if name in key else sieve.take(output.of(sieve.rows))
    if isinstance(rule.name, Value):
        values[_NAME] = sieve.names(rule.name)
        sieve.check_names(values[_NAME], "label" if isinstance(rule, NodeRule) else "type")
    frame = pl.DataFrame(values).with_columns(pl.lit(rule.number, pl.UInt32).alias(ENTRY))
    if isinstance(rule, NodeRule):
        frame = _as_nodes(rule, frame, sieve)
    elif rule.entry.merges:
        frame = frame.with_columns(pl.lit(1, pl.Int64).alias(CARD))
    _check_types(schema, rule, frame, sieve)
    sieve.excuse(has_ends)
    is_kept = sieve.is_sound() & has_ends
    kept = frame if is_kept.all() else frame.filter(is_kept)
    tables = {
        name: _typed(schema, rule, name, some) for name, some in _by_name(rule, kept) if len(some)
    }
    return Applied(kept, sieve.refused(), sieve.filtered, int((~has_ends).sum()), tables)


def _ends(rule: LinkRule, sieve: Sieve) -> dict[str, pl.Series]:
    keys: dict[str, pl.Series] = {}
    for side, end in ((START_KEY, rule.start), (END_KEY, rule.end)):
        own = [sieve.take(output.of(sieve.rows)) for output in end.values]
        if rule.entry.missing == "create":
            _check_size(sieve, own, "a key")
        keys |= dict(zip(key_columns(side, len(own)), own, strict=True))
    return keys


def _key(rule: NodeRule, sieve: Sieve) -> dict[str, pl.Series]:
    key = {name: sieve.take(rule.properties[name].of(sieve.rows)) for name in rule.key}
    for name, values in key.items():
        sieve.refuse(values.is_null(), f"it has no key: {rule.properties[name].text} is empty")
    return key


def _as_nodes(rule: NodeRule, frame: pl.DataFrame, sieve: Sieve) -> pl.DataFrame:
    _check_size(sieve, [frame[name] for name in rule.key], "its key")
    for name in rule.limited:
        _check_size(sieve, [frame[name]], name_of(name))
    if not rule.labels:
        return frame
    lists = (
        pl.lit([own]) if isinstance(own, str) else sieve.name_lists(own) for own in rule.labels
    )
    frame = frame.with_columns(pl.concat_list(lists).list.unique(maintain_order=True).alias(LABELS))
    are_names = frame[LABELS].list.eval(is_name(pl.element())).list.all()
    sieve.refuse(~are_names, "a further label is too long, or has a control character")
    return frame


def _check_size(sieve: Sieve, values: list[pl.Series], what: str) -> None:
    long = [value for value in values if value.dtype in (pl.String, pl.Binary, pl.List)]
    if long:
        size = pl.select(pl.sum_horizontal(map(_indexed_bytes, long))).to_series()
        sieve.refuse(
            size > MAX_INDEXED_BYTES,
            f"{what} has more than the {MAX_INDEXED_BYTES:,} bytes that an index takes",
        )


def _indexed_bytes(values: pl.Series) -> pl.Series:
    """Return the size of each value in an index. Its text may be stored in its place."""
    as_text = as_words(values).str.len_bytes()
    if not isinstance(values.dtype, pl.List):
        return as_text
    item_bytes = _ITEM_BYTES.get(values.dtype.inner.base_type(), 0)
    return pl.select(pl.max_horizontal(as_text, values.list.len() * item_bytes)).to_series()


def _by_name(rule: Rule, frame: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    if isinstance(rule.name, str):
        yield rule.name, frame
    else:
        for (name,), some in frame.group_by(_NAME, maintain_order=True):
            yield name, some.drop(_NAME)


def _tables(schema: GraphSchema, rule: Rule) -> Mapping[str, Label | Type]:
    return schema.labels if isinstance(rule, NodeRule) else schema.types


def _check_types(schema: GraphSchema, rule: Rule, frame: pl.DataFrame, sieve: Sieve) -> None:
    """Another entry may give a property a type that cannot hold some of these values."""
    tables = _tables(schema, rule)
    names = [rule.name] if isinstance(rule.name, str) else frame[_NAME].unique()
    for name in filter(tables.__contains__, names):
        for column, dtype in tables[name].dtypes.items():
            can_fail = column in rule.properties and dtype != pl.String
            if can_fail and (faults := conform(frame[column], dtype).faults) is not None:
                is_own = frame[_NAME] == name if _NAME in frame else True
                sieve.refuse(faults.is_not_null() & is_own, faults.clone)


def _typed(schema: GraphSchema, rule: Rule, name: str, frame: pl.DataFrame) -> pl.DataFrame:
    dtypes = _tables(schema, rule)[name].dtypes
    return frame.with_columns(conform(frame[own], dtypes[own]).series for own in rule.properties)
