"""`query` gives rows as a table, as JSON and as CSV."""

import json
import os

import pytest
from trees import event, u, write_summary, write_trees

from cormel_import import CormelError, db_status, query


def test_an_analysts_query_prints_a_table(loaded, cli):
    cypher = "MATCH (n:Usegment) RETURN n.CormelFile AS file, count(*) ORDER BY file"
    lines = cli("query", cypher, "--db", loaded).stdout.splitlines()
    assert lines[0].split() == ["file", "count(*)"]
    assert [line.split()[1] for line in lines[2:]] == ["400"] * 3


def test_json_is_strict_and_has_paths_and_parameters(loaded, cli):
    cypher = "MATCH p = (:Usegment {TreeKey: $n})-->() RETURN p, 0.0 / 0 AS nan, $s AS s"
    cypher += ", date('2017-08-29') AS d"
    done = cli("query", cypher, "--db", loaded, "--json", "--param", "n=1", "--param", "s=a$#")
    (row,) = json.loads(done.stdout)
    assert [part.get("type", part.get("nodeType")) for part in row.pop("p")] == [
        "Usegment",
        "HAS_T",
        "Tsegment",
    ]
    assert row == {"nan": "NaN", "s": "a$#", "d": "2017-08-29"}


def test_text_stays_text_in_csv_and_in_the_terminal(loaded, cli):
    cypher = r"RETURN '=1+1' AS a, -1 AS b, null AS c, '\u001b[2J[bold]' AS d"
    assert (
        cli("query", cypher, "--db", loaded, "--csv")
        .stdout.splitlines()[1]
        .startswith("'=1+1,-1,,")
    )
    assert r"\x1b[2J[bold]" in cli("query", cypher, "--db", loaded).stdout


def test_uri_takes_its_login_from_the_environment(loaded, cli):
    arguments = ("query", "RETURN 1 AS one", "--json", "--uri", db_status(loaded).uri)
    login = os.environ | {"NEO4J_PASSWORD": (loaded / "password").read_text().strip()}
    assert json.loads(cli(*arguments, env=login).stdout) == [{"one": 1}]
    assert (
        "refused the login" in cli(*arguments, env=login | {"NEO4J_PASSWORD": "x"}, status=1).stderr
    )


def test_mistakes_get_a_message(loaded, cli):
    assert (
        "bolt://host"
        in cli("query", "RETURN 1", "--uri", db_status(loaded).browser, status=1).stderr
    )
    assert "Invalid input" in cli("query", "MACH (n)", "--db", loaded, status=1).stderr
    assert "There is no database in cormel-db" in cli("query", "RETURN 1", status=1).stderr


@pytest.mark.parametrize(
    "command",
    [
        ("query", "CREATE ()"),
        ("append", "a.avro"),
        ("apply-status", "e.avro"),
        ("export", "--out", "g.graphml"),
        ("messages", "purge"),
    ],
    ids=lambda command: command[0],
)
def test_a_command_goes_to_the_database_that_is_named_or_to_none(scratch, tmp_path, cli, command):
    write_trees(tmp_path / "a.avro", [u("s")])
    write_summary(tmp_path / "e.avro", [event("s", "1")])
    password = (scratch / "password").read_text().strip()
    named = os.environ | {"NEO4J_PASSWORD": password, "NEO4J_DATABASE": "sales"}
    uri = ("--uri", db_status(scratch).uri)
    assert "sales" in cli(*command, *uri, env=named, status=1).stderr
    assert "stock" in cli(*command, *uri, "--database", "stock", env=named, status=1).stderr
    assert query("MATCH (n) RETURN n", db=scratch).rows == []


def test_the_environment_names_a_database_for_uri_and_not_for_a_folder(loaded, monkeypatch):
    monkeypatch.setenv("NEO4J_PASSWORD", (loaded / "password").read_text().strip())
    monkeypatch.setenv("NEO4J_DATABASE", "system")
    name, uri = "CALL db.info() YIELD name", db_status(loaded).uri
    assert query(name, uri=uri).rows == [{"name": "system"}]
    assert query(name, db=loaded).rows == [{"name": "neo4j"}]
    with pytest.raises(CormelError, match="Pass --database sales"):
        query(name, uri=f"{uri}/sales")


SCRIPT = """// Two answers; the first statement gives none.
CREATE (:Note {text: 'a;b \\' ; c', `x;y`: "http://d"});;
/* ; */ MATCH (n:Note)
RETURN n.text AS text, n.txet AS misspelt;
MATCH (n:Note) RETURN n.`x;y` AS y // the end;
"""


def test_a_script_runs_from_a_file_or_standard_input_and_shows_warnings(scratch, tmp_path, cli):
    (tmp_path / "a.cypher").write_text(SCRIPT, encoding="utf-16", newline="\r\n")
    done = cli("query", "a.cypher", "--db", scratch, "--json")
    assert json.loads(done.stdout) == [
        [],
        [{"text": "a;b ' ; c", "misspelt": None}],
        [{"y": "http://d"}],
    ]
    assert "line 4" in done.stderr and "txet" in done.stderr
    done = cli("query", "--db", scratch, "--csv", input="RETURN 1 AS a; RETURN 2 AS b;")
    assert done.stdout.splitlines() == ["a", "1", "", "b", "2"]
    answer = query(file=tmp_path / "a.cypher", db=scratch)
    assert (answer.rows, len(answer.warnings)) == ([{"y": "http://d"}] * 2, 1)


def test_a_script_stops_at_a_mistake_and_names_its_line(scratch, cli):
    script = "CREATE (:Note) RETURN 7 AS n;\n\nMACH (n);\nCREATE (:Note)"
    done = cli("query", "-", "--db", scratch, input=script, status=1)
    assert "7" in done.stdout
    assert "statement 2 of 3, at line 3 of standard input" in done.stderr
    assert query("MATCH (n:Note) RETURN count(n) AS n", db=scratch).rows == [{"n": 1}]
    assert "no statement" in cli("query", "// ;", "--db", scratch, status=1).stderr
