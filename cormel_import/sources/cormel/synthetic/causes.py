"""Choose and describe the faults that are planted in a synthetic incident."""

import random
from collections import Counter
from dataclasses import dataclass

from cormel_import.choices import SyntheticCause
from cormel_import.results.traces import PlantedCause
from cormel_import.sources.cormel.synthetic.system import (
    HOSTS_PER_SERVICE,
    OFFICES,
    SERVICES,
    Link,
    all_shapes,
    host_name,
    shape_probabilities,
)

# Each fault affects about this share of the trees.
AFFECTED_SHARE = 0.04
# A slow service is delayed by so long, in this share of the trees that reach it.
DELAY_SECONDS = 2.0
DELAYED_SHARE = 0.25
# The faulty link or service is drawn from so many of those that come closest to the share.
_CANDIDATE_COUNT = 8
# The offices with the lowest numbers are the busiest, and are never the faulty one.
_BUSY_OFFICES = 20


@dataclass(frozen=True)
class Causes:
    """Holds the planted faults. None means that there is no fault of that kind."""

    # Every call over this link fails with an error code.
    link: Link | None = None
    # The index of a service that sometimes takes seconds. The trees in which it does so fail.
    slow_service: int | None = None
    # The trees that use this host, or come from this office, fail with no sign in their fields.
    host: int | None = None
    office: int | None = None

    def describe(self) -> list[PlantedCause]:
        """Describe each fault for the result of `generate`."""
        causes = []

        def add(kind: str, service: str | None, subject: str, description: str) -> None:
            causes.append(
                PlantedCause(kind=kind, service=service, subject=subject, description=description)
            )

        if self.link:
            caller, callee = self.link
            add("link", callee, caller, f"calls from {caller} to {callee} fail")
        if self.slow_service is not None:
            service = SERVICES[self.slow_service]
            add("slow", service, service, f"{service} is slow at times")
        if self.host is not None:
            host = host_name(self.host)
            add("host", SERVICES[self.host // HOSTS_PER_SERVICE], host, f"the host {host} is bad")
        if self.office is not None:
            office = OFFICES[self.office]
            add("office", None, office, f"the office {office} fails")
        return causes


def choose_causes(kind: SyntheticCause, seed: int, lightness: float) -> Causes:
    """Choose where to plant a fault of this kind. The kind `two` is a link and a slow service."""
    rng = random.Random(seed)
    # The share of the trees that use each link, and each service.
    link_shares: Counter[Link] = Counter()
    service_shares: Counter[str] = Counter()
    for shape, probability in zip(all_shapes(), shape_probabilities(lightness), strict=True):
        calls = [call for call in shape[1:] if call.service]
        links = {(call.caller, call.service) for call in calls}
        timed_services = {call.service for call in calls if call.hops}
        link_shares.update(dict.fromkeys(links, probability))
        service_shares.update(dict.fromkeys(timed_services, probability))

    best_links = sorted(
        link_shares, key=lambda link: (abs(link_shares[link] - AFFECTED_SHARE), link)
    )
    link = rng.choice(best_links[:_CANDIDATE_COUNT])
    # A delay, like one host of four, affects only a quarter of the trees that reach a service.
    wanted_share = AFFECTED_SHARE / DELAYED_SHARE
    best_services = sorted(
        service_shares.keys() - link,
        key=lambda name: (abs(service_shares[name] - wanted_share), name),
    )
    service = SERVICES.index(rng.choice(best_services[:_CANDIDATE_COUNT]))
    first_host = service * HOSTS_PER_SERVICE
    return Causes(
        link=link if kind in ("link", "two") else None,
        slow_service=service if kind in ("slow", "two") else None,
        host=first_host + rng.randrange(HOSTS_PER_SERVICE) if kind == "host" else None,
        office=rng.randrange(_BUSY_OFFICES, len(OFFICES)) if kind == "office" else None,
    )
