"""Count what each entry made of the rows, and gather the rejected rows in the rejects file."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

from cormel_import.engine.keyed.pipeline import ResolvedGraph
from cormel_import.engine.workers import Workers
from cormel_import.files.rejects import TABLE_HEADER, RejectWriter
from cormel_import.formats.column_names import name_of
from cormel_import.graph.schema import GraphSchema
from cormel_import.results.tables import EntryCounts, RowCounts, SourceCounts
from cormel_import.sources.tables.mapping.errors import MappingError
from cormel_import.sources.tables.transform.batch_reader import (
    BatchJob,
    entry_count_key,
    source_count_key,
)
from cormel_import.sources.tables.transform.reject_reasons import (
    sample_end_keys,
    sample_node_keys,
)
from cormel_import.sources.tables.transform.rejected_rows import (
    UNMATCHED,
    RejectsTask,
    write_rejects,
)
from cormel_import.sources.tables.transform.rules import (
    NodeRule,
    RelationshipRule,
    Rule,
)


def find_batches_with_rejects(
    jobs: list[BatchJob], resolved: ResolvedGraph[Any], scratch: Path
) -> list[RejectsTask]:
    """Return a task for each batch that has a malformed, rejected or skipped row."""
    tasks = []
    for index, job in enumerate(jobs):
        has_rule_rejects = bool(resolved.counts_by_split[index]["rejected"])
        has_malformed_rows = any(split.chunk.malformed for split in job.batch)
        if index in resolved.rejected or has_rule_rejects or has_malformed_rows:
            spills = resolved.rejected.get(index, [])
            tasks.append(RejectsTask(job, spills, has_rule_rejects, scratch / f"rejects-{index}"))
    return tasks


def account_for_rows(
    schema: GraphSchema,
    rules: list[Rule],
    jobs: list[BatchJob],
    tasks: list[RejectsTask],
    rejects: RejectWriter,
    workers: Workers,
    resolved: ResolvedGraph[Any],
) -> RowCounts:
    """Write the rejected rows, and return the counts of each source and each entry.

    Raise if a relationship entry matches nothing, or if no row is used at all. Of
    `resolved.counts`, which go into the manifest, only "rejected" is left.
    """
    results = workers.map("write rejects", partial(write_rejects, schema), tasks) if tasks else []
    counts = resolved.counts
    for result in results:
        counts.update(result.counts)
    sources = _count_sources(jobs, counts)
    entries = [_count_entry(rule, counts) for rule in rules]

    examples = [example for result in results for example in result.examples]
    for rule, entry in zip(rules, entries, strict=True):
        has_unmatched = counts[entry_count_key(rule.number, UNMATCHED)]
        if isinstance(rule, RelationshipRule) and has_unmatched and not entry["used"]:
            raise _nothing_matches_error(schema, rule, jobs, examples)
    if examples and not any(entry["used"] for entry in entries):
        raise MappingError((), f"every row is rejected or skipped. The first: {examples[0]}")

    for result in results:
        rejects.add_block(
            TABLE_HEADER, result.csv_path, result.rows, result.examples, result.rows_by_reason
        )
    counts.clear()
    counts["rejected"] = rejects.summary.count
    return RowCounts(sources=sources, entries=entries)


def _count_sources(jobs: list[BatchJob], counts: Counter[str]) -> dict[str, SourceCounts]:
    readable_rows: Counter[str] = Counter()
    for job in jobs:
        readable_rows[job.source.name] += sum(split.chunk.rows for split in job.batch)
    sources = {}
    for name, rows in readable_rows.items():
        malformed = counts[source_count_key(name, "malformed")]
        childless = counts[source_count_key(name, "childless")]
        sources[name] = SourceCounts(
            rows=rows + malformed, malformed=malformed, childless=childless
        )
    return sources


def _count_entry(rule: Rule, counts: Counter[str]) -> EntryCounts:
    rows = counts[entry_count_key(rule.number, "rows")]
    filtered = counts[entry_count_key(rule.number, "filtered")]
    empty_end = counts[entry_count_key(rule.number, "empty_end")]
    skipped = counts[entry_count_key(rule.number, "skipped")]
    rejected = counts[entry_count_key(rule.number, "set_aside")]
    return EntryCounts(
        name=rule.title,
        makes="nodes" if isinstance(rule, NodeRule) else "relationships",
        source=rule.entry.source,
        rows=rows,
        used=rows - filtered - empty_end - skipped - rejected,
        filtered=filtered,
        empty_end=empty_end,
        skipped=skipped,
        set_aside=rejected,
    )


def _nothing_matches_error(
    schema: GraphSchema, rule: RelationshipRule, jobs: list[BatchJob], examples: list[str]
) -> MappingError:
    """Return an error that shows a few keys of each end beside a few of the nodes' keys."""
    sentences = [f"no row of {rule.title} matches a node at both ends."]
    for side, (spec, end) in zip(("start", "end"), rule.ends, strict=True):
        expressions = ", ".join(output.text for output in end.key_values)
        key_names = ", ".join(map(name_of, schema.key_of(end.target)))
        node_keys = sample_node_keys(schema, jobs, end)
        end_keys = sample_end_keys(schema, jobs, rule, side)
        no_nodes = f"no nodes with a {key_names}" if end.lookup_columns else "no nodes"
        nodes = f"has the {key_names} {node_keys}" if node_keys else f"has {no_nodes} in this input"
        sentences.append(
            f"For its {side}, {expressions} is {end_keys}; {spec.label or 'the graph'} {nodes}."
        )
    if examples:
        sentences.append(f"The first rejected row: {examples[0]}.")
    return MappingError(rule.entry.location, " ".join(sentences))
