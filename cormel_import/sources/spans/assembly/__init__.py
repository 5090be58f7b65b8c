"""Group spans by trace, and derive their parents and self times."""
