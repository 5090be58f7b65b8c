"""Run the shuffle in a worker: read some splits, and spill their spans and logs by trace.

Zipkin's rows need a second shuffle. They are first spilled as they are, so that the rows of each
trace meet, and only then are they merged into spans and spilled like any others.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from cormel_import.engine.keyed.ranges import RangeJob, SpilledTable, read_range, spill_table
from cormel_import.engine.spill import hash_pairs, write_spill
from cormel_import.errors import BadFileError, CormelError
from cormel_import.formats.otlp import framing
from cormel_import.formats.otlp.schema import MalformedError
from cormel_import.sources.events.completeness import ResponsePage
from cormel_import.sources.spans.assembly.batches import validate_messages
from cormel_import.sources.spans.logs.batches import validate_logs
from cormel_import.sources.spans.model import AttributeColumn
from cormel_import.sources.spans.readers.file_reader import SplitReader
from cormel_import.sources.spans.readers.json_forms import FormRecogniser
from cormel_import.sources.spans.readers.splits import (
    LogMessage,
    NoSpansError,
    OtlpMessage,
    SpanItem,
    SpanSplit,
    ZipkinRows,
)
from cormel_import.sources.spans.readers.tables.columns import ColumnMapping
from cormel_import.sources.spans.readers.translation import PendingRecords
from cormel_import.sources.spans.readers.zipkin.joining import join_rows

Message = TypeVar("Message", OtlpMessage, LogMessage)
Batch = TypeVar("Batch")


class FileFailure(NamedTuple):
    """Says why a file's spans are not used."""

    cause: str
    # False if the file is intact, and merely holds something other than spans.
    is_damage: bool = True


class ShuffleJob(NamedTuple):
    """Holds the splits for one worker to read, and how the paths of its spill files start."""

    splits: list[SpanSplit]
    prefix: Path


@dataclass
class ShuffleOutput:
    """Writes one job's spills, and collects what the job learns. Files are given by number."""

    prefix: Path
    # A spill may hold spans of a file that failed later. Readers must filter those out.
    spill_prefixes: list[Path] = field(default_factory=list)
    link_paths: list[Path] = field(default_factory=list)
    log_prefixes: list[Path] = field(default_factory=list)
    zipkin_spills: list[SpilledTable] = field(default_factory=list)
    attributes: set[AttributeColumn] = field(default_factory=set)
    sizes: Counter[str] = field(default_factory=Counter)
    forms: dict[int, set[str]] = field(default_factory=dict)
    other_signals: Counter[int] = field(default_factory=Counter)
    # The files with JSON that looks like log lines, whether or not those have trace ids.
    files_with_log_rows: set[int] = field(default_factory=set)
    failures: dict[int, FileFailure] = field(default_factory=dict)
    # Says where each truncated file ends. The messages before that are in the spills.
    truncated: dict[int, str] = field(default_factory=dict)
    warnings: list[tuple[int, str]] = field(default_factory=list)
    pages: list[tuple[int, ResponsePage]] = field(default_factory=list)

    def spill_all(self, items: Iterable[SpanItem]) -> None:
        """Spill the items, in batches of about the size of a split."""
        batch: list[SpanItem] = []
        size = 0
        for item in items:
            batch.append(item)
            size += item.size
            if size >= framing.SPLIT_BYTES:
                self._spill_batch(batch)
                batch = []
                size = 0
        self._spill_batch(batch)

    def record_damage(self, file_number: int, cause: str) -> None:
        """Record that a file is damaged, unless it has failed already."""
        self.failures.setdefault(file_number, FileFailure(cause))

    def _spill_batch(self, items: list[SpanItem]) -> None:
        self._spill_zipkin_rows([item for item in items if isinstance(item, ZipkinRows)])
        self._spill_messages([item for item in items if isinstance(item, OtlpMessage)])
        self._spill_logs([item for item in items if isinstance(item, LogMessage)])

    def _spill_zipkin_rows(self, parts: list[ZipkinRows]) -> None:
        if not parts:
            return
        rows = pl.concat(pl.DataFrame(vars(part)) for part in parts)
        trace_ids = rows["low_trace_ids"].to_numpy().view(np.int64)
        path = Path(f"{self.prefix}-rows-{len(self.zipkin_spills)}")
        self.zipkin_spills.append(spill_table(rows, path, hash_pairs(trace_ids, trace_ids >> 32)))

    def _spill_messages(self, messages: list[OtlpMessage]) -> None:
        if batch := self._validate(validate_messages, messages):
            prefix = Path(f"{self.prefix}-{len(self.spill_prefixes)}")
            batch.save(prefix)
            self.spill_prefixes.append(prefix)
            if links := batch.consumer_links:
                self.link_paths.append(
                    write_spill(links.rows, Path(f"{prefix}-links"), links.buckets)
                )
            self.attributes |= batch.attributes
            self.sizes += batch.sizes

    def _spill_logs(self, messages: list[LogMessage]) -> None:
        """Spill log lines. An OTLP message in which none has a trace counts as another signal."""
        self.other_signals.update(message.file_number for message in messages if message.is_otlp)
        if batch := self._validate(validate_logs, messages):
            prefix = Path(f"{self.prefix}-logs-{len(self.log_prefixes)}")
            batch.save(prefix)
            self.log_prefixes.append(prefix)
            self.attributes |= batch.attributes
            self.sizes += batch.sizes
            self.other_signals.subtract(batch.traced_messages)

    def _validate(
        self, validate: Callable[[list[Message]], Batch | None], messages: list[Message]
    ) -> Batch | None:
        """Return the batch of some messages. If one is malformed, try again without its file."""
        while messages := [item for item in messages if item.file_number not in self.failures]:
            try:
                return validate(messages)
            except MalformedError as error:
                self._record_malformed(validate, messages, error)
        return None

    def _record_malformed(
        self,
        validate: Callable[[list[Message]], object],
        messages: list[Message],
        error: MalformedError,
    ) -> None:
        """Find the first malformed message by bisection, and record its file as damaged."""
        if len(messages) == 1 and messages[0].parts:
            messages = messages[0].parts()
        if len(messages) > 1:
            middle = len(messages) // 2
            for half in (messages[:middle], messages[middle:]):
                try:
                    validate(half)
                except MalformedError as error_in_half:
                    self._record_malformed(validate, half, error_in_half)
                    return
        # Either one message is left, or the messages break a limit only together.
        last = messages[-1]
        if messages[0].file_number != last.file_number:
            raise CormelError(f"The input {error}.")
        self.failures[last.file_number] = FileFailure(f"{error}, at {last.locate()}")


