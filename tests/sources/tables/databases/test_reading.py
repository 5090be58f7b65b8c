"""Every kind of database is read alike: by table or by query, in one snapshot, and in secret."""

import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from adbc_driver_sqlite import dbapi as adbc_sqlite
from databases import PASSWORD
from mappings import Notices, build, refusal, values, write
from servers import COMMAND, free_port

from cormel_import import CormelError, Progress, query, tables_check, tables_draft, tables_load
from cormel_import.formats.databases import copying
from cormel_import.formats.databases.urls import parse_url

SERVERS = ("postgresql", "mariadb", "mysql")
SHOP = [
    "\n    CREATE TABLE customers (id INTEGER PRIMARY KEY, name VARCHAR(20), boss INTEGER,\n        FOREIGN KEY (boss) REFERENCES customers (id))",
    "\n    CREATE TABLE products (maker VARCHAR(5), code INTEGER, price DECIMAL(8, 2), PRIMARY KEY (maker, code))",
    "\n    CREATE TABLE orders (number INTEGER PRIMARY KEY, buyer INTEGER, day DATE,\n        FOREIGN KEY (buyer) REFERENCES customers (id))",
    '\n    CREATE TABLE "Order Lines" (b INTEGER, a VARCHAR(5), o INTEGER, quantity INTEGER, PRIMARY KEY (o, a, b),\n        FOREIGN KEY (o) REFERENCES orders (number), FOREIGN KEY (a, b) REFERENCES products (maker, code))',
    "\n    CREATE TABLE unused (id INTEGER PRIMARY KEY, buyer INTEGER, FOREIGN KEY (buyer) REFERENCES customers (id))",
    "\n    CREATE VIEW names AS SELECT id, name FROM customers",
    "\n    INSERT INTO customers VALUES (1, 'Zoé', NULL)",
    "\n    INSERT INTO customers VALUES (2, '007', 1)",
    "\n    INSERT INTO products VALUES ('x', 1, 9.50), ('x', 2, 0.10)",
    "\n    INSERT INTO orders VALUES (10, 1, '2024-01-31'), (11, 2, '2024-02-01')",
    "\n    INSERT INTO \"Order Lines\" VALUES (1, 'x', 10, 3), (2, 'x', 10, 1), (2, 'x', 11, 4)\n",
]


def mapping_for(database, source, parameters="{}"):
    return f"""
        parameters: {parameters}
        databases: {{shop: "{database.url}"}}
        sources: {{t: {{database: shop, {source}}}}}
        nodes: [{{label: N, from: t, key: id}}]
    """


def drafted(data, **options):
    tables_draft(data, out="draft.yaml", **options)
    return build(Path("draft.yaml").read_text())


def content(graph):
    """Return a graph without the order of its nodes, and with each relationship from its order."""
    links = [
        (kind, *sorted((start, end), key=repr), properties)
        if kind == "ORDER_LINES"
        else (kind, start, end)
        for kind, start, end, properties in graph.links
    ]
    return sorted(graph.nodes, key=repr), sorted(links, key=repr)


def test_an_unedited_draft_gives_the_graph_that_sqlite_does(database, monkeypatch):
    with closing(sqlite3.connect("shop.sqlite")) as connection:
        connection.executescript(";".join(SHOP))
    database.run(*SHOP)
    if database.kind in SERVERS:
        monkeypatch.setenv(database.password_variable, PASSWORD)
    graph = drafted(database.public_url)
    assert graph.run.written.nodes == {"Customer": 2, "Order": 2, "Product": 2, "Unused": 0}
    assert graph.run.written.relationships == {"HAS_BOSS": 1, "HAS_BUYER": 2, "ORDER_LINES": 3}
    assert content(graph) == content(drafted("shop.sqlite"))


def test_a_draft_takes_only_the_tables_and_views_that_are_named(database, monkeypatch):
    database.run(*SHOP)
    monkeypatch.setenv("SHOP_URL", database.url)
    graph = drafted("env:SHOP_URL", table=["ORDERS", "prod*", "names"])
    assert graph.run.written.nodes == {"Name": 2, "Order": 2, "Product": 2}
    assert "{env: SHOP_URL}" in Path("draft.yaml").read_text()
    with pytest.raises(CormelError, match="has no table that matches nothing"):
        tables_draft(database.url, table="nothing")


