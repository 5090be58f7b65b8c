"""Read a graph, in the reference's form, from import files or from a database."""

import gzip
import re

from cormel_import.neo4j.bolt.sessions import connect

CELL = re.compile(r'(?:"((?:[^"]|"")*)"|([^,\n]*))([,\n])')
PARSERS = {
    "string": str,
    "long": int,
    "double": float,
    "boolean": {"true": True, "false": False}.get,
}
PARSERS |= {
    f"{kind}[]": lambda text, parse=parse: [parse(item) for item in text.split("\x1f")]
    for kind, parse in PARSERS.items()
}


def csv_graph(folder):
    return assemble(*csv_tables(folder))


def csv_tables(folder):
    """Rows of nodes and of relationships: a name, ids, and properties. A date is `date TEXT`."""
    tables = {"nodes": [], "relationships": []}
    for option, name, files in re.findall(
        r"^--(nodes|relationships)=(\w+)=(.*)$", (folder / "import.args").read_text(), re.M
    ):
        header, *parts = (folder / file for file in files.split(","))
        headings = next(rows(header))
        columns = [[h, "string[]"] if h == ":LABEL" else h.rsplit(":", 1) for h in headings]
        for row in (row for part in parts for row in rows(part)):
            cells = list(zip(columns, row, strict=True))
            ids = [int(text) for (field, _), text in cells if not field]
            values = {
                field: PARSERS[kind](text) if kind in PARSERS else f"{kind} {text}"
                for (field, kind), text in cells
                if field and text is not None
            }
            tables[option].append((name, *ids, values))
    assert sorted(node[1] for node in tables["nodes"]) == list(range(len(tables["nodes"])))
    return tables["nodes"], tables["relationships"]


def folder_bytes(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def rows(path):
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    row = []
    for cell in CELL.finditer(data.decode()):
        row.append(cell[1].replace('""', '"') if cell[1] is not None else cell[2] or None)
        if cell[3] == "\n":
            yield row
            row = []


def database_graph(db):
    with connect(db, None) as session:
        nodes = session.run("MATCH (n) RETURN labels(n), elementId(n), properties(n)").values()
        relationships = session.run(
            "MATCH (a)-[r]->(b) RETURN type(r), elementId(a), elementId(b), properties(r)"
        ).values()
    return assemble([(":".join(labels), *rest) for labels, *rest in nodes], relationships)


def assemble(node_rows, relationship_rows):
    names = {node_id: (label, values["key"]) for label, node_id, values in node_rows}
    nodes = {names[node_id]: values for _, node_id, values in node_rows}
    relationships = {
        (kind, names[start], names[end], values.get("Rel_DcxId"), values.get("Rel_TreeId")): values
        for kind, start, end, values in relationship_rows
    }
    assert (len(nodes), len(relationships)) == (len(node_rows), len(relationship_rows))
    return nodes, relationships


def assert_same(found, expected):
    """By `repr`, which equates NaN with itself and tells 1 from 1.0, and 0.0 from -0.0."""
    for got, wanted in zip(found, expected, strict=True):
        assert sorted(got.keys() ^ wanted.keys())[:5] == []
        for name, values in wanted.items():
            assert repr(sorted(got[name].items())) == repr(sorted(values.items())), name
