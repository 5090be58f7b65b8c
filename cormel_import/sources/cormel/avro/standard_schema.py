"""The Avro schema of CorMel trees. Its record and field names are those of cormel2neo."""

from typing import Any


def _optional(kind: Any, names: str) -> list[dict[str, Any]]:
    return [{"name": name, "type": ["null", kind], "default": None} for name in names.split()]


def _required(kind: Any, names: str) -> list[dict[str, Any]]:
    return [{"name": name, "type": kind} for name in names.split()]


def _record(name: str, *fields: list[dict[str, Any]]) -> dict[str, Any]:
    return {"type": "record", "name": name, "fields": [f for group in fields for f in group]}


_HOP = _record(
    "HSegment",
    _required("string", "DuName"),
    _optional("float", "HopTimeSec RespTimeSec ContraHopTimeSec InFlightTimeSec"),
    _optional("int", "InboundQuerySizeB OutboundQuerySizeB InboundReplySizeB OutboundReplySizeB"),
    _optional("int", "InboundQZippedSizeB OutboundQZippedSizeB"),
    _optional("int", "InboundRZippedSizeB OutboundRZippedSizeB"),
)

_TRANSACTION = _record(
    "TSegment",
    _required("string", "TrxNb CausingId"),
    _optional("long", "TimeStamp"),
    _optional("string", "Initiator Destination SAPName QueryType QueryIPAddressPort ReplyType"),
    _optional("int", "ReplyErrorCode"),
    _optional("string", "Flags"),
    _optional(_record("ESegment", _optional("int", "Temporality")), "ESegment"),
    _optional(_record("ASegment", _required(["string", "null"], "ActionCode")), "ASegment"),
    _required({"type": "array", "items": _HOP}, "HSegments"),
    _required({"type": "array", "items": "TSegment"}, "TSegments"),
)

TREE_SCHEMA = _record(
    "USegment",
    _required("string", "DcxId"),
    _required("int", "TreeId"),
    _optional("long", "TimeStamp"),
    _optional("string", "Initiator Destination SAPName OfficeID ATID ServiceType BEType DCD"),
    _optional("string", "PnrId QueryIPAddressPort ParentDcxId"),
    _optional(_TRANSACTION, "TSegment"),
) | {"namespace": "com.amadeus.cormel.types"}
