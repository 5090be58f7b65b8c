"""Declare the options of the commands that take CorMel trees or distributed traces."""

import datetime
from collections.abc import Collection, Sequence
from dataclasses import field
from typing import Annotated

from cormel_import.choices import (
    NodeLayout,
    PaletteName,
    PictureLayout,
    StatusFilter,
    SyntheticCause,
    SyntheticFormat,
    SyntheticPreset,
)
from cormel_import.errors import CormelError
from cormel_import.files import PathLike, Paths
from cormel_import.options import groups
from cormel_import.options.base import Option, Options

Timestamp = str | datetime.datetime

InputPaths = Annotated[
    Paths,
    Option(
        "PATH...",
        "Files of traces, or of trees and their events; or folders of them.",
        reads="paths",
    ),
]
EventPaths = Annotated[
    Paths,
    Option("PATH...", "Files of events (JSON, CSV or Avro), or folders of them.", reads="paths"),
]
OptionalInputPaths = Annotated[
    Paths,
    Option(
        "[PATH...]",
        "Files of traces, or of trees and their events; or folders of them.",
        reads="paths",
    ),
]


class SpanTableOptions(Options):
    """Names the columns of a table of spans."""

    columns: Annotated[
        Sequence[str],
        Option(
            "--column FIELD=COLUMN",
            "Name a column of a span table, as in duration=took:ms. May be repeated.",
        ),
    ] = ()


class EventFileOptions(Options):
    """Names event files that are not among the inputs."""

    events: Annotated[
        Paths,
        Option("--events FILE", "Events, as JSON, CSV or Avro. May be repeated.", reads="paths"),
    ] = ()


class EventReportOptions(Options):
    """Asks for files that explain why events did not match."""

    unmatched: Annotated[
        PathLike | None,
        Option(
            "--unmatched FILE",
            "Write the events that matched nothing, as CSV.",
            extensions=(".csv",),
        ),
    ] = None
    keys: Annotated[
        PathLike | None, Option("--keys DIR", "Write the sorted tree keys of events and of trees.")
    ] = None


class GraphInputOptions(groups.DamageOptions, EventFileOptions, SpanTableOptions):
    """Names the files that become a graph."""

    inputs: InputPaths = field(kw_only=False)
    skip_ae: Annotated[bool, Option("--skip-ae", "Leave out CorMel's A and E nodes.")] = False


class BulkInputOptions(EventReportOptions, GraphInputOptions):
    """Names the files of a bulk import."""

    filter_first: Annotated[
        bool, Option("--filter-first", "Take only the trees that events name.")
    ] = False


class FilesOrDatabaseOptions(SpanTableOptions, groups.RemoteOptions):
    """Names the traces to read, which are either in files or in a loaded database."""

    inputs: OptionalInputPaths = field(default=(), kw_only=False)
    db: Annotated[
        PathLike | None, Option("--db DIR", "Read this database folder, in place of files.")
    ] = None

    @property
    def reads_database(self) -> bool:
        """Return True if the traces come from a database."""
        return bool(self.db or self.uri)

    def check_combination(self, used: Collection[str]) -> None:
        """Require either files or a database, and refuse the options of the other."""
        super().check_combination(used)
        if "database" in used and not self.reads_database:
            raise CormelError("--database goes with --db or --uri.")
        if ("inputs" in used) == self.reads_database:
            raise CormelError(
                "Name either files of traces or trees, or a database with --db or --uri."
            )
        self.refuse_with_database(used, "columns", "skip_damaged")

    def refuse_with_database(self, used: Collection[str], *names: str) -> None:
        """Refuse these options if the traces come from a database."""
        for name in names:
            if name in used and self.reads_database:
                raise CormelError(
                    f"{self.flag(name)} is for files, so it cannot go with --db or --uri."
                )


class NarrowingOptions(Options):
    """Takes only the traces of some services, or of a period."""

    services: Annotated[
        Sequence[str],
        Option("--service NAME", "Take those that reach this service. May be repeated."),
    ] = ()
    since: Annotated[
        Timestamp | None, Option("--since TIME", "Take those that start at this time or later.")
    ] = None
    until: Annotated[
        Timestamp | None, Option("--until TIME", "Take those that start before this time.")
    ] = None


