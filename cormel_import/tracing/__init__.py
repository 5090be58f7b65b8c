"""Model, filter and sample traces, whether they are CorMel trees or spans."""
