"""Partition all the input's spans by trace on disk, so that whole traces can be read in steps.

Workers *shuffle* the spans into spill files, in buckets by a hash of their trace id. A *partition*
is a range of those buckets, read from all the spills. Files are identified by their number in the
input.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from cormel_import.engine.keyed.ranges import plan_range_jobs
from cormel_import.engine.spill import HASHES, read_spill, split_range
from cormel_import.engine.workers import Workers
from cormel_import.errors import BadFileError, CormelError
from cormel_import.formats.column_names import name_of
from cormel_import.formats.otlp import framing
from cormel_import.formats.otlp.attributes import MAX_NAMES, TOO_MANY_NAMES
from cormel_import.formats.secrets.masking import redact
from cormel_import.results.diagnostics import DamagedFile
from cormel_import.sources.events.completeness import ResponsePage, find_missing_hits
from cormel_import.sources.spans.assembly.batches import origins_path
from cormel_import.sources.spans.assembly.failed_files import FailedFiles, keep_truncated_files
from cormel_import.sources.spans.assembly.records import BUCKETS, SpanRecords, load_spills
from cormel_import.sources.spans.assembly.shuffle import (
    FileFailure,
    ShuffleJob,
    ShuffleOutput,
    shuffle_splits,
    shuffle_zipkin_rows,
)
from cormel_import.sources.spans.model import LOG, AttributeColumn
from cormel_import.sources.spans.readers.detection import SpanFile, SpanInputs
from cormel_import.sources.spans.readers.splits import SpanSplit, split_span_file
from cormel_import.sources.spans.readers.tables.columns import ColumnMapping

# A partition has about so many bytes of spans, or so many cells if each span had every attribute.
STEP_BYTES = 48 << 20
STEP_CELLS = 8 << 20
# What a log line takes besides its protobuf, which is kept only if the line has a trace.
_BYTES_PER_LOG_HEADER = 100
# What it costs to open a file, in bytes that could be read meanwhile.
_FILE_OVERHEAD_BYTES = 1 << 14
_MAX_EXPLAINED_FILES = 10


@dataclass(frozen=True)
class SpanSpills:
    """Holds all that a worker needs to read a partition."""

    # How the paths of each spill's files start. A spill's number is its index here.
    prefixes: list[Path]
    # The numbers of the files that failed. Some of their spans may be in the spills all the same.
    skipped_files: list[int]
    # The same as `prefixes`, for the spills of log lines. See `logs/batches.py`.
    log_prefixes: list[Path]
    # The spills of the links of consumer spans. See `send_times.py`.
    link_paths: list[Path]
    # The buckets of each partition.
    ranges: list[range]

    def read(self, buckets: range) -> SpanRecords:
        """Read the spans in a range of buckets."""
        records = load_spills(self.prefixes, buckets)
        if not self.skipped_files:
            return records
        is_skipped = np.isin(records.metadata["file"], self.skipped_files)
        return records.take(np.flatnonzero(~is_skipped))

    def origins(self, spill_number: int) -> pl.DataFrame:
        """Read a spill's resources and scopes, each with its row number as `origin`."""
        origins = read_spill(origins_path(self.prefixes[spill_number])).with_row_index("origin")
        return origins.filter(~pl.col("file").is_in(self.skipped_files))


@dataclass(frozen=True)
class FileSummary:
    """Describes a file that was read."""

    number: int
    path: Path
    # The names of the forms of spans and logs in it, such as `OTLP JSON` and `OTLP JSON logs`.
    forms: list[str]
    # The number of its messages that have metrics, or only logs without trace ids.
    other_signals: int

    @property
    def has_logs(self) -> bool:
        """Return True if the file has logs in any form."""
        return any(form.endswith("logs") for form in self.forms)


