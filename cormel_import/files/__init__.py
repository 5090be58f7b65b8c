"""Finding and opening inputs, and writing outputs whole."""
