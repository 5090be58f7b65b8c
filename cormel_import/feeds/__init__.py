"""Other feeds on the same engine: graph messages, Exchange mail logs and GDELT."""
