"""Random text through the kernels that find the rows of CSV and the records of JSON.

    NUMBA_BOUNDSCHECK=1 python tests/support/text_fuzzing.py 100000 [SEED]

Each must give the same wherever its input is cut, and agree with Python's own reader.
"""

import csv
import io
import json
import random
import sys
from collections import Counter

from cormel_import.formats.tabular.csv.dialect import Dialect
from cormel_import.formats.tabular.csv.row_scanner import read_columns, scan_rows
from cormel_import.formats.tabular.json import record_scanner
from cormel_import.formats.tabular.json.members import FieldNames
from cormel_import.formats.tabular.text_buffer import pad

DIALECT = Dialect(";", '"', width=3, min_cells=0, max_cells=3)


def csv_rows(text, cut):
    rows, malformed, line = [], [], 1
    for is_last in (False, True):
        scanned = scan_rows(pad(text if is_last else text[:cut]), line, is_last, DIALECT)
        consumed, text = text[: scanned.bytes_consumed], text[scanned.bytes_consumed :]
        count = len(scanned.ranges) + len(scanned.malformed)
        frame = read_columns(pad(consumed), line, DIALECT, count, dict(enumerate("abc")))
        rows += [(row[-1], [cell or "" for cell in row[:-1]]) for row in frame.rows()]
        malformed += scanned.malformed
        line = scanned.next_line
    return rows, malformed


def check_csv(rng):
    text = "".join(
        rng.choices(["a", ",", ";", '"', '""', "\n", "\r\n", "\r", '"a"'], k=rng.randrange(25))
    )
    rows, malformed = found = csv_rows(text.encode(), 0)
    assert csv_rows(text.encode(), rng.randrange(len(text) + 1)) == found, text
    reader, expected, line = (
        csv.reader(io.StringIO(text, newline=""), delimiter=";", strict=True),
        [],
        1,
    )
    try:
        for row in reader:
            expected += [(line, [*row, "", ""][: max(3, len(row))])] if any(row) else []
            line = reader.line_num + 1
    except csv.Error:
        assert malformed, text
        return "csv refused"
    assert rows == [(line, row) for line, row in expected if len(row) == 3], text
    assert [line for line, _, _ in malformed] == [line for line, row in expected if len(row) > 3], (
        text
    )
    return "csv agreed"


def json_records(text, cut, framing):
    """Return each valid record with its line, and the malformed ones."""
    records, malformed, line, is_in_list, names = [], [], 1, False, FieldNames()
    for is_last in (False, True):
        data = pad(text if is_last else text[:cut])
        scanned = record_scanner.scan_records(data, line, is_last, framing, is_in_list, names)
        fields = [{} for _ in scanned.lines]
        for record, name, _, start, end in scanned.members.table.tolist():
            fields[record][names.texts[name]] = json.loads(data[start:end])
        records += zip(scanned.lines.tolist(), fields, strict=True)
        malformed += scanned.malformed
        text, line = text[scanned.bytes_consumed :], scanned.next_line
        is_in_list = scanned.is_in_list
    return records, malformed


def is_valid_object(text):
    """Ask Python, which also takes infinity and half a character unless it must write them."""
    try:
        value = json.loads(text, object_pairs_hook=list)
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except ValueError:
        return False
    return text.startswith(b"{")


def check_json(rng):
    def value(depth):
        text = "".join(rng.choices('a"\\\n{}[],:\u00e9\U0001f600', k=rng.randrange(12)))
        scalars = [0, -120, 1234567890123456789, 0.5, 1e200, -2.5e-9, None, True, False, text]
        inner = [value(depth - 1) for _ in range(rng.randrange(3))] if depth else []
        fields = {f"{text}{number}": item for number, item in enumerate(inner)}
        return rng.choice([rng.choice(scalars), inner, fields, fields])

    def damage(text):
        text = bytearray(text.encode())
        text[rng.randrange(len(text))] = rng.choice(b'"\\\n{}[],:-+.09eEud ')
        return bytes(text)

    records = [value(2) for _ in range(rng.randrange(4))]
    text = json.dumps(records, indent=rng.choice([None, 1]))
    cut = rng.randrange(len(text))
    if rng.random() < 0.5:
        valid, malformed = json_records(text.encode(), cut, record_scanner.LIST_ITEMS)
        assert [fields for _, fields in valid] == [r for r in records if isinstance(r, dict)], text
        assert len(valid) + len(malformed) == len(records), text
        return "json agreed"
    damaged, framing = damage(text), rng.randrange(3)
    assert json_records(damaged, cut, framing) == json_records(damaged, 0, framing), damaged
    line = damage(json.dumps({"field": records})).replace(b"\n", b" ").lstrip()
    valid, _ = json_records(line, 0, record_scanner.JSON_LINES)
    assert valid == ([(1, json.loads(line))] if is_valid_object(line) else []), line
    return "json broken"


if __name__ == "__main__":
    seeded = random.Random(int(sys.argv[2]) if sys.argv[2:] else 0)
    checks = (check(seeded) for _ in range(int(sys.argv[1])) for check in (check_csv, check_json))
    print(json.dumps(Counter(checks)))
