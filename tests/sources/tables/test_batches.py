"""Small files are read in batches, and exploded rows in slices. Neither changes the graph."""

import json
import random

import pytest
from mappings import Notices, build, one_table, values, write

from cormel_import import tables_check
from cormel_import.engine.keyed import node_step, read_step
from cormel_import.formats.tabular import chunks
from cormel_import.sources.tables.inference import splits
from cormel_import.sources.tables.transform.rows import TypedRows

MAPPING = """
    sources: {t: {path: in, row_number: number, %s}}
    nodes: [{label: N, from: t, key: id}]
    relationships: [{type: TO, from: t, start: {N: id}, end: {N: to}}]
"""
EXPLODING_MAPPING = """
    sources: {t: {path: t.csv, split: {tags: ";"}, explode: tags}}
    nodes: [{label: N, from: t, key: id, properties: %s}]
    relationships: [{type: TAG, from: t, start: {N: id}, end: {Tag: {name: tags}}, missing: create}]
"""
# For each column, the ways in which a file may write it.
CELLS = {
    "day": [["01/02/2024", "03/04/2024"], ["25/03/2024"], ["03/25/2024"], [""]],
    "amount": [["1", "20"], ["2.5", "3"], ["1.250,5", "2.500"], ["2.500"], [""]],
    "version": [["3.1"], ["3.10"], ["3.1", "3.2"]],
    "to": [["1", "2"], ["1", "999"], ["", "x", "2"], ["x"]],
}


def random_files(rng):
    ways = {name: rng.sample(choices, 2) for name, choices in CELLS.items()}
    files = {"in/part=0/first.csv": "id;to\n1;2\n2;1\n"}
    for number in range(12):
        cells = {name: rng.choice(choices) for name, choices in ways.items()}
        rows = [
            {"id": str(rng.randrange(30))} | {name: rng.choice(cells[name]) for name in cells}
            for _ in range(rng.randrange(1, 4))
        ]
        name = f"in/part={number // 5}/{number}"
        if rng.random() < 0.2:
            records = ({key: cell for key, cell in row.items() if cell} for row in rows)
            files[f"{name}.jsonl"] = "\n".join([*map(json.dumps, records), "broken"])
        else:
            header = ";".join(rows[0])
            lines = [
                rng.choice([header, header, header.upper()]),
                *(";".join(row.values()) for row in rows),
            ]
            files[f"{name}.csv"] = "\n".join([*lines, rng.choice(["", "too;short"])])
    return files


def outcome(graph):
    return (
        graph.nodes,
        graph.links,
        graph.rejects,
        graph.notices,
        graph.run.entries,
        graph.run.sources,
    )


@pytest.mark.parametrize("seed", range(10))
def test_a_batch_of_files_gives_what_each_file_by_itself_does(monkeypatch, seed):
    files = random_files(random.Random(seed))
    mapping = MAPPING % ("types: {to: integer}" if seed % 2 else "")
    batched = outcome(build(mapping, files))
    monkeypatch.setattr(splits, "_MAX_SPLITS_PER_BATCH", 1)
    assert outcome(build(mapping)) == batched


def test_each_file_of_a_batch_keeps_its_own_order_of_day_and_month():
    write(
        {
            "in/1.csv": "id,x\n1,25/03/2024\n2,01/02/2024\n",
            "in/2.csv": "id,x\n3,03/25/2024\n4,01/02/2024\n",
        }
    )
    days = ["2024-03-25", "2024-02-01", "2024-03-25", "2024-01-02"]
    assert values(one_table("in", None)) == [f"date {day}" for day in days]


def test_many_small_files_take_one_step():
    class Steps(Notices):
        def begin(self, stage, steps):
            steps_by_stage[stage] = steps

    steps_by_stage = {}
    write(
        {f"in/{number}.json": json.dumps({"id": number, f"f{number}": 1}) for number in range(40)}
    )
    mapping = {"sources": {"t": "in"}, "nodes": [{"label": "N", "from": "t", "key": "id"}]}
    assert tables_check(mapping, progress=Steps()).written.nodes == {"N": 40}
    assert (steps_by_stage["open"], steps_by_stage["scan"], steps_by_stage["read"]) == (40, 1, 1)


def exploded_table(body):
    tags = ";".join(f"tag{number}" for number in range(200))
    return {"t.csv": f"id,body,tags\n1,{body},{tags}\n2,short,\n1,other,a;b\n3,short,a\n"}


def test_the_text_of_an_exploded_row_is_not_spilled_for_each_item(monkeypatch):
    spilled_bytes = []

    def watch(write):
        def spill(rows, *arguments):
            spilled_bytes.append(len(rows.write_csv()))
            return write(rows, *arguments)

        return spill

    monkeypatch.setattr(read_step, "write_spill", watch(read_step.write_spill))
    monkeypatch.setattr(node_step, "spill_table", watch(node_step.spill_table))
    body = "word" * 2_000
    graph = build(EXPLODING_MAPPING % "[id, body]", exploded_table(body))
    assert (values(graph, "body"), len(graph.links)) == ([body, "short"], 201)
    assert [line for line, _ in graph.reasons] == [4] * 4
    assert sum(spilled_bytes) < 3 * len(body)


def test_exploded_rows_whose_text_is_copied_give_the_same_graph_in_slices(monkeypatch):
    mapping = EXPLODING_MAPPING % "{id: id, body: UPPER(body)}"
    whole = outcome(build(mapping, exploded_table("word" * 100)))
    monkeypatch.setattr(chunks, "BYTES_PER_CHUNK", 10_000)
    staged_rows = []
    count_rows = read_step.count_rows
    monkeypatch.setattr(
        read_step,
        "count_rows",
        lambda rows, counts: staged_rows.append(len(rows)) or count_rows(rows, counts),
    )
    assert outcome(build(mapping)) == whole
    assert max(staged_rows) < 30


def test_rejected_rows_are_written_in_slices_and_keep_their_order(monkeypatch):
    rows = "".join(
        f"1,{'word' * (50 + n)},a;b\n" + 'a,"broken" row,with,cells\n' for n in range(30)
    )
    mapping = EXPLODING_MAPPING % "[id, body]"
    whole = build(mapping, {"t.csv": f"id,body,tags\n{rows}"})
    slices = TypedRows.slices
    lengths = []

    def small_slices(rows):
        with monkeypatch.context() as patch:
            patch.setattr(chunks, "BYTES_PER_CHUNK", 2_000)
            parts = list(slices(rows))
        lengths.extend(map(len, parts))
        return parts

    monkeypatch.setattr(TypedRows, "slices", small_slices)
    reasons = build(mapping).reasons
    assert sorted(reasons) == sorted(whole.reasons)
    assert [line for line, _ in reasons] == sorted(line for line, _ in reasons)
    assert len(lengths) > 5
    assert sorted({line for line, _ in whole.reasons}) == list(range(3, 62))