class SelectionOptions(
    NarrowingOptions, groups.SeedOptions, EventFileOptions, SpanTableOptions, groups.ProgressOptions
):
    """Selects some of the traces. Each option narrows the selection further."""

    trace_ids: Annotated[
        Sequence[str], Option("--trace-id ID", "Take this trace. May be repeated.")
    ] = ()
    dcx_ids: Annotated[
        Sequence[str], Option("--dcx-id ID", "Take the trees of this session. May be repeated.")
    ] = ()
    status: Annotated[
        StatusFilter | None,
        Option(
            "--status WHICH",
            "Take the failed or the healthy ones, or those with an error in any call.",
            synonyms={"ko": "failed", "ok": "healthy", "errors": "error"},
        ),
    ] = None
    where: Annotated[
        Sequence[str],
        Option("--where FIELD=VALUE", "Take those that have this value. May be repeated."),
    ] = ()
    event_message: Annotated[
        str | None,
        Option("--event-message TEXT", "Take the trees with an event whose message contains this."),
    ] = None
    slower_than: Annotated[
        str | None,
        Option(
            "--slower-than TIME",
            "Take those that take longer than this, such as 2s, or than is usual for their kind.",
        ),
    ] = None
    finding: Annotated[
        int | None,
        Option("--finding N", "Take those that have this finding of a report.", minimum=1),
    ] = None
    report: Annotated[
        PathLike, Option("--report FILE", "The report that has that finding.", reads="file")
    ] = "report.html"
    sample: Annotated[int | None, Option("--sample N", "Take so many, at random.", minimum=1)] = (
        None
    )

    @property
    def narrows_further(self) -> bool:
        """Return True if an option other than --finding and --events narrows the selection."""
        by_name = self.trace_ids or self.dcx_ids
        by_content = self.status or self.services or self.where or self.slower_than
        by_time = self.since or self.until
        return bool(by_name or by_content or by_time or self.event_message or self.sample)

    def check_combination(self, used: Collection[str]) -> None:
        """Refuse arguments that would select everything, where the caller means something else."""
        super().check_combination(used)
        for name in ("trace_ids", "dcx_ids"):
            if getattr(self, name) == []:
                raise CormelError(f"{self.label(name)} is empty. To take every id, leave it out.")
        if self.finding is None and self.report != SelectionOptions.report:
            if not (self.events or self.narrows_further):
                raise CormelError("--report goes with --finding.")
            self.progress.notify("--report selects nothing without --finding.")


class PictureOptions(SelectionOptions, FilesOrDatabaseOptions):
    """Says which traces a picture or an export shows, and how."""

    palette: Annotated[
        PaletteName, Option("--palette NAME", "The colours: default or classic.")
    ] = "default"
    highlight: Annotated[
        str | None,
        Option(
            "--highlight TREE",
            "Highlight a trace id, DcxId_TreeId, DcxId or TreeKey. In a PDF, each gives a page "
            "for each one.",
        ),
    ] = None
    with_ae: Annotated[bool, Option("--with-ae", "Include CorMel's A and E nodes.")] = False
    with_messages: Annotated[
        bool, Option("--with-messages", "Include Error and Warning nodes, or span events.")
    ] = False


class Load(BulkInputOptions, groups.NewDatabaseOptions):
    """Load traces, or trees and events, into a new Neo4j database, and leave it running.

    Example: cormel-import load incident/ --filter-first
    """


class BuildCsv(BulkInputOptions, groups.CsvFolderOptions):
    """Write the CSVs that neo4j-admin imports. This needs no Java and no database.

    Example: cormel-import build-csv incident/ --out import --gzip
    """


class Append(groups.RejectOptions, GraphInputOptions, groups.ConnectionOptions):
    """Add traces or trees to a running database.

    Example: cormel-import append par_0098.gz.avro
    """

    batch_size: Annotated[
        int, Option("--batch-size N", "Traces or trees per transaction.", minimum=1)
    ] = 500


class ApplyStatus(EventReportOptions, groups.ConnectionOptions):
    """Label the trees in a running database with the statuses of events.

    Example: cormel-import apply-status fum.avro extract.json
    """

    events: EventPaths = field(kw_only=False)
    replace: Annotated[bool, Option("--replace", "First clear what earlier events set.")] = False


class SummariseEvents(groups.ProgressOptions):
    """Count events by type, status, code and message, and convert them to Avro, CSV and SQLite.

    Example: cormel-import events morning.json noon.json --out events
    """

    events: EventPaths = field(kw_only=False)
    out: Annotated[
        PathLike | None, Option("--out DIR", "Write Avro, CSV and SQLite files here.")
    ] = None


