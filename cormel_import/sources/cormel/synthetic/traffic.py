"""Write one file of synthetic trees.

For speed, thousands of trees are generated at once, one field at a time. Each field is an array of
tokens (see `encoding.py`), and the fields are listed in the order of `TREE_SCHEMA`.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cormel_import.formats.avro.writer import encode_text, write_blocks, write_header
from cormel_import.sources.cormel.avro.standard_schema import TREE_SCHEMA
from cormel_import.sources.cormel.synthetic.causes import (
    AFFECTED_SHARE,
    DELAY_SECONDS,
    DELAYED_SHARE,
    Causes,
)
from cormel_import.sources.cormel.synthetic.encoding import (
    NO_BYTES,
    NOT_NULL,
    NULL,
    BytePool,
    Tokens,
    encode_trees,
    number,
    optional_float,
    optional_number,
)
from cormel_import.sources.cormel.synthetic.system import (
    HOSTS_PER_SERVICE,
    OFFICES,
    SERVICES,
    SHAPE_COUNT,
    Shape,
    host_name,
    shape_probabilities,
)
from cormel_import.sources.cormel.synthetic.templates import call_templates

# This is 2017-08-29 09:35:00 UTC. All trees start within a minute of it.
START_MICROSECONDS = 1_503_999_300_000_000
_MINUTE_MICROSECONDS = 60_000_000
TREES_PER_BATCH = 25_000
SESSIONS_PER_TREE = 19_815 / 24_499
_HOST_COUNT = len(SERVICES) * HOSTS_PER_SERVICE
_SYNC_MARKER_BYTES = 16
# The row of a T's tokens that is its TimeStamp. TrxNb and CausingId take three rows each.
_TIMESTAMP_ROW = 6
_DCX_ID_CHARACTERS = np.frombuffer(b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ#$", np.uint8)
_ALPHANUMERIC_COUNT = 36

# A whole E or A field in Avro: no segment, a segment with a null field, and three with values.
_E_SEGMENTS = [b"\0", b"\2\0", b"\2\2\0", b"\2\2\2", b"\2\2\4"]
_A_SEGMENTS = [b"\0", b"\2\2", b"\2\0\2R", b"\2\0\2U", b"\2\0\2C"]
# Indexes into those lists. Half the calls have an E and half an A, a few with a null field.
_SEGMENT_VARIANTS = np.array([0] * 10 + [1] + [2, 3, 4] * 3)


@dataclass(frozen=True)
class FilePlan:
    """Holds all that a worker needs to write one file."""

    path: Path
    trees: int
    seed: tuple[int, int]
    # A higher value favours small trees.
    lightness: float
    causes: Causes
    # How many healthy trees, and how many failed ones, to return for events to name.
    sample_size: int


@dataclass(frozen=True)
class SampledTree:
    """Describes a generated tree well enough for an event to name one of its calls."""

    dcx_id: str
    tree_id: int
    shape: Shape
    # The path of the call that reports the planted fault, or None for a healthy tree.
    failed_path: str | None


def write_file(plan: FilePlan) -> list[SampledTree]:
    """Write the planned file, and return a sample of its healthy and its failed trees."""
    rng = np.random.default_rng(plan.seed)
    sync = rng.bytes(_SYNC_MARKER_BYTES)
    healthy: list[SampledTree] = []
    failed: list[SampledTree] = []
    with plan.path.open("wb") as stream:
        write_header(stream, json.dumps(TREE_SCHEMA), sync)
        for written in range(0, plan.trees, TREES_PER_BATCH):
            batch = _TrafficBatch(plan, min(TREES_PER_BATCH, plan.trees - written), rng)
            write_blocks(stream, batch.encode(), sync)
            healthy += batch.sample(plan.sample_size - len(healthy), failed=False)
            failed += batch.sample(plan.sample_size - len(failed), failed=True)
    return healthy + failed


def random_dcx_ids(rng: np.random.Generator, count: int) -> list[str]:
    """Return session ids like real ones: 26 characters, with a fixed start and one `#` or `$`."""
    characters = _DCX_ID_CHARACTERS[rng.integers(0, _ALPHANUMERIC_COUNT, (count, 26))]
    characters[:, :4] = list(b"0804")
    symbols = rng.integers(_ALPHANUMERIC_COUNT, len(_DCX_ID_CHARACTERS), count)
    characters[:, 22] = _DCX_ID_CHARACTERS[symbols]
    return [dcx_id.decode() for dcx_id in characters.view("S26").ravel()]


def _number_within_sessions(sessions: np.ndarray) -> np.ndarray:
    """Return each tree's TreeId, which counts the trees of its session from 1."""
    order = np.argsort(sessions, kind="stable")
    sorted_sessions = sessions[order]
    session_starts = np.searchsorted(sorted_sessions, sorted_sessions)
    tree_ids = np.empty(len(sessions), np.int64)
    tree_ids[order] = np.arange(1, len(sessions) + 1) - session_starts
    return tree_ids


