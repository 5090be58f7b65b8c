"""The package describes itself to `help`, to `typing` and to editors."""

import inspect
import pydoc
import runpy
import typing
from dataclasses import is_dataclass
from pathlib import Path

import jedi
import pytest

import cormel_import

ROOT = Path(__file__).parents[2]
MEMBERS = {name: getattr(cormel_import, name) for name in dir(cormel_import)}
FUNCTIONS = [name for name, member in MEMBERS.items() if inspect.isfunction(member)]


def types_within(hint):
    """Yield a type hint, and every type in its arguments and in its fields."""
    origin = typing.get_origin(hint) or hint
    yield origin
    inner = list(typing.get_args(hint))
    if is_dataclass(origin) or typing.is_typeddict(origin):
        inner += typing.get_type_hints(origin).values()
    for argument in inner:
        yield from types_within(argument)


def test_dir_lists_the_functions_and_the_types():
    assert {"load", "tables_load", "CormelError", "LoadResult", "Manifest"} <= MEMBERS.keys()
    assert len(FUNCTIONS) > 35


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_keyword_has_a_type_and_a_line_of_help(name):
    function = MEMBERS[name]
    keywords = inspect.signature(function).parameters
    assert typing.get_type_hints(function).keys() == {*keywords, "return"}
    text = pydoc.render_doc(function, renderer=pydoc.plaintext)
    assert [keyword for keyword in keywords if f"\n        {keyword}: " not in text] == []


def test_every_type_in_a_result_is_exported():
    results = [typing.get_type_hints(MEMBERS[name])["return"] for name in FUNCTIONS]
    ours = {
        found.__name__
        for result in results
        for found in types_within(result)
        if is_dataclass(found) or typing.is_typeddict(found)
    }
    assert len(ours) > 30
    assert ours <= MEMBERS.keys()


def test_the_stub_is_up_to_date():
    script = runpy.run_path(ROOT / "scripts" / "generate_stub.py")
    assert script["STUB"].read_text() == script["stub"](), "Run `make generated`."


@pytest.mark.parametrize(
    ("typed", "completion"),
    [
        ("load('incident', filter_f", "filter_first="),
        ("tables_load('map.yaml', all_", "all_new="),
        ("load('incident').server.passw", "password_file"),
        ("incident_report('incident').findings[0].cyp", "cypher"),
    ],
)
def test_an_editor_completes_keywords_and_fields(typed, completion):
    project = jedi.Project(ROOT, added_sys_path=[str(ROOT)])
    script = jedi.Script(f"import cormel_import\ncormel_import.{typed}", project=project)
    assert completion in [candidate.name for candidate in script.complete()]


def test_the_command_line_and_python_refuse_a_value_in_the_same_words(cli):
    with pytest.raises(cormel_import.CormelError, match="default or classic") as refusal:
        cormel_import.draw("in", out="a.svg", palette="neon")
    done = cli("draw", "in", "--out", "a.svg", "--palette", "neon", status=1)
    assert done.stderr == f"Error: {refusal.value}\n"


def test_a_reused_progress_gives_each_result_its_own_notices(incident, tmp_path):
    progress = cormel_import.Progress()
    known = next(cormel_import.inspect_records(sorted(incident.glob("par_*"))))["DcxId"]
    results = [
        cormel_import.select(
            incident, dcx_ids=[known, unknown], out=tmp_path / "a.avro", progress=progress
        )
        for unknown in ("x", "y")
    ]
    assert [result.notices for result in results] == [
        ["No tree has the DcxId x."],
        ["No tree has the DcxId y."],
    ]


def test_json_has_only_the_counts_of_the_kind_that_was_read(cli, incident):
    cli("generate", "spans", "--format", "otlp", "--trees", 5)
    of_trees = cli("build-csv", incident, "--json").stdout
    of_spans = cli("build-csv", "spans", "--json").stdout
    assert '"distinct_trees"' in of_trees and '"spans"' not in of_trees
    assert '"spans"' in of_spans and '"distinct_trees"' not in of_spans


def test_help_spells_paths_and_no_python_type(cli):
    for command in (["load"], ["draw"], ["events"], ["tables", "draft"], ["mail", "add"]):
        text = cli(*command, "--help").stdout
        assert "PATH..." in text.splitlines()[0]
        assert "<" not in text
