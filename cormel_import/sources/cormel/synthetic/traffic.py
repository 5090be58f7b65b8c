"""Write one file of synthetic trees, a column at a time."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from cormel_import.formats.avro.writer import encode_long, encode_text, write_blocks, write_header
from cormel_import.sources.cormel.avro.standard_schema import TREE_SCHEMA
from cormel_import.sources.cormel.synthetic import system
from cormel_import.sources.cormel.synthetic.causes import DELAY_SECONDS, SHARE, Causes
from cormel_import.sources.cormel.synthetic.encoding import (
    NOTHING,
    NULL,
    Pool,
    Tokens,
    encode_trees,
    number,
    optional_float,
    optional_number,
)
from cormel_import.sources.cormel.synthetic.system import HOSTS, OFFICES, SERVICES, Link, Shape

# 2017-08-29 09:35:00 UTC, in microseconds.
START = 1_503_999_300_000_000
TREES_AT_ONCE = 25_000
SESSIONS_PER_TREE = 19_815 / 24_499
# The row of a T's tokens that is its TimeStamp.
_TIME = 6
_CHARACTERS = np.frombuffer(b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ#$", np.uint8)


@dataclass(frozen=True)
class FilePlan:
    path: Path
    trees: int
    seed: tuple[int, int]
    lightness: float
    causes: Causes
    # How many healthy trees, and how many failed ones, to hand back for events to name.
    witnesses: int


@dataclass(frozen=True)
class Tree:
    session: str
    tree_id: int
    shape: Shape
    # The path of the call that the planted fault makes fail, if it does.
    failure: str | None


def write_file(plan: FilePlan) -> list[Tree]:
    rng = np.random.default_rng(plan.seed)
    sync = rng.bytes(16)
    healthy: list[Tree] = []
    failed: list[Tree] = []
    with plan.path.open("wb") as stream:
        write_header(stream, json.dumps(TREE_SCHEMA), sync)
        for done in range(0, plan.trees, TREES_AT_ONCE):
            traffic = _Traffic(plan, min(TREES_AT_ONCE, plan.trees - done), rng)
            write_blocks(stream, traffic.records(), sync)
            healthy += traffic.witnesses(plan.witnesses - len(healthy), failed=False)
            failed += traffic.witnesses(plan.witnesses - len(failed), failed=True)
    return healthy + failed


def session_ids(rng: np.random.Generator, count: int) -> list[str]:
    codes = _CHARACTERS[rng.integers(0, 36, (count, 26))]
    codes[:, :4] = list(b"0804")
    codes[:, 22] = _CHARACTERS[rng.integers(36, 38, count)]
    return [code.decode() for code in codes.view("S26").ravel()]


class _Calls:
    """The calls of all shapes, end to end, as columns."""

    def __init__(self, link_down: Link | None) -> None:
        self.shapes = [system.with_link_down(shape, link_down) for shape in system.shapes()]
        self.sizes = np.array([len(shape) for shape in self.shapes])
        self.firsts = self.sizes.cumsum() - self.sizes
        self.calls = [call for shape in self.shapes for call in shape]
        self.hops = np.array([call.hops for call in self.calls])
        self.failed = np.array([call.failed for call in self.calls])
        self.degenerate = np.array([not call.service for call in self.calls])
        self.service = np.array([SERVICES.index(c.service or SERVICES[0]) for c in self.calls])
        # How many calls each call's subtree has; and the bytes that come after its Hs.
        self.subtree = np.ones(len(self.calls), np.int64)
        self.closings = []
        for shape, first in zip(self.shapes, self.firsts, strict=True):
            children, rows = system.child_counts(shape), {c.path: i for i, c in enumerate(shape)}
            for call in shape[:0:-1]:
                parent = rows[call.path.rpartition("-")[0]]
                self.subtree[first + parent] += self.subtree[first + rows[call.path]]
            depths = [call.path.count("-") for call in shape]
            for call, depth, following in zip(shape, depths, [*depths[1:], 0], strict=True):
                arrays_ended = bytes(max(depth - following, 0))
                self.closings.append(
                    (b"\0" if call.hops else b"") + encode_long(children[call.path]) + arrays_ended
                )


class _Traffic:
    """Some trees, with one array entry per U, per T or per H."""

    def __init__(self, plan: FilePlan, count: int, rng: np.random.Generator) -> None:
        self.rng, self.pool, self.calls = rng, Pool(), _calls(plan.causes.link)
        self.shape = rng.choice(system.SHAPES, count, p=system.weights(plan.lightness))
        sessions = max(1, round(count * SESSIONS_PER_TREE))
        self.names = session_ids(rng, sessions)
        # A fifth of the sessions have all the further trees, so some have several.
        further = rng.integers(0, sessions // 5 + 1, count - sessions)
        self.session = rng.permutation(np.concatenate([np.arange(sessions), further]))
        order = np.argsort(self.session, kind="stable")
        ordered = self.session[order]
        self.tree_id = np.empty(count, np.int64)
        self.tree_id[order] = np.arange(1, count + 1) - np.searchsorted(ordered, ordered)
        self.time = START + np.sort(rng.integers(0, 60_000_000, count))
        self.size = self.calls.sizes[self.shape]
        self.tree = np.repeat(np.arange(count), self.size)
        self.position = np.arange(len(self.tree)) - (self.size.cumsum() - self.size)[self.tree]
        self.call = self.calls.firsts[self.shape][self.tree] + self.position
        self.host = self.calls.service[self.call] * HOSTS + rng.integers(0, HOSTS, len(self.call))
        self.office = (rng.random(sessions) ** 3 * len(OFFICES)).astype(int)[self.session]
        self.delayed = np.zeros(len(self.call), bool)
        self.faulty = self._plant(plan.causes)

    def _plant(self, causes: Causes) -> np.ndarray:
        """Return which calls meet a fault."""
        faulty, visible = self.calls.failed[self.call], self.calls.hops[self.call] > 0
        visible &= ~self.calls.degenerate[self.call]
        if causes.slow is not None:
            unlucky = self.rng.random(len(self.shape))[self.tree] < 0.25
            self.delayed = unlucky & visible & (self.host // HOSTS == causes.slow)
        if causes.host is not None:
            faulty |= visible & (self.host == causes.host)
        if causes.office is not None:
            self.office[self.rng.random(len(self.names))[self.session] < SHARE] = causes.office
            faulty |= (self.office == causes.office)[self.tree] & (self.position == 0)
        return np.asarray(faulty | self.delayed)

    def records(self) -> Iterator[memoryview]:
        hops = self.calls.hops[self.call]
        us, ts = self._us(), self._ts()
        hs, offsets = self._hs(hops)
        times = optional_number(self.time[self.tree] + offsets + ts[_TIME])
        ts[_TIME] = np.where(self.calls.degenerate[self.call], NULL, times)
        return encode_trees(self.pool, us, self.size, ts, hops, hs)

    def witnesses(self, count: int, failed: bool) -> list[Tree]:
        rows = np.flatnonzero(self.faulty)[::-1]
        fault = np.full(len(self.shape), -1)
        fault[self.tree[rows]] = self.call[rows]
        chosen = np.random.default_rng(0).permutation(np.flatnonzero((fault >= 0) == failed))
        return [
            Tree(
                self.names[self.session[i]],
                int(self.tree_id[i]),
                self.calls.shapes[self.shape[i]],
                # The caller is the one that sees the failure, and logs the event.
                self.calls.calls[fault[i]].path.rpartition("-")[0] if failed else None,
            )
            for i in chosen[:count]
        ]

    def _sometimes(self, share: float, tokens: Tokens) -> Tokens:
        return np.where(self.rng.random(len(tokens)) < share, tokens, NULL)

    def _us(self) -> Tokens:
        texts, rng, count = self.pool.optional_text, self.rng, len(self.shape)
        front = self.calls.service[self.calls.firsts[self.shape]]
        office = self.office
        fields = [
            self.pool.text(self.names)[self.session],
            number(self.tree_id),
            optional_number(self.time),
            texts(["GATEWAY"]),
            texts(SERVICES)[front],
            texts(f"1A{service[:6]}" for service in SERVICES)[front],
            texts(OFFICES)[office],
            texts(f"{0x9A3100 + i * 7919:08X}" for i in range(200))[office],
            texts(f"{service[:4]}RQ" for service in SERVICES)[front],
            texts(["OBE", "TPF"])[front % 2],
            self._sometimes(0.3, texts(["DC1", "DC2"])[office % 2]),
            self._sometimes(0.4, texts(name[15:9:-1] for name in self.names)[self.session]),
            texts(f"192.0.2.{i + 1}:4100" for i in range(200))[office],
            self._sometimes(0.03, texts(self.names)[rng.integers(0, len(self.names), count)]),
            number(1),
        ]
        return np.stack(np.broadcast_arrays(*fields))

    def _ts(self) -> Tokens:
        """The row _TIME has only a jitter, in microseconds."""
        texts, raw, rng = self.pool.optional_text, self.pool.raw, self.rng
        call, calls, count = self.call, self.calls.calls, len(self.call)
        service, failed = self.calls.service[call], self.calls.failed[call]
        jitter = rng.integers(0, 400, count) // 20
        # An address is two tokens: all but its last five characters, then the port.
        hosts = (f"198.51.100.{host + 1}:00000" for host in range(len(SERVICES) * HOSTS))
        addresses = raw(b"\2" + encode_text(host)[:-5] for host in hosts)
        ports = raw(b"%d" % port for port in range(32_768, 61_000))
        # A degenerate T has none of these, and the TrxNb 0: equal ones recur within a session.
        details = [
            *self._trx_nb([c.path for c in calls], True),
            *self._trx_nb([c.path.rpartition("-")[0] for c in calls], self.position > 0),
            jitter,
            texts(c.caller for c in calls)[call],
            texts(SERVICES)[service],
            texts(f"1A{name[:6]}" for name in SERVICES)[service],
            texts(f"{name[:4]}RQ" for name in SERVICES)[service],
            addresses[self.host],
            rng.choice(ports, count),
            np.where(failed, NULL, texts(f"{name[:4]}RS" for name in SERVICES)[service]),
            np.where(failed, optional_number(503), optional_number(0)),
        ]
        blank = [*self.pool.text(["0"]), NOTHING, NOTHING, NULL, NOTHING, NOTHING]
        blank += [*[NULL] * 6, NOTHING, NULL, NULL]
        degenerate = self.calls.degenerate[call]
        temporalities = raw([b"\0", b"\2\0", b"\2\2\0", b"\2\2\2", b"\2\2\4"])
        actions = raw([b"\0", b"\2\2", b"\2\0\2R", b"\2\0\2U", b"\2\0\2C"])
        # Half the calls have an E and half an A, a few of them with a null field.
        kinds = np.array([0] * 10 + [1] + [2, 3, 4] * 3)
        fields = [np.where(degenerate, b, detail) for b, detail in zip(blank, details, strict=True)]
        fields += [
            self._sometimes(0.1, texts(["S", "SC"])[service % 2]),
            temporalities[kinds[call * 7 % 20]],
            actions[kinds[call * 3 % 20]],
            number(self.calls.hops[call]),
            raw(self.calls.closings)[call],
        ]
        return np.stack(fields)

    def _trx_nb(self, paths: list[str], wanted: np.ndarray | bool) -> list[Tokens]:
        """Three tokens: the length, the TreeId and the path. Where not wanted, empty text."""
        ids = [str(tree_id).encode() for tree_id in range(self.tree_id.max() + 1)]
        tree_id = self.tree_id[self.tree]
        length = np.array([*map(len, ids)])[tree_id] + np.array([*map(len, paths)])[self.call]
        return [
            np.where(wanted, number(length), NULL),
            np.where(wanted, self.pool.raw(ids)[tree_id], NOTHING),
            np.where(wanted, self.pool.raw(map(str.encode, paths))[self.call], NOTHING),
        ]

    def _hs(self, hops: Tokens) -> tuple[Tokens, Tokens]:
        """With each T's start in its tree, in microseconds."""
        rng, calls = self.rng, self.calls
        t = np.repeat(np.arange(len(hops)), hops)
        call, count = self.call[t], len(t)
        # A response takes a service's own time, and every call below it with the hop to that.
        own = rng.lognormal(np.log(0.001 * (1 + calls.service[self.call] % 7)), 0.5)
        own += DELAY_SECONDS * self.delayed
        hop, network = rng.lognormal(np.log(0.0008), 0.5, count), np.zeros(len(hops))
        np.maximum.at(network, t, hop)
        spent = np.concatenate([[0], (own + network).cumsum()])
        response = spent[t + calls.subtree[call]] - spent[t] - network[t]
        query = 180 + 37 * (calls.service[call] % 13) + rng.integers(0, 900, count)
        reply = 400 + 211 * (calls.service[call] % 11) + rng.integers(0, 6000, count)
        answered, zipped = ~calls.failed[call], calls.service[call] % 4 != 0
        names = map(system.host_name, range(len(SERVICES) * HOSTS))
        fields = np.stack(
            [
                self.pool.text(names)[self.host[t]],
                optional_float(hop.round(6)),
                optional_float(response.round(6)) * answered,
                optional_float(rng.lognormal(np.log(0.0005), 0.5, count).round(6)) * answered,
                optional_float((response + hop).round(6)) * answered,
                optional_number(query),
                optional_number(query + rng.integers(0, 200, count)),
                optional_number(reply) * answered,
                optional_number(reply + rng.integers(0, 200, count)) * answered,
                optional_number(query // 2) * zipped,
                optional_number(query * 5 // 9) * zipped,
                optional_number(reply // 3) * (zipped & answered),
                optional_number(reply * 3 // 8) * (zipped & answered),
            ]
        )
        # A degenerate H has only its name, or not even that.
        fields[1:, calls.degenerate[call] | (rng.random(count) < 0.02)] = NULL
        fields[0, calls.degenerate[call]] = NULL
        before = spent[:-1] + network
        return fields, ((before - before[np.arange(len(hops)) - self.position]) * 1e6).astype(
            np.int64
        )


_calls = cache(_Calls)