class _TrafficBatch:
    """Holds some trees as arrays. A `tree_` array has an item per U, and a `call_` array per T."""

    def __init__(self, plan: FilePlan, tree_count: int, rng: np.random.Generator) -> None:
        self.rng = rng
        self.pool = BytePool()
        self.templates = templates = call_templates(plan.causes.link)

        self.tree_shape = rng.choice(SHAPE_COUNT, tree_count, p=shape_probabilities(plan.lightness))
        session_count = max(1, round(tree_count * SESSIONS_PER_TREE))
        self.dcx_ids = random_dcx_ids(rng, session_count)
        # Each session has one tree, and a fifth of the sessions share all the further trees.
        further = rng.integers(0, session_count // 5 + 1, tree_count - session_count)
        self.tree_session = rng.permutation(np.concatenate([np.arange(session_count), further]))
        self.tree_id = _number_within_sessions(self.tree_session)
        start_offsets = np.sort(rng.integers(0, _MINUTE_MICROSECONDS, tree_count))
        self.tree_start = START_MICROSECONDS + start_offsets
        self.tree_size = templates.shape_sizes[self.tree_shape]

        self.call_tree = np.repeat(np.arange(tree_count), self.tree_size)
        call_count = len(self.call_tree)
        first_calls = self.tree_size.cumsum() - self.tree_size
        # A call's position within its tree, in depth-first order.
        self.call_position = np.arange(call_count) - first_calls[self.call_tree]
        first_templates = templates.shape_starts[self.tree_shape]
        self.call_template = first_templates[self.call_tree] + self.call_position
        self.call_service = templates.services[self.call_template]
        replicas = rng.integers(0, HOSTS_PER_SERVICE, call_count)
        self.call_host = self.call_service * HOSTS_PER_SERVICE + replicas

        # Cubing makes the offices with low numbers the busiest.
        session_offices = (rng.random(session_count) ** 3 * len(OFFICES)).astype(int)
        self.tree_office = session_offices[self.tree_session]
        self.call_is_delayed = np.zeros(call_count, bool)
        self.call_is_faulty = self._plant_faults(plan.causes)

    def encode(self) -> Iterator[memoryview]:
        """Yield each tree in Avro's binary form."""
        hop_counts = self.templates.hop_counts[self.call_template]
        roots = self._root_tokens()
        calls = self._call_tokens()
        hops, start_offsets = self._hop_tokens(hop_counts)
        jitter = calls[_TIMESTAMP_ROW]
        timestamps = optional_number(self.tree_start[self.call_tree] + start_offsets + jitter)
        is_degenerate = self.templates.is_degenerate[self.call_template]
        calls[_TIMESTAMP_ROW] = np.where(is_degenerate, NULL, timestamps)
        return encode_trees(self.pool, roots, self.tree_size, calls, hop_counts, hops)

    def sample(self, count: int, failed: bool) -> list[SampledTree]:
        """Return up to `count` of the trees that meet a fault, or of those that do not."""
        # In reverse order, a tree's first faulty call is assigned last, and so stays.
        faulty_calls = np.flatnonzero(self.call_is_faulty)[::-1]
        faulty_template = np.full(len(self.tree_shape), -1)
        faulty_template[self.call_tree[faulty_calls]] = self.call_template[faulty_calls]
        candidates = np.flatnonzero((faulty_template >= 0) == failed)
        return [
            SampledTree(
                self.dcx_ids[self.tree_session[tree]],
                int(self.tree_id[tree]),
                self.templates.shapes[self.tree_shape[tree]],
                # The caller is the one that sees the failure, and logs the event.
                self.templates.calls[faulty_template[tree]].parent_path if failed else None,
            )
            for tree in np.random.default_rng(0).permutation(candidates)[:count]
        ]

    def _plant_faults(self, causes: Causes) -> np.ndarray:
        """Set the delays and the faulty office, and return which calls meet a fault."""
        is_faulty = self.templates.is_failed[self.call_template]
        # Only a call with a real hop records its host and its response time.
        has_real_hop = self.templates.hop_counts[self.call_template] > 0
        has_real_hop &= ~self.templates.is_degenerate[self.call_template]
        if causes.slow_service is not None:
            is_unlucky = self.rng.random(len(self.tree_shape))[self.call_tree] < DELAYED_SHARE
            is_slow_service = self.call_service == causes.slow_service
            self.call_is_delayed = is_unlucky & has_real_hop & is_slow_service
        if causes.host is not None:
            is_faulty |= has_real_hop & (self.call_host == causes.host)
        if causes.office is not None:
            is_affected = self.rng.random(len(self.dcx_ids))[self.tree_session] < AFFECTED_SHARE
            self.tree_office[is_affected] = causes.office
            is_from_office = (self.tree_office == causes.office)[self.call_tree]
            is_faulty |= is_from_office & (self.call_position == 0)
        return np.asarray(is_faulty | self.call_is_delayed)

    def _keep_share(self, share: float, tokens: Tokens) -> Tokens:
        """Keep a random share of the tokens, and make the rest null."""
        return np.where(self.rng.random(len(tokens)) < share, tokens, NULL)

    def _root_tokens(self) -> Tokens:
        """Return the tokens of the Us, with a row for each field."""
        texts = self.pool.optional_text
        front_end = self.templates.services[self.templates.shape_starts[self.tree_shape]]
        office = self.tree_office
        session = self.tree_session
        office_numbers = range(len(OFFICES))
        fields = {
            "DcxId": self.pool.text(self.dcx_ids)[session],
            "TreeId": number(self.tree_id),
            "TimeStamp": optional_number(self.tree_start),
            "Initiator": texts(["GATEWAY"]),
            "Destination": texts(SERVICES)[front_end],
            "SAPName": texts(f"1A{service[:6]}" for service in SERVICES)[front_end],
            "OfficeID": texts(OFFICES)[office],
            "ATID": texts(f"{0x9A3100 + i * 7919:08X}" for i in office_numbers)[office],
            "ServiceType": texts(f"{service[:4]}RQ" for service in SERVICES)[front_end],
            "BEType": texts(["OBE", "TPF"])[front_end % 2],
            "DCD": self._keep_share(0.3, texts(["DC1", "DC2"])[office % 2]),
            "PnrId": self._keep_share(
                0.4, texts(dcx_id[15:9:-1] for dcx_id in self.dcx_ids)[session]
            ),
            "QueryIPAddressPort": texts(f"192.0.2.{i + 1}:4100" for i in office_numbers)[office],
            "ParentDcxId": self._keep_share(
                0.03, texts(self.dcx_ids)[self.rng.integers(0, len(self.dcx_ids), len(session))]
            ),
            # This is the branch of the union that says that a T follows.
            "TSegment": number(1),
        }
        return np.stack(np.broadcast_arrays(*fields.values()))

    def _call_tokens(self) -> Tokens:
        """Return the tokens of the Ts. _TIMESTAMP_ROW has only a jitter, in plain microseconds."""
        texts = self.pool.optional_text
        raw = self.pool.raw
        templates = self.templates
        template = self.call_template
        service = self.call_service
        is_failed = templates.is_failed[template]
        jitter = self.rng.integers(0, 400, len(template)) // 20
        # An address is two tokens: all but its last five characters, then the port.
        addresses = (f"198.51.100.{host + 1}:00000" for host in range(_HOST_COUNT))
        address_starts = raw(NOT_NULL + encode_text(address)[:-5] for address in addresses)
        ports = raw(b"%d" % port for port in range(32_768, 61_000))
        paths = [call.path for call in templates.calls]
        parent_paths = [call.parent_path for call in templates.calls]
        reply_types = texts(f"{name[:4]}RS" for name in SERVICES)[service]
        # Each pair has the tokens of ordinary Ts, and the token that a degenerate T has instead. A
        # degenerate T has the TrxNb 0 and nulls, so equal ones recur within a session.
        trx_nb_zero = [*self.pool.text(["0"]), NO_BYTES, NO_BYTES]
        empty_text = [NULL, NO_BYTES, NO_BYTES]
        alternatives = [
            # TrxNb, CausingId and TimeStamp
            *zip(self._trx_nb_tokens(paths, True), trx_nb_zero, strict=True),
            *zip(
                self._trx_nb_tokens(parent_paths, self.call_position > 0), empty_text, strict=True
            ),
            (jitter, NULL),
            # Initiator, Destination, SAPName and QueryType
            (texts(call.caller for call in templates.calls)[template], NULL),
            (texts(SERVICES)[service], NULL),
            (texts(f"1A{name[:6]}" for name in SERVICES)[service], NULL),
            (texts(f"{name[:4]}RQ" for name in SERVICES)[service], NULL),
            # QueryIPAddressPort
            (address_starts[self.call_host], NULL),
            (self.rng.choice(ports, len(template)), NO_BYTES),
            # ReplyType and ReplyErrorCode
            (np.where(is_failed, NULL, reply_types), NULL),
            (np.where(is_failed, optional_number(503), optional_number(0)), NULL),
        ]
        is_degenerate = templates.is_degenerate[template]
        fields = [np.where(is_degenerate, blank, tokens) for tokens, blank in alternatives]
        fields += [
            # Flags, ESegment and ASegment
            self._keep_share(0.1, texts(["S", "SC"])[service % 2]),
            raw(_E_SEGMENTS)[_SEGMENT_VARIANTS[template * 7 % len(_SEGMENT_VARIANTS)]],
            raw(_A_SEGMENTS)[_SEGMENT_VARIANTS[template * 3 % len(_SEGMENT_VARIANTS)]],
            # The length of HSegments, and what follows its items
            number(templates.hop_counts[template]),
            raw(templates.trailers)[template],
        ]
        return np.stack(fields)

    def _trx_nb_tokens(self, paths: list[str], is_present: np.ndarray | bool) -> list[Tokens]:
        """Return a TrxNb for each call as three tokens: its length, the TreeId and the path.

        `paths` has an item for each template. Where `is_present` is False, the text is empty.
        """
        id_texts = [str(tree_id).encode() for tree_id in range(self.tree_id.max() + 1)]
        tree_id = self.tree_id[self.call_tree]
        id_lengths = np.array([len(text) for text in id_texts])[tree_id]
        path_lengths = np.array([len(path) for path in paths])[self.call_template]
        path_tokens = self.pool.raw(map(str.encode, paths))[self.call_template]
        return [
            np.where(is_present, number(id_lengths + path_lengths), NULL),
            np.where(is_present, self.pool.raw(id_texts)[tree_id], NO_BYTES),
            np.where(is_present, path_tokens, NO_BYTES),
        ]

    def _hop_tokens(self, hop_counts: np.ndarray) -> tuple[Tokens, np.ndarray]:
        """Return the tokens of the Hs, and each T's start within its tree in microseconds."""
        rng = self.rng
        templates = self.templates
        call_count = len(hop_counts)
        # These three have an item for each hop.
        call = np.repeat(np.arange(call_count), hop_counts)
        template = self.call_template[call]
        service = templates.services[template]
        hop_count = len(call)

        # A response takes the call's self time, and every call below it with the hop to that.
        self_time = rng.lognormal(np.log(0.001 * (1 + self.call_service % 7)), 0.5)
        self_time += DELAY_SECONDS * self.call_is_delayed
        hop_time = rng.lognormal(np.log(0.0008), 0.5, hop_count)
        network_time = np.zeros(call_count)
        np.maximum.at(network_time, call, hop_time)
        # Calls are in depth-first order, so a subtree's time is a difference of running totals.
        elapsed = np.concatenate([[0], (self_time + network_time).cumsum()])
        subtree_end = call + templates.subtree_sizes[template]
        response_time = elapsed[subtree_end] - elapsed[call] - network_time[call]

        query_size = 180 + 37 * (service % 13) + rng.integers(0, 900, hop_count)
        reply_size = 400 + 211 * (service % 11) + rng.integers(0, 6000, hop_count)
        return_time = rng.lognormal(np.log(0.0005), 0.5, hop_count)
        outbound_query_size = query_size + rng.integers(0, 200, hop_count)
        outbound_reply_size = reply_size + rng.integers(0, 200, hop_count)
        # Multiplying a token by False makes it NULL.
        has_reply = ~templates.is_failed[template]
        is_zipped = service % 4 != 0
        fields = {
            "DuName": self.pool.text(map(host_name, range(_HOST_COUNT)))[self.call_host[call]],
            "HopTimeSec": optional_float(hop_time.round(6)),
            "RespTimeSec": optional_float(response_time.round(6)) * has_reply,
            "ContraHopTimeSec": optional_float(return_time.round(6)) * has_reply,
            "InFlightTimeSec": optional_float((response_time + hop_time).round(6)) * has_reply,
            "InboundQuerySizeB": optional_number(query_size),
            "OutboundQuerySizeB": optional_number(outbound_query_size),
            "InboundReplySizeB": optional_number(reply_size) * has_reply,
            "OutboundReplySizeB": optional_number(outbound_reply_size) * has_reply,
            "InboundQZippedSizeB": optional_number(query_size // 2) * is_zipped,
            "OutboundQZippedSizeB": optional_number(query_size * 5 // 9) * is_zipped,
            "InboundRZippedSizeB": optional_number(reply_size // 3) * (is_zipped & has_reply),
            "OutboundRZippedSizeB": optional_number(reply_size * 3 // 8) * (is_zipped & has_reply),
        }
        tokens = np.stack(list(fields.values()))
        # A few Hs have only their name, and those of degenerate Ts have not even that.
        is_degenerate = templates.is_degenerate[template]
        tokens[1:, is_degenerate | (rng.random(hop_count) < 0.02)] = NULL
        tokens[0, is_degenerate] = NULL

        starts = elapsed[:-1] + network_time
        tree_starts = starts[np.arange(call_count) - self.call_position]
        return tokens, ((starts - tree_starts) * 1e6).astype(np.int64)
