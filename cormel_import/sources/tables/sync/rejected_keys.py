"""Collect the keys of the rejected rows, so that a sync keeps what those rows have stored.

Only the batches that have such rows are read again.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

import polars as pl

from cormel_import.engine.keyed.ownership import (
    KEY_PREFIXES,
    TRUSTED_END,
    Ownership,
    RejectedNodes,
    RejectedRelationships,
    Side,
    words_of,
)
from cormel_import.engine.keyed.parts import DETAIL, ENTRY, REJECT_REASON, ROW, RejectReason
from cormel_import.engine.workers import Workers
from cormel_import.formats.column_names import column_for
from cormel_import.formats.tabular.chunks import FOOTER_REASON, REASON, REPEATED_HEADER_REASON, TEXT
from cormel_import.graph.schema import GraphSchema
from cormel_import.graph.tables import key_columns
from cormel_import.graph.values import as_display_text
from cormel_import.sources.tables.inference.scan import ScannedTable
from cormel_import.sources.tables.transform.batch_reader import apply_rule
from cormel_import.sources.tables.transform.output_values import OutputValue
from cormel_import.sources.tables.transform.prescan import NamesByRule
from cormel_import.sources.tables.transform.rejected_rows import (
    RejectsTask,
    is_skipped,
    read_engine_rejects,
)
from cormel_import.sources.tables.transform.row_errors import keep_where
from cormel_import.sources.tables.transform.rows import TypedRows
from cormel_import.sources.tables.transform.rules import (
    EndRule,
    NodeRule,
    RelationshipRule,
    Rule,
    used_columns,
)

# Integers in these formats are written with their digits alone.
_PLAIN_INTEGER_FORMATS = (None, "short", "integer")
_IS_SKIPPED = ":is skipped"


@dataclass(frozen=True)
class _RuleRejects:
    """Holds tables of what could be read of one rule's rejected rows."""

    # A node's key, or both ends with TRUSTED_END.
    keys: list[pl.DataFrame] = field(default_factory=list)
    # The other properties of the nodes whose key could not be read.
    keyless: list[pl.DataFrame] = field(default_factory=list)
    # The words of those keys, as in `2x`.
    key_words: list[pl.Series] = field(default_factory=list)


def add_rejected_rows(
    ownership: Ownership,
    schema: GraphSchema,
    rules: list[Rule],
    names: NamesByRule,
    tables: dict[str, ScannedTable],
    tasks: list[RejectsTask],
    workers: Workers,
) -> None:
    """Add to `ownership` what is known of each rule's rejected and malformed rows."""
    if not tasks:
        return
    words = {name: _malformed_words(table) for name, table in tables.items()}
    # `missing: skip` drops a row whose node is rejected, and its relationship must then stay too.
    with_skipped = any(task.has_rule_rejects for task in tasks) or any(
        w is not None for w in words.values()
    )
    found: dict[int, _RuleRejects] = defaultdict(_RuleRejects)
    for result in workers.map("write rejects", partial(_read_keys, schema, with_skipped), tasks):
        for number, rejects in result.items():
            found[number].keys.extend(rejects.keys)
            found[number].keyless.extend(rejects.keyless)
            found[number].key_words.extend(rejects.key_words)
    sources_with_rejected_nodes = {
        rule.entry.source
        for rule in rules
        if isinstance(rule, NodeRule) and found[rule.number].keys
    }
    for rule in rules:
        source = rule.entry.source
        rejects = found[rule.number]
        owners = tuple(names[rule.number].primary)
        has_bad_rows = bool(rejects.keys) or words[source] is not None
        if isinstance(rule, NodeRule):
            if has_bad_rows:
                nodes = _describe_nodes(rule, owners, tables[source], rejects, words[source])
                ownership.rejected_nodes.append(nodes)
            continue
        own_side = _find_own_side(schema, rule, rules)
        # A rejected node keeps its foreign key, even if the row leaves that empty.
        if has_bad_rows or (own_side and source in sources_with_rejected_nodes):
            ends = _ends_of(rule)
            relationships = RejectedRelationships(
                owners,
                {side: end.target for side, end in ends.items()},
                own_side,
                rejects.keys,
                words[source],
                {side: _is_verbatim(end.key_values, tables[source]) for side, end in ends.items()},
            )
            ownership.rejected_relationships.append(relationships)
            if rule.entry.missing == "create":
                ownership.rejected_nodes.extend(_nodes_at_ends(relationships))


