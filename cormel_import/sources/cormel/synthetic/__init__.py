"""A seeded synthetic incident: trees like the real ones, and events with a planted cause."""
