"""Merge the rows that have the same key, by the merge rules of their properties.

Merging has two stages, so that even a key with very many rows is shuffled as one row per part:
`merge_within_part` runs on each part, and `merge_across_parts` on its results, in input order.
Labels whose rows must agree go through `merge_agreeing` instead.
"""

from collections.abc import Callable, Iterable, Mapping

import polars as pl

from cormel_import.engine.keyed.digests import digest_keys, number_distinct
from cormel_import.engine.keyed.parts import DETAIL
from cormel_import.graph.schema import VALUE, WHEN, MergeRule, Property
from cormel_import.graph.tables import ID
from cormel_import.graph.values import as_display_text

_VOTES = "votes"
_GROUP = ":group"
_IS_ACCEPTED = ":is settled"
_AGGREGATIONS: dict[MergeRule, Callable[[pl.Expr], pl.Expr]] = {
    MergeRule.FIRST: lambda values: values.first(ignore_nulls=True),
    MergeRule.AGREED: lambda values: values.first(ignore_nulls=True),
    MergeRule.LAST: lambda values: values.last(ignore_nulls=True),
    MergeRule.SUM: lambda values: values.sum(),
    MergeRule.ALL: lambda lists: lists.explode().drop_nulls().unique(maintain_order=True),
    MergeRule.NEWEST: lambda dated: dated.sort_by(dated.struct[WHEN], maintain_order=True).last(
        ignore_nulls=True
    ),
}


def merge_within_part(
    rows: pl.DataFrame, key: list[str], properties: Mapping[str, Property]
) -> pl.DataFrame:
    """Merge one part's rows to a row per key.

    A MOST_COMMON property cannot be decided yet, so it becomes a list of values and their counts.
    """
    merged = _merge_simple_rules(rows, key, properties)
    for name in _names_with_rule(properties, MergeRule.MOST_COMMON):
        votes = rows.select(*key, pl.col(name).alias(VALUE), pl.lit(1, pl.Int64).alias(_VOTES))
        lists = _sum_votes(votes, key).group_by(key).agg(pl.struct(VALUE, _VOTES).alias(name))
        merged = merged.join(lists, on=key, how="left", maintain_order="left")
    return merged


def merge_across_parts(
    rows: pl.DataFrame, key: list[str], properties: Mapping[str, Property]
) -> pl.DataFrame:
    """Merge the results of `merge_within_part` to a row per key, in order of first appearance."""
    merged = _merge_simple_rules(rows, key, properties)
    for name in _names_with_rule(properties, MergeRule.MOST_COMMON):
        votes = rows.select(*key, name).explode(name, empty_as_null=False).unnest(name)
        winner = pl.col(VALUE).get(pl.col(_VOTES).arg_max())
        winners = _sum_votes(votes, key).group_by(key).agg(winner.alias(name))
        merged = merged.join(winners, on=key, how="left", maintain_order="left")
    return merged.select(*key, *properties)


def drop_merge_times(rows: pl.DataFrame, properties: Mapping[str, Property]) -> pl.DataFrame:
    """Replace each NEWEST property's struct with its value, now that its time is not needed."""
    names = _names_with_rule(properties, MergeRule.NEWEST)
    return rows.with_columns(pl.col(name).struct[VALUE].alias(name) for name in names)


def merge_agreeing(
    batches: Iterable[pl.DataFrame], properties: Mapping[str, Property]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Merge rows by ID, and reject those that contradict the accepted rows before them.

    Return the nodes and the rejected rows, which have a DETAIL in place of their properties.
    """
    names = _names_with_rule(properties, MergeRule.AGREED)
    nodes = pl.DataFrame()
    rejected = []
    for batch in batches:
        rows = pl.concat([nodes, batch], how="diagonal")
        # All rows before a node's first conflict are accepted, so whatever contradicts them is
        # rejected. Each round thus fixes another property of each node that still has a conflict.
        while (conflicts := rows.select(_has_conflict(names)).to_series()).any():
            rows = rows.with_columns(conflicts.alias(_IS_ACCEPTED))
            rows = rows.with_columns(pl.col(_IS_ACCEPTED).cum_sum().over(ID) == 0)
            rows = rows.with_columns(_describe_conflicts(rows, names)).drop(_IS_ACCEPTED)
            rejected.append(rows.drop_nulls(DETAIL).drop(*properties))
            rows = rows.filter(pl.col(DETAIL).is_null()).drop(DETAIL)
        nodes = _merge_simple_rules(rows, [ID], properties)
    return nodes, pl.concat(rejected, how="diagonal") if rejected else pl.DataFrame()


def _has_conflict(names: list[str]) -> pl.Expr:
    """Test whether a row differs from its node's first value in one of these properties."""
    differs = (pl.col(name) != pl.col(name).first(ignore_nulls=True).over(ID) for name in names)
    return pl.any_horizontal(differs).fill_null(False)


def _describe_conflicts(rows: pl.DataFrame, names: list[str]) -> pl.Series:
    """Return a DETAIL for each row that differs from its node's accepted rows, or else null."""
    accepted = rows.select(
        pl.when(_IS_ACCEPTED).then(name).first(ignore_nulls=True).over(ID) for name in names
    )
    details = (
        pl.when(rows[name] != accepted[name]).then(
            pl.lit(f"{name}\n") + as_display_text(accepted[name])
        )
        for name in names
        if (rows[name] != accepted[name]).any()
    )
    return pl.select(pl.coalesce(details).alias(DETAIL)).to_series()


def _names_with_rule(properties: Mapping[str, Property], rule: MergeRule) -> list[str]:
    return [name for name, definition in properties.items() if definition.merge_rule == rule]


def _merge_simple_rules(
    rows: pl.DataFrame, key: list[str], properties: Mapping[str, Property]
) -> pl.DataFrame:
    """Merge to a row per key, leaving out the MOST_COMMON properties."""
    rules = {
        name: definition.merge_rule
        for name, definition in properties.items()
        if definition.merge_rule in _AGGREGATIONS
    }
    numbers, first_rows = number_distinct(digest_keys(rows.select(key)))
    merged = rows.select(*key, *rules)
    if len(first_rows) == len(rows):
        return merged
    # Grouping is slow, and a first value that is never null needs none.
    first_wins = (MergeRule.FIRST, MergeRule.AGREED)
    aggregations = {
        name: _AGGREGATIONS[rule](pl.col(name))
        for name, rule in rules.items()
        if rule not in first_wins or rows[name].has_nulls()
    }
    if not aggregations:
        return merged[first_rows]
    groups = merged.group_by(pl.Series(_GROUP, numbers)).agg(**aggregations).sort(_GROUP)
    return merged[first_rows].with_columns(groups.drop(_GROUP))


def _sum_votes(votes: pl.DataFrame, key: list[str]) -> pl.DataFrame:
    """Add up the votes for each value of each key."""
    non_null = votes.drop_nulls(VALUE)
    return non_null.group_by(*key, VALUE, maintain_order=True).agg(pl.col(_VOTES).sum())
