"""Refuse a sync that would delete more than a day's changes explain, or what is not its own."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from math import ceil

import polars as pl

from cormel_import.errors import CormelError
from cormel_import.formats.column_names import name_of
from cormel_import.neo4j.bolt.cypher_text import quote_name
from cormel_import.neo4j.bolt.keyed.changes import RELATIONSHIP_ID
from cormel_import.neo4j.bolt.keyed.conditions import is_in_scope
from cormel_import.neo4j.bolt.keyed.merge_clauses import stored_value
from cormel_import.neo4j.bolt.keyed.node_ids import NODE_ID
from cormel_import.neo4j.bolt.keyed.sync.deletions import UNOWNED_NAME
from cormel_import.neo4j.bolt.keyed.sync.examples import describe_nodes
from cormel_import.neo4j.bolt.keyed.sync.planner import SyncPlanner
from cormel_import.results.tables_sync import ChangeCounts

_MAX_NAMED = 5


@dataclass(frozen=True)
class DeletionLimit:
    """Allows a label or type to lose up to `count` elements, or up to a `share` if that is more."""

    count: int = 100
    share: Fraction = Fraction(1, 5)

    def allows(self, lost: int, stored: int) -> bool:
        """Return True if so many of a label's or a type's stored elements may be lost."""
        return lost <= self.count or lost <= self.share * stored

    @classmethod
    def parse(cls, value: int | float | str | None) -> "DeletionLimit":
        """Read `--max-deleted`, which sets the count, or the share as `30%` or `0.3`."""
        text = str(value).replace(" ", "")
        if value is None:
            return cls()
        if re.fullmatch("[0-9]{1,18}", text):
            return cls(count=int(text))
        if re.fullmatch(r"[0-9]{1,3}(\.[0-9]{1,18})?%?|\.[0-9]{1,18}%?", text):
            share = Fraction(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
            if share <= 1:
                return cls(share=share)
        raise CormelError(
            f"--max-deleted must be a number such as 5000, or a share such as 30%, not {value}."
        )


def find_excessive_deletions(
    counts: Mapping[str, ChangeCounts], noun: str, limit: DeletionLimit
) -> Iterator[str]:
    """Yield a refusal for each of these labels or types that would lose too much."""
    for name, changes in counts.items():
        deleted = changes["deleted"]
        stored = _count_stored(changes)
        if not limit.allows(deleted, stored):
            yield (
                f"{deleted:,} of the {stored:,} {name} {noun} would be deleted "
                f"({ceil(100 * deleted / stored)}%). If today's data is complete, "
                f"pass --max-deleted {deleted}."
            )


def find_dropped_properties(
    planner: SyncPlanner, counts: Mapping[str, ChangeCounts], limit: DeletionLimit
) -> Iterator[str]:
    """Yield a refusal for each column that is gone, if too many nodes would lose its value."""
    for label, owned in planner.ownership.labels.items():
        in_scope = is_in_scope(planner.schema.labels[label].scope)
        for column in owned.dropped_columns:
            has_value = f"{in_scope} AND {stored_value(column)} IS NOT NULL"
            cypher = f"MATCH (x:{quote_name(label)}) WHERE {has_value} RETURN count(x)"
            (lost,) = planner.session.run(cypher).value()
            if not limit.allows(lost, _count_stored(counts[label])):
                yield (
                    f"{lost:,} {label} nodes would lose the property {name_of(column)}, since "
                    "today's tables have no such column. If that is right, pass "
                    f"--max-deleted {lost}."
                )


def _count_stored(changes: ChangeCounts) -> int:
    return changes["deleted"] + changes["updated"] + changes["unchanged"] + changes["kept"]


def find_unowned_data(planner: SyncPlanner) -> Iterator[str]:
    """Yield a refusal for each label whose nodes to delete have what the source does not own."""
    for label, unowned in planner.deletions.unowned.items():
        relationships = unowned.relationships.unique(RELATIONSHIP_ID)
        parts = [
            f"the {noun} {_list_names(rows)}"
            for noun, rows in (("labels", unowned.labels), ("relationships", relationships))
            if len(rows)
        ]
        node_ids = (
            pl.concat([unowned.labels[NODE_ID], unowned.relationships[NODE_ID]]).unique().sort()
        )
        nodes = describe_nodes(planner, node_ids.head(_MAX_NAMED))
        yield (
            f"{label} nodes to delete have {' and '.join(parts)}, which the mapping does not own: "
            f"{_with_rest(nodes, len(node_ids))}. To delete those too, pass --detach."
        )


def _list_names(rows: pl.DataFrame) -> str:
    counts = rows.group_by(UNOWNED_NAME).len().sort("len", UNOWNED_NAME, descending=[True, False])
    names = [f"{name} ({count:,})" for name, count in counts.head(_MAX_NAMED).rows()]
    return _with_rest(names, len(counts))


def _with_rest(named: list[str], total: int) -> str:
    rest = f" and {total - len(named):,} more" if total > len(named) else ""
    return ", ".join(named) + rest