def test_parameters_are_bound_with_the_type_that_their_place_needs(database):
    database.run(*SHOP)
    source = """query: "SELECT number AS id FROM orders WHERE day >= ${day} AND buyer <> '${other}'; " """
    mapping = mapping_for(database, source, "{day: 2024-01-01, other: 0}")
    assert values(build(mapping), "id") == [10, 11]
    assert values(build(mapping, parameters=["day=2024-02-01"]), "id") == [11]
    assert values(build(mapping, parameters={"other": 2}), "id") == [10]


@pytest.mark.parametrize("text", ["x' OR ''='", "\\' OR 1=1 -- ", "${name} ? $1 %s é"])
def test_a_parameter_stays_text(database, text):
    database.run(*SHOP)
    source = """query: "SELECT id, CONCAT('', CAST(${name} AS CHAR(50))) AS x FROM customers WHERE id = 1 OR name = ${name} -- why?" """
    graph = build(mapping_for(database, source, "{name: }"), parameters={"name": text})
    assert [value.rstrip() for value in values(graph)] == [text.rstrip()]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("table: custmers", "line 3: shop has no table custmers. Did you mean "),
        ("table: orders", "has no column id"),
        ("query: SELECT id FROM nowhere", "line 3: t cannot be read from the database "),
        (
            'query: "SELECT ${dya} AS id"',
            "Its query has ${dya}, which `parameters` does not declare",
        ),
        ("query: \"SELECT '%${day}' AS id\"", "A parameter is sent as a whole value"),
        (
            "table: customers, min_rows: 3",
            "t has too few rows that can be read: 2, and `min_rows` is 3",
        ),
        ("query: DELETE FROM unused", "t cannot be read from the database "),
    ],
)
def test_a_wrong_source_is_reported_with_its_line(database, source, message):
    database.run(*SHOP)
    assert message in refusal(build, mapping_for(database, source, "{day: 1}"))


def test_only_the_columns_in_use_leave_the_server(database, monkeypatch):
    database.run(*SHOP)
    copied = []
    save = copying.save_batches
    monkeypatch.setattr(
        copying, "save_batches", lambda *given: copied.append(given[1]) or save(*given)
    )
    build(
        mapping_for(database, "table: Customers").replace("key: id", "key: id, properties: [boss]")
    )
    assert copied == [["id", "boss"]]


class BetweenTables(Progress):
    """Runs an action once, when the first table has been copied."""

    def __init__(self, action):
        super().__init__()
        self.actions = [action]

    def advance(self):
        if self.actions:
            self.actions.pop()()


TWO_TABLES = {
    "sources": {name: {"database": "shop", "table": name} for name in ("customers", "orders")},
    "nodes": [
        {"label": "C", "from": "customers", "key": "id"},
        {"label": "O", "from": "orders", "key": "number"},
    ],
    "relationships": [
        {"type": "BY", "from": "orders", "start": {"O": "number"}, "end": {"C": "buyer"}}
    ],
}


@pytest.mark.on(*SERVERS)
def test_rows_that_are_written_during_a_run_are_not_read(database):
    database.run(*SHOP)
    inserts = (
        "INSERT INTO customers VALUES (3, 'new', NULL)",
        "INSERT INTO orders VALUES (12, 3, NULL)",
    )
    progress = BetweenTables(lambda: database.run(*inserts))
    run = tables_check(TWO_TABLES, databases={"shop": database.url}, progress=progress)
    assert (run.written.nodes, run.rejected.count) == ({"C": 2, "O": 2}, 0)
    assert tables_check(TWO_TABLES, databases={"shop": database.url}).written.nodes == {
        "C": 3,
        "O": 3,
    }


@pytest.mark.on(*SERVERS)
def test_a_connection_that_is_lost_within_a_table_stops_the_run(database, monkeypatch):
    digits = " UNION ALL ".join(f"SELECT {digit} AS d" for digit in range(10))
    database.run(f"CREATE TABLE digits AS {digits}")
    tables = ", ".join(f"digits d{place}" for place in range(6))
    source = f'query: "SELECT d0.d AS id, REPEAT(CONCAT(d1.d, d2.d), 100) AS x FROM {tables}"'
    convert = copying.ArrowConverter.convert_batch

    def disconnect_and_convert(*arguments):
        database.disconnect_app()
        return convert(*arguments)

    monkeypatch.setattr(copying.ArrowConverter, "convert_batch", disconnect_and_convert)
    assert "t cannot be read from the database " in refusal(build, mapping_for(database, source))


