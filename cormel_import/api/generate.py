"""`generate`: write a synthetic incident."""

import json
from dataclasses import dataclass
from pathlib import Path

from cormel_import.api import signatures
from cormel_import.api.options import takes
from cormel_import.engine.workers import start_workers
from cormel_import.errors import CormelError
from cormel_import.files.outputs import output_folder
from cormel_import.sources.cormel.synthetic.causes import choose_causes
from cormel_import.sources.cormel.synthetic.outage import outage_extract, trees_to_name
from cormel_import.sources.cormel.synthetic.traffic import FilePlan, write_file
from cormel_import.sources.events.extract import read_extract
from cormel_import.sources.events.summary import write_summary
from cormel_import.sources.spans import synthetic

DEFAULT_FILES, DEFAULT_TREES = 2, 5_000
MINUTE_FILES, MINUTE_TREES = 128, 5_694_414
# Chosen so that trees have as many segments as in the one file, and the one minute, on record.
FILE_LIGHTNESS, MINUTE_LIGHTNESS = 0.4, 1.6


@dataclass(frozen=True)
class Generated:
    folder: str
    files: int
    trees: int
    bytes: int
    events: int
    # What was planted: each has a kind, a service, a subject and a description.
    causes: list[dict[str, str | None]]
    # What `trees` counts: `tree` or `trace`.
    kind: str = "tree"


@takes(signatures.Generate)
def generate(options: signatures.Generate) -> Generated:
    """Write `files` files of `trees` trees each, and their events as `fum.json` and `fum.avro`.

    The preset `minute` is a full minute of traffic; with `files`, its first so many files.
    The format `otlp` gives traces, a minute to a file, and no events.
    """
    if options.format.lower() not in ("cormel", "otlp"):
        raise CormelError(f"--format is cormel or otlp, not {options.format}.")
    if options.format.lower() == "otlp":
        return _traces(options)
    preset, files, trees, seed = options.preset, options.files, options.trees, options.seed
    if preset not in (None, "minute") or (preset and trees):
        raise CormelError("The only preset is `minute`, and it sets the number of trees itself.")
    if preset and files and files > MINUTE_FILES:
        raise CormelError(f"The preset `minute` has {MINUTE_FILES} files, and not {files}.")
    if preset:
        sizes, lightness = _minute_sizes()[:files], MINUTE_LIGHTNESS
    else:
        sizes, lightness = [trees or DEFAULT_TREES] * (files or DEFAULT_FILES), FILE_LIGHTNESS
    causes, named = choose_causes(options.cause, seed, lightness), trees_to_name(sum(sizes))
    with (
        output_folder(Path(options.folder), "generate") as output,
        start_workers(options.workers, sum(sizes) * 500, options.progress) as pool,
    ):
        plans = [
            FilePlan(
                output.draft / f"par_U170829_093700_S170829_093500_D60_synthetic_{n:04}.gz.avro",
                size,
                (seed, n),
                lightness,
                causes,
                witnesses=named // len(sizes) + 1,
            )
            for n, size in enumerate(sizes)
        ]
        output.ledger.check_free([*(plan.path.name for plan in plans), "fum.json", "fum.avro"])
        witnesses = [tree for found in pool.map("generate", write_file, plans) for tree in found]
        extract = output.draft / "fum.json"
        extract.write_text(json.dumps(outage_extract(witnesses, named, seed), indent=1) + "\n")
        events = read_extract(extract).events
        write_summary(events, output.draft / "fum.avro")
        size = sum(plan.path.stat().st_size for plan in plans)
        output.publish()
    return Generated(
        str(options.folder), len(sizes), sum(sizes), size, len(events), causes.described()
    )


def _traces(options: signatures.Generate) -> Generated:
    if options.preset or options.cause not in synthetic.CAUSES:
        kinds = ", ".join(synthetic.CAUSES)
        raise CormelError(f"--format otlp takes no --preset, and a --cause among {kinds}.")
    files, traces = options.files or DEFAULT_FILES, options.trees or DEFAULT_TREES
    with (
        output_folder(Path(options.folder), "generate") as output,
        start_workers(options.workers, files * traces * 5_000, options.progress) as pool,
    ):
        paths = [output.draft / f"synthetic-{n:04}.jsonl" for n in range(files)]
        output.ledger.check_free(path.name for path in paths)
        plans = [
            synthetic.FilePlan(path, traces, options.seed, n, files, options.cause)
            for n, path in enumerate(paths)
        ]
        pool.map("generate", synthetic.write_file, plans)
        size = sum(path.stat().st_size for path in output.publish())
    names, cause = ("service", "subject", "description"), synthetic.CAUSES[options.cause]
    causes: list[dict[str, str | None]] = [
        {"kind": options.cause, **dict(zip(names, cause, strict=True))}
    ]
    return Generated(str(options.folder), files, files * traces, size, 0, causes, "trace")


def _minute_sizes() -> list[int]:
    """Files of about 21,000 to 67,000 trees, large and small mixed."""
    sizes = [
        21_988 + 45_000 * (n * 79 % MINUTE_FILES) // (MINUTE_FILES - 1) for n in range(MINUTE_FILES)
    ]
    sizes[0] += MINUTE_TREES - sum(sizes)
    return sizes
