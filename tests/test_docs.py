"""The docs match the product, and the built wheel works away from the checkout."""

import os
import re
import runpy
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder
from logs import line, write_logs
from servers import stopping
from spans import span, write

import cormel_import

ROOT = Path(__file__).parent.parent


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_command_reference_has_every_command_and_option():
    def names(text):
        return re.findall(r"^(?:## .*|  --[\w-]+)", text, re.MULTILINE)

    script = runpy.run_path(ROOT / "scripts" / "command_reference.py")
    assert names(script["PAGE"].read_text()) == names(script["reference"]())


def test_every_link_between_pages_leads_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [
        page.parent / link
        for page in pages
        for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text())
    ]
    assert len(links) > 15
    assert [link for link in links if not link.exists()] == []


def test_the_example_queries_answer(loaded):
    answers = [
        cormel_import.query(cypher, db=loaded).rows for cypher in blocks("graph.md", "cypher")
    ]
    assert [bool(rows) for rows in answers] == [True] * 3


def test_the_example_queries_on_traces_answer(tmp_path, scratch):
    cormel_import.generate(tmp_path, format="otlp", files=1, trees=200)
    cormel_import.append(tmp_path, db=scratch)
    answers = [cormel_import.query(own, db=scratch).rows for own in blocks("traces.md", "cypher")]
    assert [bool(rows) for rows in answers] == [True] * 4
    assert answers[0][0]["service"] == "stock"


def test_the_example_queries_on_logs_answer(tmp_path, scratch):
    write(tmp_path / "spans", [span(1, error="")])
    write_logs(tmp_path / "logs", [line(1, "No space left", severity="ERROR")])
    cormel_import.append(tmp_path, db=scratch)
    answers = [cormel_import.query(own, db=scratch).rows for own in blocks("logs.md", "cypher")]
    assert [len(rows) for rows in answers] == [1, 1]


def test_the_python_example_runs_from_a_built_wheel(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(site := tmp_path / "site")
    (example,) = blocks("python.md", "python")[:1]
    example += "cormel_import.incident_report('incident'); print(cormel_import.__file__)"
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}, "text": True}
    printed = subprocess.check_output([sys.executable, "-c", example], **options)
    assert printed.split() == ["1267", "770", str(site / "cormel_import" / "__init__.py")]
    assert (site / "cormel_import/sources/tables/mapping/mapping.schema.json").exists()
    assert len(list(site.glob("cormel_import/neo4j/runtime/releases/*.txt"))) == 2


@pytest.mark.server
def test_the_python_pages_examples_print_what_it_shows(tmp_path, monkeypatch, capsys):
    page = (ROOT / "docs" / "python.md").read_text()
    examples = re.findall(r"```python\n(.*?)```\n\n```text\n(.*?)```", page, re.DOTALL)
    assert len(examples) == len(blocks("python.md", "python")) >= 6
    monkeypatch.chdir(tmp_path)
    names = {}
    with stopping(tmp_path / "incident-db"):
        for code, shown in examples:
            exec(code, names)
            assert capsys.readouterr().out == shown


def test_the_python_example_for_tables_runs(capsys):
    (example,) = blocks("tables.md", "python")
    exec(example, {})
    assert capsys.readouterr().out == "1 1\n"


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "cormel_import", "--help"]
    imported = set(
        re.findall(
            r"\| +(\w+)$", subprocess.run(command, capture_output=True, text=True).stderr, re.M
        )
    )
    assert "typer" in imported
    assert not imported & {"polars", "numpy", "neo4j", "numba", "pyarrow"}


def test_the_readmes_report_prints_what_it_shows(cli):
    (shown,) = blocks("../README.md", "console")
    command, *lines = shown.splitlines()
    cli("generate", "incident")
    assert cli(*command.split()[2:]).stdout.split() == " ".join(lines).split()
