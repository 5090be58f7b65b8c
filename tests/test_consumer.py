"""The consumer, against a real RabbitMQ: nothing is lost, whoever is killed or restarted."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress

import pytest
import requests
from conftest import COMMAND
from servers import free_port, rabbitmq, wait_until

from cormel_import import (
    CormelError,
    db_start,
    db_stop,
    messages_consume,
    messages_publish,
    messages_purge,
    query,
)
from cormel_import.feeds.messages.broker import Broker, publish
from cormel_import.feeds.messages.synthetic import synthetic_message

MESSAGES = 50_000


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with rabbitmq(tmp_path_factory.mktemp("rabbitmq")) as running:
        yield running


@pytest.fixture
def broker(server, monkeypatch, request):
    settings = {
        "HOST": "127.0.0.1",
        "PORT": server.port,
        "QUEUE": request.node.name[:40],
        "EXCHANGE": request.node.name[:40],
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"RABBITMQ_{name}", str(value))
    return Broker.from_environment()


@contextmanager
def consumer(db, **environment):
    command = [*COMMAND, "messages", "consume", "--db", db]
    with subprocess.Popen(
        command, env=os.environ | environment, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def people(db):
    return query("MATCH (n:TestPerson) RETURN count(n) AS n", db=db).rows[0]["n"]


def test_after_a_kill_each_good_message_is_applied_and_each_bad_one_is_dead_lettered(
    broker, scratch
):
    bad = {n: b'{"NodeType": "TestPerson", "n": %d}' % n for n in range(7, MESSAGES, 997)}
    with broker.channel() as channel:
        channel.tx_select()
        for n in range(MESSAGES):
            publish(
                channel, broker.exchange, broker.routing_key, bad.get(n) or synthetic_message(n)
            )
        channel.tx_commit()
    with consumer(scratch):
        wait_until(lambda: people(scratch) > MESSAGES // 5)
    assert people(scratch) < MESSAGES - len(bad)
    messages_consume(db=scratch, until_empty=True)
    numbers = query(
        "MATCH (n:TestPerson)-[:MEMBER_OF]->() RETURN collect(n.Number) AS n", db=scratch
    ).rows[0]["n"]
    assert sorted(numbers) == [n for n in range(MESSAGES) if n not in bad]
    with broker.channel() as channel:
        letters = [
            channel.basic_get(broker.dead_letters, auto_ack=True) for _ in range(len(bad) + 1)
        ]
    assert [body for *_, body in letters] == [*bad.values(), None]
    assert "ConformedDimensions needs" in letters[0][1].headers["x-reason"]
    assert messages_purge(db=scratch).deleted == len(numbers) + MESSAGES // 20


def test_it_outlives_a_restart_of_either_server_and_drains_on_sigterm(broker, server, scratch):
    url = f"http://127.0.0.1:{(port := free_port())}"

    def health():
        with suppress(requests.ConnectionError):
            return requests.get(f"{url}/health").status_code

    with consumer(scratch, ENABLE_METRICS="Y", HTTP_SERVER_PORT=str(port)) as process:
        wait_until(lambda: health() == 200)
        db_stop(scratch)
        wait_until(lambda: health() == 503)
        messages_publish(10)
        db_start(scratch)
        wait_until(
            lambda: "cormel_messages_applied_total 10.0" in requests.get(f"{url}/metrics").text
        )
        server.stop()
        server.start()
        wait_until(lambda: health() == 200)
        messages_publish(30)
        wait_until(lambda: people(scratch) == 30)
        process.send_signal(signal.SIGTERM)
        assert (process.wait(), process.stdout.read()[:20]) == (0, "Applied 40 messages;")
    assert messages_consume(db=scratch, until_empty=True).applied == 0


def test_a_wrong_login_or_port_is_an_error_at_the_start(broker, scratch, monkeypatch):
    monkeypatch.setenv("RABBITMQ_PASSWORD", "wrong")
    with pytest.raises(CormelError, match="refused the login as guest"):
        messages_consume(db=scratch)
    monkeypatch.setenv("RABBITMQ_PORT", str(free_port()))
    with pytest.raises(CormelError, match="does not answer"):
        messages_consume(db=scratch)