def _describe_nodes(
    rule: NodeRule,
    labels: tuple[str, ...],
    table: ScannedTable,
    rejects: _RuleRejects,
    words: pl.Series | None,
) -> RejectedNodes:
    """Sum up a node rule's rejected rows. `words` are those of its source's malformed rows."""
    key_is_verbatim = _is_verbatim((rule.properties[name] for name in rule.key), table)
    if key_is_verbatim and any(map(len, rejects.key_words)):
        words = pl.concat([*rejects.key_words, *([] if words is None else [words])])
    return RejectedNodes(labels, rejects.keys, rejects.keyless, words, key_is_verbatim)


def _nodes_at_ends(rows: RejectedRelationships) -> Iterator[RejectedNodes]:
    """Yield the nodes that these rows would have created."""
    for side, prefix in KEY_PREFIXES.items():
        keys = [table.select(pl.selectors.starts_with(prefix)).drop_nulls() for table in rows.ends]
        yield RejectedNodes(
            (rows.targets[side],), keys, [], rows.malformed_words, rows.key_is_verbatim[side]
        )


def _ends_of(rule: RelationshipRule) -> dict[Side, EndRule]:
    return {"start": rule.start, "end": rule.end}


def _find_own_side(schema: GraphSchema, rule: RelationshipRule, rules: list[Rule]) -> Side | None:
    """Return the end that is a node of the same row, if just one is. It is then a foreign key."""
    node_rules = [
        other
        for other in rules
        if isinstance(other, NodeRule) and other.entry.source == rule.entry.source
    ]

    def is_node_of_row(end: EndRule, node: NodeRule) -> bool:
        columns = [node.properties[name].columns for name in node.key]
        has_label = not isinstance(node.name, str) or node.name in schema.labels_of(end.target)
        return has_label and columns == [output.columns for output in end.key_values]

    sides = [
        side
        for side, end in _ends_of(rule).items()
        if any(is_node_of_row(end, node) for node in node_rules)
    ]
    return sides[0] if len(sides) == 1 else None


def _malformed_words(table: ScannedTable) -> pl.Series | None:
    """Return the words of a source's malformed rows, less those known to be no data."""
    paths = [split.chunk.malformed for split in table.splits if split.chunk.malformed]
    words = []
    for path in paths:
        rows = pl.read_parquet(path, glob=False)
        rows = rows.filter(~pl.col(REASON).is_in([FOOTER_REASON, REPEATED_HEADER_REASON]))
        if len(rows):
            words.append(_distinct_words(rows[TEXT]))
    return pl.concat(words).unique() if words else None


def _distinct_words(texts: pl.Series) -> pl.Series:
    lists = pl.select(words_of(pl.lit(texts))).to_series()
    return lists.explode(empty_as_null=False).drop_nulls().unique()


def _is_verbatim(key: Iterable[OutputValue], table: ScannedTable) -> bool:
    """Return True if a row's own text has each of these values just as a node has it."""
    partitions = (name for split in table.splits for name in split.partitions)
    not_in_text = {table.source.row_number, *partitions}
    for output in key:
        if not output.is_plain_column or output.columns[0] in not_in_text:
            return False
        dtype = output.dtype(table.columns)
        is_plain = table.columns[output.columns[0]].value_format in _PLAIN_INTEGER_FORMATS
        if not (dtype == pl.String or (dtype == pl.Int64 and is_plain)):
            return False
    return True


