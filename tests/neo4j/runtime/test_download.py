"""Jars come from a Maven repository, and are used only if they have their pinned checksums."""

import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from cormel_import import CormelError, Progress
from cormel_import.neo4j.runtime.download import fetch_jars

PIN = f"{hashlib.sha256(b'the jar').hexdigest()} org.example:thing:1.0:linux"


class Repository(SimpleHTTPRequestHandler):
    def do_GET(self):
        if "busy" not in self.path:
            return super().do_GET()
        self.send_response(429)
        self.send_header("Retry-After", "3600")
        return self.end_headers()


@pytest.fixture
def served_jar(tmp_path, monkeypatch):
    jar = tmp_path / "org/example/thing/1.0/thing-1.0-linux.jar"
    jar.parent.mkdir(parents=True)
    handler = partial(Repository, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        monkeypatch.setenv("CORMEL_IMPORT_MAVEN_URL", f"http://127.0.0.1:{server.server_port}/")
        yield jar
        server.shutdown()


def test_a_release_appears_only_when_every_jar_is_right(tmp_path, served_jar):
    home = tmp_path / "home"
    with pytest.raises(CormelError, match=r"thing:1\.0:linux: HTTP 404"):
        fetch_jars([PIN], home, Progress())
    served_jar.write_bytes(b"another jar")
    with pytest.raises(CormelError, match="does not have its pinned SHA-256"):
        fetch_jars([PIN], home, Progress())
    assert not home.exists()
    served_jar.write_bytes(b"the jar")
    fetch_jars([PIN], home, Progress())
    assert [jar.read_bytes() for jar in (home / "lib").iterdir()] == [b"the jar"]


def test_a_mirror_that_asks_us_to_wait_is_reported_with_its_status(tmp_path, served_jar):
    with pytest.raises(CormelError, match="HTTP 429 Too Many Requests"):
        fetch_jars([PIN.replace("thing", "busy")], tmp_path / "home", Progress())
