"""Read, copy and convert the Avro files of CorMel trees."""
