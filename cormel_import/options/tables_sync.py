"""Declare the options of `tables sync`."""

from typing import Annotated

from cormel_import.options import groups
from cormel_import.options.base import Option
from cormel_import.options.tables import MappingOptions


class TablesSync(MappingOptions, groups.ConnectionOptions):
    """Make a running database equal to a fresh load of today's tables. Write only the difference.

    Example: cormel-import tables sync map.yaml --db shop-db --dry-run
    """

    dry_run: Annotated[
        bool, Option("--dry-run", "Print the counts and some examples, and write nothing.")
    ] = False
    detach: Annotated[
        bool,
        Option("--detach", "Delete a node even if it has others' relationships or labels."),
    ] = False
    max_deleted: Annotated[
        int | float | str | None,
        Option(
            "--max-deleted LIMIT",
            "How much of a label or type may go: a number, or a share such as 50%.  "
            "[default: 100, or 20% if that is more]",
            minimum=0,
        ),
    ] = None
