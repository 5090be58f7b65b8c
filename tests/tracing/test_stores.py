"""One suite for the four trace stores: a database must answer as the files that it came from."""

from dataclasses import replace

import pytest
from incidents import outage, shop
from spans import write
from trees import event, t, u, write_summary, write_trees

from cormel_import import CormelError, append, draw, generate, incident_report
from cormel_import.tracing.visitors import ConditionVisitor


def trees(folder):
    generate(folder, files=1, trees=600, cause="two", seed=3)
    return folder


INPUTS = {
    "trees by events": (trees, None),
    "trees by errors": (trees, "errors"),
    "spans by errors": (lambda folder: write(folder, list(shop())), None),
    "a silent service": (lambda folder: write(folder, list(outage())), None),
    "spans by time": (lambda folder: write(folder, list(shop())), "after:22:15:00"),
}


@pytest.mark.parametrize("case", INPUTS)
def test_a_report_on_a_database_finds_what_the_report_on_its_files_does(case, scratch, tmp_path):
    make_input, rule = INPUTS[case]
    path = make_input(tmp_path / "in")
    append(path, db=scratch)
    on_files = incident_report(path, failed=rule, out=tmp_path / "files.html")
    on_database = incident_report(db=scratch, failed=rule, out=tmp_path / "db.html")

    def claims(report):
        # The permutation test shuffles the traces in the order in which they were read.
        findings = [replace(finding, p_value=0) for finding in report.findings]
        return findings, report.conclusion, report.failed, report.healthy

    assert on_files.findings
    assert claims(on_database) == claims(on_files)
    assert "cormel-import draw --db " in (tmp_path / "db.html").read_text()
    drawn = draw(db=scratch, report=tmp_path / "db.html", finding=1, out=tmp_path / "a.svg")
    assert drawn.trees == on_database.findings[0].trees_in_input


def test_a_report_on_a_database_masks_the_booking_of_a_tree_that_it_does_not_compare(
    scratch, tmp_path
):
    def tree(n):
        office = "ZX81QL desk" if n % 2 else "front desk"
        return u(f"s{n}", 1, t("1"), OfficeID=office)

    write_trees(tmp_path / "a.avro", [*map(tree, range(40)), u("other", PnrId="ZX81QL")])
    events = [event(f"s{n}", "1", "KO" if n % 2 else "OK") for n in range(40)]
    append([tmp_path / "a.avro", write_summary(tmp_path / "e.avro", events)], db=scratch)
    report = incident_report(db=scratch, out=tmp_path / "db.html")
    assert "[booking 1] desk" in report.findings[0].description
    assert "ZX81QL" not in (tmp_path / "db.html").read_text()


@pytest.mark.parametrize("option", [{"events": "fum.avro"}, {"skip_damaged": True}, {"workers": 2}])
def test_a_report_on_a_database_refuses_the_options_for_files(option, tmp_path):
    with pytest.raises(CormelError, match="is for files"):
        incident_report(db=tmp_path, out=tmp_path / "r.html", **option)


def test_a_back_end_that_lacks_a_case_cannot_be_made():
    cases = dict.fromkeys(ConditionVisitor.__abstractmethods__ - {"has_hop"}, lambda *_: [])
    with pytest.raises(TypeError, match="has_hop"):
        type("Incomplete", (ConditionVisitor,), cases)()
