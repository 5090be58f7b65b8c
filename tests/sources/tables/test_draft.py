"""A drafted mapping loads with no editing, and has the right keys and foreign keys."""

import json
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
from graphs import csv_tables
from mappings import build, write

from cormel_import import build_csv, tables_check, tables_draft


def guesses(data):
    return {(own["table"], own["guess"]): own["certainty"] for own in tables_draft(data).guesses}


def test_tpch_declares_no_keys_and_gets_those_of_its_specification():
    program = Path(sys.executable).with_name("tpchgen-cli")
    subprocess.run([program, *shlex.split("csv -s 0.01 -o tpch --quiet")], check=True)
    keys = {
        "customer": "c_custkey",
        "nation": "n_nationkey",
        "orders": "o_orderkey",
        "part": "p_partkey",
    }
    keys |= {"region": "r_regionkey", "supplier": "s_suppkey", "partsupp": "ps_partkey, ps_suppkey"}
    keys["lineitem"] = "l_orderkey, l_linenumber"
    links = {
        "customer": {"c_nationkey": "nation"},
        "lineitem": {
            "l_orderkey": "orders",
            "l_partkey": "part",
            "l_suppkey": "supplier",
            "l_partkey, l_suppkey": "partsupp",
        },
        "nation": {"n_regionkey": "region"},
        "orders": {"o_custkey": "customer"},
        "partsupp": {"ps_partkey": "part", "ps_suppkey": "supplier"},
        "supplier": {"s_nationkey": "nation"},
    }
    assert set(guesses("tpch")) == {(table, f"key {key}") for table, key in keys.items()} | {
        (table, f"{column} points to {target}")
        for table in links
        for column, target in links[table].items()
    }
    checked = tables_check("map.yaml")
    assert all(entry["used"] == entry["rows"] for entry in checked.entries)
    assert sum(checked.written.nodes.values()) == 86_805


def test_what_sqlite_declares_is_taken_at_its_word():
    with closing(sqlite3.connect("firm.db")) as database:
        database.executescript("""
            CREATE TABLE staff(n INTEGER PRIMARY KEY, chief REFERENCES Staff, mail UNIQUE);
            CREATE TABLE "a: b"(x, "no", PRIMARY KEY (x, "no"));
            CREATE TABLE works(who REFERENCES staff(n), p, q, hours, PRIMARY KEY (who, p, q),
                               FOREIGN KEY (q, p) REFERENCES "a: b"("no", x));
            CREATE TABLE notes(mail REFERENCES staff(mail), said);
            CREATE TABLE unused(id INTEGER PRIMARY KEY, who REFERENCES staff);
            INSERT INTO staff VALUES (1, NULL, 'a'), (2, 1, 'b');
            INSERT INTO "a: b" VALUES ('k', 5);
            INSERT INTO works VALUES (2, 'k', 5, 8);
            INSERT INTO notes VALUES ('a', 'hi'), ('a', 'hi');
        """)
    found = guesses("firm.db")
    assert found["staff", "chief points to staff"] == "declared"
    assert found["works", "joins who (staff) and p, q (a: b)"] == "declared"
    assert found["notes", "mail points to staff"] == "declared"
    assert found["notes", "key row"] == "possible"
    written = tables_check("map.yaml").written
    assert written.nodes == {"AB": 1, "Note": 2, "Staff": 2, "Unused": 0}
    assert written.relationships == {"HAS_CHIEF": 1, "HAS_MAIL": 2, "HAS_WHO": 0, "WORKS": 1}


def test_files_of_one_table_dirty_keys_and_a_self_reference():
    people = "".join(f"{n},{n // 2 or ''},{n % 3 + 1}\n" for n in range(1, 30))
    write(
        {
            "in/people.csv": f"id,manager_id,rating\n{people}",
            "in/sales-2024-01.csv": "Sale ID;Person ID\n1;1\n2;2\n",
            "in/sales-2024-02.csv": "Sale ID;Person ID\n3;99\n3;99\n",
            "in/follows.csv": "follower_id,followee_id\n1,2\n2,1\n",
            "in/events/day=1/part-00000.jsonl": '{"uuid": "a", "sale": {"id": 1}}',
        }
    )
    assert guesses("in") == {
        ("events", "key uuid"): "sure",
        ("people", "key id"): "sure",
        ("sales", "key Sale ID"): "likely",
        ("follows", "joins follower_id (people) and followee_id (people)"): "likely",
        ("events", "sale.id points to sales"): "sure",
        ("people", "manager_id points to people"): "likely",
        ("sales", "Person ID points to people"): "likely",
    }
    assert '"in/sales-*.csv"' in Path("map.yaml").read_text()
    assert tables_check("map.yaml").rejected.count == 2


