"""CorMel transaction trees, from Avro files to graph tables."""
