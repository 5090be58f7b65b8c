"""Apply a source's rules to one batch of its splits, in a worker.

The result is a `KeyedPart`: nodes and relationships that still have their keys, for the engine to
resolve. Its counts say what became of every row.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from cormel_import.engine.keyed.parts import ENTRY, ROW, KeyedPart, KeyedRelationships
from cormel_import.formats.column_names import column_for, is_typed_column, name_of
from cormel_import.formats.tabular import chunks
from cormel_import.formats.tabular.chunks import fold_name
from cormel_import.graph.schema import (
    MAX_INDEXED_BYTES,
    GraphSchema,
    Label,
    RelationshipPattern,
    RelationshipType,
)
from cormel_import.graph.tables import END_KEY, LABELS, START_KEY, key_columns
from cormel_import.graph.values import as_display_text
from cormel_import.sources.tables.inference.column_types import ColumnType
from cormel_import.sources.tables.inference.splits import Batch
from cormel_import.sources.tables.mapping.expressions import Expression
from cormel_import.sources.tables.mapping.model import Source
from cormel_import.sources.tables.transform.casts import checked_cast
from cormel_import.sources.tables.transform.graph_schema import MERGE_COUNT
from cormel_import.sources.tables.transform.output_values import OutputValue
from cormel_import.sources.tables.transform.row_errors import CheckedValues
from cormel_import.sources.tables.transform.row_validator import RowValidator, is_valid_name
from cormel_import.sources.tables.transform.rows import TypedRows
from cormel_import.sources.tables.transform.rules import (
    NodeRule,
    RelationshipRule,
    Rule,
    used_columns,
)
from cormel_import.sources.tables.transform.scopes import reject_other_scopes
from cormel_import.sources.tables.transform.vectors import vector_errors

# The column with each row's label or type, if that comes from the row.
_NAME = ":name"
# What an item of a list takes in an index, where that can be more than its text.
_INDEXED_ITEM_BYTES: dict[Any, int] = {pl.Int64: 8, pl.Float32: 8, pl.Float64: 8, pl.Duration: 28}


@dataclass(frozen=True)
class BatchJob:
    """Holds a batch, with the column types of its source and the rules that read that source."""

    batch: Batch
    columns: dict[str, ColumnType]
    rules: list[Rule]

    @property
    def source(self) -> Source:
        """Return the source of the batch."""
        return self.batch[0].source

    @property
    def rereads_nodes(self) -> bool:
        """Return True if reading its nodes again takes less time than spilling them."""
        is_cheap = len(self.batch) == 1 and self.batch[0].chunk.is_cheap_to_reread
        # A spill would have a copy of a row's text for each item of its list.
        return is_cheap or bool(self.source.explode)


@dataclass(frozen=True)
class RuleResult:
    """Holds what one rule made of a batch's rows."""

    # ROW, ENTRY, the properties and any ends of each row that it uses.
    accepted: pl.DataFrame
    # The same rows by label or type, in the types of the schema.
    tables: dict[str, pl.DataFrame]
    # ROW and REASON for each row that it rejects.
    rejected: pl.DataFrame
    filtered_count: int
    empty_end_count: int


def entry_count_key(rule_number: int, outcome: str) -> str:
    """Return the name under which a part's counts have one outcome of an entry's rows."""
    return f"entry {rule_number} {outcome}"


def source_count_key(source: str, outcome: str) -> str:
    """Return the name under which a part's counts have one outcome of a source's rows."""
    return f"source {source} {outcome}"


def read_job(schema: GraphSchema, job: BatchJob) -> Iterator[KeyedPart]:
    """Yield the keyed part for one batch, or several if `explode` makes it too large for one."""
    job = replace(job, rules=[_drop_absent_properties(rule, job.batch) for rule in job.rules])
    node_rules: list[Rule] = [rule for rule in job.rules if isinstance(rule, NodeRule)]
    first_job = job
    reread = None
    if job.rereads_nodes and node_rules:
        # The engine gets little but the keys now, and reads the nodes again when it writes them.
        minimal_rules = [_drop_infallible_properties(schema, rule, job) for rule in job.rules]
        first_job = replace(job, rules=minimal_rules)
        reread = partial(_read_nodes, schema, replace(job, rules=node_rules))
    # The size of exploded rows is known only once all their columns are read.
    rows = _read_rows(job if job.source.explode else first_job)
    if _is_too_large_exploded(job, rows):
        yield from (_make_part(schema, job, part_rows) for part_rows in rows.slices())
    else:
        yield replace(_make_part(schema, first_job, rows), reread_nodes=reread)