@pytest.mark.on("postgresql")
def test_a_lost_connection_leaves_the_old_graph(database, one_tree_db):
    database.run(*SHOP)
    with pytest.raises(CormelError, match="orders cannot be read from the database"):
        tables_load(
            TWO_TABLES,
            databases={"shop": database.url},
            db=one_tree_db,
            replace=True,
            progress=BetweenTables(database.disconnect_app),
        )
    assert query("MATCH (n) RETURN n.key AS key", db=one_tree_db).rows == [{"key": "a_1"}]


@pytest.mark.on(*SERVERS)
def test_the_password_is_in_no_file_and_no_message(database, cli):
    database.run(*SHOP)
    outputs = [cli("tables", "draft", database.url, "--out", "draft.yaml")]
    assert f"A load takes it from {database.password_variable}" in outputs[0].stderr
    outputs.append(cli("tables", "check", "draft.yaml", status=1))
    assert "cannot be opened" in outputs[-1].stderr
    secret = mapping_for(database, "table: customers, types: {name: integer}")
    write({"../secret.yaml": secret, "../wrong.yaml": secret.replace("s3cr", "s3cr3")})
    outputs.append(cli("tables", "build-csv", "../secret.yaml", "--out", "out", "--json", status=4))
    outputs.append(cli("tables", "check", "../wrong.yaml", "--json", status=1))
    texts = [done.stdout + done.stderr for done in outputs]
    texts += [path.read_text() for path in Path().rglob("*") if path.is_file()]
    assert len(texts) > 8
    assert not any("s3cr" in text for text in texts)


@pytest.mark.on("postgresql")
def test_a_password_on_the_command_line_leaves_the_list_of_processes(database):
    database.run("CREATE TABLE slow (id int)")
    with database.connect() as locker, locker.cursor() as cursor:
        for statement in ("BEGIN", "LOCK slow"):
            cursor.adbc_statement.set_sql_query(statement)
            cursor.adbc_statement.execute_update()
        with psutil.Popen(
            [*COMMAND, "tables", "draft", database.url], stderr=-1, text=True
        ) as process:
            assert "has no password" in process.stderr.readline()
            shown = " ".join(process.cmdline())
            process.kill()
    assert "tables draft postgresql://app@127.0.0.1" in shown
    assert "s3cr" not in shown


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://app:s3cr/et@127.0.0.1:1/shop",
        "postgresql://app:12/s3cr@127.0.0.1:1/shop",
        "postgresql://app:s3cr#et@127.0.0.1:1/shop",
        "postgresql://app:1?s3cr=@127.0.0.1:1/shop",
        "postgresql://app:s3cr@et@127.0.0.1:{port}/shop",
        "postgresql://127.0.0.1:{port}/shop?user=app&password=s3cr@et",
        "jdbc:mysql://app:s3cr@127.0.0.1:{port}/shop",
        "mysql://app:s3cr@127.0.0.1:{port}/shop?unknown=1",
        "app:s3cr@127.0.0.1/shop",
        "host=127.0.0.1 password=s3cr",
        "jdbc:mysql://127.0.0.1:1/x;user=app;password=s3cr",
        "postgresql://app@127.0.0.1:1/x&password=s3cr",
        "jdbc:postgresql://127.0.0.1:{port}/x?password=s3cr",
        "oracle://app:s3cr@127.0.0.1:1/shop",
        "postgresql:/app:s3cr@127.0.0.1:1/shop",
    ],
)
def test_an_error_about_a_url_does_not_quote_its_password(cli, url):
    url = url.format(port=free_port())
    assert "s3cr" not in cli("tables", "draft", url, status=1).stderr
    assert "s3cr" not in cli("tables", "check", url, status=1).stderr
    for databases, source in (
        (f"{{shop: '{url}'}}", "{database: shop, table: t}"),
        (f"{{shop: {{env: '{url}'}}}}", "{database: shop, table: t}"),
        (f"{{shop: {{url: '{url}'}}}}", "{database: shop, table: t}"),
        ("{}", f"{{database: '{url}', table: t}}"),
        ("{}", f"'{url}'"),
    ):
        write(
            {
                "map.yaml": f"databases: {databases}\nsources: {{t: {source}}}\nnodes: [{{label: N, from: t, key: id}}]"
            }
        )
        assert "s3cr" not in cli("tables", "check", "map.yaml", status=1).stderr


