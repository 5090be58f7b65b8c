"""Inputs in S3 give what local files do, and no message names a temporary copy."""

import json
import select
import shutil
import socket
import sqlite3
import tempfile
import threading
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path

import botocore.session
import pytest
import spans
import yaml
from botocore.exceptions import ClientError
from deltalake import write_deltalake
from graphs import csv_graph, folder_bytes
from interrupting import Sabotage
from lakes import delta_with_deletion_vector, iceberg_table, people
from mappings import build, one_table, refusal, values, write
from servers import S3_KEYS, free_port, seaweedfs, wait_until

import cormel_import
from cormel_import import CormelError, Progress
from cormel_import.files.s3 import client as s3_client

KEY, SECRET = S3_KEYS
_numbers = count()


@pytest.fixture(scope="module")
def _s3_server(tmp_path_factory):
    with seaweedfs(tmp_path_factory.mktemp("s3")) as endpoint:
        yield endpoint


@pytest.fixture(autouse=True)
def _own_settings(tmp_path, monkeypatch):
    """Keep every request on loopback, and check that a test leaves no copies."""
    monkeypatch.chdir(tmp_path)
    settings = {
        "ACCESS_KEY_ID": KEY,
        "SECRET_ACCESS_KEY": SECRET,
        "REGION": "us-east-1",
        "DEFAULT_REGION": "us-east-1",
        "ENDPOINT_URL": f"http://127.0.0.1:{free_port()}",
        "EC2_METADATA_DISABLED": "true",
        "MAX_ATTEMPTS": "1",
        "CONFIG_FILE": str(tmp_path / "aws-config"),
        "SHARED_CREDENTIALS_FILE": str(tmp_path / "aws-credentials"),
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    for name in ("PROFILE", "SESSION_TOKEN", "ENDPOINT_URL_S3", "NO_SIGN_REQUEST"):
        monkeypatch.delenv(f"AWS_{name}", raising=False)
    (temporary := tmp_path / "tmp dir=1").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    yield
    assert not list(temporary.glob(".cormel*"))


class Bucket:
    def __init__(self, endpoint, name):
        self.endpoint, self.name, self.url = endpoint, name, f"s3://{name}"
        self.client = botocore.session.get_session().create_client("s3")
        self.client.create_bucket(Bucket=name)

    def put(self, objects):
        for key, content in objects.items():
            self.client.put_object(Bucket=self.name, Key=key, Body=content)

    def upload(self, folder, prefix):
        files = [file for file in Path(folder).rglob("*") if file.is_file()]
        self.put({f"{prefix}/{file.relative_to(folder)}": file.read_bytes() for file in files})
        return f"{self.url}/{prefix}"


@pytest.fixture
def s3(_s3_server, _own_settings, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", _s3_server)

    def new_bucket():
        with suppress(ClientError):
            return Bucket(_s3_server, f"bucket{next(_numbers)}")

    return wait_until(new_bucket)


class Downloads(Progress):
    """Notes which objects have a copy."""

    def __init__(self):
        super().__init__()
        self.names = set()

    def end(self, stage, seconds):
        copies = Path(tempfile.gettempdir()).glob("*/files/s3:/**/*")
        self.names |= {file.name for file in copies if file.is_file()}


def nodes_from(path):
    return {"sources": {"t": path}, "nodes": [{"label": "N", "from": "t", "key": "id"}]}


def read(path, options=""):
    graph = one_table(path, None, options, workers=1)
    shutil.rmtree("out")
    return graph


def test_a_mapping_reads_objects_prefixes_and_patterns(s3, monkeypatch):
    monkeypatch.setattr(s3_client, "RANGE_BYTES", 4)
    s3.put(
        {"t/day=1/a b+é%20.csv": "id,x\n1,a\n", "t/day=2/b.csv": "id,x\n2,b\n", "t/_SUCCESS": ""}
    )
    s3.put({"t-old/c.csv": "id,x\n3,c\n"})
    both = [{"id": 1, "x": "a", "day": 1}, {"id": 2, "x": "b", "day": 2}]
    for path in ("t", "t/", "t/*/*.csv", "t/**/*.csv", "t/**"):
        assert read(f"{s3.url}/{path}").of("N") == both
    assert values(read(f"s3a://{s3.name}/t/day=1/a b+é%20.csv")) == ["a"]
    mapping = nodes_from(f"{s3.url}/t/day=${{day}}/*.csv") | {"parameters": {"day": 1}}
    assert build(json.dumps(mapping), parameters={"day": 2}).of("N") == both[1:]


def test_a_mapping_in_s3_reads_the_objects_beside_it(s3):
    s3.put({"maps/m.yaml": json.dumps(nodes_from("../t/*.csv")), "t/a.csv": "id\n1\n"})
    assert cormel_import.tables_check(f"{s3.url}/maps/m.yaml").written.nodes == {"N": 1}


def test_messages_rejects_and_the_manifest_name_the_url(s3):
    s3.put({"t/a.csv": "id,x\n1,a\n2,b,c\n3,d\n", "t/notes.pdf": "?", "bad.parquet": "PAR1"})
    graph = one_table(f"{s3.url}/t", None)
    assert [row["file"] for row in graph.rejects] == [f"{s3.url}/t/a.csv"]
    assert graph.run.rejected.first[0].startswith(f"{s3.url}/t/a.csv, line 3")
    assert graph.notices == [f"Skipped: {s3.url}/t/notes.pdf."]
    assert json.loads(Path("out/manifest.json").read_text())["inputs"][0]["name"].startswith(s3.url)
    assert "cormel-import-work" not in repr(graph.run)
    shutil.rmtree("out")
    assert refusal(read, f"{s3.url}/bad.parquet").startswith(f"{s3.url}/bad.parquet ")
    assert f"{s3.url}/t/b.csv does not exist. Did you" in refusal(read, f"{s3.url}/t/b.csv")
    assert f"{s3.url}/u/*.csv has no file" in refusal(read, f"{s3.url}/u/*.csv")
    assert "there is no bucket nothing" in refusal(read, "s3://nothing/t")


def test_a_prefix_downloads_only_what_is_read(s3, incident):
    s3.put(dict.fromkeys(["t/a.csv", "t/2023/old.csv", "t/other/b.csv", "t/c.zip"], "id\n1\n"))
    cormel_import.tables_check(nodes_from(f"{s3.url}/t"), progress=(seen := Downloads()))
    assert seen.names == {"a.csv"}
    tree_file = next(incident.glob("*.avro"))
    s3.put({"i/a.avro": tree_file.read_bytes(), "i/old/b.avro": "?", "i/film.mp4": "?"})
    cormel_import.inspect(f"{s3.url}/i", progress=(seen := Downloads()))
    assert seen.names == {"a.avro"}


def test_a_draft_names_the_urls(s3):
    s3.put({"shop/customers.csv": "id\n1\n2\n", "shop/items/day=1/a.csv": "sku\na\n"})
    s3.put({f"shop/orders-{n}.csv": f"id,customer_id\n{n + 6},{n}\n" for n in (1, 2)})
    delta_with_deletion_vector("people")
    s3.upload("people", "shop/people")
    cormel_import.tables_draft(f"{s3.url}/shop", out="map.yaml", workers=1)
    sources = yaml.safe_load(Path("map.yaml").read_text())["sources"]
    assert {name: source["path"] for name, source in sources.items()} == {
        "customers": f"{s3.url}/shop/customers.csv",
        "items": f"{s3.url}/shop/items",
        "orders": f"{s3.url}/shop/orders-*.csv",
        "people": f"{s3.url}/shop/people",
    }
    assert sum(cormel_import.tables_check("map.yaml", workers=1).written.nodes.values()) == 8


def test_an_import_folder_is_drafted(s3):
    one_table("a.csv", "id\n1\n", gzip=True)
    cormel_import.tables_draft(s3.upload("out", "import"), out="draft.yaml")
    assert cormel_import.tables_check("draft.yaml").written.nodes == {"N": 1}


def test_the_latest_changes_of_an_sqlite_file_are_fetched_with_it(s3):
    Path("db").mkdir()
    with closing(sqlite3.connect("db/a.sqlite")) as database:
        database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE t AS SELECT 1 AS id")
        s3.upload("db", "db")
    assert values(read(f"{s3.url}/db/a.sqlite"), "id") == [1]


def test_trees_and_events_give_what_local_files_do(s3, incident, cli):
    url = s3.upload(incident, "incident")
    cormel_import.build_csv(incident, out="local")
    cli("build-csv", url, "--out", "remote", "--workers", 2)
    assert csv_graph(Path("remote")) == csv_graph(Path("local"))
    first = next(cormel_import.inspect_records(incident))
    assert next(cormel_import.inspect_records(Path(f"{url}/*.avro"))) == first
    assert "cormel-import-work" not in cli("events", url, "--json").stdout
    cli("report", url)
    assert f"cormel-import load {url}" in Path("report.html").read_text()
    assert cli("inspect", f"{url}/x", status=1).stderr == f"Error: {url}/x does not exist.\n"


def test_traces_and_feeds_are_read(s3):
    Path("in").mkdir()
    spans.write(Path("in/a.binpb"), [spans.span(1)])
    result = cormel_import.select(
        s3.upload("in", "spans/2024/01/31")[:-11], out="one.json", sample=1
    )
    assert Path(result.files[0]).stat().st_size
    s3.put({"directory.csv": "address,manager\na@x.example,\n"})
    directory = f"{s3.url}/directory.csv"
    assert cormel_import.mail_directory(directory, store="m.sqlite", date="2024-01-31")
    s3.put(
        {
            "news/1.gkg.csv": "\t".join(
                ["20240131100000-1", "20240131100000", "1", "a.example", "u", *[""] * 22]
            )
            + "\nnonsense\n"
        }
    )
    news = cormel_import.gkg_build_csv(f"{s3.url}/news", out="news")
    assert news.articles == 1
    assert news.rejected.first[0].startswith(f"{s3.url}/news/1.gkg.csv, line 2")


def write_lakes(url, endpoint):
    options = {"aws_allow_http": "true"}
    write_deltalake(f"{url}/delta", people(1), storage_options=options)
    write_deltalake(f"{url}/delta", people(2), mode="overwrite", storage_options=options)
    access = {"s3.endpoint": endpoint, "s3.region": "us-east-1"}
    access |= {"s3.access-key-id": KEY, "s3.secret-access-key": SECRET}
    access["py-io-impl"] = "pyiceberg.io.pyarrow.PyArrowFileIO"
    table = iceberg_table(f"{url}/iceberg", people(1).schema, **access)
    table.append(people(1))
    table.overwrite(people(2))


def test_lake_tables_are_read_through_their_logs(s3):
    write_lakes(s3.url, s3.endpoint)
    for name in ("delta", "iceberg"):
        graph = read(f"{s3.url}/{name}")
        assert values(graph) == ["p2"]
        assert graph.notices[0].startswith(f"{s3.url}/{name} is read at ")
        inside = refusal(read, f"{s3.url}/{name}/**/*.parquet")
        assert inside.startswith(f"{s3.url}/{name} is a")
    assert values(read(f"{s3.url}/delta", "version: 0")) == ["p1"]
    s3.put({"hudi/.hoodie/hoodie.properties": "", "hudi/day=1/a.parquet": "PAR1"})
    for path in ("hudi", "hudi/day=1", "hudi/day=1/a.parquet"):
        assert refusal(read, f"{s3.url}/{path}").startswith(f"{s3.url}/hudi is a Hudi table")


def test_credentials_come_from_a_profile_and_a_public_bucket_needs_none(s3, monkeypatch):
    public = Bucket(s3.endpoint, "public")
    for bucket in (s3, public):
        bucket.put({"a.csv": "id,x\n2,p2\n"})
        write_lakes(bucket.url, s3.endpoint)
    names = ("a.csv", "delta", "iceberg")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-s3cr3t")
    message = refusal(read, f"{s3.url}/a.csv")
    assert "access is denied" in message
    assert "s3cr3t" not in message and KEY not in message
    with monkeypatch.context() as unsigned:
        unsigned.setenv("AWS_NO_SIGN_REQUEST", "true")
        assert [values(read(f"s3://public/{name}")) for name in names] == [["p2"]] * 3
        assert "No credentials were sent" in refusal(read, f"{s3.url}/a.csv")
    write({"aws-credentials": f"[work]\naws_access_key_id={KEY}\naws_secret_access_key={SECRET}"})
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_PROFILE", "work")
    assert [values(read(f"{s3.url}/{name}")) for name in names] == [["p2"]] * 3
    monkeypatch.setenv("AWS_PROFILE", "play")
    assert "profile (play) could not be found" in refusal(read, f"{s3.url}/a.csv")


@contextmanager
def relay_that_breaks(endpoint, after_bytes):
    """Pass connections on to the server, and cut each once it has delivered this much."""

    def relay(near):
        with near, socket.create_connection(("127.0.0.1", int(endpoint.split(":")[2]))) as far:
            delivered = 0
            while delivered < after_bytes:
                sender = select.select([near, far], [], [])[0][0]
                if not (data := sender.recv(4096)):
                    return
                (far if sender is near else near).sendall(data)
                delivered += len(data)

    def serve():
        with suppress(OSError):
            while True:
                threading.Thread(target=relay, args=listener.accept()[:1], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


def test_a_change_a_lost_connection_or_ctrl_c_leaves_the_old_graph(s3, monkeypatch):
    rows = "id\n" + "".join(f"{number}\n" for number in range(30_000))
    s3.put({"t/a.csv": rows})

    def run(progress=None):
        cormel_import.tables_build_csv(nodes_from(f"{s3.url}/t"), out="out", progress=progress)

    class Interrupted(Progress):
        def advance(self):
            raise KeyboardInterrupt

    run()
    before = folder_bytes(Path("out"))
    with pytest.raises(CormelError, match=rf"{s3.url}/t/a\.csv was changed or deleted"):
        run(Sabotage("download", lambda: s3.put({"t/a.csv": rows.replace("7", "8")})))
    with pytest.raises(KeyboardInterrupt):
        run(Interrupted())
    with relay_that_breaks(s3.endpoint, 100_000) as endpoint:
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        with pytest.raises(CormelError, match=r"a\.csv cannot be read: the connection was lost"):
            run()
    assert folder_bytes(Path("out")) == before


def test_a_failed_request_is_explained_without_its_credentials(monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://me:s3cr3t@127.0.0.1:{free_port()}")
    message = refusal(read, "s3://bucket/t")
    assert "s3://bucket/t cannot be read: " in message
    assert "s3cr3t" not in message
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    assert "s3://bucket/t cannot be read: Could not connect" in refusal(read, "s3://bucket/t")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "s3cr3t\r")
    message = refusal(read, "s3://bucket/t")
    assert "a character that cannot be sent" in message
    assert "s3cr3t" not in message


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("build-csv a.avro --out s3://bucket/out", "--out takes a local path"),
        ("load a.avro --db s3://bucket/db", "--db takes a local path"),
        ("generate gs://bucket/new", "DIR takes a local path"),
        ("tables check map.yaml --rejects s3://bucket/bad.csv", "--rejects takes a local path"),
        ("inspect gs://bucket/a.avro", "A gs:// URL cannot be read"),
        ("tables check map.yaml", "line 1: A https:// URL cannot be read"),
        ("tables draft gs://bucket/shop", "A gs:// URL cannot be read"),
        ("inspect s3://key:s3cr3t@bucket/a", "must start with the name of a bucket"),
        ("inspect s3://bucket/../a", "a part of its key is empty"),
    ],
)
def test_a_url_that_cannot_be_used_is_refused(cli, arguments, message):
    write({"map.yaml": json.dumps(nodes_from("https://127.0.0.1/a.csv?token=s3cr3t"))})
    error = cli(*arguments.split(), status=1).stderr
    assert message in error
    assert "s3cr3t" not in error
    assert not list(Path().glob("*:"))
