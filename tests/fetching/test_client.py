"""Logins, certificates, redirects and retries, which are the same for every kind of server."""

import base64
import shutil
import threading
import time
from email.utils import formatdate
from functools import partial

import pytest
from fetches import events, traces, window, window_flags
from servers import free_port, self_signed_certificate
from stand_ins import Elasticsearch, Jaeger2, Reply, Tempo, interfering

from cormel_import import CormelError, fetch_events, fetch_traces
from cormel_import.fetching import transport

SECRET = "hunter2-Zq8"


def encoded(text):
    return base64.b64encode(text.encode()).decode()


@pytest.fixture
def fetch(out):
    return partial(fetch_traces, backend="tempo", **window(), out=out)


@pytest.mark.parametrize(
    ("variables", "header"),
    [
        ({"USERNAME": "zoë", "PASSWORD": SECRET}, f"Basic {encoded(f'zoë:{SECRET}')}"),
        ({"API_KEY": SECRET}, f"ApiKey {SECRET}"),
        ({"API_KEY": f"id:{SECRET}"}, f"ApiKey {encoded(f'id:{SECRET}')}"),
        ({"TOKEN": f"Bearer {SECRET}"}, f"Bearer {SECRET}"),
    ],
)
@pytest.mark.parametrize("in_files", [False, True])
def test_a_login_is_sent_and_neither_printed_nor_stored(
    cli, serve, out, tmp_path, monkeypatch, variables, header, in_files
):
    for name, value in variables.items():
        if in_files:
            (tmp_path / name).write_text(f"\ufeff{value}\r\n")
            monkeypatch.setenv(f"ELASTICSEARCH_{name}_FILE", str(tmp_path / name))
        else:
            monkeypatch.setenv(f"ELASTICSEARCH_{name}", value)

    def repeat_login(request):
        return Reply(f"{request.headers['Authorization'].split()[1]} is {SECRET}".encode(), 401)

    server = serve(interfering(Elasticsearch(events(1500)), "/_search", {2}, repeat_login))
    flags = ["--index", "fum", *window_flags(), "--out", out]
    done = cli("fetch", "events", server.url, *flags, status=7)
    assert {request.headers["Authorization"] for request in server.requests} == {header}
    assert "Check the credentials in ELASTICSEARCH_" in done.stdout
    stored = b"".join(file.read_bytes() for file in out.rglob("*") if file.is_file())
    for secret in (SECRET, header.split()[1]):
        assert secret not in done.stdout + done.stderr and secret.encode() not in stored