class Generate(groups.WorkerOptions, groups.SeedOptions):
    """Write a synthetic incident with a planted cause: trees and events, or traces.

    Example: cormel-import generate incident --files 4 --trees 24499
    """

    folder: Annotated[PathLike, Option("DIR", "The folder to write.")] = field(kw_only=False)
    format: Annotated[SyntheticFormat, Option("--format NAME", "cormel, or otlp for traces.")] = (
        "cormel"
    )
    files: Annotated[
        int | None, Option("--files N", "The number of files.  [default: 2]", minimum=1)
    ] = None
    trees: Annotated[
        int | None, Option("--trees N", "Trees or traces per file.  [default: 5000]", minimum=1)
    ] = None
    preset: Annotated[
        SyntheticPreset | None,
        Option("--preset minute", "Write a full minute: 128 files, 5.7 million trees."),
    ] = None
    cause: Annotated[
        SyntheticCause, Option("--cause KIND", "The fault: link, slow, host, office or two.")
    ] = "link"


class Select(EventReportOptions, groups.DamageOptions, groups.WorkerOptions, SelectionOptions):
    """Copy some traces to OTLP, or some trees to Avro or JSON.

    Example: cormel-import select incident/ --sample 20 --seed 1 --out twenty.jsonl
    """

    inputs: InputPaths = field(kw_only=False)
    out: Annotated[
        PathLike, Option("--out PATH", "A .avro, .jsonl, .json or .binpb file, or a folder.")
    ]
    schema: Annotated[
        PathLike | None,
        Option(
            "--schema FILE", "A .avsc or Avro file with the schema of trees in JSON.", reads="file"
        ),
    ] = None


class InspectContent(groups.ProgressOptions, SpanTableOptions):
    """Names the files whose schemas or records are wanted."""

    inputs: InputPaths = field(kw_only=False)


class Inspect(groups.WorkerOptions, InspectContent):
    """Count what trace files or Avro files hold, or print their schema or their records.

    Example: cormel-import inspect incident/par_0097.gz.avro --show --limit 3
    """


class Draw(groups.DamageOptions, PictureOptions):
    """Draw traces or trees, as PDF, SVG or PNG.

    Example: cormel-import draw incident/ --status failed --highlight each --out failures.pdf
    """

    out: Annotated[PathLike, Option("--out FILE", "A .pdf, .svg or .png file.")]
    layout: Annotated[
        PictureLayout,
        Option("--layout NAME", "hierarchical, series-parallel, circular, balloon or waterfall."),
    ] = "hierarchical"

    def check_combination(self, used: Collection[str]) -> None:
        """Refuse what a waterfall cannot show."""
        super().check_combination(used)
        if self.layout == "waterfall" and self.highlight:
            raise CormelError("--highlight does not go with a waterfall, where no trees overlap.")
        if self.layout == "waterfall" and (self.with_ae or self.with_messages):
            raise CormelError(
                "A waterfall has only calls, so leave out --with-ae and --with-messages."
            )


class Export(groups.GraphFileOptions, groups.DamageOptions, PictureOptions):
    """Export traces or trees, laid out and coloured, for yEd or Gephi.

    Example: cormel-import export incident/ --for yed --out named.graphml
    """

    layout: Annotated[
        NodeLayout, Option("--layout NAME", "hierarchical, series-parallel, circular or balloon.")
    ] = "hierarchical"

    def check_combination(self, used: Collection[str]) -> None:
        """Refuse a highlight that needs several pages."""
        super().check_combination(used)
        if self.highlight == "each":
            raise CormelError("--highlight each is for draw. An export highlights one tree.")


class IncidentReport(
    NarrowingOptions,
    EventReportOptions,
    groups.DamageOptions,
    groups.WorkerOptions,
    groups.SeedOptions,
    EventFileOptions,
    FilesOrDatabaseOptions,
):
    """Find what the failed traces or trees have in common, and write it as one HTML page.

    Example: cormel-import report incident/ --failed slow:2s --out report.html
    """

    out: Annotated[
        PathLike, Option("--out FILE", "The page to write.", extensions=(".html", ".htm"))
    ] = "report.html"
    failed: Annotated[
        str | None,
        Option(
            "--failed RULE",
            "What counts as failed: errors, slow, slow:2s, after:TIME, 'where:FIELD >= VALUE', "
            "events or event:TEXT.  [default: events, or else whatever changed]",
        ),
    ] = None
    centrality: Annotated[
        PathLike | None,
        Option("--centrality FILE", "Write each call's centrality, as CSV.", extensions=(".csv",)),
    ] = None

    def check_combination(self, used: Collection[str]) -> None:
        """Refuse the options for files in a report on a database, which has its own statuses."""
        super().check_combination(used)
        self.refuse_with_database(used, "events", "unmatched", "keys", "workers")
