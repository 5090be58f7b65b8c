"""Count what each entry made of the rows, and write the rejected rows to the rejects file.

A row is rejected by its file's reader (it is malformed), by a rule, or by the engine. Only the
batches that have such rows are read again, which costs less than keeping every row's text.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from cormel_import.engine.keyed.parts import (
    DETAIL,
    ENTRY,
    REJECT_REASON,
    REJECTION_SCHEMA,
    ROW,
    RejectReason,
)
from cormel_import.engine.keyed.pipeline import ResolvedGraph
from cormel_import.engine.spill import read_spill
from cormel_import.engine.workers import Workers
from cormel_import.files.rejects import MAX_NAMED, TABLE_HEADER, RejectWriter
from cormel_import.formats.column_names import name_of
from cormel_import.formats.tabular.chunks import LINE, REASON, TEXT
from cormel_import.formats.text.formula_escaping import FORMULA_START
from cormel_import.graph.schema import GraphSchema
from cormel_import.results.tables import EntryCounts, RowCounts, SourceCounts
from cormel_import.sources.tables.inference.splits import SPLIT, Split
from cormel_import.sources.tables.mapping.errors import MappingError
from cormel_import.sources.tables.transform.batch_reader import (
    BatchJob,
    apply_rule,
    entry_count_key,
    source_count_key,
)
from cormel_import.sources.tables.transform.reject_reasons import (
    explain_engine_rejects,
    rows_as_json,
    sample_end_keys,
    sample_node_keys,
)
from cormel_import.sources.tables.transform.row_errors import SUMMARY_SEPARATOR
from cormel_import.sources.tables.transform.rows import TypedRows
from cormel_import.sources.tables.transform.rules import (
    NodeRule,
    RelationshipRule,
    Rule,
    used_columns,
)

# The outcome, counted only within this module, of a row with an end that matches no node.
_UNMATCHED = "unmatched"
# The column of the rejects file that names the entry. It is empty for a malformed row.
_ENTRY_TITLE = "entry"


class _RejectsTask(NamedTuple):
    """Represents a batch whose rejected rows a worker is to write to `csv_path`."""

    job: BatchJob
    # The spill files that list the rows which the engine rejected.
    engine_spills: list[Path]
    has_rule_rejects: bool
    csv_path: Path


@dataclass(frozen=True)
class _BatchRejects:
    """Holds the rejected rows of one batch, which have been written to `csv_path`."""

    csv_path: Path
    rows: int
    # The first few rows' places and reasons, and the number of rows for each kind of reason.
    examples: list[str]
    rows_by_reason: dict[str, int]
    # What the malformed rows and the engine's rejects add to the run's counts.
    counts: Counter[str]


def account_for_rows(
    schema: GraphSchema,
    rules: list[Rule],
    jobs: list[BatchJob],
    rejects: RejectWriter,
    scratch: Path,
    workers: Workers,
    resolved: ResolvedGraph[Any],
) -> RowCounts:
    """Write the rejected rows, and return the counts of each source and each entry.

    Raise if a relationship entry matches nothing, or if no row is used at all. Of
    `resolved.counts`, which go into the manifest, only "rejected" is left.
    """
    tasks = []
    for index, job in enumerate(jobs):
        has_rule_rejects = bool(resolved.counts_by_split[index]["rejected"])
        has_malformed_rows = any(split.chunk.malformed for split in job.batch)
        if index in resolved.rejected or has_rule_rejects or has_malformed_rows:
            spills = resolved.rejected.get(index, [])
            tasks.append(_RejectsTask(job, spills, has_rule_rejects, scratch / f"rejects-{index}"))
    results = workers.map("write rejects", partial(_write_rejects, schema), tasks) if tasks else []
    counts = resolved.counts
    for result in results:
        counts.update(result.counts)
    sources = _count_sources(jobs, counts)
    entries = [_count_entry(rule, counts) for rule in rules]

    examples = [example for result in results for example in result.examples]
    for rule, entry in zip(rules, entries, strict=True):
        has_unmatched = counts[entry_count_key(rule.number, _UNMATCHED)]
        if isinstance(rule, RelationshipRule) and has_unmatched and not entry["used"]:
            raise _nothing_matches_error(schema, rule, jobs, examples)
    if examples and not any(entry["used"] for entry in entries):
        raise MappingError((), f"every row is rejected or skipped. The first: {examples[0]}")

    for result in results:
        rejects.add_block(
            TABLE_HEADER, result.csv_path, result.rows, result.examples, result.rows_by_reason
        )
    counts.clear()
    counts["rejected"] = rejects.summary.count
    return RowCounts(sources=sources, entries=entries)


def _count_sources(jobs: list[BatchJob], counts: Counter[str]) -> dict[str, SourceCounts]:
    readable_rows: Counter[str] = Counter()
    for job in jobs:
        readable_rows[job.source.name] += sum(split.chunk.rows for split in job.batch)
    sources = {}
    for name, rows in readable_rows.items():
        malformed = counts[source_count_key(name, "malformed")]
        childless = counts[source_count_key(name, "childless")]
        sources[name] = SourceCounts(
            rows=rows + malformed, malformed=malformed, childless=childless
        )
    return sources


def _count_entry(rule: Rule, counts: Counter[str]) -> EntryCounts:
    rows = counts[entry_count_key(rule.number, "rows")]
    filtered = counts[entry_count_key(rule.number, "filtered")]
    empty_end = counts[entry_count_key(rule.number, "empty_end")]
    skipped = counts[entry_count_key(rule.number, "skipped")]
    rejected = counts[entry_count_key(rule.number, "set_aside")]
    return EntryCounts(
        name=rule.title,
        makes="nodes" if isinstance(rule, NodeRule) else "relationships",
        source=rule.entry.source,
        rows=rows,
        used=rows - filtered - empty_end - skipped - rejected,
        filtered=filtered,
        empty_end=empty_end,
        skipped=skipped,
        set_aside=rejected,
    )


def _write_rejects(schema: GraphSchema, task: _RejectsTask) -> _BatchRejects:
    """Collect one batch's rejected rows, in a worker, and write them as CSV in line order."""
    job = task.job
    engine_rejects, counts = _read_engine_rejects(job, task.engine_spills)
    frames = []
    for number, split in enumerate(job.batch):
        if split.chunk.malformed:
            malformed = _read_malformed_rows(job, split, split.chunk.malformed)
            counts[source_count_key(job.source.name, "malformed")] += len(malformed)
            frames.append(malformed.with_columns(pl.lit(number, pl.UInt32).alias(SPLIT)))
    if task.has_rule_rejects or len(engine_rejects):
        frames += _reread_rejected_rows(schema, job, engine_rejects)
    if not frames:
        return _BatchRejects(task.csv_path, 0, [], {}, counts)

    rows = pl.concat(frames, how="diagonal").sort(SPLIT, LINE, maintain_order=True)
    # A reason is a summary, which may be followed by a message with the row's values.
    reason_parts = pl.col(REASON).str.splitn(SUMMARY_SEPARATOR, 2).struct
    summary = reason_parts[0]
    message = pl.coalesce(reason_parts[1], summary)
    entry_prefix = pl.format("for {}, ", _ENTRY_TITLE).fill_null("")
    summaries = rows.select((entry_prefix + summary).alias(REASON)).to_series()
    rows_by_reason = dict(summaries.value_counts().sort(REASON).rows())
    first_rows = rows.head(MAX_NAMED).select(SPLIT, LINE, (entry_prefix + message).alias(REASON))
    examples = [
        f"{job.batch[number].describe_line(line)}: {reason}"
        for number, line, reason in first_rows.rows()
    ]

    files = pl.Series("file", [str(split.chunk.file) for split in job.batch])
    table = rows.select(
        pl.lit(job.source.name).alias("source"),
        files.gather(rows[SPLIT]),
        LINE,
        _ENTRY_TITLE,
        message.alias(REASON),
        TEXT,
    )
    without_formulas = pl.col(pl.String).str.replace(FORMULA_START, "'$1")
    table.with_columns(without_formulas).write_csv(task.csv_path, include_header=False)
    return _BatchRejects(task.csv_path, len(rows), examples, rows_by_reason, counts)