def test_files_of_nodes_and_edges_keep_their_labels_and_types():
    nodes = "~id,~label,code:string\n1,port,NAN\n2,land,NA\n"
    write({"nodes.csv": nodes, "edges.csv": "~id,~from,~to,~label\n8,2,1,has\n9,1,1,route\n"})
    tables_draft(["nodes.csv", "edges.csv"], out="maps/map.yaml")
    written = tables_check("maps/map.yaml").written
    assert (written.nodes, written.relationships) == (
        {"land": 1, "port": 1},
        {"has": 1, "route": 1},
    )


def test_a_frame_of_edges_alone_makes_its_nodes():
    frames = {"knows": pl.DataFrame({"source": ["a", "b"], "target": ["b", "c"], "weight": [1, 2]})}
    tables_draft(frames)
    written = tables_check("map.yaml", sources=frames).written
    assert (written.nodes, written.relationships) == ({"Node": 3}, {"KNOWS": 2})


def test_a_mapping_that_was_edited_is_not_drafted_over(cli):
    write({"t.csv": "id\n1\n"})
    cli("tables", "draft", "t.csv")
    write({"map.yaml": "# mine"})
    assert "map.yaml is in the way" in cli("tables", "draft", "t.csv", status=1).stderr


def test_a_subfolder_is_several_tables_if_its_files_have_other_columns():
    write(
        {
            "in/export/customers.csv": "id,name\n1,Ada\n2,Ben\n",
            "in/export/orders.json": '[{"id": 11, "customer_id": 1, "amount": 5.5}]',
            "in/sites/north.csv": "id,town\n1,Oslo\n",
            "in/sites/south.csv": "ID,Town\n2,Rome\n",
        }
    )
    tables_draft("in")
    written = tables_check("map.yaml").written
    assert written.nodes == {"Customer": 2, "Order": 1, "Site": 2}
    assert written.relationships == {"HAS_CUSTOMER": 1}


def test_a_folder_for_neo4j_admin_gives_the_graph_that_its_headers_declare():
    write(
        {
            "in/people.csv": "personId:ID,zip:string,scores:int[],x:IGNORE,:LABEL\np1,75001,1;2,x,Person;Admin\np2,69002,3,y,Person\n",
            "in/things.csv": "id:ID,:LABEL\nf1,Film;Sequel\nb1,Book\n",
            "in/likes.csv": ":START_ID,stars:float,:END_ID,:TYPE\np1,5,f1,SAW\np2,4,b1,READ\np2,1,p1,KNOWS\n",
        }
    )
    tables_draft("in")
    graph = build(Path("map.yaml").read_bytes())
    assert graph.of("Person")[0] == {"personId": "p1", "zip": "75001", "scores": [1, 2], ":LABEL": ["Person", "Admin"]}  # fmt: skip
    assert (graph.of("Film"), len(graph.of("Book"))) == ([{"id": "f1", ":LABEL": ["Film", "Sequel"]}], 1)  # fmt: skip
    assert repr(graph.links) == repr(
        [
            ("KNOWS", "p2", "p1", {"stars": 1.0}),
            ("READ", "p2", "b1", {"stars": 4.0}),
            ("SAW", "p1", "f1", {"stars": 5.0}),
        ]
    )


@pytest.mark.parametrize(
    ("content", "guess", "name"),
    [
        ("id\tname\n1\tA\\nB\n2\t\\N\n", "escape: backslash", "A\nB"),
        ('id\tname\n1\t"A\n2\t12"\n', "quote: none", '"A'),
        ('"id"\t"name"\n"1"\t1\t"A"\n"2"\t2\t"B"\n', "columns: [row_name, id, name]", "A"),
    ],
)
def test_a_file_that_reads_in_two_ways_is_drafted_in_the_likelier(content, guess, name):
    write({"t.tsv": content})
    assert guesses("t.tsv")["t", guess] == "likely"
    nodes = build(Path("map.yaml").read_bytes()).of("T")
    assert (len(nodes), nodes[0]["name"]) == (2, name)


