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
        Option(
            "--detach",
            "Go on even if that deletes or takes over what the mapping does not own, such as a "
            "user's relationship to a node whose row is gone.",
        ),
    ] = False
    max_deleted: Annotated[
        int | float | str | None,
        Option(
            "--max-deleted LIMIT",
            "A sync stops if a label or type would lose both over 100 and over 20%. This sets the "
            "number, or the share if it is one such as 50%.",
            minimum=0,
        ),
    ] = None
