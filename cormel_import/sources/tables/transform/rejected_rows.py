"""Write the rejected rows of one batch, with their reasons.

A row is rejected by its file's reader (it is malformed), by a rule, or by the engine. Only the
batches that have such rows are read again, which costs less than keeping every row's text.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

import polars as pl

from cormel_import.engine.keyed.parts import (
    DETAIL,
    ENTRY,
    REJECT_REASON,
    REJECTION_SCHEMA,
    ROW,
    RejectReason,
)
from cormel_import.engine.spill import read_spill
from cormel_import.files.rejects import MAX_NAMED
from cormel_import.files.s3.urls import shown_path
from cormel_import.formats.tabular.chunks import LINE, REASON, TEXT
from cormel_import.formats.text.formula_escaping import FORMULA_START
from cormel_import.graph.schema import GraphSchema
from cormel_import.sources.tables.inference.splits import SPLIT, Split
from cormel_import.sources.tables.transform.batch_reader import (
    BatchJob,
    apply_rule,
    entry_count_key,
    source_count_key,
)
from cormel_import.sources.tables.transform.reject_reasons import (
    explain_engine_rejects,
    rows_as_json,
)
from cormel_import.sources.tables.transform.row_errors import SUMMARY_SEPARATOR
from cormel_import.sources.tables.transform.rows import TypedRows
from cormel_import.sources.tables.transform.rules import (
    RelationshipRule,
    Rule,
    used_columns,
)

# The outcome, which the manifest does not show, of a row with an end that matches no node.
UNMATCHED = "unmatched"
# The column of the rejects file that names the entry. It is empty for a malformed row.
_ENTRY_TITLE = "entry"
_IS_UNMATCHED = pl.col(REJECT_REASON) == RejectReason.NO_NODE.value
_REJECTED_SCHEMA = pl.Schema(
    {
        SPLIT: pl.UInt32(),
        LINE: pl.Int64(),
        REASON: pl.String(),
        TEXT: pl.String(),
        _ENTRY_TITLE: pl.String(),
    }
)


class RejectsTask(NamedTuple):
    """Represents a batch whose rejected rows a worker is to write to `csv_path`."""

    job: BatchJob
    # The spill files that list the rows which the engine rejected.
    engine_spills: list[Path]
    has_rule_rejects: bool
    csv_path: Path


@dataclass(frozen=True)
class BatchRejects:
    """Holds the rejected rows of one batch, which have been written to `csv_path`."""

    csv_path: Path
    rows: int
    # The first few rows' places and reasons, and the number of rows for each kind of reason.
    examples: list[str]
    rows_by_reason: dict[str, int]
    # What the malformed rows and the engine's rejects add to the run's counts.
    counts: Counter[str]


def write_rejects(schema: GraphSchema, task: RejectsTask) -> BatchRejects:
    """Collect one batch's rejected rows, in a worker, and write them as CSV in line order."""
    job = task.job
    engine_rejects, counts = _count_engine_rejects(task)
    malformed = _read_malformed_rows(job)
    counts[source_count_key(job.source.name, "malformed")] += len(malformed)
    frames: Iterable[pl.DataFrame] = ()
    if task.has_rule_rejects or len(engine_rejects):
        frames = _reread_rejected_rows(schema, job, engine_rejects)

    # A reason is a summary, which may be followed by a message with the row's values.
    reason_parts = pl.col(REASON).str.splitn(SUMMARY_SEPARATOR, 2).struct
    summary = reason_parts[0]
    message = pl.coalesce(reason_parts[1], summary)
    entry_prefix = pl.format("for {}, ", _ENTRY_TITLE).fill_null("")
    examples: list[str] = []
    rows_by_reason: Counter[str] = Counter()
    with task.csv_path.open("wb") as stream:
        for rows in _merge_by_line(frames, malformed):
            summaries = rows.select((entry_prefix + summary).alias(REASON)).to_series()
            rows_by_reason.update(dict(summaries.value_counts().rows()))
            first_rows = rows.head(MAX_NAMED - len(examples))
            places = first_rows.select(SPLIT, LINE, (entry_prefix + message).alias(REASON))
            examples += (
                f"{job.batch[number].describe_line(line)}: {reason}"
                for number, line, reason in places.rows()
            )
            _write_csv(job, rows.with_columns(message.alias(REASON)), stream)
    sorted_reasons = dict(sorted(rows_by_reason.items()))
    return BatchRejects(task.csv_path, rows_by_reason.total(), examples, sorted_reasons, counts)


def _merge_by_line(
    frames: Iterable[pl.DataFrame], malformed: pl.DataFrame
) -> Iterator[pl.DataFrame]:
    """Yield consecutive frames of rows, each sorted, with the malformed rows in their places."""
    for frame in frames:
        if len(frame):
            last_split, last_line = frame.select(SPLIT, LINE).sort(SPLIT, LINE).row(-1)
            is_earlier = (malformed[SPLIT] < last_split) | (
                (malformed[SPLIT] == last_split) & (malformed[LINE] <= last_line)
            )
            rows = pl.concat([malformed.filter(is_earlier), frame], how="diagonal")
            yield rows.sort(SPLIT, LINE, maintain_order=True)
            malformed = malformed.filter(~is_earlier)
    yield malformed.sort(SPLIT, LINE, maintain_order=True)


