"""Application events (FUM): reading them, the status rule, and accounting for each."""
