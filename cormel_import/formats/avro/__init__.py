"""Decode Avro container files into columns, and write them. Nothing here is specific to CorMel.

`container` reads a file's blocks, and `program` compiles its schema into instructions. `kernel`
runs those over the blocks, driven by `decoder`, and the result is a set of `table`s.
"""
