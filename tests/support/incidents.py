"""Small incidents for the report, as trees and as traces."""

from dataclasses import replace

from spans import span
from trees import event, h, t, u, write_summary, write_trees

MARKUP = "<img src=x onerror=alert(1)>\"'\\u0041`"


def write_incident(folder, tree_of, failed=20, healthy=80):
    """`tree_of` takes a number and whether that tree failed, and gives its root T."""
    outcomes = [n < failed for n in range(failed + healthy)]
    trees = [
        u(f"s{n}", 1, tree_of(n, ko), PnrId="ZQ7XKW" if ko else f"PNR{n}")
        for n, ko in enumerate(outcomes)
    ]
    write_trees(folder / "t.avro", trees)
    errors = [f"{MARKUP} booking zq7xkw is locked"]
    events = [
        event(f"s{n}", "1", "KO" if ko else "OK", errors * ko) for n, ko in enumerate(outcomes)
    ]
    write_summary(folder / "e.avro", events)
    return folder


def call(number, caller, service, seconds, *below, **fields):
    fields = {"QueryType": "q", "TimeStamp": len(number) + int(number[-1])} | fields
    return t(
        number,
        *below,
        hops=[h(RespTimeSec=seconds, HopTimeSec=seconds / 9)],
        Initiator=caller,
        Destination=service,
        **fields,
    )


def awkward_tree(n, failed):
    inner = call("1-1-1", MARKUP, "DB", 0.01 + n % 7 / 100, ReplyErrorCode=5 * (n % 3 == 0))
    first = call(
        "1-1",
        "A",
        MARKUP,
        0.1 + n % 5 / 10,
        *[inner] * (not failed),
        ReplyErrorCode=7 * failed,
        Flags="ZQ7XKW" * failed,
    )
    loop = t("0", t("0", Destination="LOOP", Initiator="A"), Destination="LOOP", Initiator="A")
    return call("1", "EXT", "A", 1.0, first, *[call("1-2", "A", "B", 0.1)] * (n % 2), loop)


def outage():
    """The cart is down in every fourth trace. Every third trace has lost its root and a call."""
    for trace in range(1, 121):
        is_down, has_gaps = trace % 4 == 0, trace % 3 == 0
        peer, pod = {"rpc.service": "shop.Cart"}, {"k8s.pod.name": f"web-{trace % 5}"}
        spans = [
            span(1, ms=(0, 50 + 400 * (trace % 7 == 0)), kind="server", resource=pod),
            span(4, 1, "ads", ms=(30, 40)),
            span(2, 1, ms=(1, 9 + 20 * (trace % 2)), kind="client", attributes=peer, resource=pod),
            span(3, 2, "cart", ms=(2, 8), kind="server"),
        ]
        if is_down:
            # The error passes through a span that does not record it.
            refused = replace(spans[2], parent=f"{5:016x}", error="refused")
            spans = [replace(spans[0], error=""), spans[1], refused, span(5, 1, resource=pod)]
        spans = spans[2:] if has_gaps else [spans[0], *spans[2:]] if trace % 11 == 0 else spans
        yield from (replace(own, trace=f"{trace:032x}") for own in spans)


def shop(count=200):
    """A trace a second. From the 100th on, version 2 of the store fails for the tenant north."""
    for n in range(count):
        tenant, version = ("north", "south")[n % 2], "2" if n % 6 < 4 else "1"
        is_hit, at = n >= 100 and (tenant, version) == ("north", "2"), 1000 * n
        said = {
            "tenant": tenant,
            "note": "only-an-attribute",
            "http.status_code": 500 if is_hit else 200,
        }
        said["http.request.header.authorization"] = f"Bearer {tenant}-key"
        inner = (
            {"error.type": "Locked", "app.outcome": "bad"} if is_hit else {"app.outcome": "good"}
        )
        yield span(1, ms=(at, at + 30), trace=n + 1, name="GET /", kind="server", attributes=said)
        yield span(2, 1, "ads", (at + 1, at + 5), n + 1, "pick", "server")
        yield span(
            *(3, 1, "store", (at + 6, at + 26), n + 1, "read", "server"),
            error=f"locked {MARKUP}" if is_hit else None,
            attributes=inner,
            resource={"service.version": version},
        )
