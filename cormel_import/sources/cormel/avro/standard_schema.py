"""Define the standard Avro schema of CorMel trees, with the names that cormel2neo uses.

An Avro file is always read by its own schema. This one is for trees in JSON, and synthetic trees.
"""

from typing import Any

_Fields = list[dict[str, Any]]


def _optional(avro_type: Any, names: str) -> _Fields:
    """Return a nullable field of this type for each of the space-separated names."""
    return [{"name": name, "type": ["null", avro_type], "default": None} for name in names.split()]


def _required(avro_type: Any, names: str) -> _Fields:
    """Return a field of this type for each of the space-separated names."""
    return [{"name": name, "type": avro_type} for name in names.split()]


def _record(name: str, *field_groups: _Fields) -> dict[str, Any]:
    fields = [field for group in field_groups for field in group]
    return {"type": "record", "name": name, "fields": fields}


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