def _read_keys(
    schema: GraphSchema, with_skipped: bool, task: RejectsTask
) -> dict[int, _RuleRejects]:
    """Return, by rule, what can be read of one batch's rejected rows. This runs in a worker."""
    job = task.job
    engine_rejects = read_engine_rejects(task).with_columns(is_skipped(job).alias(_IS_SKIPPED))
    if not with_skipped:
        engine_rejects = engine_rejects.filter(~pl.col(_IS_SKIPPED))
    found: dict[int, _RuleRejects] = defaultdict(_RuleRejects)
    if not (task.has_rule_rejects or len(engine_rejects)):
        return {}
    for rows in TypedRows.read(job.batch, job.columns, used_columns(job.rules)).slices():
        for rule in job.rules:
            by_engine = engine_rejects.filter(pl.col(ENTRY) == rule.number)
            numbers = pl.concat([apply_rule(schema, rule, rows).rejected[ROW], by_engine[ROW]])
            rejected = rows.filter(rows.frame[ROW].is_in(numbers.implode()))
            if not len(rejected):
                continue
            if isinstance(rule, NodeRule):
                _add_node_keys(rule, rejected, found[rule.number])
            else:
                own_side = _find_own_side(schema, rule, job.rules)
                found[rule.number].keys.append(_read_ends(rule, own_side, rejected, by_engine))
    return dict(found)


def _add_node_keys(rule: NodeRule, rows: TypedRows, found: _RuleRejects) -> None:
    keys = _evaluate({name: rule.properties[name] for name in rule.key}, rows)
    has_key = keys.select(pl.all_horizontal(pl.all().is_not_null())).to_series()
    found.keys.append(keys.filter(has_key))
    if not has_key.all():
        keyless = rows.filter(~has_key)
        left_out = {*rule.key, *map(column_for, rule.entry.scope)}
        others = {name: value for name, value in rule.properties.items() if name not in left_out}
        found.keyless.append(keyless.frame.select(ROW).hstack(_evaluate(others, keyless)))
        for column in (column for name in rule.key for column in rule.properties[name].columns):
            found.key_words.append(_distinct_words(as_display_text(keyless.raw(column).series)))


def _read_ends(
    rule: RelationshipRule, own_side: Side | None, rows: TypedRows, by_engine: pl.DataFrame
) -> pl.DataFrame:
    """Return the keys of both ends of some rejected rows, and TRUSTED_END."""
    outputs: dict[str, OutputValue] = {}
    is_unreadable = {}
    for side, end in _ends_of(rule).items():
        columns = key_columns(KEY_PREFIXES[side], len(end.key_values))
        outputs.update(zip(columns, end.key_values, strict=True))
        is_unreadable[side] = pl.any_horizontal(pl.col(columns).is_null())
    ends = _evaluate(outputs, rows)
    reasons = rows.frame.select(ROW).join(
        by_engine.unique(ROW), on=ROW, how="left", maintain_order="left"
    )
    trusted_end: pl.Expr
    if own_side:
        # The relationships of a node whose key is unreadable stay with that node.
        trusted_end = pl.when(~is_unreadable[own_side]).then(pl.lit(own_side))
    else:
        is_unmatched = pl.col(REJECT_REASON) != RejectReason.NODE_REJECTED.value
        is_wrong = {
            side: is_unreadable[side] | (is_unmatched & (pl.col(DETAIL) == side))
            for side in is_unreadable
        }
        trusted_end = (
            pl.when(is_wrong["end"])
            .then(pl.lit("start"))
            .when(is_wrong["start"])
            .then(pl.lit("end"))
        )
    trusted_end = pl.when(~pl.col(_IS_SKIPPED).fill_null(False)).then(trusted_end)
    return ends.hstack(reasons).select(*outputs, trusted_end.alias(TRUSTED_END))


def _evaluate(outputs: dict[str, OutputValue], rows: TypedRows) -> pl.DataFrame:
    """Return these values of each row, with null for one that has an error."""
    columns = {}
    for name, output in outputs.items():
        values = output.evaluate(rows)
        columns[name] = (
            values.series
            if values.errors is None
            else keep_where(values.errors.is_null(), values.series)
        )
    return pl.DataFrame(columns)
