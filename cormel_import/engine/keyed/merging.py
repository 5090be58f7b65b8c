"""Merge the rows that have one key, by their properties' rules.

Merging goes in two steps, so that a key with any number of rows has only one per part afterwards:
`merge_part` on each part, and `merge_parts` on what that gave, in input order. Rows that must agree
go through `agree` instead.
"""

from collections.abc import Callable, Iterable, Mapping

import polars as pl

from cormel_import.engine.keyed.digests import digest, number
from cormel_import.engine.keyed.parts import DETAIL
from cormel_import.graph.schema import VALUE, WHEN, Property, Repeats
from cormel_import.graph.tables import ID
from cormel_import.graph.values import as_words

_VOTES, _GROUP, _IS_SETTLED = "votes", ":group", ":is settled"
_RULES: dict[Repeats, Callable[[pl.Expr], pl.Expr]] = {
    Repeats.FIRST: lambda values: values.first(ignore_nulls=True),
    Repeats.AGREED: lambda values: values.first(ignore_nulls=True),
    Repeats.LAST: lambda values: values.last(ignore_nulls=True),
    Repeats.SUM: lambda values: values.sum(),
    Repeats.ALL: lambda lists: lists.explode().drop_nulls().unique(maintain_order=True),
    Repeats.NEWEST: lambda dated: dated.sort_by(dated.struct[WHEN], maintain_order=True).last(
        ignore_nulls=True
    ),
}


def merge_part(
    rows: pl.DataFrame, key: list[str], properties: Mapping[str, Property]
) -> pl.DataFrame:
    """A property that goes by the commonest value becomes a list of its values and their votes."""
    merged = _merge_plain(rows, key, properties)
    for name in _named(properties, Repeats.COMMONEST):
        votes = rows.select(*key, pl.col(name).alias(VALUE), pl.lit(1, pl.Int64).alias(_VOTES))
        lists = _counted(votes, key).group_by(key).agg(pl.struct(VALUE, _VOTES).alias(name))
        merged = merged.join(lists, on=key, how="left", maintain_order="left")
    return merged


def merge_parts(
    rows: pl.DataFrame, key: list[str], properties: Mapping[str, Property]
) -> pl.DataFrame:
    """A row per key, in the order in which the keys first come."""
    merged = _merge_plain(rows, key, properties)
    for name in _named(properties, Repeats.COMMONEST):
        votes = rows.select(*key, name).explode(name, empty_as_null=False).unnest(name)
        winner = pl.col(VALUE).get(pl.col(_VOTES).arg_max())
        winners = _counted(votes, key).group_by(key).agg(winner.alias(name))
        merged = merged.join(winners, on=key, how="left", maintain_order="left")
    return merged.select(*key, *properties)


def settled(rows: pl.DataFrame, properties: Mapping[str, Property]) -> pl.DataFrame:
    """Without the times that served only to find the newest values."""
    dated = _named(properties, Repeats.NEWEST)
    return rows.with_columns(pl.col(name).struct[VALUE].alias(name) for name in dated)


def agree(
    batches: Iterable[pl.DataFrame], properties: Mapping[str, Property]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Merge rows by ID, but for those that contradict the accepted rows before them.

    Return the nodes, and the refused rows: each with a DETAIL in place of its properties.
    """
    names, nodes, refused = _named(properties, Repeats.AGREED), pl.DataFrame(), []
    for batch in batches:
        rows = pl.concat([nodes, batch], how="diagonal")
        # All rows before a node's first clash are accepted, so whatever contradicts those is not.
        # Each round thus settles another property of each node that still has a clash.
        while (clashes := rows.select(_clashes(names)).to_series()).any():
            rows = rows.with_columns(clashes.alias(_IS_SETTLED))
            rows = rows.with_columns(pl.col(_IS_SETTLED).cum_sum().over(ID) == 0)
            rows = rows.with_columns(_detail(rows, names)).drop(_IS_SETTLED)
            refused.append(rows.drop_nulls(DETAIL).drop(*properties))
            rows = rows.filter(pl.col(DETAIL).is_null()).drop(DETAIL)
        nodes = _merge_plain(rows, [ID], properties)
    return nodes, pl.concat(refused, how="diagonal") if refused else pl.DataFrame()


def _clashes(names: list[str]) -> pl.Expr:
    differs = (pl.col(n) != pl.col(n).first(ignore_nulls=True).over(ID) for n in names)
    return pl.any_horizontal(differs).fill_null(False)


def _detail(rows: pl.DataFrame, names: list[str]) -> pl.Series:
    """For each row that differs from the settled rows of its node: in what, and from what."""
    kept = rows.select(
        pl.when(_IS_SETTLED).then(n).first(ignore_nulls=True).over(ID) for n in names
    )
    details = (
        pl.when(rows[name] != kept[name]).then(pl.lit(f"{name}\n") + as_words(kept[name]))
        for name in names
        if (rows[name] != kept[name]).any()
    )
    return pl.select(pl.coalesce(details).alias(DETAIL)).to_series()


def _named(properties: Mapping[str, Property], rule: Repeats) -> list[str]:
    return [name for name, p in properties.items() if p.repeats == rule]


def _merge_plain(
    rows: pl.DataFrame, key: list[str], properties: Mapping[str, Property]
) -> pl.DataFrame:
    plain = {name: p.repeats for name, p in properties.items() if p.repeats in _RULES}
    numbers, firsts = number(digest(rows.select(key)))
    merged = rows.select(*key, *plain)
    if len(firsts) == len(rows):
        return merged
    # Grouping is slow, and a first value that is never null needs none.
    is_first = (Repeats.FIRST, Repeats.AGREED)
    chosen = {
        n: _RULES[rule](pl.col(n))
        for n, rule in plain.items()
        if rule not in is_first or rows[n].has_nulls()
    }
    if not chosen:
        return merged[firsts]
    groups = merged.group_by(pl.Series(_GROUP, numbers)).agg(**chosen).sort(_GROUP)
    return merged[firsts].with_columns(groups.drop(_GROUP))


def _counted(votes: pl.DataFrame, key: list[str]) -> pl.DataFrame:
    given = votes.drop_nulls(VALUE)
    return given.group_by(*key, VALUE, maintain_order=True).agg(pl.col(_VOTES).sum())