def test_a_file_in_another_encoding_is_drafted_with_its_name(cli):
    write({"t.csv": "id,name\n1,Zoé\n".encode("cp1252")})
    assert "--encoding" in cli("tables", "draft", "t.csv", status=1).stderr
    tables_draft("t.csv", encoding="cp1252")
    assert build(Path("map.yaml").read_bytes()).of("T") == [{"id": 1, "name": "Zoé"}]


def drafted(data):
    tables_draft(data, out="draft.yaml")
    graph = build(Path("draft.yaml").read_text())
    assert not graph.rejects
    return graph


def test_the_files_of_a_social_network_become_its_labels_and_types():
    files = {
        "person": "id|name\n0|Ann\n1|Bo\n2|Cy",
        "comment": "id|text\n0|a\n1|b\n2|c",
        "tag": "id|name|url\n0|a|u\n1|b|v",
        "tagclass": "id|name|url\n0|c|w\n1|d|x",
        "person_knows_person": "Person.id|Person.id|creationDate\n0|1|5\n0|2|6\n1|2|7",
        # In these, each start occurs once, and so looks like a key.
        "comment_hasCreator_person": "Comment.id|Person.id\n0|1\n1|1\n2|0",
        "comment_replyOf_comment": "Comment.id|Comment.id\n1|0\n2|0",
        "tag_hasType_tagclass": "Tag.id|TagClass.id\n0|1\n1|1",
        "person_likes_comment": "creationDate|PersonId|CommentId\n5|0|1\n6|0|1\n7|1|2",
    }
    write({f"social/data/{name}_0_0.csv": f"{rows}\n" for name, rows in files.items()})
    graph = drafted("social")
    assert graph.run.written.nodes == {"Comment": 3, "Person": 3, "Tag": 2, "Tagclass": 2}
    counts = {"HAS_CREATOR": 3, "REPLY_OF": 2, "KNOWS": 3, "LIKES": 3, "HAS_TYPE": 2}
    assert graph.run.written.relationships == counts
    assert ("KNOWS", 1, 2, {"creationDate": 7}) in graph.links
    assert ("REPLY_OF", 2, 0, {}) in graph.links


@pytest.mark.parametrize(
    "header", ["user1,user2", "follower,followee", "user_id,user_id", "src,dst"]
)
def test_an_edge_list_within_one_table_is_known_by_many_headers(header):
    write({"in/users.csv": "id\n1\n2\n3\n", "in/follows.csv": f"{header}\n1,2\n2,3\n"})
    assert drafted("in").links == [("FOLLOWS", 1, 2, {}), ("FOLLOWS", 2, 3, {})]


def test_an_edge_list_of_text_keys_is_known_by_its_values():
    files = {
        "people": "id\nann\nbo",
        "clubs": "id\nchess",
        "joined": "who,what\nann,chess\nbo,chess",
    }
    write({f"in/{name}.csv": f"{rows}\n" for name, rows in files.items()})
    assert drafted("in").links == [("JOINED", "ann", "chess", {}), ("JOINED", "bo", "chess", {})]


def test_a_table_with_two_foreign_keys_stays_nodes_if_one_is_ever_empty():
    files = {"users": "id\n1\n2", "teams": "id\n1", "profiles": "date,user_id,team_id\n5,1,1\n6,2,"}
    write({f"in/{name}.csv": f"{rows}\n" for name, rows in files.items()})
    assert drafted("in").run.written.nodes == {"Profile": 2, "Team": 1, "User": 2}


IMPORT_FOLDER = {
    "in/movies-header.csv": "movieId:ID(Movie),title,:IGNORE,:IGNORE\n",
    "in/movies-part1.csv": "1,007,a,b\n",
    "in/movies-part2.csv": "2,Heat,a,b\n",
    "in/actors_header.csv": "personId:ID(Actor),aliases:string[]\n",
    "in/actors.csv": "1,a;b|c\n",
    "in/actors_roles_header.csv": ":START_ID(Actor),year:int,:END_ID(Movie)\n",
    "in/actors_roles.csv": "1,1995,2\n",
}