def _write_csv(job: BatchJob, rows: pl.DataFrame, stream: IO[bytes]) -> None:
    files = pl.Series("file", [shown_path(split.chunk.file) for split in job.batch])
    table = rows.select(
        pl.lit(job.source.name).alias("source"),
        files.gather(rows[SPLIT]),
        LINE,
        _ENTRY_TITLE,
        REASON,
        TEXT,
    )
    without_formulas = pl.col(pl.String).str.replace(FORMULA_START, "'$1")
    table.with_columns(without_formulas).write_csv(stream, include_header=False)


def read_engine_rejects(task: RejectsTask) -> pl.DataFrame:
    """Return the rows of a batch that the engine rejected, in REJECTION_SCHEMA."""
    return pl.concat([REJECTION_SCHEMA.to_frame(), *map(read_spill, task.engine_spills)])


def is_skipped(job: BatchJob) -> pl.Expr:
    """Test whether a row that the engine rejected is one that `missing: skip` lets go."""
    skipping_rules = [
        rule.number
        for rule in job.rules
        if isinstance(rule, RelationshipRule) and rule.entry.missing == "skip"
    ]
    return _IS_UNMATCHED & pl.col(ENTRY).is_in(skipping_rules)


def _count_engine_rejects(task: RejectsTask) -> tuple[pl.DataFrame, Counter[str]]:
    """Return the rows that the engine rejected, less those of `missing: skip`, and their counts."""
    rows = read_engine_rejects(task)
    skipped = is_skipped(task.job)
    conditions = {UNMATCHED: _IS_UNMATCHED, "skipped": skipped, "set_aside": ~skipped}
    counts: Counter[str] = Counter()
    for outcome, condition in conditions.items():
        for rule_number, count in rows.filter(condition)[ENTRY].value_counts().rows():
            counts[entry_count_key(rule_number, outcome)] = count
    return rows.filter(~skipped), counts


def _read_malformed_rows(job: BatchJob) -> pl.DataFrame:
    """Return a batch's malformed rows, with their text only if the mapping uses every column.

    In a broken row, the columns that the mapping omits cannot be told from the others, and the
    rejects file must not disclose those.
    """
    frames = [_REJECTED_SCHEMA.to_frame()]
    for number, split in enumerate(job.batch):
        if split.chunk.malformed:
            rows = pl.read_parquet(split.chunk.malformed, glob=False)
            rows = rows if _uses_every_column(job, split) else rows.drop(TEXT)
            frames.append(rows.with_columns(pl.lit(number, pl.UInt32).alias(SPLIT)))
    return pl.concat(frames, how="diagonal")


def _uses_every_column(job: BatchJob, split: Split) -> bool:
    if job.source.read_options.uses_every_column:
        return True
    # A broken line of JSON may have fields that no other line has.
    return split.chunk.separator is not None and job.columns.keys() <= used_columns(job.rules)


def _reread_rejected_rows(
    schema: GraphSchema, job: BatchJob, engine_rejects: pl.DataFrame
) -> Iterator[pl.DataFrame]:
    """Yield the rows that the rules or the engine reject, in slices.

    Each item of an exploded list gets a copy of its row's text, so a whole batch may not fit.
    """
    rows = TypedRows.read(job.batch, job.columns, used_columns(job.rules))
    for some_rows in rows.slices():
        yield pl.concat(
            _rejected_by_rule(schema, job, rule, some_rows, engine_rejects) for rule in job.rules
        )


def _rejected_by_rule(
    schema: GraphSchema, job: BatchJob, rule: Rule, rows: TypedRows, engine_rejects: pl.DataFrame
) -> pl.DataFrame:
    """Return the line, the reason and the used columns of each row that is rejected for a rule."""
    result = apply_rule(schema, rule, rows)
    of_this_rule = engine_rejects.filter(pl.col(ENTRY) == rule.number).select(
        ROW, REJECT_REASON, DETAIL
    )
    reasons = pl.concat(
        [result.rejected, *explain_engine_rejects(rule, of_this_rule, result.accepted)]
    )
    # ROW counts from the start of the batch, and these rows are a slice of it.
    rejected = rows.frame[reasons[ROW] - rows.frame[ROW][0]]
    frame = pl.DataFrame(
        {
            SPLIT: rejected[SPLIT],
            LINE: rejected[LINE],
            REASON: reasons[REASON],
            TEXT: _rows_as_text(job, rejected, used_columns(job.rules)),
        }
    )
    return frame.with_columns(pl.lit(rule.title).alias(_ENTRY_TITLE))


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
