"""Text tables as other programs dump them are read rightly, or stop with the key that settles them."""

import os
from pathlib import Path

import pytest
from mappings import one_table, refusal, write

from cormel_import import tables_draft
from cormel_import.formats.tabular import chunks

PEOPLE = [{"id": 1, "name": 'Ada "A"', "score": 10}, {"id": 2, "name": "Ben", "score": 20}]


@pytest.mark.parametrize(
    "lines",
    [
        ["id,name,score", "--,----,-----", '1,Ada "A",10', "2,Ben,20", "", "(2 rows affected)"],
        ["id ,name    ,score", "---,--------,-----", '  1,Ada "A" ,   10', "  2,Ben     ,   20"],
        [" id |  name   | score ", "----+---------+-------", '  1 | Ada "A" |    10', "  2 | Ben     |    20", "(2 rows)"],
        ["| id | name | score |", "|---:|:---|---|", '| 1 | Ada "A" | 10 |', "| 2 | Ben | 20 |"],
        ["+----+---------+-------+", "| id | name    | score |", "+----+---------+-------+", '|  1 | Ada "A" |    10 |', "|  2 | Ben     |    20 |", "+----+---------+-------+", "2 rows in set (0.00 sec)"],
    ],
    ids=["sqlcmd", "padded sqlcmd", "psql", "markdown", "mysql"],
)  # fmt: skip
def test_the_printed_table_of_a_database_client_is_read_as_a_clean_one(lines):
    graph = one_table("t.txt", "\n".join(lines).encode())
    assert (graph.of("N"), graph.rejects, graph.notices) == (PEOPLE, [], [])


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
def test_stray_quotes_do_not_swallow_the_rows_between_them(separator):
    content = 'id~title~year\n1~"Sketch~2002\n2~Harbour~2003\n3~Single 12"~2004\n'
    said = refusal(one_table, "t.txt", content.replace("~", separator))
    assert "t.txt has a quote that opens at line 2 and closes at line 4" in said
    assert "`quote: none`" in said
    titles = [node["title"] for node in one_table("t.txt", None, "quote: none").of("N")]
    assert titles == ['"Sketch', "Harbour", 'Single 12"']
    assert len(one_table("t.txt", None, "quote: '\"'").of("N")) == 1


def test_a_quoted_address_of_two_lines_is_one_value():
    graph = one_table("t.csv", 'id,address\n1,"12 Main St\nSpringfield, IL"\n')
    assert graph.of("N") == [{"id": 1, "address": "12 Main St\nSpringfield, IL"}]


def test_a_short_row_is_rejected_unless_the_mapping_accepts_it():
    graph = one_table("t.csv", "id,name,city\n1,Ada,Paris\n2,Lyon\n")
    assert graph.of("N") == [{"id": 1, "name": "Ada", "city": "Paris"}]
    ((line, reason),) = graph.reasons
    assert (line, "it has 2 fields" in reason, "`short_rows: accept`" in reason) == (3, True, True)
    assert one_table("t.csv", None, "short_rows: accept").of("N")[1] == {"id": 2, "name": "Lyon"}


def test_comments_are_no_rows_but_a_value_may_start_with_a_hash():
    content = '# readings\nid,colour\n1,red\n# gauge replaced, "at noon\n2,blue\n'
    rows = [{"id": 1, "colour": "red"}, {"id": 2, "colour": "blue"}]
    graph = one_table("t.csv", content)
    assert (graph.of("N"), [line for line, _ in graph.reasons]) == (rows, [4])
    graph = one_table("t.csv", None, "comment: '#'")
    assert (graph.of("N"), graph.rejects, graph.notices) == (rows, [], [])
    assert one_table("t.csv", "# colours\nid,n\n#f00,1\n").of("N") == [{"id": "#f00", "n": 1}]


@pytest.mark.parametrize("again", ["\ufeffid,name", '\ufeff"id","name"', "ID, Name"])
def test_the_header_of_a_second_joined_file_is_no_row(again):
    graph = one_table("t.csv", f"\ufeffid,name\n1,Ada\n{again}\n\ufeff2,Ben\n")
    assert graph.of("N") == [{"id": 1, "name": "Ada"}, {"id": 2, "name": "Ben"}]
    assert graph.reasons == [(3, "it repeats the header")]


