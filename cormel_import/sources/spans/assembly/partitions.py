"""All the input's spans, sorted on disk so that any range of whole traces can be read alone."""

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
from cormel_import.formats.otlp import framing as wrappings
from cormel_import.formats.otlp.attributes import MAX_NAMES, TOO_MANY_NAMES
from cormel_import.formats.secrets.masking import redact
from cormel_import.results.diagnostics import DamagedFile
from cormel_import.sources.events.completeness import Page, missing_hits
from cormel_import.sources.spans.assembly import records
from cormel_import.sources.spans.assembly.batches import origins_file
from cormel_import.sources.spans.assembly.records import BUCKETS, Records
from cormel_import.sources.spans.assembly.shuffle import Scattered, scatter, scatter_zipkin
from cormel_import.sources.spans.model import Attribute
from cormel_import.sources.spans.readers.detection import SpanFile, SpanInputs
from cormel_import.sources.spans.readers.file_reader import NoSpansError, Share, shares_of
from cormel_import.sources.spans.readers.table_columns import Naming

# A step has about so many bytes of spans, or so many cells if each had every attribute.
STEP_BYTES, STEP_CELLS = 48 << 20, 8 << 20
# What it costs to open a file, in bytes that could be read meanwhile.
_FILE_BYTES = 1 << 14


@dataclass(frozen=True)
class Spills:
    """What a worker needs to read a range. The files with the numbers in `left_out` are damaged."""

    stems: list[Path]
    left_out: list[int]

    def read(self, buckets: range) -> Records:
        found = records.load(self.stems, buckets)
        if not self.left_out:
            return found
        return found.take(np.flatnonzero(~np.isin(found.heads["file"], self.left_out)))

    def origins(self, spill: int) -> pl.DataFrame:
        """With the number of each as `origin`."""
        origins = read_spill(origins_file(self.stems[spill])).with_row_index("origin")
        return origins.filter(~pl.col("file").is_in(self.left_out))


@dataclass(frozen=True)
class ReadFile:
    number: int
    path: Path
    forms: list[str]
    other_signals: int


@dataclass(frozen=True)
class SpanPartitions:
    spills: Spills
    ranges: list[range]
    attributes: set[Attribute]
    sizes: Counter[str]
    files: list[ReadFile]
    # An unfinished file is among both `files` and `damaged`.
    damaged: dict[Path, str]
    notices: list[str]
    # The notices about what files admit to lack, without their folders.
    warnings: list[str]

    @property
    def other_signals(self) -> int:
        return sum(file.other_signals for file in self.files)

    def damage_report(self) -> list[DamagedFile]:
        return [{"name": path.name, "cause": cause} for path, cause in self.damaged.items()]


def partition_spans(
    inputs: SpanInputs, skip_damaged: bool, workers: Workers, scratch: Path
) -> SpanPartitions:
    """A damaged file stops the run or, with `skip_damaged`, is left out whole.

    Of a file that only ends in mid-message, `skip_damaged` keeps the messages before the cut.
    """
    files, faults = inputs.files, dict[int, tuple[str, type[BadFileError]]]()

    def damaged() -> dict[Path, str]:
        own = {files[n].path: c for n, (c, kind) in sorted(faults.items()) if kind is BadFileError}
        if (found := inputs.damaged | own) and not skip_damaged:
            raise BadFileError(*next(iter(found.items())))
        return found

    def gather(results: list[Scattered]) -> list[Scattered]:
        for number, fault in (item for result in results for item in result.damaged.items()):
            faults.setdefault(number, fault)
        damaged()
        return results

    damaged()
    jobs = [(number, file, scratch / f"table-{number}") for number, file in enumerate(files)]
    shares: list[Share] = []
    for number, cut in enumerate(workers.map("open", partial(_shares, inputs.naming), jobs)):
        if isinstance(cut, BadFileError):
            faults[number] = cut.cause, BadFileError
        else:
            shares += cut
    damaged()
    groups = [(own, scratch / f"spans-{n}") for n, own in enumerate(_grouped(shares))]
    names = [own[0].file.path.name for own, _ in groups]
    sorting = partial(scatter, inputs.naming, skip_damaged)
    done = gather(workers.map("sort spans", sorting, groups, names))
    if rows := list(enumerate(spilled for own in done for spilled in own.zipkin_rows)):
        ranges = plan_range_jobs({"": rows}, {"": HASHES}, scratch / "joined")
        done += gather(workers.map("join rows", partial(scatter_zipkin, frozenset(faults)), ranges))

    notices = list(inputs.notices)
    if others := [str(files[n].path) for n, (_, kind) in faults.items() if kind is NoSpansError]:
        notices.append(f"Skipped, with no spans to add: {', '.join(others)}.")
    unfinished = {}
    with_spans = {number for result in done for number, forms in result.forms.items() if forms}
    for number, cause in (item for result in done for item in result.unfinished.items()):
        if number not in with_spans:
            faults.setdefault(number, (cause, BadFileError))
        elif number not in faults:
            unfinished[files[number].path] = f"{cause}. The messages before it are kept"
    warnings = _warnings(done, {n: file.path for n, file in enumerate(files) if n not in faults})
    notices += warnings
    for notice in notices:
        workers.progress.notify(notice)
    return _captured(done, files, sorted(faults), damaged() | unfinished, notices, warnings)


