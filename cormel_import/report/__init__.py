"""What the failed trees have in common: features, their tests, and the page."""
