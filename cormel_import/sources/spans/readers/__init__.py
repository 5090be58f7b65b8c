"""Convert every supported form of span file into OTLP protobuf."""
