"""Workers, spill files, and the resolving of keys to dense ids."""