def test_no_other_login_is_sent(serve, fetch, tmp_path, monkeypatch):
    monkeypatch.setenv("ELASTICSEARCH_TOKEN", SECRET)
    (tmp_path / "netrc").write_text("default login me password other\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    server = serve(lambda request: Reply(b"", 401))
    with pytest.raises(CormelError, match=r"401 Unauthorized. Set TEMPO_USERNAME and"):
        fetch(server.url)
    assert [request.headers["Authorization"] for request in server.requests] == [None]


@pytest.mark.parametrize(
    ("variables", "options", "message"),
    [
        ({"PASSWORD": SECRET}, {}, "Set both TEMPO_USERNAME and TEMPO_PASSWORD"),
        ({"TOKEN": SECRET, "API_KEY": SECRET}, {}, "only one of them can be sent"),
        ({"TOKEN": f"{SECRET}\nmore"}, {}, "must be one line"),
        ({"TOKEN_FILE": SECRET}, {}, "The file in TEMPO_TOKEN_FILE cannot be read"),
        ({}, {"url": f"http://me:{SECRET}@127.0.0.1"}, "The URL has credentials"),
        ({}, {"url": f"http://127.0.0.1/?key={SECRET}"}, "base address"),
        ({}, {"url": "127.0.0.1:3200"}, "must have the form"),
        ({}, {"headers": f"Authorization: {SECRET}"}, "holds credentials"),
        ({}, {"headers": SECRET}, "needs the form"),
        ({}, {"ca_file": __file__}, "holds no certificate"),
        ({}, {"backend": "zipkin", "tenant": "a"}, "Zipkin has no tenants"),
    ],
)
def test_a_wrong_setting_is_refused_without_quoting_a_secret(
    serve, fetch, monkeypatch, variables, options, message
):
    for name, value in variables.items():
        monkeypatch.setenv(f"TEMPO_{name}", value)
    server = serve(Tempo([]))
    with pytest.raises(CormelError, match=message) as refusal:
        fetch(**{"url": server.url} | options)
    assert SECRET not in str(refusal.value) and server.requests == []


@pytest.mark.parametrize(
    ("backend", "stand_in", "header"),
    [("tempo", Tempo, "X-Scope-OrgID"), ("jaeger", Jaeger2, "x-tenant")],
)
def test_the_tenant_and_other_headers_go_with_every_request(
    serve, fetch, backend, stand_in, header
):
    server = serve(stand_in(traces(2)))
    fetch(server.url, backend=backend, tenant="blue", headers="X-Team: on call")
    sent = {(request.headers[header], request.headers["X-Team"]) for request in server.requests}
    assert sent == {("blue", "on call")}


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_a_private_authority_is_trusted_only_if_it_is_named(serve, fetch, tmp_path):
    certificate, key = self_signed_certificate(tmp_path)
    server = serve(Tempo(traces(2)), (certificate, key))
    with pytest.raises(CormelError, match=r"is not trusted: self.signed certificate.*--ca-file"):
        fetch(server.url)
    assert fetch(server.url, ca_file=certificate).count == 2


def test_nothing_follows_a_redirect_to_another_server(serve, fetch, monkeypatch):
    monkeypatch.setenv("TEMPO_TOKEN", SECRET)
    other = serve(Tempo([]))
    server = serve(lambda request: Reply(status=307, headers={"Location": f"{other.url}/in?s=1"}))
    with pytest.raises(CormelError, match=f"redirects to another server, {other.url}, and"):
        fetch(server.url)
    assert other.requests == []


def test_a_redirect_within_the_server_keeps_the_search(serve, out):
    elasticsearch = Elasticsearch(events(70))

    def redirect(request):
        return Reply(status=301, headers={"Location": request.target.removeprefix("/old")})

    server = serve(interfering(elasticsearch, "/old", range(99), redirect))
    assert fetch_events(f"{server.url}/old/", index="fum", **window(0, 1), out=out).count == 10


@pytest.mark.parametrize(("status", "as_date"), [(429, False), (503, True)])
def test_the_server_gets_the_pause_that_it_asks_for(serve, fetch, status, as_date):
    def ask_for_pause(request):
        retry_after = formatdate(time.time() + 2, usegmt=True) if as_date else "1"
        return Reply(status=status, headers={"Retry-After": retry_after})

    server = serve(interfering(Tempo(traces(2)), "/", {1}, ask_for_pause))
    assert fetch(server.url).count == 2
    assert server.requests[1].time - server.requests[0].time >= 0.99


def test_a_server_that_asks_for_a_long_pause_is_left_alone(serve, fetch):
    def refuse(request):
        return Reply(status=429, headers={"Retry-After": "3600"})

    server = serve(interfering(Tempo(traces(9)), "/api/v2", range(3, 99), refuse))
    assert "asks for a pause of 3,600 s" in fetch(server.url, connections=1).missing[0]
    assert sum(request.path.startswith("/api/v2") for request in server.requests) == 3


@pytest.mark.parametrize(("status", "requests"), [(503, 4), (500, 3), (400, 1)])
def test_only_a_failure_that_may_pass_is_tried_again(serve, fetch, out, status, requests):
    server = serve(lambda request: Reply({"error": "out of order"}, status))
    with pytest.raises(CormelError, match=f"with {status} .*: out of order"):
        fetch(server.url, retries=3)
    assert len(server.requests) == requests
    assert not out.exists()


@pytest.mark.parametrize(("is_overloaded", "allowed"), [(False, 3), (True, 1)])
def test_few_requests_run_at_once_and_only_one_after_an_overload(
    serve, fetch, is_overloaded, allowed
):
    tempo = Tempo(traces(9))
    running = []
    most_at_once = []
    # The downloads only get past this in groups of the allowed size.
    group = threading.Barrier(allowed, timeout=60)

    def download_slowly(request):
        running.append(request)
        most_at_once.append(len(running))
        group.wait()
        time.sleep(0.01)
        running.remove(request)
        return tempo(request)

    slow = interfering(tempo, "/api/v2", range(99), download_slowly)
    server = serve(
        interfering(slow, "/", {1} if is_overloaded else (), lambda _: Reply(status=429))
    )
    assert fetch(server.url, connections=3).count == 9
    assert max(most_at_once) == allowed


def test_a_silent_server_is_given_up(serve, fetch):
    released = threading.Event()
    server = serve(lambda request: released.wait() and Reply())
    with pytest.raises(CormelError, match="was silent for 1 s"):
        fetch(server.url, timeout=1, retries=0)
    released.set()


def test_an_address_without_a_server_is_an_error_at_once(fetch):
    with pytest.raises(CormelError, match=r"cannot be reached: Connection refused\.$"):
        fetch(f"http://127.0.0.1:{free_port()}", retries=10**6)


def test_a_login_page_is_not_taken_for_an_empty_result(serve, fetch):
    with pytest.raises(
        CormelError, match="does not answer as Tempo's API does: it sent a web page"
    ):
        fetch(serve(lambda request: Reply(b"<!doctype html><title>Sign in</title>")).url)


def test_compression_is_asked_for_once_the_link_proves_slow(serve, fetch, monkeypatch):
    monkeypatch.setattr(transport, "FAST_BYTES_PER_SECOND", -1)
    server = serve(Tempo(traces(1)))
    fetch(server.url)
    encodings = [request.headers["Accept-Encoding"] for request in server.requests]
    assert encodings == ["identity", "gzip"]


def test_a_gateway_gets_an_api_key_in_its_own_header_and_cannot_have_it_shown(
    serve, fetch, monkeypatch
):
    monkeypatch.setenv("TEMPO_API_KEY", "Zq8/hunter2=")
    monkeypatch.setenv("TEMPO_API_KEY_HEADER", "X-Gate")
    server = serve(lambda request: Reply(rb'{"got": "Zq8\/hunter2\u003d"}', 403))
    with pytest.raises(CormelError, match="403 Forbidden") as refusal:
        fetch(server.url)
    assert server.requests[0].headers["X-Gate"] == "Zq8/hunter2="
    assert "hunter2" not in str(refusal.value)


def test_a_malformed_redirect_is_an_error(serve, fetch):
    server = serve(lambda request: Reply(status=302, headers={"Location": "http://[bad/login"}))
    with pytest.raises(CormelError, match="Invalid IPv6 URL"):
        fetch(server.url)


def test_the_value_of_a_header_is_not_quoted_from_the_server(serve, fetch):
    server = serve(lambda request: Reply(f"bad {request.headers['X-Access']}".encode(), 400))
    with pytest.raises(CormelError, match=r"bad \[X-Access\]\.$"):
        fetch(server.url, headers=f"X-Access: {SECRET}")


def test_https_to_a_server_without_tls_says_so(serve, fetch):
    with pytest.raises(CormelError, match="does not speak TLS"):
        fetch(serve(Tempo([])).url.replace("http:", "https:"))
