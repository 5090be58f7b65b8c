"""Declare the options of `tables export`."""

from typing import Annotated

from cormel_import.files import PathLike
from cormel_import.options import groups
from cormel_import.options.base import Option


class TablesExport(groups.ConnectionOptions):
    """Write any graph as a Parquet file for each label and type, with a mapping that loads it.

    Example: cormel-import tables export --db shop-db --out shop-tables
    """

    out: Annotated[PathLike, Option("--out DIR", "The folder to write.")] = "graph-tables"
