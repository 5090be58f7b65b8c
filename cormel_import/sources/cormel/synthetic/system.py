"""Define an invented airline system: its services, and the shapes of the trees that they make.

A *shape* is a template for trees, which says who calls whom. A *degenerate* call is a T with almost
no fields, as real trees sometimes have.
"""

import random
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

FRONT_ENDS = ("CHECKIN", "BOARDING", "BOOKING", "TICKETING", "BAGDROP", "SHOPPING")
BACK_ENDS = (
    *("PNR", "PROFILE", "SEATMAP", "INVENTORY", "FARES", "TAXES"),
    *("PAYMENT", "LOYALTY", "SCHEDULE", "FLIGHT", "REGULATORY", "VISA"),
    *("WATCHLIST", "BAGGAGE", "LOADSHEET", "ETICKET", "COUPON", "PRINTING"),
    *("NOTIFY", "QUEUE", "HISTORY", "AUDIT", "CACHE", "REFDATA"),
)
SERVICES = FRONT_ENDS + BACK_ENDS
SHAPE_COUNT = 300
HOSTS_PER_SERVICE = 4
_CITIES = ("LON", "PAR", "MAD", "FRA", "SYD", "SIN", "HEL", "DUB")
OFFICES = tuple(f"{_CITIES[number % len(_CITIES)]}ZZ0{number:03}" for number in range(200))

_SHAPE_SEED = 2017
_CALLEES_PER_SERVICE = 5
# So many of the commonest shapes are kept small.
_SMALL_SHAPES = 30
_MAX_FAN_OUT = 70
# The shape with this rank always has the widest fan.
_WIDEST_FAN_RANK = 58
_DEGENERATE_SHARE = 0.03
# The weights of a call having 0, 1, 2 or 3 hops.
_HOP_COUNT_WEIGHTS = (10, 80, 8, 2)

# A caller and the service that it calls.
Link = tuple[str, str]


@dataclass(frozen=True)
class Call:
    """Describes one T of a shape."""

    # The T's TrxNb without the TreeId in front: empty for the top call, and `-2-1` further down.
    path: str
    caller: str
    # This is empty for a degenerate call.
    service: str
    hops: int
    failed: bool = False

    @property
    def parent_path(self) -> str:
        """Return the path of the call that makes this one."""
        return self.path.rpartition("-")[0]


# The calls of a tree, in depth-first order.
Shape = tuple[Call, ...]


@cache
def all_shapes() -> tuple[Shape, ...]:
    """Return the shapes, the commonest first. Every seed and incident has the same ones."""
    rng = random.Random(_SHAPE_SEED)
    callees = {}
    for service in SERVICES:
        others = [name for name in BACK_ENDS if name != service]
        callees[service] = rng.sample(others, _CALLEES_PER_SERVICE)
    return tuple(
        _build_shape(_random_parents(rank, rng), callees, rng) for rank in range(SHAPE_COUNT)
    )


def shape_probabilities(lightness: float) -> NDArray[np.float64]:
    """Return each shape's share of the trees. A higher `lightness` favours the small shapes."""
    sizes = np.array([len(shape) for shape in all_shapes()])
    # The weights fall with rank by a power law.
    weights = (np.arange(SHAPE_COUNT) + 4.0) ** -1.9 * sizes**-lightness
    return np.asarray(weights / weights.sum())


def host_name(host: int) -> str:
    """Return a name such as `fares02`. Hosts are numbered through all services."""
    service, number = divmod(host, HOSTS_PER_SERVICE)
    return f"{SERVICES[service].lower()}{number + 1:02}"


def with_link_down(shape: Shape, link: Link | None) -> Shape:
    """Return the shape in which each call over the link fails, and so makes no calls itself."""
    calls: list[Call] = []
    # How the paths below the latest failed call start.
    dropped_prefix = None
    for call in shape:
        if dropped_prefix and call.path.startswith(dropped_prefix):
            continue
        failed = (call.caller, call.service) == link
        calls.append(replace(call, failed=failed))
        if failed:
            dropped_prefix = f"{call.path}-"
    return tuple(calls)


def child_counts(shape: Shape) -> Counter[str]:
    """Count the calls that each call makes, by its path."""
    return Counter(call.parent_path for call in shape[1:])


def _random_parents(rank: int, rng: random.Random) -> list[int]:
    """Return each call's parent, or -1. The ranks take turns: a chain, a fan, and a mixture."""
    is_small = rank < _SMALL_SHAPES
    if rank % 3 == 0:
        return list(range(-1, rng.randrange(10)))
    if rank == _WIDEST_FAN_RANK:
        return [-1] + [0] * _MAX_FAN_OUT
    if rank % 3 == 1:
        return [-1] + [0] * rng.randint(2, 12 if is_small else _MAX_FAN_OUT)
    # A large mixture has from 10 to 300 calls, and is seldom near the upper end.
    size = rng.randint(4, 14) if is_small else int(10 * 30 ** rng.random() ** 3)
    return [-1] + [rng.randrange(max(0, i // 3 - 2), i) for i in range(1, size)]


def _build_shape(parents: list[int], callees: dict[str, list[str]], rng: random.Random) -> Shape:
    """Choose a service and a number of hops for each call of a tree with these parents."""
    calls: list[Call] = []

    def visit(node: int, path: str, caller: str, service: str) -> None:
        children = [child for child, parent in enumerate(parents) if parent == node]
        if node > 0 and not children and rng.random() < _DEGENERATE_SHARE:
            calls.append(Call(path, caller, service="", hops=1))
            return
        (hops,) = rng.choices(range(len(_HOP_COUNT_WEIGHTS)), _HOP_COUNT_WEIGHTS)
        calls.append(Call(path, caller, service, hops))
        for number, child in enumerate(children, 1):
            visit(child, f"{path}-{number}", service, rng.choice(callees[service]))

    visit(0, "", "GATEWAY", rng.choice(FRONT_ENDS))
    return tuple(calls)
