"""Draft a mapping: find the tables, then their keys and foreign keys, and write those down."""
