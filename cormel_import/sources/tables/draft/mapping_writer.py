"""Write the guesses down as a mapping, each with a comment on how sure it is."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from cormel_import.engine.workers import Workers
from cormel_import.formats.column_names import name_of
from cormel_import.formats.tabular.chunks import SettingNeededError
from cormel_import.sources.tables.draft import importer_headers, naming
from cormel_import.sources.tables.draft.discovery import Discovered
from cormel_import.sources.tables.draft.key_inference import (
    DECLARED,
    LIKELY,
    POSSIBLE,
    ForeignKey,
    Key,
    guess_foreign_keys,
    guess_key,
    stems_of,
)
from cormel_import.sources.tables.draft.labels import Labelling, choose_labels
from cormel_import.sources.tables.draft.profiles import Profile, profile
from cormel_import.sources.tables.draft.yaml_text import as_yaml, comment, entry_lines
from cormel_import.sources.tables.inference.scan import Table, survey
from cormel_import.sources.tables.inference.source_files import find_files
from cormel_import.sources.tables.mapping.model import parse_source

_INTRODUCTION = """\
# A draft: `cormel-import tables check` shows what it would make. Rename labels and types at will.
# A guess is declared (by the file), sure, likely, or possible. Possible links are commented out.
version: 1
"""
_ROW = "row"
# The target of an end that may be a node of any table.
_ANY_TABLE = "any table"


@dataclass
class _Draft:
    profiles: dict[str, Profile]
    keys: dict[str, Key]
    links: dict[str, list[ForeignKey]]
    # The tables whose rows are relationships, each with its two ends.
    joins: dict[str, tuple[ForeignKey, ForeignKey]] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    # For the tables that have a column of labels.
    labellings: dict[str, Labelling] = field(default_factory=dict)
    guesses: list[dict[str, str]] = field(default_factory=list)

    def note(self, table: str, guess: str, certainty: str, why: str) -> str:
        self.guesses.append({"table": table, "guess": guess, "certainty": certainty, "why": why})
        return comment(f"{table}: {guess}. {certainty.capitalize()}: {why}.")

    def columns(self, table: str) -> list[str]:
        names = map(name_of, self.profiles[table].table.columns)
        return [name for name in names if not importer_headers.is_ignored(name)]

    def kind(self, table: str) -> str | None:
        """The column that gives each row's label or type."""
        return next((c for c in self.columns(table) if c in importer_headers.KIND_COLUMNS), None)

    def id_space(self, table: str) -> str | None:
        """Return the id space that a table's header declares for its nodes, if it declares one."""
        found = importer_headers.column_of_type(self.columns(table), "id")
        return found[1].group if found else None


def draft_mapping(
    found: Discovered, out: Path, workers: Workers, scratch: Path
) -> tuple[str, list[dict[str, str]]]:
    """The mapping's text, and each guess in it."""
    options = {name: dict(given) for name, given in found.options.items()}
    profiles = profile(_surveyed(found, options, out, workers, scratch), workers, scratch)
    with workers.progress.stage("guess"):
        guessed = {
            n: guess_key(p, found.declared.get(n), [t for t in profiles if t != n])
            for n, p in profiles.items()
        }
        keys = {name: key for name, key in guessed.items() if key}
        links = {
            n: guess_foreign_keys(p, found.declared.get(n), profiles, keys)
            for n, p in profiles.items()
        }
    draft = _Draft(profiles, keys, links)
    draft.joins = {
        name: ends
        for name in profiles
        if (ends := _declared_ends(draft, name) or _join(draft, name))
    }
    for name in (name for name in profiles if name not in draft.joins):
        label = naming.label_for(name)
        draft.labels[name] = (
            f"{label}{len(draft.labels) + 1}" if label in draft.labels.values() else label
        )
        if name not in keys:
            options[name]["row_number"] = row = _ROW + "_" * sum(
                c.casefold().startswith(_ROW) for c in draft.columns(name)
            )
            keys[name] = Key(
                [row], POSSIBLE, "no columns tell its rows apart, so they are numbered"
            )
    kinds = {name: kind for name in draft.labels if (kind := draft.kind(name))}
    draft.labellings = choose_labels(kinds, {n: profiles[n].kinds for n in kinds}, draft.labels)
    for name in (name for name in kinds if draft.labellings[name].is_split):
        split = options[name].setdefault("split", {})
        split[kinds[name]] = importer_headers.LIST_SEPARATOR
    sections = {
        "sources": [
            line
            for name in profiles
            for line in _source_lines(draft, name, options[name], found.options[name])
        ],
        "nodes": [line for name in draft.labels for line in _node(draft, name)],
        "relationships": [line for name in profiles for line in _relationships(draft, name)],
    }
    text = _INTRODUCTION
    for section, lines in sections.items():
        is_empty = all(line.startswith("#") for line in lines)
        text += f"\n{'# ' * is_empty}{section}:\n" + "".join(f"  {line}\n" for line in lines)
    return text, draft.guesses


