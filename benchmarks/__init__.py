"""Benchmarks. Speed is always a ratio to a peer timed in the same run."""
