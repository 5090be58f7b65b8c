"""Start the shop, send it customers' requests, and write the capture with its right answer."""

import contextlib
import http.client
import json
import multiprocessing
import random
import shutil
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from . import pods
from .scenarios import ANSWERS, DATABASE_PASSWORD, Scenario
from .services import PRODUCT_COUNT

REQUESTS_PER_SECOND = 23
STARTUP_SECONDS = 1.5
TENANTS = {"acme": 5, "globex": 3, "initech": 2}
USUAL_MIX = {"product": 42, "orders": 24, "checkout": 22, "report": 6, "icon": 6}
SHIFTED_MIX = {"product": 20, "orders": 14, "checkout": 54, "report": 6, "icon": 6}

processes = multiprocessing.get_context("fork")


def record(kind: str, seed: int, seconds: float, out: Path) -> None:
    """Write the folder `<kind>-<seed>`, and then its answer, into `out`."""
    folder = out / f"{kind}-{seed}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    servers = {pod: pods.Server() for pod in pods.HTTP_PODS}
    ports = {pod: server.server_port for pod, server in servers.items()}
    scenario = Scenario(kind, seed, time.time() + STARTUP_SECONDS, seconds, ports)
    receipts = processes.Queue()
    stop = processes.Event()

    # Each server is closed here once its pod has it, so that only that pod holds its port.
    running = [start(pods.run_payments, servers["payments"], scenario, stop)]
    servers.pop("payments").server_close()
    for pod, server in servers.items():
        running.append(start(pods.run_http_pod, pod, server, scenario, folder, receipts, stop))
        server.server_close()
    running.append(start(pods.run_worker_pod, scenario, folder, receipts))
    try:
        delays = send_requests(scenario)
    finally:
        time.sleep(0.2)
        stop.set()
        receipts.put(None)
        for process in running:
            process.join()
    answer = describe_answer(scenario, delays)
    folder.with_suffix(".json").write_text(json.dumps(answer, indent=2) + "\n")


def start(function: Callable[..., None], *arguments: Any) -> Any:
    """Run a function in a new process."""
    process = processes.Process(target=function, args=arguments, daemon=True)
    process.start()
    return process


def send_requests(scenario: Scenario) -> list[float]:
    """Send requests at random times, and return how late each was sent, in seconds."""
    draw = random.Random(f"{scenario.kind} {scenario.seed} customers")
    delays = []
    due = scenario.start
    with ThreadPoolExecutor(64) as threads:
        while due < scenario.end:
            time.sleep(max(0, due - time.time()))
            delays.append(time.time() - due)
            mix = SHIFTED_MIX if scenario.is_active("mix-shift") else USUAL_MIX
            routes = {
                "product": ("GET", f"/products/{draw.randrange(PRODUCT_COUNT + 9)}"),
                "orders": ("GET", "/orders"),
                "checkout": ("POST", "/checkout"),
                "report": ("GET", "/reports/sales"),
                "icon": ("GET", "/favicon.ico"),
            }
            method, path = routes[choose(draw, mix)]
            threads.submit(send, scenario.ports["gateway-1"], method, path, choose(draw, TENANTS))
            due += draw.expovariate(REQUESTS_PER_SECOND)
    return delays


def choose(draw: random.Random, weights: dict[str, int]) -> str:
    """Draw a key by its weight."""
    return draw.choices(list(weights), list(weights.values()))[0]


def send(port: int, method: str, path: str, tenant: str) -> None:
    """Send one request to the gateway and wait for the response."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=20)) as client:
        client.request(method, path, headers={"X-Tenant": tenant})
        client.getresponse().read()


def describe_answer(scenario: Scenario, delays: list[float]) -> dict[str, Any]:
    """Return what a report should say, and how busy the machine was in each tenth of the capture.

    A machine that gets busy part-way slows the shop down, which is a change that nobody injected.
    """
    answer = ANSWERS[scenario.kind]
    onset = datetime.fromtimestamp(scenario.onset, UTC).isoformat()
    tenth = len(delays) // 10
    return {
        "kind": scenario.kind,
        "seed": scenario.seed,
        "changed": bool(answer.services),
        "services": answer.services,
        "words": answer.words,
        "secrets": [DATABASE_PASSWORD],
        "onset": onset if answer.services else None,
        "requests": len(delays),
        "scheduling_delay_ms": [
            round(1000 * sum(delays[part * tenth : (part + 1) * tenth]) / tenth, 1)
            for part in range(10)
        ],
    }