def _keep_properties(rule: Rule, is_kept: Callable[[OutputValue, str], bool]) -> Rule:
    """Return the rule with the properties that pass a test, and any that can reject a row."""
    checked = {*filter(is_typed_column, rule.properties), *map(column_for, rule.entry.scope)}
    if isinstance(rule, NodeRule):
        checked.update(rule.key, *rule.size_limited, (vector.column for vector in rule.vectors))
    properties = {
        name: output
        for name, output in rule.properties.items()
        if name in checked or is_kept(output, name)
    }
    return replace(rule, properties=properties)


def _drop_absent_properties(rule: Rule, batch: Batch) -> Rule:
    """Return the rule without the properties that are just a column which the batch lacks."""
    present = {column for split in batch for column in split.dtypes}
    return _keep_properties(
        rule, lambda output, _: not output.is_plain_column or output.columns[0] in present
    )


def _drop_infallible_properties(schema: GraphSchema, rule: Rule, job: BatchJob) -> Rule:
    """Return a node rule with only the properties that can decide whether a row is rejected."""
    # The scan ignores rows that a declared type rejects, so it does not vouch for their values.
    if not isinstance(rule, NodeRule) or not isinstance(rule.name, str) or job.source.types:
        return rule
    dtypes = schema.labels[rule.name].dtypes

    def can_reject(output: OutputValue, name: str) -> bool:
        return output.can_fail(job.columns) or output.dtype(job.columns) != dtypes[name]

    return _keep_properties(rule, can_reject)


def _read_nodes(schema: GraphSchema, job: BatchJob) -> dict[str, pl.DataFrame]:
    return _make_part(schema, job, _read_rows(job)).nodes


def _read_rows(job: BatchJob) -> TypedRows:
    return TypedRows.read(job.batch, job.columns, used_columns(job.rules))


def _is_too_large_exploded(job: BatchJob, rows: TypedRows) -> bool:
    """Return True if the text that is copied for each item of a list would overfill a part."""
    if not job.source.explode:
        return False
    return rows.text_bytes(_copied_columns(job)).sum() > 2 * chunks.BYTES_PER_CHUNK


def _copied_columns(job: BatchJob) -> set[str]:
    """Return the columns whose text would be copied for each item of an exploded list.

    Only a node that is the same for all the items shares the text of its plain properties.
    """
    item_names = [fold_name(name) for name in (*job.source.explode, job.source.row_number) if name]

    def differs_by_item(column: str) -> bool:
        name = fold_name(name_of(column))
        return any(f"{name}.".startswith(f"{item_name}.") for item_name in item_names)

    copied: set[str] = set()
    for rule in job.rules:
        if isinstance(rule, NodeRule) and not any(map(differs_by_item, used_columns([rule]))):
            rule = _keep_properties(rule, lambda output, _: not output.is_plain_column)
        copied |= used_columns([rule])
    return copied


def _make_part(schema: GraphSchema, job: BatchJob, rows: TypedRows) -> KeyedPart:
    part = KeyedPart()
    part.counts[source_count_key(job.source.name, "childless")] = rows.empty_explode_rows
    tables_by_label = defaultdict(list)
    for rule in job.rules:
        result = apply_rule(schema, rule, rows)
        outcomes = {
            "rows": len(rows),
            "filtered": result.filtered_count,
            "empty_end": result.empty_end_count,
            "set_aside": len(result.rejected),
        }
        for outcome, count in outcomes.items():
            part.counts[entry_count_key(rule.number, outcome)] += count
        part.counts["rejected"] += len(result.rejected)
        for name, table in result.tables.items():
            if isinstance(rule, NodeRule):
                tables_by_label[name].append(table)
            else:
                ends = RelationshipPattern(rule.start.target, name, rule.end.target)
                part.relationships.append(
                    KeyedRelationships(ends, table, rule.entry.missing == "create")
                )
    for label, tables in tables_by_label.items():
        if len(tables) == 1:
            part.nodes[label] = tables[0]
        else:
            part.nodes[label] = pl.concat(tables, how="diagonal").sort(ROW, ENTRY)
    return part