def _surveyed(
    found: Discovered,
    options: dict[str, dict[str, Any]],
    out: Path,
    workers: Workers,
    scratch: Path,
) -> dict[str, Table]:
    """Survey the sources. Where a file reads in two ways, the likelier is added to `options`."""
    while True:
        sources = {name: parse_source(name, given) for name, given in options.items()}
        folder = out.parent.resolve()
        files = {n: find_files(source, folder, []) for n, source in sources.items() if source.paths}
        try:
            return survey(sources, files, found.frames, workers, scratch)
        except SettingNeededError as error:
            readers = [options[name] for name in files if error.path in files[name]]
            if not readers or any(error.setting.keys() & given.keys() for given in readers):
                raise
            for given in readers:
                given.update(error.setting)


def _declared_ends(draft: _Draft, name: str) -> tuple[ForeignKey, ForeignKey] | None:
    """Return the ends that a header declares with :START_ID and :END_ID."""
    ends = []
    for role in ("start_id", "end_id"):
        found = importer_headers.column_of_type(draft.columns(name), role)
        if not found:
            return None
        column, declared = found
        tables = [table for table in draft.keys if draft.id_space(table) == declared.group]
        if not tables:
            return None
        shares = {
            table: draft.profiles[name].share_in(
                [column], draft.profiles[table], draft.keys[table].columns
            )
            for table in tables
        }
        matched = [table for table in tables if shares[table]] or tables
        target = matched[0] if len(matched) == 1 else _ANY_TABLE
        ends.append(ForeignKey([column], target, DECLARED, "the header says so"))
    return ends[0], ends[1]


def _join(draft: _Draft, name: str) -> tuple[ForeignKey, ForeignKey] | None:
    """The two ends of a join table or an edge list. An end without a table has the target ''."""
    acted_on = {
        n: [own for own in links if own.certainty != POSSIBLE] for n, links in draft.links.items()
    }
    if any(own.target == name for n, links in acted_on.items() if n != name for own in links):
        return None
    stems, links = stems_of(draft.profiles[name]), acted_on[name]
    sides = {naming.side(stem): column for column, stem in reversed(stems.items())}
    if len(links) == 2 and name not in (links[0].target, links[1].target):
        first, second = sorted(links, key=lambda own: own.columns[0] == sides.get("end"))
        is_edge_list = [first.columns, second.columns] == [[sides.get("start")], [sides.get("end")]]
        key = draft.keys[name].columns if name in draft.keys else []
        is_keyed_by_them = not key or set(key) == {*first.columns, *second.columns}
        return (first, second) if is_edge_list or is_keyed_by_them else None
    if (
        len(draft.profiles) == 1
        and {"start", "end"} <= sides.keys()
        and not draft.profiles[name].dtypes[sides["start"]].is_temporal()
    ):
        start, end = (
            ForeignKey([sides[s]], "", LIKELY, "it is called like an end") for s in ("start", "end")
        )
        return start, end
    return None


def _source_lines(
    draft: _Draft, table: str, options: dict[str, Any], discovered: dict[str, Any]
) -> Iterator[str]:
    own = draft.profiles[table]
    for key in sorted(options.keys() - discovered.keys() - {"split", "row_number"}):
        yield draft.note(table, f"{key}: {as_yaml(options[key])}", LIKELY, "it reads in two ways")
    yield f"{as_yaml(own.name)}: {as_yaml(options)}  # {own.rows:,} rows"
    for name, column in own.table.columns.items():
        if column.note:
            yield comment(column.note)
        if column.dtype == pl.List and column.dtype.inner == pl.Struct:
            yield comment(
                f"{name_of(name)} is JSON text. A source with `explode` has a row per element."
            )


