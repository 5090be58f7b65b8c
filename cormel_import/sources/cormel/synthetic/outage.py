"""Build the Elasticsearch response that an analyst would save about the synthetic trees.

Its events have the proportions of the one real outage on record, scaled down for a small input.
"""

import random
from typing import Any

import numpy as np

from cormel_import.sources.cormel.synthetic.traffic import SampledTree, random_dcx_ids

# The outage on record: of 5,000 events, 1,267 matched a tree and 770 a T, of which 40 were KO.
RECORDED_EVENTS = 5_000
RECORDED_TREES = 1_267
RECORDED_TRANSACTIONS = 770
# Those 40 are divided into failures from the planted fault, and ordinary business errors.
PLANTED_FAILURES = 32
ORDINARY_FAILURES = 8

_OUTAGE_ERRORS = ("30101 - Unable to process - Try later", "30417 - Time limit exceeded")
_BUSINESS_ERRORS = (
    "17336 - Record in use - Re-enter",
    "20412 - Seat no longer available",
    "21950 - Flight closed",
    "Invalid document number",
)
_WARNINGS = ("14474 - Missing nationality", "15020 - Short connection")
_CODES_AND_SUBCODES = (("131", "CND"), ("70D", "UPD"), ("007", "RET"))
_UNMATCHED_ERROR_SHARE = 0.03
_DCS_DOCUMENT_SHARE = 0.77
_WARNING_SHARE = 0.08


def count_trees_to_name(tree_count: int) -> int:
    """Return how many trees get an event: a third of all, up to the number on record."""
    return min(RECORDED_TREES, (tree_count + 2) // 3)


def build_outage_response(sample: list[SampledTree], named_trees: int, seed: int) -> dict[str, Any]:
    """Return a response in which `named_trees` events name a tree of the sample."""
    rng = random.Random(seed)
    rng.shuffle(sample)

    def scale(recorded_count: int) -> int:
        """Scale a count from the outage on record, rounding up."""
        return -(-recorded_count * named_trees // RECORDED_TREES)

    failed = [tree for tree in sample if tree.failed_path is not None][: scale(PLANTED_FAILURES)]
    healthy = [tree for tree in sample if tree.failed_path is None][: named_trees - len(failed)]
    hits = []
    for tree in failed:
        trx_nb = f"{tree.tree_id}{tree.failed_path}"
        hits.append(_build_hit(rng, tree.dcx_id, trx_nb, rng.choice(_OUTAGE_ERRORS)))

    matching_count = scale(RECORDED_TRANSACTIONS) - len(failed)
    for number, tree in enumerate(healthy):
        path = rng.choice([call.path for call in tree.shape if call.service])
        error = rng.choice(_BUSINESS_ERRORS) if number < scale(ORDINARY_FAILURES) else None
        # The later events name a transaction that CorMel did not record.
        is_unrecorded = number >= matching_count
        trx_nb = f"{tree.tree_id}{path}{'-99' if is_unrecorded else ''}"
        is_couchbase = is_unrecorded and number % 2 == 0
        hits.append(_build_hit(rng, tree.dcx_id, trx_nb, error, is_couchbase))

    # The remaining events are from sessions that have no trees in the input.
    other_sessions = random_dcx_ids(np.random.default_rng(seed), scale(RECORDED_EVENTS) - len(hits))
    for number, dcx_id in enumerate(other_sessions):
        error = rng.choice(_BUSINESS_ERRORS) if rng.random() < _UNMATCHED_ERROR_SHARE else None
        trx_nb = "1-1" if number % 4 else ""
        hits.append(_build_hit(rng, dcx_id, trx_nb, error, is_couchbase=number % 9 == 0))
    rng.shuffle(hits)
    return {
        "took": 12,
        "timed_out": False,
        "_shards": {"total": 5, "successful": 5, "failed": 0},
        "hits": {"total": len(hits), "hits": hits},
    }


def _build_hit(
    rng: random.Random, dcx_id: str, trx_nb: str, error: str | None, is_couchbase: bool = False
) -> dict[str, Any]:
    """Build one event. Without a `trx_nb` it names only a session. Couchbase's has no status."""
    source: dict[str, Any] = {
        "Prefix": f"A1:{dcx_id}:{trx_nb}" if trx_nb else dcx_id,
        "DcxID": dcx_id,
    }
    if is_couchbase:
        event_type = "couchbaseDocument"
        source = {"doc": source}
    else:
        event_type = "dcsDocument" if rng.random() < _DCS_DOCUMENT_SHARE else "etkDocument"
        source["TransactionStatus"] = "KO" if error else "OK"
        source["TransactionCode"], source["TransactionSubCode"] = rng.choice(_CODES_AND_SUBCODES)
        warnings = [{"Warning": rng.choice(_WARNINGS)}] if rng.random() < _WARNING_SHARE else []
        source["TransactionErrors"] = {
            "Errors": [{"Error": error}] if error else [],
            "Warnings": warnings,
        }
    event_id = f"{rng.getrandbits(80):020x}"
    return {"_index": "fum-2017.08.29", "_type": event_type, "_id": event_id, "_source": source}
