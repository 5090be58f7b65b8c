"""Patch and tune Neo4j beyond its documented settings.

Nothing here is needed for a correct database, and `CORMEL_IMPORT_TUNING=off` turns it all off (see
`switch`).
"""
