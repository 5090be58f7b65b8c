"""Run jobs on workers, spill their data to disk, and resolve node keys to dense ids."""
