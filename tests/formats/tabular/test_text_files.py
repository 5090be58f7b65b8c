"""CSV is read in place, and JSON is split into typed columns."""

import json
import random

import polars as pl
import pytest

from cormel_import.errors import BadFileError
from cormel_import.formats.tabular import chunks
from cormel_import.formats.tabular.chunks import LINE, ReadOptions, every_column
from cormel_import.formats.tabular.readers import make_chunks


def chunks_of(path, text):
    path.write_text(text, "utf-8")
    return make_chunks(path, ReadOptions(), path.with_suffix(".chunk"))


def json_lines(records, **options):
    return "".join(f"{json.dumps(record, **options)}\n" for record in records)


@pytest.mark.parametrize("new_text", ["id,x\n1,b\n", "id,x\n"])
def test_a_csv_file_that_changes_between_two_passes_is_refused(tmp_path, new_text):
    (chunk,) = chunks_of(tmp_path / "t.csv", "id,x\n1,a\n")
    (tmp_path / "t.csv").write_text(new_text)
    with pytest.raises(BadFileError, match=r"t\.csv changed while it was being read"):
        chunk.read(every_column)


def test_rows_added_to_a_csv_file_after_the_first_pass_are_not_read(tmp_path):
    (chunk,) = chunks_of(tmp_path / "t.csv", "id,x\n1,a\n")
    (tmp_path / "t.csv").write_text("id,x\n1,a\n2,and many more bytes than the padding has\n")
    assert chunk.read(every_column).rows() == [("1", "a", 2)]


def test_a_character_that_the_end_of_a_buffer_cuts_in_two_is_not_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "BYTES_PER_CHUNK", 50)
    monkeypatch.setattr(chunks, "MAX_ROW_BYTES", 50)
    cells = ["\N{GRINNING FACE}" * (1 + number % 5) for number in range(60)]
    file_chunks = chunks_of(tmp_path / "t.csv", "".join(f"{cell}\n" for cell in ["x", *cells]))
    assert pl.concat(chunk.read(every_column) for chunk in file_chunks)["x"].to_list() == cells


@pytest.mark.parametrize("seed", range(30))
def test_json_fields_of_one_kind_read_as_python_reads_them(tmp_path, seed):
    rng = random.Random(seed)
    scalars = [
        lambda: rng.choice([0, -7, 2**53 + 1, 2**63 - 1]),
        lambda: rng.choice([0.1 + 0.2, -1.5, 1e300, 5e-324]),
        lambda: rng.random() < 0.5,
        lambda: "".join(rng.choices('a"\\/\n\0\u00e9\u20ac\U0001f600', k=rng.randrange(9))),
    ]

    def generator(depth):
        """Return a function that makes values of one random type, and sometimes null."""
        if depth and rng.random() < 0.4:
            item = generator(depth - 1)
            makers = [lambda: [item() for _ in range(rng.randrange(3))]]
        elif depth:
            fields = {name: generator(depth - 1) for name in ("a", "*", "\u00e9")}
            makers = [lambda: {name: field() for name, field in fields.items()}]
        else:
            makers = [rng.choice(scalars)]
        return lambda: makers[0]() if rng.random() < 0.8 else None

    value = generator(seed % 4)
    records = [{"v": value()} for _ in range(20)]
    # The same name is written with escapes in some records, and without in others.
    text = json_lines(records[:10]) + json_lines(records[10:], ensure_ascii=False)
    (chunk,) = chunks_of(tmp_path / "t.jsonl", text)
    assert chunk.read(every_column).drop(LINE).to_dicts() == records


def test_an_optional_field_keeps_its_place_among_the_others(tmp_path):
    records = [{"v": [{"a": 1, "c": 1}]}, {"v": [{"a": 1, "b": 1}, {"c": 1}]}, {"v": [{"d": 1}]}]
    (chunk,) = chunks_of(tmp_path / "t.jsonl", json_lines(records))
    assert list(chunk.read(every_column)["v"][0][0]) == ["a", "b", "c", "d"]


def test_a_chunk_of_sparse_json_has_a_bounded_number_of_cells(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "CELLS_PER_CHUNK", 1_000)
    records = [{f"f{number % 50}": number} for number in range(500)]
    frames = [
        chunk.read(every_column) for chunk in chunks_of(tmp_path / "t.jsonl", json_lines(records))
    ]
    assert sum(map(len, frames)) == len(records)
    assert max(frame.height * frame.width for frame in frames) < 1_200


def test_lists_of_sparse_objects_are_cut_into_chunks_or_else_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "CELLS_PER_CHUNK", 1_000)
    items = [{f"f{number % 20}": number} for number in range(400)]
    records = [{"v": items[start : start + 40]} for start in range(0, 400, 40)]
    file_chunks = chunks_of(tmp_path / "t.jsonl", json_lines(records))
    frame = pl.concat(chunk.read(every_column) for chunk in file_chunks)
    assert max(chunk.rows for chunk in file_chunks) == 2
    assert frame[LINE].to_list() == list(range(1, 11))
    assert frame["v"].explode().struct.unnest().sum_horizontal().to_list() == list(range(400))
    with pytest.raises(BadFileError, match="at line 1, a list's objects times their different"):
        chunks_of(tmp_path / "t.jsonl", json_lines([{"v": items}]))


def test_the_limit_on_field_names_holds_for_the_whole_file(tmp_path):
    records = [{f"f{number}": 1} for number in range(chunks.MAX_COLUMNS + 1)]
    with pytest.raises(BadFileError, match="more than the limit of 5,000 field names"):
        chunks_of(tmp_path / "t.jsonl", json_lines(records))
