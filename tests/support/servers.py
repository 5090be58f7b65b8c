"""Real servers, on loopback, with their files in a folder of the test's; and a small disk."""

import atexit
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from zipfile import ZipFile

import pytest

from cormel_import import CormelError, Progress, db_start, db_stop, query
from cormel_import.neo4j.runtime.download import DEFAULT_VERSION, fetch_release

COMMAND = [sys.executable, "-m", "cormel_import"]
# RabbitMQ 4 as `.ci/run` installs it, or else Debian's.
RABBITMQ_FOLDERS = f"{Path(__file__).parents[2]}/.tools/rabbitmq/bin:/usr/lib/rabbitmq/bin"
SEAWEEDFS_FOLDER = f"{Path(__file__).parents[2]}/.tools/seaweedfs/bin"
S3_KEYS = ("test-key-id", "test-s3cr3t")
# The start of a command line, for a server that refuses to run as root.
AS_ORDINARY_USER = (
    [] if os.geteuid() else ["setpriv", "--reuid=nobody", "--clear-groups", "--regid=65534"]
)
_port_claims = ExitStack()
atexit.register(_port_claims.close)


@contextmanager
def stopping(db):
    try:
        yield db
    finally:
        with suppress(CormelError):
            db_stop(db)


@contextmanager
def started_copy(database, folder):
    """Copy a stopped database folder, and run the copy's server for the length of the block."""
    shutil.copytree(database, folder)
    with stopping(folder):
        db_start(folder)
        yield folder


def emptied(db):
    query("MATCH (n) DETACH DELETE n", db=db)
    (db / "stores" / "1" / "events.parquet").unlink(missing_ok=True)
    return db


def free_port():
    """Return a port that stays free until a server takes it, however long that server needs.

    The port is below those that the system gives out. A UDP socket of the same number stays open,
    which keeps this process and the other test processes from returning it again.
    """
    for port in range(20_000, 32_000):
        with suppress(OSError), ExitStack() as claim:
            claim.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind(("127.0.0.1", port))
            socket.create_server(("127.0.0.1", port)).close()
            _port_claims.push(claim.pop_all())
            return port
    pytest.fail("no port is free")


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if found := condition():
            return found
        time.sleep(0.05)
    pytest.fail(f"waited {seconds} s in vain")


