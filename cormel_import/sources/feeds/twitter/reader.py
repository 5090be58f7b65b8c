"""Provide files of saved API responses as a keyed source. Each file is one split."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from cormel_import.engine.keyed.parts import KeyedPart, KeyedRelationships
from cormel_import.engine.keyed.pipeline import ResolvedGraph
from cormel_import.engine.source import KeyedSource
from cormel_import.engine.workers import Workers
from cormel_import.errors import BadFileError, CormelError
from cormel_import.files.rejects import RejectWriter, spill_reject
from cormel_import.formats.text.json_values import read_json_values
from cormel_import.graph.schema import VALUE, WHEN, GraphSize
from cormel_import.graph.tables import END_KEY, START_KEY
from cormel_import.results.manifest import SourceDetails
from cormel_import.sources.feeds.twitter.append import (
    InputSummary,
    TwitterAppend,
    new_database_record,
)
from cormel_import.sources.feeds.twitter.pages import (
    Json,
    ListId,
    Page,
    UnknownListError,
    read_page,
    split_responses,
)
from cormel_import.sources.feeds.twitter.retrieval_times import RetrievalTimes
from cormel_import.sources.feeds.twitter.schema import (
    PROPERTY_TYPES,
    SCHEMA,
    TWITTER_ID,
    time_column,
    twitter_schema,
)

PAGES_PER_PART = 500
_BYTES_PER_RECORD = 1_000


@dataclass(frozen=True)
class _Split:
    """Represents an input file, and the scratch files in which its worker reports back."""

    path: Path
    rejects_file: Path
    summary_file: Path


def twitter_source(
    paths: list[Path],
    default_list: ListId | None,
    rejects: RejectWriter,
    append: TwitterAppend | None = None,
) -> KeyedSource:
    """Return the source of these files. An `append` is prepared once all of them have been read.

    The source counts `pages`, `unknown_mentions`, and the pages of each list, as `KIND ID STATE`.
    """
    splits: list[_Split] = []

    def plan(_workers: Workers, scratch: Path) -> list[_Split]:
        splits.extend(
            _Split(path.absolute(), scratch / f"rejects-{i}", scratch / f"summary-{i}")
            for i, path in enumerate(paths)
        )
        return splits

    def finish(_workers: Workers, graph: ResolvedGraph[Any]) -> SourceDetails:
        rejects.add_spilled(split.rejects_file for split in splits)
        if rejects.summary and not graph.parts:
            raise CormelError(f"No page can be used. The first: {rejects.summary.first[0]}.")
        summary = _summarise_input(splits, default_list)
        if append:
            append.prepare(graph.parts, summary)
        return {"load_record": new_database_record(summary)}

    records = sum(path.stat().st_size for path in paths) // _BYTES_PER_RECORD
    size = GraphSize(records, 2 * records, values=5 * records, text_bytes=150 * records)
    with_time_columns = append is not None
    return KeyedSource(
        twitter_schema(with_time_columns),
        paths,
        options={"list": list(default_list) if default_list else None},
        estimate=lambda: size,
        plan=plan,
        read=partial(_read_split, default_list, with_time_columns),
        finish=finish,
    )


def _summarise_input(splits: list[_Split], default_list: ListId | None) -> InputSummary:
    """Combine the summaries that the workers wrote for their files."""
    times = RetrievalTimes()
    digest = hashlib.sha256(json.dumps(default_list).encode())
    for split in splits:
        summary: InputSummary = json.loads(split.summary_file.read_text())
        times.add_json(summary["times"])
        digest.update(summary["digest"].encode())
    return InputSummary(digest=digest.hexdigest()[:32], times=times.to_json())


def _read_split(
    default_list: ListId | None, with_time_columns: bool, split: _Split
) -> Iterator[KeyedPart]:
    path = split.path
    times = RetrievalTimes()
    responses = (
        (line, response)
        for line, value in read_json_values(path)
        for response in split_responses(value)
    )
    with split.rejects_file.open("w") as rejects:
        while batch := list(islice(responses, PAGES_PER_PART)):
            pages = []
            counts: Counter[str] = Counter()
            for line, response in batch:
                outcome = _try_read_page(response, default_list, path, line)
                if isinstance(outcome, Page):
                    pages.append(outcome)
                else:
                    body = json.dumps(response).encode()
                    spill_reject(rejects, path, f"line {line:,}", body, outcome)
                    counts["rejected"] += 1
            part = _build_part(pages, counts)
            for label, rows in list(part.nodes.items()):
                times.add_rows(label, rows)
                if with_time_columns:
                    part.nodes[label] = rows.with_columns(map(_time_of, PROPERTY_TYPES[label]))
            yield part
    with path.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
    split.summary_file.write_text(json.dumps(InputSummary(digest=digest, times=times.to_json())))


def _try_read_page(
    response: Json, default_list: ListId | None, path: Path, line: int
) -> Page | str:
    """Return the page, or the reason to reject it."""
    try:
        page = read_page(response, default_list)
        _validate_and_repair(page)
    except UnknownListError:
        raise BadFileError(
            path,
            f"has a list of accounts at line {line:,}, and does not say whose. "
            "Pass --followers-of ID or --following-of ID",
        ) from None
    except ValueError as error:
        return str(error)
    except (KeyError, TypeError, AttributeError, RecursionError):
        return "it does not have the shape of an API response"
    return page


def _validate_and_repair(page: Page) -> None:
    """Raise ValueError if a property has the wrong type, and make every text valid Unicode."""
    for label, _, _, properties in page.nodes:
        for name, value in properties.items():
            if value is not None and type(value) is not PROPERTY_TYPES[label][name].to_python():
                raise ValueError(f"its {name} is {str(value)[:40]!r}")
            if isinstance(value, str):
                # The API cuts long texts, sometimes between the two surrogates of an emoji.
                code_units = value.encode("utf-16", "surrogatepass")
                properties[name] = code_units.decode("utf-16", "replace")


def _build_part(pages: list[Page], counts: Counter[str]) -> KeyedPart:
    rows_by_label = defaultdict(list)
    pairs_by_type = defaultdict(list)
    for page in pages:
        counts.update(pages=1, unknown_mentions=page.unknown_mentions)
        if page.list_id:
            counts[f"{page.list_id.kind} {page.list_id.account_id} {page.state}"] += 1
        for label, node_id, retrieved_at, properties in page.nodes:
            dated_values = {
                name: {WHEN: retrieved_at, VALUE: value}
                for name, value in properties.items()
                if value is not None
            }
            rows_by_label[label].append({TWITTER_ID: node_id, **dated_values})
        for type_name, start_id, end_id in page.relationships:
            pairs_by_type[type_name].append((start_id, end_id))
    nodes = {
        label: pl.DataFrame(rows, SCHEMA.labels[label].dtypes)
        for label, rows in rows_by_label.items()
    }
    end_columns = {START_KEY: pl.String, END_KEY: pl.String}
    relationships = []
    for pattern in SCHEMA.patterns:
        pairs = pl.DataFrame(pairs_by_type[pattern.type], end_columns, orient="row")
        relationships.append(KeyedRelationships(pattern, pairs))
    return KeyedPart(nodes, relationships, counts)


def _time_of(name: str) -> pl.Expr:
    """Return a property's time column. It merges like the property, and so keeps the same row."""
    time = pl.col(name).struct[WHEN]
    dated_time = pl.struct(time.alias(WHEN), time.dt.epoch("us").alias(VALUE))
    return pl.when(time.is_not_null()).then(dated_time).alias(time_column(name))