def apply_rule(schema: GraphSchema, rule: Rule, rows: TypedRows) -> RuleResult:
    """Evaluate and validate one rule's values on some rows.

    A row's first error is its reason, so the order matters: ends and keys come before properties.
    """
    validator = RowValidator(rows, rule.where)
    columns = {ROW: validator.rows.frame[ROW]}
    if isinstance(rule, RelationshipRule):
        columns |= _evaluate_ends(rule, validator)
    # An end that is null because it could not be converted is an error, and not an empty end.
    are_filled = pl.all_horizontal(values.is_not_null() for values in columns.values())
    has_ends = ~validator.is_valid() | pl.select(are_filled).to_series()

    key = _evaluate_key(rule, validator) if isinstance(rule, NodeRule) else {}
    for name, output in rule.properties.items():
        columns[name] = (
            key[name] if name in key else validator.unwrap(output.evaluate(validator.rows))
        )
    if isinstance(rule.name, Expression):
        columns[_NAME] = validator.evaluate_names(rule.name)
        validator.check_names(columns[_NAME], "label" if isinstance(rule, NodeRule) else "type")
    frame = pl.DataFrame(columns).with_columns(pl.lit(rule.number, pl.UInt32).alias(ENTRY))
    if isinstance(rule, NodeRule):
        _check_index_size(validator, [frame[name] for name in rule.key], "its key")
        for indexed in rule.size_limited:
            subject = " with ".join(map(name_of, indexed))
            _check_index_size(validator, [frame[name] for name in indexed], subject)
        for vector in rule.vectors:
            values = frame[vector.column]
            errors = vector_errors(values, vector, name_of(vector.column))
            validator.unwrap(CheckedValues(values, errors))
        frame = _add_extra_labels(rule, frame, validator)
    elif rule.entry.merges_repeats:
        frame = frame.with_columns(pl.lit(1, pl.Int64).alias(MERGE_COUNT))
    reject_other_scopes(rule.entry, frame, validator)
    _check_mixed_values(frame, validator)
    _check_schema_types(schema, rule, frame, validator)

    # A row with an empty end gives nothing, so nothing else in it is a reason to reject it.
    validator.keep_errors_only_where(has_ends)
    is_accepted = validator.is_valid() & has_ends
    accepted = frame if is_accepted.all() else frame.filter(is_accepted)
    return RuleResult(
        accepted=accepted,
        tables={
            name: _cast_to_schema(schema, rule, name, table)
            for name, table in _group_by_name(rule, accepted)
            if len(table)
        },
        rejected=validator.rejected_rows(),
        filtered_count=validator.filtered_count,
        empty_end_count=int((~has_ends).sum()),
    )


def _evaluate_ends(rule: RelationshipRule, validator: RowValidator) -> dict[str, pl.Series]:
    """Return the key columns of the start and of the end."""
    columns: dict[str, pl.Series] = {}
    for prefix, end in ((START_KEY, rule.start), (END_KEY, rule.end)):
        key = [validator.unwrap(output.evaluate(validator.rows)) for output in end.key_values]
        if rule.entry.missing == "create":
            _check_index_size(validator, key, "a key")
        columns.update(zip(key_columns(prefix, len(key)), key, strict=True))
    return columns


def _evaluate_key(rule: NodeRule, validator: RowValidator) -> dict[str, pl.Series]:
    """Return the key's properties, and reject the rows in which one is empty."""
    key = {
        name: validator.unwrap(rule.properties[name].evaluate(validator.rows)) for name in rule.key
    }
    for name, values in key.items():
        validator.reject(values.is_null(), f"it has no key: {rule.properties[name].text} is empty")
    return key