def test_header_files_go_with_the_files_that_are_named_alike():
    write(IMPORT_FOLDER)
    graph = drafted("in")
    assert graph.of("Movie") == [{"movieId": 1, "title": "007"}, {"movieId": 2, "title": "Heat"}]
    assert graph.of("Actor") == [{"personId": 1, "aliases": ["a", "b|c"]}]
    assert graph.links == [("ACTORS_ROLES", 1, 2, {"year": 1995})]


def test_the_importers_arguments_give_labels_types_and_the_array_delimiter():
    arguments = """
        --array-delimiter "|"
        --nodes=Film:Work=movies-header.csv,movies-part.*
        --nodes Person=actors_header.csv,actors.csv
        --relationships=ACTED_IN=actors_roles_header.csv,actors_roles.csv
    """
    write(IMPORT_FOLDER | {"in/import.args": arguments})
    graph = drafted("in")
    assert [node[":LABEL"] for node in graph.of("Film")] == [["Work"], ["Work"]]
    assert graph.of("Person") == [{"personId": 1, "aliases": ["a;b", "c"]}]
    assert graph.links == [("ACTED_IN", 1, 2, {"year": 1995})]


def test_the_folder_that_build_csv_wrote_loads_again(incident):
    build_csv(incident, out="import")
    manifest = json.loads(Path("import/manifest.json").read_text())
    tables_draft("import")
    run = tables_check("map.yaml")
    assert (run.written.nodes, run.written.relationships) == (
        manifest["nodes"],
        manifest["relationships"],
    )


def folder(**files):
    write({f"in/{name.replace('__', '/')}.csv": f"{rows}\n" for name, rows in files.items()})
    return drafted("in")


def test_a_range_of_numbers_is_no_pair_of_ends():
    assert folder(genes="id,start_pos,end_pos\n1,2,3").run.written.nodes == {"Gene": 1}
    graph = folder(users="id\n1\n2\n3", offers="id,from_age,to_age\n7,1,2")
    assert (graph.of("Offer"), graph.links) == ([{"id": 7, "from_age": 1, "to_age": 2}], [])


def test_a_lone_table_of_two_numbered_nodes_is_an_edge_list():
    assert folder(knows="node_1,node_2\n1,2\n2,3").links == [
        ("KNOWS", 1, 2, {}),
        ("KNOWS", 2, 3, {}),
    ]


def test_a_relationship_points_to_the_passive_role_in_any_order_of_columns():
    graph = folder(users="id\n1\n2", follows="followee_id,follower_id\n1,2")
    assert graph.links == [("FOLLOWS", 2, 1, {})]


def test_rows_without_a_key_keep_their_values_if_an_end_is_empty():
    graph = folder(users="id\n1", pages="id\n1", visits="user_id,page_id,secs\n1,1,5\n1,1,6\n,1,7")
    assert sorted(visit["secs"] for visit in graph.of("Visit")) == [5, 6, 7]


def test_an_empty_table_gets_the_foreign_keys_that_its_names_state():
    assert folder(users="id\n1", posts="id,user_id").run.written.relationships == {"HAS_USER": 0}


def test_the_names_of_files_and_folders_tell_parts_from_tables():
    graph = folder(
        orders__jan="id,a\nx,1",
        orders__feb="id,a,b\ny,1,2",
        lookup__colors="id,name\n1,red",
        lookup__sizes="id,name\n1,big",
    )
    assert graph.run.written.nodes == {"Color": 1, "Order": 2, "Size": 1}


def test_id_spaces_that_share_a_label_stay_apart():
    graph = folder(
        a="id:ID(A),:LABEL\n1,Person",
        b="id:ID(B),:LABEL\n1,Person",
        knows=":START_ID(A),:END_ID(B)\n1,1",
    )
    assert graph.of("Person") == [{"id": 1}, {"id": 1}]
    ((_, start, end, _),) = csv_tables(Path("out"))[1]
    assert start != end


def test_the_global_id_space_does_not_reach_into_a_named_one():
    graph = folder(a=":ID\n1", b=":ID\n2", c=":ID(C)\n1", knows=":START_ID,:END_ID\n1,2\n2,1")
    assert len(graph.links) == 2


def test_an_importers_header_gives_a_label_durations_and_text_by_default():
    graph = folder(a="id:ID(P){label:Person},zip,term:duration\n1,75001,P1M")
    assert graph.of("Person") == [{"id": 1, "zip": "75001", "term": "duration P1M"}]
