"""Write the guesses down as a mapping, each with a comment on how sure it is."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from cormel_import.engine.workers import Workers
from cormel_import.formats.columns import name_of
from cormel_import.formats.tabular.pieces import Reading
from cormel_import.sources.tables.drafting import naming
from cormel_import.sources.tables.drafting.discovery import Discovered
from cormel_import.sources.tables.drafting.guessing import (
    LIKELY,
    POSSIBLE,
    ForeignKey,
    Key,
    guess_foreign_keys,
    guess_key,
    stems_of,
)
from cormel_import.sources.tables.drafting.profiles import Profile, profile
from cormel_import.sources.tables.finding import find_files
from cormel_import.sources.tables.mapping import Source
from cormel_import.sources.tables.survey import survey

_INTRODUCTION = """\
# A draft: `cormel-import tables check` shows what it would make. Rename labels and types at will.
# A guess is declared (by the file), sure, likely, or possible. Possible links are commented out.
version: 1
"""
_KINDS = ("~label", ":LABEL", ":TYPE")
_ROW = "row"


@dataclass
class _Draft:
    profiles: dict[str, Profile]
    keys: dict[str, Key]
    links: dict[str, list[ForeignKey]]
    # The tables whose rows are relationships, each with its two ends.
    joins: dict[str, tuple[ForeignKey, ForeignKey]] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    guesses: list[dict[str, str]] = field(default_factory=list)

    def note(self, table: str, guess: str, certainty: str, why: str) -> str:
        self.guesses.append({"table": table, "guess": guess, "certainty": certainty, "why": why})
        return _comment(f"{table}: {guess}. {certainty.capitalize()}: {why}.")

    def columns(self, table: str) -> list[str]:
        return [name_of(column) for column in self.profiles[table].table.columns]

    def kind(self, table: str) -> str | None:
        """The column that gives each row's label or type."""
        return next((column for column in self.columns(table) if column in _KINDS), None)


def draft_mapping(
    found: Discovered, out: Path, workers: Workers, scratch: Path
) -> tuple[str, list[dict[str, str]]]:
    """The mapping's text, and each guess in it."""
    sources = {name: _source(name, options) for name, options in found.options.items()}
    files = {
        n: find_files(own, out.parent.resolve(), []) for n, own in sources.items() if own.paths
    }
    profiles = profile(survey(sources, files, found.frames, workers, scratch), workers, scratch)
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
    draft.joins = {name: ends for name in profiles if (ends := _join(draft, name))}
    options = {name: dict(found.options[name]) for name in profiles}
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
    sections = {
        "sources": [
            line for name in profiles for line in _source_lines(profiles[name], options[name])
        ],
        "nodes": [line for name in draft.labels for line in _node(draft, name)],
        "relationships": [line for name in profiles for line in _relationships(draft, name)],
    }
    text = _INTRODUCTION
    for section, lines in sections.items():
        is_empty = all(line.startswith("#") for line in lines)
        text += f"\n{'# ' * is_empty}{section}:\n" + "".join(f"  {line}\n" for line in lines)
    return text, draft.guesses


def _source(name: str, options: dict[str, Any]) -> Source:
    paths = options.get("path", [])
    reading = Reading(
        header=options.get("header", True), table=options.get("table", options.get("sheet"))
    )
    return Source(name, [paths] if isinstance(paths, str) else paths, reading)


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


def _source_lines(own: Profile, options: dict[str, Any]) -> Iterator[str]:
    yield f"{_yaml(own.name)}: {_yaml(options)}  # {own.rows:,} rows"
    for name, column in own.table.columns.items():
        if column.note:
            yield _comment(column.note)
        if column.dtype == pl.List and column.dtype.inner == pl.Struct:
            yield _comment(
                f"{name_of(name)} is JSON text. A source with `explode` has a row per element."
            )


def _node(draft: _Draft, name: str) -> Iterator[str]:
    key, kind = draft.keys[name], draft.kind(name)
    yield draft.note(name, f"key {', '.join(key.columns)}", key.certainty, key.why)
    entry: dict[str, Any] = {"label": {"from": kind} if kind else draft.labels[name]}
    if kind and len(draft.labels) > 1:
        entry["labels"] = [draft.labels[name]]
    properties = _properties([column for column in draft.columns(name) if column != kind])
    renamed = (
        {column: new for new, column in properties.items()} if isinstance(properties, dict) else {}
    )
    entry |= {
        "from": name,
        "key": _one_or_more([renamed.get(column, column) for column in key.columns]),
    }
    yield from _entry(entry | {"properties": properties} if renamed or kind else entry)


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
        yield from _entry(entry if start.target else entry | {"missing": "create"})
        return
    for link in (link for link in draft.links[name] if link.target in draft.labels):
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
        yield from (f"# {line}" if link.certainty == POSSIBLE else line for line in _entry(entry))


def _end(draft: _Draft, table: str, columns: list[str]) -> Any:
    if not table:
        return {"Node": {"id": columns[0]}}
    is_any = draft.kind(table) and len(draft.labels) == 1
    return _one_or_more(columns) if is_any else {draft.labels[table]: _one_or_more(columns)}


def _properties(columns: list[str]) -> list[str] | dict[str, str]:
    plain = {naming.plain_name(column): column for column in columns}
    return plain if len(plain) == len(columns) and list(plain) != columns else columns


def _one_or_more(columns: list[str]) -> str | list[str]:
    return columns[0] if len(columns) == 1 else columns


def _entry(entry: dict[str, Any]) -> list[str]:
    if len(line := f"- {_yaml(entry)}") <= 98:
        return [line]
    lines = []
    for key, value in entry.items():
        if len(line := f"  {key}: {_yaml(value)}") > 98 and isinstance(value, dict):
            lines += [f"  {key}:", *(f"    {_yaml(n)}: {_yaml(own)}" for n, own in value.items())]
        else:
            lines.append(line)
    return [f"-{lines[0][1:]}", *lines[1:]]


def _yaml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_yaml(key)}: {_yaml(own)}" for key, own in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    if isinstance(value, str) and re.fullmatch(
        r"(?!(?i:true|false|null|yes|no|on|off)$)[A-Za-z_][\w./-]*", value
    ):
        return value
    # Some characters that JSON lets stand are not allowed in YAML.
    spelt = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08X}" for c in spelt)


def _comment(text: str) -> str:
    return "# " + "".join(c if c.isprintable() else "?" for c in text)
