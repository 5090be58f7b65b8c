"""Read the rows ahead of the load, where the graph's schema depends on their values.

That is so for labels and types that come from a column, and for numbers that are stored as text if
any of them would round, and for the length of embeddings. Most mappings have none of these, and
then nothing is read.
"""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import polars as pl

from cormel_import.engine.workers import Workers
from cormel_import.sources.tables.inference.column_types import ColumnType
from cormel_import.sources.tables.inference.scan import ScannedTable
from cormel_import.sources.tables.inference.splits import Batch
from cormel_import.sources.tables.mapping.errors import MappingError
from cormel_import.sources.tables.mapping.expressions import Expression
from cormel_import.sources.tables.transform.output_values import VECTOR, OutputValue
from cormel_import.sources.tables.transform.row_validator import RowValidator, is_valid_name
from cormel_import.sources.tables.transform.rows import TypedRows
from cormel_import.sources.tables.transform.rules import CompiledName, NodeRule, Rule, used_columns

MAX_NAMES = 1_000


class PossibleNames(NamedTuple):
    """Holds all the labels or relationship types that one rule can give."""

    # Those of its `label` or `type`, and those of its `labels`.
    primary: list[str]
    extra: list[str]


# The possible names of each rule, by the rule's number.
NamesByRule = dict[int, PossibleNames]


class _RuleCheck(NamedTuple):
    """Holds a rule to prescan, with those of its outputs whose type depends on their values."""

    rule: Rule
    uncertain_outputs: list[OutputValue]


class _PrescanTask(NamedTuple):
    batch: Batch
    columns: dict[str, ColumnType]
    checks: list[_RuleCheck]


class _Findings(NamedTuple):
    """Holds what the prescan found in one batch, or in all."""

    # The distinct names, by a rule's number and the index in its `names`.
    names: dict[tuple[int, int], set[str]]
    # Each output that has a value that would round, after its rule's number.
    rounding_outputs: set[tuple[int, OutputValue]]
    # How many embeddings have each length, by a rule's number and the property.
    vector_lengths: dict[tuple[int, str], Counter[int]]


def prescan_values(
    rules: list[Rule], tables: dict[str, ScannedTable], workers: Workers
) -> tuple[list[Rule], NamesByRule]:
    """Return the rules with the types of their outputs settled, and the names they can give."""
    tasks = _plan_tasks(rules, tables)
    results = workers.map("scan", _prescan_batch, tasks) if tasks else []
    findings = _Findings(defaultdict(set), set(), defaultdict(Counter))
    for result in results:
        findings.rounding_outputs.update(result.rounding_outputs)
        for embedding, lengths in result.vector_lengths.items():
            findings.vector_lengths[embedding] += lengths
        for (number, index), names in result.names.items():
            findings.names[number, index] |= names
            _check_name_count(rules[number].names[index], len(findings.names[number, index]))
    settled = [_settle_types(rule, findings) for rule in rules]
    return settled, {rule.number: _possible_names(rule, findings) for rule in rules}


def _plan_tasks(rules: list[Rule], tables: dict[str, ScannedTable]) -> list[_PrescanTask]:
    """Return a task for each batch of each source that has a rule to prescan."""
    checks_by_source: dict[str, list[_RuleCheck]] = defaultdict(list)
    for rule in rules:
        columns = tables[rule.entry.source].columns
        uncertain = [output for output in rule.outputs if output.type_depends_on_values(columns)]
        has_dynamic_name = any(isinstance(name, Expression) for name in rule.names)
        if uncertain or has_dynamic_name or _embeddings(rule):
            checks_by_source[rule.entry.source].append(_RuleCheck(rule, uncertain))
    return [
        _PrescanTask(batch, tables[source].columns, checks)
        for source, checks in checks_by_source.items()
        for batch in tables[source].batches()
    ]


def _prescan_batch(task: _PrescanTask) -> _Findings:
    wanted = used_columns(check.rule for check in task.checks)
    rows = TypedRows.read(task.batch, task.columns, wanted)
    findings = _Findings({}, set(), {})
    for rule, uncertain_outputs in task.checks:
        validator = RowValidator(rows, rule.where)
        for output in uncertain_outputs:
            if not output.numbers_fit(validator.rows):
                findings.rounding_outputs.add((rule.number, output))
        for column in _embeddings(rule):
            lengths = rule.properties[column].evaluate(validator.rows).series.list.len()
            counts = lengths.filter(lengths > 0).alias("length").value_counts()
            findings.vector_lengths[rule.number, column] = Counter(dict(counts.rows()))
        for index, name in enumerate(rule.names):
            if isinstance(name, str):
                continue
            is_primary = index == 0
            values = (
                validator.evaluate_names(name)
                if is_primary
                else _extra_labels(rule, name, validator)
            )
            distinct = values.unique().to_frame("name").filter(is_valid_name(pl.col("name")))
            _check_name_count(name, len(distinct))
            findings.names[rule.number, index] = set(distinct["name"])
    return findings


def _embeddings(rule: Rule) -> list[str]:
    return [column for column, output in rule.properties.items() if output.read_as == VECTOR]


def _extra_labels(rule: Rule, expression: Expression, validator: RowValidator) -> pl.Series:
    """Return the extra labels that an expression gives, less any that repeat a row's own label."""
    primary = rule.name if isinstance(rule.name, str) else validator.evaluate_names(rule.name)
    labels = pl.DataFrame({"extra": validator.evaluate_label_lists(expression)})
    labels = labels.with_columns(primary=pl.lit(primary)).explode("extra", empty_as_null=False)
    return labels.filter(pl.col("extra") != pl.col("primary"))["extra"]


def _settle_types(rule: Rule, findings: _Findings) -> Rule:
    """Return the rule with `fits_number_type` set in each of its outputs, and `vector_lengths`."""

    def settle(output: OutputValue) -> OutputValue:
        would_round = (rule.number, output) in findings.rounding_outputs
        return replace(output, fits_number_type=not would_round)

    if isinstance(rule, NodeRule):
        lengths = {
            column: dict(findings.vector_lengths[rule.number, column])
            for column in _embeddings(rule)
        }
        rule = replace(rule, vector_lengths=lengths)
    return rule.map_outputs(settle)


def _possible_names(rule: Rule, findings: _Findings) -> PossibleNames:
    primary, *extra = (
        [name] if isinstance(name, str) else sorted(findings.names[rule.number, index])
        for index, name in enumerate(rule.names)
    )
    return PossibleNames(primary, list(chain.from_iterable(extra)))


def _check_name_count(name: CompiledName, count: int) -> None:
    if isinstance(name, Expression) and count > MAX_NAMES:
        raise MappingError(
            name.written.location,
            f"{name.written.text} gives more than the limit of {MAX_NAMES:,} labels or types. "
            "So many values belong in a property",
        )