def _read_engine_rejects(job: BatchJob, spills: list[Path]) -> tuple[pl.DataFrame, Counter[str]]:
    """Return the rows that the engine rejected, less those of `missing: skip`, and their counts."""
    rows = pl.concat([REJECTION_SCHEMA.to_frame(), *map(read_spill, spills)])
    skipping_rules = [
        rule.number
        for rule in job.rules
        if isinstance(rule, RelationshipRule) and rule.entry.missing == "skip"
    ]
    is_unmatched = pl.col(REJECT_REASON) == RejectReason.NO_NODE.value
    is_skipped = is_unmatched & pl.col(ENTRY).is_in(skipping_rules)
    conditions = {_UNMATCHED: is_unmatched, "skipped": is_skipped, "set_aside": ~is_skipped}
    counts: Counter[str] = Counter()
    for outcome, condition in conditions.items():
        for rule_number, count in rows.filter(condition)[ENTRY].value_counts().rows():
            counts[entry_count_key(rule_number, outcome)] = count
    return rows.filter(~is_skipped), counts


def _read_malformed_rows(job: BatchJob, split: Split, path: Path) -> pl.DataFrame:
    """Return a split's malformed rows, with their text only if the mapping uses every column.

    In a broken row, the columns that the mapping omits cannot be told from the others, and the
    rejects file must not disclose those.
    """
    null = pl.lit(None, pl.String)
    rows = pl.read_parquet(path, glob=False).with_columns(null.alias(_ENTRY_TITLE))
    return rows if _uses_every_column(job, split) else rows.with_columns(null.alias(TEXT))


