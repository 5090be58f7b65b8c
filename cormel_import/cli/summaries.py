"""Each command's result, as lines of text."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from cormel_import.cli.terminal import table
from cormel_import.neo4j.runtime import DEFAULT_DB

if TYPE_CHECKING:
    from cormel_import.api.append import Appended
    from cormel_import.api.apply_status import Applied
    from cormel_import.api.build_csv import BuiltCsv, Manifest
    from cormel_import.api.db import Dumped, ServerStatus
    from cormel_import.api.draw import Drawing
    from cormel_import.api.export import Exported
    from cormel_import.api.generate import Generated
    from cormel_import.api.inspect import Inspected
    from cormel_import.api.load import Loaded
    from cormel_import.api.select import Selected
    from cormel_import.api.summarise_events import Summarised
    from cormel_import.api.traces.reporting import TraceReport
    from cormel_import.api.tree_report import Report

Lines = Iterator[str]

_KEPT_UNTIL = {True: "the next --replace", False: "db prune: it may hold work of yours"}


def plural(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def repeats(count: int) -> str:
    return f"; {count:,} more were repeats" if count else ""


def generated(result: Generated) -> Lines:
    events = f" and {plural(result.events, 'event')}" if result.events else ""
    what = f"{plural(result.trees, f'synthetic {result.kind}')} in {plural(result.files, 'file')}"
    yield f"Wrote {what} ({result.bytes / 1e6:,.1f} MB){events} to {result.folder}."
    yield from (f"Planted cause: {cause['description']}." for cause in result.causes)


def built_csv(result: BuiltCsv) -> Lines:
    yield from _graph(result)
    yield from seconds(result.seconds)
    yield from own_import(result.out)


def own_import(folder: str, mending: str | None = None) -> Lines:
    yield f"The CSVs are in {folder}. To import them yourself, run in that folder:"
    yield "  neo4j-admin database import full @import.args"
    if mending:
        yield f"Then run its {mending}, for what the importer cannot read."


def loaded(result: Loaded) -> Lines:
    yield from _graph(result)
    yield from seconds(result.seconds)
    yield from new_database(result.reused_csv, result.server)


def new_database(reused_csv: bool, status: ServerStatus) -> Lines:
    if reused_csv:
        yield "The CSVs of an earlier run were reused: its inputs and options were the same."
    yield "The database's counts match the manifest."
    yield ""
    yield from server(status)


def applied(result: Applied) -> Lines:
    yield from events(asdict(result.events))
    yield from _statuses(result.statuses)


def appended(result: Appended) -> Lines:
    yield f"Appended {plural(result.trees, 'tree')}."
    yield from table(("Label or type", "New"), (result.nodes | result.relationships).items())
    yield from damaged(result.damaged)
    if result.events:
        yield from events(asdict(result.events))
    yield from _statuses(result.statuses)
    if result.rejected:
        yield f"Refused: {plural(len(result.rejected), 'tree')}, now in {result.rejects_file}."
        yield from ("  {DcxId}_{TreeId}: {reason}".format(**tree) for tree in result.rejected[:20])
    yield from seconds(result.seconds)


def dumped(result: Dumped) -> Lines:
    yield f"Wrote {result.out} ({result.bytes / 1e6:,.1f} MB)."
    yield f"To open it in Neo4j {result.neo4j_version} or later, while that is stopped:"
    yield f"  neo4j-admin database load neo4j --from-stdin < {shlex.quote(result.out)}"
    yield "If it has a database already, add --overwrite-destination, which deletes that one."


def drawn(result: Drawing) -> Lines:
    what = f"{plural(result.trees, result.kind)} ({plural(result.nodes, 'node')})"
    yield f"Drew {what} on {plural(result.pages, 'page')} of {result.out}."


def exported(result: Exported) -> Lines:
    what = f"{plural(result.nodes, 'node')} and {plural(result.edges, 'edge')}"
    yield f"Wrote {plural(result.trees, result.kind)}, with {what}, to {result.out}."


def reported(result: Report) -> Lines:
    if result.events:
        yield from events(asdict(result.events))
    unjudged = f", {result.without_status:,} without a status" if result.without_status else ""
    yield f"Trees: {result.failed:,} failed, {result.healthy:,} healthy{unjudged}"
    yield from damaged(result.damaged)
    yield from findings(result)


def findings(result: Report | TraceReport) -> Lines:
    if result.is_sample:
        yield (
            "Findings were sought in a random sample of {failed:,} failed and {healthy:,} healthy, "
            "and then counted in all."
        ).format(**result.compared)
    yield ""
    for number, finding in enumerate(result.findings, 1):
        yield f"{number}. {finding.description}"
        yield from (f"   {sentence}" for sentence in finding.details)
        yield from (f"   It hits {whom['description']}." for whom in finding.whom)
    yield result.conclusion
    yield ""
    yield f"The report is {result.out}."


def selected(result: Selected) -> Lines:
    yield f"Wrote {result.trees:,} of {plural(result.trees_read, 'tree')} to {result.out}."
    yield from damaged(result.damaged)
    if result.events:
        yield from events(asdict(result.events))


def summarised(result: Summarised) -> Lines:
    from cormel_import.sources.events.tables import TITLES

    for name, rows in result.tables.items():
        if rows:
            yield TITLES[name]
            yield from table(list(rows[0]), (list(row.values()) for row in rows))
            yield ""
    yield plural(result.events, "event") + repeats(result.repeats)
    yield from keyless(result.without_key, result.first_without_key)
    if result.files:
        yield f"Wrote {', '.join(result.files[:-1])}."
        yield f"Added {plural(result.added_to_sqlite, 'event')} to {result.files[-1]}."


def inspected(result: Inspected) -> Lines:
    if others := [file for file in result.files if not file.holds_trees]:
        rows = [(f.name, f.record_type, f.codec, f.size, f.records) for f in others]
        yield from table(("File", "Record", "Codec", "Bytes", "Records"), rows)
    counted: list[tuple[str, Any]] = [(f.name, f) for f in result.files if f.holds_trees]
    if not counted:
        return
    total = result.total
    if len(counted) > 1:
        counted.append(("In all", total))
    if others:
        yield ""
    yield from table(
        ("File", "Trees", "DcxIds", "T", "H", "A", "E", "Depth", "Keys unique", "From", "To"),
        (
            (
                *(name, c.trees, c.dcx_ids, *list(c.segments.values())[1:], c.max_depth),
                "yes" if c.keys_unique else f"no: {c.trees - c.distinct_keys:,} repeat",
                *(c.first_time, c.last_time),
            )
            for name, c in counted
        ),
    )


def server(status: ServerStatus) -> Lines:
    db = "" if status.db == str(DEFAULT_DB) else f" --db {shlex.quote(status.db)}"
    if status.running:
        yield f"Neo4j {status.neo4j_version} is running on {status.db}."
        yield f"  Browser   {status.browser}"
        yield f"  Bolt      {status.uri}"
        yield f"  Login     {status.user}, with the password in {status.password_file}"
        yield f"  Stop it   cormel-import db stop{db}"
    else:
        yield f"Neo4j {status.neo4j_version} is stopped on {status.db}."
        yield f"  Start it  cormel-import db start{db}"
    if not status.indexes_ready:
        yield f"  Indexes   not finished; if no load is at them, cormel-import db start{db}"
    for index in status.left_out:
        yield f"  Left out  {index.name}, which the load could not build: {index.reason}"
    if status.can_roll_back:
        yield f"  Go back   cormel-import db rollback{db}"
        yield ""
        yield f"This is store {status.store}. `db rollback --to N` brings back one of these:"
        yield from table(
            ("Store", "Loaded", "MB", "Kept until"),
            (
                (s.number, s.loaded, round(s.bytes / 1e6), _KEPT_UNTIL[s.as_loaded])
                for s in status.kept
            ),
        )


def events(account: dict[str, Any]) -> Lines:
    yield (
        "Events: {total:,} ({labelled:,} labelled, {tree_only:,} tree only, "
        "{session_only:,} session only, {unmatched:,} unmatched)"
    ).format(**account) + repeats(account["repeats"])
    yield from keyless(account["without_key"], account["first_without_key"])
    if account["why_none_matched"]:
        yield f"No event matched: {account['why_none_matched']}."


def keyless(count: int, names: list[str]) -> Lines:
    if count:
        more = f", and {count - len(names):,} more" if count > len(names) else ""
        yield f"Without a usable key: {plural(count, 'event')}: {', '.join(names)}{more}."


def damaged(files: list[dict[str, str]]) -> Lines:
    for file in files:
        yield f"Left out: {file['name']} {file['cause']}."


def seconds(stages: dict[str, float]) -> Lines:
    each = ", ".join(f"{name} {spent:.1f}" for name, spent in stages.items())
    yield f"Seconds: {sum(stages.values()):.1f} ({each})"


def _graph(manifest: Manifest) -> Lines:
    read = sum(file["trees"] for file in manifest.inputs)
    repeated = manifest.trees - manifest.distinct_trees
    among = f" of {read:,}" if read != manifest.trees else ""
    again = f"; {repeated:,} repeat an earlier DcxId and TreeId" if repeated else ""
    files = plural(len(manifest.inputs), "file")
    yield f"{plural(manifest.trees, 'tree')}{among} from {files}{again}."
    yield ""
    merged, clashes = manifest.duplicates_merged, manifest.key_clashes
    rows = [(name, n, merged.get(name), clashes.get(name)) for name, n in manifest.nodes.items()]
    yield from table(("Label", "Nodes", "Duplicates merged", "Key clashes"), rows)
    yield ""
    yield from table(("Type", "Relationships"), manifest.relationships.items())
    yield ""
    yield from damaged(manifest.damaged)
    if manifest.events:
        yield from events(manifest.events)
    yield from _statuses(manifest.statuses)


def _statuses(statuses: dict[str, dict[str, int]]) -> Lines:
    for subject, counts in statuses.items():
        if counts:
            yield f"Status of {subject}: " + ", ".join(
                f"{n:,} {name}" for name, n in counts.items()
            )
