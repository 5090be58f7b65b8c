"""Refuse options that would have no effect beside the others, and outputs of the wrong format."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from cormel_import.errors import CormelError
from cormel_import.files.extensions import check_file_ending

# An option, and those of which it needs one. A rule holds for the commands that have all of them.
_NEEDS = [
    ("seed", ["sample"]),
    ("graph", ["endpoint"]),
    ("graph_store", ["endpoint"]),
    ("database", ["append", "uri"]),
]
# An empty one would choose everything, where its caller means nothing.
_LISTS_OF_IDS = ("trace_ids", "dcx_ids")
_FOR_A_NEW_DATABASE = (
    "replace",
    "conf",
    "csv",
    "plot",
    "neo4j_version",
    "neo4j_home",
    "docker",
    "skip_estimate",
)
# By the class of a command's options, or None for every command, and the option.
_ENDINGS = {
    (None, "unmatched"): (".csv",),
    (None, "centrality"): (".csv",),
    ("IncidentReport", "out"): (".html", ".htm"),
    ("TablesDraft", "out"): (".yaml", ".yml"),
    ("DbDump", "out"): (".dump", ".db"),
}


def check_combination(command: str, given: Mapping[str, Any], flags: Mapping[str, str]) -> None:
    """Check the `given` arguments of a command. `flags` spells each option that it has."""
    used = {name for name, value in given.items() if value is not False and not _is_empty(value)}
    for name, needed in _NEEDS:
        if name in used and flags.keys() >= set(needed) and used.isdisjoint(needed):
            others = " or ".join(flags[other] for other in needed)
            raise CormelError(f"{flags[name]} goes with {others}.")
    for name in _LISTS_OF_IDS:
        if name in given and name not in used:
            raise CormelError(f"{flags[name]} ({name}) is empty. To take every id, leave it out.")
    _check_database(used, flags)
    if {"workers", "scheduler"} <= used:
        raise CormelError("--workers cannot go with --scheduler: the cluster has its own workers.")
    for (owner, name), endings in _ENDINGS.items():
        if owner in (None, command) and name in used:
            check_file_ending(Path(given[name]), endings, flags[name])


def _check_database(used: Collection[str], flags: Mapping[str, str]) -> None:
    if "db" in used and "uri" in used:
        raise CormelError("Name the database with --db or with --uri, not both.")
    if "append" in flags and ("append" in used or "uri" in used):
        for name in _FOR_A_NEW_DATABASE:
            if name in used:
                raise CormelError(
                    f"{flags[name]} is for a new database, so it cannot go with --append or --uri."
                )
    # These commands read either files or a database.
    if "layout" in flags:
        reads_database = "db" in used or "uri" in used
        if "database" in used and not reads_database:
            raise CormelError("--database goes with --db or --uri.")
        if "columns" in used and reads_database:
            raise CormelError("--column is for files, so it cannot go with --db or --uri.")


def _is_empty(value: object) -> bool:
    return isinstance(value, list) and not value