def _add_extra_labels(rule: NodeRule, frame: pl.DataFrame, validator: RowValidator) -> pl.DataFrame:
    """Add the column LABELS if the rule has extra labels, and reject rows with invalid ones."""
    if not rule.extra_labels:
        return frame
    lists = (
        pl.lit([label]) if isinstance(label, str) else validator.evaluate_label_lists(label)
        for label in rule.extra_labels
    )
    frame = frame.with_columns(pl.concat_list(lists).list.unique(maintain_order=True).alias(LABELS))
    are_valid = frame[LABELS].list.eval(is_valid_name(pl.element())).list.all()
    validator.reject(~are_valid, "a further label is too long, or has a control character")
    return frame


def _check_mixed_values(frame: pl.DataFrame, validator: RowValidator) -> None:
    """Reject the rows that give one property values of two types."""
    counts: dict[str, Any] = defaultdict(int)
    for column in filter(is_typed_column, frame.columns):
        counts[name_of(column)] += frame[column].is_not_null().cast(pl.UInt32)
    for name, count in counts.items():
        validator.reject(count > 1, f"it has several values for {name}")


def _check_index_size(validator: RowValidator, columns: list[pl.Series], subject: str) -> None:
    """Reject the rows whose values together are too large for one entry of a Neo4j index."""
    variable_size = [
        column for column in columns if column.dtype in (pl.String, pl.Binary, pl.List)
    ]
    if variable_size:
        size = pl.select(pl.sum_horizontal(map(_indexed_bytes, variable_size))).to_series()
        validator.reject(
            size > MAX_INDEXED_BYTES,
            f"{subject} has more than the {MAX_INDEXED_BYTES:,} bytes that an index takes",
        )


def _indexed_bytes(values: pl.Series) -> pl.Series:
    """Return the size of each value in an index, or that of its text, which may be stored."""
    text_bytes = as_display_text(values).str.len_bytes()
    if not isinstance(values.dtype, pl.List):
        return text_bytes
    item_bytes = _INDEXED_ITEM_BYTES.get(values.dtype.inner.base_type(), 0)
    return pl.select(pl.max_horizontal(text_bytes, values.list.len() * item_bytes)).to_series()


def _group_by_name(rule: Rule, frame: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    """Yield each label or type with its rows."""
    if isinstance(rule.name, str):
        yield rule.name, frame
    else:
        for (name,), rows in frame.group_by(_NAME, maintain_order=True):
            yield name, rows.drop(_NAME)


def _labels_or_types(schema: GraphSchema, rule: Rule) -> Mapping[str, Label | RelationshipType]:
    return schema.labels if isinstance(rule, NodeRule) else schema.types


def _check_schema_types(
    schema: GraphSchema, rule: Rule, frame: pl.DataFrame, validator: RowValidator
) -> None:
    """Reject the values that do not fit the type which another rule has given their property."""
    definitions = _labels_or_types(schema, rule)
    names = [rule.name] if isinstance(rule.name, str) else frame[_NAME].unique()
    for name in names:
        # An invalid name is not in the schema, and its rows have been rejected already.
        if name not in definitions:
            continue
        for column, dtype in definitions[name].dtypes.items():
            if column not in rule.properties or dtype in (pl.String, frame[column].dtype):
                continue
            errors = checked_cast(frame[column], dtype).errors
            if errors is not None:
                has_this_name = frame[_NAME] == name if _NAME in frame else True
                validator.reject(errors.is_not_null() & has_this_name, errors.clone)


def _cast_to_schema(
    schema: GraphSchema, rule: Rule, name: str, frame: pl.DataFrame
) -> pl.DataFrame:
    dtypes = _labels_or_types(schema, rule)[name].dtypes
    return pl.DataFrame(
        [
            checked_cast(column, dtypes[column.name]).series
            if column.name in rule.properties
            else column
            for column in frame
        ]
    )
