"""Read version 2 of Zipkin's JSON."""