@dataclass(frozen=True)
class SpanPartitions:
    """Describes the partitioned input."""

    spills: SpanSpills
    attributes: set[AttributeColumn]
    # The numbers of `spans`, `events`, attribute `values` and `bytes`, and those of a LogBatch.
    sizes: Counter[str]
    files: list[FileSummary]
    # The cause for each damaged file. A truncated file is both here and in `files`.
    damaged: dict[Path, str]
    # Sentences about what files say that they lack, without folder names, for the report's page.
    warnings: list[str]

    @property
    def ranges(self) -> list[range]:
        """Return the buckets of each partition."""
        return self.spills.ranges

    @property
    def other_signals(self) -> int:
        """Return the number of messages with metrics or untraced logs in all files."""
        return sum(file.other_signals for file in self.files)

    def damage_report(self) -> list[DamagedFile]:
        """List the damaged files for a command's result."""
        return [{"name": path.name, "cause": cause} for path, cause in self.damaged.items()]


def partition_spans(
    inputs: SpanInputs,
    skip_damaged: bool,
    workers: Workers,
    scratch: Path,
    logs_suffice: bool = False,
) -> SpanPartitions:
    """Read and validate every span, and spill them all to `scratch`.

    A damaged file stops the run or, with `skip_damaged`, is skipped whole. But if it is only
    truncated, `skip_damaged` keeps its messages up to there. An input without spans is refused,
    unless it has logs and `logs_suffice`.
    """
    failed = FailedFiles(inputs, skip_damaged)
    failed.raise_unless_skipping()
    splits = _split_files(inputs, workers, scratch, failed)
    outputs = _shuffle(splits, inputs.column_mapping, skip_damaged, workers, scratch, failed)
    truncated = keep_truncated_files(outputs, inputs.files, skip_damaged, failed)
    usable_paths = {
        number: file.path
        for number, file in enumerate(inputs.files)
        if number not in failed.by_number
    }

    notices = list(inputs.notices)
    if skipped := failed.without_spans():
        notices.append(f"Skipped, with no spans to add: {', '.join(map(str, skipped))}.")
    warnings = _collect_warnings(outputs, usable_paths)
    for notice in notices + warnings:
        workers.progress.notify(notice)
    failed.raise_unless_skipping()

    attributes = {attribute for output in outputs for attribute in output.attributes}
    sizes = sum((output.sizes for output in outputs), Counter[str]())
    spills = SpanSpills(
        prefixes=[prefix for output in outputs for prefix in output.spill_prefixes],
        skipped_files=sorted(failed.by_number),
        log_prefixes=[prefix for output in outputs for prefix in output.log_prefixes],
        link_paths=[path for output in outputs for path in output.link_paths],
        ranges=_plan_partitions(sizes, attributes),
    )
    files = _summarise_files(outputs, usable_paths)
    damaged = failed.damaged() | truncated
    if not (logs_suffice and any(file.has_logs for file in files)):
        _require_spans(spills, files, damaged)
    if len({name_of(attribute.column) for attribute in attributes}) > MAX_NAMES:
        raise CormelError(f"The input has {TOO_MANY_NAMES}.")
    return SpanPartitions(spills, attributes, sizes, files, damaged, warnings)


def _split_files(
    inputs: SpanInputs, workers: Workers, scratch: Path, failed: FailedFiles
) -> list[SpanSplit]:
    """Divide all files into splits, and record the files that cannot be opened."""
    try_split = partial(_try_split_file, inputs.column_mapping, scratch)
    splits: list[SpanSplit] = []
    for number, result in enumerate(workers.map("open", try_split, list(enumerate(inputs.files)))):
        if isinstance(result, FileFailure):
            failed.by_number[number] = result
        else:
            splits += result
    failed.raise_unless_skipping()
    return splits


def _try_split_file(
    column_mapping: ColumnMapping, scratch: Path, job: tuple[int, SpanFile]
) -> list[SpanSplit] | FileFailure:
    number, file = job
    try:
        return split_span_file(number, file, column_mapping, scratch / f"table-{number}")
    except BadFileError as error:
        return FileFailure(error.cause)


