"""The graph of docs/graph.md, built the slow and obvious way. It shares no code with the product.

A graph is two dicts: properties by (label, key), and by (type, start, end, DcxId, TreeId).
"""

import hashlib
import math
import re
import struct
from collections import defaultdict

import mmh3
import numpy as np
from fastavro import _read_py

from cormel_import.formats.recursion import run_with_deep_stack

CHILDREN = {"TSegment", "TSegments", "HSegments", "ASegment", "ESegment"}


def reference_graph(tree_files, event_files=(), skip_ae=False):
    nodes, keys, tree_keys, links = {}, {}, {}, defaultdict(set)

    def node(label, fields, key, **first):
        identity = (label, repr(sorted(fields.items())))
        if identity not in keys:
            free, number = key, 1
            while (label, free) in nodes:
                number += 1
                free = f"{key}~{number}"
            keys[identity] = (label, free)
            nodes[label, free] = fields | first | {"key": free, "nodeType": label}
        return keys[identity]

    for path in sorted(tree_files, key=lambda path: path.name):
        file = re.sub(r"(\.gz)?\.avro$", "", path.name)
        for record in read(path):
            tree = (record["DcxId"], record["TreeId"])
            root = record.get("TSegment")
            first = {
                "CormelFile": file,
                "TreeKey": tree_keys.setdefault(tree, len(tree_keys) + 1),
                "Silhouette": shape(root)[:8].hex() if root else "0" * 16,
            }
            top = node("Usegment", scalars(record), "{}_{}".format(*tree), **first)
            todo = [(top, root)] if root else []
            while todo:
                parent, t = todo.pop()
                own = scalars(t) | {"DcxId": tree[0]}
                start = node("Tsegment", own, f"{tree[0]}_{t['TrxNb']}", CormelFile=file)
                links.setdefault(("HAS_T", parent, start, *tree), set())
                for position, hop in enumerate(t["HSegments"]):
                    end = node("Hsegment", scalars(hop), digest(scalars(hop)))
                    links["HAS_H", start, end, *tree].add(position)
                for letter, name in (("A", "ActionCode"), ("E", "Temporality")):
                    if t.get(f"{letter}Segment") is not None and not skip_ae:
                        fields = scalars(t[f"{letter}Segment"])
                        end = node(f"{letter}segment", fields, str(fields.get(name, "-")))
                        links.setdefault((f"HAS_{letter}", start, end, *tree), set())
                todo += [(start, child) for child in reversed(t["TSegments"])]
    apply_events(nodes, links, event_files)
    return nodes, relationships(links, tree_keys)


def apply_events(nodes, links, event_files):
    named = defaultdict(list)
    for (label, key), node in nodes.items():
        named[label, node.get("DcxId"), node.get("TrxNb", node.get("TreeId"))].append(key)
    for path in sorted(event_files, key=lambda path: path.name):
        for event in read(path):
            session, status = event["DcxId"], event["Status"]
            if event["TrxNb"] == "0":
                continue
            for key in named["Usegment", session, event["TreeId"]]:
                worsen(nodes["Usegment", key], "TreeStatus", status)
            for key in named["Tsegment", session, event["TrxNb"]]:
                if worsen(nodes["Tsegment", key], "TransactionStatus", status):
                    nodes["Tsegment", key]["AppEventFile"] = path.name.split(".")[0]
                for label in ("Error", "Warning"):
                    for text in event.get(f"{label}s", ()):
                        code, dash, rest = text.partition(" - ")
                        parts = (
                            {"Code": code, "Description": rest} if dash else {"Description": text}
                        )
                        nodes[label, text] = {"key": text, "nodeType": label} | parts
                        ends = (("Tsegment", key), (label, text))
                        links.setdefault(
                            (f"HAS_{label.upper()}", *ends, session, event["TreeId"]), set()
                        )


def worsen(node, name, status):
    def rank(text):
        return ({"KO": 0, "OK": 2}.get(text, 1), text)

    if status and (name not in node or rank(status) < rank(node[name])):
        node[name] = status
        return True
    return False


def relationships(links, tree_keys):
    owners = defaultdict(list)
    for link in links:
        owners[link[:3]].append(link[3:])
    lists = {
        e: sorted(tree_keys[t] for t in trees if t in tree_keys) for e, trees in owners.items()
    }
    made = {}
    for link, positions in links.items():
        tree_key, card, listed = tree_keys.get(link[3:]), len(owners[link[:3]]), lists[link[:3]]
        made[link] = {"Rel_DcxId": link[3], "Rel_TreeId": link[4], "card": card}
        if tree_key:
            made[link]["Rel_TreeKey"] = tree_key
        if listed and (card <= 256 or tree_key == listed[0]):
            made[link]["Rel_TreeList"] = listed
        if positions:
            made[link]["Rel_Positions"] = sorted(positions)
    return made


def read(path):
    with path.open("rb") as stream:
        # fastavro's compiled reader stops at a depth of 200.
        return run_with_deep_stack(lambda: list(_read_py.reader(stream)))


def scalars(record):
    return {
        name: decimal(value) if isinstance(value, float) else value
        for name, value in record.items()
        if name not in CHILDREN and value is not None
    }


def decimal(value):
    """fastavro gives a float as the double of exactly its value; no test has such a real double."""
    return float(str(np.float32(value))) if float(np.float32(value)) == value else value


def digest(fields):
    data = b""
    for name, value in sorted(fields.items()):
        if isinstance(value, str):
            text = value.encode()
            kind, body = "string", struct.pack("<q", len(text)) + text + bytes(-len(text) % 16)
        elif isinstance(value, float):
            single = struct.pack("<f", value) if not math.isnan(value) else b"\0\0\xc0\x7f"
            is_single = math.isnan(value) or float(str(np.float32(value))) == value
            kind, body = "float", single + b"\xff" * 4 if is_single else struct.pack("<d", value)
        else:
            kind, body = "boolean" if isinstance(value, bool) else "long", struct.pack("<q", value)
        data += hashlib.sha256(f"{name}:{kind}".encode()).digest()[:8] + body
    return mmh3.mmh3_x64_128_digest(data).hex()


def shape(t):
    halves = [struct.unpack("<QQ", shape(child)) for child in t["TSegments"]]
    sums = [sum(half[i] for half in halves) % 2**64 for i in (0, 1)]
    return mmh3.mmh3_x64_128_digest(struct.pack("<4Q", len(t["HSegments"]), 0, *sums))
