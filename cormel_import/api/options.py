"""Every option, declared once, in groups. Python's keywords and the command line follow from them.

This module imports no heavy library, so that `--help` is quick.
"""

import datetime
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from functools import wraps
from inspect import signature
from typing import (
    Annotated,
    Any,
    ParamSpec,
    TypeVar,
    cast,
    dataclass_transform,
    get_args,
    get_origin,
)

from cormel_import.api.combinations import check_combination
from cormel_import.api.validation import checked
from cormel_import.files import PathLike, Paths
from cormel_import.files.working_folders import remove_abandoned_folders
from cormel_import.neo4j.runtime import DEFAULT_DB
from cormel_import.progress import Progress

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")

Day = str | datetime.date
Moment = str | datetime.datetime
AccountId = str | int


@dataclass(frozen=True)
class Shown:
    """How a field appears on the command line: as `--flag VALUE`, as `--flag`, or as `VALUE`."""

    usage: str
    help: str
    least: int | None = None


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(field,))
class Options:
    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)


def takes(options: Callable[P, T]) -> Callable[[Callable[[T], R]], Callable[P, R]]:
    """Make a command of a function of `options`. It checks its arguments, and None is a default."""

    def decorate(function: Callable[[T], R]) -> Callable[P, R]:
        @wraps(function)
        def command(*arguments: P.args, **keywords: P.kwargs) -> R:
            given = signature(options).bind(*arguments, **keywords).arguments
            parsed = parse_options(cast(type[T], options), given)
            remove_abandoned_folders()
            return function(parsed)

        returns = signature(function).return_annotation
        vars(command)["__signature__"] = signature(options).replace(return_annotation=returns)
        return command

    return decorate


def parse_options(options: type[T], arguments: Mapping[str, Any]) -> T:
    """Build a command's options from its arguments, or say which is wrong or would be ignored."""
    given: dict[str, Any] = {}
    flags: dict[str, str] = {}
    for option in fields(cast(Any, options)):
        name, label = option.name, option.name
        declared, least = option.type, None
        if get_origin(declared) is Annotated:
            declared, shown = get_args(declared)
            flags[name] = shown.usage.split()[0]
            label = f"{flags[name]} ({name})"
            least = shown.least
        is_required = option.default is MISSING and option.default_factory is MISSING
        value = arguments.get(name)
        is_default = value is None or (isinstance(value, tuple) and value == option.default)
        if is_required or not is_default:
            given[name] = checked(value, declared, label, least)
    check_combination(options.__name__, given, flags)
    return options(**given)


Inputs = Annotated[Paths, Shown("INPUT", "Files of traces, or of trees and events; or folders.")]
Files = Annotated[Paths, Shown("FILE", "Files, or folders of them.")]
EventFiles = Annotated[Paths, Shown("EVENTS", "Files of events (JSON, CSV or Avro), or folders.")]
Db = Annotated[PathLike, Shown("--db DIR", "The database folder.")]
Conf = Annotated[PathLike | None, Shown("--conf FILE", "Neo4j settings that override ours.")]


class Followed(Options):
    progress: Progress = field(default_factory=Progress)


class Parallel(Followed):
    workers: Annotated[
        int | None, Shown("--workers N", "Worker processes.  [default: one per core]", 1)
    ] = None


class Building(Parallel):
    scheduler: Annotated[
        str | None, Shown("--scheduler ADDRESS", "Build the graph on this Dask cluster.")
    ] = None


class Bulk(Building):
    skip_estimate: Annotated[
        bool, Shown("--skip-estimate", "Start even if disk or memory seem too small.")
    ] = False


class ToCsv(Bulk):
    out: Annotated[PathLike, Shown("--out DIR", "Where to write.")] = "import"
    gzip: Annotated[bool, Shown("--gzip", "Compress the CSVs.")] = False


class Serving(Followed):
    conf: Conf = None
    neo4j_version: Annotated[
        str | None, Shown("--neo4j-version VERSION", "current, lts, or a version such as 5.26.")
    ] = None
    neo4j_home: Annotated[
        PathLike | None, Shown("--neo4j-home DIR", "Run your own Neo4j installation's programs.")
    ] = None
    docker: Annotated[bool, Shown("--docker", "Run Neo4j in its official Docker image.")] = False


class ToNewDatabase(Bulk, Serving):
    db: Db = DEFAULT_DB
    replace: Annotated[
        bool, Shown("--replace", "Replace the folder's database, once the new one is checked.")
    ] = False
    csv: Annotated[PathLike | None, Shown("--csv DIR", "Make the CSVs here, and keep them.")] = None
    plot: Annotated[
        PathLike | None, Shown("--plot FILE", "Draw the timings, as PNG, SVG or PDF.")
    ] = None


class Remote(Followed):
    uri: Annotated[
        str | None,
        Shown("--uri URI", "Another running Neo4j, with NEO4J_USERNAME and NEO4J_PASSWORD."),
    ] = None
    database: Annotated[
        str | None,
        Shown("--database NAME", "Which of its databases.  [default: with --uri, NEO4J_DATABASE]"),
    ] = None


class Running(Remote):
    db: Db = DEFAULT_DB


class ToRunning(Building, Running):
    pass


class ToDatabase(ToNewDatabase, ToRunning):
    append: Annotated[bool, Shown("--append", "Add to the running database.")] = False

    @property
    def adds(self) -> bool:
        return bool(self.append or self.uri)


class ToExport(Followed):
    out: Annotated[PathLike, Shown("--out FILE", "A .graphml or .gexf file.")]
    tool: Annotated[str, Shown("--for TOOL", "yed, gephi or nodexl.")] = "gephi"