def _shuffle(
    splits: list[SpanSplit],
    column_mapping: ColumnMapping,
    skip_damaged: bool,
    workers: Workers,
    scratch: Path,
    failed: FailedFiles,
) -> list[ShuffleOutput]:
    """Shuffle all splits, and then any of Zipkin's rows."""
    jobs = [
        ShuffleJob(group, scratch / f"spans-{number}")
        for number, group in enumerate(_group_small_splits(splits))
    ]
    file_names = [job.splits[0].file.path.name for job in jobs]
    shuffle = partial(shuffle_splits, column_mapping, skip_damaged)
    outputs = workers.map("sort spans", shuffle, jobs, file_names)
    failed.add_from(outputs)
    failed.add_logs_without_trace_ids(outputs)
    failed.raise_unless_skipping()
    zipkin_spills = [spill for output in outputs for spill in output.zipkin_spills]
    if zipkin_spills:
        # There is only one table of rows, so it needs no name.
        tables = {"": list(enumerate(zipkin_spills))}
        range_jobs = plan_range_jobs(tables, {"": HASHES}, scratch / "joined")
        shuffle_rows = partial(shuffle_zipkin_rows, frozenset(failed.by_number))
        outputs += workers.map("join rows", shuffle_rows, range_jobs)
        failed.add_from(outputs)
        failed.raise_unless_skipping()
    return outputs


def _group_small_splits(splits: list[SpanSplit]) -> list[list[SpanSplit]]:
    """Group splits into jobs. Small files go together, since Jaeger saves one for each trace."""
    groups: list[list[SpanSplit]] = []
    group_size = 0
    for split in splits:
        group_size += split.size + _FILE_OVERHEAD_BYTES
        if not groups or group_size > framing.SPLIT_BYTES // 2:
            groups.append([])
            group_size = split.size
        groups[-1].append(split)
    return groups


def _collect_warnings(outputs: list[ShuffleOutput], paths: dict[int, Path]) -> list[str]:
    """Return a sentence for each thing that one of these files says that it lacks."""
    pages: dict[Path, list[ResponsePage]] = defaultdict(list)
    warnings: list[tuple[Path, str]] = []
    for output in outputs:
        warnings += [(paths[number], text) for number, text in output.warnings if number in paths]
        for number, page in output.pages:
            if number in paths:
                pages[paths[number]].append(page)
    for path, texts in find_missing_hits(pages).items():
        warnings += [(path, text) for text in texts]
    # A warning may quote a backend's message, which may hold a secret.
    return [redact(f"{path.name}: {text}.") for path, text in dict.fromkeys(warnings)]


def _summarise_files(outputs: list[ShuffleOutput], paths: dict[int, Path]) -> list[FileSummary]:
    forms: dict[int, set[str]] = defaultdict(set)
    other_signals: Counter[int] = Counter()
    for output in outputs:
        other_signals.update(output.other_signals)
        for number, file_forms in output.forms.items():
            forms[number] |= file_forms
    return [
        FileSummary(number, path, sorted(forms[number]), other_signals[number])
        for number, path in paths.items()
    ]


def _require_spans(spills: SpanSpills, files: list[FileSummary], damaged: dict[Path, str]) -> None:
    if any(len(spills.origins(number)) for number in range(len(spills.prefixes))):
        return
    reasons = [f"{path} {cause}." for path, cause in damaged.items()]
    reasons += [
        f"{file.path} has only logs or metrics."
        for file in files
        if file.other_signals or file.has_logs
    ]
    raise CormelError(" ".join(["The input has no spans.", *reasons[:_MAX_EXPLAINED_FILES]]))


def _plan_partitions(sizes: Counter[str], attributes: set[AttributeColumn]) -> list[range]:
    log_columns = sum(attribute.owner == LOG for attribute in attributes)
    span_cells = max(sizes["spans"], sizes["events"]) * (len(attributes) - log_columns)
    cells = span_cells + sizes["logs"] * log_columns
    size = sizes["bytes"] + sizes["log_bytes"] + sizes["logs"] * _BYTES_PER_LOG_HEADER
    partition_count = max(size // STEP_BYTES, cells // STEP_CELLS) + 1
    return split_range(BUCKETS, partition_count)
