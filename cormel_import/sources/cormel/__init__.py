"""Turn CorMel transaction trees, which come in Avro files, into graph tables.

A *tree* records the calls that one request caused. Its records are *segments* of five kinds:

- U: the root. It is identified by its session (`DcxId`) and its `TreeId` within that session.
- T: a transaction, which is one call between services. Its `TrxNb` is its path in the tree.
- H: a hop, which is a T's passage through one host, with times and sizes.
- A and E: a T's action code and its temporality.

Equal segments become one node, so trees can share nodes. Different segments with the same
*natural key* clash, and the later ones get a *suffix*: `~2`, `~3` and so on.
"""
