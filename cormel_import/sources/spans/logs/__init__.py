"""Read the log lines that come with traces, and join them to their spans.

Every form of logs is first translated to OTLP's protobuf (`rows`). The shuffle decodes that into a
frame of lines (`batches`), which it spills in the same buckets as the spans. `reading` reads the
lines of some traces back.
"""
