"""Benchmarks, the release gate, experiments and the report."""