@pytest.mark.parametrize(
    ("content", "place", "values"),
    [
        (b'id\ta\n1\t"x\\ny\n2\tC:\\\\d\n3\t\\N\n\\.\n', r"\N at line 4", ['"x\ny', "C:\\d", None]),
        (b"id\ta\n1\tx\\ty\n2\t\\\\N\n", r"\t at line 2", ["x\ty", "\\N"]),
        (b'id,a\n1,"x \\"y\\", z"\n2,two\\\nlines\\, b\n', '\\" at line 2', ['x "y", z', "two\nlines, b"]),
    ],
)  # fmt: skip
def test_a_dump_with_backslash_escapes_is_read_once_the_mapping_says_so(content, place, values):
    said = refusal(one_table, "t.txt", content)
    assert f"t.txt has {place}" in said
    assert "`escape: backslash`" in said
    graph = one_table("t.txt", None, "escape: backslash")
    assert ([node.get("a") for node in graph.of("N")], graph.rejects) == (values, [])


@pytest.mark.parametrize("separator", [",", "\t"])
def test_a_backslash_in_an_ordinary_table_stays_text(separator):
    graph = one_table("t.txt", f"id{separator}a\n1{separator}C:\\temp\\new\n")
    assert graph.of("N") == [{"id": 1, "a": "C:\\temp\\new"}]


def test_a_header_that_is_one_field_short_needs_its_columns_named():
    said = refusal(one_table, "t.tsv", '"id"\t"n"\n"1"\t"Ada"\t10\n"2"\t"Ben"\t20\n')
    assert "t.tsv has a header that is one field short" in said
    assert "`columns: [row_name, id, n]`" in said
    graph = one_table("t.tsv", None, "columns: [row_name, id, n]", "properties: [id, n]")
    assert graph.of("N") == [{"id": "Ada", "n": 10}, {"id": "Ben", "n": 20}]


@pytest.mark.parametrize("rows_per_chunk", [1, 99])
@pytest.mark.parametrize(
    ("last", "is_total"),
    [("Total;;310", False), ("Total;FR;7", False), ("Total;;1.205,5", True), ("Grand total;;1", True)],
)  # fmt: skip
def test_a_last_row_called_total_is_data_unless_it_is_the_sum(
    monkeypatch, rows_per_chunk, last, is_total
):
    monkeypatch.setattr(chunks, "ROWS_PER_CHUNK", rows_per_chunk)
    graph = one_table("t.csv", f"id;land;n\nNorth;NO;1.120\n24seven;ES;85,5\n{last}\n\n")
    assert (len(graph.of("N")), len(graph.rejects)) == ((2, 1) if is_total else (3, 0))


def test_a_header_tells_the_separator_where_the_rows_would_not():
    graph = one_table("t.csv", '"id";"a"\n"1";"two\nlines, here"\n"2";"x,y,z"\n')
    assert graph.of("N") == [{"id": 1, "a": "two\nlines, here"}, {"id": 2, "a": "x,y,z"}]
    write({"u.csv": "id;price, net\n1;2,5\n2;13,25\n"})
    assert tables_draft("u.csv", out="u.yaml").guesses[0]["guess"] == "key id"


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("t.xml", '<?xml version="1.0"?>\n<people/>', "XML"),
        ("t.txt", "<people>\n<person id='1'/>\n</people>", "XML"),
        ("t.xls", "<html><body><table>\n<tr><td>id</td></tr>", "an HTML page"),
        ("t.sql", "--\n-- PostgreSQL database dump\n--\n", "a script of SQL"),
    ],
)
def test_a_file_that_is_no_table_is_refused_as_what_it_is(name, content, kind):
    assert f"{name} is {kind}," in refusal(one_table, name, content)
    assert f"{name} is {kind}," in refusal(tables_draft, name)


def test_names_in_angle_brackets_are_a_header():
    graph = one_table("t.csv", "<a>,id\nx,1\n")
    assert graph.of("N") == [{"<a>": "x", "id": 1}]


@pytest.mark.parametrize("path", ["lake", "lake/**/*.parquet", "lake/data/a.parquet"])
@pytest.mark.parametrize(
    ("marker", "kind"),
    [
        ("_delta_log/00000000000000000000.json", "a Delta table"),
        ("metadata/v1.metadata.json", "an Iceberg table"),
        (".hoodie/hoodie.properties", "a Hudi table"),
    ],
)
def test_a_table_with_a_useless_log_is_never_read_as_plain_files(path, marker, kind):
    write({f"lake/{marker}": "{}", "lake/data/a.parquet": "PAR1"})
    assert refusal(one_table, path, None).startswith(f"lake is {kind}")
    assert refusal(tables_draft, ".", out="draft.yaml").startswith(f"lake is {kind}")


