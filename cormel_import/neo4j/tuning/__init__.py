"""Patch and tune Neo4j beyond its documented settings."""
