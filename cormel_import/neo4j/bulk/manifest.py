"""Build a source's CSVs, with the manifest that says what they hold and what they were made of."""

import hashlib
import json
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cormel_import.engine.source import Source
from cormel_import.engine.workers import Workers
from cormel_import.errors import CormelError
from cormel_import.files.outputs import OutputFolder, write_json
from cormel_import.graph.tables import count_rows
from cormel_import.neo4j.bulk.csv import write_arguments, write_part
from cormel_import.neo4j.bulk.post_import import MENDING_FILE, statements

FORMAT_VERSION = 1
MANIFEST = "manifest.json"

# As in `manifest.json`. It holds nothing that varies between runs on the same input.
Manifest = dict[str, Any]


@dataclass(frozen=True)
class Recipe:
    """All that decides a source's CSVs. `files` has each input's name, size and checksum."""

    made_by: str
    options: dict[str, Any]
    files: dict[Path, dict[str, Any]]

    @property
    def fingerprint(self) -> str:
        everything = [self.made_by, self.options, list(self.files.values())]
        return hashlib.sha256(json.dumps(everything).encode()).hexdigest()


def recipe_of(source: Source, workers: Workers) -> Recipe:
    paths = source.paths
    places, names = [path.absolute() for path in paths], [path.name for path in paths]
    files = dict(zip(paths, workers.map("checksum", _describe, places, names), strict=True))
    return Recipe(f"cormel-import {version('cormel-import')}", source.options, files)


def write_csv(
    source: Source, recipe: Recipe, gzip: bool, workers: Workers, output: OutputFolder
) -> Manifest:
    built = source.build(workers, output.scratch, partial(write_part, output.draft, gzip))
    files = [file for part in built.parts for file in part]
    if not files:
        raise CormelError("The graph would be empty.")
    rows: dict[str, list[tuple[str, int]]] = {"nodes": [], "relationships": []}
    for file in files:
        rows[file.option].append((file.table, file.rows))
    manifest = {
        "format_version": FORMAT_VERSION,
        "made_by": recipe.made_by,
        "fingerprint": recipe.fingerprint if built.is_whole else None,
        "options": recipe.options | {"gzip": gzip},
        **{
            name: [recipe.files[path] | known for path, known in listed.items()]
            for name, listed in built.files.items()
        },
        "damaged": built.damaged,
        "nodes": count_rows(rows["nodes"], source.schema.labels),
        "relationships": count_rows(rows["relationships"], source.schema.types),
        "duplicates_merged": built.duplicates_merged,
        **built.details,
    }
    if mends := statements((f.option, f.table, mend) for f in files for mend in f.mends):
        manifest["after_import"] = mends
        (output.draft / MENDING_FILE).write_text(";\n".join([*mends, ""]), encoding="utf-8")
    write_arguments(output.draft, files)
    write_json(output.draft / MANIFEST, manifest)
    output.publish(last=MANIFEST)
    return manifest


def finished_csv(recipe: Recipe, output: OutputFolder) -> Manifest | None:
    """The manifest of the folder's CSVs, if they are intact and this run would make the same."""
    if not output.ledger.intact(MANIFEST):
        return None
    stored: Manifest = json.loads((output.ledger.folder / MANIFEST).read_text())
    return stored if stored.get("fingerprint") == recipe.fingerprint else None


def _describe(path: Path) -> dict[str, Any]:
    with path.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
        return {"name": path.name, "size": stream.tell(), "checksum": f"sha256:{digest}"}