def test_urls_are_taken_as_other_tools_write_them():
    url = parse_url(
        "postgresql+psycopg2://a%40b:p%2Fw@h1:1,[::1]:2/my%20db?sslmode=require&sslpassword=x"
    )
    assert (url.user, url.password, url.name) == ("a@b", "p/w", "my db")
    assert str(url) == "postgresql://a%40b@h1:1,[::1]:2/my%20db?sslmode=require"
    assert "p/w" not in repr(url)


def test_a_missing_driver_is_reported_with_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pymysql", None)
    with pytest.raises(CormelError, match=r"needs the extra `mysql`.*pip install 'pymysql\[rsa\]"):
        tables_draft("mysql://app@127.0.0.1:1/shop")


def test_a_caller_may_pass_any_adbc_connection():
    with closing(sqlite3.connect("shop.sqlite")) as connection:
        connection.executescript(";".join(SHOP))
    recent = {"database": "shop", "query": "SELECT * FROM orders WHERE day > ${day}"}
    mapping = TWO_TABLES | {"parameters": {"day": "2024-01-31"}}
    mapping["sources"] = mapping["sources"] | {"orders": recent}
    with adbc_sqlite.connect("shop.sqlite") as connection:
        for _ in range(2):
            run = tables_check(mapping | {"databases": {"shop": connection}})
            assert run.written.nodes == {"C": 2, "O": 1}


@pytest.mark.on("postgresql")
def test_a_callers_connection_to_postgresql_is_read_with_the_same_care(database):
    database.run("CREATE TABLE t AS SELECT 1 AS id, '{{1,2},{3,4}}'::int[] AS x")
    with database.connect() as connection:
        graph = build(mapping_for(database, "table: t"), databases={"shop": connection})
        assert values(graph) == ["[[1,2],[3,4]]"]
        source = 'query: "SELECT * FROM t WHERE id = ${n}"'
        assert values(
            build(mapping_for(database, source, "{n: 1}"), databases={"shop": connection}), "id"
        ) == [1]


@pytest.mark.on("postgresql")
def test_a_draft_takes_each_schema_and_a_partitioned_table_once(database, monkeypatch):
    database.run(
        "CREATE SCHEMA sales",
        "CREATE TABLE items (id int PRIMARY KEY) PARTITION BY RANGE (id)",
        "CREATE TABLE items_low PARTITION OF items FOR VALUES FROM (0) TO (10)",
        "CREATE TABLE items_high PARTITION OF items FOR VALUES FROM (10) TO (20)",
        "CREATE TABLE sales.items (id int PRIMARY KEY, original int REFERENCES public.items)",
        "INSERT INTO items VALUES (1), (11)",
        "INSERT INTO sales.items VALUES (1, 11)",
    )
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    graph = drafted(database.public_url)
    assert graph.run.written.nodes == {"Item": 2, "SalesItem": 1}
    assert graph.links == [("HAS_ORIGINAL", 1, 11, {})]


@pytest.mark.on("mariadb", "mysql")
def test_a_table_without_snapshots_gets_a_notice(database):
    database.run("CREATE TABLE t (id int) ENGINE MyISAM", "INSERT INTO t VALUES (1)")
    assert (
        "is a MyISAM table, which has no snapshots"
        in build(mapping_for(database, "table: t")).notices[0]
    )


@pytest.mark.on("mariadb")
def test_a_server_without_tls_is_refused_if_tls_is_required(database):
    with pytest.raises(CormelError, match=r"cannot be opened: .*SSL"):
        tables_draft(f"{database.url}?ssl-mode=REQUIRED", progress=Notices())


def test_a_foreign_key_may_refer_to_a_unique_column_that_is_not_the_key(database, monkeypatch):
    database.run(
        "CREATE TABLE countries (id INTEGER PRIMARY KEY, code CHAR(2) UNIQUE)",
        "CREATE TABLE towns (id INTEGER PRIMARY KEY, land CHAR(2), FOREIGN KEY (land) REFERENCES countries (code))",
        "INSERT INTO countries VALUES (1, 'NA'), (2, 'FR')",
        "INSERT INTO towns VALUES (7, 'FR')",
    )
    monkeypatch.setenv("SHOP_URL", database.url)
    assert drafted("env:SHOP_URL").links == [("HAS_LAND", 7, 2, {})]


