"""What the schema must know of the values: the labels and types they give, and what rounds."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

import polars as pl

from cormel_import.engine.workers import Workers
from cormel_import.sources.tables.inference.column_types import Column
from cormel_import.sources.tables.inference.reshaping import Split
from cormel_import.sources.tables.inference.scan import Table
from cormel_import.sources.tables.mapping.errors import Mistake
from cormel_import.sources.tables.mapping.expressions import Value
from cormel_import.sources.tables.transform.row_validator import Sieve, is_name
from cormel_import.sources.tables.transform.rows import Rows
from cormel_import.sources.tables.transform.rules import Rule, columns_of
from cormel_import.sources.tables.transform.storage_types import Output

MAX_NAMES = 1_000

# By a rule's number, and then for its label or type and each further label: all that it can be.
Names = dict[int, list[list[str]]]
_Questions = list[tuple[Rule, list[Output]]]


def look_ahead(
    rules: list[Rule], tables: dict[str, Table], workers: Workers
) -> tuple[list[Rule], Names]:
    """Most mappings leave nothing to ask, and then nothing is read."""
    questions: dict[str, _Questions] = defaultdict(list)
    for rule in rules:
        doubts = [own for own in rule.outputs if own.is_in_doubt(tables[rule.entry.source].columns)]
        if doubts or any(isinstance(name, Value) for name in rule.names):
            questions[rule.entry.source].append((rule, doubts))
    jobs = [
        (split, tables[name].columns, own)
        for name, own in questions.items()
        for split in tables[name].splits
    ]
    found: dict[tuple[int, int], set[str]] = defaultdict(set)
    rounding: set[tuple[int, Output]] = set()
    for names, outputs in workers.map("survey", _answer, jobs) if jobs else ():
        rounding |= outputs
        for (number, position), some in names.items():
            found[number, position] |= some
            _check_count(rules[number].names[position], len(found[number, position]))

    def settled(number: int, output: Output) -> Output:
        return replace(output, fits=(number, output) not in rounding)

    return [rule.changed(partial(settled, rule.number)) for rule in rules], {
        rule.number: [
            [n] if isinstance(n, str) else sorted(found[rule.number, p])
            for p, n in enumerate(rule.names)
        ]
        for rule in rules
    }


def _answer(
    job: tuple[Split, dict[str, Column], _Questions],
) -> tuple[dict[tuple[int, int], set[str]], set[tuple[int, Output]]]:
    split, columns, questions = job
    rows, _ = Rows.read(split, columns, {c for rule, _ in questions for c in columns_of(rule)})
    names, rounding = {}, set()
    for rule, doubts in questions:
        sieve = Sieve(rows, rule.where)
        rounding |= {(rule.number, output) for output in doubts if not output.fits_in(sieve.rows)}
        for position, name in enumerate(rule.names):
            if isinstance(name, Value):
                given = _further_labels(rule, name, sieve) if position else sieve.names(name)
                distinct = given.unique().to_frame("name").filter(is_name(pl.col("name")))
                _check_count(name, len(distinct))
                names[rule.number, position] = set(distinct["name"])
    return names, rounding


def _further_labels(rule: Rule, value: Value, sieve: Sieve) -> pl.Series:
    """Return the labels that a value gives, but for a row's own label, which it may repeat."""
    first = rule.name if isinstance(rule.name, str) else sieve.names(rule.name)
    labels = pl.DataFrame({"further": sieve.name_lists(value)}).with_columns(first=pl.lit(first))
    labels = labels.explode("further", empty_as_null=False)
    return labels.filter(pl.col("further") != pl.col("first"))["further"]


def _check_count(name: str | Value, count: int) -> None:
    if isinstance(name, Value) and count > MAX_NAMES:
        raise Mistake(
            name.given.at,
            f"{name.given.text} gives more than the limit of {MAX_NAMES:,} labels or types. "
            "So many values belong in a property",
        )
