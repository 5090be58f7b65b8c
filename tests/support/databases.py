"""Real PostgreSQL, MariaDB and MySQL servers on loopback, and DuckDB files, with one interface."""

import os
import shutil
import subprocess
import tempfile
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from urllib.parse import quote

import duckdb
import pymysql
import pytest
from adbc_driver_postgresql import dbapi
from pymysql.constants import CLIENT
from servers import AS_ORDINARY_USER, Server, free_port, wait_until

PASSWORD = "s3cr@t/wörd"
# MySQL as `.ci/run` installs it.
MYSQL_FOLDER = Path(__file__).parents[2] / ".tools" / "mysql" / "bin"
_numbers = count()


class Postgres:
    """A database on a running server. The login `app` may only read it."""

    scheme = "postgresql"
    password_variable = "PGPASSWORD"

    def __init__(self, port, name="postgres"):
        self.port = port
        self.name = name

    @property
    def url(self):
        return self.public_url.replace("app@", f"app:{quote(PASSWORD, safe='')}@")

    @property
    def public_url(self):
        return f"{self.scheme}://app@127.0.0.1:{self.port}/{self.name}"

    def new_database(self):
        name = f"shop{next(_numbers)}"
        self.run(f"CREATE DATABASE {name}")
        return type(self)(self.port, name)

    def connect(self):
        return dbapi.connect(
            f"postgresql://admin@127.0.0.1:{self.port}/{self.name}", autocommit=True
        )

    def run(self, *statements):
        with self.connect() as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.adbc_statement.set_sql_query(statement)
                cursor.adbc_statement.execute_update()

    def disconnect_app(self):
        self.run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'app'")


class Mysql(Postgres):
    scheme = "mysql"
    password_variable = "MYSQL_PWD"

    def connect(self):
        return pymysql.connect(
            host="127.0.0.1",
            port=self.port,
            user="root",
            database=self.name,
            autocommit=True,
            client_flag=CLIENT.MULTI_STATEMENTS,
            sql_mode="ANSI_QUOTES,NO_BACKSLASH_ESCAPES",
        )

    def run(self, *statements):
        with self.connect() as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return cursor.fetchall()

    def disconnect_app(self):
        for (number,) in self.run(
            "SELECT id FROM information_schema.processlist WHERE user = 'app'"
        ):
            with suppress(pymysql.OperationalError):
                self.run(f"KILL {number}")


class Duck:
    scheme = "duckdb"

    def __init__(self, path):
        self.url = self.public_url = f"duckdb:{path}"
        self.path = path

    def run(self, *statements):
        with closing(duckdb.connect(self.path)) as connection:
            for statement in statements:
                connection.execute(statement)


def is_ready(database):
    with suppress(dbapi.Error, pymysql.Error), database.connect():
        return True
    return False


@contextmanager
def postgresql():
    folders = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    if not (initdb := shutil.which("initdb", path=os.pathsep.join([*folders, os.environ["PATH"]]))):
        pytest.skip("needs PostgreSQL's server")
    port = free_port()
    # PostgreSQL does not run as root, and another user cannot enter pytest's folders.
    with tempfile.TemporaryDirectory() as folder:
        if AS_ORDINARY_USER:
            shutil.chown(folder, "nobody")
        data = Path(folder, "data")
        setup = [initdb, "--no-sync", "-U", "admin", "-E", "UTF8", "--locale=C", data]
        subprocess.run([*AS_ORDINARY_USER, *setup], check=True, capture_output=True, cwd=folder)
        rules = "host all app 127.0.0.1/32 scram-sha-256\nhost all all 127.0.0.1/32 trust\n"
        (data / "pg_hba.conf").write_text(rules)
        program = [
            Path(initdb).with_name("postgres"),
            "-D",
            data,
            "-h",
            "127.0.0.1",
            "-p",
            str(port),
        ]
        options = ["-F", "-k", "", "-c", "timezone=Asia/Kolkata", "-c", "datestyle=German"]
        with Server([*AS_ORDINARY_USER, *program, *options], Path(folder), port):
            server = Postgres(port)
            wait_until(lambda: is_ready(server))
            server.run(f"CREATE ROLE app LOGIN PASSWORD '{PASSWORD}' IN ROLE pg_read_all_data")
            yield server


@contextmanager
def mysql(folder, vendor):
    """Run "mariadb" or "mysql"."""
    own_files = ["--no-defaults", f"--datadir={folder / 'data'}"]
    if not os.geteuid():
        own_files.append("--user=root")
    if vendor == "mariadb":
        program = shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")
        setup = ["mariadb-install-db", *own_files, "--auth-root-authentication-method=normal"]
        options = []
    else:
        program = shutil.which("mysqld", path=MYSQL_FOLDER)
        setup = [program, *own_files, "--initialize-insecure"]
        options = ["--mysqlx=off", "--disable-log-bin"]
    if not program:
        pytest.skip(f"needs the server of {vendor}")
    subprocess.run(setup, check=True, capture_output=True)
    port = free_port()
    options += [f"--port={port}", "--bind-address=127.0.0.1", "--socket=server.sock"]
    options += ["--default-time-zone=+05:30", "--innodb-flush-log-at-trx-commit=0"]
    options += ["--character-set-server=utf8mb4"]
    with Server([program, *own_files, *options], folder, port):
        server = Mysql(port, "mysql")
        wait_until(lambda: is_ready(server))
        login = "app@localhost"
        server.run(
            f"CREATE USER {login} IDENTIFIED BY '{PASSWORD}'", f"GRANT SELECT ON *.* TO {login}"
        )
        yield server
