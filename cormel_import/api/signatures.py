"""Each command's options: the groups that it takes, and its own. Its docstring is its help."""

import threading
from collections.abc import Mapping
from dataclasses import field
from typing import Annotated, Any

from cormel_import.api import options as o
from cormel_import.api.options import Day, Shown
from cormel_import.files import PathLike, Paths


class Load(o.BulkTrees, o.ToNewDatabase):
    """Load traces, or trees and events, into a new Neo4j database, and leave it running.

    Example: cormel-import load incident/ --filter-first
    """


class BuildCsv(o.BulkTrees, o.ToCsv):
    """Write the CSVs for neo4j-admin, with no Java or database.

    Example: cormel-import build-csv incident/ --out import --gzip
    """


class ApplyStatus(o.Accounting, o.Running):
    """Label a loaded graph with events.

    Example: cormel-import apply-status fum.avro extract.json
    """

    events: o.EventFiles = field(kw_only=False)
    replace: Annotated[bool, Shown("--replace", "First clear what earlier events set.")] = False


class Append(o.Rejecting, o.Trees, o.Running):
    """Add traces or trees to a running database.

    Example: cormel-import append par_0098.gz.avro
    """

    batch_size: Annotated[int, Shown("--batch-size N", "Traces or trees per transaction.", 1)] = 500


class Query(o.Running):
    """Run Cypher, and print its rows.

    Example: cormel-import query 'MATCH (u:Usegment) RETURN u.TreeStatus, count(*)'
    """

    cypher: Annotated[
        str | None, Shown("[CYPHER]", "Statements, or a .cypher file.  [default: standard input]")
    ] = field(default=None, kw_only=False)
    file: Annotated[PathLike | None, Shown("--file FILE", "Statements, parted by ;")] = None
    parameters: dict[str, Any] | None = None


class Generate(o.Parallel, o.Seeded):
    """Write a synthetic incident with a planted cause: trees and events, or traces.

    Example: cormel-import generate incident --files 4 --trees 24499
    """

    folder: Annotated[PathLike, Shown("DIR", "Where to write.")] = field(kw_only=False)
    format: Annotated[str, Shown("--format NAME", "cormel, or otlp for traces.")] = "cormel"
    files: Annotated[int | None, Shown("--files N", "How many files.  [default: 2]", 1)] = None
    trees: Annotated[
        int | None, Shown("--trees N", "Trees or traces per file.  [default: 5000]", 1)
    ] = None
    preset: Annotated[
        str | None, Shown("--preset minute", "A full minute: 128 files, 5.7 million trees.")
    ] = None
    cause: Annotated[str, Shown("--cause KIND", "The fault: link, slow, host, office or two.")] = (
        "link"
    )


class SummariseEvents(o.Followed):
    """Summarise events, and convert extracts to Avro, CSV and SQLite.

    Example: cormel-import events morning.json noon.json --out events
    """

    events: o.EventFiles = field(kw_only=False)
    out: Annotated[
        PathLike | None, Shown("--out DIR", "Write Avro, CSV and SQLite files here.")
    ] = None


class Select(o.Accounting, o.Tolerant, o.Parallel, o.Choosing):
    """Copy traces to OTLP, or trees to Avro or JSON Lines: by id, status, value or more.

    Example: cormel-import select incident/ --sample 20 --seed 1 --out twenty.jsonl
    """

    inputs: o.Inputs = field(kw_only=False)
    out: Annotated[
        PathLike, Shown("--out PATH", "A .avro, .jsonl, .json or .binpb file, or a folder.")
    ]
    schema: Annotated[
        PathLike | None, Shown("--schema FILE", "A .avsc or Avro file: the schema of JSON trees.")
    ] = None


class Inspect(o.Parallel, o.SpanColumns):
    """Count what files of traces or Avro files hold, or print their schema or records.

    Example: cormel-import inspect incident/par_0097.gz.avro --show --limit 3
    """

    inputs: o.Inputs = field(kw_only=False)


class Draw(o.Tolerant, o.Picturing):
    """Draw traces or trees, as PDF, SVG or PNG.

    Example: cormel-import draw incident/ --status failed --highlight each --out failures.pdf
    """

    out: Annotated[PathLike, Shown("--out FILE", "A .pdf, .svg or .png file.")]


class Export(o.ToExport, o.Picturing):
    """Export traces or trees, laid out and coloured, for yEd or Gephi.

    Example: cormel-import export incident/ --for yed --out named.graphml
    """


class IncidentReport(o.Accounting, o.Tolerant, o.Parallel, o.Seeded, o.WithEvents, o.SpanColumns):
    """Find what the failed traces or trees have in common, and write it as one page.

    Example: cormel-import report incident/ --failed slow:2s --out report.html
    """

    inputs: o.Inputs = field(kw_only=False)
    out: Annotated[PathLike, Shown("--out FILE", "The page.")] = "report.html"
    failed: Annotated[
        str | None,
        Shown(
            "--failed RULE",
            "errors, slow, slow:2s or after:TIME.  [default: events, or else errors]",
        ),
    ] = None
    centrality: Annotated[
        PathLike | None, Shown("--centrality FILE", "Write each transaction's scores, as CSV.")
    ] = None


class DbStart(o.Serving, o.Folder):
    """Start the server."""


class DbStop(o.Folder):
    """Stop the server."""


class DbStatus(o.Folder):
    """Say whether the server runs, how to reach it, and which earlier stores are kept."""


