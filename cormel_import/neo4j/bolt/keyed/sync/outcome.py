"""Sum up a sync's plan: its counts, and any reasons why it must not be carried out."""

from dataclasses import dataclass

from cormel_import.neo4j.bolt.keyed.changes import Change
from cormel_import.neo4j.bolt.keyed.sync.guards import (
    DeletionLimit,
    find_dropped_properties,
    find_excessive_deletions,
    find_overwritten_data,
    find_respelt_keys,
    find_unowned_data,
)
from cormel_import.neo4j.bolt.keyed.sync.planner import SyncPlanner
from cormel_import.neo4j.bolt.keyed.sync.unique_values import check_unique_values
from cormel_import.results.tables_sync import ChangeCounts


@dataclass(frozen=True)
class SyncOutcome:
    """Holds the fields of a `TablesSyncResult` that come from the plan."""

    nodes: dict[str, ChangeCounts]
    relationships: dict[str, ChangeCounts]
    detached: dict[str, int]
    refusals: list[str]


def review_plan(planner: SyncPlanner, limit: DeletionLimit, detach: bool) -> SyncOutcome:
    """Count the planned changes and apply the guards. `detach` adds the unowned deletions."""
    nodes = {label: _count_nodes(planner, label) for label in planner.schema.labels}
    # Another's label is listed only if `missing: create` adds to it.
    owned = planner.ownership.labels
    nodes = {
        label: counts for label, counts in nodes.items() if label in owned or counts["created"]
    }
    relationships = {name: _count_relationships(planner, name) for name in planner.schema.types}
    refusals = [
        *find_respelt_keys(planner, nodes, limit),
        *find_excessive_deletions(nodes, "nodes", limit),
        *find_excessive_deletions(relationships, "relationships", limit),
        *find_dropped_properties(planner, nodes, limit),
    ]
    detached = {}
    if detach:
        detached = planner.deletions.detach()
    else:
        refusals = [
            *planner.ownership.takeovers,
            *find_overwritten_data(planner),
            *refusals,
            *find_unowned_data(planner),
        ]
    if not refusals:
        check_unique_values(planner)
    return SyncOutcome(nodes, relationships, detached, refusals)


def _count_nodes(planner: SyncPlanner, label: str) -> ChangeCounts:
    count = planner.changes.count
    created = count(label, Change.CREATE_NODES)
    updated = count(label, Change.OVERWRITE_NODES, Change.FILL_NODES)
    left_as_stored = planner.nodes_left_as_stored[label]
    return ChangeCounts(
        created=created,
        updated=updated,
        deleted=count(label, Change.DELETE_NODES, Change.REMOVE_LABEL),
        unchanged=planner.node_rows[label] - created - updated - left_as_stored,
        kept=planner.deletions.kept_nodes[label] + left_as_stored,
    )


def _count_relationships(planner: SyncPlanner, type_name: str) -> ChangeCounts:
    count = planner.changes.count
    created = count(type_name, Change.CREATE_RELATIONSHIPS)
    updated = count(type_name, Change.OVERWRITE_RELATIONSHIPS)
    left_as_stored = planner.rows_left_as_stored[type_name]
    return ChangeCounts(
        created=created,
        updated=updated,
        deleted=count(type_name, Change.DELETE_RELATIONSHIPS),
        unchanged=planner.relationship_rows[type_name] - created - updated - left_as_stored,
        kept=planner.deletions.kept_relationships[type_name],
    )
