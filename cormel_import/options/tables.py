"""Declare the options of the `tables` commands."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import field
from typing import Annotated, Any

from cormel_import.errors import CormelError
from cormel_import.files import PathLike, Paths
from cormel_import.options import groups
from cormel_import.options.base import Option


class MappingOptions(groups.RejectOptions, groups.ClusterOptions):
    """Names the mapping that turns tables into a graph."""

    mapping: Annotated[
        PathLike | Mapping[str, Any],
        Option("MAPPING", "The mapping file. In Python it may also be a dictionary.", reads="file"),
    ] = field(kw_only=False)
    sources: Annotated[
        Mapping[str, Any],
        Option(None, "Polars or Arrow frames, by source name, to read in place of files."),
    ] = field(default_factory=dict)
    databases: Annotated[
        Mapping[str, Any],
        Option(None, "URLs or ADBC connections, by name, in place of the mapping's databases."),
    ] = field(default_factory=dict)
    parameters: Annotated[
        Mapping[str, Any] | Sequence[str],
        Option("--set NAME=VALUE", "A value for one of the mapping's parameters. May be repeated."),
    ] = ()


class TablesDraft(groups.ClusterOptions):
    """Write a mapping to start from, with the keys and foreign keys that the tables seem to have.

    Example: cormel-import tables draft shop/ --out map.yaml
    """

    data: Annotated[
        Paths | Mapping[str, Any],
        Option(
            "PATH...",
            "Files of tables, folders of them, or the URLs of databases.",
            reads="paths or databases",
        ),
    ] = field(kw_only=False)
    out: Annotated[
        PathLike, Option("--out FILE", "The mapping to write.", extensions=(".yaml", ".yml"))
    ] = "map.yaml"
    encoding: Annotated[
        str | None, Option("--encoding NAME", "The encoding of the text files, such as cp1252.")
    ] = None
    table: Annotated[
        Sequence[str],
        Option(
            "--table NAME", "A table of a database, or a pattern like sales.*. May be repeated."
        ),
    ] = ()


class TablesCheck(MappingOptions):
    """Count what a load would make, and show the rows that it would reject. Load nothing.

    Example: cormel-import tables check map.yaml
    """


class TablesBuildCsv(MappingOptions, groups.CsvFolderOptions):
    """Write the CSVs that neo4j-admin imports. This needs no Java and no database."""


class TablesLoad(MappingOptions, groups.DatabaseOptions):
    """Load tables into a new Neo4j database, or add them to a running one.

    Example: cormel-import tables load map.yaml --db shop-db
    """

    all_new: Annotated[
        bool,
        Option("--all-new", "With --append, add a relationship even if an identical one exists."),
    ] = False

    def check_combination(self, used: Collection[str]) -> None:
        """Refuse --all-new in a bulk import."""
        super().check_combination(used)
        if self.all_new and not self.appends:
            raise CormelError("--all-new goes with --append or --uri.")


class TablesGenerate(groups.ProgressOptions, groups.SeedOptions):
    """Write a synthetic shop as CSV files, to try the other commands on."""

    folder: Annotated[PathLike, Option("DIR", "The folder to write.")] = field(kw_only=False)
    orders: Annotated[int, Option("--orders N", "The number of orders.", minimum=1)] = 5_000


class TablesSchema(groups.ProgressOptions):
    """Print the JSON Schema of a mapping, for an editor.

    Example: cormel-import tables schema > mapping.schema.json
    """
