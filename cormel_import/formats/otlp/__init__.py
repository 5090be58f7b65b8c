"""Read OTLP, OpenTelemetry's format for spans: its file framing, its JSON and its protobuf."""
