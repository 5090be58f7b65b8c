"""Mutate valid Avro files: our decoder must agree with fastavro or raise our error.

    NUMBA_BOUNDSCHECK=1 python tests/support/fuzzing.py 100000 [SEED]

With that variable, any index outside a buffer raises IndexError.
"""

import faulthandler
import io
import json
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

import fastavro
import numpy as np
from trees import h, schema_copy, t, u

from cormel_import import BadFileError
from cormel_import.formats.avro.container import open_container, split_file
from cormel_import.formats.avro.decoder import Decoder
from cormel_import.formats.avro.program import Projection
from cormel_import.formats.avro.writer import write_blocks, write_header

SYNC = bytes(range(16))
CHILDREN = {"U": {"TSegment": "T"}, "T": {"TSegments": "T", "HSegments": "H"}, "H": {}}
PASSED_OVER = {"ASegment": None, "ESegment": None}
EDGES = [b"\0", b"\1", b"\2", b"\x7f", b"\x80", b"\xff" * 9 + b"\1", b"\xfe" * 11, b"\xed\xa0\x80"]


def corpus():
    schema, records = schema_copy()
    extra = {
        "Tags": {"type": "map", "values": ["null", "double", {"type": "array", "items": "long"}]},
        "Zone": {"type": "enum", "name": "Zone", "symbols": ["A", "B"]},
        "Mac": {"type": "fixed", "name": "Mac", "size": 3},
        "Raw": "bytes",
        "Flag": "boolean",
        "Cost": "double",
    }
    records["H"]["fields"] += [
        {"name": name, "type": ["null", kind]} for name, kind in extra.items()
    ]
    odd = h(
        "é☃𝄞", Tags={"a": [1, -2], "b": 0.5}, Zone="B", Mac=b"abc", Raw=b"\xff", Flag=True, Cost=0.1
    )
    trees = [
        u(
            "session" * 3,
            1,
            t("1", t("1-1", hops=[odd]), hops=[h(HopTimeSec=0.5)], TimeStamp=2**62),
        ),
        u("s", -7, t("2", t("2-1", t("2-1-1")), ASegment={"ActionCode": "R"}), PnrId="x" * 70),
    ]
    files, records = [], []
    for codec in ("null", "deflate", "snappy", "zstandard", "bzip2", "xz"):
        fastavro.writer(stream := io.BytesIO(), schema, trees * 2, codec, 200, sync_marker=SYNC)
        files.append(stream.getvalue())
    for tree in trees:
        fastavro.schemaless_writer(stream := io.BytesIO(), schema, tree)
        records.append(stream.getvalue())
    return json.dumps(schema), files, records


def mutate(rng, data, first=0):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        at, size = (
            rng.randrange(first, max(len(data), first + 1)),
            rng.choice([0, 1, 1, 1, 3, 10_000]),
        )
        data[at : at + size] = rng.choice(
            [rng.randbytes(1), rng.choice(EDGES), b"", data[at - 9 : at]]
        )
    return data


def ours(path):
    file, rows = open_container(path), {name: [] for name in CHILDREN}
    decoder = Decoder(
        file, {name: Projection(children | PASSED_OVER) for name, children in CHILDREN.items()}
    )
    for batch in [batch for span in split_file(file) for batch in decoder.batches(span)]:
        for name, table in batch.tables.items():
            values = (
                table.frame(np.arange(len(table))).to_dicts()
                if table.columns
                else [{}] * len(table)
            )
            rows[name] += zip(table.parent.tolist(), map(present, values), strict=True)
    return rows


def theirs(reader):
    rows = {name: [] for name in CHILDREN}

    def visit(name, record, parent):
        row = len(rows[name])
        rows[name].append((parent, present(record)))
        for field, held in record.items():
            if field in CHILDREN[name] and held is not None:
                for child in held if isinstance(held, list) else [held]:
                    visit(CHILDREN[name][field], child, row)

    for record in reader:
        visit("U", record, -1)
    return rows


def present(values):
    return {
        name: value.hex() if isinstance(value, bytes) else value
        for name, value in values.items()
        if not isinstance(value, dict | list | None)
    }


def outcome(path):
    try:
        found = ours(path)
    except BadFileError:
        return "refused"
    with path.open("rb") as stream:
        try:
            # We do not check the text of a field that we pass over, so neither may fastavro.
            reader = fastavro.reader(stream, handle_unicode_errors="replace")
        except Exception:
            # It also checks parts of a header that do not bear on the data, such as defaults.
            return "header that only fastavro refuses"
        assert repr(found) == repr(theirs(reader)), f"disagreement on {path.read_bytes()!r}"
    return "agreed"


def fuzz(count, seed):
    rng, outcomes = random.Random(seed), Counter()
    schema, files, records = corpus()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "input.avro"
        for _ in range(count):
            faulthandler.dump_traceback_later(300, exit=True)
            with path.open("wb") as stream:
                if (kind := rng.random()) < 0.7:
                    write_header(stream, schema, SYNC)
                    write_blocks(stream, [records[0], mutate(rng, rng.choice(records))], SYNC)
                else:
                    file = rng.choice(files)
                    stream.write(mutate(rng, file, file.index(SYNC) if kind < 0.9 else 0))
            outcomes[outcome(path)] += 1
    faulthandler.cancel_dump_traceback_later()
    return outcomes


if __name__ == "__main__":
    print(json.dumps(fuzz(int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0)))
