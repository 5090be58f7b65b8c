"""An invented airline system: its services, and the shapes of the trees that they make."""

import random
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

FRONT = ("CHECKIN", "BOARDING", "BOOKING", "TICKETING", "BAGDROP", "SHOPPING")
BACK = (
    *("PNR", "PROFILE", "SEATMAP", "INVENTORY", "FARES", "TAXES"),
    *("PAYMENT", "LOYALTY", "SCHEDULE", "FLIGHT", "REGULATORY", "VISA"),
    *("WATCHLIST", "BAGGAGE", "LOADSHEET", "ETICKET", "COUPON", "PRINTING"),
    *("NOTIFY", "QUEUE", "HISTORY", "AUDIT", "CACHE", "REFDATA"),
)
SERVICES = FRONT + BACK
SHAPES = 300
HOSTS = 4
_CITIES = ("LON", "PAR", "MAD", "FRA", "SYD", "SIN", "HEL", "DUB")
OFFICES = tuple(f"{_CITIES[n % 8]}ZZ0{n:03}" for n in range(200))

Link = tuple[str, str]


@dataclass(frozen=True)
class Call:
    """One T of a shape. `path` is its TrxNb less the TreeId; a degenerate T has no service."""

    path: str
    caller: str
    service: str
    hops: int
    failed: bool = False


# Calls, each parent before its children.
Shape = tuple[Call, ...]


@cache
def shapes() -> tuple[Shape, ...]:
    """Chains, fans and mixtures, commonest first. Every seed and incident has the same ones."""
    rng = random.Random(2017)
    callees = {service: rng.sample([s for s in BACK if s != service], 5) for service in SERVICES}
    made = []
    for rank in range(SHAPES):
        if rank % 3 == 0:
            parents = list(range(-1, rng.randrange(10)))
        elif rank % 3 == 1:
            parents = [-1] + [0] * (70 if rank == 58 else rng.randint(2, 12 if rank < 30 else 70))
        else:
            size = rng.randint(4, 14) if rank < 30 else int(10 * 30 ** rng.random() ** 3)
            parents = [-1] + [rng.randrange(max(0, i // 3 - 2), i) for i in range(1, size)]
        made.append(_shape(parents, callees, rng))
    return tuple(made)


def weights(lightness: float) -> NDArray[np.float64]:
    """How common each shape is. A higher `lightness` favours the small ones."""
    sizes = np.array([len(shape) for shape in shapes()])
    odds = (np.arange(SHAPES) + 4.0) ** -1.9 * sizes**-lightness
    return np.asarray(odds / odds.sum())


def host_name(host: int) -> str:
    """Hosts are numbered through all services."""
    return f"{SERVICES[host // HOSTS].lower()}{host % HOSTS + 1:02}"


def with_link_down(shape: Shape, link: Link | None) -> Shape:
    """Each call over the link fails, and so makes no calls of its own."""
    calls: list[Call] = []
    below_failure = "never"
    for call in shape:
        if not call.path.startswith(below_failure):
            failed = (call.caller, call.service) == link
            calls.append(replace(call, failed=failed))
            below_failure = f"{call.path}-" if failed else below_failure
    return tuple(calls)


def child_counts(shape: Shape) -> Counter[str]:
    return Counter(call.path.rpartition("-")[0] for call in shape[1:])


def _shape(parents: list[int], callees: dict[str, list[str]], rng: random.Random) -> Shape:
    calls: list[Call] = []

    def visit(node: int, path: str, caller: str, service: str) -> None:
        children = [child for child, parent in enumerate(parents) if parent == node]
        degenerate = node > 0 and not children and rng.random() < 0.03
        hops = 1 if degenerate else rng.choices((0, 1, 2, 3), (10, 80, 8, 2))[0]
        calls.append(Call(path, caller, "" if degenerate else service, hops))
        for number, child in enumerate(children, 1):
            visit(child, f"{path}-{number}", service, rng.choice(callees[service]))

    visit(0, "", "GATEWAY", rng.choice(FRONT))
    return tuple(calls)