def _warnings(results: list[Scattered], paths: dict[int, Path]) -> list[str]:
    """Return a sentence for each thing that one of these files admits to lack."""
    pages: dict[Path, list[Page]] = defaultdict(list)
    warnings: list[tuple[Path, str]] = []
    for result in results:
        warnings += [(paths[number], text) for number, text in result.warnings if number in paths]
        for number, page in result.pages:
            if number in paths:
                pages[paths[number]].append(page)
    warnings += [(path, text) for path, texts in missing_hits(pages).items() for text in texts]
    return [redact(f"{path.name}: {text}.") for path, text in dict.fromkeys(warnings)]


def _captured(
    done: list[Scattered],
    files: list[SpanFile],
    left_out: list[int],
    damaged: dict[Path, str],
    notices: list[str],
    warnings: list[str],
) -> SpanPartitions:
    spills = Spills([stem for own in done for stem in own.spills], left_out)
    forms: dict[int, set[str]] = {n: set() for n in sorted({*range(len(files))} - {*left_out})}
    signals: Counter[int] = Counter()
    for own in done:
        signals.update(own.other_signals)
        for number in own.forms.keys() & forms.keys():
            forms[number] |= own.forms[number]
    read = [ReadFile(n, files[n].path, sorted(own), signals[n]) for n, own in forms.items()]
    if not any(len(spills.origins(number)) for number in range(len(spills.stems))):
        said = [f"{path} {cause}." for path, cause in damaged.items()]
        said += [f"{own.path} has only logs or metrics." for own in read if own.other_signals]
        raise CormelError(" ".join(["The input has no spans.", *said[:10]]))
    attributes = {attribute for own in done for attribute in own.attributes}
    if len({name_of(column) for _, column, _ in attributes}) > MAX_NAMES:
        raise CormelError(f"The input has {TOO_MANY_NAMES}.")
    sizes = sum((own.sizes for own in done), Counter[str]())
    cells = max(sizes["spans"], sizes["events"]) * len(attributes)
    steps = max(sizes["bytes"] // STEP_BYTES, cells // STEP_CELLS) + 1
    ranges = split_range(BUCKETS, steps)
    return SpanPartitions(spills, ranges, attributes, sizes, read, damaged, notices, warnings)


def _shares(naming: Naming, job: tuple[int, SpanFile, Path]) -> list[Share] | BadFileError:
    try:
        return shares_of(naming, job)
    except BadFileError as error:
        return error


def _grouped(shares: list[Share]) -> list[list[Share]]:
    """Small files are read together: Jaeger saves one for each trace."""
    groups: list[list[Share]] = []
    size = 0
    for share in shares:
        if not groups or (size := size + share.size + _FILE_BYTES) > wrappings.SPLIT_BYTES // 2:
            groups.append([])
            size = share.size
        groups[-1].append(share)
    return groups
