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

from cormel_import.formats.tabular.csv.row_scanner import Dialect, scan_rows
from cormel_import.formats.tabular.json import record_scanner

DIALECT = Dialect(";", '"', width=3, min_cells=0, max_cells=3)


def csv_rows(text, cut):
    first = scan_rows(text[:cut], 1, False, DIALECT)
    rest = scan_rows(text[first.bytes_consumed :], first.next_line, True, DIALECT)
    rows = list(
        csv.reader(io.StringIO((bytes(first.text) + bytes(rest.text)).decode(), newline=""))
    )
    lines = [*first.lines.tolist(), *rest.lines.tolist()]
    return list(zip(lines, rows, strict=True)), first.malformed + rest.malformed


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
            expected += [(line, ["", *row, "", ""][: max(4, len(row) + 1)])] if any(row) else []
            line = reader.line_num + 1
    except csv.Error:
        assert malformed, text
        return "csv refused"
    assert rows == [(line, row) for line, row in expected if len(row) == 4], text
    assert [line for line, _, _ in malformed] == [line for line, row in expected if len(row) > 4], (
        text
    )
    return "csv agreed"


def json_texts(text, cut, framing):
    first = record_scanner.scan_records(text[:cut], 1, False, framing, False)
    rest = record_scanner.scan_records(
        text[first.bytes_consumed :], first.next_line, True, framing, first.is_in_list
    )
    return (bytes(first.text) + bytes(rest.text)).splitlines(), [*first.lines, *rest.lines]


def check_json(rng):
    def value(depth):
        texts = "".join(rng.choices('a"\\\n{}[],:', k=3))
        inner = [value(depth - 1) for _ in range(rng.randrange(3))] if depth else []
        return rng.choice(
            [1, None, texts, inner, {f"{texts}{n}": own for n, own in enumerate(inner)}]
        )

    records = [value(2) for _ in range(rng.randrange(4))]
    text = bytearray(json.dumps(records, indent=rng.choice([None, 1])).encode())
    if is_broken := rng.random() < 0.5:
        text[rng.randrange(len(text))] = rng.choice(b'"\\\n{}[],')
    framing = rng.randrange(3) if is_broken else record_scanner.LIST_ITEMS
    found = json_texts(bytes(text), 0, framing)
    assert json_texts(bytes(text), rng.randrange(len(text)), framing) == found, text
    assert is_broken or list(map(json.loads, found[0])) == records, text
    return "json broken" if is_broken else "json agreed"


if __name__ == "__main__":
    seeded = random.Random(int(sys.argv[2]) if sys.argv[2:] else 0)
    checks = (check(seeded) for _ in range(int(sys.argv[1])) for check in (check_csv, check_json))
    print(json.dumps(Counter(checks)))
