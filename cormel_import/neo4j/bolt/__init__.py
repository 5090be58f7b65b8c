"""Talk to a running database over Bolt: sessions, indexes and writes."""
