"""The consumer, against a real RabbitMQ: nothing is lost, whoever is killed or restarted."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import replace

import pika
import pytest
import requests
from servers import COMMAND, free_port, rabbitmq, wait_until

from cormel_import import (
    CormelError,
    Progress,
    db_start,
    db_stop,
    messages_consume,
    messages_publish,
    messages_purge,
    query,
)
from cormel_import.sources.feeds.messages.broker import Broker
from cormel_import.sources.feeds.messages.channel import open_channel
from cormel_import.sources.feeds.messages.consumer import MAX_REDELIVERIES
from cormel_import.sources.feeds.messages.synthetic import synthetic_message

MESSAGES = 20_000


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


@contextmanager
def plain_channel(broker):
    """As another program would have it."""
    place = pika.ConnectionParameters(broker.host, broker.port, broker.virtual_host)
    with pika.Connection(place) as connection:
        yield connection.channel()


def send(broker, bodies):
    with open_channel(broker) as channel:
        for body in bodies:
            channel.publish(broker.exchange, broker.routing_key, body)
        channel.await_confirms()


def take_all(broker, queue):
    with plain_channel(broker) as channel:
        letters = iter(lambda: channel.basic_get(queue, auto_ack=True), (None, None, None))
        return [(properties, body) for _, properties, body in letters]


def declare_quorum_queue(broker, returns):
    with plain_channel(broker) as channel:
        arguments = {"x-queue-type": "quorum", "x-delivery-limit": returns}
        channel.queue_declare(broker.queue, durable=True, arguments=arguments)


class Notices(Progress):
    def __init__(self):
        super().__init__()
        self.said = []

    def notice(self, message):
        self.said.append(message)


def people(db):
    return query("MATCH (n:TestPerson) RETURN count(n) AS n", db=db).rows[0]["n"]


def test_after_a_kill_each_good_message_is_applied_and_each_bad_one_is_dead_lettered(
    broker, scratch
):
    bad = {n: b'{"NodeType": "TestPerson", "n": %d}' % n for n in range(7, MESSAGES, 997)}
    send(broker, (bad.get(n) or synthetic_message(n) for n in range(MESSAGES)))
    with consumer(scratch):
        wait_until(lambda: people(scratch) > MESSAGES // 5)
    assert people(scratch) < MESSAGES - len(bad)
    messages_consume(db=scratch, until_empty=True)
    numbers = query(
        "MATCH (n:TestPerson)-[:MEMBER_OF]->() RETURN collect(n.Number) AS n", db=scratch
    ).rows[0]["n"]
    assert sorted(numbers) == [n for n in range(MESSAGES) if n not in bad]
    letters = take_all(broker, broker.dead_letter_queue)
    assert list(dict.fromkeys(body for _, body in letters)) == list(bad.values())
    assert "ConformedDimensions needs" in letters[0][0].headers["x-reason"]
    assert messages_purge(db=scratch).deleted == len(numbers) + MESSAGES // 20


def test_it_outlives_a_restart_of_either_server_and_drains_on_sigterm(broker, server, scratch):
    url = f"http://127.0.0.1:{(port := free_port())}"

    def health():
        with suppress(requests.ConnectionError):
            return requests.get(f"{url}/health").status_code

    # This queue drops a message the first time that it goes back.
    declare_quorum_queue(broker, returns=0)
    with consumer(scratch, ENABLE_METRICS="Y", HTTP_SERVER_PORT=str(port)) as process:
        wait_until(lambda: health() == 200)
        db_stop(scratch)
        messages_publish(10)
        wait_until(lambda: health() == 503)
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


def test_a_full_database_stops_the_consumer_and_no_number_of_restarts_loses_a_message(
    broker, full, monkeypatch
):
    monkeypatch.setenv("RABBITMQ_BATCH_SIZE", "4")
    declare_quorum_queue(broker, returns=20)
    send(broker, bodies := [synthetic_message(n) for n in range(4)])
    for run in range(MAX_REDELIVERIES + 1):
        assert take_all(broker, broker.dead_letter_queue) == [], run
        with pytest.raises(CormelError, match="Neo4j says"):
            messages_consume(db=full.db)
    letters = take_all(broker, broker.dead_letter_queue)
    assert sorted(body for _, body in letters) == sorted(bodies)
    assert "through no fault of its own" in letters[0][0].headers["x-reason"]
    assert take_all(broker, broker.queue) == []


@pytest.mark.parametrize("kind", ["topic", "fanout"])
def test_an_existing_exchange_on_a_virtual_host_over_tls(
    broker, server, scratch, monkeypatch, kind
):
    with plain_channel(replace(broker, virtual_host="other")) as channel:
        channel.exchange_declare(kind, kind)
    url = f"amqps://guest:guest@127.0.0.1:{server.tls_port}/other"
    for name, value in {"URL": url, "EXCHANGE": kind, "QUEUE": kind}.items():
        monkeypatch.setenv(f"RABBITMQ_{name}", value)
    with pytest.raises(CormelError, match="has a certificate that is not trusted"):
        messages_publish(3)
    monkeypatch.setenv("RABBITMQ_URL", f"{url}?cacertfile={server.certificate}")
    messages_publish(3)
    assert messages_consume(db=scratch, until_empty=True).applied == people(scratch) == 3


def test_the_first_run_on_a_new_queue_reports_no_outage(broker, scratch):
    messages_consume(db=scratch, until_empty=True, progress=(notices := Notices()))
    assert notices.said == [f"Consuming {broker.queue}."]


def test_a_wrong_login_or_port_is_an_error_at_the_start(broker, scratch, monkeypatch):
    for url, message in {
        "amqp:///nowhere": "has no virtual host nowhere",
        "http://guest:secret@127.0.0.1": "is not of the form",
        "amqp://guest:12/secret@127.0.0.1": "write / ",
    }.items():
        monkeypatch.setenv("RABBITMQ_URL", url)
        with pytest.raises(CormelError, match=message) as failure:
            messages_consume(db=scratch)
        assert "secret" not in str(failure.value)
    monkeypatch.delenv("RABBITMQ_URL")
    monkeypatch.setenv("RABBITMQ_PASSWORD", "wrong")
    with pytest.raises(CormelError, match="refused the login as guest"):
        messages_consume(db=scratch)
    monkeypatch.setenv("RABBITMQ_PORT", str(free_port()))
    with pytest.raises(CormelError, match="does not answer"):
        messages_consume(db=scratch)
