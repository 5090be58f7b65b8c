"""A database that cannot take good data stops the run, and nothing is set aside for it."""

import json

import pytest
from trees import t, u, write_trees

from cormel_import import CormelError, append, messages_load, query
from cormel_import.sources.feeds.messages.synthetic import synthetic_message


def count(db, label):
    return query(f"MATCH (n:{label}) RETURN count(n) AS n", db=db).rows[0]["n"]


def test_trees_are_kept_while_a_quota_is_used_up(full, tmp_path, cli):
    path = write_trees(tmp_path / "a.avro", [u("s", n, t(str(n))) for n in range(5)])
    done = cli("append", path, "--db", full.db, status=1)
    assert "0 new trees are in. Run again" in done.stderr
    assert list(tmp_path.glob("rejected*")) == []
    full.make_room()
    assert append(path, db=full.db).trees == count(full.db, "Usegment") == 5


def test_messages_are_kept_while_a_quota_is_used_up(full, tmp_path):
    (path := tmp_path / "m.jsonl").write_bytes(b"\n".join(map(synthetic_message, range(6))))
    with pytest.raises(CormelError, match="Neo4j says") as failure:
        messages_load(path, db=full.db, rejects=tmp_path / "rejects.jsonl")
    assert "starts at line 1 of" in failure.value.__notes__[0]
    assert not (tmp_path / "rejects.jsonl").exists()
    full.make_room()
    assert messages_load(path, db=full.db).applied == count(full.db, "TestPerson") == 6


def test_a_value_too_large_for_an_index_is_still_the_datas_fault(scratch, tmp_path):
    notes = [
        {"NodeType": "Memo", "ConformedDimensions": {"Id": n}, "Properties": {"Text": "x" * n}}
        for n in (1, 20_000, 2)
    ]
    (path := tmp_path / "m.json").write_text(json.dumps(notes))
    query("CREATE INDEX IF NOT EXISTS FOR (n:Memo) ON (n.Text)", db=scratch)
    query("CALL db.awaitIndexes()", db=scratch)
    result = messages_load(path, db=scratch, rejects=tmp_path / "rejects.jsonl")
    assert (result.applied, json.loads((tmp_path / "rejects.jsonl").read_text())) == (2, notes[1])
    assert "item 2 of the list at line 1: Property value is too large" in result.rejected.first[0]
