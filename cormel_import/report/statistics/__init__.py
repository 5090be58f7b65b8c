"""Search for what failed traces have in common, and test its significance."""
