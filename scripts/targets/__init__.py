"""The rows of `bench_targets.py`. Each module has a `measure(bench)` that yields its rows."""
