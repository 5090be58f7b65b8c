"""Parse and check a mapping file, including its SQL expressions."""
