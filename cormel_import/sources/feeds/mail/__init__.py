"""Exchange message tracking: who writes to whom."""
