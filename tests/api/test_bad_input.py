"""Bad input stops a run with the file, the place and the cause, and changes nothing."""

import gzip
import json
import re
import resource

import pytest
from trees import TREE_SCHEMA, chain, h, t, u, write_trees

from cormel_import import BadFileError, CormelError, build_csv, load
from cormel_import.formats.avro.writer import encode_long, encode_text, write_blocks, write_header

TREES = [u(f"session{n}", 1, t("1", hops=[h("héte")])) for n in range(60)]
SYNC = b"0123456789abcdef"


def good(path, codec="null"):
    return write_trees(path, TREES, codec=codec, sync_interval=500, sync_marker=SYNC).read_bytes()


def with_record(path, record, schema=TREE_SCHEMA):
    with path.open("wb") as stream:
        write_header(stream, schema if isinstance(schema, str) else json.dumps(schema), SYNC)
        write_blocks(stream, [record], SYNC)
    return path.read_bytes()


def nested(depth):
    opening = encode_text("1") + bytes(13)
    return (
        encode_text("s")
        + b"\2"
        + bytes(12)
        + b"\2"
        + (opening + b"\2") * depth
        + opening
        + bytes(depth + 1)
    )


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 0xFF]) + data[at + 1 :]


OTHER = {"type": "record", "name": "Weather", "fields": [{"name": "temp", "type": "int"}]}
DAMAGE = {
    "is empty": lambda p: b"",
    "is not an Avro file: it starts with b'Dcx": lambda p: b"DcxId,TreeId\n",
    "it is gzip": lambda p: gzip.compress(good(p)),
    r"is cut short: it ends at byte 100, inside its header": lambda p: good(p)[:100],
    r"is cut short: the block at byte [\d,]+ needs \d+ bytes and \d+ remain": lambda p: good(p)[
        :-30
    ],
    "does not end with the file's sync marker": lambda p: flip(good(p), -3),
    "does not inflate|ends in the middle": lambda p: flip(good(p, "xz"), -40),
    "fails its checksum": lambda p: flip(good(p, "snappy"), -17),
    r"record 1 of the block at byte [\d,]+ has text that is not UTF-8": lambda p: good(p).replace(
        "é".encode(), b"\xc3(", 1
    ),
    "runs past the end of the block": lambda p: with_record(p, encode_long(2**62) + b"s"),
    "outside the range of its type": lambda p: with_record(
        p, b"\0" + encode_long(2**31) + bytes(13)
    ),
    "union branch": lambda p: with_record(p, b"\0\0\4" + bytes(12)),
    "bytes left after its last record": lambda p: with_record(p, bytes(16)),
    "uses the codec 'lzo1'": lambda p: good(p).replace(b"\x08null", b"\x08lzo1", 1),
    r"has another schema \(Weather\)": lambda p: with_record(p, b"\0", OTHER),
    "USegment has no field DcxId": lambda p: with_record(p, b"\0", OTHER | {"name": "USegment"}),
    "has a schema that cannot be used": lambda p: with_record(p, b"", "{"),
    "its types nest deeper than the limit": lambda p: with_record(p, b"", "[" * 100_000),
    "nests deeper than the limit of 5,000": lambda p: with_record(p, nested(200_000)),
    "has a value over the limit of 1,048,576 bytes": lambda p: write_trees(
        p, [u("s", PnrId="x" * (2**20 + 1))]
    ).read_bytes(),
    "a key of 8,002 bytes, and the limit for a value that Neo4j indexes": lambda p: write_trees(
        p, [u("é" * 4000)]
    ).read_bytes(),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_file_is_named_with_its_cause_and_nothing_is_written(tmp_path, cause):
    good(tmp_path / "a.avro")
    bad = tmp_path / "bad.avro"
    bad.write_bytes(DAMAGE[cause](bad))
    with pytest.raises(BadFileError, match=f"^{re.escape(str(bad))} .*({cause})"):
        build_csv(tmp_path, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_file_cut_anywhere_but_between_blocks_is_refused(tmp_path):
    path = tmp_path / "f.avro"
    data = good(path, "deflate")
    for size in (
        n for n in range(data.index(SYNC) - 5, len(data), 7) if not data[:n].endswith(SYNC)
    ):
        path.write_bytes(data[:size])
        with pytest.raises(BadFileError, match="is cut short"):
            build_csv(path, out=tmp_path / "out")


def test_the_command_fails_without_a_traceback_when_a_worker_meets_damage(tmp_path, cli):
    (tmp_path / "cut.avro").write_bytes(good(tmp_path / "a.avro")[:-30])
    done = cli("load", ".", "--workers", 2, status=1)
    assert re.search(r"Error: cut.avro is cut short: .* Nothing was loaded\.", done.stderr)
    assert not (tmp_path / "cormel-db").exists()


@pytest.mark.parametrize("codec", ["deflate", "zstandard", "bzip2"])
def test_a_block_that_inflates_past_the_limit_is_refused_under_a_memory_cap(tmp_path, cli, codec):
    write_trees(tmp_path / "bomb.avro", [u("s", PnrId="x" * (300 << 20))], codec=codec)

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (3 << 29, 3 << 29))

    done = cli("build-csv", "bomb.avro", status=1, preexec_fn=cap)
    assert "inflates to more than the limit of 256 MiB" in done.stderr


def test_skip_damaged_names_what_it_leaves_out_and_has_its_own_status(tmp_path, cli):
    (tmp_path / "cut.avro").write_bytes(good(tmp_path / "cut.avro")[:-30])
    (tmp_path / "empty.avro").touch()
    write_trees(tmp_path / "whole.avro", [chain("s", 3)])
    done = cli("build-csv", ".", "--skip-damaged", status=3)
    assert "Left out: cut.avro is cut short" in done.stdout
    manifest = json.loads((tmp_path / "import" / "manifest.json").read_text())
    assert {file["name"] for file in manifest["damaged"]} == {"cut.avro", "empty.avro"}
    assert (manifest["trees"], [file["name"] for file in manifest["inputs"]]) == (1, ["whole.avro"])


def test_input_without_trees_is_refused(tmp_path, db):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(CormelError, match=r"no usable file of CorMel trees.*notes\.txt"):
        load(tmp_path, db=db)
    with pytest.raises(CormelError, match="There are no trees in"):
        load(write_trees(tmp_path / "none.avro", []), db=db)
    with pytest.raises(CormelError, match="does not exist"):
        load(tmp_path / "missing", db=db)
    assert not db.exists()
