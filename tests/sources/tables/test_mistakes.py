"""A mistake in a mapping is told with its line and the nearest right name, before any work."""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml
from mappings import Notices, build, one_table, refusal, write

from cormel_import import tables_check, tables_schema
from cormel_import.sources.tables.mapping import expressions
from cormel_import.sources.tables.transform import prescan

RIGHT = """\
version: 1
sources:
  people: {path: people.csv}
nodes:
  - label: Person
    from: people
    key: id
    properties: {id: id, name: name}
relationships:
  - type: KNOWS
    from: people
    start: {Person: id}
    end: {Person: friend}
"""
PEOPLE = {"people.csv": "id,name,friend\n1,Ann,2\n2,Bo,1\n"}


@pytest.mark.parametrize(
    ("old", "new", "line", "said", "is_early"),
    [
        ("version: 1", "version: 2", 1, "`version` must be 1, the only version so far.", True),
        ("nodes:", "node:", 4, "node means nothing here. Did you mean nodes?", True),
        ("{path:", "{pth:", 3, "pth means nothing here. Did you mean path?", True),
        ("people.csv", "peple.csv", 3, "peple.csv does not exist. Did you mean people.csv?", True),
        ("people.csv", "'*.parquet'", 3, "*.parquet has no file with a table.", True),
        (".csv}", ".csv, format: cvs}", 3, "`format` cannot be cvs. Did you mean csv?", True),
        (".csv}", ".csv, encoding: rot13}", 3, "there is no encoding rot13.", True),
        (
            ".csv}",
            ".csv, types: {nme: text}}",
            3,
            "people has no column nme. Did you mean name?",
            False,
        ),
        (".csv}", ".csv, explode: name}", 3, "name is no list in people.csv", False),
        ("    key: id\n", "", 5, "`key` is missing.", True),
        ("key: id", "key: id\n    key: name", 8, "key is given twice.", True),
        ("key: id", "key: idd", 7, "people has no column idd. Did you mean id?", True),
        ("key: id", "key: {a: b}", 7, "`key` must be a name, or a list of names.", True),
        ("key: id", "key: id\n    where: name", 8, "`where` must be true or false", False),
        (
            "people\n    key",
            "peopel\n    key",
            6,
            "there is no source peopel. Did you mean people?",
            True,
        ),
        (
            "name: name",
            "name: UPPER(nmae)",
            8,
            "people has no column nmae. Did you mean name?",
            True,
        ),
        ("name: name", "name: UPER(name)", 8, "unsupported function 'uper'", True),
        ("name: name", "name: na me", 8, "nor valid SQL. Did you mean name?", True),
        ("name: name", "name: LEFT(name, 1)", 8, "put quotes around it", True),
        ("name: name", "name: name * 2", 8, "name * 2 cannot be evaluated", False),
        ("name: name", "name: id - AVG(id)", 8, "from that row alone", False),
        ("name: name", "name: RANDOM()", 8, "a value cannot have RANDOM", True),
        (
            "name: name",
            "name: \"id IN (select * from read_csv('people.csv'))\"",
            8,
            "cannot have select",
            True,
        ),
        ("name: name", f"name: {'id+' * 3_000}1", 8, "200 operators at most", True),
        ("name: name", "name: 'id) AS a, (id'", 8, "brackets must be paired", True),
        (
            "name: name",
            "name: !!python/object/apply:os.getcwd []",
            8,
            "`name` must be a value",
            True,
        ),
        ("{Person: friend}", "{Persons: friend}", 13, "Did you mean Person?", True),
        ("{Person: friend}", "{Person: [id, friend]}", 13, "the key of Person is id", False),
        ("KNOWS", "KNOWS\n    missing: make", 11, "The choices are: reject, create, skip.", True),
        ("    from: people\n    key", "\tfrom: people\n    key", 6, "this is not valid YAML", True),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_mistake(old, new, line, said, is_early):
    write({"map.yaml": RIGHT.replace(old, new, 1), **PEOPLE})
    message = refusal(tables_check, "map.yaml", progress=(progress := Notices()))
    assert message.startswith(f"map.yaml, line {line}: ")
    assert said in message
    assert ("open" not in progress.seconds) == is_early
    assert "read" not in progress.seconds


def test_a_load_with_a_mistake_makes_no_database(cli):
    write({"map.yaml": RIGHT.replace("name: name", "name: name * 2"), **PEOPLE})
    done = cli("tables", "load", "map.yaml", "--db", "db", status=1)
    assert "map.yaml, line 8: name * 2 cannot be evaluated" in done.stderr
    assert "Nothing was loaded." in done.stderr
    assert (
        "--conf is for a new database"
        in cli("tables", "load", "map.yaml", "--append", "--conf", "x", status=1).stderr
    )


def test_yamls_words_are_names():
    mapping = (
        "sources: {on: {path: t.csv, nulls: [NULL, 0]}}\nnodes: [{label: yes, from: on, key: no}]"
    )
    assert build(mapping, {"t.csv": "no,on\n1,NULL\n2,0\n"}).nodes == [
        ("yes", {"no": 1}),
        ("yes", {"no": 2}),
    ]


def test_a_mapping_that_expands_without_end_is_refused():
    levels = [
        "a0: &a0 [x, x]",
        *(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 9)),
    ]
    assert "a mapping may have 200,000 parts" in refusal(build, "\n".join(levels))
    assert "nests deeper than the limit" in refusal(build, "[" * 5_000 + "]" * 5_000)


def test_limits_on_labels_and_on_failing_values(monkeypatch):
    monkeypatch.setattr(prescan, "MAX_NAMES", 2)
    monkeypatch.setattr(expressions, "MAX_FAILING_VALUES", 2)
    content = "id\na\nb\nc\n"
    assert "more than the limit of 2 labels" in refusal(
        one_table, "t.csv", content, entry="labels: {from: id}"
    )
    assert "fails for more than 2 different values, such as 'c'" in refusal(
        one_table, "t.csv", content, entry="properties: {n: CAST(id AS INT)}"
    )


def test_the_json_schema_is_one_that_editors_can_use(cli):
    schema = json.loads(cli("tables", "schema").stdout)
    assert schema == tables_schema()
    jsonschema.Draft7Validator.check_schema(schema)
    page = (Path(__file__).parents[3] / "docs" / "tables.md").read_text()
    jsonschema.validate(yaml.safe_load(page.split("```yaml\n")[2].split("```")[0]), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(RIGHT.replace("key:", "kye:")), schema)
