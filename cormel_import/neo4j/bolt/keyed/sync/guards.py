"""Refuse a sync that would delete more than a day's changes explain, or what is not its own.

These guards need the plan, and `outcome.review_plan` applies them. Those that need only the files
and the load record are in `sources.tables.sync`, as `source_checks` and `takeovers`.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from math import ceil

import polars as pl

from cormel_import.errors import CormelError
from cormel_import.formats.column_names import name_of
from cormel_import.graph.tables import LABELS
from cormel_import.neo4j.bolt.cypher_text import quote_name
from cormel_import.neo4j.bolt.keyed.changes import RELATIONSHIP_ID, Change
from cormel_import.neo4j.bolt.keyed.comparisons import identity_tests, surplus_labels
from cormel_import.neo4j.bolt.keyed.conditions import is_in_scope, match_by_id
from cormel_import.neo4j.bolt.keyed.merge_clauses import stored_value
from cormel_import.neo4j.bolt.keyed.node_ids import NODE_ID
from cormel_import.neo4j.bolt.keyed.sync.deletions import UNOWNED_NAME
from cormel_import.neo4j.bolt.keyed.sync.examples import describe_nodes
from cormel_import.neo4j.bolt.keyed.sync.planner import SyncPlanner
from cormel_import.neo4j.bolt.rows import RowParameters
from cormel_import.results.tables_sync import ChangeCounts

_MAX_NAMED = 5
_DEFAULT_MAX_DELETED = 100


@dataclass(frozen=True)
class DeletionLimit:
    """Allows a label or type to lose up to `count` elements, or up to a `share` if that is more."""

    # None if the user has given no number.
    count: int | None = None
    share: Fraction = Fraction(1, 5)

    def allows(self, lost: int, stored: int, default_count: int = _DEFAULT_MAX_DELETED) -> bool:
        """Return True if so many of a label's or a type's stored elements may be lost."""
        count = default_count if self.count is None else self.count
        return lost <= count or lost <= self.share * stored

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


def find_respelt_keys(
    planner: SyncPlanner, counts: Mapping[str, ChangeCounts], limit: DeletionLimit
) -> Iterator[str]:
    """Yield a refusal for each label whose keys seem to be spelt anew, as when 007 becomes 7.

    That is no day's change, so even a small label is held to the limit's share.
    """
    for label, owned in planner.ownership.labels.items():
        deleted = counts[label]["deleted"]
        stored = _count_stored(counts[label])
        is_replaced = owned.has_retyped_key and counts[label]["created"] > 0
        if is_replaced and not limit.allows(deleted, stored, default_count=0):
            key = ", ".join(map(name_of, planner.schema.labels[label].key))
            yield (
                f"The key of {label} ({key}) reads as another type today, and {deleted:,} of the "
                f"{stored:,} stored keys match no row. A spreadsheet may have respelt them. Export "
                "the table again, or give the source `types` and any `date_order`. To replace "
                f"those nodes, pass --max-deleted {deleted}."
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


def find_overwritten_data(planner: SyncPlanner) -> Iterator[str]:
    """Yield a refusal for each new column or extra label that would replace what users added."""
    for label, owned in planner.ownership.labels.items():
        for column in owned.new_columns:
            if count := _count_replaced_values(planner, label, column):
                yield (
                    f"The new column {name_of(column)} would change or remove that property on "
                    f"{count:,} of the {label} nodes, which did not get it from this mapping. List "
                    "the entry's `properties` without it or, to take it over, pass --detach."
                )
        for extra_label in owned.new_labels:
            if count := _count_removed_labels(planner, label, extra_label):
                yield (
                    f"A row gives the label {extra_label}, so it would be removed from {count:,} "
                    f"of the {label} nodes, which no recorded load of this mapping gave it to. "
                    "Correct the row or, to take the label over, pass --detach."
                )


def _count_replaced_values(planner: SyncPlanner, label: str, column: str) -> int:
    dtypes = planner.ownership.labels[label].dtypes
    count = 0
    for change in (Change.OVERWRITE_NODES, Change.FILL_NODES):
        for table in planner.changes.tables(change, label):
            rows = RowParameters.from_frame(
                table.select(name for name in (NODE_ID, column) if name in table)
            )
            new, is_identical = identity_tests(rows, dtypes).get(name_of(column), ("null", "false"))
            is_replaced = f"{stored_value(column)} IS NOT NULL AND NOT {is_identical}"
            if change == Change.FILL_NODES:
                is_replaced += f" AND {new} IS NOT NULL"
            count += len(planner.runner.collect(rows, f"{match_by_id(rows)} AND {is_replaced}"))
    return count


def _count_removed_labels(planner: SyncPlanner, label: str, extra_label: str) -> int:
    count = 0
    for table in planner.changes.tables(Change.OVERWRITE_NODES, label):
        rows = RowParameters.from_frame(
            table.select(name for name in (NODE_ID, LABELS) if name in table)
        )
        is_removed = f"{surplus_labels(rows, [extra_label])} <> []"
        count += len(planner.runner.collect(rows, f"{match_by_id(rows)} AND {is_removed}"))
    return count


def _list_names(rows: pl.DataFrame) -> str:
    counts = rows.group_by(UNOWNED_NAME).len().sort("len", UNOWNED_NAME, descending=[True, False])
    names = [f"{name} ({count:,})" for name, count in counts.head(_MAX_NAMED).rows()]
    return _with_rest(names, len(counts))


def _with_rest(named: list[str], total: int) -> str:
    rest = f" and {total - len(named):,} more" if total > len(named) else ""
    return ", ".join(named) + rest
