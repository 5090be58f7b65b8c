"""Turn nodes and relationships that are identified by keys into graph parts with dense ids.

This is the *keyed engine*. Start with `pipeline`, which describes its steps.
"""
