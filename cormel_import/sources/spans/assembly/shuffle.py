"""The first step, in a worker: read some shares of files, and spill their spans by trace."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from cormel_import.engine.keyed.digests import digest_keys
from cormel_import.engine.keyed.ranges import RangeJob, SpilledTable, read_range, spill_table
from cormel_import.errors import BadFileError, CormelError
from cormel_import.formats.otlp import framing as wrappings
from cormel_import.formats.otlp.json_text import JsonError, encode
from cormel_import.formats.otlp.schema import MalformedError
from cormel_import.sources.events.completeness import Page
from cormel_import.sources.spans.assembly.batches import checked_batch
from cormel_import.sources.spans.model import Attribute
from cormel_import.sources.spans.readers.file_reader import Message, Reader, Share, ZipkinRow
from cormel_import.sources.spans.readers.table_columns import Naming
from cormel_import.sources.spans.readers.zipkin import from_zipkin

_SPANS_PER_MESSAGE = 2_000


@dataclass
class Scattered:
    """Files go by their numbers. The spills may hold some spans of those that proved `damaged`."""

    stem: Path
    spills: list[Path] = field(default_factory=list)
    zipkin_rows: list[SpilledTable] = field(default_factory=list)
    attributes: set[Attribute] = field(default_factory=set)
    sizes: Counter[str] = field(default_factory=Counter)
    forms: dict[int, set[str]] = field(default_factory=dict)
    other_signals: Counter[int] = field(default_factory=Counter)
    # The cause of each, and whether it is only a file of another kind.
    damaged: dict[int, tuple[str, type[BadFileError]]] = field(default_factory=dict)
    # Where each unfinished file is cut. The messages before the cut are in the spills.
    unfinished: dict[int, str] = field(default_factory=dict)
    warnings: list[tuple[int, str]] = field(default_factory=list)
    pages: list[tuple[int, Page]] = field(default_factory=list)

    def add(self, items: Iterable[Message | ZipkinRow]) -> None:
        held: list[Message | ZipkinRow] = []
        size = 0
        for item in items:
            held.append(item)
            size += len(item.protobuf) if isinstance(item, Message) else 2 * len(item.text)
            if size >= wrappings.SPLIT_BYTES:
                self._spill(held)
                held, size = [], 0
        self._spill(held)

    def _spill(self, items: list[Message | ZipkinRow]) -> None:
        if rows := [vars(item) for item in items if isinstance(item, ZipkinRow)]:
            frame = pl.DataFrame(rows)
            at = digest_keys(frame.select("trace_id"))[:, 0] >> np.uint64(32)
            path = Path(f"{self.stem}-rows-{len(self.zipkin_rows)}")
            self.zipkin_rows.append(spill_table(frame.drop("trace_id"), path, at))
        messages = [item for item in items if isinstance(item, Message)]
        while messages := [own for own in messages if own.number not in self.damaged]:
            try:
                batch = checked_batch(messages)
            except MalformedError as error:
                self._blame(messages, error)
                continue
            if batch:
                self.spills.append(Path(f"{self.stem}-{len(self.spills)}"))
                batch.save(self.spills[-1])
                self.attributes |= batch.attributes
                self.sizes += batch.sizes
            return

    def _blame(self, messages: list[Message], error: MalformedError) -> None:
        """Find the first that is at fault."""
        for half in (messages[: len(messages) // 2], messages[len(messages) // 2 :]):
            try:
                if 0 < len(half) < len(messages):
                    checked_batch(half)
            except MalformedError as own:
                return self._blame(half, own)
        if messages[0].number != messages[-1].number:
            raise CormelError(f"The input {error}.")
        self.damaged[messages[-1].number] = f"{error}, at {messages[-1].where()}", BadFileError


def scatter(naming: Naming, skip_damaged: bool, job: tuple[list[Share], Path]) -> Scattered:
    shares, found = job[0], Scattered(job[1])

    def items() -> Iterable[Message | ZipkinRow]:
        for share in shares:
            reader = Reader(share, naming)
            try:
                for item in reader.read():
                    if share.number in found.damaged:
                        break
                    yield item
            except wrappings.TruncatedError as error:
                found.unfinished[share.number] = error.cause
            except BadFileError as error:
                found.damaged.setdefault(share.number, (error.cause, type(error)))
            found.warnings += [(share.number, warning) for warning in reader.warnings]
            found.pages += [(share.number, page) for page in reader.pages]
            found.forms.setdefault(share.number, set()).update(reader.forms)
            found.other_signals[share.number] += reader.other_signals

    found.add(items())
    for share in shares:
        cause, kind = found.damaged.get(share.number, ("", None))
        if kind is BadFileError and not skip_damaged:
            raise BadFileError(share.file.path, cause)
        if share.number in found.unfinished and not skip_damaged:
            advice = "With --skip-damaged, any whole messages before the cut are read"
            raise BadFileError(share.file.path, f"{found.unfinished[share.number]}. {advice}")
    return found


def scatter_zipkin(damaged: frozenset[int], job: RangeJob[str]) -> Scattered:
    """Make spans of the rows of a range of traces."""
    rows = pl.concat(read_range(job)).filter(~pl.col("number").is_in(damaged))
    found, by_file = Scattered(job.stem), defaultdict(list)
    for number, span in from_zipkin(rows.select("number", "text").iter_rows()):
        by_file[number].append(span)

    def messages() -> Iterable[Message]:
        for number, spans in by_file.items():
            for at in range(0, len(spans), _SPANS_PER_MESSAGE):
                try:
                    (own,) = encode([{"resourceSpans": spans[at : at + _SPANS_PER_MESSAGE]}])
                except JsonError as error:
                    found.damaged[number] = f"has a Zipkin span that {error.cause}", BadFileError
                    break
                yield Message(number, own, lambda: "one of its spans")

    found.add(messages())
    return found