def shuffle_splits(
    column_mapping: ColumnMapping, skip_damaged: bool, job: ShuffleJob
) -> ShuffleOutput:
    """Read the job's splits and spill their spans. Without `skip_damaged`, any damage raises."""
    output = ShuffleOutput(job.prefix)
    output.spill_all(_read_splits(job.splits, column_mapping, output))
    if skip_damaged:
        return output
    for split in job.splits:
        # Only all the splits of a log can tell if it has trace ids, and so if its damage matters.
        if split.file_number in output.files_with_log_rows:
            continue
        failure = output.failures.get(split.file_number)
        if failure and failure.is_damage:
            raise BadFileError(split.file.path, failure.cause)
        if split.file_number in output.truncated:
            raise truncation_error(split.file.path, output.truncated[split.file_number])
    return output


def truncation_error(path: Path, cause: str) -> BadFileError:
    """Return the error for a truncated file, which says how to read its start."""
    advice = "With --skip-damaged, any whole messages before the cut are read"
    return BadFileError(path, f"{cause}. {advice}")


def shuffle_zipkin_rows(failed_files: frozenset[int], job: RangeJob[str]) -> ShuffleOutput:
    """Merge the Zipkin rows of a range of traces into spans, and spill those."""
    rows = pl.concat(read_range(job)).filter(~pl.col("file_numbers").is_in(failed_files))
    output = ShuffleOutput(job.stem)
    file_numbers, low_trace_ids, texts = rows.select("file_numbers", "low_trace_ids", "texts")
    joined = join_rows(ZipkinRows(file_numbers.to_numpy(), low_trace_ids.to_numpy(), texts))
    output.spill_all(joined)
    return output


def _read_splits(
    splits: list[SpanSplit], column_mapping: ColumnMapping, output: ShuffleOutput
) -> Iterator[SpanItem]:
    """Yield the items of some splits, and record all else about them in `output`."""
    recogniser = FormRecogniser(column_mapping)
    pending = PendingRecords(output.record_damage)
    for split in splits:
        reader = SplitReader(split, column_mapping, recogniser, pending)
        yield from _read_split(reader, pending, output)
    yield from pending.flush()


def _read_split(
    reader: SplitReader, pending: PendingRecords, output: ShuffleOutput
) -> Iterator[SpanItem]:
    """Yield a split's items until its file fails. Some may be those of earlier splits."""
    notes = reader.notes
    file_number = notes.split.file_number
    try:
        for item in reader.read():
            yield item
            if file_number in output.failures:
                break
    except framing.TruncatedError as error:
        output.truncated[file_number] = error.cause
    except BadFileError as error:
        # An earlier record may have an error too, and that one is then reported.
        yield from pending.flush()
        failure = FileFailure(error.cause, is_damage=not isinstance(error, NoSpansError))
        output.failures.setdefault(file_number, failure)
    output.warnings += [(file_number, warning) for warning in notes.warnings]
    output.pages += [(file_number, page) for page in notes.pages]
    output.forms.setdefault(file_number, set()).update(notes.forms)
    if notes.has_log_rows:
        output.files_with_log_rows.add(file_number)
    output.other_signals[file_number] += notes.other_signals
