"""Distributed traces: OpenTelemetry's, Jaeger's, Zipkin's, and tables of spans.

Every form is first made OTLP's protobuf. Spans are then sorted by trace on disk, and each range of
traces is assembled on its own.
"""