def answers(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


class Server:
    stop_signal = signal.SIGTERM

    def __init__(self, command, folder, port, environment=None):
        self.command, self.folder, self.port = command, folder, port
        self.environment = os.environ | (environment or {})

    def start(self):
        with (self.folder / "output.log").open("ab") as log:
            self.process = subprocess.Popen(
                self.command,
                cwd=self.folder,
                env=self.environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        wait_until(lambda: answers(self.port) or self.process.poll() is not None)
        self.check_running()

    def check_running(self):
        assert self.process.poll() is None, (self.folder / "output.log").read_text()[-4000:]

    def stop(self):
        self.check_running()
        os.killpg(self.process.pid, self.stop_signal)
        self.process.wait()
        wait_until(lambda: not answers(self.port))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


def self_signed_certificate(folder):
    """Write `cert.pem` for 127.0.0.1 and its `key.pem`, and return their paths."""
    request = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=t"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*request.split(), *names], cwd=folder, check=True, capture_output=True)
    return folder / "cert.pem", folder / "key.pem"


@contextmanager
def rabbitmq(folder):
    """It has the virtual hosts `/` and `other`. At `tls_port`, it shows `certificate`."""
    if not (program := shutil.which("rabbitmq-server", path=RABBITMQ_FOLDERS)):
        pytest.skip("needs rabbitmq-server")
    port, tls_port, mapper = free_port(), free_port(), free_port()
    certificate, _ = self_signed_certificate(folder)
    everything = dict.fromkeys(("configure", "read", "write"), ".*")
    definitions = {
        "users": [{"name": "guest", "password": "guest", "tags": []}],
        "vhosts": [{"name": name} for name in ("/", "other")],
        "permissions": [{"user": "guest", "vhost": name, **everything} for name in ("/", "other")],
    }
    (folder / "definitions.json").write_text(json.dumps(definitions))
    (folder / "plugins").write_text("[].")
    (folder / "rabbitmq.conf").write_text(
        f"listeners.tcp.1 = 127.0.0.1:{port}\ndistribution.listener.interface = 127.0.0.1\n"
        f"listeners.ssl.1 = 127.0.0.1:{tls_port}\nssl_options.verify = verify_none\n"
        f"ssl_options.certfile = {folder}/cert.pem\nssl_options.keyfile = {folder}/key.pem\n"
        f"ssl_options.fail_if_no_peer_cert = false\nload_definitions = {folder}/definitions.json\n"
    )
    environment = {
        "HOME": str(folder),
        "PATH": f"{Path(program).parent}:{os.environ['PATH']}",
        "RABBITMQ_NODENAME": f"test{port}@localhost",
        "RABBITMQ_DIST_PORT": str(free_port()),
        "RABBITMQ_MNESIA_BASE": str(folder / "data"),
        "RABBITMQ_LOG_BASE": str(folder / "logs"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
        "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
        "ERL_EPMD_ADDRESS": "127.0.0.1",
        "ERL_EPMD_PORT": str(mapper),
    }
    # Erlang's port mapper is started here, or it would outlive the tests as a daemon.
    with (
        Server(["epmd"], folder, mapper, environment),
        Server([program], folder, port, environment) as server,
    ):
        server.tls_port, server.certificate = tls_port, certificate
        yield server


@contextmanager
def seaweedfs(folder):
    """An S3 server. `S3_KEYS` may do anything, and anyone may read the bucket `public`."""
    if not (program := shutil.which("weed", path=SEAWEEDFS_FOLDER)):
        pytest.skip("needs conda-forge's seaweedfs")
    key, secret = S3_KEYS
    identities = [
        {
            "name": "tests",
            "credentials": [{"accessKey": key, "secretKey": secret}],
            "actions": ["Admin", "Read", "List", "Write"],
        },
        {"name": "anonymous", "actions": ["Read:public", "List:public"]},
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    options = (
        "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3 -s3.ip.bind=127.0.0.1 "
        "-s3.config=s3.json -s3.port.iceberg=0 -master.telemetry=false "
        "-master.peers=none -master.volumeSizeLimitMB=256 -volume.max=100 "
        "-volume.preStopSeconds=0"
    )
    command = [program, *options.split(), *(f"-{name}={port}" for name, port in ports.items())]
    # Each bucket would otherwise take seven volumes.
    environment = {"HOME": str(folder), "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
    with Server(command, folder, ports["s3.port"], environment) as server:
        # An orderly stop takes half a minute.
        server.stop_signal = signal.SIGKILL
        yield f"http://127.0.0.1:{server.port}"
    for port in ports.values():
        for socket_file in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
            socket_file.unlink()


@contextmanager
def virtuoso(folder):
    if not shutil.which("virtuoso-t"):
        pytest.skip("needs Debian's virtuoso-opensource-7-bin")
    port = free_port()
    (folder / "virtuoso.ini").write_text(
        "[Database]\nDatabaseFile = virtuoso.db\n"
        f"[Parameters]\nServerPort = 127.0.0.1:{free_port()}\n"
        "DisableUnixSocket = 1\nNumberOfBuffers = 60000\n"
        f"[HTTPServer]\nServerPort = 127.0.0.1:{port}\nServerThreads = 4\n"
    )
    with Server(["virtuoso-t", "-f", "-c", "virtuoso.ini"], folder, port):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def small_disk(folder, megabytes):
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder]
    if os.geteuid() or subprocess.run(mount).returncode:
        pytest.skip("needs the right to mount a small file system")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def installation(folder, version=DEFAULT_VERSION):
    """Laid out as Neo4j's own archive is, with data and settings that must stay as they are."""
    for name in ("lib", "conf", "data"):
        (folder / name).mkdir(parents=True)
    for jar in (fetch_release(version, Progress()) / "lib").iterdir():
        (folder / "lib" / jar.name.removeprefix("org.neo4j-")).symlink_to(jar)
    (folder / "conf" / "neo4j.conf").write_text("a.setting.that.would.stop.neo4j=1\n")
    return folder


def installation_with_quota(folder):
    """Neo4j 5.26, which any JDK from 17 compiles against, with `Quota.java` as an extension."""
    home = installation(folder / "neo4j", "5.26.30")
    write_quota_jar(home / "lib" / "quota.jar", folder)
    return home


def write_quota_jar(target, folder):
    """Compile `Quota.java` in `folder`. Like APOC, it works only from Java's class path."""
    if not shutil.which("javac"):
        pytest.skip("needs a JDK")
    source = Path(__file__).with_name("Quota.java")
    jars = fetch_release("5.26.30", Progress()) / "lib" / "*"
    subprocess.run(["javac", "-proc:none", "-cp", jars, "-d", folder, source], check=True)
    with ZipFile(target, "w") as jar:
        jar.writestr("META-INF/services/org.neo4j.kernel.extension.ExtensionFactory", "Quota")
        for compiled in folder.glob("*.class"):
            jar.write(compiled, compiled.name)
