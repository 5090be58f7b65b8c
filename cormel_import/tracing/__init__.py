"""Model, filter and sample traces, whichever system recorded them.

A trace is the tree of calls that one request caused. CorMel's transaction trees and OpenTelemetry's
spans are both traces in this sense. A source offers them through the `TraceStore` protocol in
`store`, so that selection, pictures, exports and the report are written once.
"""
