"""Why the engine refused a row, in words; and the row and a few keys, for the user to see."""

from collections.abc import Collection, Iterator

import polars as pl

from cormel_import.engine.keyed.parts import DETAIL, ROW, WHY, Why
from cormel_import.formats.column_names import name_of
from cormel_import.formats.tabular.chunks import REASON
from cormel_import.graph.schema import GraphSchema
from cormel_import.graph.tables import END_KEY, START_KEY, key_columns
from cormel_import.graph.values import as_json
from cormel_import.sources.tables.transform.rows import Rows, fault, shown
from cormel_import.sources.tables.transform.rules import LinkRule, NodeRule, Rule, columns_of
from cormel_import.sources.tables.transform.split_reader import Job, apply_rule

_KEYS_SHOWN = 3
_ENDINGS = {
    Why.NO_NODE: "matches no {}",
    Why.SEVERAL_NODES: "matches nodes of several labels",
    Why.OWN_NODE_REFUSED: "is the {} for which this row is set aside",
}


def engine_reasons(rule: Rule, refused: pl.DataFrame, kept: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """ROW and REASON. `kept` is what the rule gave the engine."""
    rows = refused.join(kept, on=ROW, maintain_order="left")
    if isinstance(rule, NodeRule):
        parts = pl.col(DETAIL).str.splitn("\n", 2).struct
        rows = rows.with_columns(parts[0].alias(WHY), parts[1].alias(DETAIL))
        for (name,), some in rows.group_by(WHY, maintain_order=True):
            is_text = name in some and some[name].dtype == pl.String
            kept_value = (
                shown(some[DETAIL]) if is_text else shown(some[DETAIL]).str.slice(1).str.head(-1)
            )
            reason = (
                "the key "
                + _key(some, rule.key)
                + f" already has the {name_of(name)} "
                + kept_value
            )
            words = reason + ", not " + shown(some[name]) if name in some else reason
            kind = f"its key already has another {name_of(name)}"
            yield some.select(ROW, fault(kind, words).alias(REASON))
        return
    for (why, side), some in rows.group_by(WHY, DETAIL, maintain_order=True):
        label = (rule.entry.start if side == "start" else rule.entry.end).label or "node"
        ending = _ENDINGS[why].format(label)
        words = f"its {side} " + _key(some, _end_columns(rule, side)) + f" {ending}"
        yield some.select(ROW, fault(f"its {side} {ending}", words).alias(REASON))


def as_record(rows: pl.DataFrame, count: int) -> pl.Series:
    """Return each of `count` rows as a JSON object."""
    if not rows.width:
        return pl.repeat("{}", count, eager=True)
    records = rows.to_struct().struct.rename_fields([name_of(column) for column in rows.columns])
    return pl.select(as_json(pl.lit(records), records.dtype)).to_series()


def sample_keys(
    schema: GraphSchema,
    jobs: list[Job],
    labels: Collection[str] = (),
    rule: LinkRule | None = None,
    side: str = "",
) -> str:
    """The first few keys of these labels' nodes, or of one side of a rule."""
    for job in jobs:
        for own in (
            own for own in job.rules if own is rule or (labels and isinstance(own, NodeRule))
        ):
            if isinstance(own, NodeRule) and isinstance(own.name, str) and own.name not in labels:
                continue
            applied = apply_rule(schema, own, Rows.read(job.split, job.columns, columns_of(own))[0])
            for name, rows in applied.tables.items():
                if own is rule or name in labels:
                    columns = own.key if isinstance(own, NodeRule) else _end_columns(own, side)
                    distinct = rows.select(columns).unique(maintain_order=True).head(_KEYS_SHOWN)
                    return ", ".join(_key(distinct, columns))
    return ""


def _end_columns(rule: LinkRule, side: str) -> list[str]:
    if side == "start":
        return key_columns(START_KEY, len(rule.start.values))
    return key_columns(END_KEY, len(rule.end.values))


def _key(rows: pl.DataFrame, columns: list[str]) -> pl.Series:
    values = pl.select(
        pl.concat_str([shown(rows[name]) for name in columns], separator=", ")
    ).to_series()
    return values if len(columns) == 1 else "(" + values + ")"