class Rejecting(Options):
    rejects: Annotated[
        PathLike | None, Shown("--rejects FILE", "For what is set aside.  [default: rejected-N.*]")
    ] = None


class Tolerant(Options):
    skip_damaged: Annotated[
        bool, Shown("--skip-damaged", "Leave out damaged files, and exit with status 3 if any.")
    ] = False


class SpanColumns(Options):
    columns: Annotated[
        Sequence[str],
        Shown(
            "--column FIELD=COLUMN", "For a table of spans: as duration=took:ms. May be repeated."
        ),
    ] = ()


class Seeded(Options):
    seed: Annotated[int, Shown("--seed S", "The same seed gives the same result.", 0)] = 0


class WithEvents(Options):
    events: Annotated[
        Paths, Shown("--events FILE", "Events, as JSON, CSV or Avro. May be repeated.")
    ] = ()


class Accounting(Options):
    unmatched: Annotated[
        PathLike | None, Shown("--unmatched FILE", "Write the events that matched nothing, as CSV.")
    ] = None
    keys: Annotated[
        PathLike | None, Shown("--keys DIR", "Write the sorted tree keys of events and of trees.")
    ] = None


class Trees(Tolerant, WithEvents, SpanColumns):
    inputs: Inputs = field(kw_only=False)
    skip_ae: Annotated[bool, Shown("--skip-ae", "Leave out A and E nodes.")] = False


class BulkTrees(Accounting, Trees):
    filter_first: Annotated[
        bool, Shown("--filter-first", "Take only the trees that events name.")
    ] = False


class Choosing(Seeded, WithEvents, SpanColumns, Followed):
    trace_ids: Annotated[
        Sequence[str], Shown("--trace-id ID", "Take this trace. May be repeated.")
    ] = ()
    dcx_ids: Annotated[
        Sequence[str], Shown("--dcx-id ID", "Take the trees of this session. May be repeated.")
    ] = ()
    status: Annotated[
        str | None, Shown("--status WHICH", "failed, healthy, or error: with a call that has one.")
    ] = None
    services: Annotated[
        Sequence[str], Shown("--service NAME", "Take those that reach it. May be repeated.")
    ] = ()
    where: Annotated[
        Sequence[str], Shown("--where FIELD=VALUE", "Take those that have it. May be repeated.")
    ] = ()
    since: Annotated[
        Moment | None, Shown("--since TIME", "Take those that start then or later.")
    ] = None
    until: Annotated[Moment | None, Shown("--until TIME", "Take those that start before.")] = None
    slower_than: Annotated[
        str | None, Shown("--slower-than TIME", "Such as 2s; or usual, for their kind.")
    ] = None
    finding: Annotated[int | None, Shown("--finding N", "Take those of a report's finding.", 1)] = (
        None
    )
    report: Annotated[PathLike, Shown("--report FILE", "The page that has that finding.")] = (
        "report.html"
    )
    sample: Annotated[int | None, Shown("--sample N", "Take so many, at random.", 1)] = None


class Picturing(Choosing, Remote):
    inputs: Inputs = field(default=(), kw_only=False)
    db: Annotated[PathLike | None, Shown("--db DIR", "Take them from this database.")] = None
    layout: Annotated[
        str, Shown("--layout NAME", "hierarchical, series-parallel, circular, balloon; waterfall.")
    ] = "hierarchical"
    palette: Annotated[str, Shown("--palette NAME", "default or classic.")] = "default"
    highlight: Annotated[
        str | None,
        Shown("--highlight TREE", "A trace id, DcxId_TreeId, DcxId or TreeKey; in a PDF, each."),
    ] = None
    with_ae: Annotated[bool, Shown("--with-ae", "Include A and E nodes.")] = False
    with_messages: Annotated[
        bool, Shown("--with-messages", "Include Errors and Warnings, or span events.")
    ] = False


class Folder(Followed):
    db: Db = field(default=DEFAULT_DB, kw_only=False)


class Messaging(Remote):
    db: Annotated[
        PathLike | None,
        Shown("--db DIR", "The database folder.  [default: NEO4J_HOST, or cormel-db]"),
    ] = None


class MailStore(Followed):
    store: Annotated[PathLike, Shown("--store FILE", "The SQLite staging store.")]


class MailView(MailStore):
    since: Annotated[Day | None, Shown("--since DATE", "The first day, as 2024-01-01.")] = None
    until: Annotated[Day | None, Shown("--until DATE", "The last day, included.")] = None
    undirected: Annotated[bool, Shown("--undirected", "Sum both directions.")] = False
    min_weight: Annotated[int, Shown("--min-weight N", "Leave out lighter edges.", 1)] = 1
    domains: Annotated[
        Sequence[str], Shown("--domain NAME", "Only its addresses. May be repeated.")
    ] = ()


class GkgFiles(Rejecting, Tolerant):
    files: Files = field(kw_only=False)


class Mapped(Rejecting):
    mapping: Annotated[PathLike | Mapping[str, Any], Shown("MAPPING", "The mapping file.")] = field(
        kw_only=False
    )
    # Frames, in place of the files of these sources.
    sources: Mapping[str, Any] = field(default_factory=dict)


class TwitterPages(Rejecting):
    files: Files = field(kw_only=False)
    followers_of: Annotated[
        AccountId | None, Shown("--followers-of ID", "Whose followers, for lists that do not say.")
    ] = None
    following_of: Annotated[
        AccountId | None, Shown("--following-of ID", "Or who follows the accounts in those lists.")
    ] = None