def _uses_every_column(job: BatchJob, split: Split) -> bool:
    if job.source.read_options.uses_every_column:
        return True
    # A broken line of JSON may have fields that no other line has.
    return split.chunk.separator is not None and job.columns.keys() <= used_columns(job.rules)


def _reread_rejected_rows(
    schema: GraphSchema, job: BatchJob, engine_rejects: pl.DataFrame
) -> list[pl.DataFrame]:
    """Return, for each rule, the line, the reason and the used columns of each row it rejects."""
    used = used_columns(job.rules)
    rows = TypedRows.read(job.batch, job.columns, used)
    frames = []
    for rule in job.rules:
        result = apply_rule(schema, rule, rows)
        of_this_rule = engine_rejects.filter(pl.col(ENTRY) == rule.number).select(
            ROW, REJECT_REASON, DETAIL
        )
        reasons = pl.concat(
            [result.rejected, *explain_engine_rejects(rule, of_this_rule, result.accepted)]
        )
        rejected = rows.frame[reasons[ROW]]
        frame = pl.DataFrame(
            {
                SPLIT: rejected[SPLIT],
                LINE: rejected[LINE],
                REASON: reasons[REASON],
                TEXT: _rows_as_text(job, rejected, used),
            }
        )
        frames.append(frame.with_columns(pl.lit(rule.title).alias(_ENTRY_TITLE)))
    return frames


def _rows_as_text(job: BatchJob, rows: pl.DataFrame, used: set[str]) -> pl.Series:
    """Return each row as JSON, with those of the used columns that its own file has."""
    texts = pl.repeat(None, len(rows), dtype=pl.String, eager=True)
    positions_by_columns = defaultdict(list)
    for (number,), group in rows[SPLIT].to_frame().with_row_index().group_by(SPLIT):
        columns = tuple(column for column in job.batch[number].dtypes if column in used)
        positions_by_columns[columns].append(group["index"])
    for columns, position_lists in positions_by_columns.items():
        positions = pl.concat(position_lists)
        texts.scatter(positions, rows_as_json(rows[positions].select(columns), len(positions)))
    return texts


def _nothing_matches_error(
    schema: GraphSchema, rule: RelationshipRule, jobs: list[BatchJob], examples: list[str]
) -> MappingError:
    """Return an error that shows a few keys of each end beside a few of the nodes' keys."""
    sentences = [f"no row of {rule.title} matches a node at both ends."]
    for side, (spec, end) in zip(("start", "end"), rule.ends, strict=True):
        expressions = ", ".join(output.text for output in end.key_values)
        key_names = ", ".join(map(name_of, schema.key_of(end.target)))
        node_keys = sample_node_keys(schema, jobs, schema.labels_of(end.target))
        end_keys = sample_end_keys(schema, jobs, rule, side)
        nodes = f"has the {key_names} {node_keys}" if node_keys else "has no nodes in this input"
        sentences.append(
            f"For its {side}, {expressions} is {end_keys}; {spec.label or 'the graph'} {nodes}."
        )
    if examples:
        sentences.append(f"The first rejected row: {examples[0]}.")
    return MappingError(rule.entry.location, " ".join(sentences))