@pytest.mark.parametrize(
    ("sql", "ids"),
    [
        ("SELECT code AS id FROM products WHERE price > ${p}", [1]),
        ("SELECT id FROM customers WHERE name LIKE CONCAT('%', ${n}) OR ${n} IS NULL", [2]),
        ("SELECT number AS id FROM orders WHERE day > DATE '${d}'; -- the latest", [11]),
    ],
)
def test_queries_are_taken_as_people_write_them(database, sql, ids):
    database.run(*SHOP)
    mapping = mapping_for(database, f'query: "{sql}"', "{p: 9.499, n: 7, d: 2024-01-31}")
    assert values(build(mapping), "id") == ids


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id FROM customers ORDER BY id DESC",
        "WITH c AS (SELECT id FROM customers) SELECT id FROM c ORDER BY id DESC LIMIT 5",
    ],
)
def test_the_order_of_a_query_is_kept(database, sql):
    database.run(*SHOP)
    assert values(build(mapping_for(database, f"query: {sql}, row_number: x"))) == [2, 1]


@pytest.mark.parametrize("condition", ["number IN (${x})", "day >= ${x}"])
def test_a_parameter_that_does_not_fit_its_place_stops_the_run(database, condition):
    database.run(*SHOP)
    source = f'query: "SELECT number AS id FROM orders WHERE {condition}"'
    assert "10,11" in refusal(build, mapping_for(database, source, '{x: "10,11"}'))


def test_an_error_in_a_query_with_parameters_has_its_cause(database):
    source = 'query: "SELECT 1 AS id\\nFROM nowhere WHERE 1 = ${x}"'
    assert "exist" in refusal(build, mapping_for(database, source, "{x: 1}"))


@pytest.mark.on(*SERVERS)
def test_a_login_that_may_read_some_columns_gets_those(database):
    login = f"{database.name}_reader"
    database.run("CREATE TABLE t (id int, x int, secret int)", "INSERT INTO t VALUES (1, 2, 3)")
    if database.kind == "postgresql":
        database.run(f"CREATE ROLE {login} LOGIN", f"GRANT SELECT (id, x) ON t TO {login}")
    else:
        database.run(
            f"CREATE USER {login}@localhost", f"GRANT SELECT (id, x) ON t TO {login}@localhost"
        )
    assert drafted(database.public_url.replace("app@", f"{login}@")).nodes == [
        ("T", {"id": 1, "x": 2})
    ]


@pytest.mark.on("postgresql")
def test_a_guessed_foreign_key_stays_within_its_schema(database, monkeypatch):
    for schema, rows in (("a", "(1)"), ("b", "(1), (2)")):
        database.run(
            f"CREATE SCHEMA {schema}",
            f"CREATE TABLE {schema}.users (id int PRIMARY KEY)",
            f"INSERT INTO {schema}.users VALUES {rows}",
        )
    database.run("CREATE TABLE b.orders AS SELECT 7 AS id, 1 AS user_id")
    assert "user_id points to b_users" in [
        guess["guess"] for guess in tables_draft(database.url).guesses
    ]


@pytest.mark.on("duckdb")
def test_a_changed_table_without_a_key_is_not_appended_again(database, scratch):
    database.run("CREATE TABLE t AS SELECT 'a' AS message")
    write(
        {"map.yaml": mapping_for(database, "table: t, row_number: id").replace("N,", "KeylessRow,")}
    )
    for _ in range(2):
        tables_load("map.yaml", db=scratch, append=True)
    database.run("INSERT INTO t VALUES ('b')")
    with pytest.raises(CormelError, match="new rows cannot be told from its old ones"):
        tables_load("map.yaml", db=scratch, append=True)
    assert query("MATCH (n) RETURN count(n) AS n", db=scratch).rows == [{"n": 1}]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_slow_query_can_be_interrupted(database, number):
    database.run("CREATE TABLE t (id int)")
    slow = {"postgresql": "pg_sleep(600)", "duckdb": "sum(hash(range)) FROM range(1e13::bigint)"}
    column = slow.get(database.kind, "SLEEP(600)")
    write({"map.yaml": mapping_for(database, f'query: "SELECT 1 AS id, {column}"')})
    command = [*COMMAND, "tables", "check", "map.yaml", "--workers", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr.readline().startswith("read databases")
            time.sleep(1)
            process.send_signal(number)
            assert process.communicate(timeout=60)[1] == "Interrupted.\n"
        finally:
            process.kill()