def _node(draft: _Draft, name: str) -> Iterator[str]:
    key, kind = draft.keys[name], draft.kind(name)
    yield draft.note(name, f"key {', '.join(key.columns)}", key.certainty, key.why)
    labelling = draft.labellings.get(name, Labelling(draft.labels[name], [], is_split=False))
    entry: dict[str, Any] = {"label": labelling.label}
    # Ends can name the nodes of a table whose labels vary only by a label that they all get.
    needs_own_label = isinstance(labelling.label, dict) and _end_label(draft, name)
    if further := labelling.further + [draft.labels[name]] * bool(needs_own_label):
        entry["labels"] = further
    properties = _properties([column for column in draft.columns(name) if column != kind])
    leaves_out = len(properties) < len(draft.profiles[name].table.columns)
    renamed = (
        {column: new for new, column in properties.items()} if isinstance(properties, dict) else {}
    )
    entry |= {
        "from": name,
        "key": _one_or_more([renamed.get(column, column) for column in key.columns]),
    }
    yield from entry_lines(entry | {"properties": properties} if renamed or leaves_out else entry)


def _relationships(draft: _Draft, name: str) -> Iterator[str]:
    if name in draft.joins:
        start, end = draft.joins[name]
        weaker = max(start, end, key=lambda own: own.certainty == LIKELY)
        ends = " and ".join(
            f"{', '.join(own.columns)} ({own.target or 'a node'})" for own in (start, end)
        )
        yield draft.note(name, f"joins {ends}", weaker.certainty, weaker.why)
        kind = draft.kind(name)
        rest = [c for c in draft.columns(name) if c not in (*start.columns, *end.columns, kind)]
        entry: dict[str, Any] = {
            "type": {"from": kind} if kind else "_".join(naming.words(name) or ["row"]).upper(),
            "from": name,
        }
        entry |= {
            "start": _end(draft, start.target, start.columns),
            "end": _end(draft, end.target, end.columns),
        }
        entry |= {"properties": _properties(rest)} if rest else {}
        yield from entry_lines(entry if start.target else entry | {"missing": "create"})
        return
    # A header that declares an id has its relationships in files of their own.
    links = draft.links[name] if draft.id_space(name) is None else []
    for link in (link for link in links if link.target in draft.labels):
        yield draft.note(
            name, f"{', '.join(link.columns)} points to {link.target}", link.certainty, link.why
        )
        stem = (
            naming.stems(draft.columns(name)).get(link.columns[0], [])
            if len(link.columns) == 1
            else []
        )
        entry = {"type": naming.type_for(stem, link.target), "from": name}
        entry |= {
            "start": _end(draft, name, draft.keys[name].columns),
            "end": _end(draft, link.target, link.columns),
        }
        yield from (
            f"# {line}" if link.certainty == POSSIBLE else line for line in entry_lines(entry)
        )


def _end(draft: _Draft, table: str, columns: list[str]) -> Any:
    if not table:
        return {"Node": {"id": columns[0]}}
    label = _end_label(draft, table)
    return {label: _one_or_more(columns)} if label else _one_or_more(columns)


def _end_label(draft: _Draft, table: str) -> str | None:
    """Return the label by which ends find a table's nodes, or None if a key alone finds them."""
    if table not in draft.labellings:
        return draft.labels.get(table)
    if isinstance(label := draft.labellings[table].label, str):
        return label
    is_unique = len(draft.labels) == 1 or draft.id_space(table) == ""
    return None if is_unique else draft.labels[table]


def _properties(columns: list[str]) -> list[str] | dict[str, str]:
    plain = {naming.plain_name(column): column for column in columns}
    return plain if len(plain) == len(columns) and list(plain) != columns else columns


def _one_or_more(columns: list[str]) -> str | list[str]:
    return columns[0] if len(columns) == 1 else columns
