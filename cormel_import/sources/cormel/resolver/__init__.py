"""Deduplicate CorMel segments, assign their node ids, and build the graph's tables.

Sharing between trees is rare, and decoding is cheap. So the input is decoded twice, and only the
exceptions are kept in between. `pipeline.py` runs the steps: `scan`, `resolve`, `emit`, `sharing`.
"""
