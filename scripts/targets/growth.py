"""Time `tables build-csv` on synthetic inputs of awkward shapes, each at two sizes."""

import json
from functools import partial

from targets.harness import MAX_MEMORY

ITEM_NODES = {"label": "Item", "from": "items", "key": "id"}


def measure(bench):
    def build_csv(write_input, size):
        folder = bench.folder / f"{write_input.__name__}-{size}"
        (folder / "items").mkdir(parents=True, exist_ok=True)
        mapping = {"sources": {"items": "items"}, "nodes": [ITEM_NODES]}
        mapping |= write_input(folder / "items", size) or {}
        (folder / "map.yaml").write_text(json.dumps(mapping))
        return partial(bench.write, "tables", "build-csv", folder / "map.yaml")

    for write_input, size, work in (
        (sparse_fields, 100, "JSON with {:,} fields, one in each row"),
        (long_list, 1_000, "A long text beside a list of {:,} items"),
        (documents, 30, "{:,} files that each have a field of their own"),
    ):
        size = bench.scaled(size)
        large = build_csv(write_input, 10 * size)
        yield bench.compare_to_tenth(work.format(10 * size), large, build_csv(write_input, size))

    count = bench.scaled(2_000)
    work = f"{count:,} tiny CSV files, against one"
    yield bench.compare(work, build_csv(tiny_files, count), build_csv(tiny_files, 1), 5, MAX_MEMORY)


def sparse_fields(folder, field_count):
    records = ({"id": row, f"field{row % field_count}": row} for row in range(100 * field_count))
    (folder / "items.jsonl").write_text("\n".join(map(json.dumps, records)))


def long_list(folder, item_count):
    tags = "|".join(f"tag{number}" for number in range(item_count))
    (folder / "items.csv").write_text(
        f"id,text,tags\n1,{'some text ' * item_count},{tags}\n2,a,b\n"
    )
    tagged = {"start": {"Item": "id"}, "end": {"Tag": {"name": "tags"}}, "missing": "create"}
    return {
        "sources": {"items": {"path": "items", "split": {"tags": "|"}, "explode": "tags"}},
        "nodes": [ITEM_NODES | {"properties": ["id", "text"]}],
        "relationships": [{"type": "TAGGED", "from": "items", **tagged}],
    }


def documents(folder, file_count):
    for number in range(file_count):
        (folder / f"{number}.json").write_text(json.dumps({"id": number, f"field{number}": "text"}))


def tiny_files(folder, file_count):
    for number in range(file_count):
        rows = "".join(f"{3 * number + row},{number}\n" for row in range(3))
        (folder / f"{number}.csv").write_text(f"id,parent\n{rows}")
    ends = {"start": {"Item": "id"}, "end": {"Item": "parent"}}
    return {"relationships": [{"type": "CHILD_OF", "from": "items", **ends}]}
