"""The Elasticsearch answer that an analyst would save about the synthetic trees."""

import random
from typing import Any

import numpy as np

from cormel_import.sources.cormel.synthetic.traffic import Tree, session_ids

# The outage on record: of 5,000 events, 1,267 matched a tree and 770 a T, of which 40 were KO.
EVENTS, TREES, TRANSACTIONS = 5_000, 1_267, 770
PLANTED_FAILURES, ORDINARY_FAILURES = 32, 8

_OUTAGE_ERRORS = ("30101 - Unable to process - Try later", "30417 - Time limit exceeded")
_BUSINESS_ERRORS = (
    "17336 - Record in use - Re-enter",
    "20412 - Seat no longer available",
    "21950 - Flight closed",
    "Invalid document number",
)
_WARNINGS = ("14474 - Missing nationality", "15020 - Short connection")
_CODES = (("131", "CND"), ("70D", "UPD"), ("007", "RET"))


def trees_to_name(total: int) -> int:
    return min(TREES, (total + 2) // 3)


def outage_extract(witnesses: list[Tree], named: int, seed: int) -> dict[str, Any]:
    """Events in the proportions on record, `named` of which name one of the `witnesses`."""
    rng = random.Random(seed)
    rng.shuffle(witnesses)

    def scaled(count: int) -> int:
        return -(-count * named // TREES)

    failed = [tree for tree in witnesses if tree.failure is not None][: scaled(PLANTED_FAILURES)]
    healthy = [tree for tree in witnesses if tree.failure is None][: named - len(failed)]
    found = scaled(TRANSACTIONS) - len(failed)
    hits = []
    for tree in failed:
        trx_nb = f"{tree.tree_id}{tree.failure}"
        hits.append(_hit(rng, tree.session, trx_nb, rng.choice(_OUTAGE_ERRORS)))
    for number, tree in enumerate(healthy):
        path = rng.choice([call.path for call in tree.shape if call.service])
        error = rng.choice(_BUSINESS_ERRORS) if number < scaled(ORDINARY_FAILURES) else None
        # Past `found`, an event names a transaction that CorMel did not record.
        trx_nb = f"{tree.tree_id}{path}{'-99' * (number >= found)}"
        hits.append(
            _hit(rng, tree.session, trx_nb, error, couchbase=number >= found and number % 2 == 0)
        )
    strangers = session_ids(np.random.default_rng(seed), scaled(EVENTS) - len(hits))
    for number, session in enumerate(strangers):
        error = rng.choice(_BUSINESS_ERRORS) if rng.random() < 0.03 else None
        hits.append(
            _hit(rng, session, "1-1" if number % 4 else "", error, couchbase=number % 9 == 0)
        )
    rng.shuffle(hits)
    return {
        "took": 12,
        "timed_out": False,
        "_shards": {"total": 5, "successful": 5, "failed": 0},
        "hits": {"total": len(hits), "hits": hits},
    }


def _hit(
    rng: random.Random, session: str, trx_nb: str, error: str | None, couchbase: bool = False
) -> dict[str, Any]:
    source: dict[str, Any] = {
        "Prefix": f"A1:{session}:{trx_nb}" if trx_nb else session,
        "DcxID": session,
    }
    if couchbase:
        kind, source = "couchbaseDocument", {"doc": source}
    else:
        kind = "dcsDocument" if rng.random() < 0.77 else "etkDocument"
        source["TransactionStatus"] = "KO" if error else "OK"
        source["TransactionCode"], source["TransactionSubCode"] = rng.choice(_CODES)
        warnings = [{"Warning": rng.choice(_WARNINGS)}] if rng.random() < 0.08 else []
        source["TransactionErrors"] = {
            "Errors": [{"Error": error}] if error else [],
            "Warnings": warnings,
        }
    event_id = f"{rng.getrandbits(80):020x}"
    return {"_index": "fum-2017.08.29", "_type": kind, "_id": event_id, "_source": source}
