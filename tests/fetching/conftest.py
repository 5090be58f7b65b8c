import os
from contextlib import ExitStack

import pytest
from stand_ins import serving

from cormel_import.fetching import client


@pytest.fixture(autouse=True)
def _short_pauses_and_no_logins(monkeypatch):
    monkeypatch.setattr(client, "FIRST_PAUSE_SECONDS", 0.002)
    for name in list(os.environ):
        if name.startswith(("ELASTICSEARCH_", "JAEGER_", "ZIPKIN_", "TEMPO_")):
            monkeypatch.delenv(name)


@pytest.fixture
def serve():
    """Start servers that last until the test's end."""
    with ExitStack() as servers:
        yield lambda *arguments: servers.enter_context(serving(*arguments))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "incident"
