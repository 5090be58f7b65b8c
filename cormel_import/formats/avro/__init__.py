"""Avro container files, decoded into columns. Knows nothing of CorMel."""
