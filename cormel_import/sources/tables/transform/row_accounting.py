"""Account for every row: count what each entry made of them, and write out those set aside."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from cormel_import.engine.keyed.parts import DETAIL, ENTRY, REFUSALS, ROW, WHY, Why
from cormel_import.engine.keyed.pipeline import Resolved
from cormel_import.engine.spill import read_spill
from cormel_import.engine.workers import Workers
from cormel_import.files.rejects import MOST_NAMED, TABLE_HEADER, RejectWriter
from cormel_import.formats.column_names import name_of
from cormel_import.formats.tabular.chunks import LINE, REASON, TEXT
from cormel_import.formats.text.formula_escaping import FORMULA
from cormel_import.graph.schema import GraphSchema
from cormel_import.sources.tables.mapping.errors import Mistake
from cormel_import.sources.tables.transform.reject_reasons import (
    as_record,
    engine_reasons,
    sample_keys,
)
from cormel_import.sources.tables.transform.rows import KIND_SEPARATOR, Rows
from cormel_import.sources.tables.transform.rules import LinkRule, NodeRule, Rule, columns_of
from cormel_import.sources.tables.transform.split_reader import Job, apply_rule

_OUTCOMES = ("filtered", "empty_end", "skipped", "set_aside")


@dataclass(frozen=True)
class _SetAside:
    """One split's rows, as CSV in `path`. `counts` has what the engine's refusals add."""

    path: Path
    rows: int
    first: list[str]
    reasons: dict[str, int]
    counts: Counter[str]


def settle(
    schema: GraphSchema,
    rules: list[Rule],
    jobs: list[Job],
    rejects: RejectWriter,
    scratch: Path,
    workers: Workers,
    done: Resolved[Any],
) -> dict[str, Any]:
    """Return the accounts of the sources and of the entries. Raise if an entry links nothing."""
    faulty = [
        (job, done.refused.get(n, []), bool(done.by_split[n]["rejected"]), scratch / f"aside-{n}")
        for n, job in enumerate(jobs)
        if n in done.refused or done.by_split[n]["rejected"] or job.split.piece.malformed
    ]
    counts, sources = done.counts, dict[str, dict[str, int]]()
    found = workers.map("set aside", partial(_set_aside, schema), faulty) if faulty else []
    for aside in found:
        counts.update(aside.counts)
    for job in jobs:
        name = job.split.source.name
        own = sources.setdefault(name, {"rows": counts[f"source {name} malformed"]})
        own["rows"] += job.split.piece.rows
        own |= {what: counts[f"source {name} {what}"] for what in ("malformed", "childless")}
    entries = [_account(rule, counts) for rule in rules]
    reasons = [reason for aside in found for reason in aside.first]
    for rule, account in zip(rules, entries, strict=True):
        if (
            isinstance(rule, LinkRule)
            and not account["used"]
            and counts[f"entry {rule.number} loose"]
        ):
            raise _nothing_matches(schema, rule, jobs, reasons)
    if not any(account["used"] for account in entries) and reasons:
        raise Mistake((), f"every row is set aside or left out. The first: {reasons[0]}")
    for aside in found:
        rejects.add_block(TABLE_HEADER, aside.path, aside.rows, aside.first, aside.reasons)
    counts.clear()
    counts["rejected"] = rejects.summary.count
    return {"sources": sources, "entries": entries}


def _account(rule: Rule, counts: Counter[str]) -> dict[str, Any]:
    rows = counts[f"entry {rule.number} rows"]
    outcomes = {what: counts[f"entry {rule.number} {what}"] for what in _OUTCOMES}
    kind = "nodes" if isinstance(rule, NodeRule) else "relationships"
    named = {"name": rule.title, "makes": kind, "source": rule.entry.source}
    return {**named, "rows": rows, "used": rows - sum(outcomes.values()), **outcomes}


def _set_aside(schema: GraphSchema, task: tuple[Job, list[Path], bool, Path]) -> _SetAside:
    job, spills, has_own, path = task
    refused, counts = pl.concat([REFUSALS.to_frame(), *map(read_spill, spills)]), Counter[str]()
    is_loose = pl.col(WHY) == Why.NO_NODE.value
    skipping = [
        r.number for r in job.rules if isinstance(r, LinkRule) and r.entry.missing == "skip"
    ]
    is_skipped = is_loose & pl.col(ENTRY).is_in(skipping)
    for what, which in (("loose", is_loose), ("skipped", is_skipped), ("set_aside", ~is_skipped)):
        for number, count in refused.filter(which)[ENTRY].value_counts().rows():
            counts[f"entry {number} {what}"] = count
    refused, frames = refused.filter(~is_skipped), []
    if malformed := job.split.piece.malformed:
        nothing = pl.lit(None, pl.String)
        # In a broken row, the columns that the mapping leaves out cannot be told from the others.
        text = pl.col(TEXT) if _uses_every_column(job) else nothing.alias(TEXT)
        frames.append(pl.read_parquet(malformed, glob=False).with_columns(text, entry=nothing))
        counts[f"source {job.split.source.name} malformed"] = len(frames[0])
    if has_own or len(refused):
        frames += _with_reasons(schema, job, refused)
    if not frames:
        return _SetAside(path, 0, [], {}, counts)
    rows = pl.concat(frames, how="diagonal").sort(LINE, maintain_order=True)
    parts = pl.col(REASON).str.splitn(KIND_SEPARATOR, 2).struct
    entry = pl.format("for {}, ", "entry").fill_null("")
    kinds = rows.select((entry + parts[0]).alias(REASON)).to_series()
    rows = rows.with_columns(pl.coalesce(parts[1], parts[0]).alias(REASON))
    named = {"source": job.split.source.name, "file": str(job.split.piece.file)}
    table = rows.select(
        *(pl.lit(v).alias(n) for n, v in named.items()), LINE, "entry", REASON, TEXT
    )
    as_cells = pl.col(pl.String).str.replace(FORMULA, "'$1")
    table.with_columns(as_cells).write_csv(path, include_header=False)
    first = [
        f"{job.split.place(line)}: {f'for {entry}, ' if entry else ''}{reason}"
        for line, entry, reason in rows.select(LINE, "entry", REASON).head(MOST_NAMED).rows()
    ]
    return _SetAside(path, len(rows), first, dict(kinds.value_counts().sort(REASON).rows()), counts)


def _used_columns(job: Job) -> set[str]:
    return {column for rule in job.rules for column in columns_of(rule)}


def _uses_every_column(job: Job) -> bool:
    if job.split.source.reading.uses_every_column:
        return True
    # A broken line of JSON may have fields that no other line has.
    return job.split.piece.separator is not None and job.columns.keys() <= _used_columns(job)


def _with_reasons(schema: GraphSchema, job: Job, refused: pl.DataFrame) -> list[pl.DataFrame]:
    """Reading a split again costs less than keeping every row's text for the few that need it."""
    used = _used_columns(job)
    rows, _ = Rows.read(job.split, job.columns, used)
    frames = []
    for rule in job.rules:
        applied, own = apply_rule(schema, rule, rows), refused.filter(pl.col(ENTRY) == rule.number)
        reasons = pl.concat(
            [applied.refused, *engine_reasons(rule, own.select(ROW, WHY, DETAIL), applied.kept)]
        )
        found = rows.frame[reasons[ROW]]
        columns = {
            LINE: found[LINE],
            REASON: reasons[REASON],
            TEXT: as_record(
                found.select(column for column in found.columns if column in used), len(found)
            ),
        }
        frames.append(pl.DataFrame(columns).with_columns(entry=pl.lit(rule.title)))
    return frames


def _nothing_matches(
    schema: GraphSchema, rule: LinkRule, jobs: list[Job], reasons: list[str]
) -> Mistake:
    sides = []
    for side, given, end in (
        ("start", rule.entry.start, rule.start),
        ("end", rule.entry.end, rule.end),
    ):
        labels, values = schema.labels_of(end.target), ", ".join(own.text for own in end.values)
        theirs = sample_keys(schema, jobs, labels=labels)
        ours = sample_keys(schema, jobs, rule=rule, side=side)
        key = ", ".join(map(name_of, schema.key_of(end.target)))
        nodes = f"has the {key} {theirs}" if theirs else "has no nodes in this input"
        sides.append(f"For its {side}, {values} is {ours}; {given.label or 'the graph'} {nodes}.")
    if reasons:
        sides.append(f"The first row that is set aside: {reasons[0]}.")
    return Mistake(
        rule.entry.at, " ".join([f"no row of {rule.title} matches a node at both ends.", *sides])
    )
