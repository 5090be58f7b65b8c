"""Sync small CSV tables, and read a database back with the types of its values."""

from collections import Counter

from mappings import write

from cormel_import import query, tables_sync
from cormel_import.neo4j.bolt.sessions import connect

SHOP = """
    sources:
      customers: {path: customers.csv, types: {age: integer}}
      orders: orders.csv
      likes: {path: likes.csv, types: {stars: integer}}
    nodes:
      - {label: Buyer, from: customers, key: id}
      - {label: Sale, from: orders, key: id, properties: [total]}
    relationships:
      - {type: BOUGHT, from: orders, start: {Buyer: buyer}, end: {Sale: id}}
      - {type: LIKES, from: likes, start: {Buyer: who}, end: {Buyer: whom}, properties: [stars]}
"""
FIRST_DAY = {
    "customers": "id,name,age\n1,Ann,30\n2,Bo,40\n3,Cy,50\n",
    "orders": "id,buyer,total\n10,1,9.5\n11,2,8.5\n12,3,7.5\n",
    "likes": "who,whom,stars\n1,2,5\n1,3,4\n2,3,4\n",
}
_TYPED_PROPERTIES = "[name IN keys(x) | [name, valueType(x[name]), toStringList([] + x[name])]]"


def sync(db, mapping=SHOP, options=None, **tables):
    """Write the mapping and a CSV file for each table, and sync. Other files stay as they are."""
    write({"map.yaml": mapping} | {f"{name}.csv": text for name, text in tables.items()})
    return tables_sync("map.yaml", db=db, **(options or {}))


def changes(run):
    """Return the counts that are not 0, less those of what is unchanged."""
    return {
        f"{name} {kind}": count
        for name, counts in (run.nodes | run.relationships).items()
        for kind, count in counts.items()
        if count and kind != "unchanged"
    }


def rows(db, cypher):
    """Return a statement's rows, sorted. A row of one value is just that value."""
    found = [tuple(row.values()) for row in query(cypher, db=db).rows]
    return sorted((row[0] if len(row) == 1 else row for row in found), key=repr)


def last_transaction(db):
    """Return the end of the transaction log, which moves with each change to data or indexes."""
    log = max(db.glob("stores/*/data/transactions/neo4j/neostore.transaction.db.*"))
    return log.name, log.stat().st_size


def typed_graph(db):
    """Return all nodes and relationships, with each value as its type and its text."""
    with connect(db, None) as session:
        nodes = {
            node_id: repr((sorted(labels), sorted(properties)))
            for node_id, labels, properties in session.run(
                f"MATCH (x) RETURN elementId(x), labels(x), {_TYPED_PROPERTIES}"
            )
        }
        relationships = session.run(
            f"MATCH (a)-[x]->(b) RETURN elementId(a), type(x), elementId(b), {_TYPED_PROPERTIES}"
        )
        links = [
            f"{nodes[a]} {kind} {sorted(values)} {nodes[b]}" for a, kind, b, values in relationships
        ]
    return Counter([*nodes.values(), *links])
