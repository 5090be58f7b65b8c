"""The faults that can be planted in a synthetic incident."""

import random
from collections import Counter
from dataclasses import dataclass

from cormel_import.choices import SyntheticCause
from cormel_import.results.traces import PlantedCause
from cormel_import.sources.cormel.synthetic.system import (
    HOSTS,
    OFFICES,
    SERVICES,
    Link,
    host_name,
    shapes,
    weights,
)

# About this share of the trees meets each fault.
SHARE = 0.04
DELAY_SECONDS = 2.0


@dataclass(frozen=True)
class Causes:
    """Calls over `link` fail. Trees that use `host` or come from `office` fail with no mark.

    A `slow` service takes seconds in a quarter of the trees that reach it, and those fail.
    """

    link: Link | None = None
    slow: int | None = None
    host: int | None = None
    office: int | None = None

    def described(self) -> list[PlantedCause]:
        found: list[tuple[str, str | None, str, str]] = []
        if self.link:
            found.append(
                ("link", self.link[1], self.link[0], "calls from {} to {} fail".format(*self.link))
            )
        if self.slow is not None:
            service = SERVICES[self.slow]
            found.append(("slow", service, service, f"{service} is slow at times"))
        if self.host is not None:
            name = host_name(self.host)
            found.append(("host", SERVICES[self.host // HOSTS], name, f"the host {name} is bad"))
        if self.office is not None:
            found.append(
                ("office", None, OFFICES[self.office], f"the office {OFFICES[self.office]} fails")
            )
        return [
            PlantedCause(kind=kind, service=service, subject=subject, description=description)
            for kind, service, subject, description in found
        ]


def choose_causes(kind: SyntheticCause, seed: int, lightness: float) -> Causes:
    """`two` is a link and a slow service at once."""
    rng = random.Random(seed)
    links: Counter[Link] = Counter()
    services: Counter[str] = Counter()
    for shape, weight in zip(shapes(), weights(lightness), strict=True):
        calls = [call for call in shape[1:] if call.service]
        links.update(dict.fromkeys({(call.caller, call.service) for call in calls}, weight))
        services.update(dict.fromkeys({call.service for call in calls if call.hops}, weight))
    link = rng.choice(sorted(links, key=lambda link: (abs(links[link] - SHARE), link))[:8])
    usable = sorted(
        services.keys() - link, key=lambda name: (abs(services[name] - 4 * SHARE), name)
    )
    service = SERVICES.index(rng.choice(usable[:8]))
    return Causes(
        link=link if kind in ("link", "two") else None,
        slow=service if kind in ("slow", "two") else None,
        host=service * HOSTS + rng.randrange(HOSTS) if kind == "host" else None,
        office=rng.randrange(20, len(OFFICES)) if kind == "office" else None,
    )
