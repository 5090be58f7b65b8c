"""Other ways to make TPC-H a graph, for the benchmarks. Each is written for those tables alone.

python scripts/table_rivals.py PARQUET_FOLDER OUT      # the polars script, as a program
"""

import json
import subprocess
import sys
import venv
from pathlib import Path

import polars as pl

# By label: the table and its key.
NODES = {
    "Customer": ("customer", ["c_custkey"]),
    "Order": ("orders", ["o_orderkey"]),
    "Part": ("part", ["p_partkey"]),
    "Supplier": ("supplier", ["s_suppkey"]),
    "LineItem": ("lineitem", ["l_orderkey", "l_linenumber"]),
}
# By type: the label whose table has the foreign key, that column, and the label that it points to.
LINKS = {
    "PLACED_BY": ("Order", "o_custkey", "Customer"),
    "OF_ORDER": ("LineItem", "l_orderkey", "Order"),
    "OF_PART": ("LineItem", "l_partkey", "Part"),
    "SUPPLIED_BY": ("LineItem", "l_suppkey", "Supplier"),
}
# nodestream wraps its statements in APOC, a plugin that we lack. Here they go in a plain UNWIND.
WITHOUT_APOC = """
from nodestream.cli.application import run
from nodestream_plugin_neo4j.query import Query, QueryBatch

def as_query(batch, *_, **__):
    cypher = f"UNWIND $rows AS params {batch.query_statement}"
    return Query(cypher, {"rows": batch.batched_parameter_sets})

QueryBatch.as_query = as_query
run()
"""


def mapping(folder):
    """Ours. YAML reads JSON."""
    content = {
        "sources": {table: f"{table}.parquet" for table, _ in NODES.values()},
        "nodes": [{"label": n, "from": table, "key": key} for n, (table, key) in NODES.items()],
        "relationships": [
            {"type": kind, "from": NODES[a][0], "start": {a: NODES[a][1]}, "end": {b: column}}
            for kind, (a, column, b) in LINKS.items()
        ],
    }
    (folder / "map.yaml").write_text(json.dumps(content))
    return folder / "map.yaml"


def table(folder, label):
    return pl.scan_parquet(folder / f"{NODES[label][0]}.parquet")


def polars_script(folder, out):
    """CSVs with dense ids. It holds all keys in memory, and allows no repeats or loose ends."""
    out.mkdir()
    numbered, first = {}, 0
    for label in NODES:
        numbered[label] = table(folder, label).with_row_index(":ID", first)
        numbered[label].sink_csv(out / f"{label}.csv", quote_style="non_numeric")
        first += table(folder, label).select(pl.len()).collect().item()
    for kind, (a, column, b) in LINKS.items():
        ends = numbered[b].select(pl.col(NODES[b][1][0]).alias(column), end=":ID")
        starts = numbered[a].select(column, start=":ID")
        starts.join(ends, on=column).select("start", "end").sink_csv(out / f"{kind}.csv")


def plain_rows(folder, label):
    """As Python values that the rivals can take, each with its key as `id`."""
    own = pl.concat_str(NODES[label][1], separator="-").alias("id")
    rows = table(folder, label).with_columns(pl.col(pl.Decimal).cast(pl.Float64), own)
    return rows.with_columns(pl.col(pl.Date).cast(pl.String)).collect()


def biocypher_input(folder):
    rows = {label: plain_rows(folder, label).to_dicts() for label in NODES}
    nodes = [(label + row.pop("id"), label, row) for label in NODES for row in rows[label]]
    edges = [
        (own + kind, own, f"{b}{row[column]}", kind, {})
        for kind, (a, column, b) in LINKS.items()
        for own, label, row in nodes
        if label == a
    ]
    return nodes, edges


def ready_made_csv(folder, out):
    """With hand-written headers, and the tables' own keys as ids. This is not timed."""
    out.mkdir()
    types = {pl.String: "string", pl.Date: "date", pl.Decimal: "double"}
    arguments = ["neo4j"]
    for label, (_, key) in NODES.items():
        rows = table(folder, label)
        schema = rows.collect_schema()
        typed = (
            pl.col(n).alias(f"{n}:{types.get(t.base_type(), 'long')}") for n, t in schema.items()
        )
        own = pl.concat_str(key, separator="-").alias(f":ID({label})")
        rows.select(own, *typed).sink_csv(out / f"{label}.csv")
        arguments.append(f"--nodes={label}=./{label}.csv")
    for kind, (a, column, b) in LINKS.items():
        start = pl.concat_str(NODES[a][1], separator="-").alias(f":START_ID({a})")
        table(folder, a).select(start, pl.col(column).alias(f":END_ID({b})")).sink_csv(
            out / f"{kind}.csv"
        )
        arguments.append(f"--relationships={kind}=./{kind}.csv")
    (out / "import.args").write_text("\n".join(arguments))


def nodestream_project(folder, project, uri, password):
    """A pipeline for each table, from JSON Lines that are made here. This is not timed."""
    project.mkdir()
    for label, (name, key) in NODES.items():
        rows = plain_rows(folder, label).drop("id")
        rows.write_ndjson(project / f"{name}.jsonl")

        def values(columns, source=None):
            return ", ".join(f"{n}: !jmespath {source or n}" for n in columns)

        others = values(n for n in rows.columns if n not in key)
        own = f"key: {{{values(key)}}}, properties: {{{others}}}"
        steps = [f"type: source_node, node_type: {label}, {own}"]
        steps += (
            f"type: relationship, relationship_type: {kind}, node_type: {b}, "
            f"node_key: {{{values(NODES[b][1], column)}}}"
            for kind, (a, column, b) in LINKS.items()
            if a == label
        )
        (project / f"{name}.yaml").write_text(
            "- implementation: nodestream.pipeline.extractors:FileExtractor\n"
            f"  arguments: {{sources: [{{type: local, globs: [{name}.jsonl]}}]}}\n"
            "- implementation: nodestream.interpreting:Interpreter\n"
            f"  arguments: {{interpretations: [{', '.join(f'{{{step}}}' for step in steps)}]}}\n"
        )
    target = {"database": "neo4j", "uri": uri, "username": "neo4j", "password": password}
    settings = {
        "scopes": {"default": {"pipelines": [f"{name}.yaml" for name, _ in NODES.values()]}},
        "targets": {"bench": target | {"batch_size": 10_000}},
    }
    (project / "nodestream.yaml").write_text(json.dumps(settings))


def install_nodestream(folder):
    """Its libraries' versions clash with ours, so it has an environment of its own."""
    venv.create(folder, with_pip=True)
    packages = ["nodestream~=0.16.2", "nodestream-plugin-neo4j~=0.16.0"]
    subprocess.run([folder / "bin" / "pip", "install", "--quiet", *packages], check=True)
    return folder / "bin" / "python"


def nodestream(python, project):
    command = [
        python,
        "-c",
        WITHOUT_APOC,
        "run",
        *(name for name, _ in NODES.values()),
        "--target",
        "bench",
    ]
    subprocess.run(command, cwd=project, check=True, capture_output=True)


if __name__ == "__main__":
    polars_script(Path(sys.argv[1]), Path(sys.argv[2]))
