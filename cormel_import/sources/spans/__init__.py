"""Turn distributed traces into graph tables: OpenTelemetry's, Jaeger's, Zipkin's, and span tables.

A *span* records one operation in one service, and a *trace* is all the spans with one trace id. A
span's *resource* describes the process that made it, and its *scope* the instrumenting library.

`readers/` converts every *form* of input to protobuf of OTLP, the OpenTelemetry protocol.
`assembly/` then partitions the spans by trace on disk, and assembles each partition on its own.
"""