class DbRollback(o.Folder):
    """Bring back a database that --replace displaced."""

    to: Annotated[int | None, Shown("--to N", "A kept store.  [default: the last displaced]")] = (
        None
    )


class DbPrune(o.Folder):
    """Delete the databases that --replace displaced, with any work of yours in them."""

    only: Annotated[int | None, Shown("--only N", "One kept store.  [default: all]")] = None


class DbDump(o.Folder):
    """Write the graph as one file, for a colleague or a hosted Neo4j."""

    out: Annotated[PathLike, Shown("--out FILE", "Where to write.")] = "neo4j.dump"


class TablesDraft(o.Building):
    """Write a mapping to start from, with the keys and foreign keys that the tables seem to have.

    Example: cormel-import tables draft shop/ --out map.yaml
    """

    data: Annotated[
        Paths | Mapping[str, Any], Shown("DATA", "Files of tables, or folders of them.")
    ] = field(kw_only=False)
    out: Annotated[PathLike, Shown("--out FILE", "The mapping.")] = "map.yaml"
    encoding: Annotated[
        str | None, Shown("--encoding NAME", "That of all the text files, such as cp1252.")
    ] = None


class TablesCheck(o.Mapped, o.Building):
    """Count what a load would make, and show the rows that it would set aside. Writes nothing.

    Example: cormel-import tables check map.yaml
    """


class TablesBuildCsv(o.Mapped, o.ToCsv):
    """Write the CSVs for neo4j-admin, with no Java or database."""


class TablesLoad(o.Mapped, o.ToDatabase):
    """Load tables into a new Neo4j database, or add them to a running one.

    Example: cormel-import tables load map.yaml --db shop-db
    """

    all_new: Annotated[
        bool, Shown("--all-new", "With --append: add even the relationships that seem to be there.")
    ] = False


class TablesGenerate(o.Followed, o.Seeded):
    """Write a synthetic shop as CSV files, to try the other commands on."""

    folder: Annotated[PathLike, Shown("DIR", "Where to write.")] = field(kw_only=False)
    orders: Annotated[int, Shown("--orders N", "How many orders.", 1)] = 5_000


class TablesSchema(o.Followed):
    """Print the JSON Schema of a mapping, for an editor.

    Example: cormel-import tables schema > mapping.schema.json
    """


class MessagesLoad(o.Rejecting, o.Messaging):
    """Apply files of messages, as JSON Lines or a JSON list, to a running database."""

    files: o.Files = field(kw_only=False)
    batch_size: Annotated[int, Shown("--batch-size N", "Messages per transaction.", 1)] = 5_000


class MessagesConsume(o.Messaging):
    """Apply messages from RabbitMQ, until SIGTERM or Ctrl-C."""

    metrics: Annotated[bool, Shown("--metrics", "Serve /health and /metrics on loopback.")] = False
    until_empty: Annotated[bool, Shown("--until-empty", "Stop when the queue is empty.")] = False
    stop: threading.Event = field(default_factory=threading.Event)


class MessagesPublish(o.Followed):
    """Publish synthetic test messages."""

    count: Annotated[int, Shown("N", "How many.", 1)] = field(kw_only=False)


class MessagesPurge(o.Messaging):
    """Delete the nodes of test messages."""


class MailAdd(o.MailStore):
    """Add message tracking logs to the store."""

    logs: Annotated[Paths, Shown("LOG", "Logs, exports, or folders of them.")] = field(
        kw_only=False
    )
    date_order: Annotated[
        str | None, Shown("--date-order dmy|mdy", "For dates that read both ways.")
    ] = None
    timezone: Annotated[
        str | None, Shown("--timezone NAME", "Of times without one.  [default: UTC]")
    ] = None


class MailDirectory(o.MailStore):
    """Add a snapshot of the directory to the store."""

    file: Annotated[PathLike, Shown("CSV", "Address, manager and any other columns.")] = field(
        kw_only=False
    )
    date: Annotated[Day, Shown("--date DATE", "The day of this snapshot.")]


class MailLoad(o.ToNewDatabase, o.MailView):
    """Load a period's graph as a new Neo4j database."""


class MailBuildCsv(o.ToCsv, o.MailView):
    """Write the CSVs of a period's graph for neo4j-admin."""


class MailExport(o.ToExport, o.MailView):
    """Export a period's graph for Gephi or NodeXL."""


class GkgLoad(o.GkgFiles, o.ToDatabase):
    """Load GKG 2.1 files into Neo4j."""


class GkgBuildCsv(o.GkgFiles, o.ToCsv):
    """Write the CSVs for neo4j-admin."""


class GkgRdf(o.GkgFiles, o.Building):
    """Write the graph as RDF, or load a triple store."""

    out: Annotated[PathLike | None, Shown("--out FILE", "A .nt or .ttl file.")] = None
    endpoint: Annotated[
        str | None, Shown("--endpoint URL", "A SPARQL Update endpoint to load.")
    ] = None
    graph: Annotated[str, Shown("--graph IRI", "The named graph there.")] = "urn:gkg:graph"
    graph_store: Annotated[
        bool, Shown("--graph-store", "The endpoint speaks the Graph Store Protocol.")
    ] = False


class TwitterLoad(o.TwitterPages, o.ToNewDatabase):
    """Load saved answers of the Twitter API as a new Neo4j database.

    Example: cormel-import twitter load pages/ --db twitter-db
    """


class TwitterBuildCsv(o.TwitterPages, o.ToCsv):
    """Write the CSVs for neo4j-admin."""
