"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

DEFAULT_DB = Path("cormel-db")
# The exit status of a run that succeeded without some of its files.
SKIPPED_DAMAGED = 3
# And that of a run that set some records aside.
SET_ASIDE = 4

Inputs = Annotated[
    list[Path], Argument(metavar="INPUT", help="Files of trees or events, or folders of them.")
]
EventFiles = Annotated[
    list[Path],
    Argument(metavar="EVENTS", help="Files of events, as JSON, CSV or Avro; or folders."),
]
Events = Annotated[
    list[Path] | None,
    Option("--events", metavar="FILE", help="Events, as JSON, CSV or Avro. May be repeated."),
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Db = Annotated[Path, Option("--db", metavar="DIR", help="The database folder.")]
Uri = Annotated[
    str | None,
    Option(
        "--uri",
        metavar="URI",
        help="Another running Neo4j, with the login in NEO4J_USERNAME and NEO4J_PASSWORD.",
    ),
]
Database = Annotated[
    str | None,
    Option(
        "--database",
        metavar="NAME",
        help="Which of the server's databases.  [default: with --uri, NEO4J_DATABASE]",
    ),
]
Conf = Annotated[
    Path | None, Option("--conf", metavar="FILE", help="Neo4j settings that override ours.")
]
FilterFirst = Annotated[
    bool, Option("--filter-first", help="Take only the trees that events name.")
]
SkipAe = Annotated[bool, Option("--skip-ae", help="Leave out A and E nodes.")]
Workers = Annotated[
    int | None,
    Option("--workers", min=1, metavar="N", help="Worker processes.  [default: one per core]"),
]
SkipDamaged = Annotated[
    bool, Option("--skip-damaged", help="Leave out damaged files, and exit with status 3 if any.")
]
Unmatched = Annotated[
    Path | None,
    Option("--unmatched", metavar="FILE", help="Write the events that matched nothing, as CSV."),
]
Keys = Annotated[
    Path | None,
    Option("--keys", metavar="DIR", help="Write the sorted tree keys of the events and the trees."),
]
Seed = Annotated[
    int, Option("--seed", min=0, metavar="S", help="The same seed gives the same result.")
]
DcxIds = Annotated[
    list[str] | None,
    Option("--dcx-id", metavar="ID", help="Take the trees of this session. May be repeated."),
]
Sample = Annotated[
    int | None, Option("--sample", min=1, metavar="N", help="Take so many trees, at random.")
]
Scheduler = Annotated[
    str | None,
    Option("--scheduler", metavar="ADDRESS", help="Build the CSVs on this Dask cluster."),
]
SkipEstimate = Annotated[
    bool, Option("--skip-estimate", help="Start even if disk or memory seem too small.")
]
Neo4jVersion = Annotated[
    str | None,
    Option("--neo4j-version", metavar="VERSION", help="current, lts, or a version such as 5.26."),
]
Neo4jHome = Annotated[
    Path | None,
    Option("--neo4j-home", metavar="DIR", help="Run the programs of your own Neo4j installation."),
]
Docker = Annotated[bool, Option("--docker", help="Run Neo4j in its official Docker image.")]
Files = Annotated[list[Path], Argument(metavar="FILE", help="Files, or folders of them.")]
Replace = Annotated[
    bool, Option("--replace", help="Replace the folder's database, once the new one is checked.")
]
CsvFolder = Annotated[Path, Option("--out", metavar="DIR", help="Where to write.")]
Gzip = Annotated[bool, Option("--gzip", help="Compress the CSVs.")]
Rejects = Annotated[
    Path | None,
    Option("--rejects", metavar="FILE", help="For what is set aside.  [default: rejected-N.*]"),
]
ExportFile = Annotated[Path, Option("--out", metavar="FILE", help="A .graphml or .gexf file.")]
Tool = Annotated[str, Option("--for", metavar="TOOL", help="yed, gephi or nodexl.")]
