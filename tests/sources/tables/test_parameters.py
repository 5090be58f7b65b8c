"""A mapping's parameters, and `min_rows`."""

import pytest
from mappings import build, one_table, refusal, values, write

DAYS = {"day=1/t.csv": "id,x\n1,a\n2,it's\n3,7\n", "day=2/t.csv": "id,x\n4,b\n"}


def mapping(parameters="{day: 1}", source="", entry=""):
    return f"""
        parameters: {parameters}
        sources: {{t: {{path: "day=${{day}}/t.csv", {source}}}}}
        nodes: [{{label: N, from: t, key: id, {entry}}}]
    """


def test_a_parameter_has_its_default_unless_it_is_set(cli):
    assert values(build(mapping(), DAYS), "id") == [1, 2, 3]
    assert values(build(mapping(), parameters={"day": 2}), "id") == [4]
    assert "Read 1 row of t" in cli("tables", "check", "map.yaml", "--set", "day=2").stdout


@pytest.mark.parametrize(
    ("where", "value", "ids"),
    [
        ("x = ${v}", "it's", [2]),
        ("x = '${v}'", "7", [3]),
        ("x = 'it${v}'", "'s", [2]),
        ("x = ${v}", "a' OR id > '0", [1]),
        ("id >= ${v}", "2", [2, 3]),
        ("id-${v} = 3", "-1", [2]),
    ],
)
def test_in_an_expression_a_value_is_a_literal(where, value, ids):
    text = mapping("{day: 1, v: }", entry=f'where: "{where}"')
    write(DAYS | {"day=1/t.csv": DAYS["day=1/t.csv"].replace("1,a", "1,a' OR id > '0")})
    assert values(build(text, parameters={"v": value}), "id") == ids


def test_the_environment_is_never_substituted(monkeypatch):
    monkeypatch.setenv("day", "1")
    write(DAYS)
    assert "day=${day}/t.csv does not exist" in refusal(build, mapping("{}"))
    assert "line 2: no parameter is called day. Did you mean days?" in refusal(
        build, mapping("{days: 1}")
    )


@pytest.mark.parametrize(
    ("declared", "given", "message"),
    [
        ("{day: 1}", ["dya=2"], "there is no parameter dya to set. Did you mean day?"),
        ("{day: 1}", ["day"], "--set takes NAME=VALUE, not day."),
        ("{day: 1}", ["day="], "day is set to nothing"),
        ("{day: 1}", ["day=1", "day=2"], "--set gives day twice."),
        ("{day: }", [], "line 1: day has no value. Pass --set day=VALUE."),
        ("[day]", [], "`parameters` must be a map from names to default values"),
    ],
)
def test_a_wrong_parameter_is_refused(declared, given, message):
    assert message in refusal(build, mapping(declared), DAYS, parameters=given)


def test_a_source_with_too_few_rows_stops_the_run():
    message = refusal(one_table, "t.csv", "id,x\n1,a\nbroken\n", "min_rows: 2")
    assert (
        message == "map.yaml, line 1: t has too few rows that can be read: 1, and `min_rows` is 2."
    )
    text = mapping("{day: 1, least: 4}", source='min_rows: "${least}"')
    assert "`min_rows` is 4" in refusal(build, text, DAYS)
    assert len(build(text, parameters={"least": 3}).nodes) == 3
