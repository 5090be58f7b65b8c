"""The keyed engine: from nodes and relationships that go by keys to graph parts with dense ids."""