def test_a_pipe_is_refused_before_it_is_read(cli):
    os.mkfifo("pipe.csv")
    assert "pipe.csv is a pipe" in refusal(one_table, "pipe.csv", None)
    assert "pipe.csv is a pipe" in refusal(tables_draft, "pipe.csv", out="draft.yaml")
    assert "pipe.csv is a pipe" in cli("build-csv", "pipe.csv", status=1).stderr
    write({"map.yaml": "sources: {t: /dev/stdin}\nnodes: [{label: N, from: t, key: id}]"})
    piped = cli("tables", "check", "map.yaml", input="id\n1\n", status=1)
    assert "/dev/stdin is a pipe" in piped.stderr


def test_a_folder_gives_the_files_of_its_dated_subfolders():
    write({"t/2024/01/31/a.csv": "id\n1\n", "t/2024-02-01/a.csv": "id\n2\n"})
    assert one_table("t", None).of("N") == [{"id": 1}, {"id": 2}]


def test_a_dated_subfolder_beside_tables_is_skipped_as_their_archive():
    write({"t/2023/a.csv": "id\n1\n", "t/a.csv": "id\n2\n"})
    graph = one_table("t", None)
    assert graph.of("N") == [{"id": 2}]
    assert graph.notices == ["Skipped: t/2023/. To read those too, list them in `path`."]
    tables_draft("t", out="draft.yaml")
    assert "{path: t/2023}" in Path("draft.yaml").read_text()


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ('id,x\n1,"12 High St\n3rd floor, London"\n', "12 High St\n3rd floor, London"),
        ('x,id\n"Hello, you\nBye",1\n', "Hello, you\nBye"),
        ("id\tx\n1\t$\\beta$\n", "$\\beta$"),
        ("id\tx\n1\t^a\\.b\n", "^a\\.b"),
    ],
)
def test_prose_and_formulas_are_not_taken_for_stray_quotes_or_escapes(content, text):
    assert one_table("t.csv", content).of("N") == [{"id": 1, "x": text}]


def test_a_single_column_may_hold_its_own_name_in_another_case():
    graph = one_table("t.csv", "id\nFR\nID\nid\n")
    assert graph.of("N") == [{"id": "FR"}, {"id": "ID"}]
    assert graph.reasons == [(4, "it repeats the header")]


def test_a_pattern_does_not_read_the_rows_that_an_earlier_run_rejected():
    write({"people.csv": "id,name\n1,Ada\n,Ben\n"})
    for rejects in ("bad.csv", "bad.csv", None):
        run = one_table("*.csv", None, rejects=rejects).run
        assert (run.sources["t"]["rows"], run.rejected.count) == (2, 1)


def test_a_comment_that_is_as_wide_as_the_table_is_rejected():
    graph = one_table("t.csv", "id,a\n1,x\n# replaced, by hand\n")
    assert (graph.of("N"), [line for line, _ in graph.reasons]) == ([{"id": 1, "a": "x"}], [3])
    assert len(one_table("t.csv", None, "comment: none").of("N")) == 2


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"id,a,b\n1,x,y\nid,b,a\n2,y,x\n", "a second header at line 3, with the columns in another order"),
        (b" id | a \n----+---\n  1 | x+\n    | y\n", "a value of several lines at line 3"),
    ],
)  # fmt: skip
def test_text_whose_rows_cannot_be_put_together_is_refused(content, said):
    assert f"t.txt has {said}" in refusal(one_table, "t.txt", content)


def test_totals_and_notes_in_a_column_of_numbers_are_rejected():
    graph = one_table("t.csv", "id,n\n1,2\nSubtotal,2\n2,4\nTotal,6\nAverage,3\nSynthetic data,\n")
    assert graph.of("N") == [{"id": 1, "n": 2}, {"id": 2, "n": 4}]
    assert [line for line, _ in graph.reasons] == [3, 5, 6, 7]


def test_a_stray_quote_around_whole_rows_is_found_in_a_file_that_also_quotes():
    content = 'id,x,year\n0,"a,b",1\n1,"Untitled,1999\n2,Foo,2000\nA3,Single 12",2001\n'
    assert "opens at line 3 and closes at line 5" in refusal(one_table, "t.csv", content)
