"""Merge the rows that have one key, by their properties' rules.

Merging goes in two steps, so that a key with any number of rows has only one per part afterwards:
`merge_part` on each part, and `merge_parts` on what that gave, in input order.
"""

from collections.abc import Mapping

import polars as pl

from cormel_import.graph.schema import Property, Repeats

_VALUE, _VOTES = "value", "votes"


def merge_part(
    rows: pl.DataFrame, key: list[str], properties: Mapping[str, Property]
) -> pl.DataFrame:
    """A property that goes by the commonest value becomes a list of its values and their votes."""
    missing = {name: p.dtype for name, p in properties.items() if name not in rows.columns}
    rows = rows.with_columns(pl.lit(None, dtype).alias(name) for name, dtype in missing.items())
    rows = rows.select(*key, *(pl.col(name).cast(p.dtype) for name, p in properties.items()))
    merged = _merge_plain(rows, key, properties)
    for name in _voted(properties):
        votes = rows.select(*key, pl.col(name).alias(_VALUE), pl.lit(1, pl.Int64).alias(_VOTES))
        lists = _counted(votes, key).group_by(key).agg(pl.struct(_VALUE, _VOTES).alias(name))
        merged = merged.join(lists, on=key, how="left", maintain_order="left")
    return merged


def merge_parts(
    rows: pl.DataFrame, key: list[str], properties: Mapping[str, Property]
) -> pl.DataFrame:
    """A row per key, in the order in which the keys first come."""
    merged = _merge_plain(rows, key, properties)
    for name in _voted(properties):
        votes = rows.select(*key, name).explode(name, empty_as_null=False).unnest(name)
        winner = pl.col(_VALUE).get(pl.col(_VOTES).arg_max())
        winners = _counted(votes, key).group_by(key).agg(winner.alias(name))
        merged = merged.join(winners, on=key, how="left", maintain_order="left")
    return merged.select(*key, *properties)


def _voted(properties: Mapping[str, Property]) -> list[str]:
    return [name for name, p in properties.items() if p.repeats == Repeats.COMMONEST]


def _merge_plain(
    rows: pl.DataFrame, key: list[str], properties: Mapping[str, Property]
) -> pl.DataFrame:
    chosen = {}
    for name, p in properties.items():
        if p.repeats == Repeats.FIRST:
            chosen[name] = pl.col(name).first(ignore_nulls=True)
        elif p.repeats == Repeats.LAST:
            chosen[name] = pl.col(name).last(ignore_nulls=True)
    if not chosen:
        return rows.select(key).unique(keep="first", maintain_order=True)
    return rows.group_by(key, maintain_order=True).agg(**chosen)


def _counted(votes: pl.DataFrame, key: list[str]) -> pl.DataFrame:
    given = votes.drop_nulls(_VALUE)
    return given.group_by(*key, _VALUE, maintain_order=True).agg(pl.col(_VOTES).sum())
