"""Implement `generate`, which writes a synthetic incident with a planted cause."""

import json
from pathlib import Path

from cormel_import.api.command import command
from cormel_import.engine.workers import start_workers
from cormel_import.errors import CormelError
from cormel_import.files.outputs import output_folder
from cormel_import.options.traces import Generate
from cormel_import.results.traces import GenerateResult, PlantedCause
from cormel_import.sources.cormel.synthetic import traffic
from cormel_import.sources.cormel.synthetic.causes import choose_causes
from cormel_import.sources.cormel.synthetic.outage import build_outage_response, count_trees_to_name
from cormel_import.sources.events.extract import read_extract
from cormel_import.sources.events.summary import write_summary
from cormel_import.sources.spans import synthetic as synthetic_spans

DEFAULT_FILES = 2
DEFAULT_TREES = 5_000
# The size of the one minute of real traffic that is on record.
MINUTE_FILES = 128
MINUTE_TREES = 5_694_414
# Lightness favours small trees. These give as many segments as the real file and minute have.
FILE_LIGHTNESS = 0.4
MINUTE_LIGHTNESS = 1.6
# Rough sizes, which decide whether worker processes are worth starting.
_BYTES_PER_TREE = 500
_BYTES_PER_TRACE = 5_000


@command
def generate(options: Generate) -> GenerateResult:
    """Write synthetic trees with their events as `fum.json` and `fum.avro`, or synthetic traces.

    The preset `minute` is a full minute of traffic, and with `files` its first so many files.
    The format `otlp` gives a minute of traces in each file, and no events.
    """
    return _generate_traces(options) if options.format == "otlp" else _generate_trees(options)


def _generate_trees(options: Generate) -> GenerateResult:
    sizes = _tree_file_sizes(options)
    lightness = MINUTE_LIGHTNESS if options.preset else FILE_LIGHTNESS
    causes = choose_causes(options.cause, options.seed, lightness)
    named_trees = count_trees_to_name(sum(sizes))
    with (
        output_folder(Path(options.folder), "generate") as output,
        start_workers(options.workers, sum(sizes) * _BYTES_PER_TREE, options.progress) as workers,
    ):
        plans = [
            traffic.FilePlan(
                output.draft
                / f"par_U170829_093700_S170829_093500_D60_synthetic_{number:04}.gz.avro",
                size,
                (options.seed, number),
                lightness,
                causes,
                sample_size=named_trees // len(sizes) + 1,
            )
            for number, size in enumerate(sizes)
        ]
        output.ledger.check_free([*(plan.path.name for plan in plans), "fum.json", "fum.avro"])
        # Each file returns some of its trees, for the events to name.
        witnesses_per_file = workers.map("generate", traffic.write_file, plans)
        witnesses = [tree for trees in witnesses_per_file for tree in trees]
        extract = output.draft / "fum.json"
        response = build_outage_response(witnesses, named_trees, options.seed)
        extract.write_text(json.dumps(response, indent=1) + "\n")
        events = read_extract(extract).events
        write_summary(events, output.draft / "fum.avro")
        total_bytes = sum(plan.path.stat().st_size for plan in plans)
        output.publish()
    return GenerateResult(
        kind="tree",
        folder=str(options.folder),
        files=len(sizes),
        trees=sum(sizes),
        bytes=total_bytes,
        events=len(events),
        causes=causes.describe(),
    )


def _tree_file_sizes(options: Generate) -> list[int]:
    """Return the number of trees in each file."""
    if not options.preset:
        return [options.trees or DEFAULT_TREES] * (options.files or DEFAULT_FILES)
    if options.trees:
        raise CormelError("The preset `minute` sets the number of trees itself.")
    if options.files and options.files > MINUTE_FILES:
        raise CormelError(f"The preset `minute` has {MINUTE_FILES} files, and not {options.files}.")
    # The sizes run from about 21,000 to 67,000. The step of 79 mixes large files with small ones.
    ranks = [number * 79 % MINUTE_FILES for number in range(MINUTE_FILES)]
    sizes = [21_988 + 45_000 * rank // (MINUTE_FILES - 1) for rank in ranks]
    sizes[0] += MINUTE_TREES - sum(sizes)
    return sizes[: options.files]


def _generate_traces(options: Generate) -> GenerateResult:
    if options.preset or options.cause not in synthetic_spans.FAULTS:
        causes = ", ".join(synthetic_spans.FAULTS)
        raise CormelError(f"--format otlp takes no --preset, and a --cause among {causes}.")
    files = options.files or DEFAULT_FILES
    traces = options.trees or DEFAULT_TREES
    expected_bytes = files * traces * _BYTES_PER_TRACE
    with (
        output_folder(Path(options.folder), "generate") as output,
        start_workers(options.workers, expected_bytes, options.progress) as workers,
    ):
        paths = [output.draft / f"synthetic-{number:04}.jsonl" for number in range(files)]
        output.ledger.check_free(path.name for path in paths)
        plans = [
            synthetic_spans.FilePlan(path, traces, options.seed, number, files, options.cause)
            for number, path in enumerate(paths)
        ]
        workers.map("generate", synthetic_spans.write_file, plans)
        total_bytes = sum(path.stat().st_size for path in output.publish())
    service, subject, description = synthetic_spans.FAULTS[options.cause]
    cause = PlantedCause(
        kind=options.cause, service=service, subject=subject, description=description
    )
    return GenerateResult(
        kind="trace",
        folder=str(options.folder),
        files=files,
        trees=files * traces,
        bytes=total_bytes,
        events=0,
        causes=[cause],
    )
